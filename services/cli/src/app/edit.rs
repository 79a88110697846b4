//! The `unmoor app` commands `create`, `set` and `refresh`. The flags have the names that Argo CD's CLI uses.

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use unmoor_proto::v1::{Application, CreateApplicationRequest, RefreshApplicationRequest, UpdateApplicationRequest};

use super::{Session, WaitFlags, key};
use crate::{
    flags::key_and_value,
    output::{say, short},
};

#[derive(Subcommand)]
pub enum Command {
    /// Create an Application
    #[command(after_help = "Example:\n  unmoor app create shop --repo https://example.com/shop.git --path deploy \
        --dest-name edge --dest-namespace shop --sync-policy automated")]
    Create {
        /// The name of the Application
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change some settings of an Application
    #[command(after_help = "Example:\n  unmoor app set shop --revision v1.2.0 --helm-set replicas=3")]
    Set {
        /// The name of the Application
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Fetch an Application's sources now, and compare the cluster with them
    Refresh {
        /// The name of the Application
        name: String,
        #[command(flatten)]
        waiting: WaitFlags,
    },
}

#[derive(Args)]
pub struct Settings {
    /// The name of the Project [default for a new Application: default]
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// The URL of the Git or chart repository
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// The directory in the Git repository
    #[arg(long, value_name = "DIRECTORY", conflicts_with = "helm_chart")]
    path: Option<String>,
    /// The chart in the chart repository
    #[arg(long, value_name = "NAME")]
    helm_chart: Option<String>,
    /// The branch, tag, commit or chart version to follow
    #[arg(long, value_name = "REF")]
    revision: Option<String>,
    /// The name of the Cluster to deploy to
    #[arg(long, value_name = "NAME", conflicts_with = "dest_server")]
    dest_name: Option<String>,
    /// The URL of the cluster to deploy to
    #[arg(long, value_name = "URL")]
    dest_server: Option<String>,
    /// The namespace for manifests that have none
    #[arg(long, value_name = "NAME")]
    dest_namespace: Option<String>,
    /// Whether each new commit is applied automatically
    #[arg(long, value_name = "POLICY", value_parser = ["automated", "auto", "manual", "none"])]
    sync_policy: Option<String>,
    /// Whether automated sync deletes the objects that were removed from Git
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    auto_prune: Option<bool>,
    /// Whether automated sync repairs drift
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    self_heal: Option<bool>,
    /// A sync option, such as CreateNamespace=true. Can be repeated
    #[arg(long, value_name = "OPTION")]
    sync_option: Vec<String>,
    /// A Helm parameter. Can be repeated
    #[arg(long, short = 'p', value_name = "NAME=VALUE", value_parser = key_and_value, alias = "parameter")]
    helm_set: Vec<(String, String)>,
    /// A Helm values file in the repository. Can be repeated, and replaces the earlier list
    #[arg(long, value_name = "FILE")]
    values: Vec<String>,
    /// A Kustomize image, such as web=example.com/web:1.2. Can be repeated
    #[arg(long, value_name = "IMAGE")]
    kustomize_image: Vec<String>,
    /// A label to put on the Application. Can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    label: Vec<(String, String)>,
}

impl Settings {
    /// Writes the flags that were given as a merge patch of the spec.
    fn patch(&self) -> anyhow::Result<Value> {
        let parameters = self.helm_set.iter().map(|(name, value)| json!({"name": name, "value": value}));
        let fields = [
            ("project", json!(self.project)),
            ("source.repoURL", json!(self.repo)),
            ("source.path", json!(self.path)),
            ("source.chart", json!(self.helm_chart)),
            ("source.targetRevision", json!(self.revision)),
            ("source.helm.parameters", parameters.collect()),
            ("source.helm.valueFiles", json!(self.values)),
            ("source.kustomize.images", json!(self.kustomize_image)),
            ("destination.name", json!(self.dest_name)),
            ("destination.server", json!(self.dest_server)),
            ("destination.namespace", json!(self.dest_namespace)),
            ("syncPolicy.automated.prune", json!(self.auto_prune)),
            ("syncPolicy.automated.selfHeal", json!(self.self_heal)),
            ("syncPolicy.syncOptions", json!(self.sync_option)),
        ];
        let mut patch = json!({});
        for (path, value) in fields.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])) {
            *path.split('.').fold(&mut patch, |parent, name| &mut parent[name]) = value;
        }
        // A destination has either a name or a server, so setting one removes the other.
        for (given, other) in [(&self.dest_name, "server"), (&self.dest_server, "name")] {
            given.iter().for_each(|_| patch["destination"][other] = Value::Null);
        }
        let tunes_automation = self.auto_prune.is_some() || self.self_heal.is_some();
        match self.sync_policy.as_deref() {
            Some("automated" | "auto") => patch["syncPolicy"]["automated"]["enabled"] = Value::Null,
            Some(_) if !tunes_automation => patch["syncPolicy"]["automated"] = Value::Null,
            // These fields would otherwise switch automated sync on, without anyone asking for that.
            _ => ensure!(!tunes_automation, "--auto-prune and --self-heal need --sync-policy automated"),
        }
        Ok(patch)
    }
}

