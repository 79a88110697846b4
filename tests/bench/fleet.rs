//! A large fleet: 50 Applications of one object on each of many simulated clusters.

use std::{ops::Range, time::Duration};

use anyhow::{Context, ensure};
use serde_json::json;
use tokio::time::{Instant, sleep};
use unmoor_kube::{Patch, Path, View};
use unmoor_model::{api::REFRESH_ANNOTATION, object::marks::INSTALLATION_LABEL};

use crate::{
    profile::Profile,
    relay::Relay,
    replicas::replicas,
    report::{Results, mebibytes},
    run::{
        RELEASED, Run,
        Tool::{Bare, Unmoor},
        Workload, config_map,
    },
    stage::{Roll, Stage, delete, each},
};

const PER_CLUSTER: usize = 50;
const REPAIRS: usize = 5;
const MAX_RELEASES: usize = 3;

struct Fleet<'a> {
    stage: &'a Stage,
    run: Run,
    /// The objects on the first cluster, with their UIDs.
    repaired: Roll,
}

fn namespace_of(run: &Run, cluster: usize) -> String {
    format!("{}-c{cluster}", run.namespace)
}

/// Each cluster with each directory, in the order in which one ApplicationSet after another would generate them.
fn placements(clusters: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    (0..PER_CLUSTER).flat_map(move |directory| clusters.clone().map(move |cluster| (cluster, directory)))
}

