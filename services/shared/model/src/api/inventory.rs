use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Deletion, DeletionOptions, DeletionPolicy, Deployed, Hook, Operation, Phase, Stored, is_default, stored_second,
};
use crate::{AppRef, ClusterId, ObjectKey, Uid, api::APP_LABEL, base::ids::digest};

/// The record of the objects that one Application has deployed to one cluster. Unmoor deletes only objects that are in
/// an Inventory. An Inventory can outlive its Application.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "unmoor.dev", version = "v1alpha1", kind = "Inventory", plural = "inventories", namespaced)]
#[kube(derive = "PartialEq")]
#[kube(shortname = "uinv", category = "unmoor")]
#[kube(doc = "Unmoor's record of the objects of one Application on one cluster. Do not edit it.")]
#[kube(printcolumn = r#"{"name":"Application","type":"string","jsonPath":".spec.application.name"}"#)]
#[kube(printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.cluster.name"}"#)]
#[kube(printcolumn = r#"{"name":"Intent","type":"string","jsonPath":".spec.intent.action"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct InventorySpec {
    /// The Application that this Inventory belongs to.
    pub application: AppRef,
    /// The UID of the Application that last used this Inventory. A later Application of the same name can tear the
    /// objects down only if it uses the same cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub application_uid: Uid,
    /// The cluster that the objects are on.
    pub cluster: ClusterRef,
    /// The Application's Project at the time when the Application last used this Inventory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub project: String,
    /// The service account that Unmoor impersonates to apply and delete objects, if the Project names one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: String,
    /// The name or server in the Application's destination at the time when the Application last used this Inventory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination: String,
    /// A copy of the Application's `dependsOn`. It decides the order of teardowns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<AppRef>,
    /// A copy of the Application's deletion settings.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion: Deletion,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_options: DeletionOptions,
    #[serde(default, skip_serializing_if = "is_default")]
    pub project_deletion: super::ProjectDeletion,
    /// True if the Cluster has `ephemeral: true`. The Inventory then expires at once when it is a leftover and its
    /// Cluster is gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ephemeral: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub intent: Option<Intent>,
    /// The prune that is in progress. It covers the entries whose intent is `Stale`.
    #[serde(skip_serializing_if = "is_default")]
    pub prune: Option<Box<Prune>>,
    /// How many objects there were the last time that nothing was waiting to be pruned. Unmoor compares a prune with
    /// this number to decide whether it needs approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub baseline: u32,
    /// True if the cluster may have objects with this Application's marks that are missing from `entries`. Unmoor
    /// searches for them by label, and then clears this field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub incomplete: bool,
    /// For a leftover, the time at which Unmoor first found that the cluster is not registered. The leftover expires
    /// some time after that.
    #[serde(skip_serializing_if = "is_default")]
    pub unregistered_since: Option<Time>,
    /// Why Unmoor removed the Application's finalizer before all objects were gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub explanation: String,
    /// One entry for each object that Unmoor has applied, or is about to apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub entries: Vec<Entry>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign: Option<Box<super::Foreign>>,
    /// Objects that are in this Application's manifests, but belong to another owner. If the owner stops using a
    /// claimed object, Unmoor hands it over to this Application and does not delete it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: Vec<Claim>,
    /// The child Applications that do not match Git yet. They cannot have recorded their own claims yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending_children: Vec<AppRef>,
    /// The child ApplicationSets that do not match Git yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending_sets: Vec<AppRef>,
    /// The PreDelete and PostDelete hooks that have not succeeded yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delete_hooks: Vec<Hook>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub operation: Option<Operation>,
    /// The most recent successful syncs, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<Deployed>,
    /// The most recent failed syncs, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_syncs: Vec<Deployed>,
    /// A digest of all inputs from which a chart was rendered, set after its objects are applied. While the inputs stay
    /// the same, Unmoor does not apply the objects again, even if the chart generates new random values. This keeps
    /// generated passwords from changing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rendered_from: String,
}

/// A reference to a cluster, by its identity and its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ClusterRef {
    /// The name of the Cluster resource under which the cluster was last registered.
    pub name: String,
    pub identity: ClusterId,
}

