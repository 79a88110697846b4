//! Registers Clusters automatically from Cluster API's Clusters and from Argo CD's cluster Secrets. The object that a
//! Cluster is registered from is its origin.

use std::sync::Arc;

use serde_json::{Value, json};
use unmoor_kube::{Patch, Path, View, WatchEvent};
use unmoor_model::{
    GroupKind, Problem, Reason,
    api::{API_VERSION, Cluster, SECRET_TYPE_LABEL, Stored},
    base::{ids::digest, kinds},
    cluster::registration::{
        CLUSTER_API, KUBECONFIG_SUFFIX, Origin, PROVENANCE_ANNOTATION, Provenance, Provider, descriptive,
        kubeconfig_secret,
    },
    object::metadata::Live,
};
use unmoor_runtime::{Action, RESYNC};

use crate::Registry;

/// The providers to register Clusters from, each with a namespace. An empty namespace means all namespaces.
#[derive(Clone, Default)]
pub struct Sources(pub Vec<(Provider, String)>);

impl Sources {
    pub(crate) fn cover(&self, origin: &Origin) -> bool {
        self.0.iter().any(|(provider, namespace)| {
            *provider == origin.provider && (namespace.is_empty() || *namespace == origin.namespace)
        })
    }
}

fn kind_of(provider: Provider) -> GroupKind {
    if provider == Provider::ClusterApi { CLUSTER_API } else { kinds::SECRET }.into()
}

impl Registry {
    pub(crate) fn follow_sources(self: &Arc<Self>) {
        let span = |origin: &Origin| tracing::info_span!("register", source = %origin);
        self.runtime.spawn("the automatic registration of Clusters", self.origins.run(self, span, Self::follow));
        for (provider, namespace) in self.sources.0.clone() {
            let labels =
                if provider == Provider::ArgoCd { format!("{SECRET_TYPE_LABEL}=cluster") } else { String::new() };
            let own = (kind_of(provider), labels, "");
            let secrets = (kinds::SECRET.into(), "cluster.x-k8s.io/cluster-name".to_owned(), KUBECONFIG_SUFFIX);
            for (kind, labels, suffix) in [own].into_iter().chain((provider == Provider::ClusterApi).then_some(secrets))
            {
                let namespace = namespace.clone();
                self.runtime.spawn_with("a watch of cluster sources", self, |it| async move {
                    it.watch(provider, &kind, (&namespace, &labels), suffix).await;
                });
            }
        }
    }

    /// Watches one kind. For each object whose name ends in `suffix`, queues the origin that has the rest of the name.
    async fn watch(&self, provider: Provider, kind: &GroupKind, scope: (&str, &str), suffix: &str) {
        let origin = |object: &Value| {
            let live = Live::of(object)?;
            Some(Origin { provider, name: live.name.strip_suffix(suffix)?.to_owned(), namespace: live.namespace })
        };
        loop {
            let watching = self.runtime.hub.target.follow_kind(kind, scope, origin, |seen| match seen {
                WatchEvent::Changed(origin) | WatchEvent::Deleted(origin) => self.origins.add(origin),
                WatchEvent::Listed(origins) => {
                    let known = self.clusters.all().into_iter().filter_map(|it| Some(Provenance::of(&it)?.origin));
                    origins.into_iter().chain(known).for_each(|origin| self.origins.add(origin));
                }
                WatchEvent::Broken(error) => tracing::warn!("{}", error.on_hub(format_args!("watch {kind}"))),
                WatchEvent::Listing => {}
            });
            // Restart the watch when the replicas change. The new list queues the origins that have moved into this
            // replica's shard.
            tokio::select! { () = watching => {}, () = self.runtime.replicas.changed() => {} }
        }
    }

    async fn follow(self: Arc<Self>, origin: Origin) -> Action {
        if !self.sources.cover(&origin) {
            return Action::AwaitChange;
        }
        if !self.runtime.replicas.owns(&origin.to_string()) {
            return Action::AwaitChange;
        }
        self.mirror_source(&origin).await.unwrap_or_else(|problem| {
            tracing::warn!("cannot update the Cluster registration from {origin}: {problem}");
            Action::RetryWithBackoff(RESYNC)
        })
    }

