//! The event of a deletion says that Unmoor made it, and names its first cause.

use super::*;

const DELETIONS: &str = "events inventory.object-deleted.>";

#[tokio::test]
async fn an_object_that_lingers_is_reported_as_deleted_even_after_a_restart() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("stays"), config_map("lingers").held()]).await;
    site.update("shop", &[config_map("stays")]).await;
    site.reports_that("uapp/shop", "Pruning", &[HOLD]).await;
    site.services.kill_all().await;
    site.edge.unhold("cm/lingers").await;
    site.services.start_all().await;
    site.cli_says(DELETIONS, &["/lingers: it is not in Git"]).await;
}

#[tokio::test]
async fn a_deletion_below_a_set_names_the_commit_and_its_author() {
    let site = Site::start().await;
    site.write("db", &[config_map("db")]);
    site.deploy_with("parent", on_hub(), &[list_set(&site, "all", &["db"]), config_map("stays")]).await;
    site.synced("db").await;

    site.write("parent", &[config_map("stays")]);
    site.git.git(&["commit", "--all", "--message=Drop the set", "--author=Ada <ada@example.com>"]).unwrap();
    let commit = site.git.git(&["rev-parse", "--short", "HEAD"]).unwrap();
    site.commit(&[("unrelated.txt", "by someone else")]);
    site.refresh("parent").await;
    site.edge.until_names("cm", &[]).await;
    let events = site
        .cli_says(&format!("events inventory.object-deleted.{}.db", site.name), &[&format!("commit {commit} by Ada")])
        .await;
    assert!(!events.contains("sandbox"), "{events}");
}

#[tokio::test]
async fn a_deletion_names_the_label_that_stopped_matching() {
    let site = Site::start().await;
    site.register_far().await;
    let label = async |name: &str, env: &str| {
        site.hub.patch(&format!("ucluster/{name}"), json!({"metadata": {"labels": {"env": env}}})).await
    };
    tokio::join!(label("edge", "prod"), label("far", "prod"));
    site.push("shop", &[config_map("a")]);
    let spec = json!({"source": {"path": "shop"}, "destination": {"name": "{{name}}"}});
    site.hub
        .apply(&site.set(json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}), "{{name}}", spec))
        .await;
    all_synced(&site, &["edge", "far"]).await;

    label("far", "test").await;
    site.cli_says(DELETIONS, &["Cluster far has the label env=test, which does not match env=prod"]).await;
}

#[tokio::test]
async fn a_deletion_below_a_parent_names_who_asked_for_it() {
    let site = Site::start().await;
    site.write("child", &[config_map("a")]);
    site.deploy_with("parent", on_hub(), &[site.application("child", json!({}))]).await;
    site.synced("child").await;
    site.cli("app delete parent --yes --wait").await;
    site.cli_says(
        &format!("events inventory.object-deleted.{}.child", site.name),
        &["/parent was deleted, because someone asked"],
    )
    .await;
}
