use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{UnknownFields, is_default, refuse_unknown_fields};
use crate::{
    ObjectKey, Problem, Reason, Uid,
    base::{kinds, text::is_dns_name},
};

/// Another tool that carries the Application out. The pruner's guards do not apply then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Engine {
    pub argocd: ArgoCdEngine,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArgoCdEngine {
    /// Argo CD's namespace on the hub.
    pub namespace: String,
    /// The default is the AppProject named after this Application's namespace if there is one, and else "default".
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
        let invalid = || Reason::InvalidSpec.because("spec.engine.argocd.namespace is not the name of a namespace");
        is_dns_name(&self.argocd.namespace).then_some(()).ok_or_else(invalid)
    }
}

/// What another tool says that it has deployed. It carries no proof of ours, so it is only ever read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Foreign {
    /// The other tool's object on the hub.
    pub deployer: ObjectKey,
    /// That object is Unmoor's own, and may still exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_delegate: bool,
    /// Absent until it has been seen to exist.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: Option<Uid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<ObjectKey>,
}
