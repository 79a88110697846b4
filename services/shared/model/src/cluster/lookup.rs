//! Finds the registered cluster that a destination refers to, and says whether Unmoor can work on that cluster.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    ClusterId, Problem, Reason, Uid,
    api::{ClusterRef, InventorySpec, Selector},
};

/// The namespace whose UID is a cluster's identity.
pub const SYSTEM_NAMESPACE: &str = "kube-system";

impl Selector {
    pub fn matches(&self, cluster: &Registration) -> bool {
        match self {
            Self::Name(name) => cluster.name == *name,
            Self::Server(server) => cluster.server == *server,
            Self::Identity(identity) => cluster.identity.as_ref() == Some(identity),
        }
    }

    /// Finds the one registration that this selector refers to. If `fleet` comes from a cache, the caller must confirm
    /// `NotFound` with a live read.
    pub fn choose(&self, fleet: &[Registration]) -> Lookup {
        let mut matches: Vec<_> = fleet.iter().filter(|cluster| self.matches(cluster)).collect();
        // Registrations with the same identity are the same cluster, so prefer any registration that works.
        matches.sort_by_key(|cluster| (cluster.trouble.is_some(), &cluster.name));
        match (self, matches.as_slice()) {
            (_, []) => Lookup::NotFound,
            (_, [only]) | (Self::Identity(_), [only, ..]) => Lookup::Found((*only).clone()),
            (_, several) => {
                let names = crate::base::text::some_of(several.iter().map(|cluster| &cluster.name), ", ");
                let message = format!("{self} matches the Clusters {names}; choose one with destination.name");
                Lookup::Unknown(Reason::ClusterAmbiguous.because(message))
            }
        }
    }

    /// Whether a change to one of the Clusters in `names` calls for a new lookup now, if the last result was `lookup`.
    ///
    /// A second Cluster for the same server can also change a lookup that works. That can wait for the periodic refresh.
    pub fn is_affected_by(&self, names: &BTreeSet<String>, lookup: &Lookup) -> bool {
        match self {
            Self::Name(name) => names.contains(name) || matches!(lookup, Lookup::Unknown(_)),
            _ => !lookup.answers() || lookup.found().is_some_and(|cluster| names.contains(&cluster.name)),
        }
    }

    /// The identity of the cluster that this selector refers to, if the selector or `lookup` reveals it.
    pub fn identity<'a>(&'a self, lookup: &'a Lookup) -> Option<&'a ClusterId> {
        match self {
            Self::Identity(identity) => Some(identity),
            _ => lookup.found()?.identity.as_ref(),
        }
    }

    /// The problem to report when no Cluster matches this selector.
    pub fn not_found(&self) -> Problem {
        Reason::ClusterNotFound.because(format!("no Cluster with {self} is registered"))
    }
}

/// The result of looking for a registered cluster.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every one is Found")]
pub enum Lookup {
    Found(Registration),
    NotFound,
    /// The lookup has no definite answer, for example because several Clusters match. The cluster may still exist.
    Unknown(Problem),
}

impl Lookup {
    pub fn found(&self) -> Option<&Registration> {
        match self {
            Self::Found(cluster) => Some(cluster),
            _ => None,
        }
    }

    /// Returns the registration, or else the problem to report.
    pub fn required(self, selector: &Selector) -> Result<Registration, Problem> {
        match self {
            Self::Found(cluster) => Ok(cluster),
            Self::NotFound => Err(selector.not_found()),
            Self::Unknown(problem) => Err(problem),
        }
    }

    /// Whether the cluster was found, and Unmoor can work on it.
    pub fn answers(&self) -> bool {
        self.found().is_some_and(|cluster| cluster.usable().is_ok())
    }
}

/// The cluster registry's information about one Cluster. It holds no credentials.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registration {
    pub name: String,
    /// The URL of the API server. Empty until the kubeconfig has been read.
    pub server: String,
    /// The identity that was recorded at first contact.
    pub identity: Option<ClusterId>,
    pub route: Route,
    /// Why Unmoor cannot work on the cluster. `None` while the cluster answers.
    pub trouble: Option<Problem>,
    pub version: String,
    /// The UID of the Cluster resource.
    pub uid: Uid,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// True if the Cluster's deletion policy is `Drain`.
    pub drains: bool,
    /// True if the Cluster is deleted, and its Applications are being torn down.
    pub draining: bool,
    /// Why the Cluster was deleted, if it is draining and that is known.
    pub deletion_cause: Option<String>,
    pub ephemeral: bool,
    /// The namespaces that the credentials can access. Empty means all namespaces.
    pub namespaces: Vec<String>,
}

/// How Unmoor reaches a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// The cluster is the hub, and is reached with the service's own credentials.
    Hub,
    /// The cluster is reached with the kubeconfig in a Secret.
    Kubeconfig(Credentials),
    /// The cluster is reached through its agent, so the hub has no credentials for it.
    Agent,
}

