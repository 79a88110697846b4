//! A sync waits only for what can happen, and repeats nothing that is done.

use crate::harness::*;

#[tokio::test]
async fn a_claim_that_waits_for_its_first_pod_does_not_hold_up_that_pods_wave() {
    let site = Site::start().await;
    let class = |name: &str, mode: &str| {
        object("storage.k8s.io/v1", "StorageClass", name)
            .with(json!({"provisioner": "example.com/disk", "volumeBindingMode": mode}))
    };
    for (name, mode) in [("late", "WaitForFirstConsumer"), ("now", "Immediate")] {
        let class_name = format!("{}-{name}", site.name);
        let claim = volume_claim(name).with(json!({"spec": {"storageClassName": class_name}}));
        site.push(name, &[class(&class_name, mode), claim, deployment(name).in_wave(1)]);
        site.create(name, json!({})).await;
    }

    site.reports_that("uapp/now", "Syncing", &["waiting for wave 0", "not bound"]).await;
    site.edge.until_names("deploy", &["late"]).await;
}

fn expiring_job(version: &str) -> Value {
    job("once").with(json!({"spec": {"ttlSecondsAfterFinished": 0}})).annotated("example.com/version", version)
}

#[tokio::test]
async fn a_job_that_its_ttl_removes_runs_again_only_for_a_new_manifest_or_a_person() {
    let site = Site::start().await;
    let finish = async || {
        site.edge.end_job("once", true).await;
        // The test does the TTL controller's part.
        site.edge.delete_with("job/once", json!({"propagationPolicy": "Background"})).await.unwrap();
        site.synced("shop").await;
        site.reports("uapp/shop", "Synced").await;
    };
    site.push("shop", &[expiring_job("1"), config_map("after").in_wave(1)]);
    site.create("shop", json!({})).await;
    finish().await;

    site.services.kill_all().await;
    site.services.start_all().await;
    site.update("shop", &[expiring_job("1"), config_map("after").in_wave(1), config_map("more").in_wave(1)]).await;
    assert_eq!(site.synced("shop").await["status"]["health"]["status"], "Healthy");
    assert_eq!(site.edge.find("job/once").await, None);
    site.cli_says("app tree shop", &["once Healthy"]).await;

    site.update("shop", &[expiring_job("2"), config_map("after").in_wave(1), config_map("more").in_wave(1)]).await;
    finish().await;

    site.cli_says("app sync shop --dry-run", &["create Job"]).await;
    site.cli("app sync shop").await;
    finish().await;
}

#[tokio::test]
async fn a_job_that_failed_is_not_taken_for_done_once_it_is_removed() {
    tokio::join!(failed_job_runs_again(&[]), failed_job_runs_again(&["after"]));
}

async fn failed_job_runs_again(in_next_wave: &[&str]) {
    let site = Site::start().await;
    let job = job("once").with(json!({"spec": {"ttlSecondsAfterFinished": 2_000_000_000}}));
    site.push("shop", &Vec::from_iter(in_next_wave.iter().map(|name| config_map(name).in_wave(1)).chain([job])));
    site.create("shop", json!({})).await;
    let failed = site.edge.end_job("once", false).await;
    site.reports("uapp/shop", "Degraded").await;

    site.edge.delete_with("job/once", json!({"propagationPolicy": "Background"})).await.unwrap();

    site.edge.until("job/once", "run again", |now| now["metadata"]["uid"] != failed["metadata"]["uid"]).await;
    assert_eq!(site.edge.find("cm/after").await, None);
}

#[tokio::test]
async fn drift_is_repaired_at_the_last_synced_commit_while_a_dependency_holds_the_next() {
    let site = Site::start().await;
    site.deploy("db", &[config_map("db")]).await;
    site.deploy_with("shop", json!({"dependsOn": [{"name": "db"}]}), &[config_map("a"), config_map("b")]).await;
    site.write("db", &[config_map("db"), deployment("never-ready")]);
    site.update("shop", &[config_map("a").with(json!({"data": {"key": "next"}})), config_map("new")]).await;
    site.reports("uapp/shop", "DependencyNotReady").await;

    site.edge.patch("cm/a", json!({"data": {"key": "by hand"}})).await;
    site.edge.delete("cm/b").await;

    site.edge.until("cm/a", "repaired", |now| now["data"]["key"] == "value").await;
    site.edge.until_names("cm", &["a", "b", "db"]).await;
    site.edge.start_pods(1).await;
    site.edge.until_names("cm", &["a", "db", "new"]).await;
    assert_eq!(site.edge.get("cm/a").await["data"]["key"], "next");
}
