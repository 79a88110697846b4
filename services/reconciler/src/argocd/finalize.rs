//! Ends a delegation by deleting the Argo CD Application (the delegate), with or without its objects.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use unmoor_kube::{Patch, Step};
use unmoor_model::{
    AppRef, Interrupt, ObjectKey, Problem, Reason,
    api::{
        Application, DeletionAction, Foreign, Inventory, InventorySpec, Stored, TEARDOWN_FINALIZER,
        dependencies::torn_down_before,
    },
    cluster::lookup::Lookup,
    deletion::finalizer::{Placement, reason_to_skip_teardown},
    interop::{
        delegation::{PAUSE_ANNOTATION, finalizers_for, first_error, key_for, resume},
        finalizer::{DelegateFacts, DelegateStep},
    },
    object::metadata::{Live, Observed},
};

use super::ArgoCd;

/// Argo CD writes its status often, and each such write makes a DELETE with a resourceVersion fail.
const DELETE_TRIES: usize = 50;

impl ArgoCd {
    /// Sets the delegate's finalizers to match `action`, and then deletes it. The DELETE requires the resourceVersion
    /// that has those finalizers, so nobody can change them in between. Returns the delegate if Argo CD is still
    /// deleting its objects.
    pub(super) async fn delete_argocd_app(
        &self,
        ours: &AppRef,
        key: &ObjectKey,
        action: DeletionAction,
    ) -> Result<Option<Value>, Problem> {
        let decide = |found: Option<(&Value, &Live)>| match found.map(|(_, live)| (finalizers_for(action, live), live))
        {
            Some((Some(finalizers), _)) => Step::Write(Patch::Merge, json!({"metadata": {"finalizers": finalizers}})),
            Some((None, live)) if action == DeletionAction::Teardown && live.annotation(PAUSE_ANNOTATION).is_some() => {
                Step::Write(Patch::Merge, resume())
            }
            _ => Step::Nothing,
        };
        for _ in 0..DELETE_TRIES {
            let theirs = self.settle_delegate(ours, key, decide).await?.unwrap_or_default();
            let Some(live) = theirs.as_ref().and_then(Live::of).filter(|live| !live.is_terminating()) else {
                return Ok(theirs.filter(|_| action == DeletionAction::Teardown));
            };
            let deleted = self.runtime.hub.delete_argocd_application(key, &live).await;
            deleted.map_err(|error| error.on_hub(format_args!("delete {key}")))?;
        }
        Err(Reason::HubUnavailable.because(format!("{key} keeps changing, and could not be deleted")))
    }

    /// Deletes the delegate but not its objects. The Inventory keeps the list of those objects.
    async fn abandon(&self, inventory: &Arc<Inventory>, key: &ObjectKey, why: &str) -> Result<(), Problem> {
        self.delete_argocd_app(&inventory.spec.application, key, DeletionAction::Orphan).await?;
        let note = |spec: &mut InventorySpec| {
            spec.foreign.iter_mut().for_each(|foreign| foreign.is_delegate = false);
            (spec.intent, spec.explanation) = (None, why.to_owned());
        };
        self.inventories.edit_spec(inventory, note).await.map(drop)
    }

    /// Abandons the delegate, and returns the reason to remove the finalizer. Returns `None` if a take-over has already
    /// marked some objects, because the normal teardown must still handle those.
    async fn abandon_or_tear_down(
        &self,
        inventory: &Arc<Inventory>,
        key: &ObjectKey,
        why: &str,
    ) -> Result<Option<String>, Problem> {
        self.abandon(inventory, key, why).await.map(|()| (!inventory.spec.has_own_objects()).then(|| why.to_owned()))
    }

    /// Carries out the Inventory's intent through Argo CD. Until Argo CD has finished, the error says what is pending.
    async fn carry_out_intent(
        &self,
        inventory: &Arc<Inventory>,
        key: &ObjectKey,
        action: DeletionAction,
    ) -> Result<(), Problem> {
        if let Some(theirs) = self.delete_argocd_app(&inventory.spec.application, key, action).await? {
            let says = first_error(&theirs).map(|it| format!(", and reports: {it}")).unwrap_or_default();
            return Err(Reason::Deleting.because(format!("Argo CD has not finished deleting {key}{says}")));
        }
        // Argo CD also removes its finalizer when it no longer knows the cluster. So the delegate's disappearance does
        // not prove that the objects are gone, and Unmoor checks the cluster itself.
        let mut left = Vec::from_iter(
            inventory
                .spec
                .foreign
                .iter()
                .filter(|_| action == DeletionAction::Teardown)
                .flat_map(|it| it.objects.clone()),
        );
        if let Some(cluster) = self.fleet.locate(&inventory.spec.cluster).await.found().filter(|it| it.usable().is_ok())
        {
            let observations = self.runtime.targets.get(cluster).await?.observe_all(left).await.into_iter();
            let stays = |it: &Observed<Live>| *it != Observed::Gone && !it.present().is_some_and(Live::is_terminating);
            left = observations.filter(|(_, it)| stays(it)).map(|(key, _)| key).collect();
        }
        let note = |spec: &mut InventorySpec| {
            let remains = |it: Box<Foreign>| Box::new(Foreign { is_delegate: false, objects: left.clone(), ..*it });
            spec.foreign = spec.foreign.take().filter(|_| !left.is_empty()).map(remains);
            if spec.foreign.is_some() {
                (spec.intent, spec.explanation) =
                    (None, "Argo CD removed its finalizer without deleting these objects".to_owned());
            }
        };
        self.inventories.edit_spec(inventory, note).await.map(drop)
    }

