//! Reconciles one Cluster: publishes its changes, probes it, and writes its status.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use unmoor_model::{
    Problem, Reason,
    api::{Cluster, ClusterStatus, Stored, conditions::conditions},
};
use unmoor_proto::v1::Event;
use unmoor_runtime::{Action, REREAD, RESYNC};

use crate::Registry;

const DRAIN_POLL: Duration = Duration::from_secs(1);

impl Registry {
    pub(crate) async fn reconcile(self: Arc<Self>, name: String) -> Action {
        self.announce(&name);
        let Some(cluster) = self.current(&name) else {
            self.contacts.lock().remove(&name);
            self.awaited.lock().remove(&name);
            self.agents.forget(&name);
            return Action::AwaitChange;
        };
        self.probe_and_report(&cluster).await.unwrap_or_else(|problem| {
            tracing::warn!("{problem}");
            Action::RetryWithBackoff(REREAD)
        })
    }

    pub(crate) fn current(&self, name: &str) -> Option<Arc<Cluster>> {
        self.clusters.get(&self.runtime.hub.namespace, name)
    }

    async fn probe_and_report(&self, cluster: &Arc<Cluster>) -> Result<Action, Problem> {
        let draining = self.reconcile_drain(cluster).await?;
        if cluster.is_terminating() && draining.is_none() {
            self.announce(cluster.name());
            return Ok(Action::AwaitChange);
        }
        self.probe_routinely(cluster).await?;
        self.announce(cluster.name());
        let Some(cluster) = self.current(cluster.name()) else { return Ok(Action::AwaitChange) };
        let registration = self.registration(&cluster);
        let problem = registration.trouble.or(draining);
        let before = cluster.status.clone().unwrap_or_default();
        let state = problem.as_ref().map_or(Ok(("Connected", "the cluster answers")), Err);
        let status = ClusterStatus {
            observed_generation: cluster.metadata.generation,
            version: registration.version,
            conditions: conditions(&before.conditions, state, cluster.metadata.generation, Timestamp::now()),
        };
        let (replicas, shard_key) = (&self.runtime.replicas, cluster.shard_key());
        if status != before && replicas.owns(&shard_key) {
            self.clusters.set_status(&cluster, &status).await?;
        }
        // Any replica may get a lookup, so each needs a probe of its own. While that agrees with the owner's status, it
        // is enough to probe again when the status changes.
        let follows_owner = replicas.other_owner(&shard_key).is_some() && status.state() == before.state();
        Ok(match problem {
            Some(_) if cluster.is_draining() => Action::RetryWithBackoff(DRAIN_POLL),
            _ if follows_owner => Action::RequeueAfter(RESYNC),
            Some(problem) if problem.reason == Reason::ClusterUnreachable => Action::RetryWithBackoff(REREAD),
            _ => Action::RequeueAfter(REREAD),
        })
    }

    /// Publishes an event if the cluster's registration differs from the one that was last published.
    pub(crate) fn announce(&self, name: &str) {
        let mut announced = self.announced.lock();
        let now = self.current(name).filter(|it| it.is_registered()).map(|cluster| self.registration(&cluster));
        let state =
            now.as_ref().and_then(|it| it.trouble.as_ref()).map_or("the cluster answers", |problem| &problem.message);
        let mut labels = Default::default();
        let (topic, message) = match (announced.remove(name), &now) {
            (Some(before), None) => {
                labels = before.labels;
                ("cluster.deleted", "the Cluster was deleted")
            }
            (None, Some(_)) => ("cluster.registered", state),
            (Some(before), Some(now)) if before != *now => ("cluster.changed", state),
            _ => ("", ""),
        };
        if !topic.is_empty() {
            tracing::info!("{topic}: {message}");
            self.feed.signal();
            self.runtime.bus.publish(Event { labels, ..Event::of_cluster(topic, name, message) });
        }
        announced.extend(now.map(|now| (name.to_owned(), now)));
    }
}
