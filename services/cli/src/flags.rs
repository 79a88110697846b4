//! The flags that several commands share.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Kubeconfig {
    /// The kubeconfig [default: KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context of that kubeconfig
    #[arg(long)]
    pub context: Option<String>,
}

impl Kubeconfig {
    pub async fn load(&self) -> anyhow::Result<unmoor_kube::Config> {
        Ok(unmoor_kube::kubeconfig::trusted(self.kubeconfig.as_deref(), self.context.as_deref()).await?)
    }
}

/// Which installation on which hub.
#[derive(Args)]
pub struct Installation {
    #[command(flatten)]
    pub hub: Kubeconfig,
    /// The hub's namespace for Clusters, their Secrets, Projects and Inventories
    #[arg(long, value_name = "NAME", default_value = unmoor_model::api::DEFAULT_CONTROL_NAMESPACE, value_parser = dns_name)]
    pub control_namespace: String,
    /// Leave Applications in other namespaces to other installations on this hub
    #[arg(long)]
    pub control_namespace_only: bool,
}

/// The flags of every command that deletes.
#[derive(Args)]
pub struct Caution {
    /// Print the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

impl Caution {
    /// Whether to go on, now that the plan has been printed.
    pub fn allows(&self, question: &str) -> anyhow::Result<bool> {
        if self.dry_run || self.yes {
            return Ok(!self.dry_run);
        }
        eprint!("{question} [y/N] ");
        let mut answer = String::new();
        anyhow::ensure!(
            std::io::stdin().read_line(&mut answer)? > 0,
            "nobody answered, so nothing was changed; pass --yes"
        );
        anyhow::ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was changed");
        Ok(true)
    }
}

pub fn dns_name(text: &str) -> Result<String, String> {
    let rule = || "use lower-case letters, digits, '-' and '.', and begin and end with a letter or digit".to_owned();
    unmoor_model::base::text::is_dns_name(text).then(|| text.to_owned()).ok_or_else(rule)
}
