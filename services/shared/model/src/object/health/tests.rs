use serde_json::json;

use super::*;
use crate::fixtures::config_map;

fn conditions(all: &[(&str, &str, &str)]) -> Value {
    json!({"conditions": all.iter().map(|(kind, status, reason)| json!({"type": kind, "status": status, "reason": reason})).collect::<Vec<_>>()})
}

#[test]
fn each_kind_is_judged_by_its_own_status() {
    let rolled =
        |updated, all, available| json!({"updatedReplicas": updated, "replicas": all, "availableReplicas": available});
    let (two, none, always) = (json!({"replicas": 2}), json!({}), json!({"restartPolicy": "Always"}));
    let partitioned = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
    let crashing =
        json!({"phase": "Running", "containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    let balanced = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
    let (crd, api_service) = ("CustomResourceDefinition.apiextensions.k8s.io", "APIService.apiregistration.k8s.io");
    let autoscaler = "HorizontalPodAutoscaler.autoscaling";
    for (kind, spec, status, expected) in [
        ("Deployment.apps", &two, rolled(2, 2, 2), Healthy),
        ("Deployment.apps", &two, rolled(1, 2, 2), Progressing),
        ("Deployment.apps", &two, rolled(2, 3, 3), Progressing),
        ("Deployment.apps", &two, rolled(2, 2, 1), Progressing),
        ("Deployment.apps", &json!({"replicas": 0}), json!({"observedGeneration": 1}), Progressing),
        ("Deployment.apps", &json!({"paused": true}), json!({}), Suspended),
        ("Deployment.apps", &two, conditions(&[("Progressing", "False", "ProgressDeadlineExceeded")]), Degraded),
        ("StatefulSet.apps", &two, json!({"readyReplicas": 1}), Progressing),
        (
            "StatefulSet.apps",
            &two,
            json!({"readyReplicas": 2, "currentRevision": "a", "updateRevision": "b"}),
            Progressing,
        ),
        ("StatefulSet.apps", &partitioned, json!({"readyReplicas": 2, "updatedReplicas": 1}), Healthy),
        (
            "DaemonSet.apps",
            &none,
            json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 1}),
            Progressing,
        ),
        ("DaemonSet.apps", &none, json!({"desiredNumberScheduled": 0}), Healthy),
        ("ReplicaSet.apps", &two, conditions(&[("ReplicaFailure", "True", "FailedCreate")]), Degraded),
        ("Job.batch", &none, json!({}), Progressing),
        ("Job.batch", &none, conditions(&[("Complete", "True", "")]), Healthy),
        ("Job.batch", &none, conditions(&[("Failed", "True", "BackoffLimitExceeded")]), Degraded),
        ("Job.batch", &none, conditions(&[("Suspended", "True", "")]), Suspended),
        ("Pod", &always, crashing.clone(), Degraded),
        ("Pod", &none, crashing, Progressing),
        ("Pod", &always, json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}), Healthy),
        ("Pod", &always, json!({"phase": "Unknown"}), Unknown),
        ("PersistentVolumeClaim", &none, json!({"phase": "Pending"}), Progressing),
        ("PersistentVolumeClaim", &none, json!({"phase": "Bound"}), Healthy),
        ("PersistentVolumeClaim", &none, json!({"phase": "Lost"}), Degraded),
        ("Service", &none, json!({}), Healthy),
        ("Service", &json!({"type": "LoadBalancer"}), json!({}), Progressing),
        ("Ingress.networking.k8s.io", &none, balanced, Healthy),
        (autoscaler, &none, json!({}), Progressing),
        (autoscaler, &none, conditions(&[("AbleToScale", "True", "")]), Healthy),
        (
            autoscaler,
            &none,
            conditions(&[("AbleToScale", "True", ""), ("ScalingActive", "False", "InvalidSelector")]),
            Degraded,
        ),
        (crd, &none, conditions(&[("Established", "True", "")]), Healthy),
        (crd, &none, conditions(&[("NamesAccepted", "False", "KindConflict")]), Degraded),
        (api_service, &none, conditions(&[("Available", "False", "MissingEndpoints")]), Progressing),
        ("Application.unmoor.dev", &none, json!({"observedGeneration": null}), Progressing),
        ("Application.unmoor.dev", &none, conditions(&[("Ready", "True", "Synced")]), Healthy),
        (
            "Application.unmoor.dev",
            &none,
            json!({"health": {"status": "Suspended"}, "conditions": [{"type": "Ready", "status": "False"}]}),
            Suspended,
        ),
        ("Widget.example.com", &none, json!({}), Healthy),
        (
            "Widget.example.com",
            &none,
            json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}),
            Progressing,
        ),
        (
            "DaemonSet.apps",
            &json!({"updateStrategy": {"type": "OnDelete"}}),
            json!({"desiredNumberScheduled": 1}),
            Progressing,
        ),
        (autoscaler, &none, conditions(&[("ScalingActive", "False", "FailedGetExternalMetric")]), Degraded),
        ("Widget.example.com", &none, json!({"observedGeneration": 1}), Progressing),
        ("Widget.example.com", &none, conditions(&[("Ready", "False", "Starting")]), Progressing),
        ("Widget.example.com", &none, conditions(&[("Ready", "False", ""), ("Stalled", "True", "Invalid")]), Degraded),
    ] {
        let mut object = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        object["status"].as_object_mut().unwrap().entry("observedGeneration").or_insert(json!(2));
        let (name, group) = kind.split_once('.').unwrap_or((kind, ""));
        assert_eq!(Health::of(&GroupKind::new(group, name), &object).status, expected, "{kind} {object}");
    }
}

