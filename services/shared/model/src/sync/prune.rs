//! Decides whether a sync calls the pruner. [`crate::deletion::plan`] decides what the pruner then deletes.

use std::collections::HashSet;

use super::{gate::Gate, policy::Permission};
use crate::{ObjectKey, api::InventorySpec};

/// Whether every change in Git has been applied. Until then, the objects that were removed from Git may still be in
/// use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applies {
    Complete,
    Incomplete,
}

/// What a sync asks of the pruner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PruneWork {
    Nothing,
    /// Delete only finished hooks, and objects that are to be recreated.
    CleanUp,
    /// Also prune the objects that were removed from Git.
    Prune,
}

impl PruneWork {
    /// Decides what to ask of the pruner. `wanted` lists the objects that must not be pruned.
    pub fn decide(
        inventory: &InventorySpec,
        wanted: &HashSet<&ObjectKey>,
        permission: Permission,
        applies: Applies,
        gate: &Gate,
    ) -> Self {
        // A prune that has begun continues without a new permission, until its intents are withdrawn.
        let has_surplus = inventory.surplus(wanted).any(|entry| permission.prunes || entry.is_stale());
        if !gate.is_open() {
            Self::Nothing
        } else if has_surplus && applies == Applies::Complete {
            Self::Prune
        } else if inventory.entries.iter().any(|entry| entry.intent.is_some() && !entry.is_stale()) {
            Self::CleanUp
        } else {
            Self::Nothing
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Applies::*, PruneWork::*, *};
    use crate::{
        Reason,
        api::{Entry, EntryIntent, Role},
        fixtures::*,
    };

    #[test]
    fn a_prune_needs_permission_complete_applies_and_an_open_gate() {
        let key = config_map("dropped");
        let finished_hook = Entry { role: Role::SyncHook, intent: Some(EntryIntent::Spent), ..entry(&key) };
        let closed = Gate::Closed(Reason::Suspended.because(""));
        for (entry, prunes, applies, gate, expected) in [
            (entry(&key), true, Complete, &Gate::Open, Prune),
            (entry(&key), false, Complete, &Gate::Open, Nothing),
            (entry(&key), true, Incomplete, &Gate::Open, Nothing),
            (entry(&key), true, Complete, &closed, Nothing),
            (stale(&key), false, Complete, &Gate::Open, Prune),
            (finished_hook.clone(), false, Incomplete, &Gate::Open, CleanUp),
            (finished_hook, true, Complete, &closed, Nothing),
        ] {
            let (inventory, permission) = (inventory([entry]), Permission { prunes, ..Permission::default() });
            assert_eq!(
                PruneWork::decide(&inventory, &HashSet::new(), permission, applies, gate),
                expected,
                "{inventory:?}"
            );
        }
    }
}
