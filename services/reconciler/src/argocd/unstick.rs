//! Removes Argo CD's and Flux's finalizers from their terminating resources once the cluster that they would clean up
//! is gone. The objects that such a resource had deployed are listed in a leftover.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use unmoor_kube::{ClusterPresence, Patch, Step, Store, View, WatchEvent};
use unmoor_model::{
    AppRef, ClusterId, GroupKind, ObjectKey, Problem,
    api::{ClusterRef, Foreign, Inventory, InventorySpec, SECRET_TYPE_LABEL},
    base::kinds,
    cluster::registration::CLUSTER_API,
    interop::{DEPLOYERS, Reference, deployed, is_own_finalizer},
    object::metadata::Live,
};
use unmoor_proto::v1::Event;
use unmoor_runtime::{Action, Queue, REREAD, RESYNC, Runtime};

/// The options for removing the finalizers of stuck Argo CD and Flux resources.
#[derive(Clone, Default)]
pub struct Unstick {
    /// The namespaces to watch. An empty string means all namespaces.
    pub namespaces: Vec<String>,
    /// Whether to report stuck resources without changing them.
    pub reports_only: bool,
}

struct Unsticker {
    runtime: Arc<Runtime>,
    inventories: Arc<Store<Inventory>>,
    reports_only: bool,
    queue: Arc<Queue<ObjectKey>>,
    terminating: Mutex<HashSet<ObjectKey>>,
}

pub fn start_unsticking(
    runtime: &Arc<Runtime>,
    inventories: Arc<Store<Inventory>>,
    Unstick { namespaces, reports_only }: Unstick,
) {
    let queue = Queue::new();
    let reports_only = reports_only || runtime.hub.is_read_only;
    let this = Arc::new(Unsticker {
        runtime: runtime.clone(),
        inventories,
        reports_only,
        queue,
        terminating: Mutex::default(),
    });
    let span = |key: &ObjectKey| tracing::info_span!("unstick", object = %key);
    runtime.spawn("the unsticking", this.queue.run(&this, span, Unsticker::reconcile));
    runtime.on_shard_change(&this, Unsticker::enqueue_all);
    for namespace in namespaces {
        for kind in DEPLOYERS.into_iter().chain([kinds::SECRET, CLUSTER_API]) {
            let namespace = namespace.clone();
            runtime.spawn_with("a watch for unsticking", &this, |it| async move { it.watch(kind, &namespace).await });
        }
    }
}

impl Unsticker {
    fn enqueue_all(&self) {
        self.terminating.lock().iter().for_each(|key| self.queue.add(key.clone()));
    }

    async fn watch(&self, kind: (&str, &str), namespace: &str) {
        let (is_deployer, own) = (DEPLOYERS.contains(&kind), GroupKind::from(kind));
        let labels = if kind == kinds::SECRET { format!("{SECRET_TYPE_LABEL}=cluster") } else { String::new() };
        let summary = |object: &Value| {
            Live::of(object).map(|live| (own.named(&live.namespace, &live.name), live.is_terminating()))
        };
        let enqueue = |(key, is_terminating): (ObjectKey, bool)| {
            if is_terminating && self.terminating.lock().insert(key.clone()) {
                self.queue.add(key);
            }
        };
        let see = |seen| match seen {
            WatchEvent::Broken(error) => tracing::warn!("{}", error.on_hub(format_args!("watch {own}"))),
            WatchEvent::Listed(all) if is_deployer => Vec::into_iter(all).for_each(enqueue),
            WatchEvent::Changed(it) if is_deployer => enqueue(it),
            WatchEvent::Deleted((key, _)) if is_deployer => self.queue.add(key),
            WatchEvent::Listed(_) | WatchEvent::Deleted(_) | WatchEvent::Changed((_, true)) => self.enqueue_all(),
            WatchEvent::Listing | WatchEvent::Changed(_) => {}
        };
        self.runtime.hub.target.follow_kind(&own, (namespace, &labels), summary, see).await;
    }

    async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Action {
        self.examine(&key).await.unwrap_or_else(|problem| {
            tracing::warn!("{problem}");
            Action::RetryWithBackoff(REREAD)
        })
    }

    async fn examine(&self, key: &ObjectKey) -> Result<Action, Problem> {
        let runtime = &self.runtime;
        let failed = |error: unmoor_kube::Error| error.on_hub(format_args!("unstick {key}"));
        let (hub, was_terminating) = (&runtime.hub, self.terminating.lock().contains(key));
        if !was_terminating || !runtime.replicas.owns(&key.to_string()) {
            return Ok(Action::AwaitChange);
        }
        let is_held = |live: &Live| live.is_terminating() && live.finalizers.iter().any(|it| is_own_finalizer(key, it));
        let found = hub
            .target
            .read(key, View::Whole)
            .await
            .known()
            .map_err(|why| failed(unmoor_kube::Error::Unanswered(why)))?;
        let Some((live, object)) = found.and_then(|it| Some((Live::of(&it)?, it))).filter(|(live, _)| is_held(live))
        else {
            self.terminating.lock().remove(key);
            return Ok(Action::AwaitChange);
        };
        let ClusterPresence::Gone(cluster, how) = hub.target.cluster_presence(key, &object).await.map_err(failed)?
        else {
            return Ok(Action::RequeueAfter(RESYNC));
        };
        let (name, why) = (AppRef::new(&key.namespace, &key.name), format!("its cluster {cluster} is gone: {how}"));
        let tell = |topic, message: String| {
            tracing::info!("{message}");
            runtime.bus.publish(Event::of_application(topic, &name, &cluster, message).about(key));
        };
        if self.reports_only {
            tell("application.stuck", format!("would remove the finalizer of {key}, since {why}"));
            return Ok(Action::AwaitChange);
        }
        // The identity is made up and matches no Cluster, so Unmoor can never delete the objects in this Inventory.
        let place = ClusterRef { name: cluster.clone(), identity: ClusterId(format!("unknown-{}", live.uid)) };
        let foreign = Foreign {
            deployer: key.clone(),
            is_delegate: false,
            uid: Some(live.uid.clone()),
            objects: deployed(&object),
        };
        let spec = InventorySpec {
            foreign: Some(Box::new(foreign)),
            explanation: why.clone(),
            ..InventorySpec::new(name.clone(), place)
        };
        self.inventories.create(&Inventory::holding(spec, &hub.namespace)).await?;
        let remove_finalizers = |found: Option<(&Value, &Live)>| match found {
            Some((now, it))
                if it.uid == live.uid && is_held(it) && Reference::of(key, now) == Reference::of(key, &object) =>
            {
                let staying = it.finalizers.iter().filter(|name| !is_own_finalizer(key, name));
                Step::Write(Patch::Merge, json!({"metadata": {"finalizers": Vec::from_iter(staying)}}))
            }
            _ => Step::Nothing,
        };
        hub.priority_client
            .settle(&hub.target.path(key).await.map_err(failed)?, remove_finalizers)
            .await
            .map_err(failed)?;
        tell("application.unstuck", format!("removed the finalizer of {key}, since {why}"));
        Ok(Action::RetryWithBackoff(REREAD))
    }
}
