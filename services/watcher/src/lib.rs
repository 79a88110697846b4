//! Holds the live view of the objects that Unmoor has applied.
//!
//! It watches by label, and only the kinds that Inventories name, so its memory follows what Unmoor manages and not
//! the size of a cluster. It only nominates: an object that it does not list may merely be unknown.
//! Everything else on a cluster is watched only while someone asks for trees.

mod grpc;
mod supervise;
mod survey;
mod tree;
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
use unmoor_runtime::{Fleet, Queue, Shell, grpc::Channel};

use crate::{supervise::Watches, survey::Survey};

struct Watcher {
    shell: Arc<Shell>,
    inventories: Store<Inventory>,
    fleet: Fleet,
    clusters: Mutex<HashMap<ClusterId, Watches>>,
    surveys: Mutex<HashMap<ClusterRef, Arc<Survey>>>,
    queue: Arc<Queue<ClusterId>>,
    /// The other replicas, by URL.
    replicas: Mutex<HashMap<String, Channel>>,
}

pub async fn start(shell: &Arc<Shell>, routes: &mut RoutesBuilder) {
    let queue = Queue::new();
    let for_fleet = queue.clone();
    let watcher = Arc::new_cyclic(|this| Watcher {
        shell: shell.clone(),
        inventories: Store::new(
            &shell.hub.api,
            &shell.hub.namespace,
            unmoor_runtime::calling(this, Watcher::inventory_changed),
        ),
        fleet: Fleet::new(shell, "watcher", move |changes| {
            let identities = changes.iter().filter_map(|(selector, lookup)| selector.identity(lookup));
            identities.for_each(|identity| for_fleet.add(identity.clone()));
        }),
        clusters: Mutex::default(),
        surveys: Mutex::default(),
        queue: queue.clone(),
        replicas: Mutex::default(),
    });
    shell.mirror(&watcher, |it| &it.inventories);
    shell.spawn_with("the view of the fleet", &watcher, |it| async move { it.fleet.run().await });
    shell.spawn_with("the end of surveys", &watcher, |it| async move { it.end_idle_surveys().await });
    watcher.inventories.ready().await;
    let span = |_: &ClusterId| tracing::Span::none();
    shell.spawn("the watches", queue.run(&watcher, span, Watcher::supervise));
    shell.on_new_shares(&watcher, |it| {
        it.replicas.lock().clear();
        it.inventories.all().iter().for_each(|inventory| it.queue.add(inventory.spec.cluster.identity.clone()));
    });
    routes.add_service(WatcherServiceServer::from_arc(watcher));
}
