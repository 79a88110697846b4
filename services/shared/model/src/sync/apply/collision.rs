//! Which fields that Git does not have stand in the way of a manifest, going by the API server's refusal.

use serde_json::{Map, Value};

use super::is_about_immutability;

/// One of the causes in a 422 reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The field's path without indexes. Those count in the server's merged object, which Unmoor never sees.
    path: String,
    /// The field is inside an element of a list.
    is_in_list: bool,
    message: String,
}

impl Cause {
    /// `None` for a cause that removing a field must not cure.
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

    /// Whether the field `name`, which the live map at `parent` has and Git does not, must go.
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
            // A value that is merely out of range, such as someone's request above Git's limit, is theirs to change.
            let is_excluded = ["may not be specified", "may not be used", "must not be set", "only allowed for"]
                .iter()
                .any(|wording| detail.contains(wording));
            // Without the index, the element that is meant is one that Git changes.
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

    /// Whether an element that the live list at `path` has and Git does not, must go.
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
