//! Caches the cluster-registry's answers inside a service, so that one lookup serves all Applications of a cluster.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use tracing::{Instrument, Span};
use unmoor_kube::Targets;
use unmoor_model::{
    Problem, Reason,
    api::{ClusterRef, Selector},
    cluster::lookup::{Lookup, Registration},
};
use unmoor_proto::v1::{
    Event, ListClustersRequest, ResolveClustersRequest, cluster_service_client::ClusterServiceClient,
};

use crate::{Bus, REREAD, RESYNC, Runtime, grpc};

const REGISTRY: &str = "cluster-registry";
const DEADLINE: Duration = Duration::from_secs(5);
/// How often the cache is refreshed. This is a little less than `REREAD`, so that the work that a refresh triggers also
/// finishes within `REREAD`.
const PERIOD: Duration = REREAD.saturating_sub(Duration::from_secs(1));
const RETRY: Duration = Duration::from_millis(500);
/// After events about more Clusters than this, all lookups are refreshed.
const MAX_NAMES: usize = 256;

type OnChange = Box<dyn Fn(HashMap<Selector, Lookup>) + Send + Sync>;

/// How the registry must arrive at the answer "not found".
#[derive(PartialEq)]
enum NotFound {
    Confirmed,
    FromCache,
}

/// Which lookups to refresh.
#[derive(Debug, PartialEq)]
enum Scope {
    All,
    /// Those that concern the Clusters of these names.
    Clusters(BTreeSet<String>),
}

impl Scope {
    /// Widens the scope for an event. `None` means that events may have been missed.
    fn with(self, event: Option<Event>) -> Self {
        match (self, event) {
            (Self::Clusters(mut names), Some(event)) if names.len() < MAX_NAMES && !event.cluster.is_empty() => {
                names.insert(event.cluster);
                Self::Clusters(names)
            }
            _ => Self::All,
        }
    }
}

/// A caching client of the cluster-registry.
pub struct Fleet {
    registry: ClusterServiceClient<grpc::Channel>,
    bus: Bus,
    targets: Arc<Targets>,
    service: &'static str,
    /// The cached lookups, each with the time of its last use.
    known: Mutex<HashMap<Selector, (Lookup, Instant)>>,
    /// This lock allows one call at a time, so that an older answer never replaces a newer one.
    calling: tokio::sync::Mutex<()>,
    on_change: OnChange,
}

impl Fleet {
    /// Creates an empty cache. `on_change` is called with the lookups whose cached result has changed.
    pub fn new(
        runtime: &Runtime,
        service: &'static str,
        on_change: impl Fn(HashMap<Selector, Lookup>) + Send + Sync + 'static,
    ) -> Self {
        Self {
            registry: ClusterServiceClient::new(runtime.peers.registry.clone())
                .max_decoding_message_size(grpc::MAX_MESSAGE_BYTES),
            bus: runtime.bus.clone(),
            targets: runtime.targets.clone(),
            service,
            known: Mutex::default(),
            calling: tokio::sync::Mutex::default(),
            on_change: Box::new(on_change),
        }
    }

    /// Refreshes the lookups that each cluster event concerns, and all lookups periodically. Runs until the future is
    /// dropped.
    pub async fn run(&self) {
        // All events that arrive during a refresh cause only one more refresh.
        let (heard, is_due) = (Mutex::new(None::<(Scope, Span)>), Notify::new());
        let refreshing = async {
            let mut refreshed = Instant::now();
            loop {
                let is_quiet = timeout(RETRY, is_due.notified()).await.is_err();
                let news = heard.lock().take();
                let (scope, span) = match news {
                    _ if refreshed.elapsed() >= PERIOD - RETRY || (is_quiet && self.awaits_registry()) => {
                        (Scope::All, news.map_or(Span::none(), |(_, span)| span))
                    }
                    Some(news) => news,
                    None => continue,
                };
                if scope == Scope::All {
                    refreshed = Instant::now();
                }
                self.refresh(&scope).instrument(span).await;
            }
        };
        let hear = |event: Option<Event>| {
            let mut heard = heard.lock();
            let scope = heard.take().map_or(Scope::Clusters(BTreeSet::new()), |(scope, _)| scope);
            *heard = Some((scope.with(event), Span::current()));
            is_due.notify_one();
            async {}
        };
        tokio::join!(refreshing, self.bus.listen(self.service, "cluster.>", hear));
    }

    /// Looks up a cluster in the cache, and asks the registry only if it is not cached.
    pub async fn resolve(&self, selector: &Selector) -> Lookup {
        if let Some(lookup) = self.cached(selector) {
            return lookup;
        }
        let _turn = self.calling.lock().await;
        match self.cached(selector) {
            Some(lookup) => lookup,
            // The box keeps the future of a gRPC call out of each of the many reconciles that wait for a turn.
            None => Box::pin(self.ask_about(selector)).await,
        }
    }

    /// Looks up many clusters with one call to the registry.
    pub async fn resolve_all(&self, selectors: Vec<Selector>) -> HashMap<Selector, Lookup> {
        let _turn = self.calling.lock().await;
        self.ask(selectors.clone(), NotFound::Confirmed).await;
        selectors.into_iter().filter_map(|selector| self.cached(&selector).map(|lookup| (selector, lookup))).collect()
    }

    /// Asks the registry now, even if the lookup is cached.
    pub async fn confirm(&self, selector: &Selector) -> Lookup {
        let _turn = self.calling.lock().await;
        self.ask_about(selector).await
    }

