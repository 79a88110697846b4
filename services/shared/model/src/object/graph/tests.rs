use serde_json::{Value, json};

use super::*;
use crate::base::kinds::Served;

/// Builds an object whose UID is its name. Endpoints get another UID, because they share their Service's name.
fn object(kind: &str, namespace: &str, name: &str, owners: Value, spec: Value) -> Summary {
    let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
    let served = Served { kind: GroupKind::new(group, kind), version: "v1".into(), ..Served::default() };
    let uid = if kind == "Endpoints" { format!("{namespace} endpoints") } else { name.to_owned() };
    Summary::of(&served, &json!({"metadata": {"namespace": namespace, "name": name, "uid": uid, "ownerReferences": owners}, "spec": spec}), &crate::object::health::BuiltInRules).unwrap()
}

fn owned(name: &str, owners: &[&str]) -> Summary {
    object(
        "ConfigMap",
        "shop",
        name,
        owners.iter().map(|uid| json!({"uid": uid, "kind": "ConfigMap", "name": "root"})).collect(),
        json!({}),
    )
}

fn graph(objects: impl IntoIterator<Item = Summary>) -> Graph {
    let mut graph = Graph::default();
    objects.into_iter().for_each(|summary| graph.insert(summary));
    graph
}

fn under(graph: &Graph, root: &str) -> Vec<String> {
    let describe = |node: Node| {
        let parents: Vec<_> = node.parents.iter().map(|it| it.uid.0.as_str()).collect();
        format!("{}<{}{}", node.summary.uid, parents.join("+"), if node.in_cycle { " cycle" } else { "" })
    };
    graph.descendants(graph.get(&root.into())).into_iter().map(describe).collect()
}

#[test]
fn owners_match_by_uid_and_every_parent_is_given() {
    let mut graph = graph([
        owned("root", &[]),
        owned("other", &[]),
        owned("both", &["root", "other"]),
        owned("orphan", &["an earlier root"]),
    ]);
    assert_eq!(under(&graph, "root"), ["root<", "both<other+root"]);
    graph.insert(owned("both", &["other"]));
    assert_eq!(under(&graph, "root"), ["root<"]);
    graph.remove_kind(&GroupKind::new("", "ConfigMap"));
    assert!(graph.objects.is_empty() && graph.offered.is_empty() && graph.needed.is_empty());
}

#[test]
fn a_reference_without_a_uid_matches_by_api_version_kind_and_name() {
    let child = |namespace, name, api_version, kind, owner| {
        object("Pod", namespace, name, json!([{"apiVersion": api_version, "kind": kind, "name": owner}]), json!({}))
    };
    let graph = graph([
        owned("root", &[]),
        object("Node", "", "node", json!([]), json!({})),
        child("shop", "match", "v1", "ConfigMap", "root"),
        child("shop", "other version", "v2", "ConfigMap", "root"),
        child("shop", "other kind", "v1", "Secret", "root"),
        child("away", "other namespace", "v1", "ConfigMap", "root"),
        child("away", "mirror", "v1", "Node", "node"),
    ]);
    assert_eq!(under(&graph, "root"), ["root<", "match<root"]);
    assert_eq!(under(&graph, "node"), ["node<", "mirror<node"]);
}

#[test]
fn endpoints_and_volume_claims_are_linked_implicitly() {
    let bare = |kind, namespace, name| object(kind, namespace, name, json!([]), json!({}));
    let set = object(
        "StatefulSet.apps",
        "shop",
        "db",
        json!([]),
        json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}),
    );
    let claims = ["data-db-0", "data-db-backup", "data-db-2-0"].map(|name| bare("PersistentVolumeClaim", "shop", name));
    let services = [bare("Service", "shop", "web"), bare("Endpoints", "shop", "web"), bare("Endpoints", "away", "web")];
    let graph = graph([set].into_iter().chain(claims).chain(services));
    assert_eq!(under(&graph, "db"), ["db<", "data-db-0<db"]);
    assert_eq!(under(&graph, "web"), ["web<", "shop endpoints<web"]);
}

#[test]
fn a_cycle_is_marked_and_the_walk_ends() {
    let graph = graph([
        owned("root", &[]),
        owned("a", &["root", "b"]),
        owned("b", &["a"]),
        owned("leaf", &["b"]),
        owned("self", &["leaf", "self"]),
    ]);
    assert_eq!(under(&graph, "root"), ["root<", "a<b+root cycle", "b<a cycle", "leaf<b", "self<leaf+self cycle"]);
}

#[test]
fn a_chain_ten_thousand_deep_is_walked_both_ways() {
    let graph = graph((0..10_000).map(|link| owned(&link.to_string(), &[&(link - 1).to_string()])));
    assert_eq!(graph.descendants(graph.get(&"0".into())).len(), 10_000);
    assert_eq!(graph.ancestors(graph.get(&"9999".into()).unwrap()).last().unwrap().summary.key.name, "0");
}
