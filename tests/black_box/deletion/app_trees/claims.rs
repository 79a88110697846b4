//! Whom a deletion waits for, and whom it does not.

use super::*;

#[tokio::test]
async fn a_prune_waits_for_the_application_that_a_git_generator_has_yet_to_create() {
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    site.push("apps/old", &[config_map("old"), volume_claim("data")]);
    site.hub.apply(&git_set(&site)).await;
    site.synced("old").await;
    let uid = site.edge.uid("pvc/data").await;

    let (_, resume) = site.hub_proxy.pause(|call| call.is_write() && call.path.ends_with("/applications"));
    site.write("apps/old", &[config_map("old")]);
    site.push("apps/new", &[volume_claim("data")]);
    site.refresh("old").await;
    site.reports_that("uapp/old", "Pruning", &["ApplicationSet", "/all has not rendered"]).await;
    drop(resume);
    all_synced(&site, &["old", "new"]).await;
    assert_eq!(site.edge.uid("pvc/data").await, uid);
}

#[tokio::test]
async fn a_broken_application_holds_only_the_prunes_of_commits_that_change_its_files() {
    let site = Site::start().await;
    site.deploy("a", &["a", "dropped", "moved"].map(config_map)).await;
    site.write("base", &[config_map("b")]);
    site.commit(&[
        ("base/kustomization.yaml", "resources: [all.yaml]"),
        ("b/kustomization.yaml", "resources: [../base, missing.yaml]"),
    ]);
    site.create("b", json!({})).await;
    site.reports("uapp/b", "RenderFailed").await;
    site.refresh("a").await;
    site.synced("a").await;

    site.update("a", &["a", "moved"].map(config_map)).await;
    site.edge.until_names("cm", &["a", "moved"]).await;
    site.synced("a").await;

    site.write("base", &["b", "moved"].map(config_map));
    site.update("a", &[config_map("a")]).await;
    site.reports_that("uapp/a", "Pruning", &["/b has not rendered"]).await;
    // Neither a restart nor a later commit makes it forget since when the files have changed.
    site.services.kill_all().await;
    let commit = site.git.commit().unwrap();
    site.services.start_all().await;
    site.hub.until("uapp/a", "at the commit", |it| it["status"]["sync"]["revision"] == commit).await;
    site.reports_that("uapp/a", "Pruning", &["/b has not rendered"]).await;
    site.edge.uid("cm/moved").await;
}

#[tokio::test]
async fn a_child_is_removed_though_it_does_not_render_or_its_directory_goes_too() {
    let site = Site::start().await;
    let children = ["stays", "fails", "vanishes"].map(|name| site.application(name, json!({})));
    ["stays", "fails", "vanishes"].iter().for_each(|name| site.write(name, &[config_map(name)]));
    site.deploy_with("parent", on_hub(), &children).await;
    all_synced(&site, &["stays", "fails", "vanishes"]).await;

    site.write("fails", &[broken()]);
    site.git.remove("vanishes/all.yaml").unwrap();
    site.update("parent", &children[..1]).await;
    site.hub.until_names("uapp", &["parent", "stays"]).await;
    assert_eq!(site.edge.names("cm").await, ["stays"]);
}

#[tokio::test]
async fn a_prune_does_not_wait_for_an_application_whose_cluster_is_gone() {
    let site = Site::start().await;
    site.register_far().await;
    ["child", "stranded"].iter().for_each(|name| site.write(name, &[config_map(name)]));
    let on_far = json!({"destination": {"name": "far"}});
    site.deploy_with("parent", on_hub(), &[site.application("child", on_far.clone()), config_map("stays")]).await;
    site.create("stranded", on_far).await;
    all_synced(&site, &["child", "stranded"]).await;
    site.hub.delete("ucluster/far").await;
    site.reports("uapp/stranded", "ClusterNotFound").await;

    site.write("stranded", &[config_map("changed")]);
    site.update("parent", &[config_map("stays")]).await;
    site.hub.until_names("uapp", &["parent", "stranded"]).await;
}

