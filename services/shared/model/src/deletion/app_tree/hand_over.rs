//! Hands a child over from a parent that no longer wants it to a parent that does. The child keeps its UID and its
//! Inventories.

use serde_json::{Value, json};

use super::{AppTree, Node, removal::Standing};
use crate::{
    AppRef, InstallationId, ObjectKey, Uid,
    api::{LINEAGE_ANNOTATION, Lineage, Origin, Stored},
    object::{
        managed_fields,
        marks::{self, Owner},
        metadata::Live,
    },
};

/// The Application or ApplicationSet to which an object or child is handed over.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claimant {
    Application(AppRef),
    Set(AppRef, Uid),
}

impl Claimant {
    pub fn node(&self) -> Node {
        match self {
            Self::Application(name) => Node::Application(name.clone()),
            Self::Set(name, _) => Node::Set(name.clone()),
        }
    }

    /// Returns the marks that an object gets from this claimant. An ApplicationSet puts no marks on its Applications,
    /// so it gives `None`.
    pub fn owner(&self, installation: &InstallationId, key: &ObjectKey, live: &Live) -> Option<Owner> {
        let Self::Application(application) = self else { return None };
        let (origin, epoch) = Owner::of(key, live).map_or((Origin::Created, 0), |owner| (owner.origin, owner.epoch));
        Some(Owner {
            installation: installation.clone(),
            application: application.clone(),
            origin,
            epoch,
            object: key.clone(),
        })
    }

    /// Whether an object carries this claimant's marks.
    pub fn has(&self, installation: &InstallationId, key: &ObjectKey, live: &Live) -> bool {
        match self {
            Self::Application(name) => Owner::of(key, live).is_some_and(|owner| owner.is(installation, name)),
            Self::Set(name, _) => Lineage::of_live(live).is_some_and(|lineage| lineage.set == name.name),
        }
    }

    /// Returns the merge patch that makes this claimant the owner of an object.
    pub fn marks(&self, installation: &InstallationId, key: &ObjectKey, live: &Live) -> Value {
        let lineage = Lineage::of_live(live).filter(|_| key.is_child());
        let mut patch = json!({});
        if let Self::Set(name, uid) = self {
            // The old checksum is kept, so that a `suspend` that a user has set survives the renaming of an
            // ApplicationSet.
            let (set, set_uid, application) = (name.name.clone(), uid.clone(), key.name.clone());
            let lineage = Lineage { set, set_uid, application, ..lineage.unwrap_or_default() };
            patch = marks::removal_patch();
            patch["metadata"]["annotations"][LINEAGE_ANNOTATION] = json!(json!(lineage).to_string());
        } else if let Some(lineage) = lineage {
            for label in lineage.labels {
                patch["metadata"]["labels"][label] = Value::Null;
            }
            for annotation in lineage.annotations.into_iter().chain([LINEAGE_ANNOTATION.to_owned()]) {
                patch["metadata"]["annotations"][annotation] = Value::Null;
            }
        }
        self.owner(installation, key, live).inspect(|owner| owner.stamp(&mut patch));
        patch
    }
}

/// The move of one child from its current parent to a claimant.
#[derive(Clone, Debug, PartialEq)]
pub struct HandOver {
    pub child: Node,
    pub uid: Uid,
    pub from: Node,
    pub to: Claimant,
}

impl HandOver {
    /// Returns the merge patch for the child, given a live read of it. Returns `None` if the child has been replaced,
    /// deleted or handed over since the decision.
    pub fn patch(&self, installation: &InstallationId, object: &Value, live: &Live) -> Option<Value> {
        let key = self.child.key();
        let is_unmoved = match &self.from {
            Node::Application(parent) => Owner::of(&key, live).is_some_and(|owner| owner.is(installation, parent)),
            Node::Set(set) => Lineage::of_live(live).is_some_and(|lineage| lineage.set == set.name),
        };
        let mut patch = self.to.marks(installation, &key, live);
        if let (Node::Set(_), Claimant::Application(_)) = (&self.from, &self.to) {
            // An ApplicationSet writes with PUT, but the new parent uses server-side apply. The parent must own the
            // fields, or it could never remove one that is not in Git.
            if let Some(managed) = managed_fields::transfer(object, true).pointer("/metadata/managedFields") {
                patch["metadata"]["managedFields"] = managed.clone();
            }
        }
        (is_unmoved && live.uid == self.uid && !live.is_terminating()).then_some(patch)
    }
}

impl AppTree {
    /// Returns a parent that wants the child, is not being removed itself, and is allowed to take the child.
    pub fn claimant_of(&self, child: &Node) -> Option<Claimant> {
        let claimants = self.claims.get(&self.hub)?.get(&child.key())?;
        match claimants.iter().find(|claimant| !self.is_removed(claimant) && self.may_take(claimant, child))? {
            Node::Application(name) => Some(Claimant::Application(name.clone())),
            Node::Set(name) => Some(Claimant::Set(name.clone(), self.set(name)?.uid())),
        }
    }

    /// Whether `claimant` is allowed to take `child`. A child brings its Inventories with it, so a tenant may take only
    /// a child that is already in the tenant's own Project.
    pub(super) fn may_take(&self, claimant: &Node, child: &Node) -> bool {
        match self.project(claimant) {
            Some(own) => {
                self.projects.get(&own).is_some_and(|rules| rules.administers) || self.project(child) == Some(own)
            }
            // Only a set in the control namespace may leave its Project to its generators.
            None => matches!(claimant, Node::Set(name) if name.namespace == self.control_namespace),
        }
    }

    /// Returns the hand-overs that are due among a node's children, and below the children that it removes.
    ///
    /// Hand-overs come before any deletion, because the new parent may give a child a new spec that wants some of the
    /// objects that would be deleted.
    pub fn hand_overs_below(&self, node: &Node) -> Vec<HandOver> {
        let children = self.removed_with(node).into_iter().flat_map(|parent| self.children(parent));
        let is_given_up = |child: &&Node| matches!(self.standing(child), Standing::Orphaned | Standing::Deleted);
        let hand_over = |child: &Node| {
            let (from, to) = (self.parent(child)?.clone(), self.claimant_of(child)?);
            (to.node() != from).then_some(HandOver { child: child.clone(), uid: self.metadata(child)?.uid, from, to })
        };
        children.filter(|child| !self.is_removed(child)).filter(is_given_up).filter_map(hand_over).collect()
    }
}
