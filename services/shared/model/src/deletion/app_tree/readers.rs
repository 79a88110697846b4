//! Finds the commits that may have caused a deletion, and the other nodes that read the same repositories.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{AppTree, DeletingNode, Node, Revision};
use crate::{
    ClusterId,
    api::{Commit, LastSync, Milestones, REVISION_SEPARATOR, Stored, commits},
    base::url::{is_same_repository, public_url},
    render::source::tree::Tree,
};

/// The directories are passed to Git on one command line, so their number is limited.
const MAX_DIRECTORIES: usize = 100;

/// Describes where to search one revision's history for the commit that caused a deletion.
pub struct Suspects {
    pub of: Revision,
    /// The last commit that caused no deletion, if that is known.
    pub after: Option<String>,
    /// The likely commits are those that changed a file in one of these directories.
    pub directories: BTreeSet<String>,
    /// The spec has not changed, so one of the commits is the cause even if none of them changed those directories.
    pub is_only_cause: bool,
}

/// The part of the tree that the change behind a deletion can affect. The same commit, or the same change to a parent,
/// could have moved an object anywhere within this scope.
pub(super) struct Scope<'a> {
    /// The commits that led to the deletion.
    pub commits: Vec<Commit>,
    /// The commits that the same revisions pointed to when the deleter, and each Application that it removes, last had
    /// nothing to delete.
    pub bases: Vec<Commit>,
    /// The earliest of those moments. It is `None` if one of them is unknown.
    pub since: Option<Timestamp>,
    has_new_spec: bool,
    /// The deleter, and its parents too if they may have changed its spec since then.
    parents: Vec<&'a Node>,
    /// The clusters on which objects are to be deleted, and the hub.
    pub clusters: BTreeSet<ClusterId>,
}

impl<'a> Scope<'a> {
    pub fn of(tree: &'a AppTree, deleter: &'a DeletingNode) -> Self {
        let (last, has_new_spec) = tree.base_of(&deleter.node);
        let mut parents = tree.path_to_root(&deleter.node);
        parents.truncate(if has_new_spec { parents.len() } else { 1 });
        let mut scope = Self {
            commits: deleter.commits.clone(),
            has_new_spec,
            since: last.as_ref().map(|last| last.at.0),
            bases: last.map(|last| last.commits).unwrap_or_default(),
            clusters: deleter.clusters.iter().chain([&tree.hub]).cloned().collect(),
            parents,
        };
        scope.commits.extend(scope.parents[1..].iter().flat_map(|parent| tree.commits(parent)));
        for removed in tree.removed_below(&deleter.node) {
            scope.add_removed(tree, removed);
        }
        scope
    }

    /// Widens the scope back to a removed Application's own last sync. An earlier commit may have moved an object out
    /// of that Application. If the prune for that commit still waits, the teardown would delete that object too.
    fn add_removed(&mut self, tree: &AppTree, removed: &Node) {
        let Node::Application(name) = removed else { return };
        let inventories = tree.inventories_of(name).filter(|inventory| !inventory.is_empty());
        let clusters: Vec<_> = inventories.map(|inventory| inventory.cluster.identity.clone()).collect();
        if clusters.is_empty() {
            return;
        }
        self.clusters.extend(clusters);
        match tree.base_of(removed).0 {
            Some(LastSync { at, commits }) => {
                for commit in commits {
                    if !self.reads(&commit.repo_url) {
                        self.commits.push(commit.clone());
                        self.bases.push(commit);
                    } else if self.has_base_for(&commit)
                        && !self.bases.iter().chain(&self.commits).any(|it| *it == commit)
                    {
                        // The last commit that a removed Application synced may be the one that removes it. Comparing
                        // from there would show no change. So that commit is added only if a parent already gives a
                        // commit to compare from.
                        self.since = self.since.min(Some(at.0));
                        self.bases.push(commit);
                    }
                }
            }
            None => self.since = None,
        }
        let unsynced = tree.commits(removed).into_iter().filter(|commit| !self.reads(&commit.repo_url));
        self.commits.extend(unsynced.collect::<Vec<_>>());
    }

    pub fn has_base_for(&self, commit: &Commit) -> bool {
        self.bases_of(commit).next().is_some()
    }

    pub fn bases_of<'s>(&'s self, read: &'s Commit) -> impl Iterator<Item = &'s Commit> {
        let is_same =
            |base: &&Commit| is_same_repository(&base.repo_url, &read.repo_url) && base.revision == read.revision;
        self.bases.iter().filter(is_same)
    }

    pub fn reads(&self, url: &str) -> bool {
        self.commits.iter().any(|commit| is_same_repository(&commit.repo_url, url))
    }

