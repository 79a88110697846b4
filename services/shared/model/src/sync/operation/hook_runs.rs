//! Plans the hooks of one wave, which run together, and combines their results.

use std::collections::BTreeMap;

use serde_json::Value;

use super::hook::{HookState, HookStep};
use crate::{
    ObjectKey, Problem, Reason,
    api::{Entry, Hook, Operation, Wave},
    base::text::some_of,
    inventory::Change,
    object::{health::HealthCheck, metadata::Observed},
    render::manifest::{Manifest, Render},
    sync::ownership::OwnershipContext,
};

/// One hook, with the object and the state of its current run.
pub struct HookRun<'a> {
    pub hook: &'a Hook,
    pub instance: Manifest,
    pub state: HookState,
}

impl<'a> HookRun<'a> {
    pub fn new(hook: &'a Hook, run: &str) -> Self {
        Self { hook, instance: hook.instance(run), state: HookState::Pending("it has not been created".into()) }
    }

    pub fn is_pending(&self) -> bool {
        matches!(self.state, HookState::Pending(_))
    }
}

/// Succeeds if all `runs` have succeeded. Otherwise the error lists the failed runs or, if none has failed, the pending
/// runs with the reason `under_way`.
pub fn hooks_outcome(runs: &[HookRun], under_way: Reason) -> Result<(), Problem> {
    let named = |run: &HookRun| format!("the {} hook {}", run.hook.phase, run.instance.key);
    let (mut failed, mut pending) = (Vec::new(), Vec::new());
    for run in runs {
        match &run.state {
            HookState::Failed(why) => failed.push(format!("{} has failed: {why}", named(run))),
            HookState::Pending(why) => pending.push(format!("{}: {why}", named(run))),
            HookState::Succeeded => {}
        }
    }
    match (failed.is_empty(), pending.is_empty()) {
        (true, true) => Ok(()),
        (true, false) => Err(under_way.because(format!("waiting for {}", some_of(pending, "; ")))),
        (false, _) => Err(Reason::HookFailed.because(some_of(failed, "; "))),
    }
}

impl Operation {
    /// The hooks of this wave that have not ended in this attempt.
    pub fn hooks_to_run<'a>(&self, render: &'a Render, wave: Wave) -> Vec<HookRun<'a>> {
        let runs = self
            .hooks_of(render)
            .filter(|hook| hook.in_wave() == wave)
            .map(|hook| HookRun::new(hook, &self.run(hook.phase)));
        let has_ended = |run: &HookRun| {
            self.hooks.iter().any(|ended| ended.key == run.instance.key && ended.phase == run.hook.phase)
        };
        runs.filter(|run| !has_ended(run)).collect()
    }
}

/// The next writes for the hooks of a wave.
pub struct HookRound<'a> {
    /// The entries to store in the Inventory. An entry with an intent is for an earlier run's object, which must be
    /// deleted first.
    pub entries: Vec<Entry>,
    /// The hooks to apply. A hook may need the other hooks of its wave, so this is empty while any of them is still
    /// being replaced.
    pub changes: Vec<Change<'a>>,
}

impl<'a> HookRound<'a> {
    /// Updates the state of each pending run. `found` must have a live read of each such run's object.
    pub fn plan(
        runs: &'a mut [HookRun<'_>],
        found: &BTreeMap<ObjectKey, Observed<Value>>,
        context: &OwnershipContext,
        check: &dyn HealthCheck,
    ) -> Self {
        let mut round = Self { entries: Vec::new(), changes: Vec::new() };
        for HookRun { hook, instance, state } in runs.iter_mut().filter(|run| run.is_pending()) {
            match hook.step(instance, &found[&instance.key], context, check) {
                HookStep::Report(now, entry) => {
                    *state = now;
                    round.entries.extend(entry);
                }
                HookStep::DeleteEarlierRun(entry) => {
                    *state = HookState::Pending("the object from an earlier run is being deleted".into());
                    round.entries.push(entry);
                }
                HookStep::Apply(difference) => {
                    round.changes.push(Change { manifest: instance, difference, is_drift: false })
                }
            }
        }
        if round.deletes_earlier_runs() {
            round.changes.clear();
        }
        round
    }

    /// Whether objects of earlier runs must be deleted before the hooks can be applied.
    pub fn deletes_earlier_runs(&self) -> bool {
        self.entries.iter().any(|entry| entry.intent.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::{HookState::*, *};

    #[test]
    fn one_failed_hook_fails_the_wave_whatever_the_others_do() {
        let hook = Hook::default();
        for (states, expected) in [
            ([Succeeded, Succeeded], None),
            ([Succeeded, Pending("".into())], Some(Reason::Syncing)),
            ([Pending("".into()), Failed("".into())], Some(Reason::HookFailed)),
        ] {
            let runs = states.map(|state| HookRun { state, ..HookRun::new(&hook, "run") });
            assert_eq!(hooks_outcome(&runs, Reason::Syncing).err().map(|problem| problem.reason), expected);
        }
    }
}
