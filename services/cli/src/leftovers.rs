//! `unmoor leftovers` lists leftovers, and sweeps or forgets them.

use clap::{Args, Subcommand};
use unmoor_client::{Client, Server};
use unmoor_model::AppRef;
use unmoor_proto::v1::*;

use crate::{
    flags::ConfirmFlags,
    output::{self, Output, age, say, table},
};

#[derive(Args)]
#[command(after_help = "Examples:\n  unmoor leftovers\n  unmoor leftovers sweep shop --dry-run")]
pub struct LeftoversArgs {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    /// Delete a leftover's objects as soon as its cluster is reachable. The usual safety checks apply
    Sweep(Chosen),
    /// Stop tracking a leftover, and leave its objects running
    Forget(Chosen),
}

#[derive(Args)]
struct Chosen {
    /// The name of the leftover. You can use the Application's name if it has only one leftover
    name: String,
    #[command(flatten)]
    confirm: ConfirmFlags,
}

pub async fn run(LeftoversArgs { command, server, output }: LeftoversArgs) -> anyhow::Result<()> {
    let client = server.connect().await?;
    match command {
        None => list(&client, &output).await,
        Some(Command::Sweep(Chosen { name, confirm })) => {
            let plan =
                client.call(client.applications().sweep_leftover(SweepLeftoverRequest { name, dry_run: true })).await?;
            output.show(&plan, || plan.preview.iter().try_for_each(output::plan))?;
            if confirm.allows(&format!("Delete the objects of the leftover {}, as shown above?", plan.name))? {
                client
                    .call(
                        client.applications().sweep_leftover(SweepLeftoverRequest { name: plan.name, dry_run: false }),
                    )
                    .await?;
                output.tell("Unmoor will carry out this plan as soon as the cluster is reachable.")?;
            }
            Ok(())
        }
        Some(Command::Forget(Chosen { name, confirm })) => {
            let plan = client
                .call(client.applications().forget_leftover(ForgetLeftoverRequest { name, dry_run: true }))
                .await?;
            let effect = |removes_marks| match removes_marks {
                true => "The objects keep running, and lose Unmoor's marks (its labels and annotations).",
                false => "Only the record is deleted. The objects keep running, with Unmoor's labels and annotations.",
            };
            output
                .show(&plan, || plan.preview.iter().try_for_each(output::plan).and(say(effect(plan.removes_marks))))?;
            if confirm.allows(&format!("Forget the leftover {}?", plan.name))? {
                let request = ForgetLeftoverRequest { name: plan.name, dry_run: false };
                output.tell(format!(
                    "Unmoor will no longer track the leftover {}.",
                    client.call(client.applications().forget_leftover(request)).await?.name
                ))?;
            }
            Ok(())
        }
    }
}

async fn list(client: &Client, output: &Output) -> anyhow::Result<()> {
    let all = client.all_leftovers(ListLeftoversRequest::default()).await?;
    let row = |it: Leftover| {
        let application = AppRef::from(it.application.unwrap_or_default()).to_string();
        [
            it.name,
            application,
            it.cluster,
            it.state,
            it.object_count.to_string(),
            age(it.unregister_time),
            it.explanation,
        ]
    };
    output.show(&all, || match all.leftovers.as_slice() {
        [] => say("There are no leftovers."),
        leftovers => table(
            ["NAME", "APPLICATION", "CLUSTER", "STATE", "OBJECTS", "UNREGISTERED", "WHY"],
            leftovers.iter().cloned().map(row),
        ),
    })
}
