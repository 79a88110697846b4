//! One installation of Unmoor with its own control namespace, bus and repository, and a Cluster named `edge`.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use serde_json::{Value, json};
use tokio::sync::OnceCell;
use unmoor_sandbox::{ControlPlane, Nats, Repository, Sandbox, find_tool};

use super::{Kube, Proxy, Ran, With, namespace, object, program, run, share_cores, text, unmoor::Services};

pub struct Shared {
    pub hub: ControlPlane,
    pub edge: ControlPlane,
    pub far: ControlPlane,
    pub sandbox: Arc<Sandbox>,
}

pub async fn shared() -> &'static Shared {
    static SHARED: OnceCell<Shared> = OnceCell::const_new();
    share_cores();
    let start = async || {
        let sandbox = Sandbox::start().await.expect("run `make test`, which installs the servers");
        let (hub, edge, far) =
            tokio::try_join!(sandbox.cluster("hub"), sandbox.cluster("edge"), sandbox.cluster("far")).unwrap();
        // For `unmoor serve`, which installs nothing.
        install_crds(&hub).await;
        Shared { hub, edge, far, sandbox }
    };
    SHARED.get_or_init(start).await
}

pub async fn install_crds(hub: &ControlPlane) {
    let mut crds = Command::new(program());
    crds.arg("crds");
    let mut kubectl = Command::new(find_tool("kubectl").unwrap());
    kubectl
        .arg("--kubeconfig")
        .arg(&hub.kubeconfig)
        .args(["apply", "--server-side", "-f", "-", "--cache-dir"])
        .arg(hub.kubeconfig.with_extension("cache"));
    let applied = run(kubectl, &run(crds, "").await.output).await;
    assert!(applied.succeeded, "{}", applied.errors);
}

fn unique(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{stem}{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// For a test that kills a cluster, or breaks it for everyone.
pub async fn own_cluster() -> ControlPlane {
    shared().await.sandbox.cluster(&unique("own")).await.unwrap()
}

#[derive(Default)]
pub struct Setup<'a> {
    /// Four processes, and not one.
    pub apart: bool,
    /// In place of the shared ones. A hub of its own is watched in all namespaces.
    pub hub: Option<&'a ControlPlane>,
    pub edge: Option<&'a ControlPlane>,
    /// Reach them through the site's proxies.
    pub proxy_hub: bool,
    pub proxy_edge: bool,
    pub variables: Vec<(&'static str, String)>,
}

pub struct Site {
    pub services: Services,
    /// The control namespace on the hub, and the destination namespace on each cluster.
    pub name: String,
    pub hub: Kube,
    pub edge: Kube,
    pub hub_proxy: Proxy,
    pub edge_proxy: Proxy,
    pub nats: Nats,
    pub git: Repository,
    pub hub_kubeconfig: PathBuf,
    pub edge_kubeconfig: String,
    token: String,
}

impl Drop for Site {
    fn drop(&mut self) {
        let log = self.services.log();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            eprintln!("{}", lines[lines.len().saturating_sub(150)..].join("\n"));
        } else {
            assert!(!log.contains(&self.token) && !log.contains("panicked"), "{log}");
        }
    }
}

impl Setup<'_> {
    /// Everything but the services.
    pub async fn prepare(&self) -> Site {
        let (shared, name) = (shared().await, unique("site"));
        let (hub_plane, edge_plane) = (self.hub.unwrap_or(&shared.hub), self.edge.unwrap_or(&shared.edge));
        let (hub, edge) = (Kube::new(hub_plane, &name).await, Kube::new(edge_plane, &name).await);
        let (hub_proxy, edge_proxy, nats) = (Proxy::to(&hub).await, Proxy::to(&edge).await, Nats::new().await.unwrap());
        let mut services = Services::new(self.apart);
        let proxied = services.files.path.join("hub.kubeconfig");
        std::fs::write(&proxied, hub_proxy.kubeconfig()).unwrap();
        let variables = [
            ("UNMOOR_KUBECONFIG", if self.proxy_hub { &proxied } else { &hub_plane.kubeconfig }.display().to_string()),
            ("UNMOOR_CONTROL_NAMESPACE", name.clone()),
            ("UNMOOR_CONTROL_NAMESPACE_ONLY", self.hub.is_none().to_string()),
            ("UNMOOR_NATS_URL", nats.url()),
            ("UNMOOR_LOG_LEVEL", "debug".to_owned()),
        ];
        services
            .variables
            .extend(variables.into_iter().chain(self.variables.clone()).map(|(name, value)| (name.to_owned(), value)));
        edge.apply(&namespace(&name)).await;
        if self.apart {
            hub.apply(&namespace(&name)).await;
            hub.apply(&object("unmoor.dev/v1alpha1", "Project", "default").with(json!({"spec": {}}))).await;
        }
        let direct = std::fs::read_to_string(&edge_plane.kubeconfig).unwrap();
        Site {
            edge_kubeconfig: if self.proxy_edge { edge_proxy.kubeconfig() } else { direct },
            hub_kubeconfig: hub_plane.kubeconfig.clone(),
            git: Repository::new().unwrap(),
            token: shared.sandbox.token.clone(),
            services,
            name,
            hub,
            edge,
            hub_proxy,
            edge_proxy,
            nats,
        }
    }

    pub async fn start(&self) -> Site {
        self.prepare().await.started().await
    }
}

