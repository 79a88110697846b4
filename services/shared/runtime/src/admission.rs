//! Decides which waiting reconcile begins next, while the hub is the bottleneck.
//!
//! A reconcile begins only when the hub's client has a free slot. So reconciles wait here, where they can be sorted, and
//! not in that client. Admission does not count the running reconciles, because those that wait for a dead cluster or a
//! slow repository would then hold up all others.

use std::sync::Arc;

use unmoor_kube::Hub;

use crate::{Priority, PriorityLines};

pub(crate) struct Admission {
    lines: PriorityLines,
    hub: Arc<Hub>,
}

impl Admission {
    pub fn new(hub: &Arc<Hub>) -> Self {
        Self { lines: PriorityLines::default(), hub: hub.clone() }
    }

    /// Waits until the hub can take another reconcile of this priority.
    pub async fn admit(&self, priority: Priority) {
        if priority == Priority::Immediate {
            return;
        }
        let _head = self.lines.reach_head(priority).await;
        // The reconcile that was admitted last needs a moment to send its first request.
        tokio::task::yield_now().await;
        self.hub.until_free().await;
    }
}
