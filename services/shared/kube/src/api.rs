//! Requests to one API server, as JSON, with a deadline and a concurrency limit.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, header};
use http_body_util::{BodyExt, Limited};
use kube::{Client, Config, core::Status};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{sync::Semaphore, time::Instant};
use unmoor_model::{
    Uid,
    base::{json::text, text::clipped},
    deletion::plan::WRITE_WINDOW,
    object::managed_fields::FIELD_MANAGER,
};

use crate::{Error, Path};

const READ_DEADLINE: Duration = Duration::from_secs(15);
/// It is longer than the server's own timeout, so that the server's explanation arrives first.
const WRITE_DEADLINE: Duration = WRITE_WINDOW.saturating_add(Duration::from_secs(3));
/// Enough to keep a cluster busy from 50 ms away.
const CONCURRENCY: usize = 48;
/// The hub is near, and more at once would only make the first of them end later.
const LANE_WIDTH: usize = 24;
/// How many writes a pass prepares at once. More would only wait, and take memory.
pub const WRITES_AHEAD: usize = 2 * CONCURRENCY;
const MAX_REPLY_BYTES: usize = 256 << 20;
const THROTTLED_TRIES: usize = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const JSON: &str = "application/json";

/// How much of an object to ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Whole,
    Metadata,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patch {
    /// Server-side apply, which takes the manifest's fields from whoever has them.
    Apply,
    /// The same, and nothing is stored: the reply is what the object would become.
    DryRunApply,
    Merge,
    Json,
    /// A JSON patch that carries a manifest, so that an unknown field is refused.
    Replace,
    /// The same, and nothing is stored.
    DryRunReplace,
}

#[derive(Clone)]
pub struct Api {
    client: Client,
    permits: Arc<Semaphore>,
    /// Whom to impersonate. Empty for nobody.
    user: Arc<str>,
    is_read_only: bool,
    /// No request to this server begins before then, since it has asked us to wait.
    quiet_until: Arc<Mutex<Instant>>,
}

pub(crate) fn connect(config: Config) -> Result<Client, Error> {
    Client::try_from(config).map_err(|error| match Error::unanswered(&error) {
        error if error.to_string().contains("UnsupportedCertVersion") => Error::Unanswered(
            "its client certificate is X.509 v1, as MicroK8s issues it, and only v3 can be used; use a service account's \
             token (`kubectl create token`, or a Secret of the type kubernetes.io/service-account-token), or a v3 certificate"
                .into(),
        ),
        error => error,
    })
}

impl Api {
    /// For a person, whose credential plugin may ask them questions.
    pub fn new(config: Config) -> Result<Self, Error> {
        Self::build(config, true)
    }

    fn build(mut config: Config, may_prompt: bool) -> Result<Self, Error> {
        config.default_retry = false;
        // As in kubectl, the environment's proxy is not for this machine's own addresses.
        let is_inherited = |name| std::env::var(name).is_ok_and(|it| it.parse().ok() == config.proxy_url);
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
        Ok(Self {
            client,
            permits: Arc::new(Semaphore::new(CONCURRENCY)),
            user: Arc::default(),
            is_read_only: false,
            quiet_until: Arc::new(Mutex::new(Instant::now())),
        })
    }

    /// A client that names `service` to the server, so that an audit log says which of them did what.
    pub(crate) fn for_service(mut config: Config, service: &str) -> Result<Self, Error> {
        let agent =
            format!("{service}/{}", env!("CARGO_PKG_VERSION")).parse().map_err(|error| Error::unanswered(&error))?;
        config.headers.push((header::USER_AGENT, agent));
        Self::build(config, false)
    }