    /// Ends the delegations whose Cluster is deleted or draining, and continues the deletions that leftovers still have
    /// pending. This is for an Application that is live or already gone. A terminating one uses
    /// [`Self::finalize_delegation`].
    pub(crate) async fn reconcile_delegates(&self, placements: &[Placement]) -> Result<(), Problem> {
        for Placement { inventory, cluster } in placements {
            let Some(delegate) = inventory.spec.delegate() else { continue };
            let drains = cluster.found().is_some_and(|it| it.draining) || self.applications.is_unused(&inventory.spec);
            match inventory.spec.action() {
                _ if *cluster == Lookup::NotFound => {
                    self.abandon(inventory, &delegate.deployer, "its Cluster was deleted").await?
                }
                Some(action) if drains => self.carry_out_intent(inventory, &delegate.deployer, action).await?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Ends the delegation of a terminating Application. Returns the reason why the finalizer can be removed, or `None`
    /// if no delegate is left to wait for and the normal finalization should continue.
    pub(crate) async fn finalize_delegation(
        &self,
        application: &Arc<Application>,
        placements: &[Placement],
    ) -> Result<Option<String>, Interrupt> {
        let (ours, now) = (application.reference(), Timestamp::now());
        let placement = placements.iter().find_map(|it| Some((it, it.inventory.spec.delegate()?)));
        if (placement.is_none() && application.spec.engine.is_none()) || reason_to_skip_teardown(application).is_some()
        {
            return Ok(None);
        }
        let action = application.spec.deletion_action();
        let Some((Placement { inventory, cluster }, delegate)) = placement else {
            // No Inventory names a delegate. The Inventory was lost, or the delegate was never created.
            let key = application
                .spec
                .engine
                .as_ref()
                .map(|it| key_for(&self.runtime.hub.installation, &ours, &it.argocd.namespace));
            return match key.filter(|_| application.cluster().is_some() && placements.is_empty()) {
                Some(key)
                    if !self.runtime.hub.is_uninstalling().await?
                        && self.delete_argocd_app(&ours, &key, action).await?.is_some() =>
                {
                    Err(Reason::Deleting.because(format!("Argo CD has not finished deleting {key}")).into())
                }
                _ => Ok(None),
            };
        };

        let key = &delegate.deployer;
        let terminating =
            self.applications.select(|other| other.is_terminating() && other.has_finalizer(TEARDOWN_FINALIZER));
        let dependencies = terminating.iter().map(|other| (other.reference(), other.dependencies())).collect();
        let mut facts = DelegateFacts {
            application,
            delegate,
            cluster,
            intent: inventory.spec.action(),
            is_uninstalling: None,
            delegate_exists: None,
            dependents: torn_down_before(&ours, &dependencies),
            now,
        };
        loop {
            match facts.next_step() {
                DelegateStep::ReadWhetherUninstalling => {
                    facts.is_uninstalling = Some(self.runtime.hub.is_uninstalling().await?)
                }
                DelegateStep::ReadDelegate => {
                    let found = self.settle_delegate(&ours, key, |_| Step::Nothing).await?;
                    facts.delegate_exists = Some(found.unwrap_or_default().is_some());
                }
                DelegateStep::RecordIntent(action) => {
                    self.records.confirm_current(application).await?;
                    self.records.set_intent(inventory, action, &format!("Application {ours} was deleted")).await?;
                    facts.intent = Some(action);
                }
                DelegateStep::DeleteDelegate(action) => {
                    let latest = self.inventories.get(inventory.namespace(), inventory.name());
                    return Ok(self
                        .carry_out_intent(latest.as_ref().unwrap_or(inventory), key, action)
                        .await
                        .map(|()| None)?);
                }
                DelegateStep::Abandon(why) => return Ok(self.abandon_or_tear_down(inventory, key, why).await?),
                DelegateStep::Wait(problem) => return Err(problem.into()),
                DelegateStep::LeaveAlone => return Ok(None),
            }
        }
    }
}
