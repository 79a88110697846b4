//! Checks the plan's guarantees on random clusters. Each object first gets a random `Nature`, which is the truth that
//! the plan is checked against.

use proptest::prelude::*;

use super::*;
use crate::{
    GroupKind, Uid,
    api::{EntryIntent, Origin},
    base::kinds,
    fixtures::*,
    object::{marks::Owner, metadata::OwnerReference},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Nature {
    Ours,
    /// The Application created the object, but the reply was lost.
    Unconfirmed,
    Terminating,
    Claimed,
    Reapplied,
    Unreadable,
    Borrowed,
    MarkedKeep,
    /// Someone else's object with the same name and a copy of the Application's marks.
    Impostor,
    Neighbours,
    /// Someone else's object that is not in the Inventory.
    Unrecorded,
    Absent,
}

use Nature::*;

#[derive(Clone, Debug)]
struct Thing {
    key: ObjectKey,
    nature: Nature,
    wave: i32,
    is_stale: bool,
    is_approved: bool,
}

#[derive(Clone, Debug)]
struct World {
    things: Vec<Thing>,
    action: Option<DeletionAction>,
    /// Every container's contents can be listed.
    is_listable: bool,
}

const WIDGET: (&str, &str) = ("example.com", "Widget");

/// Further changes to an object's metadata that a guard looks at. The UID is that of another object.
const QUIRKS: [fn(&mut Live, &Uid); 8] = [
    |live, _| drop(live.labels.insert("unmoor.dev/keep".into(), "True".into())),
    |live, _| drop(live.labels.insert("app.kubernetes.io/part-of".into(), "unmoor".into())),
    |live, _| drop(live.annotations.insert("argocd.argoproj.io/sync-options".into(), "Force=true, Prune=false".into())),
    |live, _| drop(live.annotations.insert("argocd.argoproj.io/sync-options".into(), "Delete=false".into())),
    |live, _| drop(live.annotations.insert("kustomize.toolkit.fluxcd.io/prune".into(), "disabled".into())),
    |live, _| live.finalizers.push("kubernetes.io/pvc-protection".into()),
    |live, _| live.deletion_timestamp = Some("now".into()),
    |live, owner| live.owner_references.push(OwnerReference { uid: owner.clone(), ..Default::default() }),
];

fn worlds() -> impl Strategy<Value = World> {
    let mut keys = vec![GroupKind::from(kinds::CRD).named("", "widgets.example.com")];
    for namespace in ["shop", "other"] {
        keys.push(GroupKind::from(kinds::NAMESPACE).named("", namespace));
        keys.extend(
            [WIDGET, ("apps", "Deployment"), ("", "ConfigMap")].map(|kind| GroupKind::from(kind).named(namespace, "a")),
        );
    }
    let rare = [
        Unconfirmed,
        Terminating,
        Claimed,
        Reapplied,
        Unreadable,
        Borrowed,
        MarkedKeep,
        Impostor,
        Neighbours,
        Unrecorded,
    ];
    let nature = prop_oneof![Just(Ours), Just(Absent), proptest::sample::select(rare.to_vec())];
    let thing = |key: ObjectKey| {
        (nature.clone(), -1..2, any::<bool>(), any::<bool>()).prop_map(move |(nature, wave, is_stale, is_approved)| {
            Thing { key: key.clone(), nature, wave, is_stale, is_approved }
        })
    };
    let action = proptest::sample::select(vec![
        None,
        Some(DeletionAction::Teardown),
        Some(DeletionAction::Teardown),
        Some(DeletionAction::Orphan),
    ]);
    (keys.into_iter().map(thing).collect::<Vec<_>>(), action, proptest::bool::weighted(0.8))
        .prop_map(|(things, action, is_listable)| World { things, action, is_listable })
}

impl Thing {
    fn entry(&self) -> Option<Entry> {
        (self.nature != Unrecorded).then(|| Entry {
            uid: (self.nature != Unconfirmed).then(|| uid_of(&self.key)),
            origin: if self.nature == Borrowed { Origin::Borrowed } else { Origin::Created },
            wave: self.wave,
            intent: self.is_stale.then_some(EntryIntent::Stale),
            approved: self.is_stale && self.is_approved,
            ..entry(&self.key)
        })
    }

    fn live(&self) -> Option<Live> {
        let (mut live, owner) = (marked(&self.key), owner_of(&self.key));
        match self.nature {
            Absent => return None,
            Terminating => live.deletion_timestamp = Some("now".into()),
            Reapplied => live = marked_by(&Owner { epoch: 1, ..owner }),
            Borrowed => live = marked_by(&Owner { origin: Origin::Borrowed, ..owner }),
            Neighbours => live = marked_by(&Owner { application: app("neighbour"), ..owner }),
            MarkedKeep => drop(live.annotations.insert("helm.sh/resource-policy".into(), "keep".into())),
            Impostor => live.uid = Uid(format!("another {}", self.key)),
            Unrecorded => live = unmarked(&self.key),
            Ours | Unconfirmed | Claimed | Unreadable => {}
        }
        Some(live)
    }

    fn is_in(&self, container: &ObjectKey) -> bool {
        (container.is(kinds::CRD) && self.key.is(WIDGET))
            || (container.is(kinds::NAMESPACE) && self.key.namespace == container.name)
    }

    /// Computes the documented order of deletion, independently of the plan's code.
    fn rank(&self) -> (usize, i32, usize) {
        let among = |kinds: [&str; 3]| kinds.iter().position(|kind| self.key.kind == *kind).unwrap_or(0);
        let wave = if self.key.is_container() { 0 } else { -self.wave };
        (among(["", "Namespace", "CustomResourceDefinition"]), wave, among(["Widget", "Deployment", "ConfigMap"]))
    }
}

impl World {
    fn inventory(&self) -> InventorySpec {
        let mut inventory = inventory(self.things.iter().filter_map(Thing::entry));
        self.action.inspect(|action| inventory.set_intent(*action, "deleted", at(0)));
        inventory
    }

    fn facts(&self) -> Facts {
        let mut facts = Facts { installation: here(), now: at(1000), ..Facts::default() };
        for thing in &self.things {
            let observed = match thing.live() {
                _ if thing.nature == Unreadable => Observed::Unknown("500".into()),
                live => live.map_or(Observed::Gone, Observed::Present),
            };
            facts.observations.insert(thing.key.clone(), observed);
            facts.claimants.extend(
                (thing.nature == Claimed).then(|| (thing.key.clone(), Claimant::Application(app("neighbour")))),
            );
            let inside = self.things.iter().filter(|it| it.is_in(&thing.key) && self.is_listable);
            let contents = Contents {
                defines: thing.key.is(kinds::CRD).then(|| WIDGET.into()),
                occupants: inside.filter_map(|it| Some((it.key.clone(), it.live()?))).collect(),
                unlisted: if self.is_listable { Vec::new() } else { vec!["down".into()] },
                ..Contents::default()
            };
            facts.contents.insert(thing.key.clone(), contents);
        }
        facts
    }

    fn judged(&self) -> Vec<(&Thing, Fate)> {
        let thing = |key: &ObjectKey| self.things.iter().find(|thing| thing.key == *key).unwrap();
        plan(&self.inventory(), &self.facts()).into_iter().map(|it| (thing(&it.entry.key), it.fate)).collect()
    }

    fn deleted(&self) -> Vec<&Thing> {
        self.judged().into_iter().filter(|(_, fate)| *fate == Fate::Delete).map(|(thing, _)| thing).collect()
    }

    fn condemns(&self, thing: &Thing) -> bool {
        self.action.map_or(thing.is_stale, |action| action == DeletionAction::Teardown)
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn nothing_is_deleted_without_proof_and_intent(world in worlds()) {
        for thing in world.deleted() {
            prop_assert!(matches!(thing.nature, Ours | Unconfirmed) && world.condemns(thing), "{thing:?}");
        }
    }

    #[test]
    fn a_container_takes_nothing_along(world in worlds()) {
        for container in world.deleted().into_iter().filter(|it| it.key.is_container()) {
            prop_assert!(world.is_listable);
            for thing in world.things.iter().filter(|it| it.is_in(&container.key)) {
                prop_assert!(thing.nature == Absent && world.condemns(thing), "{thing:?} is in {container:?}");
            }
        }
    }

    #[test]
    fn order_holds(world in worlds()) {
        let judged = world.judged();
        for deleted in world.deleted() {
            for (thing, fate) in judged.iter().filter(|(it, _)| it.rank() < deleted.rank()) {
                prop_assert!(!matches!(fate, Fate::Delete | Fate::Wait(_)), "{deleted:?} goes before {thing:?}");
            }
        }
    }

    #[test]
    fn a_prune_of_everything_deletes_only_what_was_approved(world in worlds()) {
        let things = world.things.into_iter().map(|thing| Thing { is_stale: true, ..thing }).collect();
        let world = World { things, action: None, ..world };
        prop_assert!(world.deleted().iter().all(|thing| thing.is_approved));
    }

    #[test]
    fn no_object_that_is_still_ours_loses_its_entry(world in worlds()) {
        for (thing, fate) in world.judged() {
            let may_be_kept = matches!(thing.nature, Borrowed | MarkedKeep | Impostor) || world.action == Some(DeletionAction::Orphan);
            let is_occupied = world.things.iter().any(|it| it.is_in(&thing.key) && (it.nature != Absent || !world.condemns(it)));
            prop_assert!(match fate {
                Fate::Gone => matches!(thing.nature, Absent | Neighbours),
                Fate::HandOver(_) => thing.nature == Claimed,
                Fate::Keep => may_be_kept && thing.nature != Unreadable,
                Fate::Retain => is_occupied,
                Fate::Delete | Fate::Wait(_) => true,
            }, "{thing:?} {fate:?}");
        }
    }

    /// A teardown skips the read of an object that the watcher calls plain. That must change no verdict.
    #[test]
    fn a_plan_is_the_same_whether_or_not_plain_objects_are_read(
        world in worlds(),
        quirks in proptest::collection::vec(proptest::collection::vec(0..3 * QUIRKS.len(), 0..3), 9),
    ) {
        let world = World { action: world.action.or(Some(DeletionAction::Teardown)), ..world };
        let (inventory, mut read) = (world.inventory(), world.facts());
        let owner = uid_of(&world.things[2].key);
        for (observed, quirks) in read.observations.values_mut().zip(quirks) {
            if let Observed::Present(live) = observed {
                quirks.into_iter().filter_map(|index| QUIRKS.get(index)).for_each(|quirk| quirk(live, &owner));
            }
        }
        let mut unread = read.clone();
        for (key, observed) in &mut unread.observations {
            // The watcher files an object under the Application in its marks, and the pruner matches it by its UID.
            let is_own = |live: &&Live| live.uid == uid_of(key) && Owner::of(key, live).is_some_and(|it| it.application == shop());
            let Some(live) = observed.present().filter(is_own) else { continue };
            if let Some(epoch) = plain_at_epoch(key, live) {
                let plain = Plain { key: key.clone(), uid: live.uid.clone(), resource_version: live.resource_version.clone(), epoch };
                *observed = plain.observed(&here(), &shop());
            }
        }
        let lines = |facts| Vec::from_iter(plan(&inventory, facts).iter().map(crate::deletion::outcome::Line::from));
        prop_assert_eq!(lines(&read), lines(&unread));
    }

    /// Without this test, a plan that always waited would pass all the tests above.
    #[test]
    fn a_teardown_that_nothing_holds_ends_with_nothing_of_ours_left(world in worlds()) {
        let mut world = World { action: Some(DeletionAction::Teardown), is_listable: true, ..world };
        world.things.retain(|thing| !matches!(thing.nature, Terminating | Reapplied | Unreadable));
        for _ in 0..=2 * world.things.len() {
            let fates: BTreeMap<_, _> = world.judged().into_iter().map(|(thing, fate)| (thing.key.clone(), fate)).collect();
            world.things.retain(|thing| thing.nature != Absent);
            for thing in &mut world.things {
                match fates.get(&thing.key) {
                    Some(Fate::Delete) => thing.nature = Absent,
                    Some(Fate::Keep | Fate::Retain | Fate::Gone | Fate::HandOver(_)) => {
                        prop_assert!(thing.key.is_container() || !matches!(thing.nature, Ours | Unconfirmed));
                        thing.nature = Unrecorded;
                    }
                    Some(Fate::Wait(_)) | None => {}
                }
            }
        }
        prop_assert!(world.inventory().is_empty(), "{world:?}");
    }
}
