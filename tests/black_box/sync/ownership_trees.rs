//! Ownership trees.

use crate::harness::*;

async fn tree(site: &Site) -> Value {
    serde_json::from_str::<Value>(&site.cli("app tree shop -o json").await).unwrap()[0].take()
}

fn node<'a>(tree: &'a Value, kind: &str, name: &str) -> &'a Value {
    let is_it = |node: &&Value| node["object"]["kind"] == kind && text(&node["object"]["name"]).starts_with(name);
    items(&tree["nodes"]).find(is_it).unwrap_or_else(|| panic!("no {kind} {name} in {tree:#}"))
}

fn parents(node: &Value) -> Vec<&str> {
    items(&node["parents"]).map(|parent| text(&parent["object"]["kind"])).collect()
}

async fn until_names(site: &Site, expected: &[&str]) {
    eventually(&format!("the tree to be {expected:?}"), async || {
        let tree = tree(site).await;
        let names: Vec<_> = items(&tree["nodes"]).map(|node| text(&node["object"]["name"])).collect();
        ensure!(names == expected && tree["gaps"] == json!([]), "it is {names:?}, without {}", tree["gaps"]);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_tree_has_what_runs_with_its_health_images_and_network() {
    let site = Setup { apart: true, ..Setup::default() }.start().await;
    let path = json!({"path": "/shop", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 443}}}});
    let routes = json!({"tls": [{"hosts": ["*.example.com"]}], "rules": [{"host": "www.example.com", "http": {"paths": [path]}}]});
    let ingress = object("networking.k8s.io/v1", "Ingress", "web").with(json!({"spec": routes}));
    let set =
        deployment("db").with(json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [volume_claim("data")]}}));
    site.deploy("shop", &[deployment("web"), service("web"), ingress, set]).await;
    site.edge.start_pods(2).await;
    let crashed = json!({"name": "main", "image": "i", "imageID": "", "ready": false, "restartCount": 7, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
    site.edge.patch("pod/db-0/status", json!({"status": {"containerStatuses": [crashed]}})).await;
    let printed =
        ["└─ ReplicaSet.apps", "└─ Pod", "├─ Endpoints", "EndpointSlice", "data-db-0", "restarts 7", "at 192.0.2.1"];
    site.cli_says("app tree shop", &printed).await;

    let tree = tree(&site).await;
    let (pod, crashing) = (node(&tree, "Pod", "web-"), node(&tree, "Pod", "db-0"));
    assert_eq!(
        (parents(pod), &pod["health"]["status"], &pod["images"]),
        (vec!["ReplicaSet"], &json!("Healthy"), &json!(["example.com/main"]))
    );
    assert_eq!(pod["network"]["labels"]["app"], "web");
    assert_eq!(
        (text(&crashing["health"]["status"]), text(&crashing["facts"]["status"])),
        ("Degraded", "CrashLoopBackOff")
    );
    assert_eq!(parents(node(&tree, "Endpoints", "web")), ["Service"]);
    assert_eq!(parents(node(&tree, "PersistentVolumeClaim", "data-db-0")), ["StatefulSet"]);
    assert_eq!(node(&tree, "Service", "web")["network"]["selector"], json!({"app": "web"}));
    let ingress = &node(&tree, "Ingress", "web")["network"];
    assert_eq!(
        (&ingress["urls"], text(&ingress["targets"][0]["name"])),
        (&json!(["https://www.example.com/shop"]), "web")
    );

    let owner = |object: &str| format!("app owner {object} -n {} --cluster edge", site.name);
    for object in [&format!("pod/{}", text(&pod["object"]["name"])), "pvc/data-db-0", "endpoints/web"] {
        assert_has(&site.cli(&owner(object)).await, &[&format!("belongs to Application {}/shop", site.name)]);
    }
    assert_has(&site.cli(&owner("cm/kube-root-ca.crt")).await, &["No Application"]);
}

#[tokio::test]
async fn cluster_scoped_owners_several_owners_and_cycles_are_shown() {
    let site = Site::start().await;
    site.deploy("shop", &[object("rbac.authorization.k8s.io/v1", "ClusterRole", &site.name)]).await;
    let (role, outsider) = (
        site.edge.get(&format!("clusterrole/{}", site.name)).await,
        site.edge.apply(&object("v1", "Secret", "outsider")).await,
    );
    let owners = |all: &[&Value]| json!({"metadata": {"ownerReferences": all.iter().map(|it| owned_by(it)["metadata"]["ownerReferences"][0].take()).collect::<Vec<_>>()}});
    let a = site.edge.apply(&config_map("a").with(owners(&[&role]))).await;
    let b = site.edge.apply(&config_map("b").with(owners(&[&a, &outsider]))).await;
    site.edge.patch("cm/a", owners(&[&role, &b])).await;
    site.cli_says("app tree shop", &["/a Healthy in a cycle", "/a cycle: shown above"]).await;
    assert_eq!(parents(node(&tree(&site).await, "ConfigMap", "b")), ["ConfigMap", "Secret"]);
    assert_has(&site.cli(&format!("app owner cm/b -n {} --cluster edge", site.name)).await, &["/shop"]);
}

#[tokio::test]
async fn the_view_is_right_after_expired_watches_a_restart_and_crds_that_come_and_go() {
    let mut plane = own_cluster().await;
    let site = Setup { edge: Some(&plane), proxy_edge: true, ..Setup::default() }.start().await;
    site.deploy("shop", &[config_map("root")]).await;
    let (child, group) = (owned_by(&site.edge.get("cm/root").await), site.group());
    site.edge.apply(&config_map("first").with(child.clone())).await;
    until_names(&site, &["root", "first"]).await;

    // Every watch has expired, and what changes meanwhile has no event.
    site.edge_proxy.treat(
        |call| {
            if call.query.contains("watch=true") { Treatment::Status(410) } else { Treatment::Pass }
        },
    );
    site.edge_proxy.sever();
    site.edge.delete("cm/first").await;
    site.edge.apply(&config_map("second").with(child.clone())).await;
    site.edge.patch("cm/root", json!({"data": {"key": "theirs"}})).await;
    site.edge.until("cm/root", "repaired", |it| it["data"]["key"] == "value").await;
    site.edge_proxy.recover();
    until_names(&site, &["root", "second"]).await;

    site.edge.apply(&widgets(&group, &[("v1", true)])).await;
    site.edge.apply(&widget(&group, "third").with(child)).await;
    until_names(&site, &["root", "second", "third"]).await;
    site.edge.delete(&format!("crd/widgets.{group}")).await;
    until_names(&site, &["root", "second"]).await;

    site.edge_proxy.treat(|call| if call.path == "/api/v1/secrets" { Treatment::Status(403) } else { Treatment::Pass });
    plane.kill().await.unwrap();
    site.cli_says("app tree shop", &["/root Unknown", "Not in view: Cluster edge does not answer"]).await;
    plane.start().await.unwrap();
    site.cli_says("app tree shop", &["/second Healthy", "Not in view: Secret cannot be listed"]).await;
    site.edge_proxy.recover();
    site.edge.delete("cm/second").await;
    until_names(&site, &["root"]).await;
}
