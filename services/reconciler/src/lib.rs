//! The reconciler renders, compares and applies. It owns Applications, ApplicationSets and their finalizers, and it
//! writes every intent to delete. The pruner carries those intents out.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `triggers` | Caches the hub, and queues a reconcile when something changes |
//! | `application` | Reconciles and finalizes one Application |
//! | `sync` | Applies one Application's manifests, wave by wave |
//! | `appset` | Reconciles and finalizes one ApplicationSet |
//! | `rollouts` | Lets a change reach an ApplicationSet's Applications step by step |
//! | `app_tree` | Finds out whether another Application may want an object before it is deleted |
//! | `binning` | Puts a deleted Application or ApplicationSet in the bin |
//! | `project` | Says what a Project allows |
//! | `proposal` | Plans what a pull request would do |
//! | `argocd` | Delegates to Argo CD, and takes over from it |
//! | `api` | Serves gRPC and the webhook |
//!
//! A reconcile can be cancelled at any `await`. That has the same effect as killing the process at that point.

mod api;
mod app_tree;
mod application;
mod appset;
mod argocd;
mod binning;
mod metrics;
mod owned_objects;
mod project;
mod proposal;
mod pruner;
mod record;
mod removals;
mod rollouts;
mod status_pacer;
mod sync;
mod triggers;
mod watcher;

use std::{sync::Arc, time::Duration};

use tonic::service::RoutesBuilder;
use unmoor_health::Scripts;
use unmoor_model::AppRef;
use unmoor_proto::v1::{
    application_service_server::ApplicationServiceServer, application_set_service_server::ApplicationSetServiceServer,
    project_service_server::ProjectServiceServer,
};
use unmoor_render::{CacheOptions, Disk, Programs};
use unmoor_runtime::Runtime;

use crate::{
    api::{
        Api, Grpc,
        webhook::{self, Pushes},
    },
    app_tree::AppTrees,
    application::{ApplicationController, Finalizers},
    appset::{GeneratorServers, SetController},
    argocd::ArgoCd,
    binning::Binning,
    project::Projects,
    proposal::{PLANS_AT_ONCE, Planner},
    pruner::PrunerClient,
    record::Records,
    rollouts::Rollouts,
    sync::SyncEngine,
    triggers::Triggers,
    watcher::WatcherClient,
};

pub use crate::{argocd::Unstick, proposal::local_files};

/// The reconciler's startup options.
pub struct Options {
    /// How often each repository is asked for new commits.
    pub poll: Duration,
    pub programs: Programs,
    pub cache: CacheOptions,
    pub webhook_secret: Option<String>,
    pub unstick: Unstick,
    /// The health scripts from the directory.
    pub health_scripts: Scripts,
    /// How long a deleted Application stays in the bin, unless it or its Project says otherwise.
    pub undo_window: Duration,
    /// Whether each Application has a series of its own in the metrics.
    pub has_application_metrics: bool,
}

/// Starts the controllers once the caches are filled, and adds the reconciler's services to `routes`.
pub async fn start(runtime: &Arc<Runtime>, routes: &mut RoutesBuilder, options: Options) -> anyhow::Result<()> {
    let disk = Disk::open(options.cache)?;
    unmoor_kube::check_crds(&runtime.hub).await?;
    let caches = Triggers::new(runtime, disk, options.programs, options.health_scripts);
    caches.start(options.poll).await;
    let Parts { application_controller, set_controller, api } = Parts::new(runtime, &caches, options.undo_window);

    let span = |name: &AppRef| tracing::info_span!("reconcile", application = %name, cluster = tracing::field::Empty);
    runtime
        .spawn("the Applications", caches.queue.run(&application_controller, span, ApplicationController::reconcile));
    let span = |name: &AppRef| tracing::info_span!("generate", set = %name);
    runtime.spawn("the ApplicationSets", caches.set_queue.run(&set_controller, span, SetController::reconcile_set));
    let span = |_: &AppRef| tracing::Span::none();
    runtime.spawn("the rollouts", caches.rollout_queue.run(&set_controller.rollouts, span, Rollouts::reconcile));
    let span = |name: &String| tracing::info_span!("release", project = name);
    runtime.spawn("the deleted Projects", caches.deleted_projects.run(&caches.projects, span, Projects::finalize));
    argocd::start_unsticking(runtime, caches.inventories.clone(), options.unstick);
    metrics::publish(&api.records);
    if options.has_application_metrics {
        metrics::publish_each_application(&api.records);
    }

    let pushes = Arc::new(Pushes {
        runtime: runtime.clone(),
        applications: caches.applications.clone(),
        renderer: caches.renderer.clone(),
    });
    runtime.spawn_with("the other replicas' webhooks", &pushes, |pushes| async move { pushes.follow_pushes().await });
    *routes = webhook::route(std::mem::take(routes).routes().into_axum_router(), pushes, options.webhook_secret).into();
    routes.add_service(ProjectServiceServer::new(Grpc(api.clone())));
    routes.add_service(ApplicationSetServiceServer::new(Grpc(api.clone())));
    routes
        .add_service(ApplicationServiceServer::new(Grpc(api)).max_decoding_message_size(unmoor_proto::MAX_LOCAL_BYTES));
    Ok(())
}

