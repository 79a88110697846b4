//! Serves `/healthz`, `/readyz` and `/metrics` over HTTP on the gRPC port.

use std::sync::Arc;

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};

use crate::Runtime;

pub(crate) fn routes(runtime: &Arc<Runtime>) -> Router {
    // The process exits when an essential task stops, so any reply proves that it is alive.
    let router = Router::new().route("/healthz", get(async || "ok\n"));
    router.route("/readyz", get(readiness)).route("/metrics", get(metrics)).with_state(runtime.clone())
}

async fn readiness(State(runtime): State<Arc<Runtime>>) -> impl IntoResponse {
    match runtime.unready().as_slice() {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        unready => (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for {}\n", unready.join(", "))),
    }
}

async fn metrics(State(runtime): State<Arc<Runtime>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], runtime.metrics.scrape())
}
