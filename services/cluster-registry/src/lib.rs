//! Says which clusters exist, who they are, and whether they answer. No other service interprets a Cluster.

mod contact;
mod drain;
mod grpc;
mod lookup;
mod reconcile;
mod register;
mod rotation;
mod sources;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tonic::service::RoutesBuilder;
use unmoor_kube::{Change, Fresh, Store};
use unmoor_model::{
    Problem,
    api::{Cluster, Stored},
    cluster::{
        lookup::Registration,
        registration::{Origin, Provenance},
    },
};
use unmoor_proto::v1::cluster_service_server::ClusterServiceServer;
use unmoor_runtime::{Queue, Runtime};

use crate::contact::Probe;
pub use crate::sources::Sources;

struct Registry {
    runtime: Arc<Runtime>,
    clusters: Store<Cluster>,
    queue: Arc<Queue<String>>,
    sources: Sources,
    origins: Arc<Queue<Origin>>,
    contacts: Mutex<HashMap<String, Probe>>,
    /// Of the Secrets in the control namespace, by name. Empty while their watch is broken.
    secret_versions: Mutex<HashMap<String, String>>,
    /// What the bus was last told of each cluster.
    announced: Mutex<HashMap<String, Registration>>,
    /// Signals each announcement to the streams that follow clusters.
    feed: unmoor_runtime::Feed<String, unmoor_proto::v1::Cluster>,
    live_list: Fresh<Vec<Arc<Cluster>>, Problem>,
}

pub async fn start(runtime: &Arc<Runtime>, routes: &mut RoutesBuilder, sources: Sources) {
    let (queue, origins) = (Queue::new(), Queue::new());
    let (waker, for_origins) = (queue.clone(), origins.clone());
    let on_change = move |change: Change<Cluster>| {
        let Some(name) = change.latest().map(|cluster| cluster.name().to_owned()) else { return };
        change.latest().and_then(|it| Provenance::of(it)).into_iter().for_each(|it| for_origins.add(it.origin));
        let essence = |it: &Arc<Cluster>| {
            let metadata = it.metadata.clone();
            (metadata.uid, metadata.generation, metadata.labels, metadata.annotations, metadata.finalizers)
        };
        if !change.is_own && change.before.as_ref().map(essence) != change.after.as_ref().map(essence) {
            // A probe of a dead cluster takes seconds, and news of its deletion must not wait for that.
            waker.interrupt(name);
        }
    };
    let registry = Arc::new(Registry {
        runtime: runtime.clone(),
        clusters: Store::new(&runtime.hub.api.separate_lane(), &runtime.hub.namespace, on_change),
        queue,
        sources,
        origins,
        contacts: Mutex::default(),
        secret_versions: Mutex::default(),
        announced: Mutex::default(),
        feed: unmoor_runtime::Feed::default(),
        live_list: Fresh::default(),
    });
    runtime.mirror(&registry, |it| &it.clusters);
    runtime.spawn_with("the watch of Secrets", &registry, |it| async move { it.follow_rotation().await });
    registry.clusters.ready().await;
    let span = |name: &String| tracing::info_span!("attend", cluster = name);
    runtime.spawn("the probes", registry.queue.run(&registry, span, Registry::reconcile));
    registry.follow_sources();
    let counted = registry.clone();
    runtime
        .metrics
        .counts("unmoor_clusters", "Registered clusters, by state", "state", move || counted.count_by_state());
    routes.add_service(ClusterServiceServer::new(grpc::Api(registry)));
}
