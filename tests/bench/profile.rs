//! Shows which program has spent the CPU time of a phase.

use std::time::Duration;

use crate::{
    report::{Results, rounded},
    run::Run,
    stage::Stage,
};

const PROGRAMS: [&str; 4] = ["The tool", "The hub", "The destination", "etcd"];

/// The CPU time of each of the [`PROGRAMS`].
type Times = [Duration; PROGRAMS.len()];

/// The measurement of one phase that is running.
pub struct Profile<'a> {
    stage: &'a Stage,
    before: Times,
}

fn times(stage: &Stage, run: &Run) -> Times {
    [run.usage(), stage.hub_plane.usage(), stage.edge_plane.usage(), stage.sandbox.etcd_usage()].map(|it| it.cpu)
}

impl<'a> Profile<'a> {
    pub fn begin(stage: &'a Stage, run: &Run) -> Self {
        Self { stage, before: times(stage, run) }
    }

    /// Adds the profile to `results`, and returns the tool's own CPU time in seconds.
    pub fn end(self, run: &Run, phase: &str, results: &mut Results) -> f64 {
        let after = times(self.stage, run);
        let spent: Times = std::array::from_fn(|index| after[index].saturating_sub(self.before[index]));
        eprintln!("  CPU time of {PROGRAMS:?}: {spent:?}");
        results.profiles.add(format!("{phase} | {}", run.tool.name()), spent);
        spent[0].as_secs_f64()
    }
}

/// The profiles of each phase and tool, in the order of their first run.
#[derive(Default)]
pub struct Profiles(Vec<(String, Vec<Times>)>);

impl Profiles {
    pub fn add_all(&mut self, other: Self) {
        for (title, runs) in other.0 {
            runs.into_iter().for_each(|spent| self.add(title.clone(), spent));
        }
    }

    fn add(&mut self, title: String, spent: Times) {
        match self.0.iter_mut().find(|(known, _)| *known == title) {
            Some((_, runs)) => runs.push(spent),
            None => self.0.push((title, vec![spent])),
        }
    }

    /// The table has means and not medians, because the kernel counts CPU time in steps of 10 ms.
    pub fn table(&self) -> String {
        let line = |(title, runs): &(String, Vec<Times>)| {
            let mean = |index: usize| runs.iter().map(|run: &Times| run[index]).sum::<Duration>() / runs.len() as u32;
            let cells = Vec::from_iter((0..PROGRAMS.len()).map(|index| rounded(mean(index).as_secs_f64())));
            format!("| {title} | {} |\n", cells.join(" | "))
        };
        let header =
            format!("| CPU time, s | Tool | {} |\n|{}\n", PROGRAMS.join(" | "), " --- |".repeat(2 + PROGRAMS.len()));
        header + &String::from_iter(self.0.iter().map(line))
    }
}
