//! Models the tree of parents and children ("app of apps"), and makes the deletion decisions that need the whole tree.
//!
//! An Application is a parent if it deploys Applications or ApplicationSets to the hub. An ApplicationSet is a parent
//! like any other: its children are the Applications that it has generated.
//!
//! | File | Decides |
//! | --- | --- |
//! | `removal` | Which nodes are being removed, and what is deleted with them |
//! | `hand_over` | Which children are handed over to another parent |
//! | `awaited` | Which nodes must render a commit before a deletion may begin |
//! | `progress_index` | The parts of `awaited` that are the same for every deleter |
//! | `readers` | Which commits caused a deletion, and which other nodes read them |
//! | `plan_facts` | What the tree means for the plan of one Inventory |

mod awaited;
mod hand_over;
mod plan_facts;
mod progress_index;
mod readers;
mod removal;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    sync::{Arc, OnceLock},
};

pub use awaited::{Answers, Awaited, DeletingNode, Head, Question, Revision, Span};
pub use hand_over::{Claimant, HandOver};
pub use readers::Suspects;

use crate::{
    AppRef, ClusterId, GroupKind, InstallationId, ObjectKey,
    api::{
        Application, ApplicationSet, Entry, Inventory, InventorySpec, LINEAGE_ANNOTATION, Lineage, Origin, Selector,
        Stored,
    },
    base::kinds,
    cluster::lookup::{Lookup, Registration},
    object::{marks::Owner, metadata::Live},
    project::Rules,
};

/// An Application or ApplicationSet in the tree.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Application(AppRef),
    Set(AppRef),
}

impl Node {
    /// Returns the node for an object on the hub, if that is an Application or ApplicationSet.
    pub fn at(key: &ObjectKey) -> Option<Self> {
        let node = if key.is(kinds::APPLICATION) { Self::Application } else { Self::Set };
        key.is_child().then(|| node(AppRef::new(&key.namespace, &key.name)))
    }

    pub fn name(&self) -> &AppRef {
        match self {
            Self::Application(name) | Self::Set(name) => name,
        }
    }

    /// Returns the key of the node's resource on the hub.
    pub fn key(&self) -> ObjectKey {
        let kind = match self {
            Self::Application(_) => kinds::APPLICATION,
            Self::Set(_) => kinds::APPLICATION_SET,
        };
        GroupKind::from(kind).named(&self.name().namespace, &self.name().name)
    }
}

/// Returns the parents that a child's annotations name. [`AppTree::parent`] decides which of them counts.
pub fn named_parents(child: &Node, resource: &impl Stored) -> impl Iterator<Item = Node> {
    let lineage = Lineage::parse(resource.name(), resource.annotation(LINEAGE_ANNOTATION).unwrap_or_default());
    let set = lineage.map(|lineage| Node::Set(AppRef::new(resource.namespace(), &lineage.set)));
    Owner::of_resource(&child.key(), resource).map(|owner| Node::Application(owner.application)).into_iter().chain(set)
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Application(name) => write!(f, "Application {name}"),
            Self::Set(name) => write!(f, "ApplicationSet {name}"),
        }
    }
}

/// The resources on the hub from which an [`AppTree`] is built. If a name occurs twice, the later resource counts, so a
/// caller can append an assumed version.
#[derive(Clone, Default)]
pub struct HubState {
    pub installation: InstallationId,
    pub hub: ClusterId,
    pub control_namespace: String,
    pub applications: Vec<Arc<Application>>,
    pub sets: Vec<Arc<ApplicationSet>>,
    pub inventories: Vec<Arc<Inventory>>,
    /// The Projects whose rules are valid, by name.
    pub projects: BTreeMap<String, Arc<Rules>>,
    pub clusters: Vec<Registration>,
    /// For a preview, the Applications to treat as deleted.
    pub assumed_deleted: BTreeSet<AppRef>,
}

impl HubState {
    /// Adds an Inventory in place of the stored one of its name.
    pub fn assume(&mut self, inventory: &InventorySpec) {
        self.inventories.push(Arc::new(Inventory::holding(inventory.clone(), &self.control_namespace)));
    }

    /// Returns the children and claimants that the Inventories name but that are missing from this state. They may be
    /// missing only because a cache is behind, so the caller must read them from the hub before it builds a tree.
    pub fn missing_nodes(&self) -> BTreeSet<Node> {
        let mut missing = BTreeSet::new();
        for inventory in self.inventories.iter().map(|it| &it.spec).filter(|spec| spec.cluster.identity == self.hub) {
            missing.extend(inventory.entries.iter().filter_map(|entry| Node::at(&entry.key)));
            missing.extend((!inventory.claims.is_empty()).then(|| Node::Application(inventory.application.clone())));
        }
        if missing.is_empty() {
            return missing;
        }
        for application in &self.applications {
            missing.remove(&Node::Application(application.reference()));
        }
        for set in &self.sets {
            missing.remove(&Node::Set(set.reference()));
        }
        missing
    }
}

