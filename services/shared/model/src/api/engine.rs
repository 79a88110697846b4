use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Unhonoured, is_default, refuse_unhonoured};
use crate::{ObjectKey, Problem, Reason, Uid, base::text::is_dns_name};

/// Another tool that carries the Application out. The pruner's guards do not apply then.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Engine {
    pub argocd: ArgoCdEngine,
    #[serde(flatten)]
    pub unhonoured: Unhonoured,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArgoCdEngine {
    /// Argo CD's namespace on the hub.
    pub namespace: String,
    /// The default is the AppProject named after this Application's namespace if there is one, and else "default".
    #[serde(default, skip_serializing_if = "is_default")]
    pub project: String,
    #[serde(flatten)]
    pub unhonoured: Unhonoured,
}

impl Engine {
    pub(super) fn validate(&self) -> Result<(), Problem> {
        refuse_unhonoured([("spec.engine", &self.unhonoured), ("spec.engine.argocd", &self.argocd.unhonoured)])?;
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
