//! The flags that several commands share.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Kubeconfig {
    /// The kubeconfig file to use [default: KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use [default: the current context]
    #[arg(long)]
    pub context: Option<String>,
}

impl Kubeconfig {
    pub async fn load(&self) -> anyhow::Result<unmoor_kube::Config> {
        Ok(unmoor_kube::kubeconfig::trusted(self.kubeconfig.as_deref(), self.context.as_deref()).await?)
    }
}

/// The flags that select a hub, and one installation of Unmoor on it.
#[derive(Args)]
pub struct Installation {
    #[command(flatten)]
    pub hub: Kubeconfig,
    /// The namespace on the hub that holds Clusters, Projects, Inventories and credentials
    #[arg(
        long,
        value_name = "NAME",
        default_value = unmoor_model::api::DEFAULT_CONTROL_NAMESPACE,
        value_parser = dns_name
    )]
    pub control_namespace: String,
    /// Ignore Applications and ApplicationSets outside the control namespace, so that several installations can share
    /// one hub
    #[arg(long)]
    pub control_namespace_only: bool,
}

/// The flags of every command that deletes.
#[derive(Args)]
pub struct ConfirmFlags {
    /// Print the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    pub yes: bool,
}

impl ConfirmFlags {
    /// Asks for confirmation, unless a flag has decided. Call this after printing the plan.
    /// Returns `false` for a dry run, and an error if the user declines or standard input is closed.
    pub fn allows(&self, question: &str) -> anyhow::Result<bool> {
        if self.dry_run || self.yes {
            return Ok(!self.dry_run);
        }
        eprint!("{question} [y/N] ");
        let mut answer = String::new();
        anyhow::ensure!(
            std::io::stdin().read_line(&mut answer)? > 0,
            "the question was not answered, so nothing was changed. To skip the question, pass --yes."
        );
        anyhow::ensure!(
            ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
            "cancelled, so nothing was changed"
        );
        Ok(true)
    }
}

pub fn dns_name(text: &str) -> Result<String, String> {
    let rule = || "use lower-case letters, digits, '-' and '.', and begin and end with a letter or digit".to_owned();
    unmoor_model::base::text::is_dns_name(text).then(|| text.to_owned()).ok_or_else(rule)
}
