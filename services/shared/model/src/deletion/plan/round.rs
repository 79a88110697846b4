//! What one round of the pruner's writes leaves in the Inventory. All of it is stored with one write.

use std::{collections::HashMap, time::Duration};

use super::{Facts, Fate, Hold, Verdict, budget, has_a_successor};
use crate::api::{Entry, InventorySpec, Origin};

/// How long a deleted Application waits for other Applications to empty its Namespace or CRD.
///
/// After that it goes, and the pruner deletes the container later. Those others may be waiting for this Application,
/// by their sync waves or by `dependsOn`.
const NEIGHBOURS_GRACE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct RoundRecord {
    /// The entries whose objects are gone, kept or handed over.
    pub settled: Vec<Entry>,
    amended: Vec<Entry>,
    hands_over: bool,
    has_a_successor: bool,
}

impl RoundRecord {
    /// What follows from the plan itself, whatever becomes of its writes.
    pub fn new(verdicts: &[Verdict], inventory: &InventorySpec, facts: &Facts) -> Self {
        let grace_ends = inventory.intent.as_ref().and_then(|intent| intent.since.0.checked_add(NEIGHBOURS_GRACE).ok());
        let amended = |verdict: &Verdict| {
            let mut entry = verdict.entry.clone();
            match verdict.fate {
                // Only an entry with a UID can be approved.
                Fate::Wait(Hold::Approval | Hold::Claims) => entry.uid = verdict.live.map(|live| live.uid.clone()),
                Fate::Wait(Hold::Neighbours) if grace_ends.is_some_and(|end| facts.now >= end) => {
                    entry.deferred.clone_from(&verdict.reason);
                }
                Fate::Retain => {
                    entry = Entry { intent: None, approved: false, dropped: false, deferred: String::new(), ..entry };
                    entry.uid = verdict.live.map(|live| live.uid.clone());
                    entry.retained.clone_from(&verdict.reason);
                }
                // The dependent loses its entry in this round. If the owner's marks cannot be taken off now, a later
                // round must still keep it.
                Fate::Keep if verdict.keeps_a_dependent => entry.origin = Origin::Borrowed,
                _ => {}
            }
            (entry != *verdict.entry).then_some(entry)
        };
        let is_noted = inventory.prune.as_ref().is_none_or(|prune| prune.has_handed_over);
        Self {
            settled: Vec::new(),
            amended: verdicts.iter().filter_map(amended).collect(),
            hands_over: !is_noted && budget::hands_over(verdicts, facts),
            has_a_successor: inventory.intent.is_some() && has_a_successor(verdicts),
        }
    }

    /// Notes that an object is terminating because of our DELETE, so that a later pass reports its end as our doing.
    pub fn note_deleting(&mut self, entry: &Entry) {
        self.amended.extend((!entry.deleting).then(|| Entry { deleting: true, ..entry.clone() }));
    }

    pub fn is_empty(&self) -> bool {
        self.settled.is_empty() && self.amended.is_empty() && !self.hands_over
    }

    /// An entry whose intent has been withdrawn since the plan has a new epoch, and is left alone.
    pub fn store_in(&self, inventory: &mut InventorySpec) {
        let amended: HashMap<_, _> = self.amended.iter().map(|entry| ((&entry.key, entry.epoch), entry)).collect();
        for entry in &mut inventory.entries {
            if let Some(amended) = amended.get(&(&entry.key, entry.epoch)) {
                // A person may have approved the object during the round.
                *entry = Entry { approved: entry.approved && !amended.is_retained(), ..(*amended).clone() };
            }
        }
        if let Some(prune) = &mut inventory.prune {
            prune.has_handed_over |= self.hands_over;
        }
        inventory.drop_entries(&self.settled);
        if self.has_a_successor {
            inventory.delete_hooks.clear();
        }
    }
}
