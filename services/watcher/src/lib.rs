//! The watcher service keeps a live view of the objects that Unmoor has applied. Its view may trigger work, but an
//! object that is missing from the view may still exist.
//!
//! It watches by label, and only the kinds in Inventories, so its memory grows with what Unmoor manages and not with
//! the size of a cluster. Other objects are watched only while someone asks for ownership trees.

mod grpc;
mod listing;
mod logs;
mod reconcile;
mod tree;
mod tree_cache;
mod view;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tonic::service::RoutesBuilder;
use unmoor_health::{LiveScripts, Scripts};
use unmoor_kube::Store;
use unmoor_model::{
    ClusterId,
    api::{ClusterRef, Inventory},
};
use unmoor_proto::v1::watcher_service_server::WatcherServiceServer;
use unmoor_runtime::{Fleet, Queue, Runtime, grpc::Channel};

use crate::{reconcile::Watches, tree_cache::TreeCache};

struct Watcher {
    runtime: Arc<Runtime>,
    inventories: Store<Inventory>,
    fleet: Fleet,
    health_scripts: Arc<LiveScripts>,
    clusters: Mutex<HashMap<ClusterId, Watches>>,
    tree_caches: Mutex<HashMap<ClusterRef, Arc<TreeCache>>>,
    queue: Arc<Queue<ClusterId>>,
    /// The other replicas, by URL.
    replicas: Mutex<HashMap<String, Channel>>,
}

/// Starts the watcher's background tasks, and adds its gRPC service to `routes`.
pub async fn start(runtime: &Arc<Runtime>, routes: &mut RoutesBuilder, health_scripts: Scripts) {
    let queue = Queue::new();
    let watcher = Arc::new_cyclic(|this| Watcher {
        runtime: runtime.clone(),
        inventories: runtime.hub.inventories(unmoor_runtime::weak_callback(this, Watcher::inventory_changed)),
        fleet: Fleet::new(runtime, "watcher", unmoor_runtime::weak_callback(this, Watcher::fleet_changed)),
        health_scripts: LiveScripts::new(
            runtime,
            health_scripts,
            unmoor_runtime::weak_callback(this, Watcher::health_scripts_changed),
        ),
        clusters: Mutex::default(),
        tree_caches: Mutex::default(),
        queue: queue.clone(),
        replicas: Mutex::default(),
    });
    runtime.run_cache(&watcher, |watcher| &watcher.inventories);
    runtime.spawn_with("the cache of cluster lookups", &watcher, |watcher| async move { watcher.fleet.run().await });
    runtime.spawn_with("the cleanup of tree caches", &watcher, |watcher| async move {
        watcher.drop_idle_tree_caches().await
    });
    tokio::join!(watcher.inventories.ready(), watcher.health_scripts.start(runtime));
    let span = |_: &ClusterId| tracing::Span::none();
    runtime.spawn("the watcher's work queue", queue.run(&watcher, span, Watcher::reconcile));
    runtime.on_shard_change(&watcher, |watcher| {
        watcher.replicas.lock().clear();
        for inventory in watcher.inventories.all() {
            watcher.queue.add(inventory.spec.cluster.identity.clone());
        }
    });
    routes.add_service(WatcherServiceServer::from_arc(watcher));
}
