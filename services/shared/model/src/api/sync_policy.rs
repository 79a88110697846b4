use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SyncRequest, UnknownFields, is_default};
use crate::{Problem, Reason};

/// When and how Unmoor applies changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncPolicy {
    #[serde(default, skip_serializing_if = "is_default")]
    pub automated: Option<Automated>,
    /// Argo CD's sync options, such as `CreateNamespace=true` or `Prune=confirm`. An option that has no effect gives the
    /// Application a warning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_options: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Option<Box<Retry>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub managed_namespace_metadata: Option<Box<NamespaceMetadata>>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// Labels and annotations for the destination namespace. They need the sync option `CreateNamespace=true`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceMetadata {
    /// The labels to set on the namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// The annotations to set on the namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

impl NamespaceMetadata {
    /// Refuses Unmoor's own keys, with which one Application could change the owner of another's namespace.
    fn validate(&self) -> Result<(), Problem> {
        let is_reserved = |key: &&String| key.starts_with("unmoor.dev/") && *key != "unmoor.dev/keep";
        self.labels.keys().chain(self.annotations.keys()).find(is_reserved).map_or(Ok(()), |key| {
            Err(Reason::InvalidSpec
                .because(format!("spec.syncPolicy.managedNamespaceMetadata: only Unmoor may set {key}; remove it")))
        })
    }
}

/// If set, Unmoor applies each new commit automatically. Without it, changes wait for `unmoor app sync`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Automated {
    /// Set this to false to turn automated sync off without removing its settings. The default is true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enabled: Option<bool>,
    /// If true, Unmoor deletes the objects that were removed from Git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prune: bool,
    /// If true, Unmoor at once repairs objects that someone changes or deletes on the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub self_heal: bool,
    /// If true, a prune does not wait for approval just because it deletes every object. It still waits if it is large,
    /// or may delete data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,
    /// If true, Unmoor goes back to the last healthy sync when a sync fails or ends Degraded. It then waits for a commit
    /// that changes the Application. Such a rollback prunes nothing that may hold data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: bool,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// How Unmoor retries a failed sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    /// The maximum number of retries. A negative number means that there is no limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub backoff: Backoff,
    /// If true, a retry of a sync that a user requested uses the newest commit. A retry of an automated sync always
    /// does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refresh: bool,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// How long Unmoor waits before each retry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backoff {
    /// The wait before the first retry, as a duration such as `30s` or as a number of seconds. The default is `5s`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub duration: Option<String>,
    /// The factor by which the wait grows after each retry. The default is 2.
    #[serde(default, skip_serializing_if = "is_default")]
    pub factor: Option<u32>,
    /// The longest wait between two retries. The default is `3m`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_duration: Option<String>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

impl Backoff {
    /// The wait before the retry with this number. The first retry has the number 0.
    pub fn pause(&self, retry: u32) -> Result<Duration, Problem> {
        let read = |field: &str, text: Option<&str>, default: u64| match text.map(|it| (it, it.parse())) {
            None => Ok(Duration::from_secs(default)),
            Some((_, Ok(seconds))) => Ok(Duration::from_secs(seconds)),
            Some((text, Err(_))) => humantime::parse_duration(text).map_err(|error| {
                Reason::InvalidSpec.because(format!("spec.syncPolicy.retry.backoff.{field}: {error}"))
            }),
        };
        let first = read("duration", self.duration.as_deref(), 5)?;
        let longest = read("maxDuration", self.max_duration.as_deref(), 180)?;
        Ok(first.saturating_mul(self.factor.unwrap_or(2).saturating_pow(retry)).min(longest))
    }
}

impl SyncPolicy {
    /// The settings for automated sync, or `None` if it is off.
    pub fn automation(&self) -> Option<&Automated> {
        self.automated.as_ref().filter(|automated| automated.enabled != Some(false))
    }

    /// Whether automated sync is on, and prunes.
    pub fn prunes(&self) -> bool {
        self.automation().is_some_and(|automated| automated.prune) && !self.forbids_pruning()
    }

    /// Whether a sync prunes although its request, if it has one, does not ask for that. A rollback that a user
    /// requests never does.
    pub fn prunes_during(&self, request: Option<&SyncRequest>) -> bool {
        self.prunes() && request.is_none_or(|request| request.rollback.is_none())
    }

    /// The wait between a failure and the retry with this number, or `None` if that retry is not made.
    ///
    /// By default, an automated sync without hooks is retried forever, because such a retry only repeats applies.
    pub fn pause_before(&self, retry: u32, has_hooks: bool) -> Option<Duration> {
        let seconds = |count: u32| Some(count.to_string());
        let policy = match (self.retry.as_deref(), self.automation()) {
            (Some(own), _) => own.clone(),
            (None, None) => return None,
            (None, Some(_)) if has_hooks => Retry { limit: 5, ..Retry::default() },
            (None, Some(_)) => {
                let backoff = Backoff { duration: seconds(1), max_duration: seconds(60), ..Backoff::default() };
                Retry { limit: -1, backoff, ..Retry::default() }
            }
        };
        policy.backoff.pause(retry).ok().filter(|_| policy.limit < 0 || i64::from(retry) < policy.limit)
    }

    /// The unknown fields of each part of the policy, with the path of that part.
    pub(super) fn unknown_fields(&self) -> impl Iterator<Item = (&'static str, &UnknownFields)> {
        ([("spec.syncPolicy", &self.unknown_fields)].into_iter())
            .chain(self.automated.iter().map(|it| ("spec.syncPolicy.automated", &it.unknown_fields)))
            .chain(
                self.managed_namespace_metadata
                    .iter()
                    .map(|it| ("spec.syncPolicy.managedNamespaceMetadata", &it.unknown_fields)),
            )
            .chain(self.retry.iter().map(|it| ("spec.syncPolicy.retry", &it.unknown_fields)))
            .chain(self.retry.iter().map(|it| ("spec.syncPolicy.retry.backoff", &it.backoff.unknown_fields)))
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        let retry = self.retry.clone().unwrap_or_default();
        self.managed_namespace_metadata.iter().try_for_each(|metadata| metadata.validate())?;
        retry.backoff.pause(0).map(drop)
    }
}
