//! Inventories that no Application uses.

use crate::harness::*;

/// Deploys each name as an Application with one ConfigMap, and deletes it while its cluster is not registered.
async fn leave_behind(site: &Site, names: &[&str]) {
    for name in names {
        site.deploy(name, &[config_map(name)]).await;
    }
    site.hub.delete("ucluster/edge").await;
    for name in names {
        site.reports(&format!("uapp/{name}"), "ClusterNotFound").await;
        site.tear_down(name).await;
    }
}

#[tokio::test]
async fn a_successor_takes_over_a_held_leftover() {
    let site = Site::start().await;
    leave_behind(&site, &["succeeded"]).await;
    site.register_edge().await;
    site.cli_says("leftovers", &["succeeded edge Held 1"]).await;
    let before = site.edge.get("cm/succeeded").await;
    site.create("succeeded", json!({})).await;
    site.synced("succeeded").await;
    assert_has(&site.try_cli("leftovers sweep succeeded --yes", "").await.errors, &["there is no leftover"]);
    assert_eq!(site.edge.get("cm/succeeded").await, before);
}

#[tokio::test]
async fn a_held_leftover_waits_for_a_sweep_or_a_forget() {
    let site = Site::start().await;
    leave_behind(&site, &["forgotten", "swept"]).await;
    site.register_edge().await;
    site.cli_says("leftovers", &["forgotten edge Held 1", "swept edge Held 1"]).await;
    site.cli_says("why app/swept", &["unmoor leftovers sweep swept-"]).await;
    site.cli_says("leftovers sweep swept --dry-run", &["delete ConfigMap"]).await;
    site.cli_says("leftovers forget forgotten --dry-run", &["keep ConfigMap", "lose Unmoor's marks"]).await;
    assert_has(&site.try_cli("leftovers sweep swept", "").await.errors, &["pass --yes"]);
    assert_eq!(site.edge.list("cm").await.iter().filter(|it| has_marks(it)).count(), 2);
    site.cli("leftovers sweep swept --yes").await;
    site.cli("leftovers forget forgotten --yes").await;
    site.cli_says("leftovers", &["no leftovers"]).await;
    assert_eq!(site.edge.names("cm").await, ["forgotten"]);
    assert!(!has_marks(&site.edge.get("cm/forgotten").await));
}

#[tokio::test]
async fn a_leftover_of_an_unregistered_cluster_can_be_swept_later_or_forgotten_now() {
    let site = Site::start().await;
    leave_behind(&site, &["forgotten", "swept"]).await;
    for name in ["forgotten", "swept"] {
        site.hub
            .until(&site.inventories(name).await[0].0, "aging", |it| it["spec"]["unregisteredSince"].is_string())
            .await;
    }
    site.cli_says("leftovers sweep swept --yes", &["no Cluster with name edge"]).await;
    site.cli_says("leftovers forget forgotten --yes", &["Only the record is deleted"]).await;
    assert!(site.inventories("forgotten").await.is_empty());
    site.register_edge().await;
    site.edge.until_names("cm", &["forgotten"]).await;
}

#[tokio::test]
async fn a_leftover_expires_with_an_event_after_the_retention() {
    let site = Setup { variables: vec![("UNMOOR_LEFTOVER_RETENTION", "3s".into())], ..Setup::default() }.start().await;
    site.deploy("live", &[config_map("live")]).await;
    leave_behind(&site, &["shop"]).await;
    site.cli_says("events inventory.expired.>", &["1 object", "/shop"]).await;
    assert_eq!((site.inventories("shop").await.len(), site.inventories("live").await.len()), (0, 1));
    site.edge.uid("cm/shop").await;
}

#[tokio::test]
async fn an_ephemeral_cluster_leaves_no_leftover() {
    let site = Site::start().await;
    site.hub.patch("ucluster/edge", json!({"spec": {"ephemeral": true}})).await;
    site.cli_says("cluster list -o json", &["\"ephemeral\": true"]).await;
    leave_behind(&site, &["shop"]).await;
    site.hub.until_names("uinv", &[]).await;
    site.cli_says("events inventory.expired.>", &["/shop"]).await;
}

#[tokio::test]
async fn a_successor_on_another_cluster_leaves_its_predecessors_objects_alone() {
    let site = Site::start().await;
    site.register_far().await;
    leave_behind(&site, &["shop"]).await;
    site.register_edge().await;
    site.create("shop", json!({"destination": {"name": "far"}})).await;
    site.synced("shop").await;
    assert!(!site.cli("app delete shop --yes --wait").await.contains("Cluster edge"));
    site.cli_says("leftovers", &["shop edge Held 1"]).await;
    site.edge.uid("cm/shop").await;
}

#[tokio::test]
async fn orphan_is_remembered_while_the_cluster_is_not_registered() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("a")]).await;
    site.hub.delete("ucluster/edge").await;
    site.reports("uapp/shop", "ClusterNotFound").await;
    site.cli("app delete shop --orphan --yes --wait").await;
    site.register_edge().await;
    site.hub.patch("ucluster/edge", json!({"spec": {"deletionPolicy": "Drain"}})).await;
    site.cli("cluster remove edge --yes").await;
    site.hub.until_gone("ucluster/edge").await;
    assert!(!has_marks(&site.edge.get("cm/a").await));
}
