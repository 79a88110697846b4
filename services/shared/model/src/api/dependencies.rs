//! Implements `dependsOn`. An Application is applied after its dependencies, and torn down before them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    AppRef, Problem, Reason,
    api::{Application, Source, Stored, SyncState},
};

/// The shortest path from `from` to `to` along `edges`, without `from` itself.
fn path(from: &AppRef, to: &AppRef, edges: impl Fn(&AppRef) -> Vec<AppRef>) -> Option<Vec<AppRef>> {
    let mut seen = BTreeSet::new();
    let mut frontier = VecDeque::from([(from.clone(), Vec::new())]);
    while let Some((at, way)) = frontier.pop_front() {
        for next in edges(&at).into_iter().filter(|next| seen.insert(next.clone())) {
            let way = [way.as_slice(), std::slice::from_ref(&next)].concat();
            if next == *to {
                return Some(way);
            }
            frontier.push_back((next, way));
        }
    }
    None
}

/// Fails if the Application `own` depends on itself, directly or through other Applications.
pub fn check_cycle<A: AsRef<Application>>(own: &AppRef, find: impl Fn(&AppRef) -> Option<A>) -> Result<(), Problem> {
    let edges = |at: &AppRef| find(at).map(|found| found.as_ref().dependencies()).unwrap_or_default();
    let Some(cycle) = path(own, own, edges) else { return Ok(()) };
    Err(Reason::DependencyCycle
        .because(format!("dependsOn forms a cycle: {own} → {}", crate::base::text::some_of(cycle, " → "))))
}

/// Fails unless every dependency of `application` is Synced and Healthy. A dependency that follows the same revision of
/// the same repository must also be at `commit`, because one commit often changes both Applications.
pub fn check<A: AsRef<Application>>(
    application: &Application,
    commit: &str,
    find: impl Fn(&AppRef) -> Option<A>,
) -> Result<(), Problem> {
    check_cycle(&application.reference(), &find)?;
    let is_behind = |other: &Application| {
        !commit.is_empty()
            && application.spec.revisions(commit).any(|(own, commit)| {
                let moves_along = |it: &Source| it.shares_repository_with(own) && it.revision() == own.revision();
                other.compared().any(|(source, compared)| moves_along(source) && compared != commit)
            })
    };
    for name in application.dependencies() {
        let found = find(&name);
        let state = match found.as_ref().map(AsRef::as_ref) {
            None => "does not exist",
            Some(other) if other.is_terminating() => "is being deleted",
            Some(other) if other.is_dependable() && is_behind(other) => "is not at this commit yet",
            Some(other) if other.is_dependable() => continue,
            Some(other) if other.current_status().is_some_and(|status| status.operation.is_some()) => {
                "has not finished its sync"
            }
            Some(other) if other.current_status().is_some_and(|status| status.sync.status == SyncState::Synced) => {
                "is not Healthy"
            }
            Some(_) => "is not Synced",
        };
        return Err(Reason::DependencyNotReady.because(format!("it depends on Application {name}, which {state}")));
    }
    Ok(())
}

/// Returns the Applications whose teardown must finish before the teardown of `application` begins.
///
/// `ending` maps each Application that is being torn down to its dependencies. A dependency inside a cycle is ignored,
/// because otherwise no teardown in the cycle would ever begin.
pub fn torn_down_before(application: &AppRef, ending: &BTreeMap<AppRef, Vec<AppRef>>) -> Vec<AppRef> {
    let edges = |at: &AppRef| ending.get(at).cloned().unwrap_or_default();
    (ending.iter())
        .filter(|(other, depends_on)| depends_on.contains(application) && path(application, other, edges).is_none())
        .map(|(other, _)| other.clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::*;

    #[test]
    fn a_cycle_is_named_and_a_missing_dependency_waits() {
        let needs = |name, other| Box::new(application(name, json!({"dependsOn": [{"name": other}]})));
        let all = [needs("a", "b"), needs("b", "a"), needs("c", "a"), needs("d", "nobody")];
        let outcome =
            |index: usize| check(&all[index], "abc", |name| all.iter().find(|it| it.reference() == *name)).unwrap_err();
        assert_eq!(outcome(0).message, "dependsOn forms a cycle: ops/a → ops/b → ops/a");
        assert_eq!(outcome(2).message, "it depends on Application ops/a, which is not Synced");
        assert_eq!(outcome(3).message, "it depends on Application ops/nobody, which does not exist");
    }

    #[test]
    fn only_edges_outside_a_cycle_order_teardowns() {
        let edges = [("a", "b"), ("b", "a"), ("web", "a"), ("self", "self")];
        let ending = edges.map(|(from, to)| (app(from), vec![app(to)])).into();
        assert_eq!(torn_down_before(&app("a"), &ending), [app("web")]);
        for name in ["b", "web", "self"] {
            assert_eq!(torn_down_before(&app(name), &ending), []);
        }
    }
}
