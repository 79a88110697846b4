//! Reconciles an Application that is not being deleted: updates its finalizer, finds its cluster, syncs it, and writes
//! its status.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;
use unmoor_model::{
    Interrupt, Problem, Reason,
    api::{
        Application, ClusterRef, Health, REFRESH_ANNOTATION, ReconcileResult, Stored, SyncRequest, SyncResult,
        SyncState, TEARDOWN_FINALIZER,
    },
    cluster::lookup::{Lookup, Registration},
    deletion::{
        app_tree::{HubState, Node},
        finalizer::{Placement, wants_finalizer},
        outcome::obstacle,
    },
};
use unmoor_runtime::{Action, REREAD, RESYNC};

use super::ApplicationController;
use crate::{pruner::Freshness, sync::Findings};

const SLOW_RETRY: Duration = Duration::from_mins(1);

fn next_after(reason: Option<Reason>) -> Action {
    use Reason::*;
    match reason {
        None
        | Some(OutOfSync | Suspended | InvalidSpec | ClusterNotFound | SyncFailed | ApprovalRequired | ReadOnly) => {
            Action::RequeueAfter(RESYNC)
        }
        Some(Pinned | RolledBack | ObjectHeld | SyncWindowClosed | RolloutWaiting) => Action::RequeueAfter(RESYNC),
        Some(InvalidManifest | RenderFailed | PathNotFound | TooLarge) => Action::RequeueAfter(RESYNC),
        Some(RepositoryUnavailable | RevisionNotFound | AmbiguousRevision | ApplyFailed) => {
            Action::RetryWithBackoff(SLOW_RETRY)
        }
        Some(Progressing | Degraded | EngineFailed) => Action::RequeueAfter(SLOW_RETRY),
        Some(_) => Action::RetryWithBackoff(REREAD),
    }
}

impl ApplicationController {
    /// `observed_at` is when this version of the Application was read. A Git fetch that began later is fresh enough,
    /// even if another reconcile started it.
    pub(crate) async fn reconcile_live(
        &self,
        application: Arc<Application>,
        observed_at: Instant,
    ) -> Result<Action, Interrupt> {
        let began = Timestamp::now();
        self.records.note_deletion(&application, &application.spec.deletion_on_record(), &self.projects).await?;
        let destination = self.destination(&application).await;
        let placements = self.placements(&application.reference(), destination.as_ref()).await;
        let admitted = self.projects.admit(&application);
        let wanted = wants_finalizer(
            destination.as_ref().filter(|_| admitted.is_ok()),
            &self.own_placements(&application, destination.as_ref()).await,
        );
        let current = self.reconcile_finalizer(&application, wanted).await?;
        // The write of the finalizer names a resourceVersion, so its reply is as good as a live read.
        let confirmed_at = current.as_ref().is_some_and(|it| !Arc::ptr_eq(it, &application)).then(Instant::now);
        let is_as_seen = |it: &Arc<Application>| {
            it.metadata.generation == application.metadata.generation
                && it.requests() == application.requests()
                && !it.is_terminating()
        };
        let Some(application) = current.filter(is_as_seen) else {
            return Ok(Action::RetryWithBackoff(REREAD));
        };
        let mut findings = Findings { status: application.status.clone().unwrap_or_default(), ..Findings::default() };
        (findings.status.sync.status, findings.status.health) = (SyncState::Unknown, Health::default());
        let has_hooks_left = self.run_leftover_hooks(&placements).await;
        let converge = async {
            self.drain(&placements).await?;
            self.argocd
                .reconcile_delegates(&self.placements(&application.reference(), destination.as_ref()).await)
                .await?;
            let cluster = self.cluster_for(&application, admitted, destination, &placements).await?;
            self.runtime.hub.yield_to_finalizers().await;
            let fetch = application.wants_fetch().then_some(observed_at);
            self.deploy(&application, confirmed_at, &cluster, fetch, &mut findings).await
        };
        let problem = match converge.await {
            Ok(()) => None,
            Err(Interrupt::Stale(_)) => return Ok(Action::RetryWithBackoff(REREAD)),
            Err(Interrupt::Problem(problem)) => Some(problem),
        };
        let reason = problem.as_ref().map(|problem| problem.reason);
        // The registry reports "connecting" for a moment after it restarts. That says nothing about the Application, so
        // its status is left unchanged.
        let is_settled = application.current_status().is_some() && application.cluster().is_some();
        if reason == Some(Reason::ClusterConnecting) && is_settled {
            return Ok(Action::RetryWithBackoff(REREAD));
        }
        let Findings { mut status, has_applied, again_in, synced, warnings } = findings;
        if let Some(running) = &mut status.running {
            running.note_health(status.health.status, Timestamp::now());
            if status.sync.status == SyncState::Synced {
                running.note_synced(&status.sync.revision);
            }
        }
        status.observed_refresh = application.annotation(REFRESH_ANNOTATION).map(str::to_owned);
        // A running sync survives a temporary outage of the cluster or the repository. It ends if the problem needs a
        // user to fix it, as an invalid spec does.
        if status.sync.status == SyncState::Unknown && reason.is_some_and(Reason::needs_user_action) {
            status.operation = None;
        }
        // In these states the sync has not failed. It only waits, so its request must stay open.
        let is_waiting = matches!(reason, Some(Reason::ClusterConnecting | Reason::Restoring));
        let is_over = |request: &SyncRequest| !status.awaits(request) && !is_waiting;
        if let Some(request) = application.pending_request().filter(is_over) {
            status.last_request = Some(SyncResult { id: request.id, succeeded: has_applied });
        }
        self.runtime.hub.yield_to_finalizers().await;
        let node = Node::Application(application.reference());
        let alone = HubState { applications: vec![application.clone()], ..self.runtime.hub.empty_state() };
        let parents_synced = self.trees.parents_synced(&node, &*application, alone);
        let postponed = self
            .report(
                &application,
                status,
                problem.as_ref(),
                &warnings,
                ReconcileResult { began, synced, parents_synced },
            )
            .await?;
        self.retire_requests(&application).await?;
        let soonest = again_in.into_iter().chain(postponed).chain(has_hooks_left.then_some(REREAD)).min();
        Ok(soonest.map_or(next_after(reason), |pause| Action::RequeueAfter(pause.min(RESYNC))))
    }

