//! Runs the hooks of a sync's wave, and the delete hooks of a teardown.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;
use unmoor_kube::Target;
use unmoor_model::{
    GroupKind, Interrupt, ObjectKey, Problem, Reason,
    api::{ApplicationSpec, Hook, Inventory, Role},
    base::kinds,
    deletion::{
        finalizer::{Placement, Reach},
        outcome::{Outcome, obstacle},
    },
    inventory::{Applied, Change},
    object::metadata::Observed,
    sync::operation::{
        hook::{HookState, is_running},
        hook_runs::{HookRound, HookRun, hooks_outcome},
    },
};

use super::{SyncEngine, apply::Applier};
use crate::record::Record;

impl SyncEngine {
    /// Advances each hook as far as possible without waiting: deletes the object of its earlier run, applies the new
    /// object, and reads the result.
    pub(crate) async fn run_hooks(
        &self,
        spec: &ApplicationSpec,
        target: &Target,
        record: &mut Record<'_>,
        runs: &mut [HookRun<'_>],
    ) -> Result<(), Interrupt> {
        target.confirm(&record.spec().cluster).await?;
        let (mut has_deleted, mut has_applied) = (false, false);
        loop {
            let pending = runs.iter().filter(|run| run.is_pending()).map(|run| run.instance.key.clone()).collect();
            let found = target.read_all(pending).await;
            let round = HookRound::plan(
                runs,
                &found,
                &self.ownership_context(spec, record.spec()),
                &self.health_scripts.current(),
            );
            record.edit(|spec| round.entries.iter().for_each(|entry| spec.note_hook(entry))).await?;

            if round.deletes_earlier_runs() && !has_deleted {
                has_deleted = true;
                let mut failed = record.prune().await?;
                failed.retain(|line| {
                    line.outcome == Outcome::Failed && round.entries.iter().any(|entry| entry.key == line.key)
                });
                obstacle(&failed, Reason::DeleteFailed).map_or(Ok(()), Err)?;
                continue;
            }
            if round.changes.is_empty() || has_applied {
                return Ok(());
            }
            has_applied = true;
            let states = self.apply_hooks(spec, target, record, round.changes).await?;
            for run in runs.iter_mut() {
                states.get(&run.instance.key).inspect(|state| run.state = (*state).clone());
            }
        }
    }

    /// Applies the hooks' objects. Returns the state of each hook whose apply was refused, deferred or unanswered.
    async fn apply_hooks(
        &self,
        spec: &ApplicationSpec,
        target: &Target,
        record: &mut Record<'_>,
        mut changes: Vec<Change<'_>>,
    ) -> Result<BTreeMap<ObjectKey, HookState>, Interrupt> {
        changes.sort_by_key(|change| change.manifest.stage());
        let unsent_before = record.spec().never_sent(&changes);
        record.try_edit(|spec| spec.write_ahead(&changes)).await?;
        let results = Applier::new(self, spec, target, record.spec()).apply(&changes, &BTreeMap::new()).await;
        record.edit(|spec| spec.settle(&results, &unsent_before)).await?;
        let state = |applied| match applied {
            Applied::Refused(why) => Some(HookState::Failed(why)),
            Applied::Deferred(why) | Applied::Unanswered(why) => Some(HookState::Pending(why)),
            _ => None,
        };
        Ok(results
            .into_iter()
            .filter_map(|(manifest, applied)| Some((manifest.key.clone(), state(applied)?)))
            .collect())
    }

    /// Fails while a hook of an earlier sync has a running container, or cannot be read. `is_earlier` gets the ID of a
    /// hook's run, and says whether that run belongs to an earlier sync.
    pub(crate) async fn await_earlier_hooks(
        &self,
        target: &Target,
        record: &Record<'_>,
        is_earlier: impl Fn(&str) -> bool,
    ) -> Result<(), Problem> {
        let earlier =
            record.spec().entries.iter().filter(|entry| entry.role == Role::SyncHook && is_earlier(&entry.checksum));
        for (key, found) in target.read_all(earlier.map(|entry| entry.key.clone()).collect()).await {
            let why = match found {
                Observed::Present(object) if is_running(&key, &object) => {
                    "it is still running; to continue without waiting, delete it".to_owned()
                }
                Observed::Unknown(why) => why,
                _ => continue,
            };
            return Err(Reason::Syncing.because(format!("waiting for the hook {key} of an earlier sync: {why}")));
        }
        Ok(())
    }

    /// Calls the pruner for a teardown, and runs each delete hook when the teardown reaches it. While work remains, the
    /// error says what the teardown is waiting for.
    pub(crate) async fn tear_down(
        &self,
        placement: &Placement,
        intent_written_at: Option<Instant>,
    ) -> Result<(), Interrupt> {
        let mut record =
            self.records.record_of_teardown(Arc::<Inventory>::clone(&placement.inventory), intent_written_at);
        loop {
            let lines = record.prune().await?;
            let Reach::Answers(cluster) = placement.reach() else {
                return obstacle(&lines, Reason::Deleting).map_or(Ok(()), |problem| Err(problem.into()));
            };
            if !lines.iter().any(|line| line.outcome == Outcome::Hook) {
                return obstacle(&lines, Reason::Deleting).map_or(Ok(()), |problem| Err(problem.into()));
            }
            let target = self.runtime.targets.get(cluster).await?;
            let inventory = record.inventory.clone();
            let run = |hook: &'_ Hook| inventory.spec.teardown_run(hook.phase);
            let mut runs: Vec<_> =
                inventory.spec.next_delete_hooks().map(|hook| HookRun::new(hook, &run(hook))).collect();
            self.run_hooks(&ApplicationSpec::default(), &target, &mut record, &mut runs).await?;
            for run in runs.iter_mut().filter(|run| matches!(run.state, HookState::Failed(_))) {
                if can_never_be_created(&target, &run.instance.key).await {
                    tracing::warn!(
                        "skipping the {} hook {}, because its namespace or its kind no longer exists",
                        run.hook.phase,
                        run.hook.key
                    );
                    run.state = HookState::Succeeded;
                }
            }
            let is_done = |hook: &Hook| runs.iter().any(|run| run.hook == hook && run.state == HookState::Succeeded);
            record.edit(|spec| spec.delete_hooks.retain(|hook| !is_done(hook))).await?;
            hooks_outcome(&runs, Reason::Deleting)?;
        }
    }
}

/// Whether the object cannot be created because its namespace is gone or terminating, or its kind is no longer served.
/// A failed read gives `false`.
async fn can_never_be_created(target: &Target, key: &ObjectKey) -> bool {
    let namespace = GroupKind::from(kinds::NAMESPACE).named("", &key.namespace);
    let lacks_namespace = !key.namespace.is_empty()
        && target.observe(&namespace).await.known().is_ok_and(|found| found.is_none_or(|live| live.is_terminating()));
    lacks_namespace
        || (matches!(target.served(&key.group_kind(), None).await, Ok(None))
            && target.observe(key).await == Observed::Gone)
}
