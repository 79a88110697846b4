//! Judges the health of Pods, and of the workloads that run them.

use serde_json::Value;

use super::{Health, HealthState::*, condition_message, healthy, unobserved};
use crate::base::json::{condition, items, text};

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

fn replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn is_unobserved(object: &Value) -> bool {
    object["metadata"]["generation"].as_i64() > Some(count(object, "observedGeneration"))
}

/// Returns Progressing until every goal is reached. A goal is a field of the status, the count that it must reach, and
/// the words for the message.
fn rollout(object: &Value, goals: &[(&str, i64, &str)]) -> Health {
    match goals.iter().find(|(field, wanted, _)| count(object, field) < *wanted) {
        _ if is_unobserved(object) => unobserved(),
        Some((field, wanted, what)) => {
            Progressing.because(format!("{} of {wanted} Pods are {what}", count(object, field)))
        }
        None => healthy(),
    }
}

pub(super) fn deployment(object: &Value) -> Health {
    let is_late = condition(object, "Progressing").is_some_and(|it| it["reason"] == "ProgressDeadlineExceeded");
    let updated = count(object, "updatedReplicas");
    let goals = [
        ("updatedReplicas", replicas(object).max(count(object, "replicas")), "up to date"),
        ("availableReplicas", updated, "available"),
    ];
    match object["spec"]["paused"] == true {
        true => Suspended.because("it is paused"),
        false if is_late && !is_unobserved(object) => Degraded.because("its rollout has passed its progress deadline"),
        false => rollout(object, &goals),
    }
}

pub(super) fn stateful_set(object: &Value) -> Health {
    let (strategy, status) = (&object["spec"]["updateStrategy"], &object["status"]);
    let partition = strategy["rollingUpdate"]["partition"].as_i64();
    let to_update = match partition {
        _ if strategy["type"] == "OnDelete" => 0,
        Some(partition) => replicas(object).saturating_sub(partition),
        None if status["updateRevision"] == status["currentRevision"] => 0,
        None => replicas(object),
    };
    rollout(object, &[("readyReplicas", replicas(object), "ready"), ("updatedReplicas", to_update, "up to date")])
}

pub(super) fn daemon_set(object: &Value) -> Health {
    let wanted = count(object, "desiredNumberScheduled");
    let to_update = if object["spec"]["updateStrategy"]["type"] == "OnDelete" { 0 } else { wanted };
    rollout(object, &[("updatedNumberScheduled", to_update, "up to date"), ("numberAvailable", wanted, "available")])
}

pub(super) fn replica_set(object: &Value) -> Health {
    match condition_message(object, "ReplicaFailure", "True") {
        Some(why) if !is_unobserved(object) => Degraded.because(why),
        _ => rollout(object, &[("availableReplicas", replicas(object), "available")]),
    }
}

pub(super) fn job(object: &Value) -> Health {
    match ["Failed", "Complete", "Suspended"].map(|kind| condition_message(object, kind, "True")) {
        [Some(why), ..] => Degraded.because(why),
        [_, Some(_), _] => healthy(),
        [_, _, Some(why)] => Suspended.because(why),
        _ => Progressing.because("it has not finished"),
    }
}

pub(super) fn pod(object: &Value) -> Health {
    let status = &object["status"];
    let containers = || items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
    // A Pod that runs to completion may fail and recover on the way, so only its final phase can make it Degraded.
    let is_lasting = object["spec"]["restartPolicy"] == "Always";
    let is_failure =
        |reason: &&str| reason.starts_with("Err") || reason.ends_with("Error") || reason.ends_with("BackOff");
    let failure = containers().map(|it| text(&it["state"]["waiting"]["reason"])).find(is_failure);
    match (text(&status["phase"]), failure.filter(|_| is_lasting)) {
        (_, Some(failure)) => Degraded.because(failure),
        ("Succeeded", _) => healthy(),
        ("Failed", _) => Degraded.because(status["message"].as_str().unwrap_or("it has failed")),
        ("Running", _) if !is_lasting => Progressing.because("it has not finished"),
        ("Running", _) if condition_message(object, "Ready", "True").is_some() => healthy(),
        ("Running", _) if containers().any(|it| it["lastState"]["terminated"].is_object()) => {
            Degraded.because("it has restarted, and is not ready")
        }
        ("Running", _) => Progressing.because("it is not ready"),
        ("Pending" | "", _) => Progressing.because("it has not started"),
        _ => Unknown.because("its node does not report its state"),
    }
}
