//! `POST /api/webhook`: GitHub's and GitLab's news of a push.

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use unmoor_model::render::source::webhook::{MAX_BODY_BYTES, is_authentic, pushed_to};

use crate::Reconciler;

pub fn route(router: Router, reconciler: Arc<Reconciler>, secret: Option<String>) -> Router {
    let hear = async move |headers: HeaderMap, body: Bytes| {
        let Some(secret) = secret.as_deref().map(str::trim) else {
            return (StatusCode::FORBIDDEN, "webhooks are off; start the reconciler with --webhook-secret\n");
        };
        if !is_authentic(secret, |name| headers.get(name)?.to_str().ok(), &body) {
            return (StatusCode::UNAUTHORIZED, "the signature or token does not match the webhook secret\n");
        }
        match pushed_to(&body).map(|addresses| reconciler.spread_push(&addresses)) {
            None => (StatusCode::BAD_REQUEST, "this is not an event of GitHub's or GitLab's\n"),
            Some(0) => (StatusCode::OK, "no Application follows this repository\n"),
            Some(_) => (StatusCode::OK, "fetching\n"),
        }
    };
    router.route("/api/webhook", post(hear).layer(DefaultBodyLimit::max(MAX_BODY_BYTES)))
}
