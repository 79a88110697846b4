//! One tool at work in a namespace of its own, with its repository and its Applications.

use std::{ops::Range, process::Command, time::Duration};

use anyhow::Context;
use serde_json::{Value, json};
use tokio::time::sleep;
use unmoor_kube::{Api, Patch, Path, View};
use unmoor_model::{
    api::{API_VERSION, TEARDOWN_FINALIZER},
    base::{json::text, kinds},
    interop::{ARGOCD_API, ARGOCD_APPLICATION, RESOURCES_FINALIZER},
};
use unmoor_sandbox::{Port, Process, Repository, Scratch, Usage, argocd};

use crate::stage::{Roll, Stage, delete, each};

const SYNCED: &str = "Synced";
/// The state of an Application that has lost its finalizer.
pub const RELEASED: &str = "Released";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Tool {
    Unmoor,
    ArgoCd,
    Bare,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub applications: usize,
    pub objects: usize,
    pub is_chart: bool,
}

enum Running {
    Unmoor(Process),
    ArgoCd(argocd::ArgoCd),
    Nothing,
}

pub struct Run {
    pub tool: Tool,
    pub workload: Workload,
    running: Running,
    pub namespace: String,
    pub hub: Api,
    pub edge: Api,
    pub git: Repository,
    /// With its revision once it is Synced, or else its reason.
    pub applications: Roll,
    /// With its resourceVersion.
    pub objects: Roll,
    pub commit: String,
    /// The URL of Unmoor's API.
    pub server: String,
    pub files: Scratch,
    pub peak_bytes: std::cell::Cell<u64>,
}

pub fn program() -> std::io::Result<std::path::PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("unmoor"))
}

pub fn config_map(application: &str, number: usize, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("{application}-{number}")}, "data": {"key": value}})
}

fn state(application: &Value) -> String {
    let status = &application["status"];
    match application["metadata"]["deletionTimestamp"].is_string() {
        true => "Terminating".to_owned(),
        false if status.is_object() && application["metadata"]["finalizers"].is_null() => RELEASED.to_owned(),
        false if status["sync"]["status"] == SYNCED && application["operation"].is_null() => {
            text(&status["sync"]["revision"]).to_owned()
        }
        false => text(&status["conditions"][0]["reason"]).to_owned(),
    }
}

impl Run {
    pub async fn start(
        stage: &mut Stage,
        tool: Tool,
        workload: Workload,
        kubeconfig: Option<String>,
    ) -> anyhow::Result<Self> {
        let (namespace, kind) =
            (stage.namespace().await?, if tool == Tool::ArgoCd { ARGOCD_APPLICATION } else { kinds::APPLICATION });
        let mut run = Self {
            applications: Roll::new(&stage.hub, kind, &namespace, state).await?,
            objects: Roll::new(&stage.edge, ("", "ConfigMap"), &namespace, |it| {
                it["metadata"]["resourceVersion"].to_string()
            })
            .await?,
            hub: stage.hub.api.clone(),
            edge: stage.edge.api.clone(),
            git: Repository::new()?,
            files: Scratch::new()?,
            running: Running::Nothing,
            commit: String::new(),
            server: String::new(),
            peak_bytes: 0.into(),
            tool,
            workload,
            namespace,
        };
        (0..workload.applications).try_for_each(|number| run.write(number, "first"))?;
        run.commit = run.git.commit()?;
        let kubeconfig = kubeconfig.map_or_else(|| std::fs::read_to_string(&stage.edge_plane.kubeconfig), Ok)?;
        match tool {
            Tool::Unmoor => {
                run.restart(stage).await?;
                run.register("edge", &kubeconfig).await?;
            }
            Tool::ArgoCd => {
                run.register("edge", &kubeconfig).await?;
                run.running = Running::ArgoCd(argocd::ArgoCd::start(&stage.hub_plane, &run.namespace).await?);
            }
            Tool::Bare => {}
        }
        // Starting up is no part of any phase.
        sleep(Duration::from_secs(2)).await;
        Ok(run)
    }

    /// Starts `unmoor run`, whose private NATS server counts as a part of it.
    pub async fn restart(&mut self, stage: &Stage) -> anyhow::Result<()> {
        self.stop();
        let (port, mut command) = (Port::reserve()?, Command::new(program()?));
        command.args([
            "run",
            "--control-namespace-only",
            "--control-namespace",
            &self.namespace,
            "--listen",
            &port.address(),
        ]);
        command.env("KUBECONFIG", &stage.hub_plane.kubeconfig).env("TMPDIR", &self.files.path);
        let log = self.files.path.join(format!("{}.log", port.number));
        let mut process = Process::start(&command, &log)?;
        process
            .until_ready("unmoor", async || {
                std::fs::read_to_string(&log)?.find("serving on").map(drop).context("not yet")
            })
            .await?;
        (self.running, self.server) = (Running::Unmoor(process), format!("http://{}", port.address()));
        Ok(())
    }

