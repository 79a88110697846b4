//! Decides which objects are deleted. Every prune, teardown and dry run goes through [`plan`].
//!
//! [`plan`] gives a verdict on every Inventory entry that an intent covers, and on no other. A fact that the caller has
//! not gathered counts as unknown, so a missing fact can delay a deletion but never cause one. The exceptions are
//! `claimants`, `dependents`, `used_by` and `ending_ancestors`: the caller must fill those from a view that is at least
//! as new as the Inventory.

mod budget;
mod confirm;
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

pub use crate::cluster::tunnel::WRITE_WINDOW;
pub use budget::{Cascade, Loss};
pub use containers::Contents;
use jiff::Timestamp;
pub use keep::{asks_to_be_kept, forbids_replacement};
pub use order::{Step, due_hooks, has_a_successor, unanswering_webhook};
pub use platform::PlatformObject;
pub(crate) use platform::is_well_known;
pub use round::RoundRecord;
pub use unread::{Plain, plain_at_epoch};

use crate::{
    AppRef, ClusterId, InstallationId, ObjectKey, Uid,
    api::{DeletionAction, Entry, EntryIntent, InventorySpec, Origin, Propagation},
    base::text::some_of,
    deletion::app_tree::{Awaited, Claimant, Node},
    object::{
        marks::is_in_the_bin,
        metadata::{Live, Observed},
    },
};

/// The state of the cluster and the hub that a plan is based on. The caller has confirmed the cluster's identity.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub installation: InstallationId,
    pub hub: ClusterId,
    pub control_namespace: String,
    /// The patterns from `--platform-objects`. Objects that match do not keep a Namespace from being deleted.
    pub platform_objects: Vec<PlatformObject>,
    pub now: Timestamp,
    pub observations: BTreeMap<ObjectKey, Observed<Live>>,
    /// For each object, the Application or ApplicationSet that has claimed it and is not being deleted.
    pub claimants: BTreeMap<ObjectKey, Claimant>,
    /// For each child or Cluster that is to be deleted, what would be deleted with it.
    pub cascades: BTreeMap<ObjectKey, Cascade>,
    /// The number of further Applications below the Inventory's children and on its draining Clusters. The budget adds
    /// this to its baseline, which counts each entry only once.
    pub applications_below: usize,
    /// The children that are also ancestors of this Application, and are being deleted. Waiting for them would
    /// deadlock.
    pub ending_ancestors: BTreeSet<ObjectKey>,
    /// The objects in this Inventory's Namespaces and CRDs that other Applications are about to delete.
    pub deleted_by_neighbours: BTreeMap<Uid, AppRef>,
    /// The Applications that depend on this one, and whose teardowns must finish first.
    pub dependents: Vec<AppRef>,
    /// For each Cluster and kubeconfig Secret, the Applications whose teardowns still need it.
    pub used_by: BTreeMap<ObjectKey, Vec<AppRef>>,
    /// The contents of each container (a Namespace or CRD) that has been read.
    pub contents: BTreeMap<ObjectKey, Contents>,
    /// The webhooks that have blocked a DELETE by not answering.
    pub dead_webhooks: BTreeSet<String>,
    /// For each volume claim that goes with an object of the plan, that object. Only `confirmDeletionOf` needs this.
    pub owned_claims: BTreeMap<ObjectKey, ObjectKey>,
    /// In a preview, the volumes that the plan would put in the bin.
    pub volumes_to_retain: BTreeSet<Uid>,
    /// During a drain, the volumes in the bin that must be freed before their driver may be deleted.
    pub disks_to_free: Vec<String>,
}

/// The plan's decision about one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Delete,
    Wait(Hold),
    /// Remove Unmoor's marks from the object, and drop the entry.
    Keep,
    /// Leave the object as it is, and keep its entry as a held leftover. It is a Namespace or CRD that is not empty, or
    /// a volume that is in the bin.
    Retain,
    /// Make the claimant the new owner of the object.
    HandOver(Claimant),
    /// This Application has no object at that key any more, so only the entry is dropped.
    Gone,
}

