//! Lists an Application's objects, from this replica's view or from the replica that watches its cluster.

use std::time::Duration;

use tokio::time::timeout;
use tonic::Request;
use unmoor_model::{AppRef, ClusterId, Problem, Reason};
use unmoor_proto::v1::{BatchListObjectsRequest, ListObjectsRequest, ListObjectsResponse, WatchedObject};
use unmoor_runtime::grpc::{self, Channel};

use crate::{Watcher, view::ObjectSummary};

/// The header on a call that another replica forwarded. Such a call is not forwarded again, so that replicas that
/// disagree about the shards cannot pass it back and forth.
pub const PASSED_ON: &str = "unmoor-passed-on";
/// This is shorter than the caller's timeout, so that a replica that hangs does not fail the rest of a batch.
const BATCH_DEADLINE: Duration = Duration::from_secs(1);

fn passed_on<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert(PASSED_ON, 1.into());
    request
}

impl Watcher {
    /// Lists the objects that this replica sees.
    pub(crate) fn list_own(&self, application: &AppRef, cluster_identity: String) -> ListObjectsResponse {
        let object = |summary: &ObjectSummary| WatchedObject {
            object: Some((&summary.key).into()),
            uid: summary.uid.0.clone(),
            health: Some(summary.health.clone().into()),
            fingerprint: summary.fields.clone(),
            plain_at_epoch: summary.plain_at_epoch,
            resource_version: summary.resource_version.clone(),
        };
        let clusters = self.clusters.lock();
        let mut objects = Vec::new();
        for watch in clusters.get(&ClusterId(cluster_identity)).iter().flat_map(|it| it.kinds.values()) {
            objects.extend(watch.view.lock().of(application).map(object));
        }
        ListObjectsResponse { objects }
    }

    /// Forwards the request to the replica at `url`, which watches this cluster.
    pub(crate) async fn pass_on(&self, url: &str, request: ListObjectsRequest) -> Result<ListObjectsResponse, Problem> {
        unmoor_runtime::list_objects(self.replica_at(url)?, passed_on(request)).await
    }

    /// Forwards a part of a batch, in which each request has its index in the whole. The result is empty if the replica
    /// does not answer.
    pub(crate) async fn pass_batch_on(
        &self,
        url: String,
        requests: Vec<(usize, ListObjectsRequest)>,
    ) -> Vec<(usize, ListObjectsResponse)> {
        let (indexes, requests): (Vec<_>, _) = requests.into_iter().unzip();
        let request = passed_on(BatchListObjectsRequest { requests });
        let call = async { unmoor_runtime::batch_list_objects(self.replica_at(&url)?, request).await };
        let Ok(Ok(responses)) = timeout(BATCH_DEADLINE, call).await else { return Vec::new() };
        indexes.into_iter().zip(responses).collect()
    }

    fn replica_at(&self, url: &str) -> Result<Channel, Problem> {
        let known = self.replicas.lock().get(url).cloned();
        let channel = known.map_or_else(|| grpc::peer(url, &self.runtime.identity), Ok);
        let channel = channel.map_err(|error| Reason::ServiceUnavailable.because(error))?;
        self.replicas.lock().insert(url.to_owned(), channel.clone());
        Ok(channel)
    }
}
