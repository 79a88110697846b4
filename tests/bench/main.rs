//! The benchmark. `docs/reference/performance.md` has its method.

#![allow(clippy::disallowed_methods, reason = "the benchmark acts as someone else, who may do anything")]

mod clusters;
mod commits;
mod contest;
mod fleet;
mod growth;
mod phases;
mod profile;
mod relay;
mod rename;
mod replicas;
mod report;
mod run;
mod stage;
mod wire;
mod writes;

use std::{path::PathBuf, time::Duration};

use clap::Parser;

use crate::{report::Results, run::Tool, stage::Stage};

/// Measures Unmoor, Argo CD and a bare client on the same control planes
#[derive(Parser)]
pub struct Options {
    /// The numbers of Applications
    #[arg(long, value_delimiter = ',', default_value = "200,1000")]
    sizes: Vec<usize>,
    /// How often each measurement is made
    #[arg(long, default_value_t = 3)]
    repeats: usize,
    #[arg(long, value_delimiter = ',', default_value = "unmoor,argo-cd,bare")]
    tools: Vec<Tool>,
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "contest,charts,same-chart,commit,burst,writes,size,distance,agent,dead,release,generated,strangers,plan,settled,fleet,churn"
    )]
    parts: Vec<Part>,
    /// Makes every part but the contest this many times smaller and shorter
    #[arg(long, default_value_t = 1)]
    shrink: usize,
    /// The numbers of simulated clusters for the fleet. Each gets 50 Applications
    #[arg(long, value_delimiter = ',', default_value = "20,1000")]
    clusters: Vec<usize>,
    /// Does not run each fleet with four replicas of each service, between its rest and its teardown
    #[arg(long)]
    no_replicas: bool,
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    churn: Duration,
    /// Where results.md and results.svg go
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    Contest,
    Charts,
    SameChart,
    Commit,
    Burst,
    Writes,
    Size,
    Distance,
    Agent,
    Dead,
    Release,
    Generated,
    Strangers,
    Plan,
    Settled,
    Fleet,
    Churn,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let (mut stage, mut results) = (Stage::start().await?, Results::default());
    for part in &options.parts {
        // These parts take too long to repeat.
        let repeats = if matches!(part, Part::Commit | Part::Generated | Part::Settled | Part::Fleet | Part::Churn) {
            1
        } else {
            options.repeats
        };
        for _ in 0..repeats {
            let (stage, results, scaled) = (&mut stage, &mut results, |count: usize| (count / options.shrink).max(2));
            match part {
                Part::Contest => contest::contest(stage, results, &options).await?,
                Part::Charts => contest::charts(stage, results, &options.tools, scaled(100)).await?,
                Part::SameChart => contest::same_chart(stage, results, &options.tools, scaled(100)).await?,
                Part::Commit => commits::to_object(stage, results, &options.tools, scaled(1000)).await?,
                Part::Burst => commits::burst(stage, results, scaled(200), scaled(30)).await?,
                Part::Writes => writes::writes(stage, results, scaled(2000)).await?,
                Part::Size => growth::size(stage, results, [scaled(500), scaled(5000)]).await?,
                Part::Distance => growth::distance(stage, results, scaled(200)).await?,
                Part::Agent => growth::agent(stage, results, scaled(200)).await?,
                Part::Dead => growth::dead_clusters(stage, results, scaled(200)).await?,
                Part::Release => growth::release(stage, results, scaled(200)).await?,
                Part::Generated => {
                    growth::generated(stage, results, scaled(5000)).await?;
                    *stage = Stage::start().await?;
                }
                Part::Strangers => growth::strangers(stage, results, scaled(200), scaled(50_000)).await?,
                Part::Plan => growth::plan(stage, results, scaled(1000)).await?,
                Part::Settled => {
                    growth::settled(stage, results, scaled(1000), Duration::from_secs(scaled(200) as u64)).await?
                }
                Part::Fleet => {
                    for clusters in &options.clusters {
                        let rest = Duration::from_secs(scaled(200) as u64);
                        fleet::fleet(stage, results, (clusters / options.shrink).max(1), rest, !options.no_replicas)
                            .await?;
                        results.write(&options.out)?;
                        // Deleting the bin's items one by one would take longer than the sync did.
                        *stage = Stage::start().await?;
                    }
                }
                Part::Churn => growth::churn(stage, results, scaled(50), options.churn).await?,
            }
            results.write(&options.out)?;
        }
    }
    println!("{}", results.table());
    Ok(())
}
