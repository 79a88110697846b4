//! Guard 3: a commit causes a deletion only after every node that could want the object has rendered that commit.
//! Otherwise an object that moves between Applications would be deleted and created again.
//!
//! An Application shows what it wants through the claims in its Inventory and a status at the commit. An ApplicationSet
//! shows it through the result in its status. A parent of either kind is finished only when each of its children has
//! the spec from that commit, because the new spec may want objects too.

use std::collections::{BTreeMap, BTreeSet};

use super::{AppTree, Node, progress_index::ProgressIndex, readers::Scope};
use crate::{
    AppRef, ClusterId, Reason,
    api::{Application, ApplicationSet, Commit, InventorySpec, Prune, Selector, SyncState},
    base::{text::some_of, url::is_same_repository},
    cluster::lookup::{Lookup, Registration},
};

/// An Inventory stores at most this many awaited Applications, and as many ApplicationSets.
const MAX_NAMED: usize = 200;
/// A stored list of up to this many nodes is always kept exact.
const MAX_EXACT: usize = 8;

/// An Application or ApplicationSet that is about to delete something.
#[derive(Clone, Debug)]
pub struct DeletingNode {
    pub node: Node,
    /// The generation of the spec that the node has rendered.
    pub generation: Option<i64>,
    /// The commits that the node has rendered.
    pub commits: Vec<Commit>,
    /// A user has chosen those commits, as in a rollback, so they need not be the newest.
    pub is_pinned: bool,
    /// The clusters on which the node deletes its own objects.
    pub clusters: Vec<ClusterId>,
}

/// The nodes that a deletion waits for, because it is not yet known which objects they want.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Awaited {
    pub nodes: BTreeSet<Node>,
    /// At least one of the nodes will catch up by itself in a moment, so even an approved deletion waits.
    pub is_brief: bool,
}

impl Awaited {
    /// Reads the awaited nodes that are stored in a prune.
    pub fn of(prune: &Prune) -> Self {
        let (applications, sets) = (prune.awaiting.iter().cloned(), prune.awaiting_sets.iter().cloned());
        Self {
            nodes: applications.map(Node::Application).chain(sets.map(Node::Set)).collect(),
            is_brief: prune.awaits_briefly,
        }
    }

    /// Stores the awaited nodes in a prune, replacing the earlier ones.
    pub fn store_in(&self, prune: &mut Prune) {
        (prune.awaiting, prune.awaiting_sets) = (self.applications(), self.sets());
        prune.awaits_briefly = self.is_brief;
    }

    /// Returns the list that `inventory` has stored in place of this one, if that list is long, the wait is brief, and
    /// most of it is still awaited. The prune waits for either list alike, and each new list costs two writes to the hub.
    pub fn or_stored_in(self, inventory: &InventorySpec) -> Self {
        let stored = inventory.prune.as_deref().map(Self::of).unwrap_or_default();
        let is_mostly_awaited = 2 * stored.nodes.intersection(&self.nodes).count() > stored.nodes.len();
        let is_close_enough = self.is_brief && stored.is_brief && stored.nodes.len() > MAX_EXACT && is_mostly_awaited;
        if is_close_enough { stored } else { self }
    }

    /// Adds a node, if it has yet to render the commit.
    pub(super) fn add(&mut self, node: &Node, progress: Progress) {
        if matches!(progress, Progress::Behind | Progress::Stuck) {
            self.is_brief |= progress == Progress::Behind;
            self.nodes.insert(node.clone());
        }
    }

