//! The budget looks through the tree, and an approval covers exactly what it has listed.

use super::*;

#[tokio::test]
async fn a_mistyped_namespace_waits_for_approval_if_data_would_go() {
    let site = Site::start().await;
    let mistyped = json!({"destination": {"namespace": inner(&site).namespace}, "syncPolicy": {"syncOptions": ["CreateNamespace=true"]}});
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", &site.name);
    site.deploy("db", &[config_maps(9), vec![volume_claim("data"), role]].concat()).await;
    site.deploy("web", &[config_map("web")]).await;
    let uid = site.edge.uid("pvc/data").await;

    site.create("db", mistyped.clone()).await;
    site.create("web", mistyped).await;
    site.reports_that("uapp/db", "ApprovalRequired", &["that was there before", "PersistentVolumeClaim"]).await;
    site.synced("web").await;
    assert_eq!((site.edge.names("cm").await.len(), site.edge.uid("pvc/data").await), (9, uid.clone()));

    site.create("db", json!({})).await;
    site.synced("db").await;
    assert_eq!((site.edge.uid("pvc/data").await, inner(&site).names("cm").await), (uid, vec!["web".into()]));
}

#[tokio::test]
async fn a_set_counts_as_its_applications() {
    let site = Site::start().await;
    let names = twelve_directories(&site);
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    site.deploy_with("parent", on_hub(), &[list_set(&site, "all", &names), config_map("stays")]).await;
    all_synced(&site, &names).await;

    site.update("parent", &[config_map("stays")]).await;
    site.reports_that("uapp/parent", "ApprovalRequired", &["12 of 13", "12 Applications"]).await;
    site.hub.uid("uappset/all").await;
    assert_has(&site.cli("app approve parent --yes").await, &["/app21 on Cluster edge", "ConfigMap"]);
    site.edge.until_names("cm", &[]).await;
}

#[tokio::test]
async fn a_cluster_that_drains_counts_as_its_applications() {
    let site = Site::start().await;
    let names = twelve_directories(&site);
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let [secret, cluster] = site.registration("shipped", &site.edge_kubeconfig);
    let cluster = cluster.with(json!({"spec": {"deletionPolicy": "Drain"}}));
    site.deploy_with("parent", on_hub(), &[secret.clone(), cluster]).await;
    let on_shipped = json!({"spec": {"template": {"spec": {"destination": {"name": "shipped"}}}}});
    site.hub.apply(&list_set(&site, "all", &names).with(on_shipped)).await;
    all_synced(&site, &names).await;

    site.update("parent", &[secret]).await;
    site.reports_that("uapp/parent", "ApprovalRequired", &["12 Applications"]).await;
    assert_has(&site.cli("app approve parent --yes").await, &["/app21 on Cluster shipped"]);
    site.edge.until_names("cm", &[]).await;
    site.cli_says("events inventory.object-deleted.>", &["whose deletionPolicy is Drain", "by Unmoor sandbox"]).await;
}

#[tokio::test]
async fn an_approval_fetches_first_and_spares_what_a_revert_has_put_back() {
    let site = Site::start().await;
    site.deploy("shop", &config_maps(12)).await;
    site.update("shop", &[]).await;
    site.reports("uapp/shop", "ApprovalRequired").await;
    let uids: Vec<_> = site.edge.list("cm").await.into_iter().map(|it| it["metadata"]["uid"].clone()).collect();
    let reverted = site.edge.uid("cm/c0").await;

    // The approval's own fetch starts a reconcile. The other 11 objects are over the budget, so that reconcile cannot
    // delete them before they are counted.
    site.push("shop", &config_maps(1));
    let approval =
        site.call("ApplicationService/ApprovePrune", json!({"application": {"name": "shop"}, "uids": uids})).await;
    assert_eq!(approval["approvedCount"], 11);
    site.synced("shop").await;
    assert_eq!((site.edge.names("cm").await, site.edge.uid("cm/c0").await), (vec!["c0".into()], reverted));
}

#[tokio::test]
async fn an_approval_of_29_objects_lets_no_30th_go() {
    let site = Site::start().await;
    site.deploy("shop", &[config_maps(30), vec![config_map("stays")]].concat()).await;
    site.update("shop", &[config_map("stays")]).await;
    site.reports("uapp/shop", "ApprovalRequired").await;
    let listed = site.edge.list("cm").await.into_iter().filter(|it| it["metadata"]["name"] != "c0");
    let uids: Vec<_> = listed.map(|it| it["metadata"]["uid"].clone()).collect();

    site.call("ApplicationService/ApprovePrune", json!({"application": {"name": "shop"}, "uids": uids})).await;
    site.reports_that("uapp/shop", "ApprovalRequired", &["1 object that the approval did not list"]).await;
    assert_eq!(site.edge.names("cm").await, ["c0", "stays"]);
}

#[tokio::test]
async fn an_approval_of_some_of_a_sets_applications_lets_no_other_go() {
    let site = Site::start().await;
    let names = twelve_directories(&site);
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    site.git.commit().unwrap();
    site.hub.apply(&list_set(&site, "all", &names)).await;
    all_synced(&site, &names).await;
    site.hub.apply(&list_set(&site, "all", &names[..1])).await;
    site.reports_that("uappset/all", "ApprovalRequired", &["11 of 12"]).await;

    let uids: Vec<_> = site.hub.list("uapp").await[2..].iter().map(|it| it["metadata"]["uid"].clone()).collect();
    site.call("ApplicationSetService/ApproveApplicationSet", json!({"applicationSet": {"name": "all"}, "uids": uids}))
        .await;
    site.hub.until_names("uapp", &names[..2]).await;
    site.reports_that("uappset/all", "ApprovalRequired", &["1 Application that the approval did not list"]).await;
}

#[tokio::test]
async fn a_requested_prune_goes_first_if_the_old_and_the_new_objects_do_not_fit_in_one_record() {
    let site = Site::start().await;
    site.deploy("shop", &["stays", "old"].map(config_map)).await;
    // An Inventory holds 1 MiB. Creating that many objects would take minutes, so one entry is made to fill it.
    let (inventory, _) = site.inventories("shop").await.remove(0);
    site.services.kill_all().await;
    site.hub
        .patch(&inventory, json!([{"op": "replace", "path": "/spec/entries/0/fields", "value": "f".repeat(1 << 20)}]))
        .await;
    site.push("shop", &["stays", "new"].map(config_map));
    site.services.start_all().await;

    site.reports_that("uapp/shop", "TooLarge", &["unmoor app sync shop", "--prune"]).await;
    site.cli("app sync shop --prune --yes").await;
    assert_eq!(site.edge.names("cm").await, ["new", "stays"]);
}
