use serde_json::json;

use super::{
    delegation::*,
    import::{Import, Scope, check::Checker},
    *,
};
use crate::{Reason, api::DeletionAction, fixtures::*};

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

const IMPORT: Import = Import { argocd_namespace: "argocd", control_namespace: "ops", scope: Scope::All };

#[test]
fn a_delegate_that_is_out_of_sync_right_after_its_sync_is_still_syncing() {
    let at = |second: u8| format!("2027-01-01T03:48:{second:02}Z");
    let reason = |phase: &str, compared: u8, now: u8| {
        let status = json!({
            "sync": {"status": "OutOfSync"},
            "reconciledAt": at(compared),
            "operationState": {"phase": phase, "finishedAt": at(3)},
        });
        mirrored(&json!({"status": status}), at(now).parse().unwrap()).2.unwrap().reason
    };
    assert_eq!(reason("Succeeded", 2, 59), Reason::Syncing);
    assert_eq!(reason("Succeeded", 3, 3), Reason::Syncing);
    assert_eq!(reason("Succeeded", 4, 4), Reason::Syncing);
    assert_eq!(reason("Succeeded", 3, 13), Reason::OutOfSync);
    assert_eq!(reason("Succeeded", 4, 13), Reason::OutOfSync);
    assert_eq!(reason("Failed", 4, 4), Reason::SyncFailed);
}

fn theirs(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": ARGOCD_API, "kind": kind, "metadata": {"name": name, "namespace": "argocd"}, "spec": spec})
}

fn spec_with(fields: Value) -> Value {
    let mut spec =
        json!({"project": "team", "source": {"repoURL": "https://host/a"}, "destination": {"name": "Far Away"}});
    json_patch::merge(&mut spec, &fields);
    spec
}

#[test]
fn a_field_that_could_change_what_is_deployed_stays_and_is_refused_by_name() {
    let set = |fields: Value| {
        let mut spec = json!({"goTemplate": true, "generators": [{"clusters": {}}], "template": {"metadata": {"name": "a"}, "spec": spec_with(json!({}))}});
        json_patch::merge(&mut spec, &fields);
        theirs("ApplicationSet", "all", spec)
    };
    let application = |fields| theirs("Application", "a", spec_with(fields));
    for (object, refusal) in [
        (application(json!({"source": {"plugin": {"name": "p"}}, "syncPolicy": {"syncOptions": ["Odd=1"]}})), None),
        (application(json!({"syncPolicy": {"prune": true, "automated": {"selfheal": true}}})), None),
        (application(json!({"sourceHydrator": {"drySource": {"path": "a"}}})), Some("spec.sourceHydrator")),
        (application(json!({"source": {"kustomize": {"version": "v4"}}})), Some("spec.source.kustomize.version")),
        (theirs("AppProject", "a", json!({"roles": [{"name": "a"}], "orphanedResources": {}})), None),
        (theirs("AppProject", "a", json!({"syncWindows": [{"kind": "deny"}]})), Some("spec.syncWindows[0].schedule")),
        (
            theirs(
                "AppProject",
                "a",
                json!({"syncWindows": [{"kind": "deny", "schedule": "0 22 * * *", "duration": "1h"}]}),
            ),
            None,
        ),
        (set(json!({"strategy": {"type": "AllAtOnce"}})), None),
        (set(json!({"strategy": {"type": "RollingSync"}})), None),
        (set(json!({"strategy": {"type": "RollingSync", "rollingSync": {"steps": [{"maxUpdate": "10%"}]}}})), None),
        (
            set(json!({"generators": [{"matrix": {"generators": [{"clusters": {}}, {"scmProvider": {}}]}}]})),
            Some("scmProvider"),
        ),
        (set(json!({"generators": [{"pullRequest": {"bitbucket": {}}}]})), Some("bitbucket")),
        (set(json!({"templatePatch": "{{ now }}"})), Some("now")),
        (set(json!({"template": {"spec": {"source": {"tagPrefix": "a/"}}}})), Some("spec.source.tagPrefix")),
    ] {
        let found = Checker::new([]).check(&IMPORT.convert(&object).objects[0]).err().map(|problem| problem.message);
        assert_eq!(found.is_some(), refusal.is_some(), "{object}: {found:?}");
        assert!(found.clone().unwrap_or_default().contains(refusal.unwrap_or_default()), "{found:?}");
    }
}

