//! Words the answers of `unmoor why`. Each root cause of a stuck deletion has a description, a command that ends the
//! wait, and the cost of running that command.

mod evidence;

pub use evidence::{accounts_that_update, finalizer_manager, guards, mounts_claim, workload_state};
use serde::Serialize;
use serde_json::json;

use crate::{AppRef, ObjectKey, Problem, Reason};

const KUBECTL: &str = "kubectl";

/// The answer of `unmoor why`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Explanation {
    /// The lines that lead from the object to the root cause. Each one waits for the next.
    pub chain: Vec<String>,
    /// The command that ends the wait. It is empty if no command is needed.
    pub command: String,
    /// The consequences of running the command.
    pub cost: String,
    /// The cluster that the command is meant for. It is `None` for an `unmoor` command, and for an answer that was read
    /// with a kubeconfig.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
}

/// The cluster that a `kubectl` command is meant for.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Place {
    Hub,
    /// The destination with this Cluster name.
    Cluster(String),
}

impl Explanation {
    /// Records on which cluster the root cause was found.
    pub fn found_on(self, place: Place) -> Self {
        let is_kubectl = self.command.split(' ').next() == Some(KUBECTL);
        Self { place: is_kubectl.then_some(place), ..self }
    }
}

/// The state of the controller that should remove a finalizer.
#[derive(Clone, Debug, PartialEq)]
pub enum Controller {
    Running(ObjectKey),
    /// The controller's workload exists, but has no ready Pod.
    Down(ObjectKey),
    /// These service accounts may update the kind, but no workload runs as any of them.
    Gone(Vec<String>),
    /// The controller could not be looked for, for this reason.
    Unknown(String),
}

/// The root cause of a deletion that waits.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// Nothing blocks the deletion. The text says what is happening.
    Nothing(String),
    Finalizer {
        object: ObjectKey,
        name: String,
        index: usize,
        controller: Controller,
    },
    /// Objects wait for one another, and removing this finalizer breaks the cycle.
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
    /// The objects are a held leftover: nobody has asked Unmoor to delete them.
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
    /// The object has Unmoor's own finalizer, and the diagnosis has only a kubeconfig. `says` is the status message.
    Unmoor {
        says: String,
    },
}

/// Joins the words into a command line, quoted so that a shell keeps each one as a single word.
fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    shlex::try_join(words).unwrap_or_default()
}

fn kubectl(verb: &str, key: &ObjectKey, more: &[&str]) -> String {
    let object = format!("{}/{}", key.group_kind().to_string().to_lowercase(), key.name);
    let scope = ["-n", &key.namespace].into_iter().filter(|_| !key.namespace.is_empty());
    command([KUBECTL, verb, &object].into_iter().chain(scope).chain(more.iter().copied()))
}

/// Returns a command that removes one finalizer. The command fails if that finalizer is no longer at `index`.
fn unfinalize(object: &ObjectKey, name: &str, index: usize) -> String {
    let path = format!("/metadata/finalizers/{index}");
    let patch = json!([{"op": "test", "path": path, "value": name}, {"op": "remove", "path": path}]);
    kubectl("patch", object, &["--type", "json", "-p", &patch.to_string()])
}

impl Controller {
    /// Returns the last line of the chain, and advice on what to try before removing the finalizer by hand.
    fn describe(&self, object: &ObjectKey) -> (String, String) {
        let kind = object.group_kind();
        let advice = "It is safer to bring the controller back, so that it can finish the deletion.";
        match self {
            Self::Running(workload) => (
                format!("its controller appears to be {workload}, which is running but has not removed the finalizer"),
                format!("Read the controller's log first: {}", kubectl("logs", workload, &[])),
            ),
            Self::Down(workload) => {
                (format!("its controller appears to be {workload}, which has no ready Pod"), advice.into())
            }
            Self::Gone(accounts) if accounts.is_empty() => (
                format!(
                    "its controller is gone, or runs outside the cluster: no service account has a role that \
                     names {kind}"
                ),
                advice.into(),
            ),
            Self::Gone(accounts) => {
                let accounts = crate::base::text::some_of(accounts, ", ");
                (
                    format!(
                        "its controller is gone: {accounts} may update {kind}, but no workload runs as such a \
                         service account"
                    ),
                    advice.into(),
                )
            }
            Self::Unknown(why) => (format!("Unmoor cannot find its controller: {why}"), advice.into()),
        }
    }
}