/// Whether an intent in this Inventory can change which nodes a deletion waits for, or hands over. Only an intent on the
/// hub can remove a child or a Cluster, or end a claim on one.
pub fn intents_shape_tree(inventory: &InventorySpec, hub: &ClusterId) -> bool {
    let is_part_of_tree = |key: &ObjectKey| key.is_child() || key.is(kinds::CLUSTER);
    let has_parts = inventory.entries.iter().any(|entry| is_part_of_tree(&entry.key))
        || inventory.claims.iter().any(|claim| is_part_of_tree(&claim.key))
        || !inventory.pending_children.is_empty()
        || !inventory.pending_sets.is_empty();
    inventory.cluster.identity == *hub && has_parts
}

/// A snapshot of all Applications and ApplicationSets, with their parents, claims and pending removals.
pub struct AppTree {
    installation: InstallationId,
    hub: ClusterId,
    control_namespace: String,
    applications: BTreeMap<AppRef, Arc<Application>>,
    sets: BTreeMap<AppRef, Arc<ApplicationSet>>,
    /// Sorted by [`inventory_key`]. A map for each Application would be the largest part of a tree.
    inventories: Vec<Arc<Inventory>>,
    projects: BTreeMap<String, Arc<Rules>>,
    clusters: Vec<Registration>,
    parents: BTreeMap<Node, Node>,
    children: BTreeMap<Node, Vec<Node>>,
    /// By cluster and key, the nodes that want an object or child that has another owner.
    claims: BTreeMap<ClusterId, BTreeMap<ObjectKey, Vec<Node>>>,
    /// The nodes that are being deleted, or will be.
    removed: BTreeSet<Node>,
    progress_index: OnceLock<progress_index::ProgressIndex>,
    /// The answers to [`Question::Cluster`] that all deleters share.
    lookups: HashMap<Selector, Lookup>,
}

fn inventory_key(inventory: &Inventory) -> (&AppRef, &ClusterId) {
    (&inventory.spec.application, &inventory.spec.cluster.identity)
}

impl AppTree {
    pub fn new(state: HubState) -> Self {
        // The sort is stable and `dedup_by` keeps the first of each run, so the reversal lets the later version count.
        let mut inventories = state.inventories;
        inventories.reverse();
        inventories.sort_by(|a, b| inventory_key(a).cmp(&inventory_key(b)));
        inventories.dedup_by(|a, b| inventory_key(a) == inventory_key(b));
        let mut tree = Self {
            installation: state.installation,
            hub: state.hub,
            control_namespace: state.control_namespace,
            applications: state.applications.into_iter().map(|it| (it.reference(), it)).collect(),
            sets: state.sets.into_iter().map(|it| (it.reference(), it)).collect(),
            inventories,
            projects: state.projects,
            clusters: state.clusters,
            parents: BTreeMap::new(),
            children: BTreeMap::new(),
            claims: BTreeMap::new(),
            removed: state.assumed_deleted.into_iter().map(Node::Application).collect(),
            progress_index: OnceLock::new(),
            lookups: HashMap::new(),
        };
        tree.parents = tree.nodes().filter_map(|node| Some((node.clone(), tree.find_parent(&node)?))).collect();
        for (child, parent) in &tree.parents {
            tree.children.entry(parent.clone()).or_default().push(child.clone());
        }
        tree.claims = tree.find_claims();
        tree.find_removed();
        tree
    }

    pub fn application(&self, name: &AppRef) -> Option<&Arc<Application>> {
        self.applications.get(name)
    }

    pub fn set(&self, name: &AppRef) -> Option<&Arc<ApplicationSet>> {
        self.sets.get(name)
    }

    /// Returns the Application or ApplicationSet that owns this node, if there is one.
    pub fn parent(&self, node: &Node) -> Option<&Node> {
        self.parents.get(node)
    }

    fn nodes(&self) -> impl Iterator<Item = Node> {
        self.applications.keys().cloned().map(Node::Application).chain(self.sets.keys().cloned().map(Node::Set))
    }

    fn has(&self, node: &Node) -> bool {
        match node {
            Node::Application(name) => self.applications.contains_key(name),
            Node::Set(name) => self.sets.contains_key(name),
        }
    }

    fn children(&self, node: &Node) -> &[Node] {
        self.children.get(node).map_or(&[], Vec::as_slice)
    }

    /// Returns the node, its parent, and so on up to the root. Two parents can adopt each other, so the walk stops
    /// before it repeats a node.
    fn path_to_root<'a>(&'a self, node: &'a Node) -> Vec<&'a Node> {
        let mut path = vec![node];
        while let Some(parent) = path.last().and_then(|last| self.parent(last)).filter(|parent| !path.contains(parent))
        {
            path.push(parent);
        }
        path
    }

    /// Returns the node and its descendants. The walk visits only the children that `follows` accepts.
    fn subtree<'a>(&'a self, node: &'a Node, follows: impl Fn(&Node) -> bool) -> Vec<&'a Node> {
        let (mut found, mut next) = (vec![node], 0);
        while let Some(parent) = found.get(next).copied() {
            // Each node has one parent, so a cycle can only lead back to where the walk began.
            found.extend(self.children(parent).iter().filter(|child| *child != node && follows(child)));
            next += 1;
        }
        found
    }

