//! Polls a cluster until a condition holds.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{Instant, sleep};

/// Calls `probe` until it succeeds. After `limit`, fails with a message that names `what` and the probe's last error.
pub async fn until<T>(
    what: &str,
    limit: Duration,
    mut probe: impl AsyncFnMut() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let backoff =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_max_delay(Duration::from_millis(250));
    let (mut pauses, began) = (backoff.with_jitter().without_max_times().build(), Instant::now());
    loop {
        match (probe().await, pauses.next()) {
            (Ok(found), _) => return Ok(found),
            (Err(_), Some(pause)) if began.elapsed() < limit => sleep(pause).await,
            (Err(error), _) => anyhow::bail!("timed out after {} s waiting for {what}: {error:#}", limit.as_secs()),
        }
    }
}
