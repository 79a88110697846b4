//! The measurements in which Unmoor is compared with Argo CD and a bare client.

use std::time::Duration;

use anyhow::ensure;
use tokio::time::sleep;
use unmoor_kube::{Path, View};
use unmoor_model::base::json::text;

use crate::{
    Options,
    profile::Profile,
    report::Results,
    run::{Run, Tool, Workload, empty},
    stage::{Requests, Stage, each},
};

const OBJECTS: usize = 10;
const REPAIRS: usize = 5;

pub async fn contest(stage: &mut Stage, results: &mut Results, options: &Options) -> anyhow::Result<()> {
    for size in &options.sizes {
        for tool in &options.tools {
            one(stage, results, *tool, *size).await?;
        }
    }
    Ok(())
}

async fn one(stage: &mut Stage, results: &mut Results, tool: Tool, size: usize) -> anyhow::Result<()> {
    let mut run =
        Run::start(stage, tool, Workload { applications: size, objects: OBJECTS, is_chart: false }, None).await?;
    let (half, titled) = (size / 2, |what: &str| format!("{what}, {size} Applications"));

    let (requests, profile) = (stage.requests().await?, Profile::begin(stage, &run));
    results.add(titled("First sync"), "s", tool, run.sync_all().await?);
    let cpu = profile.end(&run, &titled("First sync"), results);
    if tool != Tool::Bare {
        results.add(titled("CPU time for the first sync"), "s", tool, cpu);
    }
    count_requests(stage, results, tool, requests, size, |whose| titled(&format!("First sync: {whose}"))).await?;

    sleep(Duration::from_secs(3)).await;
    let profile = Profile::begin(stage, &run);
    for number in size.saturating_sub(REPAIRS)..size {
        results.add(titled("Repair of one object"), "ms", tool, 1000.0 * run.repair(number).await?);
        sleep(Duration::from_millis(300)).await;
    }
    profile.end(&run, &titled(&format!("{REPAIRS} repairs")), results);
    if tool != Tool::Bare {
        results.add(titled("One-file commit"), "s", tool, run.commit_one_file().await?);
    }

    let (requests, profile) = (stage.requests().await?, Profile::begin(stage, &run));
    results.add(titled("Deletion of half"), "s", tool, run.tear_down(0..half, size - half).await?);
    profile.end(&run, &titled("Deletion of half"), results);
    count_requests(stage, results, tool, requests, half, |whose| titled(&format!("Deletion: {whose}"))).await?;

    // Argo CD notices a cluster's removal only at its next resync, minutes later.
    if tool != Tool::ArgoCd {
        if tool == Tool::Bare {
            run.create_all(half..size, "edge").await?;
        }
        run.cut_off(stage).await?;
        run.strand(half..size).await?;
        let profile = Profile::begin(stage, &run);
        let [first, last] = run.release(half..size, "edge").await?;
        profile.end(&run, &titled("Release of the other half"), results);
        results.add(titled("Release of the other half: the first"), "ms", tool, 1000.0 * first);
        results.add(titled("Release of the other half: the last"), "ms", tool, 1000.0 * last);
    }
    if tool != Tool::Bare {
        results.add(titled("Peak memory"), "MiB", tool, (run.peak_bytes.get() >> 20) as f64);
    }
    run.end().await
}

/// Reports the requests since `before`, for each of `applications` and for each of their objects.
async fn count_requests(
    stage: &Stage,
    results: &mut Results,
    tool: Tool,
    before: [Requests; 2],
    applications: usize,
    titled: impl Fn(&str) -> String,
) -> anyhow::Result<()> {
    let [hub, edge] = stage.requests_since(&before).await?.map(|requests| requests.total() / applications as f64);
    if tool != Tool::Bare {
        // The benchmark's own request for each Application is not the tool's.
        results.add(titled("hub requests"), "an Application", tool, hub - 1.0);
    }
    results.add(titled("target requests"), "an object", tool, edge / OBJECTS as f64);
    Ok(())
}

/// Reports the time, the CPU time and the profile of `sync`, which returns its time.
async fn report_sync(
    stage: &Stage,
    run: &Run,
    results: &mut Results,
    setting: &str,
    sync: impl Future<Output = anyhow::Result<f64>>,
) -> anyhow::Result<()> {
    let (profile, title) = (Profile::begin(stage, run), format!("First sync, {setting}"));
    results.add(title.clone(), "s", run.tool, sync.await?);
    let cpu = profile.end(run, &title, results);
    results.add(format!("CPU time, {setting}"), "s", run.tool, cpu);
    Ok(())
}

pub async fn charts(stage: &mut Stage, results: &mut Results, tools: &[Tool], size: usize) -> anyhow::Result<()> {
    for tool in tools.iter().copied().filter(|it| *it != Tool::Bare) {
        let workload = Workload { applications: size, objects: OBJECTS, is_chart: true };
        let run = Run::start(stage, tool, workload, None).await?;
        report_sync(stage, &run, results, &format!("{size} of one chart with their own values"), run.sync_all())
            .await?;
        run.end().await?;
    }
    Ok(())
}

/// One chart with the same values, in the same namespace of many simulated clusters.
pub async fn same_chart(stage: &mut Stage, results: &mut Results, tools: &[Tool], size: usize) -> anyhow::Result<()> {
    for tool in tools.iter().copied().filter(|it| *it != Tool::Bare) {
        let run = Run::start(stage, tool, Workload { applications: 1, objects: OBJECTS, is_chart: true }, None).await?;
        run.unregister_edge().await?;
        let (alias, mut relays) = (format!("{}-alias", run.namespace), Vec::new());
        let namespaces = Vec::from_iter((0..size).map(|cluster| format!("{}-c{cluster:04}", run.namespace)));
        for namespace in &namespaces {
            relays.push(run.simulate(namespace, namespace, Some(&alias)).await?);
        }
        let sync = async {
            // The name must not contain that of the namespace, which the relay would replace in the objects' marks.
            let create = async |it: usize| run.create_in(&format!("app{it}"), "app", &namespaces[it], &alias).await;
            each((0..size).map(create)).await?;
            run.until_synced(size).await
        };
        report_sync(stage, &run, results, &format!("one chart on {size} clusters"), run.timed(sync)).await?;
        run.end().await?;
        for namespace in &namespaces {
            let objects = Path::collection("v1", "configmaps", namespace);
            let found = stage.edge.api.list(&objects, "", View::Metadata).await?;
            let count = found.iter().filter(|it| text(&it["metadata"]["name"]).starts_with("app")).count();
            ensure!(count == OBJECTS, "{namespace} has {count} objects");
            empty(&stage.edge.api, &objects).await?;
        }
    }
    Ok(())
}
