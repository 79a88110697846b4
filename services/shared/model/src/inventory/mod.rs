//! Contains every edit of an Inventory. After a write conflict, each edit can be repeated on the newer copy.

mod apply;
mod change;
mod claims;
mod hooks;
pub mod neighbours;
mod retained;

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    ObjectKey, Uid,
    api::{Application, DeletionAction, Entry, EntryIntent, Intent, InventorySpec, Origin, Phase, Prune, Role, Stored},
    cluster::lookup::Registration,
    object::{
        marks::{self, Owner, RUN_ANNOTATION},
        metadata::{Live, Observed},
    },
};

pub use self::{
    apply::{Applied, Written},
    change::{Change, Difference, Existing},
};

impl Entry {
    /// Builds the entry for an object that carries the marks of `owner`.
    pub fn from_marks(owner: &Owner, live: &Live) -> Self {
        let (wave, run) = (marks::wave(live), live.annotation(RUN_ANNOTATION));
        let (role, checksum) = run.map_or_else(Default::default, |run| (Role::SyncHook, run.to_owned()));
        let (key, uid) = (owner.object.clone(), Some(live.uid.clone()));
        Self { key, uid, origin: owner.origin, wave, role, checksum, epoch: owner.epoch, ..Self::default() }
    }

    fn is_surplus(&self, wanted: &HashSet<&ObjectKey>) -> bool {
        !self.is_hook() && !self.is_retained() && !wanted.contains(&self.key)
    }

    /// Withdraws the entry's intent and raises its epoch. The next apply writes the new epoch to the object, so that a
    /// pruner that still has the old intent cannot delete it.
    fn withdraw(&mut self) {
        self.epoch = self.epoch.saturating_add(1);
        (self.intent, self.approved, self.deleting) = (None, false, false);
        self.deferred.clear();
        self.checksum.clear();
    }
}

impl InventorySpec {
    pub(crate) fn edit_entries(&mut self, edit: impl FnOnce(&mut BTreeMap<ObjectKey, Entry>)) {
        let mut entries = self.entries.drain(..).map(|entry| (entry.key.clone(), entry)).collect();
        edit(&mut entries);
        self.entries = entries.into_values().collect();
        self.tidy();
    }

    fn tidy(&mut self) {
        if !self.entries.iter().any(Entry::is_stale) {
            self.prune = None;
        }
        if !self.entries.iter().any(|entry| entry.dropped) {
            self.entries.iter_mut().for_each(|entry| entry.added = false);
        }
    }

    /// Records the intent to tear down or orphan all objects. If the Inventory already has an intent with this action,
    /// that intent keeps its cause and time.
    pub fn set_intent(&mut self, action: DeletionAction, cause: &str, now: Timestamp) {
        if self.action() != Some(action) {
            self.intent = Some(Intent { action, cause: cause.to_owned(), since: Time(now) });
            self.claims.clear();
            self.reopen_retained();
        }
        if action == DeletionAction::Orphan {
            self.delete_hooks.clear();
        }
    }

    /// Records an intent for a move or a drain. The Application continues to exist, so its delete hooks are dropped:
    /// they could destroy something that it still needs.
    pub fn set_intent_without_hooks(&mut self, action: DeletionAction, cause: &str, now: Timestamp) {
        self.set_intent(action, cause, now);
        self.delete_hooks.clear();
    }

    /// Notes the user that the Application runs as from now on. Call it before [`describe`](Self::describe).
    ///
    /// A Project can give each namespace its own account. After a change of namespace, only the earlier account may
    /// delete the objects in the earlier namespace, so their entries remember it. If the Project changes, the earlier
    /// account is forgotten, so that another Project can never use it.
    pub fn switch_account(&mut self, project: &str, account: &str) {
        for entry in &mut self.entries {
            if self.project != project || entry.account == account {
                entry.account.clear();
            } else if entry.account.is_empty() && self.account != account {
                entry.account.clone_from(&self.account);
            }
        }
        account.clone_into(&mut self.account);
    }

    /// Copies from the Application and its Cluster what a teardown will need after the Application is gone.
    pub fn describe(&mut self, application: &Application, cluster: &Registration) {
        self.application_uid = application.uid();
        self.project.clone_from(&application.spec.project);
        self.cluster.name.clone_from(&cluster.name);
        self.destination = application.spec.destination.selector().map(|it| it.to_string()).unwrap_or_default();
        self.depends_on = application.dependencies();
        self.deletion = application.spec.deletion_on_record();
        self.deletion_options = application.spec.sync_policy.deletion_options();
        self.ephemeral = cluster.ephemeral;
    }

