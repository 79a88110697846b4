//! An index of the objects in all Inventories. It tells a sync whether an object may already have an owner, without a
//! search through every Inventory.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::{BuildHasher, RandomState},
};

use parking_lot::Mutex;
use unmoor_kube::Change;
use unmoor_model::{ClusterId, ObjectKey, api::Inventory};

/// Counts the Inventory entries for each hash of a cluster and an object key. A hash collision only causes one
/// unnecessary read of the object.
#[derive(Default)]
pub struct OwnedObjectIndex {
    hasher: RandomState,
    counts: Mutex<HashMap<u64, i32>>,
}

impl OwnedObjectIndex {
    /// Updates the counts for a changed Inventory. Changes may arrive in any order, because counts can go below zero.
    pub fn note(&self, change: &Change<Inventory>) {
        let mut counts = self.counts.lock();
        for (inventory, step) in change.after.iter().map(|it| (it, 1)).chain(change.before.iter().map(|it| (it, -1))) {
            for entry in &inventory.spec.entries {
                match counts.entry(self.hasher.hash_one((&inventory.spec.cluster.identity, &entry.key))) {
                    Entry::Occupied(count) if count.get() + step == 0 => drop(count.remove()),
                    count => *count.or_default() += step,
                }
            }
        }
    }

    pub fn has(&self, cluster: &ClusterId, key: &ObjectKey) -> bool {
        self.counts.lock().contains_key(&self.hasher.hash_one((cluster, key)))
    }
}
