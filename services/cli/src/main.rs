//! The `unmoor` binary. It contains the services, the commands that call their API, and the demo.

mod agent;
mod app;
mod appset;
mod attention;
mod audit;
mod cluster;
mod commands;
mod demo;
mod events;
mod exit;
mod flags;
mod health;
mod hub;
mod import;
mod leftovers;
mod listen;
mod login;
mod output;
mod plan;
mod project;
mod render;
mod secrets;
mod serve;
mod ui;
mod undo;
mod validate;
mod wait;
mod web;
mod why;
mod workdir;

use std::process::ExitCode;

use commands::Command;
use exit::CheckExit;

/// After a burst of work, such as a start, glibc's allocator keeps the memory. jemalloc gives it back within seconds.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// The demo and the tests use an unoptimized build, which needs more stack than Tokio's default of 2 MiB.
const STACK_BYTES: usize = 4 << 20;

fn main() -> ExitCode {
    unmoor_http::install_tls_provider();
    match tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build() {
        Ok(runtime) => runtime.block_on(run()),
        Err(error) => {
            eprintln!("error: cannot start the async runtime: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> ExitCode {
    let result = match commands::parse() {
        Command::Run(args) => serve::all(args).await,
        Command::Serve(args) => serve::one(args).await,
        Command::Agent(args) => agent::run(args).await,
        Command::Demo(args) => demo::run(args).await,
        Command::Secrets(args) => secrets::print(args),
        Command::Import(args) => import::run(args).await,
        Command::Ui(args) => ui::run(args).await,
        Command::Web(args) => web::run(args).await,
        Command::Login(args) => login::log_in(args).await,
        Command::Logout(server) => login::log_out(server).await,
        Command::Crds => hub::print_crds(),
        Command::ReleaseAll(args) => hub::release_all(args).await,
        Command::Cluster(args) => cluster::run(args).await,
        Command::App(args) => app::run(args).await,
        Command::Appset(args) => appset::run(args).await,
        Command::Project(args) => project::run(args).await,
        Command::Attention(args) => attention::run(args).await,
        Command::Audit(args) => audit::run(args).await,
        Command::Plan(args) => exit::of_check(plan::run(args).await),
        Command::Validate(args) => exit::of_check(validate::run(&args)),
        Command::Render(args) => render::run(args).await,
        Command::Bin(args) => undo::bin(args).await,
        Command::Undo(args) => undo::undo(args).await,
        Command::Leftovers(args) => leftovers::run(args).await,
        Command::Events(args) => events::run(args).await,
        Command::Completions { shell } => commands::print_completions(shell),
        Command::Health(args) => health::run(&args),
        Command::EvaluateJsonnet => unmoor_render::evaluate_jsonnet(),
        Command::Why(args) => why::run(args).await,
    };
    let Some(error) = result.err().filter(|error| !output::is_closed_pipe(error)) else { return ExitCode::SUCCESS };
    if !matches!(error.downcast_ref(), Some(CheckExit::Found)) {
        eprintln!("error: {}", output::printable(&format!("{error:#}")));
    }
    ExitCode::from(if matches!(error.downcast_ref(), Some(CheckExit::Failed(_))) { 2 } else { 1 })
}
