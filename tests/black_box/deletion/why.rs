//! `unmoor why`.

use std::process::Command;

use unmoor_sandbox::{ControlPlane, Scratch, find_tool};

use crate::harness::*;

/// A cluster with no Unmoor, and `why` with nothing but a kubeconfig for it.
struct Bare<'a> {
    plane: &'a ControlPlane,
    kube: Kube,
    proxy: Proxy,
    files: Scratch,
}

impl<'a> Bare<'a> {
    async fn on(plane: &'a ControlPlane, name: &str) -> Self {
        let kube = Kube::new(plane, name).await;
        kube.apply(&namespace(name)).await;
        let bare = Self { plane, proxy: Proxy::to(&kube).await, kube, files: Scratch::new().unwrap() };
        std::fs::write(bare.files.path.join("kubeconfig"), bare.proxy.kubeconfig()).unwrap();
        bare
    }

    /// Waits until the chain has `parts` in this order, and returns the command.
    async fn why(&self, object: &str, parts: &[&str]) -> String {
        let command = eventually(&format!("why {object} to say {parts:?}"), async || {
            let mut command = Command::new(program());
            command
                .args(["why", object, "-n", &self.kube.namespace, "-o", "json"])
                .env("KUBECONFIG", self.files.path.join("kubeconfig"));
            let ran = run(command, "").await;
            let answer: Value = serde_json::from_str(&ran.output).context(ran.errors)?;
            let chain = answer["chain"].to_string();
            parts
                .iter()
                .try_fold(chain.as_str(), |rest, part| Some(rest.split_once(part)?.1))
                .context(chain.clone())?;
            ensure!(text(&answer["command"]).is_empty() == text(&answer["cost"]).is_empty(), "a command has a cost");
            Ok(text(&answer["command"]).to_owned())
        })
        .await;
        assert!(self.proxy.take_calls().iter().all(|call| call.method == http::Method::GET));
        command
    }

    /// Runs the command that `why` printed, as it stands.
    async fn obey(&self, line: &str) {
        obey(line, self.plane, &self.files).await;
    }
}

async fn obey(line: &str, plane: &ControlPlane, home: &Scratch) {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", line]).env("PATH", find_tool("kubectl").unwrap().parent().unwrap());
    shell.env("KUBECONFIG", &plane.kubeconfig).env("HOME", &home.path);
    let ran = run(shell, "").await;
    assert!(ran.succeeded, "{line}: {}", ran.errors);
}

#[tokio::test]
async fn it_leads_from_an_application_to_the_controller_that_is_gone() {
    let site = Site::start().await;
    let (group, inner) = (site.group(), site.edge.within(&format!("{}-inner", site.name)));
    site.edge.apply(&widgets(&group, &[("v1", true)])).await;
    site.deploy("shop", &[namespace(&inner.namespace)]).await;
    inner.apply(&widget(&group, "w").held()).await;
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, &site.name);
    site.edge
        .apply(
            &rbac("ClusterRole")
                .with(json!({"rules": [{"apiGroups": [group], "resources": ["widgets"], "verbs": ["update"]}]})),
        )
        .await;
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": site.name},
        "subjects": [{"kind": "ServiceAccount", "namespace": site.name, "name": "operator"}],
    });
    site.edge.apply(&rbac("ClusterRoleBinding").with(binding)).await;
    site.edge
        .apply(
            &deployment("operator").with(json!({"spec": {"template": {"spec": {"serviceAccountName": "operator"}}}})),
        )
        .await;
    site.cli_says("why app/shop", &["is not being deleted"]).await;
    site.edge.delete(&format!("ns/{}", inner.namespace)).await;
    site.hub.delete("uapp/shop").await;

    let chain = [
        "shop has been terminating",
        "-inner has been terminating",
        "/w has been terminating",
        HOLD,
        "which someone added",
    ];
    site.cli_says("why application/shop", &[&chain[..], &["/operator, which has no ready Pod"]].concat()).await;
    site.edge.delete("deploy/operator").await;
    site.cli_says(
        &format!("why ns/{} --cluster edge", inner.namespace),
        &["its controller is gone", "/operator may update"],
    )
    .await;
    let answer: Value = serde_json::from_str(&site.cli("why app/shop -o json").await).unwrap();
    assert_eq!(answer["cluster"], "edge");
    site.cli_says("why app/shop", &["To finish it, run this on Cluster edge: kubectl patch"]).await;
    obey(text(&answer["command"]), &shared().await.edge, &site.services.files).await;
    site.hub.until_gone("uapp/shop").await;
}

#[tokio::test]
async fn it_names_someone_elses_dead_webhook() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    site.edge.apply(&dead_webhook(&site.name, "DELETE")).await;
    site.edge.until_guarded("cm/a").await;
    site.hub.delete("uapp/shop").await;
    site.reports_that("uapp/shop", "DeleteFailed", &["failed calling webhook"]).await;
    let answer = site.cli_says("why app/shop -o json", &["could not be deleted", "must allow the request"]).await;
    obey(text(&serde_json::from_str::<Value>(&answer).unwrap()["command"]), &shared().await.edge, &site.services.files)
        .await;
    site.hub.until_gone("uapp/shop").await;
}

#[tokio::test]
async fn with_only_a_kubeconfig_it_finds_an_api_service_that_is_down() {
    let plane = own_cluster().await;
    let bare = Bare::on(&plane, "stuck").await;
    assert_eq!(bare.why("namespace/stuck", &["is not being deleted"]).await, "");
    bare.kube.apply(&dead_api_service()).await;
    bare.kube.until_stale("gauges.example.com").await;
    bare.kube.delete("ns/stuck").await;
    bare.kube.until("ns/stuck", "stalled", |it| it["status"].to_string().contains("DiscoveryFailed")).await;
    bare.obey(
        &bare.why("ns/stuck", &["has been terminating", "APIService v1.gauges.example.com does not answer"]).await,
    )
    .await;
    bare.kube.until_gone("ns/stuck").await;
}

#[tokio::test]
async fn with_only_a_kubeconfig_it_finds_users_dependents_and_webhooks() {
    let bare = Bare::on(&shared().await.far, "why-bare").await;
    let kube = &bare.kube;

    kube.apply(&volume_claim("data")).await;
    let spec = json!({
        "nodeName": "lost", "containers": [{"name": "main", "image": "example.com/main"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    });
    kube.apply(&object("v1", "Pod", "db").with(json!({"spec": spec}))).await;
    kube.delete("pvc/data").await;
    assert_eq!(
        bare.why("pvc/data", &["pvc-protection", "Pod why-bare/db still uses it"]).await,
        "kubectl delete pod/db -n why-bare"
    );
    kube.delete("pod/db").await;
    bare.obey(&bare.why("pvc/data", &["Pod why-bare/db has been terminating", "the node lost"]).await).await;
    kube.until_gone("pvc/data").await;

    let owner = kube.apply(&config_map("owner")).await;
    kube.apply(&config_map("dependent").held().with(owned_by(&owner))).await;
    kube.delete_with("cm/owner", json!({"propagationPolicy": "Foreground"})).await.unwrap();
    bare.why("cm/owner", &["foregroundDeletion", "dependent has been terminating", HOLD]).await;
    kube.apply(&dead_webhook("why-bare", "UPDATE")).await;
    bare.obey(
        &bare
            .why("cm/owner", &["foregroundDeletion", "the webhook why-bare.example.com", "gatekeeper does not exist"])
            .await,
    )
    .await;
}
