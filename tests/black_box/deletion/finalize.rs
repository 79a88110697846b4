//! The remaining ways in which an Application ends.

use crate::harness::*;

#[tokio::test]
async fn a_deadline_releases_the_finalizer_and_never_the_order() {
    let site = Site::start().await;
    site.deploy("shop", &[deployment("first").held(), config_map("second")]).await;
    site.hub.delete("uapp/shop").await;
    site.reports_that("uapp/shop", "Deleting", &["Deployment.apps", HOLD]).await;
    site.hub.patch("uapp/shop", json!({"spec": {"deletion": {"timeout": "5s"}}})).await;
    site.hub.until_gone("uapp/shop").await;
    site.cli_says("leftovers", &["Teardown 2", "Deployment.apps", HOLD]).await;
    site.edge.uid("cm/second").await;
    site.edge.unhold("deploy/first").await;
    site.edge.until_gone("cm/second").await;
    site.hub.until_names("uinv", &[]).await;
}

#[tokio::test]
async fn orphan_takes_the_marks_off_and_deletes_nothing() {
    let site = Site::start().await;
    site.deploy_with("by-spec", json!({"deletion": {"policy": "Orphan"}}), &[config_map("a")]).await;
    site.deploy("by-flag", &[config_map("b")]).await;
    site.tear_down("by-spec").await;
    site.cli_says("app delete by-flag --orphan --dry-run", &["keep ConfigMap"]).await;
    site.cli("app delete by-flag --orphan --yes --wait").await;
    assert_eq!(site.edge.names("cm").await, ["a", "b"]);
    assert!(!site.edge.list("cm").await.iter().any(has_marks));
    site.hub.until_names("uinv", &[]).await;
}

#[tokio::test]
async fn a_misspelt_deletion_policy_deletes_nothing() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    site.create("shop", json!({"deletion": {"polcy": "Orphan"}})).await;
    site.reports_that("uapp/shop", "InvalidSpec", &["spec.deletion.polcy"]).await;
    site.tear_down("shop").await;
    site.cli_says("leftovers", &["Held 1"]).await;
    site.edge.uid("cm/a").await;
}

#[tokio::test]
async fn a_replaced_cluster_is_not_touched_until_it_is_rebound() {
    let site = Site::proxied().await;
    site.deploy("live", &[config_map("a")]).await;
    site.deploy("shop", &[config_map("b")]).await;
    let other = Kube::new(&shared().await.far, &site.name).await;
    other.apply(&namespace(&site.name)).await;
    site.edge_proxy.point_at(&other);
    site.edge_proxy.take_calls();
    site.tear_down("shop").await;
    site.update("live", &[config_map("a"), config_map("new")]).await;
    site.reports_that("uapp/live", "ClusterReplaced", &["unmoor cluster rebind edge"]).await;
    assert!(!site.edge_proxy.take_calls().iter().any(Call::is_write));
    site.cli_says("leftovers", &["shop edge Teardown 1"]).await;

    site.cli("cluster rebind edge").await;
    site.synced("live").await;
    assert_eq!(other.names("cm").await, ["a", "new"]);
    site.cli_says("leftovers", &["live edge Held 1", "shop edge Teardown 1"]).await;

    // The first cluster turns up under another name: the teardown finishes, and what was held stays.
    site.register("found", &std::fs::read_to_string(&shared().await.edge.kubeconfig).unwrap()).await;
    site.edge.until_names("cm", &["a"]).await;
}

#[tokio::test]
async fn a_draining_cluster_tears_down_first_and_no_longer_than_the_deadlines() {
    let site = Site::start().await;
    site.hub.patch("ucluster/edge", json!({"spec": {"deletionPolicy": "Drain"}})).await;
    site.deploy("shop", &[config_map("a").held()]).await;
    site.deploy_with("stuck", json!({"deletion": {"timeout": "2s"}}), &[config_map("b").held()]).await;
    site.deploy_with("orphan", json!({"deletion": {"policy": "Orphan"}}), &[config_map("c")]).await;
    site.cli_says("cluster remove edge --dry-run", &["drained first", "delete ConfigMap", "keep ConfigMap"]).await;
    site.cli("cluster remove edge --yes").await;
    site.reports_that("uapp/shop", "ClusterDraining", &[HOLD]).await;
    site.reports_that("ucluster/edge", "ClusterDraining", &["/shop"]).await;
    site.edge.until("cm/c", "unmarked", |it| !has_marks(it)).await;
    site.edge.unhold("cm/a").await;
    site.hub.until_gone("ucluster/edge").await;
    assert!(!is_held_by_unmoor(&site.reports("uapp/shop", "ClusterNotFound").await));
    assert_eq!(site.edge.names("cm").await, ["b", "c"]);

    site.register_edge().await;
    site.synced("shop").await;
    site.edge.uid("cm/a").await;
}

#[tokio::test]
async fn removing_unmoor_in_any_way_leaves_every_workload() {
    let plane = own_cluster().await;
    let site = Setup { hub: Some(&plane), ..Setup::default() }.start().await;
    site.edge.apply(&config_map("borrowed")).await;
    site.deploy("shop", &[config_map("a"), config_map("borrowed")]).await;
    let uid = site.edge.uid("cm/a").await;
    for removal in
        ["crd/applications.unmoor.dev".to_owned(), "crd/clusters.unmoor.dev".to_owned(), format!("ns/{}", site.name)]
    {
        site.hub.patch("ucluster/edge", json!({"spec": {"deletionPolicy": "Drain"}})).await;
        site.hub.until("ucluster/edge", "held", |it| it["metadata"]["finalizers"].is_array()).await;
        site.hub.delete(&removal).await;
        site.hub.until_gone(&removal).await;
        site.services.kill_all().await;
        assert_eq!(site.edge.uid("cm/a").await, uid, "{removal}");
        site.services.start_all().await;
        site.register_edge().await;
        site.create("shop", json!({})).await;
        site.synced("shop").await;
    }

    site.services.kill_all().await;
    site.hub.delete("uapp/shop").await;
    site.cli_says(&format!("why app/shop -n {}", site.name), &["unmoor.dev/teardown", "unmoor release-all"]).await;
    assert_has(&site.cli("release-all --dry-run").await, &["Would remove the finalizers from 1 Application"]);
    site.hub.get("uapp/shop").await;
    site.cli(&format!("release-all --control-namespace {}", site.name)).await;
    assert_eq!(site.hub.find("uapp/shop").await, None);
    assert!(site.inventories("shop").await[0].1["intent"].is_null());

    // A successor with no record at all still knows which objects are its own to delete.
    site.hub.delete(&site.inventories("shop").await[0].0).await;
    site.services.start_all().await;
    site.cli_says("leftovers", &["shop edge Held 2"]).await;
    assert_eq!(site.edge.uid("cm/a").await, uid);
    site.cli("leftovers sweep shop --yes").await;
    site.edge.until_names("cm", &["borrowed"]).await;
}
