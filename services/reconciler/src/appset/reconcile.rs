//! Reconciles an ApplicationSet: creates, updates and deletes its Applications.

use std::sync::Arc;

use futures::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use serde_json::json;
use unmoor_model::{
    AppRef, Interrupt, Problem, Reason,
    api::{
        Application, ApplicationSet, ApplicationSetStatus, DeletionPolicy, REFRESH_ANNOTATION, ReconcileResult, Stored,
        TEARDOWN_FINALIZER,
        cause::{self, CAUSE_ANNOTATION},
        conditions::{add_warnings, conditions},
    },
    appset::{APPROVED_ANNOTATION, Facts, Fate, Generated, Plan},
    base::text::counted,
    deletion::{
        app_tree::{AppTree, DeletingNode, HubState, Node},
        plan::asks_to_be_kept,
    },
    object::metadata::Live,
};
use unmoor_runtime::{Action, REREAD, RESYNC};

use super::{Reading, SetController, double_star};

/// Runs all futures concurrently, and returns the first failure. A failure does not cancel the other futures.
pub(super) async fn all<T, E, F: Future<Output = Result<T, E>>>(
    work: impl IntoIterator<Item = F>,
) -> Result<Vec<T>, E> {
    FuturesUnordered::from_iter(work).collect::<Vec<_>>().await.into_iter().collect()
}

/// The results of one reconcile, from which the ApplicationSet's status is written.
struct Findings {
    /// The ApplicationSet with the status that the next write replaces. A reconcile can write the status twice.
    stored: Arc<ApplicationSet>,
    status: ApplicationSetStatus,
    pass: ReconcileResult,
    warnings: Vec<String>,
}

impl SetController {
    pub(crate) async fn reconcile_set(self: Arc<Self>, name: AppRef) -> Action {
        let set = self.sets.get(&name.namespace, &name.name);
        let Some(set) = set.filter(|_| self.runtime.replicas.owns(&name.to_string())) else {
            return Action::AwaitChange;
        };
        let mut findings = Findings {
            stored: set.clone(),
            status: set.status.clone().unwrap_or_default(),
            pass: ReconcileResult::at(Timestamp::now()),
            warnings: set.spec.warnings(),
        };
        let done = match set.is_terminating() {
            true => self.finalize_set(&set).await,
            false => self.reconcile_live_set(&set, &mut findings).await,
        };
        let problem = match done {
            Ok(()) if set.is_terminating() => return Action::AwaitChange,
            Ok(()) => None,
            Err(Interrupt::Stale(_)) => return Action::RetryWithBackoff(REREAD),
            Err(Interrupt::Problem(problem)) => Some(problem),
        };
        let next = match &problem {
            Some(problem) if !problem.reason.needs_user_action() => Action::RetryWithBackoff(REREAD),
            _ => Action::RequeueAfter(set.spec.poll_interval().map_or(RESYNC, |interval| interval.min(RESYNC))),
        };
        let Findings { mut stored, status, pass, warnings } = findings;
        let reported = self.report_on_set(&set, &mut stored, status, problem, &warnings, pass).await;
        reported.inspect_err(|problem| tracing::warn!("{problem}")).map_or(Action::RetryWithBackoff(REREAD), |()| next)
    }

