//! Renders, compares and applies. It owns Applications, ApplicationSets and their finalizers, and writes every intent.
//!
//! A pass can be cancelled at any `await`, which is no different from the process being killed there.

mod app_tree;
mod apply;
mod compare;
mod desired;
mod drift;
mod ending;
mod foreign;
mod hooks;
mod keyring;
mod limiter;
mod live;
mod metrics;
mod owned_objects;
mod peers;
mod placements;
mod projects;
mod prune;
mod record;
mod repair;
mod rpc;
mod sets;
mod share;
mod sync;
mod wake;
mod wave_health;
mod waves;
mod webhook;

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::service::RoutesBuilder;
use unmoor_kube::Store;
use unmoor_model::{
    AppRef,
    api::{Application, Inventory, Project, Stored},
    sync::drift::SelfHealBackoff,
};
use unmoor_proto::v1::{
    application_service_server::ApplicationServiceServer, application_set_service_server::ApplicationSetServiceServer,
};
use unmoor_render::{CacheOptions, Disk, Programs, Renderer};
use unmoor_runtime::{Action, Feed, Fleet, Queue, REREAD, RESYNC, Runtime, weak_callback};

use crate::metrics::Timings;

pub use crate::foreign::Unstick;

pub struct Options {
    /// How often each repository is asked for new commits.
    pub poll: Duration,
    pub programs: Programs,
    pub cache: CacheOptions,
    pub webhook_secret: Option<String>,
    pub unstick: Unstick,
}

struct Reconciler {
    runtime: Arc<Runtime>,
    applications: Store<Application>,
    inventories: Store<Inventory>,
    projects: Store<Project>,
    rules: projects::Compiled,
    sets: sets::Sets,
    limiter: limiter::ClusterLimiter,
    owned_objects: owned_objects::OwnedObjectIndex,
    delegates: foreign::Delegates,
    fleet: Fleet,
    keyring: keyring::Mirrors,
    sources: Renderer,
    queue: Arc<Queue<AppRef>>,
    deleted_projects: Arc<Queue<String>>,
    self_heal_backoffs: Mutex<HashMap<AppRef, SelfHealBackoff>>,
    timings: Timings,
    /// Signals each change of an Application to the streams that follow them.
    feed: Feed<AppRef, unmoor_proto::v1::Application>,
}