impl Site {
    pub async fn start() -> Self {
        Setup::default().start().await
    }

    pub async fn proxied() -> Self {
        Setup { proxy_edge: true, ..Setup::default() }.start().await
    }

    /// Writes a new authority and a certificate from it where the services read them.
    pub async fn issue_certificates(&self) {
        let secrets = self.cli("secrets").await;
        let secret: Value = serde_json::from_str(secrets.lines().nth(1).unwrap()).unwrap();
        for (file, content) in secret["stringData"].as_object().unwrap() {
            std::fs::write(self.services.files.path.join(file), text(content)).unwrap();
        }
    }

    /// Makes the services authenticate every call, once they are started.
    pub async fn use_tls(&mut self) {
        self.issue_certificates().await;
        self.services.variables.push(("UNMOOR_TLS_DIR".into(), self.services.files.path.display().to_string()));
    }

    pub async fn started(self) -> Self {
        self.services.start_all().await;
        self.register_edge().await;
        self
    }

    /// An API group that no other test uses.
    pub fn group(&self) -> String {
        format!("{}.example.com", self.name)
    }

    /// A Cluster and its Secret.
    pub fn registration(&self, name: &str, kubeconfig: &str) -> [Value; 2] {
        let spec = json!({"spec": {"kubeconfigSecretRef": {"name": name}}});
        [
            object("v1", "Secret", name).with(json!({"stringData": {"value": kubeconfig}})),
            object("unmoor.dev/v1alpha1", "Cluster", name).with(spec),
        ]
    }

    pub async fn register(&self, name: &str, kubeconfig: &str) {
        for object in self.registration(name, kubeconfig) {
            self.hub.apply(&object).await;
        }
    }

    pub async fn register_edge(&self) {
        self.register("edge", &self.edge_kubeconfig).await;
        self.reports("ucluster/edge", "Connected").await;
    }

    /// Registers the second shared cluster as `far`.
    pub async fn register_far(&self) -> Kube {
        let plane = &shared().await.far;
        self.register("far", &std::fs::read_to_string(&plane.kubeconfig).unwrap()).await;
        let far = Kube::new(plane, &self.name).await;
        far.apply(&namespace(&self.name)).await;
        far
    }

    pub fn write(&self, directory: &str, objects: &[Value]) {
        self.git
            .write(
                &format!("{directory}/all.yaml"),
                objects.iter().map(|it| format!("---\n{it}\n")).collect::<String>(),
            )
            .unwrap();
    }

    pub fn push(&self, directory: &str, objects: &[Value]) -> String {
        self.write(directory, objects);
        self.git.commit().unwrap()
    }

    /// A fully automated Application of the directory of the same name, with `spec` laid over it.
    pub fn application(&self, name: &str, spec: Value) -> Value {
        let usual = json!({
            "source": {"repoURL": self.git.url(), "path": name, "targetRevision": "main"},
            "destination": {"name": "edge", "namespace": self.name},
            "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
        });
        object("unmoor.dev/v1alpha1", "Application", name).with(json!({"spec": usual.with(spec)}))
    }

    /// An ApplicationSet whose template is the usual Application, named `name`, with `spec` laid over it.
    pub fn set(&self, generator: Value, name: &str, spec: Value) -> Value {
        let template = json!({"metadata": {"name": name}, "spec": self.application(name, spec)["spec"]});
        object("unmoor.dev/v1alpha1", "ApplicationSet", "all")
            .with(json!({"spec": {"generators": [generator], "template": template}}))
    }

    pub async fn create(&self, name: &str, spec: Value) {
        fn without_nulls(value: &mut Value) {
            value.as_object_mut().into_iter().for_each(|fields| {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(without_nulls);
            });
        }
        let mut application = self.application(name, spec);
        without_nulls(&mut application);
        self.hub.apply(&application).await;
    }

    pub async fn deploy_with(&self, name: &str, spec: Value, objects: &[Value]) {
        self.push(name, objects);
        self.create(name, spec).await;
        self.synced(name).await;
    }

    pub async fn deploy(&self, name: &str, objects: &[Value]) {
        self.deploy_with(name, json!({}), objects).await;
    }

