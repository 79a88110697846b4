use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ClusterRef, DeletionAction, IgnoreRule, Milestones, Progress, Source, Stored, SyncPolicy, UnknownFields,
    is_default, refuse_unknown_fields,
};
use crate::{
    AppRef, GroupKind, ObjectKey, Problem, Reason,
    api::{Health, HealthState, Selector},
    base::{kinds, text::is_dns_name},
};

pub const TEARDOWN_FINALIZER: &str = "unmoor.dev/teardown";
pub const REFRESH_ANNOTATION: &str = "unmoor.dev/refresh";
pub const SYNC_ANNOTATION: &str = "unmoor.dev/sync";

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(15);

/// Manifests in a Git repository, and the cluster that they are deployed to.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "unmoor.dev", version = "v1alpha1", kind = "Application", namespaced, shortname = "uapp")]
#[kube(derive = "PartialEq")]
#[kube(status = "ApplicationStatus", category = "unmoor", doc = "Manifests in Git, deployed to a cluster.")]
#[kube(printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".status.cluster.name"}"#)]
#[kube(printcolumn = r#"{"name":"Sync","type":"string","jsonPath":".status.sync.status"}"#)]
#[kube(printcolumn = r#"{"name":"Health","type":"string","jsonPath":".status.health.status"}"#)]
#[kube(
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[kube(printcolumn = r#"{"name":"Revision","type":"string","priority":1,"jsonPath":".status.sync.revision"}"#)]
#[kube(
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSpec {
    /// The Project whose rules apply.
    #[serde(default = "default_project")]
    pub project: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Source,
    /// Several sources, in place of one. Where two define the same object, the later one wins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sources: Vec<Source>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination: Destination,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_policy: SyncPolicy,
    /// Fields whose live values are no drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_differences: Vec<IgnoreRule>,
    /// Applications that must be Healthy before this one is applied, and that it is torn down before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<Dependency>,
    /// Objects that already exist become ours to delete, and are not merely borrowed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// No applies and no pruning. Deleting the Application still tears it down.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion: Deletion,
    #[serde(default, skip_serializing_if = "is_default")]
    pub engine: Option<super::Engine>,
    /// How many syncs are remembered for a rollback. The default is 10.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision_history_limit: Option<u32>,
    /// Notes for people, such as links.
    #[serde(default, skip_serializing_if = "is_default")]
    pub info: Vec<Info>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
    #[serde(skip)]
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    pub name: String,
    pub value: String,
}

fn default_project() -> String {
    super::DEFAULT_PROJECT.to_owned()
}

/// A Cluster by name or by server, never both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Destination {
    /// The name of a Cluster, or "in-cluster" for the hub.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The URL of a Cluster's API server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub server: String,
    /// For the manifests that name no namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

impl Destination {
    pub fn selector(&self) -> Result<Selector, Problem> {
        let invalid = |message| Err(Reason::InvalidDestination.because(message));
        match (self.name.as_str(), self.server.as_str()) {
            ("", "") => invalid("spec.destination has neither name nor server; set one"),
            (name, "") if is_dns_name(name) => Ok(Selector::Name(name.to_owned())),
            (_, "") => invalid("spec.destination.name is not a name that a Cluster can have"),
            ("", server) => Ok(Selector::server(server)),
            _ => invalid("spec.destination has both name and server; keep one"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    pub name: String,
    /// The default is this Application's own.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
}

/// What deleting the Application does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deletion {
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: DeletionPolicy,
    /// How long the Application may stay in Terminating, such as 90s or 2h, or Never. The default is 15m.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<String>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// Cascade deletes the Application's objects. Orphan takes Unmoor's marks off them and keeps them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Cascade,
    Orphan,
}

impl Deletion {
    fn limit(&self) -> Result<Option<Duration>, humantime::DurationError> {
        match self.timeout.as_deref() {
            None => Ok(Some(DEFAULT_TIMEOUT)),
            Some("Never") => Ok(None),
            Some(text) => humantime::parse_duration(text).map(Some),
        }
    }

    /// A field that is not understood may have been meant to keep the objects, so with one they are kept.
    pub fn action(&self) -> DeletionAction {
        if self.unknown_fields.is_empty() { self.policy.into() } else { DeletionAction::Orphan }
    }

    /// When a deletion that began at `start` must end. A timeout that does not parse must not mean never.
    pub fn deadline(&self, start: Timestamp) -> Option<Timestamp> {
        start.checked_add(self.limit().unwrap_or(Some(DEFAULT_TIMEOUT))?).ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationStatus {
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
    /// The last value of the annotation unmoor.dev/refresh that was acted on.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_refresh: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<ClusterRef>,
    #[serde(default)]
    pub sync: SyncStatus,
    #[serde(default)]
    pub health: Health,
    #[serde(skip_serializing_if = "is_default")]
    pub last_request: Option<SyncResult>,
    /// The sync that is under way, or has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub operation: Option<OperationStatus>,
    /// While the Application is terminating, what its teardown waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocked_by: String,
    #[serde(flatten)]
    pub milestones: Milestones,
    /// Ready, Reconciling, Stalled and Warning.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

impl ApplicationStatus {
    /// Whether the sync for this request is under way.
    pub fn awaits(&self, request: &SyncRequest) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.request == request.id)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncStatus {
    #[serde(default)]
    pub status: SyncState,
    /// The commit or chart version that the cluster was last compared with. With several sources, each one's, joined
    /// by commas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: String,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::VariantArray,
)]
pub enum SyncState {
    #[default]
    Unknown,
    Synced,
    OutOfSync,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationStatus {
    pub phase: Progress,
    pub revision: String,
    /// The request that waits for it to end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: String,
}

/// How the last `unmoor app sync` ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncResult {
    pub id: String,
    pub succeeded: bool,
}

/// A sync that a person asked for. It is the value of an annotation, and so survives a restart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncRequest {
    pub id: String,
    #[serde(default)]
    pub prune: bool,
    /// The commit whose plan the person saw. At any other the request is void.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: String,
    /// If any are named, only these are applied or pruned, and no hook runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<ObjectKey>,
    /// The number of the earlier sync to go back to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: Option<u32>,
}

impl Stored for Application {
    fn index_keys(&self) -> Vec<super::IndexKey> {
        self.references()
    }

    fn stand_in(metadata: ObjectMeta, error: String) -> Option<Self> {
        Some(Self { metadata, spec: ApplicationSpec { unreadable: Some(error), ..Default::default() }, status: None })
    }
}

impl Application {
    pub fn reference(&self) -> AppRef {
        AppRef::new(self.metadata.namespace.as_deref().unwrap_or_default(), self.name())
    }

    pub fn key(&self) -> ObjectKey {
        GroupKind::from(kinds::APPLICATION).named(self.namespace(), self.name())
    }

    pub fn dependencies(&self) -> Vec<AppRef> {
        let own = self.metadata.namespace.as_deref().unwrap_or_default();
        let depends_on = self.spec.depends_on.iter();
        depends_on.map(|on| AppRef::new(on.namespace.as_deref().unwrap_or(own), &on.name)).collect()
    }

    /// The cluster whose Inventory this Application uses.
    pub fn cluster(&self) -> Option<&ClusterRef> {
        self.status.as_ref()?.cluster.as_ref()
    }

    /// The Cluster that it uses or, before that, names.
    pub fn cluster_name(&self) -> &str {
        self.cluster().map_or(&self.spec.destination.name, |cluster| &cluster.name)
    }

    /// The status, if it speaks of the spec as it is now.
    pub fn current_status(&self) -> Option<&ApplicationStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.metadata.generation)
    }

    /// Whether those that depend on it may be applied.
    pub fn is_dependable(&self) -> bool {
        let is_good = |it: &ApplicationStatus| {
            it.sync.status == SyncState::Synced && it.health.status == HealthState::Healthy && it.operation.is_none()
        };
        self.current_status().is_some_and(is_good) && !self.is_terminating()
    }

    pub fn ready_condition(&self) -> Option<&Condition> {
        self.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == "Ready")
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        self.spec.deletion.deadline(self.metadata.deletion_timestamp.as_ref()?.0)
    }

    /// The sync that was asked for and has not been answered.
    pub fn pending_request(&self) -> Option<SyncRequest> {
        let request: SyncRequest = serde_json::from_str(self.annotation(SYNC_ANNOTATION)?).ok()?;
        let answered = self.status.as_ref().and_then(|status| status.last_request.as_ref());
        answered.is_none_or(|answered| answered.id != request.id).then_some(request)
    }

    /// Whether the source must be fetched now, and not at the next poll.
    pub fn wants_fetch(&self) -> bool {
        let refreshed =
            |status: &ApplicationStatus| status.observed_refresh.as_deref() == self.annotation(REFRESH_ANNOTATION);
        // A pass that stopped at the cluster has noted the spec and the annotation, and fetched nothing.
        let reason = self.ready_condition().and_then(|ready| Reason::parse(&ready.reason));
        let has_read = |status: &ApplicationStatus| {
            status.sync.status != SyncState::Unknown || reason.is_some_and(Reason::is_about_source)
        };
        !self.current_status().is_some_and(|status| refreshed(status) && has_read(status))
            || self.pending_request().is_some_and(|request| !self.status.as_ref().is_some_and(|it| it.awaits(&request)))
    }
}

impl ApplicationSpec {
    pub fn validate(&self) -> Result<(), Problem> {
        let invalid = |message: String| Err(Reason::InvalidSpec.because(message));
        if let Some(error) = &self.unreadable {
            return invalid(format!("the Application cannot be read: {error}"));
        }
        refuse_unknown_fields(
            kinds::APPLICATION,
            [
                ("spec", &self.unknown_fields),
                ("spec.destination", &self.destination.unknown_fields),
                ("spec.deletion", &self.deletion.unknown_fields),
            ],
        )?;
        self.sync_policy.validate()?;
        self.engine.iter().try_for_each(super::Engine::validate)?;
        if let Err(error) = self.deletion.limit() {
            return invalid(format!("spec.deletion.timeout: {error}; write a duration such as 15m, or Never"));
        }
        self.ignore_differences.iter().try_for_each(IgnoreRule::validate)?;
        self.destination.selector()?;
        self.validate_sources()
    }

    /// Its one source, or its several.
    pub fn sources(&self) -> &[Source] {
        if self.sources.is_empty() { std::slice::from_ref(&self.source) } else { &self.sources }
    }

    /// Every field that Unmoor does not know, wherever in the spec it stands.
    fn unknown_field_names(&self) -> impl Iterator<Item = &String> {
        let own = [&self.unknown_fields, &self.destination.unknown_fields, &self.deletion.unknown_fields].into_iter();
        let sources = self.sources.iter().chain([&self.source]).flat_map(Source::unknown_fields);
        own.chain(self.sync_policy.unknown_fields().chain(sources).map(|(_, fields)| fields))
            .chain(self.ignore_differences.iter().map(|rule| &rule.unknown_fields))
            .chain(self.engine.iter().flat_map(|engine| [&engine.unknown_fields, &engine.argocd.unknown_fields]))
            .flat_map(UnknownFields::keys)
    }

    /// False when a misspelt or misplaced field may have been meant to keep the objects.
    pub fn says_how_to_delete(&self) -> bool {
        self.unreadable.is_none() && self.unknown_field_names().next().is_none()
    }

    /// Its `deletion`, with the name of each unknown field of the spec. So a drain or a move keeps the objects too.
    pub fn deletion_on_record(&self) -> Deletion {
        let unknown_fields = self.unknown_field_names().map(|name| (name.clone(), true.into())).collect();
        Deletion { unknown_fields, ..self.deletion.clone() }
    }
}
