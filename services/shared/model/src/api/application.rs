use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ApplicationStatus, ClusterRef, DeletionAction, IgnoreRule, OptionPlace, Source, Stored, SyncPolicy, SyncState,
    UnknownFields, is_default, refuse_unknown_fields,
};
use crate::{
    AppRef, GroupKind, ObjectKey, Problem, Reason,
    api::{HealthState, Selector},
    base::{kinds, text::is_dns_name},
};

/// Unmoor's finalizer on an Application. It keeps a deleted Application in Terminating during the teardown.
pub const TEARDOWN_FINALIZER: &str = "unmoor.dev/teardown";
/// Changing the value of this annotation makes Unmoor fetch the source at once.
pub const REFRESH_ANNOTATION: &str = "unmoor.dev/refresh";
/// This annotation holds a [`SyncRequest`] as JSON.
pub const SYNC_ANNOTATION: &str = "unmoor.dev/sync";
/// This annotation names an Argo CD Application, as namespace/name, until its objects are taken over.
pub const TAKE_OVER_ANNOTATION: &str = "unmoor.dev/take-over";

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(15);

/// Says which manifests are deployed to which cluster, and how.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "unmoor.dev", version = "v1alpha1", kind = "Application", namespaced, shortname = "uapp")]
#[kube(derive = "PartialEq")]
#[kube(status = "ApplicationStatus", category = "unmoor")]
#[kube(doc = "An Application says which manifests Unmoor deploys to which cluster.")]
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
#[kube(printcolumn = r#"{"name":"Running","type":"string","priority":1,"jsonPath":".status.running.revision"}"#)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationSpec {
    /// The name of the Project whose rules apply to this Application.
    #[serde(default = "default_project")]
    pub project: String,
    /// Where the manifests come from: a directory in Git, or a Helm chart. Set either `source` or `sources`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Source,
    /// Several sources, used instead of `source`. If two sources define the same object, the later source wins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sources: Vec<Source>,
    /// The cluster and namespace to deploy to. Set either `name` or `server`, but not both.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination: Destination,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sync_policy: SyncPolicy,
    /// Fields that may differ between the cluster and Git. Unmoor does not count such a difference as drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_differences: Vec<IgnoreRule>,
    /// The Applications that must be Synced and Healthy before this Application is applied. If they are deleted
    /// together with this Application, this Application is torn down first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<Dependency>,
    /// If true, the Application owns objects that existed before it first applied them, and may delete them. If false,
    /// such objects are borrowed: Unmoor updates them, but never deletes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// If true, Unmoor applies nothing and prunes nothing. Deleting a suspended Application still tears it down.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion: Deletion,
    #[serde(default, skip_serializing_if = "is_default")]
    pub engine: Option<Box<super::Engine>>,
    /// How many past syncs Unmoor remembers for a rollback. The default is 10.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision_history_limit: Option<u32>,
    /// Notes for the people who read this Application, such as links. Unmoor does not act on them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub info: Vec<Info>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
    /// The parse error, if the stored Application could not be parsed. See [`Stored::unreadable`].
    #[serde(skip)]
    pub unreadable: Option<String>,
}

/// A note for the people who read the Application.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    /// The title of the note.
    pub name: String,
    /// The text of the note, such as a URL.
    pub value: String,
}

fn default_project() -> String {
    super::DEFAULT_PROJECT.to_owned()
}

/// The cluster and namespace that an Application deploys to. It names the Cluster either by name or by server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Destination {
    /// The name of a Cluster, or "in-cluster" for the hub.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The URL of a Cluster's API server.
    #[serde(default, skip_serializing_if = "is_default")]
    pub server: String,
    /// The namespace for manifests that have no namespace of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

