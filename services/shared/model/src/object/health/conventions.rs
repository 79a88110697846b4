//! Judges a custom resource that has no rule of its own, by the conventions that most operators follow.
//!
//! Conditions are the strongest evidence. Without them, fields such as `status.phase` count, and last the conditions
//! and phases of the resource's parts. A resource that reports nothing is healthy, because many kinds never have a
//! status, and a wave must not wait for those forever.

use serde_json::Value;

use super::{condition_message, healthy, message_of, status_of, unobserved};
use crate::{
    api::{
        Health,
        HealthState::{self, *},
    },
    base::json::{condition, items, text},
};

/// The conditions that say whether the whole resource works. If one is false, its reason says how bad that is.
const SUMMARIES: [&str; 10] = [
    "Ready",
    "Available",
    "Healthy",
    "Synced",
    "Reconciled",
    "Deployed",
    "Installed",
    "Programmed",
    "Complete",
    "Completed",
];
/// The conditions that give a controller's verdict. If one is false, waiting does not help.
const VERDICTS: [&str; 6] = ["Accepted", "Admitted", "Compliant", "ResolvedRefs", "Succeeded", "Valid"];

const FAILURE_WORDS: [&str; 21] = [
    "aborted",
    "degraded",
    "denied",
    "err",
    "error",
    "errored",
    "errors",
    "exceeded",
    "failed",
    "failing",
    "failure",
    "forbidden",
    "invalid",
    "noncompliant",
    "red",
    "rejected",
    "terminal",
    "timeout",
    "unhealthy",
    "unreachable",
    "unrecoverable",
];
const PROGRESS_WORDS: [&str; 16] = [
    "building",
    "creating",
    "deploying",
    "initializing",
    "installing",
    "pending",
    "progress",
    "progressing",
    "provisioning",
    "reconciling",
    "restoring",
    "starting",
    "submitted",
    "updating",
    "upgrading",
    "waiting",
];
const PAUSE_WORDS: [&str; 2] = ["paused", "suspended"];

/// The last word of a field's name says that the field holds a state, as in `phase` or `jobStatus`.
const STATE_FIELDS: [&str; 5] = ["compliant", "health", "phase", "state", "status"];
/// These words in a field's name say that the field describes the past or a goal, and not the present.
const NOT_THE_PRESENT: [&str; 6] = ["desired", "history", "last", "previous", "recent", "target"];
/// How many levels below `status` the parts of a resource are looked for.
const MAX_DEPTH: usize = 3;

/// Splits `ReconcileError`, `SUBMISSION_FAILED` or `in-progress` into lowercase words.
fn words(name: &str) -> Vec<String> {
    heck::AsSnakeCase(name).to_string().replace("non_", "non").split('_').map(str::to_owned).collect()
}

/// The state that a reason or a phase names, if it names one.
fn state_named_by(name: &str) -> Option<HealthState> {
    let words = words(name);
    let affirmed = words.iter().take_while(|word| !["no", "not", "without"].contains(&word.as_str()));
    let has = |wanted: &[&str]| affirmed.clone().any(|word| wanted.contains(&word.as_str()));
    match () {
        () if has(&FAILURE_WORDS) => Some(Degraded),
        () if has(&PAUSE_WORDS) => Some(Suspended),
        () if has(&PROGRESS_WORDS) => Some(Progressing),
        () => None,
    }
}

