//! Serves `POST /api/webhook`, which receives push events from GitHub and GitLab.

use std::{collections::HashSet, sync::Arc};

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use unmoor_kube::Store;
use unmoor_model::{
    api::Application,
    base::url::Address,
    render::source::webhook::{MAX_BODY_BYTES, is_authentic, pushed_to},
};
use unmoor_proto::v1::Event;
use unmoor_render::Renderer;
use unmoor_runtime::Runtime;

pub fn route(router: Router, pushes: Arc<Pushes>, secret: Option<String>) -> Router {
    let on_lease_change = async move |headers: HeaderMap, body: Bytes| {
        let Some(secret) = secret.as_deref().map(str::trim) else {
            return (StatusCode::FORBIDDEN, "webhooks are disabled; start the reconciler with --webhook-secret\n");
        };
        if !is_authentic(secret, |name| headers.get(name)?.to_str().ok(), &body) {
            return (StatusCode::UNAUTHORIZED, "the signature or token does not match the webhook secret\n");
        }
        match pushed_to(&body).map(|addresses| pushes.spread_push(&addresses)) {
            None => (StatusCode::BAD_REQUEST, "the request body is not a GitHub or GitLab event\n"),
            Some(0) => (StatusCode::OK, "no Application uses this repository\n"),
            Some(_) => (StatusCode::OK, "fetching\n"),
        }
    };
    router.route("/api/webhook", post(on_lease_change).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
}

/// Tells the renderer and the other replicas that a repository has received a push.
pub struct Pushes {
    pub runtime: Arc<Runtime>,
    pub applications: Arc<Store<Application>>,
    pub renderer: Arc<Renderer>,
}

impl Pushes {
    /// Makes every replica fetch the pushed repositories, and returns how many of those are in use. A webhook reaches
    /// only one replica, so that replica publishes one event for each repository. The event names an Application that
    /// uses the repository.
    pub(crate) fn spread_push(&self, addresses: &[Address]) -> usize {
        let mut told = HashSet::new();
        for application in self.applications.all().iter().filter(|_| self.runtime.replicas.may_be_several()) {
            let urls = application.spec.sources().iter().map(|source| &source.repo_url);
            if urls
                .filter(|url| addresses.iter().any(|it| it.is_at(&Address::of(url))))
                .any(|url| told.insert(url.clone()))
            {
                let message = "the Application's repository received a push";
                self.runtime.bus.publish(Event::of_application(
                    "application.pushed",
                    &application.reference(),
                    "",
                    message,
                ));
            }
        }
        self.renderer.remotes.pushed(addresses).max(told.len())
    }

    pub(crate) async fn follow_pushes(&self) {
        let on_lease_change = |event: Option<Event>| async move {
            let Some(application) = event.and_then(|it| self.applications.named(&it.application?.into())) else {
                return;
            };
            self.renderer
                .remotes
                .pushed(&Vec::from_iter(application.spec.sources().iter().map(|it| Address::of(&it.repo_url))));
        };
        self.runtime.bus.listen("reconciler", "application.pushed.>", on_lease_change).await;
    }
}
