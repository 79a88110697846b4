//! Guard 3: an object that moves between Applications is the same object throughout.

use crate::harness::*;

async fn is_owned_by(site: &Site, object: &str, uid: &str, application: &str) {
    assert_eq!(site.edge.uid(object).await, uid);
    let owner = owner(&site.edge.get(object).await);
    assert_eq!((text(&owner["application"]["name"]), text(&owner["origin"])), (application, "Created"));
}

#[tokio::test]
async fn a_moved_claim_keeps_its_uid_whichever_application_is_first() {
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    site.deploy("a", &[config_map("a"), volume_claim("data")]).await;
    site.deploy("b", &[config_map("b")]).await;
    let uid = site.edge.uid("pvc/data").await;
    for (from, to, slow, reason) in [("a", "b", "b", "Pruning"), ("b", "a", "b", "OwnedByAnother")] {
        let (_, resume) =
            site.hub_proxy.pause(move |call| call.is_write() && call.path.contains(&format!("/inventories/{slow}-")));
        site.write(from, &[config_map(from)]);
        site.push(to, &[config_map(to), volume_claim("data")]);
        site.refresh("a").await;
        site.reports("uapp/a", reason).await;
        drop(resume);
        site.synced("a").await;
        site.synced("b").await;
        is_owned_by(&site, "pvc/data", &uid, to).await;
    }
    site.cli_says("events inventory.object-handed-over.>", &["/b claims it", "/a claims it"]).await;
    site.tear_down("a").await;
    assert_eq!(site.edge.find("pvc/data").await, None);
}

#[tokio::test]
async fn two_applications_swap_their_only_objects() {
    let site = Site::start().await;
    site.deploy("a", &[config_map("x")]).await;
    site.deploy("b", &[config_map("y")]).await;
    let (x, y) = (site.edge.uid("cm/x").await, site.edge.uid("cm/y").await);
    site.write("b", &[config_map("x")]);
    site.update("a", &[config_map("y")]).await;
    site.synced("a").await;
    site.synced("b").await;
    is_owned_by(&site, "cm/x", &x, "b").await;
    is_owned_by(&site, "cm/y", &y, "a").await;
}

#[tokio::test]
async fn a_renamed_or_new_child_takes_objects_over() {
    let site = Site::start().await;
    let child = |name, path| site.application(name, json!({"source": {"path": path}}));
    site.write("db", &[config_map("settings"), volume_claim("data")]);
    site.deploy_with("parent", json!({"destination": {"name": "in-cluster"}}), &[child("old", "db")]).await;
    site.synced("old").await;
    let uid = site.edge.uid("pvc/data").await;
    site.update("parent", &[child("new", "db")]).await;
    site.synced("parent").await;
    site.synced("new").await;
    assert_eq!(site.hub.names("uapp").await, ["new", "parent"]);
    is_owned_by(&site, "pvc/data", &uid, "new").await;

    site.write("db", &[config_map("settings")]);
    site.write("storage", &[volume_claim("data")]);
    site.push("parent", &[child("new", "db"), child("storage", "storage")]);
    site.refresh("new").await;
    site.synced("new").await;
    site.synced("storage").await;
    is_owned_by(&site, "pvc/data", &uid, "storage").await;
}

#[tokio::test]
async fn a_sibling_that_does_not_render_holds_the_prune_until_a_fix_or_approval() {
    let site = Site::start().await;
    site.deploy("a", &["a", "moved", "dropped"].map(config_map)).await;
    site.deploy("b", &[config_map("b")]).await;
    let uid = site.edge.uid("cm/moved").await;
    let broken = json!({"kind": "ConfigMap"});
    site.write("b", &[config_map("b"), config_map("moved"), broken.clone()]);
    site.update("a", &["a", "dropped"].map(config_map)).await;
    site.reports_that("uapp/a", "Pruning", &["/b has not rendered this commit"]).await;
    site.update("b", &["b", "moved"].map(config_map)).await;
    site.synced("a").await;
    site.synced("b").await;
    is_owned_by(&site, "cm/moved", &uid, "b").await;

    site.write("b", &[broken]);
    site.update("a", &[config_map("a")]).await;
    site.reports_that("uapp/a", "Pruning", &["dropped"]).await;
    site.cli("app approve a --yes").await;
    site.synced("a").await;
    assert_eq!(site.edge.names("cm").await, ["a", "b", "moved"]);
}

#[tokio::test]
async fn a_teardown_hands_over_what_a_manual_application_claims() {
    let site = Site::start().await;
    site.deploy("a", &[config_map("shared"), config_map("a")]).await;
    let uid = site.edge.uid("cm/shared").await;
    site.push("b", &[config_map("shared")]);
    site.create("b", json!({"syncPolicy": {"automated": null}})).await;
    site.reports_that("uapp/b", "OwnedByAnother", &["shared belongs to Application"]).await;
    site.cli_says("app delete a --dry-run", &["hand over ConfigMap"]).await;
    site.tear_down("a").await;
    is_owned_by(&site, "cm/shared", &uid, "b").await;
    site.tear_down("b").await;
    assert_eq!(site.edge.names("cm").await, [""; 0]);
}

#[tokio::test]
async fn a_paused_sibling_and_a_child_that_is_not_applied_yet_hold_the_prune() {
    let site = Site::start().await;
    site.deploy("a", &["a", "x", "y"].map(config_map)).await;
    site.deploy("b", &[config_map("b")]).await;
    let (x, y) = (site.edge.uid("cm/x").await, site.edge.uid("cm/y").await);
    site.create("b", json!({"project": "missing"})).await;
    site.push("parent", &[]);
    site.create("parent", json!({"destination": {"name": "in-cluster"}, "syncPolicy": {"automated": null}})).await;
    site.synced("parent").await;
    site.write("b", &["b", "x"].map(config_map));
    site.write("child", &[config_map("y")]);
    site.write("parent", &[site.application("child", json!({}))]);
    site.update("a", &[config_map("a")]).await;
    site.reports_that("uapp/a", "Pruning", &["/b, ", "/child have not rendered"]).await;
    site.create("b", json!({})).await;
    site.cli("app sync parent").await;
    for name in ["a", "b", "child"] {
        site.synced(name).await;
    }
    is_owned_by(&site, "cm/x", &x, "b").await;
    is_owned_by(&site, "cm/y", &y, "child").await;
}
