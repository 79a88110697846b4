//! Whether an object may be deleted and created again in order to change an immutable field.

use crate::{
    api::Role,
    deletion::plan::forbids_replacement,
    inventory::{Change, Existing},
    object::{marks::SYNC_OPTIONS_ANNOTATION, metadata::Live},
};

/// Fails with what a person can do, or with why the object is not recreated although its manifest asks for that.
pub fn check(change: &Change, found: Option<(&Existing, &Live)>, control_namespace: &str) -> Result<(), String> {
    let manifest = change.manifest;
    if !manifest.recreates {
        return Err(match manifest.role {
            Role::Object => {
                format!("to have it recreated, annotate it {SYNC_OPTIONS_ANNOTATION}: Force=true,Replace=true")
            }
            _ => "delete the old one".into(),
        });
    }
    // If Git has not changed, the object that differs in an immutable field is one that someone else has put there.
    let is_ours = |(existing, _): &(&Existing, &Live)| existing.resource_version.is_none() && !change.is_drift;
    let refusal = match found.filter(is_ours) {
        Some((existing, live)) => forbids_replacement(&manifest.key, live, existing.origin, control_namespace),
        None => Some("it was not made by this Application".to_owned()),
    };
    refusal.map_or(Ok(()), |why| Err(format!("it is not recreated, since {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{api::Origin, fixtures::*, inventory::Difference, render::manifest::Manifest};

    #[test]
    fn only_our_own_unkept_object_is_recreated_and_only_if_its_manifest_asks() {
        let key = config_map("a");
        let ours = Existing { uid: uid_of(&key), resource_version: None, origin: Origin::Created, epoch: 0 };
        let borrowed = Existing { origin: Origin::Borrowed, ..ours.clone() };
        let nobodys = Existing { resource_version: Some("7".into()), ..ours.clone() };
        let (plain, mut kept) = (marked(&key), marked(&key));
        kept.annotations.insert("unmoor.dev/keep".into(), "true".into());
        for (recreates, is_drift, existing, live, expected) in [
            (true, false, &ours, &plain, true),
            (false, false, &ours, &plain, false),
            (true, true, &ours, &plain, false),
            (true, false, &borrowed, &plain, false),
            (true, false, &nobodys, &plain, false),
            (true, false, &ours, &kept, false),
        ] {
            let manifest = &Manifest { key: key.clone(), recreates, ..Manifest::default() };
            let change = Change { manifest, difference: Difference::Outdated(existing.clone()), is_drift };
            assert_eq!(check(&change, Some((existing, live)), "ops").is_ok(), expected, "{change:?}");
        }
    }
}
