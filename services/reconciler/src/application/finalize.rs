//! Finalizes an Application that is being deleted. This module carries out the steps that the model's
//! `deletion::finalizer::finalize` returns, until the finalizer is removed or the teardown must wait.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;
use unmoor_model::{
    Interrupt, Problem,
    api::{
        Application, DeletionAction, DeletionPolicy, Inventory, InventorySpec, ReconcileResult, Stored,
        TEARDOWN_FINALIZER, cause, is_argocd_finalizer,
    },
    base::text::clipped,
    cluster::lookup::Lookup,
    deletion::finalizer::{FinalizeStep, Placement, finalize, reason_to_skip_teardown},
};
use unmoor_runtime::{Action, REREAD};

use super::ApplicationController;

/// After an Application's deadline has passed, one last reconcile gets this much time to write the intent.
const FINAL_ATTEMPT: Duration = Duration::from_secs(5);

impl ApplicationController {
    /// Works on the teardown, and removes the finalizer when the teardown ends or the deadline passes. `observed_at` is
    /// a time at which the Application was already known to be terminating.
    pub(crate) async fn finalize(
        &self,
        application: &Arc<Application>,
        observed_at: Instant,
    ) -> Result<Action, Interrupt> {
        if !application.has_finalizer(TEARDOWN_FINALIZER) {
            self.applications
                .remove_finalizers(&self.runtime.hub.priority_client, application, |_, it| is_argocd_finalizer(it))
                .await?;
            return self.drain_leftovers(&application.reference()).await;
        }
        let time_left = || {
            application.deadline().map(|it| it.duration_since(Timestamp::now()).try_into().unwrap_or(Duration::ZERO))
        };
        let was_overdue = time_left() == Some(Duration::ZERO);
        let limit = if was_overdue { FINAL_ATTEMPT } else { time_left().unwrap_or(Duration::MAX) };
        let interrupt =
            match tokio::time::timeout(limit, Box::pin(self.work_towards_finalizer_removal(application, observed_at)))
                .await
            {
                Ok(Ok(why)) => {
                    return Ok(self
                        .finalizers
                        .remove_finalizer(application, &why)
                        .await
                        .map(|_| Action::AwaitChange)?);
                }
                // The finalizer is removed after the deadline even if the hub refuses to store the intent. The objects
                // then become a held leftover.
                _ if was_overdue => {
                    return Ok(self
                        .finalizers
                        .remove_finalizer(application, "its deadline has passed")
                        .await
                        .map(|_| Action::AwaitChange)?);
                }
                Ok(Err(interrupt)) => interrupt,
                Err(_) => return Ok(Action::RequeueAfter(Duration::ZERO)),
            };
        if let Interrupt::Problem(problem) = interrupt {
            let until = application
                .deadline()
                .map(|it| format!("; Unmoor removes its finalizer at {it} at the latest"))
                .unwrap_or_default();
            let mut status = application.status.clone().unwrap_or_default();
            status.blocked_by = clipped(&problem.message, 2048);
            let problem = problem.reason.because(format!("the teardown waits: {problem}{until}"));
            let result = ReconcileResult::at(Timestamp::now());
            if let Err(problem) = self.report(application, status, Some(&problem), &[], result).await {
                tracing::warn!("{problem}");
            }
        }
        Ok(Action::RetryWithBackoff(time_left().map_or(REREAD, |left| left.min(REREAD))))
    }

