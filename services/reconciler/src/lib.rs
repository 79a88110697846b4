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
mod holdings;
mod hooks;
mod keyring;
mod live;
mod metrics;
mod peers;
mod placements;
mod projects;
mod prune;
mod record;
mod repair;
mod rpc;
mod sets;
mod share;
mod source;
mod sync;
mod turns;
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
    sync::drift::Fight,
};
use unmoor_proto::v1::{
    application_service_server::ApplicationServiceServer, application_set_service_server::ApplicationSetServiceServer,
};
use unmoor_runtime::{Feed, Fleet, Next, Queue, REREAD, RESYNC, Shell, calling};

pub use crate::{
    foreign::Unstick,
    source::{CacheOptions, Programs},
};
use crate::{
    metrics::Timings,
    source::{Disk, Sources},
};

pub struct Options {
    /// How often each repository is asked for new commits.
    pub poll: Duration,
    pub programs: Programs,
    pub cache: CacheOptions,
    pub webhook_secret: Option<String>,
    pub unstick: Unstick,
}

struct Reconciler {
    shell: Arc<Shell>,
    applications: Store<Application>,
    inventories: Store<Inventory>,
    projects: Store<Project>,
    rules: projects::Compiled,
    sets: sets::Sets,
    turns: turns::Turns,
    holdings: holdings::Holdings,
    delegates: foreign::Delegates,
    fleet: Fleet,
    keyring: keyring::Mirrors,
    sources: Sources,
    queue: Arc<Queue<AppRef>>,
    deleted_projects: Arc<Queue<String>>,
    fights: Mutex<HashMap<AppRef, Fight>>,
    timings: Timings,
    /// Signals each change of an Application to the streams that follow them.
    feed: Feed<AppRef, unmoor_proto::v1::Application>,
}

pub async fn start(shell: &Arc<Shell>, routes: &mut RoutesBuilder, options: Options) -> anyhow::Result<()> {
    let Options { poll, programs, cache, webhook_secret, unstick } = options;
    let (hub, cache) = (&shell.hub, Disk::open(cache)?);
    unmoor_kube::check_crds(hub).await?;
    let reconciler = Arc::new_cyclic(|this| Reconciler {
        shell: shell.clone(),
        applications: Store::new(&hub.api, &hub.application_scope, calling(this, Reconciler::application_changed)),
        inventories: Store::new(&hub.api, &hub.namespace, calling(this, Reconciler::inventory_changed)),
        projects: Store::new(&hub.api, &hub.namespace, calling(this, Reconciler::project_changed)),
        rules: Mutex::default(),
        sets: sets::Sets::new(hub, this),
        turns: turns::Turns::default(),
        holdings: holdings::Holdings::default(),
        delegates: foreign::Delegates::new(this),
        fleet: Fleet::new(shell, "reconciler", calling(this, Reconciler::fleet_changed)),
        keyring: keyring::Mirrors::new(hub, this),
        sources: Sources::new(cache, programs, &shell.metrics, calling(this, Reconciler::repository_changed)),
        queue: Queue::new(),
        deleted_projects: Queue::new(),
        fights: Mutex::default(),
        timings: Timings::new(&shell.metrics),
        feed: Feed::default(),
    });
    shell.mirror(&reconciler, |it| &it.applications);
    shell.mirror(&reconciler, |it| &it.inventories);
    shell.mirror(&reconciler, |it| &it.projects);
    shell.mirror(&reconciler, |it| &it.sets.store);
    shell.spawn_with("the view of the fleet", &reconciler, |it| async move { it.fleet.run().await });
    shell.spawn_with("the watcher's events", &reconciler, |it| async move { it.follow_objects().await });
    shell.spawn_with("the polling", &reconciler, |it| async move { it.poll_repositories(poll).await });
    tokio::join!(
        reconciler.applications.ready(),
        reconciler.inventories.ready(),
        reconciler.projects.ready(),
        reconciler.sets.store.ready(),
        keyring::Mirrors::start(shell, &reconciler)
    );
    let span = |name: &AppRef| tracing::info_span!("reconcile", application = %name, cluster = tracing::field::Empty);
    shell.spawn("the passes", reconciler.queue.run(&reconciler, span, Reconciler::pass));
    let span = |name: &String| tracing::info_span!("release", project = name);
    shell.spawn(
        "the release of Projects",
        reconciler.deleted_projects.run(&reconciler, span, Reconciler::let_project_go),
    );
    sets::start(&reconciler);
    shell.on_new_shares(&reconciler, Reconciler::shares_changed);
    shell.spawn_with("the other replicas' webhooks", &reconciler, |it| async move { it.follow_pushes().await });
    foreign::start_unsticking(&reconciler, unstick);
    metrics::publish(&reconciler);
    *routes =
        webhook::route(std::mem::take(routes).routes().into_axum_router(), reconciler.clone(), webhook_secret).into();
    routes.add_service(ApplicationSetServiceServer::new(rpc::Api(reconciler.clone())));
    routes.add_service(ApplicationServiceServer::new(rpc::Api(reconciler)));
    Ok(())
}

impl Reconciler {
    async fn pass(self: Arc<Self>, name: AppRef) -> Next {
        let application = self.applications.named(&name);
        if !self.owns(&name, application.as_deref()).await {
            return application.map_or(Next::Rest, |_| Next::After(RESYNC));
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
            let seen = if first == Some(edition(&application)) { began } else { Instant::now() };
            match application.is_terminating() {
                true => Box::pin(self.end(&application, seen)).await,
                false => Box::pin(self.tend(application, seen)).await,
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
                self.turns
                    .take(&queue, left.map_or(Duration::from_hours(1), |it| it.try_into().unwrap_or_default()), work)
                    .await
            }
            None => work().await,
        };
        next.unwrap_or_else(|problem| {
            tracing::warn!("{problem}");
            Next::Retry(REREAD)
        })
    }
}
