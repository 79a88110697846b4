use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{UnknownFields, is_default, refuse_unknown_fields};
use crate::{
    ObjectKey, Problem, Reason,
    base::{field_path::FieldPath, kinds},
};

/// A rule that selects objects, and names the fields in which they may differ from Git.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoreRule {
    /// The API group of the objects. Leave it empty for the core group, or use `*` for any group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: String,
    /// The kind of the objects, or `*` for any kind.
    pub kind: String,
    /// Limits the rule to objects in this namespace. The default is any namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    /// Limits the rule to objects with this name. The default is any name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// The fields to ignore, as JSON pointers such as `/spec/replicas`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub json_pointers: Vec<String>,
    /// The fields to ignore, as jq paths such as `.webhooks[]?.clientConfig.caBundle`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub jq_path_expressions: Vec<String>,
    /// The names of field managers. Unmoor ignores every field that these managers have set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub managed_fields_managers: Vec<String>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

impl IgnoreRule {
    /// Whether the rule applies to this object.
    pub fn covers(&self, key: &ObjectKey) -> bool {
        [
            (&self.group, &key.group, "*"),
            (&self.kind, &key.kind, "*"),
            (&self.namespace, &key.namespace, ""),
            (&self.name, &key.name, ""),
        ]
        .into_iter()
        .all(|(rule, found, any)| rule == found || rule == any)
    }

    /// Parses the rule's JSON pointers and jq path expressions.
    pub fn paths(&self) -> Result<Vec<FieldPath>, Problem> {
        let invalid = |text: &str, why| Reason::InvalidSpec.because(format!("spec.ignoreDifferences: {text:?} {why}"));
        let pointer = |text: &String| {
            FieldPath::from_pointer(text).ok_or_else(|| invalid(text, "is not a JSON pointer; it must begin with /"))
        };
        let jq = |text: &String| {
            FieldPath::from_jq(text).ok_or_else(|| {
                invalid(text, "is not supported; use only fields, indices, [] and select(.field == value)")
            })
        };
        self.json_pointers.iter().map(pointer).chain(self.jq_path_expressions.iter().map(jq)).collect()
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        refuse_unknown_fields(kinds::APPLICATION, [("spec.ignoreDifferences", &self.unknown_fields)])?;
        if [&self.group, &self.kind].iter().any(|it| *it != "*" && it.contains(['*', '?', '['])) {
            return Err(Reason::InvalidSpec
                .because("spec.ignoreDifferences: group and kind must each be an exact name or *, not a pattern"));
        }
        self.paths().map(drop)
    }
}
