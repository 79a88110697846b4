//! Reads evidence for `unmoor why` from Kubernetes objects: which controller, Pod or webhook affects another object.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::base::{
    json::{items, text},
    kinds::Served,
};

fn lists(list: &Value, wanted: &[&str]) -> bool {
    items(list).any(|item| wanted.contains(&text(item)))
}

/// Returns the field manager that added a finalizer.
pub fn finalizer_manager<'a>(object: &'a Value, finalizer: &str) -> Option<&'a str> {
    let added_it = |entry: &&Value| {
        !entry["fieldsV1"]["f:metadata"]["f:finalizers"][format!("v:{}", Value::from(finalizer))].is_null()
    };
    items(&object["metadata"]["managedFields"]).find(added_it)?["manager"].as_str()
}

/// Returns the namespace and name of each service account that may update this kind through a role that names the
/// kind's API group. The kind's controller probably runs as one of them.
///
/// A rule for all groups is ignored, because it does not show who is responsible for the kind. The `system:` roles are
/// ignored, because Kubernetes' own controllers do not handle third-party finalizers.
pub fn accounts_that_update(kind: &Served, roles: &[Value], bindings: &[Value]) -> BTreeSet<(String, String)> {
    let allows = |rule: &Value| {
        lists(&rule["apiGroups"], &[&kind.kind.group])
            && lists(&rule["resources"], &[&kind.plural, &format!("{}/finalizers", kind.plural), "*"])
            && lists(&rule["verbs"], &["update", "patch", "*"])
    };
    let is_relevant =
        |role: &&Value| !text(&role["metadata"]["name"]).starts_with("system:") && items(&role["rules"]).any(allows);
    let name =
        |role: &Value| (text(&role["metadata"]["namespace"]).to_owned(), text(&role["metadata"]["name"]).to_owned());
    let roles: BTreeSet<_> = roles.iter().filter(is_relevant).map(name).collect();
    let grants = |binding: &&Value| {
        let scope = if binding["roleRef"]["kind"] == "Role" { text(&binding["metadata"]["namespace"]) } else { "" };
        roles.contains(&(scope.to_owned(), text(&binding["roleRef"]["name"]).to_owned()))
    };
    (bindings.iter().filter(grants).flat_map(|binding| items(&binding["subjects"])))
        .filter(|subject| subject["kind"] == "ServiceAccount")
        .map(|subject| (text(&subject["namespace"]).to_owned(), text(&subject["name"]).to_owned()))
        .collect()
}

/// Returns the service account that a workload runs as, and whether the workload has a ready Pod.
pub fn workload_state(workload: &Value) -> (&str, bool) {
    let account = workload["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap_or("default");
    let ready = ["readyReplicas", "numberReady"].iter().any(|field| workload["status"][field].as_u64() > Some(0));
    (account, ready)
}

/// Whether a Pod has a volume for the PersistentVolumeClaim with this name.
pub fn mounts_claim(pod: &Value, claim: &str) -> bool {
    items(&pod["spec"]["volumes"]).any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim)
}

/// Whether an operation on an object fails when this webhook does not answer. `matchConditions` are not evaluated.
pub fn guards(
    webhook: &Value,
    operation: &str,
    kind: &Served,
    labels: &BTreeMap<String, String>,
    namespace_labels: Option<&BTreeMap<String, String>>,
) -> bool {
    let covers = |rule: &Value| {
        lists(&rule["operations"], &[operation, "*"])
            && lists(&rule["apiGroups"], &[&kind.kind.group, "*"])
            && lists(&rule["resources"], &[&kind.plural, "*", "*/*"])
            && rule["scope"] != if kind.namespaced { "Cluster" } else { "Namespaced" }
    };
    let selects = |selector: &Value, labels| {
        let selector = LabelSelector::deserialize(selector).ok().and_then(|it| Selector::try_from(it).ok());
        selector.is_none_or(|selector| selector.matches(labels))
    };
    webhook["failurePolicy"] != "Ignore"
        && items(&webhook["rules"]).any(covers)
        && selects(&webhook["objectSelector"], labels)
        && namespace_labels.is_none_or(|labels| selects(&webhook["namespaceSelector"], labels))
}
