//! gRPC clients, which carry trace context.

use std::time::Duration;

use futures::TryFutureExt;
use hyper_util::rt::TokioIo;
use tonic::{
    Request, Response, Status,
    metadata::MetadataKey,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{self, Endpoint},
};
use unmoor_model::{Problem, Reason};

use crate::{
    telemetry,
    tls::{Identity, Trust},
};

/// A report on 5,000 objects, each with its reason, passes tonic's default of 4 MiB.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub type Channel = InterceptedService<transport::Channel, Headers>;
pub type Streamed<T> = futures::stream::BoxStream<'static, Result<T, Status>>;
pub type Reply<T> = Result<Response<T>, Status>;

/// Adds the trace context, and a person's token, to each call.
#[derive(Clone, Default)]
pub struct Headers {
    pub authorization: Option<http::HeaderValue>,
}

/// Connects on first use, and again after any failure. `trust` is for an https:// URL.
pub fn channel(url: &str, trust: Option<Trust>, headers: Headers) -> anyhow::Result<Channel> {
    let scheme = if trust.is_some() { "https://" } else { "http://" };
    anyhow::ensure!(
        url.starts_with(scheme),
        "{} is not an {scheme} URL",
        unmoor_model::base::url::without_credentials(url)
    );
    // The handshake is ours, which reads the certificates anew each time. So tonic must not see https.
    let endpoint = Endpoint::from_shared(url.replacen("https://", "http://", 1))?
        .origin(url.parse()?)
        .connect_timeout(Duration::from_secs(3))
        .http2_keep_alive_interval(Duration::from_secs(10))
        .keep_alive_timeout(Duration::from_secs(10));
    let channel = match trust {
        Some(trust) => endpoint
            .connect_with_connector_lazy(tower::service_fn(move |uri| trust.clone().connect(uri).map_ok(TokioIo::new))),
        None => endpoint.connect_lazy(),
    };
    Ok(InterceptedService::new(channel, headers))
}

/// From one service to another.
pub fn peer(url: &str, identity: &Option<Identity>) -> anyhow::Result<Channel> {
    channel(url, identity.clone().map(Trust::Service), Headers::default())
}

impl Interceptor for Headers {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        for (name, value) in telemetry::trace_headers() {
            if let (Ok(name), Ok(value)) = (MetadataKey::from_bytes(name.as_bytes()), value.parse()) {
                request.metadata_mut().insert(name, value);
            }
        }
        if let Some(value) = &self.authorization {
            request.metadata_mut().as_mut().insert(http::header::AUTHORIZATION, value.clone());
        }
        Ok(request)
    }
}

/// Awaits a call to `service` for at most `deadline`.
pub async fn call<T>(service: &str, deadline: Duration, call: impl Future<Output = Reply<T>>) -> Result<T, Problem> {
    match tokio::time::timeout(deadline, call).await {
        Ok(reply) => reply.map(Response::into_inner).map_err(|status| unmoor_proto::problem_of(service, &status)),
        Err(_) => Err(Reason::ServiceUnavailable.because(format!("the {service} did not answer in time"))),
    }
}

pub fn reply<T>(result: Result<T, Problem>) -> Reply<T> {
    result.map(Response::new).map_err(unmoor_proto::status_of)
}
