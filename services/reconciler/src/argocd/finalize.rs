//! The end of a delegation: Argo CD's Application goes, with its objects or without.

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
        delegation::{PAUSE_ANNOTATION, complaint, finalizers_for, key_for, resume},
        finalizer::{DelegateFacts, DelegateStep},
    },
    object::metadata::{Live, Observed},
};

use super::ArgoCd;

/// Argo CD writes its status often, and each such write makes a DELETE with a resourceVersion fail.
const DELETE_TRIES: usize = 50;

impl ArgoCd {
    /// The DELETE names the version that has the right finalizers, so nobody can change them in between. Returns Argo
    /// CD's Application if Argo CD still has work to do on it.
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

    /// Lets Argo CD's Application go, and keeps the list of what it had deployed.
    async fn abandon(&self, inventory: &Arc<Inventory>, key: &ObjectKey, why: &str) -> Result<(), Problem> {
        self.delete_argocd_app(&inventory.spec.application, key, DeletionAction::Orphan).await?;
        let note = |spec: &mut InventorySpec| {
            spec.foreign.iter_mut().for_each(|foreign| foreign.is_delegate = false);
            (spec.intent, spec.explanation) = (None, why.to_owned());
        };
        self.inventories.edit_spec(inventory, note).await.map(drop)
    }

    /// Objects that a take-over has already marked are left to the usual teardown.
    async fn give_up_on(
        &self,
        inventory: &Arc<Inventory>,
        key: &ObjectKey,
        why: &str,
    ) -> Result<Option<String>, Problem> {
        self.abandon(inventory, key, why).await.map(|()| (!inventory.spec.has_own_objects()).then(|| why.to_owned()))
    }

    /// Carries out the intent on record. Fails with what it waits for.
    async fn work_off_delegate(
        &self,
        inventory: &Arc<Inventory>,
        key: &ObjectKey,
        action: DeletionAction,
    ) -> Result<(), Problem> {
        if let Some(theirs) = self.delete_argocd_app(&inventory.spec.application, key, action).await? {
            let says = complaint(&theirs).map(|it| format!(", and says: {it}")).unwrap_or_default();
            return Err(Reason::Deleting.because(format!("Argo CD has not finished deleting {key}{says}")));
        }
        // Argo CD also lets go when it no longer knows the cluster, so its word is not enough.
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
            let remains = |it| Foreign { is_delegate: false, objects: left.clone(), ..it };
            spec.foreign = spec.foreign.take().filter(|_| !left.is_empty()).map(remains);
            if spec.foreign.is_some() {
                (spec.intent, spec.explanation) = (None, "Argo CD has let go without deleting them".to_owned());
            }
        };
        self.inventories.edit_spec(inventory, note).await.map(drop)
    }

    /// For an Application that is not terminating, or is gone: its Cluster may be deleted, or draining.
    pub(crate) async fn reconcile_delegates(&self, placements: &[Placement]) -> Result<(), Problem> {
        for Placement { inventory, cluster } in placements {
            let Some(delegate) = inventory.spec.delegate() else { continue };
            let drains = cluster.found().is_some_and(|it| it.draining) || self.applications.has_left(&inventory.spec);
            match inventory.spec.action() {
                _ if *cluster == Lookup::NotFound => {
                    self.abandon(inventory, &delegate.deployer, "its Cluster was deleted").await?
                }
                Some(action) if drains => self.work_off_delegate(inventory, &delegate.deployer, action).await?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns why the finalizer can go, or `None` if no delegate is left to wait for.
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
        let action = application.spec.deletion.action();
        let Some((Placement { inventory, cluster }, delegate)) = placement else {
            // Its record is lost, or it was never made.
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
                        .work_off_delegate(latest.as_ref().unwrap_or(inventory), key, action)
                        .await
                        .map(|()| None)?);
                }
                DelegateStep::Abandon(why) => return Ok(self.give_up_on(inventory, key, why).await?),
                DelegateStep::Wait(problem) => return Err(problem.into()),
                DelegateStep::LeaveAlone => return Ok(None),
            }
        }
    }
}
