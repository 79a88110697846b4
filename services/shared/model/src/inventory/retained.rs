//! Handles *retained* containers: Namespaces and CRDs that Unmoor created but did not delete, because other objects
//! were in them.

use jiff::Timestamp;

use crate::api::{DeletionAction, Entry, EntryIntent, InventorySpec, Origin, Prune};

impl InventorySpec {
    /// Returns the entries of the retained Namespaces and CRDs.
    pub fn retained(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_retained())
    }

    pub fn has_retained(&self) -> bool {
        self.retained().next().is_some()
    }

    /// Makes the next plan judge the retained containers again, under the Inventory's intent.
    pub fn reopen_retained(&mut self) {
        for entry in &mut self.entries {
            entry.retained.clear();
            entry.deferred.clear();
        }
    }

    /// Returns a copy that has only the retained containers, with an intent to tear them down. A plan for this copy
    /// shows their current state.
    pub fn only_retained(&self) -> Self {
        let mut view = Self {
            entries: self.retained().cloned().collect(),
            ..Self::new(self.application.clone(), self.cluster.clone())
        };
        view.account.clone_from(&self.account);
        view.set_intent(DeletionAction::Teardown, "it is now empty", Timestamp::UNIX_EPOCH);
        view
    }

    /// Prunes the retained containers of an Inventory that is in use, at a user's request. With `Orphan` they are
    /// recorded as borrowed, so the prune only removes Unmoor's marks.
    pub fn prune_retained(&mut self, action: DeletionAction, cause: &str, now: Timestamp) {
        for entry in self.entries.iter_mut().filter(|entry| entry.is_retained()) {
            entry.retained.clear();
            (entry.intent, entry.approved) = (Some(EntryIntent::Stale), true);
            if action == DeletionAction::Orphan {
                entry.origin = Origin::Borrowed;
            }
        }
        let revision = self.operation.as_ref().map_or("", |operation| &operation.revision);
        self.prune
            .get_or_insert_with(|| Box::new(Prune { cause: cause.to_owned(), ..Prune::at(revision, now) }))
            .requested = true;
        self.tidy();
    }
}
