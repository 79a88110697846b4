//! Takes a sync as far as it goes now: wave by wave, each with its hooks, and each healthy before the next.
//!
//! What a step has learned is stored with the next write that is due anyway, so a sync of one wave writes twice.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;
use unmoor_model::{
    ObjectKey, Problem, Reason,
    api::{Application, HealthState, Hook, InventorySpec, Operation, Phase, Progress, Wave},
    inventory::{Applied, Change, Difference},
    render::{manifest::Manifest, source::StoredDigest},
    sync::policy::{self, Permission},
};

use crate::{
    Reconciler,
    apply::Applier,
    compare::Comparison,
    desired::Desired,
    hooks::{Run, shortfall},
    record::Record,
    wave_health::wave_health,
};

/// Why a sync goes no further in this pass.
enum Halt {
    /// The attempt stands, and a later pass goes on with it.
    Wait(Problem),
    Fail(Problem),
}

impl From<Problem> for Halt {
    fn from(problem: Problem) -> Self {
        Self::Wait(problem)
    }
}

pub struct Waves<'a> {
    reconciler: &'a Reconciler,
    application: &'a Application,
    desired: &'a Desired,
    comparison: &'a Comparison<'a>,
    permission: Permission,
    pub operation: Option<Operation>,
    pub results: Vec<(&'a Manifest, Applied)>,
    /// How many of the results are on record, once anything of this pass is.
    stored: Option<usize>,
    unsent_before: HashSet<&'a ObjectKey>,
}

impl<'a> Waves<'a> {
    pub fn new(
        reconciler: &'a Reconciler,
        application: &'a Application,
        desired: &'a Desired,
        comparison: &'a Comparison<'a>,
        operation: Option<Operation>,
        permission: Permission,
    ) -> Self {
        Self {
            reconciler,
            application,
            desired,
            comparison,
            permission,
            operation,
            results: Vec::new(),
            stored: None,
            unsent_before: HashSet::new(),
        }
    }

    /// Fails if the pass could not be put on record. The inner result is what keeps the sync from having succeeded.
    pub async fn advance(
        &mut self,
        record: &mut Record<'_>,
        due: Vec<Change<'a>>,
    ) -> Result<Result<(), Problem>, Problem> {
        self.unsent_before = record.spec().never_sent(&due);
        let mut waiting = match self.run_waves(record, due).await {
            Ok(()) => None,
            Err(Halt::Wait(problem))
                if problem.reason == Reason::Superseded
                    || self.stored.is_none() && problem.reason == Reason::TooLarge =>
            {
                return Err(problem);
            }
            Err(Halt::Wait(problem)) => Some(problem),
            Err(Halt::Fail(problem)) => match self.operation_in(Progress::Running) {
                Some(operation) => {
                    operation.fail(&problem);
                    None
                }
                None => Some(problem),
            },
        };
        if self.operation_in(Progress::Failing).is_some() {
            waiting = self.wind_down(record).await.err();
        }
        self.store(record, &[]).await?;
        Ok(self.operation.as_ref().and_then(|it| it.problem(record.spec())).or(waiting).map_or(Ok(()), Err))
    }

    fn operation_in(&mut self, progress: Progress) -> Option<&mut Operation> {
        self.operation.as_mut().filter(|operation| operation.progress == progress)
    }

    /// The changes that remain, other than those of objects that someone else owns.
    pub fn unapplied(&self) -> Vec<&'a Change<'a>> {
        let is_settled = |applied: &Applied| matches!(applied, Applied::Done(_) | Applied::Theirs(_));
        let settled: HashSet<_> = self.results.iter().filter(|(_, it)| is_settled(it)).map(|(it, _)| &it.key).collect();
        let changes = self.comparison.changes.iter().filter(|it| !it.is_theirs());
        changes.filter(|change| !settled.contains(&change.manifest.key)).collect()
    }

    /// Whether all that Git has changed is applied, so that what it has dropped may be pruned.
    pub fn is_whole(&self) -> bool {
        let is_open = |change: &&Change| {
            self.desired.covers(&change.manifest.key) && !(change.is_drift && change.can_be_applied())
        };
        self.desired.render.unserved.is_none() && !self.unapplied().iter().any(is_open)
    }