/// Whether a status or a condition was written for an earlier generation of the object.
pub(super) fn is_outdated(part: &Value, object: &Value) -> bool {
    let generations = part["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(observed, latest)| observed != latest)
}

/// What the conventions of kstatus say, apart from the Ready condition.
fn by_progress(object: &Value) -> Option<Health> {
    // Some controllers set `observedGeneration` only on the condition.
    if [Some(&object["status"]), condition(object, "Ready")].into_iter().flatten().any(|part| is_outdated(part, object))
    {
        return Some(unobserved());
    }
    let stalled = condition_message(object, "Stalled", "True").map(|why| Degraded.because(why));
    stalled.or_else(|| condition_message(object, "Reconciling", "True").map(|why| Progressing.because(why)))
}

/// Judges an object strictly by kstatus, in which only `Stalled` means failure.
pub(super) fn by_kstatus(object: &Value) -> Health {
    let not_ready = condition_message(object, "Ready", "False").or(condition_message(object, "Ready", "Unknown"));
    by_progress(object).or(not_ready.map(|why| Progressing.because(why))).unwrap_or_else(healthy)
}

pub(super) fn by_convention(object: &Value) -> Health {
    let status = &object["status"];
    match by_progress(object) {
        // A suspended controller does not look at the latest generation.
        Some(health) if health.status == Progressing && object["spec"]["suspend"] == true => {
            return Suspended.because("it is suspended");
        }
        Some(health) => return health,
        // Such a volume becomes ready only when a Pod uses it, and that Pod may be in a later wave.
        None if status["phase"] == "WaitForFirstConsumer" => return healthy(),
        None => {}
    }
    // A workload that is scaled to zero never becomes available.
    let is_moot = |condition: &Value| condition["type"] == "Available" && object["spec"]["replicas"] == 0;
    let conditions =
        items(&status["conditions"]).filter(|condition| !is_outdated(condition, object) && !is_moot(condition));
    if condition_message(object, "Ready", "True").is_some() {
        // A resource that works may still fail to take its latest spec, or run with a part missing.
        let overrides =
            conditions.filter(|condition| ["Degraded", "Healthy", "Synced"].contains(&text(&condition["type"])));
        return worst(overrides.filter_map(by_condition)).unwrap_or_else(healthy);
    }
    let own = worst(conditions.filter_map(by_condition).chain(by_fields(status)));
    own.or_else(|| has_no_verdict(status).then(|| failed_part(status, MAX_DEPTH)).flatten()).unwrap_or_else(healthy)
}

/// Whether the status leaves open if the resource works. Only then does a failure of one part count.
fn has_no_verdict(status: &Value) -> bool {
    let is_summary = |condition: &Value| SUMMARIES.contains(&text(&condition["type"])) && condition["status"] == "True";
    !status["phase"].is_string() && !items(&status["conditions"]).any(is_summary)
}

/// The worst of several findings. A pause explains why a resource is not ready, so it counts more than progress.
fn worst(findings: impl Iterator<Item = Health>) -> Option<Health> {
    findings.min_by_key(|health| [Degraded, Suspended, Progressing].iter().position(|state| *state == health.status))
}

/// What one condition says. `None` if it gives no cause for concern.
pub(super) fn by_condition(condition: &Value) -> Option<Health> {
    let (kind, named) = (text(&condition["type"]), state_named_by(text(&condition["reason"])));
    let has_failed = named == Some(Degraded) || condition["severity"] == "Error";
    let is_summary = SUMMARIES.contains(&kind) || kind.ends_with("Healthy");
    let state = match status_of(condition) {
        "True" if kind == "NotReady" => named.unwrap_or(Progressing),
        "True" if is_summary => named.filter(|state| *state == Degraded)?,
        "True" => state_named_by(kind).filter(|state| *state == Degraded && !words(kind).contains(&"on".into()))?,
        "False" if VERDICTS.contains(&kind) => named.unwrap_or(Degraded),
        "False" if has_failed && (is_summary || kind == "Progressing") => Degraded,
        "False" if is_summary && !kind.starts_with("Complete") => named.unwrap_or(Progressing),
        "Unknown" if ["Ready", "Available", "Succeeded"].contains(&kind) => Progressing,
        _ => return None,
    };
    Some(state.because(message_of(condition)))
}

/// What the fields such as `phase` and `state` say, and whether the status holds an error.
fn by_fields(status: &Value) -> impl Iterator<Item = Health> {
    let explanation = ["message", "reason", "error"].iter().map(|name| text(&status[name])).find(|why| !why.is_empty());
    present_fields(status).filter_map(move |(name, value)| {
        let value = if name == "error" { value.get("message").unwrap_or(value) } else { value };
        let value = value.as_str().filter(|value| !value.is_empty())?;
        if ["error", "errorMessage", "failureMessage", "failureReason"].contains(&name.as_str()) {
            return Some(Degraded.because(value));
        }
        let is_state = STATE_FIELDS.contains(&words(name).last()?.as_str());
        let state = is_state.then(|| state_of_phase(value))??;
        Some(state.because(explanation.map_or_else(|| format!("its {name} is {value}"), str::to_owned)))
    })
}

fn state_of_phase(phase: &str) -> Option<HealthState> {
    let words = words(phase);
    match (state_named_by(phase), words.first()?.as_str()) {
        // A longer text is a message, in which a word such as "error" may mean anything.
        _ if words.len() > 4 => None,
        (Some(Degraded), _) | (_, "warning") => Some(Degraded),
        _ if words == ["not", "ready"] || words == ["unavailable"] => Some(Progressing),
        // A resource in a phase such as `UpgradePending` works, and may stay in that phase until a user acts.
        (Some(Progressing), first) if first == "in" || PROGRESS_WORDS.contains(&first) => Some(Progressing),
        _ => None,
    }
}

fn present_fields(part: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let is_present = |name: &str| !words(name).iter().any(|word| NOT_THE_PRESENT.contains(&word.as_str()));
    part.as_object().into_iter().flatten().filter(move |(name, _)| *name != "conditions" && is_present(name))
}

/// Finds a failure in the parts of a status, such as the entry for one node or for one parent.
///
/// It does not look below the items of a list. Deeper details, such as the health of a listed child, often report a
/// failure while the resource itself works.
fn failed_part(status: &Value, depth: usize) -> Option<Health> {
    let failure_of = |part: &Value| {
        let mut findings = items(&part["conditions"]).filter_map(by_condition).chain(by_fields(part));
        findings.find(|health| health.status == Degraded)
    };
    present_fields(status).filter(|_| depth > 0).find_map(|(_, part)| match part {
        Value::Array(parts) => parts.iter().find_map(failure_of),
        part => failure_of(part).or_else(|| failed_part(part, depth - 1)),
    })
}