/// The reason why a deletion waits. The variants are sorted so that the one most useful to report comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// The prune is over the budget or a sync option asks for approval, so the deletion needs `unmoor app approve`.
    Approval,
    /// Another Application or ApplicationSet has not rendered the commit, and may want the object.
    Claims,
    /// A fact that the decision needs is missing.
    Unknown,
    /// Another Application's teardown must finish first.
    Teardown,
    /// The object is already terminating.
    Terminating,
    /// The Namespace or CRD is not yet known to be empty.
    Contents,
    /// Other Applications must first delete their objects in this Namespace or CRD.
    Neighbours,
    /// An earlier step or a delete hook must finish first.
    Turn,
}

/// The decision about one Inventory entry, with the reason that is shown to the user.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict<'a> {
    pub entry: &'a Entry,
    /// The object as it was judged. A write must carry its UID and resourceVersion.
    pub live: Option<&'a Live>,
    pub step: Step,
    pub fate: Fate,
    pub reason: String,
    /// The object is kept only because it owns an object that stays.
    pub keeps_a_dependent: bool,
}

impl Verdict<'_> {
    /// Whether the object is, or may be, still to be deleted.
    pub fn is_pending(&self) -> bool {
        matches!(self.fate, Fate::Delete | Fate::Wait(_))
    }

    /// What Kubernetes is to do with the dependents of the deleted object. A child is always deleted in the background,
    /// because `Orphan` would keep its objects, which the plan counts as deleted.
    pub fn propagation(&self, inventory: &InventorySpec) -> Propagation {
        let is_pruned = inventory.intent.is_none() && self.entry.is_stale() && !self.entry.key.is_child();
        if is_pruned { inventory.deletion_options.prune_propagation } else { Propagation::Background }
    }

    /// Turns a deletion into a wait. If several guards do so, the first one gives the reason.
    fn hold(&mut self, hold: Hold, reason: impl Into<String>) {
        if self.fate == Fate::Delete {
            (self.fate, self.reason) = (Fate::Wait(hold), reason.into());
        }
    }
}

/// Returns a verdict for each entry that an intent covers, in the order of deletion.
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
    // Finished hooks and objects that are being replaced skip the guards for claims, budget and order, because a sync
    // or a delete hook is waiting for their deletion.
    let renewals = verdicts.partition_point(|verdict| verdict.step == Step::Renewal);
    let removals = &mut verdicts[renewals..];
    if inventory.intent.is_none() {
        await_claims(removals, inventory);
        budget::await_approval(removals, inventory, facts);
    }
    confirm::await_confirmation(removals, inventory, facts);
    await_disks(removals, facts);
    owners::await_owned_containers(removals, facts);
    order::take_turns(removals, inventory, facts);
    confirm::refuse_replacements(&mut verdicts[..renewals], inventory, facts);
    containers::await_empty(&mut verdicts, inventory, facts);
    verdicts
}

/// Returns the Namespaces and CRDs whose contents the caller must read before it plans again. Contents matter when the
/// container's turn has come, when a user is asked to approve its deletion, or when it has an owner with which
/// Kubernetes would delete it.
pub fn containers_to_read<'a>(verdicts: &[Verdict<'a>], facts: &Facts) -> Vec<&'a ObjectKey> {
    let is_due = |verdict: &Verdict| {
        matches!(verdict.fate, Fate::Wait(Hold::Contents | Hold::Approval | Hold::Claims))
            || (verdict.is_pending() && verdict.live.is_some_and(|live| !live.owner_references.is_empty()))
    };
    let waiting = verdicts.iter().filter(|verdict| verdict.entry.key.is_container() && is_due(verdict));
    waiting.map(|verdict| &verdict.entry.key).filter(|key| !facts.contents.contains_key(key)).collect()
}

