//! No retained disk is forgotten, and none is freed while someone wants it.

use super::*;

async fn until_freed(site: &Site, disk: &Disk) {
    site.edge.until_gone(&disk.volume).await;
    assert!(!disk.exists());
    site.hub.until_names("ubin", &[]).await;
}

#[tokio::test]
async fn the_provisioner_frees_the_disk_at_expiry_even_if_it_was_reserved() {
    let variables = vec![("UNMOOR_UNDO_WINDOW", "15s".to_owned())];
    let site = Setup { proxy_edge: true, variables, ..Setup::default() }.start().await;
    site.edge.provide_disks().await;
    site.deploy("shop", &[config_map("settings"), disk_claim("data"), secret("login", "x")]).await;
    let disk = site.edge.disk("data").await.write(ORDERS);
    site.update("shop", &[config_map("settings")]).await;
    site.edge.until_binned(&disk).await;
    site.cli("undo shop --yes").await;
    site.edge.until(&disk.volume, "reserved", |it| it["status"]["phase"] == "Available").await;

    until_freed(&site, &disk).await;
    assert_eq!(site.hub.names("secret").await, ["edge"]);
    let calls = site.edge_proxy.take_calls();
    let on_volumes = Vec::from_iter(calls.iter().filter(|it| it.is_write() && it.path.contains("/persistentvolumes/")));
    assert!(on_volumes.iter().all(|call| call.method == "PATCH"), "{on_volumes:?}");
}

#[tokio::test]
async fn a_lost_record_is_rebuilt_and_emptying_frees_the_disk_early() {
    let site = Site::start().await;
    let disk = deploy_shop(&site, json!({})).await;
    site.tear_down("shop").await;
    site.edge.until_binned(&disk).await;
    site.services.kill_all().await;
    let item = item_of(&site, &disk).await;
    site.hub.delete(&format!("ubin/{item}")).await;
    site.services.start_all().await;
    assert_eq!(item_of(&site, &disk).await, item);
    site.cli_says("bin", &[&item]).await;
    assert_eq!(site.metric("unmoor_bin_volumes ").await, 1.0);
    assert_eq!(site.metric("unmoor_bin_volume_bytes ").await, f64::from(1 << 30));

    assert_has(
        &site.cli("cluster remove edge --dry-run").await,
        &[&disk.volume[3..], &format!("unmoor bin empty {item}")],
    );
    let released =
        site.cli(&format!("release-all --dry-run --control-namespace-only --control-namespace {}", site.name)).await;
    assert_has(&released, &[&format!("kubectl patch pv {}", &disk.volume[3..]), "Delete"]);
    site.cli("bin empty shop --dry-run").await;
    assert_eq!(disk.read().as_deref(), Some(ORDERS));
    site.cli("bin empty shop --yes").await;
    until_freed(&site, &disk).await;
}

