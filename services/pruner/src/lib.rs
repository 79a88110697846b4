//! The pruner service plans and carries out every deletion, finishes the teardowns of leftovers, and looks after
//! the bin.
//!
//! `unmoor_model::deletion::plan` makes the decisions. This crate gathers the facts for it, acts on its verdicts, and
//! reports the outcomes.

mod act;
mod binning;
mod explain;
mod facts;
mod grpc;
mod leftovers;
mod preview;
mod prune;
mod report;
mod untracked;

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tonic::service::RoutesBuilder;
use unmoor_kube::{Change, DeleteRights, Store, Target};
use unmoor_model::{
    ClusterId, Problem, Reason,
    api::{Application, ClusterRef, Inventory, Selector, Stored},
    cluster::lookup::Lookup,
    deletion::plan::PlatformObject,
};
use unmoor_proto::v1::pruner_service_server::PrunerServiceServer;
use unmoor_runtime::{Fleet, Queue, Runtime, metrics::Counters};

/// The pruner's settings.
pub struct Options {
    pub delete_rights: DeleteRights,
    /// How long a leftover is kept after its cluster is no longer registered.
    pub retention: Duration,
    /// More objects that do not keep a Namespace from being deleted.
    pub platform_objects: Vec<PlatformObject>,
    /// How long a volume stays in the bin, unless its Application or Project says otherwise.
    pub undo_window: Duration,
}

struct Pruner {
    runtime: Arc<Runtime>,
    inventories: Store<Inventory>,
    applications: Store<Application>,
    fleet: Fleet,
    bin: binning::Bin,
    delete_rights: DeleteRights,
    /// The Inventories to look at, by name, in case they are leftovers.
    queue: Arc<Queue<String>>,
    /// How long a leftover is kept after its cluster is no longer registered.
    retention: Duration,
    platform_objects: Vec<PlatformObject>,
    /// The clusters that have been scanned for marked objects that are in no Inventory.
    scanned: Mutex<HashSet<ClusterId>>,
    /// For each Inventory, the first failure of its last pass, so that a retry does not report the same failure again.
    failures: Mutex<HashMap<String, String>>,
    fleet_changed_at: Mutex<Instant>,
    /// Whether the caches have been filled. Until then, every Inventory would look like a leftover.
    has_started: AtomicBool,
    outcomes: Counters,
    notices: mpsc::Sender<report::Notice>,
}

/// Starts the pruner's background tasks, and adds its gRPC service to `routes`.
pub async fn start(runtime: &Arc<Runtime>, routes: &mut RoutesBuilder, options: Options) {
    let Options { delete_rights, retention, platform_objects, undo_window } = options;
    let hub = &runtime.hub;
    let (notices, unsent) = mpsc::channel(report::MAX_UNSENT);
    let pruner = Arc::new_cyclic(|this| Pruner {
        runtime: runtime.clone(),
        inventories: hub.inventories(unmoor_runtime::weak_callback(this, Pruner::inventory_changed)),
        applications: hub.applications(unmoor_runtime::weak_callback(this, Pruner::application_changed)),
        fleet: Fleet::new(runtime, "pruner", unmoor_runtime::weak_callback(this, Pruner::fleet_changed)),
        bin: binning::Bin::new(
            runtime,
            undo_window,
            unmoor_runtime::weak_callback(this, |pruner: &Pruner, change| pruner.bin.changed(change)),
        ),
        queue: Queue::new(),
        delete_rights,
        retention,
        platform_objects,
        scanned: Mutex::default(),
        failures: Mutex::default(),
        fleet_changed_at: Mutex::new(Instant::now()),
        has_started: AtomicBool::new(false),
        outcomes: runtime.metrics.counters("unmoor_pruned_objects", "What the pruner did to objects, by outcome"),
        notices,
    });
    runtime.run_cache(&pruner, |it| &it.inventories);
    runtime.run_cache(&pruner, |it| &it.applications);
    runtime.run_cache(&pruner, |it| &it.bin.items);
    runtime.spawn_with("the cache of cluster lookups", &pruner, |it| async move { it.fleet.run().await });
    runtime.spawn_with("the Kubernetes Events", &pruner, |it| async move { it.record_events(unsent).await });
    tokio::join!(pruner.inventories.ready(), pruner.applications.ready(), pruner.bin.items.ready());
    pruner.has_started.store(true, Ordering::SeqCst);
    pruner.enqueue_leftovers();
    let span = |name: &String| tracing::debug_span!("leftover", inventory = name);
    runtime.spawn("the leftovers", pruner.queue.run(&pruner, span, Pruner::reconcile_leftover));
    let span = |name: &String| tracing::debug_span!("bin", item = name);
    runtime.spawn("the bin", pruner.bin.queue.run(&pruner, span, Pruner::reconcile_bin_item));
    runtime.spawn_with("the scan for lost items of the bin", &pruner, |it| async move { it.rebuild_bin().await });
    binning::publish_metrics(&pruner);
    runtime.on_shard_change(&pruner, Pruner::enqueue_all);
    runtime.spawn_with("the scan for untracked objects", &pruner, |it| async move { it.scan_untracked().await });
    routes.add_service(
        PrunerServiceServer::from_arc(pruner).max_decoding_message_size(unmoor_runtime::grpc::MAX_MESSAGE_BYTES),
    );
}

