//! Holds the live view of the objects that Unmoor has applied.
//!
//! It watches by label, and only the kinds that Inventories name, so its memory follows what Unmoor manages and not
//! the size of a cluster. It only nominates: an object that it does not list may merely be unknown.
//! Everything else on a cluster is watched only while someone asks for trees.

mod grpc;
mod reconcile;
mod tree;
mod tree_cache;
mod view;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tonic::service::RoutesBuilder;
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
    clusters: Mutex<HashMap<ClusterId, Watches>>,
    tree_caches: Mutex<HashMap<ClusterRef, Arc<TreeCache>>>,
    queue: Arc<Queue<ClusterId>>,
    /// The other replicas, by URL.
    replicas: Mutex<HashMap<String, Channel>>,
}

pub async fn start(runtime: &Arc<Runtime>, routes: &mut RoutesBuilder) {
    let queue = Queue::new();
    let for_fleet = queue.clone();
    let watcher = Arc::new_cyclic(|this| Watcher {
        runtime: runtime.clone(),
        inventories: Store::new(
            &runtime.hub.api,
            &runtime.hub.namespace,
            unmoor_runtime::weak_callback(this, Watcher::inventory_changed),
        ),
        fleet: Fleet::new(runtime, "watcher", move |changes| {
            let identities = changes.iter().filter_map(|(selector, lookup)| selector.identity(lookup));
            identities.for_each(|identity| for_fleet.add(identity.clone()));
        }),
        clusters: Mutex::default(),
        tree_caches: Mutex::default(),
        queue: queue.clone(),
        replicas: Mutex::default(),
    });
    runtime.mirror(&watcher, |it| &it.inventories);
    runtime.spawn_with("the view of the fleet", &watcher, |it| async move { it.fleet.run().await });
    runtime.spawn_with("the end of surveys", &watcher, |it| async move { it.drop_idle_tree_caches().await });
    watcher.inventories.ready().await;
    let span = |_: &ClusterId| tracing::Span::none();
    runtime.spawn("the watches", queue.run(&watcher, span, Watcher::reconcile));
    runtime.on_shard_change(&watcher, |it| {
        it.replicas.lock().clear();
        it.inventories.all().iter().for_each(|inventory| it.queue.add(inventory.spec.cluster.identity.clone()));
    });
    routes.add_service(WatcherServiceServer::from_arc(watcher));
}