    /// `None` if the spec names no valid destination.
    pub(crate) async fn destination(&self, application: &Application) -> Option<Lookup> {
        Some(self.fleet.resolve(&application.spec.destination.selector().ok()?).await)
    }

    async fn reconcile_finalizer(
        &self,
        application: &Arc<Application>,
        wanted: Option<bool>,
    ) -> Result<Option<Arc<Application>>, Problem> {
        match (wanted, application.has_finalizer(TEARDOWN_FINALIZER)) {
            (Some(true), false) => {
                self.runtime.hub.yield_to_finalizers().await;
                self.applications.add_finalizer(application, TEARDOWN_FINALIZER).await
            }
            (Some(false), true) => self.finalizers.remove_finalizer(application, "its Cluster is not registered").await,
            _ => Ok(Some(application.clone())),
        }
    }

    /// Returns the cluster to deploy to, or the problem that prevents deploying.
    async fn cluster_for(
        &self,
        application: &Application,
        admitted: Result<(), Problem>,
        destination: Option<Lookup>,
        placements: &[Placement],
    ) -> Result<Registration, Problem> {
        // A drain continues even if the spec is invalid, because the Cluster's deletion waits for the drain.
        let draining =
            placements.iter().filter(|it| it.cluster.found().is_some_and(|it| it.draining) && it.cluster.answers());
        let mut progress = None;
        for placement in draining.filter(|it| !it.inventory.spec.is_empty()) {
            let lines = self.pruner.prune(&placement.inventory, Freshness::Cached).await?;
            progress = obstacle(&lines, Reason::Deleting).or(progress);
        }
        let selector = application.spec.validate().and(admitted).and_then(|()| application.spec.destination.selector());
        let cluster = selector.and_then(|selector| destination.unwrap_or(Lookup::NotFound).required(&selector));
        match (cluster, progress) {
            (_, Some(progress)) => {
                Err(Reason::ClusterDraining.because(format!("its Cluster is being drained: {progress}")))
            }
            (Ok(cluster), _) if cluster.draining => {
                Err(Reason::ClusterDraining.because("its Cluster is being drained"))
            }
            (cluster, _) => cluster,
        }
    }

    async fn deploy(
        &self,
        application: &Arc<Application>,
        confirmed_at: Option<Instant>,
        cluster: &Registration,
        fetch: Option<Instant>,
        findings: &mut Findings,
    ) -> Result<(), Interrupt> {
        let identity = cluster.identity.clone().map_or_else(|| cluster.usable().map(|it| it.identity), Ok)?;
        let destination = ClusterRef { name: cluster.name.clone(), identity };
        let mut record = self.records.record(application, destination, confirmed_at).await?;
        // The Project must check the objects of an Inventory that the Application inherits. So an incomplete Inventory
        // is rebuilt first. That happens, for example, after a restore from a backup without Inventories.
        if record.spec().incomplete
            && self.projects.rules(&application.spec.project)?.must_check(record.spec(), application)
        {
            self.projects
                .rules(&application.spec.project)?
                .allow_destination(cluster, &application.spec.destination.namespace)?;
            cluster.usable()?;
            record.edit(|_| {}).await?;
            record.complete().await?;
        }
        record.bind(application, cluster, &self.projects).await?;
        let synced = async {
            if let Some(engine) = &application.spec.engine {
                return self.argocd.delegate(application, &engine.argocd, cluster, &mut record, findings).await;
            }
            cluster.usable()?;
            self.argocd.take_over(application, cluster, &mut record).await?;
            self.engine.sync(application, cluster, fetch, &mut record, findings).await
        };
        let synced = synced.await;
        if record.is_stored() {
            findings.status.cluster = Some(record.spec().cluster.clone());
        }
        self.hold_rebound_records(&record.inventory).await?;
        synced?;
        let left = self.leave_old_destinations(application, &record.inventory, &findings.status.sync.revision).await;
        left.inspect_err(|_| findings.synced = None)?;
        findings.status.health.problem().map_or(Ok(()), |problem| Err(problem.into()))
    }
}
