//! Children pass between parents and sets, in any direction, and nothing is recreated.

use super::*;

async fn uids(site: &Site) -> [String; 2] {
    [site.hub.uid("uapp/db").await, site.edge.uid("pvc/data").await]
}

#[tokio::test]
async fn a_parent_renames_its_set_and_the_applications_stay() {
    let site = Setup { apart: true, ..Setup::default() }.start().await;
    site.write("db", &[volume_claim("data")]);
    site.deploy_with("parent", on_hub(), &[list_set(&site, "old", &["db"])]).await;
    site.synced("db").await;
    let before = uids(&site).await;

    site.update("parent", &[list_set(&site, "new", &["db"])]).await;
    site.hub.until_names("uappset", &["new"]).await;
    site.reports("uappset/new", "Generated").await;
    all_synced(&site, &["parent", "db"]).await;
    assert_eq!(uids(&site).await, before);
}

#[tokio::test]
async fn a_child_passes_from_a_parent_to_a_set_and_back_and_takes_each_ones_spec() {
    let site = Site::start().await;
    let child = site.application("db", json!({}));
    site.write("db", &[volume_claim("data")]);
    site.deploy_with("parent", on_hub(), std::slice::from_ref(&child)).await;
    site.synced("db").await;
    let before = uids(&site).await;

    let only_the_sets =
        json!({"spec": {"template": {"metadata": {"labels": {"from": "set"}}, "spec": {"revisionHistoryLimit": 3}}}});
    site.update("parent", &[list_set(&site, "all", &["db"]).with(only_the_sets)]).await;
    let generated = site.hub.until("uapp/db", "the set's", |it| it["spec"]["revisionHistoryLimit"] == 3).await;
    assert!(!has_marks(&generated));
    site.synced("parent").await;

    site.update("parent", &[child]).await;
    site.hub.until_names("uappset", &[]).await;
    site.synced("parent").await;
    let returned = site.hub.get("uapp/db").await;
    assert_eq!(owner(&returned)["origin"], "Created");
    assert!(returned["spec"]["revisionHistoryLimit"].is_null() && returned["metadata"]["labels"]["from"].is_null());
    assert!(is_held_by_unmoor(&returned));
    assert_eq!(uids(&site).await, before);
}

#[tokio::test]
async fn a_grandchild_gets_its_new_spec_before_its_sibling_is_torn_down() {
    let site = Site::start().await;
    site.write("web", &[config_map("web")]);
    site.write("db", &[volume_claim("data")]);
    site.write("team", &[site.application("web", json!({})), site.application("db", json!({}))]);
    site.deploy_with("root", on_hub(), &[site.application("team", on_hub())]).await;
    all_synced(&site, &["team", "web", "db"]).await;
    let uid = site.edge.uid("pvc/data").await;

    site.write("both", &[config_map("web"), volume_claim("data")]);
    site.update("root", &[site.application("web", json!({"source": {"path": "both"}}))]).await;
    site.hub.until_names("uapp", &["root", "web"]).await;
    all_synced(&site, &["root", "web"]).await;
    assert_eq!(site.edge.uid("pvc/data").await, uid);
}

#[tokio::test]
async fn a_renamed_child_in_an_early_wave_holds_no_later_wave_up() {
    let site = Site::start().await;
    let child = |name| site.application(name, json!({"source": {"path": "db"}}));
    site.write("db", &[config_map("db")]);
    site.deploy_with("parent", on_hub(), &[child("old")]).await;
    site.synced("old").await;
    let uid = site.edge.uid("cm/db").await;

    site.update("parent", &[child("new"), config_map("late").in_wave(1)]).await;
    site.hub.until_names("uapp", &["new", "parent"]).await;
    all_synced(&site, &["parent", "new"]).await;
    assert_eq!(site.edge.uid("cm/db").await, uid);
}

#[tokio::test]
async fn a_tenants_parent_is_not_handed_the_platforms_child() {
    let hub = own_cluster().await;
    let site = Setup { hub: Some(&hub), ..Setup::default() }.start().await;
    let destinations = json!([{"name": "in-cluster", "namespace": site.name}, {"name": "edge", "namespace": "team"}]);
    site.hub.apply(&project("team", json!({"sourceRepos": [site.git.url()], "destinations": destinations}))).await;
    site.write("db", &[volume_claim("data")]);
    let platforms = site.application("db", json!({"deletion": {"policy": "Orphan"}}));
    site.deploy_with("platform", on_hub(), &[platforms, config_map("stays")]).await;
    site.synced("db").await;
    let before = uids(&site).await;

    let tenants = json!({"project": "team", "source": {"path": "own"}, "destination": {"namespace": "team"}});
    site.edge.apply(&namespace("team")).await;
    site.write("own", &[config_map("own")]);
    site.push("tenant", &[site.application("db", tenants)]);
    site.create("tenant", on_hub().with(json!({"project": "team"}))).await;
    site.reports("uapp/tenant", "OwnedByAnother").await;
    site.update("platform", &[config_map("stays")]).await;
    all_synced(&site, &["platform", "tenant", "db"]).await;

    let after = uids(&site).await;
    assert!(after[0] != before[0] && after[1] == before[1], "{before:?} became {after:?}");
    assert!(!site.inventories("db").await[0].1["entries"].to_string().contains("data"));
}

#[tokio::test]
async fn a_rebind_holds_the_old_record_when_the_template_names_the_server() {
    let site = Site::start().await;
    site.push("shop", &[config_map("a")]);
    site.hub.patch("ucluster/edge", json!({"metadata": {"labels": {"env": "prod"}}})).await;
    let mut set = site.set(json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}), "shop", json!({}));
    set["spec"]["template"]["spec"]["destination"] = json!({"server": "{{server}}", "namespace": site.name});
    site.hub.apply(&set).await;
    site.synced("shop").await;

    let (far, plane) = (Kube::new(&shared().await.far, &site.name).await, &shared().await.far);
    far.apply(&namespace(&site.name)).await;
    site.register("edge", &std::fs::read_to_string(&plane.kubeconfig).unwrap()).await;
    site.reports("ucluster/edge", "ClusterReplaced").await;
    site.cli("cluster rebind edge").await;
    far.until_names("cm", &["a"]).await;
    site.reports("uapp/shop", "Synced").await;
    site.cli_says("leftovers", &["shop edge Held 1"]).await;

    site.hub.delete("uappset/all").await;
    site.hub.until_names("uapp", &[]).await;
    site.cli_says("leftovers", &["shop edge Held 1"]).await;
}
