//! The flags of the services.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::Context;
use clap::{Args, ValueEnum};
use unmoor_model::{InstallationId, cluster::registration::Provider, deletion::plan::PlatformObject};
use unmoor_render::{CacheOptions, Programs, find_program};

use crate::flags::{Installation, dns_name};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Service {
    Reconciler,
    ClusterRegistry,
    Pruner,
    Watcher,
}

impl Service {
    pub fn name(&self) -> String {
        self.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default()
    }
}

#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    pub on: Installation,
    /// After a restore onto a new hub: the ID in the label unmoor.dev/installation of the objects
    #[arg(long, value_name = "ID", value_parser = installation)]
    pub installation_id: Option<InstallationId>,
    /// How often each repository is asked for new commits
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = period)]
    pub poll_interval: Duration,
    /// Switches on POST /api/webhook, for GitHub and GitLab. Prefer the variable, which `ps` does not show
    #[arg(long, value_name = "SECRET")]
    pub webhook_secret: Option<String>,
    /// How long Helm or Kustomize may take over one source
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = period)]
    pub render_timeout: Duration,
    /// Where copies of repositories are kept, across restarts [default: unmoor-sources-UID in TMPDIR]
    #[arg(long, value_name = "DIRECTORY")]
    pub cache_dir: Option<PathBuf>,
    /// How much those copies may add up to, such as 500Mi or 20Gi
    #[arg(long, value_name = "SIZE", default_value = "10Gi", value_parser = size)]
    pub cache_limit: u64,
    /// The helm program [default: the demo's, or else the one on PATH]
    #[arg(long, value_name = "FILE")]
    pub helm: Option<PathBuf>,
    /// The kustomize program [default: the demo's, or else the one on PATH]
    #[arg(long, value_name = "FILE")]
    pub kustomize: Option<PathBuf>,
    /// Register Cluster API's clusters in these namespaces, or in all with '*'
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',', value_parser = namespace)]
    pub register_cluster_api: Vec<String>,
    /// Register the clusters of Argo CD's Secrets in these namespaces
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',', value_parser = namespace)]
    pub register_argocd: Vec<String>,
    /// In these namespaces, release Argo CD's and Flux's terminating objects once their cluster is deleted
    #[arg(long, value_name = "NAMESPACES", value_delimiter = ',', value_parser = namespace)]
    pub unstick: Vec<String>,
    /// Only say which of them would be released, in the log and as events
    #[arg(long)]
    pub unstick_report_only: bool,
    /// The commands that a Cluster's kubeconfig may run for its credentials, each with the arguments that must come first, as in 'aws eks get-token'
    #[arg(long, value_name = "COMMANDS", value_delimiter = ',')]
    pub exec_plugin: Vec<String>,
    /// Patterns for the variables that it may give them
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',', default_value = "AWS_*,AZURE_*,AAD_*,GOOGLE_*")]
    pub exec_variable: Vec<String>,
    /// How long a leftover is kept once its cluster is not registered
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = humantime::parse_duration)]
    pub leftover_retention: Duration,
    /// More objects that your platform puts into every namespace, and that do not keep one from being deleted, as in 'Secret/pull-*,NetworkPolicy/default-deny'
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    pub platform_objects: Vec<PlatformObject>,
    /// Compare and report, and write to no destination. Statuses, finalizers and Inventories are still written
    #[arg(long)]
    pub read_only: bool,
    /// Serve over TLS, and authenticate every call. It holds ca.crt, tls.crt and tls.key, which may change at any time
    #[arg(long, value_name = "DIRECTORY")]
    pub tls_dir: Option<PathBuf>,
    /// Reach NATS over TLS. It holds ca.crt, and for a client certificate tls.crt and tls.key
    #[arg(long, value_name = "DIRECTORY")]
    pub nats_tls_dir: Option<PathBuf>,
    /// How much to log
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = ["error", "warn", "info", "debug"])]
    pub log_level: String,
    /// The format of the log. JSON lines carry trace IDs
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    pub log_format: String,
}

