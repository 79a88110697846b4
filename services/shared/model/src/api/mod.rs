//! The custom resources on the hub. Their doc comments become the descriptions in the CRDs.

mod application;
mod application_set;
mod application_status;
mod bin;
pub mod cause;
mod cluster;
pub mod conditions;
pub mod dependencies;
pub mod edit;
mod engine;
mod health;
mod ignore;
mod index;
mod intervention;
mod inventory;
mod lineage;
mod milestones;
mod notifier;
mod operation;
mod project;
mod rollout;
mod running;
mod selector;
pub mod session;
mod source;
mod source_rules;
mod sync_options;
mod sync_policy;
mod unknown_fields;
mod well_known;

use std::collections::BTreeMap;

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{CustomResourceExt, Resource};
use serde::{Serialize, de::DeserializeOwned};

use crate::Uid;

pub use application::*;
pub use application_set::*;
pub use application_status::*;
pub use bin::*;
pub use cluster::*;
pub use engine::*;
pub use health::*;
pub use ignore::*;
pub use index::IndexKey;
pub use intervention::*;
pub use inventory::*;
pub use k8s_openapi::{
    api::{
        coordination::v1::Lease,
        core::v1::{ConfigMap, Secret},
    },
    apimachinery::pkg::apis::meta::v1::{MicroTime, Time},
};
pub use lineage::*;
pub use milestones::*;
pub use notifier::*;
pub use operation::*;
pub use project::*;
pub use rollout::*;
pub use running::*;
pub use selector::*;
pub use source::*;
pub use source_rules::*;
pub use sync_options::*;
pub use sync_policy::*;
pub use unknown_fields::*;
pub use well_known::*;

/// The `apiVersion` of all of Unmoor's resources.
pub const API_VERSION: &str = "unmoor.dev/v1alpha1";
/// The control namespace, unless the installation chooses another.
pub const DEFAULT_CONTROL_NAMESPACE: &str = "unmoor-system";

/// The definitions of all of Unmoor's resources.
pub fn crds() -> [CustomResourceDefinition; 7] {
    [
        Application::crd(),
        ApplicationSet::crd(),
        BinItem::crd(),
        Cluster::crd(),
        Inventory::crd(),
        Notifier::crd(),
        Project::crd(),
    ]
}

/// The names of the definitions that [`crds`] returns, in the same order.
pub fn crd_names() -> [&'static str; 7] {
    [
        Application::crd_name(),
        ApplicationSet::crd_name(),
        BinItem::crd_name(),
        Cluster::crd_name(),
        Inventory::crd_name(),
        Notifier::crd_name(),
        Project::crd_name(),
    ]
}

/// A kind of resource that the services read from the hub and cache.
pub trait Stored:
    Resource<DynamicType = ()> + Clone + std::fmt::Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// True if only Unmoor writes resources of this kind. They are then stored without `managedFields`.
    const HAS_ONE_WRITER: bool = false;

    /// Returns a placeholder for a resource that does not parse, so that Unmoor can still report the error in its
    /// status and finish its deletion. The default, `None`, is for kinds that need neither.
    fn unreadable(_metadata: ObjectMeta, _error: String) -> Option<Self> {
        None
    }

    /// The labels that follow from the spec. A store adds them to each resource that it creates or replaces. A cached
    /// copy that has no other labels leaves them out, because a map takes almost 700 bytes even for one label.
    fn implied_labels(&self) -> Option<BTreeMap<String, String>> {
        None
    }

    /// The keys under which a cache indexes this resource.
    fn index_keys(&self) -> Vec<IndexKey> {
        Vec::new()
    }

    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> Uid {
        Uid(self.meta().uid.clone().unwrap_or_default())
    }

    fn is_terminating(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self.meta().finalizers.iter().flatten().any(|finalizer| finalizer == name)
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self.meta().annotations.as_ref()?.get(name).map(String::as_str)
    }
}

impl Stored for Secret {}
impl Stored for Lease {}
impl Stored for ConfigMap {}

/// The schema of a map that may hold anything.
fn any_map(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true})
}

/// Reads a duration such as `90s` or `2h`. The error names `field`.
pub(crate) fn parse_duration(field: &str, text: &str) -> Result<jiff::SignedDuration, String> {
    const LONGEST: jiff::SignedDuration = jiff::SignedDuration::from_hours(24 * 366);
    let parsed = humantime::parse_duration(text.trim())
        .map_err(|error| format!("{field}: {error}; write a duration such as 30m or 2h"))?;
    let duration = parsed.try_into().ok().filter(|duration| *duration <= LONGEST);
    duration.ok_or_else(|| format!("{field}: {text} is longer than the limit of 366 days"))
}

/// Truncates a time to whole seconds, as Kubernetes stores it, so that the value read back equals the value written.
pub fn whole_seconds(time: jiff::Timestamp) -> Time {
    Time(jiff::Timestamp::from_second(time.as_second()).unwrap_or(time))
}

/// Whether this is one of Argo CD's finalizers. Charts copy those onto Unmoor's resources, where only Unmoor can be
/// expected to remove them.
pub fn is_argocd_finalizer(finalizer: &str) -> bool {
    finalizer.split('/').next().is_some_and(|name| name.ends_with("-finalizer.argocd.argoproj.io"))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