#[tokio::test]
async fn a_move_to_another_cluster_waits_for_who_may_want_what_is_left_behind() {
    let site = Site::start().await;
    let far = site.register_far().await;
    site.deploy("a", &[config_map("a"), volume_claim("data")]).await;
    site.deploy("b", &[config_map("b")]).await;
    let uid = site.edge.uid("pvc/data").await;

    site.write("b", &[config_map("b"), volume_claim("data"), broken()]);
    site.push("a", &[config_map("a"), volume_claim("data")]);
    site.create("a", json!({"destination": {"name": "far"}})).await;
    site.reports_that("uapp/a", "Pruning", &["/b has not rendered", "unmoor leftovers sweep"]).await;
    site.update("b", &[config_map("b"), volume_claim("data")]).await;
    site.synced("b").await;
    site.edge.until_names("cm", &["b"]).await;
    assert_eq!((site.edge.uid("pvc/data").await, far.names("cm").await), (uid, vec!["a".into()]));
}

#[tokio::test]
async fn removing_a_child_whose_prune_still_waits_does_not_delete_what_it_waits_for() {
    let site = Site::start().await;
    let children = ["a", "b"].map(|name| site.application(name, json!({})));
    site.write("a", &[config_map("a"), volume_claim("data")]);
    site.write("b", &[config_map("b")]);
    site.deploy_with("parent", on_hub(), &children).await;
    all_synced(&site, &["a", "b"]).await;
    let uid = site.edge.uid("pvc/data").await;

    site.write("b", &[config_map("b"), volume_claim("data"), broken()]);
    site.update("a", &[config_map("a")]).await;
    site.reports_that("uapp/a", "Pruning", &["/b has not rendered"]).await;
    site.synced("parent").await;
    site.update("parent", &children[1..]).await;
    site.reports_that("uapp/parent", "Pruning", &["/b has not rendered"]).await;

    site.update("b", &[config_map("b"), volume_claim("data")]).await;
    site.hub.until_names("uapp", &["b", "parent"]).await;
    assert_eq!(site.edge.uid("pvc/data").await, uid);
}

#[tokio::test]
async fn a_move_to_a_new_child_with_a_mistyped_project_or_cluster_waits() {
    for slip in [json!({"project": "nope"}), json!({"destination": {"name": "egde"}})] {
        let site = Site::start().await;
        site.write("old", &[volume_claim("data")]);
        site.deploy_with("parent", on_hub(), &[site.application("old", json!({})), config_map("stays")]).await;
        all_synced(&site, &["old", "parent"]).await;
        let uid = site.edge.uid("pvc/data").await;

        site.git.remove("old/all.yaml").unwrap();
        site.write("new", &[volume_claim("data")]);
        site.update("parent", &[site.application("new", slip), config_map("stays")]).await;
        site.reports_that("uapp/parent", "Pruning", &["/new has not rendered", "unmoor app approve"]).await;
        site.update("parent", &[site.application("new", json!({})), config_map("stays")]).await;
        site.hub.until_names("uapp", &["new", "parent"]).await;
        assert_eq!(site.edge.uid("pvc/data").await, uid);
    }
}

#[tokio::test]
async fn a_broken_parent_holds_only_the_prunes_that_may_be_moves_to_a_child_that_it_has_not_made() {
    let site = Site::start().await;
    let children = ["a", "new"].map(|name| site.application(name, json!({})));
    site.write("a", &[config_map("a"), config_map("dropped"), volume_claim("data")]);
    site.deploy_with("parent", on_hub(), &children[..1]).await;
    site.deploy("other", &["other", "gone"].map(config_map)).await;
    all_synced(&site, &["a", "parent"]).await;
    let uid = site.edge.uid("pvc/data").await;
    site.update("parent", &[children.to_vec(), vec![broken()]].concat()).await;
    site.reports("uapp/parent", "InvalidManifest").await;
    all_synced(&site, &["a", "other"]).await;

    site.update("other", &[config_map("other")]).await;
    site.edge.until_gone("cm/gone").await;
    site.update("a", &[config_map("a"), volume_claim("data")]).await;
    site.edge.until_gone("cm/dropped").await;
    site.synced("a").await;

    site.write("new", &[volume_claim("data")]);
    site.update("a", &[config_map("a")]).await;
    site.reports_that("uapp/a", "Pruning", &["/parent has not rendered", "unmoor app approve"]).await;
    site.update("parent", &children).await;
    all_synced(&site, &["a", "new"]).await;
    assert_eq!(site.edge.uid("pvc/data").await, uid);
}