    pub fn stop(&mut self) {
        self.running = Running::Nothing;
    }

    pub fn ours(&self, plural: &str) -> Path {
        Path::collection(API_VERSION, plural, &self.namespace)
    }

    pub fn application_path(&self) -> Path {
        Path::collection(
            if self.tool == Tool::ArgoCd { ARGOCD_API } else { API_VERSION },
            "applications",
            &self.namespace,
        )
    }

    pub fn object_path(&self) -> Path {
        Path::collection("v1", "configmaps", &self.namespace)
    }

    pub fn write(&self, number: usize, value: &str) -> anyhow::Result<()> {
        let manifests = |name, value| -> String {
            (0..self.workload.objects).map(|it| format!("---\n{:#}\n", config_map(name, it, value))).collect()
        };
        let name = format!("app{number}");
        if !self.workload.is_chart {
            return self.git.write(&format!("{name}/all.yaml"), manifests(&name, value));
        }
        self.git.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n")?;
        self.git.write("chart/values.yaml", "word: first\n")?;
        self.git.write("chart/templates/all.yaml", manifests("{{ .Release.Name }}", "{{ .Values.word }}"))
    }

    pub fn usage(&self) -> Usage {
        match &self.running {
            Running::Unmoor(process) => process.usage(),
            Running::ArgoCd(argocd) => argocd.usage(),
            Running::Nothing => Usage::default(),
        }
    }

    /// `directory` is also the beginning of its objects' names. For a chart, it names the release and its values.
    pub async fn create(&self, name: &str, directory: &str, cluster: &str) -> anyhow::Result<()> {
        self.create_in(name, directory, cluster, &self.namespace).await
    }

    pub async fn create_in(&self, name: &str, directory: &str, cluster: &str, namespace: &str) -> anyhow::Result<()> {
        let policy = json!({"automated": {"prune": true, "selfHeal": true}, "syncOptions": ["ServerSideApply=true", "Validate=false"]});
        let mut source = json!({"repoURL": self.git.url(), "path": directory, "targetRevision": "main"});
        if self.workload.is_chart {
            source["path"] = json!("chart");
            source["helm"] = json!({"releaseName": directory, "valuesObject": {"word": directory}});
        }
        let spec = json!({"project": "default", "source": source, "destination": {"name": cluster, "namespace": namespace}, "syncPolicy": policy});
        let mut application =
            json!({"apiVersion": API_VERSION, "kind": "Application", "metadata": {"name": name}, "spec": spec});
        match self.tool {
            Tool::ArgoCd => {
                (application["apiVersion"], application["metadata"]["finalizers"]) =
                    (json!(ARGOCD_API), json!([RESOURCES_FINALIZER]));
                // Its documented tuning for many Applications in one repository.
                application["metadata"]["annotations"] = json!({"argocd.argoproj.io/manifest-generate-paths": "."});
            }
            Tool::Bare => application["metadata"]["finalizers"] = json!([TEARDOWN_FINALIZER]),
            Tool::Unmoor => {}
        }
        Ok(self.hub.create(&self.application_path(), &application).await.map(drop)?)
    }

    pub async fn create_all(&self, numbers: Range<usize>, cluster: &str) -> anyhow::Result<()> {
        each(numbers.map(|it| format!("app{it}")).map(async |name| self.create(&name, &name, cluster).await)).await
    }

    pub async fn unfinalize(&self, names: impl Iterator<Item = String>) -> anyhow::Result<()> {
        let patch = json!({"metadata": {"finalizers": null}});
        each(names.map(async |name| self.hub.patch(&self.application_path().join(&name), Patch::Merge, &patch).await))
            .await
    }

    /// Leaves the control planes as empty as it found them.
    pub async fn end(mut self) -> anyhow::Result<()> {
        self.stop();
        let left = self.hub.list(&self.application_path(), "", View::Metadata).await?;
        self.unfinalize(left.iter().map(|it| text(&it["metadata"]["name"]).to_owned())).await?;
        let events = Path::collection("v1", "events", &self.namespace);
        for (api, path) in [
            (&self.hub, self.application_path()),
            (&self.hub, self.ours("inventories")),
            (&self.hub, self.ours("binitems")),
            (&self.hub, events),
            (&self.edge, self.object_path()),
        ] {
            empty(api, &path).await?;
        }
        Ok(())
    }
}

pub async fn empty(api: &Api, collection: &Path) -> anyhow::Result<()> {
    let all = api.list(collection, "", View::Metadata).await?;
    each(all.iter().map(|it| delete(api, collection.join(text(&it["metadata"]["name"]))))).await
}
