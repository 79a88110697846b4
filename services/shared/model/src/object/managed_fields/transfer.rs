//! Transfers the ownership of fields to Unmoor's field manager, so that a field that is later removed from Git is also
//! removed from the object.

use serde_json::{Map, Value, json};

use crate::{
    base::json::{items, text},
    object::managed_fields::FIELD_MANAGER,
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Returns the managed fields that `manifest` also has. The other fields are defaults that the server filled in. If
/// Unmoor owned those, its next apply would remove them, which could change a Pod template.
fn within(fields: &Value, manifest: &Value) -> Value {
    let keep = |(name, below): (&String, &Value)| {
        let part = match name.split_at_checked(2) {
            Some(("f:", field)) => manifest.get(field)?,
            Some(("k:", keys)) => {
                let keys: Map<String, Value> = serde_json::from_str(keys).ok()?;
                items(manifest)
                    .find(|item| keys.iter().all(|(key, value)| item.get(key).is_none_or(|it| it == value)))?
            }
            _ => manifest,
        };
        let kept = within(below, part);
        // An empty set would claim the whole of a map.
        (kept != json!({}) || *below == json!({})).then(|| (name.clone(), kept))
    };
    fields.as_object().into_iter().flatten().filter_map(keep).collect::<Map<_, _>>().into()
}

fn unite(all: &mut Value, more: &Value) {
    for (name, below) in more.as_object().into_iter().flatten() {
        if all[name].is_null() {
            all[name] = json!({});
        }
        unite(&mut all[name], below);
    }
}

/// Returns the merge patch that makes Unmoor the manager of the fields that Argo CD applied. `is_imported` means that
/// the object is an Application that the import created. The fields to transfer are then those of its spec.
pub fn transfer(object: &Value, is_imported: bool) -> Value {
    let last_applied = serde_json::from_str(text(&object["metadata"]["annotations"][LAST_APPLIED])).ok();
    let manifest: Option<Value> = if is_imported { Some(json!({"spec": object["spec"]})) } else { last_applied };
    let is_passing = |entry: &&Value| {
        let manager = text(&entry["manager"]);
        let is_ours = manager == FIELD_MANAGER && (is_imported || entry["operation"] == "Apply");
        entry["subresource"].is_null() && (is_ours || (!is_imported && manager.starts_with("argocd-")))
    };
    let (passing, staying): (Vec<_>, Vec<_>) = items(&object["metadata"]["managedFields"]).partition(is_passing);
    let Some(first) = passing.first() else { return json!({}) };
    let mut fields = json!({});
    for entry in &passing {
        match manifest.as_ref().filter(|_| entry["operation"] == "Update") {
            Some(manifest) => unite(&mut fields, &within(&entry["fieldsV1"], manifest)),
            None => unite(&mut fields, &entry["fieldsV1"]),
        }
    }
    let ours = json!({
        "manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": first["apiVersion"], "time": first["time"],
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    json!({"metadata": {"managedFields": Vec::from_iter(staying.into_iter().chain([&ours])), "annotations": {LAST_APPLIED: null}}})
}
