//! Guard 2: what is never deleted, though it is ours.

use crate::{
    ObjectKey,
    api::{Origin, crd_names},
    base::kinds,
    object::{marks::keep_mark, metadata::Live},
};

const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];
const PART_OF_UNMOOR: &str = "it is part of Unmoor's own installation";

pub(crate) fn reason(key: &ObjectKey, live: &Live, origin: Origin, control_namespace: &str) -> Option<String> {
    let name = key.name.as_str();
    let is_unmoor = (key.is(kinds::NAMESPACE) && name == control_namespace)
        || (key.is(kinds::CRD) && crd_names().contains(&name))
        || key.is(kinds::INVENTORY);
    if origin == Origin::Borrowed {
        Some("it was there before the Application, and only borrowed".into())
    } else if key.is(kinds::NAMESPACE) && SYSTEM_NAMESPACES.contains(&name) {
        Some("it is a system namespace".into())
    } else if is_unmoor {
        Some(PART_OF_UNMOOR.into())
    } else {
        asks_to_be_kept(live)
    }
}

/// Why an object's labels or annotations forbid its deletion. No other rule of this guard may look at them, since the
/// watcher asks only this before a teardown skips the read of an object.
pub fn asks_to_be_kept(live: &Live) -> Option<String> {
    if live.label("app.kubernetes.io/part-of") == Some("unmoor") {
        return Some(PART_OF_UNMOOR.into());
    }
    keep_mark(live).map(|mark| format!("it is marked {mark}"))
}

/// Why this object cannot be recreated. Asked before the intent is written, since keeping an object also gives it up.
pub fn forbids_replacement(key: &ObjectKey, live: &Live, origin: Origin, control_namespace: &str) -> Option<String> {
    let container = key.is_container().then(|| "it would take its contents along".to_owned());
    reason(key, live, origin, control_namespace).or(container)
}