    /// Creates, updates or deletes the Cluster of one origin, so that it matches a live read of the origin.
    async fn mirror_source(&self, origin: &Origin) -> Result<Action, Problem> {
        let hub = &self.runtime.hub;
        let provider = origin.provider;
        let key = kind_of(provider).named(&origin.namespace, &origin.name);
        // `Target::read` would report the origin as gone if its CRD is missing, as during a restore of the hub. That
        // must not unregister the cluster, so a missing CRD is an error here.
        let read = async { hub.api.get(&hub.target.path(&key).await?, View::Whole).await };
        let source = read.await.map_err(|error| error.on_hub(format_args!("read {key}")))?;
        let source = source.and_then(|it| Some((Live::of(&it)?, it))).filter(|(live, it)| provider.is_source(it, live));
        let name = source.as_ref().map(|(live, it)| provider.cluster_name(it, live)).transpose();
        let name = name.map_err(|why| Reason::InvalidSpec.because(why))?;
        for cluster in self.clusters.all() {
            let Some(provenance) = Provenance::of(&cluster).filter(|it| it.origin == *origin) else { continue };
            // An origin with a new UID is a new cluster only if the cluster's identity has changed too. A restore of
            // the hub changes the UID alone.
            let is_replaced = source.as_ref().is_some_and(|(live, _)| live.uid != provenance.uid)
                && self.has_trouble(&cluster, Reason::ClusterReplaced);
            if (name.as_deref() != Some(cluster.name()) || is_replaced) && !cluster.is_terminating() {
                self.unregister(&cluster).await?;
            }
        }
        let Some(((live, source), name)) = source.zip(name) else { return Ok(Action::AwaitChange) };
        let namespaces = provider.namespaces(&source);
        let kubeconfig = self.kubeconfig_of(origin, source).await?;
        self.write_registration(origin, &name, &live, &kubeconfig, &namespaces)
            .await
            .map(|()| Action::RequeueAfter(RESYNC))
    }

    fn has_trouble(&self, cluster: &Cluster, reason: Reason) -> bool {
        self.registration(cluster).trouble.is_some_and(|problem| problem.reason == reason)
    }

    async fn kubeconfig_of(&self, origin: &Origin, mut secret: Value) -> Result<String, Problem> {
        if origin.provider == Provider::ClusterApi {
            let name = format!("{}{KUBECONFIG_SUFFIX}", origin.name);
            let found = self.runtime.hub.api.get(&Path::secrets(&origin.namespace).join(&name), View::Whole).await;
            let found = found.map_err(|error| error.on_hub(format_args!("read Secret {name}")))?;
            secret = found.ok_or_else(|| {
                Reason::InvalidKubeconfig.because(format!("the kubeconfig Secret {name} does not exist yet"))
            })?;
        }
        origin.provider.kubeconfig(&secret).map_err(|why| Reason::InvalidKubeconfig.because(why))
    }

    async fn write_registration(
        &self,
        origin: &Origin,
        name: &str,
        source: &Live,
        kubeconfig: &str,
        namespaces: &[String],
    ) -> Result<(), Problem> {
        let hub = &self.runtime.hub;
        let (labels, mut annotations) = (descriptive(&source.labels), descriptive(&source.annotations));
        let described = json!([labels, annotations]).to_string() + &namespaces.join(",");
        let version = digest(&[&source.uid.0, kubeconfig, &described], 8);
        let current = self.clusters.fetch(&hub.namespace, name).await?;
        let mut provenance =
            Provenance { origin: origin.clone(), uid: source.uid.clone(), cluster: name.to_owned(), version };
        if let Some(cluster) = &current {
            let taken = || {
                Reason::OwnedByAnother
                    .because(format!("Cluster {name} already exists, and was not registered from this object"))
            };
            provenance.uid = Provenance::of(cluster).filter(|it| it.origin == *origin).ok_or_else(taken)?.uid;
            let is_unchanged = Provenance::of(cluster).as_ref() == Some(&provenance);
            if cluster.is_terminating() || (is_unchanged && !self.has_trouble(cluster, Reason::InvalidKubeconfig)) {
                return Ok(());
            }
        }
        // The copy must not use Cluster API's name for the Secret, because the original may be in the control namespace
        // too.
        let secret = format!("unmoor-cluster-{}", digest(&[name], 8));
        annotations.insert(PROVENANCE_ANNOTATION.to_owned(), json!(provenance).to_string());
        let copy = kubeconfig_secret(&secret, name, kubeconfig.as_bytes());
        let mut cluster = json!({
            "apiVersion": API_VERSION, "kind": "Cluster",
            "metadata": {"name": name, "labels": labels, "annotations": annotations},
            "spec": {"kubeconfigSecretRef": {"name": secret}},
        });
        if !namespaces.is_empty() {
            cluster["spec"]["namespaces"] = json!(namespaces);
        }
        match current {
            Some(current) => cluster["metadata"]["uid"] = json!(current.uid()),
            None => cluster["metadata"]["resourceVersion"] = json!("1"),
        }
        let write = async {
            hub.api.patch(&Path::secrets(&hub.namespace).join(&secret), Patch::Apply, &copy).await?;
            hub.api.patch(&Path::of::<Cluster>(&hub.namespace).join(name), Patch::Apply, &cluster).await
        };
        write.await.map(drop).map_err(|error| error.on_hub(format_args!("write Cluster {name}")))
    }
}
