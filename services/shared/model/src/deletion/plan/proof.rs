//! Guard 1: the object at an entry's key is the very one that we recorded.

use std::{collections::HashMap, time::Duration};

use super::{Facts, Fate, Hold};
use crate::{
    Uid,
    api::{Entry, InventorySpec, Origin},
    deletion::app_tree::Claimant,
    object::{
        marks::Owner,
        metadata::{Live, Observed},
    },
};

/// How long after it was sent a write may still land. Every write asks the server to give up by then.
///
/// A webhook may take 30 s, and the API server itself ends a write after 34 s.
pub const WRITE_WINDOW: Duration = Duration::from_secs(33);

pub(super) struct Ours<'a> {
    pub live: &'a Live,
    pub origin: Origin,
}

pub(super) struct Examiner<'a> {
    inventory: &'a InventorySpec,
    facts: &'a Facts,
    by_uid: HashMap<&'a Uid, Vec<&'a Entry>>,
}

impl<'a> Examiner<'a> {
    pub fn new(inventory: &'a InventorySpec, facts: &'a Facts) -> Self {
        let mut by_uid = HashMap::<_, Vec<_>>::new();
        for entry in &inventory.entries {
            entry.uid.iter().for_each(|uid| by_uid.entry(uid).or_default().push(entry));
        }
        Self { inventory, facts, by_uid }
    }

    /// The object if it is ours, or else what becomes of the entry.
    pub fn prove(&self, entry: &Entry) -> Result<Ours<'a>, (Fate, String)> {
        let unknown = |why: &str| Err((Fate::Wait(Hold::Unknown), why.to_owned()));
        let gone = |why: &str| Err((Fate::Gone, why.to_owned()));
        let live = match self.facts.observations.get(&entry.key) {
            None => return unknown("it has not been read"),
            Some(Observed::Unknown(why)) => return unknown(&format!("it cannot be read: {why}")),
            Some(Observed::Gone) if self.may_yet_appear(entry) => {
                return unknown("its creation may still be under way");
            }
            Some(Observed::Gone) if entry.deleting => return gone(&super::cause(self.inventory)),
            Some(Observed::Gone) => return gone("it no longer exists"),
            Some(Observed::Present(live)) => live,
        };
        if entry.uid.as_ref().is_some_and(|recorded| *recorded != live.uid) {
            // Made from a copy of ours, it would pass for ours in a later sweep by label.
            let bears_our_marks = Owner::of(&entry.key, live)
                .is_some_and(|it| it.is(&self.facts.installation, &self.inventory.application));
            return Err((
                if bears_our_marks { Fate::Keep } else { Fate::Gone },
                "someone else's object has taken its name".into(),
            ));
        }
        if let Some(other) = self.alias(entry, live) {
            return gone(&format!("it is on record as {}", other.key));
        }
        let owner = match Owner::of(&entry.key, live) {
            Some(owner) => owner,
            None if entry.uid.is_none() => return gone("the object of that name is not ours"),
            None => return Err((Fate::Keep, "its owner annotation has been removed or altered".into())),
        };
        if !owner.is(&self.facts.installation, &self.inventory.application) {
            // A hand-over that stopped after the marks were changed must still reach the new owner's record.
            let is_named = |claimant: &&Claimant| claimant.has(&self.facts.installation, &entry.key, live);
            let claimant = self.facts.claimants.get(&entry.key).filter(is_named);
            return claimant.map_or_else(
                || gone(&format!("it now belongs to Application {}", owner.application)),
                |claimant| Err(super::hand_over(claimant)),
            );
        }
        if owner.epoch > entry.epoch {
            return unknown("it was applied again after this intent was written");
        }
        // An entry is written ahead as Created. If the object turned out to exist, only its mark may say so.
        let origin = if owner.origin == Origin::Borrowed { Origin::Borrowed } else { entry.origin };
        Ok(Ours { live, origin })
    }

    fn may_yet_appear(&self, entry: &Entry) -> bool {
        let intent = self.inventory.intent.as_ref().map(|intent| &intent.since);
        let since = intent.or(self.inventory.prune.as_ref().map(|prune| &prune.since));
        // `since` is stored in whole seconds.
        let window = WRITE_WINDOW + Duration::from_secs(1);
        let recent = since.and_then(|since| since.0.checked_add(window).ok()).is_some_and(|end| self.facts.now < end);
        entry.uid.is_none() && recent
    }

    /// One object can be served by two groups. The entry that is current, or else the one in its mark, speaks for it.
    fn alias(&self, entry: &Entry, live: &Live) -> Option<&'a Entry> {
        let speaks = |other: &Entry| {
            (self.inventory.intent.is_none() && other.intent.is_none()) || Owner::of(&other.key, live).is_some()
        };
        self.by_uid.get(&live.uid)?.iter().copied().find(|other| other.key != entry.key && speaks(other))
    }
}
