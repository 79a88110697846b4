//! Two replicas of each service.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::harness::*;

async fn replicated() -> Site {
    let mut site = Setup { apart: true, proxy_hub: true, proxy_edge: true, ..Setup::default() }.prepare().await;
    site.services.replicate();
    let site = site.started().await;
    eventually("every Lease", async || {
        Some(site.hub.names("leases").await).filter(|it| it.len() == 8).context("too few")
    })
    .await;
    site
}

/// The reconciler that has synced `shop`, and the one that has not.
async fn owner_and_other(site: &Site) -> [&'static str; 2] {
    let mut both = ["reconciler", "reconciler2"];
    let has_synced = |name| site.services.log_of(name).contains("healthy, and synced");
    // It logs only after it has written the status.
    eventually("its log", async || both.into_iter().find(|name| has_synced(name)).context("not yet")).await;
    both.sort_by_key(|name| !has_synced(name));
    assert_eq!(both.map(has_synced), [true, false]);
    both
}

#[tokio::test]
async fn a_dead_replicas_clusters_move_within_thirty_seconds() {
    let site = replicated().await;
    site.deploy("shop", &[config_map("a")]).await;
    site.reports("uapp/shop", "Synced").await;
    let killed = Instant::now();
    site.services.killer()(owner_and_other(&site).await[0]);
    site.update("shop", &[config_map("a"), config_map("b")]).await;
    site.synced("shop").await;
    println!("moved after {:?}", killed.elapsed());
    assert!(killed.elapsed() < Duration::from_secs(30));
    site.edge.delete("cm/b").await;
    site.edge.until_names("cm", &["a", "b"]).await;
}

#[tokio::test]
async fn a_replica_that_was_paused_past_its_lease_in_mid_prune_deletes_nothing() {
    let site = replicated().await;
    site.deploy("shop", &[config_map("a"), config_map("b")]).await;
    site.reports("uapp/shop", "Synced").await;
    let [owner, _] = owner_and_other(&site).await;
    let (is_writing_its_intent, held) =
        site.hub_proxy.pause(|call| String::from_utf8_lossy(&call.body).contains(r#""intent":"Stale""#));
    site.update("shop", &[config_map("a")]).await;
    is_writing_its_intent.await;
    site.services.signal(owner, Signal::STOP);
    site.hub_proxy.recover();

    site.update("shop", &[config_map("a"), config_map("b"), config_map("c")]).await;
    site.synced("shop").await;
    let objects = site.edge.list("cm").await;
    let has_lease = async || {
        site.hub.list("leases").await.iter().any(|lease| lease["spec"]["holderIdentity"] == site.services.url(owner))
    };
    eventually("the other replica to delete its Lease", async || (!has_lease().await).then_some(()).context("no"))
        .await;
    drop(held);
    site.services.signal(owner, Signal::CONT);
    eventually("it to hold a Lease again", async || has_lease().await.then_some(()).context("no")).await;
    let commit = site.push("other", &[config_map("x")]);
    site.refresh("shop").await;
    site.synced("shop").await;
    eventually("it to work again", async || site.services.log_of(owner).find(&commit).context("no")).await;
    assert_eq!(site.edge.list("cm").await, objects);
}

#[tokio::test]
async fn a_rolling_restart_and_the_loss_of_nats_lose_no_sync_and_no_teardown() {
    let mut site = replicated().await;
    let names = site.services.names();
    let objects =
        |name: &str| Vec::from_iter((0..20).map(|number| config_map(&format!("{name}-{number}")).in_wave(number % 4)));
    for name in &names {
        site.write(&format!("old-{name}"), &objects(&format!("old-{name}")));
        site.write(name, &objects(name));
    }
    site.git.commit().unwrap();
    for name in &names {
        site.create(&format!("old-{name}"), json!({})).await;
    }
    for name in &names {
        site.synced(&format!("old-{name}")).await;
    }
    for name in &names {
        site.create(name, json!({})).await;
        site.hub.delete(&format!("uapp/old-{name}")).await;
        site.services.signal(name, Signal::TERM);
        site.services.start(name).await;
        if *name == "pruner" {
            site.nats.restart_without_its_data().await.unwrap();
        }
    }
    site.hub.until_names("uapp", &names).await;
    futures::future::join_all(names.iter().map(|name| site.synced(name))).await;
    let left = site.edge.names("cm").await;
    assert!(left.len() == 160 && !left.iter().any(|it| it.starts_with("old")), "{left:?}");
    site.cli_says("events", &["application.ready"]).await;
}

#[tokio::test]
async fn one_replica_of_the_registry_probes_a_cluster_and_the_other_learns_of_its_death_from_the_status() {
    let site = replicated().await;
    site.reports("ucluster/edge", "Connected").await;
    tokio::time::sleep(Duration::from_secs(11)).await;
    site.edge_proxy.take_calls();

    tokio::time::sleep(Duration::from_secs(25)).await;
    let is_probe = |call: &Call| call.service == "unmoor-cluster-registry" && call.path.ends_with("/kube-system");
    let probes = site.edge_proxy.take_calls().into_iter().filter(is_probe).count();
    assert!((1..=3).contains(&probes), "{probes} probes");

    let changes = |replica| site.services.log_of(replica).matches("cluster.changed").count();
    let before = ["cluster-registry", "cluster-registry2"].map(|replica| (replica, changes(replica)));
    site.edge_proxy.die();
    eventually("both replicas to notice", async || {
        anyhow::ensure!(before.iter().all(|(replica, before)| changes(replica) > *before));
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn each_watcher_answers_a_batch_in_order_and_with_empty_lists_for_a_replica_that_hangs() {
    let site = replicated().await;
    site.deploy("a", &[config_map("a")]).await;
    site.deploy("b", &[config_map("b")]).await;
    let (method, batch) = ("WatcherService/BatchListObjects", site.batch_for(&["b", "none", "a"]).await);
    let listed_by = async |replica| {
        let ran = site.try_call_at(&site.services.url(replica), method, &batch).await;
        assert!(ran.succeeded, "{}", ran.errors);
        let reply: Value = serde_json::from_str(&ran.output).unwrap();
        Vec::from_iter(items(&reply["responses"]).map(|it| text(&it["objects"][0]["object"]["name"]).to_owned()))
    };
    let mut while_the_other_hangs = Vec::new();
    for (asked, other) in [("watcher", "watcher2"), ("watcher2", "watcher")] {
        eventually("both objects", async || {
            Some(listed_by(asked).await).filter(|it| *it == ["b", "", "a"]).context("no")
        })
        .await;
        site.services.signal(other, Signal::STOP);
        while_the_other_hangs.push(listed_by(asked).await);
        site.services.signal(other, Signal::CONT);
    }
    while_the_other_hangs.sort();
    assert_eq!(while_the_other_hangs, [["", "", ""], ["b", "", "a"]]);

    let too_many = site.try_call_at(&site.services.server(), method, &site.batch_for(&["a"; 101]).await).await;
    assert_has(&too_many.errors, &["InvalidArgument", "at most 100 requests"]);
}
