//! A dry run looks through the tree.

use super::*;

#[tokio::test]
async fn the_dry_run_of_a_parent_shows_what_is_behind_a_set_and_a_crd_that_a_sibling_empties() {
    let site = Site::start().await;
    let group = site.group();
    site.write("operator", &[widgets(&group, &[("v1", true)])]);
    site.write("resources", &[widget(&group, "w")]);
    site.write("kept", &[config_map("kept")]);
    site.deploy_with(
        "parent",
        on_hub(),
        &[site.application("operator", json!({})), list_set(&site, "all", &["resources", "kept"])],
    )
    .await;
    all_synced(&site, &["operator", "resources", "kept"]).await;
    site.hub.patch("uapp/kept", json!({}).annotated("unmoor.dev/keep", "true")).await;

    let kept = format!("keep Application.unmoor.dev {}/kept", site.name);
    let plan = site
        .cli_says("app delete parent --dry-run", &["delete Widget", "delete CustomResourceDefinition", &kept])
        .await;
    assert!(!plan.contains("ConfigMap"), "{plan}");
    site.tear_down("parent").await;
    site.edge.until_gone(&format!("crd/widgets.{group}")).await;
    assert_eq!(site.hub.names("uapp").await, ["kept"]);
}

#[tokio::test]
async fn the_dry_run_of_a_clusters_removal_says_that_a_generated_application_goes() {
    let site = Site::start().await;
    site.deploy("own", &[config_map("own")]).await;
    site.push("edge", &[config_map("generated")]);
    site.hub.patch("ucluster/edge", json!({"metadata": {"labels": {"env": "prod"}}})).await;
    site.hub
        .apply(&site.set(json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}), "{{name}}", json!({})))
        .await;
    site.synced("edge").await;

    site.cli_says(
        "cluster remove edge --dry-run",
        &["/edge Is deleted by its ApplicationSet", "/own Stays, but stops syncing"],
    )
    .await;
    site.cli("cluster remove edge --yes").await;
    site.hub.until_names("uapp", &["own"]).await;
}
