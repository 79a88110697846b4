use unmoor_model::{
    AppRef, InstallationId, ObjectKey,
    interop::{ARGOCD_API, delegation, import::TAKE_OVER_ANNOTATION},
};
use unmoor_sandbox::{ControlPlane, argocd};

use crate::harness::*;

#[derive(Clone, Copy, Debug)]
pub enum Scenario {
    FirstSync,
    Prune,
    HandOver,
    Teardown,
    ClusterDeletion,
    HooksAndReplacement,
    DeleteHooks,
    /// The set's one Application is handed over. Another is renamed with it, and hands its object over.
    SetRenamed,
    Drain,
    TakeOver,
    /// An Application with a volume and a password is deleted, and the deletion is undone.
    Undo,
    /// A pruned claim has returned empty, and an undo swaps the volumes.
    Swap,
    /// A claim is pruned, and its time in the bin ends.
    Expiry,
}

const WRITTEN: &str = "old data";

fn database(password: &str) -> [Value; 3] {
    [config_map("created"), disk_claim("data"), secret("login", password)]
}

/// Runs the undo until it succeeds, as a user does whose command was interrupted.
async fn undo(site: &Site) {
    eventually("the undo to succeed", async || {
        let ran = site.try_cli("undo a --yes", "").await;
        ensure!(ran.succeeded && !ran.output.contains("run the undo again"), "{}{}", ran.output, ran.errors);
        Ok(())
    })
    .await;
}

fn one_of_each() -> [Value; 4] {
    [
        config_map("borrowed"),
        config_map("created"),
        config_map("kept").annotated("unmoor.dev/keep", "true"),
        deployment("web"),
    ]
}

/// ConfigMaps make hooks that succeed as soon as they exist.
fn with_hooks(value: &str) -> [Value; 6] {
    let frozen = config_map("frozen").with(json!({"immutable": true, "data": {"key": value}}));
    [
        config_map("before").hook("PreSync"),
        frozen.annotated("argocd.argoproj.io/sync-options", "Force=true,Replace=true"),
        config_map("created").in_wave(1),
        config_map("after").hook("PostSync").annotated("argocd.argoproj.io/hook-delete-policy", "HookSucceeded"),
        config_map("first").hook("PreDelete"),
        config_map("proof").hook("PostDelete").annotated("unmoor.dev/keep", "true"),
    ]
}

fn set_of(site: &Site, name: &str, applications: [(&str, &str); 2]) -> Value {
    let elements = applications.map(|(name, path)| json!({"app": name, "path": path}));
    let set = site.set(json!({"list": {"elements": elements}}), "{{app}}", json!({"source": {"path": "{{path}}"}}));
    set.with(json!({"metadata": {"name": name}}))
}

/// What Argo CD and `unmoor import argocd --take-over` leave for the reconciler. Argo CD itself is not needed for that.
async fn leave_to_take_over(site: &Site) {
    let tracking_id = format!("theirs:/ConfigMap:{}/created", site.name);
    site.edge.apply(&config_map("created").annotated("argocd.argoproj.io/tracking-id", &tracking_id)).await;
    site.push("a", &[config_map("created")]);
    let installation = InstallationId::derive(&site.hub.target.identity().await.unwrap(), &site.name);
    let theirs = ObjectKey::new("argoproj.io", "Application", &site.name, "theirs");
    let mark = delegation::mark(&installation, &AppRef::new(&site.name, "a"), &theirs);
    let resources = json!([{"kind": "ConfigMap", "namespace": site.name, "name": "created", "status": "Synced"}]);
    let fields = json!({"metadata": {"finalizers": [RESOURCES_FINALIZER]}, "status": {"resources": resources}});
    site.hub
        .apply(&object(ARGOCD_API, "Application", "theirs").annotated(delegation::MARK_ANNOTATION, &mark).with(fields))
        .await;
}

