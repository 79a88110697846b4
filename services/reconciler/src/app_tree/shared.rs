//! Lets the prunes of many Applications share one tree. A tree grows with the number of Applications, and one
//! commit can cause a prune on every cluster.

use std::sync::Arc;

use tokio::{
    sync::{Mutex, mpsc, oneshot},
    time::{Instant, sleep},
};
use unmoor_model::{
    Problem, Reason,
    api::InventorySpec,
    deletion::app_tree::{AppTree, intents_shape_tree},
};

use super::AppTrees;

/// The most prunes that get the same tree. Any more wait for the next one.
const MAX_WAITING: usize = 4096;
/// After a tree is built, the next one waits this many times as long, so that prunes that retry cannot occupy a core.
const PAUSE_FACTOR: u32 = 3;

type Reply = oneshot::Sender<Result<Arc<AppTree>, Problem>>;

/// The prunes that wait for the next tree.
pub struct TreeRequests {
    sender: mpsc::Sender<Reply>,
    receiver: Mutex<mpsc::Receiver<Reply>>,
}

impl Default for TreeRequests {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        Self { sender, receiver: receiver.into() }
    }
}

fn not_built<E>(_: E) -> Problem {
    Reason::ServiceUnavailable.because("the reconciler could not build the tree of Applications")
}

impl AppTrees {
    /// Returns a tree, no older than this call, that tells what a prune or a move with the intents in `inventory`
    /// must wait for.
    ///
    /// The caller should drop the tree before it runs `git log` or writes its intent. Both are slow while a whole fleet
    /// prunes. New trees are built meanwhile, and each caller would keep a different one in memory.
    pub(crate) async fn tree_for_deletion(&self, inventory: &InventorySpec) -> Result<Arc<AppTree>, Problem> {
        if intents_shape_tree(inventory, &self.runtime.hub.identity) {
            return self.tree_with(inventory).await.map(Arc::new);
        }
        let (reply, tree) = oneshot::channel();
        self.requests.sender.send(reply).await.map_err(not_built)?;
        tree.await.map_err(not_built)?
    }

    /// Builds one tree for all prunes that wait, again and again. Runs until the future is dropped.
    pub(crate) async fn serve_prunes(self: Arc<Self>) {
        let (mut requests, mut waiting) = (self.requests.receiver.lock().await, Vec::new());
        while requests.recv_many(&mut waiting, MAX_WAITING).await > 0 {
            let state = self.hub_state().await;
            let began = Instant::now();
            // The lookups are copied after the Applications. Otherwise an old "not found" could rule out an Application
            // whose Cluster was registered in between.
            let lookups = self.fleet.cached_lookups();
            let tree = tokio::task::spawn_blocking(|| Ok(Arc::new(AppTree::new(state?).for_many_deleters(lookups))))
                .await
                .map_err(not_built)
                .flatten();
            waiting.drain(..).for_each(|reply| drop(reply.send(tree.clone())));
            drop(tree);
            sleep(PAUSE_FACTOR * began.elapsed()).await;
        }
    }
}
