//! Waves, retries, chosen objects, replacement, history and rollback.

use crate::harness::*;

const RECREATE: (&str, &str) = ("argocd.argoproj.io/sync-options", "Force=true,Replace=true");

fn valued(name: &str, value: &str) -> Value {
    config_map(name).with(json!({"data": {"key": value}}))
}

async fn value(site: &Site, name: &str) -> String {
    text(&site.edge.get(&format!("cm/{name}")).await["data"]["key"]).to_owned()
}

#[tokio::test]
async fn a_wave_waits_until_the_one_before_is_healthy_and_so_does_the_prune() {
    let site = Site::start().await;
    site.deploy("shop", &[config_map("old")]).await;
    site.update("shop", &[config_map("first").in_wave(-1), deployment("db"), config_map("last").in_wave(2)]).await;
    site.reports_that("uapp/shop", "Syncing", &["waiting for wave 0", "Deployment.apps"]).await;
    assert_eq!(site.edge.names("cm").await, ["first", "old"]);
    site.services.kill_all().await;
    site.edge.start_pods(1).await;
    site.services.start_all().await;
    site.reports("uapp/shop", "Synced").await;
    assert_eq!(site.edge.names("cm").await, ["first", "last"]);
}

#[tokio::test]
async fn a_new_commit_overtakes_an_automated_sync_and_not_a_persons() {
    let site = Site::start().await;
    site.push("auto", &[deployment("stuck"), valued("auto", "1").in_wave(1)]);
    site.create("auto", json!({})).await;
    site.reports("uapp/auto", "Syncing").await;
    site.update("auto", &[valued("auto", "2").in_wave(1)]).await;
    site.synced("auto").await;
    site.edge.until_names("pods", &[]).await;

    site.push("shop", &[deployment("db"), valued("a", "asked for").in_wave(1)]);
    site.create("shop", json!({"syncPolicy": {"automated": null}})).await;
    let meanwhile = async {
        site.reports("uapp/shop", "Syncing").await;
        site.update("shop", &[deployment("db"), valued("a", "later").in_wave(1)]).await;
        site.hub.until("uapp/shop", "refreshed", |it| it["status"]["observedRefresh"].is_string()).await;
        site.edge.start_pods(1).await;
    };
    tokio::join!(site.cli("app sync shop"), meanwhile);
    site.reports("uapp/shop", "OutOfSync").await;
    assert_eq!(value(&site, "a").await, "asked for");
}

#[tokio::test]
async fn a_kind_that_an_earlier_wave_installs_is_waited_for_if_asked() {
    let site = Site::start().await;
    let late = widget(&site.group(), "w").in_wave(1).annotated(RECREATE.0, "SkipDryRunOnMissingResource=true");
    site.push("shop", &[config_map("operator"), late]);
    site.create("shop", json!({})).await;
    site.reports_that("uapp/shop", "Syncing", &["waiting for a kind", "Widget"]).await;
    assert_eq!(site.edge.names("cm").await, ["operator"]);
    site.edge.apply(&widgets(&site.group(), &[("v1", true)])).await;
    site.reports("uapp/shop", "Synced").await;
    site.edge.uid(&format!("widgets.{}/w", site.group())).await;
}

#[tokio::test]
async fn a_failed_sync_is_retried_with_backoff_up_to_its_limit() {
    let site = Site::proxied().await;
    let (elsewhere, began) = (format!("{}-missing", site.name), std::time::Instant::now());
    site.push("shop", &[config_map("a").within(&elsewhere)]);
    site.create("shop", json!({"syncPolicy": {"retry": {"limit": 2, "backoff": {"duration": "1s", "factor": 2}}}}))
        .await;
    site.reports_that("uapp/shop", "SyncFailed", &["not found", "after 3 attempts"]).await;
    assert!(began.elapsed().as_secs() >= 3);
    site.edge.apply(&namespace(&elsewhere)).await;
    site.refresh("shop").await;
    site.hub.until("uapp/shop", "refreshed", |it| it["status"]["observedRefresh"].is_string()).await;
    assert_eq!(site.edge_proxy.take_calls().iter().filter(|call| call.is_write()).count(), 3);
    assert_has(&site.cli("app sync shop").await, &["is Synced"]);
}

#[tokio::test]
async fn a_sync_of_chosen_objects_touches_no_other_and_runs_no_hook() {
    let site = Site::start().await;
    site.push("shop", &["a", "b", "x", "y"].map(|name| valued(name, "1")));
    site.create("shop", json!({"syncPolicy": {"automated": null}})).await;
    site.cli("app sync shop").await;
    site.push("shop", &[valued("a", "2"), valued("b", "2"), config_map("hook").hook("PreSync")]);
    assert_has(
        &site.try_cli("app sync shop --resource configmap/z", "").await.errors,
        &["none of the Application's objects"],
    );
    site.cli("app sync shop --resource configmap/a --resource :ConfigMap:x --prune --yes --wait").await;
    assert_eq!(site.edge.names("cm").await, ["a", "b", "y"]);
    assert_eq!([value(&site, "a").await, value(&site, "b").await], ["2", "1"]);
    assert_eq!(site.cli("app history shop").await.lines().count(), 2);
}

