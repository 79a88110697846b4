//! Caches one client for each registered cluster.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use unmoor_model::{
    ClusterId, Problem, Reason,
    cluster::lookup::{Registration, Route},
};

use crate::{Fresh, Hub, Target, Transport};

/// A client that has not been used for this long is dropped.
const UNUSED_AGE: Duration = Duration::from_mins(10);

/// The route, the namespaces that it is limited to, and the identity that an agent must have.
type Reach = (Route, Vec<String>, Option<ClusterId>);
type Tunnels = Box<dyn Fn(&Registration) -> Transport + Send + Sync>;
type Slot = Arc<Fresh<Arc<Target>, Problem>>;

/// The clients of the registered clusters. A client is rebuilt when its credentials change.
pub struct Targets {
    hub: Arc<Hub>,
    tunnels: Tunnels,
    clients: Mutex<HashMap<String, (Reach, Instant, Slot)>>,
}

impl Targets {
    /// `tunnels` returns the way to a cluster that has an agent.
    pub fn new(hub: Arc<Hub>, tunnels: impl Fn(&Registration) -> Transport + Send + Sync + 'static) -> Self {
        Self { hub, tunnels: Box::new(tunnels), clients: Mutex::default() }
    }

    /// Drops the clients that have not been used for a while. Returns the names of the Clusters that still have one.
    pub fn names_in_use(&self) -> Vec<String> {
        let mut clients = self.clients.lock();
        clients.retain(|_, (_, used, _)| used.elapsed() < UNUSED_AGE);
        clients.keys().cloned().collect()
    }

    /// Drops the client of a Cluster that is no longer registered, so that its connections close.
    pub fn forget(&self, name: &str) {
        self.clients.lock().remove(name);
    }

    /// Returns the client for `cluster`, and builds it from the Cluster's Secret if necessary.
    pub async fn get(&self, cluster: &Registration) -> Result<Arc<Target>, Problem> {
        let credentials = match &cluster.route {
            Route::Hub => return Ok(self.hub.target.clone()),
            Route::Kubeconfig(credentials) => Some(credentials),
            Route::Agent => None,
        };
        let slot = {
            let identity = cluster.identity.clone().filter(|_| cluster.route == Route::Agent);
            let reach = (cluster.route.clone(), cluster.namespaces.clone(), identity);
            let mut clients = self.clients.lock();
            let known = clients.remove(&cluster.name).filter(|(known, ..)| *known == reach);
            let slot = known.map(|(.., slot)| slot).unwrap_or_default();
            clients.insert(cluster.name.clone(), (reach, Instant::now(), slot.clone()));
            slot
        };
        let connect = async {
            let Some(credentials) = credentials else {
                let api = self.hub.connect_over((self.tunnels)(cluster));
                return Ok(Arc::new(Target::limited_to(api, cluster.namespaces.clone())));
            };
            let found = Box::pin(self.hub.connect(&credentials.secret, &credentials.key)).await;
            let (api, ..) = found.map_err(|problem| match problem.reason {
                Reason::InvalidKubeconfig => problem.reason.because(format!("Cluster {}: {problem}", cluster.name)),
                _ => problem,
            })?;
            Ok(Arc::new(Target::limited_to(api, cluster.namespaces.clone())))
        };
        slot.get(Duration::from_hours(24), connect).await
    }
}