    /// Commits these files.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, content)| self.git.write(path, content).unwrap());
        self.git.commit().unwrap()
    }

    /// The value of a metric's line that begins so.
    pub async fn metric(&self, line: &str) -> f64 {
        let (_, metrics) = self.services.http("/metrics", &[], None).await;
        metrics.lines().find_map(|it| it.strip_prefix(line)?.trim().parse().ok()).unwrap_or(0.0)
    }

    pub async fn refresh(&self, name: &str) {
        self.hub.patch(&format!("uapp/{name}"), json!({}).annotated("unmoor.dev/refresh", &unique("now"))).await;
    }

    pub async fn update(&self, name: &str, objects: &[Value]) {
        self.push(name, objects);
        self.refresh(name).await;
    }

    /// Waits until the Application is Synced at the newest commit.
    pub async fn synced(&self, name: &str) -> Value {
        let sync = json!({"status": "Synced", "revision": self.git.git(&["rev-parse", "HEAD"]).unwrap()});
        self.hub
            .until(&format!("uapp/{name}"), "Synced", |it| {
                it["status"]["observedGeneration"] == it["metadata"]["generation"] && it["status"]["sync"] == sync
            })
            .await
    }

    /// Waits until the Ready condition has this reason, and its message all of `parts`.
    pub async fn reports_that(&self, object: &str, reason: &str, parts: &[&str]) -> Value {
        let says = |it: &Value| parts.iter().all(|part| text(&it["status"]["conditions"][0]["message"]).contains(part));
        self.hub.until(object, &format!("{reason} with {parts:?}"), |it| is_current(it, reason) && says(it)).await
    }

    pub async fn reports(&self, object: &str, reason: &str) -> Value {
        self.reports_that(object, reason, &[]).await
    }

    pub async fn tear_down(&self, name: &str) {
        self.hub.delete(&format!("uapp/{name}")).await;
        self.hub.until_gone(&format!("uapp/{name}")).await;
    }

    /// The specs of an Application's Inventories, each with its name.
    pub async fn inventories(&self, application: &str) -> Vec<(String, Value)> {
        let all = self.hub.list("uinv").await.into_iter().filter(|it| it["spec"]["application"]["name"] == application);
        all.map(|it| (format!("uinv/{}", text(&it["metadata"]["name"])), it["spec"].clone())).collect()
    }

    /// kubectl for the control namespace on the hub.
    pub fn kubectl(&self) -> Command {
        let mut kubectl = Command::new(find_tool("kubectl").unwrap());
        kubectl
            .args(["-n", &self.name, "--kubeconfig"])
            .arg(&self.hub_kubeconfig)
            .arg("--cache-dir")
            .arg(&self.services.files.path);
        kubectl
    }

    pub async fn try_cli(&self, line: &str, input: &str) -> Ran {
        self.try_client(&program(), line, input).await
    }

    pub async fn try_client(&self, client: &Path, line: &str, input: &str) -> Ran {
        let mut command = Command::new(client);
        command
            .args(line.split(' '))
            .env("UNMOOR_SERVER", self.services.server())
            .env("UNMOOR_SERVER_CA", self.services.files.path.join("ca.crt"))
            .env("KUBECONFIG", &self.hub_kubeconfig);
        run(command, input).await
    }

    pub async fn cli(&self, line: &str) -> String {
        let ran = self.try_cli(line, "").await;
        assert!(ran.succeeded, "unmoor {line}: {}{}", ran.output, ran.errors);
        ran.output
    }

    /// Calls a method of the API, such as `ApplicationService/ApprovePrune`, as a client of the user's own would.
    pub async fn call(&self, method: &str, request: Value) -> Value {
        let ran = self.try_call_at(&self.services.server(), method, &request).await;
        assert!(ran.succeeded, "{method}: {}", ran.errors);
        serde_json::from_str(&ran.output).unwrap()
    }

    pub async fn try_call_at(&self, url: &str, method: &str, request: &Value) -> Ran {
        let mut grpcurl = Command::new(find_tool("grpcurl").unwrap());
        grpcurl.args(["-plaintext", "-d", "@", url.trim_start_matches("http://"), &format!("unmoor.v1.{method}")]);
        run(grpcurl, &request.to_string()).await
    }

    /// The request of `BatchListObjects` for these Applications, on the cluster that the first one has deployed to.
    pub async fn batch_for(&self, names: &[impl AsRef<str>]) -> Value {
        let first = self.hub.get(&format!("uapp/{}", names[0].as_ref())).await;
        let identity = &first["status"]["cluster"]["identity"];
        let request = |name: &str| json!({"application": {"name": name}, "clusterIdentity": identity});
        json!({"requests": Vec::from_iter(names.iter().map(|name| request(name.as_ref())))})
    }

    /// Waits until the command prints all of `parts`, however its columns are padded.
    pub async fn cli_says(&self, line: &str, parts: &[&str]) -> String {
        super::eventually(&format!("`unmoor {line}` to say {parts:?}"), async || {
            let ran = self.try_cli(line, "").await;
            let words = ran.output.split_whitespace().collect::<Vec<_>>().join(" ");
            anyhow::ensure!(parts.iter().all(|part| words.contains(part)), "it says\n{}{}", ran.output, ran.errors);
            Ok(ran.output)
        })
        .await
    }
}

fn is_current(object: &Value, reason: &str) -> bool {
    let ready = &object["status"]["conditions"][0];
    ready["reason"] == reason && ready["observedGeneration"] == object["metadata"]["generation"]
}