    fn add_all(&mut self, other: &Self) {
        self.is_brief |= other.is_brief;
        self.nodes.extend(other.nodes.iter().cloned());
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn applications(&self) -> Vec<AppRef> {
        self.names(|node| matches!(node, Node::Application(_)))
    }

    pub fn sets(&self) -> Vec<AppRef> {
        self.names(|node| matches!(node, Node::Set(_)))
    }

    fn names(&self, is_of_kind: fn(&&Node) -> bool) -> Vec<AppRef> {
        self.nodes.iter().filter(is_of_kind).take(MAX_NAMED).map(|node| node.name().clone()).collect()
    }

    /// Explains why the deletion of `what` waits, or returns `None` if it does not. `way_out` tells the user how to go
    /// ahead without waiting, such as "run `unmoor app approve shop`".
    pub fn explain(&self, what: &str, way_out: &str) -> Option<String> {
        let kinds = [("Application", self.applications()), ("ApplicationSet", self.sets())];
        let named = kinds.iter().filter(|(_, names)| !names.is_empty());
        let who = some_of(named.map(|(kind, names)| format!("{kind} {}", some_of(names, ", "))), " and ");
        let has = if self.nodes.len() == 1 { "has" } else { "have" };
        let advice = match self.is_brief {
            true => "Unmoor checks again in a few seconds".to_owned(),
            false => format!("find the cause with `unmoor app list` and fix it, or {way_out} to go ahead anyway"),
        };
        (!self.is_empty()).then(|| {
            format!("{who} {has} not rendered this commit, so Unmoor cannot tell whether {what} moved there; {advice}")
        })
    }
}

/// A branch, tag or commit of a repository, with the Project through which it is fetched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision {
    pub project: String,
    pub repo_url: String,
    pub revision: String,
}

/// The commit that a revision points to now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Head {
    Commit(String),
    /// The repository has no such branch, tag or commit.
    Missing,
    Unknown,
}

/// Two commits of one revision.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub of: Revision,
    pub from: String,
    pub to: String,
}

/// A fact that the caller must look up and add to the [`Answers`] before it asks again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Question {
    Cluster(Selector),
    Head(Revision),
    /// Asks whether every file that the node could read is the same at both ends of these spans. For a parent, the
    /// answer must also cover [`AppTree::may_have_moved_below`].
    SameFiles(Node, Vec<Span>),
}

/// The caller's answers to each [`Question`] so far.
#[derive(Debug, Default)]
pub struct Answers {
    pub clusters: BTreeMap<Selector, Lookup>,
    pub heads: BTreeMap<Revision, Head>,
    /// The answers to [`Question::SameFiles`]. Use `false` if the files could not be compared.
    pub same_files: BTreeMap<Node, bool>,
}

/// How far one node has got with the commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Progress {
    /// The node's claims for the commit are stored.
    Rendered,
    /// The commit cannot affect the node.
    Unconcerned,
    /// The node will render the commit by itself.
    Behind,
    /// The node might not render the commit until a user fixes something.
    Stuck,
}

impl AppTree {
    /// Returns the nodes that `deleter` must wait for, or the questions that the caller must answer first. The tree
    /// must contain the deleter's intents, stored or assumed, if [`super::intents_shape_tree`] says that they matter.
    pub fn awaited(&self, deleter: &DeletingNode, answers: &Answers) -> Result<Awaited, BTreeSet<Question>> {
        let index = self.progress_index();
        let check = ProgressCheck { tree: self, index, deleter, scope: Scope::of(self, deleter), answers };
        let (mut awaited, mut questions) = (Awaited::default(), BTreeSet::new());
        let may_want = |node: &&Node| {
            **node != deleter.node && !self.is_removed(node) && self.may_claim(node) && check.scope.covers(self, node)
        };
        let mut others = Vec::new();
        for (placement, nodes) in &index.by_placement {
            let mut concerned = nodes.iter().filter(may_want);
            match check.may_be_in_scope(placement) {
                Ok(true) => others.extend(concerned),
                Ok(false) => {}
                Err(question) => questions.extend(concerned.next().map(|_| question)),
            }
        }
        for node in others.into_iter().chain(Some(&deleter.node).filter(|node| self.has(node))) {
            match check.progress(node) {
                Ok(Progress::Rendered) => {
                    if let Some(children) = index.pending_children.get(node) {
                        awaited.add_all(children);
                    }
                }
                Ok(progress) => awaited.add(node, progress),
                Err(question) => drop(questions.insert(question)),
            }
        }
        if questions.is_empty() { Ok(awaited) } else { Err(questions) }
    }
}

