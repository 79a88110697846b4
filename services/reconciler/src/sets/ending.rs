//! An ApplicationSet that is being deleted: hands its Applications over or deletes them, and then lets go.

use std::sync::Arc;

use serde_json::json;
use unmoor_model::{
    Problem, Reason,
    api::{ApplicationSet, ApplicationsSync, Stored, TEARDOWN_FINALIZER, cause, is_argocd_finalizer},
    base::text::some_of,
    deletion::app_tree::Node,
};

use super::pass::all;
use crate::Reconciler;

impl Reconciler {
    pub(super) async fn finalize_set(&self, set: &Arc<ApplicationSet>) -> Result<(), Problem> {
        if set.has_finalizer(TEARDOWN_FINALIZER) && !self.runtime.hub.is_uninstalling().await? {
            self.honour_cascade_orphan_of_set(set).await?;
            self.remove_applications(set).await?;
            // The mirror may lack an Application that was created a moment ago.
            self.applications.fetch_all().await?;
            self.remove_applications(set).await?;
        }
        let goes = |_: &ApplicationSet, name: &str| name == TEARDOWN_FINALIZER || is_argocd_finalizer(name);
        self.sets.store.remove_finalizers(&self.runtime.hub.priority_client, set, goes).await.map(drop)
    }

    /// `kubectl delete --cascade=orphan` keeps the Applications. That is written to the spec, since Kubernetes soon
    /// removes its own sign of it. The pass then begins again.
    async fn honour_cascade_orphan_of_set(&self, set: &Arc<ApplicationSet>) -> Result<(), Problem> {
        if !set.cascades() || !self.sets.store.was_deleted_as_orphan(set).await? {
            return Ok(());
        }
        let keep = |_: &ApplicationSet| {
            Some(json!({"spec": {"syncPolicy": {"applicationsSync": ApplicationsSync::CreateOnly}}}))
        };
        self.sets.store.merge(&self.runtime.hub.api, set, keep).await?;
        Err(Reason::Superseded.because("it no longer deletes its Applications"))
    }

    /// Fails while any is left to wait for. Each of them has a deadline of its own.
    async fn remove_applications(&self, set: &Arc<ApplicationSet>) -> Result<(), Problem> {
        let tree = self.tree_with_set(set.clone()).await?;
        let hand_overs = tree.hand_overs_below(&Node::Set(set.reference()));
        if !hand_overs.is_empty() {
            self.hand_over_children(&hand_overs).await?;
            return Err(Reason::Superseded.because("it has handed Applications over"));
        }
        let due: Vec<_> =
            tree.due_children(&set.reference()).into_iter().filter_map(|name| tree.application(name)).collect();
        if due.is_empty() {
            return Ok(());
        }
        let cause = cause::was_deleted(&format!("ApplicationSet {}", set.reference()), cause::noted(&**set));
        let live = due.iter().filter(|application| !application.is_terminating());
        all(Vec::from_iter(live.map(|application| self.delete_generated(set, application, &cause)))).await?;
        Err(Reason::Deleting
            .because(format!("it waits for the teardown of {}", some_of(due.iter().map(|it| it.name()), ", "))))
    }
}
