//! Limits how fast reconciles start on one cluster, because each keeps its rendered manifests in memory. Quick
//! reconciles run [`TURNS`] at a time. Slow ones start at a rate of [`TURNS`] in each [`TURN`].

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use unmoor_runtime::{Priority, PriorityLines};

const TURNS: usize = 24;
/// How long a reconcile may keep its turn. After that it continues without one, so that a slow repository or hook does
/// not block other reconciles.
const TURN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct ClusterLimiter(Mutex<HashMap<String, Weak<Turns>>>);

/// The turns of one cluster. They exist only while a reconcile holds this value.
pub struct Turns {
    lines: PriorityLines,
    free: Arc<Semaphore>,
}

/// The default stands for no turn, as after a reconcile has stopped waiting for one.
#[derive(Default)]
pub struct Turn(Option<OwnedSemaphorePermit>);

impl ClusterLimiter {
    pub fn turns_of(&self, cluster: &str) -> Arc<Turns> {
        let mut all = self.0.lock();
        all.get(cluster).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turns = Arc::new(Turns { lines: PriorityLines::default(), free: Arc::new(Semaphore::new(TURNS)) });
            // Cleaning up only before the map would grow keeps the periodic checks from scanning it each time.
            if all.len() == all.capacity() {
                all.retain(|_, turns| turns.strong_count() > 0);
            }
            all.insert(cluster.to_owned(), Arc::downgrade(&turns));
            turns
        })
    }
}

impl Turns {
    pub async fn take(&self, priority: Priority) -> Turn {
        let _head = self.lines.reach_head(priority).await;
        Turn(self.free.clone().acquire_owned().await.ok())
    }
}

impl Turn {
    /// Runs `work`, and gives the turn back when the work ends or has taken too long.
    pub async fn spend_on<F: Future + Unpin>(self, mut work: F) -> F::Output {
        if let Ok(done) = timeout(TURN, &mut work).await {
            return done;
        }
        drop(self.0);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Starts slow reconciles in this order, and returns when each of them got its turn.
    async fn beginnings(arrivals: impl Iterator<Item = (&str, Priority)>) -> Vec<Duration> {
        let (limiter, start) = (ClusterLimiter::default(), Instant::now());
        let reconcile = async |(cluster, priority)| {
            let turns = limiter.turns_of(cluster);
            let work = async { (start.elapsed(), sleep(Duration::from_hours(1)).await).0 };
            turns.take(priority).await.spend_on(Box::pin(work)).await
        };
        futures::future::join_all(arrivals.map(reconcile)).await
    }

    #[tokio::test(start_paused = true)]
    async fn slow_reconciles_hold_up_their_own_cluster_for_one_turn_and_no_other_at_all() {
        let clusters = ["a"; TURNS].into_iter().chain(["a", "b"]);
        let began = beginnings(clusters.map(|cluster| (cluster, Priority::Changed))).await;
        assert_eq!(began[TURNS - 1..], [Duration::ZERO, TURN, Duration::ZERO]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_repair_gets_one_of_the_next_turns_however_long_the_backlog_is() {
        let priorities = [Priority::Changed; 4 * TURNS].into_iter().chain([Priority::Immediate]);
        let began = beginnings(priorities.map(|priority| ("a", priority))).await;
        assert_eq!(began[4 * TURNS - 1..], [4 * TURN, TURN]);
    }
}
