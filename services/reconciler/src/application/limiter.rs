//! Limits how fast reconciles start on one cluster, because each keeps its rendered manifests in memory. Quick
//! reconciles run [`TURNS`] at a time. Slow ones start at a rate of [`TURNS`] in each [`TURN`].

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};

const TURNS: usize = 24;
/// How long a reconcile may keep its turn. After that it continues without one, so that a slow repository or hook does
/// not block other reconciles.
const TURN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct ClusterLimiter(Mutex<HashMap<String, Weak<Semaphore>>>);

impl ClusterLimiter {
    /// Starts `work` when a turn on this cluster is free, or after waiting for `waiting`, whichever comes first.
    pub async fn take<F: Future>(&self, cluster: &str, waiting: Duration, work: impl FnOnce() -> F) -> F::Output {
        let turns = {
            let mut all = self.0.lock();
            all.get(cluster).and_then(Weak::upgrade).unwrap_or_else(|| {
                let turns = Arc::new(Semaphore::new(TURNS));
                all.retain(|_, it| it.strong_count() > 0);
                all.insert(cluster.to_owned(), Arc::downgrade(&turns));
                turns
            })
        };
        let turn = timeout(waiting, turns.acquire()).await;
        // The future is created only now, so that a waiting reconcile uses almost no memory.
        let mut work = Box::pin(work());
        if let Ok(done) = timeout(TURN, &mut work).await {
            return done;
        }
        drop(turn);
        work.await
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn slow_reconciles_hold_up_their_own_cluster_for_one_turn_and_no_other_at_all() {
        let (turns, start) = (ClusterLimiter::default(), Instant::now());
        let reconcile = async |cluster| {
            let work = async || (start.elapsed(), sleep(Duration::from_hours(1)).await).0;
            turns.take(cluster, Duration::from_mins(1), work).await
        };
        let began = futures::future::join_all(["a"; TURNS].into_iter().chain(["a", "b"]).map(reconcile)).await;
        assert_eq!(began[TURNS - 1..], [Duration::ZERO, TURN, Duration::ZERO]);
    }
}