/// The two controllers and the API. Each holds only the caches and the components that it uses.
struct Parts {
    application_controller: Arc<ApplicationController>,
    set_controller: Arc<SetController>,
    api: Arc<Api>,
}

impl Parts {
    fn new(runtime: &Arc<Runtime>, caches: &Triggers, undo_window: Duration) -> Self {
        let binning =
            Arc::new(Binning { runtime: runtime.clone(), items: caches.bin.clone(), default_window: undo_window });
        let pruner = Arc::new(PrunerClient { runtime: runtime.clone(), inventories: caches.inventories.clone() });
        let records = Arc::new(Records {
            runtime: runtime.clone(),
            applications: caches.applications.clone(),
            inventories: caches.inventories.clone(),
            pruner: pruner.clone(),
        });
        let trees = Arc::new(AppTrees {
            status_pacer: caches.status_pacer.clone(),
            runtime: runtime.clone(),
            applications: caches.applications.clone(),
            sets: caches.sets.clone(),
            inventories: caches.inventories.clone(),
            fleet: caches.fleet.clone(),
            projects: caches.projects.clone(),
            renderer: caches.renderer.clone(),
            queue: caches.queue.clone(),
            set_queue: caches.set_queue.clone(),
            requests: Default::default(),
        });
        runtime.spawn_with("the trees for prunes", &trees, AppTrees::serve_prunes);
        let rollouts = Arc::new(Rollouts {
            applications: caches.applications.clone(),
            sets: caches.sets.clone(),
            queue: caches.queue.clone(),
            set_queue: caches.set_queue.clone(),
        });
        let engine = Arc::new(SyncEngine {
            rollouts: rollouts.clone(),
            health_scripts: caches.health_scripts.clone(),
            runtime: runtime.clone(),
            applications: caches.applications.clone(),
            sets: caches.sets.clone(),
            projects: caches.projects.clone(),
            renderer: caches.renderer.clone(),
            records: records.clone(),
            trees: trees.clone(),
            bin: caches.bin.clone(),
            queue: caches.queue.clone(),
            owned_objects: caches.owned_objects.clone(),
            status_pacer: caches.status_pacer.clone(),
            watcher: WatcherClient::start(runtime),
            orphans: Default::default(),
            self_heal_backoffs: Default::default(),
        });
        let argocd = Arc::new(ArgoCd {
            runtime: runtime.clone(),
            applications: caches.applications.clone(),
            inventories: caches.inventories.clone(),
            fleet: caches.fleet.clone(),
            projects: caches.projects.clone(),
            queue: caches.queue.clone(),
            records: records.clone(),
            engine: engine.clone(),
            delegates: Default::default(),
        });
        let finalizers = Arc::new(Finalizers {
            runtime: runtime.clone(),
            applications: caches.applications.clone(),
            timings: caches.timings.clone(),
        });
        let application_controller = Arc::new(ApplicationController {
            runtime: runtime.clone(),
            applications: caches.applications.clone(),
            inventories: caches.inventories.clone(),
            fleet: caches.fleet.clone(),
            projects: caches.projects.clone(),
            records: records.clone(),
            trees: trees.clone(),
            pruner: pruner.clone(),
            engine: engine.clone(),
            argocd: argocd.clone(),
            finalizers: finalizers.clone(),
            binning: binning.clone(),
            queue: caches.queue.clone(),
            limiter: Default::default(),
            status_pacer: caches.status_pacer.clone(),
        });
        let set_controller = Arc::new(SetController {
            runtime: runtime.clone(),
            applications: caches.applications.clone(),
            sets: caches.sets.clone(),
            fleet: caches.fleet.clone(),
            projects: caches.projects.clone(),
            renderer: caches.renderer.clone(),
            queue: caches.queue.clone(),
            trees: trees.clone(),
            finalizers: finalizers.clone(),
            binning,
            rollouts,
            set_repositories: caches.set_repositories.clone(),
            servers: GeneratorServers::new(runtime.clone()),
        });
        let planner = Planner {
            runtime: runtime.clone(),
            fleet: caches.fleet.clone(),
            trees: trees.clone(),
            engine: engine.clone(),
            set_controller: set_controller.clone(),
            pruner: pruner.clone(),
            turns: tokio::sync::Semaphore::new(PLANS_AT_ONCE),
        };
        let api = Arc::new(Api {
            planner,
            runtime: runtime.clone(),
            applications: caches.applications.clone(),
            sets: caches.sets.clone(),
            inventories: caches.inventories.clone(),
            fleet: caches.fleet.clone(),
            projects: caches.projects.clone(),
            queue: caches.queue.clone(),
            set_queue: caches.set_queue.clone(),
            records: records.clone(),
            trees: trees.clone(),
            pruner: pruner.clone(),
            engine: engine.clone(),
            set_controller: set_controller.clone(),
            bin: caches.bin.clone(),
            feed: caches.feed.clone(),
        });
        Self { application_controller, set_controller, api }
    }
}
