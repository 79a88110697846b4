//! The root causes of a deletion that waits: how each reads, what would end it, and at what cost.

mod evidence;

pub use evidence::{accounts_that_update, finalizer_manager, guards, mounts_claim, workload_state};
use serde::Serialize;
use serde_json::json;

use crate::{AppRef, ObjectKey, Problem, Reason};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Explanation {
    /// From the object to the root cause. Each link waits for the next.
    pub chain: Vec<String>,
    /// Empty if none is needed.
    pub command: String,
    pub cost: String,
}

/// What is known of the controller that should remove a finalizer.
#[derive(Clone, Debug, PartialEq)]
pub enum Controller {
    Running(ObjectKey),
    /// Its workload exists, and has no ready Pod.
    Down(ObjectKey),
    /// No workload runs as an account with rights to the kind. These accounts have them.
    Gone(Vec<String>),
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// Nothing is in the way; this says what is happening.
    Nothing(String),
    Finalizer {
        object: ObjectKey,
        name: String,
        index: usize,
        controller: Controller,
    },
    /// Objects wait for one another, and this finalizer closes the ring.
    Cycle {
        object: ObjectKey,
        name: String,
        index: usize,
    },
    ApiService {
        name: String,
        why: String,
    },
    Webhook {
        configuration: ObjectKey,
        name: String,
        why: String,
    },
    Conversion {
        crd: String,
        why: String,
    },
    InUse {
        by: ObjectKey,
    },
    Node {
        pod: ObjectKey,
        node: String,
    },
    Unreadable {
        object: ObjectKey,
        why: String,
    },
    Cluster {
        name: String,
        problem: Problem,
    },
    Approval {
        application: AppRef,
        why: String,
    },
    Held {
        inventory: String,
    },
    /// A delete hook that has not succeeded.
    Hook {
        object: ObjectKey,
        state: String,
        inventory: String,
    },
    /// The cluster refuses the pruner's DELETE.
    Refused {
        inventory: String,
        why: String,
    },
    /// Argo CD or Flux cannot clean up, and keeps its finalizer.
    Stranded {
        object: ObjectKey,
        name: String,
        why: String,
        remedy: &'static str,
    },
    /// An AppProject that Applications still use.
    ProjectInUse {
        project: ObjectKey,
        name: String,
        applications: String,
        is_helm_hook: bool,
    },
    /// Unmoor's own finalizer, seen with only a kubeconfig.
    Unmoor {
        says: String,
    },
}

/// A command line in which every word stays one word.
fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::try_join(words).unwrap_or_default()
}

fn kubectl(verb: &str, key: &ObjectKey, more: &[&str]) -> String {
    let object = format!("{}/{}", key.group_kind().to_string().to_lowercase(), key.name);
    let scope = ["-n", &key.namespace].into_iter().filter(|_| !key.namespace.is_empty());
    command(["kubectl", verb, &object].into_iter().chain(scope).chain(more.iter().copied()))
}

/// Removes that one finalizer, and fails if the list has changed.
fn unfinalize(object: &ObjectKey, name: &str, index: usize) -> String {
    let path = format!("/metadata/finalizers/{index}");
    let patch = json!([{"op": "test", "path": path, "value": name}, {"op": "remove", "path": path}]);
    kubectl("patch", object, &["--type", "json", "-p", &patch.to_string()])
}

impl Controller {
    /// The last link of the chain, and what to try before giving up on the controller.
    fn describe(&self, object: &ObjectKey) -> (String, String) {
        let (kind, returns) = (object.group_kind(), "Bringing the controller back finishes it at no cost.");
        match self {
            Self::Running(workload) => (
                format!("its controller appears to be {workload}, which runs but has not removed it"),
                format!("Read its log first: {}", kubectl("logs", workload, &[])),
            ),
            Self::Down(workload) => {
                (format!("its controller appears to be {workload}, which has no ready Pod"), returns.into())
            }
            Self::Gone(accounts) if accounts.is_empty() => (
                format!("its controller is gone, or runs outside the cluster: no account is granted {kind} by name"),
                returns.into(),
            ),
            Self::Gone(accounts) => {
                let accounts = crate::base::text::some_of(accounts, ", ");
                (
                    format!("its controller is gone: {accounts} may update {kind}, and no workload runs as that"),
                    returns.into(),
                )
            }
            Self::Unknown(why) => (format!("its controller cannot be looked for: {why}"), returns.into()),
        }
    }
}