#[derive(Args)]
pub struct RunArgs {
    /// Where to serve the gRPC API, the probes and the metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7700")]
    pub listen: SocketAddr,
    /// A NATS server with JetStream [default: a private one, whose events last as long as the process]
    #[arg(long, value_name = "URL")]
    pub nats_url: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct ServeArgs {
    pub service: Service,
    /// Where to serve gRPC, the probes and the metrics [default: 127.0.0.1, and 7700 to 7703 in the order of the services above]
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<SocketAddr>,
    /// A NATS server with JetStream
    #[arg(long, value_name = "URL", default_value = "nats://127.0.0.1:4222")]
    pub nats_url: String,
    /// Where other replicas of this service reach this one. With it they hold Leases, and share the clusters
    #[arg(long, value_name = "URL")]
    pub advertise_url: Option<String>,
    /// Where the cluster-registry serves
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7701")]
    pub registry_url: String,
    /// Where the pruner serves
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7702")]
    pub pruner_url: String,
    /// Where the watcher serves
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7703")]
    pub watcher_url: String,
    #[command(flatten)]
    pub common: Common,
}

/// It goes into a label and into selectors.
fn installation(text: &str) -> Result<InstallationId, String> {
    if text.len() > 63 { Err("use at most 63 characters".into()) } else { dns_name(text).map(InstallationId) }
}

/// Empty for all.
fn namespace(text: &str) -> Result<String, String> {
    if text == "*" { Ok(String::new()) } else { dns_name(text) }
}

fn size(text: &str) -> anyhow::Result<u64> {
    let units = [("Ki", 1 << 10), ("Mi", 1 << 20), ("Gi", 1 << 30), ("Ti", 1 << 40)];
    let read = |(unit, bytes): (&str, u64)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(bytes);
    units.into_iter().find_map(read).filter(|bytes| *bytes > 0).context("write a whole number with Ki, Mi, Gi or Ti")
}

fn period(text: &str) -> anyhow::Result<Duration> {
    Some(humantime::parse_duration(text)?).filter(|it| it.as_secs() >= 1).context("use 1s or more")
}

impl Common {
    pub fn reconciler_options(&self) -> unmoor_reconciler::Options {
        // One that is missing is reported by the Applications that need it.
        let find = |given: &Option<PathBuf>, name: &str| {
            given.clone().or(find_program(name)).and_then(|path| std::path::absolute(path).ok()).unwrap_or(name.into())
        };
        let (helm, kustomize) = (find(&self.helm, "helm"), find(&self.kustomize, "kustomize"));
        let programs = Programs { helm, kustomize, timeout: self.render_timeout };
        let unstick =
            unmoor_reconciler::Unstick { namespaces: self.unstick.clone(), reports_only: self.unstick_report_only };
        unmoor_reconciler::Options {
            unstick,
            poll: self.poll_interval,
            programs,
            cache: CacheOptions { directory: self.cache_dir.clone(), max_bytes: self.cache_limit },
            webhook_secret: self.webhook_secret.clone(),
        }
    }

    #[allow(clippy::disallowed_methods, reason = "this is where the pruner gets its rights")]
    pub fn pruner_options(&self) -> unmoor_pruner::Options {
        unmoor_pruner::Options {
            delete_rights: unmoor_kube::DeleteRights::for_the_pruner(),
            retention: self.leftover_retention,
            platform_objects: self.platform_objects.clone(),
        }
    }

    pub fn cluster_sources(&self) -> unmoor_cluster_registry::Sources {
        let all = [(Provider::ClusterApi, &self.register_cluster_api), (Provider::ArgoCd, &self.register_argocd)];
        let each =
            all.into_iter().flat_map(|(provider, namespaces)| namespaces.iter().map(move |it| (provider, it.clone())));
        unmoor_cluster_registry::Sources(each.collect())
    }
}
