//! The `fieldsV1` sets in `metadata.managedFields`.

use serde_json::{Map, Value};

/// The fields that some managers own at one position in an object, and below that position.
#[derive(Clone, Default)]
pub struct FieldSet<'a>(Vec<&'a Map<String, Value>>);

impl<'a> FieldSet<'a> {
    /// Combines these entries of `managedFields`, positioned at the root of the object.
    pub fn of(entries: impl Iterator<Item = &'a Value>) -> Self {
        Self(entries.filter_map(|entry| entry["fieldsV1"].as_object()).collect())
    }

    /// Whether a manager owns the field at this position, or any field below it.
    pub fn is_owned(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether the field at this position is owned as a whole, as an atomic list or map is.
    pub fn is_leaf(&self) -> bool {
        self.is_owned() && self.0.iter().all(|set| set.is_empty())
    }

    /// Moves down to the field with this name.
    pub fn field(&self, name: &str) -> Self {
        let member = format!("f:{name}");
        Self(self.0.iter().filter_map(|set| set.get(&member)?.as_object()).collect())
    }

    /// The elements of the list at this position, each with its identity. The identity is the map of the element's key
    /// fields, or the element's own value.
    pub fn elements(&self) -> Vec<(Value, Self)> {
        let members = self.0.iter().flat_map(|set| set.iter());
        members
            .filter_map(|(member, below)| {
                let identity = member.strip_prefix("k:").or(member.strip_prefix("v:"))?;
                Some((serde_json::from_str(identity).ok()?, Self(vec![below.as_object()?])))
            })
            .collect()
    }

    /// Combines the sets in `elements` whose identity matches `element`.
    pub fn of_element(elements: &[(Value, Self)], element: &Value) -> Self {
        let matching = elements.iter().filter(|(identity, _)| is_element_with(identity, element));
        Self(matching.flat_map(|(_, set)| set.0.iter().copied()).collect())
    }
}

/// Whether an element of a list has this identity. A manifest may leave out a key that has a default.
pub fn is_element_with(identity: &Value, element: &Value) -> bool {
    let Some(keys) = identity.as_object() else { return identity == element };
    let agrees = |(name, key): (&String, &Value)| match element.get(name) {
        Some(value) => value == key,
        None => name != "protocol" || key == "TCP",
    };
    keys.keys().any(|name| element.get(name).is_some()) && keys.iter().all(agrees)
}