impl Destination {
    /// Returns the selector that finds the destination's Cluster. Fails unless exactly one of name and server is set.
    pub fn selector(&self) -> Result<Selector, Problem> {
        let invalid = |message| Err(Reason::InvalidDestination.because(message));
        match (self.name.as_str(), self.server.as_str()) {
            ("", "") => invalid("spec.destination has neither name nor server; set one of them"),
            (name, "") if is_dns_name(name) => Ok(Selector::Name(name.to_owned())),
            (_, "") => invalid("spec.destination.name is not a valid name for a Cluster"),
            ("", server) => Ok(Selector::server(server)),
            _ => invalid("spec.destination has both name and server; remove one of them"),
        }
    }
}

/// Another Application that this Application depends on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    /// The name of the other Application.
    pub name: String,
    /// The namespace of the other Application. The default is this Application's namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
}

/// What happens when the Application is deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: DeletionPolicy,
    /// How long the Application may stay in Terminating, such as `90s` or `2h`. After that, Unmoor removes its
    /// finalizer, even if objects remain. `Never` means that there is no deadline. The default is `15m`.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<String>,
    /// How long the Application, its volumes and their Secrets stay in the bin after a deletion or a prune, such as
    /// `24h`. `0s` switches the bin off. The default is the Project's `undoWindow`, or else `--undo-window`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undo_window: Option<String>,
    /// If true, a volume claim that returns in Git gets its old volume and its Secrets from the bin, without
    /// `unmoor undo`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restore_on_return: bool,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

/// With `Cascade`, the default, deleting the Application deletes its objects. With `Orphan`, Unmoor removes its labels
/// and annotations from the objects, and leaves them running.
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

    /// Returns what happens to the objects. An unknown field makes this `Orphan`, because the user may have meant that
    /// field to keep the objects.
    pub fn action(&self) -> DeletionAction {
        if self.unknown_fields.is_empty() { self.policy.into() } else { DeletionAction::Orphan }
    }

    /// Returns the deadline of a deletion that began at `start`, or `None` if it has none. A timeout that does not
    /// parse counts as the default, so that a typo cannot leave the Application in Terminating forever.
    pub fn deadline(&self, start: Timestamp) -> Option<Timestamp> {
        start.checked_add(self.limit().unwrap_or(Some(DEFAULT_TIMEOUT))?).ok()
    }
}

/// A sync that a user requested. The request is stored in an annotation, so it survives a restart of Unmoor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SyncRequest {
    /// The ID of the request. The Application's `status.lastRequest` repeats it when the sync has ended.
    pub id: String,
    /// If true, the sync also deletes the objects that were removed from Git.
    #[serde(default)]
    pub prune: bool,
    /// The commit whose plan the user reviewed. If set, Unmoor carries out the request only at this commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: String,
    /// If this list is not empty, only these objects are applied or pruned, and no hook runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<ObjectKey>,
    /// For a rollback, the number of the earlier sync to go back to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: Option<u32>,
    /// The user who made the request. Absent if the API has no authentication.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reverts: Option<Reverted>,
}

/// The failed sync that an automatic rollback undoes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reverted {
    /// The commit or chart version that failed.
    pub revision: String,
    /// A digest of the files and options that failed. Unmoor syncs again when they change.
    pub inputs: String,
    /// Why the sync failed.
    pub message: String,
}

impl Stored for Application {
    fn index_keys(&self) -> Vec<super::IndexKey> {
        self.references()
    }