#[test]
fn an_application_is_as_healthy_as_its_worst_object() {
    let (a, b) = (config_map("a"), config_map("b"));
    assert_eq!(Health::of_all([]), healthy());
    assert_eq!(
        Health::of_all([(&a, Progressing.because("slow")), (&b, Degraded.because("broken"))]),
        Degraded.because("ConfigMap shop/b: broken")
    );
}

fn judged(kind: &str, spec: Value, status: Value) -> HealthState {
    let (name, group) = kind.split_once('.').unwrap();
    Health::of(&GroupKind::new(group, name), &json!({"metadata": {"generation": 2}, "spec": spec, "status": status}))
        .status
}

fn widget(status: Value) -> HealthState {
    judged("Widget.example.com", json!({}), status)
}

#[test]
fn a_false_conditions_reason_tells_failure_from_progress() {
    for (found, expected) in [
        (&[("Ready", "False", "ReconcileError")][..], Degraded),
        (&[("Ready", "False", "WaitingForVolume")], Progressing),
        (&[("Ready", "False", "Paused")], Suspended),
        (&[("Available", "False", "")], Progressing),
        (&[("Ready", "False", "FailedSecretNotFound")], Degraded),
        (&[("ACK.Terminal", "True", "")], Degraded),
        (&[("PodsHealthy", "False", "PodFailed")], Degraded),
        (&[("Accepted", "False", "NoSuchClass")], Degraded),
        (&[("Accepted", "False", "Pending")], Progressing),
        (&[("SpecError", "True", "")], Degraded),
        (&[("SpecError", "False", "")], Healthy),
        (&[("NoErrors", "True", "")], Healthy),
        (&[("Ready", "True", ""), ("BackupFailed", "True", "")], Healthy),
        (&[("Ready", "True", ""), ("Synced", "False", "ReconcileError")], Degraded),
        (&[("Ready", "False", "BuildFailed"), ("Reconciling", "True", "")], Progressing),
    ] {
        assert_eq!(widget(conditions(found)), expected, "{found:?}");
    }
}