/// The default route names no Secret, and so reaches no cluster. It must not be the hub, where Unmoor has the most
/// rights.
impl Default for Route {
    fn default() -> Self {
        Self::Kubeconfig(Credentials::default())
    }
}

/// The Secret and key that hold a kubeconfig. A new `version` tells clients to read the kubeconfig again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Credentials {
    pub secret: String,
    pub key: String,
    pub version: String,
}

impl Registration {
    /// Returns a reference to the cluster if Unmoor can work on it, or else the problem that prevents that.
    pub fn usable(&self) -> Result<ClusterRef, Problem> {
        match (&self.trouble, &self.identity) {
            (Some(problem), _) => Err(problem.clone()),
            (None, Some(identity)) => Ok(ClusterRef { name: self.name.clone(), identity: identity.clone() }),
            (None, None) => Err(connecting(&self.name)),
        }
    }
}

/// Whether this Inventory was deployed through this registration, and not through another of the same cluster.
pub fn was_deployed_through(cluster: &Registration, inventory: &InventorySpec) -> bool {
    cluster.name == inventory.cluster.name && cluster.identity.as_ref() == Some(&inventory.cluster.identity)
}

impl ClusterId {
    /// Builds a cluster's identity from a namespace. Normally the identity is the UID of `kube-system`. If the
    /// credentials may not read that namespace, it is the UID of another namespace, followed by a dot and its name.
    pub fn of_namespace(name: &str, uid: &Uid) -> Self {
        Self(if name == SYSTEM_NAMESPACE { uid.0.clone() } else { format!("{}.{name}", uid.0) })
    }

    /// The namespace to read in order to check this identity.
    pub fn namespace(&self) -> &str {
        self.0.split_once('.').map_or(SYSTEM_NAMESPACE, |(_, name)| name)
    }
}

/// The problem to report before the first contact with a cluster.
pub fn connecting(name: &str) -> Problem {
    Reason::ClusterConnecting.because(format!("Cluster {name} has not been contacted yet"))
}

/// The problem to report when the cluster that answers has another identity than the recorded one.
pub fn replaced(name: &str, pinned: &ClusterId, found: &ClusterId) -> Problem {
    Reason::ClusterReplaced.because(format!(
        "a different cluster answers for Cluster {name} (its identity is {found}, but {pinned} was expected); \
         if that is intended, run `unmoor cluster rebind {name}`"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::url::normal_server;

    fn cluster(name: &str, server: &str) -> Registration {
        Registration {
            name: name.into(),
            server: normal_server(server),
            identity: Some("id".into()),
            ..Default::default()
        }
    }

    #[test]
    fn a_server_matches_however_it_is_spelt() {
        let fleet = [cluster("edge", "https://edge.example:443/")];
        for spelling in ["https://edge.example", "https://EDGE.example/", " https://u:p@edge.example:443"] {
            assert_eq!(Selector::server(spelling).choose(&fleet), Lookup::Found(fleet[0].clone()), "{spelling}");
        }
        assert_eq!(Selector::server("https://edge.example:6443").choose(&fleet), Lookup::NotFound);
    }

    #[test]
    fn a_change_affects_the_lookups_of_its_cluster_and_those_that_it_could_mend() {
        let changed = BTreeSet::from(["a".to_owned()]);
        let found = |name| Lookup::Found(cluster(name, "https://x"));
        let broken = Lookup::Found(Registration { trouble: Some(connecting("b")), ..cluster("b", "https://x") });
        let lookups = [found("a"), found("b"), broken, Lookup::NotFound];
        let affected = |selector: Selector| lookups.each_ref().map(|lookup| selector.is_affected_by(&changed, lookup));

        assert_eq!(affected(Selector::Name("a".into())), [true; 4]);
        assert_eq!(affected(Selector::Name("b".into())), [false; 4]);
        assert!(Selector::Name("b".into()).is_affected_by(&changed, &Lookup::Unknown(connecting("b"))));
        assert_eq!(affected(Selector::server("https://x")), [true, false, true, true]);
        assert_eq!(affected(Selector::Identity("id".into())), [true, false, true, true]);
    }

    #[test]
    fn two_matches_are_an_error_unless_they_are_one_identity() {
        let broken = Registration { trouble: Some(connecting("a")), ..cluster("a", "https://x") };
        let fleet = [broken, cluster("b", "https://x")];
        let Lookup::Unknown(problem) = Selector::server("https://x").choose(&fleet) else { panic!("not an error") };
        assert_eq!(problem.reason, Reason::ClusterAmbiguous);
        assert_eq!(Selector::Identity("id".into()).choose(&fleet), Lookup::Found(fleet[1].clone()));
    }
}
