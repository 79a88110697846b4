//! Paces the passes that begin on one cluster, since each holds its render in memory. Quick passes run [`TURNS`] at
//! a time; slow ones begin at that many per [`TURN`].

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::timeout};

const TURNS: usize = 24;
/// A pass that waits for a slow repository or a hook goes on without its turn, and holds up no other.
const TURN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct ClusterLimiter(Mutex<HashMap<String, Weak<Semaphore>>>);

impl ClusterLimiter {
    /// Begins `work` when it has a turn on this cluster, or has waited for `patience`.
    pub async fn take<F: Future>(&self, cluster: &str, patience: Duration, work: impl FnOnce() -> F) -> F::Output {
        let turns = {
            let mut all = self.0.lock();
            all.get(cluster).and_then(Weak::upgrade).unwrap_or_else(|| {
                let turns = Arc::new(Semaphore::new(TURNS));
                all.retain(|_, it| it.strong_count() > 0);
                all.insert(cluster.to_owned(), Arc::downgrade(&turns));
                turns
            })
        };
        let turn = timeout(patience, turns.acquire()).await;
        // Boxed only now, so that a pass that waits takes next to no memory.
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
    async fn slow_passes_hold_up_their_own_cluster_for_one_turn_and_no_other_at_all() {
        let (turns, start) = (ClusterLimiter::default(), Instant::now());
        let pass = async |cluster| {
            let work = async || (start.elapsed(), sleep(Duration::from_hours(1)).await).0;
            turns.take(cluster, Duration::from_mins(1), work).await
        };
        let began = futures::future::join_all(["a"; TURNS].into_iter().chain(["a", "b"]).map(pass)).await;
        assert_eq!(began[TURNS - 1..], [Duration::ZERO, TURN, Duration::ZERO]);
    }
}