    fn unreadable(metadata: ObjectMeta, error: String) -> Option<Self> {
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

    /// The Applications in `dependsOn`, with the default namespace filled in.
    pub fn dependencies(&self) -> Vec<AppRef> {
        let own = self.metadata.namespace.as_deref().unwrap_or_default();
        let depends_on = self.spec.depends_on.iter();
        depends_on.map(|on| AppRef::new(on.namespace.as_deref().unwrap_or(own), &on.name)).collect()
    }

    /// The cluster whose Inventory this Application uses.
    pub fn cluster(&self) -> Option<&ClusterRef> {
        self.status.as_ref()?.cluster.as_ref()
    }

    /// The name of the Cluster that the Application uses. Until it uses one, this is `spec.destination.name`.
    pub fn cluster_name(&self) -> &str {
        self.cluster().map_or(&self.spec.destination.name, |cluster| &cluster.name)
    }

    /// The status, if it describes the current generation of the spec.
    pub fn current_status(&self) -> Option<&ApplicationStatus> {
        self.status.as_ref().filter(|status| status.observed_generation == self.metadata.generation)
    }

    /// Whether the Applications that depend on this Application may be applied.
    pub fn is_dependable(&self) -> bool {
        let is_good = |status: &ApplicationStatus| {
            status.sync.status == SyncState::Synced
                && status.health.status == HealthState::Healthy
                && status.operation.is_none()
        };
        self.current_status().is_some_and(is_good) && !self.is_terminating()
    }

    pub fn ready_condition(&self) -> Option<&Condition> {
        super::conditions::ready(&self.status.as_ref()?.conditions)
    }

    /// Whether the Ready condition is true.
    pub fn is_ready(&self) -> bool {
        self.ready_condition().is_some_and(|ready| ready.status == "True")
    }

    /// The reason of the Ready condition.
    pub fn reason(&self) -> Option<Reason> {
        Reason::parse(&self.ready_condition()?.reason)
    }

    /// The time at which Unmoor removes its finalizer. `None` if the Application is not deleted, or has no deadline.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.spec.deletion.deadline(self.metadata.deletion_timestamp.as_ref()?.0)
    }

    /// The requested sync whose result is not in the status yet, if there is one.
    pub fn pending_request(&self) -> Option<SyncRequest> {
        let request: SyncRequest = serde_json::from_str(self.annotation(SYNC_ANNOTATION)?).ok()?;
        let answered = self.status.as_ref().and_then(|status| status.last_request.as_ref());
        // Only Unmoor itself starts an automatic rollback, so an annotation cannot ask for one.
        answered.is_none_or(|answered| answered.id != request.id).then_some(SyncRequest { reverts: None, ..request })
    }

    /// Whether the source must be fetched now, without waiting for the next poll.
    pub fn wants_fetch(&self) -> bool {
        let refreshed =
            |status: &ApplicationStatus| status.observed_refresh.as_deref() == self.annotation(REFRESH_ANNOTATION);
        // A reconcile that stopped at a problem with the cluster has recorded the generation and the annotation in the
        // status, although it fetched nothing.
        let reason = self.reason();
        let has_read = |status: &ApplicationStatus| {
            status.sync.status != SyncState::Unknown || reason.is_some_and(Reason::is_about_source)
        };
        !self.current_status().is_some_and(|status| refreshed(status) && has_read(status))
            || self.pending_request().is_some_and(|request| !self.status.as_ref().is_some_and(|it| it.awaits(&request)))
    }
}

impl ApplicationSpec {
    /// Checks the spec, and returns the first problem that it finds.
    pub fn validate(&self) -> Result<(), Problem> {
        let invalid = |message: String| Err(Reason::InvalidSpec.because(message));
        if let Some(error) = &self.unreadable {
            return invalid(format!("the Application cannot be read: {error}"));
        }
        self.refuse_unknown_fields()?;
        self.sync_policy.validate()?;
        self.engine.iter().try_for_each(|engine| engine.validate())?;
        if self.engine.is_some() && self.sync_policy.automated.as_ref().is_some_and(|automated| automated.rollback) {
            return invalid("Argo CD has no syncPolicy.automated.rollback; remove it, or remove spec.engine".into());
        }
        if let Err(error) = self.deletion.limit() {
            return invalid(format!("spec.deletion.timeout: {error}; write a duration such as 15m, or Never"));
        }
        if let Some(Err(error)) = self.deletion.undo_window.as_deref().map(super::parse_undo_window) {
            return invalid(format!("spec.deletion.undoWindow: {error}"));
        }
        self.ignore_differences.iter().try_for_each(IgnoreRule::validate)?;
        self.destination.selector()?;
        self.validate_sources()
    }

