//! How Unmoor's cost grows.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};
use unmoor_kube::Path;
use unmoor_model::api::API_VERSION;

use crate::{
    profile::Profile,
    report::{Results, mebibytes},
    run::{Run, Tool::Unmoor, Workload, empty},
    stage::{Stage, each},
    wire::Wire,
};

async fn start(stage: &mut Stage, applications: usize, objects: usize, wire: Option<&Wire>) -> anyhow::Result<Run> {
    Run::start(stage, Unmoor, Workload { applications, objects, is_chart: false }, wire.map(|it| it.kubeconfig.clone()))
        .await
}

/// Syncs and tears down all of a run's Applications.
async fn cycle(stage: &Stage, run: &Run, results: &mut Results, count: usize, setting: &str) -> anyhow::Result<()> {
    let profile = Profile::begin(stage, run);
    results.add(format!("Sync: {setting}"), "s", Unmoor, run.sync_all().await?);
    results.add(format!("Teardown: {setting}"), "s", Unmoor, run.tear_down(0..count, 0).await?);
    profile.end(run, &format!("Sync and teardown: {setting}"), results);
    results.add(format!("Peak memory: {setting}"), "MiB", Unmoor, mebibytes(run.peak_bytes.get()));
    Ok(())
}

pub async fn size(stage: &mut Stage, results: &mut Results, sizes: [usize; 2]) -> anyhow::Result<()> {
    for (applications, objects) in sizes.map(|it| (it, 1)).into_iter().chain(sizes.map(|it| (1, it))) {
        let run = start(stage, applications, objects, None).await?;
        cycle(stage, &run, results, applications, &format!("{applications} × {objects} objects")).await?;
        run.end().await?;
    }
    Ok(())
}

pub async fn distance(stage: &mut Stage, results: &mut Results, count: usize) -> anyhow::Result<()> {
    for delay in [0, 50] {
        let wire = Wire::to(&stage.edge_plane, Some(Duration::from_millis(delay))).await?;
        let run = start(stage, count, 10, Some(&wire)).await?;
        cycle(stage, &run, results, count, &format!("{count} × 10, {delay} ms away")).await?;
        run.end().await?;
    }
    Ok(())
}

pub async fn agent(stage: &mut Stage, results: &mut Results, count: usize) -> anyhow::Result<()> {
    let run = start(stage, count, 10, None).await?;
    cycle(stage, &run, results, count, &format!("{count} × 10, without an agent")).await?;
    run.end().await?;

    let run = start(stage, count, 10, None).await?;
    let agent = run.start_agent(stage).await?;
    let idle = async |results: &mut Results, when: &str| {
        sleep(Duration::from_millis(25 * count as u64)).await;
        results.add(format!("Agent's resident memory, {when}"), "MiB", Unmoor, mebibytes(agent.usage().resident_bytes));
    };
    idle(results, "idle").await;
    cycle(stage, &run, results, count, &format!("{count} × 10, through an agent")).await?;
    idle(results, "idle after that").await;
    run.end().await
}

pub async fn dead_clusters(stage: &mut Stage, results: &mut Results, count: usize) -> anyhow::Result<()> {
    let (silent, refusing) =
        (Wire::to(&stage.edge_plane, None).await?, Wire::to(&stage.edge_plane, None).await?.kubeconfig);
    for dead in [0, count] {
        let run = start(stage, count, 10, None).await?;
        for number in 0..dead {
            let name = format!("dead{number}");
            run.register(&name, if number % 2 == 0 { &silent.kubeconfig } else { &refusing }).await?;
            run.create(&name, "app0", &name).await?;
        }
        sleep(Duration::from_millis(60 * dead as u64)).await;
        cycle(stage, &run, results, count, &format!("{count} × 10, beside {dead} dead clusters")).await?;
        run.end().await?;
    }
    Ok(())
}

pub async fn release(stage: &mut Stage, results: &mut Results, count: usize) -> anyhow::Result<()> {
    let stranded = count / 2;
    for (syncing, setting) in [(0, "at rest"), (count, "during a mass sync")] {
        let run = start(stage, stranded + count, 10, None).await?;
        // Not the edge under another name: the teardowns would go on through its registration.
        let dying = stage.sandbox.cluster(&run.namespace).await?;
        dying.connect().await?.api.create(&Path::namespaces(), &json!({"metadata": {"name": run.namespace}})).await?;
        run.register("dying", &std::fs::read_to_string(&dying.kubeconfig)?).await?;
        run.create_all(0..stranded, "dying").await?;
        run.until_synced(stranded).await?;
        drop(dying);
        run.until_noticed().await?;
        run.strand(0..stranded).await?;
        run.create_all(stranded..stranded + syncing, "edge").await?;
        let (profile, title) = (Profile::begin(stage, &run), format!("Release of {stranded}, {setting}"));
        let [_, last] = run.release(0..stranded, "dying").await?;
        profile.end(&run, &title, results);
        results.add(title, "ms", Unmoor, 1000.0 * last);
        run.sync(0..0, syncing).await?;
        run.end().await?;
    }
    Ok(())
}