    /// Whether someone edited the destination from this Inventory's to that of `current`. If the same destination
    /// merely came to mean another cluster, nobody asked for a teardown.
    pub fn was_left_for(&self, current: &Self) -> bool {
        self.intent.is_none()
            && self.application_uid == current.application_uid
            && self.destination != current.destination
            && !self.was_rebound_to(current)
    }

    /// Whether `unmoor cluster rebind` has given this Inventory's Cluster to the cluster of `current`. A template that
    /// names the server changes the destination then, but nobody has asked to leave the old cluster.
    pub fn was_rebound_to(&self, current: &Self) -> bool {
        self.cluster.name == current.cluster.name && self.cluster.identity != current.cluster.identity
    }

    /// Whether deleting `application` also ends this Inventory. An Application must not delete the objects that an
    /// earlier Application with the same name left on another cluster.
    pub fn is_bound_to(&self, application: &Application) -> bool {
        self.application_uid == application.uid()
            || application.cluster().is_some_and(|it| it.identity == self.cluster.identity)
    }

    /// Raises each entry's epoch to that of its object. An Inventory that was restored from a backup can have older
    /// epochs than its objects, and the pruner would then never delete them.
    pub fn catch_up_epochs(&mut self, observations: &BTreeMap<ObjectKey, Observed<Live>>) {
        for entry in self.entries.iter_mut().filter(|entry| entry.intent.is_none()) {
            if let Some(Observed::Present(live)) = observations.get(&entry.key) {
                entry.epoch = entry.epoch.max(Owner::of(&entry.key, live).map_or(0, |owner| owner.epoch));
            }
        }
    }

    /// Returns the entries that can be dropped after a comparison: the object has another owner, or it is gone from
    /// both Git and the cluster.
    pub fn lapsed(
        &self,
        wanted: &HashSet<&ObjectKey>,
        changes: &[Change],
        observations: &BTreeMap<ObjectKey, Observed<Live>>,
    ) -> Vec<Entry> {
        let theirs = changes.iter().filter(|change| change.is_theirs());
        let theirs: HashSet<_> = theirs.map(|change| &change.manifest.key).collect();
        let is_gone = |entry: &Entry| entry.uid.is_some() && observations.get(&entry.key) == Some(&Observed::Gone);
        let is_void = |entry: &&Entry| theirs.contains(&entry.key) || (!wanted.contains(&entry.key) && is_gone(entry));
        self.entries.iter().filter(is_void).cloned().collect()
    }

    /// Withdraws the Inventory's intent, because an Application that is not being deleted uses the Inventory again.
    pub fn withdraw_intent(&mut self) {
        if self.intent.take().is_some() {
            self.entries.iter_mut().for_each(Entry::withdraw);
        }
        self.explanation.clear();
        self.unregistered_since = None;
        self.tidy();
    }

    /// Withdraws the intent of each entry that is in Git, and of all stale entries if pruning is no longer asked for.
    /// An intent to replace an object is always withdrawn, so that each pass decides about it again.
    pub fn withdraw_entry_intents(&mut self, wanted: &HashSet<&ObjectKey>, policy_prunes: bool) {
        let stands = policy_prunes || self.prune.as_ref().is_some_and(|prune| prune.requested);
        let lapses = |entry: &Entry| match entry.intent {
            None => entry.is_retained() && wanted.contains(&entry.key),
            Some(EntryIntent::Replace) => true,
            Some(intent) => wanted.contains(&entry.key) || (intent == EntryIntent::Stale && !stands),
        };
        for entry in &mut self.entries {
            if lapses(entry) {
                entry.withdraw();
                entry.retained.clear();
            }
            if wanted.contains(&entry.key) {
                entry.account.clear();
            }
        }
        self.tidy();
    }

    /// Returns the entries whose objects were removed from Git.
    pub fn surplus<'a>(&'a self, wanted: &'a HashSet<&ObjectKey>) -> impl Iterator<Item = &'a Entry> {
        self.entries.iter().filter(|entry| entry.is_surplus(wanted))
    }

    /// Notes which entries were removed from Git, and updates the baseline for the budget. Call it before an apply, or
    /// the new objects would make a prune look like a smaller share than it is.
    pub fn note_baseline(&mut self, wanted: &HashSet<&ObjectKey>) {
        for entry in &mut self.entries {
            entry.dropped = entry.is_surplus(wanted);
        }
        self.tidy();
        if self.surplus(wanted).next().is_none() {
            self.baseline = wanted.len() as u32;
        } else if self.baseline == 0 {
            self.baseline = self.entries.iter().filter(|entry| !entry.is_hook()).count() as u32;
        }
    }

