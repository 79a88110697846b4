//! Caches the ownership of all objects on one cluster. Every kind is watched, because an operator can create objects of
//! any kind. That is expensive, so the watches run only while someone asks for trees.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;
use unmoor_health::Scripts;
use unmoor_kube::{Target, WatchEvent, watch_kind_in};
use unmoor_model::{
    GroupKind, Problem,
    base::{kinds::Served, text::counted},
    cluster::lookup::Registration,
    object::graph::{Graph, Summary},
};

use crate::Watcher;

const LIST_DEADLINE: Duration = Duration::from_secs(30);
const IDLE_LIMIT: Duration = Duration::from_mins(5);

/// The objects that the watches have seen, and the kinds that they could not see.
#[derive(Default)]
pub struct OwnerGraph {
    pub graph: Graph,
    /// The kinds that are missing from the graph, each with its error. The error is `None` until the first list ends.
    unlisted: HashMap<GroupKind, Option<String>>,
    /// The API groups whose discovery failed, each with the reason.
    undiscovered: HashMap<String, String>,
}

impl OwnerGraph {
    /// Explains why objects of this kind may be missing from the graph. Returns `None` if the kind is fully listed.
    pub fn gap(&self, kind: &GroupKind) -> Option<String> {
        let why = |why: &Option<String>| {
            format!("{kind} cannot be listed: {}", why.as_deref().unwrap_or("the request timed out"))
        };
        self.unlisted.get(kind).map(why).or_else(|| self.undiscovered.get(&kind.group).cloned())
    }

    pub fn gaps(&self) -> Vec<String> {
        let mut gaps: Vec<_> =
            self.unlisted.keys().filter_map(|kind| self.gap(kind)).chain(self.undiscovered.values().cloned()).collect();
        gaps.sort();
        gaps
    }

    fn see(&mut self, kind: &GroupKind, seen: WatchEvent<Summary>) {
        match seen {
            WatchEvent::Listing => {}
            WatchEvent::Changed(summary) => self.graph.insert(summary),
            WatchEvent::Deleted(summary) => self.graph.remove(&summary.uid),
            WatchEvent::Listed(all) => {
                self.unlisted.remove(kind);
                all.into_iter().for_each(|summary| self.graph.insert(summary));
            }
            WatchEvent::Broken(error) => self.unlist(kind, Some(error.to_string())),
        }
    }

    fn unlist(&mut self, kind: &GroupKind, why: Option<String>) {
        if self.unlisted.insert(kind.clone(), why).is_none() {
            self.graph.remove_kind(kind);
        }
    }
}

pub struct TreeCache {
    pub target: Arc<Target>,
    /// The watched namespaces. Empty means the whole cluster.
    namespaces: Vec<String>,
    pub health_scripts: Scripts,
    pub owner_graph: watch::Sender<OwnerGraph>,
    watches: tokio::sync::Mutex<HashMap<GroupKind, (Served, AbortOnDropHandle<()>)>>,
    asked: Mutex<Instant>,
}