#[test]
fn without_conditions_a_phase_or_a_failed_part_counts() {
    for (status, expected) in [
        (json!({"phase": "Failed"}), Degraded),
        (json!({"state": "in-progress"}), Progressing),
        (json!({"phase": "Running"}), Healthy),
        (json!({"phase": "NotReady"}), Progressing),
        (json!({"error": {"message": "no space"}}), Degraded),
        (json!({"byPod": [{"engines": [{"state": "error"}]}]}), Healthy),
        (json!({"resources": [{"health": {"status": "Degraded"}}]}), Healthy),
        (json!({"phase": "WaitForFirstConsumer", "conditions": [{"type": "Ready", "status": "False"}]}), Healthy),
        (json!({"state": "UpgradePending"}), Healthy),
        (json!({"health": "red"}), Degraded),
        (json!({"state": "registered"}), Healthy),
        (json!({"error": ""}), Healthy),
        (json!({"job": {"state": "SUBMISSION_FAILED"}}), Degraded),
        (json!({"routers": [conditions(&[("Admitted", "False", "HostTaken")])]}), Degraded),
        (json!({"history": [{"phase": "Failed"}], "lastState": "Failed"}), Healthy),
        (json!({"phase": "Running", "attempts": [{"phase": "Failed"}]}), Healthy),
    ] {
        assert_eq!(widget(status.clone()), expected, "{status}");
    }
}

#[test]
fn a_known_operators_resource_is_not_healthy_before_it_has_a_status() {
    for kind in [
        "Rollout.argoproj.io",
        "Certificate.cert-manager.io",
        "ExternalSecret.external-secrets.io",
        "SealedSecret.bitnami.com",
        "HTTPRoute.gateway.networking.k8s.io",
        "Provider.pkg.crossplane.io",
        "Cluster.cluster.x-k8s.io",
    ] {
        assert_eq!(judged(kind, json!({}), Value::Null), Progressing, "{kind}");
    }
    assert_eq!(judged("Bucket.s3.aws.upbound.io", json!({"forProvider": {}}), Value::Null), Progressing);
    for kind in ["ReferenceGrant.gateway.networking.k8s.io", "DockerMachineTemplate.infrastructure.cluster.x-k8s.io"] {
        assert_eq!(judged(kind, json!({}), Value::Null), Healthy, "{kind}");
    }
}

#[test]
fn a_rollouts_phase_counts_only_for_its_latest_generation() {
    let rollout =
        |phase, seen| judged("Rollout.argoproj.io", json!({}), json!({"phase": phase, "observedGeneration": seen}));
    assert_eq!(
        [rollout("Degraded", "2"), rollout("Paused", "2"), rollout("Healthy", "1")],
        [Degraded, Suspended, Progressing]
    );
}

#[test]
fn a_certificate_fails_only_when_its_issuing_has_failed() {
    let certificate = |found| judged("Certificate.cert-manager.io", json!({}), conditions(found));
    assert_eq!(certificate(&[("Ready", "False", "DoesNotExist")]), Progressing);
    assert_eq!(certificate(&[("Ready", "False", "SecretMismatch")]), Progressing);
    assert_eq!(certificate(&[("Ready", "False", "Expired"), ("Issuing", "True", "")]), Progressing);
    assert_eq!(certificate(&[("Ready", "False", "DoesNotExist"), ("Issuing", "False", "Failed")]), Degraded);
    assert_eq!(certificate(&[("Ready", "True", ""), ("Issuing", "True", "Renewing")]), Healthy);
}

#[test]
fn a_route_is_judged_by_every_parent_that_has_seen_its_latest_generation() {
    let route = |second: Value| {
        let parents = json!({"parents": [conditions(&[("Accepted", "True", "")]), {"conditions": [second]}]});
        judged("HTTPRoute.gateway.networking.k8s.io", json!({}), parents)
    };
    assert_eq!(route(json!({"type": "ResolvedRefs", "status": "False", "observedGeneration": 2})), Degraded);
    assert_eq!(route(json!({"type": "ResolvedRefs", "status": "False", "observedGeneration": 1})), Healthy);
}
