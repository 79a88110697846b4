//! The Application controller. It checks that this replica owns the Application, and waits for a turn on the cluster.
//! Then it runs [`reconcile`] for a live Application, or [`finalize`] for one that is being deleted.

mod destinations;
mod finalize;
mod finalizers;
mod limiter;
mod placements;
mod reconcile;
mod status;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::{Instant, timeout};
use unmoor_kube::{Store, urgently};
use unmoor_model::{
    AppRef,
    api::{Application, Inventory, Stored},
};
use unmoor_runtime::{Action, Fleet, Priority, Queue, REREAD, RESYNC, Runtime};

use self::limiter::ClusterLimiter;
use crate::{
    app_tree::AppTrees, argocd::ArgoCd, project::Projects, pruner::PrunerClient, record::Records,
    status_pacer::StatusPacer, sync::SyncEngine,
};

pub use finalizers::Finalizers;

/// Reconciles Applications, and writes their status and their finalizer.
pub struct ApplicationController {
    pub runtime: Arc<Runtime>,
    pub applications: Arc<Store<Application>>,
    pub inventories: Arc<Store<Inventory>>,
    pub fleet: Arc<Fleet>,
    pub projects: Arc<Projects>,
    pub records: Arc<Records>,
    pub trees: Arc<AppTrees>,
    pub pruner: Arc<PrunerClient>,
    pub engine: Arc<SyncEngine>,
    pub argocd: Arc<ArgoCd>,
    pub finalizers: Arc<Finalizers>,
    pub binning: Arc<crate::binning::Binning>,
    pub queue: Arc<Queue<AppRef>>,
    pub limiter: ClusterLimiter,
    pub status_pacer: Arc<StatusPacer>,
}

impl ApplicationController {
    pub(crate) async fn reconcile(self: Arc<Self>, name: AppRef) -> Action {
        let application = self.applications.named(&name);
        if application.is_none() {
            self.status_pacer.forget(&name);
        }
        if !self.owns(&name, application.as_deref()).await {
            return application.map_or(Action::AwaitChange, |_| Action::RequeueAfter(RESYNC));
        }
        application.as_ref().inspect(|it| _ = tracing::Span::current().record("cluster", it.cluster_name()));
        // If the Application does not change while it waits for a turn, `observed_at` is the start of the wait. The
        // reconcile can then reuse the reads and fetches that other reconciles made in the meantime.
        let edition =
            |it: &Application| (it.uid(), (!it.is_terminating()).then(|| it.metadata.resource_version.clone()));
        let (first, began) = (application.as_deref().map(edition), Instant::now());
        let work = async || {
            let Some(application) = self.applications.named(&name) else {
                return Box::pin(self.drain_leftovers(&name)).await;
            };
            let observed_at = if first == Some(edition(&application)) { began } else { Instant::now() };
            if application.is_terminating() {
                return Box::pin(self.finalize(&application, observed_at)).await;
            }
            let reconcile = Box::pin(self.reconcile_live(application, observed_at));
            match self.queue.priority_of(&name) {
                Priority::Immediate => urgently(reconcile).await,
                _ => reconcile.await,
            }
        };
        let cluster = if let Some(application) = &application { self.destination(application).await } else { None };
        // A terminating Application whose cluster does not answer skips the queue, so that its finalizer can be removed
        // without delay. No Application waits in the queue beyond its deadline.
        let is_ending = application.as_ref().is_some_and(|it| it.is_terminating());
        let next = match cluster.filter(|it| it.answers() || !is_ending).and_then(|it| Some(it.found()?.name.clone())) {
            Some(cluster) => {
                // Teardowns have their own queue, so that a large number of syncs cannot delay them until their
                // deadlines.
                let turns = self.limiter.turns_of(&if is_ending { format!("{cluster}/ending") } else { cluster });
                let left = application.and_then(|it| it.deadline()).map(|it| it.duration_since(Timestamp::now()));
                let patience = left.map_or(Duration::from_hours(1), |it| it.try_into().unwrap_or_default());
                let turn = timeout(patience, self.queue.wait_by_priority(&name, |priority| turns.take(priority))).await;
                // The future is created only now, so that a waiting reconcile uses almost no memory.
                turn.unwrap_or_default().spend_on(Box::pin(work())).await
            }
            None => Box::pin(work()).await,
        };
        next.unwrap_or_else(|interrupt| {
            tracing::warn!("{interrupt}");
            Action::RetryWithBackoff(REREAD)
        })
    }

    /// Whether this replica is responsible for the Application.
    pub(crate) async fn owns(&self, name: &AppRef, application: Option<&Application>) -> bool {
        if !self.runtime.replicas.may_be_several() {
            return true;
        }
        // The destination is looked up even for Applications that another replica owns. The lookup is what makes this
        // replica notice later changes to that Cluster.
        let destination = if let Some(it) = application { self.destination(it).await } else { None };
        let identity = match application {
            Some(it) => it.cluster().map(|it| it.identity.clone()).or_else(|| destination?.found()?.identity.clone()),
            None => self
                .inventories
                .of(&self.runtime.hub.namespace, name)
                .first()
                .map(|it| it.spec.cluster.identity.clone()),
        };
        self.runtime.replicas.owns(&identity.map_or_else(|| name.to_string(), |identity| identity.0))
    }
}
