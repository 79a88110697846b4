//! One pass over a Cluster: tell the bus, probe, and report.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use unmoor_model::{
    Problem, Reason,
    api::{Cluster, ClusterStatus, Stored, conditions::conditions},
};
use unmoor_proto::v1::Event;
use unmoor_runtime::{Next, REREAD};

use crate::Registry;

const DRAIN_POLL: Duration = Duration::from_secs(1);

impl Registry {
    pub(crate) async fn attend(self: Arc<Self>, name: String) -> Next {
        self.announce(&name);
        let Some(cluster) = self.current(&name) else {
            self.contacts.lock().remove(&name);
            return Next::Rest;
        };
        self.pass(&cluster).await.unwrap_or_else(|problem| {
            tracing::warn!("{problem}");
            Next::Retry(REREAD)
        })
    }

    pub(crate) fn current(&self, name: &str) -> Option<Arc<Cluster>> {
        self.clusters.get(&self.shell.hub.namespace, name)
    }

    async fn pass(&self, cluster: &Arc<Cluster>) -> Result<Next, Problem> {
        let draining = self.tend_drain(cluster).await?;
        if cluster.is_terminating() && draining.is_none() {
            self.announce(cluster.name());
            return Ok(Next::Rest);
        }
        self.probe_routinely(cluster).await?;
        self.announce(cluster.name());
        let Some(cluster) = self.current(cluster.name()) else { return Ok(Next::Rest) };
        let registration = self.registration(&cluster);
        let problem = registration.trouble.or(draining);
        let before = cluster.status.clone().unwrap_or_default();
        let state = problem.as_ref().map_or(Ok(("Connected", "the cluster answers")), Err);
        let status = ClusterStatus {
            observed_generation: cluster.metadata.generation,
            version: registration.version,
            conditions: conditions(&before.conditions, state, cluster.metadata.generation, Timestamp::now()),
        };
        // Every replica probes, since any may be asked. One reports.
        let share = registration.identity.map_or_else(|| cluster.name().to_owned(), |identity| identity.0);
        if status != before && self.shell.replicas.owns(&share) {
            self.clusters.set_status(&cluster, &status).await?;
        }
        Ok(match problem {
            Some(_) if cluster.is_draining() => Next::Retry(DRAIN_POLL),
            Some(problem) if problem.reason == Reason::ClusterUnreachable => Next::Retry(REREAD),
            _ => Next::After(REREAD),
        })
    }

    /// Publishes how the cluster differs from what was last published.
    pub(crate) fn announce(&self, name: &str) {
        let mut announced = self.announced.lock();
        let now = self.current(name).filter(|it| it.is_registered()).map(|cluster| self.registration(&cluster));
        let state = now.as_ref().and_then(|it| it.trouble.as_ref()).map_or("it answers", |problem| &problem.message);
        let (topic, message) = match (announced.remove(name), &now) {
            (Some(_), None) => ("cluster.deleted", "the Cluster was deleted"),
            (None, Some(_)) => ("cluster.registered", state),
            (Some(before), Some(now)) if before != *now => ("cluster.changed", state),
            _ => ("", ""),
        };
        if !topic.is_empty() {
            tracing::info!("{topic}: {message}");
            self.feed.signal();
            self.shell.bus.publish(Event::of_cluster(topic, name, message));
        }
        announced.extend(now.map(|now| (name.to_owned(), now)));
    }
}