#[test]
fn a_parent_without_the_newer_annotation_converts_its_children_as_before() {
    let import = Import { scope: Scope::Applications, ..IMPORT };
    let converted = import.convert(&theirs("Application", "a", spec_with(json!({"colour": "red"})))).objects.remove(0);
    let annotations = json!({"unmoor.dev/convert-argocd": "argocd", "unmoor.dev/not-converted": "spec.colour has no equivalent, and is left out"});
    assert_eq!(converted["metadata"], json!({"name": "a", "namespace": "ops", "annotations": annotations}));
    assert_eq!(
        converted["spec"],
        spec_with(json!({"destination": {"name": "far-away"}, "deletion": {"policy": "Orphan"}}))
    );

    let newer = json!({"automated": {"allowEmpty": true}, "managedNamespaceMetadata": {}, "syncOptions": ["FailOnSharedResource=true"]});
    let converted = import.convert(&theirs("Application", "a", json!({"syncPolicy": newer}))).objects.remove(0);
    assert_eq!(converted["spec"]["syncPolicy"], json!({"automated": {"allowEmpty": false}, "syncOptions": []}));

    let set = crate::GroupKind::from(ARGOCD_SET).named("argocd", "all");
    assert_eq!((import.converted_key(&set), import.allow_for(&inventory([entry(&set)]))), (None, Ok(())));
    assert!(IMPORT.allow_for(&inventory([entry(&set)])).is_err());
}

#[test]
fn a_generated_application_is_imported_to_be_deleted_as_in_argo_cd() {
    let orphans = |finalizers: Value, mut spec: Value| {
        spec["generators"] = json!([{"list": {"elements": [{}]}}]);
        spec["template"] = json!({"metadata": {"name": "x", "finalizers": finalizers}, "spec": spec_with(json!({}))});
        let set =
            serde_json::from_value(IMPORT.convert(&theirs("ApplicationSet", "all", spec)).objects.remove(0)).unwrap();
        let generated = crate::appset::generate(&set, &Default::default()).unwrap().remove("x").unwrap().unwrap();
        generated.spec.deletion_action() == DeletionAction::Orphan
    };
    let preserve = json!({"syncPolicy": {"preserveResourcesOnDeletion": true}});
    let patch = |finalizers: &str| json!({"templatePatch": format!("metadata: {{finalizers: {finalizers}}}")});
    assert!(!orphans(json!(null), json!({})));
    assert!(!orphans(json!([]), json!({})));
    assert!(!orphans(json!([RESOURCES_FINALIZER]), json!({})));
    assert!(orphans(json!(["example.com/other"]), json!({})));
    assert!(orphans(json!(null), preserve.clone()));
    assert!(!orphans(json!([RESOURCES_FINALIZER]), preserve));
    assert!(orphans(json!(null), patch("[example.com/other]")));
    assert!(!orphans(json!(["example.com/other"]), patch(&format!("[{RESOURCES_FINALIZER}]"))));
}

#[test]
fn a_role_grants_its_verbs_on_the_projects_own_applications_by_name() {
    let policies = ["get, team/*, allow", "*, team/dev-*, allow", "delete, team/dev-db, deny"];
    let policies = policies.map(|policy| format!("p, proj:team:Dev, applications, {policy}"));
    let project =
        theirs("AppProject", "team", json!({"roles": [{"name": "Dev", "policies": policies, "groups": ["devs"]}]}));
    let estate = [("prod", "team"), ("dev-web", "team"), ("dev-db", "team"), ("dev-foreign", "other")];
    let rbac = IMPORT.roles_as_rbac(
        &project,
        &estate.map(|(name, project)| theirs("Application", name, json!({"project": project}))),
    );
    let rules: Vec<_> =
        items(&rbac.objects[0]["rules"]).map(|rule| json!([rule["verbs"], rule["resourceNames"]])).collect();
    assert_eq!(
        json!(rules),
        json!([[["get"], ["prod"]], [["get", "patch"], ["dev-db"]], [["get", "patch", "delete"], ["dev-web"]]])
    );
    assert_eq!(rbac.objects[1]["subjects"][0]["name"], "devs");
    assert!(rbac.remarks[0].starts_with("Role unmoor-team-dev may patch"));
}
