//! Rules for the resources of widely used operators, written from their API documentation.
//!
//! The main difference from the conventions is that these kinds always get a status. So one without a status is not
//! healthy yet, and a wave waits for it.

use serde_json::Value;

use super::{
    condition_message,
    conventions::{by_condition, by_convention, by_kstatus, is_outdated},
    healthy, message_of, status_of, unobserved,
};
use crate::{
    GroupKind,
    api::{
        Health,
        HealthState::{self, *},
    },
    base::json::{condition, items, text},
};

/// The rule for exactly this kind.
pub(super) fn rule_for(kind: &GroupKind) -> Option<fn(&Value) -> Health> {
    Some(match (kind.group.as_str(), kind.kind.as_str()) {
        ("argoproj.io", "Rollout") => rollout,
        ("argoproj.io", "AnalysisRun" | "Experiment" | "Workflow") => run_to_completion,
        // Argo CD does not let a parent wait for a child Application, and its users' waves rely on that.
        ("argoproj.io", "Application") => by_kstatus,
        ("cert-manager.io", "Certificate") => certificate,
        ("cert-manager.io", "Issuer" | "ClusterIssuer")
        | ("external-secrets.io", "ExternalSecret" | "PushSecret" | "SecretStore" | "ClusterSecretStore") => {
            |object| requires(object, "Ready")
        }
        ("external-secrets.io", "ClusterExternalSecret") => cluster_external_secret,
        ("bitnami.com", "SealedSecret") => |object| requires(object, "Synced"),
        ("pkg.crossplane.io", "Provider" | "Configuration" | "Function") => crossplane_package,
        ("apiextensions.crossplane.io", "CompositeResourceDefinition") => |object| awaits(object, "Established"),
        _ => return None,
    })
}

/// Judges the object if its kind, or its family of kinds, has a rule here.
pub(super) fn by_operator(kind: &GroupKind, object: &Value) -> Option<Health> {
    Some(match kind.group.as_str() {
        _ if let Some(rule) = rule_for(kind) => rule(object),
        "gateway.networking.k8s.io" if kind.kind != "ReferenceGrant" => gateway_api(object),
        group if group == "cluster.x-k8s.io" || group.ends_with(".cluster.x-k8s.io") => cluster_api(&kind.kind, object),
        // Crossplane's managed resources are in hundreds of groups, and all of them have this field.
        _ if object["spec"]["forProvider"].is_object() => managed_resource(object),
        _ => return None,
    })
}

fn unreported() -> Health {
    Progressing.because("its controller has not reported a status yet")
}

/// For a kind whose controller sets this condition to false only when something has failed.
fn requires(object: &Value, kind: &str) -> Health {
    let Some(found) = condition(object, kind) else { return unreported() };
    match status_of(found) {
        _ if is_outdated(found, object) || is_outdated(&object["status"], object) => unobserved(),
        "True" => healthy(),
        "False" if found["reason"] != "Pending" => Degraded.because(message_of(found)),
        _ => Progressing.because(message_of(found)),
    }
}

/// For a kind that follows the conventions, and always gets this condition.
fn awaits(object: &Value, kind: &str) -> Health {
    match by_convention(object) {
        health if health.status == Healthy && condition_message(object, kind, "True").is_none() => unreported(),
        health => health,
    }
}

fn rollout(object: &Value) -> Health {
    let (spec, status) = (&object["spec"], &object["status"]);
    // A Rollout's `observedGeneration` is a string. Before version 0.10 it was a hash, which cannot be compared.
    let generations = text(&status["observedGeneration"]).parse().ok().zip(object["metadata"]["generation"].as_i64());
    let has_a_phase = status["phase"].is_string();
    if has_a_phase && generations.is_some_and(|(observed, latest): (i64, i64)| observed != latest) {
        return unobserved();
    }
    let count = |name: &str| status[name].as_i64().unwrap_or(0);
    let (wanted, updated) = (spec["replicas"].as_i64().unwrap_or(1), count("updatedReplicas"));
    let failure =
        condition_message(object, "InvalidSpec", "True").or(condition_message(object, "Progressing", "False"));
    match text(&status["phase"]) {
        "Healthy" => healthy(),
        "Paused" => Suspended.because(text(&status["message"])),
        phase if has_a_phase => HealthState::parse(phase).because(text(&status["message"])),
        _ if let Some(why) = failure => Degraded.because(why),
        _ if spec["paused"] == true || items(&status["pauseConditions"]).next().is_some() => {
            Suspended.because("it is paused")
        }
        _ if status.is_null() => unreported(),
        _ if updated < wanted || count("availableReplicas") < updated => Progressing
            .because(format!("{updated} of {wanted} Pods are updated, and {} available", count("availableReplicas"))),
        _ => healthy(),
    }
}