impl Fleet<'_> {
    fn objects_on(&self, cluster: usize) -> Path {
        Path::collection("v1", "configmaps", &namespace_of(&self.run, cluster))
    }

    async fn create(&self, clusters: Range<usize>) -> anyhow::Result<()> {
        each(placements(clusters).map(async |(cluster, it)| {
            let (name, destination) = (format!("app{it}-c{cluster}"), namespace_of(&self.run, cluster));
            self.run.create_in(&name, &format!("app{it}"), &format!("c{cluster}"), &destination).await
        }))
        .await
    }

    async fn count_objects(&self) -> anyhow::Result<usize> {
        let everywhere = Path::collection("v1", "configmaps", "");
        let all = self.stage.edge.api.list(&everywhere, INSTALLATION_LABEL, View::Metadata).await?;
        let prefix = format!("{}-c", self.run.namespace);
        Ok(all
            .iter()
            .filter(|it| it["metadata"]["namespace"].as_str().is_some_and(|it| it.starts_with(&prefix)))
            .count())
    }

    /// Times the requests of a repair for an object that is not Unmoor's, to show how slow the API servers are now.
    async fn bare_repair(&self) -> anyhow::Result<f64> {
        let (edge, path) = (&self.stage.edge, self.objects_on(0).join("bare"));
        let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "bare"}});
        let created = edge.api.patch(&path, Patch::Apply, &object).await?;
        object["data"] = json!({"uid": created["metadata"]["uid"]});
        let record = Path::collection("v1", "configmaps", &self.run.namespace).join("bare");

        let began = Instant::now();
        delete(&edge.api, path.clone()).await?;
        edge.identity().await?;
        edge.api.get(&path, View::Whole).await?;
        self.run.hub.patch(&record, Patch::Apply, &object).await?;
        edge.api.patch(&path, Patch::Apply, &object).await?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// Times some repairs, and then the deletion of each of `clusters`.
    async fn disturb(&self, clusters: Range<usize>, results: &mut Results, setting: &str) -> anyhow::Result<()> {
        let profile = Profile::begin(self.stage, &self.run);
        for name in (0..REPAIRS).map(|it| format!("app{it}-0")) {
            let (before, began) = (self.repaired.word(&name), Instant::now());
            delete(&self.stage.edge.api, self.objects_on(0).join(&name)).await?;
            let at = self.repaired.until_renewed(&name, before).await?;
            results.add(format!("Repair, {setting}"), "ms", Unmoor, 1000.0 * (at - began).as_secs_f64());
            results.add(format!("Repair, {setting}"), "ms", Bare, 1000.0 * self.bare_repair().await?);
        }
        profile.end(&self.run, &format!("{REPAIRS} repairs and as many bare ones, {setting}"), results);

        for cluster in clusters {
            self.release(cluster, results, setting).await?;
        }
        Ok(())
    }

    async fn release(&self, cluster: usize, results: &mut Results, setting: &str) -> anyhow::Result<()> {
        // Two deletions that follow each other at once would share one pause of the syncs.
        sleep(Duration::from_millis(500)).await;
        let (profile, title) = (Profile::begin(self.stage, &self.run), format!("Release of {PER_CLUSTER}, {setting}"));
        let (before, began) = (self.run.applications.count(RELEASED), Instant::now());
        delete(&self.run.hub, self.run.ours("clusters").join(&format!("c{cluster}"))).await?;
        let at = self.run.applications.until("the release", |it| it.count(RELEASED) >= before + PER_CLUSTER).await?;
        profile.end(&self.run, &title, results);
        results.add(title, "ms", Unmoor, 1000.0 * (at - began).as_secs_f64());
        Ok(())
    }

    /// Replaces the object of one directory with another, so that each cluster has one apply and one prune.
    async fn commit_replacement(&mut self) -> anyhow::Result<()> {
        let directory = format!("app{}", PER_CLUSTER - 1);
        self.run.git.write(&format!("{directory}/all.yaml"), config_map(&directory, 1, "second").to_string())?;
        self.run.commit = self.run.git.commit()?;
        let refresh = json!({"metadata": {"annotations": {REFRESH_ANNOTATION: self.run.commit}}});
        self.run.hub.patch(&self.run.application_path().join("app0-c0"), Patch::Merge, &refresh).await?;
        Ok(())
    }

    /// Reports what `phase` costs, in which Unmoor works on `count` Applications. The benchmark itself sends the hub
    /// `own_requests`.
    async fn measure(
        &self,
        phase: impl Future<Output = anyhow::Result<()>>,
        results: &mut Results,
        title: &str,
        count: usize,
        own_requests: usize,
    ) -> anyhow::Result<()> {
        let (requests, profile) = (self.stage.requests().await?, Profile::begin(self.stage, &self.run));
        results.add(title.to_owned(), "s", Unmoor, self.run.timed(phase).await?);
        profile.end(&self.run, title, results);
        let [hub, _] = self.stage.requests_since(&requests).await?;
        let each = (hub.total() - own_requests as f64) / count as f64;
        results.add(format!("{title}: hub requests"), "an Application", Unmoor, each);
        results.add(format!("{title}: peak memory"), "MiB", Unmoor, mebibytes(self.run.peak_bytes.take()));
        Ok(())
    }

    async fn rest(&self, period: Duration, relays: &[Relay], results: &mut Results, size: &str) -> anyhow::Result<()> {
        sleep(period / 10).await;
        let (requests, cpu) = (self.stage.requests().await?, self.run.usage().cpu);
        sleep(period).await;
        let (usage, [hub, _]) = (self.run.usage(), self.stage.requests_since(&requests).await?);
        let connections = relays.iter().map(Relay::open_connections).max().context("there are no clusters")?;
        for (what, unit, value) in [
            ("CPU", "% of a core", 100.0 * (usage.cpu - cpu).div_duration_f64(period)),
            ("memory", "MiB", mebibytes(usage.proportional_bytes)),
            ("writes to the hub", "requests", hub.writes()),
            ("most connections to one cluster", "connections", connections as f64),
        ] {
            results.add(format!("At rest, {size}: {what}"), unit, Unmoor, value);
        }
        Ok(())
    }
}

async fn register(stage: &Stage, run: &Run, clusters: usize) -> anyhow::Result<Vec<Relay>> {
    run.unregister_edge().await?;
    let ([_, before], mut relays) = (stage.requests().await?, Vec::new());
    for cluster in 0..clusters {
        relays.push(run.simulate(&format!("c{cluster}"), &namespace_of(run, cluster), None).await?);
    }
    // Unmoor scans each new cluster once, for objects that are in no Inventory. That is no part of any phase.
    let scanned = async || {
        sleep(Duration::from_secs(1)).await;
        let [_, now] = stage.requests().await?;
        now.since(&before)
            .0
            .get("LIST configmaps")
            .filter(|scans| **scans >= clusters as f64)
            .map(drop)
            .context("not yet")
    };
    unmoor_sandbox::until("the scans of the clusters", Duration::from_mins(15), scanned).await?;
    Ok(relays)
}

