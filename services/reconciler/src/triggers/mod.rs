//! Caches the hub's resources, and queues the reconciles that each change requires.
//!
//! A trigger carries no data: it only asks for a reconcile. A lost or repeated trigger changes when the work happens,
//! but not its result.

mod applications;
mod commits;
mod sets;

use std::{sync::Arc, time::Duration};

use unmoor_health::{LiveScripts, Scripts};
use unmoor_kube::Store;
use unmoor_model::{
    AppRef,
    api::{Application, ApplicationSet, BinItem, Inventory},
};
use unmoor_render::{Disk, Programs, Renderer};
use unmoor_runtime::{Feed, Fleet, Queue, Runtime, weak_callback};

use crate::{
    appset::SetRepositories,
    metrics::Timings,
    owned_objects::OwnedObjectIndex,
    project::{KeyringCache, Projects},
    status_pacer::StatusPacer,
};

/// Holds the caches and the queues, and fills the queues as the caches change.
pub struct Triggers {
    pub runtime: Arc<Runtime>,
    pub applications: Arc<Store<Application>>,
    pub sets: Arc<Store<ApplicationSet>>,
    pub inventories: Arc<Store<Inventory>>,
    pub bin: Arc<Store<BinItem>>,
    pub fleet: Arc<Fleet>,
    pub projects: Arc<Projects>,
    pub health_scripts: Arc<LiveScripts>,
    pub renderer: Arc<Renderer>,
    pub queue: Arc<Queue<AppRef>>,
    pub status_pacer: Arc<StatusPacer>,
    pub set_queue: Arc<Queue<AppRef>>,
    pub rollout_queue: Arc<Queue<AppRef>>,
    pub feed: Arc<Feed<AppRef, unmoor_proto::v1::Application>>,
    pub owned_objects: Arc<OwnedObjectIndex>,
    pub set_repositories: Arc<SetRepositories>,
    pub timings: Arc<Timings>,
    pub deleted_projects: Arc<Queue<String>>,
    /// The URLs of the large repositories whose Applications are yet to be queued.
    changed_repositories: Arc<Queue<String>>,
}

impl Triggers {
    /// The caches are empty until [`start`](Self::start) is called.
    pub fn new(runtime: &Arc<Runtime>, disk: Disk, programs: Programs, health_scripts: Scripts) -> Arc<Self> {
        let (api, control, scope) = (&runtime.hub.api, &runtime.hub.namespace, &runtime.hub.application_scope);
        Arc::new_cyclic(|this| {
            let applications = Arc::new(runtime.hub.applications(weak_callback(this, Self::application_changed)));
            let sets = Arc::new(Store::new(api, scope, weak_callback(this, Self::set_changed)));
            let projects = Projects {
                runtime: runtime.clone(),
                store: Store::new(api, control, weak_callback(this, Self::project_changed)),
                compiled: Default::default(),
                keyring: KeyringCache::new(&runtime.hub, weak_callback(this, |this: &Self, ()| this.keys_changed())),
                applications: applications.clone(),
                sets: sets.clone(),
            };
            let queue = Queue::paced_by(&runtime.hub);
            let on_new_commit = weak_callback(this, Self::repository_changed);
            Self {
                runtime: runtime.clone(),
                applications,
                sets,
                inventories: Arc::new(runtime.hub.inventories(weak_callback(this, Self::inventory_changed))),
                bin: Arc::new(runtime.hub.bin_items(weak_callback(this, Self::bin_item_changed))),
                projects: Arc::new(projects),
                fleet: Arc::new(Fleet::new(runtime, "reconciler", weak_callback(this, Self::fleet_changed))),
                renderer: Arc::new(Renderer::new(disk, programs, &runtime.metrics, on_new_commit)),
                health_scripts: LiveScripts::new(
                    runtime,
                    health_scripts,
                    weak_callback(this, |this: &Self, ()| this.enqueue_all()),
                ),
                status_pacer: Arc::new(StatusPacer::new(&queue)),
                queue,
                set_queue: Queue::new(),
                rollout_queue: Queue::new(),
                deleted_projects: Queue::new(),
                changed_repositories: Queue::new(),
                set_repositories: Arc::default(),
                owned_objects: Arc::default(),
                feed: Arc::default(),
                timings: Arc::new(Timings::new(&runtime.metrics)),
            }
        })
    }

    /// Starts the watches and the polling, and waits until every cache has been filled.
    pub async fn start(self: &Arc<Self>, poll: Duration) {
        let runtime = &self.runtime;
        runtime.run_cache(self, |this| &this.applications);
        runtime.run_cache(self, |this| &this.inventories);
        runtime.run_cache(self, |this| &this.sets);
        runtime.run_cache(self, |this| &this.bin);
        runtime.spawn_with("the view of the fleet", self, |this| async move { this.fleet.run().await });
        runtime.spawn_with("the watcher's events", self, |this| async move { this.follow_objects().await });
        runtime.spawn_with("the polling", self, |this| async move { this.poll_repositories(poll).await });
        let span = |_: &String| tracing::Span::none();
        runtime.spawn("the new commits", self.changed_repositories.run(self, span, Self::enqueue_readers));
        tokio::join!(
            self.applications.ready(),
            self.inventories.ready(),
            self.sets.ready(),
            self.bin.ready(),
            self.projects.start(),
            self.health_scripts.start(runtime)
        );

        // In `unmoor run`, the registry serves only after this function has returned.
        let this = self.clone();
        tokio::spawn(async move { this.look_up_destinations().await });
        runtime.spawn_with("the sets' view of the fleet", self, |this| async move { this.follow_fleet().await });
        runtime.on_shard_change(self, Self::shards_changed);
    }
}
