//! Removes the parts of a manifest that must not be sent in a server-side apply.

use serde_json::Value;

use crate::{ObjectKey, base::kinds};

/// Turns a manifest into the body of an apply. The manifest's checksum is not affected.
pub fn prepare(key: &ObjectKey, body: &mut Value) {
    remove_nulls(body);
    // Kubernetes fills the rules of an aggregated ClusterRole. Applying `rules: []` would take everyone's rights away.
    if key.is(kinds::CLUSTER_ROLE) && body["aggregationRule"].is_object() {
        body.as_object_mut().and_then(|fields| fields.remove("rules"));
    }
}

/// For `kubectl apply` a null means that the field is not set. Server-side apply would store it, or refuse it.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for (name, field) in fields {
                if !holds_user_values(name, field) {
                    remove_nulls(field);
                }
            }
        }
        Value::Array(elements) => elements.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}

/// Whether a null inside this field has a meaning and must stay. Among Helm values a null removes the chart's default,
/// and in a list generator it is the value of a parameter.
fn holds_user_values(name: &str, field: &Value) -> bool {
    match field {
        Value::Object(_) => name == "values" || name == "valuesObject" || name.ends_with("Values"),
        Value::Array(_) => name == "elements",
        _ => false,
    }
}
