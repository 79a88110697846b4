//! Decides which waiting reconcile begins next, while the hub is the bottleneck.
//!
//! A reconcile begins only when the hub's client has a free slot. So the backlog waits here, where it is cheap and can be
//! sorted, and not in that client. No count of running reconciles is kept, because those that wait for a dead cluster
//! or a slow repository would then hold up all others.

use tokio::sync::Mutex;

/// How soon a reconcile should begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A periodic check, or a commit that may have changed nothing.
    #[default]
    Routine,
    /// The resource, or something that it depends on, has changed.
    Changed,
    /// The resource is being deleted.
    Deletion,
    /// A repair, a person's request, or a Cluster that has gone. These do not wait at all.
    Immediate,
}

#[derive(Default)]
pub struct Admission {
    /// One line for each priority that waits, lowest first. Only the head of a line joins the line above it. So a lower
    /// priority delays a higher one by one place, and is never starved.
    lines: [Mutex<()>; Priority::Immediate as usize],
}

impl Admission {
    /// `room` is polled at the head of the line, and ends when the hub can take more work.
    pub(crate) async fn wait_for(&self, priority: Priority, room: impl Future<Output = ()>) {
        let mut places = Vec::new();
        for line in &self.lines[priority as usize..] {
            places.push(line.lock().await);
        }
        if !places.is_empty() {
            // The reconcile that was admitted last needs a moment to send its first request.
            tokio::task::yield_now().await;
            room.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{Priority::*, *};

    #[tokio::test(start_paused = true)]
    async fn later_work_of_a_higher_priority_overtakes_a_backlog() {
        let admission = Admission::default();
        let admitted = parking_lot::Mutex::new(Vec::new());
        let arrivals = [Routine, Routine, Routine, Routine, Changed, Changed, Changed, Deletion, Immediate];
        futures::future::join_all(arrivals.map(async |priority| {
            admission.wait_for(priority, async { tokio::time::sleep(Duration::from_secs(1)).await }).await;
            admitted.lock().push(priority);
        }))
        .await;

        let expected = [Immediate, Routine, Deletion, Changed, Changed, Changed, Routine, Routine, Routine];
        assert_eq!(*admitted.lock(), expected);
    }
}
