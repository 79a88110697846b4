//! Reads and writes the objects of other tools, such as Argo CD and Flux. Each write follows a live read and carries
//! that resourceVersion, so it cannot overwrite a concurrent change.

use std::time::Duration;

use serde_json::{Value, json};
use unmoor_model::{
    GroupKind, ObjectKey,
    api::SECRET_TYPE_LABEL,
    base::json::{items, text},
    cluster::registration::{CLUSTER_API, KUBECONFIG_SUFFIX, Provider, secret_field},
    interop::{Reference, is_secret_for},
    object::metadata::Live,
};

use crate::{Api, Error, Patch, Path, Target, View, WatchEvent, watch_kind, writes::CONFLICT_TRIES};

/// The next step of [`Api::settle`]: stop, or send this patch.
pub enum Step {
    Nothing,
    Write(Patch, Value),
}

/// The state of the cluster that an Argo CD or Flux object deploys to.
pub enum ClusterPresence {
    /// The object deploys to the cluster that it is stored on.
    Local,
    /// The cluster is gone. Holds its name, and a sentence that gives the evidence.
    Gone(String, String),
    /// Nothing shows that the cluster is gone. Holds its name, and its kubeconfig if that can be read.
    Known(String, Option<String>),
}

impl Api {
    /// Reads the object and sends the patch that `decide` returns, until `decide` returns [`Step::Nothing`]. Returns
    /// the final object, or `None` if it does not exist.
    pub async fn settle(
        &self,
        path: &Path,
        decide: impl Fn(Option<(&Value, &Live)>) -> Step,
    ) -> Result<Option<Value>, Error> {
        let mut object = self.get(path, View::Whole).await?;
        for _ in 0..CONFLICT_TRIES {
            let live = object.as_ref().and_then(Live::of);
            let written = match (decide(object.as_ref().zip(live.as_ref())), live) {
                (Step::Write(patch, mut body), live) => {
                    // No real object has resourceVersion 1. A write with that version can create the object, but fails
                    // if someone else created it first.
                    body["metadata"]["resourceVersion"] =
                        json!(live.as_ref().map_or("1", |live| &live.resource_version));
                    self.patch(path, patch, &body).await.map(Some)
                }
                _ => return Ok(object),
            };
            object = match written {
                // Removing the last finalizer deletes the object, but the reply still shows it. So a terminating object
                // is read again.
                Ok(Some(written)) if written["metadata"]["deletionTimestamp"].is_null() => Some(written),
                Err(error) if !error.is_conflict() && !error.says_gone(path) => return Err(error),
                _ => self.get(path, View::Whole).await?,
            };
        }
        Err(Error::Unanswered("the object keeps changing, so it could not be written".into()))
    }
}

impl Target {
    /// Like [`watch_kind`], for a kind that may be installed later, or move to another version.
    pub async fn follow_kind<T>(
        &self,
        kind: &GroupKind,
        scope: (&str, &str),
        convert: impl Fn(&Value) -> Option<T>,
        mut see: impl FnMut(WatchEvent<T>),
    ) {
        loop {
            let Ok(Some(served)) = self.served(kind, None).await else {
                tokio::time::sleep(Duration::from_secs(10)).await;
                continue;
            };
            let is_outdated = async {
                while self.served(kind, None).await.ok().is_none_or(|now| now.as_ref() == Some(&served)) {
                    tokio::time::sleep(Duration::from_mins(1)).await;
                }
            };
            tokio::select! {
                () = watch_kind(&self.api, &served, scope, &convert, &mut see) => {}
                () = is_outdated => {}
            }
        }
    }

    /// Finds out, by live reads, whether the cluster that an Argo CD or Flux object deploys to still exists.
    pub async fn cluster_presence(&self, key: &ObjectKey, object: &Value) -> Result<ClusterPresence, Error> {
        match Reference::of(key, object) {
            Reference::Local => Ok(ClusterPresence::Local),
            Reference::ArgoCd { namespace, name, server } => {
                let all = self
                    .api
                    .list(&Path::secrets(&namespace), &format!("{SECRET_TYPE_LABEL}=cluster"), View::Whole)
                    .await?;
                let found = all.iter().find(|secret| is_secret_for(secret, &name, &server));
                let name = name + &server;
                Ok(match found {
                    Some(secret) => ClusterPresence::Known(name, Provider::ArgoCd.kubeconfig(secret).ok()),
                    None => ClusterPresence::Gone(
                        name,
                        format!("Argo CD has no Secret for that cluster in the namespace {namespace}"),
                    ),
                })
            }
            Reference::Kubeconfig { secret: name, key: entry } => {
                let secret = self.api.get(&Path::secrets(&key.namespace).join(&name), View::Whole).await?;
                let cluster = match &secret {
                    Some(secret) => secret["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"].as_str(),
                    None => name.strip_suffix(KUBECONFIG_SUFFIX),
                };
                if let Some((cluster, served)) = cluster.zip(self.served(&CLUSTER_API.into(), None).await?) {
                    let found =
                        self.api.get(&Path::of_kind(&served, &key.namespace).join(cluster), View::Metadata).await?;
                    // A Secret that Cluster API does not own may be a copy, with its Cluster in another namespace. A
                    // missing Cluster then proves nothing.
                    let is_original = |secret: &Value| {
                        items(&secret["metadata"]["ownerReferences"])
                            .any(|owner| text(&owner["apiVersion"]).contains(CLUSTER_API.0))
                    };
                    if found
                        .as_ref()
                        .and_then(Live::of)
                        .map_or(secret.as_ref().is_none_or(is_original), |live| live.is_terminating())
                    {
                        return Ok(ClusterPresence::Gone(
                            cluster.to_owned(),
                            "Cluster API's Cluster has been deleted".into(),
                        ));
                    }
                }
                let entries = [entry.as_str(), "value", "value.yaml"].into_iter();
                let kubeconfig =
                    secret.as_ref().and_then(|it| entries.map(|key| secret_field(it, key)).find(|it| !it.is_empty()));
                Ok(ClusterPresence::Known(cluster.unwrap_or(&name).to_owned(), kubeconfig))
            }
        }
    }
}
