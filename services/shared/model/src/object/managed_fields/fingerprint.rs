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

/// The lists whose order has a meaning, and can be changed without taking a field from its manager.
const ORDERED_LISTS: [&str; 3] = ["initContainers", "containers", "env"];

/// The digest of the fields that Unmoor manages, and of when it last changed them. The time tells a view from before an
/// apply from one after. A second part, after a dot, covers the order of Unmoor's elements in lists.
pub fn fingerprint(object: &Value) -> String {
    let Some(ours) = managers(object).find(is_our_apply) else { return "none".to_owned() };
    let fields = ours["fieldsV1"].to_string();
    let mut parts = vec![fields.as_str(), text(&ours["time"])];
    // Applying `stringData` overwrites `data` and leaves its owner as it was. Only the resourceVersion shows that.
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

/// Whether the live fingerprint is the recorded one. Release 0.1 recorded only the first part.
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
