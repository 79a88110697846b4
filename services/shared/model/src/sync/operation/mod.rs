//! A sync: when one begins, which wave is next, and what follows a failure.
//!
//! Its state is in the Inventory, so any pass can take it up where the last one stopped.

mod history;
pub mod hook;
pub mod hook_runs;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

use super::gate::Gate;
use crate::{
    ObjectKey, Problem, Reason,
    api::{
        Application, EntryIntent, Failure, Hook, InventorySpec, Operation, OperationStatus, Phase, Progress, Role,
        SyncPolicy, SyncRequest, Time, Wave, stored_second,
    },
    base::ids::digest,
    inventory::Change,
    render::manifest::Render,
};

/// What a pass has found.
pub struct SyncTrigger<'a> {
    pub application: &'a Application,
    pub request: Option<&'a SyncRequest>,
    pub revision: &'a str,
    pub inputs: &'a str,
    /// Git has changed an object, or dropped one that may be pruned.
    pub has_news: bool,
    /// A manifest differs from the one applied, and can be applied now.
    pub has_applies: bool,
    pub now: Timestamp,
}

/// As it is stored, so that what is read back equals what was written.
fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

impl InventorySpec {
    /// The sync that this pass works on or reports. Without one, it may only repair.
    pub fn operation_on(&self, trigger: &SyncTrigger) -> Option<Operation> {
        let (spec, last) = (&trigger.application.spec, self.operation.as_ref());
        let same = last.filter(|it| it.inputs == trigger.inputs);
        let begin = || Operation {
            number: last.map_or(1, |it| it.number.wrapping_add(1)),
            since: Some(whole_seconds(trigger.now)),
            generation: trigger.application.metadata.generation,
            revision: trigger.revision.to_owned(),
            inputs: trigger.inputs.to_owned(),
            request: trigger.request.cloned(),
            interrupts: last.is_some_and(|it| !it.leaves_nothing()),
            ..Operation::default()
        };
        let mut operation = match (trigger.request, spec.sync_policy.automation()) {
            _ if !Gate::of(trigger.application).is_open() => return None,
            (Some(request), _) => same.filter(|it| it.request.as_ref() == Some(request)).cloned().unwrap_or_else(begin),
            (None, None) => return same.filter(|it| it.progress == Progress::Failed).cloned(),
            (None, Some(_)) => match same.filter(|it| !it.is_partial()) {
                // The cluster's APIs or a remote base have changed what the same inputs give.
                Some(same) if same.progress == Progress::Succeeded && trigger.has_applies => begin(),
                Some(same) => same.clone(),
                // As in Argo CD, a change to hooks alone runs none.
                None if !trigger.has_news && last.is_some_and(Operation::leaves_nothing) => return None,
                None => begin(),
            },
        };
        if operation.retry_in(trigger.now) == Some(Duration::ZERO) {
            (operation.progress, operation.retries) = (Progress::Running, operation.retries.saturating_add(1));
            (operation.finished, operation.hooks, operation.failure) = Default::default();
        }
        Some(operation)
    }

    /// The revision that a person's sync keeps to while it is under way. Automation always takes the newest.
    pub fn pinned_revision(&self, application: &Application, request: &SyncRequest) -> Option<&str> {
        let (operation, policy) = (self.operation.as_ref()?, &application.spec.sync_policy);
        let refreshes = operation.progress == Progress::Retrying && policy.retry.as_ref().is_some_and(|it| it.refresh);
        let is_its_own =
            operation.request.as_ref() == Some(request) && operation.generation == application.metadata.generation;
        (is_its_own && !refreshes && policy.automation().is_none()).then_some(&operation.revision)
    }

    /// A Job that its TTL has removed counts as done. For a person's new sync, this forgets that such Jobs were applied.
    pub fn reopen_expiring_jobs(&mut self, render: &Render, request: Option<&SyncRequest>) {
        let is_new = self.operation.as_ref().is_none_or(|last| last.request.as_ref() != request);
        let runs_again = |key: &ObjectKey| is_new && request.is_some_and(|request| request.covers(key));
        for manifest in render.manifests.iter().filter(|manifest| runs_again(&manifest.key) && manifest.expires()) {
            self.entries.iter_mut().filter(|entry| entry.key == manifest.key).for_each(|entry| entry.checksum.clear());
        }
    }

    /// When an attempt is over: condemns the hooks whose policy says so, and those that no later sync would replace.
    pub fn mark_hooks_for_deletion(&mut self, operation: &Operation, render: &Render) {
        for entry in self.entries.iter_mut().filter(|entry| entry.role == Role::SyncHook) {
            let result = operation.hooks.iter().rfind(|it| it.key == entry.key);
            let is_named = render.hooks.iter().any(|hook| hook.key == entry.key) || render.skipped.contains(&entry.key);
            if result.map_or(!is_named && !operation.owns_run(&entry.checksum), |it| it.is_spent) {
                entry.intent = Some(EntryIntent::Spent);
            }
        }
    }
}

