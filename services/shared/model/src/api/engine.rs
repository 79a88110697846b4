use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{UnknownFields, is_default, refuse_unknown_fields};
use crate::{
    ObjectKey, Problem, Reason, Uid,
    base::{kinds, text::is_dns_name},
};

/// Delegates the Application to another tool, which then applies and deletes its objects. Unmoor's guards do not check
/// those deletions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Engine {
    /// Delegates the Application to Argo CD. Unmoor creates an Argo CD Application for it.
    pub argocd: ArgoCdEngine,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// The settings for delegating an Application to Argo CD.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArgoCdEngine {
    /// The namespace on the hub in which Argo CD runs.
    pub namespace: String,
    /// The Argo CD AppProject to use. The default is the AppProject that is named after this Application's namespace,
    /// or `default` if there is no such AppProject.
    #[serde(default, skip_serializing_if = "is_default")]
    pub project: String,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

impl Engine {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        refuse_unknown_fields(
            kinds::APPLICATION,
            [("spec.engine", &self.unknown_fields), ("spec.engine.argocd", &self.argocd.unknown_fields)],
        )?;
        let invalid = || Reason::InvalidSpec.because("spec.engine.argocd.namespace is not a valid namespace name");
        is_dns_name(&self.argocd.namespace).then_some(()).ok_or_else(invalid)
    }
}

/// The objects that another tool, such as Argo CD, reports that it has deployed. Unmoor cannot prove that it owns these
/// objects, so it only reads them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Foreign {
    /// The other tool's resource on the hub, such as an Argo CD Application.
    pub deployer: ObjectKey,
    /// True if Unmoor manages the `deployer` resource for a delegated Application, and that resource may still exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_delegate: bool,
    /// The UID of the `deployer` resource. Absent until Unmoor has seen that the resource exists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: Option<Uid>,
    /// The objects that the other tool has deployed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<ObjectKey>,
}
