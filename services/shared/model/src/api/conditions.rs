//! Builds the conditions Ready, Reconciling and Stalled in the form that kstatus reads, and the condition Warning.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::{
    Problem,
    base::text::{clipped, some_of},
};

const READY: &str = "Ready";
const WARNING: &str = "Warning";
const MAX_MESSAGE_BYTES: usize = 4096;

/// Builds the conditions of a resource. `state` is the reason and message of a ready resource, or else its problem. If
/// nothing has changed, the result equals `before`, so that the caller need not write the status.
pub fn conditions(
    before: &[Condition],
    state: Result<(&str, &str), &Problem>,
    generation: Option<i64>,
    now: Timestamp,
) -> Vec<Condition> {
    let (reason, message) = state.unwrap_or_else(|problem| (problem.reason.as_str(), &problem.message));
    let condition = |kind: &str, status: &str| {
        let unchanged = before.iter().find(|it| it.type_ == kind && it.status == status);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: clipped(message, MAX_MESSAGE_BYTES),
            observed_generation: generation,
            last_transition_time: unchanged.map_or(Time(now), |it| it.last_transition_time.clone()),
        }
    };
    match state {
        Ok(_) => vec![condition(READY, "True")],
        Err(problem) if problem.reason.needs_user_action() => {
            vec![condition(READY, "False"), condition("Stalled", "True")]
        }
        Err(_) => vec![condition(READY, "False"), condition("Reconciling", "True")],
    }
}

/// Finds the condition Ready.
pub fn ready(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == READY)
}

/// Adds the condition Warning to `conditions`, unless `warnings` is empty. If `before` has that condition too, its
/// transition time is kept.
pub fn add_warnings(conditions: &mut Vec<Condition>, before: &[Condition], warnings: &[String], now: Timestamp) {
    if warnings.is_empty() {
        return;
    }
    let earlier = before.iter().find(|condition| condition.type_ == WARNING);
    conditions.push(Condition {
        type_: WARNING.to_owned(),
        status: "True".to_owned(),
        reason: "NeedsReview".to_owned(),
        message: clipped(&some_of(warnings, "; "), MAX_MESSAGE_BYTES),
        observed_generation: conditions.first().and_then(|ready| ready.observed_generation),
        last_transition_time: earlier.map_or(Time(now), |earlier| earlier.last_transition_time.clone()),
    });
}

/// The message of the condition Warning, or an empty string if there is no such condition.
pub fn warning(conditions: &[Condition]) -> String {
    let found = conditions.iter().find(|condition| condition.type_ == WARNING);
    found.map(|condition| condition.message.clone()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Reason, fixtures::at};

    #[test]
    fn an_unchanged_state_gives_unchanged_conditions() {
        let problem = Reason::InvalidSpec.because("wrong");
        let first = conditions(&[], Err(&problem), Some(1), at(0));
        assert_eq!(first.iter().map(|it| it.type_.as_str()).collect::<Vec<_>>(), ["Ready", "Stalled"]);
        assert_eq!(conditions(&first, Err(&problem), Some(1), at(9)), first);
        assert_eq!(conditions(&first, Ok(("Synced", "")), Some(1), at(9))[0].last_transition_time, Time(at(9)));
    }
}
