//! Collects the changes to the Inventory from one round of the pruner, so that they are stored with a single write.

use std::{collections::HashMap, time::Duration};

use super::{Facts, Fate, Hold, Verdict, budget, has_a_successor};
use crate::api::{Entry, InventorySpec, Origin};

/// How long a deleted Application waits for other Applications to empty its Namespace or CRD.
///
/// After that the Application disappears, and the pruner deletes the container later. A longer wait could deadlock,
/// because the other Applications may be waiting for this one through their sync waves or `dependsOn`.
const NEIGHBOURS_GRACE: Duration = Duration::from_secs(10);

/// The changes that one round makes to the Inventory.
#[derive(Debug, Default)]
pub struct RoundRecord {
    /// The entries whose objects are gone, kept or handed over.
    pub settled: Vec<Entry>,
    amended: Vec<Entry>,
    hands_over: bool,
    has_a_successor: bool,
}

impl RoundRecord {
    /// Starts with the changes that follow from the plan alone, whether or not its writes to the cluster succeed.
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
                // The dependent loses its entry in this round, so a later round cannot see why the owner must stay.
                // Recording the owner as borrowed keeps it even if its marks cannot be removed now.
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

    /// Notes that an object is terminating because of Unmoor's DELETE. A later pass then reports it as deleted, and not
    /// just as gone.
    pub fn note_deleting(&mut self, entry: &Entry) {
        self.amended.extend((!entry.deleting).then(|| Entry { deleting: true, ..entry.clone() }));
    }

    pub fn is_empty(&self) -> bool {
        self.settled.is_empty() && self.amended.is_empty() && !self.hands_over
    }

    /// Applies the changes to `inventory`. An entry whose intent was withdrawn after the plan was made has a new epoch,
    /// and is not changed.
    pub fn store_in(&self, inventory: &mut InventorySpec) {
        let amended: HashMap<_, _> = self.amended.iter().map(|entry| ((&entry.key, entry.epoch), entry)).collect();
        for entry in &mut inventory.entries {
            if let Some(amended) = amended.get(&(&entry.key, entry.epoch)) {
                // A user may have approved the object during the round, and that approval must not be overwritten.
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
