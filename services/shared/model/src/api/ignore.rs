use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{UnknownFields, is_default, refuse_unknown_fields};
use crate::{
    ObjectKey, Problem, Reason,
    base::{field_path::FieldPath, kinds},
};

/// Fields of some objects whose live values are no drift.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoreRule {
    /// The API group, empty for the core group, or * for any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: String,
    /// The kind, or * for any.
    pub kind: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Such as /spec/replicas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub json_pointers: Vec<String>,
    /// Such as .webhooks[]?.clientConfig.caBundle.
    #[serde(default, skip_serializing_if = "is_default")]
    pub jq_path_expressions: Vec<String>,
    /// Whatever these field managers have set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub managed_fields_managers: Vec<String>,
    #[serde(flatten)]
    pub unknown_fields: UnknownFields,
}

impl IgnoreRule {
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

    pub fn paths(&self) -> Result<Vec<FieldPath>, Problem> {
        let invalid = |text: &str, why| Reason::InvalidSpec.because(format!("spec.ignoreDifferences: {text:?} {why}"));
        let pointer = |text: &String| {
            FieldPath::from_pointer(text).ok_or_else(|| invalid(text, "is not a JSON pointer, which begins with /"))
        };
        let jq = |text: &String| {
            FieldPath::from_jq(text)
                .ok_or_else(|| invalid(text, "is not supported; use fields, indices, [] and select(.field == value)"))
        };
        self.json_pointers.iter().map(pointer).chain(self.jq_path_expressions.iter().map(jq)).collect()
    }

    pub(super) fn validate(&self) -> Result<(), Problem> {
        refuse_unknown_fields(kinds::APPLICATION, [("spec.ignoreDifferences", &self.unknown_fields)])?;
        if [&self.group, &self.kind].iter().any(|it| *it != "*" && it.contains(['*', '?', '['])) {
            return Err(Reason::InvalidSpec.because("spec.ignoreDifferences: a group or kind is a whole name, or *"));
        }
        self.paths().map(drop)
    }
}