    async fn run_waves(&mut self, record: &mut Record<'_>, mut due: Vec<Change<'a>>) -> Result<(), Halt> {
        let render = &self.desired.render;
        let blocked = self.comparison.changes.iter().filter(|it| matches!(it.difference, Difference::Blocked(_)));
        due.extend(blocked.filter(|it| self.desired.covers(&it.manifest.key)).cloned());
        if self.permission.applies {
            record.spec().check_room(&render.keys(), &due, &render.hooks)?;
        }
        loop {
            let running = self.operation.as_ref().filter(|it| it.progress == Progress::Running);
            let wave = running.and_then(|it| it.wave_after(it.finished, render, &due));
            if let Some(operation) = running.filter(|it| it.finished.is_none() && it.hooks_of(render).next().is_some())
            {
                self.reconciler
                    .await_earlier_hooks(&self.desired.target, record, |run| !operation.owns_run(run))
                    .await?;
            }
            let is_reached =
                |it: &mut Change| it.manifest.key.is_container() || wave.is_none_or(|wave| it.manifest.wave <= wave);
            self.apply(record, &due.extract_if(.., is_reached).collect::<Vec<_>>()).await?;
            let Some(wave) = wave else { break };
            self.finish(record, wave, &due).await?;
            self.operation.iter_mut().for_each(|operation| operation.finished = Some(wave));
        }
        if let Some(operation) = self.operation_in(Progress::Running) {
            operation.progress = Progress::Succeeded;
        }
        render.unserved.as_ref().map_or(Ok(()), |(_, problem)| Err(problem.clone().into()))
    }

