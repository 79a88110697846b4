use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Stored, UnknownFields, is_default, refuse_unknown_fields};
use crate::{ClusterId, Problem, Reason, base::kinds};

pub const DRAIN_FINALIZER: &str = "unmoor.dev/drain";
/// The pinned identity. Like the server, it is an annotation because a backup drops the status.
pub const IDENTITY_ANNOTATION: &str = "unmoor.dev/identity";
/// The last server that the kubeconfig named, so that a destination still matches when the Secret is lost.
pub const SERVER_ANNOTATION: &str = "unmoor.dev/server";
/// On a Secret that `unmoor cluster add` wrote, the Cluster that it was written for.
pub const SECRET_FOR_ANNOTATION: &str = "unmoor.dev/kubeconfig-for";

/// How to reach a cluster, and what deleting its registration does.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "unmoor.dev", version = "v1alpha1", kind = "Cluster", namespaced, shortname = "ucluster")]
#[kube(status = "ClusterStatus", category = "unmoor", doc = "A cluster that Applications can be deployed to.")]
#[kube(printcolumn = r#"{"name":"Server","type":"string","jsonPath":".metadata.annotations.unmoor\\.dev/server"}"#)]
#[kube(printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#)]
#[kube(
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    pub kubeconfig_secret_ref: SecretKeyRef,
    #[serde(default)]
    pub deletion_policy: ClusterDeletionPolicy,
    /// Once deleted, the cluster never comes back, so no leftovers are kept for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ephemeral: bool,
    /// If the credentials reach only some namespaces, those namespaces. Unmoor then deploys to no other one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaces: Vec<String>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
    #[serde(skip)]
    pub unreadable: Option<String>,
}

/// A Secret in the control namespace that holds a kubeconfig.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    pub name: String,
    #[serde(default = "default_secret_key")]
    pub key: String,
}

pub fn default_secret_key() -> String {
    "value".to_owned()
}

/// Release leaves the workloads running. Drain tears them down before the Cluster goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClusterDeletionPolicy {
    #[default]
    Release,
    Drain,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// The Kubernetes version that it last answered with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

impl Stored for Cluster {
    fn stand_in(metadata: ObjectMeta, error: String) -> Option<Self> {
        Some(Self { metadata, spec: ClusterSpec { unreadable: Some(error), ..Default::default() }, status: None })
    }
}

impl Cluster {
    pub fn identity(&self) -> Option<ClusterId> {
        self.annotation(IDENTITY_ANNOTATION).map(ClusterId::from)
    }

    pub fn is_draining(&self) -> bool {
        self.is_terminating()
            && self.has_finalizer(DRAIN_FINALIZER)
            && self.spec.deletion_policy == ClusterDeletionPolicy::Drain
    }

    /// A deleted Cluster that lingers on someone else's finalizer holds up no Application.
    pub fn is_registered(&self) -> bool {
        self.name() != crate::api::IN_CLUSTER && (!self.is_terminating() || self.is_draining())
    }

    pub fn validate(&self) -> Result<(), Problem> {
        if let Some(error) = &self.spec.unreadable {
            return Err(Reason::InvalidSpec.because(format!("the Cluster cannot be read: {error}")));
        }
        if self.name() == crate::api::IN_CLUSTER {
            return Err(Reason::InvalidSpec.because("the name in-cluster stands for the hub; choose another"));
        }
        if let Some(name) = self.spec.namespaces.iter().find(|name| !crate::base::text::is_dns_name(name)) {
            return Err(
                Reason::InvalidSpec.because(format!("spec.namespaces: {name:?} is not the name of a namespace"))
            );
        }
        refuse_unknown_fields(kinds::CLUSTER, [("spec", &self.spec.unknown_fields)])
    }
}