#[tokio::test]
async fn a_volume_that_someone_else_has_changed_is_left_alone() {
    let site = Site::start().await;
    site.edge.provide_disks().await;
    let changes = [
        ("a", json!({"spec": {"claimRef": {"name": "rescued", "uid": null}}})),
        ("b", json!({"metadata": {"labels": {"unmoor.dev/bin": null}}})),
        ("c", json!({"metadata": {"annotations": {"unmoor.dev/bin-checksum": "0"}}})),
    ];
    site.deploy("shop", &Vec::from_iter(changes.iter().map(|(name, _)| disk_claim(name)))).await;
    let disks = [site.edge.disk("a").await, site.edge.disk("b").await, site.edge.disk("c").await];
    site.tear_down("shop").await;
    for (disk, (_, change)) in disks.iter().zip(changes) {
        site.edge.until_binned(disk).await;
        site.edge.patch(&disk.volume, change).await;
    }
    site.cli("bin empty --all --yes").await;
    site.hub.until_names("ubin", &[]).await;
    for disk in &disks {
        assert_eq!(site.edge.get(&disk.volume).await["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    }
    for part in ["claimRef", "mark"] {
        let line = format!("someone else has changed its {part}");
        eventually(&line, async || site.services.log().find(&line).context("it is not in the log")).await;
    }
}

#[tokio::test]
async fn an_error_makes_the_delete_wait_and_a_403_does_not() {
    let site = Setup { proxy_edge: true, ..Setup::default() }.start().await;
    let disk = deploy_shop(&site, json!({})).await;
    let answer = |code| {
        site.edge_proxy.treat(move |call| match call.method == "PATCH" && call.path.contains("/persistentvolumes/") {
            true => Treatment::Status(code),
            false => Treatment::Pass,
        });
    };
    answer(403);
    assert_has(&site.cli("app delete shop --dry-run").await, &["It cannot be restored"]);
    answer(500);
    site.hub.delete("uapp/shop").await;
    site.reports_that("uapp/shop", "DeleteFailed", &["waits until the bin has", "reclaim policy"]).await;
    site.edge.uid("pvc/data").await;

    answer(403);
    site.hub.until_gone("uapp/shop").await;
    site.edge.until_gone(&disk.volume).await;
    assert_has(&site.services.log(), &["the bin cannot keep PersistentVolumeClaim"]);
    assert!(!site.cli("bin").await.contains("PersistentVolumeClaim"));
}

#[tokio::test]
async fn a_withdrawn_deletion_gives_the_volume_its_policy_back() {
    let site = Setup { proxy_edge: true, ..Setup::default() }.start().await;
    let disk = deploy_shop(&site, json!({})).await;
    site.edge_proxy.treat(|call| if call.method == "DELETE" { Treatment::Status(500) } else { Treatment::Pass });
    site.update("shop", &shop()[..1]).await;
    site.reports("uapp/shop", "DeleteFailed").await;
    site.services.kill_all().await;
    site.services.start_all().await;
    site.refresh("shop").await;
    site.reports("uapp/shop", "DeleteFailed").await;
    assert_eq!(site.edge.get(&disk.volume).await["spec"]["persistentVolumeReclaimPolicy"], "Retain");

    site.update("shop", &shop()).await;
    site.edge.until_restored("data", ORDERS).await;
    site.hub.until_names("ubin", &[]).await;
}

#[tokio::test]
async fn only_deletions_that_may_take_a_claim_list_the_claims_and_only_once() {
    let site = Setup { apart: true, proxy_edge: true, ..Setup::default() }.start().await;
    let lists_in_teardown_of = async |objects: &[Value]| {
        site.deploy("shop", objects).await;
        site.edge_proxy.take_calls();
        site.tear_down("shop").await;
        let calls = site.edge_proxy.take_calls();
        calls.iter().filter(|it| it.service == "unmoor-pruner" && it.path.contains("persistentvolumeclaims")).count()
    };
    assert_eq!(lists_in_teardown_of(&[config_map("a"), service("a"), secret("a", "x")]).await, 0);
    assert_eq!(lists_in_teardown_of(&[deployment("a"), deployment("b"), secret("a", "x")]).await, 1);
}

#[tokio::test]
async fn a_window_of_zero_and_an_ephemeral_cluster_have_no_bin() {
    let site = Site::start().await;
    site.hub.patch("uproject/default", json!({"spec": {"undoWindow": "0s"}})).await;
    let disk = deploy_shop(&site, json!({})).await;
    site.cli_says("app delete shop --dry-run", &["It cannot be restored, because the undo window is 0s"]).await;
    site.hub.patch("uapp/shop", json!({"spec": {"deletion": {"undoWindow": "soon"}}})).await;
    site.reports_that("uapp/shop", "InvalidSpec", &["spec.deletion.undoWindow", "such as 72h"]).await;
    site.hub.patch("uapp/shop", json!({"spec": {"deletion": {"undoWindow": "1h"}}})).await;
    site.cli_says("app delete shop --dry-run", &["can be restored until"]).await;
    site.hub.patch("ucluster/edge", json!({"spec": {"ephemeral": true}})).await;
    site.cli_says("app delete shop --dry-run", &["an ephemeral Cluster has no bin"]).await;
    eventually("the Inventory to know", async || {
        (site.inventories("shop").await[0].1["ephemeral"] == true).then_some(()).context("it does not")
    })
    .await;
    site.tear_down("shop").await;
    until_freed(&site, &disk).await;
}

#[tokio::test]
async fn a_drain_frees_the_disks_before_it_deletes_their_driver() {
    let site = Site::start().await;
    site.hub.patch("ucluster/edge", json!({"spec": {"deletionPolicy": "Drain"}})).await;
    site.edge.provide_disks().await;
    site.deploy("shop", &[config_map("settings"), disk_claim("data"), secret("login", "x")]).await;
    let disk = site.edge.disk("data").await;
    site.deploy("storage", &[config_map("driver"), disk_claim("logs")]).await;
    let logs = site.edge.disk("logs").await;
    site.update("shop", &shop()[..1]).await;
    site.edge.until_binned(&disk).await;
    site.edge.patch(&disk.volume, json!({"metadata": {"finalizers": [HOLD]}})).await;

    let plan = site.cli("cluster remove edge --yes").await;
    assert_has(&plan, &["because a drain frees the cluster's disks", "The bin has 1 disk on this cluster"]);
    site.reports_that("uapp/storage", "ClusterDraining", &["the drain first frees volume", &disk.volume[3..]]).await;
    site.edge.until(&disk.volume, "deleted", is_terminating).await;
    site.edge.uid("cm/driver").await;
    site.edge.unhold(&disk.volume).await;
    site.hub.until_gone("ucluster/edge").await;
    until_freed(&site, &logs).await;
    assert!(!disk.exists());
}

#[tokio::test]
async fn a_volume_that_is_in_git_is_neither_pruned_nor_healed_while_it_is_in_the_bin() {
    let site = Site::start().await;
    let name = format!("pv/{}", site.name);
    let spec = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": site.name,
        "persistentVolumeReclaimPolicy": "Delete", "hostPath": {"path": site.services.files.path.join("disk")},
    });
    let volume = object("v1", "PersistentVolume", &site.name).with(json!({"spec": spec}));
    let claim = volume_claim("data").with(json!({"spec": {"storageClassName": site.name, "volumeName": site.name}}));
    std::fs::create_dir(site.services.files.path.join("disk")).unwrap();
    let objects = [config_map("settings"), volume, claim];
    site.deploy("shop", &objects).await;
    let (disk, uid) = (site.edge.disk("data").await.write(ORDERS), site.edge.uid(&name).await);

    site.update("shop", &objects[..2]).await;
    site.edge.until_binned(&disk).await;
    site.cli("app sync shop --yes").await;
    site.edge.until_binned(&disk).await;
    site.cli("undo shop --yes").await;
    site.update("shop", &objects).await;
    site.edge.until_restored("data", ORDERS).await;

    site.synced("shop").await;
    assert_has(&site.cli("app delete shop --yes").await, &["keep", "it is in the bin"]);
    site.hub.until_gone("uapp/shop").await;
    site.edge.until_binned(&disk).await;
    site.cli("undo shop --yes").await;
    site.edge.until_restored("data", ORDERS).await;
    site.synced("shop").await;
    assert_eq!(site.edge.uid(&name).await, uid);
}

#[tokio::test]
async fn an_undo_while_the_cluster_is_dead_takes_effect_when_it_answers() {
    let site = Setup { proxy_edge: true, ..Setup::default() }.start().await;
    let disk = deploy_shop(&site, json!({})).await;
    site.tear_down("shop").await;
    site.edge.until_binned(&disk).await;
    site.edge_proxy.die();
    assert_has(&site.cli("undo shop --yes").await, &["when the cluster answers"]);
    site.edge_proxy.recover();
    site.edge.until_restored("data", ORDERS).await;
}
