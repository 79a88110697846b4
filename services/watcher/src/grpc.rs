//! The watcher's gRPC service. Each method checks the caller's permissions first.

use std::collections::HashMap;

use futures::{StreamExt, TryFutureExt, future::join_all, stream};
use tonic::Request;
use unmoor_model::{Reason, api};
use unmoor_proto::{
    status_of,
    v1::{watcher_service_server::WatcherService, *},
};
use unmoor_runtime::{
    Caller, MAX_BATCH_REQUESTS,
    grpc::{Reply, Streamed, reply},
};

use crate::{Watcher, listing::PASSED_ON};

#[tonic::async_trait]
impl WatcherService for Watcher {
    type GetTreeStream = Streamed<GetTreeResponse>;
    type StreamLogsStream = Streamed<StreamLogsResponse>;

    async fn list_objects(&self, request: Request<ListObjectsRequest>) -> Reply<ListObjectsResponse> {
        let was_passed_on = request.metadata().contains_key(PASSED_ON);
        let (caller, request) = Caller::and(request)?;
        let application = self.runtime.application(request.application.clone()).map_err(status_of)?;
        caller.may_on("get", &application).await.map_err(status_of)?;
        if let Some(url) = self.runtime.replicas.other_owner(&request.cluster_identity).filter(|_| !was_passed_on) {
            return reply(self.pass_on(&url, request).await);
        }
        reply(Ok(self.list_own(&application, request.cluster_identity)))
    }

    async fn batch_list_objects(&self, request: Request<BatchListObjectsRequest>) -> Reply<BatchListObjectsResponse> {
        let was_passed_on = request.metadata().contains_key(PASSED_ON);
        let (caller, BatchListObjectsRequest { requests }) = Caller::and(request)?;
        if requests.len() > MAX_BATCH_REQUESTS {
            let why =
                format!("a batch may have at most {MAX_BATCH_REQUESTS} requests, and this one has {}", requests.len());
            return reply(Err(Reason::InvalidRequest.because(why)));
        }
        let mut responses = vec![ListObjectsResponse::default(); requests.len()];
        let mut others = HashMap::<_, Vec<_>>::new();
        for (index, request) in requests.into_iter().enumerate() {
            let application = self.runtime.application(request.application.clone()).map_err(status_of)?;
            caller.may_on("get", &application).await.map_err(status_of)?;
            if let Some(url) = self.runtime.replicas.other_owner(&request.cluster_identity).filter(|_| !was_passed_on) {
                others.entry(url).or_default().push((index, request));
            } else {
                responses[index] = self.list_own(&application, request.cluster_identity);
            }
        }
        let answers = join_all(others.into_iter().map(|(url, requests)| self.pass_batch_on(url, requests))).await;
        for (index, response) in answers.into_iter().flatten() {
            responses[index] = response;
        }
        reply(Ok(BatchListObjectsResponse { responses }))
    }

    async fn get_tree(&self, request: Request<GetTreeRequest>) -> Reply<Self::GetTreeStream> {
        let (caller, request) = Caller::and(request)?;
        let application = self.runtime.application(request.application).map_err(status_of)?;
        caller.may_on("get", &application).await.map_err(status_of)?;
        reply(self.trees(&application).await.map(|parts| stream::iter(parts).map(Ok).boxed()))
    }

    async fn stream_logs(&self, request: Request<StreamLogsRequest>) -> Reply<Self::StreamLogsStream> {
        let (caller, request) = Caller::and(request)?;
        let application = self.runtime.application(request.application.clone()).map_err(status_of)?;
        let named = application.clone();
        // The right is checked again for each line, so that revoking it also ends a log that is being followed.
        let allow = move || {
            let (caller, named) = (caller.clone(), named.clone());
            async move {
                caller
                    .may_on_part::<api::Application>("get", &named.namespace, &named.name, "logs")
                    .await
                    .map_err(status_of)
            }
        };
        allow().await?;
        reply(
            self.logs(&application, &request)
                .await
                .map(|lines| lines.then(move |line| allow().map_ok(|()| line)).boxed()),
        )
    }

    async fn trace_object(&self, request: Request<TraceObjectRequest>) -> Reply<TraceObjectResponse> {
        let (caller, request) = Caller::and(request)?;
        caller.may::<api::Cluster>("get", &self.runtime.hub.namespace, &request.cluster).await.map_err(status_of)?;
        reply(self.trace(request).await)
    }
}
