//! Probing a cluster, and pinning its identity.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::Instant;
use unmoor_kube::{Error, Target};
use unmoor_model::{
    ClusterId, Problem, Reason, Uid,
    api::{Cluster, IDENTITY_ANNOTATION, SERVER_ANNOTATION, Stored},
    base::ids::digest,
};
use unmoor_runtime::RESYNC;

use crate::Registry;

const PROBE_DEADLINE: Duration = Duration::from_secs(5);

/// How the last probe of one incarnation of a Cluster went.
#[derive(Clone)]
pub struct Contact {
    pub uid: Uid,
    pub line: Option<Line>,
    /// Who answered.
    pub answer: Result<ClusterId, Problem>,
    pub kubernetes: String,
}

/// A client, kept between probes while its Secret stays the same.
#[derive(Clone)]
pub struct Line {
    target: Arc<Target>,
    pub server: String,
    pub credentials_version: String,
    /// When the Secret was last read.
    read: Instant,
}

fn credentials_version(secret_version: &str, key: &str) -> String {
    digest(&[secret_version, key], 8)
}

impl Registry {
    pub(crate) fn contact(&self, cluster: &Cluster) -> Option<Contact> {
        self.contacts.lock().get(cluster.name()).filter(|contact| contact.uid == cluster.uid()).cloned()
    }

    /// Reads the Secret first, since whoever asks may just have written it.
    pub(crate) async fn probe(&self, cluster: &Arc<Cluster>) -> Result<Contact, Problem> {
        self.probe_over(self.dial(cluster).await, cluster).await
    }

    /// Takes the watch's word that the Secret is unchanged, until a resync is due.
    pub(crate) async fn probe_routinely(&self, cluster: &Arc<Cluster>) -> Result<Contact, Problem> {
        let secret = &cluster.spec.kubeconfig_secret_ref;
        let watched = self.secret_versions.lock().get(&secret.name).map(|it| credentials_version(it, &secret.key));
        let is_current = |line: &Line| {
            watched.as_ref() == Some(&line.credentials_version)
                && line.read.elapsed() < RESYNC
                && line.target.namespaces == cluster.spec.namespaces
        };
        match self.contact(cluster).and_then(|contact| contact.line).filter(is_current) {
            Some(line) => self.probe_over(cluster.validate().map(|()| line), cluster).await,
            None => self.probe(cluster).await,
        }
    }

    /// Fails only for the hub's sake, which says nothing about the cluster.
    async fn probe_over(&self, line: Result<Line, Problem>, cluster: &Arc<Cluster>) -> Result<Contact, Problem> {
        let mut kubernetes = self.contact(cluster).map(|it| it.kubernetes).unwrap_or_default();
        let (line, answer) = match line {
            Err(problem) if problem.reason == Reason::HubUnavailable => return Err(problem),
            Err(problem) => (None, Err(problem.reason.because(format!("Cluster {}: {problem}", cluster.name())))),
            Ok(line) => {
                // One after the other, so that a probe takes one connection.
                let pinned = cluster.identity();
                let ask =
                    async { Ok((line.target.identity_like(pinned.as_ref()).await?, line.target.api.version().await?)) };
                let late = |_| Error::Unanswered(format!("no reply within {} s", PROBE_DEADLINE.as_secs()));
                let answer = tokio::time::timeout(PROBE_DEADLINE, ask).await.map_err(late).flatten();
                answer.iter().for_each(|(_, version)| kubernetes.clone_from(version));
                (Some(line), answer.map(|(identity, _)| identity).map_err(|error| error.on_cluster(cluster.name())))
            }
        };
        let contact = Contact { uid: cluster.uid(), line, answer, kubernetes };
        self.pin(cluster, &contact, false).await?;
        self.contacts.lock().insert(cluster.name().to_owned(), contact.clone());
        Ok(contact)
    }

    async fn dial(&self, cluster: &Cluster) -> Result<Line, Problem> {
        cluster.validate()?;
        let secret = &cluster.spec.kubeconfig_secret_ref;
        let (api, server, version) = self.shell.hub.connect(&secret.name, &secret.key).await?;
        let credentials_version = credentials_version(&version, &secret.key);
        let namespaces = &cluster.spec.namespaces;
        let before = self.contact(cluster).and_then(|contact| contact.line);
        let unchanged = before
            .filter(|line| line.credentials_version == credentials_version && line.target.namespaces == *namespaces);
        let target =
            unchanged.map_or_else(|| Arc::new(Target::limited_to(api, namespaces.clone())), |line| line.target);
        Ok(Line { target, server, credentials_version, read: Instant::now() })
    }

    /// Notes the server, and the identity if none is pinned or a person asks for a new one.
    pub(crate) async fn pin(&self, cluster: &Arc<Cluster>, contact: &Contact, rebind: bool) -> Result<(), Problem> {
        let patch = |cluster: &Cluster| {
            let identity = contact.answer.as_ref().ok().filter(|_| rebind || cluster.identity().is_none());
            let server = contact.line.as_ref().map(|line| &line.server);
            let annotations: serde_json::Map<_, _> =
                [(IDENTITY_ANNOTATION, identity.map(|it| &it.0)), (SERVER_ANNOTATION, server)]
                    .into_iter()
                    .filter_map(|(name, value)| Some((name, value?)))
                    .filter(|(name, value)| cluster.annotation(name) != Some(value))
                    .map(|(name, value)| (name.to_owned(), json!(value)))
                    .collect();
            (!annotations.is_empty()).then(|| json!({"annotations": annotations}))
        };
        self.clusters.edit_metadata(&self.shell.hub.api, cluster, patch).await.map(drop)
    }
}
