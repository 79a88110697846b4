//! The one function that decides what is deleted.
//!
//! [`plan`] gives a verdict on every entry that an intent covers, and on no other. A fact that the caller has not
//! gathered is unknown, so leaving one out can delay a deletion and never cause one. The exceptions are
//! `claimants`, `dependents`, `used_by` and `ending_ancestors`, which the caller must fill from a view at least as new as the Inventory.

mod budget;
mod containers;
pub(crate) mod keep;
mod order;
mod owners;
mod platform;
mod proof;
#[cfg(test)]
mod properties;
mod round;
#[cfg(test)]
mod tests;
mod unread;

use std::collections::{BTreeMap, BTreeSet};

pub use budget::{Loss, Stake};
pub use containers::Contents;
use jiff::Timestamp;
pub use keep::{asks_to_be_kept, forbids_replacement};
pub use order::{Step, due_hooks, has_a_successor, unanswering_webhook};
pub use platform::PlatformObject;
pub use proof::WRITE_WINDOW;
pub use round::RoundRecord;
pub use unread::{Plain, plain_at_epoch};

use crate::{
    AppRef, ClusterId, InstallationId, ObjectKey, Uid,
    api::{DeletionAction, Entry, EntryIntent, InventorySpec, Origin},
    base::text::some_of,
    deletion::app_tree::{Awaited, Claimant, Node},
    object::metadata::{Live, Observed},
};

/// What has been seen of the cluster and the hub. The caller has confirmed the cluster's identity.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub installation: InstallationId,
    pub hub: ClusterId,
    pub control_namespace: String,
    /// What the operator says that the platform puts into every namespace.
    pub platform_objects: Vec<PlatformObject>,
    pub now: Timestamp,
    pub observations: BTreeMap<ObjectKey, Observed<Live>>,
    /// The live Application or ApplicationSet that has a claim on record for an object.
    pub claimants: BTreeMap<ObjectKey, Claimant>,
    /// What goes with each condemned child, and with each condemned Cluster.
    pub stakes: BTreeMap<ObjectKey, Stake>,
    /// How many Applications the Inventory's children and drained Clusters stand for, beyond one for each entry.
    pub applications_below: usize,
    /// The children that are also above this Application in its tree, and are being deleted.
    pub ending_ancestors: BTreeSet<ObjectKey>,
    /// The objects in its containers that other Applications are about to delete.
    pub deleted_by_neighbours: BTreeMap<Uid, AppRef>,
    /// The teardowns that go before this one.
    pub dependents: Vec<AppRef>,
    /// Each Cluster and kubeconfig Secret, with the teardowns that still need it.
    pub used_by: BTreeMap<ObjectKey, Vec<AppRef>>,
    pub contents: BTreeMap<ObjectKey, Contents>,
    /// The webhooks that have blocked a DELETE by not answering.
    pub dead_webhooks: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Delete,
    Wait(Hold),
    /// Take our marks off, and drop the entry.
    Keep,
    /// Leave the container as it is, and keep its entry as a held leftover.
    Retain,
    HandOver(Claimant),
    /// Nothing of ours is at that key any more: drop the entry.
    Gone,
}

/// What an object waits for, the most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    Approval,
    Claims,
    Unknown,
    /// Another Application's teardown.
    Teardown,
    Terminating,
    Contents,
    /// It will be deleted when other Applications have deleted their objects in it.
    Neighbours,
    /// It will be deleted when the steps before it are done.
    Turn,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict<'a> {
    pub entry: &'a Entry,
    /// The object as it was judged. A write must carry its UID and resourceVersion.
    pub live: Option<&'a Live>,
    pub step: Step,
    pub fate: Fate,
    pub reason: String,
    /// It is kept only because it owns an object that stays.
    pub keeps_a_dependent: bool,
}

impl Verdict<'_> {
    /// Whether the object is, or may be, still to be deleted.
    pub fn is_pending(&self) -> bool {
        matches!(self.fate, Fate::Delete | Fate::Wait(_))
    }

    /// Holds back a deletion. The first guard to do so gives the reason.
    fn hold(&mut self, hold: Hold, reason: impl Into<String>) {
        if self.fate == Fate::Delete {
            (self.fate, self.reason) = (Fate::Wait(hold), reason.into());
        }
    }
}

