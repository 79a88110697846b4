//! `unmoor ui`.

use std::net::SocketAddr;

use anyhow::Context;
use clap::Args;
use tokio::net::TcpListener;
use unmoor_client::Server;

use crate::output::say;

#[derive(Args)]
pub struct UiArgs {
    /// Where to serve the page. Whoever can reach it acts as you
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7780")]
    listen: SocketAddr,
    #[command(flatten)]
    server: Server,
}

pub async fn run(UiArgs { listen, server }: UiArgs) -> anyhow::Result<()> {
    server.connect().await?;
    let listener =
        TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}; pass another --listen"))?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        eprintln!("warning: whoever can reach {address} acts as you");
    }
    say(format!("The page is at http://{address}/ until Ctrl-C."))?;
    tokio::select! {
        ended = unmoor_web::serve(listener, server) => Ok(ended?),
        signal = unmoor_runtime::interrupted() => Ok(signal?),
    }
}
