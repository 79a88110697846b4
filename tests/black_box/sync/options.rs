//! Argo CD's sync options, `compare-options`, and the fields that concern the destination namespace.

use crate::harness::*;

const OPTIONS: &str = "argocd.argoproj.io/sync-options";

fn with_options(options: &[&str]) -> Value {
    json!({"syncPolicy": {"syncOptions": options}})
}

#[tokio::test]
async fn confirm_holds_a_prune_and_a_teardown_until_each_is_approved() {
    let site = Setup { apart: true, ..Setup::default() }.start().await;
    let precious = config_map("precious").annotated(OPTIONS, "Delete=confirm");
    let before_deletion = config_map("farewell").annotated("argocd.argoproj.io/hook", "PreDelete");
    let staying = [precious, config_map("plain"), before_deletion];
    site.deploy("shop", &[&staying[..], &[config_map("old").annotated(OPTIONS, "Prune=confirm")]].concat()).await;

    site.update("shop", &staying).await;
    site.reports_that("uapp/shop", "ApprovalRequired", &["Prune=confirm", "unmoor app approve shop"]).await;
    assert_eq!(site.edge.names("cm").await, ["old", "plain", "precious"]);
    site.cli("app approve shop --yes").await;
    site.edge.until_names("cm", &["plain", "precious"]).await;

    site.cli_says("app delete shop --dry-run", &["needs approval", "Delete=confirm"]).await;
    site.hub.delete("uapp/shop").await;
    site.reports_that("uapp/shop", "ApprovalRequired", &["Delete=confirm"]).await;
    site.services.kill_all().await;
    site.services.start_all().await;
    site.cli_says("app approve shop --dry-run", &["precious"]).await;
    assert_eq!(site.edge.names("cm").await, ["plain", "precious"]);
    site.cli("app approve shop --yes").await;
    site.hub.until_gone("uapp/shop").await;
    assert_eq!(site.edge.names("cm").await, [""; 0]);
}

#[tokio::test]
async fn a_teardown_that_nobody_confirms_ends_at_its_deadline_and_a_sweep_approves_it() {
    let site = Site::start().await;
    let spec = with_options(&["Delete=confirm"]).with(json!({"deletion": {"timeout": "3s"}}));
    let backup = job("backup").annotated("argocd.argoproj.io/hook", "PreDelete");
    site.deploy_with("shop", spec, &[config_map("a"), backup]).await;
    site.tear_down("shop").await;
    assert_eq!(site.edge.names("cm").await, ["a"]);

    let leftover = site.hub.names("uinv").await.remove(0);
    site.cli(&format!("leftovers sweep {leftover} --yes")).await;
    site.edge.until_names("job", &["backup"]).await;
    assert_eq!(site.edge.names("cm").await, ["a"]);
    site.edge.end_job("backup", true).await;
    site.edge.until_names("cm", &[]).await;
}

#[tokio::test]
async fn prune_false_and_delete_false_on_the_application_keep_everything() {
    let site = Site::start().await;
    let spec = with_options(&["Prune=false", "Delete=false", "Replace=true", "createNamespace=true"]);
    site.deploy_with("shop", spec, &[config_map("a"), config_map("b")]).await;
    site.update("shop", &[config_map("a")]).await;
    let application = site.reports_that("uapp/shop", "OutOfSync", &["Prune=false"]).await;
    assert_has(&application["status"]["conditions"].to_string(), &["did you mean CreateNamespace=true?"]);

    site.tear_down("shop").await;
    assert_eq!(site.edge.names("cm").await, ["a", "b"]);
    assert!(!has_marks(&site.edge.get("cm/a").await));
}

#[tokio::test]
async fn prune_last_waits_for_health_and_allow_empty_for_nobody() {
    let site = Site::start().await;
    let spec = with_options(&["PruneLast=true"]).with(json!({"syncPolicy": {"automated": {"allowEmpty": true}}}));
    site.deploy_with("shop", spec, &[config_map("old")]).await;
    site.update("shop", &[job("new")]).await;
    site.reports_that("uapp/shop", "Syncing", &["to become healthy"]).await;
    assert_eq!(site.edge.names("cm").await, ["old"]);
    site.edge.end_job("new", true).await;
    site.edge.until_names("cm", &[]).await;

    site.update("shop", &[]).await;
    site.edge.until_names("job", &[]).await;
}