impl Watcher {
    /// Returns the tree cache of a cluster, and starts it if necessary. Waits up to `LIST_DEADLINE` until every served
    /// kind has been listed or has failed.
    pub(crate) async fn tree_cache(&self, cluster: &Registration) -> Result<Arc<TreeCache>, Problem> {
        let at = cluster.usable()?;
        let target = self.runtime.targets.get(cluster).await?;
        target.confirm(&at).await?;
        // A namespace in the Cluster's `spec.namespaces` may not exist yet, and every watch of it would then be
        // refused. So only the namespaces that Inventories use are watched.
        let inventories = self.inventories.on_cluster(&at.identity);
        let is_used = |name: &&String| {
            inventories.iter().flat_map(|it| &it.spec.entries).any(|entry| entry.key.namespace == **name)
        };
        let used: Vec<_> = target.namespaces.iter().filter(is_used).cloned().collect();
        let namespaces = if used.is_empty() { target.namespaces.clone() } else { used };
        let tree_cache = {
            let mut tree_caches = self.tree_caches.lock();
            let running = tree_caches
                .remove(&at)
                .filter(|tree_cache| Arc::ptr_eq(&tree_cache.target, &target) && tree_cache.namespaces == namespaces);
            let new = || TreeCache {
                target,
                namespaces,
                health_scripts: self.health_scripts.current(),
                owner_graph: watch::Sender::default(),
                watches: Default::default(),
                asked: Instant::now().into(),
            };
            tree_caches.entry(at).or_insert(running.unwrap_or_else(|| Arc::new(new()))).clone()
        };
        *tree_cache.asked.lock() = Instant::now();
        tree_cache.follow_discovery().await.map_err(|error| error.on_cluster(&cluster.name))?;
        let mut owner_graph = tree_cache.owner_graph.subscribe();
        let _ =
            tokio::time::timeout(LIST_DEADLINE, owner_graph.wait_for(|it| it.unlisted.values().all(Option::is_some)))
                .await;
        Ok(tree_cache)
    }

    pub(crate) async fn drop_idle_tree_caches(&self) {
        loop {
            tokio::time::sleep(IDLE_LIMIT / 5).await;
            self.tree_caches.lock().retain(|_, tree_cache| tree_cache.asked.lock().elapsed() < IDLE_LIMIT);
        }
    }
}

impl TreeCache {
    /// Explains what is missing from the graph. Credentials that are limited to namespaces cannot list most kinds, so
    /// for them one line gives only the number.
    pub fn gaps(&self, owner_graph: &OwnerGraph) -> Vec<String> {
        match owner_graph.gaps() {
            gaps if self.namespaces.is_empty() || gaps.is_empty() => gaps,
            gaps => vec![format!("{} that the Cluster's credentials cannot list", counted(gaps.len(), "kind"))],
        }
    }

    /// Starts a watch for each new kind, stops those of kinds that have gone, and tries the broken ones again now.
    async fn follow_discovery(&self) -> Result<(), unmoor_kube::Error> {
        let catalog = self.target.current_catalog().await?;
        let mut watches = self.watches.lock().await;
        let is_sound = |served: &Served| {
            catalog.preferred(&served.kind) == Some(served)
                && !matches!(self.owner_graph.borrow().unlisted.get(&served.kind), Some(Some(_)))
        };
        let ended: Vec<_> = watches.extract_if(|_, (served, _)| !is_sound(served)).collect();
        for (kind, (_, task)) in ended {
            // Wait for the task to end, so that the old watch cannot add objects after the cleanup below.
            task.abort();
            let _ = task.await;
            self.owner_graph.send_modify(|owner_graph| {
                owner_graph.unlist(&kind, None);
                owner_graph.unlisted.remove(&kind);
            });
        }
        for served in catalog.stored().filter(|served| !served.is_event()) {
            watches.entry(served.kind.clone()).or_insert_with(|| (served.clone(), self.start(served.clone())));
        }
        let stale = catalog
            .stale
            .iter()
            .map(|(group, version)| (group.clone(), format!("the APIService {version}.{group} does not answer")));
        self.owner_graph.send_modify(|owner_graph| owner_graph.undiscovered = stale.collect());
        Ok(())
    }

    fn start(&self, served: Served) -> AbortOnDropHandle<()> {
        let target = self.target.clone();
        let namespaces = self.namespaces.clone();
        let owner_graph = self.owner_graph.clone();
        let scripts = self.health_scripts.clone();
        owner_graph.send_modify(|owner_graph| owner_graph.unlist(&served.kind, None));
        AbortOnDropHandle::new(tokio::spawn(async move {
            let see = |seen| owner_graph.send_modify(|owner_graph| owner_graph.see(&served.kind, seen));
            watch_kind_in(
                &target.api,
                &served,
                (&namespaces, ""),
                |object| Summary::of(&served, object, &scripts),
                see,
            )
            .await;
        }))
    }
}
