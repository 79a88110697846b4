//! `unmoor why` explains what a deletion is waiting for. It asks Unmoor's API, or reads a cluster directly.

use anyhow::Context;
use clap::Args;
use unmoor_client::Server;
use unmoor_diagnose::Diagnosis;
use unmoor_kube::{Api, Target};
use unmoor_model::{Problem, Reason};
use unmoor_proto::v1::{ExplainRequest, ExplainResponse};

use crate::{
    flags::Kubeconfig,
    output::{Output, say},
};

const APPLICATION_KINDS: [&str; 7] =
    ["app", "apps", "uapp", "application", "applications", "application.unmoor.dev", "applications.unmoor.dev"];

#[derive(Args)]
#[command(
    after_help = "This command changes nothing. For an Application, or with --cluster, it asks Unmoor. For any other \
    object it reads the cluster of your kubeconfig, and Unmoor does not need to be installed.\n\n\
    Examples:\n  unmoor why application/shop\n  unmoor why namespace/shop --cluster edge\n  \
    unmoor why pvc/data -n shop --kubeconfig any-cluster.yaml"
)]
pub struct WhyArgs {
    /// The object, written as for kubectl, such as application/shop or pvc/data
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// The object's namespace [default: the control namespace for an Application, or else the namespace of the
    /// kubeconfig context]
    #[arg(long, short)]
    namespace: Option<String>,
    /// The name of the Cluster that the object is on. Unmoor then reads the object with that Cluster's credentials
    #[arg(long)]
    cluster: Option<String>,
    #[command(flatten)]
    direct: Kubeconfig,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: WhyArgs) -> anyhow::Result<()> {
    let (kind, name) = args.object.split_once('/').context("name the object as KIND/NAME, such as namespace/shop")?;
    let is_application = APPLICATION_KINDS.contains(&kind.to_lowercase().as_str());
    let reply = match (&args.cluster, is_application) {
        (Some(_), _) => args.ask_unmoor(kind, name).await??,
        (None, false) => args.ask_cluster(kind, name).await?,
        // If Unmoor's services are down, the Application can still be read from the hub with the kubeconfig.
        (None, true) => match args.ask_unmoor(kind, name).await? {
            Err(problem) if problem.reason == Reason::ServiceUnavailable => {
                args.ask_cluster("applications.unmoor.dev", name).await.map_err(|error| {
                    anyhow::anyhow!("{problem}\nReading the Application with the kubeconfig also failed: {error}")
                })?
            }
            reply => reply?,
        },
    };
    let place = match reply.cluster.as_str() {
        "" if reply.on_hub => ", run this on the hub".to_owned(),
        "" if args.cluster.is_none() && !is_application => ", run this with the same kubeconfig and context".to_owned(),
        "" => String::new(),
        cluster => format!(", run this on Cluster {cluster}"),
    };
    args.output.show(&reply, || {
        for (depth, link) in reply.chain.iter().enumerate() {
            say(if depth == 0 { link.clone() } else { format!("{}└ {link}", " ".repeat(depth.min(12) - 1)) })?;
        }
        match reply.command.as_str() {
            "" => Ok(()),
            command => say(format!("\nTo finish it{place}:\n  {command}\nConsequences:\n  {}", reply.cost)),
        }
    })
}

impl WhyArgs {
    async fn ask_unmoor(&self, kind: &str, name: &str) -> anyhow::Result<Result<ExplainResponse, Problem>> {
        let (cluster, namespace) =
            (self.cluster.clone().unwrap_or_default(), self.namespace.clone().unwrap_or_default());
        let client = self.server.connect_as(self.direct.kubeconfig.as_deref(), self.direct.context.as_deref()).await?;
        Ok(client
            .call(client.pruner().explain(ExplainRequest {
                cluster,
                kind: kind.to_owned(),
                namespace,
                name: name.to_owned(),
            }))
            .await)
    }

    async fn ask_cluster(&self, kind: &str, name: &str) -> anyhow::Result<ExplainResponse> {
        let config = self.direct.load().await?;
        let usual = match kind {
            "applications.unmoor.dev" => unmoor_model::api::DEFAULT_CONTROL_NAMESPACE.to_owned(),
            _ => config.default_namespace.clone(),
        };
        let target = &Target::new(Api::new(config)?);
        let found = Diagnosis { target }.explain(kind, self.namespace.as_ref().unwrap_or(&usual), name).await?;
        Ok(found.into())
    }
}
