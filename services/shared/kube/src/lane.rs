//! Limits how many requests a client sends at once, and keeps some more places for urgent work.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::{AcquireError, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

/// The places that only urgent requests may take.
const RESERVED: usize = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

tokio::task_local! {
    static URGENT: ();
}

/// Runs `work`, whose requests then do not queue behind those of other work. A repair would otherwise wait for every
/// Application that an ApplicationSet is creating.
pub async fn urgently<F: Future>(work: F) -> F::Output {
    URGENT.scope((), work).await
}

pub(crate) struct Lane {
    width: usize,
    places: Semaphore,
    reserved: Semaphore,
    /// After a 429 reply, new requests wait until this time.
    quiet_until: Mutex<Instant>,
}

impl Lane {
    pub fn new(width: usize) -> Self {
        let (places, reserved) = (Semaphore::new(width), Semaphore::new(RESERVED));
        Self { width, places, reserved, quiet_until: Mutex::new(Instant::now()) }
    }

    /// Waits for a place. The places are given out in the order of arrival.
    pub async fn enter(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        let is_urgent = URGENT.try_get().is_ok();
        tokio::select! {
            biased;
            place = self.places.acquire() => place,
            place = self.reserved.acquire(), if is_urgent => place,
        }
    }

    /// Whether more than half of the places are in use.
    pub fn is_crowded(&self) -> bool {
        self.places.available_permits() < self.width / 2
    }

    /// Holds back all requests, for as long as the server has asked but within a limit.
    pub fn pause_for(&self, retry_after: Duration) {
        *self.quiet_until.lock() = Instant::now() + retry_after.min(LONGEST_PAUSE);
    }

    pub async fn until_unpaused(&self) {
        let quiet_until = *self.quiet_until.lock();
        if quiet_until > Instant::now() {
            sleep_until(quiet_until).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_urgent_requests_enter_a_full_lane_and_only_a_few() {
        let lane = Lane::new(1);
        let _taken = lane.enter().await;
        let urgent = Vec::from_iter((0..2 * RESERVED).filter_map(|_| urgently(lane.enter()).now_or_never()));
        assert_eq!(urgent.len(), RESERVED);
        drop(urgent);
        assert!(lane.enter().now_or_never().is_none());
    }
}