    async fn reconcile_live_set(&self, set: &Arc<ApplicationSet>, findings: &mut Findings) -> Result<(), Interrupt> {
        let Findings { stored, status, pass, warnings } = findings;
        // Until the generators have run, it is unknown which Applications the ApplicationSet wants.
        status.result = None;
        let held = self.sets.add_finalizer(set, TEARDOWN_FINALIZER).await?;
        if !held.is_some_and(|it| it.has_finalizer(TEARDOWN_FINALIZER) && !it.is_terminating()) {
            return Err(Interrupt::stale("the ApplicationSet has been deleted"));
        }
        let (mut existing, facts) = self.facts_for(set).await?;
        let fleet = facts.clusters.clone().unwrap_or_default();
        // The Applications of deleted Clusters are removed before the generators run, so that a slow or broken
        // generator cannot delay their removal.
        let lost: Vec<_> = existing
            .extract_if(.., |it| set.has_generated(it) && set.lost_cluster(it, &fleet, true).is_some())
            .collect();
        all(lost.iter().map(|application| self.delete_without_teardown(application))).await?;

        let refresh = set.annotation(REFRESH_ANNOTATION).map(str::to_owned);
        let fetch = status.observed_generation != set.metadata.generation || status.observed_refresh != refresh;
        status.observed_refresh = refresh;
        let again = Facts { clusters: facts.clusters.clone(), ..Facts::default() };
        let (mut generated, mut commits) =
            self.generate(set, facts, if fetch { Reading::Fresh } else { Reading::Polled }).await?;
        let mut plan = Plan::new(set, &generated, &existing, &fleet);
        // Another replica may have written these Applications from a commit that this replica has not fetched yet.
        // Fetch before updating or deleting them, so that the newer work is not undone.
        let may_be_behind = self.runtime.replicas.may_be_several()
            && plan.fates.values().any(|it| matches!(it.0, Fate::Dropped | Fate::Update));
        // The answer of a plugin or a Git host may be half an hour old, and only a live read may justify a deletion.
        let deletes_on_an_answer = set.spec.poll_interval().is_some()
            && set.spec.deletes()
            && plan.having(&Fate::Dropped).any(|it| asks_to_be_kept(&Live::of_resource(&**it)).is_none());
        if !fetch && (may_be_behind || deletes_on_an_answer) {
            (generated, commits) = self.generate(set, again, Reading::Fresh).await?;
            plan = Plan::new(set, &generated, &existing, &fleet);
        }
        let kept = self.generated_by_double_star(set, &generated, &existing).await?;
        if !kept.is_empty() {
            warnings.push(double_star::explanation(set, kept.keys()));
            generated.extend(kept);
            plan = Plan::new(set, &generated, &existing, &fleet);
        }
        let (written, failure) = self.write_generated(set, &plan, &generated).await?;
        let result = plan.result(commits.clone(), &written);
        status.result = Some(result.clone());
        failure.map_or(Ok(()), Err)?;

        if plan.having(&Fate::Dropped).next().is_some() {
            let (tree, deleter) = self.guard_deletions(set, &mut plan, result).await?;
            if plan.having(&Fate::Delete).next().is_some() {
                // Each Application's teardown checks which of its siblings are deleted too. It reads that from the
                // ApplicationSet's status, so the status must be written first.
                let deleting = Reason::Deleting
                    .because("the ApplicationSet is deleting the Applications that it no longer generates");
                let so_far = ReconcileResult::at(pass.began);
                self.report_on_set(set, stored, status.clone(), Some(deleting), warnings, so_far).await?;
            }
            self.remove_dropped(set, &plan, &tree, &deleter).await?;
        }
        if !plan.has_surplus() {
            status.baseline = generated.len() as u32;
            let alone = HubState { sets: vec![set.clone()], ..self.runtime.hub.empty_state() };
            (pass.synced, pass.parents_synced) =
                (Some(commits), self.trees.parents_synced(&Node::Set(set.reference()), &**set, alone));
            let used_up = |it: &ApplicationSet| {
                it.annotation(APPROVED_ANNOTATION).map(|_| json!({"annotations": {APPROVED_ANNOTATION: null}}))
            };
            self.sets.edit_metadata(&self.runtime.hub.api, set, used_up).await?;
        }
        plan.problem().map_or(Ok(()), |problem| Err(problem.into()))
    }

    /// Creates and updates Applications, and removes those whose Cluster was deleted. Returns the Applications as they
    /// were written, and the first failure.
    async fn write_generated(
        &self,
        set: &ApplicationSet,
        plan: &Plan,
        generated: &Generated,
    ) -> Result<(Vec<Arc<Application>>, Option<Interrupt>), Interrupt> {
        if plan
            .fates
            .values()
            .any(|(fate, _)| matches!(fate, Fate::Create | Fate::Update | Fate::DeleteWithoutTeardown(_)))
        {
            self.confirm_set(set).await?;
        }
        let writes = plan.fates.iter().map(|(name, (fate, live))| async move {
            let written = match (fate, live, generated.get(name)) {
                (Fate::Create, _, Some(Ok(wanted))) => Some(self.applications.create(wanted).await?),
                (Fate::Update, Some(live), Some(Ok(wanted))) => {
                    let update = |it: &mut Application| {
                        if set.has_generated(it) {
                            *it = set.updated(it, wanted);
                        }
                        Ok(())
                    };
                    self.applications.edit(live, update).await?
                }
                (Fate::DeleteWithoutTeardown(_), Some(live), _) => {
                    self.delete_without_teardown(live).await.map(|()| None)?
                }
                _ => None,
            };
            // Someone else may have created an Application of this name a moment earlier.
            Ok(written.filter(|it| set.has_generated(it)).inspect(|it| self.queue.add(it.reference())))
        });
        let results: Vec<Result<_, Interrupt>> = FuturesUnordered::from_iter(writes).collect().await;
        let failure = results.iter().find_map(|result| result.clone().err());
        Ok((results.into_iter().flatten().flatten().collect(), failure))
    }

    /// Carries out the hand-overs and deletions of a plan that has passed the guards.
    async fn remove_dropped(
        &self,
        set: &ApplicationSet,
        plan: &Plan,
        tree: &AppTree,
        deleter: &DeletingNode,
    ) -> Result<(), Interrupt> {
        let (hand_overs, to_delete) =
            (tree.hand_overs_below(&deleter.node), Vec::from_iter(plan.having(&Fate::Delete)));
        if hand_overs.is_empty() && to_delete.is_empty() {
            return Ok(());
        }
        self.confirm_set(set).await?;
        self.trees.hand_over_children(&hand_overs).await?;
        let commits = self.trees.blame(tree.suspects(deleter)).await;
        let fleet = self.fleet.list().await.unwrap_or_default();
        let causes: Vec<_> =
            to_delete.iter().map(|application| set.why_dropped(application, &fleet, &commits)).collect();
        let deletions: Vec<_> =
            to_delete.iter().zip(&causes).map(|(it, cause)| self.delete_generated(set, it, cause)).collect();
        all(deletions).await.map(drop)
    }

