//! An ApplicationSet that is being deleted: hands its Applications over or deletes them, and then lets go.

use std::sync::Arc;

use serde_json::json;
use unmoor_model::{
    Interrupt, Reason,
    api::{ApplicationSet, ApplicationsSync, Stored, TEARDOWN_FINALIZER, cause, is_argocd_finalizer},
    appset::SetFinalizeStep,
    base::text::some_of,
};

use super::{SetController, reconcile::all};

impl SetController {
    pub(super) async fn finalize_set(&self, set: &Arc<ApplicationSet>) -> Result<(), Interrupt> {
        if set.has_finalizer(TEARDOWN_FINALIZER) && !self.runtime.hub.is_uninstalling().await? {
            self.honour_cascade_orphan_of_set(set).await?;
            self.remove_applications(set).await?;
            // The mirror may lack an Application that was created a moment ago.
            self.applications.fetch_all().await?;
            self.remove_applications(set).await?;
        }
        let goes = |_: &ApplicationSet, name: &str| name == TEARDOWN_FINALIZER || is_argocd_finalizer(name);
        Ok(self.sets.remove_finalizers(&self.runtime.hub.priority_client, set, goes).await.map(drop)?)
    }

    /// `kubectl delete --cascade=orphan` keeps the Applications. That is written to the spec, since Kubernetes soon
    /// removes its own sign of it. The pass then begins again.
    async fn honour_cascade_orphan_of_set(&self, set: &Arc<ApplicationSet>) -> Result<(), Interrupt> {
        if !set.cascades() || !self.sets.was_deleted_as_orphan(set).await? {
            return Ok(());
        }
        let keep = |_: &ApplicationSet| {
            Some(json!({"spec": {"syncPolicy": {"applicationsSync": ApplicationsSync::CreateOnly}}}))
        };
        self.sets.merge(&self.runtime.hub.api, set, keep).await?;
        Err(Interrupt::stale("it no longer deletes its Applications"))
    }

    /// Fails while any is left to wait for. Each of them has a deadline of its own.
    async fn remove_applications(&self, set: &Arc<ApplicationSet>) -> Result<(), Interrupt> {
        let tree = self.trees.tree_with_set(set.clone()).await?;
        match SetFinalizeStep::next(set, &tree) {
            SetFinalizeStep::RemoveFinalizer => Ok(()),
            SetFinalizeStep::HandOver(hand_overs) => {
                self.trees.hand_over_children(&hand_overs).await?;
                Err(Interrupt::stale("it has handed Applications over"))
            }
            SetFinalizeStep::TearDown { delete, awaited } => {
                let cause = cause::was_deleted(&format!("ApplicationSet {}", set.reference()), cause::noted(&**set));
                let applications = delete.iter().filter_map(|name| tree.application(name));
                all(Vec::from_iter(applications.map(|application| self.delete_generated(set, application, &cause))))
                    .await?;
                let names = some_of(awaited.iter().map(|application| &application.name), ", ");
                Err(Reason::Deleting.because(format!("it waits for the teardown of {names}")).into())
            }
        }
    }
}
