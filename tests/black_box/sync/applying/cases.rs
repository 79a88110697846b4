//! For each kind, the manifests that Git may hold and the edits that a person may make.

use crate::harness::*;

pub struct Case {
    pub base: Value,
    /// A manifest takes one alternative from each choice. `container` and `pod` stand for those parts of a Pod template.
    pub choices: Vec<Vec<Value>>,
    /// Strategic merge patches, or for a custom resource merge patches.
    pub edits: Vec<Value>,
    /// Where its Pod template is, if it has one.
    pub template: &'static [&'static str],
}

fn list(value: Value) -> Vec<Value> {
    items(&value).cloned().collect()
}

/// `choices` is a list of lists, each of which may also choose nothing.
fn case(base: Value, choices: Value, edits: Value) -> Case {
    let metadata = json!([
        [{"metadata": {"labels": {"tier": "web"}}}, {"metadata": {"labels": {"tier": "db", "team": "a"}}}],
        [{"metadata": {"annotations": {"example.com/note": "one"}}}, {"metadata": {"annotations": {"example.com/note": ""}}}],
    ]);
    let usual =
        json!([{"metadata": {"labels": {"theirs": "x"}}}, {"metadata": {"annotations": {"example.com/theirs": "x"}}}]);
    let or_nothing = |choice: &Value| [list(choice.clone()), vec![json!({})]].concat();
    Case {
        // If Git drops a whole map of labels, kubectl removes other people's labels too, and Unmoor does not.
        base: base.with(json!({"metadata": {"labels": {"kept": "yes"}, "annotations": {"example.com/kept": "yes"}}})),
        choices: items(&choices).chain(items(&metadata)).map(or_nothing).collect(),
        edits: [list(edits), list(usual)].concat(),
        template: &[],
    }
}

pub fn nested(path: &[&str], value: Value) -> Value {
    path.iter().rev().fold(value, |inner, name| json!({*name: inner}))
}

fn workload(base: Value, template: &'static [&'static str], choices: Value) -> Case {
    let (a, b) = (json!({"name": "A", "value": "1"}), json!({"name": "B", "value": "2"}));
    let from_secret = json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}});
    let pod_choices = json!([
        [{"container": {"env": [a, b]}}, {"container": {"env": [b, a]}}, {"container": {"env": [from_secret, b]}}, {"container": {"env": [b]}}],
        [{"container": {"livenessProbe": {"httpGet": {"port": 80}}}}, {"container": {"livenessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 5}}}],
        [{"container": {"ports": [{"name": "http", "containerPort": 80}]}}, {"container": {"ports": [{"name": "http", "containerPort": 8080}, {"containerPort": 53, "protocol": "UDP"}]}}],
        [{"container": {"resources": {"limits": {"memory": "1Gi"}, "requests": {"cpu": 0.5}}}}, {"container": {"resources": {}}}, {"container": {"resources": null}}],
        [{"container": {"args": ["a", "b"]}}, {"container": {"args": ["b"], "image": "example.com/other:1"}}],
        [{"pod": {"volumes": [{"name": "v", "emptyDir": {"medium": "Memory"}}]}}, {"pod": {"volumes": [{"name": "v", "emptyDir": {}}]}}, {"pod": {"volumes": [{"name": "v", "configMap": {"name": "c"}}]}}],
        [{"pod": {"nodeSelector": {"disk": "ssd", "zone": "a"}}}, {"pod": {"nodeSelector": {"zone": "b"}}}],
        [{"pod": {"securityContext": {"runAsUser": 1000, "fsGroup": 1000}}}, {"pod": {"securityContext": {}}}],
        [{"pod": {"tolerations": [{"operator": "Exists"}]}}, {"pod": {"tolerations": []}}],
    ]);
    let in_main = |fields: Value| json!({"spec": {"containers": [json!({"name": "main"}).with(fields)]}});
    let edits = [
        in_main(json!({"image": "example.com/hotfix:1"})),
        in_main(json!({"workingDir": "/theirs"})),
        in_main(json!({"args": ["theirs"]})),
        in_main(json!({"env": [{"name": "B", "value": "by hand"}]})),
        in_main(json!({"env": [{"name": "B", "$patch": "delete"}]})),
        in_main(json!({"env": [{"name": "theirs", "value": "x"}]})),
        in_main(json!({"livenessProbe": null})),
        json!({"spec": {"containers": [{"name": "theirs", "image": "example.com/sidecar:1"}]}}),
    ];
    let edits = edits.map(|edit| nested(template, edit));
    Case { template, ..case(base, [list(choices), list(pod_choices)].concat().into(), json!(edits)) }
}

fn workloads() -> Vec<Case> {
    const TEMPLATE: &[&str] = &["spec", "template"];
    let of_kind = |kind: &str| deployment("x").with(json!({"kind": kind}));
    let none = json!({"spec": {"replicas": 0}});
    let strategies = json!([[
        {"spec": {"strategy": {"type": "Recreate"}}},
        {"spec": {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2}}}},
    ]]);
    let updates = json!([[{"spec": {"updateStrategy": {"type": "OnDelete"}}}, {"spec": {"minReadySeconds": 5}}]]);
    let cron = json!({"spec": {"schedule": "0 0 * * *", "jobTemplate": {"spec": job("x")["spec"]}}});
    vec![
        workload(of_kind("Deployment").with(none.clone()), TEMPLATE, strategies),
        workload(of_kind("StatefulSet").with(none), TEMPLATE, updates.clone()),
        workload(of_kind("DaemonSet"), TEMPLATE, updates),
        workload(
            object("batch/v1", "CronJob", "x").with(cron),
            &["spec", "jobTemplate", "spec", "template"],
            json!([[{"spec": {"suspend": true}}, {"spec": {"concurrencyPolicy": "Forbid"}}]]),
        ),
    ]
}

