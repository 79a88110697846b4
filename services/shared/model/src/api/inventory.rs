use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Deletion, DeletionPolicy, Deployed, Hook, Operation, Phase, Stored, is_default, stored_second};
use crate::{AppRef, ClusterId, ObjectKey, Uid, api::APP_LABEL, base::ids::digest};

/// What one Application has put on one cluster. It is the only authority to delete, and outlives the Application.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "unmoor.dev", version = "v1alpha1", kind = "Inventory", plural = "inventories", namespaced)]
#[kube(derive = "PartialEq")]
#[kube(shortname = "uinv", category = "unmoor", doc = "The record of an Application's objects. Unmoor writes it.")]
#[kube(printcolumn = r#"{"name":"Application","type":"string","jsonPath":".spec.application.name"}"#)]
#[kube(printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.cluster.name"}"#)]
#[kube(printcolumn = r#"{"name":"Intent","type":"string","jsonPath":".spec.intent.action"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct InventorySpec {
    pub application: AppRef,
    /// The incarnation of the Application that last used this Inventory. No other may condemn it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub application_uid: Uid,
    pub cluster: ClusterRef,
    /// The Application's Project when it last used this Inventory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub project: String,
    /// The user that applies and deletes run as, if the Project names one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: String,
    /// The Application's destination when it last used this Inventory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<AppRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion: Deletion,
    /// The Cluster said that it never comes back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ephemeral: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub intent: Option<Intent>,
    #[serde(skip_serializing_if = "is_default")]
    pub prune: Option<Prune>,
    /// How many objects there were when nothing was last left to prune. The budget is a share of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub baseline: u32,
    /// The cluster may hold marked objects that have no entry. A sweep by label finds them and clears this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub incomplete: bool,
    /// When this leftover's cluster was first found not to be registered.
    #[serde(skip_serializing_if = "is_default")]
    pub unregistered_since: Option<Time>,
    /// Why the Application was released before its objects were gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub explanation: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub entries: Vec<Entry>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign: Option<super::Foreign>,
    /// Objects in Git that belong to someone else.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: Vec<Claim>,
    /// Child Applications that are not yet as Git wants them, and so cannot have made their own claims.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending_children: Vec<AppRef>,
    /// Child ApplicationSets that are not yet as Git wants them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending_sets: Vec<AppRef>,
    /// The PreDelete and PostDelete hooks that have yet to succeed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delete_hooks: Vec<Hook>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub operation: Option<Operation>,
    /// The latest syncs, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<Deployed>,
    /// A digest of all that a chart was rendered from, once its objects are applied. While that stays the same they
    /// are not applied again, even if the chart draws random values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rendered_from: String,
}

/// A cluster by its identity, and the name that it was last registered under.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ClusterRef {
    pub name: String,
    pub identity: ClusterId,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    #[serde(flatten)]
    pub key: ObjectKey,
    /// Absent from just before the object is created until the reply is on record.
    #[serde(skip_serializing_if = "is_default")]
    pub uid: Option<Uid>,
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wave: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Role,
    /// Of the manifest as last applied, or for a hook the name of its run. Absent when an apply is due.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checksum: String,
    /// A fingerprint of the fields that the last apply left us managing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: String,
    /// Raised whenever an intent is withdrawn, and written to the object by the next apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub epoch: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub intent: Option<EntryIntent>,
    /// A person has approved pruning the object with this UID.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved: bool,
    /// The object was not in Git at the last comparison.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: bool,
    /// The object was created while others waited to be pruned, so the budget does not count it as one that stays.
    #[serde(default, skip_serializing_if = "is_default")]
    pub added: bool,
    /// The object is a Job with a TTL, so its absence means that it has finished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires: bool,
    /// The Job with a TTL was seen to fail, so its absence does not mean that it is done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
    /// For a child Application or ApplicationSet, its generation after the last apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: i64,
    /// The user that applied the object, if the Application now runs as another one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: String,
    /// The cluster has accepted Unmoor's DELETE, and the object is still terminating.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleting: bool,
    /// For a Namespace or CRD that waits for other Applications' objects, what it waits for. Its own Application does
    /// not wait with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deferred: String,
    /// For a Namespace or CRD that could not be deleted, what was in it. It stays on record until a person decides.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retained: String,
}