    /// Whether a node reads one of the repositories, or gets its spec from something that is in scope.
    pub fn covers(&self, tree: &AppTree, node: &Node) -> bool {
        let is_in_scope =
            |node: &Node| self.parents.contains(&node) || tree.repositories(node).iter().any(|url| self.reads(url));
        tree.path_to_root(node).into_iter().any(is_in_scope)
    }
}

impl AppTree {
    /// The Git repositories that a node reads or, for a set, that its Applications would.
    fn repositories(&self, node: &Node) -> Vec<&str> {
        match node {
            Node::Application(name) => {
                let sources = self.application(name).into_iter().flat_map(|application| application.spec.sources());
                sources.filter(|source| !source.is_chart()).map(|source| source.repo_url.as_str()).collect()
            }
            Node::Set(name) => {
                // A URL in a generator can be a template. The status has the URL that it expanded to.
                let status = self.set(name).and_then(|set| set.status.as_ref());
                let read = status.and_then(|status| status.result.as_ref()).map(|result| &result.commits);
                let read = read.or(self.last_synced(node).map(|last| &last.commits)).into_iter().flatten();
                let named = self.set(name).into_iter().flat_map(|set| set.spec.repositories());
                named.chain(read.map(|commit| commit.repo_url.as_str())).collect()
            }
        }
    }

    /// Returns each Git revision that a node follows, with the commit that it last read. The commit is empty if the
    /// node has read none.
    pub(super) fn commits(&self, node: &Node) -> Vec<Commit> {
        match node {
            Node::Application(name) => self.application(name).map_or_else(Vec::new, |application| {
                let sources = application.spec.sources();
                let revision = application.status.as_ref().map_or("", |status| &status.sync.revision);
                commits(sources, &format!("{revision}{}", REVISION_SEPARATOR.repeat(sources.len())))
            }),
            Node::Set(name) => {
                let result = self.set(name).and_then(|set| set.status.as_ref()?.result.as_ref());
                result.map(|result| result.commits.clone()).unwrap_or_default()
            }
        }
    }

    fn milestones(&self, node: &Node) -> Option<&Milestones> {
        match node {
            Node::Application(name) => Some(&self.application(name)?.status.as_ref()?.milestones),
            Node::Set(name) => Some(&self.set(name)?.status.as_ref()?.milestones),
        }
    }

    fn last_synced(&self, node: &Node) -> Option<&LastSync> {
        self.milestones(node)?.last_synced.as_ref()
    }

    /// Returns the sync that a deletion by this node is compared with, and whether the node's spec may have changed
    /// since its own last sync.
    fn base_of(&self, node: &Node) -> (Option<LastSync>, bool) {
        let milestones = self.milestones(node).cloned().unwrap_or_default();
        let has_new_spec = !self.has_spec_as_at(node, milestones.last_synced.as_ref().map(|last| last.at.0));
        let last = match has_new_spec && self.parent(node).is_some() {
            true => milestones.parents_synced.as_ref().and(milestones.synced_with_parents()),
            false => milestones.last_synced,
        };
        (last, has_new_spec)
    }

    /// Returns the last sync of a child's parents, unless they have given the child a newer spec than this tree shows.
    /// The tree need only contain the child, its parent, and that parent's Inventory on the hub.
    pub fn parents_synced(&self, child: &Node) -> Option<LastSync> {
        let parent = self.parent(child)?;
        let written = match parent {
            Node::Application(_) => self.entry_of(child)?.1.generation,
            Node::Set(name) => *self.set(name)?.status.as_ref()?.result.as_ref()?.wanted.get(&child.name().name)?,
        };
        self.milestones(parent).filter(|_| self.generation(child) >= Some(written))?.synced_with_parents()
    }

    /// Whether a node's spec is known not to have changed since `moment`.
    pub(super) fn has_spec_as_at(&self, node: &Node, moment: Option<Timestamp>) -> bool {
        let current = match node {
            Node::Application(name) => self.application(name).and_then(|it| Some(&it.current_status()?.milestones)),
            Node::Set(name) => self.set(name).and_then(|set| Some(&set.current_status()?.milestones)),
        };
        current.and_then(|it| it.spec_since.as_ref()).zip(moment).is_some_and(|(since, moment)| since.0 <= moment)
    }

