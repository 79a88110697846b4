//! Clusters without nodes: a `kube-apiserver` and a `kube-controller-manager` each, sharing one etcd.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use unmoor_kube::{Api, Target, kubeconfig};
use unmoor_model::base::ids::digest;

use crate::{Port, Process, Scratch, find_tool};

const CONTROLLERS: &str = "namespace,garbagecollector,serviceaccount,serviceaccount-token,root-ca-cert-publisher,\
                           deployment,replicaset,statefulset,endpoint,endpointslice,pvc-protection,clusterrole-aggregation,\
                           persistentvolume-binder,pv-protection";

pub struct Sandbox {
    etcd: Process,
    ports: [Port; 2],
    _data: Scratch,
    files: Scratch,
    certificate: String,
    /// It has every right on every cluster.
    pub token: String,
}

impl Sandbox {
    /// What the etcd of all control planes has cost.
    pub fn etcd_usage(&self) -> crate::Usage {
        self.etcd.usage()
    }

    pub async fn start() -> anyhow::Result<Arc<Self>> {
        let (files, data, ports) = (Scratch::new()?, Scratch::in_memory()?, [Port::reserve()?, Port::reserve()?]);
        let keys = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let key = keys.signing_key.serialize_pem();
        let token = digest(&["token", &key], 16);
        let accounts = format!("{token},admin,admin,system:masters\n");
        let public = keys.signing_key.public_key_pem();
        for (name, content) in
            [("tls.crt", &keys.cert.pem()), ("tls.key", &key), ("tls.pub", &public), ("tokens", &accounts)]
        {
            std::fs::write(files.path.join(name), content)?;
        }
        let [clients, peers] = ports.each_ref().map(|port| format!("http://{}", port.address()));
        let mut command = Command::new(find_tool("etcd")?);
        command.args([
            "--listen-client-urls",
            &clients,
            "--advertise-client-urls",
            &clients,
            "--listen-peer-urls",
            &peers,
            // The benchmark's large fleet outgrows the default of 2 GiB.
            "--quota-backend-bytes=8589934592",
        ]);
        let mut etcd =
            Process::start(command.arg("--data-dir").arg(data.path.join("etcd")), &files.path.join("etcd.log"))?;
        etcd.until_ready("etcd", async || ports[0].answers()).await?;
        Ok(Arc::new(Self { etcd, ports, _data: data, files, certificate: keys.cert.pem(), token }))
    }

    /// For kubeconfigs and logs.
    pub fn directory(&self) -> &Path {
        &self.files.path
    }

    pub async fn cluster(self: &Arc<Self>, name: &str) -> anyhow::Result<ControlPlane> {
        let (port, file) = (Port::reserve()?, self.directory().join(format!("{name}.kubeconfig")));
        let cluster = json!({
            "server": format!("https://{}", port.address()),
            "certificate-authority-data": BASE64_STANDARD.encode(&self.certificate),
        });
        let content = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": "admin"}}],
        });
        std::fs::write(&file, format!("{content:#}"))?;
        let mut plane = ControlPlane {
            processes: Vec::new(),
            name: name.to_owned(),
            kubeconfig: file,
            port,
            sandbox: self.clone(),
        };
        plane.start().await?;
        Ok(plane)
    }
}

pub struct ControlPlane {
    processes: Vec<Process>,
    pub name: String,
    pub kubeconfig: PathBuf,
    pub port: Port,
    sandbox: Arc<Sandbox>,
}

impl ControlPlane {
    /// A client with every right.
    pub async fn connect(&self) -> anyhow::Result<Target> {
        Ok(Target::new(Api::new(kubeconfig::trusted(Some(&self.kubeconfig), None).await?)?))
    }

    /// What the API server and the controllers have cost. The shared etcd is not included.
    pub fn usage(&self) -> crate::Usage {
        self.processes.iter().map(Process::usage).sum()
    }

    /// The cluster dies. Its data stays in etcd.
    pub async fn kill(&mut self) -> anyhow::Result<()> {
        self.processes.clear();
        self.port.until_free().await
    }

    pub async fn start(&mut self) -> anyhow::Result<()> {
        let file = |name: &str| self.sandbox.directory().join(name).display().to_string();
        let mut command = Command::new(find_tool("kube-apiserver")?);
        command.args([
            format!("--etcd-servers=http://{}", self.sandbox.ports[0].address()),
            format!("--etcd-prefix=/{}", self.name),
            format!("--secure-port={}", self.port.number),
            format!("--tls-cert-file={}", file("tls.crt")),
            format!("--tls-private-key-file={}", file("tls.key")),
            format!("--token-auth-file={}", file("tokens")),
            format!("--service-account-key-file={}", file("tls.pub")),
            format!("--service-account-signing-key-file={}", file("tls.key")),
        ]);
        command.args([
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            // Without it a webhook or APIService makes the server dial a cluster IP, which is off this machine.
            "--enable-aggregator-routing=true",
            // A Pod need not wait for the account of its namespace, since none runs.
            "--disable-admission-plugins=ServiceAccount",
        ]);
        let (client, mut server) =
            (self.connect().await?, Process::start(&command, file(&format!("{}.log", self.name)).as_ref())?);
        let is_ready = async || {
            Ok(client.api.client().request_text(http::Request::get("/readyz").body(Vec::new())?).await.map(drop)?)
        };
        server.until_ready("kube-apiserver", is_ready).await?;

        let mut command = Command::new(find_tool("kube-controller-manager")?);
        command.arg("--kubeconfig").arg(&self.kubeconfig).args(["--controllers", CONTROLLERS]);
        command.args(["--service-account-private-key-file", &file("tls.key"), "--root-ca-file", &file("tls.crt")]);
        // The host-path provisioner makes a directory under /tmp/hostpath_pv for each volume, and deletes it again.
        command.args(["--enable-hostpath-provisioner", "--pvclaimbinder-sync-period=2s"]);
        command.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000"]);
        self.processes =
            vec![Process::start(&command, file(&format!("{}-controllers.log", self.name)).as_ref())?, server];
        Ok(())
    }
}
