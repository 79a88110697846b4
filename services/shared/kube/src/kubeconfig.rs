//! Loads kubeconfigs. The kubeconfig of the user who runs Unmoor is trusted. A kubeconfig from a Secret is not: it may
//! not read files, and may run only the allowed credential plugins.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::FutureExt;
use kube::{
    Config,
    client::ConfigExt,
    config::{AuthInfo, KubeConfigOptions, Kubeconfig},
};
use tower::{Layer, ServiceExt};
use unmoor_model::{Problem, Reason, base::text::decode};

use crate::{AllowedPlugins, Api};

fn invalid(why: impl std::fmt::Display) -> Problem {
    Reason::InvalidKubeconfig.because(unmoor_model::base::url::without_credentials(&why.to_string()))
}

fn missing() -> Problem {
    invalid("no usable kubeconfig was found; pass --kubeconfig, or set KUBECONFIG")
}

/// Parses a kubeconfig. An error gives only the line, because the parser's own message may quote a credential.
fn parse(bytes: &[u8]) -> Result<Kubeconfig, Problem> {
    let text = decode(bytes).map_err(|line| invalid(format!("line {line} is not UTF-8")))?;
    Kubeconfig::from_yaml(&text).map_err(|_| {
        let line = serde_saphyr::from_str::<Kubeconfig>(&text).err().and_then(|error| error.location());
        invalid(
            line.map_or("the content is not a kubeconfig".into(), |at| format!("line {} cannot be parsed", at.line())),
        )
    })
}

