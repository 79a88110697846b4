//! `unmoor app`.

mod change;
mod show;
mod tree;

use std::time::Duration;

use clap::{Args, Subcommand};
use unmoor_client::{Client, Server};
use unmoor_model::ObjectKey;
use unmoor_proto::v1::{Application, ApplicationRef, GetApplicationRequest, GetApplicationResponse};

use crate::{flags::Caution, output::Output};

pub use show::DiffExit;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  unmoor app list -A -l team=shop\n  unmoor app tree shop\n  unmoor app diff shop\n  \
    unmoor app sync shop --prune --wait\n  unmoor app owner pod/web-5d9c-x2k -n shop --cluster edge\n  unmoor app delete shop --dry-run"
)]
pub struct AppArgs {
    #[command(subcommand)]
    command: Command,
    /// The Application's namespace [default: the control namespace]
    #[arg(long, short, global = true)]
    namespace: Option<String>,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    /// List Applications
    List {
        /// In every namespace
        #[arg(long, short = 'A')]
        all_namespaces: bool,
        /// Only those with these labels, such as team=shop,env!=dev
        #[arg(long, short = 'l')]
        selector: Option<String>,
    },
    /// Show an Application and its objects
    Get { name: String },
    /// Show everything that runs under an Application, with its health
    #[command(after_help = "Examples:\n  unmoor app tree shop\n  unmoor app tree shop -o json")]
    Tree { name: String },
    /// Say which Application an object belongs to, through its owners. -n is the object's namespace
    #[command(after_help = "Example:\n  unmoor app owner pod/web-0 -n shop --cluster edge")]
    Owner {
        #[arg(value_name = "KIND/NAME")]
        object: String,
        /// The Cluster that it is on
        #[arg(long)]
        cluster: String,
    },
    /// Print how the cluster differs from Git. Exits with 0 if it does not, 1 if it does, and 2 on an error
    Diff { name: String },
    /// Fetch the source, apply it now, and wait for the result
    #[command(after_help = "Examples:\n  unmoor app sync shop --wait\n  unmoor app sync shop --prune --dry-run\n  \
        unmoor app sync shop --resource deployment/web")]
    Sync {
        name: String,
        /// Only this object, and no hooks; can be repeated. KIND.GROUP/NAMESPACE/NAME says it in full
        #[arg(long, value_name = "KIND/NAME")]
        resource: Vec<String>,
        #[command(flatten)]
        options: SyncOptions,
    },
    /// List the syncs that an Application can be rolled back to
    History { name: String },
    /// Sync the sources and revision of an earlier sync. Automation must be off
    #[command(after_help = "Examples:\n  unmoor app rollback shop\n  unmoor app rollback shop 7 --prune --dry-run")]
    Rollback {
        name: String,
        /// From `unmoor app history` [default: the sync before the last]
        number: Option<u32>,
        #[command(flatten)]
        options: SyncOptions,
    },
    /// Delete an Application, and its objects with it
    #[command(
        after_help = "Examples:\n  unmoor app delete shop --dry-run\n  unmoor app delete shop --orphan --yes --wait"
    )]
    Delete {
        name: String,
        /// Keep its objects, and only take Unmoor's marks off them
        #[arg(long)]
        orphan: bool,
        /// Wait until it is gone
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        caution: Caution,
        #[command(flatten)]
        patience: Patience,
    },
    /// Let a prune that waits delete exactly the objects that it lists
    Approve {
        name: String,
        #[command(flatten)]
        caution: Caution,
    },
}

#[derive(Args)]
struct SyncOptions {
    /// Also delete the objects that have left Git
    #[arg(long)]
    prune: bool,
    /// Also wait until it is Healthy
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    caution: Caution,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Args)]
struct Patience {
    /// How long to wait. The work goes on afterwards
    #[arg(long, value_name = "DURATION", default_value = "16m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

struct Session {
    client: Client,
    output: Output,
    namespace: String,
}

pub async fn run(AppArgs { command, namespace, server, output }: AppArgs) -> anyhow::Result<()> {
    let client = server.connect().await.map_err(|error| {
        if matches!(command, Command::Diff { .. }) { DiffExit::Failed(error).into() } else { error }
    })?;
    let session = Session { client, output, namespace: namespace.unwrap_or_default() };
    match command {
        Command::List { all_namespaces, selector } => session.list(all_namespaces, selector.unwrap_or_default()).await,
        Command::Tree { name } => session.tree(&name).await,
        Command::Owner { object, cluster } => session.owner(&object, cluster).await,
        Command::Diff { name } => match session.diff(&name).await.map_err(DiffExit::Failed)? {
            true => Err(DiffExit::Differs.into()),
            false => Ok(()),
        },
        Command::Get { name } => session.show(&name).await,
        Command::Sync { name, resource, options } => session.sync(&name, resource, None, &options).await,
        Command::History { name } => session.history(&name).await,
        Command::Rollback { name, number, options } => session.roll_back(&name, number, &options).await,
        Command::Delete { name, orphan, wait, caution, patience } => {
            session.delete(&name, orphan, &caution, wait.then_some(&patience)).await
        }
        Command::Approve { name, caution } => session.approve(&name, &caution).await,
    }
}

fn state(application: &Application) -> String {
    if application.delete_time.is_some() { "Terminating".to_owned() } else { application.sync_status.clone() }
}

/// Commits are cut short, and a chart's version stays whole.
fn short(revision: &str) -> String {
    let cut = |it: &str| it.chars().take(if it.len() >= 40 && !it.contains('.') { 7 } else { usize::MAX }).collect();
    revision.split(',').map(cut).collect::<Vec<String>>().join(",")
}

fn key(object: &Option<unmoor_proto::v1::ObjectKey>) -> String {
    ObjectKey::from(object.clone().unwrap_or_default()).to_string()
}

impl Session {
    fn named(&self, name: &str) -> Option<ApplicationRef> {
        Some(ApplicationRef { namespace: self.namespace.clone(), name: name.to_owned() })
    }

    async fn get(&self, name: &str) -> Result<GetApplicationResponse, unmoor_model::Problem> {
        self.client
            .call(self.client.applications().get_application(GetApplicationRequest { application: self.named(name) }))
            .await
    }
}
