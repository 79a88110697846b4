//! Helpers to read JSON whose shape is not guaranteed. A value that is missing or has the wrong type reads as empty.

use serde_json::Value;

/// The elements of a JSON array. Any other value has no elements.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The text of a JSON string. Any other value gives the empty string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The condition of this type in an object's status.
pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).find(|condition| condition["type"] == kind)
}
