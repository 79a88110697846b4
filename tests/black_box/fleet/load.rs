//! What many Applications cost the hub, and what goes first while the hub is busy.

use std::time::Duration;

use futures::future::join_all;
use http::Method;
use serde_json::json;

use crate::harness::*;

/// How many Applications of one cluster sync at once.
const TURNS: usize = 24;

fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("app{number}")).collect()
}

async fn create_all(site: &Site, names: &[String]) {
    names.iter().for_each(|name| site.write(name, &[config_map(name)]));
    site.git.commit().unwrap();
    join_all(names.iter().map(|name| site.create(name, json!({})))).await;
}

async fn until_all_are_synced(site: &Site) {
    let head = site.git.git(&["rev-parse", "HEAD"]).unwrap();
    eventually("all Applications to be Synced", async || {
        let mut behind = site.hub.list("uapp").await;
        behind.retain(|it| it["status"]["sync"] != json!({"status": "Synced", "revision": head}));
        anyhow::ensure!(behind.is_empty(), "{} are not", behind.len());
        Ok(())
    })
    .await;
}

fn is_status_write(call: &Call) -> bool {
    call.is_write() && call.path.contains("/applications/") && call.path.ends_with("/status")
}

#[tokio::test]
async fn the_services_of_one_process_list_each_large_kind_once_and_a_first_sync_takes_four_writes() {
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    let calls = site.hub_proxy.take_calls();
    for kind in ["/applications", "/inventories", "/binitems"] {
        assert_eq!(calls.iter().filter(|call| call.fills_a_mirror() && call.path.ends_with(kind)).count(), 1, "{kind}");
    }

    site.deploy("shop", &[config_map("a")]).await;
    let writes = Vec::from_iter(site.hub_proxy.take_calls().into_iter().filter(Call::is_write));
    assert_eq!(writes.len(), 4, "{writes:?}");
}

#[tokio::test]
async fn a_repair_and_a_deletion_overtake_the_first_syncs_on_a_slow_hub() {
    const BACKLOG: usize = 200;
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("repaired")]).await;
    site.deploy("old", &[config_map("deleted")]).await;
    site.hub_proxy.treat(|call| match call.is_write() {
        true => Treatment::After(Box::pin(tokio::time::sleep(Duration::from_secs(1)))),
        false => Treatment::Pass,
    });
    create_all(&site, &names(BACKLOG)).await;

    site.edge.delete("cm/repaired").await;
    site.tear_down("old").await;
    site.edge.until("cm/repaired", "the repair", |_| true).await;

    let deployed = site.edge.names("cm").await.iter().filter(|name| name.starts_with("app")).count();
    assert!(deployed < BACKLOG * 3 / 4, "{deployed} first syncs went first");
}

#[tokio::test]
async fn a_teardown_reads_only_its_application_and_takes_five_writes() {
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("a")]).await;
    site.hub_proxy.take_calls();
    site.tear_down("shop").await;
    site.hub.until_names("uinv", &[]).await;

    let mut calls = site.hub_proxy.take_calls();
    calls.retain(|call| call.path.contains("/shop") || call.is_write());
    let methods = Vec::from_iter(calls.iter().map(|call| call.method.as_str()));
    assert_eq!(methods, ["GET", "POST", "PUT", "PUT", "PATCH", "DELETE"], "{calls:?}");
}

/// Makes each write of the Applications from [`names`] to the edge take two seconds.
fn slow_down_the_backlog(site: &Site) {
    site.edge_proxy.treat(|call| match call.is_write() && call.path.contains("/configmaps/app") {
        true => Treatment::After(Box::pin(tokio::time::sleep(Duration::from_secs(2)))),
        false => Treatment::Pass,
    });
}

#[tokio::test]
async fn a_repair_overtakes_the_first_syncs_that_wait_for_its_own_slow_cluster() {
    const BACKLOG: usize = 10 * TURNS;
    let site = Setup { proxy_edge: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("repaired")]).await;
    slow_down_the_backlog(&site);
    create_all(&site, &names(BACKLOG)).await;

    site.edge.delete("cm/repaired").await;
    site.edge_proxy.take_calls();
    site.edge.until("cm/repaired", "the repair", |_| true).await;

    let applies = site.edge_proxy.take_calls().into_iter().filter(Call::is_write);
    let ahead = applies.take_while(|call| !call.path.ends_with("/repaired")).count();
    assert!(ahead <= 4 * TURNS, "{ahead} first syncs went first");
}

