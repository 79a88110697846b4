//! Random trees, and random commits to them.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::repository::{CLUSTERS, Kind, Node, Object, ObjectKind, ROOT, Repository};

pub struct Commit {
    /// What it does, for the message of a test that fails.
    pub summary: String,
    pub repository: Repository,
}

/// A first tree, and then `length` commits to it. A last one follows if it is needed to mend what is broken.
pub fn history(seed: u64, length: usize) -> Vec<Commit> {
    let mut author =
        Author { random: Rng::with_seed(seed), last_id: 0, repository: Repository::default(), earlier: Vec::new() };
    let root = Node {
        name: ROOT.into(),
        directory: ROOT.into(),
        parent: None,
        is_tenant: false,
        ..author.new_node(Kind::Parent, 0)
    };
    author.repository.nodes.insert(0, root);
    for _ in 0..author.random.usize(4..8) {
        author.attempt(Author::add_node);
    }
    for _ in 0..author.random.usize(1..4) {
        author.attempt(Author::add_object);
    }
    let mut commits = vec![author.commit("the first tree".to_owned())];
    while commits.len() <= length {
        let mut changes = Vec::new();
        for _ in 0..author.random.usize(1..4) {
            let change = CHANGES[author.random.usize(..CHANGES.len())];
            changes.extend(author.attempt(change));
        }
        if !changes.is_empty() {
            commits.push(author.commit(changes.join("; ")));
        }
    }
    commits.extend(author.mend().map(|summary| author.commit(summary)));
    commits
}

/// Edits the repository and says how, or returns `None` if it has nothing to work on.
type Change = fn(&mut Author) -> Option<String>;

/// Those that stand twice are chosen twice as often.
const CHANGES: [Change; 18] = [
    Author::move_object,
    Author::move_object,
    Author::split,
    Author::merge,
    Author::rename,
    Author::rename,
    Author::re_parent,
    Author::re_parent,
    Author::dissolve,
    Author::change_cluster,
    Author::break_node,
    Author::move_and_break,
    Author::mend,
    Author::revert,
    Author::remove_node,
    Author::remove_object,
    Author::add_node,
    Author::add_object,
];

struct Author {
    random: Rng,
    last_id: usize,
    repository: Repository,
    earlier: Vec<Repository>,
}

impl Author {
    fn commit(&mut self, summary: String) -> Commit {
        self.earlier.push(self.repository.clone());
        Commit { summary, repository: self.repository.clone() }
    }

    /// Tries a change a few times, until it leaves a sound repository.
    fn attempt(&mut self, change: Change) -> Option<String> {
        let before = self.repository.clone();
        for _ in 0..5 {
            match change(self) {
                Some(summary) if self.repository.is_sound() && self.repository != before => return Some(summary),
                _ => self.repository = before.clone(),
            }
        }
        None
    }

    fn new_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    fn pick(&mut self, fits: impl Fn(&Node) -> bool) -> Option<usize> {
        let fitting: Vec<_> = self.repository.nodes.iter().filter(|(_, node)| fits(node)).map(|(id, _)| *id).collect();
        self.random.choice(fitting)
    }

    fn pick_child(&mut self) -> Option<usize> {
        self.pick(|node| node.parent.is_some())
    }

    fn pick_parent(&mut self) -> Option<usize> {
        self.pick(|node| !node.holds_objects())
    }

    fn node(&mut self, id: usize) -> Option<&mut Node> {
        self.repository.nodes.get_mut(&id)
    }

    fn name(&self, id: usize) -> &str {
        &self.repository.nodes[&id].name
    }

    fn new_node(&mut self, kind: Kind, parent: usize) -> Node {
        let (id, above) = (self.new_id(), self.repository.nodes.get(&parent));
        Node {
            kind,
            name: format!("{}{id}", format!("{kind:?}").to_lowercase()),
            directory: format!("d{id}"),
            parent: Some(parent),
            cluster: CLUSTERS[usize::from(self.random.u8(..4) == 0)],
            is_tenant: above.is_some_and(|above| above.is_tenant || (!above.is_set() && self.random.u8(..5) == 0)),
            is_broken: false,
            objects: BTreeSet::new(),
        }
    }

    fn insert(&mut self, kind: Kind, parent: usize) -> usize {
        let node = self.new_node(kind, parent);
        self.repository.nodes.insert(self.last_id, node);
        self.last_id
    }

    /// Adds a node with something in it.
    fn add_node(&mut self) -> Option<String> {
        let kinds = [Kind::Workload, Kind::Workload, Kind::Parent, Kind::ListSet, Kind::GitSet, Kind::ClusterSet];
        let (kind, parent) = (self.random.choice(kinds)?, self.pick_parent()?);
        let id = self.insert(kind, parent);
        let holder = if self.node(id)?.holds_objects() { id } else { self.insert(Kind::Workload, id) };
        for _ in 0..self.random.usize(1..3) {
            self.add_object_to(holder)?;
        }
        Some(format!("add {} to {}", self.name(id), self.name(parent)))
    }

    fn add_object(&mut self) -> Option<String> {
        let holder = self.pick(Node::holds_objects)?;
        self.add_object_to(holder)
    }

