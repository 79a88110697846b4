//! Decides who owns an existing object that an Application wants to apply.

use std::collections::BTreeSet;

use crate::{
    AppRef, InstallationId, ObjectKey,
    api::{Entry, Lineage, Origin},
    base::kinds::{APPLICATION, GROUP},
    object::{marks::Owner, metadata::Live},
    sync::comparison::IgnoreRandomValues,
};

/// Who owns an existing object, from the view of the Application that wants to apply it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// The object belongs to this Application. Apply it with this origin.
    Ours(Origin),
    /// The object has no owner yet. Apply it with this origin, but only if it has not changed since it was read.
    Free(Origin),
    /// The object belongs to the named owner. Do not apply it, and store a claim on it in the Inventory.
    Theirs(String),
}

/// The facts about an Application that decide which objects it owns.
#[derive(Clone, Debug)]
pub struct OwnershipContext<'a> {
    pub installation: &'a InstallationId,
    pub application: &'a AppRef,
    pub adopt: bool,
    /// Whether the Application's Project is a tenant's. A tenant may not take over an Unmoor resource, such as an
    /// Application or ApplicationSet, that someone else created.
    pub is_tenant: bool,
    pub entries: &'a [Entry],
    pub ignore_random_values: IgnoreRandomValues,
    /// The ApplicationSets that exist. Empty unless the Application deploys to the hub.
    pub sets: BTreeSet<AppRef>,
}

impl OwnershipContext<'_> {
    /// Decides who owns `live`, from its marks and the Inventory's entries.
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
        // Look the entry up by UID and not by key, because the Inventory may list the object under its former API
        // group.
        if let Some(entry) = self.entries.iter().find(|entry| entry.uid.as_ref() == Some(&live.uid)) {
            return Ownership::Ours(origin(entry.origin));
        }
        // If the Inventory has another UID for this key, someone else created this object, even if it carries a copy of
        // Unmoor's marks.
        let replaced = self.entries.iter().any(|entry| entry.key == *key && entry.uid.is_some());
        let was_borrowing = self.entries.iter().any(|entry| entry.key == *key && entry.origin == Origin::Borrowed);
        match owner {
            Some(_) if !replaced && was_borrowing => Ownership::Ours(origin(Origin::Borrowed)),
            Some(owner) if !replaced => Ownership::Ours(origin(owner.origin)),
            _ if let Some(set) = self.generator_of(key, live) => Ownership::Theirs(format!("ApplicationSet {set}")),
            _ if self.is_tenant && key.group == GROUP => Ownership::Theirs("the user or tool that created it".into()),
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
