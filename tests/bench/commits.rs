//! What a commit costs in a repository that many Applications read.

use std::time::Duration;

use tokio::time::sleep;

use crate::{
    profile::Profile,
    report::Results,
    run::{Run, Tool, Workload},
    stage::Stage,
};

const REPEATS: usize = 3;

/// Times a one-file commit until its object has changed, with two ways to hear of the commit.
pub async fn to_object(stage: &mut Stage, results: &mut Results, tools: &[Tool], size: usize) -> anyhow::Result<()> {
    for tool in tools.iter().copied().filter(|it| *it != Tool::Bare) {
        let mut run =
            Run::start(stage, tool, Workload { applications: size, objects: 1, is_chart: false }, None).await?;
        run.sync_all().await?;
        for repeat in 1..=REPEATS {
            // The changed Application comes early, in the middle and late in the order in which the tools work.
            let changed = size * repeat / (REPEATS + 1);
            // Argo CD's webhook refreshes only the Applications whose `manifest-generate-paths` match. After a poll it
            // refreshes all. Unmoor does the same in both cases: it fetches, and is not told what has changed.
            for (news, refreshed) in [("by webhook", changed..changed + 1), ("by a poll", 0..size)] {
                sleep(Duration::from_millis(2 * size as u64)).await;
                let is_for_all = tool == Tool::Unmoor || refreshed.len() == size;
                let told = if tool == Tool::ArgoCd { refreshed } else { 0..1 };
                let title = format!("Commit to its object, {news}, {size} Applications");
                let profile = Profile::begin(stage, &run);
                let seconds = run.commit_to_object(changed, &format!("{news} {repeat}"), told).await?;
                profile.end(&run, &title, results);
                results.add(title, "s", tool, seconds);
                if is_for_all {
                    run.until_synced(size).await?;
                }
            }
        }
        run.end().await?;
    }
    Ok(())
}

/// Counts the writes to the hub for one commit in each second.
pub async fn burst(stage: &mut Stage, results: &mut Results, size: usize, commits: usize) -> anyhow::Result<()> {
    let workload = Workload { applications: size, objects: 1, is_chart: false };
    let mut run = Run::start(stage, Tool::Unmoor, workload, None).await?;
    run.sync_all().await?;
    let before = stage.requests().await?;
    for commit in 0..commits {
        run.commit_change(commit % size, &format!("commit {commit}"))?;
        run.refresh(0..1).await?;
        sleep(Duration::from_secs(1)).await;
    }
    run.until_synced(size).await?;
    let [hub, _] = stage.requests_since(&before).await?;
    // The benchmark's own annotations are not Unmoor's writes.
    let writes = hub.writes() - commits as f64;
    results.add(format!("Writes for {commits} commits to {size} Applications"), "requests", Tool::Unmoor, writes);
    run.end().await
}
