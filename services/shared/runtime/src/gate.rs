//! Who may do what. The hub says who a token is and what they may do, so its RBAC is the only policy.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tonic::transport::server::{TcpConnectInfo, TlsConnectInfo};
use unmoor_kube::{Api, Path};
use unmoor_model::{
    AppRef, Problem, Reason,
    api::{Application, Stored},
    base::{ids::digest, json::text, kinds::GROUP},
};

/// A right that is revoked still works for this long.
const ANSWER_AGE: Duration = Duration::from_secs(10);
const MAX_ANSWERS: usize = 10_000;
/// On a call that the reconciler passes on. Its certificate then vouches for nothing.
pub(crate) const FORWARDED: &str = "unmoor-forwarded";

pub(crate) struct Gate {
    hub: Api,
    /// By a digest of the question, so that no token is kept.
    answers: Mutex<HashMap<String, (Instant, Value)>>,
}

/// Who is calling. Every request has one among its extensions.
#[derive(Clone)]
pub struct Caller(Option<Arc<User>>);

struct User {
    gate: Arc<Gate>,
    name: String,
    /// Reviewed again for each question, so that a stream does not outlive it.
    token: String,
}

impl Gate {
    pub fn new(hub: &Api) -> Arc<Self> {
        Arc::new(Self { hub: hub.separate_lane(), answers: Mutex::default() })
    }

    async fn review(&self, group: &str, plural: &str, spec: Value) -> Result<Value, Problem> {
        let key = digest(&[&spec.to_string()], 32);
        if let Some((_, answer)) = self.answers.lock().get(&key).filter(|(at, _)| at.elapsed() < ANSWER_AGE) {
            return Ok(answer.clone());
        }
        let reviewed =
            self.hub.create(&Path::collection(&format!("{group}.k8s.io/v1"), plural, ""), &json!({"spec": spec})).await;
        let answer = reviewed.map_err(|error| error.on_hub("review the caller"))?["status"].take();
        let mut answers = self.answers.lock();
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(key, (Instant::now(), answer.clone()));
        Ok(answer)
    }

    async fn user(&self, token: &str) -> Result<Value, Problem> {
        match self.review("authentication", "tokenreviews", json!({"token": token})).await? {
            mut answer if answer["authenticated"] == true => Ok(answer["user"].take()),
            _ => Err(Reason::Unauthenticated.because("the hub does not accept this token")),
        }
    }

    /// By its token, or else by a service's certificate.
    pub async fn identify(self: &Arc<Self>, request: &http::request::Parts) -> Result<Caller, Problem> {
        let missing = || Reason::Unauthenticated.because("send a token of the hub's, as `authorization: Bearer TOKEN`");
        let Some(header) = request.headers.get(http::header::AUTHORIZATION) else {
            let chain = request.extensions.get::<TlsConnectInfo<TcpConnectInfo>>().and_then(TlsConnectInfo::peer_certs);
            let is_service = chain.is_some_and(|it| it.first().is_some_and(crate::tls::is_of_a_service));
            return (is_service && !request.headers.contains_key(FORWARDED))
                .then_some(Caller::TRUSTED)
                .ok_or_else(missing);
        };
        let token =
            header.to_str().ok().and_then(|it| it.split_once(' ')).filter(|(it, _)| it.eq_ignore_ascii_case("bearer"));
        let token = token.map(|(_, token)| token.trim().to_owned()).filter(|it| !it.is_empty()).ok_or_else(missing)?;
        let name = text(&self.user(&token).await?["username"]).to_owned();
        Ok(Caller(Some(Arc::new(User { gate: self.clone(), name, token }))))
    }
}

impl Caller {
    /// Another service, or anyone where there is no authentication.
    pub(crate) const TRUSTED: Self = Self(None);

    pub fn and<T>(request: tonic::Request<T>) -> Result<(Self, T), tonic::Status> {
        let caller = request.extensions().get().cloned();
        Ok((caller.ok_or_else(|| tonic::Status::unauthenticated("the caller is unknown"))?, request.into_inner()))
    }

    /// Empty for one that is trusted.
    pub fn name(&self) -> &str {
        self.0.as_ref().map_or("", |user| &user.name)
    }

    /// Fails unless they may do this to the resource, or with an empty name to all in the namespace.
    pub async fn may<K: Stored>(&self, verb: &str, namespace: &str, name: &str) -> Result<(), Problem> {
        let Some(User { gate, token, name: who }) = self.0.as_deref() else { return Ok(()) };
        let (user, plural) = (gate.user(token).await?, K::plural(&()));
        let spec = json!({
            "user": user["username"], "uid": user["uid"], "groups": user["groups"], "extra": user["extra"],
            "resourceAttributes": {"group": GROUP, "resource": plural, "verb": verb, "namespace": namespace, "name": name},
        });
        if gate.review("authorization", "subjectaccessreviews", spec).await?["allowed"] == true {
            return Ok(());
        }
        Err(Reason::Forbidden.because(format!("{who} may not {verb} {plural}.{GROUP} {namespace}/{name}")))
    }

    pub async fn may_on(&self, verb: &str, application: &AppRef) -> Result<(), Problem> {
        self.may::<Application>(verb, &application.namespace, &application.name).await
    }

    /// Whether they may list the kind in this namespace. An error is not a no.
    pub async fn sees<K: Stored>(&self, namespace: &str) -> Result<bool, Problem> {
        for namespace in ["", namespace] {
            match self.may::<K>("list", namespace, "").await {
                Err(problem) if problem.reason == Reason::Forbidden => {}
                answer => return answer.map(|()| true),
            }
        }
        Ok(false)
    }

    /// The items in namespaces where they may list the kind.
    pub async fn visible<K: Stored, T>(
        &self,
        mut items: Vec<T>,
        namespace: impl Fn(&T) -> &str,
    ) -> Result<Vec<T>, Problem> {
        let mut hidden = HashSet::new();
        for namespace in items.iter().map(|it| namespace(it).to_owned()).collect::<HashSet<_>>() {
            if !self.sees::<K>(&namespace).await? {
                hidden.insert(namespace);
            }
        }
        items.retain(|it| !hidden.contains(namespace(it)));
        Ok(items)
    }
}

/// The verb to ask for. A dry run only reads.
pub fn unless_dry(verb: &str, dry_run: bool) -> &str {
    if dry_run { "get" } else { verb }
}

/// The namespace of an Application in a message.
pub fn namespace_of(application: &Option<unmoor_proto::v1::ApplicationRef>) -> &str {
    application.as_ref().map_or("", |it| &it.namespace)
}
