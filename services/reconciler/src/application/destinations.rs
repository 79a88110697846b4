//! Handles the objects that remain on the old cluster after an Application's destination has changed.

use jiff::Timestamp;
use unmoor_model::{
    Interrupt, Problem, Reason,
    api::{Application, Inventory, Stored, commits},
    deletion::app_tree::{DeletingNode, Node},
};

use super::ApplicationController;

impl ApplicationController {
    /// Writes an intent to the Inventories on the clusters that the Application has left. Call this only after the new
    /// destination has synced at `revision`, so that the old objects keep running until then.
    pub(crate) async fn leave_old_destinations(
        &self,
        application: &Application,
        current: &Inventory,
        revision: &str,
    ) -> Result<(), Interrupt> {
        let cause = format!("the Application has moved to Cluster {}", current.spec.cluster.name);
        let action = application.spec.deletion_action();
        for old in self.inventories.of(current.namespace(), &current.spec.application) {
            if !old.spec.was_left_for(&current.spec) || old.spec.foreign.is_some() {
                continue;
            }
            let mut assumed = old.spec.clone();
            assumed.set_intent_without_hooks(action, &cause, Timestamp::now());
            let tree = self.trees.tree_for_deletion(&assumed).await?;
            let deleter = DeletingNode {
                node: Node::Application(application.reference()),
                generation: application.metadata.generation,
                commits: commits(application.spec.sources(), revision),
                is_pinned: application.spec.engine.is_some(),
                clusters: vec![old.spec.cluster.identity.clone()],
            };
            self.records.confirm_current(application).await?;
            self.trees.hand_over_children(&tree.hand_overs_below(&deleter.node)).await?;
            let what = format!("the objects that are left on Cluster {}", old.spec.cluster.name);
            let way_out = format!("run `unmoor leftovers sweep {}`", old.name());
            if let Some(why) = self.trees.awaited(&tree, &deleter).await.explain(&what, &way_out) {
                return Err(Reason::Pruning.because(why).into());
            }
            let suspects = tree.suspects(&deleter);
            drop(tree);
            let commits = self.trees.blame(suspects).await;
            let cause = if commits.is_empty() { cause.clone() } else { format!("{cause}, after {commits}") };
            self.records.set_intent(&old, action, &cause).await?;
        }
        Ok(())
    }

    /// After `unmoor cluster rebind`, detaches the old cluster's Inventory from the Application. Nobody asked to delete
    /// those objects, so neither deleting nor moving the Application may tear them down.
    pub(crate) async fn hold_rebound_records(&self, current: &Inventory) -> Result<(), Problem> {
        for old in self.inventories.of(current.namespace(), &current.spec.application) {
            if old.spec.was_rebound_to(&current.spec) && old.spec.intent.is_none() {
                self.inventories.edit_spec(&old, |spec| spec.application_uid = Default::default()).await?;
            }
        }
        Ok(())
    }
}
