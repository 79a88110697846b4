//! Guard 2, for owners: Kubernetes' garbage collector deletes an object together with its owner. So the owner of an
//! object that stays must stay too.

use std::collections::HashMap;

use super::{Facts, Fate, Hold, Step, Verdict};
use crate::{ObjectKey, Uid};

/// The owners of the objects that `picks` picks, each with one such object.
fn owners_of<'a>(verdicts: &[Verdict<'a>], picks: impl Fn(&Verdict) -> bool) -> HashMap<&'a Uid, &'a ObjectKey> {
    let mut owners = HashMap::new();
    for verdict in verdicts.iter().filter(|verdict| picks(verdict)) {
        let references = verdict.live.filter(|live| !live.is_terminating()).map(|live| &live.owner_references);
        owners.extend(references.into_iter().flatten().map(|owner| (&owner.uid, &verdict.entry.key)));
    }
    owners
}

/// Returns whether it kept any, since those may have owners in turn.
pub(super) fn keep_owners(verdicts: &mut [Verdict]) -> bool {
    let (owners, mut has_kept) = (owners_of(verdicts, |verdict| !verdict.is_pending()), false);
    for verdict in verdicts.iter_mut().filter(|it| it.fate == Fate::Delete && it.step != Step::Renewal) {
        if let Some(dependent) = verdict.live.and_then(|live| owners.get(&live.uid)) {
            verdict.fate = Fate::Keep;
            verdict.reason = format!("it owns {dependent}, which stays, and Kubernetes would delete the two together");
            (verdict.keeps_a_dependent, has_kept) = (true, true);
        }
    }
    has_kept
}

/// Whether a container stays is known only once its contents are, so its owner waits for that.
pub(super) fn await_owned_containers(verdicts: &mut [Verdict], facts: &Facts) {
    let is_read = |key| facts.contents.get(key).is_some_and(|contents| contents.unlisted.is_empty());
    let mut owners = owners_of(verdicts, |verdict| verdict.is_pending() && verdict.entry.key.is_container());
    owners.retain(|_, container| !is_read(*container));
    for verdict in verdicts {
        if let Some(container) = verdict.live.and_then(|live| owners.get(&live.uid)) {
            verdict.hold(Hold::Unknown, format!("it owns {container}, which may not be empty"));
        }
    }
}