    /// Records the intent to prune the objects that were removed from Git. Call it only after a complete, successful
    /// apply.
    pub fn mark_stale(&mut self, wanted: &HashSet<&ObjectKey>, mut prune: Prune) {
        let mut has_grown = false;
        for entry in self.entries.iter_mut().filter(|entry| entry.is_surplus(wanted)) {
            has_grown |= entry.intent.replace(EntryIntent::Stale).is_none();
        }
        if let Some(earlier) = self.prune.take() {
            (prune.has_approvals, prune.has_handed_over) = (earlier.has_approvals, earlier.has_handed_over);
            if !has_grown {
                (prune.since, prune.cause) = (earlier.since, earlier.cause);
                prune.requested |= earlier.requested;
            }
        }
        self.prune = Some(Box::new(prune));
        self.tidy();
    }

    /// For a preview, edits the Inventory as a sync with pruning would, without applying anything.
    pub fn assume_prune(&mut self, wanted: &HashSet<&ObjectKey>, prune: Prune) {
        self.withdraw_intent();
        self.withdraw_entry_intents(wanted, true);
        self.note_baseline(wanted);
        self.edit_entries(|entries| {
            for &key in wanted {
                entries.entry(key.clone()).or_insert_with(|| Entry {
                    key: key.clone(),
                    added: true,
                    ..Entry::default()
                });
            }
        });
        self.mark_stale(wanted, prune);
    }

    /// Approves the deletion of the objects with these UIDs. Returns how many of them were waiting to be deleted.
    pub fn approve(&mut self, uids: &HashSet<Uid>) -> usize {
        let is_teardown = self.action() == Some(DeletionAction::Teardown);
        let waiting = self.entries.iter_mut().filter(|entry| is_teardown || entry.is_stale());
        let listed = waiting.filter(|entry| entry.uid.as_ref().is_some_and(|uid| uids.contains(uid)));
        let count = listed.map(|entry| entry.approved = true).count();
        if let Some(prune) = &mut self.prune {
            prune.has_approvals |= count > 0;
        }
        count
    }

    /// Whether a teardown may be waiting for approval before its PreDelete hooks. None of those hooks has started then.
    pub fn may_await_confirmation(&self) -> bool {
        self.delete_hooks.iter().any(|hook| hook.phase == Phase::PreDelete)
            && !self.entries.is_empty()
            && !self.entries.iter().any(|entry| entry.approved || entry.role == Role::DeleteHook)
    }

    /// Notes that the object at `key` does not exist, and is about to be created ahead of its wave. `wanted` lists
    /// the objects in Git, so that the budget does not take the new object for one that stays.
    pub fn expect_creation(&mut self, key: &ObjectKey, wanted: &HashSet<&ObjectKey>) {
        self.note_baseline(wanted);
        let added = self.entries.iter().any(|entry| entry.dropped);
        self.edit_entries(|entries| {
            let entry =
                entries.entry(key.clone()).or_insert_with(|| Entry { key: key.clone(), added, ..Entry::default() });
            (entry.uid, entry.origin) = (None, Origin::Created);
            entry.checksum.clear();
        });
    }

    /// Drops the entries that need no more work, unless their UID or epoch has changed since they were judged.
    pub fn drop_entries(&mut self, judged: &[Entry]) {
        let judged: HashSet<_> = judged.iter().map(|entry| (&entry.key, &entry.uid, entry.epoch)).collect();
        self.entries.retain(|entry| !judged.contains(&(&entry.key, &entry.uid, entry.epoch)));
        self.tidy();
    }

    /// Adds entries for objects that were handed over, or found by their marks. An existing entry that has a UID is not
    /// changed.
    pub fn take_in(&mut self, found: &[Entry]) {
        self.edit_entries(|entries| {
            for entry in found {
                let recorded = entries.entry(entry.key.clone()).or_insert_with(|| entry.clone());
                if recorded.uid.is_none() {
                    recorded.uid.clone_from(&entry.uid);
                    recorded.origin = if entry.origin == Origin::Borrowed { entry.origin } else { recorded.origin };
                    recorded.epoch = recorded.epoch.max(entry.epoch);
                }
            }
        });
        let keys: HashSet<_> = found.iter().map(|entry| &entry.key).collect();
        self.claims.retain(|claim| !keys.contains(&claim.key));
    }
}

#[cfg(test)]
mod tests;