#[tokio::test]
async fn a_commit_reaches_the_application_whose_directory_it_changes_before_the_others() {
    const APPLICATIONS: usize = 50;
    let site = Setup { proxy_edge: true, ..Setup::default() }.start().await;
    let names = names(APPLICATIONS);
    // The manifests are outside the Applications' directories, except for that of `zebra`, which is last by name.
    let write = |version: &str| {
        let manifest = |name: &str| [config_map(name).with(json!({"data": {"version": version}}))];
        names
            .iter()
            .for_each(|name| site.git.write(&format!("shared/{name}.yaml"), manifest(name)[0].to_string()).unwrap());
        site.push("zebra", &manifest("zebra"));
    };
    for name in &names {
        std::fs::create_dir(site.git.path().join(name)).unwrap();
        std::os::unix::fs::symlink(format!("../shared/{name}.yaml"), site.git.path().join(name).join("all.yaml"))
            .unwrap();
    }
    write("1");
    join_all(names.iter().map(String::as_str).chain(["zebra"]).map(|name| site.create(name, json!({})))).await;
    until_all_are_synced(&site).await;
    slow_down_the_backlog(&site);
    site.edge_proxy.take_calls();

    write("2");
    site.refresh("app0").await;
    until_all_are_synced(&site).await;

    let applies = Vec::from_iter(site.edge_proxy.take_calls().into_iter().filter(Call::is_write));
    let place = applies.iter().position(|call| call.path.ends_with("/zebra")).unwrap();
    assert!(place < 2 * TURNS, "{place} applies went first");
}

#[tokio::test]
async fn a_leftover_on_a_deleted_cluster_does_not_make_the_registry_list_all_clusters_again_and_again() {
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("a")]).await;
    site.hub.delete("ucluster/edge").await;
    site.tear_down("shop").await;
    eventually("the leftover to begin to expire", async || {
        site.hub.list("uinv").await[0]["spec"]["unregisteredSince"].as_str().map(drop).context("not yet")
    })
    .await;
    site.hub_proxy.take_calls();

    let mut calls = Vec::new();
    eventually("a second refresh of each service", async || {
        calls.extend(site.hub_proxy.take_calls());
        anyhow::ensure!(calls.iter().filter(|call| call.path.ends_with("/clusters/edge")).count() > 3);
        Ok(())
    })
    .await;
    assert!(
        !calls.iter().any(|call| call.path.ends_with("/clusters") && call.query.contains("continue=")),
        "{calls:?}"
    );
}

#[tokio::test]
async fn quick_commits_apply_their_changes_and_share_the_writes_of_the_other_statuses() {
    const APPLICATIONS: usize = 50;
    const COMMITS: usize = 8;
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    create_all(&site, &names(APPLICATIONS)).await;
    until_all_are_synced(&site).await;
    site.hub_proxy.take_calls();

    let began = std::time::Instant::now();
    for commit in 0..COMMITS {
        site.push("app1", &[config_map("app1").with(json!({"data": {"commit": commit.to_string()}}))]);
        site.refresh("app0").await;
        site.edge.until("cm/app1", "the commit", |it| text(&it["data"]["commit"]) == commit.to_string()).await;
    }
    until_all_are_synced(&site).await;

    // In a repository of this size, a status that only names a commit is written once in 2.5 s.
    let intervals = 1 + began.elapsed().div_duration_f64(Duration::from_millis(2500)) as usize;
    let calls = site.hub_proxy.take_calls();
    let of_unchanged = |call: &&Call| is_status_write(call) && call.path.contains("/app7/");
    assert!((1..=intervals).contains(&calls.iter().filter(of_unchanged).count()), "in {intervals} intervals");
}

#[tokio::test]
async fn a_waiting_drain_reads_the_inventory_that_holds_it_up_and_lists_only_to_end() {
    let site = Setup { proxy_hub: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("a").held()]).await;
    site.hub.patch("ucluster/edge", json!({"spec": {"deletionPolicy": "Drain"}})).await;
    site.hub.until("ucluster/edge", "the finalizer", |it| it["metadata"]["finalizers"].is_array()).await;
    site.hub.delete("ucluster/edge").await;
    site.reports_that("ucluster/edge", "ClusterDraining", &["/shop"]).await;
    let lists = || {
        let is_list = |call: &Call| call.method == Method::GET && call.path.ends_with("/inventories");
        site.hub_proxy.take_calls().iter().filter(|call| is_list(call) && call.query.contains("continue=")).count()
    };
    lists();

    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(lists(), 0);
    site.edge.unhold("cm/a").await;
    site.hub.until_gone("ucluster/edge").await;
    assert!(lists() >= 1);
}

#[tokio::test]
async fn a_check_of_many_applications_reads_no_object_that_the_watcher_sees() {
    let site = Setup { proxy_edge: true, ..Setup::default() }.start().await;
    let names = names(3 * TURNS);
    create_all(&site, &names).await;
    until_all_are_synced(&site).await;
    eventually("the watcher to see every object", async || {
        let seen = site.call("WatcherService/BatchListObjects", site.batch_for(&names).await).await;
        anyhow::ensure!(items(&seen["responses"]).all(|it| it["objects"].is_array()), "{seen}");
        Ok(())
    })
    .await;
    site.edge_proxy.take_calls();

    site.commit(&[("README.md", "news")]);
    site.refresh(&names[0]).await;
    until_all_are_synced(&site).await;
    let mut reads = site.edge_proxy.take_calls();
    reads.retain(|call| call.service == "unmoor-reconciler" && call.path.contains("/configmaps/"));
    assert!(reads.is_empty(), "{reads:?}");
}