    /// Finds a registration for an Inventory's cluster. It prefers the Cluster that the objects were deployed through,
    /// and otherwise takes any Cluster with the same identity.
    pub async fn locate(&self, cluster: &ClusterRef) -> Lookup {
        let named = self.resolve(&Selector::Name(cluster.name.clone())).await;
        if named.found().is_some_and(|found| found.usable().is_ok_and(|usable| usable == *cluster)) {
            return named;
        }
        self.resolve(&Selector::Identity(cluster.identity.clone())).await
    }

    /// Lists the clusters from the registry's cache. A cluster that is missing from the list may still exist.
    pub async fn list(&self) -> Result<Vec<Registration>, Problem> {
        self.pages(ListClustersRequest::default()).await
    }

    /// Lists the clusters from a live read of the hub.
    pub async fn list_live(&self) -> Result<Vec<Registration>, Problem> {
        self.pages(ListClustersRequest { live: true, ..Default::default() }).await
    }

    async fn pages(&self, mut request: ListClustersRequest) -> Result<Vec<Registration>, Problem> {
        let mut clusters = Vec::new();
        loop {
            let page = grpc::call(REGISTRY, DEADLINE, self.registry.clone().list_clusters(request.clone())).await?;
            clusters.extend(page.clusters.into_iter().map(Registration::from));
            if page.next_page_token.is_empty() {
                return Ok(clusters);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Returns every lookup that [`resolve`](Self::resolve) would now answer from the cache.
    pub fn cached_lookups(&self) -> HashMap<Selector, Lookup> {
        self.known.lock().iter().map(|(selector, (lookup, _))| (selector.clone(), lookup.clone())).collect()
    }

    fn cached(&self, selector: &Selector) -> Option<Lookup> {
        let mut known = self.known.lock();
        let (lookup, asked) = known.get_mut(selector)?;
        *asked = Instant::now();
        Some(lookup.clone())
    }

    /// Whether a cached lookup failed because the registry or the hub was down. Such lookups are retried sooner.
    fn awaits_registry(&self) -> bool {
        let is_failure =
            |problem: &Problem| matches!(problem.reason, Reason::ServiceUnavailable | Reason::HubUnavailable);
        self.known.lock().values().any(|(lookup, _)| matches!(lookup, Lookup::Unknown(problem) if is_failure(problem)))
    }

    async fn refresh(&self, scope: &Scope) {
        let _turn = self.calling.lock().await;
        self.known.lock().retain(|_, (_, asked)| asked.elapsed() < 3 * RESYNC);
        let mut selectors: HashSet<_> = self.known.lock().keys().cloned().collect();
        selectors.extend(self.targets.names_in_use().into_iter().map(Selector::Name));
        if let Scope::Clusters(names) = scope {
            let known = self.known.lock();
            selectors.retain(|selector| known.get(selector).is_none_or(|(it, _)| selector.is_affected_by(names, it)));
        }
        // To confirm that an identity is missing, the registry lists all Clusters. One leftover would cause that list in
        // every refresh. No finalizer depends on such a lookup, and a leftover expires only after `confirm`.
        let is_known_missing = |selector: &Selector| {
            matches!((selector, self.known.lock().get(selector)), (Selector::Identity(_), Some((Lookup::NotFound, _))))
        };
        let (missing, others) = selectors.into_iter().partition(is_known_missing);
        self.ask(others, NotFound::Confirmed).await;
        self.ask(missing, NotFound::FromCache).await;
    }

    async fn ask_about(&self, selector: &Selector) -> Lookup {
        self.ask(vec![selector.clone()], NotFound::Confirmed).await;
        self.cached(selector).unwrap_or_else(|| Lookup::from(unmoor_proto::v1::ClusterResolution::default()))
    }

    async fn ask(&self, selectors: Vec<Selector>, not_found: NotFound) {
        if selectors.is_empty() {
            return;
        }
        let request = ResolveClustersRequest {
            selectors: selectors.iter().cloned().map(Into::into).collect(),
            trust_cache: not_found == NotFound::FromCache,
        };
        let lookups = match grpc::call(REGISTRY, DEADLINE, self.registry.clone().resolve_clusters(request)).await {
            Ok(reply) => reply.resolutions.into_iter().map(Lookup::from).collect(),
            Err(problem) => vec![Lookup::Unknown(problem); selectors.len()],
        };
        let mut changed = HashMap::new();
        for (selector, lookup) in selectors.into_iter().zip(lookups) {
            if let (Selector::Name(name), Lookup::NotFound) = (&selector, &lookup) {
                self.targets.forget(name);
            }
            let mut known = self.known.lock();
            let (before, _) = known.entry(selector.clone()).or_insert_with(|| (lookup.clone(), Instant::now()));
            if *before != lookup {
                *before = lookup.clone();
                changed.insert(selector, lookup);
            }
        }
        if !changed.is_empty() {
            (self.on_change)(changed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The scope after events about these Clusters. `None` stands for missed events.
    fn scope_after<'a>(clusters: impl IntoIterator<Item = Option<&'a str>>) -> Scope {
        let event = |cluster: &str| Event { cluster: cluster.to_owned(), ..Event::default() };
        clusters.into_iter().fold(Scope::Clusters(BTreeSet::new()), |scope, cluster| scope.with(cluster.map(event)))
    }

    #[test]
    fn events_that_name_their_clusters_refresh_only_those() {
        assert_eq!(scope_after(["a", "b", "a"].map(Some)), Scope::Clusters(["a".into(), "b".into()].into()));
    }

    #[test]
    fn missed_events_an_event_without_a_name_and_too_many_names_refresh_everything() {
        let names = Vec::from_iter((0..=MAX_NAMES).map(|number| number.to_string()));
        assert_eq!(scope_after([None, Some("a")]), Scope::All);
        assert_eq!(scope_after([Some("a"), Some("")]), Scope::All);
        assert_eq!(scope_after(names.iter().map(|name| Some(name.as_str()))), Scope::All);
    }
}
