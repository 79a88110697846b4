//! ApplicationSets: what they generate, and how carefully they take it back.

use crate::harness::*;

fn directories(site: &Site, revision: &str) -> Value {
    let git = json!({"repoURL": site.git.url(), "revision": revision, "directories": [{"path": "apps/*"}]});
    site.set(json!({"git": git}), "{{path.basename}}", json!({"source": {"path": "{{path}}"}}))
}

async fn refresh(site: &Site) {
    site.hub.patch("uappset/all", json!({}).annotated("unmoor.dev/refresh", &site.git.commit().unwrap())).await;
}

/// A site whose ApplicationSet has deployed one Application for each of these directories.
async fn site_with_directories(names: &[&str]) -> Site {
    let site = Site::start().await;
    names.iter().for_each(|name| drop(site.push(&format!("apps/{name}"), &[config_map(name)])));
    site.hub.apply(&directories(&site, "main")).await;
    site.edge.until_names("cm", names).await;
    site
}

#[tokio::test]
async fn only_a_generator_that_succeeds_removes_an_application() {
    let site = site_with_directories(&["a", "b"]).await;
    site.hub.apply(&directories(&site, "misspelt")).await;
    site.reports("uappset/all", "RevisionNotFound").await;
    assert_eq!(site.hub.names("uapp").await, ["a", "b"]);
    site.hub.apply(&directories(&site, "main")).await;
    site.git.remove("apps/b/all.yaml").unwrap();
    refresh(&site).await;
    site.edge.until_names("cm", &["a"]).await;
    site.hub.until_names("uapp", &["a"]).await;
}

#[tokio::test]
async fn a_dry_run_shows_what_a_changed_set_would_do() {
    let site = site_with_directories(&["a"]).await;
    let (file, list) = (site.services.files.path.join("set.yaml"), json!({"list": {"elements": [{}]}}));
    std::fs::write(&file, site.set(list, "new", json!({})).to_string()).unwrap();
    site.cli_says(&format!("appset generate --dry-run -f {}", file.display()), &["delete a", "create new"]).await;
}

#[tokio::test]
async fn an_empty_result_waits_for_approval() {
    let site = site_with_directories(&["a"]).await;
    site.git.remove("apps/a/all.yaml").unwrap();
    refresh(&site).await;
    site.reports_that("uappset/all", "ApprovalRequired", &["every Application", "unmoor appset approve all"]).await;
    site.cli_says("appset list", &["all 1 ApprovalRequired"]).await;
    site.cli_says("appset approve all --dry-run", &["needs approval a"]).await;
    site.hub.uid("uapp/a").await;
    site.cli("appset approve all --yes").await;
    site.edge.until_names("cm", &[]).await;
    site.reports("uappset/all", "Generated").await;
}

#[tokio::test]
async fn a_renamed_application_hands_its_objects_over_and_runs_no_delete_hook() {
    let site = Site::start().await;
    site.push("apps/old", &[config_map("a"), job("uninstall").hook("PreDelete")]);
    site.hub.apply(&directories(&site, "main")).await;
    site.synced("old").await;
    let uid = site.edge.uid("cm/a").await;
    site.git.git(&["mv", "apps/old", "apps/new"]).unwrap();
    refresh(&site).await;
    site.hub.until_names("uapp", &["new"]).await;
    site.synced("new").await;
    assert_eq!((site.edge.uid("cm/a").await, site.edge.names("jobs").await), (uid, vec![]));
}

#[tokio::test]
async fn a_deleted_clusters_applications_vanish_and_return_and_one_that_stops_matching_is_torn_down() {
    let site = Site::start().await;
    let far = site.register_far().await;
    let label = async |name: &str, env: &str| {
        site.hub.patch(&format!("ucluster/{name}"), json!({"metadata": {"labels": {"env": env}}})).await
    };
    tokio::join!(label("edge", "prod"), label("far", "prod"));
    site.write("shop", &[config_map("a")]);
    site.commit(&[("config/shop.yaml", "app: {name: shop}\n")]);
    let files = json!({"git": {"repoURL": site.git.url(), "revision": "main", "files": [{"path": "config/*.yaml"}]}});
    let matrix =
        json!({"matrix": {"generators": [files, {"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}]}});
    let spec = json!({"source": {"path": "{{.app.name}}"}, "destination": {"name": "{{.name}}"}});
    site.hub
        .apply(&site.set(matrix, "{{.app.name}}-{{.name}}", spec).with(json!({"spec": {"goTemplate": true}})))
        .await;
    tokio::join!(site.synced("shop-edge"), site.synced("shop-far"));
    let uid = site.edge.uid("cm/a").await;

    tokio::join!(site.hub.delete("ucluster/edge"), site.hub.delete("ucluster/far"));
    site.hub.until_names("uapp", &[]).await;
    site.cli_says("leftovers", &["shop-edge edge Held", "shop-far far Held"]).await;
    tokio::join!(site.register_edge(), site.register_far());
    tokio::join!(label("edge", "prod"), label("far", "prod"));
    tokio::join!(site.synced("shop-edge"), site.synced("shop-far"));
    assert_eq!(site.edge.uid("cm/a").await, uid);

    label("far", "test").await;
    far.until_names("cm", &[]).await;
    site.hub.delete("uappset/all").await;
    site.hub.until_gone("uappset/all").await;
    assert_eq!((site.edge.find("cm/a").await, site.hub.names("uapp").await), (None, vec![]));
}

#[tokio::test]
async fn a_sets_policy_keeps_its_applications_or_their_objects() {
    let site = Site::start().await;
    site.deploy("stranger", &[config_map("s")]).await;
    ["a", "b"].iter().for_each(|name| drop(site.push(name, &[config_map(name)])));
    let set = |names: &[&str], policy: Value| {
        let elements: Vec<_> = names.iter().map(|name| json!({"n": name})).collect();
        site.set(json!({"list": {"elements": elements}}), "{{n}}", json!({}))
            .with(json!({"spec": {"syncPolicy": policy}}))
    };
    site.hub.apply(&set(&["a", "b", "stranger"], json!({}))).await;
    site.reports_that("uappset/all", "OwnedByAnother", &["stranger"]).await;
    site.edge.until_names("cm", &["a", "b", "s"]).await;
    site.hub.apply(&set(&["a"], json!({"applicationsSync": "create-update"}))).await;
    site.reports_that("uappset/all", "Generated", &["2 Applications"]).await;
    site.hub.apply(&set(&["a"], json!({"preserveResourcesOnDeletion": true}))).await;
    site.hub.until_gone("uapp/b").await;
    site.edge.uid("cm/b").await;
    site.hub.delete("uappset/all").await;
    site.hub.until_gone("uappset/all").await;
    assert_eq!(site.hub.names("uapp").await, ["stranger"]);
    assert!(!has_marks(&site.edge.get("cm/a").await));
}

#[tokio::test]
async fn a_set_that_is_deleted_as_an_orphan_leaves_its_applications() {
    let site = Site::start().await;
    site.push("a", &[config_map("a")]);
    site.hub.apply(&site.set(json!({"list": {"elements": [{"n": "a"}]}}), "{{n}}", json!({}))).await;
    site.synced("a").await;
    site.hub.delete_with("uappset/all", json!({"propagationPolicy": "Orphan"})).await.unwrap();
    site.hub.until_gone("uappset/all").await;
    site.hub.uid("uapp/a").await;
}
