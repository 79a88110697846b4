//! Brings a cluster to what Git says, as far as the sync policy allows: compare, decide, apply in waves, prune.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;
use unmoor_model::{
    ObjectKey, Problem, Reason,
    comparison::Change,
    dependencies,
    fleet::Registration,
    operation::Occasion,
    outcome::obstacle,
    policy::{self, Permission, Repairs},
    record::Applied,
    resources::{Application, ApplicationStatus, Entry, Operation, Progress, Prune, SyncState, SyncStatus},
    text::some_of,
};

use crate::{Reconciler, compare::Comparison, desired::Desired, record::Record, waves::Waves};

/// What a pass has to tell.
#[derive(Default)]
pub struct Findings {
    pub status: ApplicationStatus,
    /// The sync has applied all that it was to.
    pub has_applied: bool,
    /// The next pass is due after this long at the latest.
    pub again_in: Option<Duration>,
}

impl Reconciler {
    /// Succeeds only if the cluster then matches Git, and no sync is under way or has failed.
    pub(crate) async fn sync(
        &self,
        application: &Application,
        cluster: &Registration,
        fetch: Option<Instant>,
        record: &mut Record<'_>,
        findings: &mut Findings,
    ) -> Result<(), Problem> {
        record.complete().await?;
        let (policy, request) = (&application.spec.sync_policy, application.pending_request());
        let desired = self.desired(application, cluster, record.spec(), request, fetch).await?;
        if self.shell.hub.is_read_only {
            return self.only_look(application, &desired, record, &mut findings.status).await;
        }
        let wanted = desired.render.keys();
        if record.is_stored() {
            record.edit(|spec| spec.reprieve(&wanted, policy.prunes())).await?;
        }
        let comparison = self.compare(application, &desired, record.spec(), false).await?;
        let mut permission = Permission::of(application, desired.request.as_ref(), &desired.revision);
        let (operation, gate) = self.operation(application, &desired, &comparison, record, permission);
        permission = permission.during(operation.as_ref(), record.spec().operation.as_ref(), gate.is_ok());
        let (due, fight) = self.due(application, &desired, &comparison, permission);

        let mut waves = Waves::new(self, application, &desired, &comparison, operation, permission);
        let progress = waves.advance(record, due).await?;
        // From here on the claims for this commit are on record, which is what the status tells the siblings.
        let (own, status) = (application.key(), &mut findings.status);
        // An Application that deploys itself does not wait for itself.
        status.health = comparison
            .health(desired.render.manifests.iter().map(|it| &it.key).filter(|it| **it != own), &waves.results);
        status.sync = SyncStatus { status: SyncState::OutOfSync, revision: desired.revision.clone() };
        let (operation, unapplied) = (waves.operation.as_ref(), waves.unapplied());
        status.operation = operation.and_then(|it| it.status(policy));
        let has_succeeded = operation.is_some_and(|it| it.progress == Progress::Succeeded);
        findings.has_applied = has_succeeded && !waves.results.iter().any(|(_, it)| matches!(it, Applied::Theirs(_)));
        findings.again_in = operation
            .and_then(|it| it.retry_in(Timestamp::now()))
            .or((desired.is_pinned && has_succeeded).then_some(Duration::ZERO));

        let progress = gate.and(progress);
        permission.prunes &= progress.is_ok();
        let pruned = self.prune_surplus(application, &desired, record, permission, waves.is_whole()).await;
        let shortfall = policy::shortfall(application, &unapplied, record.spec(), &wanted);
        let rollback = desired.request.as_ref().and_then(|it| it.rollback);
        if shortfall.is_none() && waves.is_whole() && rollback.is_none() {
            findings.status.sync.status = SyncState::Synced;
        }
        progress.and(pruned).and(fight)?;
        if let Some(number) = rollback {
            return Err(Reason::OutOfSync.because(format!("rolled back to sync {number}, at {}", desired.revision)));
        }
        shortfall.map_or(Ok(()), Err)?;
        // With nothing to apply it holds nothing up today, but it would at the next commit.
        dependencies::check_cycle(&application.reference(), |name| self.applications.named(name))
    }

