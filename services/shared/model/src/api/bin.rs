//! The stored form of the bin. `deletion::bin` makes the decisions about it.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{APP_LABEL, ClusterRef, IndexKey, Inventory, KindRule, Stored, is_default};
use crate::{
    AppRef, ObjectKey, Uid,
    base::{ids::digest, kinds},
};

/// The record of one deleted thing that can still be restored: a volume claim, a Secret, an Application or an
/// ApplicationSet.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "unmoor.dev", version = "v1alpha1", kind = "BinItem", namespaced, shortname = "ubin")]
#[kube(derive = "PartialEq")]
#[kube(category = "unmoor")]
#[kube(doc = "Unmoor's record of something deleted that `unmoor undo` can restore. Do not edit it.")]
#[kube(printcolumn = r#"{"name":"Application","type":"string","jsonPath":".spec.application.name"}"#)]
#[kube(printcolumn = r#"{"name":"Kind","type":"string","jsonPath":".spec.object.kind"}"#)]
#[kube(printcolumn = r#"{"name":"Object","type":"string","jsonPath":".spec.object.name"}"#)]
#[kube(printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.cluster.name"}"#)]
#[kube(printcolumn = r#"{"name":"Expires","type":"string","jsonPath":".spec.expiresAt"}"#)]
#[serde(rename_all = "camelCase")]
pub struct BinItemSpec {
    /// The Application that the object belonged to. For an Application or ApplicationSet, this is its own name.
    pub application: AppRef,
    /// The Application's Project. The object returns only to an Application of this Project.
    #[serde(default, skip_serializing_if = "is_default")]
    pub project: String,
    /// The cluster that the object was on, or that the Application deployed to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: ClusterRef,
    /// The deleted object.
    pub object: ObjectKey,
    /// The UID of the deleted object.
    pub uid: Uid,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted_with: DeletedWith,
    /// Who or which commit caused the deletion.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: String,
    /// True if the object was deleted because it was no longer in Git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pruned: bool,
    /// True if another object of the same name has taken its place. `unmoor undo` then restores it only if it is given
    /// the name of this BinItem.
    #[serde(default, skip_serializing_if = "is_default")]
    pub superseded: bool,
    /// When the object was put in the bin.
    pub deleted_at: Option<Time>,
    /// The end of the time in which the object can be restored.
    pub expires_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub volume: Option<BinnedVolume>,
    /// For a Secret, the names of the BinItems of the volume claims that were deleted together with it. The Secret's
    /// values are in a Secret on the hub, which has the name of this BinItem.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goes_with: Vec<String>,
    /// For an Application or ApplicationSet, its labels, annotations and spec, as JSON.
    #[serde(default, skip_serializing_if = "is_default")]
    pub manifest: String,
    /// For an Application, the commit or chart version of its last successful sync.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: String,
    /// For an Application or ApplicationSet, the Application or ApplicationSet that created it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<ObjectKey>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<BinRequest>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: BinState,
}

/// The object that Unmoor sent the DELETE for. It is either the deleted object itself, or one of its owners.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeletedWith {
    #[serde(flatten)]
    pub key: ObjectKey,
    /// The UID of that object.
    pub uid: Uid,
    /// The epoch of its Inventory entry. A higher epoch on the object shows that the deletion was withdrawn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub epoch: u32,
}

/// The PersistentVolume that a deleted volume claim was bound to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BinnedVolume {
    /// The name of the PersistentVolume.
    pub name: String,
    /// The UID of the PersistentVolume.
    pub uid: Uid,
    /// Its capacity, such as `20Gi`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: String,
    /// The reclaim policy that it had before Unmoor set it to `Retain`.
    pub reclaim_policy: String,
}

/// What a user has asked Unmoor to do with the item. Unmoor stores this before it acts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BinRequest {
    pub action: BinAction,
    /// When the request was made.
    pub since: Time,
    /// The UID of a newer volume claim of the same name, which goes to the bin so that the old volume can return.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replaces: Option<Uid>,
}

/// `Restore` brings the object back. `Free` ends its time in the bin now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BinAction {
    Restore,
    Free,
}

/// The state of a volume. `Held`: it is retained, and can be restored. `InUse`: its old claim still exists. `Reserved`:
/// it waits for a claim of the old name. `Freeing`: it has its old reclaim policy, and waits for its provisioner to
/// delete it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum BinState {
    #[default]
    Held,
    InUse,
    Reserved,
    Freeing,
}

/// A copy of the Project's settings for deletions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectDeletion {
    /// The Project's `undoWindow`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undo_window: Option<String>,
    /// The Project's `confirmDeletionOf`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confirm_deletion_of: Vec<KindRule>,
}

/// The longest undo window.
const MAX_WINDOW: Duration = Duration::from_hours(24 * 366);

/// Reads an undo window, such as `72h`. The error says what to write instead.
pub fn parse_undo_window(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(window) if window <= MAX_WINDOW => Ok(window),
        Ok(_) => Err(format!("{text} is longer than the limit of 366 days")),
        Err(error) => Err(format!("{error}; write a duration such as 72h, or 0s to switch the bin off")),
    }
}

impl Stored for BinItem {
    const HAS_ONE_WRITER: bool = true;

    fn implied_labels(&self) -> Option<BTreeMap<String, String>> {
        Some(BTreeMap::from([(APP_LABEL.to_owned(), self.spec.application.hash())]))
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        let mut keys = vec![IndexKey::BinOf(self.spec.application.clone())];
        keys.extend(self.spec.volume.as_ref().map(|_| IndexKey::VolumeOn(self.spec.cluster.identity.clone())));
        keys
    }
}

impl BinItem {
    /// Builds the resource for `spec`. Its name is computed, so that a retry finds the record of the first attempt.
    /// `version` tells apart the contents that one object has had.
    pub fn holding(spec: BinItemSpec, version: &str, control_namespace: &str) -> Self {
        let (object, volume) = (spec.object.to_string(), spec.volume.as_ref().map_or("", |volume| &volume.uid.0));
        // An Application has one record, which each of its deletions overwrites.
        let (cluster, uid) = if spec.object.is_child() { ("", "") } else { (&*spec.cluster.identity.0, &*spec.uid.0) };
        let name = Inventory::name_prefix(&spec.application) + &digest(&[&object, cluster, uid, volume, version], 6);
        let mut item = Self::new(&name, spec);
        item.metadata.namespace = Some(control_namespace.to_owned());
        item
    }
}

impl BinItemSpec {
    pub fn is_secret(&self) -> bool {
        self.object.is(kinds::SECRET)
    }

    /// The action that a user has asked for, if any.
    pub fn action(&self) -> Option<BinAction> {
        self.request.as_ref().map(|request| request.action)
    }
}
