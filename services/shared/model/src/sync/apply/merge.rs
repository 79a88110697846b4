//! The three-way merge of `kubectl apply`, for the changes that a server-side apply cannot make.
//!
//! A server-side apply removes a field only if no other manager owns it, and never removes a default. It also stores
//! null for a map that it empties. In those cases Unmoor computes the whole object here and writes it first. The apply
//! that follows then changes nothing but the owners of fields.

use serde_json::{Map, Value, json};

use super::Cause;
use crate::object::managed_fields::{FieldSet, is_element_with, is_our_apply, managers};

/// Maps that several parties write to. If Git drops one, only Git's own keys are removed from it.
const SHARED_MAPS: [&str; 3] = ["metadata", "labels", "annotations"];

/// The inputs of a three-way merge of one object.
pub struct ThreeWayMerge<'a> {
    /// The object on the cluster, at the manifest's API version, with its `managedFields`.
    pub live: &'a Value,
    pub wanted: &'a Value,
    /// The manifest that was applied before, or null. It shows which fields Unmoor applied, even if another field
    /// manager has since taken them over.
    pub previous: &'a Value,
    /// The reasons why the API server refused earlier attempts.
    pub causes: &'a [Cause],
}

/// The path, previous value and field managers of one place in the object.
struct Place<'a> {
    /// The path without list indexes, as in a [`Cause`].
    path: String,
    previous: Option<&'a Value>,
    ours: FieldSet<'a>,
    theirs: FieldSet<'a>,
    /// The fields that were written through a subresource, such as an autoscaler's replicas through `scale`. They are
    /// not removed when Git drops them.
    controlled: FieldSet<'a>,
}

impl<'a> Place<'a> {
    fn field(&self, name: &str) -> Self {
        Self {
            path: if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) },
            previous: self.previous.and_then(|previous| previous.get(name)),
            ours: self.ours.field(name),
            theirs: self.theirs.field(name),
            controlled: self.controlled.field(name),
        }
    }

    fn was_applied(&self) -> bool {
        (self.ours.is_owned() || self.previous.is_some()) && !self.controlled.is_owned()
    }

    fn is_atomic(&self) -> bool {
        let sets = [&self.ours, &self.theirs];
        sets.iter().any(|set| set.is_owned()) && sets.iter().all(|set| set.is_leaf() || !set.is_owned())
    }
}

impl ThreeWayMerge<'_> {
    /// The object as `kubectl apply` would leave it. `None` if a server-side apply can reach that by itself.
    pub fn result(&self) -> Option<Value> {
        let (merged, is_needed) = self.merge();
        is_needed.then_some(merged)
    }

    /// The merged object as the body of a create request. It includes the fields that others have set.
    pub fn as_new_object(&self) -> Value {
        let mut object = self.merge().0;
        object["metadata"] = self.wanted["metadata"].clone();
        object
    }

    fn merge(&self) -> (Value, bool) {
        let is_controller = |entry: &&Value| entry["subresource"].is_string();
        let top = Place {
            path: String::new(),
            previous: Some(self.previous),
            ours: FieldSet::of(managers(self.live).filter(is_our_apply)),
            theirs: FieldSet::of(managers(self.live).filter(|entry| !is_our_apply(entry) && !is_controller(entry))),
            controlled: FieldSet::of(managers(self.live).filter(is_controller)),
        };
        let mut walk = Walk { causes: self.causes, is_needed: false };
        let merged = walk.value(&top, self.live, self.wanted);
        (merged, walk.is_needed)
    }
}

struct Walk<'a> {
    causes: &'a [Cause],
    /// Whether the merge has made a change that a server-side apply would not make.
    is_needed: bool,
}

