//! Describes how one object on a cluster differs from its manifest.

use crate::{Uid, api::Origin, render::manifest::Manifest};

/// The state of an object that does not match its manifest.
#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    /// No object is known to exist.
    Absent,
    /// The object exists, and needs an apply.
    Outdated(Existing),
    /// The object belongs to the owner that the text names.
    Theirs(String),
    /// The manifest cannot be applied now, for this reason.
    Blocked(String),
}

/// The preconditions of an apply, so that it changes only the object that was compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Existing {
    pub uid: Uid,
    /// This is set while the object has no owner. If two Applications then try to take it, only one succeeds.
    pub resource_version: Option<String>,
    pub origin: Origin,
    /// The epoch that the object carries, which must never go down.
    pub epoch: u32,
}

/// A manifest whose object does not match it.
#[derive(Clone, Debug, PartialEq)]
pub struct Change<'a> {
    pub manifest: &'a Manifest,
    pub difference: Difference,
    /// This manifest has been applied before, so the difference comes from a change on the cluster and not in Git.
    pub is_drift: bool,
}

impl Change<'_> {
    pub fn is_theirs(&self) -> bool {
        matches!(self.difference, Difference::Theirs(_))
    }

    pub fn can_be_applied(&self) -> bool {
        matches!(self.difference, Difference::Absent | Difference::Outdated(_))
    }
}