    async fn apply(&mut self, record: &mut Record<'_>, changes: &[Change<'a>]) -> Result<(), Halt> {
        let (sendable, before): (Vec<_>, _) =
            (changes.iter().filter(|it| it.can_be_applied()).cloned().collect(), self.results.len());
        if !sendable.is_empty() {
            self.store(record, &sendable).await?;
            let applier = Applier::new(self.reconciler, &self.application.spec, &self.desired.target, record.spec())
                .remembering(&self.comparison.previous);
            self.results.extend(applier.apply(&sendable, &self.comparison.objects).await);
        }
        let results = &self.results[before..];
        policy::refusal(results).map_or(Ok(()), |problem| Err(Halt::Fail(problem)))?;
        policy::delay(changes.iter(), results).map_or(Ok(()), Err)?;
        let recreated = results.iter().find(|(_, applied)| *applied == Applied::NeedsRecreate);
        recreated
            .map_or(Ok(()), |(it, _)| Err(Reason::Syncing.because(format!("{} is being recreated", it.key)).into()))
    }

    /// Runs the hooks of a wave whose objects are applied, and waits for its health if anything comes after it.
    async fn finish(&mut self, record: &mut Record<'_>, wave: Wave, due: &[Change<'a>]) -> Result<(), Halt> {
        let render = &self.desired.render;
        if let Some((_, problem)) = render.unserved.as_ref().filter(|(first, _)| *first <= wave) {
            return Err(Reason::Syncing.because(format!("waiting for a kind: {problem}")).into());
        }
        if wave.phase == Phase::PostSync {
            self.store(record, &[]).await?;
            // The hooks do not wait for a prune that has to. The end of the pass reports on it.
            let _ = self
                .reconciler
                .prune_surplus(self.application, self.desired, record, self.permission, self.is_whole())
                .await;
        }
        self.run_hooks(record, |hook| hook.in_wave() == wave).await?;
        let is_last = self.operation.as_ref().is_none_or(|it| it.wave_after(Some(wave), render, due).is_none());
        if is_last { Ok(()) } else { self.await_health(wave).await }
    }

    async fn run_hooks(&mut self, record: &mut Record<'_>, is_due: impl Fn(&Hook) -> bool) -> Result<(), Halt> {
        let Some(operation) = &self.operation else { return Ok(()) };
        let hooks = operation.hooks_of(&self.desired.render).filter(|hook| is_due(hook));
        let mut runs: Vec<_> = hooks.map(|hook| Run::new(hook, &operation.run(hook.phase))).collect();
        runs.retain(|run| !operation.hooks.iter().any(|it| it.key == run.instance.key && it.phase == run.hook.phase));
        if runs.is_empty() {
            return Ok(());
        }
        self.store(record, &[]).await?;
        self.reconciler.run_hooks(&self.application.spec, &self.desired.target, record, &mut runs).await?;
        let results = runs.iter().filter_map(|run| run.hook.result(&run.instance.key, &run.state));
        self.operation.iter_mut().for_each(|operation| operation.hooks.extend(results.clone()));
        shortfall(&runs, Reason::Syncing)
            .map_err(|it| if it.reason == Reason::HookFailed { Halt::Fail(it) } else { Halt::Wait(it) })
    }

    async fn await_health(&self, wave: Wave) -> Result<(), Halt> {
        let (own, changes) = (self.application.key(), &self.comparison.changes);
        let theirs = changes.iter().filter(|it| it.is_theirs()).map(|it| it.manifest);
        let theirs: HashSet<_> = theirs
            .chain(self.results.iter().filter(|it| matches!(it.1, Applied::Theirs(_))).map(|it| it.0))
            .map(|it| &it.key)
            .collect();
        let awaited: Vec<_> = (self.desired.render.manifests.iter())
            .filter(|it| it.wave == wave && it.is_awaited && !it.key.is_container())
            .filter(|it| it.key != own && !theirs.contains(&it.key) && self.desired.covers(&it.key))
            .collect();
        let health = wave_health(&self.desired.target, &awaited, self.comparison, &self.results).await;
        match health.status {
            HealthState::Healthy => Ok(()),
            HealthState::Degraded => {
                Err(Halt::Fail(Reason::Degraded.because(format!("wave {}: {}", wave.number, health.message))))
            }
            _ => Err(Reason::Syncing.because(format!("waiting for wave {}: {}", wave.number, health.message)).into()),
        }
    }

    /// Runs the SyncFail hooks, and then ends the attempt whatever became of them.
    async fn wind_down(&mut self, record: &mut Record<'_>) -> Result<(), Problem> {
        let render = &self.desired.render;
        let waves: BTreeSet<_> =
            render.hooks.iter().filter(|it| it.phase == Phase::SyncFail).map(Hook::in_wave).collect();
        for wave in waves {
            match self.run_hooks(record, |hook| hook.in_wave() == wave).await {
                Ok(()) => {}
                Err(Halt::Wait(problem)) => return Err(problem),
                Err(Halt::Fail(problem)) => {
                    let failure = self.operation.as_mut().and_then(|it| it.failure.as_mut());
                    failure.into_iter().for_each(|failure| failure.message += &format!("; and {problem}"));
                    break;
                }
            }
        }
        if let Some(operation) = &mut self.operation {
            let has_hooks = operation.hooks_of(render).next().is_some();
            operation.conclude(&self.application.spec.sync_policy, has_hooks, Timestamp::now());
        }
        Ok(())
    }

    /// Puts the pass so far on record, and the entries of what is about to be applied.
    async fn store(&mut self, record: &mut Record<'_>, ahead: &[Change<'a>]) -> Result<(), Problem> {
        let (Comparison { changes, observations, .. }, wanted) = (self.comparison, self.desired.render.keys());
        // While the sync is held back, a missing object that Git has dropped is still repaired, and so keeps its entry.
        let gone = if self.permission.is_held { &BTreeMap::new() } else { observations };
        let lapsed = self.stored.is_none().then(|| record.spec().lapsed(&wanted, changes, gone));
        let edit = |spec: &mut InventorySpec| {
            if let Some(lapsed) = &lapsed {
                spec.drop_entries(lapsed);
                spec.catch_up_epochs(observations);
                spec.note_baseline(&wanted);
                spec.note_claims(&wanted, changes);
            }
            spec.settle(&self.results[self.stored.unwrap_or(0)..], &self.unsent_before);
            spec.note_failed_jobs(|key| {
                self.comparison.health([key].into_iter(), &self.results).status == HealthState::Degraded
            });
            spec.note_pending_children(changes, &self.results);
            self.note_operation(spec, ahead);
            spec.write_ahead(ahead)
        };
        self.reconciler.runtime.hub.yield_to_finalizers().await;
        record.try_edit(edit).await?;
        self.stored = Some(self.results.len());
        Ok(())
    }

    fn note_operation(&self, inventory: &mut InventorySpec, ahead: &[Change]) {
        let Desired { render, sources, digest: StoredDigest { inputs, chart_inputs }, .. } = self.desired;
        // Before any object is applied a delete hook has nothing to undo, and may lack its account.
        let has_objects =
            render.manifests.is_empty() || inventory.entries.iter().any(|it| !it.is_hook() && it.uid.is_some());
        if self.permission.applies && has_objects {
            inventory.note_delete_hooks(&render.hooks);
        }
        if self.unapplied().iter().all(|change| change.is_drift) {
            inventory.rendered_from.clone_from(chart_inputs);
        } else if ahead.iter().any(|change| !change.is_drift) {
            inventory.rendered_from =
                if inventory.rendered_from.starts_with(inputs) { inputs.clone() } else { String::new() };
        }
        let Some(operation) = self.operation.as_ref().filter(|it| inventory.operation.as_ref() != Some(it)) else {
            return;
        };
        if !matches!(operation.progress, Progress::Running | Progress::Failing) && !operation.is_partial() {
            inventory.mark_hooks_for_deletion(operation, render);
        }
        if operation.progress == Progress::Succeeded {
            inventory.remember(operation, sources, &self.application.spec, Timestamp::now());
        }
        inventory.operation = Some(operation.clone());
    }
}
