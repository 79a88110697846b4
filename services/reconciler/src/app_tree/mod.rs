//! Builds the model's tree of parents, ApplicationSets and children, and carries out the hand-overs that it finds.

mod answers;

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

use crate::project::Projects;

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
}

impl AppTrees {
    /// The hub as this replica knows it. A caller adds what it only assumes, and builds an [`AppTree`] of that.
    pub(crate) async fn hub_state(&self) -> Result<HubState, Problem> {
        let hub = &self.runtime.hub;
        let mut state = hub.state(&self.applications, &self.sets, &self.inventories).await?;
        let holds = |inventory: &Inventory, picks: fn(&Entry) -> bool| {
            inventory.spec.cluster.identity == hub.identity && inventory.spec.entries.iter().any(picks)
        };
        // Another replica writes these, and this one's watch may show a parent's status before its Inventory.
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

    /// When the parents of a child last had nothing to delete. `state` holds the child, and nothing else yet.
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

    /// Passes each of these children to its new parent.
    pub(crate) async fn hand_over_children(&self, hand_overs: &[HandOver]) -> Result<(), Problem> {
        if let Some(first) = hand_overs.first().filter(|_| self.runtime.hub.is_read_only) {
            return Err(
                Reason::ReadOnly.because(format!("Unmoor runs with --read-only; it would hand {} over", first.child))
            );
        }
        for hand_over in hand_overs {
            self.hand_over_child(hand_over).await?;
        }
        Ok(())
    }

    /// The marks change first, and then the new parent's record. If that second write is lost, the new parent's next
    /// pass finds the child by its marks.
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
        // The next decision about this child must not be made on the copy from before.
        match child {
            Node::Application(name) => drop(self.applications.fetch(&name.namespace, &name.name).await?),
            Node::Set(name) => drop(self.sets.fetch(&name.namespace, &name.name).await?),
        }
        let message = format!("handed over {key}: {claimant} claims it, and {from} gives it up");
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

    /// The tree in which an Inventory is as given.
    pub(crate) async fn tree_with(&self, inventory: &InventorySpec) -> Result<AppTree, Problem> {
        let mut state = self.hub_state().await?;
        state.assume(inventory);
        Ok(AppTree::new(state))
    }

    /// The tree in which a set is as given.
    pub(crate) async fn tree_with_set(&self, set: Arc<ApplicationSet>) -> Result<AppTree, Problem> {
        let mut state = self.hub_state().await?;
        state.sets.push(set);
        Ok(AppTree::new(state))
    }
}
