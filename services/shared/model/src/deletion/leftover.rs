//! Decides what happens to a leftover, which is an Inventory that no Application uses.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    Reason,
    api::{Application, DeletionAction, Foreign, InventorySpec, Stored, TEARDOWN_FINALIZER},
    base::text::some_of,
    cluster::lookup::Lookup,
};

/// Whether the Inventory is still in use. `application` is the Application that the Inventory names, if it exists.
pub fn is_used(inventory: &InventorySpec, application: Option<&Application>) -> bool {
    application.is_some_and(|application| match application.cluster() {
        _ if application.is_terminating() => application.has_finalizer(TEARDOWN_FINALIZER),
        // The Project does not permit the new Application to take over this Inventory. The Inventory counts as a
        // leftover, so that a user can sweep or forget it.
        _ if inventory.application_uid != application.uid() && is_refused(application) => false,
        Some(cluster) => cluster.identity == inventory.cluster.identity,
        // The Application has no cluster in its status yet, and may be about to fill an Inventory that it has just
        // created.
        None => inventory.intent.is_none(),
    })
}

fn is_refused(application: &Application) -> bool {
    let ready = application.current_status().and(application.ready_condition());
    ready.is_some_and(|ready| ready.reason == Reason::NotPermitted.as_str())
}

/// The description of one leftover in `unmoor leftovers`.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    /// `None` if the leftover is held: nothing is deleted unless a user asks for it.
    pub action: Option<DeletionAction>,
    pub object_count: usize,
    pub explanation: String,
}

/// Describes a leftover, or returns `None` if the Inventory is not one. If the Inventory is in use, only its retained
/// Namespaces and CRDs count as a leftover.
pub fn summary(inventory: &InventorySpec, is_used: bool) -> Option<Summary> {
    if let Some(Foreign { deployer, objects, .. }) = inventory.foreign.as_deref().filter(|_| !is_used) {
        let listed = if objects.is_empty() {
            "no objects, according to its own list".to_owned()
        } else {
            some_of(objects, ", ")
        };
        let explanation = format!("{deployer} had deployed {listed}; {}", inventory.explanation);
        return Some(Summary {
            action: inventory.action(),
            object_count: inventory.entries.len() + objects.len(),
            explanation,
        });
    }
    if is_used || !inventory.is_unfinished() {
        let object_count = inventory.retained().count();
        let explanation =
            some_of(inventory.retained().map(|it| format!("{} was kept, since {}", it.key, it.retained)), "; ");
        let is_listed = object_count > 0 && !(is_used && inventory.intent.is_some());
        return is_listed.then_some(Summary { action: None, object_count, explanation });
    }
    let deferred = inventory.entries.iter().filter(|entry| !entry.deferred.is_empty());
    let explanation = match (&inventory.intent, inventory.explanation.as_str()) {
        _ if !inventory.holds_application() => {
            some_of(deferred.map(|it| format!("{} waits: {}", it.key, it.deferred)), "; ")
        }
        (None, "") => "the objects stay until you run `unmoor leftovers sweep` or `unmoor leftovers forget`, or \
                       create an Application with the same name"
            .to_owned(),
        (Some(intent), "") => format!("{}; Unmoor continues when the cluster answers", intent.cause),
        (_, explanation) => explanation.to_owned(),
    };
    Some(Summary { action: inventory.action(), object_count: inventory.entries.len(), explanation })
}

/// The pruner's next step for a leftover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeftoverStep {
    /// Do nothing for now.
    Nothing,
    /// Delete the Inventory, which is empty.
    Discard,
    /// Delete the Inventory because its cluster is not expected back, and report which objects it listed.
    Expire,
    /// Start the retention period, because the cluster is no longer registered.
    StartExpiry,
    /// Cancel the retention period, because the cluster is registered again.
    StopExpiry,
    /// Carry out the Inventory's intent, or rebuild the Inventory if it is incomplete.
    Work,
}

/// Chooses the next step for a leftover. `cluster` is the result of looking up its cluster's identity.
pub fn next_step(inventory: &InventorySpec, cluster: &Lookup, retention: Duration, now: Timestamp) -> LeftoverStep {
    let has_expired = |since: Timestamp| since.checked_add(retention).is_ok_and(|end| now >= end);
    match (cluster, &inventory.unregistered_since) {
        _ if inventory.is_empty() => LeftoverStep::Discard,
        (Lookup::NotFound, _) if inventory.ephemeral => LeftoverStep::Expire,
        (Lookup::NotFound, None) => LeftoverStep::StartExpiry,
        (Lookup::NotFound, Some(since)) if has_expired(since.0) => LeftoverStep::Expire,
        (Lookup::Found(_), Some(_)) => LeftoverStep::StopExpiry,
        _ if !inventory.is_unfinished() => LeftoverStep::Nothing,
        _ if cluster.answers() && (inventory.intent.is_some() || inventory.incomplete) => LeftoverStep::Work,
        _ => LeftoverStep::Nothing,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use crate::{cluster::lookup::Registration, fixtures::*};

    #[test]
    fn only_a_cluster_known_to_be_unregistered_lets_a_leftover_expire() {
        let held = inventory([entry(&config_map("a"))]);
        let mut with_intent = held.clone();
        with_intent.set_intent(DeletionAction::Teardown, "test", at(0));
        let aging = InventorySpec { unregistered_since: Some(Time(at(0))), ..held.clone() };
        let ephemeral = InventorySpec { ephemeral: true, ..held.clone() };
        let found = Lookup::Found(Registration { identity: Some("edge-id".into()), ..Default::default() });
        let unknown = Lookup::Unknown(Reason::ServiceUnavailable.because("down"));
        for (inventory, cluster, now, expected) in [
            (&inventory([]), &unknown, 0, LeftoverStep::Discard),
            (&held, &found, 0, LeftoverStep::Nothing),
            (&with_intent, &found, 0, LeftoverStep::Work),
            (&with_intent, &unknown, 0, LeftoverStep::Nothing),
            (&held, &Lookup::NotFound, 0, LeftoverStep::StartExpiry),
            (&aging, &Lookup::NotFound, 99, LeftoverStep::Nothing),
            (&aging, &Lookup::NotFound, 100, LeftoverStep::Expire),
            (&aging, &unknown, 100, LeftoverStep::Nothing),
            (&aging, &found, 100, LeftoverStep::StopExpiry),
            (&ephemeral, &Lookup::NotFound, 0, LeftoverStep::Expire),
            (&ephemeral, &unknown, 0, LeftoverStep::Nothing),
        ] {
            assert_eq!(
                next_step(inventory, cluster, Duration::from_secs(100), at(now)),
                expected,
                "{inventory:?} {cluster:?}"
            );
        }
    }
}
