//! The labels, annotations and names that several parts of Unmoor must agree on.

pub const APP_LABEL: &str = "unmoor.dev/app";

pub const HELM_HOOK_ANNOTATION: &str = "helm.sh/hook";
pub const IN_CLUSTER: &str = "in-cluster";

/// The hub, as Argo CD spells its server.
pub const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";
pub const SECRET_TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";
/// On a delegated Application, the name of Argo CD's Application. It stays after a take-over, since it is the name of the Helm release.
pub const NAME_LABEL: &str = "unmoor.dev/argocd-application";
