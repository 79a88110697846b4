//! Tracks the objects of one kind on one cluster that carry Unmoor's marks, and decides which changes to report.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use unmoor_model::{
    AppRef, GroupKind, ObjectKey, Uid,
    api::Health,
    base::ids::digest,
    deletion::plan::plain_at_epoch,
    object::{
        health::{HealthCheck, has_state},
        marks::Owner,
        metadata::Live,
    },
};

/// The parts of an object that the watcher keeps in memory.
#[derive(Clone)]
pub struct ObjectSummary {
    pub uid: Uid,
    pub key: ObjectKey,
    /// The owning Application. It is `None` if the marks were removed, or were copied from another object.
    pub application: Option<AppRef>,
    /// A fingerprint that changes when someone changes a field that Unmoor applied.
    pub fields: String,
    pub health: Health,
    /// See `WatchedObject.plain_at_epoch`.
    pub plain_at_epoch: Option<u32>,
    pub resource_version: String,
    /// A digest of the generation, labels and annotations, so it ignores status updates. For a kind without a
    /// generation the resourceVersion is used, and then every write changes the digest.
    edition: String,
}

impl ObjectSummary {
    /// The parts whose change the reconciler must hear about.
    fn substance(&self) -> impl PartialEq {
        (&self.fields, &self.health, &self.edition)
    }

    pub fn of(kind: &GroupKind, object: &Value, check: &dyn HealthCheck) -> Option<Self> {
        let live = Live::of(object)?;
        let metadata = &object["metadata"];
        let key = kind.named(&live.namespace, &live.name);
        let edition = [
            metadata.get("generation").unwrap_or(&metadata["resourceVersion"]),
            &metadata["labels"],
            &metadata["annotations"],
        ];
        let owner = Owner::of(&key, &live);
        Some(Self {
            plain_at_epoch: plain_at_epoch(&key, &live),
            application: owner.map(|owner| owner.application),
            resource_version: live.resource_version,
            health: check.health(kind, object),
            edition: digest(&edition.map(Value::to_string).each_ref().map(String::as_str), 8),
            fields: live.fields,
            uid: live.uid,
            key,
        })
    }
}

#[derive(Default)]
pub struct View {
    objects: HashMap<Uid, ObjectSummary>,
    by_application: HashMap<AppRef, HashSet<Uid>>,
    /// The watch has failed, and has not listed since.
    pub is_broken: bool,
}

/// A change that is reported to the reconciler.
pub enum Finding {
    Gone(ObjectSummary),
    Changed(ObjectSummary),
}

impl View {
    pub fn update(&mut self, now: ObjectSummary) -> Option<Finding> {
        let before = self.remove(&now.uid);
        if let Some(application) = &now.application {
            self.by_application.entry(application.clone()).or_default().insert(now.uid.clone());
            self.objects.insert(now.uid.clone(), now.clone());
        }
        match before {
            Some(before) if before.application != now.application => Some(Finding::Gone(before)),
            Some(before) if before.substance() == now.substance() => None,
            Some(_) => Some(Finding::Changed(now)),
            // The reconciler has just created the object, so it needs an event only if there is a status to follow.
            None => has_state(&now.key.group_kind()).then_some(Finding::Changed(now)),
        }
    }

    pub fn remove(&mut self, uid: &Uid) -> Option<ObjectSummary> {
        let summary = self.objects.remove(uid)?;
        let application = summary.application.as_ref()?;
        if self.by_application.get_mut(application).is_some_and(|uids| uids.remove(uid) && uids.is_empty()) {
            self.by_application.remove(application);
        }
        Some(summary)
    }

    pub fn of(&self, application: &AppRef) -> impl Iterator<Item = &ObjectSummary> {
        self.by_application.get(application).into_iter().flatten().filter_map(|uid| self.objects.get(uid))
    }
}
