//! Answers lookups of clusters, from the Cluster resources and the results of their last probes.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use unmoor_model::{
    Problem, Reason,
    api::{Cluster, ClusterDeletionPolicy, IN_CLUSTER, IN_CLUSTER_SERVER, SERVER_ANNOTATION, Selector, Stored},
    base::{labels::LabelSelector, text::is_dns_name},
    cluster::{
        lookup::{self, Credentials, Lookup, Registration, Route},
        registration::descriptive,
    },
};

use crate::Registry;

/// This is shorter than the callers' timeout. If the hub is slow, only the lookups that missed the cache fail, and the
/// others in the same call are still answered.
const LIVE_READ_DEADLINE: Duration = Duration::from_secs(4);
/// Up to this many Clusters are read one by one. In a large fleet that is much faster than a list of all Clusters.
const MAX_SINGLE_READS: usize = 16;

impl Registry {
    pub(crate) fn registration(&self, cluster: &Cluster) -> Registration {
        let name = cluster.name();
        let contact = self.contact(cluster);
        let trouble = match (contact.as_ref().map(|contact| &contact.answer), cluster.identity()) {
            (Some(Err(problem)), _) => Some(problem.clone()),
            (Some(Ok(found)), Some(pinned)) => (*found != pinned).then(|| lookup::replaced(name, &pinned, found)),
            _ => Some(lookup::connecting(name)),
        };
        let connection = contact.as_ref().and_then(|contact| contact.connection.as_ref());
        let secret = cluster.spec.kubeconfig_secret_ref.clone();
        let version = connection.map(|connection| connection.credentials_version.clone()).unwrap_or_default();
        Registration {
            name: name.to_owned(),
            server: cluster.annotation(SERVER_ANNOTATION).unwrap_or_default().to_owned(),
            identity: cluster.identity(),
            route: match cluster.spec.agent {
                true => Route::Agent,
                false => Route::Kubeconfig(Credentials { secret: secret.name, key: secret.key, version }),
            },
            trouble,
            version: contact.map(|contact| contact.kubernetes).unwrap_or_default(),
            labels: cluster.metadata.labels.clone().unwrap_or_default(),
            uid: cluster.uid(),
            annotations: cluster.metadata.annotations.as_ref().map(descriptive).unwrap_or_default(),
            drains: cluster.spec.deletion_policy == ClusterDeletionPolicy::Drain,
            draining: cluster.is_draining(),
            deletion_cause: unmoor_model::api::cause::noted(cluster),
            ephemeral: cluster.spec.ephemeral,
            namespaces: cluster.spec.namespaces.clone(),
        }
    }

    /// The registrations of `clusters`, followed by that of the hub as `in-cluster`.
    pub(crate) fn fleet(&self, clusters: &[Arc<Cluster>]) -> Vec<Registration> {
        let hub = Registration {
            name: IN_CLUSTER.to_owned(),
            server: IN_CLUSTER_SERVER.to_owned(),
            identity: Some(self.runtime.hub.identity.clone()),
            route: Route::Hub,
            ..Registration::default()
        };
        clusters
            .iter()
            .filter(|cluster| cluster.is_registered())
            .map(|cluster| self.registration(cluster))
            .chain([hub])
            .collect()
    }

    pub(crate) fn matching(&self, selector: &LabelSelector) -> Vec<Registration> {
        self.fleet(&self.clusters.all()).into_iter().filter(|cluster| selector.matches(&cluster.labels)).collect()
    }

    /// Counts the clusters in each state. The common states are reported even at zero, so that an alert can tell "no
    /// such clusters" from "no data".
    pub(crate) fn count_by_state(&self) -> Vec<(String, usize)> {
        let mut counts = BTreeMap::from([("Connected", 0), (Reason::ClusterUnreachable.as_str(), 0)]);
        for cluster in self.fleet(&self.clusters.all()) {
            *counts.entry(cluster.trouble.map_or("Connected", |problem| problem.reason.as_str())).or_default() += 1;
        }
        counts.into_iter().map(|(state, count)| (state.to_owned(), count)).collect()
    }

    pub(crate) async fn live_fleet(&self) -> Result<Vec<Registration>, Problem> {
        let list =
            tokio::time::timeout(LIVE_READ_DEADLINE, self.live_list.get(Duration::ZERO, self.clusters.fetch_all()))
                .await;
        Ok(self.fleet(&list.map_err(|_| Reason::HubUnavailable.because("timed out listing the Clusters on the hub"))??))
    }

    pub(crate) fn resolve_from_cache(&self, selectors: &[Selector]) -> Vec<Lookup> {
        let mirrored = OnceLock::new();
        let choose = |selector: &Selector| match selector {
            Selector::Name(name) => {
                selector.choose(&self.fleet(self.clusters.get(&self.runtime.hub.namespace, name).as_slice()))
            }
            _ => selector.choose(mirrored.get_or_init(|| self.fleet(&self.clusters.all()))),
        };
        selectors.iter().map(choose).collect()
    }

    pub(crate) async fn resolve(&self, selectors: &[Selector]) -> Vec<Lookup> {
        let mut lookups = self.resolve_from_cache(selectors);
        // "Not found" makes the reconciler remove finalizers, so a cache miss must be confirmed by a live read.
        let misses = Vec::from_iter((0..lookups.len()).filter(|index| lookups[*index] == Lookup::NotFound));
        let live = self.live_candidates(misses.iter().map(|index| &selectors[*index]).collect()).await;
        for index in misses {
            lookups[index] = match &live {
                Ok(fleet) => selectors[index].choose(fleet),
                Err(problem) => Lookup::Unknown(problem.clone()),
            };
        }
        lookups
    }

    /// Reads live every Cluster that one of `selectors` could match.
    async fn live_candidates(&self, selectors: Vec<&Selector>) -> Result<Vec<Registration>, Problem> {
        let mut reads = Vec::new();
        for selector in &selectors {
            match selector {
                Selector::Name(name) if is_dns_name(name) && selectors.len() <= MAX_SINGLE_READS => {
                    reads.push(self.clusters.fetch(&self.runtime.hub.namespace, name));
                }
                _ => return self.live_fleet().await,
            }
        }
        let found = tokio::time::timeout(LIVE_READ_DEADLINE, futures::future::try_join_all(reads)).await;
        let found = found.map_err(|_| Reason::HubUnavailable.because("timed out reading a Cluster on the hub"))??;
        Ok(self.fleet(&Vec::from_iter(found.into_iter().flatten())))
    }
}