    fn inventories_of(&self, application: &AppRef) -> impl Iterator<Item = &InventorySpec> {
        let first = self.inventories.partition_point(|inventory| inventory.spec.application < *application);
        let end = self.inventories.partition_point(|inventory| inventory.spec.application <= *application);
        self.inventories[first..end].iter().map(|inventory| &inventory.spec)
    }

    fn all_inventories(&self) -> impl Iterator<Item = &InventorySpec> {
        self.inventories.iter().map(|inventory| &inventory.spec)
    }

    fn inventory(&self, application: &AppRef, cluster: &ClusterId) -> Option<&InventorySpec> {
        let index = self.inventories.binary_search_by(|it| inventory_key(it).cmp(&(application, cluster))).ok()?;
        Some(&self.inventories[index].spec)
    }

    /// The hub Inventory of a child's parent, and the child's entry in it.
    fn entry_of(&self, child: &Node) -> Option<(&InventorySpec, &Entry)> {
        let Node::Application(parent) = self.parent(child)? else { return None };
        let inventory = self.inventory(parent, &self.hub)?;
        Some((inventory, inventory.entry(&child.key())?))
    }

    fn metadata(&self, node: &Node) -> Option<Live> {
        match node {
            Node::Application(name) => self.application(name).map(|application| Live::of_resource(&**application)),
            Node::Set(name) => self.set(name).map(|set| Live::of_resource(&**set)),
        }
    }

    /// Returns the node's Project. That is `None` for an ApplicationSet whose generators supply the Project.
    fn project(&self, node: &Node) -> Option<String> {
        match node {
            Node::Application(name) => self.application(name).map(|application| application.spec.project.clone()),
            Node::Set(name) => self.set(name).and_then(|set| set.spec.project()),
        }
    }

    fn is_terminating(&self, node: &Node) -> bool {
        match node {
            Node::Application(name) => self.application(name).is_some_and(|application| application.is_terminating()),
            Node::Set(name) => self.set(name).is_some_and(|set| set.is_terminating()),
        }
    }

    fn find_parent(&self, node: &Node) -> Option<Node> {
        let (owner, set) = match node {
            Node::Set(name) => (Owner::of_resource(&node.key(), &**self.set(name)?), None),
            Node::Application(name) => {
                let application = self.application(name)?;
                let set =
                    Lineage::of(application).and_then(|lineage| self.set(&AppRef::new(&name.namespace, &lineage.set)));
                (Owner::of_resource(&node.key(), &**application), set.filter(|set| set.has_generated(application)))
            }
        };
        // If a generated Application is only borrowed by another Application, its ApplicationSet counts as the parent,
        // because only the ApplicationSet may delete it.
        let owner =
            owner.filter(|it| it.installation == self.installation && (it.origin == Origin::Created || set.is_none()));
        let parent =
            owner.map(|owner| Node::Application(owner.application)).or(set.map(|set| Node::Set(set.reference())));
        parent.filter(|parent| parent != node)
    }

    /// Collects the claims of all Applications and ApplicationSets.
    ///
    /// A parent also claims each child that its Inventory lists but that now has another parent. One commit may have
    /// handed the child over, and a revert may have given it back, before the first parent noticed either commit.
    fn find_claims(&self) -> BTreeMap<ClusterId, BTreeMap<ObjectKey, Vec<Node>>> {
        let mut claims = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        let mut add = |cluster: &ClusterId, key: &ObjectKey, claimant: &Node| {
            claims.entry(cluster.clone()).or_default().entry(key.clone()).or_default().push(claimant.clone());
        };
        let is_live = |inventory: &&InventorySpec| {
            inventory.intent.is_none() && self.applications.contains_key(&inventory.application)
        };
        for inventory in self.all_inventories().filter(is_live) {
            let (cluster, claimant) = (&inventory.cluster.identity, Node::Application(inventory.application.clone()));
            let is_anothers = |child: Node| self.parent(&child).is_some_and(|parent| *parent != claimant);
            let listed = inventory.current().filter(|entry| *cluster == self.hub && !entry.dropped);
            let lost = listed.map(|entry| &entry.key).filter(|key| Node::at(key).is_some_and(is_anothers));
            for key in inventory.claims.iter().map(|claim| &claim.key).chain(lost) {
                add(cluster, key, &claimant);
            }
        }
        for (name, set) in &self.sets {
            let (claimant, result) =
                (Node::Set(name.clone()), set.status.as_ref().and_then(|status| status.result.as_ref()));
            for wanted in result.iter().flat_map(|result| result.wanted.keys()) {
                let child = Node::Application(AppRef::new(&name.namespace, wanted));
                if self.parent(&child) != Some(&claimant) {
                    add(&self.hub, &child.key(), &claimant);
                }
            }
        }
        claims
    }
}
