//! The reconciler's gRPC client for the watcher.
//!
//! A call of its own would be over a third of the CPU time of a check that finds no change. So while many Applications
//! are checked, their requests go in batches.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};
use tokio_stream::wrappers::ReceiverStream;
use unmoor_model::api::InventorySpec;
use unmoor_proto::v1::{BatchListObjectsRequest, ListObjectsRequest, WatchedObject};
use unmoor_runtime::{MAX_BATCH_REQUESTS, Priority, Runtime, batch_list_objects, list_objects_request};

/// The first requests of each second get a call of their own, which has a span in the trace of its reconcile.
const SINGLE_CALLS_PER_SECOND: usize = 20;
/// How long the first request of a batch waits for more.
const LINGER: Duration = Duration::from_millis(10);
/// A larger Inventory gets a call of its own, so that the reply to a batch stays below the size limit of a message.
const MAX_BATCHED_ENTRIES: usize = 100;

type Waiting = (ListObjectsRequest, oneshot::Sender<Vec<WatchedObject>>);

pub struct WatcherClient {
    runtime: Arc<Runtime>,
    batches: mpsc::Sender<Waiting>,
    /// When the current second began, and how many requests have come since.
    recent: Mutex<(Instant, usize)>,
}

impl WatcherClient {
    pub fn start(runtime: &Arc<Runtime>) -> Self {
        let (batches, waiting) = mpsc::channel(MAX_BATCH_REQUESTS);
        runtime.spawn_with("the calls to the watcher", runtime, async |runtime| {
            tokio_stream::StreamExt::chunks_timeout(ReceiverStream::new(waiting), MAX_BATCH_REQUESTS, LINGER)
                .for_each_concurrent(None, |batch| send(&runtime, batch))
                .await;
        });
        Self { runtime: runtime.clone(), batches, recent: Mutex::new((Instant::now(), 0)) }
    }

    /// Returns the watcher's view of an Inventory's objects. If the watcher does not answer, the list is empty, and the
    /// caller must read each object from the cluster.
    pub async fn watched(&self, inventory: &InventorySpec, priority: Priority) -> Vec<WatchedObject> {
        let may_wait = priority < Priority::Deletion && (1..=MAX_BATCHED_ENTRIES).contains(&inventory.entries.len());
        if may_wait && self.count_request() > SINGLE_CALLS_PER_SECOND {
            let (reply, objects) = oneshot::channel();
            let _ = self.batches.send((list_objects_request(inventory), reply)).await;
            if let Ok(objects) = objects.await {
                return objects;
            }
        }
        // A request whose batch has failed is repeated alone, because a watcher of an earlier release knows no batches.
        Box::pin(self.runtime.peers.watched(inventory)).await
    }

    /// Returns how many requests have come in this second, with this one.
    fn count_request(&self) -> usize {
        let (since, count) = &mut *self.recent.lock();
        if since.elapsed() >= Duration::from_secs(1) {
            (*since, *count) = (Instant::now(), 0);
        }
        *count += 1;
        *count
    }
}

async fn send(runtime: &Runtime, batch: Vec<Waiting>) {
    let (requests, replies): (_, Vec<_>) = batch.into_iter().unzip();
    let responses = batch_list_objects(runtime.peers.watcher.clone(), BatchListObjectsRequest { requests }).await;
    for (reply, response) in replies.into_iter().zip(responses.unwrap_or_default()) {
        let _ = reply.send(response.objects);
    }
}