/// Reduces a kubeconfig to one context with its cluster and user. That is `context` if given, else the current context,
/// else the only context.
fn narrow(mut kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Kubeconfig, Problem> {
    let current = kubeconfig.current_context.as_deref().filter(|name| !name.is_empty());
    let name = match (context.or(current), kubeconfig.contexts.as_slice()) {
        (Some(name), _) => name.to_owned(),
        (None, [only]) => only.name.clone(),
        (None, _) => return Err(invalid("the kubeconfig has no current-context")),
    };
    kubeconfig.contexts.retain(|context| context.name == name);
    let chosen = kubeconfig.contexts.first().and_then(|it| it.context.clone());
    let chosen = chosen.ok_or_else(|| invalid(format!("the kubeconfig has no context {name:?}")))?;
    kubeconfig.clusters.retain(|cluster| cluster.name == chosen.cluster);
    kubeconfig.auth_infos.retain(|user| Some(&user.name) == chosen.user.as_ref());
    kubeconfig.current_context = Some(name);
    Ok(kubeconfig)
}

/// Rejects the fields that read a file or run a command. Otherwise anyone who can write the Secret could use the files
/// of Unmoor's Pod. `exec` is checked separately, by [`AllowedPlugins`].
fn refuse_local_access(kubeconfig: &Kubeconfig) -> Result<(), Problem> {
    let clusters = kubeconfig.clusters.iter().filter_map(|it| it.cluster.as_ref());
    let users = kubeconfig.auth_infos.iter().filter_map(|it| it.auth_info.as_ref());
    let mut fields = (clusters.map(|cluster| ("certificate-authority", cluster.certificate_authority.is_some())))
        .chain(users.flat_map(|user| {
            [
                ("auth-provider", user.auth_provider.is_some()),
                ("tokenFile", user.token_file.is_some()),
                ("client-certificate", user.client_certificate.is_some()),
                ("client-key", user.client_key.is_some()),
            ]
        }));
    match fields.find(|(_, is_set)| *is_set) {
        Some((field, _)) => Err(invalid(format!(
            "it sets {field}, but a kubeconfig in a Secret may not run commands or read files; \
             use a token or inline data instead"
        ))),
        None => Ok(()),
    }
}

async fn configure(kubeconfig: Kubeconfig) -> Result<Config, Problem> {
    Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.map_err(invalid)
}

/// Builds a client from a kubeconfig that came from a Secret. Also returns the server's URL.
pub async fn untrusted(bytes: &[u8], service: &str, plugins: &AllowedPlugins) -> Result<(Api, String), Problem> {
    let kubeconfig = narrow(parse(bytes)?, None)?;
    refuse_local_access(&kubeconfig)?;
    let config = configure(kubeconfig).await?;
    config.auth_info.exec.iter().try_for_each(|exec| plugins.check(exec)).map_err(invalid)?;
    let server = unmoor_model::base::url::normal_server(&config.cluster_url.to_string());
    Ok((Api::for_service(config, service).map_err(invalid)?, server))
}

fn read(file: &Path) -> Result<Kubeconfig, Problem> {
    let named = |why: &dyn std::fmt::Display| invalid(format!("cannot use the kubeconfig {}: {why}", file.display()));
    parse(&std::fs::read(file).map_err(|error| named(&error))?).map_err(|problem| named(&problem))?;
    // The library reads the file again, because that also resolves the relative paths in it.
    Kubeconfig::read_from(file).map_err(|error| named(&error))
}

/// Loads the kubeconfig of the user who runs Unmoor: `file` if given, else `KUBECONFIG`, `~/.kube/config` or the Pod's
/// service account.
pub async fn trusted(file: Option<&Path>, context: Option<&str>) -> Result<Config, Problem> {
    match (file, context) {
        (Some(file), _) => configure(narrow(read(file)?, context)?).await,
        (None, Some(_)) => configure(narrow(Kubeconfig::read().map_err(|_| missing())?, context)?).await,
        (None, None) => Config::infer().await.map_err(|_| missing()),
    }
}

/// Returns the `authorization` header that kubectl would send, or `None` if the user has only a certificate.
pub async fn authorization(config: &Config) -> Result<Option<http::HeaderValue>, Problem> {
    let Some(layer) = config.auth_layer().map_err(invalid)? else { return Ok(None) };
    let echo = tower::service_fn(|request: http::Request<kube::client::Body>| {
        let header = request.headers().get(http::header::AUTHORIZATION).cloned();
        std::future::ready(Ok::<_, tower::BoxError>(http::Response::new(header)))
    });
    let echoed = layer.layer(echo).oneshot(http::Request::new(kube::client::Body::empty()));
    let header = echoed.map(|reply| reply.ok().map(http::Response::into_body)).boxed();
    header.await.ok_or_else(|| invalid("cannot get a token for the user in the kubeconfig"))
}

/// Exports one context of a local kubeconfig for storage in a Secret. The files that it names are inlined. If `token`
/// is given, it replaces the user's credentials.
pub fn flatten(file: Option<&Path>, context: Option<&str>, token: Option<&str>) -> Result<Vec<u8>, Problem> {
    let mut kubeconfig = narrow(file.map_or_else(|| Kubeconfig::read().map_err(|_| missing()), read)?, context)?;
    for (user, token) in kubeconfig.auth_infos.iter_mut().zip(token) {
        user.auth_info = Some(AuthInfo { token: Some(token.into()), ..AuthInfo::default() });
    }
    let inline = |path: &mut Option<String>| {
        let read = |path: String| std::fs::read(&path).map_err(|error| invalid(format!("cannot read {path}: {error}")));
        path.take().map(read).transpose()
    };
    let encode = |bytes: Option<Vec<u8>>| bytes.map(|bytes| BASE64_STANDARD.encode(bytes));
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|it| it.cluster.as_mut()) {
        let data = encode(inline(&mut cluster.certificate_authority)?);
        cluster.certificate_authority_data = cluster.certificate_authority_data.take().or(data);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|it| it.auth_info.as_mut()) {
        let (certificate, key) = (encode(inline(&mut user.client_certificate)?), encode(inline(&mut user.client_key)?));
        let token = inline(&mut user.token_file)?.map(|bytes| String::from_utf8_lossy(&bytes).trim().into());
        user.client_certificate_data = user.client_certificate_data.take().or(certificate);
        user.client_key_data = user.client_key_data.take().or(key.map(Into::into));
        user.token = user.token.take().or(token);
    }
    refuse_local_access(&kubeconfig)?;
    serde_json::to_vec_pretty(&kubeconfig).map_err(invalid)
}
