//! What an Inventory remembers of syncs and hooks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Source, SyncRequest, Time, is_default};
use crate::ObjectKey;

/// When a hook runs. Other objects are applied in the phase Sync.
// The names of the phases are part of each run's digest, which hooks carry on the cluster.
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

/// An object that is created anew for one phase of each sync or teardown, which then waits for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hook {
    #[serde(flatten)]
    pub key: ObjectKey,
    /// The name is only the beginning of each run's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generates_name: bool,
    pub version: String,
    pub phase: Phase,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wave: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub clean_up: Vec<CleanUp>,
    /// The manifest, as JSON.
    pub manifest: String,
}

/// A wave of a phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Wave {
    pub phase: Phase,
    pub number: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Progress {
    #[default]
    Running,
    /// It has failed, and its SyncFail hooks run.
    Failing,
    /// It has failed, and waits to be tried again.
    Retrying,
    Failed,
    Succeeded,
}

/// The latest sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    /// Counts the syncs of this Inventory.
    pub number: u32,
    pub since: Option<Time>,
    /// The sync before it had not succeeded. One of chosen objects does not make up for that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interrupts: bool,
    /// Of the Application, when it began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: Option<i64>,
    pub revision: String,
    /// A digest of the files and options that were rendered.
    pub inputs: String,
    /// Absent if automation began it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<SyncRequest>,
    pub progress: Progress,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub reason: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_at: Option<Time>,
}

/// A whole sync that succeeded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deployed {
    pub number: u32,
    pub revision: String,
    pub at: Option<Time>,
    /// As they were then, without credentials in their URLs.
    pub sources: Vec<Source>,
    /// The number of the sync that it went back to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookResult {
    #[serde(flatten)]
    pub key: ObjectKey,
    pub phase: Phase,
    pub succeeded: bool,
    /// Its delete policy asks for it to go when the attempt is over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_spent: bool,
}

impl Hook {
    pub fn in_wave(&self) -> Wave {
        Wave { phase: self.phase, number: self.wave }
    }
}

/// A hook's object carries the name of its run. If this text changed, an upgrade would run each hook again.
pub(crate) fn stored_second(time: Option<&Time>) -> String {
    time.map_or("None".to_owned(), |time| format!("Some({})", time.0.as_second()))
}
