//! Brings a cluster to what Git says, as far as the sync policy allows: compare, decide, apply in waves, prune.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use unmoor_model::{
    Problem, Reason,
    api::{
        Application, ApplicationStatus, Commit, InventorySpec, Operation, Progress, SyncState, SyncStatus, commits,
        dependencies,
    },
    base::text::some_of,
    cluster::lookup::Registration,
    inventory::{Applied, Change},
    sync::{
        operation::SyncTrigger,
        policy::{self, Permission, SelfHeal},
    },
};
use unmoor_runtime::REREAD;

use crate::{Reconciler, apply::Applier, compare::Comparison, desired::Desired, record::Record, waves::Waves};

/// What a pass has to tell.
#[derive(Default)]
pub struct Findings {
    pub status: ApplicationStatus,
    /// The sync has applied all that it was to.
    pub has_applied: bool,
    /// The next pass is due after this long at the latest.
    pub again_in: Option<Duration>,
    /// The commits that it has synced, if it has left nothing to delete.
    pub synced: Option<Vec<Commit>>,
    pub warnings: Vec<String>,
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
        findings.warnings = self.credential_warnings(&application.spec);
        let desired = self.desired(application, cluster, record.spec(), request, fetch).await?;
        findings.warnings.extend(desired.render.warnings.iter().cloned());
        if self.runtime.hub.is_read_only {
            return self.only_look(application, &desired, record, &mut findings.status).await;
        }
        let wanted = desired.render.keys();
        if record.is_stored() {
            let reopen = |spec: &mut InventorySpec| {
                spec.withdraw_entry_intents(&wanted, policy.prunes());
                spec.reopen_expiring_jobs(&desired.render, desired.request.as_ref());
            };
            record.edit(reopen).await?;
        }
        let comparison = self.compare(application, &desired, record.spec(), false).await?;
        let mut permission = Permission::of(application, desired.request.as_ref(), &desired.revision);
        let (operation, gate) = self.operation(application, &desired, &comparison, record, permission);
        permission = permission.during(operation.as_ref(), record.spec().operation.as_ref(), gate.is_ok());
        let (due, contested) = self.due(application, &desired, &comparison, permission);

        if permission.applies && operation.as_ref().is_some_and(|it| it.progress == Progress::Running) {
            let keys =
                due.iter().map(|change| &change.manifest.key).chain(desired.render.sync_hooks().map(|hook| &hook.key));
            let keys: Vec<_> = keys.collect();
            Applier::new(self, &application.spec, &desired.target, record.spec()).check_namespace(&keys).await?;
        }

        let mut waves = Waves::new(self, application, &desired, &comparison, operation, permission);
        let progress = match waves.advance(record, due).await {
            Err(problem) if problem.reason == Reason::TooLarge => {
                self.prune_to_make_room(application, &desired, &comparison, record, permission).await?;
                return Err(problem);
            }
            progress => progress?,
        };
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

        let heals = policy.automation().is_some_and(|automated| automated.self_heal) && !application.spec.suspend;
        if gate.is_err() && heals {
            match Box::pin(self.repair_at_last_sync(application, cluster, record)).await {
                Err(problem) if problem.reason == Reason::Superseded => return Err(problem),
                Err(problem) => {
                    findings.warnings.push(format!("drift is not repaired while the sync waits: {problem}"))
                }
                Ok(()) => {}
            }
        }

        let progress = gate.and(progress);
        permission.prunes &= progress.is_ok();
        let pruned = self.prune_surplus(application, &desired, record, permission, waves.is_whole()).await;
        let has_withdrawn_claims = self.drop_withdrawn_claims(application, &desired, record).await?;
        findings.again_in = findings.again_in.or(has_withdrawn_claims.then_some(REREAD));
        let shortfall = policy::shortfall(application, &unapplied, record.spec(), &wanted);
        let rollback = desired.request.as_ref().and_then(|it| it.rollback);
        if shortfall.is_none() && waves.is_whole() && rollback.is_none() {
            findings.status.sync.status = SyncState::Synced;
            findings.synced = (!has_withdrawn_claims).then(|| commits(&desired.sources, &desired.revision));
        }
        progress.and(pruned).and(contested)?;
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
        let operation = inventory.operation_on(&SyncTrigger {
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
        let mut contested = Ok(());
        if permission.repairs == SelfHeal::WithBackoff && due.iter().any(|change| change.is_drift) {
            contested = self.may_repair(&application.reference(), comparison);
            due.retain(|change| contested.is_ok() || !change.is_drift);
        }
        (due, contested)
    }
}