impl Walk<'_> {
    fn value(&mut self, place: &Place, live: &Value, wanted: &Value) -> Value {
        let merged = match (live, wanted) {
            _ if place.is_atomic() => return wanted.clone(),
            (Value::Object(live), Value::Object(wanted)) => Value::Object(self.map(place, live, wanted)),
            (Value::Array(live), Value::Array(wanted)) => Value::Array(self.list(place, live, wanted)),
            _ => return wanted.clone(),
        };
        self.is_needed |= merged != *live && (merged == json!({}) || merged == json!([]));
        merged
    }

    fn map(&mut self, place: &Place, live: &Map<String, Value>, wanted: &Map<String, Value>) -> Map<String, Value> {
        let mut merged = wanted.clone();
        for (name, value) in live {
            let below = place.field(name);
            let is_shared = place.path.is_empty() || SHARED_MAPS.contains(&name.as_str());
            let kept = match (wanted.get(name), value) {
                (Some(wanted), _) => Some(self.value(&below, value, wanted)),
                (None, Value::Object(fields)) if is_shared && below.was_applied() => {
                    Some(self.map(&below, fields, &Map::new())).filter(|rest| !rest.is_empty()).map(Value::Object)
                }
                (None, _) => {
                    let collides =
                        self.causes.iter().any(|cause| cause.rules_out_field(&place.path, name, live, wanted));
                    self.keeps(&below, collides).then(|| value.clone())
                }
            };
            merged.extend(kept.map(|value| (name.clone(), value)));
        }
        merged
    }

    fn list(&mut self, place: &Place, live: &[Value], wanted: &[Value]) -> Vec<Value> {
        let (ours, theirs) = (place.ours.elements(), place.theirs.elements());
        let mut merged = wanted.to_vec();
        if ours.is_empty() && theirs.is_empty() {
            return merged;
        }

        // Elements from Git keep Git's order. Any other element stays in front of the element from Git that follows
        // it in the live list.
        let (mut others, mut unplaced) = (Vec::new(), Vec::new());
        for element in live {
            let identity = ours.iter().chain(&theirs).find(|(identity, _)| is_element_with(identity, element));
            let is_same = |other: &Value| match identity {
                Some((identity, _)) => is_element_with(identity, other),
                None => other == element,
            };
            let below = Place {
                path: place.path.clone(),
                previous: place.previous.and_then(|list| list.as_array()?.iter().find(|other| is_same(other))),
                ours: FieldSet::of_element(&ours, element),
                theirs: FieldSet::of_element(&theirs, element),
                controlled: FieldSet::default(),
            };
            if let Some(index) = wanted.iter().position(is_same) {
                merged[index] = self.value(&below, element, &wanted[index]);
                others.extend(unplaced.drain(..).map(|other| (index, other)));
                continue;
            }
            let collides = self.causes.iter().any(|cause| cause.rules_out_element(&place.path, element, wanted));
            if self.keeps(&below, collides) {
                unplaced.push(element.clone());
            }
        }
        others.sort_by_key(|(index, _)| *index);
        for (index, other) in others.into_iter().rev() {
            merged.insert(index, other);
        }
        merged.extend(unplaced);
        merged
    }

    /// Whether to keep a field or list element that is in the live object but not in Git.
    fn keeps(&mut self, place: &Place, collides: bool) -> bool {
        if place.was_applied() {
            self.is_needed |= place.theirs.is_owned() || !place.ours.is_owned();
            return false;
        }
        self.is_needed |= collides;
        !collides
    }
}

/// The JSON patch that turns `live` into `merged`. The server refuses it with 409 if the object has changed since.
///
/// Unmoor patches because an account that may apply need not have the right to `update`. A merge patch would not do,
/// since it cannot store a null among Helm values.
pub fn replacement_patch(live: &Value, merged: &Value) -> Value {
    let pointer = |name: &str| format!("/{}", name.replace('~', "~0").replace('/', "~1"));
    let fields = |object: &'_ Value| object.as_object().cloned().unwrap_or_default();
    let set = fields(merged).into_iter().filter(|(name, value)| name == "metadata" || live.get(name) != Some(value));
    let removed = fields(live).into_iter().filter(|(name, _)| merged.get(name).is_none());

    let add = |name: &str, value: Value| json!({"op": "add", "path": pointer(name), "value": value});
    // Removing a field that has just gone would fail with 422, before the server compares the resourceVersion.
    let remove = |name: &str| [add(name, Value::Null), json!({"op": "remove", "path": pointer(name)})];
    set.map(|(name, value)| add(&name, value)).chain(removed.flat_map(|(name, _)| remove(&name))).collect()
}