/// The record of one object in an Inventory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    #[serde(flatten)]
    pub key: ObjectKey,
    /// The object's UID. Unmoor writes the entry before it creates the object, so this is absent until the cluster's
    /// reply has been recorded.
    #[serde(skip_serializing_if = "is_default")]
    pub uid: Option<Uid>,
    pub origin: Origin,
    /// The object's sync wave. Lower waves are applied first, and deleted last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wave: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Role,
    /// The checksum of the manifest that was last applied. For a hook, this is the name of its run. Absent if the
    /// object still has to be applied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checksum: String,
    /// A fingerprint of the fields that Unmoor managed after the last apply. Unmoor uses it to notice drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: String,
    /// A counter that increases whenever an intent to delete the object is withdrawn. The next apply writes it to the
    /// object, so that a deletion that was planned earlier no longer goes ahead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub epoch: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub intent: Option<EntryIntent>,
    /// True if a user has approved deleting the object with this UID.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved: bool,
    /// True if the object was not in Git at the last comparison.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: bool,
    /// True if the object was created while other objects were waiting to be pruned. When Unmoor decides whether the
    /// prune needs approval, it does not count this object among those that stay.
    #[serde(default, skip_serializing_if = "is_default")]
    pub added: bool,
    /// True if the object was ever made from decrypted files or from `helm.valuesFrom`. A diff then hides its values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confidential: bool,
    /// True if the object is a Job with a TTL. If such a Job is missing, Unmoor assumes that it has finished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires: bool,
    /// True if Unmoor saw the Job with a TTL fail. If the Job is then missing, Unmoor does not count it as done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
    /// For a child Application or ApplicationSet, its `metadata.generation` after the last apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub generation: i64,
    /// The account that applied the object, if the Application has since changed to another account.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: String,
    /// True if the cluster has accepted Unmoor's DELETE, and the object is still terminating.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleting: bool,
    /// Set on a Namespace or CRD whose deletion waits for objects of other Applications. It says what the deletion
    /// waits for. This wait does not keep the Application in Terminating.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deferred: String,
    /// Set on a Namespace or CRD that Unmoor kept because it was not empty, or on a PersistentVolume that is in
    /// the bin. It says why. The entry stays until the object is gone, or a user sweeps or forgets the leftover.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retained: String,
}

/// `Created` means that the Application owns the object, and Unmoor may delete it. `Borrowed` means that the object
/// existed before the Application applied it, and Unmoor never deletes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Origin {
    #[default]
    Created,
    Borrowed,
}

/// What the object is for. The default, `Object`, is an ordinary object. `SyncHook` and `DeleteHook` are hooks, which
/// are never pruned. `ServesPostDelete` is an object that a PostDelete hook needs. A `DeleteHook` or `ServesPostDelete`
/// object stays until the last delete hook has succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    #[default]
    Object,
    ServesPostDelete,
    SyncHook,
    DeleteHook,
}

/// Why this single object is to be deleted. `Stale`: the object was removed from Git, and is to be pruned. `Spent`: the
/// object is a hook whose run is over. `Replace`: an immutable field has changed, and the manifest asks for the object
/// to be recreated in that case.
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

    /// Whether the object is a Namespace or CRD that was kept because it was not empty.
    pub fn is_retained(&self) -> bool {
        !self.retained.is_empty()
    }

    /// Whether the object is to be pruned.
    pub fn is_stale(&self) -> bool {
        self.intent == Some(EntryIntent::Stale)
    }
}

/// The decision to delete or orphan all objects of the Inventory. Unmoor stores it before it acts, so that the work can
/// continue after an interruption.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Intent {
    pub action: DeletionAction,
    /// What caused the decision, such as the deletion of the Application.
    pub cause: String,
    /// When the decision was made.
    pub since: Time,
}

/// `Teardown` deletes the objects. `Orphan` removes Unmoor's marks from them, and leaves them running.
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

/// The state of the prune that the stale entries belong to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prune {
    /// The latest commit in which the stale objects were found to be missing.
    pub revision: String,
    /// When the prune began, or when objects were last added to it.
    pub since: Time,
    /// True if a user requested the prune. It then goes ahead whatever the sync policy says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requested: bool,
    /// The Applications that the prune waits for. The objects may have moved to them, and they have not recorded their
    /// claims yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaiting: Vec<AppRef>,
    /// The ApplicationSets that the prune waits for, because they have not recorded yet which Applications they
    /// generate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaiting_sets: Vec<AppRef>,
    /// True if some of the awaited Applications or ApplicationSets are expected to catch up in a moment. In that case,
    /// even an approved object waits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_briefly: bool,
    /// The commits that caused the prune, and their authors.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: String,
    /// True if a user has approved some objects of this prune. The other objects then need approval too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_approvals: bool,
    /// True if the prune has handed an object over to another Application. Unmoor then treats the change as a move, and
    /// not as a replacement of all objects, which could need approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_handed_over: bool,
}

impl Prune {
    /// Starts a prune of the objects that are missing from `revision`.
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

/// An object that is in this Application's manifests, but belongs to another owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    #[serde(flatten)]
    pub key: ObjectKey,
    /// The current owner of the object.
    pub owner: String,
    /// True if the object was removed from this Application's manifests. The claim stays until any Application that the
    /// object has moved to has recorded its own claim.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withdrawn: bool,
}

impl Stored for Inventory {
    const HAS_ONE_WRITER: bool = true;

    fn implied_labels(&self) -> Option<BTreeMap<String, String>> {
        Some(BTreeMap::from([(APP_LABEL.to_owned(), self.spec.application.hash())]))
    }

