//! The annotation by which a generated Application names its ApplicationSet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Application, ApplicationSet, Stored};
use crate::Uid;

/// On a generated Application, its [`Lineage`]. An owner reference would dangle after a restore, and delete it.
pub const LINEAGE_ANNOTATION: &str = "unmoor.dev/generated";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// The set, in the same namespace.
    pub set: String,
    pub set_uid: Uid,
    /// The Application's own name, so that a copy gives itself away.
    pub application: String,
    /// The Clusters that it was generated for, with the UIDs of their resources.
    pub clusters: BTreeMap<String, Uid>,
    /// Of what the template gave.
    pub checksum: String,
    /// The keys that the template gave. Others are someone else's, and stay.
    pub labels: Vec<String>,
    pub annotations: Vec<String>,
}

impl Lineage {
    pub fn of(application: &Application) -> Option<Self> {
        Self::parse(application.name(), application.annotation(LINEAGE_ANNOTATION)?)
    }

    pub(crate) fn parse(name: &str, annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation).ok().filter(|lineage: &Self| lineage.application == name)
    }
}

impl ApplicationSet {
    /// What an earlier set of this name has left counts only if it is of a Project that this one may name.
    pub fn has_generated(&self, application: &Application) -> bool {
        let may_inherit = || self.spec.project().is_none_or(|project| project == application.spec.project);
        let is_ours = |it: Lineage| it.set == self.name() && (it.set_uid == self.uid() || may_inherit());
        application.namespace() == self.namespace() && Lineage::of(application).is_some_and(is_ours)
    }
}
