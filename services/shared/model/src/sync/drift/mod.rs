//! Whether a live object still is as Git wants it.
//!
//! Whoever changes or removes a field takes it from its manager. So while our own entry in `managedFields` stays as
//! our apply left it, none of our fields has changed, whatever else has. When it differs, a dry-run apply decides.

mod backoff;
mod diff;
#[cfg(test)]
mod tests;

pub use backoff::SelfHealBackoff;
pub use diff::unified_diff;
use serde_json::Value;

use crate::{
    ObjectKey,
    api::IgnoreRule,
    base::{field_path::FieldPath, ids::split_api_version, json::text},
    object::managed_fields::{is_our_apply, managers},
};

/// Gives the fields of `manifest` that `rules` ignore their live values.
pub fn keep_ignored(rules: &[IgnoreRule], key: &ObjectKey, live: &Value, manifest: &mut Value) {
    for rule in rules.iter().filter(|rule| rule.covers(key)) {
        let trusted =
            managers(live).filter(|it| rule.managed_fields_managers.iter().any(|name| it["manager"] == *name));
        let paths = rule
            .paths()
            .unwrap_or_default()
            .into_iter()
            .chain(trusted.flat_map(|it| FieldPath::managed(&it["fieldsV1"])));
        paths.for_each(|path| path.copy(live, manifest));
    }
}

/// Whether this HorizontalPodAutoscaler decides the replicas of the object at `key`, in its own namespace.
pub fn autoscales(autoscaler: &Value, key: &ObjectKey) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    key.is((split_api_version(text(&target["apiVersion"])).0, text(&target["kind"]))) && target["name"] == key.name
}

/// An object without what the server keeps for itself.
fn substance(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|name, _| {
            !["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"].contains(&name.as_str())
        });
    }
    object.as_object_mut().and_then(|fields| fields.remove("status"));
    object
}

/// If the apply that would give `predicted` changes anything, the managers that it would take fields from.
pub fn conflicting_managers(live: &Value, predicted: &Value) -> Option<Vec<String>> {
    let keeps_all = |entry: &Value| {
        managers(predicted).any(|it| it["manager"] == entry["manager"] && it["fieldsV1"] == entry["fieldsV1"])
    };
    let losers = managers(live).filter(|entry| !is_our_apply(entry) && !keeps_all(entry));
    (substance(live) != substance(predicted)).then(|| losers.map(|entry| text(&entry["manager"]).to_owned()).collect())
}
