//! Reads the API server's refusals of an apply.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::base::text::some_of;

/// Whether this refusal from the API server says that a field is immutable, so that the object must be recreated.
pub fn is_about_immutability(message: &str) -> bool {
    const WORDINGS: [&str; 12] = [
        "immutable",
        // Services, Pods and Nodes.
        "may not change",
        // PriorityClasses.
        "may not be changed",
        // The roleRef of a binding.
        "cannot change",
        // StorageClasses, VolumeAttributesClasses and StatefulSets: "updates to reclaimPolicy are forbidden".
        "forbidden: updates to ",
        "may not be updated",
        "may not be modified",
        // The rest are common in the validation rules of custom resources.
        "cannot be changed",
        "cannot be updated",
        "cannot be modified",
        "can't be changed",
        "self == oldself",
    ];
    let message = message.to_lowercase();
    WORDINGS.iter().any(|wording| message.contains(wording))
}

/// Explains an error that means that the manifest is too large or does not match its kind's schema. Returns `None` for
/// any other error.
///
/// Server-side apply answers such a manifest with status 500, which would otherwise look like a temporary failure.
pub fn explain_unreadable(message: &str, body: &Value) -> Option<String> {
    const STEPS: [&str; 4] = [
        "failed to create typed patch object",
        "failed to convert new object",
        "failed to convert new typed object",
        "failed to create typed live object",
    ];
    if message.contains("request is too large") || message.contains("message larger than max") {
        return Some("the object is larger than the cluster can store".into());
    }
    STEPS.iter().find(|step| message.starts_with(**step))?;

    let mut quantities = Vec::new();
    if message.contains("quantit") {
        find_bad_quantities("", body, &mut quantities);
    }
    Some(match message.split_once("): ") {
        _ if !quantities.is_empty() => {
            format!("{}; write a quantity such as 500m, 1Gi or 1G", some_of(quantities, "; "))
        }
        Some((_, detail)) => detail.split_whitespace().collect::<Vec<_>>().join(" "),
        None => message.to_owned(),
    })
}

/// Collects the invalid quantities in `value`, because the API server does not say which one it cannot parse.
fn find_bad_quantities(path: &str, value: &Value, found: &mut Vec<String>) {
    const MAPS: [&str; 11] = [
        "limits",
        "requests",
        "hard",
        "capacity",
        "overhead",
        "podFixed",
        "max",
        "min",
        "default",
        "defaultRequest",
        "maxLimitRequestRatio",
    ];
    const FIELDS: [&str; 4] = [".sizeLimit", ".divisor", ".averageValue", ".target.value"];
    static QUANTITY: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$"));

    let is_bad = |text: &str| QUANTITY.as_ref().is_ok_and(|quantity| !quantity.is_match(text.trim()));
    match value {
        Value::Object(fields) => {
            let holds_quantities = path.rsplit('.').next().is_some_and(|name| MAPS.contains(&name));
            for (name, field) in fields {
                let path = format!("{path}.{name}");
                let is_quantity = holds_quantities || FIELDS.iter().any(|ending| path.ends_with(ending));
                match field.as_str() {
                    Some(text) if is_quantity && is_bad(text) => found.push(format!("{path} is {text:?}")),
                    _ => find_bad_quantities(&path, field, found),
                }
            }
        }
        Value::Array(elements) => {
            for (index, element) in elements.iter().enumerate() {
                find_bad_quantities(&format!("{path}[{index}]"), element, found);
            }
        }
        _ => {}
    }
}
