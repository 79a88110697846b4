//! Guard 4: a container (a Namespace or CRD) is deleted only when that would delete nothing else.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Facts, Fate, Hold, Verdict, platform};
use crate::{
    GroupKind, ObjectKey, Uid,
    api::InventorySpec,
    base::{kinds, text::some_of},
    deletion::app_tree::Awaited,
    object::{
        marks::{Owner, keep_mark},
        metadata::{Live, Observed},
    },
};

/// The objects in a Namespace, or the custom resources of a CRD.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// For a CRD, the kind that it defines.
    pub defines: Option<GroupKind>,
    pub occupants: BTreeMap<ObjectKey, Live>,
    /// The owners of occupants that are outside the container. An owner that is missing from this map is unknown.
    pub outside_owners: BTreeMap<Uid, Observed<()>>,
    /// One error message for each kind that could not be listed.
    pub unlisted: Vec<String>,
}

/// The occupants that stand in the way of a container's deletion.
#[derive(Default)]
struct Occupancy<'a> {
    staying: Vec<&'a ObjectKey>,
    leaving: Vec<&'a ObjectKey>,
}

/// Retains each container that holds an object that stays. This runs before the budget and the order, because a
/// retained container counts for neither.
pub(super) fn retain_occupied(verdicts: &mut [Verdict], inventory: &InventorySpec, facts: &Facts) {
    let to_delete = to_delete(verdicts, facts);
    // Kept objects lose their entries and marks in this round. A later round could mistake them for objects that the
    // platform puts into every namespace, so their Namespace must be retained now.
    let is_spared = |it: &&Verdict| it.fate == Fate::Keep && it.live.is_some_and(|live| !live.is_terminating());
    let kept: Vec<_> = verdicts.iter().filter(is_spared).map(|verdict| &verdict.entry.key).collect();
    let awaits_others =
        inventory.intent.is_none() && inventory.prune.as_ref().is_some_and(|it| !Awaited::of(it).is_empty());
    for verdict in verdicts.iter_mut().filter(|it| it.entry.key.is_container() && it.fate == Fate::Delete) {
        let container = &verdict.entry.key;
        let mut staying = BTreeSet::from_iter(occupancy(container, &to_delete, inventory, facts).staying);
        staying.extend(kept.iter().filter(|key| container.is(kinds::NAMESPACE) && key.namespace == container.name));
        // An Application that has not rendered the commit may be about to prune its objects in here.
        let is_neighbours = |key: &&ObjectKey| {
            let live = facts.contents.get(container).and_then(|contents| contents.occupants.get(*key));
            live.and_then(|live| Owner::of(key, live)).is_some_and(|owner| owner.application != inventory.application)
        };
        let may_yet_empty = awaits_others && !verdict.entry.approved && staying.iter().any(is_neighbours);
        if !staying.is_empty() && !may_yet_empty {
            (verdict.fate, verdict.reason) =
                (Fate::Retain, format!("deleting it would also delete {}", some_of(staying, ", ")));
        }
    }
}

/// Holds back the deletion of each container until it is known to be empty.
pub(super) fn await_empty(verdicts: &mut [Verdict], inventory: &InventorySpec, facts: &Facts) {
    let to_delete = to_delete(verdicts, facts);
    for verdict in verdicts.iter_mut().filter(|it| it.entry.key.is_container() && it.fate == Fate::Delete) {
        let Some(contents) = facts.contents.get(&verdict.entry.key) else {
            verdict.hold(Hold::Contents, "Unmoor has not yet checked that it is empty");
            continue;
        };
        let Occupancy { leaving, staying } = occupancy(&verdict.entry.key, &to_delete, inventory, facts);
        let neighbours: BTreeSet<_> =
            contents.occupants.values().filter_map(|live| facts.deleted_by_neighbours.get(&live.uid)).collect();
        let first = some_of(leaving.iter().chain(&staying), ", ");
        if !contents.unlisted.is_empty() {
            verdict.hold(
                Hold::Contents,
                format!("Unmoor cannot check that it is empty: {}", some_of(&contents.unlisted, "; ")),
            );
        } else if !neighbours.is_empty() {
            let neighbours = some_of(neighbours, ", ");
            verdict.hold(
                Hold::Neighbours,
                format!("it still contains {first}, and waits until Application {neighbours} has deleted its part"),
            );
        } else if !first.is_empty() {
            verdict.hold(Hold::Contents, format!("it is not empty yet: {first} must be gone first"));
        }
    }
}

/// Returns the UIDs of the objects that this plan, or another Application, may still delete.
fn to_delete<'a: 'f, 'f>(verdicts: &[Verdict<'a>], facts: &'f Facts) -> HashSet<&'f Uid> {
    let pending = verdicts.iter().filter(|verdict| verdict.is_pending());
    let own = pending.filter_map(|verdict| verdict.live.map(|live| &live.uid).or(verdict.entry.uid.as_ref()));
    own.chain(facts.deleted_by_neighbours.keys()).collect()
}

fn occupancy<'a>(
    container: &ObjectKey,
    to_delete: &HashSet<&Uid>,
    inventory: &'a InventorySpec,
    facts: &'a Facts,
) -> Occupancy<'a> {
    let contents = facts.contents.get(container);
    let holds = |key: &&ObjectKey| {
        (container.is(kinds::NAMESPACE) && key.namespace == container.name)
            || contents.is_some_and(|contents| contents.defines == Some(key.group_kind()))
    };
    // An object that is still in Git keeps its container, even while the object is missing from the cluster.
    let mut occupancy = Occupancy::default();
    occupancy.staying.extend(inventory.current().map(|entry| &entry.key).filter(holds));
    let Some(contents) = contents else { return occupancy };
    let current: HashSet<_> = occupancy.staying.iter().copied().collect();
    let leaving = leaving(contents, to_delete);
    for (key, live) in contents.occupants.iter().filter(|(key, _)| !current.contains(key)) {
        let was_chosen = keep_mark(live).is_some() || Owner::of(key, live).is_some();
        let is_platforms = container.is(kinds::NAMESPACE)
            && (platform::is_well_known(key, live, contents)
                || facts.platform_objects.iter().any(|it| it.matches(key)));
        match (is_platforms, leaving.contains(&live.uid)) {
            (true, true) => {}
            (true, false) if !was_chosen => {}
            (_, true) => occupancy.leaving.push(key),
            (_, false) => occupancy.staying.push(key),
        }
    }
    occupancy
}

/// Returns the objects that are being deleted, or may be: those in `to_delete`, the terminating ones, and those that the
/// garbage collector may delete because none of their owners is known to stay.
fn leaving<'a>(contents: &'a Contents, to_delete: &HashSet<&'a Uid>) -> HashSet<&'a Uid> {
    let occupants: HashSet<_> = contents.occupants.values().map(|live| &live.uid).collect();
    let mut leaving = to_delete.clone();
    loop {
        let may_go = |owner: &Uid| {
            leaving.contains(owner)
                || (!occupants.contains(owner) && contents.outside_owners.get(owner) != Some(&Observed::Present(())))
        };
        let is_garbage = |live: &Live| {
            !live.owner_references.is_empty() && live.owner_references.iter().all(|owner| may_go(&owner.uid))
        };
        let more: Vec<_> = (contents.occupants.values())
            .filter(|live| !leaving.contains(&live.uid) && (live.is_terminating() || is_garbage(live)))
            .map(|live| &live.uid)
            .collect();
        if more.is_empty() {
            return leaving;
        }
        leaving.extend(more);
    }
}
