//! Nothing is forgotten.

use http::Method;

use crate::harness::*;

#[tokio::test]
async fn a_failed_delete_or_read_keeps_its_entry_and_is_tried_again() {
    let site = Site::proxied().await;
    site.deploy("shop", &["stays", "stubborn", "hidden", "easy"].map(config_map)).await;
    site.edge_proxy.treat(|call| match call.path.rsplit('/').next() {
        Some("stubborn") if call.method == Method::DELETE => Treatment::Status(500),
        // As from a load balancer that has lost its backend.
        Some("hidden") => Treatment::Status(404),
        _ => Treatment::Pass,
    });
    site.update("shop", &[config_map("stays")]).await;
    site.reports_that("uapp/shop", "DeleteFailed", &["2 objects left", "stubborn", "500"]).await;
    assert_eq!(site.edge.names("cm").await, ["hidden", "stays", "stubborn"]);
    assert_eq!(items(&site.inventories("shop").await[0].1["entries"]).count(), 3);
    site.cli_says("events inventory.object-failed.>", &["stubborn"]).await;
    site.edge_proxy.recover();
    site.synced("shop").await;
    assert_eq!(site.edge.names("cm").await, ["stays"]);
}

#[tokio::test]
async fn a_failed_list_keeps_a_namespace_waiting() {
    let site = Site::proxied().await;
    let inner = format!("{}-inner", site.name);
    site.deploy("shop", &[namespace(&inner), config_map("stays")]).await;
    site.edge_proxy.treat(
        |call| {
            if call.path.ends_with("-inner/secrets") { Treatment::Status(500) } else { Treatment::Pass }
        },
    );
    site.update("shop", &[config_map("stays")]).await;
    site.reports_that("uapp/shop", "Pruning", &["Secret cannot be listed"]).await;
    site.edge.uid(&format!("ns/{inner}")).await;
    site.edge_proxy.recover();
    site.synced("shop").await;
    assert_eq!(site.edge.find(&format!("ns/{inner}")).await, None);
}

#[tokio::test]
async fn the_old_destination_is_cleaned_only_after_the_new_one_has_synced() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    let (uid, far) = (site.edge.uid("cm/a").await, site.register_far().await);
    for (destination, reason) in
        [(json!({"name": "fra"}), "ClusterNotFound"), (json!({"name": "far", "namespace": "absent"}), "ApplyFailed")]
    {
        site.create("shop", json!({"destination": destination})).await;
        assert!(is_held_by_unmoor(&site.reports("uapp/shop", reason).await));
        assert!(site.inventories("shop").await.iter().all(|(_, spec)| spec["intent"].is_null()));
        assert_eq!(site.edge.uid("cm/a").await, uid);
    }
    site.create("shop", json!({"destination": {"name": "far"}})).await;
    site.synced("shop").await;
    site.edge.until_gone("cm/a").await;
    far.uid("cm/a").await;
}

#[tokio::test]
async fn the_same_cluster_under_another_name_is_no_move() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    let before = site.edge.get("cm/a").await;
    site.register("renamed", &site.edge_kubeconfig).await;
    site.create("shop", json!({"destination": {"name": "renamed"}})).await;
    site.synced("shop").await;
    site.hub.delete("ucluster/edge").await;
    assert_eq!(site.edge.get("cm/a").await, before);
    site.tear_down("shop").await;
    assert_eq!(site.edge.find("cm/a").await, None);
}

#[tokio::test]
async fn childrens_objects_go_before_the_cluster_and_secret_that_they_need() {
    let site = Site::start().await;
    site.push("child", &[config_map("a").held()]);
    let child = site.application("child", json!({"destination": {"name": "shipped"}, "deletion": {"timeout": "2s"}}));
    let [secret, cluster] = site.registration("shipped", &site.edge_kubeconfig);
    site.deploy_with("parent", json!({"destination": {"name": "in-cluster"}}), &[secret, cluster, child]).await;
    site.synced("child").await;
    site.hub.delete("uapp/parent").await;
    // Even once the child has been released at its deadline, its leftover needs them.
    site.reports_that("uapp/parent", "Deleting", &["Cluster.unmoor.dev", "child needs it"]).await;
    site.hub.uid("ucluster/shipped").await;
    site.hub.uid("secret/shipped").await;
    site.edge.until("cm/a", "terminating", is_terminating).await;
    site.edge.unhold("cm/a").await;
    site.hub.until_names("uapp", &[]).await;
    assert_eq!(
        (site.hub.names("ucluster").await, site.hub.names("secret").await),
        (vec!["edge".into()], vec!["edge".into()])
    );
    assert_eq!(site.edge.find("cm/a").await, None);
}

#[tokio::test]
async fn a_lost_inventory_is_rebuilt_with_its_origins() {
    let site = Site::start().await;
    site.edge.apply(&config_map("borrowed")).await;
    site.deploy("shop", &["borrowed", "dropped", "stays"].map(config_map)).await;
    site.services.kill_all().await;
    site.hub.delete(&site.inventories("shop").await[0].0).await;
    site.push("shop", &["borrowed", "stays"].map(config_map));
    site.services.start_all().await;
    site.synced("shop").await;
    site.edge.until_names("cm", &["borrowed", "stays"]).await;

    site.services.kill_all().await;
    site.hub.delete(&site.inventories("shop").await[0].0).await;
    site.hub.delete("uapp/shop").await;
    site.services.start_all().await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.names("cm").await, ["borrowed"]);
}