impl Operation {
    /// Whether it is of chosen objects only. Such a sync runs no hooks, and is not remembered.
    pub fn is_partial(&self) -> bool {
        self.request.as_ref().is_some_and(|request| !request.objects.is_empty())
    }

    fn leaves_nothing(&self) -> bool {
        self.progress == Progress::Succeeded && !(self.is_partial() && self.interrupts)
    }

    /// Names one phase of this attempt.
    pub fn run(&self, phase: Phase) -> String {
        let since = stored_second(self.since.as_ref());
        digest(&[&format!("{} {since} {} {}", self.number, self.retries, phase), &self.inputs], 4)
    }

    pub fn owns_run(&self, run: &str) -> bool {
        [Phase::PreSync, Phase::Sync, Phase::PostSync, Phase::SyncFail].into_iter().any(|phase| self.run(phase) == run)
    }

    pub fn hooks_of<'a>(&self, render: &'a Render) -> impl Iterator<Item = &'a Hook> + use<'a> {
        let is_partial = self.is_partial();
        render.sync_hooks().filter(move |_| !is_partial)
    }

    /// The first wave after `finished`, unless none of those has anything to do.
    pub fn wave_after(&self, finished: Option<Wave>, render: &Render, due: &[Change]) -> Option<Wave> {
        let hooks = self.hooks_of(render).filter(|it| it.phase != Phase::SyncFail).map(Hook::in_wave);
        let unserved = render.unserved.iter().filter(|_| !self.is_partial()).map(|(wave, _)| *wave);
        let changes = due.iter().filter(|it| !it.manifest.key.is_container()).map(|it| it.manifest.wave);
        let is_ahead = |wave: &Wave| Some(*wave) > finished;
        let work = hooks.chain(unserved).chain(changes).filter(is_ahead).min()?;
        let awaited =
            render.manifests.iter().filter(|it| !self.is_partial() && it.is_awaited && !it.key.is_container());
        awaited.map(|it| it.wave).filter(is_ahead).chain([work]).min()
    }

    pub fn fail(&mut self, problem: &Problem) {
        let message = crate::base::text::clipped(&problem.message, 2048);
        self.failure = Some(Failure { reason: problem.reason.to_string(), message, retry_at: None });
        self.progress = Progress::Failing;
    }

    /// After its SyncFail hooks, a failed attempt is the last or waits for the next.
    pub fn conclude(&mut self, policy: &SyncPolicy, has_hooks: bool, now: Timestamp) {
        // Rounded up, since it is stored in whole seconds.
        let at = policy.pause_before(self.retries, has_hooks).map(|pause| {
            whole_seconds(
                now.saturating_add(pause.saturating_add(Duration::from_millis(999))).unwrap_or(Timestamp::MAX),
            )
        });
        self.progress = if at.is_some() { Progress::Retrying } else { Progress::Failed };
        self.failure.get_or_insert_default().retry_at = at;
    }

    pub fn retry_in(&self, now: Timestamp) -> Option<Duration> {
        let at = self.failure.as_ref()?.retry_at.as_ref()?;
        Some(at.0.duration_since(now).try_into().unwrap_or(Duration::ZERO))
    }

    /// Why it has failed, if it has, and what comes next.
    pub fn problem(&self, inventory: &InventorySpec) -> Option<Problem> {
        let (Failure { reason, message, retry_at }, name) = (self.failure.as_ref()?, &inventory.application);
        let reason = Reason::parse(reason).unwrap_or(Reason::ApplyFailed);
        Some(match retry_at {
            _ if self.progress == Progress::Failing => reason.because(format!("{message}; its SyncFail hooks run")),
            Some(at) => reason.because(format!("{message}; retry {} is at {}", self.retries + 1, at.0)),
            None => Reason::SyncFailed.because(format!(
                "{message}; after {}, it waits for a change or for `unmoor app sync {} -n {}`",
                crate::base::text::counted(self.retries as usize + 1, "attempt"),
                name.name,
                name.namespace
            )),
        })
    }

    /// `None` once it has succeeded. A request waits through the retries only if the spec asks for them.
    pub fn status(&self, policy: &SyncPolicy) -> Option<OperationStatus> {
        let is_awaited = match self.progress {
            Progress::Succeeded => return None,
            Progress::Running | Progress::Failing => true,
            Progress::Retrying => policy.retry.is_some(),
            Progress::Failed => false,
        };
        let request = self.request.as_ref().filter(|_| is_awaited).map(|it| it.id.clone()).unwrap_or_default();
        Some(OperationStatus { phase: self.progress, revision: self.revision.clone(), request })
    }
}
