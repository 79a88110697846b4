//! Connections to Unmoor's other services, and the forwarding of calls to them.

use std::{
    convert::Infallible,
    marker::PhantomData,
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use tonic::{IntoRequest, body::Body, server::NamedService, service::RoutesBuilder};
use tower::{Service, ServiceExt};
use unmoor_model::{Problem, Reason, api::InventorySpec};
use unmoor_proto::v1::{
    BatchListObjectsRequest, ListObjectsRequest, ListObjectsResponse, WatchedObject,
    agent_service_server::AgentServiceServer, cluster_service_server::ClusterServiceServer,
    pruner_service_server::PrunerServiceServer, watcher_service_client::WatcherServiceClient,
    watcher_service_server::WatcherServiceServer,
};

use crate::{
    gate::FORWARDED,
    grpc::{self, Channel, MAX_MESSAGE_BYTES},
};

/// The most requests in one call of `BatchListObjects`.
pub const MAX_BATCH_REQUESTS: usize = 100;
const WATCHER_DEADLINE: Duration = Duration::from_secs(2);

fn watcher_client(watcher: Channel) -> WatcherServiceClient<Channel> {
    WatcherServiceClient::new(watcher).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

/// Calls the watcher's `ListObjects`, with a timeout of two seconds.
pub async fn list_objects(
    watcher: Channel,
    request: impl IntoRequest<ListObjectsRequest>,
) -> Result<ListObjectsResponse, Problem> {
    grpc::call("watcher", WATCHER_DEADLINE, watcher_client(watcher).list_objects(request)).await
}

/// Calls the watcher's `BatchListObjects`, with a timeout of two seconds.
pub async fn batch_list_objects(
    watcher: Channel,
    request: impl IntoRequest<BatchListObjectsRequest>,
) -> Result<Vec<ListObjectsResponse>, Problem> {
    Ok(grpc::call("watcher", WATCHER_DEADLINE, watcher_client(watcher).batch_list_objects(request)).await?.responses)
}

/// The request for the watcher's view of an Inventory's objects.
pub fn list_objects_request(inventory: &InventorySpec) -> ListObjectsRequest {
    let application = Some((&inventory.application).into());
    ListObjectsRequest { application, cluster_identity: inventory.cluster.identity.0.clone() }
}

/// The channels to the other services. Under `unmoor run`, they all lead to this process's own port.
#[derive(Clone)]
pub struct Peers {
    pub registry: Channel,
    pub pruner: Channel,
    pub watcher: Channel,
}

impl Peers {
    /// Returns the watcher's view of an Inventory's objects. If the watcher does not answer, the list is empty, and the
    /// caller must read each object from the cluster.
    pub async fn watched(&self, inventory: &InventorySpec) -> Vec<WatchedObject> {
        if inventory.entries.is_empty() {
            return Vec::new();
        }
        let reply = list_objects(self.watcher.clone(), list_objects_request(inventory)).await;
        reply.map(|reply| reply.objects).unwrap_or_default()
    }

    /// Returns routes that forward calls to the other services, so that a client needs only one address.
    pub fn forwarded(&self) -> RoutesBuilder {
        let mut routes = RoutesBuilder::default();
        routes.add_service(Forward::<AgentServiceServer<()>>::to(&self.registry));
        routes.add_service(Forward::<ClusterServiceServer<()>>::to(&self.registry));
        routes.add_service(Forward::<PrunerServiceServer<()>>::to(&self.pruner));
        routes.add_service(Forward::<WatcherServiceServer<()>>::to(&self.watcher));
        routes
    }
}

/// Passes the calls of the service `S` on to another process, without decoding them.
struct Forward<S>(Channel, PhantomData<fn() -> S>);

impl<S> Forward<S> {
    fn to(channel: &Channel) -> Self {
        Self(channel.clone(), PhantomData)
    }
}

impl<S> Clone for Forward<S> {
    fn clone(&self) -> Self {
        Self::to(&self.0)
    }
}

impl<S: NamedService> NamedService for Forward<S> {
    const NAME: &'static str = S::NAME;
}

impl<S: NamedService> Service<http::Request<Body>> for Forward<S> {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        // The HTTP client drops every header that `Connection` names. A caller could use that to remove `FORWARDED`,
        // and would then be trusted as a service.
        request.headers_mut().remove(http::header::CONNECTION);
        request.headers_mut().insert(FORWARDED, http::HeaderValue::from_static("true"));
        let unreachable = |error| {
            let problem = Reason::ServiceUnavailable.because(format!("{} does not answer: {error}", S::NAME));
            unmoor_proto::status_of(problem).into_http()
        };
        let reply = self.0.clone().oneshot(request);
        async move { Ok(reply.await.map_or_else(unreachable, |reply| reply.map(Body::new))) }.boxed()
    }
}