    /// Returns where to look for the commits that caused a deletion.
    pub fn suspects(&self, deleter: &DeletingNode) -> Vec<Suspects> {
        let scope = Scope::of(self, deleter);
        let nodes = || scope.parents.iter().copied().chain(self.removed_below(&deleter.node));
        let mut found = Vec::<Suspects>::new();
        for (node, read) in scope.parents.iter().flat_map(|node| {
            let commits = if **node == deleter.node { deleter.commits.clone() } else { self.commits(node) };
            commits.into_iter().map(move |commit| (*node, commit))
        }) {
            let is_same =
                |url: &str, revision: &str| is_same_repository(url, &read.repo_url) && revision == read.revision;
            if found.iter().any(|earlier| is_same(&earlier.of.repo_url, &earlier.of.revision)) {
                continue;
            }
            let applications = nodes()
                .filter(|node| matches!(node, Node::Application(_)))
                .filter_map(|node| self.application(node.name()));
            let sources = applications
                .flat_map(|application| application.spec.sources())
                .filter(|it| is_same(&it.repo_url, it.revision()));
            found.push(Suspects {
                of: self.revision(node, &read.repo_url, &read.revision),
                after: scope.bases_of(&read).next().map(|base| base.commit.clone()),
                directories: sources.filter_map(|source| source.directory().ok()).take(MAX_DIRECTORIES).collect(),
                is_only_cause: !scope.has_new_spec,
            });
        }
        found
    }

    /// Returns the revision of each commit that the deleter has rendered.
    pub fn revisions_read_by(&self, deleter: &DeletingNode) -> Vec<Revision> {
        deleter.commits.iter().map(|read| self.revision(&deleter.node, &read.repo_url, &read.revision)).collect()
    }

    /// Builds a [`Revision`] for a node. A URL in a status has its credentials removed, so the matching URL from the
    /// spec is used if there is one.
    pub(super) fn revision(&self, node: &Node, url: &str, revision: &str) -> Revision {
        let project = self.project(node);
        let repo_url =
            self.repositories(node).into_iter().find(|named| *named == url || public_url(named) == url).unwrap_or(url);
        Revision { project: project.unwrap_or_default(), repo_url: repo_url.to_owned(), revision: revision.to_owned() }
    }

    pub(super) fn generation(&self, node: &Node) -> Option<i64> {
        match node {
            Node::Application(name) => self.application(name)?.metadata.generation,
            Node::Set(name) => self.set(name)?.metadata.generation,
        }
    }

    /// Whether a deletion may have to wait for this node. A node that no Project has ever admitted must not be able to
    /// hold up a prune. A node with an admitted ancestor does count, because its Project may only be mistyped.
    pub(super) fn may_claim(&self, node: &Node) -> bool {
        self.path_to_root(node).into_iter().any(|node| self.is_admitted(node))
    }

    /// Whether the change between two Git trees may have moved an object to a child that a broken parent has yet to
    /// create or update. Such a child could read any file. So the answer is no only if each new or changed file belongs
    /// to another Application.
    pub fn may_have_moved_below(&self, broken: &Node, deleter: &Node, url: &str, from: &Tree, to: &Tree) -> bool {
        if !self.may_be_a_parent(broken) {
            return false;
        }
        let (below, mut explained) = (self.subtree(broken, |child| child != deleter), BTreeSet::new());
        for (name, application) in &self.applications {
            let node = Node::Application(name.clone());
            if below.contains(&&node) || self.is_removed(&node) {
                continue;
            }
            let sources = application.spec.sources().iter().filter(|source| is_same_repository(&source.repo_url, url));
            for directory in sources.filter_map(|source| source.directory().ok()) {
                // The directories of children are often inside their parent's.
                let owns_subdirectories = !directory.is_empty() && self.children(&node).is_empty();
                let is_own = |path: &&String| {
                    owns_subdirectories || path.rsplit_once('/').map_or("", |(parent, _)| parent) == directory
                };
                explained.extend(to.below(&directory).map(|(path, _)| path).filter(is_own));
            }
        }
        let before: BTreeMap<_, _> = from.below("").collect();
        to.below("").any(|(path, file)| before.get(path) != Some(&file) && !explained.contains(path))
    }

    fn may_be_a_parent(&self, node: &Node) -> bool {
        let Node::Application(name) = node else { return true };
        let has_never_applied = self.inventory(name, &self.hub).is_some_and(|inventory| inventory.entries.is_empty());
        has_never_applied || !self.children(node).is_empty()
    }

    fn is_admitted(&self, node: &Node) -> bool {
        match node {
            Node::Application(name) => self.application(name).is_some_and(|application| {
                let rules = self.projects.get(&application.spec.project);
                application.cluster().is_some()
                    || rules.is_some_and(|rules| rules.admit_application(application).is_ok())
            }),
            Node::Set(name) => self.set(name).is_some_and(|set| {
                let rules = set.spec.project().and_then(|project| self.projects.get(&project));
                set.namespace() == self.control_namespace
                    || rules.is_some_and(|rules| rules.admit(set.namespace()).is_ok())
            }),
        }
    }
}