/// Created objects are ours to delete. Borrowed ones were there before, and are never deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Origin {
    #[default]
    Created,
    Borrowed,
}

/// Hooks are never pruned. A DeleteHook, and what ServesPostDelete, stay until the last delete hook has succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    #[default]
    Object,
    ServesPostDelete,
    SyncHook,
    DeleteHook,
}

/// Stale: the object has left Git, and pruning was asked for. Spent: it is a hook whose run is over. Replace: an
/// immutable field has changed, and the manifest asks for a new object then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EntryIntent {
    Stale,
    Spent,
    Replace,
}

impl Entry {
    pub fn is_hook(&self) -> bool {
        matches!(self.role, Role::SyncHook | Role::DeleteHook)
    }

    pub fn is_retained(&self) -> bool {
        !self.retained.is_empty()
    }

    pub fn is_stale(&self) -> bool {
        self.intent == Some(EntryIntent::Stale)
    }
}

/// What is to become of every entry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Intent {
    pub action: DeletionAction,
    /// What led to it.
    pub cause: String,
    pub since: Time,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::VariantArray,
)]
pub enum DeletionAction {
    Teardown,
    Orphan,
}

impl From<DeletionPolicy> for DeletionAction {
    fn from(policy: DeletionPolicy) -> Self {
        match policy {
            DeletionPolicy::Cascade => Self::Teardown,
            DeletionPolicy::Orphan => Self::Orphan,
        }
    }
}

/// The prune that the stale entries belong to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prune {
    /// The commit that they were last found absent from.
    pub revision: String,
    pub since: Time,
    /// A person asked for it, so it stands whatever the sync policy says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requested: bool,
    /// Applications that may want these objects, and have not recorded their claims.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaiting: Vec<AppRef>,
    /// ApplicationSets that have not recorded what they want.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaiting_sets: Vec<AppRef>,
    /// Some of those that are awaited will answer by themselves, so even an approved object waits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_briefly: bool,
    /// The commits that led to it, and their authors.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: String,
    /// A person has approved some of its objects, so the others need approval too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_approvals: bool,
    /// It has passed something to another Application, so it is a move and not a replacement of everything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_handed_over: bool,
}

