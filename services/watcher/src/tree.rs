//! Builds ownership trees: from an Application's Inventory down to the objects that they own, and from any object up to
//! its owners.

use std::collections::HashSet;

use unmoor_kube::View;
use unmoor_model::{
    AppRef, Problem, Reason,
    api::{Entry, Health, HealthState, InventorySpec, Selector},
    object::graph::Summary,
};
use unmoor_proto::v1::{GetTreeResponse, Node, TraceObjectRequest, TraceObjectResponse};

use crate::{Watcher, tree_cache::OwnerGraph};

const NODES_A_MESSAGE: usize = 500;

/// The node for an Inventory entry whose object is not in the owner graph.
fn unseen(entry: &Entry, health: Health) -> Node {
    Node { object: Some((&entry.key).into()), health: Some(health.into()), applied: true, ..Node::default() }
}

fn tree(inventory: &InventorySpec, owner_graph: &OwnerGraph) -> Vec<Node> {
    let (mut roots, mut absent) = (Vec::new(), Vec::new());
    for entry in &inventory.entries {
        match (entry.uid.as_ref().and_then(|uid| owner_graph.graph.get(uid)), owner_graph.gap(&entry.key.group_kind()))
        {
            (Some(summary), _) => roots.push(summary),
            (None, Some(why)) => absent.push(unseen(entry, HealthState::Unknown.because(why))),
            (None, None) if entry.uid.is_none() => {
                absent.push(unseen(entry, HealthState::Unknown.because("the object is being applied")))
            }
            (None, None) if entry.expires && !entry.failed && !entry.checksum.is_empty() => absent.push(unseen(
                entry,
                HealthState::Healthy.because("the object finished, and was deleted after its TTL"),
            )),
            (None, None) => {
                absent.push(unseen(entry, HealthState::Missing.because("the applied object no longer exists")))
            }
        }
    }
    let applied: HashSet<_> = roots.iter().map(|root| &root.uid).collect();
    let nodes = owner_graph.graph.descendants(roots);
    nodes
        .iter()
        .map(|node| Node { applied: applied.contains(&node.summary.uid), ..node.into() })
        .chain(absent)
        .collect()
}

impl Watcher {
    pub(crate) async fn trees(&self, application: &AppRef) -> Result<Vec<GetTreeResponse>, Problem> {
        let inventories = self.inventories.of(&self.runtime.hub.namespace, application);
        let mut parts = Vec::new();
        if inventories.is_empty() {
            let message = format!("Application {application} has no Inventory; check the name, or sync it first");
            return Err(Reason::NotFound.because(message));
        }
        for inventory in inventories.iter().map(|inventory| &inventory.spec) {
            let selector = Selector::Name(inventory.cluster.name.clone());
            let tree_cache =
                async { self.tree_cache(&self.fleet.locate(&inventory.cluster).await.required(&selector)?).await };
            let (nodes, mut gaps) = match tree_cache.await {
                Ok(tree_cache) => {
                    let owner_graph = tree_cache.owner_graph.borrow();
                    (tree(inventory, &owner_graph), tree_cache.gaps(&owner_graph))
                }
                Err(problem) => {
                    let unknown = |entry| unseen(entry, HealthState::Unknown.because("the cluster cannot be read"));
                    (inventory.entries.iter().map(unknown).collect(), vec![problem.message])
                }
            };
            for nodes in nodes.chunks(NODES_A_MESSAGE) {
                parts.push(GetTreeResponse {
                    cluster: inventory.cluster.name.clone(),
                    nodes: nodes.to_vec(),
                    gaps: std::mem::take(&mut gaps),
                });
            }
        }
        Ok(parts)
    }

    pub(crate) async fn trace(&self, request: TraceObjectRequest) -> Result<TraceObjectResponse, Problem> {
        let selector = Selector::Name(request.cluster);
        let tree_cache = self.tree_cache(&self.fleet.confirm(&selector).await.required(&selector)?).await?;
        let (served, key) = tree_cache.target.find(&request.kind, &request.namespace, &request.name).await?;
        let unreadable = |why| Reason::ReadFailed.because(format!("{key} cannot be read: {why}"));
        let view = if unmoor_model::object::health::has_state(&served.kind) { View::Whole } else { View::Metadata };
        let object = tree_cache.target.read(&key, view).await.known().map_err(unreadable)?;
        let object = object
            .and_then(|object| Summary::of(&served, &object, &tree_cache.health_scripts))
            .ok_or_else(|| Reason::NotFound.because(format!("{key} does not exist")))?;
        let owner_graph = tree_cache.owner_graph.borrow();
        let mut reply = TraceObjectResponse::default();
        for node in owner_graph.graph.ancestors(&object) {
            let owner = node.summary.owner.as_ref().filter(|owner| owner.installation == self.runtime.hub.installation);
            let application = owner.map(|owner| (&owner.application).into());
            reply.applications.extend(application.filter(|it| !reply.applications.contains(it)));
            reply.nodes.push(Node { applied: owner.is_some(), ..(&node).into() });
        }
        Ok(TraceObjectResponse { gaps: tree_cache.gaps(&owner_graph), ..reply })
    }
}
