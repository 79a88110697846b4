//! What a repository holds at one commit, and what it therefore wants on each cluster.

use std::collections::{BTreeMap, BTreeSet};

/// The names of the Clusters. Each has the label `env: prod`.
pub const CLUSTERS: [&str; 2] = ["edge", "far"];
/// The name and the directory of the one Application that a person creates.
pub const ROOT: &str = "root";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectKind {
    ConfigMap,
    VolumeClaim,
    Namespace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Object {
    pub id: usize,
    pub kind: ObjectKind,
    /// The ID of the Namespace that it is in, unless it is in the destination's.
    pub namespace: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An Application that deploys objects.
    Workload,
    /// An Application that deploys Applications and sets.
    Parent,
    /// A set with an element for each of its workloads.
    ListSet,
    /// A set with a directory for each of its workloads.
    GitSet,
    /// A set that deploys its own objects to every cluster.
    ClusterSet,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub kind: Kind,
    pub name: String,
    pub directory: String,
    /// Only the root has none.
    pub parent: Option<usize>,
    pub cluster: &'static str,
    /// It is in the Project `team`, which does not administer.
    pub is_tenant: bool,
    /// Its directory has a file that does not parse.
    pub is_broken: bool,
    pub objects: BTreeSet<Object>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repository {
    /// By an ID that lasts through renames. That of the root is 0.
    pub(crate) nodes: BTreeMap<usize, Node>,
}

impl Node {
    pub fn holds_objects(&self) -> bool {
        matches!(self.kind, Kind::Workload | Kind::ClusterSet)
    }

    pub fn is_set(&self) -> bool {
        matches!(self.kind, Kind::ListSet | Kind::GitSet | Kind::ClusterSet)
    }
}

impl Repository {
    pub(crate) fn children(&self, parent: usize) -> impl Iterator<Item = (usize, &Node)> {
        self.nodes.iter().filter(move |(_, node)| node.parent == Some(parent)).map(|(id, node)| (*id, node))
    }

    fn git_set_of(&self, node: &Node) -> Option<&Node> {
        node.parent.map(|parent| &self.nodes[&parent]).filter(|parent| parent.kind == Kind::GitSet)
    }

    pub(crate) fn path(&self, node: &Node) -> String {
        self.git_set_of(node).map_or(node.directory.clone(), |set| format!("{}/{}", set.directory, node.name))
    }

    /// The Applications that a node stands for, each with its cluster.
    fn deployments(&self, node: &Node) -> Vec<(String, &'static str)> {
        match node.kind {
            Kind::Workload => vec![(node.name.clone(), self.git_set_of(node).unwrap_or(node).cluster)],
            Kind::Parent => vec![(node.name.clone(), "in-cluster")],
            Kind::ClusterSet => CLUSTERS.map(|cluster| (format!("{}-{cluster}", node.directory), cluster)).into(),
            Kind::ListSet | Kind::GitSet => Vec::new(),
        }
    }

    /// Each object that Git wants, by its cluster, with the name of its Application.
    pub fn wanted(&self) -> BTreeMap<(&'static str, Object), String> {
        let mut wanted = BTreeMap::new();
        for node in self.nodes.values() {
            for (application, cluster) in self.deployments(node) {
                wanted.extend(node.objects.iter().map(|object| ((cluster, *object), application.clone())));
            }
        }
        wanted
    }

    pub fn applications(&self) -> BTreeSet<String> {
        self.nodes.values().flat_map(|node| self.deployments(node)).map(|(name, _)| name).collect()
    }

    pub fn sets(&self) -> BTreeSet<String> {
        self.nodes.values().filter(|node| node.is_set()).map(|node| node.name.clone()).collect()
    }

    /// Each Application that is a child of another, with the name of that parent.
    pub fn children_of_applications(&self) -> Vec<(&str, &str)> {
        let children = self
            .nodes
            .values()
            .filter(|node| !node.is_set())
            .filter_map(|node| Some((node, &self.nodes[&node.parent?])));
        children
            .filter(|(_, parent)| !parent.is_set())
            .map(|(node, parent)| (node.name.as_str(), parent.name.as_str()))
            .collect()
    }

    pub fn is_broken(&self) -> bool {
        self.nodes.values().any(|node| node.is_broken)
    }

    /// Whether it is a tree in which each node may be where it is, and each object has its Namespace.
    pub(crate) fn is_sound(&self) -> bool {
        let is_placed = |node: &Node| {
            let Some(parent) = node.parent.map(|parent| &self.nodes[&parent]) else { return true };
            let above = std::iter::successors(node.parent, |id| self.nodes[id].parent);
            above.take(self.nodes.len()).any(|id| id == 0)
                && match parent.kind {
                    Kind::Parent => node.is_tenant || !parent.is_tenant,
                    Kind::ListSet | Kind::GitSet => node.kind == Kind::Workload && node.is_tenant == parent.is_tenant,
                    Kind::Workload | Kind::ClusterSet => false,
                }
        };
        let wanted = self.wanted();
        let has_namespace = |(cluster, object): &(&'static str, Object)| {
            object.namespace.is_none_or(|id| {
                wanted.contains_key(&(cluster, Object { id, kind: ObjectKind::Namespace, namespace: None }))
            })
        };
        self.nodes.values().all(is_placed) && wanted.keys().all(has_namespace)
    }
}