    async fn only_look(
        &self,
        application: &Application,
        desired: &Desired,
        record: &Record<'_>,
        status: &mut ApplicationStatus,
    ) -> Result<(), Problem> {
        let (comparison, wanted) =
            (self.compare(application, desired, record.spec(), true).await?, desired.render.keys());
        let changes = some_of(comparison.changes.iter().map(|it| &it.manifest.key), ", ");
        let surplus = some_of(record.spec().surplus(&wanted).map(|it| &it.key), ", ");
        let lists = [("would apply", changes), ("no longer finds in Git", surplus)].into_iter();
        let lists: Vec<_> = lists.filter(|(_, it)| !it.is_empty()).map(|(verb, it)| format!("{verb} {it}")).collect();
        let state = if lists.is_empty() { SyncState::Synced } else { SyncState::OutOfSync };
        status.sync = SyncStatus { status: state, revision: desired.revision.clone() };
        status.health = comparison.health(desired.render.manifests.iter().map(|it| &it.key), &[]);
        let why = format!("Unmoor runs with --read-only; it {}", lists.join(", and "));
        if lists.is_empty() { Ok(()) } else { Err(Reason::ReadOnly.because(why)) }
    }

    /// The sync to work on, and whether the dependencies allow it. Once it has begun they are not asked again.
    fn operation(
        &self,
        application: &Application,
        desired: &Desired,
        comparison: &Comparison,
        record: &Record,
        permission: Permission,
    ) -> (Option<Operation>, Result<(), Problem>) {
        let (inventory, wanted) = (record.spec(), desired.render.keys());
        let has_changes = comparison.changes.iter().any(|change| permission.allows(change));
        let has_news = comparison.changes.iter().any(|it| !it.is_drift && !it.is_theirs())
            || desired.render.unserved.is_some()
            || (permission.prunes && inventory.surplus(&wanted).any(|entry| entry.intent.is_none()));
        let (revision, inputs, request) = (&desired.revision, &desired.digest.inputs, desired.request.as_ref());
        let operation = inventory.operation_on(&Occasion {
            application,
            request,
            revision,
            inputs,
            has_news,
            has_applies: comparison.changes.iter().any(|it| !it.is_drift && it.can_be_applied()),
            now: Timestamp::now(),
        });
        let is_new = operation
            .as_ref()
            .is_some_and(|it| inventory.operation.as_ref().is_none_or(|last| last.number != it.number));
        let is_under_way = !is_new
            && operation.as_ref().is_some_and(|it| matches!(it.progress, Progress::Running | Progress::Failing));
        if is_under_way || !(has_changes || (is_new && !desired.render.hooks.is_empty())) {
            return (operation, Ok(()));
        }
        let gate = dependencies::check(application, revision, |name| self.applications.named(name));
        (operation.filter(|_| gate.is_ok()), gate)
    }

    /// The changes that may be made now, and who is in the way if there have been too many repairs.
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
            .filter(|it| permission.allows(it) && desired.covers(&it.manifest.key))
            .cloned()
            .collect();
        let mut fight = Ok(());
        if permission.repairs == Repairs::Patiently && due.iter().any(|change| change.is_drift) {
            fight = self.may_repair(&application.reference(), comparison);
            due.retain(|change| fight.is_ok() || !change.is_drift);
        }
        (due, fight)
    }

    /// Has the pruner delete what is spent, and what has left Git if the rest `is_whole`.
    pub(crate) async fn prune_surplus(
        &self,
        application: &Application,
        desired: &Desired,
        record: &mut Record<'_>,
        permission: Permission,
        is_whole: bool,
    ) -> Result<(), Problem> {
        let inventory = record.inventory.clone();
        let wanted = desired.wanted(&inventory.spec);
        let is_due = |entry: &Entry| permission.prunes || entry.is_stale();
        let prunes = is_whole && inventory.spec.surplus(&wanted).any(is_due);
        let renews = inventory.spec.entries.iter().any(|entry| entry.intent.is_some() && !entry.is_stale());
        if application.spec.suspend || !(prunes || renews) {
            return Ok(());
        }
        if prunes {
            self.condemn_surplus(application, desired, &wanted, record, permission).await?;
        }
        obstacle(&record.prune().await?, Reason::Pruning).map_or(Ok(()), Err)
    }

    async fn condemn_surplus(
        &self,
        application: &Application,
        desired: &Desired,
        wanted: &HashSet<&ObjectKey>,
        record: &mut Record<'_>,
        permission: Permission,
    ) -> Result<(), Problem> {
        let awaiting = self.awaiting(application, desired, record.spec()).await?;
        if record.spec().surplus(wanted).any(|entry| entry.intent.is_none()) && permission.prunes {
            self.confirm_current(application).await?;
        }
        let prune =
            Prune { requested: permission.is_requested, awaiting, ..Prune::at(&desired.revision, Timestamp::now()) };
        record
            .edit(|spec| match &mut spec.prune {
                Some(earlier) if !permission.prunes => earlier.awaiting.clone_from(&prune.awaiting),
                _ if permission.prunes => spec.mark_stale(wanted, prune.clone()),
                _ => {}
            })
            .await
    }
}
