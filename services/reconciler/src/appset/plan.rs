//! Reads what a set's generators need, and asks the model what becomes of its Applications. Nothing here writes.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;
use unmoor_model::{
    Problem, Reason,
    api::{Application, ApplicationSet, Commit, IndexKey, Lineage, SetResult, Source, Stored},
    appset::{Facts, Fate, Generated, Need, Place, Plan, generate},
    deletion::app_tree::{AppTree, Deleter},
    render::manifest::parse_one,
};
use unmoor_render::Snapshot;

use super::SetController;

impl SetController {
    pub(crate) fn applications_of(&self, set: &ApplicationSet) -> Vec<Arc<Application>> {
        let mut named = self.applications.referring_to(&IndexKey::ParentSet(set.reference()));
        named.retain(|application| set.has_generated(application));
        named
    }

    /// Reads the fleet now if any of the set's Applications was generated for a Cluster. The Applications come first,
    /// so that none can have been generated for a Cluster that is newer than the list.
    pub(crate) async fn facts_for(&self, set: &ApplicationSet) -> Result<(Vec<Arc<Application>>, Facts), Problem> {
        let existing = self.applications.with_prefix(set.namespace(), "");
        let has_cluster =
            |it: &Arc<Application>| Lineage::of(it).is_some_and(|it| it.set == set.name() && !it.clusters.is_empty());
        let clusters =
            if existing.iter().any(has_cluster) { Some(Arc::new(self.fleet.list_live().await?)) } else { None };
        Ok((existing, Facts { clusters, ..Facts::default() }))
    }

    pub(crate) async fn generate(
        &self,
        set: &Arc<ApplicationSet>,
        mut facts: Facts,
        fetch: bool,
    ) -> Result<(Generated, Vec<Commit>), Problem> {
        let project = set.spec.project();
        match &project {
            Some(project) => self.projects.rules(project)?.admit(set.namespace())?,
            None if set.namespace() == self.runtime.hub.namespace => {}
            None => {
                let why = "outside the control namespace, the template must name one Project, without values";
                return Err(Reason::NotPermitted.because(why));
            }
        }
        let mut snapshots = BTreeMap::new();
        loop {
            // Thousands of templates take a while.
            let own = set.clone();
            let step = tokio::task::spawn_blocking(move || (generate(&own, &facts), facts)).await;
            let result;
            (result, facts) = step.map_err(|_| Reason::GeneratorFailed.because("the template could not be filled"))?;
            match result {
                Ok(generated) => {
                    let commit = |((url, revision), snapshot): (&Place, &Snapshot)| {
                        Commit::new(url, if revision.is_empty() { "HEAD" } else { revision }, snapshot.revision())
                    };
                    return Ok((generated, snapshots.iter().map(commit).collect()));
                }
                Err(Need::Problem(problem)) => return Err(problem),
                Err(Need::Clusters) => facts.clusters = Some(Arc::new(self.fleet.list_live().await?)),
                Err(Need::Tree(place)) => {
                    let snapshot = self.snapshot_for(set, project.as_deref(), &place, fetch).await?;
                    facts.trees.insert(place.clone(), self.renderer.tree(&snapshot).await?);
                    snapshots.insert(place, snapshot);
                }
                Err(Need::Files(place, files)) => {
                    for (path, blob) in files {
                        let bytes = snapshots[&place].read(&blob).await?;
                        facts.files.insert(blob.id, self.renderer.parse(move || parse_one(&path, &bytes)).await?);
                    }
                }
            }
        }
    }

    /// As in Argo CD, a set whose Project depends on its values gets only the credentials that name no Project.
    async fn snapshot_for(
        &self,
        set: &ApplicationSet,
        project: Option<&str>,
        (url, revision): &Place,
        fetch: bool,
    ) -> Result<Snapshot, Problem> {
        let source = Source { repo_url: url.clone(), target_revision: revision.clone(), ..Source::default() };
        source.validate("git").map_err(|problem| Reason::GeneratorFailed.because(problem))?;
        let access = project
            .map_or_else(|| self.projects.keyring.access(url, ""), |project| self.projects.access(url, project))?;
        if self.sets.get(set.namespace(), set.name()).is_some() {
            self.set_repositories.lock().entry(set.reference()).or_default().insert(url.clone());
        }
        self.renderer.remotes.snapshot(&source, source.revision(), access, fetch.then(Instant::now)).await
    }

    /// Decides about the Applications that `plan` drops. `result` is what the set is about to record.
    pub(crate) async fn guard_deletions(
        &self,
        set: &ApplicationSet,
        plan: &mut Plan,
        result: SetResult,
    ) -> Result<(AppTree, Deleter), Problem> {
        let (assumed, deleter) = set.with_result(result);
        let tree = self.trees.tree_with_set(Arc::new(assumed)).await?;
        plan.guard_deletions(set, &tree, &self.trees.awaited(&tree, &deleter).await);
        Ok((tree, deleter))
    }

    /// What a pass would do now, and the tree in which it would do so.
    pub(crate) async fn dry_run_set(&self, set: &Arc<ApplicationSet>) -> Result<(Plan, AppTree), Problem> {
        let (existing, facts) = self.facts_for(set).await?;
        let fleet = facts.clusters.clone().unwrap_or_default();
        let (generated, commits) = self.generate(set, facts, true).await?;
        let mut plan = Plan::new(set, &generated, &existing, &fleet);
        let result = plan.result(commits, &[]);
        let (tree, _) = self.guard_deletions(set, &mut plan, result).await?;
        for name in self.generated_by_double_star(set, &generated, &existing).await?.keys() {
            if let Some((fate, _)) = plan.fates.get_mut(name).filter(|(fate, _)| *fate != Fate::Spare) {
                *fate = Fate::Held(Reason::ApprovalRequired.because(super::double_star::explanation(set, [name])));
            }
        }
        Ok((plan, tree))
    }
}
