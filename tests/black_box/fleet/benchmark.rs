//! The benchmark still runs, and the client slows down when it should.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use unmoor_kube::{Api, Hub, HubOptions, Path, View};

use crate::harness::*;

/// Runs the benchmark at its smallest, and returns its table and its chart.
async fn tiny_run(arguments: &[&str]) -> [String; 2] {
    share_cores();
    let (out, mut command) =
        (unmoor_sandbox::Scratch::new().unwrap(), Command::new(program().with_file_name("unmoor-bench")));
    command.args(["--sizes=4", "--repeats=1", "--shrink=1000"]).args(arguments).arg("--out").arg(&out.path);
    let ran = run(command, "").await;
    assert!(ran.succeeded, "{}", ran.errors);
    ["results.md", "results.svg"].map(|file| std::fs::read_to_string(out.path.join(file)).unwrap())
}

#[tokio::test]
async fn a_tiny_run_writes_a_table_and_a_chart() {
    let [table, chart] = tiny_run(&["--parts=contest,size,distance,plan,agent,burst"]).await;
    assert_has(&table, &["First sync, 4 Applications", "Release of the other half", "50 ms away"]);
    assert_has(&table, &["Plan of one pushed file", "through an agent", "Agent's resident memory"]);
    assert_has(&table, &["Writes for 2 commits", "| Deletion of half, 4 Applications | Argo CD |"]);
    assert_has(&chart, &["Argo CD", "Bare client"]);
}

#[tokio::test]
async fn a_tiny_fleet_runs_on_simulated_clusters_and_with_replicas() {
    let parts = "--parts=same-chart,commit,writes,generated,fleet";
    let [table, _] = tiny_run(&[parts, "--tools=unmoor", "--clusters=2000"]).await;
    assert_has(&table, &["one chart on 2 clusters", "Commit to its object", "Largest of 4 replicas of the pruner"]);
    assert_has(
        &table,
        &["Repair, during the sync of 100 on 2 clusters", "Teardown: 100 on 2 clusters", "a set generates 5"],
    );
    assert_has(&table, &["Prune on every cluster: 100 on 2 clusters", "as many bare ones, during the sync"]);
}

#[tokio::test]
async fn one_429_holds_back_the_other_requests_to_that_server() {
    let site = Setup::default().prepare().await;
    let api = Api::new(through_edge_proxy(&site).await).unwrap();
    site.edge_proxy.treat(|call| if call.path.ends_with("/busy") { Treatment::Throttle } else { Treatment::Pass });
    assert_eq!(api.get(&Path::namespaces().join("busy"), View::Metadata).await.unwrap_err().code(), Some(429));
    let refused = Instant::now();
    api.version().await.unwrap();
    assert!(refused.elapsed().as_millis() >= 500 && site.edge_proxy.take_calls().len() == 4);
}

#[tokio::test]
async fn a_sync_gives_way_to_many_releases_for_two_seconds_at_most() {
    let site = Setup::default().prepare().await;
    let options = HubOptions {
        service: "test".into(),
        control_namespace: site.name.clone(),
        control_namespace_only: true,
        installation: None,
        plugins: Default::default(),
        is_read_only: false,
    };
    let hub = Hub::new(through_edge_proxy(&site).await, &options).await.unwrap();
    site.edge_proxy.treat(|call| if call.path.ends_with("/slow") { Treatment::Hang } else { Treatment::Pass });
    let (slow, began) = (Path::namespaces().join("slow"), Instant::now());
    tokio::select! {
        biased;
        _ = futures::future::join_all((0..20).map(|_| hub.priority_client.get(&slow, View::Metadata))) => panic!("it waited for all"),
        () = hub.yield_to_finalizers() => assert!(began.elapsed() >= Duration::from_secs(2)),
    }
}

async fn through_edge_proxy(site: &Site) -> kube::Config {
    let file = site.services.files.path.join("kubeconfig");
    std::fs::write(&file, site.edge_proxy.kubeconfig()).unwrap();
    unmoor_kube::kubeconfig::trusted(Some(&file), None).await.unwrap()
}
