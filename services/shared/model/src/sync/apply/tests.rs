use serde_json::{Value, json};

use super::*;

/// A live object with this spec, and one `managedFields` entry for each of `sets`. The first entry is Unmoor's.
fn live(spec: Value, sets: &[(&str, Value)]) -> Value {
    let entry = |(index, (subresource, set)): (usize, &(&str, Value))| {
        let (manager, operation) = if index == 0 { ("unmoor", "Apply") } else { ("other", "Update") };
        let subresource = Some(subresource).filter(|name| !name.is_empty());
        json!({"manager": manager, "operation": operation, "subresource": subresource, "fieldsV1": {"f:spec": set}})
    };
    json!({"metadata": {"managedFields": Vec::from_iter(sets.iter().enumerate().map(entry))}, "spec": spec})
}

fn merged(live: &Value, wanted: Value, previous: Value, causes: &[(&str, &str)]) -> Option<Value> {
    let causes: Vec<_> = causes.iter().filter_map(|(field, message)| Cause::new(field, message)).collect();
    let (wanted, previous) = (&json!({"spec": wanted}), &json!({"spec": previous}));
    ThreeWayMerge { live, wanted, previous, causes: &causes }.result().map(|mut object| object["spec"].take())
}

#[test]
fn a_merge_is_needed_only_for_a_dropped_field_that_someone_else_owns_too() {
    let (spec, ours) = (json!({"a": 1, "b": 2, "theirs": 3}), json!({"f:a": {}, "f:b": {}}));
    let alone = live(spec.clone(), &[("", ours.clone()), ("", json!({"f:theirs": {}}))]);
    let adopted = live(spec, &[("", ours), ("", json!({"f:b": {}, "f:theirs": {}}))]);

    assert_eq!(merged(&alone, json!({"a": 1}), Value::Null, &[]), None);
    assert_eq!(merged(&adopted, json!({"a": 1}), Value::Null, &[]), Some(json!({"a": 1, "theirs": 3})));
}

#[test]
fn a_field_that_was_edited_and_then_dropped_goes_unless_an_autoscaler_has_it() {
    let object = |subresource| {
        live(json!({"a": 1, "replicas": 7}), &[("", json!({"f:a": {}})), (subresource, json!({"f:replicas": {}}))])
    };
    let previous = json!({"a": 1, "replicas": 2});

    assert_eq!(merged(&object(""), json!({"a": 1}), previous.clone(), &[]), Some(json!({"a": 1})));
    assert_eq!(merged(&object("scale"), json!({"a": 1}), previous, &[]), None);
}

#[test]
fn elements_keep_gits_order_and_a_port_is_told_from_its_udp_twin() {
    let port = |number: u16, protocol: &str| json!({"port": number, "protocol": protocol});
    let set = |ports: &[Value]| json!({"f:ports": Value::from_iter(ports.iter().map(|it| (format!("k:{it}"), json!({".": {}}))))});
    let all = [port(1, "TCP"), port(9, "TCP"), port(53, "TCP"), port(53, "UDP")];
    let object =
        live(json!({"ports": all}), &[("", set(&[all[0].clone(), all[2].clone(), all[3].clone()])), ("", set(&all))]);

    let result = merged(&object, json!({"ports": [{"port": 53}, {"port": 1}]}), Value::Null, &[]);

    assert_eq!(result, Some(json!({"ports": [all[1], all[2], all[0]]})));
}

#[test]
fn a_refusal_removes_what_it_blames_and_nothing_that_is_immutable() {
    let object = live(
        json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {}}, "volumeName": "pv"}),
        &[("", json!({"f:x": {}}))],
    );
    let wanted = json!({"strategy": {"type": "Recreate"}});
    let blame = |field, message| merged(&object, wanted.clone(), Value::Null, &[(field, message)]);

    assert_eq!(
        blame("spec.strategy.rollingUpdate", "Forbidden: may not be specified"),
        Some(json!({"strategy": {"type": "Recreate"}, "volumeName": "pv"}))
    );
    assert_eq!(blame("spec.volumeName", "Invalid value: field is immutable"), None);
    assert_eq!(blame("spec.strategy.rollingUpdate", "Invalid value: \"1\": must be less than or equal to 0"), None);
    assert_eq!(blame("spec.strategy.type", "Unsupported value"), None);
}

#[test]
fn only_a_500_about_the_manifest_is_a_refusal() {
    let typed =
        "failed to create typed patch object (a/b; apps/v1, Kind=Deployment): .spec.x: field not declared in schema";
    assert_eq!(explain_unreadable(typed, &Value::Null).unwrap(), ".spec.x: field not declared in schema");
    for passing in ["etcdserver: request timed out", "Internal error occurred: failed calling webhook \"a\""] {
        assert_eq!(explain_unreadable(passing, &Value::Null), None);
    }
}