    fn add_object_to(&mut self, holder: usize) -> Option<String> {
        use ObjectKind::*;
        let kind =
            self.random.choice([ConfigMap, ConfigMap, ConfigMap, VolumeClaim, VolumeClaim, VolumeClaim, Namespace])?;
        let objects = self.repository.nodes.values().flat_map(|node| &node.objects);
        let namespaces: Vec<_> = objects.filter(|object| object.kind == Namespace).map(|object| object.id).collect();
        let namespace = self.random.choice(namespaces).filter(|_| kind != Namespace && self.random.bool());
        let object = Object { id: self.new_id(), kind, namespace };
        self.node(holder)?.objects.insert(object);
        Some(format!("add {kind:?} {} to {}", object.id, self.name(holder)))
    }

    fn take_object(&mut self) -> Option<(usize, Object)> {
        let holder = self.pick(|node| !node.objects.is_empty())?;
        let object = *self.random.choice(&self.repository.nodes[&holder].objects)?;
        self.node(holder)?.objects.remove(&object);
        Some((holder, object))
    }

    fn remove_object(&mut self) -> Option<String> {
        let (holder, object) = self.take_object()?;
        Some(format!("remove object {} from {}", object.id, self.name(holder)))
    }

    fn move_object(&mut self) -> Option<String> {
        let ((from, object), to) = (self.take_object()?, self.pick(Node::holds_objects)?);
        self.node(to)?.objects.insert(object);
        Some(format!("move object {} from {} to {}", object.id, self.name(from), self.name(to)))
    }

    fn split(&mut self) -> Option<String> {
        let ((from, object), parent) = (self.take_object()?, self.pick_parent()?);
        let (to, cluster) = (self.insert(Kind::Workload, parent), self.node(from)?.cluster);
        let node = self.node(to)?;
        (node.objects, node.cluster) = ([object].into(), cluster);
        Some(format!(
            "split object {} off {} into {} under {}",
            object.id,
            self.name(from),
            self.name(to),
            self.name(parent)
        ))
    }

    fn merge(&mut self) -> Option<String> {
        let from = self.pick(Node::holds_objects)?;
        let merged = self.repository.nodes.remove(&from)?;
        let into = self.pick(Node::holds_objects)?;
        self.node(into)?.objects.extend(merged.objects);
        Some(format!("merge {} into {}", merged.name, self.name(into)))
    }

    fn rename(&mut self) -> Option<String> {
        let (id, number, what) =
            (self.pick_child()?, self.new_id(), self.random.choice(["name", "directory", "name and directory"])?);
        let node = self.node(id)?;
        let before = node.name.clone();
        if what.contains("name") {
            node.name = format!("{}{number}", before.trim_end_matches(char::is_numeric));
        }
        if what.contains("directory") {
            node.directory = format!("d{number}");
        }
        Some(format!("change the {what} of {before}, which is now {} in {}", node.name, node.directory))
    }

    fn re_parent(&mut self) -> Option<String> {
        let (child, parent) = (self.pick_child()?, self.pick_parent()?);
        self.node(child)?.parent = Some(parent);
        Some(format!("move {} under {}", self.name(child), self.name(parent)))
    }

    /// Removes a parent or a set, and gives its children to another.
    fn dissolve(&mut self) -> Option<String> {
        let id = self.pick(|node| node.parent.is_some() && !node.holds_objects())?;
        let dissolved = self.repository.nodes.remove(&id)?;
        let heir = self.pick_parent()?;
        for node in self.repository.nodes.values_mut().filter(|node| node.parent == Some(id)) {
            node.parent = Some(heir);
        }
        Some(format!("dissolve {} into {}", dissolved.name, self.name(heir)))
    }

    fn change_cluster(&mut self) -> Option<String> {
        let id = self.pick(|node| matches!(node.kind, Kind::Workload | Kind::GitSet))?;
        let node = self.node(id)?;
        node.cluster = CLUSTERS.into_iter().find(|cluster| *cluster != node.cluster)?;
        Some(format!("send {} to {}", node.name, node.cluster))
    }

    fn remove_node(&mut self) -> Option<String> {
        let id = self.pick_child()?;
        let (name, mut open) = (self.name(id).to_owned(), vec![id]);
        while let Some(id) = open.pop() {
            open.extend(self.repository.children(id).map(|(child, _)| child));
            self.repository.nodes.remove(&id);
        }
        Some(format!("remove {name}"))
    }

    fn break_node(&mut self) -> Option<String> {
        let id = self.pick(|node| node.holds_objects() || node.kind == Kind::Parent)?;
        self.node(id)?.is_broken = true;
        Some(format!("break {}", self.name(id)))
    }

    /// The worst slip in a move: the new home of the object does not render.
    fn move_and_break(&mut self) -> Option<String> {
        let ((from, object), to) = (self.take_object()?, self.pick(Node::holds_objects)?);
        let node = self.node(to)?;
        node.objects.insert(object);
        node.is_broken = true;
        Some(format!("move object {} from {} to {}, and break that", object.id, self.name(from), self.name(to)))
    }

    fn mend(&mut self) -> Option<String> {
        let was_broken = self.repository.is_broken();
        self.repository.nodes.values_mut().for_each(|node| node.is_broken = false);
        was_broken.then(|| "mend everything".to_owned())
    }

    fn revert(&mut self) -> Option<String> {
        let index = self.random.choice(0..self.earlier.len())?;
        self.repository = self.earlier[index].clone();
        Some(format!("revert to commit {index}"))
    }
}
