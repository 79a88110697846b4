//! The commands that a user of Argo CD reaches for.

use super::*;

#[tokio::test]
async fn the_guide_creates_deploys_and_inspects_an_application() {
    let site = Site::start().await;
    let mut guide =
        site.guide("daily-commands", &[("--dest-namespace shop", &format!("--dest-namespace {}", site.name))]);
    site.push("deploy", &[settings("1")]);
    assert_has(&guide.run("app create").await, &["unmoor app sync shop"]);
    site.reports("uapp/shop", "OutOfSync").await;
    guide.run("app set").await;
    site.reports("uapp/shop", "Synced").await;

    let commit = site.push("deploy", &[settings("2"), secret("db", "hunter2")]);
    let early = site.try_cli(&format!("app wait shop --revision {commit} --timeout 1s"), "").await;
    assert!(!early.succeeded || version(&site.edge).await == "2", "{}", early.output);
    assert_has(&guide.run("app refresh").await, &[&commit[..7]]);
    guide.run("app wait").await;
    assert_eq!(version(&site.edge).await, "2");

    assert_has(&guide.run("app get").await, &["/settings created Synced"]);
    assert_has(&guide.run("app tree").await, &["ConfigMap"]);
    for is_live in [false, true] {
        let manifests = guide.run("app manifests").await;
        assert_has(&manifests, &["kind: Secret", "kind: ConfigMap"]);
        assert!(!manifests.contains("hunter2") && !manifests.contains("aHVudGVyMg"), "{manifests}");
        assert_eq!(manifests.contains("uid:"), is_live, "{manifests}");
    }
    assert_has(&guide.run("-o yaml").await, &["applications:", "name: shop"]);

    let _node = logs::Node::with_pod(&site, "deploy", "started\n").await;
    site.cli_says("app logs shop", &["started"]).await;
    assert_has(&guide.run("app logs").await, &["web/main started"]);
    site.hub.patch("ucluster/edge", json!({"metadata": {"labels": {"stage": "test"}}})).await;
    site.cli_says("cluster list", &["stage=test"]).await;
    assert_has(&guide.run("cluster list").await, &["edge", "Connected"]);
    assert_has(&guide.run("cluster get").await, &["Labels: stage=test", "/shop edge"]);
    assert_has(&guide.run("project get").await, &["Type: administrator", "Applications: 1"]);
    guide.finish();
}

#[tokio::test]
async fn a_tree_descends_into_sets_and_children_and_a_wait_accepts_a_later_commit_and_stops_at_a_failure() {
    let site = Site::start().await;
    let earlier = site.push("shop", &[settings("1")]);
    let set = site.set(json!({"list": {"elements": [{}]}}), "shop", json!({}));
    site.deploy_with("root", json!({"destination": {"name": "in-cluster"}}), &[set]).await;
    // The parent is Synced as soon as the ApplicationSet exists, which is before the set has generated anything.
    site.reports("uapp/root", "Synced").await;
    site.cli(&format!("app wait shop --revision {earlier}")).await;
    site.cli_says("app tree root", &["ApplicationSet", "/shop", "/settings"]).await;
    assert_has(&site.cli("app set shop --revision main").await, &["may undo the change"]);

    let failing = site.push("shop", &[settings("1"), job("check")]);
    site.refresh("shop").await;
    site.edge.end_job("check", false).await;
    assert_has(&site.try_cli(&format!("app wait shop --revision {failing}"), "").await.errors, &["Degraded"]);
}

#[tokio::test]
async fn a_cluster_is_drained_by_one_command_and_is_told_its_labels_when_it_returns() {
    let site = Site::start().await;
    site.hub.patch("ucluster/edge", json!({"metadata": {"labels": {"stage": "test"}}})).await;
    site.cli_says("cluster list", &["stage=test"]).await;
    site.deploy("shop", &[settings("1")]).await;
    site.cli_says("cluster remove edge --drain --dry-run", &["delete ConfigMap"]).await;
    assert_ne!(site.hub.get("ucluster/edge").await["spec"]["deletionPolicy"], "Drain");
    assert_has(&site.cli("cluster remove edge --drain --yes").await, &["stage=test"]);
    site.hub.until_gone("ucluster/edge").await;
    site.edge.until_names("cm", &[]).await;

    site.cli_says("events cluster.deleted.>", &["edge"]).await;
    site.hub.delete("secret/edge").await;
    let kubeconfig = shared().await.edge.kubeconfig.display();
    assert_has(
        &site.cli(&format!("cluster add edge --cluster-kubeconfig {kubeconfig}")).await,
        &["ucluster/edge stage=test"],
    );
}
