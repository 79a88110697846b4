//! Records what other Applications must know before they delete: which objects this Application claims, and which
//! children it has yet to apply. A *claim* says that an object is in this Application's manifests but has another
//! owner.

use std::collections::{HashMap, HashSet};

use super::Applied;
use crate::{
    AppRef, ObjectKey,
    api::{Claim, Entry, InventorySpec},
    inventory::{Change, Difference, Existing},
    render::manifest::Manifest,
};

impl InventorySpec {
    /// Replaces the claims with those that a comparison found.
    ///
    /// An object that has no entry and could not be read is claimed too. Otherwise one failed read would let its owner
    /// prune it.
    ///
    /// A claim on an object that was removed from Git is marked as withdrawn, and not dropped. The owner's teardown may
    /// have begun because of that claim, and the next commit may have moved the object on to an Application that has
    /// not claimed it yet.
    pub fn note_claims(&mut self, wanted: &HashSet<&ObjectKey>, changes: &[Change]) {
        let (still_wanted, unwanted): (Vec<_>, Vec<_>) = self.claims.drain(..).partition(|it| wanted.contains(&it.key));
        let mut owners: HashMap<_, _> = still_wanted.into_iter().map(|claim| (claim.key, claim.owner)).collect();
        let recorded: HashSet<_> = self.entries.iter().map(|entry| &entry.key).collect();
        let mut found = Vec::new();
        for Change { manifest: Manifest { key, .. }, difference, .. } in changes {
            let owner = match difference {
                Difference::Theirs(owner) => Some(owner.clone()),
                Difference::Blocked(_) if recorded.contains(key) => None,
                Difference::Blocked(_) => owners
                    .remove(key)
                    .or(Some("an unknown owner (the object cannot be read or applied yet)".to_owned())),
                // The object has this Application's marks but no entry, because a hand-over stopped between its two
                // writes.
                Difference::Outdated(Existing { uid, resource_version: None, origin, epoch })
                    if owners.contains_key(key) && !recorded.contains(key) =>
                {
                    let (key, uid) = (key.clone(), Some(uid.clone()));
                    found.push(Entry { key, uid, origin: *origin, epoch: *epoch, ..Entry::default() });
                    None
                }
                Difference::Absent | Difference::Outdated(_) => None,
            };
            self.claims.extend(owner.map(|owner| Claim { key: key.clone(), owner, withdrawn: false }));
        }
        // No deletion begins while a claim on a child is open, so such a claim can be dropped as soon as the child is
        // removed from Git.
        let unwanted = unwanted.into_iter().filter(|claim| !claim.key.is_child());
        self.claims.extend(unwanted.map(|claim| Claim { withdrawn: true, ..claim }));
        if !found.is_empty() {
            self.take_in(&found);
        }
    }

    /// The claims on objects that are in Git.
    pub fn open_claims(&self) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(|claim| !claim.withdrawn)
    }

    pub fn has_withdrawn_claims(&self) -> bool {
        self.claims.iter().any(|claim| claim.withdrawn)
    }

    /// Drops the withdrawn claims. Call it only when every Application that could want the objects has rendered the
    /// commit, which is the same condition as for a prune.
    pub fn drop_withdrawn_claims(&mut self) {
        self.claims.retain(|claim| !claim.withdrawn);
    }

    /// Notes the children among `changes` that, according to `results`, have not been applied yet.
    pub fn note_pending_children(&mut self, changes: &[Change], results: &[(&Manifest, Applied)]) {
        let is_settled = |applied: &Applied| matches!(applied, Applied::Done(_) | Applied::Theirs(_));
        let settled: HashSet<_> = results.iter().filter(|(_, it)| is_settled(it)).map(|(it, _)| &it.key).collect();
        let keys = changes.iter().filter(|it| !it.is_drift && !it.is_theirs()).map(|it| &it.manifest.key);
        let pending = |kind| {
            let of_kind = keys.clone().filter(|key| key.is(kind) && !settled.contains(key));
            of_kind.map(|key| AppRef::new(&key.namespace, &key.name)).collect()
        };
        self.pending_children = pending(crate::base::kinds::APPLICATION);
        self.pending_sets = pending(crate::base::kinds::APPLICATION_SET);
    }
}
