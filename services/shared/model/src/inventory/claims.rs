//! What an Inventory tells the other Applications: which objects it claims, and which children it has yet to apply.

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
    /// An object that is not on record and could not be read is claimed, or one failed read would let its owner prune
    /// it. A claim on an object that has left Git is only withdrawn: the owner's teardown may have begun because of that
    /// claim, and the next commit may have moved the object on to an Application that has not claimed it yet.
    pub fn note_claims(&mut self, wanted: &HashSet<&ObjectKey>, changes: &[Change]) {
        let (still_wanted, unwanted): (Vec<_>, Vec<_>) = self.claims.drain(..).partition(|it| wanted.contains(&it.key));
        let mut owners: HashMap<_, _> = still_wanted.into_iter().map(|claim| (claim.key, claim.owner)).collect();
        let recorded: HashSet<_> = self.entries.iter().map(|entry| &entry.key).collect();
        let mut found = Vec::new();
        for Change { manifest: Manifest { key, .. }, difference, .. } in changes {
            let owner = match difference {
                Difference::Theirs(owner) => Some(owner.clone()),
                Difference::Blocked(_) if recorded.contains(key) => None,
                Difference::Blocked(_) => owners.remove(key).or(Some("an owner that is not known yet".to_owned())),
                // The object has our marks and no entry, since a hand-over stopped between its two writes.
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
        // No deletion begins while a claim on a child is open, so such a claim need not outlast its manifest.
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

    /// Call it only when nobody is awaited, as for a prune.
    pub fn drop_withdrawn_claims(&mut self) {
        self.claims.retain(|claim| !claim.withdrawn);
    }

    /// Notes the children among `changes` that `results` do not show applied.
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