/// Times repairs while an ApplicationSet generates `count` Applications for the same cluster. Leaves them there.
pub async fn generated(stage: &mut Stage, results: &mut Results, count: usize) -> anyhow::Result<()> {
    const REPAIRS: usize = 5;
    let run = start(stage, REPAIRS + count, 1, None).await?;
    run.sync(0..REPAIRS, REPAIRS).await?;
    let elements = Vec::from_iter((REPAIRS..REPAIRS + count).map(|number| json!({"name": format!("app{number}")})));
    let spec = json!({
        "source": {"repoURL": run.git.url(), "path": "{{name}}", "targetRevision": "main"},
        "destination": {"name": "edge", "namespace": run.namespace},
        "syncPolicy": {"automated": {}},
    });
    let set = json!({
        "apiVersion": API_VERSION, "kind": "ApplicationSet", "metadata": {"name": "all"},
        "spec": {"generators": [{"list": {"elements": elements}}], "template": {"metadata": {"name": "{{name}}"}, "spec": spec}},
    });
    run.hub.create(&run.ours("applicationsets"), &set).await?;
    for number in 0..REPAIRS {
        let created = REPAIRS + count * (number + 1) / (REPAIRS + 1);
        run.applications.until("the generated Applications", |it| it.by_name.len() >= created).await?;
        results.add(format!("Repair, while a set generates {count}"), "ms", Unmoor, 1000.0 * run.repair(number).await?);
    }
    run.until_synced(REPAIRS + count).await
}

pub async fn strangers(stage: &mut Stage, results: &mut Results, count: usize, strangers: usize) -> anyhow::Result<()> {
    let (theirs, edge) = (Path::collection("v1", "configmaps", &stage.namespace().await?), stage.edge.api.clone());
    for strangers in [0, strangers] {
        each(
            (0..strangers).map(async |it| edge.create(&theirs, &json!({"metadata": {"name": format!("c{it}")}})).await),
        )
        .await?;
        let run = start(stage, count, 10, None).await?;
        cycle(stage, &run, results, count, &format!("{count} × 10, beside {strangers} strangers")).await?;
        run.end().await?;
    }
    empty(&edge, &theirs).await
}

pub async fn plan(stage: &mut Stage, results: &mut Results, count: usize) -> anyhow::Result<()> {
    let run = start(stage, count, 10, None).await?;
    run.sync_all().await?;
    let [local, pushed] = run.plan_one_file().await?;
    results.add(format!("Plan of one local file, {count} × 10"), "s", Unmoor, local);
    results.add(format!("Plan of one pushed file, {count} × 10"), "s", Unmoor, pushed);
    run.end().await
}

pub async fn settled(stage: &mut Stage, results: &mut Results, count: usize, period: Duration) -> anyhow::Result<()> {
    let mut run = start(stage, count, 10, None).await?;
    run.sync_all().await?;
    sleep(period / 40).await;
    let (before, cpu) = (stage.requests().await?, run.usage().cpu);
    sleep(period).await;
    results.add(
        format!("Settled, {count} × 10: CPU"),
        "% of a core",
        Unmoor,
        100.0 * (run.usage().cpu - cpu).div_duration_f64(period),
    );
    let [hub, edge] = stage.requests_since(&before).await?;
    results.add(format!("Settled, {count} × 10: writes"), "requests", Unmoor, hub.writes() + edge.writes());

    let before = stage.requests().await?;
    run.restart(stage).await?;
    sleep(period / 10).await;
    // It has been through them all once each is Synced at a commit that changes ten objects.
    run.commit_one_file().await?;
    let [_, edge] = stage.requests_since(&before).await?;
    results.add(format!("Restart, {count} × 10: applies"), "requests", Unmoor, edge.writes() - 10.0);
    run.end().await
}

/// Memory in each third of the time, as Applications come and go.
pub async fn churn(stage: &mut Stage, results: &mut Results, count: usize, period: Duration) -> anyhow::Result<()> {
    let run = start(stage, count, 10, None).await?;
    for third in ["first", "second", "last"] {
        let began = Instant::now();
        run.peak_bytes.set(0);
        while run.peak_bytes.get() == 0 || began.elapsed() < period / 3 {
            run.sync_all().await?;
            run.tear_down(0..count, 0).await?;
            sleep(period / 180).await;
        }
        results.add(format!("Churn: peak memory in the {third} third"), "MiB", Unmoor, mebibytes(run.peak_bytes.get()));
        let heap = mebibytes(run.usage().own_heap_bytes);
        results.add(format!("Churn: heap without NATS after the {third} third"), "MiB", Unmoor, heap);
    }
    run.end().await
}
