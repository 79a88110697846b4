//! Deletions that must finish, in the right order.

use super::*;

/// Does the part of the Job controller and of the scheduler: a finished Pod of this Job, which has mounted the claim.
async fn leave_pod(site: &Site, job: &Value) {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let spec =
        json!({"nodeName": "node", "volumes": volumes, "containers": [{"name": "main", "image": "example.com/main"}]});
    let name = text(&job["metadata"]["name"]);
    site.edge.apply(&object("v1", "Pod", name).with(json!({"spec": spec})).with(owned_by(job))).await;
    site.edge.patch(&format!("pod/{name}/status"), json!({"status": {"phase": "Succeeded"}})).await;
}

#[tokio::test]
async fn finished_hook_jobs_go_before_the_claim_that_they_have_mounted() {
    let site = Site::start().await;
    let claim = volume_claim("data").hook("PreSync");
    site.push(
        "db",
        &[
            claim,
            job("migrate").hook("PreSync").in_wave(-1),
            job("backup").hook("PreDelete"),
            config_map("bye").hook("PostDelete"),
        ],
    );
    site.create("db", json!({})).await;
    leave_pod(&site, &site.edge.end_job("migrate", true).await).await;
    site.synced("db").await;

    site.hub.delete("uapp/db").await;
    leave_pod(&site, &site.edge.until("job/backup", "created", |_| true).await).await;
    site.edge.end_job("backup", true).await;
    site.hub.until_gone("uapp/db").await;
    assert_eq!((site.edge.find("pvc/data").await, site.edge.names("jobs").await), (None, vec![]));
}

#[tokio::test]
async fn a_dead_cluster_in_git_is_pruned_once_its_teardowns_have_passed_their_deadlines() {
    let site = Site::proxied().await;
    site.write("child", &[config_map("a")]);
    let child = site.application("child", json!({"destination": {"name": "shipped"}, "deletion": {"timeout": "2s"}}));
    let [secret, cluster] = site.registration("shipped", &site.edge_kubeconfig);
    site.deploy_with("parent", on_hub(), &[secret, cluster, child, config_map("stays")]).await;
    site.synced("child").await;
    site.edge_proxy.die();

    site.update("parent", &[config_map("stays")]).await;
    site.hub.until_names("ucluster", &["edge"]).await;
    site.synced("parent").await;
    site.cli_says("leftovers", &["child shipped Teardown 1"]).await;
}

#[tokio::test]
async fn children_are_torn_down_by_their_sync_waves() {
    let site = Site::start().await;
    site.write("operator", &[config_map("operator")]);
    site.write("resources", &[config_map("resource").held()]);
    let children = [site.application("operator", json!({})).in_wave(-1), list_set(&site, "all", &["resources"])];
    site.deploy_with("parent", on_hub(), &children).await;
    all_synced(&site, &["operator", "resources"]).await;

    site.hub.delete("uapp/parent").await;
    site.reports_that("uapp/resources", "Deleting", &[HOLD]).await;
    site.cli_says("why application/parent", &["waits for its Applications", HOLD]).await;
    site.hub.uid("uapp/operator").await;
    site.edge.unhold("cm/resource").await;
    site.hub.until_names("uapp", &[]).await;
}

#[tokio::test]
async fn a_set_deletes_its_applications_by_their_sync_waves() {
    let site = Site::start().await;
    site.write("operator", &[config_map("operator")]);
    site.push("resources", &[config_map("resource").held()]);
    let elements = json!([{"app": "operator", "wave": "-1"}, {"app": "resources", "wave": "0"}]);
    let template = json!({"template": json!({}).annotated("argocd.argoproj.io/sync-wave", "{{wave}}")});
    site.hub
        .apply(&site.set(json!({"list": {"elements": elements}}), "{{app}}", json!({})).with(json!({"spec": template})))
        .await;
    all_synced(&site, &["operator", "resources"]).await;

    site.hub.delete("uappset/all").await;
    site.reports_that("uapp/resources", "Deleting", &[HOLD]).await;
    site.hub.uid("uapp/operator").await;
    site.edge.unhold("cm/resource").await;
    site.hub.until_gone("uappset/all").await;
    assert_eq!(site.edge.names("cm").await, [""; 0]);
}

#[tokio::test]
async fn after_a_change_of_namespace_the_old_objects_are_deleted_by_the_old_account() {
    let site = Site::start().await;
    let new = inner(&site);
    new.apply(&namespace(&new.namespace)).await;
    for cluster in [&site.edge, &new] {
        for object in role(
            "deployer",
            &cluster.namespace,
            json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]),
        ) {
            cluster.apply(&object).await;
        }
    }
    let accounts = json!([{"server": "*", "namespace": "*", "defaultServiceAccount": "deployer"}]);
    let anywhere = json!([{"server": "*", "namespace": "*"}]);
    site.hub
        .apply(&project(
            "team",
            json!({"sourceRepos": [site.git.url()], "destinations": anywhere, "destinationServiceAccounts": accounts}),
        ))
        .await;
    site.deploy_with("shop", json!({"project": "team"}), &[config_map("a")]).await;

    site.create("shop", json!({"project": "team", "destination": {"namespace": new.namespace}})).await;
    site.synced("shop").await;
    assert_eq!((site.edge.names("cm").await, new.names("cm").await), (vec![], vec!["a".into()]));
}

#[tokio::test]
async fn a_root_that_has_adopted_itself_does_not_wait_for_itself() {
    let site = Site::start().await;
    let spec = on_hub().with(json!({"adopt": true}));
    site.write("child", &[config_map("a")]);
    site.deploy_with("root", spec.clone(), &[site.application("root", spec), site.application("child", json!({}))])
        .await;
    site.synced("child").await;
    assert_eq!(owner(&site.hub.get("uapp/root").await)["origin"], "Created");

    site.tear_down("root").await;
    site.hub.until_names("uinv", &[]).await;
    assert_eq!(site.edge.names("cm").await, [""; 0]);
}

#[tokio::test]
async fn a_leftover_that_a_tenant_is_told_to_sweep_is_listed() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("platforms")]).await;
    site.hub.patch("uapp/shop", json!({}).annotated("helm.sh/hook", "post-upgrade")).await;
    site.tear_down("shop").await;
    let own = inner(&site);
    own.apply(&namespace(&own.namespace)).await;
    site.hub
        .apply(&project(
            "team",
            json!({"sourceRepos": [site.git.url()], "destinations": [{"name": "edge", "namespace": own.namespace}]}),
        ))
        .await;

    site.create("shop", json!({"project": "team", "destination": {"namespace": own.namespace}})).await;
    site.reports_that("uapp/shop", "NotPermitted", &["sweep or forget that leftover"]).await;
    site.cli_says("leftovers", &["shop edge Held 1"]).await;
    site.cli("leftovers forget shop --yes").await;
    site.synced("shop").await;
    assert!(!has_marks(&site.edge.get("cm/platforms").await));
}