#[tokio::test]
async fn the_propagation_policy_orphan_keeps_the_dependents_of_a_pruned_object() {
    let site = Site::start().await;
    let spec = with_options(&["PrunePropagationPolicy=orphan"]);
    site.deploy_with("shop", spec, &[config_map("owner"), config_map("stays")]).await;
    site.edge.apply(&config_map("dependent").with(owned_by(&site.edge.get("cm/owner").await))).await;
    site.update("shop", &[config_map("stays")]).await;
    site.edge.until_gone("cm/owner").await;
    assert_eq!(site.edge.get("cm/dependent").await["metadata"]["ownerReferences"], Value::Null);
}

#[tokio::test]
async fn a_shared_object_stops_the_whole_sync_until_it_is_handed_over() {
    let site = Site::start().await;
    site.deploy("first", &[config_map("shared"), config_map("own")]).await;
    site.push("second", &[config_map("shared"), config_map("other")]);
    site.create("second", with_options(&["FailOnSharedResource=true"])).await;
    site.reports_that("uapp/second", "OwnedByAnother", &["FailOnSharedResource", "shared"]).await;
    assert_eq!(site.edge.names("cm").await, ["own", "shared"]);

    let uid = site.edge.uid("cm/shared").await;
    site.update("first", &[config_map("own")]).await;
    site.synced("second").await;
    assert_eq!((site.edge.names("cm").await.len(), site.edge.uid("cm/shared").await), (3, uid));
}

#[tokio::test]
async fn an_extraneous_object_leaves_the_application_synced() {
    let site = Site::start().await;
    let generated = config_map("generated").annotated("argocd.argoproj.io/compare-options", "IgnoreExtraneous");
    let spec = json!({"syncPolicy": {"automated": {"prune": false}}});
    site.deploy_with("shop", spec, &[config_map("a"), config_map("plain"), generated]).await;
    site.update("shop", &[config_map("a"), config_map("plain")]).await;
    site.synced("shop").await;

    site.update("shop", &[config_map("a")]).await;
    site.reports_that("uapp/shop", "OutOfSync", &["plain"]).await;
    site.cli("app sync shop --prune --yes").await;
    site.edge.until_names("cm", &["a"]).await;
}

#[tokio::test]
async fn each_application_manages_its_own_keys_on_a_namespace_and_leaves_its_owner() {
    let site = Site::start().await;
    let name = format!("{}-inner", site.name);
    let spec = |labels: Value| {
        let metadata = json!({"syncPolicy": {"managedNamespaceMetadata": {"labels": labels}}});
        with_options(&["CreateNamespace=true"]).with(metadata).with(json!({"destination": {"namespace": name}}))
    };
    let labels = async || {
        let live = site.edge.get(&format!("ns/{name}")).await;
        assert_eq!(owner(&live)["application"]["name"], "base");
        json!([live["metadata"]["labels"]["mesh"], live["metadata"]["labels"]["team"]])
    };
    site.deploy("base", &[namespace(&name)]).await;
    site.deploy_with("a", spec(json!({"mesh": "on"})), &[config_map("a")]).await;
    site.deploy_with("b", spec(json!({"team": "b"})), &[config_map("b")]).await;
    assert_eq!(labels().await, json!(["on", "b"]));

    site.create("a", spec(json!({"other": "a"})).with(json!({"syncPolicy": {"automated": null}}))).await;
    site.reports_that("uapp/a", "OutOfSync", &["the metadata of Namespace"]).await;
    site.cli("app sync a").await;
    site.reports("uapp/a", "Synced").await;
    assert_eq!(labels().await, json!([null, "b"]));

    site.create("a", spec(json!({"unmoor.dev/installation": "mine"}))).await;
    site.reports_that("uapp/a", "InvalidSpec", &["only Unmoor may set"]).await;
}

#[tokio::test]
async fn a_project_that_asks_for_it_is_warned_of_objects_without_an_application() {
    let site = Site::start().await;
    let orphaned = json!({"warn": true, "ignore": [{"name": "known-*"}]});
    site.hub.patch("uproject/default", json!({"spec": {"orphanedResources": orphaned}})).await;
    let stray = site.edge.apply(&config_map("stray")).await;
    site.edge.apply(&config_map("known-1")).await;
    site.edge.apply(&config_map("dependent").with(owned_by(&stray))).await;
    site.deploy("shop", &[config_map("a")]).await;

    let conditions = |it: &Value| it["status"]["conditions"].to_string();
    let warned = site.hub.until("uapp/shop", "warned", |it| conditions(it).contains("no Application manages")).await;
    assert_has(&conditions(&warned), &["has 1 object that no Application manages", "stray"]);
}
