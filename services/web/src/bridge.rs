//! Forwards the web page's calls to the gRPC API. A request is one JSON document, and each reply is one line of JSON.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Path, State},
    response::{IntoResponse, Response},
    routing::post,
};
use futures::StreamExt;
use http::{HeaderMap, StatusCode, header};
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use serde_json::{Value, json};
use tonic::{
    Status,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};
use unmoor_client::{
    Client, Server,
    json::{descriptors, dynamic_json},
};
use unmoor_kube::Fresh;
use unmoor_model::{Problem, Reason};

/// The methods that only Unmoor's services and agents need. The bridge refuses them.
const INNER_METHODS: [&str; 8] =
    ["Prune", "Rebuild", "PlanAssumed", "ListObjects", "BatchListObjects", "ResolveClusters", "Join", "OpenLink"];
/// How long a client is reused. It is then rebuilt, because a token from a credential plugin expires.
const CLIENT_AGE: Duration = Duration::from_mins(1);

pub struct Bridge {
    server: Server,
    /// If true, each call has its visitor's session, and never the rights of this process.
    has_sign_in: bool,
    client: Fresh<Arc<Client>, Problem>,
}

impl Bridge {
    pub fn routes(server: Server, has_sign_in: bool) -> Router {
        let bridge = Arc::new(Self { server, has_sign_in, client: Fresh::default() });
        Router::new().route("/api/{service}/{method}", post(pass_on)).with_state(bridge)
    }

    async fn call(
        &self,
        path: String,
        request: tonic::Request<DynamicMessage>,
        reply: MessageDescriptor,
    ) -> Result<Body, Problem> {
        let connect = async {
            let client = if self.has_sign_in { self.server.connect_with(None) } else { self.server.connect().await };
            client.map(Arc::new).map_err(|error| Reason::InvalidKubeconfig.because(error))
        };
        let client = self.client.get(CLIENT_AGE, connect).await?;
        let (mut grpc, path) = (client.untyped(), path.parse().map_err(|error| Reason::InvalidRequest.because(error))?);
        let call = async {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            // On the wire, a unary reply is a stream with one message, so this call works for both kinds of method.
            grpc.server_streaming(request, path, Dynamic(reply)).await
        };
        let replies = client.call(call).await?;
        let line = move |reply: Result<Value, Status>| {
            Ok::<_, Infallible>(line(reply.map_err(|status| client.problem(&status))))
        };
        Ok(Body::from_stream(replies.map(line)))
    }
}

fn line(reply: Result<Value, Problem>) -> String {
    format!("{}\n", reply.unwrap_or_else(|it| json!({"error": {"reason": it.reason.as_str(), "message": it.message}})))
}

async fn pass_on(
    State(bridge): State<Arc<Bridge>>,
    Path((service, name)): Path<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    // This check prevents cross-site request forgery. A form on another site cannot send this content type, and a
    // script on another site needs a CORS preflight, which this server refuses.
    if headers.get(header::CONTENT_TYPE).is_none_or(|it| it != "application/json") {
        return (StatusCode::UNSUPPORTED_MEDIA_TYPE, "The Content-Type must be application/json.\n").into_response();
    }
    let service = descriptors().and_then(|pool| pool.get_service_by_name(&format!("unmoor.v1.{service}")));
    let Some(method) =
        service.and_then(|it| it.methods().find(|it| it.name() == name && !INNER_METHODS.contains(&it.name())))
    else {
        return (StatusCode::NOT_FOUND, "This API method is not available through the web page.\n").into_response();
    };
    let request = match DynamicMessage::deserialize(method.input(), &mut serde_json::Deserializer::from_slice(&body)) {
        Ok(request) => request,
        Err(error) => return (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response(),
    };
    let (mut request, token) = (tonic::Request::new(request), crate::sign_in::token_in(&headers));
    if let Some(value) = token.filter(|_| bridge.has_sign_in).and_then(|token| format!("Bearer {token}").parse().ok()) {
        request.metadata_mut().insert("authorization", value);
    }
    let lines = bridge.call(format!("/{}/{name}", method.parent_service().full_name()), request, method.output()).await;
    ([(header::CONTENT_TYPE, "application/x-ndjson")], lines.unwrap_or_else(|problem| line(Err(problem)).into()))
        .into_response()
}

/// A gRPC codec that encodes any message, and decodes replies of the given type into JSON.
#[derive(Clone)]
struct Dynamic(MessageDescriptor);

impl Codec for Dynamic {
    type Encode = DynamicMessage;
    type Decode = Value;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, message: DynamicMessage, into: &mut EncodeBuf<'_>) -> Result<(), Status> {
        message.encode(into).map_err(|error| Status::internal(error.to_string()))
    }
}

impl Decoder for Dynamic {
    type Item = Value;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Value>, Status> {
        let read = || dynamic_json(&DynamicMessage::decode(self.0.clone(), from)?);
        read().map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}