#[tokio::test]
async fn an_immutable_change_is_named_and_recreates_only_what_opts_in_and_passes_the_guards() {
    let site = Site::proxied().await;
    let frozen = |name, value| valued(name, value).with(json!({"immutable": true}));
    site.edge.apply(&frozen("borrowed", "1")).await;
    let names = ["borrowed", "kept", "plain"];
    let objects =
        |changed: &str, more: Value| {
            let object = |name| if name == changed { frozen(name, "2").with(more.clone()) } else { frozen(name, "1") };
            names.map(|name| {
                if name == "kept" { object(name).annotated("helm.sh/resource-policy", "keep") } else { object(name) }
            })
        };
    site.deploy("shop", &objects("", json!({}))).await;
    let uids =
        async || futures::future::join_all(names.map(async |name| site.edge.uid(&format!("cm/{name}")).await)).await;
    let (before, opt_in) = (uids().await, json!({}).annotated(RECREATE.0, RECREATE.1));
    for (name, more, part) in [
        ("plain", json!({}), "Force=true,Replace=true"),
        ("kept", opt_in.clone(), "it is marked helm.sh/resource-policy: keep"),
        ("borrowed", opt_in.clone(), "only borrowed"),
        ("plain", opt_in.clone().with(json!({"data": {"no spaces": ""}})), "a new one would be refused too"),
    ] {
        site.update("shop", &objects(name, more)).await;
        site.reports_that("uapp/shop", "ApplyFailed", &["data: Forbidden: field is immutable", part]).await;
        assert_eq!(uids().await, before);
    }
    site.update("shop", &objects("plain", opt_in)).await;
    site.synced("shop").await;
    assert_eq!((value(&site, "plain").await, &uids().await[..2]), ("2".into(), &before[..2]));
    site.cli_says("events", &["an immutable field has changed"]).await;
}

#[tokio::test]
async fn a_rollback_returns_to_the_sources_and_commit_of_an_earlier_sync() {
    let site = Site::start().await;
    site.deploy("shop", &[valued("a", "1")]).await;
    let first = site.git.git(&["rev-parse", "--short=7", "HEAD"]).unwrap();
    site.git.remove("shop/all.yaml").unwrap();
    site.push("moved", &[valued("a", "2"), valued("b", "2")]);
    site.create("shop", json!({"source": {"path": "moved"}})).await;
    site.synced("shop").await;
    assert_has(&site.cli("app history shop").await, &[&first, "shop at main", "moved at main"]);
    assert_has(&site.try_cli("app rollback shop", "").await.errors, &["automated sync would undo"]);

    site.create("shop", json!({"source": {"path": "moved"}, "syncPolicy": {"automated": {"enabled": false}}})).await;
    assert_has(&site.try_cli("app rollback shop 9", "").await.errors, &["sync 9 is not in the history"]);
    assert_has(&site.cli("app rollback shop --prune --dry-run").await, &["update", "delete"]);
    assert_eq!(value(&site, "a").await, "2");
    assert_has(&site.cli("app rollback shop --prune --yes --wait").await, &["rolled back to sync 1"]);
    assert_eq!((value(&site, "a").await, site.edge.names("cm").await), ("1".into(), vec!["a".into()]));
    site.reports_that("uapp/shop", "OutOfSync", &["to apply"]).await;
    assert_has(&site.cli("app history shop").await, &["rollback to 1"]);
}

#[tokio::test]
async fn children_are_synced_in_waves_and_torn_down_before_their_parents_objects() {
    let site = Site::start().await;
    site.write("db", &[deployment("db").held()]);
    site.write("web", &[config_map("web")]);
    let hook = site.application("web", json!({})).in_wave(1).annotated("helm.sh/hook", "post-install");
    site.push("parent", &[config_map("settings"), site.application("db", json!({})), hook]);
    site.create("parent", json!({"destination": {"name": "in-cluster"}})).await;
    site.reports_that("uapp/parent", "Syncing", &["Application.unmoor.dev"]).await;
    assert_eq!(site.hub.names("uapp").await, ["db", "parent"]);
    site.edge.start_pods(1).await;
    site.reports("uapp/parent", "Synced").await;
    site.hub.delete("uapp/parent").await;
    site.reports_that("uapp/db", "Deleting", &[HOLD]).await;
    site.hub.uid("cm/settings").await;
    site.edge.unhold("deploy/db").await;
    site.hub.until_names("uapp", &[]).await;
    assert_eq!((site.edge.names("cm").await, site.hub.names("cm").await), (vec![], vec![]));
}
