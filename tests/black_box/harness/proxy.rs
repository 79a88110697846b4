//! Stands between Unmoor and a real API server, sees every request, and can mistreat it.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::task::AbortOnDropHandle;
use unmoor_sandbox::Port;

use super::Kube;

/// The proxy also serves the cluster below this path, as Rancher does.
pub const PATH_PREFIX: &str = "/k8s/clusters/c-1";

#[derive(Clone, Debug)]
pub struct Call {
    /// From the User-Agent, such as `unmoor-pruner`.
    pub service: String,
    pub method: Method,
    pub path: String,
    pub query: String,
    pub body: Bytes,
}

impl Call {
    /// Events and dry runs are no part of the state.
    pub fn is_write(&self) -> bool {
        self.method != Method::GET && !self.path.ends_with("/events") && !self.query.contains("dryRun")
    }

    /// A list that fills a mirror. A list that a decision rests on always sends `continue`.
    pub fn fills_a_mirror(&self) -> bool {
        self.query.contains("limit=") && !self.query.contains("continue=")
    }
}

type Hook = Box<dyn FnOnce() + Send>;

pub enum Treatment {
    Pass,
    /// Answer with this code, and pass nothing on.
    Status(u16),
    /// Answer 429, and ask for a second's pause.
    Throttle,
    /// Close the connection, and pass nothing on.
    Drop,
    Hang,
    /// Pass it on, run the hook, and close the connection in place of the reply.
    LoseReply(Hook),
    /// Pass it on once this is ready.
    After(futures::future::BoxFuture<'static, ()>),
    /// Answer as the first such request was answered.
    Stale,
}

type Rule = Box<dyn FnMut(&Call) -> Treatment + Send>;

struct State {
    upstream: kube::Client,
    rule: Rule,
    calls: Vec<Call>,
    first_lists: HashMap<String, Bytes>,
    connections: JoinSet<()>,
}

pub struct Proxy {
    state: Arc<Mutex<State>>,
    port: Port,
    _accepting: AbortOnDropHandle<()>,
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.sever();
    }
}

impl Proxy {
    pub async fn to(cluster: &Kube) -> Self {
        let (port, rule): (_, Rule) = (Port::reserve().unwrap(), Box::new(|_| Treatment::Pass));
        let (upstream, connections) = (cluster.target.api.client(), JoinSet::new());
        let state =
            Arc::new(Mutex::new(State { upstream, rule, calls: Vec::new(), first_lists: HashMap::new(), connections }));
        let (listener, shared) = (TcpListener::bind(port.address()).await.unwrap(), state.clone());
        let accepting = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (state, _) = (shared.clone(), stream.set_nodelay(true));
                let serve = service_fn(move |request| handle(state.clone(), request));
                shared
                    .lock()
                    .connections
                    .spawn(async { drop(http1::Builder::new().serve_connection(TokioIo::new(stream), serve).await) });
            }
        });
        Self { state, port, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    pub fn kubeconfig(&self) -> String {
        let context = json!({"name": "proxy", "context": {"cluster": "proxy"}});
        json!({"current-context": "proxy", "contexts": [context], "clusters": [{"name": "proxy", "cluster": {"server": self.url()}}]})
            .to_string()
    }

    pub fn treat(&self, rule: impl FnMut(&Call) -> Treatment + Send + 'static) {
        self.state.lock().rule = Box::new(rule);
    }

    /// Closes every open connection, watches too.
    pub fn sever(&self) {
        self.state.lock().connections.abort_all();
    }

    pub fn die(&self) {
        self.treat(|_| Treatment::Drop);
        self.sever();
    }

    pub fn recover(&self) {
        self.treat(|_| Treatment::Pass);
    }

    /// Another cluster answers at this address from now on.
    pub fn point_at(&self, cluster: &Kube) {
        self.state.lock().upstream = cluster.target.api.client();
        self.sever();
    }

    pub fn open_connections(&self) -> usize {
        let mut state = self.state.lock();
        while state.connections.try_join_next().is_some() {}
        state.connections.len()
    }

    /// The requests since this was last called.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state.lock().calls)
    }

    /// Holds each request that `picks` picks. The first future is ready once one is held; dropping the second lets them go.
    pub fn pause(
        &self,
        picks: impl Fn(&Call) -> bool + Send + 'static,
    ) -> (impl Future<Output = ()> + 'static, impl Sized + 'static) {
        let (arrived, resume) =
            (tokio_util::sync::CancellationToken::new(), tokio_util::sync::CancellationToken::new());
        let (has_arrived, resumed) = (arrived.clone(), resume.clone());
        self.treat(move |call| {
            if !picks(call) {
                return Treatment::Pass;
            }
            arrived.cancel();
            Treatment::After(Box::pin(resumed.clone().cancelled_owned()))
        });
        (
            async move { tokio::time::timeout(super::PATIENCE, has_arrived.cancelled()).await.unwrap() },
            resume.drop_guard(),
        )
    }
}

async fn handle(state: Arc<Mutex<State>>, request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let agent = head.headers.get("user-agent").and_then(|it| it.to_str().ok()?.split('/').next()).unwrap_or_default();
    let (path, query) = (head.uri.path().to_owned(), head.uri.query().unwrap_or_default().to_owned());
    let call = Call {
        service: agent.to_owned(),
        method: head.method.clone(),
        path,
        query,
        body: body.collect().await?.to_bytes(),
    };
    head.headers.remove("host");
    head.uri = head.uri.to_string().trim_start_matches(PATH_PREFIX).parse()?;
    let list = format!("{} {}", call.service, head.uri);
    let (treatment, upstream, first) = {
        let mut state = state.lock();
        state.calls.push(call.clone());
        ((state.rule)(&call), state.upstream.clone(), state.first_lists.get(&list).cloned())
    };
    let pass_on = upstream.send(Request::from_parts(head, call.body.clone().into()));
    let response = match (treatment, first) {
        (Treatment::Stale, Some(first)) => return Ok(Response::new(first.into())),
        (Treatment::Pass | Treatment::Stale, _) => pass_on.await?,
        (Treatment::Status(code), _) => {
            return Ok(Response::builder().status(code).header("retry-after", "0").body(Body::empty())?);
        }
        (Treatment::Throttle, _) => {
            return Ok(Response::builder().status(429).header("retry-after", "1").body(Body::empty())?);
        }
        (Treatment::Drop, _) => anyhow::bail!("dropped"),
        (Treatment::Hang, _) => std::future::pending().await,
        (Treatment::After(ready), _) => {
            ready.await;
            pass_on.await?
        }
        (Treatment::LoseReply(hook), _) => {
            pass_on.await?;
            hook();
            anyhow::bail!("the reply is lost")
        }
    };
    if !call.fills_a_mirror() || !response.status().is_success() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = body.collect_bytes().await?;
    state.lock().first_lists.entry(list).or_insert_with(|| body.clone());
    Ok(Response::from_parts(head, body.into()))
}
