//! The labels, annotations and names that several parts of Unmoor must agree on.

/// This label holds the hash of the Application that an object or an Inventory belongs to.
pub const APP_LABEL: &str = "unmoor.dev/app";

/// This annotation makes an object a Helm hook.
pub const HELM_HOOK_ANNOTATION: &str = "helm.sh/hook";
/// The Cluster name that means the hub.
pub const IN_CLUSTER: &str = "in-cluster";

/// The server URL that means the hub, as in Argo CD.
pub const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";
/// This label says what one of Argo CD's Secrets describes, such as a cluster or a repository.
pub const SECRET_TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";
/// On a delegated Application, this label holds the name of Argo CD's Application. The label stays after Unmoor takes
/// over, because that name is also the name of the Helm release.
pub const NAME_LABEL: &str = "unmoor.dev/argocd-application";
