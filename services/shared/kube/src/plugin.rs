//! Credential plugins, as EKS, GKE and AKS use them. Only the commands that the operator lists are run.

use std::{process::Stdio, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use kube::{Client, Config, client::Body, config::ExecConfig};
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command, sync::Mutex, time::Instant};
use unmoor_model::base::pattern::Pattern;

use crate::{Error, api::connect};

const DEADLINE: Duration = Duration::from_secs(14);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// A credential is renewed this long before it expires, or half way there if that is later.
const MARGIN: SignedDuration = SignedDuration::from_secs(30);
/// Neither a failure nor a refused credential runs the plugin more often than this.
const PAUSE: Duration = Duration::from_secs(2);

/// What a kubeconfig in a Secret may run.
#[derive(Clone, Default)]
pub struct AllowedPlugins {
    /// Each may go on with the arguments that must come first.
    pub commands: Vec<String>,
    /// Patterns for the variables that it may set. One such as `LD_PRELOAD` would run anything.
    pub variables: Vec<String>,
}

impl AllowedPlugins {
    pub(crate) fn check(&self, exec: &ExecConfig) -> Result<(), String> {
        let command = exec.command.as_deref().unwrap_or_default();
        let line: Vec<_> = [command].into_iter().chain(exec.args.iter().flatten().map(String::as_str)).collect();
        if !self.commands.iter().any(|it| !it.is_empty() && line.starts_with(&it.split(' ').collect::<Vec<_>>())) {
            return Err(format!(
                "it sets exec with the command {command:?}, which --exec-plugin does not list with these arguments"
            ));
        }
        let is_allowed = |name: &str| self.variables.iter().any(|it| Pattern::new(it).is_ok_and(|it| it.matches(name)));
        let refused = variables(exec).find(|(name, _)| !is_allowed(name));
        refused.map_or(Ok(()), |(name, _)| {
            Err(format!("its plugin sets the variable {name:?}, which --exec-variable does not list"))
        })
    }
}

fn variables(exec: &ExecConfig) -> impl Iterator<Item = (&String, &String)> {
    exec.env.iter().flatten().filter_map(|it| Some((it.get("name")?, it.get("value")?)))
}

#[derive(Deserialize)]
struct Answer {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

struct Session {
    client: Result<Client, Error>,
    began: Instant,
    /// `None` while it is good until the server refuses it.
    renew_at: Option<Timestamp>,
}

struct Plugin {
    config: Config,
    exec: ExecConfig,
    session: Mutex<Option<Session>>,
}

/// A client that runs the plugin whenever it lacks a valid credential. The library's own would block, and has no deadline.
pub(crate) fn client(config: Config, exec: ExecConfig) -> Client {
    let plugin = Arc::new(Plugin { config, exec, session: Mutex::default() });
    // In a task of its own, so that a caller who gives up does not waste a slow plugin's run.
    let send = move |request| {
        let plugin = plugin.clone();
        async move {
            let client = tokio::spawn(plugin.clone().client()).await.map_err(|error| Error::unanswered(&error))??;
            let response: http::Response<Body> =
                client.send(request).await.map_err(|error| Error::unanswered(&error))?;
            if response.status() == http::StatusCode::UNAUTHORIZED {
                plugin.session.lock().await.take_if(|session| session.began.elapsed() > PAUSE);
            }
            Ok::<_, Error>(response)
        }
    };
    Client::new(tower::service_fn(send), "default")
}

impl Plugin {
    async fn client(self: Arc<Self>) -> Result<Client, Error> {
        let mut session = self.session.lock().await;
        let is_good = |it: &&Session| it.renew_at.is_none_or(|at| Timestamp::now() < at);
        if let Some(session) = session.as_ref().filter(is_good) {
            return session.client.clone();
        }
        let command = self.exec.command.as_deref().unwrap_or_default();
        let ran = tokio::time::timeout(DEADLINE, self.run(command)).await;
        let ran = ran.unwrap_or_else(|_| Err(format!("gave no answer within {} s", DEADLINE.as_secs())));
        let now = Timestamp::now();
        let (client, renew_at) = match ran {
            Ok(credential) => {
                let renew_at = credential.expiration_timestamp.map(|end| {
                    let left = end.duration_since(now);
                    now.checked_add(left - MARGIN.min(left / 2)).unwrap_or(end)
                });
                (self.connect(credential), renew_at)
            }
            Err(why) => (Err(Error::Unanswered(format!("the credential plugin {command} {why}"))), Some(now + PAUSE)),
        };
        session.insert(Session { client, began: Instant::now(), renew_at }).client.clone()
    }

    /// What it prints is never quoted, since that may hold a credential.
    async fn run(&self, program: &str) -> Result<Credential, String> {
        let mut spec = json!({"interactive": false});
        if self.exec.provide_cluster_info {
            spec["cluster"] = json!(self.exec.cluster);
        }
        let info = json!({"apiVersion": self.exec.api_version, "kind": "ExecCredential", "spec": spec});
        let is_ours =
            |name: &std::ffi::OsStr| ["UNMOOR_", "OTEL_"].iter().any(|it| name.to_string_lossy().starts_with(it));
        let mut command = Command::new(program);
        command.args(self.exec.args.iter().flatten()).env_clear();
        command.envs(std::env::vars_os().filter(|(name, _)| !is_ours(name))).envs(variables(&self.exec));
        command.env("KUBERNETES_EXEC_INFO", info.to_string()).kill_on_drop(true);
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let (mut child, mut output) = (child.map_err(|error| format!("cannot be run: {error}"))?, Vec::new());
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await.map_err(|error| error.to_string())?;
        }
        match child.wait().await.map_err(|error| error.to_string())? {
            status if status.success() => serde_json::from_slice(&output)
                .map(|it: Answer| it.status)
                .map_err(|_| "printed no ExecCredential".into()),
            status => Err(format!("has failed with {status}")),
        }
    }

    fn connect(&self, credential: Credential) -> Result<Client, Error> {
        let mut config = self.config.clone();
        config.auth_info.token = credential.token.map(Into::into);
        if let Some((certificate, key)) = credential.client_certificate_data.zip(credential.client_key_data) {
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        connect(config)
    }
}
