//! The hooks of a sync.

use crate::harness::*;

const POLICY: &str = "argocd.argoproj.io/hook-delete-policy";

fn generated(prefix: &str) -> Value {
    let mut job = job("");
    job["metadata"] = json!({"generateName": prefix});
    job
}

fn version(number: u32) -> Value {
    config_map("web").with(json!({"data": {"key": number.to_string()}}))
}

#[tokio::test]
async fn hooks_run_in_their_phases_once_a_sync_and_only_the_pruner_deletes_them() {
    let site = Setup { apart: true, proxy_edge: true, ..Setup::default() }.start().await;
    let objects = |number| {
        let check = job("check")
            .annotated("helm.sh/hook", "post-install,post-upgrade")
            .annotated("helm.sh/hook-delete-policy", "hook-succeeded");
        [
            generated("migrate-").hook("PreSync"),
            version(number),
            job("announce").hook("Sync").in_wave(1),
            check,
            job("alarm").hook("SyncFail"),
        ]
    };
    site.push("shop", &objects(1));
    site.create("shop", json!({})).await;
    let mut uids = Vec::new();
    for number in 1..=2 {
        site.reports_that("uapp/shop", "Syncing", &["PreSync hook", "migrate-"]).await;
        assert_eq!(
            site.edge.find("cm/web").await.map(|it| it["data"].clone()),
            (number == 2).then(|| version(1)["data"].clone())
        );
        site.services.kill_all().await;
        site.services.start_all().await;
        let migration = site.edge.end_job("migrate-", true).await;
        site.reports_that("uapp/shop", "Syncing", &["the Sync hook"]).await;
        assert_eq!(
            (&site.edge.get("cm/web").await["data"], site.edge.find("job/check").await),
            (&version(number)["data"], None)
        );
        uids.push(site.edge.end_job("announce", true).await["metadata"]["uid"].clone());
        site.edge.end_job("check", true).await;
        site.reports("uapp/shop", "Synced").await;
        assert_eq!(site.edge.names("jobs").await, ["announce", text(&migration["metadata"]["name"])]);

        // A repair is no sync.
        site.edge.delete("cm/web").await;
        site.edge.until_names("cm", &["web"]).await;
        site.update("shop", &objects(2)).await;
    }
    assert_ne!(uids[0], uids[1]);
    site.tear_down("shop").await;
    assert_eq!(site.edge.names("jobs").await, [""; 0]);
    let calls = site.edge_proxy.take_calls();
    assert_eq!(
        calls.iter().filter(|it| it.is_write() && it.method == "PATCH" && it.path.contains("/jobs/")).count(),
        6
    );
    assert!(calls.iter().filter(|it| it.method == "DELETE").all(|it| it.service == "unmoor-pruner"));
}

#[tokio::test]
async fn a_failed_hook_stops_the_sync_runs_sync_fail_and_is_retried() {
    let site = Site::start().await;
    let retry = json!({"syncPolicy": {"retry": {"limit": 1, "backoff": {"duration": "1"}}}});
    site.deploy_with("shop", retry, &[version(1), config_map("old")]).await;
    let migrate = job("migrate").hook("PreSync").annotated(POLICY, "HookFailed");
    site.update("shop", &[migrate, version(2), job("alarm").hook("SyncFail")]).await;
    for _ in 0..2 {
        site.edge.end_job("migrate", false).await;
        site.reports_that("uapp/shop", "HookFailed", &["migrate has failed: the test says so", "SyncFail"]).await;
        site.edge.end_job("alarm", true).await;
    }
    site.reports_that("uapp/shop", "SyncFailed", &["after 2 attempts"]).await;
    assert_eq!(
        (site.edge.names("jobs").await, site.edge.names("cm").await),
        (vec!["alarm".into()], vec!["old".into(), "web".into()])
    );
    assert_eq!(site.edge.get("cm/web").await["data"], version(1)["data"]);
    site.update("shop", &[version(3)]).await;
    site.reports("uapp/shop", "Synced").await;
    assert_eq!((site.edge.names("jobs").await, site.edge.names("cm").await), (vec![], vec!["web".into()]));
}

#[tokio::test]
async fn a_new_commit_waits_for_a_hook_that_is_running_and_replaces_one_that_cannot_start() {
    let site = Site::start().await;
    let objects = |number| [job("migrate").hook("PreSync"), version(number)];
    site.push("shop", &objects(1));
    site.create("shop", json!({})).await;
    site.reports("uapp/shop", "Syncing").await;
    let stuck = site.edge.uid("job/migrate").await;
    site.update("shop", &objects(2)).await;
    site.edge.until("job/migrate", "replaced", |it| it["metadata"]["uid"] != stuck).await;
    let running = site.edge.patch("job/migrate/status", json!({"status": {"active": 1, "ready": 1}})).await;
    site.update("shop", &objects(3)).await;
    site.reports_that("uapp/shop", "Syncing", &["of an earlier sync"]).await;
    assert_eq!(site.edge.end_job("migrate", true).await["metadata"]["uid"], running["metadata"]["uid"]);
    site.edge.end_job("migrate", true).await;
    site.synced("shop").await;
}

#[tokio::test]
async fn deleting_the_application_cancels_a_sync_that_waits_on_a_hook() {
    let site = Site::start().await;
    site.push("shop", &[job("migrate").hook("PreSync"), version(1)]);
    site.create("shop", json!({})).await;
    site.reports("uapp/shop", "Syncing").await;
    site.tear_down("shop").await;
    assert_eq!((site.edge.names("jobs").await, site.edge.names("cm").await), (vec![], vec![]));
}

#[tokio::test]
async fn a_claim_or_secret_marked_as_an_install_hook_is_applied_once_and_never_recreated() {
    let site = Site::start().await;
    let objects = |number| {
        let hooks = [volume_claim("data"), object("v1", "Secret", "key"), config_map("hook").in_wave(1)];
        let hooks = hooks.map(|it| {
            it.annotated("helm.sh/hook", "pre-install")
                .annotated("helm.sh/hook-delete-policy", "before-hook-creation,hook-succeeded")
        });
        [hooks.as_slice(), &[version(number)]].concat()
    };
    site.deploy("shop", &objects(1)).await;
    let uids = async || [site.edge.uid("pvc/data").await, site.edge.uid("secret/key").await];
    let before = uids().await;
    site.update("shop", &objects(2)).await;
    site.synced("shop").await;
    assert_eq!((uids().await, site.edge.names("cm").await), (before, vec!["web".into()]));
}

#[tokio::test]
async fn a_hook_neither_deletes_nor_passes_for_someone_elses_job_and_skip_prunes_nothing() {
    let site = Site::start().await;
    site.edge.apply(&job("migrate")).await;
    let theirs = site.edge.end_job("migrate", true).await;
    site.deploy("shop", &[version(1), config_map("other")]).await;
    site.update("shop", &[version(2).hook("Skip"), config_map("other")]).await;
    site.synced("shop").await;
    assert_eq!(site.edge.get("cm/web").await["data"], version(1)["data"]);
    site.update("shop", &[job("migrate").hook("PreSync"), version(2)]).await;
    site.reports_that("uapp/shop", "HookFailed", &["Unmoor may not delete it"]).await;
    site.tear_down("shop").await;
    assert_eq!(site.edge.get("job/migrate").await, theirs);
}
