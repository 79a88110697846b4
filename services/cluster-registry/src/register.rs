//! Handles the requests to add, remove and rebind a Cluster.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::json;
use unmoor_kube::{Patch, Path, Store};
use unmoor_model::{
    AppRef, Problem, Reason,
    api::{
        Application, ApplicationSet, Cluster, ClusterDeletionPolicy, ClusterSpec, IN_CLUSTER, SecretKeyRef, Stored,
        cause, default_secret_key,
    },
    base::text::is_dns_name,
    cluster::{
        agent_manifest::AgentManifest,
        enrolment::ENROLMENT_ANNOTATION,
        lookup::{self, Registration},
        registration::Provenance,
    },
};
use unmoor_proto::{
    timestamp,
    v1::{
        Dependent, Event, RegisterClusterRequest, RegisterClusterResponse, RemoveClusterRequest, RemoveClusterResponse,
    },
};

use crate::Registry;

const JOIN_TOKEN_LIFETIME: Duration = Duration::from_hours(24);

fn check_name(name: &str) -> Result<(), Problem> {
    match name {
        IN_CLUSTER => {
            Err(Reason::InvalidRequest
                .because("the name in-cluster is reserved for the hub, which is always registered"))
        }
        name if !is_dns_name(name) => {
            Err(Reason::InvalidRequest.because(format!("{name:?} is not a valid Cluster name")))
        }
        _ => Ok(()),
    }
}

impl Registry {
    async fn existing(&self, name: &str) -> Result<Arc<Cluster>, Problem> {
        check_name(name)?;
        let found = self.clusters.fetch(&self.runtime.hub.namespace, name).await?;
        found.ok_or_else(|| Reason::ClusterNotFound.because(format!("no Cluster with name {name} is registered")))
    }

    /// Returns the current registration, and queues the Cluster so that its event and its status follow.
    async fn settled(&self, name: &str) -> Result<Registration, Problem> {
        let registration = self.registration(&*self.existing(name).await?);
        self.queue.interrupt(name.to_owned());
        Ok(registration)
    }

    /// The reply has no `earlier_labels`.
    pub(crate) async fn register(&self, request: RegisterClusterRequest) -> Result<RegisterClusterResponse, Problem> {
        let hub = &self.runtime.hub;
        let name = &request.name;
        check_name(name)?;
        let given = |text: String| Some(text).filter(|text| !text.trim().is_empty());
        let manifest = request.agent_settings.map(|it| AgentManifest {
            server: it.server.trim().to_owned(),
            server_name: given(it.server_name),
            authorities: given(it.server_ca),
            image: it.image.trim().to_owned(),
        });
        manifest.iter().try_for_each(AgentManifest::check)?;
        let mut patch = json!({"metadata": {"labels": request.labels}, "spec": {}});
        match request.credentials {
            None if request.agent => patch["spec"]["agent"] = json!(true),
            Some(_) if request.agent => return Err(Reason::InvalidRequest.because("set either credentials or agent")),
            Some(credentials) if is_dns_name(&credentials.secret) => {
                let key = if credentials.key.is_empty() { default_secret_key() } else { credentials.key };
                patch["spec"]["kubeconfigSecretRef"] = json!(SecretKeyRef { name: credentials.secret, key });
            }
            _ => return Err(Reason::InvalidRequest.because("credentials.secret must be a valid Secret name")),
        }
        if let Some(drains) = request.drains {
            let policy = if drains { ClusterDeletionPolicy::Drain } else { ClusterDeletionPolicy::Release };
            patch["spec"]["deletionPolicy"] = json!(policy);
        }
        request.ephemeral.inspect(|ephemeral| patch["spec"]["ephemeral"] = json!(ephemeral));
        if !request.namespaces.is_empty() {
            patch["spec"]["namespaces"] = json!(request.namespaces);
        }
        let clusters = Path::of::<Cluster>(&hub.namespace);
        let before = self.clusters.fetch(&hub.namespace, name).await?;
        let written = match &before {
            Some(before) if request.agent && !before.is_registered() => {
                return Err(Reason::Refused.because(format!("Cluster {name} is being deleted")));
            }
            Some(_) => {
                patch["spec"][if request.agent { "kubeconfigSecretRef" } else { "agent" }] = json!(null);
                if !request.agent {
                    patch["metadata"]["annotations"][ENROLMENT_ANNOTATION] = json!(null);
                }
                hub.api.patch(&clusters.join(name), Patch::Merge, &patch).await
            }
            None => {
                let mut cluster = json!(Cluster::new(name, ClusterSpec::default()));
                (cluster["metadata"]["labels"], cluster["spec"]) = (json!(request.labels), patch["spec"].take());
                hub.api.create(&clusters, &cluster).await
            }
        };
        written.map_err(|error| match error.code() {
            Some(422) => Reason::InvalidRequest.because(error),
            _ => error.on_hub(format_args!("write Cluster {name}")),
        })?;
        let mut reply = RegisterClusterResponse::default();
        if request.agent {
            let seconds = Some(request.join_token_seconds).filter(|seconds| *seconds > 0);
            let lifetime = seconds.map_or(JOIN_TOKEN_LIFETIME, |seconds| Duration::from_secs(seconds.into()));
            let (token, expires_at) = self.agents.offer(&self.existing(name).await?, lifetime).await?;
            (reply.join_token, reply.join_token_expire_time) = (token.reveal().to_owned(), Some(timestamp(expires_at)));
            reply.agent_manifest = manifest.map(|manifest| manifest.yaml(&token)).unwrap_or_default();
            if let Some(before) = &before {
                self.discard_secret(before).await?;
            }
        }
        self.probe(&self.existing(name).await?).await?;
        Ok(RegisterClusterResponse { cluster: Some(self.settled(name).await?.into()), ..reply })
    }

