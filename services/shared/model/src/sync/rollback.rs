//! Decides whether a rollback is allowed, and when `syncPolicy.automated.rollback` starts one.
//!
//! An automatic rollback is a sync with a request that Unmoor makes itself. The request names the inputs that failed,
//! and stays in the Inventory as the last operation. So the failed inputs are not synced again, even after a restart.

use crate::{
    Problem, Reason,
    api::{Application, ApplicationStatus, HealthState, InventorySpec, Progress, Reverted, SyncRequest},
};

impl Application {
    /// Fails if automated sync would undo a rollback that a user asks for.
    pub fn allow_rollback(&self) -> Result<(), Problem> {
        if self.spec.sync_policy.automation().is_none() || self.pin().is_some() {
            return Ok(());
        }
        Err(Reason::Refused.because(format!(
            "automated sync would undo a rollback at once; to go back and stay there, run `{} --pin`, or else revert \
             the commit in Git",
            self.command("rollback")
        )))
    }
}

impl InventorySpec {
    /// Returns the request for the automatic rollback that is due or under way. `inputs` is the digest of what Git has
    /// now, because a newer commit is synced in place of a rollback.
    pub fn automatic_rollback(
        &self,
        application: &Application,
        status: &ApplicationStatus,
        inputs: &str,
    ) -> Option<SyncRequest> {
        let (policy, last) = (&application.spec.sync_policy, self.operation.as_ref()?);
        policy.automation().filter(|automated| automated.rollback && application.pin().is_none())?;
        if let Some(request) = last.request.as_deref().filter(|request| request.rollback.is_some()) {
            let is_unfinished = !matches!(last.progress, Progress::Succeeded | Progress::Failed);
            return (is_unfinished && request.reverts.as_ref()?.inputs == inputs).then(|| request.clone());
        }

        let running = status.running.as_ref()?;
        let ends_degraded =
            running.sync == last.number && !running.has_been_healthy() && status.health.status == HealthState::Degraded;
        let message = match last.progress {
            _ if last.inputs != inputs || last.is_partial() => return None,
            // The default retries never end, so only the retries that the spec asks for come before a rollback.
            Progress::Retrying if policy.retry.is_some() => return None,
            Progress::Retrying | Progress::Failed => last.failure.as_ref()?.message.clone(),
            Progress::Succeeded if ends_degraded => status.health.message.clone(),
            Progress::Succeeded | Progress::Running | Progress::Failing => return None,
        };
        let healthy = running.last_healthy_sync.filter(|number| self.history.iter().any(|it| it.number == *number))?;
        Some(SyncRequest {
            id: format!("rollback-of-{}", last.number),
            prune: policy.prunes(),
            rollback: Some(healthy),
            reverts: Some(Reverted { revision: last.revision.clone(), inputs: inputs.to_owned(), message }),
            ..SyncRequest::default()
        })
    }

    /// Fails if the last sync was an automatic rollback of these inputs.
    pub fn check_not_reverted(&self, application: &Application, inputs: &str) -> Result<(), Problem> {
        let Some(last) = &self.operation else { return Ok(()) };
        let reverted = last.request.as_ref().and_then(|request| request.reverts.as_ref());
        let Some(Reverted { revision, message, .. }) = reverted.filter(|it| it.inputs == inputs) else { return Ok(()) };
        let outcome = match &last.failure {
            Some(failure) => format!("The rollback to revision {} has failed too: {}", last.revision, failure.message),
            None if last.progress == Progress::Succeeded => format!("Unmoor went back to revision {}", last.revision),
            None => format!("Unmoor is going back to revision {}", last.revision),
        };
        Err(Reason::RolledBack.because(format!(
            "revision {revision} has failed: {message}. {outcome}. It waits for a commit that changes the Application; \
             to try the same one again, run `{}`",
            application.command("sync")
        )))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        ObjectKey,
        api::{Deployed, Failure, Operation},
        fixtures::*,
    };

    /// Sync 1 was healthy, and sync 2, of the inputs `bad`, has reached `progress`.
    fn after(progress: Progress) -> InventorySpec {
        let failure = (progress != Progress::Succeeded).then(Failure::default);
        let operation = Operation { number: 2, inputs: "bad".into(), progress, failure, ..Operation::default() };
        let history = vec![Deployed { number: 1, ..Deployed::default() }];
        InventorySpec { operation: Some(operation), history, ..inventory([]) }
    }

    fn rollback(inventory: &InventorySpec, retry: Value, status: Value, inputs: &str) -> Option<SyncRequest> {
        let shop = application("shop", json!({"syncPolicy": {"automated": {"rollback": true}, "retry": retry}}));
        inventory.automatic_rollback(&shop, &synced_at("shop", "r1", status).status.unwrap(), inputs)
    }

    #[test]
    fn a_sync_is_rolled_back_when_it_fails_or_never_becomes_healthy() {
        let degraded = |last_healthy: u32| json!({"health": {"status": "Degraded"}, "running": {"sync": 2, "lastHealthySync": last_healthy}});
        for (progress, retry, status, inputs, expected) in [
            (Progress::Retrying, json!(null), json!({}), "bad", Some(1)),
            (Progress::Retrying, json!({"limit": 3}), json!({}), "bad", None),
            (Progress::Failed, json!({"limit": 3}), json!({}), "bad", Some(1)),
            (Progress::Failed, json!(null), json!({}), "fixed", None),
            (Progress::Failed, json!(null), json!({"running": {"lastHealthySync": null}}), "bad", None),
            (Progress::Running, json!(null), json!({}), "bad", None),
            (Progress::Succeeded, json!(null), degraded(1), "bad", Some(1)),
            (Progress::Succeeded, json!(null), degraded(2), "bad", None),
        ] {
            let found = rollback(&after(progress), retry.clone(), status.clone(), inputs).and_then(|it| it.rollback);
            assert_eq!(found, expected, "{progress:?} {retry} {status} {inputs}");
        }
    }

    #[test]
    fn a_rollback_continues_until_it_ends_or_git_changes_and_then_holds_the_failed_inputs_back() {
        let request = rollback(&after(Progress::Failed), json!(null), json!({}), "bad");
        let during = |progress| {
            let operation =
                Operation { number: 3, progress, request: request.clone().map(Box::new), ..Operation::default() };
            InventorySpec { operation: Some(operation), ..after(progress) }
        };
        let next = |progress, inputs| rollback(&during(progress), json!(null), json!({}), inputs);
        assert_eq!(next(Progress::Running, "bad"), request);
        assert_eq!([next(Progress::Running, "fixed"), next(Progress::Failed, "bad")], [None, None]);

        let check = |inputs| during(Progress::Succeeded).check_not_reverted(&application("shop", json!({})), inputs);
        assert_eq!((check("bad").unwrap_err().reason, check("fixed")), (Reason::RolledBack, Ok(())));
    }

    #[test]
    fn an_automatic_rollback_prunes_nothing_that_may_hold_data() {
        let request = rollback(&after(Progress::Failed), json!(null), json!({}), "bad").unwrap();
        let may_prune = |group, kind| request.may_prune(&ObjectKey::new(group, kind, "shop", "a"));
        assert!(may_prune("", "ConfigMap"));
        for (group, kind) in [("", "PersistentVolumeClaim"), ("", "Namespace"), ("unmoor.dev", "Application")] {
            assert!(!may_prune(group, kind), "{kind}");
        }
    }
}