/// Leaves its resources on the control planes, so the caller must replace those.
pub async fn fleet(
    stage: &mut Stage,
    results: &mut Results,
    clusters: usize,
    rest: Duration,
    with_replicas: bool,
) -> anyhow::Result<()> {
    let run =
        Run::start(stage, Unmoor, Workload { applications: PER_CLUSTER, objects: 1, is_chart: false }, None).await?;
    // The spare clusters are synced first, and are not part of the timed fleet. The first has the objects to repair.
    // Half of the others are deleted at rest, and half during the sync of the fleet.
    // A small fleet has only one of each, because more would add noticeably to the time of its sync.
    let releases = (clusters / 100).clamp(1, MAX_RELEASES);
    let spare = 1 + 2 * releases;
    let relays = register(stage, &run, spare + clusters).await?;
    let uid = |it: &serde_json::Value| it["metadata"]["uid"].to_string();
    let repaired = Roll::new(&stage.edge, ("", "ConfigMap"), &namespace_of(&run, 0), uid).await?;
    let (mut fleet, timed, count) = (Fleet { stage, run, repaired }, spare..spare + clusters, PER_CLUSTER * clusters);
    let (run, size) = (&fleet.run, format!("{count} on {clusters} clusters"));
    fleet.create(0..spare).await?;
    run.until_synced(spare * PER_CLUSTER).await?;
    sleep(rest / 10).await;
    fleet.disturb(1..1 + releases, results, &format!("before the sync of {size}")).await?;

    let mut meanwhile = Results::default();
    let sync = async {
        let disturb = async {
            run.until_synced((spare - releases) * PER_CLUSTER + count / 4).await?;
            fleet.disturb(1 + releases..spare, &mut meanwhile, &format!("during the sync of {size}")).await
        };
        tokio::try_join!(fleet.create(timed.clone()), disturb)?;
        run.until_synced(PER_CLUSTER + count).await
    };
    fleet.measure(sync, results, &format!("Sync: {size}"), count, count).await?;
    results.add_all(meanwhile);
    ensure!(fleet.count_objects().await? == spare * PER_CLUSTER + count, "some objects are missing");
    fleet.rest(rest, &relays, results, &size).await?;
    let seconds = run.command(&["cluster", "remove", "c0", "--dry-run"], "app49-c0").await?;
    results.add(format!("Preview of a Cluster's removal: {size}"), "s", Unmoor, seconds);

    fleet.commit_replacement().await?;
    let prune = fleet.run.until_synced(PER_CLUSTER + count);
    fleet.measure(prune, results, &format!("Prune on every cluster: {size}"), count, 0).await?;
    ensure!(fleet.count_objects().await? == spare * PER_CLUSTER + count, "some objects were not replaced");

    if with_replicas {
        fleet.run.stop();
        replicas(fleet.stage, results, &fleet.run.namespace, &size, rest / 2).await?;
        fleet.run.restart(fleet.stage).await?;
        sleep(rest / 2).await;
        let memory = mebibytes(fleet.run.usage().proportional_bytes);
        results.add(format!("Memory after a restart: {size}"), "MiB", Unmoor, memory);
    }

    let run = &fleet.run;
    let teardown = async {
        let path = |(cluster, it)| run.ours("applications").join(&format!("app{it}-c{cluster}"));
        each(placements(timed).map(|it| delete(&run.hub, path(it)))).await?;
        run.applications.until("the teardown", |it| it.by_name.len() <= spare * PER_CLUSTER).await.map(drop)
    };
    fleet.measure(teardown, results, &format!("Teardown: {size}"), count, count).await?;
    // An Application that reaches its deadline goes before its objects do, and the pruner deletes those later.
    let left = fleet.count_objects().await?.saturating_sub(spare * PER_CLUSTER);
    results.add(format!("Objects left after the teardown: {size}"), "objects", Unmoor, left as f64);
    let are_gone = async || {
        sleep(Duration::from_secs(1)).await;
        ensure!(fleet.count_objects().await? == spare * PER_CLUSTER, "some are left");
        Ok(())
    };
    unmoor_sandbox::until("the last objects to go", Duration::from_mins(5), are_gone).await
}
