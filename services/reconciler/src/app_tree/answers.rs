//! Before a deletion, the model checks whether the objects may have moved to another Application. This module looks up
//! the facts about repositories and clusters that the check needs.

use std::sync::Arc;

use tokio::time::Instant;
use unmoor_model::{
    Problem, Reason,
    api::{Application, ApplicationSet, REVISION_SEPARATOR, Source},
    deletion::app_tree::{Answers, AppTree, Awaited, DeletingNode, Head, Node, Question, Revision, Span, Suspects},
    render::source::{Environment, access::Access, tree::Tree},
};
use unmoor_render::Snapshot;

use super::AppTrees;

/// The maximum number of commits, for each repository revision, that the cause of a deletion names.
const NAMED_COMMITS: usize = 3;

impl AppTrees {
    /// Returns the Applications and ApplicationSets that must render before `deleter` may delete anything. Until they
    /// have rendered, Unmoor cannot tell whether the objects have moved to one of them.
    pub(crate) async fn awaited(&self, tree: &AppTree, deleter: &DeletingNode) -> Awaited {
        let awaited = self.preview_awaited(tree, deleter).await;
        if awaited.is_brief {
            self.status_pacer.suspend();
        }
        awaited
    }

    /// Like [`awaited`](Self::awaited), but does not hurry the Applications that the deletion would wait for.
    pub(crate) async fn preview_awaited(&self, tree: &AppTree, deleter: &DeletingNode) -> Awaited {
        let (mut answers, began) = (Answers::default(), Instant::now());
        let own = tree.revisions_read_by(deleter);
        loop {
            let questions = match tree.awaited(deleter, &answers) {
                Ok(awaited) => return awaited,
                Err(questions) => questions,
            };
            for question in questions {
                match question {
                    Question::Cluster(selector) => {
                        let lookup = self.fleet.resolve(&selector).await;
                        answers.clusters.insert(selector, lookup);
                    }
                    Question::Head(revision) => {
                        // The same repository is cached separately for each URL and each Secret. The deleter's fetch
                        // updated only its own copy, so any other copy must be fetched now.
                        let is_own_copy = own.iter().any(|it| {
                            it.repo_url == revision.repo_url && self.access_to(it) == self.access_to(&revision)
                        });
                        let head = self.head(&revision, (!is_own_copy).then_some(began)).await;
                        answers.heads.insert(revision, head);
                    }
                    Question::SameFiles(node, spans) => {
                        let is_same = match &node {
                            Node::Application(name) if let Some(it) = tree.application(name) => {
                                self.reads_the_same(it, &spans).await
                            }
                            Node::Set(name) if let Some(set) = tree.set(name) => self.finds_the_same(set, &spans).await,
                            _ => Ok(false),
                        };
                        let is_same =
                            is_same == Ok(true) && self.moves_below(tree, &node, deleter, &spans).await == Ok(false);
                        answers.same_files.insert(node, is_same);
                    }
                }
            }
        }
    }

    fn access_to(&self, revision: &Revision) -> Result<Access, Problem> {
        self.projects.keyring.access(&revision.repo_url, &revision.project)
    }

    /// Returns a snapshot of the repository of `revision` at `at`, which is a branch, a tag or a commit.
    async fn snapshot_of(&self, revision: &Revision, at: &str, fetch: Option<Instant>) -> Result<Snapshot, Problem> {
        let source =
            Source { repo_url: revision.repo_url.clone(), target_revision: at.to_owned(), ..Source::default() };
        // The URL and the revision may come from an invalid Application, so they may never have been validated.
        source.validate("source")?;
        self.renderer.remotes.snapshot(&source, at, self.access_to(revision)?, fetch).await
    }

    async fn head(&self, revision: &Revision, fetch: Option<Instant>) -> Head {
        match self.snapshot_of(revision, &revision.revision, fetch).await {
            Ok(snapshot) => Head::Commit(snapshot.revision().to_owned()),
            Err(problem) if matches!(problem.reason, Reason::RevisionNotFound | Reason::InvalidSpec) => Head::Missing,
            Err(_) => Head::Unknown,
        }
    }

    /// Whether an Application would be rendered from the same files at the first and the last commit of each span.
    async fn reads_the_same(&self, application: &Application, spans: &[Span]) -> Result<bool, Problem> {
        let (spec, environment) = (&application.spec, Environment::of(application));
        let is_of =
            |span: &Span, source: &Source| span.of.repo_url == source.repo_url && span.of.revision == source.revision();
        spec.sources().iter().try_for_each(|source| source.validate("source"))?;
        // The deleter also reads the repository of each span, so the span's credentials can be used. Any other
        // repository must be allowed by this Application's Project.
        let access = |url: &str| match spans.iter().find(|span| span.of.repo_url == url) {
            Some(span) => self.access_to(&span.of),
            None => self.projects.access(url, &spec.project),
        };
        // Computes the render inputs with the span `rewound` at its first commit, and all other spans at their last.
        let inputs = async |rewound: Option<&Span>| {
            let revision_of = |source: &Source| match rewound.filter(|span| is_of(span, source)) {
                Some(span) => span.from.clone(),
                None => {
                    spans.iter().find(|span| is_of(span, source)).map_or(source.revision(), |span| &span.to).to_owned()
                }
            };
            let revision = Vec::from_iter(spec.sources().iter().map(revision_of)).join(REVISION_SEPARATOR);
            self.renderer.inputs(spec.sources(), &revision, &environment, &access).await
        };
        let now = inputs(None).await?;
        for span in spans {
            if inputs(Some(span)).await? != now {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether an ApplicationSet's Git generators would find the same results at the first and the last commit of each
    /// span.
    async fn finds_the_same(&self, set: &ApplicationSet, spans: &[Span]) -> Result<bool, Problem> {
        for span in spans {
            let [from, to] = self.ends_of(span).await?;
            if !set.spec.finds_the_same((&span.of.repo_url, &span.of.revision), &from, &to) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the commits in these spans may have moved an object to a child that the `broken` parent has not created
    /// yet.
    async fn moves_below(
        &self,
        tree: &AppTree,
        broken: &Node,
        deleter: &DeletingNode,
        spans: &[Span],
    ) -> Result<bool, Problem> {
        for span in spans {
            let [from, to] = self.ends_of(span).await?;
            if tree.may_have_moved_below(broken, &deleter.node, &span.of.repo_url, &from, &to) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn ends_of(&self, Span { of, from, to }: &Span) -> Result<[Arc<Tree>; 2], Problem> {
        let tree_at = async |commit| self.renderer.tree(&self.snapshot_of(of, commit, None).await?).await;
        Ok([tree_at(from).await?, tree_at(to).await?])
    }

    /// Describes the commits that led to a deletion, with their authors. The text is empty if no such commit is found.
    pub(crate) async fn blame(&self, suspects: Vec<Suspects>) -> String {
        let mut named = Vec::new();
        for Suspects { of, after, directories, is_only_cause } in suspects {
            let Ok(Snapshot::Commit(repository, head)) = self.snapshot_of(&of, &of.revision, None).await else {
                continue;
            };
            // If there was no earlier sync to compare with, only the newest commit is named.
            let limit = if after.is_some() { NAMED_COMMITS } else { 1 };
            let mut commits = repository.log(after.as_deref(), &head, &Vec::from_iter(directories), limit).await;
            if commits.is_empty() && is_only_cause {
                commits = repository.log(after.as_deref(), &head, &[], limit).await;
            }
            named.extend(commits);
        }
        named.join(" and ")
    }
}
