//! Checks one document, and brings it into the form that is applied. No error quotes a Secret's value.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use super::annotations::{Purpose, SyncAnnotations};
use crate::{
    GroupKind,
    api::HELM_HOOK_ANNOTATION,
    base::{ids::split_api_version, json::text, kinds},
};

/// Metadata that the API server sets, and that `kubectl get -o yaml` prints. These fields are removed, because an apply
/// would treat some of them as preconditions.
const SERVER_FIELDS: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

pub(super) fn normalize(body: &mut Value) -> Result<(GroupKind, SyncAnnotations), String> {
    if !body.is_object() {
        return Err("this is not a Kubernetes object: expected a map with apiVersion, kind and metadata".into());
    }
    let kind = GroupKind::new(split_api_version(required(body, "apiVersion")?).0, required(body, "kind")?);
    if let Some(metadata) = body["metadata"].as_object_mut() {
        metadata.retain(|field, value| !value.is_null() && !SERVER_FIELDS.contains(&field.as_str()));
        text_map(metadata, "labels", "metadata.")?;
        text_map(metadata, "annotations", "metadata.")?;
    }
    let directions = SyncAnnotations::of(&kind, &body["metadata"]["annotations"])
        .map_err(|why| format!("metadata.annotations.{why}"))?;
    check_name(&body["metadata"], &directions.purpose)?;
    // With this annotation, deleting a child Application would leave its objects behind.
    if kind == kinds::APPLICATION.into() || kind == kinds::APPLICATION_SET.into() {
        body.pointer_mut("/metadata/annotations")
            .and_then(Value::as_object_mut)
            .and_then(|it| it.remove(HELM_HOOK_ANNOTATION));
    }
    match body.as_object_mut() {
        Some(fields) if kind == kinds::SECRET.into() => encode_string_data(fields)?,
        Some(fields) if kind == GroupKind::new("", "ConfigMap") => text_map(fields, "data", "")?,
        _ => {}
    }
    Ok((kind, directions))
}

fn check_name(metadata: &Value, purpose: &Purpose) -> Result<(), String> {
    let is_generated = metadata["name"].is_null() && !metadata["generateName"].is_null();
    if is_generated && matches!(purpose, Purpose::Object | Purpose::Persistent(_)) {
        return Err("metadata.generateName needs a metadata.name, or every sync would make another object".into());
    }
    let field = if is_generated { "generateName" } else { "name" };
    let name = required(metadata, field).map_err(|why| format!("metadata.{why}"))?;
    if matches!(name, "." | "..") || name.contains(['/', '%']) {
        return Err(format!("metadata.{field} {name:?} is not a valid object name"));
    }
    if !matches!(metadata["namespace"], Value::Null | Value::String(_)) {
        return Err("metadata.namespace must be text; put it in quotes".into());
    }
    Ok(())
}

fn required<'a>(parent: &'a Value, field: &str) -> Result<&'a str, String> {
    match &parent[field] {
        Value::String(value) if !value.is_empty() => Ok(value),
        Value::String(_) | Value::Null => Err(format!("{field} is missing")),
        _ => Err(format!("{field} must be text; put it in quotes")),
    }
}

/// Checks that `field` is a map of strings. A null value becomes the empty string.
fn text_map(parent: &mut Map<String, Value>, field: &str, path: &str) -> Result<(), String> {
    match parent.get_mut(field) {
        None | Some(Value::Null) => Ok(()),
        Some(Value::Object(map)) => map.iter_mut().try_for_each(|(key, value)| match value {
            Value::String(_) => Ok(()),
            Value::Null => {
                *value = "".into();
                Ok(())
            }
            _ => Err(format!("{path}{field}.{key} must be text; put the value in quotes")),
        }),
        Some(_) => Err(format!("{path}{field} must be a map")),
    }
}

/// Moves a Secret's `stringData` into `data`. The API server tracks no field manager for `stringData`, so a key that
/// was removed from it would stay in `data`.
fn encode_string_data(secret: &mut Map<String, Value>) -> Result<(), String> {
    text_map(secret, "data", "")?;
    text_map(secret, "stringData", "")?;
    for (key, value) in secret.get("data").and_then(Value::as_object).into_iter().flatten() {
        let encoded = text(value).replace(['\r', '\n'], "");
        BASE64_STANDARD
            .decode(encoded)
            .map_err(|_| format!("data.{key} is not base64; encode it, or use stringData"))?;
    }
    if let Some(Value::Object(plain)) = secret.remove("stringData") {
        for (key, value) in plain {
            secret.entry("data").or_insert(Value::Null)[key] = BASE64_STANDARD.encode(text(&value)).into();
        }
    }
    Ok(())
}
