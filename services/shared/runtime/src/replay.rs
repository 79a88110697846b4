//! Reads stored events back from JetStream. Each reader has its own consumer, so a slow reader delays no other.

use std::time::SystemTime;

use async_nats::jetstream::{
    self,
    consumer::{DeliverPolicy, pull::OrderedConfig},
};
use futures::{StreamExt, stream::BoxStream};
use prost::Message;
use unmoor_model::{Problem, Reason};
use unmoor_proto::{SUBJECT_PREFIX, v1::Event};

use crate::{Bus, bus::STREAM};

fn unavailable(error: impl std::fmt::Display) -> Problem {
    Reason::ServiceUnavailable.because(format!("cannot read the NATS stream {STREAM}: {error}"))
}

fn is_filter(filter: &str) -> bool {
    let is_name =
        |token: &str| !token.is_empty() && token.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let fixed = filter.strip_suffix(".>").unwrap_or(filter);
    filter == ">" || (filter.len() <= 1024 && fixed.split('.').all(|token| token == "*" || is_name(token)))
}

impl Bus {
    /// Streams the stored events that match `filter`, from `start` or else from the oldest. With `follow`, the stream
    /// continues with new events.
    pub async fn replay(
        &self,
        filter: &str,
        start: Option<SystemTime>,
        follow: bool,
    ) -> Result<BoxStream<'static, Result<Event, Problem>>, Problem> {
        let filter = if filter.is_empty() { ">" } else { filter };
        if !is_filter(filter) {
            return Err(Reason::InvalidRequest.because(format!("{filter:?} is not a subject filter such as cluster.>")));
        }
        let config = OrderedConfig {
            filter_subject: format!("{SUBJECT_PREFIX}{filter}"),
            deliver_policy: start
                .map_or(DeliverPolicy::All, |start| DeliverPolicy::ByStartTime { start_time: start.into() }),
            ..Default::default()
        };
        let stream = jetstream::new(self.client.clone()).get_stream(STREAM).await.map_err(unavailable)?;
        let consumer = stream.create_consumer(config).await.map_err(unavailable)?;
        let count = if follow { usize::MAX } else { consumer.cached_info().num_pending as usize };
        let messages = consumer.messages().await.map_err(unavailable)?.take(count);
        let decode = async |message: Result<jetstream::Message, _>| match message {
            Ok(message) => Event::decode(message.payload.clone()).ok().map(Ok),
            Err(error) => Some(Err(unavailable(error))),
        };
        Ok(messages.filter_map(decode).boxed())
    }
}
