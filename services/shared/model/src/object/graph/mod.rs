//! The graph of which objects own which other objects on one cluster.
//!
//! Each object *offers* the links by which other objects can name it as their owner, and *needs* the links that name
//! its own owners. Both are indexed, so the cost of a walk depends on the objects that it visits, and not on the size
//! of the cluster. No walk uses recursion, so a long chain cannot overflow the stack.

mod summary;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet, VecDeque};

pub use summary::{Network, Summary};

use self::summary::Link;
use crate::{GroupKind, Uid};

/// The objects of one cluster, indexed by their ownership links.
#[derive(Default)]
pub struct Graph {
    objects: HashMap<Uid, Summary>,
    offered: HashMap<Link, HashSet<Uid>>,
    needed: HashMap<Link, HashSet<Uid>>,
}

/// An object that a walk has reached.
#[derive(Debug)]
pub struct Node<'a> {
    pub summary: &'a Summary,
    /// All owners of the object, including those that the walk did not visit.
    pub parents: Vec<&'a Summary>,
    /// True if the object is among its own ancestors.
    pub in_cycle: bool,
}

impl Graph {
    /// Adds an object, or replaces the object with the same UID.
    pub fn insert(&mut self, summary: Summary) {
        self.remove(&summary.uid);
        for (index, links) in [(&mut self.offered, &summary.offers), (&mut self.needed, &summary.needs)] {
            links.iter().for_each(|link| _ = index.entry(link.clone()).or_default().insert(summary.uid.clone()));
        }
        self.objects.insert(summary.uid.clone(), summary);
    }

    pub fn remove(&mut self, uid: &Uid) {
        let Some(summary) = self.objects.remove(uid) else { return };
        for (index, links) in [(&mut self.offered, &summary.offers), (&mut self.needed, &summary.needs)] {
            for link in links {
                if index.get_mut(link).is_some_and(|uids| uids.remove(uid) && uids.is_empty()) {
                    index.remove(link);
                }
            }
        }
    }

    pub fn remove_kind(&mut self, kind: &GroupKind) {
        let of_kind = self.objects.values().filter(|it| it.key.is((&kind.group, &kind.kind)));
        of_kind.map(|it| it.uid.clone()).collect::<Vec<_>>().iter().for_each(|uid| self.remove(uid));
    }

    pub fn get(&self, uid: &Uid) -> Option<&Summary> {
        self.objects.get(uid)
    }

    fn linked<'a>(&'a self, links: &[Link], index: &HashMap<Link, HashSet<Uid>>) -> Vec<&'a Summary> {
        let mut found: Vec<_> =
            links.iter().filter_map(|link| index.get(link)).flatten().filter_map(|uid| self.get(uid)).collect();
        found.sort_by_key(|summary| (&summary.key, &summary.uid));
        found.dedup_by_key(|summary| &summary.uid);
        found
    }

    /// The roots and all objects that they own, directly or indirectly. Each object appears once, nearest first.
    pub fn descendants<'a>(&'a self, roots: impl IntoIterator<Item = &'a Summary>) -> Vec<Node<'a>> {
        self.walk(roots, |summary| self.linked(&summary.offers, &self.needed))
    }

    /// The object and all its owners, direct or indirect. Each appears once, nearest first. `object` itself need not be
    /// in the graph.
    pub fn ancestors<'a>(&'a self, object: &'a Summary) -> Vec<Node<'a>> {
        self.walk([object], |summary| self.linked(&summary.needs, &self.offered))
    }

    fn walk<'a>(
        &'a self,
        starts: impl IntoIterator<Item = &'a Summary>,
        next: impl Fn(&Summary) -> Vec<&'a Summary>,
    ) -> Vec<Node<'a>> {
        let mut open = VecDeque::from_iter(starts);
        let mut places = HashMap::new();
        let mut nodes = Vec::new();
        while let Some(summary) = open.pop_front() {
            if !places.contains_key(&summary.uid) {
                places.insert(&summary.uid, nodes.len() as u32);
                nodes.push(Node { summary, parents: self.linked(&summary.needs, &self.offered), in_cycle: false });
                open.extend(next(summary));
            }
        }
        let places = &places;
        let edges = nodes
            .iter()
            .zip(0..)
            .flat_map(|(node, child)| node.parents.iter().filter_map(move |it| Some((*places.get(&it.uid)?, child))));
        let owning = petgraph::graph::DiGraph::<(), ()>::from_edges(edges);
        for ring in petgraph::algo::kosaraju_scc(&owning) {
            if ring.len() > 1 || owning.contains_edge(ring[0], ring[0]) {
                ring.iter().for_each(|place| nodes[place.index()].in_cycle = true);
            }
        }
        nodes
    }
}
