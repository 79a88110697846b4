//! The one place that decides whether a sync may go ahead.
//!
//! Whatever can hold a sync back belongs here. The gate never holds up a teardown or the removal of a finalizer.

use crate::{
    AppRef, Problem, Reason,
    api::{Application, dependencies},
};

/// Whether an Application may be synced now.
#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    /// The sync policy alone decides.
    Open,
    /// A new sync must wait for this reason. Drift may still be repaired, at the revision that was last synced.
    Waiting(Problem),
    /// Nothing may be applied, repaired or pruned, for this reason.
    Closed(Problem),
}

impl Gate {
    /// The gate according to the Application's own spec. It also applies to a sync that has already begun.
    pub fn of(application: &Application) -> Self {
        if !application.spec.suspend {
            return Self::Open;
        }
        let name = application.reference();
        Self::Closed(
            Reason::Suspended
                .because(format!("Application {name} is suspended; to resume it, set spec.suspend to false")),
        )
    }

    /// The gate for a sync of `revision` that has not begun yet. `find` looks an Application up in the cache.
    pub fn for_new_sync<A: AsRef<Application>>(
        application: &Application,
        revision: &str,
        find: impl Fn(&AppRef) -> Option<A>,
    ) -> Self {
        match Self::of(application) {
            Self::Open => dependencies::check(application, revision, find).map_or_else(Self::Waiting, |()| Self::Open),
            closed => closed,
        }
    }

    pub fn is_open(&self) -> bool {
        *self == Self::Open
    }

    /// Fails with the reason why the gate is not open.
    pub fn check(&self) -> Result<(), Problem> {
        match self {
            Self::Open => Ok(()),
            Self::Waiting(problem) | Self::Closed(problem) => Err(problem.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::application;

    #[test]
    fn suspension_closes_the_gate_and_a_missing_dependency_makes_it_wait() {
        let needs_db = json!([{"name": "db"}]);
        for (spec, expected) in [
            (json!({}), "open"),
            (json!({"dependsOn": needs_db}), "waiting"),
            (json!({"suspend": true}), "closed"),
            (json!({"suspend": true, "dependsOn": needs_db}), "closed"),
        ] {
            let found = match Gate::for_new_sync(&application("shop", spec), "abc", |_| None::<Box<Application>>) {
                Gate::Open => "open",
                Gate::Waiting(_) => "waiting",
                Gate::Closed(_) => "closed",
            };
            assert_eq!(found, expected);
        }
    }
}