impl Session {
    pub(super) async fn edit(&self, command: Command) -> anyhow::Result<()> {
        let (client, mut service) = (&self.client, self.client.applications());
        match command {
            Command::Create { name, settings } => {
                ensure!(settings.repo.is_some(), "a new Application needs --repo");
                ensure!(
                    settings.dest_name.is_some() || settings.dest_server.is_some(),
                    "a new Application needs --dest-name or --dest-server"
                );
                let patch = settings.patch()?;
                let next = if patch["syncPolicy"]["automated"].is_null() {
                    format!(" To deploy it, run `unmoor app sync {name}`.")
                } else {
                    String::new()
                };
                let request = CreateApplicationRequest {
                    application: self.named(&name),
                    spec_json: patch.to_string(),
                    labels: settings.label.into_iter().collect(),
                };
                let reply = client.call(service.create_application(request)).await?;
                self.output.show(&reply, || say(format!("Application {name} was created.{next}")))
            }
            Command::Set { name, settings } => {
                let patch = settings.patch()?;
                ensure!(
                    patch != json!({}) || !settings.label.is_empty(),
                    "name at least one setting; see `unmoor app set --help`"
                );
                let request = UpdateApplicationRequest {
                    application: self.named(&name),
                    spec_json: patch.to_string(),
                    labels: settings.label.into_iter().collect(),
                };
                let reply = client.call(service.update_application(request)).await?;
                self.output.show(&reply, || say(format!("Application {name} was changed.")))?;
                match reply.application.and_then(|application| application.parent) {
                    None => Ok(()),
                    parent => self.output.tell(format!(
                        "{} manages this Application, and may undo the change. To make it last, make it there.",
                        key(&parent)
                    )),
                }
            }
            Command::Refresh { name, waiting } => {
                let request = RefreshApplicationRequest { application: self.named(&name) };
                let id = client.call(service.refresh_application(request)).await?.refresh_id;
                // The IDs are timestamps, and a later refresh counts too.
                let time = |id: &str| id.parse::<jiff::Timestamp>().ok();
                let is_done = |it: &Application| time(&it.last_refresh_id) >= time(&id) || it.delete_time.is_some();
                let it = self
                    .follow(&name, waiting.deadline(), is_done)
                    .await?
                    .with_context(|| format!("Application {name} is gone"))?;
                self.output.show(&it, || {
                    say(format!(
                        "Application {name} is {} at revision {}.\n{}: {}",
                        it.sync_status,
                        short(&it.revision),
                        it.reason,
                        it.message
                    ))
                })
            }
        }
    }
}
