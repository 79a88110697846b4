//! Verifies and parses push webhooks from GitHub and GitLab. A webhook only triggers an early fetch, so a forged one
//! cannot change what is deployed.

use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;

use crate::base::url::Address;

/// The size limit for a webhook's body. GitHub never sends a larger one.
pub const MAX_BODY_BYTES: usize = 25 << 20;

fn signed(secret: &str, message: &[u8]) -> Option<Hmac<Sha256>> {
    Some(Hmac::new_from_slice(secret.as_bytes()).ok()?.chain_update(message))
}

/// Whether the sender knows `secret`. Both comparisons run in constant time, so that timing does not reveal the secret.
pub fn is_authentic<'a>(secret: &str, header: impl Fn(&str) -> Option<&'a str>, body: &[u8]) -> bool {
    let github = || {
        signed(secret, body)?
            .verify_slice(&hex::decode(header("x-hub-signature-256")?.strip_prefix("sha256=")?).ok()?)
            .ok()
    };
    let gitlab = || {
        let sent = signed(secret, header("x-gitlab-token")?.as_bytes())?.finalize().into_bytes();
        signed(secret, secret.as_bytes())?.verify(&sent).ok()
    };
    !secret.is_empty() && github().or_else(gitlab).is_some()
}

#[derive(Deserialize)]
struct Push {
    repository: Option<Urls>,
    project: Option<Urls>,
}

#[derive(Deserialize)]
struct Urls {
    html_url: Option<String>,
    clone_url: Option<String>,
    ssh_url: Option<String>,
    web_url: Option<String>,
    git_http_url: Option<String>,
    git_ssh_url: Option<String>,
}

/// Returns the addresses of the repository that was pushed to. The body is JSON, or the URL-encoded form that GitHub
/// sends by default. Returns `None` for any other body.
pub fn pushed_to(body: &[u8]) -> Option<Vec<Address>> {
    let from_form = || {
        let (_, payload) = url::form_urlencoded::parse(body).find(|(name, _)| name == "payload")?;
        serde_json::from_str(&payload).ok()
    };
    let push: Push = serde_json::from_slice(body).ok().or_else(from_form)?;
    let urls = |it: Urls| [it.html_url, it.clone_url, it.ssh_url, it.web_url, it.git_http_url, it.git_ssh_url];
    Some(
        push.repository.into_iter().chain(push.project).flat_map(urls).flatten().map(|url| Address::of(&url)).collect(),
    )
}
