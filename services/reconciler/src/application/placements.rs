//! Pairs each of an Application's Inventories with its cluster, and handles drains and the delete hooks of leftovers.

use unmoor_model::{
    AppRef, Interrupt,
    api::{Application, Selector, cause},
    cluster::lookup::{self, Lookup},
    deletion::finalizer::Placement,
};
use unmoor_runtime::{Action, REREAD, RESYNC};

use super::ApplicationController;

impl ApplicationController {
    /// Returns the Application's Inventories, each with its cluster. An Inventory with the same cluster identity as
    /// `destination` uses that lookup, because it may have been deployed under another Cluster name.
    pub(crate) async fn placements(&self, name: &AppRef, destination: Option<&Lookup>) -> Vec<Placement> {
        let mut placements = Vec::new();
        for inventory in self.inventories.of(&self.runtime.hub.namespace, name) {
            let recorded = &inventory.spec.cluster;
            let is_same_cluster =
                |it: &&Lookup| it.found().is_some_and(|found| found.identity.as_ref() == Some(&recorded.identity));
            let cluster = match destination.filter(is_same_cluster) {
                Some(destination) => destination.clone(),
                None => self.fleet.resolve(&Selector::Name(recorded.name.clone())).await,
            };
            placements.push(Placement { inventory, cluster });
        }
        placements
    }

    /// Returns the placements that are bound to this Application. That excludes Inventories that an earlier Application
    /// of the same name left on other clusters.
    pub(crate) async fn own_placements(
        &self,
        application: &Application,
        destination: Option<&Lookup>,
    ) -> Vec<Placement> {
        let mut placements = self.placements(&application.reference(), destination).await;
        placements.retain(|it| it.inventory.spec.is_bound_to(application));
        placements
    }

    /// Writes an intent to each Inventory whose Cluster is being drained.
    pub(crate) async fn drain(&self, placements: &[Placement]) -> Result<(), Interrupt> {
        for Placement { inventory, cluster } in placements.iter().filter(|it| it.inventory.spec.intent.is_none()) {
            let drains =
                cluster.found().is_some_and(|it| it.draining && lookup::was_deployed_through(it, &inventory.spec));
            if drains && !self.runtime.hub.is_uninstalling().await? {
                let what = format!("Cluster {}, whose deletionPolicy is Drain,", inventory.spec.cluster.name);
                let cause =
                    cause::was_deleted(&what, cluster.found().and_then(|cluster| cluster.deletion_cause.clone()));
                self.records.set_intent(inventory, inventory.spec.deletion.action(), &cause).await?;
            }
        }
        Ok(())
    }

    /// Runs the delete hooks of leftovers, because the pruner can delete their objects but cannot run hooks. Returns
    /// whether any hooks still have to run.
    pub(crate) async fn run_leftover_hooks(&self, placements: &[Placement]) -> bool {
        let mut any_left = false;
        for Placement { inventory, .. } in placements {
            let spec = &inventory.spec;
            if spec.intent.is_some() && !spec.delete_hooks.is_empty() && self.applications.is_unused(spec) {
                let placement =
                    Placement { inventory: inventory.clone(), cluster: self.fleet.locate(&spec.cluster).await };
                any_left |= !placement.cluster.answers()
                    || self.engine.tear_down(&placement, None).await.inspect_err(|it| tracing::debug!("{it}")).is_err();
            }
        }
        any_left
    }

    pub(crate) async fn drain_leftovers(&self, name: &AppRef) -> Result<Action, Interrupt> {
        let placements = self.placements(name, None).await;
        self.drain(&placements).await?;
        self.argocd.reconcile_delegates(&self.placements(name, None).await).await?;
        if self.run_leftover_hooks(&placements).await {
            return Ok(Action::RetryWithBackoff(REREAD));
        }
        // Looking the Cluster up again keeps the registry's answer current, so that a later drain is noticed.
        Ok(if placements.iter().any(|it| it.inventory.spec.intent.is_none()) {
            Action::RequeueAfter(RESYNC)
        } else {
            Action::AwaitChange
        })
    }
}
