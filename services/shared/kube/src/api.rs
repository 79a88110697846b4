//! Sends JSON requests to one API server, with a timeout and a concurrency limit.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, header};
use http_body_util::{BodyExt, Limited};
use kube::{Client, Config, core::Status};
use serde_json::{Value, json};
use unmoor_model::{
    Uid,
    api::Propagation,
    base::{json::text, text::clipped},
    deletion::plan::WRITE_WINDOW,
    object::managed_fields::FIELD_MANAGER,
};

use crate::{Error, Path, connections::connect, lane::Lane};

const READ_DEADLINE: Duration = Duration::from_secs(15);
/// This is longer than the timeout that a write asks of the server, so that the server's explanation arrives first.
const WRITE_DEADLINE: Duration = WRITE_WINDOW.saturating_add(Duration::from_secs(3));
/// The most requests that one client sends at once. This is enough to keep a cluster busy at 50 ms of latency.
const CONCURRENCY: usize = 48;
/// The most requests that a [separate lane](Api::separate_lane) sends at once. The hub is near, so a higher limit would
/// only make the first requests finish later.
const LANE_WIDTH: usize = 24;
/// How many writes a reconcile prepares at once. Any more would only wait for the client, and use memory.
pub const WRITES_AHEAD: usize = 2 * CONCURRENCY;
const MAX_REPLY_BYTES: usize = 256 << 20;
const THROTTLED_TRIES: usize = 3;
const JSON: &str = "application/json";

/// How much of an object to ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Whole,
    Metadata,
}

/// The ways to send a PATCH request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patch {
    /// Server-side apply with `force`, which takes over the manifest's fields from any other field manager.
    Apply,
    /// A dry run of `Apply`. Nothing is stored, and the reply is what the object would become.
    DryRunApply,
    /// A JSON merge patch (RFC 7386).
    Merge,
    /// A dry run of `Merge`.
    DryRunMerge,
    /// A JSON patch (RFC 6902).
    Json,
    /// A JSON patch that carries a manifest. Validation is strict, so the server rejects unknown fields.
    Replace,
    /// A dry run of `Replace`.
    DryRunReplace,
}

/// A client for one API server. Clones share its connections and its concurrency limit.
#[derive(Clone)]
pub struct Api {
    client: Client,
    pub(crate) lane: Arc<Lane>,
    /// The user to impersonate, or empty for no impersonation.
    user: Arc<str>,
    field_manager: Arc<str>,
    is_read_only: bool,
}

impl Api {
    /// Creates a client for interactive use, as in the CLI. Its credential plugin may prompt the user.
    pub fn new(config: Config) -> Result<Self, Error> {
        Self::build(config, true)
    }

