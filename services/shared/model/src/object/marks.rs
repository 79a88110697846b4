//! The labels and annotations that say whose an object is, and those that ask for it to be kept.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    AppRef, InstallationId, ObjectKey,
    api::{APP_LABEL, LINEAGE_ANNOTATION, Lineage, Origin, Stored},
    object::metadata::Live,
};

pub const INSTALLATION_LABEL: &str = "unmoor.dev/installation";
pub const OWNER_ANNOTATION: &str = "unmoor.dev/owner";
pub const SYNC_OPTIONS_ANNOTATION: &str = "argocd.argoproj.io/sync-options";
pub const WAVE_ANNOTATION: &str = "argocd.argoproj.io/sync-wave";
pub const WEIGHT_ANNOTATION: &str = "helm.sh/hook-weight";
/// On a hook's object, the run that it was applied for.
pub const RUN_ANNOTATION: &str = "unmoor.dev/hook-run";

/// The value of the owner annotation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub installation: InstallationId,
    pub application: AppRef,
    pub origin: Origin,
    pub epoch: u32,
    /// The object that the mark was put on, so that a copy gives itself away.
    pub object: ObjectKey,
}

impl Owner {
    /// The owner of the object at `key`, if its annotation was written for that very object.
    pub fn of(key: &ObjectKey, live: &Live) -> Option<Self> {
        Self::written_on(live).filter(|owner| owner.object == *key)
    }

    /// The same for one of Unmoor's own resources.
    pub fn of_resource(key: &ObjectKey, resource: &impl Stored) -> Option<Self> {
        let owner: Self = serde_json::from_str(resource.annotation(OWNER_ANNOTATION)?).ok()?;
        (owner.object == *key).then_some(owner)
    }

    /// The annotation as it stands, which may have been copied from another object.
    pub fn written_on(live: &Live) -> Option<Self> {
        serde_json::from_str(live.annotation(OWNER_ANNOTATION)?).ok()
    }

    pub fn is(&self, installation: &InstallationId, application: &AppRef) -> bool {
        self.installation == *installation && self.application == *application
    }

    /// Puts the marks on a manifest, or on an empty object to make a merge patch.
    pub fn stamp(&self, object: &mut Value) {
        let metadata = &mut object["metadata"];
        metadata["labels"][INSTALLATION_LABEL] = json!(self.installation);
        metadata["labels"][APP_LABEL] = json!(self.application.hash());
        metadata["annotations"][OWNER_ANNOTATION] = json!(json!(self).to_string());
    }
}

impl Lineage {
    pub fn of_live(application: &Live) -> Option<Self> {
        Self::parse(&application.name, application.annotation(LINEAGE_ANNOTATION)?)
    }
}

/// The merge patch that takes our marks off.
pub fn erasure() -> Value {
    json!({"metadata": {"labels": {INSTALLATION_LABEL: null, APP_LABEL: null}, "annotations": {OWNER_ANNOTATION: null}}})
}

pub fn has_marks(live: &Live) -> bool {
    live.label(INSTALLATION_LABEL).or(live.label(APP_LABEL)).or(live.annotation(OWNER_ANNOTATION)).is_some()
}

/// The options in the value of Argo CD's per-object annotation.
pub fn sync_options(annotation: &str) -> impl Iterator<Item = &str> {
    annotation.split(',').map(str::trim).filter(|option| !option.is_empty())
}

/// The sync wave that an object's annotations give it.
pub fn wave(live: &Live) -> i32 {
    let wave = live.annotation(WAVE_ANNOTATION).or(live.annotation(WEIGHT_ANNOTATION));
    wave.and_then(|wave| wave.trim().parse().ok()).unwrap_or(0)
}

/// The mark that asks for this object to be kept. Case and placement are forgiven: the mistake would cost data.
pub fn keep_mark(live: &Live) -> Option<String> {
    const SPELLINGS: [(&str, &str); 5] = [
        ("unmoor.dev/keep", "true"),
        ("helm.sh/resource-policy", "keep"),
        (SYNC_OPTIONS_ANNOTATION, "Prune=false"),
        (SYNC_OPTIONS_ANNOTATION, "Delete=false"),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ];
    let is_marked = |name: &str, wanted: &str| {
        let values = [live.annotation(name), live.label(name)].into_iter().flatten();
        values.flat_map(sync_options).any(|value| value.eq_ignore_ascii_case(wanted))
    };
    SPELLINGS.iter().find(|(name, value)| is_marked(name, value)).map(|(name, value)| format!("{name}: {value}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    /// Objects on users' clusters carry exactly this. A later release must read it.
    #[test]
    fn the_stored_form_of_the_marks_is_fixed() {
        let key = ObjectKey::new("apps", "Deployment", "shop", "web");
        let owner = Owner { epoch: 2, ..owner_of(&key) };
        let mut object = json!({});
        owner.stamp(&mut object);
        let annotation = r#"{"application":{"name":"shop","namespace":"ops"},"epoch":2,"installation":"here","object":{"group":"apps","kind":"Deployment","name":"web","namespace":"shop"},"origin":"Created"}"#;
        assert_eq!(object["metadata"]["annotations"][OWNER_ANNOTATION], annotation);
        assert_eq!(object["metadata"]["labels"][APP_LABEL], "d7f7e531c01f49bf6822");
    }

    #[test]
    fn a_copied_annotation_names_no_owner() {
        let original = config_map("a");
        let live = marked(&original);
        assert!(Owner::of(&original, &live).is_some());
        for copy in
            [config_map("b"), ObjectKey::new("", "Secret", "shop", "a"), ObjectKey::new("", "ConfigMap", "x", "a")]
        {
            assert_eq!(Owner::of(&copy, &live), None);
        }
    }
}