/// Decides about one object that has passed the proof. The guards that look at the whole plan run afterwards.
fn judge(inventory: &InventorySpec, facts: &Facts, entry: &Entry, ours: &proof::Ours) -> (Fate, String) {
    if inventory.action() == Some(DeletionAction::Orphan) {
        return (Fate::Keep, "the deletion policy is Orphan".into());
    }
    let is_itself =
        inventory.cluster.identity == facts.hub && entry.key == Node::Application(inventory.application.clone()).key();
    if is_itself || facts.ending_ancestors.contains(&entry.key) {
        return (
            Fate::Keep,
            "it is this Application or one of its parents, so the deletion would wait for itself".into(),
        );
    }
    let claimant = facts.claimants.get(&entry.key);
    // A claimed child is handed over even if it has a keep mark. An ApplicationSet cannot borrow an Application, so it
    // could not take the child in any other way.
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
    let is_in_the_bin = is_in_the_bin(&entry.key, ours.live) || facts.volumes_to_retain.contains(&ours.live.uid);
    if is_in_the_bin && claimant.is_none() {
        return (Fate::Retain, "it is in the bin, together with its volume claim".into());
    }
    match (entry.intent, claimant) {
        (Some(EntryIntent::Replace), _) if inventory.intent.is_none() => {
            return (
                Fate::Delete,
                "an immutable field has changed, and the manifest allows Unmoor to recreate the object".into(),
            );
        }
        (_, Some(claimant)) => return hand_over(claimant),
        (Some(EntryIntent::Spent), _) => return (Fate::Delete, "it is a hook from a run that has ended".into()),
        _ => {}
    }
    (Fate::Delete, cause(inventory))
}

/// Returns the cause of the Inventory's teardown or prune, as a clause that can follow "because".
pub fn cause(inventory: &InventorySpec) -> String {
    match (&inventory.intent, &inventory.prune) {
        (Some(intent), _) => intent.cause.clone(),
        (None, Some(prune)) if prune.cause.is_empty() => format!("it is not in Git at {}", prune.revision),
        (None, Some(prune)) => format!("it is not in Git at {}, after {}", prune.revision, prune.cause),
        (None, None) => "it is not in Git".to_owned(),
    }
}

fn hand_over(claimant: &Claimant) -> (Fate, String) {
    (Fate::HandOver(claimant.clone()), format!("{} claims it, and becomes its new owner", claimant.node()))
}

fn terminating(live: &Live) -> String {
    match live.finalizers.as_slice() {
        [] => "it is terminating".to_owned(),
        finalizers => format!("it is terminating, and waits for the finalizer {}", some_of(finalizers, ", ")),
    }
}

/// Guard 3, for a prune: waits for the Applications that have not rendered the commit. The commit that removed an
/// object from this Application may have moved it to one of them.
fn await_claims(verdicts: &mut [Verdict], inventory: &InventorySpec) {
    let awaited = inventory.prune.as_deref().map(Awaited::of).unwrap_or_default();
    let Some(reason) = awaited.explain("the object", &format!("run `{}`", approve_command(&inventory.application)))
    else {
        return;
    };
    for verdict in verdicts.iter_mut().filter(|verdict| !verdict.entry.approved || awaited.is_brief) {
        verdict.hold(Hold::Claims, &reason);
    }
}

/// Holds back a drain until the cluster's disks in the bin are gone, because the drain may delete their driver.
fn await_disks(verdicts: &mut [Verdict], facts: &Facts) {
    if !facts.disks_to_free.is_empty() {
        let reason =
            format!("the drain first frees volume {}, which is in the bin", some_of(&facts.disks_to_free, ", "));
        verdicts.iter_mut().for_each(|verdict| verdict.hold(Hold::Teardown, &reason));
    }
}

fn approve_command(application: &AppRef) -> String {
    format!("unmoor app approve {} -n {}", application.name, application.namespace)
}