    fn build(mut config: Config, may_prompt: bool) -> Result<Self, Error> {
        config.default_retry = false;
        // As in kubectl, a proxy that comes from the environment is not used for loopback addresses.
        let is_inherited = |name| std::env::var(name).is_ok_and(|url| url.parse().ok() == config.proxy_url);
        if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]"))
            && ["HTTPS_PROXY", "https_proxy"].into_iter().any(is_inherited)
        {
            config.proxy_url = None;
        }
        config.connect_timeout = Some(Duration::from_secs(5));
        let client = match config.auth_info.exec.take_if(|_| !may_prompt) {
            Some(exec) => crate::plugin::client(config, exec),
            None => connect(config)?,
        };
        Ok(Self::with_client(client))
    }

    pub(crate) fn with_client(client: Client) -> Self {
        Self {
            client,
            lane: Arc::new(Lane::new(CONCURRENCY)),
            user: Arc::default(),
            field_manager: FIELD_MANAGER.into(),
            is_read_only: false,
        }
    }

    /// Creates a client for a service. The User-Agent names `service`, so that the audit log shows which service sent
    /// each request. Its credential plugin cannot prompt.
    pub(crate) fn for_service(mut config: Config, service: &str) -> Result<Self, Error> {
        let agent =
            format!("{service}/{}", env!("CARGO_PKG_VERSION")).parse().map_err(|error| Error::unanswered(&error))?;
        config.headers.push((header::USER_AGENT, agent));
        Self::build(config, false)
    }

    /// Returns a client for the same server with its own concurrency limit and 429 pause, so that its requests do not
    /// wait behind those of `self`.
    pub fn separate_lane(&self) -> Self {
        Self { lane: Arc::new(Lane::new(LANE_WIDTH)), ..self.clone() }
    }

    /// Returns a client that impersonates `user`, or nobody if `user` is empty. It shares this concurrency limit.
    pub fn acting_as(&self, user: &str) -> Self {
        Self { user: user.into(), ..self.clone() }
    }

    /// With `true`, the client refuses every write except dry runs. This enforces `--read-only` even if a caller
    /// forgets to check it.
    pub(crate) fn read_only_if(self, is_read_only: bool) -> Self {
        Self { is_read_only, ..self }
    }

    /// The underlying client, which can also delete. `clippy.toml` keeps the services from calling this.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Reads one object. Returns `None` only if the server says that this exact object does not exist.
    pub async fn get(&self, path: &Path, view: View) -> Result<Option<Value>, Error> {
        let accept = match view {
            View::Whole => JSON,
            View::Metadata => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
        };
        match self.read(&path.0, accept).await {
            Err(error) if error.says_gone(path) => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Lists all objects at `path` that match the label selector `labels`, page by page.
    pub async fn list(&self, path: &Path, labels: &str, view: View) -> Result<Vec<Value>, Error> {
        self.list_filtered(path, labels, view, Some).await
    }

    /// Like [`list`](Self::list), but keeps only what `keep` returns for each object. At most one page of full objects
    /// is in memory at a time.
    pub(crate) async fn list_filtered<T>(
        &self,
        path: &Path,
        labels: &str,
        view: View,
        keep: impl Fn(Value) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let accept = match view {
            View::Whole => JSON,
            View::Metadata => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        };
        let mut all = Vec::new();
        let mut token = String::new();
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("limit", "250"), ("labelSelector", labels), ("continue", &token)])
                .finish();
            let mut page = self.read(&format!("{}?{query}", path.0), accept).await?;
            match page.get_mut("items").map(Value::take) {
                Some(Value::Array(items)) => all.extend(items.into_iter().filter_map(&keep)),
                Some(Value::Null) => {}
                _ => return Err(Error::Unanswered("the API server's reply is not a list".into())),
            }
            token = text(&page["metadata"]["continue"]).to_owned();
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// Lists up to 500 Kubernetes Events about the object with this UID. Those of a cluster-scoped object are in `default`.
    pub async fn events_of(&self, namespace: &str, uid: &str) -> Result<Vec<Value>, Error> {
        let path = Path::collection("v1", "events", if namespace.is_empty() { "default" } else { namespace });
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("limit", "500"), ("fieldSelector", &format!("involvedObject.uid={uid}"))])
            .finish();
        let mut list = self.read(&format!("{path}?{query}"), JSON).await?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }

    /// The server's Kubernetes version, such as `v1.30.2`.
    pub async fn version(&self) -> Result<String, Error> {
        Ok(text(&self.read("/version", JSON).await?["gitVersion"]).to_owned())
    }

    /// Asks the server to validate the creation of `object`, without storing it.
    pub async fn dry_run_create(&self, collection: &Path, object: &Value) -> Result<Value, Error> {
        self.write(Method::POST, collection, "&dryRun=All", JSON, object).await
    }

    /// Creates an object with POST, and returns it as stored.
    pub async fn create(&self, collection: &Path, object: &Value) -> Result<Value, Error> {
        self.write(Method::POST, collection, "", JSON, object).await
    }

    /// Replaces an object with PUT, and returns it as stored.
    pub async fn replace(&self, path: &Path, object: &Value) -> Result<Value, Error> {
        self.write(Method::PUT, path, "", JSON, object).await
    }

    /// Patches an object, and returns the result.
    pub async fn patch(&self, path: &Path, patch: Patch, body: &Value) -> Result<Value, Error> {
        let (options, content_type) = match patch {
            Patch::Apply => ("&force=true&fieldValidation=Strict", "application/apply-patch+yaml"),
            Patch::DryRunApply => ("&force=true&fieldValidation=Strict&dryRun=All", "application/apply-patch+yaml"),
            Patch::Merge => ("", "application/merge-patch+json"),
            Patch::DryRunMerge => ("&dryRun=All", "application/merge-patch+json"),
            Patch::Replace => ("&fieldValidation=Strict", "application/json-patch+json"),
            Patch::DryRunReplace => ("&fieldValidation=Strict&dryRun=All", "application/json-patch+json"),
            Patch::Json => ("", "application/json-patch+json"),
        };
        self.write(Method::PATCH, path, options, content_type, body).await
    }

    /// Like [`Patch::Apply`], as another field manager. The fields that Unmoor's usual manager has applied stay.
    pub async fn apply_as(&self, manager: &str, path: &Path, body: &Value) -> Result<Value, Error> {
        let api = Self { field_manager: manager.into(), ..self.clone() };
        api.patch(path, Patch::Apply, body).await
    }

    /// Deletes the object only if it has this UID and, if given, this resourceVersion. Its dependents are deleted in
    /// the background. The reply is the object or a Status.
    pub(crate) async fn delete(&self, path: &Path, uid: &Uid, resource_version: Option<&str>) -> Result<Value, Error> {
        self.delete_with(path, uid, resource_version, Propagation::Background).await
    }

    pub(crate) async fn delete_with(
        &self,
        path: &Path,
        uid: &Uid,
        resource_version: Option<&str>,
        propagation: Propagation,
    ) -> Result<Value, Error> {
        let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
        let options = json!({"preconditions": preconditions, "propagationPolicy": propagation});
        self.write(Method::DELETE, path, "", JSON, &options).await
    }

    pub(crate) async fn read(&self, uri: &str, accept: &str) -> Result<Value, Error> {
        self.send(READ_DEADLINE, || Request::get(uri).header(header::ACCEPT, accept).body(Vec::new())).await
    }

    async fn write(
        &self,
        method: Method,
        path: &Path,
        options: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value, Error> {
        if self.is_read_only && !options.contains("dryRun") {
            let message = "the write was not sent, because Unmoor runs with --read-only";
            return Err(Error::Status(Status::failure(message, "").with_code(403).boxed()));
        }
        let uri =
            format!("{}?fieldManager={}&timeout={}s{options}", path.0, self.field_manager, WRITE_WINDOW.as_secs());
        let request = || Request::builder().method(&method).uri(&uri).header(header::CONTENT_TYPE, content_type);
        let body = unmoor_model::base::text::json_for_yaml(body);
        self.send(WRITE_DEADLINE, || request().header(header::ACCEPT, JSON).body(body.clone().into_bytes())).await
    }

    /// Sends a request within `deadline`. Only a 429 is retried here, because after other failures a write may already
    /// have taken effect.
    async fn send(
        &self,
        deadline: Duration,
        request: impl Fn() -> http::Result<Request<Vec<u8>>>,
    ) -> Result<Value, Error> {
        let _place = self.lane.enter().await.map_err(|error| Error::unanswered(&error))?;
        let attempts = async {
            let mut tries = 1;
            loop {
                self.lane.until_unpaused().await;
                match self.exchange(request().map_err(|error| Error::unanswered(&error))?).await? {
                    (Err(error), pause) if error.code() == Some(429) => {
                        self.lane.pause_for(pause);
                        if tries == THROTTLED_TRIES {
                            return Err(error);
                        }
                    }
                    (reply, _) => return reply,
                }
                tries += 1;
            }
        };
        let late = |_| Error::Unanswered(format!("the request timed out after {} s", deadline.as_secs()));
        // The future is boxed only after the request has a place, so that a waiting request uses very little memory.
        tokio::time::timeout(deadline, Box::pin(attempts)).await.map_err(late)?
    }

    /// Sends a request once. Returns the reply and its `Retry-After` time, which defaults to one second.
    async fn exchange(&self, mut request: Request<Vec<u8>>) -> Result<(Result<Value, Error>, Duration), Error> {
        if !self.user.is_empty() {
            let user = self.user.parse().map_err(|error| Error::unanswered(&error))?;
            request.headers_mut().insert("impersonate-user", user);
        }
        let response = self.client.send(request.map(Into::into)).await.map_err(|error| Error::unanswered(&error))?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(|error| Error::unanswered(&*error))?;
        let body = body.to_bytes();
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let reply = if head.status.is_success() {
            let object = serde_json::from_slice(&body).ok().filter(Value::is_object);
            object.ok_or_else(|| Error::Unanswered("the API server's reply is not a JSON object".into()))
        } else {
            let status = serde_json::from_slice::<Status>(&body).ok().filter(|status| !status.message.is_empty());
            let mut status =
                status.unwrap_or_else(|| Status::failure(head.status.canonical_reason().unwrap_or("error"), ""));
            status.message = clipped(&status.message, 2048);
            Err(Error::Status(status.with_code(head.status.as_u16()).boxed()))
        };
        Ok((reply, Duration::from_secs(seconds.unwrap_or(1))))
    }
}
