//! Makes a cluster match Git, as far as the sync policy allows: compare, decide, apply in waves, and prune.

use std::time::Duration;

use jiff::Timestamp;
use unmoor_model::{
    Interrupt, Problem, Reason,
    api::{
        Application, ApplicationStatus, Commit, InventorySpec, Progress, SyncState, SyncStatus, commits, dependencies,
    },
    base::text::some_of,
    deletion::bin::secret::restored_values_warning,
    inventory::{Applied, Change},
    sync::{
        policy::{Permission, SelfHeal},
        prune::Applies,
        shortfall::Shortfall,
        start::SyncFacts,
    },
};
use unmoor_runtime::REREAD;

use super::{SyncEngine, apply::Applier, compare::Comparison, desired::Desired, waves::Waves};
use crate::record::Record;

/// The results of one reconcile, from which the Application's status is written.
#[derive(Default)]
pub struct Findings {
    pub status: ApplicationStatus,
    /// Whether the sync succeeded, and skipped no object because of another owner.
    pub has_applied: bool,
    /// The longest time to wait before the next reconcile.
    pub again_in: Option<Duration>,
    /// The commits that are fully synced. `None` while anything remains to apply or delete.
    pub synced: Option<Vec<Commit>>,
    pub warnings: Vec<String>,
}

impl SyncEngine {
    /// Syncs the cluster to `desired`.
    pub(super) async fn sync_to(
        &self,
        application: &Application,
        desired: &Desired,
        record: &mut Record<'_>,
        findings: &mut Findings,
    ) -> Result<(), Interrupt> {
        let (policy, cluster) = (&application.spec.sync_policy, &desired.cluster);
        findings.warnings.extend(desired.render.warnings.iter().cloned());
        if self.runtime.hub.is_read_only {
            return Ok(self.report_read_only(application, desired, record, &mut findings.status).await?);
        }
        let wanted = desired.render.keys();
        if record.is_stored() {
            let spared = wanted.iter().copied().chain(desired.holds.0.iter().map(|hold| &hold.object)).collect();
            let reopen = |spec: &mut InventorySpec| {
                spec.withdraw_entry_intents(&spared, policy.prunes());
                spec.reopen_expiring_jobs(&desired.render, desired.request.as_ref());
            };
            record.edit(reopen).await?;
        }
        Box::pin(self.restore_from_bin(application, desired, record)).await?;
        let comparison = self.compare(application, desired, record.spec(), false).await?;
        let read = comparison.objects.iter().filter_map(|(key, object)| Some((key, object.present()?)));
        findings.warnings.extend(read.filter_map(|(key, live)| restored_values_warning(key, live)));
        let mut changes = comparison.changes.clone();
        changes.retain(|change| desired.holds.on(&change.manifest.key).is_none());
        let postponed_revision = self.status_pacer.postponed_revision(&application.reference());
        let facts = SyncFacts {
            is_compared: postponed_revision.as_ref() == Some(&desired.revision),
            application,
            inventory: record.spec(),
            render: &desired.render,
            revision: &desired.revision,
            inputs: &desired.digest.inputs,
            request: desired.request.as_ref(),
            changes: &changes,
            gate: &desired.gate,
            now: Timestamp::now(),
        };
        let start =
            facts.start(|name| self.applications.named(name), || self.rollouts.check(application, &desired.revision));
        let mut permission = start.permission;
        let (due, contested) = self.due(application, desired, &comparison, permission);

        if permission.applies
            && start.operation.as_ref().is_some_and(|operation| operation.progress == Progress::Running)
        {
            let hooks = desired.render.sync_hooks().map(|hook| &hook.key);
            let keys: Vec<_> = due.iter().map(|change| &change.manifest.key).chain(hooks).collect();
            Applier::new(self, &application.spec, &desired.target, record.spec()).check_namespace(&keys).await?;
        }
        // The labels of a namespace decide how its Pods are admitted, so they are set before any object is applied.
        let namespace_shortfall =
            Box::pin(self.sync_namespace(application, desired, record.spec(), permission)).await?;

        let (waves, obstacle) =
            match Waves::advance(self, (application, desired, &comparison), &start, due, record).await {
                Err(Interrupt::Problem(problem)) if problem.reason == Reason::TooLarge => {
                    self.prune_to_make_room(application, desired, &comparison, record, permission).await?;
                    return Err(problem.into());
                }
                advanced => advanced?,
            };

        // The status may name this commit only now. Other Applications take that to mean that the claims for the commit
        // are in the Inventory.
        let status = &mut findings.status;
        status.health = comparison.health_of_render(application, desired, &waves.results);
        status.sync = SyncStatus { status: SyncState::OutOfSync, revision: desired.revision.clone() };
        let (operation, unapplied) = (waves.run.operation.as_ref(), waves.unapplied());
        status.operation = operation.and_then(|it| it.status(policy)).map(Box::new);
        let has_succeeded = operation.is_some_and(|it| it.progress == Progress::Succeeded);
        findings.has_applied =
            has_succeeded && !waves.results.iter().any(|(_, applied)| matches!(applied, Applied::Theirs(_)));
        findings.again_in = operation
            .and_then(|it| it.retry_in(Timestamp::now()))
            .or((desired.is_pinned && has_succeeded).then_some(Duration::ZERO));

        let is_frozen = desired.window.is_some() && !desired.gate.is_open() && waves.applies() == Applies::Incomplete;
        if permission.is_held || is_frozen {
            Box::pin(self.keep_last_sync(application, cluster, record, findings)).await?;
        }

        let progress = start.gate.check().and(obstacle.map_or(Ok(()), Err));
        permission.prunes &= progress.is_ok();
        let pruned = self.prune_surplus(application, desired, record, permission, waves.applies()).await;
        let has_withdrawn_claims = self.drop_withdrawn_claims(application, desired, record).await?;
        findings.again_in = findings.again_in.or(has_withdrawn_claims.then_some(REREAD));
        findings
            .warnings
            .extend(Box::pin(self.orphan_warning(application, desired, &record.spec().cluster.identity)).await);
        let extraneous = Box::pin(self.extraneous(desired, record.spec())).await;
        let tolerated = wanted.iter().copied().chain(&extraneous).collect();
        let shortfall = Shortfall {
            application,
            inventory: record.spec(),
            unapplied: &unapplied,
            wanted: &tolerated,
            gate: &desired.gate,
            holds: &desired.holds,
        };
        let shortfall = shortfall.problem().or(namespace_shortfall);
        let rollback = desired.request.as_ref().and_then(|it| it.rollback);
        if shortfall.is_none() && waves.applies() == Applies::Complete && rollback.is_none() {
            findings.status.sync.status = SyncState::Synced;
            findings.synced =
                (!has_withdrawn_claims && extraneous.is_empty()).then(|| commits(&desired.sources, &desired.revision));
        }
        progress?;
        pruned?;
        contested?;
        if let Some(number) = rollback {
            return Err(Reason::OutOfSync
                .because(format!("rolled back to sync {number}, at revision {}", desired.revision))
                .into());
        }
        shortfall.map_or(Ok(()), Err)?;
        // A dependency cycle blocks nothing while there is nothing to apply. Report it anyway, because it would block
        // the next commit.
        Ok(dependencies::check_cycle(&application.reference(), |name| self.applications.named(name))?)
    }

