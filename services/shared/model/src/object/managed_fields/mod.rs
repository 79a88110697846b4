//! Reads which field manager owns which field of an object, according to its `metadata.managedFields`.

mod field_set;
mod fingerprint;
mod transfer;

pub(crate) use field_set::{FieldSet, is_element_with};
pub use fingerprint::{fingerprint, is_unchanged};
use serde_json::Value;
pub use transfer::*;

use crate::base::json::items;

/// The name of the field manager that Unmoor writes as.
pub const FIELD_MANAGER: &str = "unmoor";

/// The entries of the object's `managedFields`.
pub(crate) fn managers(object: &Value) -> impl Iterator<Item = &Value> {
    items(&object["metadata"]["managedFields"])
}

/// Whether this entry of `managedFields` comes from Unmoor's server-side apply.
pub(crate) fn is_our_apply(entry: &&Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply"
}
