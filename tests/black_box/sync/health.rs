//! Health, and what waits for it.

use crate::harness::*;

#[tokio::test]
async fn ready_and_depends_on_wait_for_health() {
    let site = Site::start().await;
    site.push("shop", &[config_map("a")]);
    site.create("shop", json!({"dependsOn": [{"name": "db"}]})).await;
    site.deploy("db", &[deployment("db")]).await;
    let db = site.reports_that("uapp/db", "Progressing", &["Deployment.apps", "0 of 1 Pods are available"]).await;
    assert_eq!(db["status"]["health"]["status"], "Progressing");
    site.reports_that("uapp/shop", "DependencyNotReady", &["is not Healthy"]).await;
    assert_eq!(site.hub.get("uapp/shop").await["status"]["health"]["status"], "Missing");

    let mut kubectl = site.kubectl();
    kubectl.args(["wait", "--for=condition=Ready", "uapp/db", "uapp/shop", "--timeout=50s"]);
    let (waited, progress, ()) = tokio::join!(run(kubectl, ""), site.cli("app sync db --wait"), async {
        site.hub.until("uapp/db", "synced on request", |it| it["status"]["lastRequest"].is_object()).await;
        site.edge.start_pods(1).await;
    });
    assert!(waited.succeeded, "{}", waited.errors);
    assert_has(&progress, &["healthy, and synced"]);
    site.edge.uid("cm/a").await;

    let mut kubectl = site.kubectl();
    kubectl.args(["get", "unmoor"]);
    assert_has(&run(kubectl, "").await.output, &["HEALTH", "Healthy", "Connected", "INTENT", "DESCRIPTION"]);

    site.update("db", &[deployment("db").with(json!({"spec": {"paused": true}}))]).await;
    site.hub.until("uapp/db", "Suspended", |it| it["status"]["health"]["status"] == "Suspended").await;
}

#[tokio::test]
async fn a_custom_resource_is_judged_by_kstatus_and_its_health_reaches_the_parent() {
    let site = Site::start().await;
    let group = site.group();
    let crd = widgets(&group, &[("v1", true)]);
    site.write("child", &[crd, widget(&group, "w")]);
    site.deploy_with("parent", json!({"destination": {"name": "in-cluster"}}), &[site.application("child", json!({}))])
        .await;
    site.reports("uapp/parent", "Synced").await;
    for (kind, status, expected) in
        [("Stalled", "True", "Degraded"), ("Ready", "False", "Progressing"), ("Ready", "True", "Healthy")]
    {
        let conditions = json!({"status": {"conditions": [{"type": kind, "status": status, "message": "as it says"}]}});
        site.edge.patch(&format!("widgets.{group}/w"), conditions).await;
        for name in ["uapp/child", "uapp/parent"] {
            let found = site.hub.until(name, expected, |it| it["status"]["health"]["status"] == expected).await;
            assert_eq!(found["status"]["sync"]["status"], "Synced");
        }
    }
}

#[tokio::test]
async fn a_commit_that_changes_both_waits_for_the_health_of_the_dependency_at_that_commit() {
    let site = Site::start().await;
    site.deploy("db", &[config_map("db")]).await;
    site.deploy_with("shop", json!({"dependsOn": [{"name": "db"}]}), &[config_map("a")]).await;
    site.write("db", &[config_map("db"), deployment("migration")]);
    site.update("shop", &[config_map("a"), config_map("b")]).await;
    site.reports_that("uapp/shop", "DependencyNotReady", &["is not Healthy"]).await;
    assert_eq!(site.edge.find("cm/b").await, None);
    site.edge.start_pods(1).await;
    site.synced("shop").await;
}

#[tokio::test]
async fn an_application_that_deploys_itself_becomes_ready() {
    let site = Site::start().await;
    let home = json!({"destination": {"name": "in-cluster"}});
    site.deploy_with("root", home.clone(), &[site.application("root", home)]).await;
    site.reports("uapp/root", "Synced").await;
    site.tear_down("root").await;
}