impl Scenario {
    /// The shared hub has no CRDs of Argo CD's.
    pub async fn own_hub(self) -> Option<ControlPlane> {
        let Self::TakeOver = self else { return None };
        let hub = own_cluster().await;
        install_crds(&hub).await;
        argocd::install(&hub).await.unwrap();
        Some(hub)
    }

    /// Runs without faults. Returns the disks that it has made.
    pub async fn arrange(self, site: &Site) -> Vec<Disk> {
        site.edge.apply(&config_map("borrowed")).await;
        let mut disks = Vec::new();
        match self {
            Self::FirstSync => drop(site.push("a", &one_of_each())),
            Self::Prune | Self::Teardown => site.deploy("a", &one_of_each()).await,
            Self::HooksAndReplacement | Self::DeleteHooks => {
                site.deploy("a", &with_hooks("1")).await;
                site.reports("uapp/a", "Synced").await;
            }
            Self::SetRenamed => {
                site.write("a", &[config_map("created")]);
                site.write("b", &[config_map("moved")]);
                let set = set_of(site, "old", [("a", "a"), ("b", "b")]);
                site.deploy_with("parent", json!({"destination": {"name": "in-cluster"}}), &[set]).await;
                tokio::join!(site.synced("a"), site.synced("b"), site.reports("uapp/parent", "Synced"));
            }
            Self::Drain => {
                site.hub.patch("ucluster/edge", json!({"spec": {"deletionPolicy": "Drain"}})).await;
                site.deploy("a", &one_of_each()).await;
                site.hub.until("ucluster/edge", "held", |it| it["metadata"]["finalizers"].is_array()).await;
            }
            Self::TakeOver => leave_to_take_over(site).await,
            Self::Undo | Self::Swap | Self::Expiry => {
                site.edge.provide_disks().await;
                let window = if matches!(self, Self::Expiry) { "2s" } else { "1h" };
                site.deploy_with("a", json!({"deletion": {"undoWindow": window}}), &database("old")).await;
                disks.push(site.edge.disk("data").await.write(WRITTEN));
                if matches!(self, Self::Swap) {
                    site.update("a", &[config_map("created")]).await;
                    site.edge.until_binned(&disks[0]).await;
                    site.synced("a").await;
                    site.update("a", &database("new")).await;
                    disks.push(site.edge.disk("data").await.write("new data"));
                    site.synced("a").await;
                }
            }
            Self::HandOver | Self::ClusterDeletion => {
                site.write("b", &[config_map("other")]);
                site.deploy("a", &[config_map("created"), config_map("moved")]).await;
                site.create("b", json!({})).await;
                site.synced("b").await;
            }
        }
        disks
    }

    pub async fn act(self, site: &Site) {
        match self {
            Self::FirstSync => site.create("a", json!({})).await,
            Self::Prune => site.update("a", &[config_map("added")]).await,
            Self::HooksAndReplacement => site.update("a", &with_hooks("2")).await,
            Self::Teardown | Self::DeleteHooks => site.hub.delete("uapp/a").await,
            Self::Undo => {
                site.tear_down("a").await;
                site.push("a", &database("new"));
                undo(site).await;
            }
            Self::Swap => undo(site).await,
            Self::Expiry => site.update("a", &[config_map("created")]).await,
            Self::SetRenamed => {
                site.update("parent", &[set_of(site, "new", [("a", "a"), ("renamed", "b")])]).await;
                site.hub.until_names("uappset", &["new"]).await;
            }
            Self::Drain => {
                site.hub.delete("ucluster/edge").await;
                site.hub.until_gone("ucluster/edge").await;
            }
            Self::TakeOver => {
                site.hub
                    .apply(
                        &site
                            .application("a", json!({}))
                            .annotated(TAKE_OVER_ANNOTATION, &format!("{}/theirs", site.name)),
                    )
                    .await;
                site.hub.until_gone("applications.argoproj.io/theirs").await;
            }
            Self::HandOver => {
                site.write("b", &[config_map("other"), config_map("moved")]);
                site.update("a", &[config_map("created")]).await;
            }
            Self::ClusterDeletion => {
                site.hub.delete("secret/edge").await;
                site.reports("uapp/a", "InvalidKubeconfig").await;
                site.hub.delete("uapp/a").await;
                site.hub.delete("ucluster/edge").await;
                site.hub.until_gone("uapp/a").await;
                site.hub.until("uapp/b", "released", |it| !is_held_by_unmoor(it)).await;
                site.register_edge().await;
            }
        }
    }

