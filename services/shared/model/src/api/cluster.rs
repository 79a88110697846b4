use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Stored, UnknownFields, is_default, refuse_unknown_fields};
use crate::{ClusterId, Problem, Reason, base::kinds};

/// Unmoor's finalizer on a Cluster with the policy `Drain`. It keeps the Cluster until its Applications are torn down.
pub const DRAIN_FINALIZER: &str = "unmoor.dev/drain";
/// This annotation holds the identity that was recorded at first contact. The identity and the server are annotations
/// because a backup does not restore the status.
pub const IDENTITY_ANNOTATION: &str = "unmoor.dev/identity";
/// This annotation holds the last server that the kubeconfig named, so that a destination still matches the Cluster if
/// the Secret is lost.
pub const SERVER_ANNOTATION: &str = "unmoor.dev/server";
/// On a Secret that `unmoor cluster add` wrote, this annotation names the Cluster that the Secret was written for.
pub const SECRET_FOR_ANNOTATION: &str = "unmoor.dev/kubeconfig-for";

/// Says how to reach a cluster, and what happens when this Cluster resource is deleted.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "unmoor.dev", version = "v1alpha1", kind = "Cluster", namespaced, shortname = "ucluster")]
#[kube(status = "ClusterStatus", category = "unmoor")]
#[kube(doc = "A Cluster registers a Kubernetes cluster, so that Applications can deploy to it.")]
#[kube(printcolumn = r#"{"name":"Server","type":"string","jsonPath":".metadata.annotations.unmoor\\.dev/server"}"#)]
#[kube(printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#)]
#[kube(
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubeconfig_secret_ref: SecretKeyRef,
    /// If true, Unmoor reaches the cluster through an agent that dials the hub, and `kubeconfigSecretRef` must be absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent: bool,
    #[serde(default)]
    pub deletion_policy: ClusterDeletionPolicy,
    /// Set this to true if the cluster never comes back after this Cluster is deleted. Unmoor then keeps no leftovers
    /// (records of remaining objects) for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ephemeral: bool,
    /// The namespaces that the credentials can access, if they cannot access all. Unmoor then deploys only to these
    /// namespaces.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
    /// The parse error, if the stored Cluster could not be parsed. See [`Stored::unreadable`].
    #[serde(skip)]
    pub unreadable: Option<String>,
}

/// The Secret that holds the cluster's kubeconfig. It must be in Unmoor's control namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The name of the Secret.
    pub name: String,
    /// The key in the Secret that holds the kubeconfig.
    #[serde(default = "default_secret_key")]
    pub key: String,
}

/// The key of a Secret that holds the kubeconfig, unless the Cluster names another key.
pub fn default_secret_key() -> String {
    "value".to_owned()
}

/// What happens when this Cluster is deleted. `Release` leaves the workloads running. `Drain` tears down all
/// Applications on the cluster before the Cluster disappears.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClusterDeletionPolicy {
    #[default]
    Release,
    Drain,
}

/// The state of the connection to the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// The `metadata.generation` of the spec that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// The Kubernetes version that the cluster last reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// The conditions `Ready`, `Reconciling` and `Stalled`. `Ready` is true when Unmoor is connected to the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

impl ClusterStatus {
    /// The reason of the Ready condition, such as `Connected`.
    pub fn state(&self) -> Option<&str> {
        super::conditions::ready(&self.conditions).map(|ready| ready.reason.as_str())
    }
}

impl Stored for Cluster {
    fn unreadable(metadata: ObjectMeta, error: String) -> Option<Self> {
        Some(Self { metadata, spec: ClusterSpec { unreadable: Some(error), ..Default::default() }, status: None })
    }
}

impl Cluster {
    /// The identity that was recorded at first contact, if there has been contact.
    pub fn identity(&self) -> Option<ClusterId> {
        self.annotation(IDENTITY_ANNOTATION).map(ClusterId::from)
    }

    /// The key that decides which replica is responsible for the Cluster.
    pub fn shard_key(&self) -> String {
        self.identity().map_or_else(|| self.name().to_owned(), |identity| identity.0)
    }

    /// Whether the Cluster is deleted, and is waiting for its Applications to be torn down.
    pub fn is_draining(&self) -> bool {
        self.is_terminating()
            && self.has_finalizer(DRAIN_FINALIZER)
            && self.spec.deletion_policy == ClusterDeletionPolicy::Drain
    }

    /// Whether the Cluster counts as registered. A deleted Cluster counts only while it drains, so that another
    /// controller's finalizer on the Cluster does not block any Application.
    pub fn is_registered(&self) -> bool {
        self.name() != crate::api::IN_CLUSTER && (!self.is_terminating() || self.is_draining())
    }

    /// Checks the name and the spec, and returns the first problem that it finds.
    pub fn validate(&self) -> Result<(), Problem> {
        if let Some(error) = &self.spec.unreadable {
            return Err(Reason::InvalidSpec.because(format!("the Cluster cannot be read: {error}")));
        }
        if self.name() == crate::api::IN_CLUSTER {
            return Err(Reason::InvalidSpec.because("the name in-cluster is reserved for the hub; choose another name"));
        }
        if self.spec.agent != is_default(&self.spec.kubeconfig_secret_ref) {
            return Err(Reason::InvalidSpec.because("set either spec.kubeconfigSecretRef or spec.agent, but not both"));
        }
        if let Some(name) = self.spec.namespaces.iter().find(|name| !crate::base::text::is_dns_name(name)) {
            return Err(Reason::InvalidSpec.because(format!("spec.namespaces: {name:?} is not a valid namespace name")));
        }
        refuse_unknown_fields(kinds::CLUSTER, [("spec", &self.spec.unknown_fields)])
    }
}
