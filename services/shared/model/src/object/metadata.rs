//! The metadata of an object on a cluster, and the possible results of reading an object.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    ObjectKey, Uid,
    api::Stored,
    base::{
        ids::split_api_version,
        json::{items, text},
    },
};

/// The result of reading an object. It is `Gone` only if the server said that the object does not exist. Any other
/// failure is `Unknown`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observed<T> {
    Present(T),
    Gone,
    Unknown(String),
}

impl<T> Observed<T> {
    pub fn present(&self) -> Option<&T> {
        if let Self::Present(found) = self { Some(found) } else { None }
    }

    /// Returns the object, `None` if it is gone, or an error if the read failed.
    pub fn known(self) -> Result<Option<T>, String> {
        match self {
            Self::Present(found) => Ok(Some(found)),
            Self::Gone => Ok(None),
            Self::Unknown(why) => Err(why),
        }
    }
}

impl Observed<Value> {
    /// Keeps only the object's metadata. A reply without valid metadata becomes `Unknown`.
    pub fn metadata(&self) -> Observed<Live> {
        match self {
            Self::Present(object) => Live::of(object)
                .map_or_else(|| Observed::Unknown("the reply is not an object".into()), Observed::Present),
            Self::Gone => Observed::Gone,
            Self::Unknown(why) => Observed::Unknown(why.clone()),
        }
    }
}

/// The metadata of an object on a cluster, as far as Unmoor's decisions need it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Live {
    pub name: String,
    pub namespace: String,
    pub uid: Uid,
    pub resource_version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub deletion_timestamp: Option<String>,
    pub owner_references: Vec<OwnerReference>,
    /// For a webhook configuration, the names of its webhooks.
    #[serde(skip)]
    pub webhooks: Vec<String>,
    /// The fingerprint of the fields that Unmoor manages.
    #[serde(skip)]
    pub fields: String,
}

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: Uid,
}

impl OwnerReference {
    /// The owner's key, assuming that the owner is in `namespace`. The caller must supply that, because a reference
    /// does not say whether its kind is namespaced.
    pub fn key(&self, namespace: &str) -> ObjectKey {
        ObjectKey::new(split_api_version(&self.api_version).0, &self.kind, namespace, &self.name)
    }
}

impl Live {
    /// Reads an object's metadata. Returns `None` if that is invalid or has no UID, as in a manifest that was never
    /// stored.
    pub fn of(object: &Value) -> Option<Self> {
        let mut live = Self::deserialize(object.get("metadata")?).ok().filter(|live| !live.uid.0.is_empty())?;
        live.webhooks = items(&object["webhooks"]).map(|webhook| text(&webhook["name"]).to_owned()).collect();
        live.fields = crate::object::managed_fields::fingerprint(object);
        Some(live)
    }

    /// The identity, labels and annotations of one of Unmoor's own resources.
    pub fn of_resource(resource: &impl Stored) -> Self {
        let metadata = resource.meta();
        Self {
            name: resource.name().to_owned(),
            namespace: resource.namespace().to_owned(),
            uid: resource.uid(),
            labels: metadata.labels.clone().unwrap_or_default(),
            annotations: metadata.annotations.clone().unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }
}
