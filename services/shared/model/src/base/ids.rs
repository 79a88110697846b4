//! Types for names and identities. Each has its own type, so that the compiler catches a mix-up.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(pub String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }
    };
}

text_id! {
    /// The cluster's identity, which is normally the UID of its `kube-system` namespace.
    ClusterId
}
text_id! {
    /// The UID of a Kubernetes object. An object that is deleted and created again gets a new UID.
    Uid
}
text_id! {
    /// The ID of one installation of Unmoor.
    InstallationId
}

impl InstallationId {
    /// Computes the ID of the installation that uses this control namespace on this hub.
    pub fn derive(hub: &ClusterId, control_namespace: &str) -> Self {
        Self(digest(&[&hub.0, control_namespace], 8))
    }
}

/// The first `bytes` bytes of a SHA-256 over `parts`, in hex. Never change this function, because stored names and
/// marks depend on it.
pub fn digest(parts: &[&str], bytes: usize) -> String {
    digest_of_bytes(parts.iter().map(|part| part.as_bytes()), bytes)
}

/// Like [`digest`], for parts that need not be text.
pub fn digest_of_bytes<'a>(parts: impl IntoIterator<Item = &'a [u8]>, bytes: usize) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part);
        hasher.update([0]);
    }
    hex::encode(&hasher.finalize()[..bytes])
}

/// A Kubernetes kind and its API group. The core group is the empty string.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned() }
    }

    /// The key of the object of this kind with this namespace and name.
    pub fn named(&self, namespace: &str, name: &str) -> ObjectKey {
        ObjectKey::new(&self.group, &self.kind, namespace, name)
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

/// Splits `apps/v1` into group and version. The core group is the empty string.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Identifies a Kubernetes object. It has no API version, because one object can be served under several versions.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ObjectKey {
    /// The object's API group. Empty for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The object's kind, such as Deployment.
    pub kind: String,
    /// The object's namespace. Empty for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl ObjectKey {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::new(&self.group, &self.kind)
    }

    /// Whether the object has this group and kind.
    pub fn is(&self, (group, kind): (&str, &str)) -> bool {
        self.group == group && self.kind == kind
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.group_kind(), self.name),
            namespace => write!(f, "{} {namespace}/{}", self.group_kind(), self.name),
        }
    }
}

/// A reference to an Application or ApplicationSet by name. It has no UID, so an Application that is created again with
/// the same name finds the same Inventory.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct AppRef {
    /// The namespace of the Application or ApplicationSet.
    pub namespace: String,
    /// The name of the Application or ApplicationSet.
    pub name: String,
}

impl AppRef {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// Whether an Application can have this name.
    pub fn is_valid(&self) -> bool {
        crate::base::text::is_dns_name(&self.namespace) && crate::base::text::is_dns_name(&self.name)
    }

    /// A hash of the namespace and name that fits in a label value. The name itself can have up to 253 characters.
    pub fn hash(&self) -> String {
        digest(&[&self.namespace, &self.name], 10)
    }
}

impl fmt::Display for AppRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