    /// What the undisturbed run must come to.
    pub fn end_state(self) -> Value {
        match self {
            Self::FirstSync => json!({
                "application a": "Progressing, held",
                "inventory a": ["Borrowed borrowed", "Created created", "Created kept", "Created web"],
                "object borrowed": "old, Borrowed by a", "object created": "new, Created by a",
                "object kept": "new, Created by a", "object web": "new, Created by a",
            }),
            Self::Prune => json!({
                "application a": "Synced, held", "inventory a": ["Created added"],
                "object added": "new, Created by a", "object borrowed": "old, unmarked", "object kept": "old, unmarked",
            }),
            Self::HooksAndReplacement => json!({
                "application a": "Synced, held", "inventory a": ["Created before", "Created created", "Created frozen"],
                "object before": "new, Created by a", "object borrowed": "old, unmarked",
                "object created": "old, Created by a", "object frozen": "new, Created by a",
            }),
            Self::Undo => json!({
                "application a": "Synced, held", "inventory a": ["Created created", "Created data", "Created login"],
                "object borrowed": "old, unmarked", "object created": "new, Created by a",
                "object data": "new, Created by a", "object login": "new, Created by a",
                "volumes": ["old data: Bound, Delete"], "password": "old",
            }),
            Self::Swap => json!({
                "application a": "Synced, held", "inventory a": ["Created created", "Created data", "Created login"],
                "object borrowed": "old, unmarked", "object created": "old, Created by a",
                "object data": "new, Created by a", "object login": "old, Created by a",
                "volumes": ["new data: Released, Retain", "old data: Bound, Delete"], "password": "old",
                "bin": ["data", "login"], "payloads": 1,
            }),
            Self::Expiry => json!({
                "application a": "Synced, held", "inventory a": ["Created created"],
                "object borrowed": "old, unmarked", "object created": "old, Created by a",
            }),
            Self::DeleteHooks => json!({"object borrowed": "old, unmarked", "object proof": "new, unmarked"}),
            Self::Teardown => json!({"object borrowed": "old, unmarked", "object kept": "old, unmarked"}),
            Self::HandOver => json!({
                "application a": "Synced, held", "application b": "Synced, held",
                "inventory a": ["Created created"], "inventory b": ["Created moved", "Created other"],
                "object borrowed": "old, unmarked", "object created": "old, Created by a",
                "object moved": "old, Created by b", "object other": "old, Created by b",
            }),
            Self::SetRenamed => json!({
                "application a": "Synced, held", "application parent": "Synced, held", "application renamed": "Synced, held",
                "inventory a": ["Created created"], "inventory parent": ["Created new"], "inventory renamed": ["Created moved"],
                "object borrowed": "old, unmarked", "object created": "old, Created by a", "object moved": "old, Created by renamed",
            }),
            Self::Drain => json!({
                "application a": "ClusterNotFound, released", "inventory a": ["intent"],
                "object borrowed": "old, unmarked", "object kept": "old, unmarked",
            }),
            Self::TakeOver => json!({
                "application a": "Synced, held", "inventory a": ["Created created"],
                "object borrowed": "old, unmarked", "object created": "old, Created by a",
            }),
            Self::ClusterDeletion => json!({
                "application b": "Synced, held", "inventory b": ["Created other"],
                "object borrowed": "old, unmarked", "object other": "old, Created by b",
            }),
        }
    }
}
