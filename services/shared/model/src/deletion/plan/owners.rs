//! Guard 2, for owners: Kubernetes' garbage collector deletes an object together with its owner. So the owner of an
//! object that stays must stay too.

use std::collections::HashMap;

use super::{Facts, Fate, Hold, Step, Verdict};
use crate::{ObjectKey, Uid};

/// Maps the UID of each owner of a picked object to one of the picked objects that it owns.
fn owners_of<'a>(verdicts: &[Verdict<'a>], picks: impl Fn(&Verdict) -> bool) -> HashMap<&'a Uid, &'a ObjectKey> {
    let mut owners = HashMap::new();
    for verdict in verdicts.iter().filter(|verdict| picks(verdict)) {
        let references = verdict.live.filter(|live| !live.is_terminating()).map(|live| &live.owner_references);
        owners.extend(references.into_iter().flatten().map(|owner| (&owner.uid, &verdict.entry.key)));
    }
    owners
}

/// Keeps the owners of the objects that stay. Returns whether it kept any, because the caller must then repeat this for
/// the owners of those owners.
pub(super) fn keep_owners(verdicts: &mut [Verdict]) -> bool {
    let owners = owners_of(verdicts, |verdict| !verdict.is_pending());
    let mut has_kept = false;
    for verdict in verdicts.iter_mut().filter(|it| it.fate == Fate::Delete && it.step != Step::Renewal) {
        if let Some(dependent) = verdict.live.and_then(|live| owners.get(&live.uid)) {
            verdict.fate = Fate::Keep;
            verdict.reason =
                format!("it owns {dependent}, which must stay, and Kubernetes deletes objects with their owner");
            (verdict.keeps_a_dependent, has_kept) = (true, true);
        }
    }
    has_kept
}

/// Holds back the owner of a Namespace or CRD until the container's contents are known. If the container is not empty
/// it stays, and then its owner must stay too.
pub(super) fn await_owned_containers(verdicts: &mut [Verdict], facts: &Facts) {
    let is_read = |key| facts.contents.get(key).is_some_and(|contents| contents.unlisted.is_empty());
    let mut owners = owners_of(verdicts, |verdict| verdict.is_pending() && verdict.entry.key.is_container());
    owners.retain(|_, container| !is_read(*container));
    for verdict in verdicts {
        if let Some(container) = verdict.live.and_then(|live| owners.get(&live.uid)) {
            verdict.hold(Hold::Unknown, format!("it owns {container}, which is not yet known to be empty"));
        }
    }
}
