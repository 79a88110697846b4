use serde_json::json;

use super::{delegation::*, import::Import, *};
use crate::{api::DeletionAction, fixtures::*};

#[test]
fn only_fields_that_were_in_git_pass_to_us() {
    let manifest = json!({"spec": {"containers": [{"name": "a", "image": "x", "ports": [{"port": 80}]}]}});
    let port = r#"k:{"port":80,"protocol":"TCP"}"#;
    let container = json!({".": {}, "f:name": {}, "f:image": {}, "f:ports": {port: {"f:port": {}}}});
    let mut with_defaults = container.clone();
    with_defaults["f:imagePullPolicy"] = json!({});
    let fields = |container: &Value| json!({"f:spec": {"f:containers": {r#"k:{"name":"a"}"#: container}}});
    let scaler = json!({"manager": "scaler", "operation": "Update"});
    let object = json!({"metadata": {
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": manifest.to_string()},
        "managedFields": [scaler, {"manager": "argocd-controller", "operation": "Update", "fieldsV1": fields(&with_defaults)}],
    }});
    let after = &crate::object::managed_fields::transfer(&object, false)["metadata"]["managedFields"];
    assert_eq!(
        (&after[0], &after[1]["manager"], &after[1]["fieldsV1"]),
        (&scaler, &json!("unmoor"), &fields(&container))
    );
}

#[test]
fn flux_inventories_and_argo_cds_marks_are_read_as_they_are_written() {
    let flux = json!({"status": {"inventory": {"entries": [{"id": "shop_a__ConfigMap"}, {"id": "_a__b_rbac.io_ClusterRole"}]}}});
    assert_eq!(deployed(&flux), [config_map("a"), ObjectKey::new("rbac.io", "ClusterRole", "", "a:b")]);
    let tracks = |id: &str| {
        let live = Live { annotations: [(TRACKING_ANNOTATION.to_owned(), id.to_owned())].into(), ..Live::default() };
        is_tracked_by(&live, &config_map("a"), &ObjectKey::new("", "", "team", "web"))
    };
    assert_eq!(
        ["web:/ConfigMap:shop/a", "team_web:/ConfigMap:shop/a", "web2:/ConfigMap:shop/a", "web:/ConfigMap:shop/b"]
            .map(tracks),
        [true, true, false, false]
    );
}

#[test]
fn only_argo_cds_finalizers_are_added_and_removed() {
    let after = |action, has: &[&str]| {
        finalizers_for(action, &Live { finalizers: has.iter().map(|it| (*it).to_owned()).collect(), ..Live::default() })
            .map(|it| it.join(" "))
    };
    let background = format!("{RESOURCES_FINALIZER}/background");
    assert_eq!(after(DeletionAction::Teardown, &["a/b"]), Some(format!("a/b {RESOURCES_FINALIZER}")));
    assert_eq!(after(DeletionAction::Teardown, &[&background]), None);
    assert_eq!(
        after(DeletionAction::Orphan, &[&background, "a/b", "post-delete-finalizer.argocd.argoproj.io/cleanup"]),
        Some("a/b".into())
    );
}

#[test]
fn an_import_names_every_field_without_an_equivalent_and_keeps_what_deletion_meant() {
    let mut import = Import { argocd_namespace: "argocd", control_namespace: "control", notes: Vec::new() };
    let mut convert = |kind: &str, finalizers: Value, spec: Value| {
        let metadata = json!({"name": "a", "namespace": "argocd", "finalizers": finalizers});
        import.convert(&json!({"apiVersion": ARGOCD_API, "kind": kind, "metadata": metadata, "spec": spec})).remove(0)["spec"].take()
    };
    let spec = json!({
        "destination": {"name": "Far Away"}, "source": {"plugin": {"name": "p"}, "directory": {"jsonnet": {}}},
        "syncPolicy": {"syncOptions": ["CreateNamespace=true", "FailOnSharedResource=true"], "managedNamespaceMetadata": {"labels": {"a": "b"}}},
    });
    let ours = json!({
        "destination": {"name": "far-away"}, "source": {"plugin": {"name": "p"}, "directory": {}},
        "syncPolicy": {"syncOptions": ["CreateNamespace=true"]}, "deletion": {"policy": "Orphan"},
    });
    assert_eq!(convert("Application", json!([]), spec), ours);
    assert_eq!(convert("Application", json!([RESOURCES_FINALIZER]), json!({})), json!({}));
    assert_eq!(
        convert("AppProject", json!([]), json!({"roles": [{}]})),
        json!({"sourceRepos": [], "destinations": [], "clusterResourceWhitelist": []})
    );
    let set = json!({"generators": [{"matrix": {"generators": [{"pullRequest": {}}]}}], "strategy": {"type": "RollingSync"}, "template": {"metadata": {"name": "x"}, "spec": {}}});
    assert_eq!(convert("ApplicationSet", json!([]), set)["template"]["spec"]["deletion"], Value::Null);
    let named: Vec<_> = import.notes.iter().filter_map(|it| it.split(' ').nth(2)).collect();
    let expected = [
        "spec.source.plugin",
        "spec.syncPolicy.managedNamespaceMetadata",
        "spec.syncPolicy.syncOptions:",
        "spec.roles",
        "spec.generators[0].matrix.generators[0].pullRequest",
        "spec.strategy",
    ];
    assert_eq!(named, expected);
    assert!(
        import
            .convert(&json!({"apiVersion": ARGOCD_API, "kind": "application", "metadata": {"name": "a"}, "spec": {}}))
            .is_empty()
    );
    assert!(import.notes[expected.len()].starts_with("application a: it is left out"));
}

#[test]
fn a_generated_application_is_imported_to_be_deleted_as_in_argo_cd() {
    let orphans = |finalizers: Value, more: Value| {
        let mut set =
            json!({"apiVersion": ARGOCD_API, "kind": "ApplicationSet", "metadata": {"name": "all"}, "spec": more});
        set["spec"]["template"] = json!({"metadata": {"name": "x", "finalizers": finalizers}, "spec": {}});
        let mut import = Import { argocd_namespace: "argocd", control_namespace: "ops", notes: Vec::new() };
        import.convert(&set)[0]["spec"]["template"]["spec"]["deletion"]["policy"] == "Orphan"
    };
    assert!(!orphans(json!(null), json!({})));
    assert!(!orphans(json!([]), json!({})));
    assert!(!orphans(json!([RESOURCES_FINALIZER]), json!({})));
    assert!(orphans(json!(["example.com/other"]), json!({})));
    assert!(orphans(json!(null), json!({"syncPolicy": {"preserveResourcesOnDeletion": true}})));
    assert!(orphans(json!([RESOURCES_FINALIZER]), json!({"templatePatch": "metadata: {finalizers: null}"})));
}