    /// Returns the reason why the finalizer can be removed. If it cannot be removed yet, the error says what the
    /// teardown is waiting for.
    async fn work_towards_finalizer_removal(
        &self,
        application: &Arc<Application>,
        observed_at: Instant,
    ) -> Result<String, Interrupt> {
        self.honour_cascade_orphan(application).await?;
        let destination = self.destination(application).await;
        let mut is_uninstalling = None;
        if self.may_have_unseen_objects(application, destination.as_ref()).await? {
            is_uninstalling = Some(self.runtime.hub.was_uninstalling_at(observed_at).await?);
            if is_uninstalling == Some(false) && application.spec.engine.is_none() {
                self.replace_lost_record(application).await?;
            }
        }
        if let Some(why) = self
            .argocd
            .finalize_delegation(application, &self.own_placements(application, destination.as_ref()).await)
            .await?
        {
            return Ok(why);
        }
        let (mut has_pruned, mut intents_written_at) = (false, HashMap::new());
        loop {
            let placements = self.own_placements(application, destination.as_ref()).await;
            let step = finalize(application, &placements, is_uninstalling == Some(true), Timestamp::now());
            match step {
                FinalizeStep::RemoveFinalizer(why) => return Ok(why),
                // Every other step must first know whether Unmoor is being uninstalled. Removing the finalizer skips
                // this read, so that it costs only one request for each Application of a deleted Cluster.
                _ if is_uninstalling.is_none() => {
                    is_uninstalling = Some(self.runtime.hub.was_uninstalling_at(observed_at).await?)
                }
                FinalizeStep::RecordIntent(index, action) => {
                    // The cache may still show an Application that is gone and has been replaced by a new one of the
                    // same name. The intent would then delete the new Application's objects.
                    self.records.confirm_current(application).await?;
                    let (inventory, now) = (&placements[index].inventory, Timestamp::now());
                    let cause = cause::was_deleted(
                        &format!("Application {}", application.reference()),
                        cause::noted(&**application),
                    );
                    let set_intent = |spec: &mut InventorySpec| {
                        spec.set_intent(action, &cause, now);
                        spec.depends_on = application.dependencies();
                        spec.deletion_options = application.spec.sync_policy.deletion_options();
                        spec.deletion.undo_window.clone_from(&application.spec.deletion.undo_window);
                        self.projects.note_deletion_settings(spec);
                    };
                    let mut torn_down = inventory.spec.clone();
                    set_intent(&mut torn_down);
                    self.binning.put_application(application, &torn_down, &cause).await?;
                    self.inventories.edit_if_unchanged(inventory, set_intent).await?;
                    intents_written_at.insert(inventory.uid(), Instant::now());
                }
                FinalizeStep::Wait(problem) => return Err(problem.into()),
                FinalizeStep::TimeOut(indices) => return Ok(self.time_out(application, &placements, &indices).await?),
                FinalizeStep::TearDown(_) if has_pruned => {
                    return Err(Interrupt::stale("objects were added to the Inventory during the teardown"));
                }
                FinalizeStep::TearDown(indices) => {
                    let mut teardowns = Vec::new();
                    for placement in indices.iter().map(|index| &placements[*index]) {
                        let written_at = intents_written_at.get(&placement.inventory.uid()).copied();
                        teardowns.push(self.engine.tear_down(placement, written_at));
                    }
                    futures::future::join_all(teardowns).await.into_iter().collect::<Result<(), _>>()?;
                    has_pruned = true;
                }
            }
        }
    }

    /// Treats `kubectl delete --cascade=orphan` as the deletion policy Orphan. The policy is written to the spec,
    /// because Kubernetes soon removes its `orphan` finalizer. The reconcile then starts again.
    async fn honour_cascade_orphan(&self, application: &Arc<Application>) -> Result<(), Interrupt> {
        let inventories = self.inventories.of(&self.runtime.hub.namespace, &application.reference());
        let has_begun = !inventories.is_empty() && inventories.iter().all(|inventory| inventory.spec.intent.is_some());
        let would_delete = application.spec.deletion_action() == DeletionAction::Teardown
            && reason_to_skip_teardown(application).is_none();
        if has_begun || !would_delete || !self.applications.was_deleted_as_orphan(application).await? {
            return Ok(());
        }
        let orphan = |application: &mut Application| {
            application.spec.deletion.policy = DeletionPolicy::Orphan;
            Ok(())
        };
        self.applications.edit(application, orphan).await?;
        Err(Interrupt::stale("the Application's deletion policy is now Orphan"))
    }

    /// Reads from the hub the Inventories that are missing or empty in the cache. The cache can miss a write that was
    /// cancelled, and the finalizer would then be removed too early. Returns whether the Inventory for the cluster in
    /// the Application's status is lost.
    async fn may_have_unseen_objects(
        &self,
        application: &Application,
        destination: Option<&Lookup>,
    ) -> Result<bool, Problem> {
        let (control, used) = (&self.runtime.hub.namespace, application.cluster().map(|used| &used.identity));
        let destined =
            destination.and_then(Lookup::found).and_then(|it| it.identity.as_ref()).filter(|it| Some(*it) != used);
        let mut is_lost = false;
        for identity in used.into_iter().chain(destined) {
            let name = Inventory::name_for(&application.reference(), identity);
            if self.inventories.get(control, &name).is_none_or(|it| it.spec.is_empty() && it.spec.intent.is_none()) {
                is_lost |= self.inventories.fetch(control, &name).await?.is_none() && Some(identity) == used;
            }
        }
        Ok(is_lost && reason_to_skip_teardown(application).is_none())
    }

    async fn replace_lost_record(&self, application: &Application) -> Result<(), Interrupt> {
        let Some(cluster) = application.cluster() else { return Ok(()) };
        let registration = self.fleet.locate(cluster).await;
        let rules = self.projects.rules(&application.spec.project).ok().zip(registration.found());
        let account = rules.and_then(|(rules, cluster)| rules.account(application, cluster).ok()).unwrap_or_default();
        self.records
            .record(application, cluster.clone(), None)
            .await?
            .edit(|spec| spec.account.clone_from(&account))
            .await
    }

    async fn time_out(
        &self,
        application: &Application,
        placements: &[Placement],
        indices: &[usize],
    ) -> Result<String, Problem> {
        let why = match application.status.as_ref().map_or("", |status| &status.blocked_by) {
            "" => "its deadline passed before the teardown finished".to_owned(),
            blocked_by => format!("its deadline passed; the teardown waits: {blocked_by}"),
        };
        for index in indices {
            self.inventories
                .edit_spec(&placements[*index].inventory, |spec| spec.explanation = clipped(&why, 1024))
                .await?;
        }
        Ok(why)
    }
}
