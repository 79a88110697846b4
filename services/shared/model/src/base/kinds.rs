//! What Unmoor knows about particular kinds, and which kinds a cluster serves.

use std::collections::{BTreeMap, BTreeSet};

use crate::{GroupKind, ObjectKey};

pub const GROUP: &str = "unmoor.dev";

pub const APPLICATION: (&str, &str) = (GROUP, "Application");
pub const APPLICATION_SET: (&str, &str) = (GROUP, "ApplicationSet");
pub const CLUSTER: (&str, &str) = (GROUP, "Cluster");
pub const INVENTORY: (&str, &str) = (GROUP, "Inventory");
pub const PROJECT: (&str, &str) = (GROUP, "Project");
pub const API_SERVICE: (&str, &str) = ("apiregistration.k8s.io", "APIService");
pub const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub const MUTATING_WEBHOOKS: (&str, &str) = ("admissionregistration.k8s.io", "MutatingWebhookConfiguration");
pub const VALIDATING_WEBHOOKS: (&str, &str) = ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration");
pub const CLUSTER_ROLE: (&str, &str) = ("rbac.authorization.k8s.io", "ClusterRole");
pub const JOB: (&str, &str) = ("batch", "Job");
pub const WORKFLOW: (&str, &str) = ("argoproj.io", "Workflow");
pub const NAMESPACE: (&str, &str) = ("", "Namespace");
pub const SECRET: (&str, &str) = ("", "Secret");
pub const VOLUME: (&str, &str) = ("", "PersistentVolume");
pub const VOLUME_CLAIM: (&str, &str) = ("", "PersistentVolumeClaim");

impl From<(&str, &str)> for GroupKind {
    fn from((group, kind): (&str, &str)) -> Self {
        Self::new(group, kind)
    }
}

/// The suffix `k8s.io` will not do as a test: Gateway API and volume snapshots are custom resources.
pub fn is_built_in(group: &str) -> bool {
    const DOTTED: [&str; 16] = [
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "authentication",
        "authorization",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ];
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|stem| DOTTED.contains(&stem))
}

/// The order of deletion within a wave. Applies go the other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    CustomResource,
    ApiExtension,
    Workload,
    Namespaced,
    ClusterScoped,
}

impl ObjectKey {
    pub fn tier(&self) -> Tier {
        match (self.group.as_str(), self.kind.as_str()) {
            (group, _) if !is_built_in(group) => Tier::CustomResource,
            _ if self.is_webhook_configuration() || self.is(API_SERVICE) => Tier::ApiExtension,
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
            | ("batch", "Job" | "CronJob")
            | ("", "Pod" | "ReplicationController") => Tier::Workload,
            _ if self.namespace.is_empty() => Tier::ClusterScoped,
            _ => Tier::Namespaced,
        }
    }

    /// Whether an object of this kind runs containers to an end.
    pub fn runs_to_completion(&self) -> bool {
        self.is(JOB) || self.is(WORKFLOW) || self.is(("", "Pod"))
    }

    pub fn is_webhook_configuration(&self) -> bool {
        self.is(MUTATING_WEBHOOKS) || self.is(VALIDATING_WEBHOOKS)
    }

    /// Whether it is an Application or an ApplicationSet. On the hub, deleting one deletes all that is below it.
    pub fn is_child(&self) -> bool {
        self.is(APPLICATION) || self.is(APPLICATION_SET)
    }

    /// Whether applying its manifest again may not bring back what was in it.
    pub fn may_hold_data(&self) -> bool {
        [VOLUME_CLAIM, VOLUME, SECRET, ("apps", "StatefulSet")].into_iter().any(|kind| self.is(kind))
            || !is_built_in(&self.group)
    }

    /// Deleting a container deletes what it holds.
    pub fn is_container(&self) -> bool {
        self.is(NAMESPACE) || self.is(CRD)
    }
}

/// A kind as one version of the API serves it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Served {
    pub kind: GroupKind,
    pub version: String,
    pub plural: String,
    pub short_names: Vec<String>,
    pub namespaced: bool,
    /// It can be listed and deleted, unlike a review or a metric.
    pub stored: bool,
}

impl Served {
    /// Kubernetes' Events are many, and mean nothing. A custom resource of that name is data like any other.
    pub fn is_event(&self) -> bool {
        self.kind.kind == "Event" && is_built_in(&self.kind.group)
    }

    pub fn api_version(&self) -> String {
        match self.kind.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }
}

/// What discovery said about a cluster.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// Of Kubernetes, such as v1.34.3.
    pub version: String,
    /// Each kind's versions, the preferred one first.
    pub kinds: BTreeMap<GroupKind, Vec<Served>>,
    /// The groups whose server did not answer, each with one such version. Their kinds are unknown, not absent.
    pub stale: BTreeMap<String, String>,
}

impl Catalog {
    pub fn add(&mut self, served: Served) {
        let versions = self.kinds.entry(served.kind.clone()).or_default();
        match versions.iter_mut().find(|known| known.version == served.version) {
            // OpenShift serves Template as `templates`, and as `processedtemplates`, which can only create.
            Some(known) if served.stored && !known.stored => *known = served,
            Some(_) => {}
            None => versions.push(served),
        }
    }

    pub fn preferred(&self, kind: &GroupKind) -> Option<&Served> {
        self.kinds.get(kind)?.first()
    }

    pub fn at(&self, kind: &GroupKind, version: &str) -> Option<&Served> {
        self.kinds.get(kind)?.iter().find(|served| served.version == version)
    }

    /// Each API and each kind in it, as Helm's `.Capabilities.APIVersions` spells them.
    pub fn api_versions(&self) -> Vec<String> {
        let spellings = |it: &Served| [it.api_version(), format!("{}/{}", it.api_version(), it.kind.kind)];
        // An API whose server is down still exists. Without it, a chart would drop objects, and they would be pruned.
        let stale = self.stale.iter().map(|(group, version)| format!("{group}/{version}"));
        self.kinds.values().flatten().flat_map(spellings).chain(stale).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn stored(&self) -> impl Iterator<Item = &Served> {
        self.kinds.values().filter_map(|versions| versions.first()).filter(|served| served.stored)
    }

    /// The kinds that a person may mean by `deploy`, `Deployment` or `deployments.apps`, built-in ones first.
    pub fn matching(&self, typed: &str) -> Vec<&Served> {
        let typed = typed.to_lowercase();
        let (name, group) = typed.split_once('.').map_or((typed.as_str(), None), |(name, group)| (name, Some(group)));
        let mut found: Vec<_> = (self.stored())
            .filter(|served| group.is_none_or(|group| served.kind.group == group))
            .filter(|served| {
                served.kind.kind.eq_ignore_ascii_case(name)
                    || served.plural == name
                    || served.short_names.iter().any(|short| short == name)
            })
            .collect();
        found.sort_by_key(|served| !is_built_in(&served.kind.group));
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_resources_for_one_kind_the_stored_one_is_used() {
        let kind = GroupKind::new("template.openshift.io", "Template");
        let served = |plural: &str| Served {
            kind: kind.clone(),
            version: "v1".into(),
            plural: plural.into(),
            stored: plural == "templates",
            ..Served::default()
        };
        for order in [["processedtemplates", "templates"], ["templates", "processedtemplates"]] {
            let mut catalog = Catalog::default();
            order.into_iter().for_each(|plural| catalog.add(served(plural)));
            assert_eq!(catalog.at(&kind, "v1"), Some(&served("templates")));
        }
    }
}
