//! Collects the [`HubState`], from which the model builds the tree of parents and children.

use futures::{StreamExt, TryStreamExt, stream};
use unmoor_model::{
    Problem,
    api::{Application, ApplicationSet, Inventory},
    deletion::app_tree::{HubState, Node},
};

use crate::{Hub, Store};

impl Hub {
    /// The state of this hub without any resources.
    pub fn empty_state(&self) -> HubState {
        HubState {
            installation: self.installation.clone(),
            hub: self.identity.clone(),
            control_namespace: self.namespace.clone(),
            ..HubState::default()
        }
    }

    /// Collects the cached resources. An Application or ApplicationSet that is referred to but not cached is read live.
    /// The caller must add the Projects and the Clusters.
    pub async fn state(
        &self,
        applications: &Store<Application>,
        sets: &Store<ApplicationSet>,
        inventories: &Store<Inventory>,
    ) -> Result<HubState, Problem> {
        // The reconciler writes an Inventory before the Application's status. The Inventories are read last here, so
        // that no status is newer than its Inventory.
        let mut state = HubState { applications: applications.all(), sets: sets.all(), ..self.empty_state() };
        state.inventories = inventories.all();
        let mut missing = state.missing_nodes();
        missing.retain(|node| self.application_scope.is_empty() || node.name().namespace == self.application_scope);
        let read = |node: Node| async move {
            Ok::<_, Problem>(match node {
                Node::Application(name) => (applications.fetch(&name.namespace, &name.name).await?, None),
                Node::Set(name) => (None, sets.fetch(&name.namespace, &name.name).await?),
            })
        };
        for (application, set) in stream::iter(missing).map(read).buffer_unordered(8).try_collect::<Vec<_>>().await? {
            state.applications.extend(application);
            state.sets.extend(set);
        }
        Ok(state)
    }
}
