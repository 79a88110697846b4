//! Finds the claims and dependencies in other Inventories that affect one Inventory's plan.

use std::collections::HashSet;

use crate::{AppRef, ObjectKey, api::InventorySpec};

/// The Inventories that have claims or dependencies. Most plans need only these, and not the whole tree.
pub struct Neighbours<'a> {
    pub inventories: Vec<&'a InventorySpec>,
}

impl InventorySpec {
    /// Whether this Inventory has objects that must be deleted before those of `application`.
    pub fn is_dependent_of(&self, application: &AppRef) -> bool {
        self.depends_on.contains(application) && (self.holds_application() || self.foreign.is_some())
    }
}

impl Neighbours<'_> {
    fn beside<'a>(&'a self, own: &'a InventorySpec) -> impl Iterator<Item = &'a InventorySpec> {
        let inventories = self.inventories.iter().copied();
        inventories.filter(|it| it.cluster.identity == own.cluster.identity && it.application != own.application)
    }

    /// Returns the claims on the objects that an intent of `own` covers. The caller must check that each claimant
    /// exists and is not being deleted.
    pub fn claims(&self, own: &InventorySpec) -> Vec<(ObjectKey, AppRef)> {
        let with_intent: HashSet<_> = own.entries_with_intent().map(|entry| &entry.key).collect();
        let mut claims: Vec<_> = (self.beside(own).filter(|other| other.intent.is_none()))
            .flat_map(|other| other.claims.iter().map(move |claim| (&claim.key, &other.application)))
            .filter(|(key, _)| with_intent.contains(key))
            .map(|(key, claimant)| (key.clone(), claimant.clone()))
            .collect();
        claims.sort();
        claims
    }

    /// The Inventories whose Application names that of `own` in `dependsOn`.
    pub fn dependents<'a>(&'a self, own: &'a InventorySpec) -> impl Iterator<Item = &'a InventorySpec> {
        self.inventories.iter().copied().filter(|other| other.is_dependent_of(&own.application))
    }
}