fn networking() -> Vec<Case> {
    let backend = |port: u16| json!({"service": {"name": "web", "port": {"number": port}}});
    let rule = |host: &str| json!({"host": host, "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend(80)}]}});
    vec![
        case(
            service("x"),
            json!([
                [{"spec": {"ports": [{"name": "http", "port": 80}]}}, {"spec": {"ports": [{"name": "http", "port": 8080, "targetPort": "http"}, {"name": "tls", "port": 443}]}}],
                [{"spec": {"type": "NodePort"}}, {"spec": {"type": "ClusterIP"}}],
                [{"spec": {"sessionAffinity": "ClientIP"}}],
                [{"spec": {"selector": {"track": "stable"}}}],
            ]),
            json!([{"spec": {"selector": {"app": "by-hand"}}}, {"spec": {"publishNotReadyAddresses": true}}]),
        ),
        case(
            object("networking.k8s.io/v1", "Ingress", "x").with(json!({"spec": {"rules": [rule("a.example.com")]}})),
            json!([
                [{"spec": {"rules": [rule("b.example.com"), rule("a.example.com")]}}],
                [{"spec": {"tls": [{"secretName": "s"}]}}, {"spec": {"tls": null}}],
                [{"spec": {"defaultBackend": backend(80)}}, {"spec": {"defaultBackend": {"service": {"name": "web", "port": {"name": "http"}}}}}],
            ]),
            json!([{"spec": {"rules": [rule("theirs.example.com")]}}, {"spec": {"ingressClassName": "theirs"}}]),
        ),
        case(
            object("networking.k8s.io/v1", "NetworkPolicy", "x").with(json!({"spec": {"podSelector": {}}})),
            json!([[{"spec": {"podSelector": {"matchLabels": {"app": "web"}}}}], [{"spec": {"ingress": [{}]}}, {"spec": {"ingress": []}}]]),
            json!([{"spec": {"ingress": [{"ports": [{"port": 22}]}]}}]),
        ),
    ]
}

fn others(group: &str) -> Vec<Case> {
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, "x");
    let rules = |verb: &str| json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]});
    let subjects = |name: &str| json!({"subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]});
    let role = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "r"}});
    let scaled =
        json!({"maxReplicas": 5, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "none"}});
    vec![
        case(
            config_map("x"),
            json!([[{"data": {"a": "1"}}, {"data": {"a": "2", "b": ""}}], [{"binaryData": {"c": "AAE="}}]]),
            json!([{"data": {"a": "by hand"}}, {"data": {"key": null}}, {"data": {"theirs": "x"}}]),
        ),
        case(
            object("v1", "Secret", "x").with(json!({"data": {"key": "YQ=="}})),
            json!([[{"data": {"a": "Yg=="}}, {"data": {"a": "Yw==", "b": "Yg=="}}]]),
            json!([{"stringData": {"key": "by hand"}}, {"data": {"a": null}}, {"stringData": {"theirs": "x"}}]),
        ),
        case(
            object("v1", "ServiceAccount", "x"),
            json!([[{"automountServiceAccountToken": false}], [{"imagePullSecrets": [{"name": "a"}]}, {"imagePullSecrets": [{"name": "b"}, {"name": "a"}]}]]),
            json!([{"automountServiceAccountToken": true}]),
        ),
        case(volume_claim("x"), json!([]), json!([])),
        case(
            job("x").with(json!({"spec": {"completions": 3}})),
            json!([[{"spec": {"parallelism": 2}}, {"spec": {"activeDeadlineSeconds": 60}}]]),
            json!([]),
        ),
        case(rbac("Role"), json!([[rules("get"), rules("list"), {"rules": []}]]), json!([rules("watch")])),
        case(rbac("ClusterRole"), json!([[rules("get"), rules("list"), {"rules": []}]]), json!([rules("watch")])),
        case(rbac("RoleBinding").with(role), json!([[subjects("a"), subjects("b")]]), json!([subjects("theirs")])),
        case(
            object("autoscaling/v2", "HorizontalPodAutoscaler", "x").with(json!({"spec": scaled})),
            json!([[{"spec": {"minReplicas": 2}}], [{"spec": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 60}}}}]]),
            json!([{"spec": {"maxReplicas": 50}}, {"spec": {"minReplicas": 3}}]),
        ),
        case(
            object("policy/v1", "PodDisruptionBudget", "x")
                .with(json!({"spec": {"selector": {"matchLabels": {"app": "none"}}}})),
            json!([[{"spec": {"minAvailable": 1}}, {"spec": {"maxUnavailable": "10%"}}]]),
            json!([{"spec": {"minAvailable": 2}}]),
        ),
        case(
            object(&format!("{group}/v1"), "Shop", "x").with(json!({"spec": {"image": "a"}})),
            json!([
                [{"spec": {"sidecars": ["a", "b"]}}, {"spec": {"sidecars": []}}],
                [{"spec": {"backup": {"daily": true, "keep": 7}}}, {"spec": {"backup": {"keep": 3}}}, {"spec": {"backup": {}}}, {"spec": {"backup": null}}],
                [{"spec": {"free": {"a": {"b": 1}}}}, {"spec": {"free": {"a": {}}}}, {"spec": {"free": {"a": null, "c": [1]}}}],
            ]),
            json!([{"spec": {"image": "by hand"}}, {"spec": {"sidecars": ["theirs"]}}, {"spec": {"owner": "theirs"}}]),
        ),
    ]
}

pub fn shop_crd(group: &str) -> Value {
    let text = json!({"type": "string"});
    let spec = json!({"type": "object", "properties": {
        "image": text, "owner": text,
        "sidecars": {"type": "array", "items": text},
        "backup": {"type": "object", "properties": {"daily": {"type": "boolean"}, "keep": {"type": "integer"}}},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }});
    let mut crd = open_crd(group, "v1", "Shop");
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": {"spec": spec}});
    crd
}

pub fn all(group: &str) -> Vec<Case> {
    [workloads(), networking(), others(group)].into_iter().flatten().collect()
}
