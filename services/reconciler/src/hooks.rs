//! Runs hooks: those of a sync's wave, and those that a teardown has reached.

use std::{collections::BTreeMap, sync::Arc};

use unmoor_kube::Target;
use unmoor_model::{
    GroupKind, ObjectKey, Problem, Reason,
    api::{ApplicationSpec, Hook, Inventory, Role},
    base::{kinds, text::some_of},
    deletion::{
        finalizer::{Placement, Reach},
        outcome::{Outcome, obstacle},
    },
    inventory::{Applied, Change},
    object::metadata::Observed,
    render::manifest::Manifest,
    sync::operation::hook::{HookState, HookStep, is_at_work},
};

use crate::{Reconciler, apply::Applier, record::Record};

/// One hook, and how its run stands.
pub struct Run<'a> {
    pub hook: &'a Hook,
    pub instance: Manifest,
    pub state: HookState,
}

impl<'a> Run<'a> {
    pub fn new(hook: &'a Hook, run: &str) -> Self {
        Self { hook, instance: hook.instance(run), state: HookState::Pending("it has not been created".into()) }
    }
}

/// The failures among `runs` if there are any, and otherwise what is pending, with the reason `under_way`.
pub fn shortfall(runs: &[Run], under_way: Reason) -> Result<(), Problem> {
    let named = |run: &Run| format!("the {} hook {}", run.hook.phase, run.instance.key);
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

impl Reconciler {
    /// Takes each run as far as it goes now: the earlier object is deleted, the new one applied, and its result read.
    pub(crate) async fn run_hooks(
        &self,
        spec: &ApplicationSpec,
        target: &Target,
        record: &mut Record<'_>,
        runs: &mut [Run<'_>],
    ) -> Result<(), Problem> {
        target.confirm(&record.spec().cluster).await?;
        let (mut has_spent, mut has_applied) = (false, false);
        loop {
            let open = |run: &&mut Run| matches!(run.state, HookState::Pending(_));
            let found =
                target.read_all(runs.iter_mut().filter(open).map(|run| run.instance.key.clone()).collect()).await;
            let (ownership_context, mut entries, mut changes) =
                (self.ownership_context(spec, record.spec()), Vec::new(), Vec::new());
            for Run { hook, instance, state } in runs.iter_mut().filter(open) {
                match hook.step(instance, &found[&instance.key], &ownership_context) {
                    HookStep::Report(now, entry) => (*state, _) = (now, entries.extend(entry)),
                    HookStep::Spend(entry) => {
                        *state = HookState::Pending("an earlier one is being deleted".into());
                        entries.push(entry);
                    }
                    HookStep::Apply(difference) => {
                        changes.push(Change { manifest: instance, difference, is_drift: false })
                    }
                }
            }
            let spends = entries.iter().any(|entry| entry.intent.is_some());
            record.edit(|spec| entries.iter().for_each(|entry| spec.note_hook(entry))).await?;
            if spends && !std::mem::replace(&mut has_spent, true) {
                let failed = record.prune().await?.into_iter().filter(|line| line.outcome == Outcome::Failed);
                let failed: Vec<_> = failed.filter(|line| entries.iter().any(|entry| entry.key == line.key)).collect();
                obstacle(&failed, Reason::DeleteFailed).map_or(Ok(()), Err)?;
                continue;
            }
            // A hook may need the others of its wave, so none is applied while one is still being replaced.
            if spends || changes.is_empty() || std::mem::replace(&mut has_applied, true) {
                return Ok(());
            }
            let states = self.apply_hooks(spec, target, record, changes).await?;
            for run in runs.iter_mut() {
                states.get(&run.instance.key).inspect(|state| run.state = (*state).clone());
            }
        }
    }

    /// Returns the states of those that were not applied.
    async fn apply_hooks(
        &self,
        spec: &ApplicationSpec,
        target: &Target,
        record: &mut Record<'_>,
        mut changes: Vec<Change<'_>>,
    ) -> Result<BTreeMap<ObjectKey, HookState>, Problem> {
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

    /// Fails while a hook that `is_earlier` by the name of its run still has a container running.
    pub(crate) async fn await_earlier_hooks(
        &self,
        target: &Target,
        record: &Record<'_>,
        is_earlier: impl Fn(&str) -> bool,
    ) -> Result<(), Problem> {
        let earlier = record.spec().entries.iter().filter(|it| it.role == Role::SyncHook && is_earlier(&it.checksum));
        for (key, found) in target.read_all(earlier.map(|entry| entry.key.clone()).collect()).await {
            let why = match found {
                Observed::Present(object) if is_at_work(&key, &object) => {
                    "it is still running; delete it to go on without it".to_owned()
                }
                Observed::Unknown(why) => why,
                _ => continue,
            };
            return Err(Reason::Syncing.because(format!("waiting for the hook {key} of an earlier sync: {why}")));
        }
        Ok(())
    }

    /// Has the pruner work off a teardown, and runs each delete hook when its turn comes. Fails with what is left.
    pub(crate) async fn tear_down(&self, placement: &Placement) -> Result<(), Problem> {
        let mut record = self.record_of_teardown(Arc::<Inventory>::clone(&placement.inventory));
        loop {
            let lines = record.prune().await?;
            let Reach::Answers(cluster) = placement.reach() else {
                return obstacle(&lines, Reason::Deleting).map_or(Ok(()), Err);
            };
            if !lines.iter().any(|line| line.outcome == Outcome::Hook) {
                return obstacle(&lines, Reason::Deleting).map_or(Ok(()), Err);
            }
            let (target, inventory) = (self.runtime.targets.get(cluster).await?, record.inventory.clone());
            let run = |hook: &'_ Hook| inventory.spec.teardown_run(hook.phase);
            let mut runs: Vec<_> = inventory.spec.next_delete_hooks().map(|hook| Run::new(hook, &run(hook))).collect();
            self.run_hooks(&ApplicationSpec::default(), &target, &mut record, &mut runs).await?;
            for run in runs.iter_mut().filter(|run| matches!(run.state, HookState::Failed(_))) {
                if has_no_place(&target, &run.instance.key).await {
                    tracing::warn!(
                        "the {} hook {} is not run: its namespace or its kind is gone",
                        run.hook.phase,
                        run.hook.key
                    );
                    run.state = HookState::Succeeded;
                }
            }
            let is_done = |hook: &Hook| runs.iter().any(|run| run.hook == hook && run.state == HookState::Succeeded);
            record.edit(|spec| spec.delete_hooks.retain(|hook| !is_done(hook))).await?;
            shortfall(&runs, Reason::Deleting)?;
        }
    }
}

/// Whether it is certain that this object can never be created.
async fn has_no_place(target: &Target, key: &ObjectKey) -> bool {
    let namespace = GroupKind::from(kinds::NAMESPACE).named("", &key.namespace);
    let is_homeless = !key.namespace.is_empty()
        && target.observe(&namespace).await.known().is_ok_and(|it| it.is_none_or(|it| it.is_terminating()));
    is_homeless
        || (matches!(target.served(&key.group_kind(), None).await, Ok(None))
            && target.observe(key).await == Observed::Gone)
}