    /// Fails if a live read shows that the ApplicationSet has changed since it was planned, or that Unmoor is being
    /// uninstalled.
    pub(crate) async fn confirm_set(&self, set: &ApplicationSet) -> Result<(), Interrupt> {
        let live = self.sets.fetch(set.namespace(), set.name()).await?;
        let essence = |it: &ApplicationSet| (it.uid(), it.metadata.generation);
        if live.as_deref().map(essence) == Some(essence(set)) && !self.runtime.hub.is_uninstalling().await? {
            Ok(())
        } else {
            Err(Interrupt::stale("the ApplicationSet has changed"))
        }
    }

    /// Deletes a generated Application. The deletion is skipped if the Application has left the ApplicationSet or
    /// received a keep mark since the plan was made.
    pub(super) async fn delete_generated(
        &self,
        set: &ApplicationSet,
        application: &Arc<Application>,
        cause: &str,
    ) -> Result<(), Interrupt> {
        if self.runtime.hub.is_read_only {
            return Err(Reason::ReadOnly
                .because(format!("Unmoor runs with --read-only; it would delete Application {}", application.name()))
                .into());
        }
        let may_delete = |it: &Application| set.has_generated(it) && asks_to_be_kept(&Live::of_resource(it)).is_none();
        let note = cause::note(&application.uid(), cause, Timestamp::now());
        let prepare = |it: &Application| {
            // The ApplicationSet's policy may have changed since the Application was last updated.
            let preserves = set.spec.sync_policy.preserve_resources_on_deletion;
            let mut patch = json!({"metadata": {"annotations": {CAUSE_ANNOTATION: note}}});
            if preserves {
                patch["spec"] = json!({"deletion": {"policy": DeletionPolicy::Orphan}});
            }
            may_delete(it).then_some(patch)
        };
        match self.applications.merge(&self.runtime.hub.api, application, prepare).await?.filter(|it| may_delete(it)) {
            Some(application) => self.delete_if_unchanged(&application).await,
            None => Ok(()),
        }
    }

    async fn delete_if_unchanged(&self, application: &Application) -> Result<(), Interrupt> {
        self.applications.delete_unchanged(application).await?;
        let after = self.applications.fetch(application.namespace(), application.name()).await?;
        if after.is_some_and(|it| it.uid() == application.uid() && !it.is_terminating()) {
            return Err(Interrupt::stale("an Application has changed"));
        }
        Ok(())
    }

    /// Deletes an Application without a teardown, because its Cluster is gone. The finalizer is removed first, and the
    /// DELETE requires that resourceVersion, so the deletion cannot lead to an intent.
    async fn delete_without_teardown(&self, application: &Arc<Application>) -> Result<(), Interrupt> {
        let mut released = Some(application.clone());
        if application.has_finalizer(TEARDOWN_FINALIZER) {
            released = self
                .finalizers
                .remove_finalizer(application, "the Cluster that it was generated for was deleted")
                .await?;
        }
        match released.filter(|it| !it.has_finalizer(TEARDOWN_FINALIZER)) {
            Some(released) => self.delete_if_unchanged(&released).await,
            None => Ok(()),
        }
    }

    async fn report_on_set(
        &self,
        set: &ApplicationSet,
        stored: &mut Arc<ApplicationSet>,
        mut status: ApplicationSetStatus,
        problem: Option<Problem>,
        warnings: &[String],
        pass: ReconcileResult,
    ) -> Result<(), Problem> {
        let (count, generation) = (self.applications_of(set).len(), set.metadata.generation);
        status.observed_generation = generation;
        status.rollout = self.rollouts.status(&ApplicationSet { status: Some(status.clone()), ..set.clone() });
        let problem = problem.or_else(|| status.rollout.as_ref()?.problem());
        let fine = format!("the ApplicationSet has {}", counted(count, "Application"));
        let state = problem.as_ref().map_or(Ok(("Generated", fine.as_str())), Err);
        let before = std::mem::take(&mut status.conditions);
        status.conditions = conditions(&before, state, generation, Timestamp::now());
        add_warnings(&mut status.conditions, &before, warnings, Timestamp::now());
        status.applications = count as u32;
        if stored.status.as_ref() != Some(&status) {
            tracing::info!("{}", problem.as_ref().map_or(&fine, |problem| &problem.message));
        }
        // An ApplicationSet without a Git generator can keep the same status for months. Its last sync would then be
        // older than the specs of its Applications, so a newer spec also counts as a reason to record a sync.
        let last_synced = status.milestones.last_synced.as_ref().map(|last| &last.at);
        let is_newer = |it: &Application| {
            it.status.as_ref().is_some_and(|status| status.milestones.spec_since.as_ref() > last_synced)
        };
        let has_news = stored.status.as_ref() != Some(&status) || !self.applications.select(is_newer).is_empty();
        status.milestones.note(pass, set.current_status().is_none(), has_news);
        if stored.status.as_ref() != Some(&status)
            && let Some(written) = self.sets.set_status(stored, &status).await?
        {
            *stored = written;
        }
        Ok(())
    }
}