/// Checks the progress of each node on behalf of one deleter.
struct ProgressCheck<'a> {
    tree: &'a AppTree,
    index: &'a ProgressIndex,
    deleter: &'a DeletingNode,
    scope: Scope<'a>,
    answers: &'a Answers,
}

impl ProgressCheck<'_> {
    fn progress(&self, node: &Node) -> Result<Progress, Question> {
        if *node == self.deleter.node {
            return self.own_progress();
        }
        match node {
            Node::Application(name) => {
                self.tree.application(name).map_or(Ok(Progress::Unconcerned), |it| self.of_application(node, it))
            }
            Node::Set(name) => self.tree.set(name).map_or(Ok(Progress::Unconcerned), |set| self.of_set(node, set)),
        }
    }

    /// The deleter must be up to date too. The other nodes are compared with the newest commit, and that commit may
    /// have given the object back to the deleter.
    fn own_progress(&self) -> Result<Progress, Question> {
        let DeletingNode { node, generation, commits, is_pinned, .. } = self.deleter;
        if self.tree.generation(node) != *generation {
            return Ok(Progress::Behind);
        }
        if *is_pinned { Ok(Progress::Rendered) } else { self.compare_with_heads(node, commits) }
    }

    fn of_application(&self, node: &Node, application: &Application) -> Result<Progress, Question> {
        if !self.may_deploy_in_scope(application)? {
            return Ok(Progress::Unconcerned);
        }
        let Some(status) = application.current_status() else { return Ok(Progress::Behind) };
        if status.sync.status == SyncState::Unknown {
            let sources = application.spec.sources().iter().filter(|source| !source.is_chart());
            let followed = sources.map(|source| self.tree.revision(node, &source.repo_url, source.revision()));
            return self.of_broken(node, followed.collect());
        }
        // These Applications may not catch up by themselves: Argo CD may be down, and a manual sync or a rollback stays
        // at its commit for as long as it runs.
        let may_stay_behind = application.spec.engine.is_some()
            || (status.operation.is_some()
                && (application.pending_request().is_some() || application.reason() == Some(Reason::RolledBack)));
        Ok(match self.compare_with_heads(node, &self.tree.commits(node))? {
            Progress::Behind if may_stay_behind => Progress::Stuck,
            progress => progress,
        })
    }

    fn of_set(&self, node: &Node, set: &ApplicationSet) -> Result<Progress, Question> {
        let Some(status) = set.current_status() else { return Ok(Progress::Behind) };
        let Some(result) = &status.result else {
            return match set.spec.git_revisions() {
                Some(followed) => self
                    .of_broken(node, followed.iter().map(|(url, name)| self.tree.revision(node, url, name)).collect()),
                None => Ok(Progress::Stuck),
            };
        };
        self.compare_with_heads(node, &result.commits)
    }

    /// Rules out at once all Applications that have deployed to a cluster out of scope, and are not moving into it.
    fn may_be_in_scope(&self, placement: &Option<(Selector, ClusterId)>) -> Result<bool, Question> {
        let Some((selector, _)) = placement.as_ref().filter(|(_, used)| !self.scope.clusters.contains(used)) else {
            return Ok(true);
        };
        Ok(self.cluster(selector)?.found().is_some_and(|cluster| self.is_in_scope(cluster)))
    }

    fn is_in_scope(&self, cluster: &Registration) -> bool {
        cluster.identity.as_ref().is_some_and(|identity| self.scope.clusters.contains(identity))
    }

    fn may_deploy_in_scope(&self, application: &Application) -> Result<bool, Question> {
        let used = application.cluster().map(|cluster| &cluster.identity);
        let was_in_scope = used.is_some_and(|identity| self.scope.clusters.contains(identity));
        let Ok(selector) = application.spec.destination.selector() else { return Ok(was_in_scope || used.is_none()) };
        Ok(match self.cluster(&selector)? {
            Lookup::Found(cluster) if self.index.pruned_dead_clusters.contains(&cluster.name) => false,
            Lookup::Found(cluster) => self.is_in_scope(cluster),
            // An Application whose Cluster is gone wants nothing. But if its destination is new, the same commit may
            // have mistyped it, and the Application may still want the objects.
            Lookup::NotFound => {
                let inventory = used.and_then(|identity| self.tree.inventory(&application.reference(), identity));
                let is_edited = inventory.is_some_and(|inventory| inventory.destination != selector.to_string());
                // `added` means that a parent created this Application while it dropped another child, as in a rename.
                let entry = self.tree.entry_of(&Node::Application(application.reference()));
                (was_in_scope && is_edited) || (used.is_none() && entry.is_some_and(|(_, entry)| entry.added))
            }
            Lookup::Unknown(_) => was_in_scope || used.is_none(),
        })
    }

    /// Checks whether the commits that a node has read are the ones that its revisions point to now.
    fn compare_with_heads(&self, node: &Node, read: &[Commit]) -> Result<Progress, Question> {
        for commit in read.iter().filter(|commit| self.scope.reads(&commit.repo_url)) {
            match self.head(self.tree.revision(node, &commit.repo_url, &commit.revision))? {
                Head::Commit(head) if *head == commit.commit => {}
                Head::Commit(_) | Head::Missing => return Ok(Progress::Behind),
                Head::Unknown => return Ok(Progress::Stuck),
            }
        }
        Ok(Progress::Rendered)
    }

    /// Decides about a node that fails to render. The deletion does not wait for it if its spec, and every file that it
    /// could read, are unchanged since the deleter last had nothing to delete. Otherwise one team's broken Application
    /// would stop every prune in a monorepo.
    fn of_broken(&self, node: &Node, followed: Vec<Revision>) -> Result<Progress, Question> {
        if !self.tree.has_spec_as_at(node, self.scope.since) {
            return Ok(Progress::Stuck);
        }
        let mut spans = Vec::new();
        for revision in followed.into_iter().filter(|revision| self.scope.reads(&revision.repo_url)) {
            let head = match self.head(revision.clone())? {
                Head::Commit(head) => head,
                Head::Missing => continue,
                Head::Unknown => return Ok(Progress::Stuck),
            };
            let is_in = |commit: &&Commit| is_same_repository(&commit.repo_url, &revision.repo_url);
            let is_same_commit = |commit: &&Commit| commit.revision == revision.revision || commit.commit == *head;
            let Some(read) = self.scope.commits.iter().filter(is_in).find(is_same_commit) else { continue };
            if !self.scope.has_base_for(read) {
                return Ok(Progress::Stuck);
            }
            for base in self.scope.bases_of(read).filter(|base| base.commit != *head) {
                spans.push(Span { from: base.commit.clone(), to: head.clone(), of: revision.clone() });
            }
        }
        match self.answers.same_files.get(node) {
            _ if spans.is_empty() => Ok(Progress::Unconcerned),
            Some(true) => Ok(Progress::Unconcerned),
            Some(false) => Ok(Progress::Stuck),
            None => Err(Question::SameFiles(node.clone(), spans)),
        }
    }

    fn cluster(&self, selector: &Selector) -> Result<&Lookup, Question> {
        let known = self.tree.lookups.get(selector).or_else(|| self.answers.clusters.get(selector));
        known.ok_or_else(|| Question::Cluster(selector.clone()))
    }

    fn head(&self, revision: Revision) -> Result<&Head, Question> {
        self.answers.heads.get(&revision).ok_or(Question::Head(revision))
    }
}