    /// Reports how the cluster differs from Git without changing it, for `--read-only`.
    async fn report_read_only(
        &self,
        application: &Application,
        desired: &Desired,
        record: &Record<'_>,
        status: &mut ApplicationStatus,
    ) -> Result<(), Problem> {
        let comparison = self.compare(application, desired, record.spec(), true).await?;
        let wanted = desired.render.keys();
        let changes = some_of(comparison.changes.iter().map(|change| &change.manifest.key), ", ");
        let surplus = some_of(record.spec().surplus(&wanted).map(|entry| &entry.key), ", ");
        let lists = [("would apply", changes), ("no longer finds in Git", surplus)].into_iter();
        let lists: Vec<_> = lists
            .filter(|(_, objects)| !objects.is_empty())
            .map(|(verb, objects)| format!("{verb} {objects}"))
            .collect();
        let state = if lists.is_empty() { SyncState::Synced } else { SyncState::OutOfSync };
        status.sync = SyncStatus { status: state, revision: desired.revision.clone() };
        status.health = comparison.health(desired.render.manifests.iter().map(|it| &it.key), &[]);
        let why = format!("Unmoor runs with --read-only and changes nothing. It {}", lists.join(", and "));
        if lists.is_empty() { Ok(()) } else { Err(Reason::ReadOnly.because(why)) }
    }

    /// Returns the changes that may be applied now. If the self-heal back-off delays the repairs, they are left out and
    /// the second value says why.
    fn due<'a>(
        &self,
        application: &Application,
        desired: &Desired,
        comparison: &Comparison<'a>,
        permission: Permission,
    ) -> (Vec<Change<'a>>, Result<(), Problem>) {
        let mut due: Vec<_> = comparison
            .changes
            .iter()
            .filter(|change| permission.allows(change) && desired.may_apply(&change.manifest.key))
            .cloned()
            .collect();
        let mut contested = Ok(());
        if permission.repairs == SelfHeal::WithBackoff && due.iter().any(|change| change.is_drift) {
            contested = self.may_repair(&application.reference(), comparison);
            due.retain(|change| contested.is_ok() || !change.is_drift);
        }
        (due, contested)
    }
}