/// The verdicts, in the order of deletion.
pub fn plan<'a>(inventory: &'a InventorySpec, facts: &'a Facts) -> Vec<Verdict<'a>> {
    let examiner = proof::Examiner::new(inventory, facts);
    let mut verdicts: Vec<_> = (inventory.entries_with_intent())
        .map(|entry| {
            let live = match facts.observations.get(&entry.key) {
                Some(Observed::Present(live)) => Some(live),
                _ => None,
            };
            let (fate, reason) = match examiner.prove(entry) {
                Ok(ours) => judge(inventory, facts, entry, &ours),
                Err(unproven) => unproven,
            };
            Verdict { entry, live, step: order::step(entry, inventory, facts), fate, reason, keeps_a_dependent: false }
        })
        .collect();
    verdicts.sort_by_key(|verdict| (verdict.step, &verdict.entry.key));
    containers::retain_occupied(&mut verdicts, inventory, facts);
    while owners::keep_owners(&mut verdicts) {
        containers::retain_occupied(&mut verdicts, inventory, facts);
    }
    // Spent hooks and replacements wait for nothing: a sync or a delete hook waits for them.
    let renewals = verdicts.partition_point(|verdict| verdict.step == Step::Renewal);
    let removals = &mut verdicts[renewals..];
    if inventory.intent.is_none() {
        await_claims(removals, inventory);
        budget::await_approval(removals, inventory, facts);
    }
    owners::await_owned_containers(removals, facts);
    order::take_turns(removals, inventory, facts);
    containers::await_empty(&mut verdicts, inventory, facts);
    verdicts
}

/// The containers whose contents decide what happens next: their turn has come, a person is asked about them, or they
/// would go with their owner.
pub fn containers_to_read<'a>(verdicts: &[Verdict<'a>], facts: &Facts) -> Vec<&'a ObjectKey> {
    let is_due = |verdict: &Verdict| {
        matches!(verdict.fate, Fate::Wait(Hold::Contents | Hold::Approval | Hold::Claims))
            || (verdict.is_pending() && verdict.live.is_some_and(|live| !live.owner_references.is_empty()))
    };
    let waiting = verdicts.iter().filter(|verdict| verdict.entry.key.is_container() && is_due(verdict));
    waiting.map(|verdict| &verdict.entry.key).filter(|key| !facts.contents.contains_key(key)).collect()
}

/// The fate of an object that is proven ours, before the guards that look at the plan as a whole.
fn judge(inventory: &InventorySpec, facts: &Facts, entry: &Entry, ours: &proof::Ours) -> (Fate, String) {
    if inventory.action() == Some(DeletionAction::Orphan) {
        return (Fate::Keep, "the deletion policy is Orphan".into());
    }
    let is_itself =
        inventory.cluster.identity == facts.hub && entry.key == Node::Application(inventory.application.clone()).key();
    if is_itself || facts.ending_ancestors.contains(&entry.key) {
        return (Fate::Keep, "it is this Application or one above it, which would then wait for itself".into());
    }
    let claimant = facts.claimants.get(&entry.key);
    // A set cannot borrow an Application, so a child that is marked to be kept still passes to its claimant.
    if let Some(claimant) =
        claimant.filter(|_| entry.key.is_child() && ours.origin == Origin::Created && !ours.live.is_terminating())
    {
        return hand_over(claimant);
    }
    if let Some(why) = keep::reason(&entry.key, ours.live, ours.origin, &facts.control_namespace) {
        return (Fate::Keep, why);
    }
    if ours.live.is_terminating() {
        return (Fate::Wait(Hold::Terminating), terminating(ours.live));
    }
    match (entry.intent, claimant) {
        (Some(EntryIntent::Replace), _) if inventory.intent.is_none() => {
            return (
                Fate::Delete,
                "an immutable field has changed, and its manifest asks for a new object then".into(),
            );
        }
        (_, Some(claimant)) => return hand_over(claimant),
        (Some(EntryIntent::Spent), _) => return (Fate::Delete, "it is a hook whose run is over".into()),
        _ => {}
    }
    (Fate::Delete, cause(inventory))
}

/// Why an Inventory's condemned objects are deleted.
pub fn cause(inventory: &InventorySpec) -> String {
    match (&inventory.intent, &inventory.prune) {
        (Some(intent), _) => intent.cause.clone(),
        (None, Some(prune)) if prune.cause.is_empty() => format!("it is not in Git at {}", prune.revision),
        (None, Some(prune)) => format!("it is not in Git at {}, after {}", prune.revision, prune.cause),
        (None, None) => "it is not in Git".to_owned(),
    }
}

fn hand_over(claimant: &Claimant) -> (Fate, String) {
    (Fate::HandOver(claimant.clone()), format!("{} claims it", claimant.node()))
}

fn terminating(live: &Live) -> String {
    match live.finalizers.as_slice() {
        [] => "it is terminating".to_owned(),
        finalizers => format!("it is terminating, and held by the finalizer {}", some_of(finalizers, ", ")),
    }
}

/// Guard 3, for a prune: the commit that dropped an object may have given it to a sibling.
fn await_claims(verdicts: &mut [Verdict], inventory: &InventorySpec) {
    let awaited = inventory.prune.as_ref().map(Awaited::of).unwrap_or_default();
    let Some(reason) = awaited.explain("the object", &format!("run `{}`", approve_command(&inventory.application)))
    else {
        return;
    };
    for verdict in verdicts.iter_mut().filter(|verdict| !verdict.entry.approved || awaited.is_brief) {
        verdict.hold(Hold::Claims, &reason);
    }
}

fn approve_command(application: &AppRef) -> String {
    format!("unmoor app approve {} -n {}", application.name, application.namespace)
}