    /// The Application's sources, whether the spec uses `source` or `sources`.
    pub fn sources(&self) -> &[Source] {
        if self.sources.is_empty() { std::slice::from_ref(&self.source) } else { &self.sources }
    }

    /// The name of every field that Unmoor does not know, anywhere in the spec.
    fn unknown_field_names(&self) -> impl Iterator<Item = &String> {
        let own = [&self.unknown_fields, &self.destination.unknown_fields, &self.deletion.unknown_fields].into_iter();
        let sources = self.sources.iter().chain([&self.source]).flat_map(Source::unknown_fields);
        own.chain(self.sync_policy.unknown_fields().chain(sources).map(|(_, fields)| fields))
            .chain(self.ignore_differences.iter().map(|rule| &rule.unknown_fields))
            .chain(self.engine.iter().flat_map(|engine| [&engine.unknown_fields, &engine.argocd.unknown_fields]))
            .flat_map(UnknownFields::keys)
    }

    /// Fails if the spec has an unknown field. Unlike `validate`, this looks at no value, so it also suits a template.
    pub fn refuse_unknown_fields(&self) -> Result<(), Problem> {
        let own = [
            ("spec", &self.unknown_fields),
            ("spec.destination", &self.destination.unknown_fields),
            ("spec.deletion", &self.deletion.unknown_fields),
        ];
        let rules = self.ignore_differences.iter().map(|rule| ("spec.ignoreDifferences", &rule.unknown_fields));
        refuse_unknown_fields(
            kinds::APPLICATION,
            own.into_iter().chain(self.sync_policy.unknown_fields()).chain(rules),
        )?;
        self.source.refuse_unknown_fields("spec.source")?;
        let mut sources = self.sources.iter().enumerate();
        sources.try_for_each(|(index, source)| source.refuse_unknown_fields(&format!("spec.sources[{index}]")))
    }

    /// Whether the spec can be trusted to say how to delete. This is false if the spec is unreadable or has an unknown
    /// field, because a misspelt or misplaced field may have been meant to keep the objects.
    pub fn says_how_to_delete(&self) -> bool {
        self.unreadable.is_none() && self.unknown_field_names().next().is_none()
    }

    /// The `deletion` settings to store in the Inventory. They include the name of every unknown field of the spec, so
    /// that a drain or a move, which follows the Inventory, also keeps the objects.
    pub fn deletion_on_record(&self) -> Deletion {
        let unknown_fields = self.unknown_field_names().map(|name| (name.clone(), true.into())).collect();
        Deletion { unknown_fields, policy: self.deletion_policy(), ..self.deletion.clone() }
    }

    /// The deletion policy. The sync option `Delete=false` is another way to write `Orphan`.
    pub fn deletion_policy(&self) -> DeletionPolicy {
        if self.sync_policy.forbids_teardown() { DeletionPolicy::Orphan } else { self.deletion.policy }
    }

    /// Returns what happens to the objects when the Application is deleted.
    pub fn deletion_action(&self) -> DeletionAction {
        if self.sync_policy.forbids_teardown() { DeletionAction::Orphan } else { self.deletion.action() }
    }

    /// Describes the settings that are accepted and have no effect, here as in Argo CD.
    pub fn warnings(&self) -> Vec<String> {
        let policy = &self.sync_policy;
        let options = policy.sync_options.iter().filter_map(|option| OptionPlace::Application.warning(option));
        let metadata = (policy.managed_namespace_metadata.is_some() && !policy.creates_namespace())
            .then(|| "managedNamespaceMetadata has no effect without the sync option CreateNamespace=true".to_owned());
        options.chain(metadata).chain(self.ignore_differences.iter().flat_map(|rule| rule.fields.warnings())).collect()
    }
}
