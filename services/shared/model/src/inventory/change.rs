//! How one object on a cluster differs from its manifest.

use crate::{Uid, api::Origin, render::manifest::Manifest};

#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    /// Nothing is known to be there.
    Absent,
    Outdated(Existing),
    /// Another owner has it.
    Theirs(String),
    /// It cannot be applied now, for this reason.
    Blocked(String),
}

/// The object that an apply must find, and no other.
#[derive(Clone, Debug, PartialEq)]
pub struct Existing {
    pub uid: Uid,
    /// Set while the object is nobody's, so that of two Applications only one can take it.
    pub resource_version: Option<String>,
    pub origin: Origin,
    /// The epoch that the object carries, which must never go down.
    pub epoch: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change<'a> {
    pub manifest: &'a Manifest,
    pub difference: Difference,
    /// This manifest has been applied before, so the difference is the cluster's doing and not Git's.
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
