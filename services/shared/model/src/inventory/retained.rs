//! Namespaces and CRDs that Unmoor created and could not delete, since something else was in them.

use jiff::Timestamp;

use crate::api::{DeletionAction, Entry, EntryIntent, InventorySpec, Origin, Prune};

impl InventorySpec {
    pub fn retained(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_retained())
    }

    pub fn has_retained(&self) -> bool {
        self.retained().next().is_some()
    }

    /// Has the next plan judge the retained containers again, under the Inventory's intent.
    pub fn reopen_retained(&mut self) {
        for entry in &mut self.entries {
            entry.retained.clear();
            entry.deferred.clear();
        }
    }

    /// The retained containers alone, as if they were torn down. A plan for this shows what has become of them.
    pub fn only_retained(&self) -> Self {
        let mut view = Self {
            entries: self.retained().cloned().collect(),
            ..Self::new(self.application.clone(), self.cluster.clone())
        };
        view.account.clone_from(&self.account);
        view.set_intent(DeletionAction::Teardown, "nothing is in it any more", Timestamp::UNIX_EPOCH);
        view
    }

    /// For an Inventory that is in use: prunes its retained containers, as a person has asked. With `Orphan` they count
    /// as borrowed, so the prune only takes our marks off.
    pub fn prune_retained(&mut self, action: DeletionAction, cause: &str, now: Timestamp) {
        for entry in self.entries.iter_mut().filter(|entry| entry.is_retained()) {
            entry.retained.clear();
            (entry.intent, entry.approved) = (Some(EntryIntent::Stale), true);
            if action == DeletionAction::Orphan {
                entry.origin = Origin::Borrowed;
            }
        }
        let revision = self.operation.as_ref().map_or("", |operation| &operation.revision);
        self.prune.get_or_insert_with(|| Prune { cause: cause.to_owned(), ..Prune::at(revision, now) }).requested =
            true;
        self.tidy();
    }
}
