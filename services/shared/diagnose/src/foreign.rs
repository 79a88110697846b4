//! Finds out why Argo CD or Flux has not removed its finalizer from one of its own objects.

use std::time::Duration;

use serde_json::Value;
use unmoor_kube::{ClusterPresence, Path, View, kubeconfig};
use unmoor_model::{
    ObjectKey,
    api::HELM_HOOK_ANNOTATION,
    base::{json::text, text::some_of},
    deletion::why::Cause,
    interop::{ARGOCD_APPLICATION, ARGOCD_PROJECT, DEPLOYERS, delegation::first_error, home_of},
    object::metadata::Live,
};

use crate::Diagnosis;

const PROBE_DEADLINE: Duration = Duration::from_secs(5);

impl Diagnosis<'_> {
    /// Returns what stops Argo CD or Flux from removing `finalizer`, or `None` if no cause is found.
    pub(crate) async fn examine_foreign(
        &self,
        key: &ObjectKey,
        object: &Value,
        live: &Live,
        finalizer: &str,
    ) -> Option<Cause> {
        let name = finalizer.to_owned();
        if key.is(ARGOCD_PROJECT) {
            let all =
                self.target.api.list(&Path::of_argocd("applications", &key.namespace), "", View::Whole).await.ok()?;
            let users =
                all.iter().filter(|it| it["spec"]["project"] == *key.name).map(|it| text(&it["metadata"]["name"]));
            let (applications, is_helm_hook) = (some_of(users, ", "), live.annotation(HELM_HOOK_ANNOTATION).is_some());
            return (!applications.is_empty()).then(|| Cause::ProjectInUse {
                project: key.clone(),
                name,
                applications,
                is_helm_hook,
            });
        }
        let (why, remedy) = self.blocker(key, object).await.filter(|_| DEPLOYERS.iter().any(|it| key.is(*it)))?;
        Some(Cause::Stranded { object: key.clone(), name, why, remedy })
    }

    /// Returns what blocks the deletion, and a sentence on how to fix that without removing the finalizer by hand.
    async fn blocker(&self, key: &ObjectKey, object: &Value) -> Option<(String, &'static str)> {
        const RETURNS: &str = "If you make the cluster reachable again, the deletion finishes without this command.";
        let project = text(&object["spec"]["project"]);
        if key.is(ARGOCD_APPLICATION)
            && let Ok(None) = self
                .target
                .api
                .get(&Path::of_argocd("appprojects", home_of(key, object)).join(project), View::Metadata)
                .await
        {
            let why = format!("its AppProject {project} was deleted first, and Argo CD deletes nothing without one");
            return Some((why, "If you recreate the AppProject, the deletion finishes without this command."));
        }
        match self.target.cluster_presence(key, object).await {
            Ok(ClusterPresence::Gone(cluster, how)) => {
                return Some((
                    format!("its cluster {cluster} is gone: {how}"),
                    "If you start Unmoor with --unstick, it removes such finalizers automatically.",
                ));
            }
            Ok(ClusterPresence::Known(cluster, None)) => {
                return Some((format!("the credentials for its cluster {cluster} are missing"), RETURNS));
            }
            Ok(ClusterPresence::Known(cluster, Some(kubeconfig))) => {
                if let Some(error) = probe(&kubeconfig).await {
                    return Some((format!("its cluster {cluster} is unreachable from here: {error}"), RETURNS));
                }
            }
            _ => {}
        }
        let remedy = "If you fix that problem, the deletion finishes without this command.";
        first_error(object).map(|says| (format!("Argo CD says: {says}"), remedy))
    }
}

/// Connects to the cluster of `kubeconfig`, and returns the error if that fails. Returns `None` if the cluster answers,
/// or if the kubeconfig cannot be used, for example because it needs a credential plugin.
async fn probe(kubeconfig: &str) -> Option<String> {
    let (api, _) = kubeconfig::untrusted(kubeconfig.as_bytes(), "unmoor-why", &Default::default()).await.ok()?;
    match tokio::time::timeout(PROBE_DEADLINE, api.version()).await {
        Ok(reply) => reply.err().map(|error| error.to_string()),
        Err(_) => Some(format!("timed out after {} s", PROBE_DEADLINE.as_secs())),
    }
}
