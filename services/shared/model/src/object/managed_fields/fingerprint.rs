//! A short digest of an object that changes whenever one of Unmoor's fields may have changed.

use serde_json::Value;

use super::{is_our_apply, managers};
use crate::{
    base::{
        ids::digest,
        json::{items, text},
    },
    object::managed_fields::{FieldSet, is_element_with},
};

/// The lists whose order matters. Someone can reorder such a list without changing who manages its fields.
const ORDERED_LISTS: [&str; 3] = ["initContainers", "containers", "env"];

/// Returns a digest of the set of fields that Unmoor manages, and of the time when Unmoor last changed them. The time
/// distinguishes a copy of the object from before an apply from a copy from after it. A second part, after a dot,
/// covers the order of Unmoor's elements in lists.
pub fn fingerprint(object: &Value) -> String {
    let Some(ours) = managers(object).find(is_our_apply) else { return "none".to_owned() };
    let fields = ours["fieldsV1"].to_string();
    let mut parts = vec![fields.as_str(), text(&ours["time"])];
    // An apply of `stringData` overwrites `data` without changing who manages `data`. Only the resourceVersion shows
    // such a change.
    if FieldSet::of(managers(object)).field("stringData").is_owned() {
        parts.push(text(&object["metadata"]["resourceVersion"]));
    }

    let mut order = String::new();
    note_order(&FieldSet::of([ours].into_iter()).field("spec"), &object["spec"], &mut order);
    match order.as_str() {
        "" => digest(&parts, 4),
        order => format!("{}.{}", digest(&parts, 4), digest(&[order], 2)),
    }
}

/// Whether the live fingerprint matches the recorded one. Unmoor 0.1 recorded only the first part, which also matches.
pub fn is_unchanged(recorded: &str, live: &str) -> bool {
    recorded == live || live.split_once('.').is_some_and(|(fields, _)| fields == recorded)
}

fn note_order(ours: &FieldSet, value: &Value, order: &mut String) {
    for (name, field) in value.as_object().into_iter().flatten().filter(|_| ours.is_owned()) {
        if field.is_object() {
            note_order(&ours.field(name), field, order);
        } else if ORDERED_LISTS.contains(&name.as_str()) {
            let elements = ours.field(name).elements();
            for element in items(field) {
                let Some(index) = elements.iter().position(|(identity, _)| is_element_with(identity, element)) else {
                    continue;
                };
                if elements.len() > 1 {
                    order.push_str(&format!("{index},"));
                }
                note_order(&elements[index].1, element, order);
            }
        }
    }
}
