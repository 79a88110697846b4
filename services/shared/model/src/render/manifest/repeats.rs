//! Merges list elements that have the same key, such as two environment variables with one name. `kubectl apply`
//! accepts such lists, but server-side apply rejects them.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::{
    GroupKind,
    base::{
        json::{items, text},
        kinds,
    },
};

/// Keeps the last element for each key, which is the one that Kubernetes would use. Returns warnings about the elements
/// that were dropped.
pub(super) fn merge_repeated_keys(kind: &GroupKind, body: &mut Value) -> Vec<String> {
    let mut repeated = Vec::new();
    // Custom resources are left alone. Their lists either allow repeated keys, or `kubectl apply` fails on them too.
    if kinds::is_built_in(&kind.group) && *kind != kinds::CRD.into() {
        visit("", body, &mut repeated);
    }
    repeated
}

/// Returns the key that identifies `element` in the list called `list`, if Kubernetes tolerates repeats in that list.
fn key_of(list: &str, element: &Value) -> Option<String> {
    match list {
        "env" | "imagePullSecrets" | "secrets" => element["name"].as_str().map(str::to_owned),
        "hostAliases" => element["ip"].as_str().map(str::to_owned),
        "finalizers" => element.as_str().map(str::to_owned),
        "ports" => {
            let protocol = element["protocol"].as_str().unwrap_or("TCP");
            Some(format!("{}/{protocol}", element["containerPort"].as_u64()?))
        }
        _ => None,
    }
}

fn visit(name: &str, value: &mut Value, repeated: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| visit(name, field, repeated)),
        Value::Array(elements) => {
            let mut seen = HashSet::new();
            if !elements.iter().filter_map(|element| key_of(name, element)).all(|key| seen.insert(key)) {
                *elements = without_repeats(name, std::mem::take(elements), repeated);
            }
            elements.iter_mut().for_each(|element| visit("", element, repeated));
        }
        _ => {}
    }
}

fn without_repeats(list: &str, elements: Vec<Value>, repeated: &mut Vec<String>) -> Vec<Value> {
    // An earlier element leaves a gap, so that the positions of the others stay valid.
    let mut kept: Vec<Option<Value>> = Vec::new();
    let mut positions = HashMap::<String, usize>::new();
    let mut referenced = HashSet::<String>::new();
    for mut element in elements {
        let key = key_of(list, &element);
        let earlier = key.as_ref().and_then(|key| Some((key, *positions.get(key)?)));
        let mut position = kept.len();
        if let Some((key, earlier_position)) = earlier {
            let earlier = kept[earlier_position].take().unwrap_or_default();
            if list == "hostAliases" {
                element["hostnames"] =
                    items(&earlier["hostnames"]).chain(items(&element["hostnames"])).cloned().collect();
            } else {
                repeated.push(format!("{list} has {key} more than once, and the last one is used"));
            }
            // Kubernetes expands `$(NAME)` only after NAME is defined. If a variable in between uses this one, the
            // earlier position must be kept.
            if referenced.contains(key) && !text(&element["value"]).contains("$(") {
                position = earlier_position;
            }
        }
        let references = text(&element["value"]).split("$(").skip(1).filter_map(|rest| rest.split_once(')'));
        referenced.extend(references.map(|(name, _)| name.to_owned()));
        positions.extend(key.map(|key| (key, position)));
        kept.push(None);
        kept[position] = Some(element);
    }
    repeated.dedup();
    kept.into_iter().flatten().collect()
}
