use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Stored, UnknownFields, is_default};

pub const DEFAULT_PROJECT: &str = "default";

/// Patterns take *, ?, [a-z] and {a,b}. In the Project "default", a list that is left out allows everything.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "unmoor.dev", version = "v1alpha1", kind = "Project", namespaced, shortname = "uproject")]
#[kube(category = "unmoor", doc = "What a group of Applications may do. Deleting it pauses them.")]
#[kube(printcolumn = r#"{"name":"Description","type":"string","jsonPath":".spec.description"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ProjectSpec {
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// Patterns for the repositories that may be used. One that begins with ! denies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_repos: Option<Vec<String>>,
    /// The clusters and namespaces that may be deployed to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destinations: Option<Vec<DestinationRule>>,
    /// Patterns for the namespaces whose Applications may use it, beside the control namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_namespaces: Vec<String>,
    /// The cluster-scoped kinds that are allowed. Without it, none is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_resource_whitelist: Option<Vec<KindRule>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_resource_blacklist: Vec<KindRule>,
    /// The namespaced kinds that are allowed. Without it, all are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace_resource_whitelist: Option<Vec<KindRule>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace_resource_blacklist: Vec<KindRule>,
    /// The accounts that applies and deletes run as. The first that matches is used, and one must.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination_service_accounts: Vec<AccountRule>,
    /// Its Applications may deploy to the hub what gives the rights of any Project: Projects, Clusters, other Projects'
    /// Applications, and objects in the control namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub administers: bool,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// Each is a pattern. One that begins with ! denies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DestinationRule {
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub server: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// Each is a pattern.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KindRule {
    /// Empty for the core group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: String,
    pub kind: String,
    /// The default is any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccountRule {
    /// A pattern for the cluster's URL.
    pub server: String,
    /// A pattern for the destination namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Its name in the destination namespace, or namespace:name.
    pub default_service_account: String,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

impl Stored for Project {}