impl Pruner {
    fn inventory_changed(&self, change: Change<Inventory>) {
        match (change.before, change.after) {
            (Some(gone), None) => {
                self.failures.lock().remove(gone.name());
                if !gone.spec.is_empty() {
                    self.scanned.lock().remove(&gone.spec.cluster.identity);
                }
            }
            (before, Some(inventory)) => {
                self.enqueue_if_leftover(&inventory);
                self.enqueue_retainers(before.as_ref().map(|before| &before.spec), &inventory.spec);
            }
            (None, None) => {}
        }
    }

    fn application_changed(&self, change: Change<Application>) {
        let Some(application) = change.latest().map(|it| it.reference()) else { return };
        self.inventories
            .of(&self.runtime.hub.namespace, &application)
            .iter()
            .for_each(|it| self.enqueue_if_leftover(it));
    }

    fn fleet_changed(&self, changes: HashMap<Selector, Lookup>) {
        *self.fleet_changed_at.lock() = Instant::now();
        self.bin.enqueue_volumes();
        for inventory in self.inventories.on_clusters(changes) {
            self.enqueue_if_leftover(&inventory);
        }
    }

    fn enqueue_all(&self) {
        self.bin.enqueue_all();
        self.enqueue_leftovers();
    }

    fn enqueue_leftovers(&self) {
        self.inventories.all().iter().for_each(|inventory| self.enqueue_if_leftover(inventory));
    }

    /// Reads an Inventory from the hub and not from the cache, because the caller may have written the intent a moment
    /// ago.
    async fn inventory(&self, name: &str) -> Result<Arc<Inventory>, Problem> {
        let missing = || Reason::NotFound.because(format!("there is no Inventory {name:?}"));
        if !unmoor_model::base::text::is_dns_name(name) {
            return Err(missing());
        }
        self.inventories.fetch(&self.runtime.hub.namespace, name).await?.ok_or_else(missing)
    }

    /// Returns a client for the cluster, after checking that the cluster has the recorded identity.
    async fn reach(&self, cluster: &ClusterRef) -> Result<Arc<Target>, Problem> {
        let selector = Selector::Identity(cluster.identity.clone());
        let mut lookup = self.fleet.locate(cluster).await;
        if !lookup.answers() {
            lookup = self.fleet.confirm(&selector).await;
        }
        let registration = lookup.required(&Selector::Name(cluster.name.clone()))?;
        registration.usable()?;
        let target = self.runtime.targets.get(&registration).await?;
        target.confirm(cluster).await?;
        Ok(target)
    }
}
