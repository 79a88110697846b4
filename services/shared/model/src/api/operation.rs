//! The records of syncs and hooks that an Inventory stores.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Source, SyncRequest, Time, is_default};
use crate::ObjectKey;

/// The phase in which a hook runs. Objects that are not hooks are applied in the phase `Sync`.
// Do not rename a phase. Its name is part of the digest of each run, which hook objects carry on the cluster.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
pub enum Phase {
    PreSync,
    #[default]
    Sync,
    PostSync,
    SyncFail,
    PreDelete,
    PostDelete,
}

/// When a hook's object is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CleanUp {
    BeforeHookCreation,
    HookSucceeded,
    HookFailed,
}

/// An object that is created again in one phase of each sync or teardown. That phase waits for the hook to finish.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    #[serde(flatten)]
    pub key: ObjectKey,
    /// True if `name` is only a prefix, and each run gets its own name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generates_name: bool,
    /// The API version of the hook's object, without the group.
    pub version: String,
    pub phase: Phase,
    /// The hook's wave within its phase. Lower waves run first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wave: i32,
    /// The hook's delete policies, which say when its object is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clean_up: Vec<CleanUp>,
    /// The hook's manifest, as JSON.
    pub manifest: String,
    /// True if the manifest was made from secret values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confidential: bool,
}

/// One wave within one phase of a sync or teardown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Wave {
    /// The phase that the wave belongs to.
    pub phase: Phase,
    /// The number of the wave within its phase.
    pub number: i32,
}

/// The state of a sync.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Progress {
    #[default]
    Running,
    /// The sync has failed, and its SyncFail hooks are running.
    Failing,
    /// The sync has failed, and is waiting to be tried again.
    Retrying,
    Failed,
    Succeeded,
}

/// The state of the latest sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    /// The number of this sync. Each new sync of the Inventory gets the next number.
    pub number: u32,
    /// When the sync began.
    pub since: Option<Time>,
    /// True if the previous sync had not succeeded. A sync of selected objects does not complete that unfinished work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interrupts: bool,
    /// The Application's `metadata.generation` when the sync began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: Option<i64>,
    /// The commit or chart version that the sync applies.
    pub revision: String,
    /// A digest of the files and options that were rendered.
    pub inputs: String,
    /// The user's request for this sync. Absent for an automated sync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<Box<SyncRequest>>,
    /// The state of the sync. `Failing` means that it has failed and its SyncFail hooks are running. `Retrying` means
    /// that it has failed and will be tried again.
    pub progress: Progress,
    /// How many times the sync has been retried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    /// The last wave that this attempt has finished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finished: Option<Wave>,
    /// The hooks that have ended in this attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Vec<HookResult>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
}

/// Why the latest attempt to sync failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// A fixed word for the type of failure, as in the reason of a condition.
    pub reason: String,
    /// A description of the failure.
    pub message: String,
    /// When the next attempt begins. Absent if there is no retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_at: Option<Time>,
}

/// A sync that has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deployed {
    /// The number of the sync. A rollback uses it to name the sync to go back to.
    pub number: u32,
    /// The commit or chart version of each source, separated by commas.
    pub revision: String,
    /// When the sync ended.
    pub at: Option<Time>,
    /// The Application's sources at the time of the sync, without credentials in their URLs.
    #[serde(default)]
    pub sources: Vec<Source>,
    /// If this sync was a rollback, the number of the sync that it went back to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_by: Option<StartedBy>,
    /// Why the sync failed. Absent if it succeeded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: String,
}

/// Who started a sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StartedBy {
    /// True if the sync policy started the sync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub automated: bool,
    /// The user who asked for the sync. Absent if the API has no authentication.
    #[serde(default, skip_serializing_if = "is_default")]
    pub user: String,
}

/// The result of a hook that has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookResult {
    #[serde(flatten)]
    pub key: ObjectKey,
    pub phase: Phase,
    /// True if the hook succeeded.
    pub succeeded: bool,
    /// True if the hook's delete policy says to delete its object when this attempt is over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_spent: bool,
}

impl Hook {
    /// The phase and wave in which the hook runs.
    pub fn in_wave(&self) -> Wave {
        Wave { phase: self.phase, number: self.wave }
    }
}

/// Formats a time for the digest that names a hook run. Never change this format: hook objects carry the name of their
/// run, so an upgrade would run every hook again.
pub(crate) fn stored_second(time: Option<&Time>) -> String {
    time.map_or("None".to_owned(), |time| format!("Some({})", time.0.as_second()))
}
