//! Lets urgent work overtake a backlog.

use tokio::sync::{Mutex, MutexGuard};

/// How soon a reconcile should begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A periodic check, or a commit that may have changed nothing. Only a limited number of these run at a time.
    #[default]
    Routine,
    /// The resource, or something that it depends on, has changed.
    Changed,
    /// The resource is being deleted.
    Deletion,
    /// A repair, a person's request, or a Cluster that has gone. These wait in no line.
    Immediate,
}

/// Sorts the work that waits for one resource by its priority.
#[derive(Default)]
pub struct PriorityLines {
    /// One line for each priority that waits, lowest first. Only the head of a line joins the line above it. So a lower
    /// priority delays a higher one by one place, and is never starved.
    lines: [Mutex<()>; Priority::Immediate as usize],
}

impl PriorityLines {
    /// Waits until the caller is first in line. It keeps that place until it drops the result.
    pub async fn reach_head(&self, priority: Priority) -> Vec<MutexGuard<'_, ()>> {
        let mut places = Vec::new();
        for line in &self.lines[priority as usize..] {
            places.push(line.lock().await);
        }
        places
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{Priority::*, *};

    #[tokio::test(start_paused = true)]
    async fn later_work_of_a_higher_priority_overtakes_a_backlog() {
        let lines = PriorityLines::default();
        let admitted = parking_lot::Mutex::new(Vec::new());
        let arrivals = [Routine, Routine, Routine, Routine, Changed, Changed, Changed, Deletion, Immediate];
        futures::future::join_all(arrivals.map(async |priority| {
            let _head = lines.reach_head(priority).await;
            admitted.lock().push(priority);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }))
        .await;

        let expected = [Routine, Immediate, Deletion, Changed, Changed, Changed, Routine, Routine, Routine];
        assert_eq!(*admitted.lock(), expected);
    }
}
