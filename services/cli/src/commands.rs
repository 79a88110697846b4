//! The commands, and how the command line is read.

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::{app, appset, cluster, demo, events, hub, import, leftovers, secrets, serve, ui, why};

/// A GitOps controller for fleets: deletion finishes, only ours is deleted, and nothing is forgotten.
#[derive(Parser)]
#[command(name = "unmoor", version)]
#[command(
    after_help = "To begin:\n  unmoor demo --keep\n  unmoor run --kubeconfig hub.yaml\n  unmoor cluster add edge --cluster-kubeconfig edge.yaml"
)]
pub enum Command {
    /// Run all four services in one process, and install what they need on the hub
    Run(serve::RunArgs),
    /// Run one service
    Serve(serve::ServeArgs),
    /// Start a local hub and two clusters, and show the promises on them
    Demo(demo::DemoArgs),
    /// Serve a web page for the fleet
    Ui(ui::UiArgs),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print new certificates and a NATS password as Secrets, for an installation without Helm
    Secrets(secrets::SecretsArgs),
    /// Register, list, remove and rebind clusters
    Cluster(cluster::ClusterArgs),
    /// Look at, sync and delete Applications
    App(app::AppArgs),
    /// Look at ApplicationSets, try out changes to them, and approve their deletions
    Appset(appset::AppSetArgs),
    /// List what deleted Applications have left behind, and sweep or forget it
    Leftovers(leftovers::LeftoversArgs),
    /// Print the events of the bus
    Events(events::EventsArgs),
    /// Say what a deletion waits for, and what would finish it
    Why(why::WhyArgs),
    /// Turn Argo CD's objects into Unmoor's, or take its Applications over
    Import(import::ImportArgs),
    /// For uninstalling: take Unmoor's finalizers off, and delete nothing
    ReleaseAll(hub::ReleaseAllArgs),
    /// Print the script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(unmoor completions bash)")]
    Completions { shell: clap_complete::Shell },
}

pub fn parse() -> Command {
    Command::from_arg_matches(&with_variables(Command::command()).get_matches()).unwrap_or_else(|error| error.exit())
}

pub fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "unmoor", &mut script);
    Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
}

/// Gives `--some-flag` the variable `UNMOOR_SOME_FLAG`. Help never shows its value, which may be a credential.
fn with_variables(command: clap::Command) -> clap::Command {
    command.mut_subcommands(with_variables).mut_args(|arg| match arg.get_long() {
        Some(long) => {
            let name = format!("UNMOOR_{}", long.to_uppercase().replace('-', "_"));
            let is_switch = matches!(arg.get_action(), clap::ArgAction::SetTrue);
            let arg = if is_switch { arg.value_parser(clap::builder::BoolishValueParser::new()) } else { arg };
            arg.env(name).hide_env_values(true)
        }
        None => arg,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_consistent() {
        with_variables(Command::command()).debug_assert();
    }

    #[test]
    fn every_command_in_the_manual_parses() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let pages = walkdir::WalkDir::new(root.join("docs")).into_iter().map(|file| file.unwrap().into_path());
        // The reference of the commands is made from their own help, and its usage lines hold placeholders.
        let pages = pages.filter(|page| !page.ends_with("reference/cli.md")).chain([root.join("README.md")]);
        let text = String::from_iter(
            pages
                .filter(|it| it.extension().is_some_and(|it| it == "md"))
                .map(|it| std::fs::read_to_string(it).unwrap()),
        );
        let lines = text.lines().filter(|line| line.starts_with("unmoor ")).map(|line| (line, true));
        let quoted =
            text.split('`').filter(|it| it.starts_with("unmoor ") && !it.contains("COMMAND") && !it.contains("SHELL"));
        let commands: Vec<_> = lines.chain(quoted.map(|it| (it, false))).collect();
        assert!(commands.len() > 40);
        for (line, is_whole) in commands {
            let words = line.split(['#', '|', '>', '&']).next().unwrap().split_whitespace();
            let Err(error) = Command::command().try_get_matches_from(words) else { continue };
            use clap::error::ErrorKind::*;
            let is_cut_short = matches!(
                error.kind(),
                MissingRequiredArgument | MissingSubcommand | DisplayHelpOnMissingArgumentOrSubcommand
            );
            assert!(is_cut_short && !is_whole, "{line}: {error}");
        }
    }
}