impl Prune {
    pub fn at(revision: &str, now: jiff::Timestamp) -> Self {
        Self {
            revision: revision.to_owned(),
            since: Time(now),
            requested: false,
            awaiting: Vec::new(),
            awaiting_sets: Vec::new(),
            awaits_briefly: false,
            cause: String::new(),
            has_approvals: false,
            has_handed_over: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    #[serde(flatten)]
    pub key: ObjectKey,
    /// Who has the object now.
    pub owner: String,
    /// The object has left Git here. The claim stands until whoever wants it now has made their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withdrawn: bool,
}

impl Stored for Inventory {
    const IS_OURS_ALONE: bool = true;

    fn index_keys(&self) -> Vec<super::IndexKey> {
        self.spec.references()
    }
}

impl Inventory {
    /// The name follows from the Application and the identity, so finding an Inventory takes no list.
    pub fn name_for(application: &AppRef, cluster: &ClusterId) -> String {
        Self::name_prefix(application) + &digest(&[&application.namespace, &application.name, &cluster.0], 8)
    }

    /// What the names of all of an Application's Inventories begin with.
    pub fn name_prefix(application: &AppRef) -> String {
        let stem: String = application.name.chars().take(40).collect();
        format!("{}-", stem.trim_end_matches(['.', '-']))
    }

    pub fn holding(spec: InventorySpec, control_namespace: &str) -> Self {
        let mut inventory = Self::new(&Self::name_for(&spec.application, &spec.cluster.identity), spec);
        inventory.metadata.namespace = Some(control_namespace.to_owned());
        inventory.metadata.labels = Some(BTreeMap::from([(APP_LABEL.to_owned(), inventory.spec.application.hash())]));
        inventory
    }
}

impl InventorySpec {
    pub fn new(application: AppRef, cluster: ClusterRef) -> Self {
        Self { application, cluster, ..Self::default() }
    }

    pub fn action(&self) -> Option<DeletionAction> {
        self.intent.as_ref().map(|intent| intent.action)
    }

    pub fn entry(&self, key: &ObjectKey) -> Option<&Entry> {
        // Unmoor writes the entries in order, but a parent may have thousands, and someone may have edited them.
        let sorted = self.entries.binary_search_by(|entry| entry.key.cmp(key)).ok().map(|index| &self.entries[index]);
        sorted.or_else(|| self.entries.iter().find(|entry| entry.key == *key))
    }

    /// Nothing is on record, and nothing can be missing from it.
    pub fn is_empty(&self) -> bool {
        !self.has_own_objects() && self.foreign.is_none()
    }

    pub fn has_own_objects(&self) -> bool {
        !self.entries.is_empty() || self.incomplete || !self.delete_hooks.is_empty()
    }

    /// Whether anything is on record beside the containers that were retained.
    pub fn is_unfinished(&self) -> bool {
        !self.entries.iter().all(Entry::is_retained) || self.incomplete || !self.delete_hooks.is_empty()
    }

    /// Whether its deleted Application, and those that it depends on, have anything to wait for.
    pub fn holds_application(&self) -> bool {
        let is_awaited = |entry: &Entry| !entry.is_retained() && entry.deferred.is_empty();
        self.entries.iter().any(is_awaited) || self.incomplete || !self.delete_hooks.is_empty()
    }

    /// The Argo CD Application that carries its Application out.
    pub fn delegate(&self) -> Option<&super::Foreign> {
        self.foreign.as_ref().filter(|it| it.is_delegate)
    }

    /// The entries that an intent covers.
    pub fn entries_with_intent(&self) -> impl Iterator<Item = &Entry> {
        let is_condemned =
            |entry: &&Entry| entry.intent.is_some() || (self.intent.is_some() && !self.is_hook_in_use(entry));
        self.entries.iter().filter(|entry| !entry.is_retained()).filter(is_condemned)
    }

    /// Whether an intent covers any entry, or a teardown has a hook to run.
    pub fn has_work(&self) -> bool {
        self.entries_with_intent().next().is_some() || (self.intent.is_some() && !self.delete_hooks.is_empty())
    }

    /// The entries that no intent covers.
    pub fn current(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| self.intent.is_none() && entry.intent.is_none() && !entry.is_retained())
    }
}

impl InventorySpec {
    /// The delete hooks of the first wave that has any left.
    pub fn next_delete_hooks(&self) -> impl Iterator<Item = &Hook> {
        let wave = self.delete_hooks.iter().map(Hook::in_wave).min();
        self.delete_hooks.iter().filter(move |hook| Some(hook.in_wave()) == wave)
    }

    /// Whether a delete hook that is still to run may need this entry's object.
    ///
    /// A PreDelete Job that has finished is not needed. Its Pod would keep a volume claim from going, and the PostDelete
    /// hooks wait for that claim.
    pub(crate) fn is_hook_in_use(&self, entry: &Entry) -> bool {
        let has_finished = || {
            entry.key.runs_to_completion()
                && entry.checksum == self.teardown_run(Phase::PreDelete)
                && self.delete_hooks.iter().all(|hook| hook.phase != Phase::PreDelete)
        };
        entry.role == Role::DeleteHook && !self.delete_hooks.is_empty() && !has_finished()
    }

    /// Names one phase of this teardown.
    pub fn teardown_run(&self, phase: Phase) -> String {
        let since = stored_second(self.intent.as_ref().map(|intent| &intent.since));
        digest(&[&self.application_uid.0, &format!("{since} {}", phase)], 4)
    }
}