pub async fn start(runtime: &Arc<Runtime>, routes: &mut RoutesBuilder, options: Options) -> anyhow::Result<()> {
    let Options { poll, programs, cache, webhook_secret, unstick } = options;
    let (hub, cache) = (&runtime.hub, Disk::open(cache)?);
    unmoor_kube::check_crds(hub).await?;
    let reconciler = Arc::new_cyclic(|this| Reconciler {
        runtime: runtime.clone(),
        applications: Store::new(
            &hub.api,
            &hub.application_scope,
            weak_callback(this, Reconciler::application_changed),
        ),
        inventories: Store::new(&hub.api, &hub.namespace, weak_callback(this, Reconciler::inventory_changed)),
        projects: Store::new(&hub.api, &hub.namespace, weak_callback(this, Reconciler::project_changed)),
        rules: Mutex::default(),
        sets: sets::Sets::new(hub, this),
        limiter: limiter::ClusterLimiter::default(),
        owned_objects: owned_objects::OwnedObjectIndex::default(),
        delegates: foreign::Delegates::new(this),
        fleet: Fleet::new(runtime, "reconciler", weak_callback(this, Reconciler::fleet_changed)),
        keyring: keyring::Mirrors::new(hub, this),
        sources: Renderer::new(cache, programs, &runtime.metrics, weak_callback(this, Reconciler::repository_changed)),
        queue: Queue::new(),
        deleted_projects: Queue::new(),
        self_heal_backoffs: Mutex::default(),
        timings: Timings::new(&runtime.metrics),
        feed: Feed::default(),
    });
    runtime.mirror(&reconciler, |it| &it.applications);
    runtime.mirror(&reconciler, |it| &it.inventories);
    runtime.mirror(&reconciler, |it| &it.projects);
    runtime.mirror(&reconciler, |it| &it.sets.store);
    runtime.spawn_with("the view of the fleet", &reconciler, |it| async move { it.fleet.run().await });
    runtime.spawn_with("the watcher's events", &reconciler, |it| async move { it.follow_objects().await });
    runtime.spawn_with("the polling", &reconciler, |it| async move { it.poll_repositories(poll).await });
    tokio::join!(
        reconciler.applications.ready(),
        reconciler.inventories.ready(),
        reconciler.projects.ready(),
        reconciler.sets.store.ready(),
        keyring::Mirrors::start(runtime, &reconciler)
    );
    let span = |name: &AppRef| tracing::info_span!("reconcile", application = %name, cluster = tracing::field::Empty);
    runtime.spawn("the passes", reconciler.queue.run(&reconciler, span, Reconciler::reconcile));
    let span = |name: &String| tracing::info_span!("release", project = name);
    runtime.spawn(
        "the release of Projects",
        reconciler.deleted_projects.run(&reconciler, span, Reconciler::let_project_go),
    );
    sets::start(&reconciler);
    runtime.on_shard_change(&reconciler, Reconciler::shards_changed);
    runtime.spawn_with("the other replicas' webhooks", &reconciler, |it| async move { it.follow_pushes().await });
    foreign::start_unsticking(&reconciler, unstick);
    metrics::publish(&reconciler);
    *routes =
        webhook::route(std::mem::take(routes).routes().into_axum_router(), reconciler.clone(), webhook_secret).into();
    routes.add_service(ApplicationSetServiceServer::new(rpc::Api(reconciler.clone())));
    routes.add_service(ApplicationServiceServer::new(rpc::Api(reconciler)));
    Ok(())
}

impl Reconciler {
    async fn reconcile(self: Arc<Self>, name: AppRef) -> Action {
        let application = self.applications.named(&name);
        if !self.owns(&name, application.as_deref()).await {
            return application.map_or(Action::AwaitChange, |_| Action::RequeueAfter(RESYNC));
        }
        application.as_ref().inspect(|it| _ = tracing::Span::current().record("cluster", it.cluster_name()));
        // Passes that have waited for a turn share the reads that were made meanwhile.
        let edition =
            |it: &Application| (it.uid(), (!it.is_terminating()).then(|| it.metadata.resource_version.clone()));
        let (first, began) = (application.as_deref().map(edition), Instant::now());
        let work = async || {
            let Some(application) = self.applications.named(&name) else {
                return Box::pin(self.drain_leftovers(&name)).await;
            };
            let observed_at = if first == Some(edition(&application)) { began } else { Instant::now() };
            match application.is_terminating() {
                true => Box::pin(self.finalize(&application, observed_at)).await,
                false => Box::pin(self.reconcile_live(application, observed_at)).await,
            }
        };
        let cluster = if let Some(application) = &application { self.destination(application).await } else { None };
        // A release never waits for a turn, and no deadline passes in the queue for one.
        let is_ending = application.as_ref().is_some_and(|it| it.is_terminating());
        let next = match cluster.filter(|it| it.answers() || !is_ending).and_then(|it| Some(it.found()?.name.clone())) {
            Some(cluster) => {
                // Teardowns queue apart, so that a mass sync does not use up their time.
                let queue = if is_ending { format!("{cluster}/ending") } else { cluster };
                let left = application.and_then(|it| it.deadline()).map(|it| it.duration_since(Timestamp::now()));
                self.limiter
                    .take(&queue, left.map_or(Duration::from_hours(1), |it| it.try_into().unwrap_or_default()), work)
                    .await
            }
            None => work().await,
        };
        next.unwrap_or_else(|problem| {
            tracing::warn!("{problem}");
            Action::RetryWithBackoff(REREAD)
        })
    }
}
