//! What a process gives each of its services.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use unmoor_kube::{Hub, Store, Targets};
use unmoor_model::{AppRef, Problem, Reason, api::Stored};
use unmoor_proto::v1::{ApplicationRef, Event};

use crate::{Bus, Caller, Peers, Replicas, metrics::Metrics, tls::Identity};

type Requirement = Box<dyn Fn() -> bool + Send>;

pub struct Runtime {
    pub hub: Arc<Hub>,
    pub targets: Arc<Targets>,
    pub bus: Bus,
    pub peers: Peers,
    pub metrics: Metrics,
    pub replicas: Replicas,
    /// With one, the API is served over TLS and every caller is authenticated.
    pub identity: Option<Identity>,
    /// What must hold for the process to be ready, each with its name.
    requirements: Mutex<Vec<(String, Requirement)>>,
    stopped: watch::Sender<Option<&'static str>>,
}

impl Runtime {
    pub fn new(hub: Hub, bus: Bus, peers: Peers, identity: Option<Identity>, own_url: Option<&str>) -> Arc<Self> {
        let (hub, metrics) = (Arc::new(hub), Metrics::default());
        let executor = tokio::runtime::Handle::current();
        metrics.gauge("unmoor_tasks", "The process's asynchronous tasks", move || {
            executor.metrics().num_alive_tasks() as f64
        });
        let runtime = Arc::new(Self {
            replicas: Replicas::new(&hub, own_url),
            identity,
            targets: Arc::new(Targets::new(hub.clone())),
            hub,
            bus,
            peers,
            metrics,
            requirements: Mutex::default(),
            stopped: watch::Sender::new(None),
        });
        if let Some(membership) = runtime.replicas.membership().cloned() {
            runtime.mirror(&membership, |it| &it.leases);

            runtime.require("its Lease".into(), move || membership.is_current());
        }
        runtime
    }

    /// Takes a share. A replica that cannot start must not, since nobody would work on it.
    pub(crate) fn join_replicas(&self) {
        self.replicas.membership().inspect(|it| self.spawn_with("the Lease", it, |it| async move { it.keep().await }));
    }

    /// Calls a service whenever its share of the clusters may have changed.
    pub fn on_shard_change<S: Send + Sync + 'static>(self: &Arc<Self>, service: &Arc<S>, changed: fn(&S)) {
        let runtime = self.clone();
        self.spawn_with("the shares", service, |it| async move { runtime.replicas.follow(|| changed(&it)).await });
    }

    /// Puts on record who has asked for what `event` describes.
    pub fn audit(&self, caller: &Caller, event: Event) {
        tracing::info!(actor = caller.name(), subject = event.subject, "asked to {}", event.message);
        let who = if caller.name().is_empty() { "someone" } else { caller.name() };
        self.bus.publish(Event {
            actor: caller.name().to_owned(),
            message: format!("{who} asked to {}", event.message),
            ..event
        });
    }

    /// Runs a task that must never end. If it does, or panics, the process stops and is not left half alive.
    pub fn spawn(&self, name: &'static str, task: impl Future + Send + 'static) {
        let (stopped, task) = (self.stopped.clone(), tokio::spawn(async { drop(task.await) }));
        tokio::spawn(async move {
            let _ = task.await;
            stopped.send_replace(Some(name));
        });
    }

    /// The same, for a task that works on a service.
    pub fn spawn_with<S, F: Future + Send + 'static>(
        &self,
        name: &'static str,
        service: &Arc<S>,
        task: impl FnOnce(Arc<S>) -> F,
    ) {
        self.spawn(name, task(service.clone()));
    }

    /// Keeps one of a service's mirrors running. The process is ready only while it is current.
    pub fn mirror<S: Send + Sync + 'static, K: Stored>(&self, service: &Arc<S>, store: fn(&S) -> &Store<K>) {
        self.spawn_with("a watch of the hub", service, |it| async move { store(&it).run().await });
        let service = service.clone();
        self.require(format!("the watch of {}", K::plural(&())), move || store(&service).is_current());
    }

    pub(crate) fn require(&self, what: String, holds: impl Fn() -> bool + Send + 'static) {
        self.requirements.lock().push((what, Box::new(holds)));
    }

    pub(crate) fn unready(&self) -> Vec<String> {
        self.requirements.lock().iter().filter(|(_, holds)| !holds()).map(|(what, _)| what.clone()).collect()
    }

    /// The Application that a request names. Without a namespace, it is in the control namespace.
    pub fn application(&self, named: Option<ApplicationRef>) -> Result<AppRef, Problem> {
        let mut name = AppRef::from(named.unwrap_or_default());
        if name.namespace.is_empty() {
            name.namespace.clone_from(&self.hub.namespace);
        }
        let invalid = || Reason::InvalidRequest.because(format!("{:?} cannot name an Application", name.to_string()));
        if name.is_valid() { Ok(name) } else { Err(invalid()) }
    }

    /// The name of the first such task to end.
    pub async fn failure(&self) -> &'static str {
        self.stopped.subscribe().wait_for(Option::is_some).await.ok().and_then(|name| *name).unwrap_or_default()
    }
}

/// A callback into a service that is still being built, and that owns whatever calls it.
pub fn weak_callback<S: Send + Sync + 'static, T: 'static>(
    service: &Weak<S>,
    method: fn(&S, T),
) -> impl Fn(T) + Send + Sync + use<S, T> {
    let service = service.clone();
    move |argument| service.upgrade().map_or((), |service| method(&service, argument))
}

/// Waits for SIGINT or SIGTERM.
pub async fn interrupted() -> std::io::Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
