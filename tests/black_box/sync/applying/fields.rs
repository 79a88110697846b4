//! Fields that a plain server-side apply gets wrong.

use crate::harness::*;

fn with_container(name: &str, fields: Value) -> Value {
    let mut deployment = deployment(name).with(json!({"spec": {"replicas": 0}}));
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    *container = container.take().with(fields);
    deployment
}

fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

#[tokio::test]
async fn a_change_that_collides_with_a_default_is_shown_and_made_in_place() {
    let site = Site::start().await;
    site.push("shop", &[deployment("web")]);
    site.create("shop", json!({"syncPolicy": {"automated": null}})).await;
    site.cli("app sync shop").await;
    let uid = site.edge.uid("deploy/web").await;

    site.update("shop", &[deployment("web").with(json!({"spec": {"strategy": {"type": "Recreate"}}}))]).await;
    site.cli_says("app diff shop", &["- rollingUpdate:", "+ type: Recreate"]).await;
    site.cli("app sync shop").await;

    assert_eq!(site.edge.get("deploy/web").await["spec"]["strategy"], json!({"type": "Recreate"}));
    assert_eq!(site.edge.uid("deploy/web").await, uid);
}

#[tokio::test]
async fn edits_by_hand_that_even_kubectl_cannot_undo_are_repaired() {
    let site = Site::start().await;
    let fields = json!({"env": [{"name": "A", "value": "1"}], "livenessProbe": {"httpGet": {"port": 80}}});
    let budget = object("policy/v1", "PodDisruptionBudget", "web").with(json!({"spec": {"minAvailable": 1}}));
    site.deploy("shop", &[with_container("web", fields), service("web"), budget]).await;
    let before = site.edge.get("deploy/web").await;

    let by_hand = json!({"env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}], "livenessProbe": {"exec": {"command": ["true"]}}});
    site.edge.patch("deploy/web", with_container("web", by_hand)).await;
    site.edge.patch("svc/web", json!({"spec": {"ports": [{"port": 8443}]}})).await;
    site.edge.patch("pdb/web", json!({"spec": {"minAvailable": null, "maxUnavailable": 1}})).await;

    site.edge.until("deploy/web", "repaired", |now| container(now) == container(&before)).await;
    site.edge.until("svc/web", "repaired", |now| items(&now["spec"]["ports"]).map(|it| &it["port"]).eq([443])).await;
    site.edge.until("pdb/web", "repaired", |now| now["spec"] == json!({"minAvailable": 1})).await;
}

#[tokio::test]
async fn edits_that_take_no_field_from_unmoor_are_noticed() {
    let site = Site::start().await;
    let secret = |password: &str| object("v1", "Secret", "s").with(json!({"stringData": {"password": password}}));
    let (a, b) = (json!({"name": "A", "value": "1"}), json!({"name": "B", "value": "$(A)"}));
    site.deploy("shop", &[secret("a"), with_container("web", json!({"env": [a, b]}))]).await;

    for _ in 0..2 {
        site.edge.apply(&secret("theirs")).await;
        site.edge.until("secret/s", "repaired", |now| now["data"]["password"] == "YQ==").await;
    }
    let env = "/spec/template/spec/containers/0/env";
    site.edge.patch("deploy/web", json!([{"op": "replace", "path": env, "value": [b, a]}])).await;
    site.edge.until("deploy/web", "in order", |now| container(now)["env"] == json!([a, b])).await;
}

#[tokio::test]
async fn the_last_of_a_repeated_key_wins_with_a_warning() {
    let site = Site::start().await;
    let level = |value: &str| json!({"name": "LEVEL", "value": value});
    site.deploy("shop", &[with_container("web", json!({"env": [level("info"), level("debug")]}))]).await;

    assert_eq!(container(&site.edge.get("deploy/web").await)["env"], json!([level("debug")]));
    site.cli_says("app get shop", &["Warning: shop/all.yaml, line", "env has LEVEL more than once"]).await;

    site.update("shop", &[with_container("web", json!({"env": [level("debug")]}))]).await;
    assert!(!site.synced("shop").await["status"]["conditions"].to_string().contains("Warning"));
}

#[tokio::test]
async fn a_child_keeps_its_empty_maps_and_the_nulls_among_its_helm_values() {
    let site = Site::start().await;
    let child = |automated: Value, values: Value| {
        let source = json!({"helm": {"valuesObject": values, "parameters": null}});
        site.application("child", json!({"source": source, "syncPolicy": null}))
            .with(json!({"spec": {"syncPolicy": {"automated": automated}}}))
    };
    site.commit(&[("child/Chart.yaml", "{apiVersion: v2, name: child, version: 1.0.0}")]);
    let on_hub = json!({"destination": {"name": "in-cluster"}});
    site.deploy_with(
        "parent",
        on_hub,
        &[child(json!({"prune": true}), json!({"probe": {"path": "/"}, "limits": {"cpu": 1}}))],
    )
    .await;

    let values = json!({"probe": null, "limits": {}});
    site.update("parent", &[child(json!({}), values.clone())]).await;
    site.synced("parent").await;

    let spec = &site.hub.get("uapp/child").await["spec"];
    assert_eq!(spec["syncPolicy"], json!({"automated": {}}));
    assert_eq!(spec["source"]["helm"], json!({"valuesObject": values}));
}

#[tokio::test]
async fn the_rules_of_an_aggregated_role_are_left_to_kubernetes() {
    let site = Site::proxied().await;
    let role = |name: &str| object("rbac.authorization.k8s.io/v1", "ClusterRole", &format!("{}-{name}", site.name));
    let (labels, rules) =
        (json!({"into": site.name}), json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]));
    let sum =
        role("sum").with(json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": labels}]}, "rules": []}));
    site.deploy("shop", &[sum, role("part").with(json!({"metadata": {"labels": labels}, "rules": rules}))]).await;
    site.edge.until(&format!("clusterrole/{}-sum", site.name), "filled", |now| now["rules"] == rules).await;

    site.cli("app sync shop").await;

    assert_eq!(site.edge_proxy.take_calls().iter().filter(|call| call.is_write()).count(), 2);
}
