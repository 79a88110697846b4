//! Builds the model's tree of parents, ApplicationSets and children, and carries out the hand-overs that it finds.

mod answers;
mod shared;

use std::sync::Arc;

use unmoor_kube::{Patch, Path, Step, Store};
use unmoor_model::{
    AppRef, Problem, Reason,
    api::{Application, ApplicationSet, ClusterRef, Entry, IN_CLUSTER, Inventory, InventorySpec, LastSync, Stored},
    base::kinds,
    deletion::app_tree::{AppTree, HandOver, HubState, Node, named_parents},
    object::{marks::Owner, metadata::Live},
};
use unmoor_proto::v1::Event;
use unmoor_render::Renderer;
use unmoor_runtime::{Fleet, Queue, Runtime};

use crate::{project::Projects, status_pacer::StatusPacer};

/// Answers questions about the whole tree of parents, ApplicationSets and children.
pub struct AppTrees {
    pub runtime: Arc<Runtime>,
    pub applications: Arc<Store<Application>>,
    pub sets: Arc<Store<ApplicationSet>>,
    pub inventories: Arc<Store<Inventory>>,
    pub fleet: Arc<Fleet>,
    pub projects: Arc<Projects>,
    pub renderer: Arc<Renderer>,
    pub queue: Arc<Queue<AppRef>>,
    pub set_queue: Arc<Queue<AppRef>>,
    pub status_pacer: Arc<StatusPacer>,
    pub requests: shared::TreeRequests,
}

impl AppTrees {
    /// Returns the hub's resources as this replica knows them. A caller can add the changes that it wants to assume,
    /// and then build an [`AppTree`] from the result.
    pub(crate) async fn hub_state(&self) -> Result<HubState, Problem> {
        let hub = &self.runtime.hub;
        let mut state = hub.state(&self.applications, &self.sets, &self.inventories).await?;
        let holds = |inventory: &Inventory, picks: fn(&Entry) -> bool| {
            inventory.spec.cluster.identity == hub.identity && inventory.spec.entries.iter().any(picks)
        };
        // Another replica writes the Inventories of parents on the hub. This replica's cache may show a parent's new
        // status before its new Inventory, so those Inventories are read live.
        if self.runtime.replicas.may_be_several() && !self.runtime.replicas.owns(&hub.identity.0) {
            let on_hub = self.inventories.on_cluster(&hub.identity);
            for parent in on_hub.iter().filter(|inventory| holds(inventory, |entry| entry.key.is_child())) {
                state.inventories.extend(self.inventories.fetch(parent.namespace(), parent.name()).await?);
            }
        }
        if state.inventories.iter().any(|inventory| holds(inventory, |entry| entry.key.is(kinds::CLUSTER))) {
            state.clusters = self.fleet.list().await?;
        }
        let rules = |name: &str| Some((name.to_owned(), self.projects.rules(name).ok()?));
        state.projects = self.projects.store.all().iter().filter_map(|project| rules(project.name())).collect();
        Ok(state)
    }

    /// Returns the last sync at which the parents of `child` had nothing left to delete. `state` must contain only the
    /// child. This function adds the parents to it.
    pub(crate) fn parents_synced(&self, child: &Node, resource: &impl Stored, mut state: HubState) -> Option<LastSync> {
        let hub = &self.runtime.hub;
        for parent in named_parents(child, resource) {
            match parent {
                Node::Set(name) => state.sets.extend(self.sets.get(&name.namespace, &name.name)),
                Node::Application(name) => {
                    state.applications.extend(self.applications.named(&name));
                    state
                        .inventories
                        .extend(self.inventories.get(&hub.namespace, &Inventory::name_for(&name, &hub.identity)));
                }
            }
        }
        AppTree::new(state).parents_synced(child)
    }

    /// Hands each of these children over to its new parent.
    pub(crate) async fn hand_over_children(&self, hand_overs: &[HandOver]) -> Result<(), Problem> {
        if let Some(first) = hand_overs.first().filter(|_| self.runtime.hub.is_read_only) {
            return Err(Reason::ReadOnly
                .because(format!("Unmoor runs with --read-only; it would hand {} over to a new parent", first.child)));
        }
        for hand_over in hand_overs {
            self.hand_over_child(hand_over).await?;
        }
        Ok(())
    }

    /// Changes the child's marks first, and then the new parent's Inventory. If the second write is lost, the new
    /// parent's next reconcile finds the child by its marks.
    async fn hand_over_child(&self, hand_over: &HandOver) -> Result<(), Problem> {
        let (hub, HandOver { child, from, to, .. }) = (&self.runtime.hub, hand_over);
        let path = match child {
            Node::Application(name) => Path::of::<Application>(&name.namespace).join(&name.name),
            Node::Set(name) => Path::of::<ApplicationSet>(&name.namespace).join(&name.name),
        };
        let decide = |found: Option<(&serde_json::Value, &Live)>| {
            let patch = found.and_then(|(object, live)| hand_over.patch(&hub.installation, object, live));
            patch.map_or(Step::Nothing, |patch| Step::Write(Patch::Merge, patch))
        };
        let written =
            hub.api.settle(&path, decide).await.map_err(|error| error.on_hub(format_args!("hand {child} over")))?;
        let (key, claimant) = (child.key(), to.node());
        let Some(live) = written.as_ref().and_then(Live::of).filter(|live| to.has(&hub.installation, &key, live))
        else {
            return Ok(());
        };
        if let Some(owner) = Owner::of(&key, &live) {
            let name = self.applications.named(&owner.application).map(|parent| parent.cluster_name().to_owned());
            let cluster =
                ClusterRef { name: name.unwrap_or_else(|| IN_CLUSTER.to_owned()), identity: hub.identity.clone() };
            let theirs = InventorySpec::new(owner.application.clone(), cluster);
            self.inventories.take_in(theirs, &hub.namespace, &[Entry::from_marks(&owner, &live)]).await?;
        }
        // Refresh the cache, so that the next decision about this child does not use the copy with the old marks.
        match child {
            Node::Application(name) => drop(self.applications.fetch(&name.namespace, &name.name).await?),
            Node::Set(name) => drop(self.sets.fetch(&name.namespace, &name.name).await?),
        }
        let message = format!("handed over {key}: {claimant} claims it, and {from} no longer manages it");
        tracing::info!("{message}");
        self.runtime.bus.publish(
            Event::of_application("inventory.object-handed-over", from.name(), IN_CLUSTER, message).about(&key),
        );
        for node in [from, &claimant] {
            match node {
                Node::Application(name) => self.queue.add(name.clone()),
                Node::Set(name) => self.set_queue.add(name.clone()),
            }
        }
        Ok(())
    }

    /// Builds the tree with `inventory` in place of the stored version of that Inventory.
    pub(crate) async fn tree_with(&self, inventory: &InventorySpec) -> Result<AppTree, Problem> {
        let mut state = self.hub_state().await?;
        state.assume(inventory);
        Ok(AppTree::new(state))
    }

    /// Builds the tree with `set` in place of the stored version of that ApplicationSet.
    pub(crate) async fn tree_with_set(&self, set: Arc<ApplicationSet>) -> Result<AppTree, Problem> {
        let mut state = self.hub_state().await?;
        state.sets.push(set);
        Ok(AppTree::new(state))
    }
}
