//! Applies an ApplicationSet's `templatePatch` to a template that has been filled in.

use serde_json::{Value, json};

use super::{parameters::Parameters, template::Templates};
use crate::{
    base::json::{items, text},
    render::manifest::parse_one,
};

/// Fills `patch` in as one text, parses it, and merges it into `application`.
///
/// A value can add any field here, because the text is parsed after it is filled in. So the Project is put back
/// afterwards, as in Argo CD, and its rules still limit the result.
pub(super) fn apply(
    application: &mut Value,
    patch: &str,
    templates: &Templates,
    parameters: &Parameters,
) -> Result<(), String> {
    if patch.is_empty() {
        return Ok(());
    }
    let filled = templates.fill(&json!(patch), parameters)?;
    let mut patch =
        match parse_one("the filled-in patch", text(&filled).as_bytes()).map_err(|problem| problem.message)? {
            Value::Null => return Ok(()),
            Value::Object(patch) => patch,
            _ => return Err("write a YAML map with metadata or spec".into()),
        };
    // A section is null when conditions have left out all of its lines. That must not remove the section.
    patch.retain(|name, value| !(value.is_null() || name == "apiVersion" || name == "kind"));
    if let Some(Value::Object(spec)) = patch.get_mut("spec") {
        spec.remove("project");
    }
    // Argo CD uses a strategic merge patch, in which finalizers are the only list that is merged and not replaced.
    if let Some(Value::Array(finalizers)) =
        patch.get_mut("metadata").and_then(|metadata| metadata.get_mut("finalizers"))
    {
        let earlier = items(&application["metadata"]["finalizers"]).filter(|name| !finalizers.contains(name));
        finalizers.extend(earlier.cloned().collect::<Vec<_>>());
    }
    json_patch::merge(application, &Value::Object(patch));
    Ok(())
}