    /// The same hub, with a queue of its own.
    pub fn separate_lane(&self) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(LANE_WIDTH)),
            quiet_until: Arc::new(Mutex::new(Instant::now())),
            ..self.clone()
        }
    }

    /// For a separate lane.
    pub(crate) fn is_crowded(&self) -> bool {
        self.permits.available_permits() < LANE_WIDTH / 2
    }

    /// The same server and queue, with the rights of `user` unless that is empty.
    pub fn acting_as(&self, user: &str) -> Self {
        Self { user: user.into(), ..self.clone() }
    }

    /// Refuses every write but a dry run, whatever the caller has decided.
    pub(crate) fn read_only_if(self, is_read_only: bool) -> Self {
        Self { is_read_only, ..self }
    }

    /// The underlying client, which can do anything. `clippy.toml` keeps the services from calling this.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// `None` only if the server says that this object does not exist.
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

    pub async fn list(&self, path: &Path, labels: &str, view: View) -> Result<Vec<Value>, Error> {
        self.sift(path, labels, view, Some).await
    }

    /// Lists, and holds no more than a page beside what `keep` makes of each object.
    pub(crate) async fn sift<T>(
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
        let (mut all, mut token) = (Vec::new(), String::new());
        loop {
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("limit", "250"), ("labelSelector", labels), ("continue", &token)])
                .finish();
            let mut page = self.read(&format!("{}?{query}", path.0), accept).await?;
            match page.get_mut("items").map(Value::take) {
                Some(Value::Array(items)) => all.extend(items.into_iter().filter_map(&keep)),
                Some(Value::Null) => {}
                _ => return Err(Error::Unanswered("the reply is not a list".into())),
            }
            token = text(&page["metadata"]["continue"]).to_owned();
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    pub async fn version(&self) -> Result<String, Error> {
        Ok(text(&self.read("/version", JSON).await?["gitVersion"]).to_owned())
    }

    /// Validates a creation, and stores nothing.
    pub async fn dry_run_create(&self, collection: &Path, object: &Value) -> Result<Value, Error> {
        self.write(Method::POST, collection, "&dryRun=All", JSON, object).await
    }

    pub async fn create(&self, collection: &Path, object: &Value) -> Result<Value, Error> {
        self.write(Method::POST, collection, "", JSON, object).await
    }

    pub async fn replace(&self, path: &Path, object: &Value) -> Result<Value, Error> {
        self.write(Method::PUT, path, "", JSON, object).await
    }

    pub async fn patch(&self, path: &Path, patch: Patch, body: &Value) -> Result<Value, Error> {
        let (options, content_type) = match patch {
            Patch::Apply => ("&force=true&fieldValidation=Strict", "application/apply-patch+yaml"),
            Patch::DryRunApply => ("&force=true&fieldValidation=Strict&dryRun=All", "application/apply-patch+yaml"),
            Patch::Merge => ("", "application/merge-patch+json"),
            Patch::Replace => ("&fieldValidation=Strict", "application/json-patch+json"),
            Patch::DryRunReplace => ("&fieldValidation=Strict&dryRun=All", "application/json-patch+json"),
            Patch::Json => ("", "application/json-patch+json"),
        };
        self.write(Method::PATCH, path, options, content_type, body).await
    }

    /// Deletes one incarnation of an object, in the background. The reply is the object, or a Status.
    pub(crate) async fn delete(&self, path: &Path, uid: &Uid, resource_version: Option<&str>) -> Result<Value, Error> {
        let preconditions = json!({"uid": uid, "resourceVersion": resource_version});
        let options = json!({"preconditions": preconditions, "propagationPolicy": "Background"});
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
            return Err(Error::Status(Status::failure("Unmoor runs with --read-only", "").with_code(403).boxed()));
        }
        let uri = format!("{}?fieldManager={FIELD_MANAGER}&timeout={}s{options}", path.0, WRITE_WINDOW.as_secs());
        let request = || Request::builder().method(&method).uri(&uri).header(header::CONTENT_TYPE, content_type);
        let body = unmoor_model::base::text::json_for_yaml(body);
        self.send(WRITE_DEADLINE, || request().header(header::ACCEPT, JSON).body(body.clone().into_bytes())).await
    }

    /// Only a 429 is tried again here, since only that is sure to have done nothing.
    async fn send(
        &self,
        deadline: Duration,
        request: impl Fn() -> http::Result<Request<Vec<u8>>>,
    ) -> Result<Value, Error> {
        let _permit = self.permits.acquire().await.map_err(|error| Error::unanswered(&error))?;
        let attempts = async {
            let mut tries = 1;
            loop {
                let quiet_until = *self.quiet_until.lock();
                if quiet_until > Instant::now() {
                    tokio::time::sleep_until(quiet_until).await;
                }
                match self.exchange(request().map_err(|error| Error::unanswered(&error))?).await? {
                    (Err(error), pause) if error.code() == Some(429) => {
                        *self.quiet_until.lock() = Instant::now() + pause.min(LONGEST_PAUSE);
                        if tries == THROTTLED_TRIES {
                            return Err(error);
                        }
                    }
                    (reply, _) => return reply,
                }
                tries += 1;
            }
        };
        let late = |_| Error::Unanswered(format!("no reply within {} s", deadline.as_secs()));
        // Boxed only now, so that a request that waits takes next to no memory.
        tokio::time::timeout(deadline, Box::pin(attempts)).await.map_err(late)?
    }

    /// The reply, and how long it asks us to pause.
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
            object.ok_or_else(|| Error::Unanswered("the reply is not a JSON object".into()))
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
