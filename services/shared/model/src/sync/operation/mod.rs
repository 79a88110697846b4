//! Decides when a sync begins, which wave is next, and what follows a failure.
//!
//! The state of a sync is stored in the Inventory, so any reconcile can continue where the last one stopped.

mod history;
pub mod hook;
pub mod hook_runs;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    ObjectKey, Problem, Reason,
    api::{
        Application, EntryIntent, Failure, Hook, InventorySpec, Operation, OperationStatus, Phase, Progress, Role,
        SyncPolicy, SyncRequest, Wave, stored_second, whole_seconds,
    },
    base::ids::digest,
    inventory::Change,
    render::manifest::Render,
};

/// The facts that decide whether a reconcile begins a new sync.
pub struct SyncTrigger<'a> {
    pub application: &'a Application,
    pub request: Option<&'a SyncRequest>,
    pub revision: &'a str,
    pub inputs: &'a str,
    /// Whether an object was changed in Git, or was removed from Git and may be pruned.
    pub has_news: bool,
    /// Whether a manifest differs from the one that was last applied, and can be applied now.
    pub has_applies: bool,
    pub now: Timestamp,
}

impl InventorySpec {
    /// The sync that this reconcile works on or reports. With `None`, the reconcile may only repair drift.
    pub fn operation_on(&self, trigger: &SyncTrigger) -> Option<Operation> {
        let (spec, last) = (&trigger.application.spec, self.operation.as_ref());
        let same = last.filter(|last| last.inputs == trigger.inputs);
        let begin = || Operation {
            number: last.map_or(1, |last| last.number.wrapping_add(1)),
            since: Some(whole_seconds(trigger.now)),
            generation: trigger.application.metadata.generation,
            revision: trigger.revision.to_owned(),
            inputs: trigger.inputs.to_owned(),
            request: trigger.request.cloned().map(Box::new),
            interrupts: last.is_some_and(|last| !last.leaves_nothing()),
            ..Operation::default()
        };
        let mut operation = match (trigger.request, spec.sync_policy.automation()) {
            (Some(request), _) => {
                same.filter(|it| it.request.as_deref() == Some(request)).cloned().unwrap_or_else(begin)
            }
            (None, None) => return same.filter(|it| it.progress == Progress::Failed).cloned(),
            (None, Some(_)) => match same.filter(|it| !it.is_partial()) {
                // The same inputs now render differently, because the cluster's APIs or a remote base have changed.
                Some(same) if same.progress == Progress::Succeeded && trigger.has_applies => begin(),
                Some(same) => same.clone(),
                // As in Argo CD, a commit that changes only hooks does not start a sync.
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

    /// The revision that a manual sync stays on until it ends. An automated sync always uses the newest revision.
    pub fn pinned_revision(&self, application: &Application, request: &SyncRequest) -> Option<&str> {
        let (operation, policy) = (self.operation.as_ref()?, &application.spec.sync_policy);
        let refreshes = operation.progress == Progress::Retrying && policy.retry.as_ref().is_some_and(|it| it.refresh);
        let is_its_own =
            operation.request.as_deref() == Some(request) && operation.generation == application.metadata.generation;
        (is_its_own && !refreshes && policy.automation().is_none()).then_some(&operation.revision)
    }

    /// Makes a newly requested sync run Jobs with a TTL again, by clearing their checksums. Otherwise a Job that
    /// Kubernetes deleted after its TTL counts as done.
    pub fn reopen_expiring_jobs(&mut self, render: &Render, request: Option<&SyncRequest>) {
        let is_new = self.operation.as_ref().is_none_or(|last| last.request.as_deref() != request);
        let runs_again = |key: &ObjectKey| is_new && request.is_some_and(|request| request.covers(key));
        for manifest in render.manifests.iter().filter(|manifest| runs_again(&manifest.key) && manifest.expires()) {
            self.entries.iter_mut().filter(|entry| entry.key == manifest.key).for_each(|entry| entry.checksum.clear());
        }
    }

    /// Ends the sync that is running or waits for a retry, and marks its unfinished Jobs, Pods and Workflows for deletion.
    /// The objects that it has applied stay as they are.
    pub fn terminate(&mut self, user: &str, now: Timestamp) -> Result<(), Problem> {
        let is_active = |operation: &Operation| !matches!(operation.progress, Progress::Succeeded | Progress::Failed);
        let idle = || Reason::Refused.because(format!("Application {} has no running sync", self.application));
        let mut operation = self.operation.clone().filter(is_active).ok_or_else(idle)?;
        for entry in self.entries.iter_mut().filter(|it| it.role == Role::SyncHook && it.key.runs_to_completion()) {
            if operation.owns_run(&entry.checksum) && operation.hooks.iter().all(|ended| ended.key != entry.key) {
                entry.intent = Some(EntryIntent::Spent);
            }
        }
        let cause = crate::api::cause::requested_by(user);
        operation.fail(&Reason::SyncFailed.because(format!("the sync was terminated, because {cause}")));
        operation.progress = Progress::Failed;
        self.note_failed_sync(&operation, now);
        self.operation = Some(operation);
        Ok(())
    }

    /// Marks hooks for deletion at the end of an attempt: those whose delete policy asks for it, and those from earlier
    /// syncs that no later sync would replace.
    pub fn mark_hooks_for_deletion(&mut self, operation: &Operation, render: &Render) {
        for entry in self.entries.iter_mut().filter(|entry| entry.role == Role::SyncHook) {
            let result = operation.hooks.iter().rfind(|result| result.key == entry.key);
            let is_named = render.hooks.iter().any(|hook| hook.key == entry.key) || render.skipped.contains(&entry.key);
            if result.map_or(!is_named && !operation.owns_run(&entry.checksum), |result| result.is_spent) {
                entry.intent = Some(EntryIntent::Spent);
            }
        }
    }
}

impl Operation {
    /// Whether the sync is limited to selected objects. Such a sync runs no hooks, and is not added to the history.
    pub fn is_partial(&self) -> bool {
        self.request.as_ref().is_some_and(|request| !request.objects.is_empty())
    }

    /// Whether the sync left no work undone. A partial sync does not complete an unfinished sync that it interrupted.
    fn leaves_nothing(&self) -> bool {
        self.progress == Progress::Succeeded && !(self.is_partial() && self.interrupts)
    }

    /// The ID of the hook runs in one phase of this attempt.
    pub fn run(&self, phase: Phase) -> String {
        let since = stored_second(self.since.as_ref());
        digest(&[&format!("{} {since} {} {}", self.number, self.retries, phase), &self.inputs], 4)
    }

    /// Whether the run with this ID belongs to this attempt.
    pub fn owns_run(&self, run: &str) -> bool {
        [Phase::PreSync, Phase::Sync, Phase::PostSync, Phase::SyncFail].into_iter().any(|phase| self.run(phase) == run)
    }

    /// The hooks that this sync runs. A partial sync runs none.
    pub fn hooks_of<'a>(&self, render: &'a Render) -> impl Iterator<Item = &'a Hook> + use<'a> {
        let is_partial = self.is_partial();
        render.sync_hooks().filter(move |_| !is_partial)
    }

    /// The next wave after `finished` to apply or wait for. `None` if no later wave has anything to apply or run.
    pub fn wave_after(
        &self,
        finished: Option<Wave>,
        render: &Render,
        due: &[Change],
        prune: Option<Wave>,
    ) -> Option<Wave> {
        let hooks = self.hooks_of(render).filter(|hook| hook.phase != Phase::SyncFail).map(Hook::in_wave);
        let unserved = render.unserved.iter().filter(|_| !self.is_partial()).map(|(wave, _)| *wave);
        let changes =
            due.iter().filter(|change| !change.manifest.key.is_container()).map(|change| change.manifest.wave);
        let is_ahead = |wave: &Wave| Some(*wave) > finished;
        let work = hooks.chain(unserved).chain(changes).chain(prune).filter(is_ahead).min()?;
        let awaited = render
            .manifests
            .iter()
            .filter(|manifest| !self.is_partial() && manifest.is_awaited && !manifest.key.is_container());
        awaited.map(|manifest| manifest.wave).filter(is_ahead).chain([work]).min()
    }

    /// Notes that the attempt has failed. Its SyncFail hooks run next.
    pub fn fail(&mut self, problem: &Problem) {
        let message = crate::base::text::clipped(&problem.message, 2048);
        self.failure = Some(Failure { reason: problem.reason.to_string(), message, retry_at: None });
        self.progress = Progress::Failing;
    }

    /// Ends a failed attempt after its SyncFail hooks. Schedules a retry if the policy allows one, and otherwise marks
    /// the sync as failed.
    pub fn conclude(&mut self, policy: &SyncPolicy, has_hooks: bool, now: Timestamp) {
        // The time is rounded up, because it is stored in whole seconds and the retry must not begin early.
        let at = policy.pause_before(self.retries, has_hooks).map(|pause| {
            whole_seconds(
                now.saturating_add(pause.saturating_add(Duration::from_millis(999))).unwrap_or(Timestamp::MAX),
            )
        });
        self.progress = if at.is_some() { Progress::Retrying } else { Progress::Failed };
        self.failure.get_or_insert_default().retry_at = at;
    }

    /// The time until the next retry, which is zero if the retry is due. `None` if no retry is scheduled.
    pub fn retry_in(&self, now: Timestamp) -> Option<Duration> {
        let at = self.failure.as_ref()?.retry_at.as_ref()?;
        Some(at.0.duration_since(now).try_into().unwrap_or(Duration::ZERO))
    }

    /// Says why the sync failed and what happens next. `None` if the sync has not failed.
    pub fn problem(&self, inventory: &InventorySpec) -> Option<Problem> {
        let (Failure { reason, message, retry_at }, name) = (self.failure.as_ref()?, &inventory.application);
        let reason = Reason::parse(reason).unwrap_or(Reason::ApplyFailed);
        Some(match retry_at {
            _ if self.progress == Progress::Failing => {
                reason.because(format!("{message}; the SyncFail hooks are running"))
            }
            Some(at) => reason.because(format!("{message}; retry {} is scheduled for {}", self.retries + 1, at.0)),
            None => Reason::SyncFailed.because(format!(
                "{message}; the sync stopped after {}. To try again, change the source or run \
                 `unmoor app sync {} -n {}`",
                crate::base::text::counted(self.retries as usize + 1, "attempt"),
                name.name,
                name.namespace
            )),
        })
    }

    /// The sync as the Application's status shows it, or `None` once it has succeeded. A sync request stays pending
    /// during retries only if the spec sets `retry`.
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
