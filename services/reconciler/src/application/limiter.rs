//! Limits how many reconciles run at once, because each keeps its rendered manifests in memory.
//!
//! A cluster has [`OWN_TURNS`] that no other cluster can take, and may borrow up to [`BORROWED_TURNS`] more from a pool. So
//! one cluster gets enough turns to hide its latency, and a restart does not begin 24 reconciles on each of 1,000 clusters.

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

const OWN_TURNS: usize = 2;
const BORROWED_TURNS: usize = 22;
const POOLED_TURNS: usize = 512;
/// How long a reconcile may keep a borrowed turn. After that it continues without one, so that a slow repository or
/// cluster does not block other reconciles.
const LOAN: Duration = Duration::from_secs(2);

pub struct ClusterLimiter {
    clusters: Mutex<HashMap<String, Weak<Turns>>>,
    pool: Arc<Semaphore>,
}

/// The turns of one cluster. They exist only while a reconcile holds this value.
pub struct Turns {
    lines: PriorityLines,
    own: Arc<Semaphore>,
    borrowed: Arc<Semaphore>,
    pool: Arc<Semaphore>,
}

/// The default stands for no turn, as after a reconcile has stopped waiting for one.
#[derive(Default)]
pub struct Turn {
    _own: Option<OwnedSemaphorePermit>,
    borrowed: Vec<OwnedSemaphorePermit>,
}

impl Default for ClusterLimiter {
    fn default() -> Self {
        Self { clusters: Mutex::default(), pool: Arc::new(Semaphore::new(POOLED_TURNS)) }
    }
}

impl ClusterLimiter {
    pub fn turns_of(&self, cluster: &str) -> Arc<Turns> {
        let mut all = self.clusters.lock();
        all.get(cluster).and_then(Weak::upgrade).unwrap_or_else(|| {
            let [own, borrowed] = [OWN_TURNS, BORROWED_TURNS].map(|count| Arc::new(Semaphore::new(count)));
            let turns = Arc::new(Turns { lines: PriorityLines::default(), own, borrowed, pool: self.pool.clone() });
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
        let borrow = async {
            let mut permits = Vec::from_iter(self.borrowed.clone().acquire_owned().await);
            // The syncs on other clusters must not delay a teardown or a repair.
            if priority < Priority::Deletion {
                permits.extend(self.pool.clone().acquire_owned().await);
            }
            permits
        };
        tokio::select! {
            biased;
            own = self.own.clone().acquire_owned() => Turn { _own: own.ok(), borrowed: Vec::new() },
            borrowed = borrow => Turn { _own: None, borrowed },
        }
    }
}

impl Turn {
    /// Runs `work`, and gives the turn back when the work ends or the loan does.
    pub async fn spend_on<F: Future + Unpin>(mut self, mut work: F) -> F::Output {
        if let Ok(done) = timeout(LOAN, &mut work).await {
            return done;
        }
        self.borrowed.clear();
        work.await
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    const TURNS: usize = OWN_TURNS + BORROWED_TURNS;

    /// Starts slow reconciles in this order, and returns when each of them got its turn.
    async fn beginnings(arrivals: impl Iterator<Item = (&str, Priority)>) -> Vec<Duration> {
        let (limiter, start) = (ClusterLimiter::default(), Instant::now());
        let reconcile = async |(cluster, priority)| {
            let turns = limiter.turns_of(cluster);
            let work = async { (start.elapsed(), sleep(Duration::from_hours(1)).await).0 };
            turns.take(priority).await.spend_on(Box::pin(work)).await
        };
        tokio::task::coop::unconstrained(futures::future::join_all(arrivals.map(reconcile))).await
    }

    #[tokio::test(start_paused = true)]
    async fn slow_reconciles_hold_up_their_own_cluster_for_one_turn_and_no_other_at_all() {
        let clusters = ["a"; TURNS].into_iter().chain(["a", "b"]);
        let began = beginnings(clusters.map(|cluster| (cluster, Priority::Changed))).await;
        assert_eq!(began[TURNS - 1..], [Duration::ZERO, LOAN, Duration::ZERO]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_repair_gets_one_of_the_next_turns_however_long_the_backlog_is() {
        let priorities = [Priority::Changed; 4 * TURNS].into_iter().chain([Priority::Immediate]);
        let began = beginnings(priorities.map(|priority| ("a", priority))).await;
        assert_eq!(began[4 * TURNS - 1..], [4 * LOAN, LOAN]);
    }

    #[tokio::test(start_paused = true)]
    async fn many_busy_clusters_share_the_pool_and_leave_another_its_own_turns_and_its_repairs() {
        const BUSY: usize = 50;
        let names = Vec::from_iter((0..BUSY).map(|number| number.to_string()));
        let backlog = names.iter().flat_map(|name| [(name.as_str(), Priority::Changed); TURNS]);
        let other = [Priority::Changed, Priority::Changed, Priority::Immediate].map(|priority| ("other", priority));
        let began = beginnings(backlog.chain(other)).await;

        let (of_backlog, of_other) = began.split_at(BUSY * TURNS);
        assert_eq!(of_backlog.iter().filter(|at| at.is_zero()).count(), BUSY * OWN_TURNS + POOLED_TURNS);
        assert_eq!(of_other, [Duration::ZERO; 3]);
    }
}