impl Cause {
    /// Ends `chain` with this cause.
    pub fn conclude(self, mut chain: Vec<String>) -> Explanation {
        let (link, command, cost) = match self {
            Self::Nothing(what) => (what, String::new(), String::new()),
            Self::Finalizer { object, name, index, controller } => {
                let (link, first) = controller.describe(&object);
                let cost = format!("The clean-up behind {name} is skipped, so what {object} stands for may be left behind. {first}");
                (link, unfinalize(&object, &name, index), cost)
            }
            Self::Cycle { object, name, index } => (
                format!("that leads back to {object}: they wait for one another"),
                unfinalize(&object, &name, index),
                format!("{object} goes before its dependents, and not after."),
            ),
            Self::ApiService { name, why } => (
                format!("the APIService {name} does not answer: {why}"),
                command(["kubectl", "delete", "apiservice", &name]),
                "That API is no longer served, and its objects are not cleaned up. Bringing its backend back finishes it at no cost."
                    .into(),
            ),
            Self::Webhook { configuration, name, why } => (
                format!("the webhook {name} of {configuration} must agree, and does not answer: {why}"),
                kubectl("delete", &configuration, &[]),
                "None of its webhooks checks anything until it is made again. Bringing its backend back finishes it at no cost."
                    .into(),
            ),
            Self::Conversion { crd, why } => (
                format!("the conversion webhook of the CRD {crd} does not answer: {why}"),
                command(["kubectl", "patch", "crd", &crd, "--type", "merge", "-p", NO_CONVERSION]),
                "Its objects are read without conversion, and may lose fields if they are written. Bringing the webhook back \
                 finishes it at no cost."
                    .into(),
            ),
            Self::InUse { by } => (
                format!("{by} still uses it, and is not being deleted"),
                kubectl("delete", &by, &[]),
                format!("{by} is deleted, and the volume's data goes if its reclaim policy is Delete."),
            ),
            Self::Node { pod, node } => (
                format!("the node {node} has not confirmed that its containers have stopped"),
                kubectl("delete", &pod, &["--force", "--grace-period", "0"]),
                "If the node is only cut off, the containers go on running beside their replacement.".into(),
            ),
            Self::Unreadable { object, why } => (
                format!("it cannot be read: {why}"),
                kubectl("get", &object, &[]),
                "None: this only reads. The deletion goes on by itself once it succeeds.".into(),
            ),
            Self::Cluster { name, problem } if problem.reason == Reason::ClusterNotFound => (
                format!("Cluster {name} is not registered"),
                command(["unmoor", "cluster", "add", &name, "--cluster-kubeconfig", "FILE"]),
                "Every teardown that was cut short there finishes. If it is gone for good, use `unmoor leftovers forget`.".into(),
            ),
            Self::Cluster { name, problem } => (
                problem.message,
                command(["unmoor", "cluster", "remove", &name]),
                "Every Application of that cluster is released. Their objects stay, on record, and begun teardowns finish if \
                 it is registered again."
                    .into(),
            ),
            Self::Approval { application, why } => (
                why,
                command(["unmoor", "app", "approve", &application.name, "-n", &application.namespace]),
                "The objects that it lists are deleted.".into(),
            ),
            Self::Held { inventory } => (
                "no intent to delete them was written, so they are held".into(),
                command(["unmoor", "leftovers", "sweep", &inventory]),
                "Its objects are deleted, behind the guards.".into(),
            ),
            Self::Hook { object, state, inventory } => (
                if state.is_empty() { "it has ended, and the next pass goes on".into() } else { state },
                kubectl("delete", &object, &[]),
                format!(
                    "The hook runs again. Once the Application has been released, `{}` goes on without its hooks.",
                    command(["unmoor", "leftovers", "sweep", &inventory])
                ),
            ),
            Self::Refused { inventory, why } => (
                format!("the cluster refuses: {why}"),
                command(["unmoor", "leftovers", "forget", &inventory]),
                "Once the Application has been released, this gives up its objects, which stay. Lifting the refusal finishes \
                 it at no cost."
                    .into(),
            ),
            Self::Stranded { object, name, why, remedy } => (
                why,
                unfinalize(&object, &name, 0),
                format!("What {object} has deployed is left behind, if its cluster still exists. {remedy}"),
            ),
            Self::ProjectInUse { project, name, applications, is_helm_hook } => {
                let helm = ", and it is a Helm hook: Helm waits for it to go before it touches them, so neither ends";
                (
                    format!("Argo CD keeps it while these Applications use it: {applications}{}", if is_helm_hook { helm } else { "" }),
                    unfinalize(&project, &name, 0),
                    "Those Applications neither sync nor can be deleted until the project is made again. No workload is touched.".into(),
                )
            }
            Self::Unmoor { says } => (
                format!("Unmoor last said: {says}"),
                "unmoor release-all".into(),
                "Only for when Unmoor's services are gone: every Application is released, and no workload is deleted. If they \
                 run, ask them with --server."
                    .into(),
            ),
        };
        chain.push(link);
        Explanation { chain, command, cost }
    }
}

const NO_CONVERSION: &str = r#"{"spec":{"conversion":{"strategy":"None","webhook":null}}}"#;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_a_command_stays_one_word() {
        let object = ObjectKey::new("rbac.authorization.k8s.io", "ClusterRole", "", "a b; $(c)'");
        let words = shlex::split(&Cause::InUse { by: object }.conclude(Vec::new()).command).unwrap();
        assert_eq!(words, ["kubectl", "delete", "clusterrole.rbac.authorization.k8s.io/a b; $(c)'"]);
    }
}
