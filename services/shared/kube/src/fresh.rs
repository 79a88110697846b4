//! Lets many concurrent callers share one load, such as an API request, without getting a result that is too old.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

/// A failed load is cached for at most this long.
const FAILURE_AGE: Duration = Duration::from_secs(2);

/// Caches the latest result of a load. Loads run one at a time. Callers that arrive during a load, and need a newer
/// result, share the next load.
pub struct Fresh<T, E> {
    latest: Mutex<Option<(Instant, Result<T, E>)>>,
    pace: Duration,
}

impl<T, E> Default for Fresh<T, E> {
    fn default() -> Self {
        Self::paced(Duration::ZERO)
    }
}

impl<T, E> Fresh<T, E> {
    /// While callers are waiting, loads start at least `pace` apart, so that each load serves more callers.
    pub fn paced(pace: Duration) -> Self {
        Self { latest: Mutex::new(None), pace }
    }
}

impl<T: Clone, E: Clone> Fresh<T, E> {
    /// Returns the result of a load that began at most `max_age` before this call. With a `max_age` of zero, the result
    /// is as fresh as a live read.
    pub async fn get(&self, max_age: Duration, load: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        self.since(Instant::now(), max_age, load).await
    }

    /// Returns the result of a load that began after `moment`. With `None`, the cached result may be of any age.
    pub async fn after(&self, moment: Option<Instant>, load: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let (asked, max_age) =
            moment.map_or((Instant::now(), Duration::from_hours(365 * 24)), |moment| (moment, Duration::ZERO));
        self.since(asked, max_age, load).await
    }

    /// Like [`get`](Self::get), as if the call had been made at `asked`.
    async fn since(&self, asked: Instant, max_age: Duration, load: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let (mut latest, has_waited) = match self.latest.try_lock() {
            Ok(latest) => (latest, false),
            Err(_) => (self.latest.lock().await, true),
        };
        if let Some((began, result)) = latest.as_ref() {
            let max_age = if result.is_ok() { max_age } else { max_age.min(FAILURE_AGE) };
            if *began + max_age > asked {
                return result.clone();
            }
            if has_waited && !self.pace.is_zero() {
                tokio::time::sleep_until(*began + self.pace).await;
            }
        }
        let began = Instant::now();
        let result = load.await;
        *latest = Some((began, result.clone()));
        result
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn those_who_ask_during_a_load_share_the_next_one() {
        let (fresh, loads) = (Fresh::<u32, ()>::default(), AtomicU32::new(0));
        let ask = async |delay, max_age| {
            sleep(Duration::from_secs(delay)).await;
            let load = async {
                sleep(Duration::from_secs(10)).await;
                Ok(loads.fetch_add(1, Ordering::Relaxed))
            };
            fresh.get(Duration::from_secs(max_age), load).await
        };
        assert_eq!(tokio::join!(ask(0, 0), ask(1, 0), ask(2, 0), ask(30, 60)), (Ok(0), Ok(1), Ok(1), Ok(1)));
    }

    #[tokio::test(start_paused = true)]
    async fn one_load_serves_all_who_had_their_reason_to_ask_before_it_began() {
        let (fresh, before) = (Fresh::<u32, ()>::default(), Instant::now());
        sleep(Duration::from_secs(1)).await;
        assert_eq!(fresh.after(Some(before), async { Ok(1) }).await, Ok(1));
        sleep(Duration::from_secs(1)).await;
        assert_eq!(fresh.after(Some(before), async { Ok(2) }).await, Ok(1));
        assert_eq!(fresh.after(None, async { Ok(3) }).await, Ok(1));
        assert_eq!(fresh.after(Some(Instant::now()), async { Ok(4) }).await, Ok(4));
    }
}
