//! Whose an existing object is, when an Application wants to apply it.

use std::collections::BTreeSet;

use crate::{
    AppRef, InstallationId, ObjectKey,
    api::{Entry, Lineage, Origin},
    base::kinds::{APPLICATION, GROUP},
    object::{marks::Owner, metadata::Live},
    sync::comparison::IgnoreRandomValues,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// Apply it, with this origin.
    Ours(Origin),
    /// Nobody's yet. Apply it with this origin, provided that it has not changed since it was read.
    Free(Origin),
    /// Do not apply it: record a claim that names this owner.
    Theirs(String),
}

/// An Application that is about to apply.
#[derive(Clone, Debug)]
pub struct OwnershipContext<'a> {
    pub installation: &'a InstallationId,
    pub application: &'a AppRef,
    pub adopt: bool,
    /// Its Project may not take over an Application or ApplicationSet that someone else has made.
    pub is_tenant: bool,
    pub entries: &'a [Entry],
    pub ignore_random_values: IgnoreRandomValues,
    /// The ApplicationSets that exist, if it applies to the hub.
    pub sets: BTreeSet<AppRef>,
}

impl OwnershipContext<'_> {
    pub fn judge(&self, key: &ObjectKey, live: &Live) -> Ownership {
        let origin = |origin| if self.adopt { Origin::Created } else { origin };
        let owner = Owner::of(key, live);
        if let Some(other) = owner.as_ref().filter(|owner| !owner.is(self.installation, self.application)) {
            return Ownership::Theirs(if other.installation == *self.installation {
                format!("Application {}", other.application)
            } else {
                format!("Application {} of the installation {}", other.application, other.installation)
            });
        }
        // By UID and not by key: the object may be on record under a group that it has moved from.
        if let Some(entry) = self.entries.iter().find(|entry| entry.uid.as_ref() == Some(&live.uid)) {
            return Ownership::Ours(origin(entry.origin));
        }
        // With another UID on record, this object was made by someone else, even if they copied our marks.
        let replaced = self.entries.iter().any(|entry| entry.key == *key && entry.uid.is_some());
        let was_borrowing = self.entries.iter().any(|entry| entry.key == *key && entry.origin == Origin::Borrowed);
        match owner {
            Some(_) if !replaced && was_borrowing => Ownership::Ours(origin(Origin::Borrowed)),
            Some(owner) if !replaced => Ownership::Ours(origin(owner.origin)),
            _ if let Some(set) = self.generator_of(key, live) => Ownership::Theirs(format!("ApplicationSet {set}")),
            _ if self.is_tenant && key.group == GROUP => Ownership::Theirs("whoever created it".into()),
            _ => Ownership::Free(origin(Origin::Borrowed)),
        }
    }

    fn generator_of(&self, key: &ObjectKey, live: &Live) -> Option<&AppRef> {
        let lineage = Lineage::of_live(live).filter(|_| key.is(APPLICATION))?;
        self.sets.get(&AppRef::new(&key.namespace, &lineage.set))
    }
}

#[cfg(test)]
mod tests {
    use super::{Ownership::*, *};
    use crate::{api::Origin::*, fixtures::*};

    fn judge(entries: &[Entry], adopt: bool, live: &Live) -> Ownership {
        OwnershipContext {
            installation: &here(),
            application: &shop(),
            adopt,
            is_tenant: false,
            entries,
            ignore_random_values: Default::default(),
            sets: BTreeSet::new(),
        }
        .judge(&config_map("a"), live)
    }

    #[test]
    fn an_existing_object_is_judged_by_record_and_marks() {
        let key = config_map("a");
        let recorded = [entry(&key)];
        let ahead = [Entry { uid: None, ..entry(&key) }];
        let recreated = Live { uid: "new".into(), ..marked(&key) };
        let borrowed = marked_by(&Owner { origin: Borrowed, ..owner_of(&key) });
        assert_eq!(judge(&[], false, &unmarked(&key)), Free(Borrowed));
        assert_eq!(judge(&[], true, &unmarked(&key)), Free(Created));
        assert_eq!(judge(&recorded, false, &unmarked(&key)), Ours(Created));
        assert_eq!(judge(&recorded, false, &recreated), Free(Borrowed));
        assert_eq!(judge(&ahead, false, &recreated), Ours(Created));
        assert_eq!(judge(&ahead, false, &borrowed), Ours(Borrowed));
        assert_eq!(judge(&[], false, &marked(&config_map("original"))), Free(Borrowed));
    }

    #[test]
    fn adopt_takes_nothing_from_another_owner() {
        let key = config_map("a");
        let neighbour = marked_by(&Owner { application: app("other"), ..owner_of(&key) });
        let elsewhere = marked_by(&Owner { installation: "there".into(), ..owner_of(&key) });
        assert_eq!(judge(&[entry(&key)], true, &neighbour), Theirs("Application ops/other".into()));
        assert!(matches!(judge(&[], true, &elsewhere), Theirs(owner) if owner.contains("installation there")));
    }
}