    fn index_keys(&self) -> Vec<super::IndexKey> {
        self.spec.references()
    }
}

impl Inventory {
    /// The name of the Inventory of this Application on this cluster. The name is computed, so that an Inventory can be
    /// read without listing all Inventories.
    pub fn name_for(application: &AppRef, cluster: &ClusterId) -> String {
        Self::name_prefix(application) + &digest(&[&application.namespace, &application.name, &cluster.0], 8)
    }

    /// The prefix that the names of all Inventories of this Application share.
    pub fn name_prefix(application: &AppRef) -> String {
        let stem: String = application.name.chars().take(40).collect();
        format!("{}-", stem.trim_end_matches(['.', '-']))
    }

    /// Builds the Inventory resource for `spec`, with its name and namespace.
    pub fn holding(spec: InventorySpec, control_namespace: &str) -> Self {
        let mut inventory = Self::new(&Self::name_for(&spec.application, &spec.cluster.identity), spec);
        inventory.metadata.namespace = Some(control_namespace.to_owned());
        inventory
    }
}

impl InventorySpec {
    pub fn new(application: AppRef, cluster: ClusterRef) -> Self {
        Self { application, cluster, ..Self::default() }
    }

    /// The action of the intent that covers the whole Inventory, if there is such an intent.
    pub fn action(&self) -> Option<DeletionAction> {
        self.intent.as_ref().map(|intent| intent.action)
    }

    pub fn entry(&self, key: &ObjectKey) -> Option<&Entry> {
        // Unmoor keeps the entries sorted, and a parent may have thousands, so a binary search comes first. The linear
        // search is the fallback, because someone may have edited the Inventory and broken the order.
        let sorted = self.entries.binary_search_by(|entry| entry.key.cmp(key)).ok().map(|index| &self.entries[index]);
        sorted.or_else(|| self.entries.iter().find(|entry| entry.key == *key))
    }

    /// Whether the Inventory records nothing, and is known to be complete.
    pub fn is_empty(&self) -> bool {
        !self.has_own_objects() && self.foreign.is_none()
    }

    /// Whether the Inventory has entries or delete hooks, or may be missing some entries. `foreign` does not count.
    pub fn has_own_objects(&self) -> bool {
        !self.entries.is_empty() || self.incomplete || !self.delete_hooks.is_empty()
    }

    /// Like [`Self::has_own_objects`], but ignores the Namespaces and CRDs that were kept because they were not empty.
    pub fn is_unfinished(&self) -> bool {
        !self.entries.iter().all(Entry::is_retained) || self.incomplete || !self.delete_hooks.is_empty()
    }

    /// Whether the deleted Application, and the teardowns of its dependencies, still have to wait for this Inventory.
    pub fn holds_application(&self) -> bool {
        let is_awaited = |entry: &Entry| !entry.is_retained() && entry.deferred.is_empty();
        self.entries.iter().any(is_awaited) || self.incomplete || !self.delete_hooks.is_empty()
    }

    /// The record of the Argo CD Application that this Application is delegated to, if there is one.
    pub fn delegate(&self) -> Option<&super::Foreign> {
        self.foreign.as_deref().filter(|foreign| foreign.is_delegate)
    }

    /// The entries that are to be deleted or orphaned, by their own intent or by the Inventory's.
    pub fn entries_with_intent(&self) -> impl Iterator<Item = &Entry> {
        let has_intent =
            |entry: &&Entry| entry.intent.is_some() || (self.intent.is_some() && !self.is_hook_in_use(entry));
        self.entries.iter().filter(|entry| !entry.is_retained()).filter(has_intent)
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
    /// The delete hooks in the earliest wave that still has hooks to run.
    pub fn next_delete_hooks(&self) -> impl Iterator<Item = &Hook> {
        let wave = self.delete_hooks.iter().map(Hook::in_wave).min();
        self.delete_hooks.iter().filter(move |hook| Some(hook.in_wave()) == wave)
    }

    /// Whether a delete hook that has yet to run may need this entry's object.
    ///
    /// A PreDelete Job that has finished is not needed, and must go. Its Pod would block the deletion of a volume
    /// claim, and the PostDelete hooks wait until that claim is gone.
    pub(crate) fn is_hook_in_use(&self, entry: &Entry) -> bool {
        let has_finished = || {
            entry.key.runs_to_completion()
                && entry.checksum == self.teardown_run(Phase::PreDelete)
                && self.delete_hooks.iter().all(|hook| hook.phase != Phase::PreDelete)
        };
        entry.role == Role::DeleteHook && !self.delete_hooks.is_empty() && !has_finished()
    }

    /// The name of the hook run for one phase of this teardown.
    pub fn teardown_run(&self, phase: Phase) -> String {
        let since = stored_second(self.intent.as_ref().map(|intent| &intent.since));
        digest(&[&self.application_uid.0, &format!("{since} {}", phase)], 4)
    }
}
