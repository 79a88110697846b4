//! Serves the web page, and forwards its calls to the gRPC API. The calls use the rights of the user who started
//! `unmoor ui`, so requests from other web sites are refused.

mod bridge;

use std::{net::IpAddr, sync::Arc};

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority};
use tokio::net::TcpListener;
use unmoor_client::Server;

use self::bridge::Bridge;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/api.js", SCRIPT, include_str!("page/api.js")),
    ("/application.js", SCRIPT, include_str!("page/application.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/fleet.js", SCRIPT, include_str!("page/fleet.js")),
    ("/graph.js", SCRIPT, include_str!("page/graph.js")),
    ("/main.js", SCRIPT, include_str!("page/main.js")),
    ("/plans.js", SCRIPT, include_str!("page/plans.js")),
    ("/state.js", SCRIPT, include_str!("page/state.js")),
];
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Serves the page on `listener`, and passes its calls on to `server`.
pub async fn serve(listener: TcpListener, server: Server) -> std::io::Result<()> {
    let bridge = Arc::new(Bridge::new(server));
    let mut router = Router::new().route("/api/{service}/{method}", post(bridge::pass_on)).with_state(bridge);
    for (path, content_type, content) in FILES {
        router = router.route(path, get(async move || ([(header::CONTENT_TYPE, content_type)], content)));
    }
    let own_address = listener.local_addr()?.ip();
    axum::serve(listener, router.layer(middleware::from_fn_with_state(own_address, guard))).await
}

/// Returns whether a request can come from Unmoor's own page. The Host check stops DNS rebinding, in which another site
/// points its name at this machine. The Origin check stops requests from another site's page.
fn is_from_the_page(headers: &HeaderMap, own: IpAddr) -> bool {
    let Some(host) = headers.get(header::HOST).and_then(|it| it.to_str().ok()) else { return false };
    let is_own = |it: &Authority| match it.host().trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) => ip == own || ip.is_loopback() || own.is_unspecified(),
        Err(_) => it.host() == "localhost",
    };
    host.parse().as_ref().is_ok_and(is_own)
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

async fn guard(State(own): State<IpAddr>, request: Request, next: Next) -> Response {
    if !is_from_the_page(request.headers(), own) {
        return (
            StatusCode::FORBIDDEN,
            "Only Unmoor's own page may send requests. Open it at localhost or by IP address.\n",
        )
            .into_response();
    }
    let mut response = next.run(request).await;
    HEADERS
        .iter()
        .for_each(|(name, value)| drop(response.headers_mut().insert(*name, HeaderValue::from_static(value))));
    response
}