impl Cause {
    /// Adds this cause as the last line of `chain`, together with its command and cost.
    pub fn conclude(self, mut chain: Vec<String>) -> Explanation {
        let (link, command, cost) = match self {
            Self::Nothing(what) => (what, String::new(), String::new()),
            Self::Finalizer { object, name, index, controller } => {
                let (link, first) = controller.describe(&object);
                let cost = format!(
                    "The clean-up for the finalizer {name} is skipped, so anything that its \
                     controller created for {object} may be left behind. {first}"
                );
                (link, unfinalize(&object, &name, index), cost)
            }
            Self::Cycle { object, name, index } => (
                format!("that leads back to {object}, so these objects wait for one another"),
                unfinalize(&object, &name, index),
                format!("{object} is deleted before its dependents instead of after them."),
            ),
            Self::ApiService { name, why } => (
                format!("the APIService {name} does not answer: {why}"),
                command([KUBECTL, "delete", "apiservice", &name]),
                "That API is no longer served, and its objects are not cleaned up. It is safer to bring its \
                 backend back, so that the deletion can finish."
                    .into(),
            ),
            Self::Webhook { configuration, name, why } => (
                format!("the webhook {name} of {configuration} must allow the request, but does not answer: {why}"),
                kubectl("delete", &configuration, &[]),
                "All webhooks in that configuration stop working until you create it again. It is safer to \
                 bring the webhook's backend back, so that the deletion can finish."
                    .into(),
            ),
            Self::Conversion { crd, why } => (
                format!("the conversion webhook of the CRD {crd} does not answer: {why}"),
                command([KUBECTL, "patch", "crd", &crd, "--type", "merge", "-p", NO_CONVERSION]),
                "The CRD's objects are read without conversion, and may lose fields if they are written. It is \
                 safer to bring the webhook back, so that the deletion can finish."
                    .into(),
            ),
            Self::InUse { by } => (
                format!("{by} still uses it, and is not being deleted"),
                kubectl("delete", &by, &[]),
                format!("{by} is deleted. If the volume's reclaim policy is Delete, its data is deleted too."),
            ),
            Self::Node { pod, node } => (
                format!("the node {node} has not confirmed that the Pod's containers have stopped"),
                kubectl("delete", &pod, &["--force", "--grace-period", "0"]),
                "If the node has only lost its connection, the containers keep running, possibly at the same \
                 time as a replacement Pod."
                    .into(),
            ),
            Self::Unreadable { object, why } => (
                format!("it cannot be read: {why}"),
                kubectl("get", &object, &[]),
                "Nothing: this command only reads. The deletion continues once the object can be read.".into(),
            ),
            Self::Cluster { name, problem } if problem.reason == Reason::ClusterNotFound => (
                format!("Cluster {name} is not registered"),
                command(["unmoor", "cluster", "add", &name, "--cluster-kubeconfig", "FILE"]),
                "Unmoor continues every unfinished teardown on that cluster, and deletes the objects. If the \
                 cluster is gone for good, use `unmoor leftovers forget` instead."
                    .into(),
            ),
            Self::Cluster { name, problem } => (
                problem.message,
                command(["unmoor", "cluster", "remove", &name]),
                "Unmoor removes its finalizer from every Application on that cluster. Their objects stay, and \
                 Unmoor remembers them. Teardowns that have begun continue if the cluster is registered again. \
                 But if the Cluster is set to drain, Unmoor tries to delete all those objects first. Add \
                 --dry-run to check."
                    .into(),
            ),
            Self::Approval { application, why } => (
                why,
                command(["unmoor", "app", "approve", &application.name, "-n", &application.namespace]),
                "Unmoor deletes the objects that the command lists. Add --dry-run to see them first.".into(),
            ),
            Self::Held { inventory } => (
                "nobody has asked Unmoor to delete these objects, so they stay as a held leftover".into(),
                command(["unmoor", "leftovers", "sweep", &inventory]),
                "Unmoor deletes the leftover's objects, with the usual checks. Add --dry-run to see them first.".into(),
            ),
            Self::Hook { object, state, inventory } => (
                if state.is_empty() { "the hook has ended, and the deletion will continue".into() } else { state },
                kubectl("delete", &object, &[]),
                format!(
                    "The hook runs again. To skip the hooks instead, wait until the Application has \
                     disappeared, and then run `{}`.",
                    command(["unmoor", "leftovers", "sweep", &inventory])
                ),
            ),
            Self::Refused { inventory, why } => (
                format!("the cluster refuses the request: {why}"),
                command(["unmoor", "leftovers", "forget", &inventory]),
                "The objects stay on the cluster, and Unmoor stops tracking them. This command works only after \
                 the Application has disappeared. If you fix the cause of the refusal instead, the deletion \
                 finishes by itself."
                    .into(),
            ),
            Self::Stranded { object, name, why, remedy } => (
                why,
                unfinalize(&object, &name, 0),
                format!("The objects that {object} deployed stay on their cluster, if that still exists. {remedy}"),
            ),
            Self::ProjectInUse { project, name, applications, is_helm_hook } => {
                let helm = ", and it is a Helm hook: Helm waits for its deletion before it changes those \
                            Applications, so both wait for ever";
                let helm = if is_helm_hook { helm } else { "" };
                (
                    format!("Argo CD keeps it while these Applications use it: {applications}{helm}"),
                    unfinalize(&project, &name, 0),
                    "Those Applications cannot sync or be deleted until you create the AppProject again. Their \
                     workloads keep running."
                        .into(),
                )
            }
            Self::Unmoor { says } => (
                format!("Unmoor's last status message was: {says}"),
                "unmoor release-all".into(),
                "Unmoor's finalizer is removed from every Application, and no workload is deleted. Do this only \
                 if Unmoor's services are gone. If they are running, run `unmoor why` with --server instead."
                    .into(),
            ),
        };
        chain.push(link);
        Explanation { chain, command, cost, place: None }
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
        assert_eq!(words, [KUBECTL, "delete", "clusterrole.rbac.authorization.k8s.io/a b; $(c)'"]);
    }
}
