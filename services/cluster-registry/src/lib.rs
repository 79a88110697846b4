//! The cluster-registry service tells the other services which clusters are registered, which identity each one has,
//! and whether it answers. No other service interprets the Cluster resource.

mod agents;
mod contact;
mod drain;
mod grpc;
mod lookup;
mod reconcile;
mod register;
mod rotation;
mod sources;

use std::{collections::HashMap, sync::Arc, time::Duration};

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

pub use crate::sources::Sources;
use crate::{agents::Agents, contact::Probe};

pub struct Options {
    pub sources: Sources,
    pub agent_certificate_lifetime: Duration,
}

struct Registry {
    runtime: Arc<Runtime>,
    clusters: Arc<Store<Cluster>>,
    agents: Arc<Agents>,
    queue: Arc<Queue<String>>,
    sources: Sources,
    origins: Arc<Queue<Origin>>,
    contacts: Mutex<HashMap<String, Probe>>,
    /// For each draining Cluster, the names of the Inventories that may still hold it up. The next to read is the last.
    /// An empty list means that only disks are left.
    awaited: Mutex<HashMap<String, Vec<String>>>,
    /// The version of each Secret in the control namespace, by name. The map is empty while the watch is broken.
    secret_versions: Mutex<HashMap<String, String>>,
    /// The last state of each cluster that was published as an event.
    announced: Mutex<HashMap<String, Registration>>,
    /// Wakes the `WatchClusters` streams whenever a change is published.
    feed: unmoor_runtime::Feed<String, unmoor_proto::v1::Cluster>,
    live_list: Fresh<Vec<Arc<Cluster>>, Problem>,
}

/// Starts the registry's background tasks, and adds its gRPC service to `routes`.
pub async fn start(runtime: &Arc<Runtime>, routes: &mut RoutesBuilder, options: Options) {
    let Options { sources, agent_certificate_lifetime } = options;
    let queue = Queue::new();
    let origins = Queue::new();
    let waker = queue.clone();
    let for_origins = origins.clone();
    let process = runtime.clone();
    let on_change = move |change: Change<Cluster>| {
        let Some(cluster) = change.latest() else { return };
        Provenance::of(cluster).into_iter().for_each(|it| for_origins.add(it.origin));
        let state = |cluster: &Option<Arc<Cluster>>| Some(cluster.as_ref()?.status.as_ref()?.state()?.to_owned());
        let essence = |cluster: &Arc<Cluster>| {
            let metadata = cluster.metadata.clone();
            (metadata.uid, metadata.generation, metadata.labels, metadata.annotations, metadata.finalizers)
        };
        if !change.is_own && change.before.as_ref().map(essence) != change.after.as_ref().map(essence) {
            // Cancel any running probe. Probing a dead cluster takes seconds, and the event about the Cluster's
            // deletion must not wait for that.
            waker.interrupt(cluster.name().to_owned());
        } else if state(&change.before) != state(&change.after)
            && process.replicas.other_owner(&cluster.shard_key()).is_some()
        {
            waker.add(cluster.name().to_owned());
        }
    };
    let clusters = Arc::new(Store::new(&runtime.hub.api.separate_lane(), &runtime.hub.namespace, on_change));
    let registry = Arc::new(Registry {
        runtime: runtime.clone(),
        agents: Agents::new(runtime, &clusters, &queue, agent_certificate_lifetime),
        clusters,
        queue,
        sources,
        origins,
        contacts: Mutex::default(),
        awaited: Mutex::default(),
        secret_versions: Mutex::default(),
        announced: Mutex::default(),
        feed: unmoor_runtime::Feed::default(),
        live_list: Fresh::default(),
    });
    runtime.run_cache(&registry, |registry| &registry.clusters);
    runtime.spawn_with("the watch of Secrets", &registry, |registry| async move { registry.follow_rotation().await });
    registry.clusters.ready().await;
    let span = |name: &String| tracing::info_span!("attend", cluster = name);
    runtime.spawn("the probing of Clusters", registry.queue.run(&registry, span, Registry::reconcile));
    runtime.on_shard_change(&registry, |registry| {
        registry.clusters.all().iter().for_each(|cluster| registry.queue.add(cluster.name().to_owned()));
    });
    registry.follow_sources();
    let counted = registry.clone();
    runtime
        .metrics
        .counts("unmoor_clusters", "Registered clusters, by state", "state", move || counted.count_by_state());
    registry.agents.serve(routes);
    routes.add_service(ClusterServiceServer::new(grpc::Api(registry)));
}
