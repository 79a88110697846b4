//! Publishes and receives events over NATS. Publishing never blocks. A lost event only delays work, because the
//! services also read their state again periodically.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use async_nats::{
    Client, ConnectOptions, HeaderMap, ServerAddr,
    jetstream::{self, context::CreateStreamError},
};
use futures::StreamExt;
use prost::Message;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tracing::Instrument;
use unmoor_proto::{SUBJECT_PREFIX, v1::Event};

use crate::{AuditOptions, audit::AuditWriter, telemetry};

pub(crate) const STREAM: &str = "UNMOOR";
/// How many events may wait to be sent. This is enough for the report of the largest teardown.
const OUTBOX: usize = 16_384;
const STREAM_DEADLINE: Duration = Duration::from_secs(3);
const STREAM_RETRY: Duration = Duration::from_secs(5);
const STORED_FOR: Duration = Duration::from_hours(7 * 24);
const STORED_BYTES: i64 = 256 << 20;

/// A connection to NATS. Clones share the connection.
#[derive(Clone)]
pub struct Bus {
    pub(crate) client: Client,
    outbox: mpsc::Sender<(Event, HeaderMap)>,
    connections: watch::Receiver<()>,
    audit: Option<AuditWriter>,
}

impl Bus {
    /// Returns at once, and keeps trying to connect in the background.
    ///
    /// `tls` is a directory with `ca.crt`, and optionally `tls.crt` and `tls.key`. The files are read again for each
    /// connection. `audit` is `None` for a process that deletes nothing and accepts no change.
    pub async fn connect(
        url: &str,
        tls: Option<&std::path::Path>,
        audit: Option<AuditOptions>,
    ) -> anyhow::Result<Self> {
        let server: ServerAddr =
            url.parse().map_err(|_| anyhow::anyhow!("--nats-url is not a valid NATS URL, such as nats://HOST:4222"))?;
        let (connected, connections) = watch::channel(());
        let address = format!("{}:{}", server.host(), server.port());
        let has_warned = AtomicBool::new(false);
        let on_event = move |event| {
            match event {
                async_nats::Event::Connected => {
                    has_warned.store(false, Ordering::Relaxed);
                    connected.send_replace(());
                }
                async_nats::Event::Draining | async_nats::Event::Closed => {}
                trouble if !has_warned.swap(true, Ordering::Relaxed) => {
                    tracing::warn!(
                        "NATS at {address}: {trouble}; until NATS works again, Unmoor notices changes more slowly"
                    );
                }
                _ => {}
            }
            async {}
        };
        let decoded = |part: &str| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut options = match (server.username().map(decoded), server.password().map(decoded)) {
            (Some(user), Some(password)) => ConnectOptions::with_user_and_password(user, password),
            (Some(token), None) => ConnectOptions::with_token(token),
            _ => ConnectOptions::new(),
        };
        if let Some(directory) = tls {
            options = options.require_tls(true).add_root_certificates(directory.join("ca.crt"));
            if directory.join("tls.crt").exists() {
                options = options.add_client_certificate(directory.join("tls.crt"), directory.join("tls.key"));
            }
        }
        let options = options
            .retry_on_initial_connect()
            .ping_interval(Duration::from_secs(5))
            .reconnect_delay_callback(|attempts| Duration::from_millis(50 * attempts.clamp(1, 20) as u64 - 50))
            .event_callback(on_event);
        let client = options.connect(server).await?;
        let (outbox, unsent) = mpsc::channel(OUTBOX);
        tokio::spawn(send(client.clone(), connections.clone(), unsent));
        let audit = audit.map(|options| AuditWriter::start(&client, connections.clone(), options));
        Ok(Self { client, outbox, connections, audit })
    }

    /// Queues an event for sending, with the current trace context. If the queue is full, the event is dropped.
    pub fn publish(&self, event: Event) {
        if let Some(audit) = self.audit.as_ref().filter(|_| event.is_audited()) {
            audit.record(event.clone());
        }
        let mut headers = HeaderMap::new();
        telemetry::trace_headers().for_each(|(name, value)| headers.insert(name, value));
        if self.outbox.try_send((event, headers)).is_err() {
            tracing::debug!("an event was dropped, because the queue of events for NATS is full");
        }
    }

    /// Calls `handle` for each event whose subject matches `filter`, within the sender's trace. After each new connection
    /// it calls `handle` with `None`, because events may have been missed. Runs until the future is dropped.
    pub async fn listen<F: Future<Output = ()>>(
        &self,
        service: &str,
        filter: &str,
        handle: impl Fn(Option<Event>) -> F,
    ) {
        let Ok(mut messages) = self.client.subscribe(format!("{SUBJECT_PREFIX}{filter}")).await else { return };
        let mut connections = self.connections.clone();
        loop {
            tokio::select! {
                Ok(()) = connections.changed() => handle(None).await,
                Some(message) = messages.next() => {
                    let Ok(event) = Event::decode(message.payload) else { continue };
                    let span = tracing::info_span!(
                        parent: None, "receive", service, subject = %message.subject, otel.kind = "consumer"
                    );
                    let span = telemetry::continued(span, |name| Some(message.headers.as_ref()?.get(name)?.as_str()));
                    async { handle(Some(event)).await }.instrument(span).await;
                }
                else => return,
            }
        }
    }

    /// Waits briefly for the queued events to be sent, and closes this process's part of the audit trail.
    pub async fn flush(&self) {
        let drained = async {
            let _ = self.outbox.reserve_many(OUTBOX).await;
            self.client.flush().await
        };
        let audited = futures::future::OptionFuture::from(self.audit.as_ref().map(AuditWriter::close));
        let _ = tokio::join!(tokio::time::timeout(Duration::from_millis(500), drained), audited);
    }
}

/// Sends the queued events. After each new connection it first creates the JetStream stream if that is missing, because
/// the server may have lost its storage.
async fn send(client: Client, mut connections: watch::Receiver<()>, mut unsent: mpsc::Receiver<(Event, HeaderMap)>) {
    let (mut is_connected, mut retries) = (false, JoinSet::new());
    loop {
        tokio::select! {
            biased;
            Ok(()) = connections.changed() => {
                is_connected = true;
                retries.shutdown().await;
                if let Err(error) = create_stream(&client).await {
                    tracing::warn!("events are not stored for replay: cannot create the NATS stream {STREAM}: {error}");
                    // The services hear events without the stream too, so the retries must not hold the events up.
                    retries.spawn(retry_creating_stream(client.clone()));
                }
            }
            Some((event, headers)) = unsent.recv(), if is_connected => {
                let _ = client.publish_with_headers(event.subject.clone(), headers, event.encode_to_vec().into()).await;
            }
            else => return,
        }
    }
}

async fn create_stream(client: &Client) -> Result<(), CreateStreamError> {
    let mut streams = jetstream::new(client.clone());
    streams.set_timeout(STREAM_DEADLINE);
    let config = jetstream::stream::Config {
        name: STREAM.to_owned(),
        subjects: vec![format!("{SUBJECT_PREFIX}>")],
        max_age: STORED_FOR,
        max_bytes: STORED_BYTES,
        ..Default::default()
    };
    streams.get_or_create_stream(config).await.map(drop)
}

async fn retry_creating_stream(client: Client) {
    loop {
        tokio::time::sleep(STREAM_RETRY).await;
        if create_stream(&client).await.is_ok() {
            return tracing::info!("events are now stored for replay, in the NATS stream {STREAM}");
        }
    }
}
