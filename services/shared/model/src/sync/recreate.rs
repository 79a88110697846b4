//! Decides whether an object may be deleted and created again in order to change an immutable field.

use crate::{
    api::Role,
    deletion::plan::forbids_replacement,
    inventory::{Change, Existing},
    object::{marks::SYNC_OPTIONS_ANNOTATION, metadata::Live},
};

/// Checks that the object may be recreated. If the manifest does not ask for that, the error says what the user can do.
/// Otherwise the error says why the object is not recreated.
pub fn check(change: &Change, found: Option<(&Existing, &Live)>, control_namespace: &str) -> Result<(), String> {
    let manifest = change.manifest;
    if !manifest.recreates {
        return Err(match manifest.role {
            Role::Object => {
                format!(
                    "to let Unmoor delete and recreate it, annotate its manifest with \
                     {SYNC_OPTIONS_ANNOTATION}: Force=true,Replace=true"
                )
            }
            _ => "delete the existing object, so that the hook can be created again".into(),
        });
    }
    // If Git has not changed and an immutable field differs, someone else must have replaced the object.
    let is_ours = |(existing, _): &(&Existing, &Live)| existing.resource_version.is_none() && !change.is_drift;
    let refusal = match found.filter(is_ours) {
        Some((existing, live)) => forbids_replacement(&manifest.key, live, existing.origin, control_namespace),
        None => Some("it was not created by this Application".to_owned()),
    };
    refusal.map_or(Ok(()), |why| Err(format!("it is not recreated, because {why}")))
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
