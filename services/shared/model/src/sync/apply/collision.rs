//! Finds the live fields that are not in Git and that conflict with a manifest, from the causes in the API server's
//! refusal.

use serde_json::{Map, Value};

use super::is_about_immutability;

/// One of the causes in a 422 reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The field's path without list indexes. The indexes refer to the server's merged object, which Unmoor never sees.
    path: String,
    /// The field is inside an element of a list.
    is_in_list: bool,
    message: String,
}

impl Cause {
    /// Returns `None` if Unmoor must not fix the cause by removing a field: the field is immutable, or is outside
    /// `spec`.
    pub fn new(field: &str, message: &str) -> Option<Self> {
        let path: String = field.split('[').map(|part| part.split_once(']').map_or(part, |(_, after)| after)).collect();
        let is_curable = path.starts_with("spec") && !is_about_immutability(message);
        is_curable.then(|| Self { path, is_in_list: field.contains('['), message: message.to_owned() })
    }

    /// The field of the map at `parent` that the cause is about. It is empty if the cause is about the map itself.
    fn field_in(&self, parent: &str) -> Option<&str> {
        let rest = self.path.strip_prefix(parent)?;
        rest.strip_prefix('.').filter(|name| !name.contains('.')).or(rest.is_empty().then_some(""))
    }

    /// Whether this cause requires removing the field `name`, which is in the live map at `parent` but not in Git.
    pub(super) fn rules_out_field(
        &self,
        parent: &str,
        name: &str,
        live: &Map<String, Value>,
        wanted: &Map<String, Value>,
    ) -> bool {
        let Some(blamed) = self.field_in(parent) else { return false };
        // Before the last colon the message quotes the value, with the names of fields that are not at fault.
        let detail = self.message.rsplit(": ").next().unwrap_or_default();
        if blamed == name {
            // A value that is only out of range, such as someone else's resource request above the limit in Git, is not
            // removed. The user who set it must change it.
            let is_excluded = ["may not be specified", "may not be used", "must not be set", "only allowed for"]
                .iter()
                .any(|wording| detail.contains(wording));
            // The path has no index, so assume that the cause is about a list element that Git changes.
            let is_changed = wanted.iter().any(|(field, value)| live.get(field) != Some(value));
            return (is_excluded || self.message.starts_with("Forbidden")) && (is_changed || !self.is_in_list);
        }

        // Where only one of several fields may be set, the server may blame the one that Git adds, or their parent.
        let is_added = |field: &str| wanted.contains_key(field) && !live.contains_key(field);
        let blames_addition = is_added(blamed) || (blamed.is_empty() && wanted.keys().any(|field| is_added(field)));
        let is_named = detail.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == name);
        let allows_one = ["more than 1", "more than one"].iter().any(|wording| detail.contains(wording));
        blames_addition && (is_named || (allows_one && live[name].is_object()))
    }

    /// Whether this cause requires removing `element`, which is in the live list at `path` but not in Git.
    pub(super) fn rules_out_element(&self, path: &str, element: &Value, wanted: &[Value]) -> bool {
        let Some(blamed) = self.field_in(path) else { return false };
        match element.get(blamed) {
            Some(value) => {
                self.message.starts_with("Duplicate value") && wanted.iter().any(|own| own.get(blamed) == Some(value))
            }
            // A Service's only port needs no name, but each of two ports does.
            None => self.message.starts_with("Required value") && !blamed.is_empty(),
        }
    }
}
