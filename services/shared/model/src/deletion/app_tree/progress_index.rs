//! Holds the facts for guard 3 that are the same for every deleter. One commit can cause a prune on each of a thousand
//! clusters, and with this index none of them has to visit every node.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{AppTree, Awaited, Node, awaited::Progress, removal::Standing};
use crate::{AppRef, ClusterId, api::Selector, base::kinds, cluster::lookup::Lookup};

pub(super) struct ProgressIndex {
    /// The Applications by their destination and by the cluster that they have deployed to. The ApplicationSets, and the
    /// Applications that lack one of the two, are under `None`.
    pub by_placement: BTreeMap<Option<(Selector, ClusterId)>, Vec<Node>>,
    /// For each parent, the children that do not have their new specs yet.
    pub pending_children: BTreeMap<Node, Awaited>,
    pub pruned_dead_clusters: BTreeSet<String>,
}

impl ProgressIndex {
    fn of(tree: &AppTree) -> Self {
        let mut by_placement = BTreeMap::<_, Vec<_>>::new();
        by_placement.insert(None, tree.sets.keys().cloned().map(Node::Set).collect());
        for (name, application) in &tree.applications {
            let used = application.cluster().map(|cluster| cluster.identity.clone());
            let placement = application.spec.destination.selector().ok().zip(used);
            by_placement.entry(placement).or_default().push(Node::Application(name.clone()));
        }
        let on_hub = tree.all_inventories().filter(|inventory| inventory.cluster.identity == tree.hub);
        let parents = on_hub.map(|inventory| Node::Application(inventory.application.clone()));
        let parents = parents.chain(tree.sets.keys().cloned().map(Node::Set));
        Self {
            by_placement,
            pending_children: parents.map(|parent| (parent.clone(), tree.pending_children(&parent))).collect(),
            pruned_dead_clusters: tree.pruned_dead_clusters(),
        }
    }
}

/// Whether a parent has written a child that it wants.
#[derive(Clone, Copy)]
enum Written {
    /// The parent's last write left the child at this generation.
    At(i64),
    No,
    /// The parent has not written the child, perhaps because the child has another owner.
    Claimed,
}

impl AppTree {
    /// Prepares the tree for many deleters. It builds the index now, and keeps `lookups`, so that no deleter has to ask
    /// for its own copy of every cluster's registration.
    pub fn for_many_deleters(mut self, lookups: HashMap<Selector, Lookup>) -> Self {
        self.lookups = lookups;
        self.progress_index();
        self
    }

    pub(super) fn progress_index(&self) -> &ProgressIndex {
        self.progress_index.get_or_init(|| ProgressIndex::of(self))
    }

    /// Returns the Clusters that do not answer and are being pruned. Their Applications will never render again, so no
    /// deletion waits for them.
    fn pruned_dead_clusters(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for inventory in self.all_inventories().filter(|inventory| inventory.cluster.identity == self.hub) {
            let to_delete =
                inventory.entries.iter().filter(|it| it.key.is(kinds::CLUSTER) && self.will_be_deleted(inventory, it));
            let clusters = to_delete.filter_map(|entry| self.cluster_at(inventory, &entry.key));
            names.extend(clusters.filter(|cluster| cluster.trouble.is_some()).map(|cluster| cluster.name.clone()));
        }
        names
    }

    fn pending_children(&self, parent: &Node) -> Awaited {
        let (mut children, mut awaited) = (Vec::new(), Awaited::default());
        match parent {
            Node::Application(name) => {
                let Some(inventory) = self.inventory(name, &self.hub).filter(|inventory| inventory.intent.is_none())
                else {
                    return awaited;
                };
                children.extend(
                    inventory.pending_children.iter().cloned().map(|name| (Node::Application(name), Written::No)),
                );
                children.extend(inventory.pending_sets.iter().cloned().map(|name| (Node::Set(name), Written::No)));
                children.extend(
                    inventory.open_claims().filter_map(|claim| Some((Node::at(&claim.key)?, Written::Claimed))),
                );
                for entry in inventory.current().filter(|entry| !entry.dropped) {
                    let written = if entry.checksum.is_empty() { Written::No } else { Written::At(entry.generation) };
                    children.extend(Node::at(&entry.key).map(|child| (child, written)));
                }
            }
            Node::Set(name) => {
                let result = self.set(name).and_then(|set| set.status.as_ref()?.result.as_ref());
                for (child, generation) in result.iter().flat_map(|result| &result.wanted) {
                    let written = if *generation == 0 { Written::Claimed } else { Written::At(*generation) };
                    children.push((Node::Application(AppRef::new(&name.namespace, child)), written));
                }
            }
        }
        for (child, written) in children.into_iter().filter(|(child, _)| child != parent) {
            awaited.add(&child, self.progress_of_child(parent, &child, written));
        }
        awaited
    }

    /// Checks whether a child has the spec that `parent` wants it to have. Whether the child has rendered that spec is
    /// checked separately.
    fn progress_of_child(&self, parent: &Node, child: &Node, written: Written) -> Progress {
        let (generation, is_set) = (self.generation(child), matches!(parent, Node::Set(_)));
        let is_anothers = generation.is_some() && self.parent(child) != Some(parent);
        match written {
            // This view of the child is older than the parent's write. Or the child is missing, and its ApplicationSet
            // will create it again.
            Written::At(written) if generation.map_or(is_set, |generation| generation < written) => Progress::Behind,
            Written::At(_) if !is_anothers => Progress::Rendered,
            Written::No => Progress::Stuck,
            // The parent has yet to create the child. A terminating child must be gone before it can.
            Written::Claimed if !is_anothers || self.is_terminating(child) => Progress::Stuck,
            _ if !self.may_take(parent, child) => Progress::Unconcerned,
            Written::At(_) | Written::Claimed => match self.standing(child) {
                Standing::Orphaned | Standing::Deleted => Progress::Behind,
                Standing::Dropped => Progress::Stuck,
                // The child's current owner still wants it, so its spec will not change.
                Standing::Wanted => Progress::Unconcerned,
            },
        }
    }
}