    /// Pins the identity of the cluster that answers now, in place of the one that was pinned.
    pub(crate) async fn rebind(&self, name: &str) -> Result<Registration, Problem> {
        let cluster = self.existing(name).await?;
        let contact = self.probe(&cluster).await?;
        contact.answer.clone()?;
        self.pin(&cluster, &contact, true).await?;
        self.settled(name).await
    }

    /// The labels of a deleted Cluster of this name. They are not put back, because a label can start a deployment.
    pub(crate) async fn earlier_labels(&self, name: &str) -> BTreeMap<String, String> {
        let subject = Event::of_cluster("cluster.deleted", name, "").subject;
        let deletion = if self.current(name).is_none() { self.runtime.bus.last_event(&subject).await } else { None };
        deletion.map(|event| event.labels).unwrap_or_default()
    }

    pub(crate) async fn remove(
        &self,
        request: RemoveClusterRequest,
        user: &str,
    ) -> Result<RemoveClusterResponse, Problem> {
        let RemoveClusterRequest { name, dry_run, drain } = request;
        let mut cluster = self.existing(&name).await?;
        let mut registration = self.registration(&cluster);
        registration.drains |= drain;
        let dependents = self.dependents(&registration).await?;
        if let Some(Provenance { origin, .. }) = Provenance::of(&cluster).filter(|it| self.sources.cover(&it.origin)) {
            return Err(Reason::Refused.because(format!(
                "Cluster {name} would come back, because it is registered automatically from {origin}; \
                 to remove the Cluster, delete that object"
            )));
        }
        if !dry_run {
            if drain {
                let drains = |_: &Cluster| Some(json!({"spec": {"deletionPolicy": ClusterDeletionPolicy::Drain}}));
                cluster = self.clusters.merge(&self.runtime.hub.api, &cluster, drains).await?.unwrap_or(cluster);
            }
            if registration.drains {
                self.clusters.note_deletion_cause(&cluster, &cause::requested_by(user)).await?;
            }
            self.unregister(&cluster).await?;
        }
        Ok(RemoveClusterResponse { cluster: Some(registration.into()), dependents })
    }

    pub(crate) async fn unregister(&self, cluster: &Arc<Cluster>) -> Result<(), Problem> {
        if cluster.spec.deletion_policy == ClusterDeletionPolicy::Drain {
            // If the policy was set a moment ago, the finalizer may be missing. Without it, nothing would be drained.
            self.reconcile_drain(cluster).await?;
            return self.clusters.delete(cluster).await;
        }
        self.clusters.delete(cluster).await?;
        self.discard_secret(cluster).await
    }

    /// Lists the Applications that the removal of this Cluster affects.
    async fn dependents(&self, cluster: &Registration) -> Result<Vec<Dependent>, Problem> {
        let hub = &self.runtime.hub;
        let applications = Store::<Application>::new(&hub.api, &hub.application_scope, drop);
        let sets = Store::<ApplicationSet>::new(&hub.api, &hub.application_scope, drop);
        let inventories = self.inventories();
        let inventories = inventories.fetch_where(|inventory| lookup::was_deployed_through(cluster, &inventory.spec));
        let (sets, inventories, mut others) = tokio::try_join!(sets.fetch_all(), inventories, self.live_fleet())?;
        others.retain(|other| other.name != cluster.name);
        let mut dependents = BTreeMap::<AppRef, Dependent>::new();
        for inventory in inventories {
            let dependent = dependents.entry(inventory.spec.application.clone()).or_default();
            (dependent.inventory, dependent.object_count) =
                (inventory.name().to_owned(), inventory.spec.entries.len() as i32);
        }
        let is_deleted_by_set = |application: &Application| {
            let mut generators = sets.iter().filter(|set| set.has_generated(application));
            generators.any(|set| set.lost_cluster(application, &others, true).is_some())
        };
        let is_affected = |application: &Application| {
            application.spec.destination.selector().is_ok_and(|selector| selector.matches(cluster))
                || dependents.contains_key(&application.reference())
                || is_deleted_by_set(application)
        };
        for application in applications.fetch_where(is_affected).await? {
            let dependent = dependents.entry(application.reference()).or_default();
            dependent.deleted_by_set = is_deleted_by_set(&application);
            (dependent.exists, dependent.terminating) = (true, application.is_terminating());
        }
        Ok(dependents.into_iter().map(|(name, it)| Dependent { application: Some((&name).into()), ..it }).collect())
    }
}
