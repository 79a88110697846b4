//! Plans and carries out every deletion, and works off leftovers.
//!
//! The decisions are `unmoor_model::deletion::plan`'s. This crate gathers its facts, acts on its verdicts, and reports.

mod act;
mod census;
mod explain;
mod facts;
mod grpc;
mod leftovers;
mod pass;
mod preview;
mod report;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tonic::service::RoutesBuilder;
use unmoor_kube::{Change, Store, Target};
use unmoor_model::{
    ClusterId, Problem, Reason,
    api::{Application, ClusterRef, Inventory, Selector, Stored},
    cluster::lookup::Lookup,
    deletion::plan::PlatformObject,
};
use unmoor_proto::v1::pruner_service_server::PrunerServiceServer;
use unmoor_runtime::{Fleet, Queue, Shell, metrics::Counters};

struct Pruner {
    shell: Arc<Shell>,
    inventories: Store<Inventory>,
    applications: Store<Application>,
    fleet: Fleet,
    /// The Inventories to look at, by name, in case they are leftovers.
    queue: Arc<Queue<String>>,
    /// How long a leftover outlives its cluster's registration.
    retention: Duration,
    platform_objects: Vec<PlatformObject>,
    /// The clusters whose marks have been compared with the record.
    surveyed: Mutex<HashSet<ClusterId>>,
    /// By Inventory, the first failure of its last pass, so that a retry does not report it again.
    failures: Mutex<HashMap<String, String>>,
    fleet_changed_at: Mutex<Instant>,
    outcomes: Counters,
    notices: mpsc::Sender<report::Notice>,
}

pub async fn start(
    shell: &Arc<Shell>,
    routes: &mut RoutesBuilder,
    retention: Duration,
    platform_objects: Vec<PlatformObject>,
) {
    let hub = &shell.hub;
    let (notices, unsent) = mpsc::channel(report::MAX_UNSENT);
    let pruner = Arc::new_cyclic(|this| Pruner {
        shell: shell.clone(),
        inventories: Store::new(&hub.api, &hub.namespace, unmoor_runtime::calling(this, Pruner::inventory_changed)),
        applications: Store::new(
            &hub.api,
            &hub.application_scope,
            unmoor_runtime::calling(this, Pruner::application_changed),
        ),
        fleet: Fleet::new(shell, "pruner", unmoor_runtime::calling(this, Pruner::fleet_changed)),
        queue: Queue::new(),
        retention,
        platform_objects,
        surveyed: Mutex::default(),
        failures: Mutex::default(),
        fleet_changed_at: Mutex::new(Instant::now()),
        outcomes: shell.metrics.counters("unmoor_pruned_objects", "What the pruner did to objects, by outcome"),
        notices,
    });
    shell.mirror(&pruner, |it| &it.inventories);
    shell.mirror(&pruner, |it| &it.applications);
    shell.spawn_with("the view of the fleet", &pruner, |it| async move { it.fleet.run().await });
    shell.spawn_with("the Kubernetes Events", &pruner, |it| async move { it.record_events(unsent).await });
    tokio::join!(pruner.inventories.ready(), pruner.applications.ready());
    let span = |name: &String| tracing::debug_span!("leftover", inventory = name);
    shell.spawn("the leftovers", pruner.queue.run(&pruner, span, Pruner::tend));
    shell.on_new_shares(&pruner, Pruner::wake_all);
    shell.spawn_with("the census", &pruner, |it| async move { it.keep_census().await });
    routes.add_service(PrunerServiceServer::from_arc(pruner));
}

impl Pruner {
    fn inventory_changed(&self, change: Change<Inventory>) {
        match (change.before, change.after) {
            (Some(gone), None) => {
                self.failures.lock().remove(gone.name());
                if !gone.spec.is_empty() {
                    self.surveyed.lock().remove(&gone.spec.cluster.identity);
                }
            }
            (before, Some(inventory)) => {
                self.wake_if_leftover(&inventory);
                self.wake_retainers(before.as_ref().map(|before| &before.spec), &inventory.spec);
            }
            (None, None) => {}
        }
    }

    fn application_changed(&self, change: Change<Application>) {
        let Some(application) = change.latest().map(|it| it.reference()) else { return };
        self.inventories.of(&self.shell.hub.namespace, &application).iter().for_each(|it| self.wake_if_leftover(it));
    }

    fn fleet_changed(&self, _: HashMap<Selector, Lookup>) {
        *self.fleet_changed_at.lock() = Instant::now();
        self.wake_all();
    }

    fn wake_all(&self) {
        self.inventories.all().iter().for_each(|inventory| self.wake_if_leftover(inventory));
    }

    /// A live read, since the caller may have written the intent a moment ago.
    async fn inventory(&self, name: &str) -> Result<Arc<Inventory>, Problem> {
        let missing = || Reason::NotFound.because(format!("there is no Inventory {name:?}"));
        if !unmoor_model::base::text::is_dns_name(name) {
            return Err(missing());
        }
        self.inventories.fetch(&self.shell.hub.namespace, name).await?.ok_or_else(missing)
    }

    /// A client for the cluster, once it has shown that it is the one on record.
    async fn reach(&self, cluster: &ClusterRef) -> Result<Arc<Target>, Problem> {
        let selector = Selector::Identity(cluster.identity.clone());
        let mut lookup = self.fleet.locate(cluster).await;
        if !lookup.answers() {
            lookup = self.fleet.confirm(&selector).await;
        }
        let registration = lookup.required(&Selector::Name(cluster.name.clone()))?;
        registration.usable()?;
        let target = self.shell.targets.get(&registration).await?;
        target.confirm(cluster).await?;
        Ok(target)
    }
}
