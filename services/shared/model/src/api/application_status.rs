//! The status of an Application.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ClusterRef, Health, Milestones, Progress, SyncRequest, is_default};

/// The state of the Application, as Unmoor last observed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationStatus {
    /// The `metadata.generation` of the spec that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// The last value of the annotation `unmoor.dev/refresh` that Unmoor acted on.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_refresh: Option<String>,
    /// The cluster that the Application currently uses.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<ClusterRef>,
    /// Whether the cluster matches Git, and at which revision.
    #[serde(default)]
    pub sync: SyncStatus,
    #[serde(default, skip_serializing_if = "is_default")]
    pub running: Option<super::Running>,
    /// The worst health among the Application's objects.
    #[serde(default)]
    pub health: Health,
    #[serde(skip_serializing_if = "is_default")]
    pub last_request: Option<SyncResult>,
    /// The sync that is running or has failed. Absent if there is no such sync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub operation: Option<Box<OperationStatus>>,
    /// What the teardown is waiting for. Set only while the Application is terminating.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocked_by: String,
    #[serde(flatten)]
    pub milestones: Milestones,
    /// The conditions `Ready`, `Reconciling`, `Stalled` and `Warning`. `Ready` is true when the Application is Synced
    /// and Healthy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

impl ApplicationStatus {
    /// Whether the sync for this request is under way.
    pub fn awaits(&self, request: &SyncRequest) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.request == request.id)
    }

    /// Whether this status says only that the Application is still Synced, at another revision than in `before`.
    pub fn only_moves_revision(&self, before: &Self) -> bool {
        let (old, new) = (&before.sync.revision, &self.sync.revision);
        if self.sync.status != SyncState::Synced || old == new {
            return false;
        }
        let mut moved_back = Self { milestones: before.milestones.clone(), ..self.clone() };
        moved_back.sync.revision.clone_from(old);
        if let Some(running) = &mut moved_back.running {
            running.note_synced(old);
        }
        for condition in &mut moved_back.conditions {
            condition.message = condition.message.replace(new, old);
        }
        moved_back == *before
    }
}

/// The result of the last comparison of the cluster with Git.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncStatus {
    /// Whether the cluster matches Git. `Unknown` means that Unmoor could not compare them.
    #[serde(default)]
    pub status: SyncState,
    /// The commit or chart version that the cluster was last compared with. It may not be applied yet. With several
    /// sources, this lists the revision of each source, separated by commas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: String,
}

/// Whether the cluster matches Git.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::VariantArray,
)]
pub enum SyncState {
    #[default]
    Unknown,
    Synced,
    OutOfSync,
}

/// A summary of a sync that is running or has failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationStatus {
    /// The state of the sync. `Failing` means that it has failed and its SyncFail hooks are running. `Retrying` means
    /// that it has failed and will be tried again.
    pub phase: Progress,
    /// The commit or chart version that the sync applies.
    pub revision: String,
    /// The ID of the request that this sync carries out. Absent for an automated sync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: String,
}

/// The result of the last sync that a user requested, for example with `unmoor app sync`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncResult {
    /// The ID of the request.
    pub id: String,
    /// True if the sync applied everything.
    pub succeeded: bool,
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn status(revision: &str, change: impl FnOnce(&mut Value)) -> ApplicationStatus {
        let ready = json!({
            "type": "Ready", "status": "True", "reason": "Synced", "message": format!("synced at {revision}"),
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let running =
            json!({"revision": "aaa", "equivalentRevision": (revision != "aaa").then_some(revision), "sync": 1});
        let mut status =
            json!({"sync": {"status": "Synced", "revision": revision}, "running": running, "conditions": [ready]});
        change(&mut status);
        serde_json::from_value(status).unwrap()
    }

    #[test]
    fn a_commit_that_changes_no_object_only_moves_the_revision() {
        let [first, second, third] = ["aaa", "bbb", "ccc"].map(|revision| status(revision, |_| {}));
        assert!(second.only_moves_revision(&first) && third.only_moves_revision(&second));
        assert!(!second.only_moves_revision(&second));
    }

    #[test]
    fn a_sync_an_answered_request_or_another_state_is_more_than_a_new_revision() {
        let changes: [fn(&mut Value); 5] = [
            |status| status["running"] = json!({"revision": "bbb", "sync": 2}),
            |status| status["observedRefresh"] = json!("now"),
            |status| status["observedGeneration"] = json!(2),
            |status| status["sync"]["status"] = json!("OutOfSync"),
            |status| status["health"] = json!({"status": "Degraded"}),
        ];
        for change in changes {
            assert!(!status("bbb", change).only_moves_revision(&status("aaa", |_| {})));
        }
    }
}
