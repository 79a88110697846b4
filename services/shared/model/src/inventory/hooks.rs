//! Records hooks in the Inventory.

use crate::api::{Entry, Hook, InventorySpec, Phase};

impl InventorySpec {
    /// Stores the PreDelete and PostDelete hooks, so that a teardown can run them without the repository.
    pub fn note_delete_hooks(&mut self, hooks: &[Hook]) {
        self.delete_hooks = hooks.iter().filter(|hook| hook.phase >= Phase::PreDelete).cloned().collect();
    }

    /// Records the entry for a hook's object. An existing entry that has a UID is replaced only if `seen` has an
    /// intent.
    pub fn note_hook(&mut self, seen: &Entry) {
        let recorded = self.entries.iter().find(|entry| entry.key == seen.key);
        if seen.intent.is_some() || recorded.is_none_or(|it| it.uid.is_none()) {
            let epoch = recorded.map_or(0, |it| it.epoch).max(seen.epoch);
            self.edit_entries(|entries| drop(entries.insert(seen.key.clone(), Entry { epoch, ..seen.clone() })));
        }
    }
}
