//! Argo CD's and Flux's objects: what they depend on, what they have deployed, and what they mean as ours.

pub mod delegation;
pub mod finalizer;
pub mod import;
#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::{
    ObjectKey,
    api::{IN_CLUSTER, IN_CLUSTER_SERVER, is_argocd_finalizer},
    base::{
        json::{items, text},
        url::normal_server,
    },
    cluster::registration::secret_field,
    object::metadata::Live,
    render::manifest::MAX_OBJECTS,
};

pub const ARGOCD_API: &str = "argoproj.io/v1alpha1";
pub const ARGOCD_APPLICATION: (&str, &str) = ("argoproj.io", "Application");
pub const ARGOCD_PROJECT: (&str, &str) = ("argoproj.io", "AppProject");
/// The kinds that deploy to a cluster, and hold a finalizer until they have cleaned it up.
pub const DEPLOYERS: [(&str, &str); 3] =
    [ARGOCD_APPLICATION, ("kustomize.toolkit.fluxcd.io", "Kustomization"), ("helm.toolkit.fluxcd.io", "HelmRelease")];
pub const RESOURCES_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const TRACKING_ANNOTATION: &str = "argocd.argoproj.io/tracking-id";

/// How one of the deployers names its cluster.
#[derive(Debug, PartialEq)]
pub enum Reference {
    /// The cluster that it is on, or one that cannot be told.
    Local,
    /// Among the cluster Secrets of Argo CD's namespace.
    ArgoCd { namespace: String, name: String, server: String },
    /// A Secret beside it.
    Kubeconfig { secret: String, key: String },
}

impl Reference {
    pub fn of(key: &ObjectKey, object: &Value) -> Self {
        let (destination, secret) = (&object["spec"]["destination"], &object["spec"]["kubeConfig"]["secretRef"]);
        let (name, server) = (text(&destination["name"]), normal_server(text(&destination["server"])));
        match secret["name"].as_str() {
            Some(name) if !key.is(ARGOCD_APPLICATION) => {
                Self::Kubeconfig { secret: name.to_owned(), key: text(&secret["key"]).to_owned() }
            }
            _ if name == IN_CLUSTER || server == IN_CLUSTER_SERVER || (name.is_empty() && server.is_empty()) => {
                Self::Local
            }
            _ => Self::ArgoCd { namespace: home_of(key, object).to_owned(), name: name.to_owned(), server },
        }
    }
}

/// The namespace of the Argo CD that runs this Application.
pub fn home_of<'a>(key: &'a ObjectKey, application: &'a Value) -> &'a str {
    application["status"]["controllerNamespace"].as_str().unwrap_or(&key.namespace)
}

/// Whether Argo CD's Secret is for the destination with this name, or this server.
pub fn is_secret_for(secret: &Value, name: &str, server: &str) -> bool {
    let (own_name, own_server) = (secret_field(secret, "name"), secret_field(secret, "server"));
    (!name.is_empty() && [&own_name, &own_server].contains(&&name.to_owned())) || normal_server(&own_server) == server
}

pub fn is_own_finalizer(key: &ObjectKey, finalizer: &str) -> bool {
    if key.group == ARGOCD_APPLICATION.0 { is_argocd_finalizer(finalizer) } else { finalizer == "finalizers.fluxcd.io" }
}

pub fn resource_key(resource: &Value) -> ObjectKey {
    ObjectKey::new(
        text(&resource["group"]),
        text(&resource["kind"]),
        text(&resource["namespace"]),
        text(&resource["name"]),
    )
}

/// What its status says that it has deployed.
pub fn deployed(object: &Value) -> Vec<ObjectKey> {
    // Flux writes namespace_name_group_kind, and a colon in a name as two underscores.
    let of_flux = |entry: &Value| {
        let (namespace, rest) = text(&entry["id"]).split_once('_')?;
        let [kind, group, name] = rest.rsplitn(3, '_').collect::<Vec<_>>()[..] else { return None };
        Some(ObjectKey::new(group, kind, namespace, &name.replace("__", ":")))
    };
    let status = &object["status"];
    items(&status["resources"])
        .map(resource_key)
        .chain(items(&status["inventory"]["entries"]).filter_map(of_flux))
        .take(MAX_OBJECTS)
        .collect()
}

/// Whether Argo CD's own mark on this object names this Application.
pub fn is_tracked_by(live: &Live, key: &ObjectKey, application: &ObjectKey) -> bool {
    let is_it =
        |name: &str| name == application.name || name == format!("{}_{}", application.namespace, application.name);
    match live.annotation(TRACKING_ANNOTATION).and_then(|id| id.split_once(':')) {
        Some((owner, object)) => {
            is_it(owner)
                && object.starts_with(&format!("{}/{}:", key.group, key.kind))
                && object.ends_with(&format!("/{}", key.name))
        }
        None => ["app.kubernetes.io/instance", "argocd.argoproj.io/instance"]
            .iter()
            .any(|it| live.label(it).is_some_and(is_it)),
    }
}
