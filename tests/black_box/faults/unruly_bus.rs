//! Stands between the services and a real NATS server, and can drop, repeat and reorder the events it delivers.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use tokio::{
    io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;
use unmoor_sandbox::{Nats, Port};

/// With the flag that is set once an event has been mistreated.
type Dice = Arc<Mutex<Option<(fastrand::Rng, Arc<AtomicBool>)>>>;

pub struct UnrulyBus {
    port: Port,
    dice: Dice,
    _accepting: AbortOnDropHandle<()>,
}

impl UnrulyBus {
    pub async fn before(nats: &Nats) -> Self {
        let (port, dice, server) = (Port::reserve().unwrap(), Dice::default(), nats.url().replace("nats://", ""));
        let (listener, shared) = (TcpListener::bind(port.address()).await.unwrap(), dice.clone());
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, server.clone(), shared.clone()));
            }
        });
        Self { port, dice, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.port.address())
    }

    pub fn misbehave(&self, seed: u64, struck: Arc<AtomicBool>) {
        *self.dice.lock() = Some((fastrand::Rng::with_seed(seed), struck));
    }
}

async fn relay(mut client: TcpStream, server: String, dice: Dice) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (from_server, mut to_server)) = (client.split(), server.split());
    let deliver = async {
        let (mut from_server, mut delayed) = (BufReader::new(from_server), Vec::new());
        loop {
            let mut line = String::new();
            if from_server.read_line(&mut line).await? == 0 {
                return Ok(());
            }
            // A message's line ends with the size of what follows it.
            let is_message = line.starts_with("MSG ") || line.starts_with("HMSG ");
            let size =
                if is_message { line.split_whitespace().last().unwrap().parse::<usize>().unwrap() + 2 } else { 0 };
            let mut frame = [line.as_bytes(), &vec![0; size]].concat();
            from_server.read_exact(&mut frame[line.len()..]).await?;
            let roll = dice.lock().as_mut().filter(|_| line.contains("MSG unmoor.v1.")).map(|(dice, struck)| {
                struck.store(true, Ordering::SeqCst);
                dice.u8(0..3)
            });
            match roll {
                None => to_client.write_all(&frame).await?,
                Some(0) => {}
                Some(1) => delayed.extend(frame),
                Some(_) => to_client.write_all(&[frame.clone(), std::mem::take(&mut delayed), frame].concat()).await?,
            }
        }
    };
    tokio::select! {
        ended = deliver => ended,
        ended = io::copy(&mut from_client, &mut to_server) => ended.map(drop),
    }
}
