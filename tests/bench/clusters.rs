//! Registers clusters with the tool of a run, and changes how the tool reaches them.

use std::process::Command;

use anyhow::Context;
use serde_json::{Value, json};
use unmoor_kube::{Patch, Path};
use unmoor_model::{api::API_VERSION, base::json::text};
use unmoor_sandbox::{Process, argocd};

use crate::{
    relay::Relay,
    run::{Run, Tool, program},
    stage::{Stage, delete},
    wire::Wire,
};

impl Run {
    pub async fn register(&self, name: &str, kubeconfig: &str) -> anyhow::Result<()> {
        self.register_for(name, kubeconfig, None).await
    }

    /// Creates `namespace` on the edge, and registers a relay to it as the cluster `name`. With an `alias`, the tool knows
    /// the namespace under that name.
    pub async fn simulate(&self, name: &str, namespace: &str, alias: Option<&str>) -> anyhow::Result<Relay> {
        self.edge.create(&Path::namespaces(), &json!({"metadata": {"name": namespace}})).await?;
        let relay = Relay::to(&self.edge, namespace, alias).await?;
        self.register_for(name, &relay.kubeconfig, alias).await?;
        Ok(relay)
    }

    /// If there is a `namespace`, Argo CD watches no other.
    async fn register_for(&self, name: &str, kubeconfig: &str, namespace: Option<&str>) -> anyhow::Result<()> {
        if self.tool == Tool::ArgoCd {
            let mut secret = argocd::cluster_secret(name, kubeconfig)?;
            secret["stringData"]["namespaces"] = json!(namespace.unwrap_or_default());
            return Ok(self.hub.create(&Path::secrets(&self.namespace), &secret).await.map(drop)?);
        }
        self.hub
            .create(
                &Path::secrets(&self.namespace),
                &json!({"metadata": {"name": name}, "stringData": {"value": kubeconfig}}),
            )
            .await?;
        let cluster = json!({"apiVersion": API_VERSION, "kind": "Cluster", "metadata": {"name": name}, "spec": {"kubeconfigSecretRef": {"name": name}}});
        Ok(self.hub.create(&self.ours("clusters"), &cluster).await.map(drop)?)
    }

    /// Unmoor would find the objects of all simulated clusters on the real one, and take them for leftovers.
    pub async fn unregister_edge(&self) -> anyhow::Result<()> {
        if self.tool == Tool::Unmoor { delete(&self.hub, self.ours("clusters").join("edge")).await } else { Ok(()) }
    }

    /// Makes Unmoor reach the Cluster `edge` through an agent from now on.
    pub async fn start_agent(&self, stage: &Stage) -> anyhow::Result<Process> {
        let unmoor = |arguments: &[&str]| {
            let mut command = Command::new(program()?);
            command.args(arguments).args(["--server", &self.server]);
            anyhow::Ok(command)
        };
        let reply = unmoor(&["cluster", "add", "edge", "--agent", "-o", "json"])?.output()?.stdout;
        let mut command = unmoor(&["agent", "--namespace", &format!("{}-agent", self.namespace)])?;
        command.env("UNMOOR_JOIN_TOKEN", text(&serde_json::from_slice::<Value>(&reply)?["joinToken"]));
        let log = self.files.path.join("agent.log");
        let mut agent = Process::start(command.env("KUBECONFIG", &stage.edge_plane.kubeconfig), &log)?;
        let is_connected = async || {
            let state = unmoor(&["cluster", "get", "edge"])?.output()?.stdout;
            String::from_utf8(state)?.find("Connected").map(drop).context("not yet")
        };
        agent.until_ready("the agent", is_connected).await?;
        Ok(agent)
    }

    /// Points the Cluster at a port that refuses. Killing its control plane would leave the next run a cold one.
    pub async fn cut_off(&self, stage: &Stage) -> anyhow::Result<()> {
        if self.tool != Tool::Unmoor {
            return Ok(());
        }
        let refusing = Wire::to(&stage.edge_plane, None).await?.kubeconfig;
        self.hub
            .patch(
                &Path::secrets(&self.namespace).join("edge"),
                Patch::Merge,
                &json!({"stringData": {"value": refusing}}),
            )
            .await?;
        self.until_noticed().await
    }

    /// Waits until no Application takes its cluster for one that answers.
    pub async fn until_noticed(&self) -> anyhow::Result<()> {
        self.applications.until("the Applications to notice", |it| it.count(&self.commit) == 0).await.map(drop)
    }
}
