//! Dry runs of deletions, including the child Applications and ApplicationSets that would be deleted too. This module
//! writes nothing.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use unmoor_model::{
    ObjectKey, Problem,
    api::{Application, DeletionPolicy, Inventory, InventorySpec, Prune},
    deletion::app_tree::{AppTree, Awaited, Node},
};
use unmoor_proto::v1::{Preview, SupposedPrune, plan_request::Suppose};

use super::Api;
use crate::{
    removals::{Removals, applications_among},
    sync::Desired,
};

pub struct PrunePlans {
    pub prune: Preview,
    /// The teardowns that would follow, because the prune deletes child Applications, ApplicationSets or Clusters.
    pub teardowns: Vec<Preview>,
    pub awaited: Awaited,
}

impl Api {
    /// Previews a prune of every object that is not in `wanted`. `assumed` is the Inventory as the sync would leave it
    /// just before the prune.
    pub(super) async fn preview_prune(
        &self,
        application: &Application,
        desired: &Desired,
        stored: &Inventory,
        mut assumed: InventorySpec,
        wanted: &HashSet<&ObjectKey>,
    ) -> Result<PrunePlans, Problem> {
        assumed.assume_prune(wanted, Prune::at(&desired.revision, Timestamp::now()));
        let tree = self.trees.tree_with(&assumed).await?;
        let deleter = desired.deleter(application, &assumed.cluster.identity);
        let awaited = self.trees.preview_awaited(&tree, &deleter).await;
        let removed = tree.removed_below(&deleter.node);
        let supposed = SupposedPrune {
            revision: desired.revision.clone(),
            wanted: wanted.iter().copied().map(Into::into).collect(),
            awaiting: awaited.applications().iter().map(Into::into).collect(),
            awaiting_sets: awaited.sets().iter().map(Into::into).collect(),
        };
        let prune = self.pruner.preview(stored, Suppose::Prune(supposed), &applications_among(&removed)).await?;
        let mut teardowns = self.preview_removed(&tree, &removed).await?;
        teardowns.extend(self.pruner.preview_each(self.removals(&tree).drains_by(&assumed)).await?);
        Ok(PrunePlans { prune, teardowns, awaited })
    }

    /// Previews what happens to the objects on the old cluster when an Application moves to another one.
    pub(super) async fn preview_move(
        &self,
        application: &Application,
        old: &Inventory,
    ) -> Result<Vec<Preview>, Problem> {
        let mut assumed = old.spec.clone();
        assumed.set_intent_without_hooks(assumed.deletion.action(), "", Timestamp::now());
        let (tree, node) = (self.trees.tree_with(&assumed).await?, Node::Application(application.reference()));
        let removed = tree.removed_below(&node);
        let own = self.pruner.preview(old, Suppose::Deletion(true), &applications_among(&removed)).await?;
        Ok([vec![own], self.preview_removed(&tree, &removed).await?].concat())
    }

    /// Previews the deletion of an Application and of all its descendants.
    pub(super) async fn preview_deletion(
        &self,
        application: &Application,
        orphan: bool,
    ) -> Result<Vec<Preview>, Problem> {
        let (mut state, mut assumed) = (self.trees.hub_state().await?, application.clone());
        if orphan {
            assumed.spec.deletion.policy = DeletionPolicy::Orphan;
        }
        state.applications.push(Arc::new(assumed));
        state.assumed_deleted.insert(application.reference());
        let tree = AppTree::new(state);
        self.preview_removed(&tree, &tree.removed_with(&Node::Application(application.reference()))).await
    }

    /// Returns the plans for Applications and ApplicationSets that are deleted together, in the order of `removed`.
    pub(super) async fn preview_removed(&self, tree: &AppTree, removed: &[&Node]) -> Result<Vec<Preview>, Problem> {
        self.pruner.preview_each(self.removals(tree).of_nodes(removed)).await
    }

    fn removals<'a>(&'a self, tree: &'a AppTree) -> Removals<'a> {
        Removals { tree, inventories: &self.inventories, control_namespace: &self.runtime.hub.namespace }
    }
}