fn run_to_completion(object: &Value) -> Health {
    let (phase, message) = (text(&object["status"]["phase"]), text(&object["status"]["message"]));
    match phase {
        "Succeeded" | "Successful" => healthy(),
        "Failed" | "Error" => Degraded.because(if message.is_empty() { "it has failed" } else { message }),
        "Inconclusive" => Unknown.because("its result is inconclusive"),
        _ => Progressing.because("it has not finished"),
    }
}

fn certificate(object: &Value) -> Health {
    let health = requires(object, "Ready");
    // Ready turns false a moment before Issuing turns true, because different controllers set them.
    let will_be_issued =
        condition(object, "Ready").and_then(by_condition).is_some_and(|ready| ready.status == Progressing);
    match (condition_message(object, "Issuing", "True"), condition_message(object, "Issuing", "False")) {
        _ if health.status == Healthy => health,
        (Some(why), _) => Progressing.because(why),
        (None, Some(why)) if health.status == Degraded => Degraded.because(why),
        _ if will_be_issued => Progressing.because(health.message),
        _ => health,
    }
}

fn cluster_external_secret(object: &Value) -> Health {
    match items(&object["status"]["failedNamespaces"]).next() {
        Some(failed) => {
            Degraded.because(format!("in the namespace {}: {}", text(&failed["namespace"]), text(&failed["reason"])))
        }
        None => awaits(object, "Ready"),
    }
}

/// A Gateway has conditions for each listener, a route for each parent, and a policy for each ancestor.
fn gateway_api(object: &Value) -> Health {
    let status = &object["status"];
    let parts = ["listeners", "parents", "ancestors"].iter().flat_map(|name| items(&status[name]));
    let conditions = [status].into_iter().chain(parts).flat_map(|part| items(&part["conditions"]));
    let current: Vec<_> = conditions.filter(|condition| !is_outdated(condition, object)).collect();
    let is_accepted = current.iter().any(|condition| condition["type"] == "Accepted" && condition["status"] == "True");
    match current.into_iter().filter_map(by_condition).max_by_key(|health| health.status) {
        Some(health) => health,
        None if is_accepted => healthy(),
        None => Progressing.because("no controller has accepted it yet"),
    }
}

fn crossplane_package(object: &Value) -> Health {
    match (condition(object, "Healthy"), condition_message(object, "Installed", "False")) {
        (None, Some(why)) => Progressing.because(why),
        _ => requires(object, "Healthy"),
    }
}

fn managed_resource(object: &Value) -> Health {
    // An asynchronous operation can fail while both Ready and Synced stay true.
    match condition_message(object, "LastAsyncOperation", "False") {
        Some(why) => Degraded.because(why),
        None => awaits(object, "Ready"),
    }
}

fn cluster_api(kind: &str, object: &Value) -> Health {
    let status = &object["status"];
    let failure = [&status["failureMessage"], &status["failureReason"]].into_iter().find_map(Value::as_str);
    let machines = status["currentHealthy"].as_i64().zip(status["expectedMachines"].as_i64());
    let health = by_convention(object);
    match text(&status["phase"]) {
        _ if let Some(why) = failure => Degraded.because(why),
        _ if object["spec"]["paused"] == true => Suspended.because("it is paused"),
        _ if let Some((working, all)) = machines.filter(|(working, all)| working < all) => {
            Progressing.because(format!("only {working} of {all} machines are healthy"))
        }
        _ if health.status != Healthy => health,
        "" if ["Cluster", "Machine", "MachineDeployment", "MachinePool"].contains(&kind) => unreported(),
        _ if kind.ends_with("ControlPlane") && status.is_null() => unreported(),
        phase @ ("ScalingUp" | "ScalingDown") => Progressing.because(format!("its phase is {phase}")),
        _ => health,
    }
}
