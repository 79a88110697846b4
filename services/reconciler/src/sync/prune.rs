//! Stores the intents for the objects that were removed from Git, and calls the pruner to delete them.

use std::collections::HashSet;

use jiff::Timestamp;
use unmoor_model::{
    Interrupt, ObjectKey, Reason,
    api::{Application, InventorySpec, Prune},
    deletion::outcome::obstacle,
    object::marks::may_be_extraneous,
    sync::{
        gate::{Gate, Work},
        policy::Permission,
        prune::{Applies, PruneWork},
    },
};

use super::{SyncEngine, compare::Comparison, desired::Desired};
use crate::record::Record;

impl SyncEngine {
    /// Asks the pruner to delete finished hooks and, if the applies are complete, the objects that were removed from
    /// Git.
    pub(crate) async fn prune_surplus(
        &self,
        application: &Application,
        desired: &Desired,
        record: &mut Record<'_>,
        permission: Permission,
        applies: Applies,
    ) -> Result<(), Interrupt> {
        let inventory = record.inventory.clone();
        let wanted = desired.wanted(&inventory.spec);
        // A prune that a user has requested can outlast its sync, and keeps that sync's exception from a closed window.
        let work = Work { is_manual: inventory.spec.prune.as_ref().is_some_and(|it| it.requested), has_begun: false };
        let window = desired.window.as_ref().filter(|_| !desired.gate.is_open());
        match PruneWork::decide(
            &inventory.spec,
            &wanted,
            permission,
            applies,
            &Gate::of(application).within(window, work),
        ) {
            PruneWork::Nothing => return Ok(()),
            PruneWork::CleanUp => {}
            PruneWork::Prune => self.set_prune_intents(application, desired, &wanted, record, permission).await?,
        }
        obstacle(&record.prune().await?, Reason::Pruning).map_or(Ok(()), |problem| Err(problem.into()))
    }

    /// Returns the objects that were removed from Git and are marked `IgnoreExtraneous`. One object without that mark
    /// makes the Application OutOfSync anyway, so the others are read only if the first one has the mark.
    pub(super) async fn extraneous(&self, desired: &Desired, inventory: &InventorySpec) -> Vec<ObjectKey> {
        let wanted = desired.render.keys();
        let surplus = inventory.surplus(&wanted).filter(|entry| entry.intent.is_none());
        let surplus: Vec<_> = surplus.map(|entry| entry.key.clone()).collect();
        let marked = async |keys: &[ObjectKey]| {
            let observations = desired.target.observe_all(keys.to_vec()).await.into_iter();
            let marked = observations.filter(|(_, observed)| observed.present().is_some_and(may_be_extraneous));
            marked.map(|(key, _)| key).collect::<Vec<_>>()
        };
        if surplus.is_empty() || marked(&surplus[..1]).await.is_empty() { Vec::new() } else { marked(&surplus).await }
    }

    async fn set_prune_intents(
        &self,
        application: &Application,
        desired: &Desired,
        wanted: &HashSet<&ObjectKey>,
        record: &mut Record<'_>,
        permission: Permission,
    ) -> Result<(), Interrupt> {
        let mut prune = Prune { requested: permission.is_requested, ..Prune::at(&desired.revision, Timestamp::now()) };
        let mut assumed = record.spec().clone();
        if permission.prunes {
            assumed.mark_stale(wanted, prune.clone());
        }
        let tree = self.trees.tree_for_deletion(&assumed).await?;
        let deleter = desired.deleter(application, &assumed.cluster.identity);
        let awaited = self.trees.awaited(&tree, &deleter).await.or_stored_in(record.spec());
        // The pruner hands over this Application's own children.
        let mut hand_overs = tree.hand_overs_below(&deleter.node);
        hand_overs.retain(|hand_over| hand_over.from != deleter.node);
        let adds_intents = permission.prunes && record.spec().surplus(wanted).any(|entry| entry.intent.is_none());
        let suspects = adds_intents.then(|| tree.suspects(&deleter));
        drop(tree);
        if let Some(suspects) = suspects {
            prune.cause = self.trees.blame(suspects).await;
            self.records.confirm_current(application).await?;
        }
        let set_intent = |spec: &mut InventorySpec| {
            if permission.prunes {
                spec.mark_stale(wanted, prune.clone());
            }
            if let Some(prune) = &mut spec.prune {
                awaited.store_in(prune);
                prune.has_handed_over |= !hand_overs.is_empty();
            }
        };
        record.edit(set_intent).await?;
        Ok(self.trees.hand_over_children(&hand_overs).await?)
    }

    /// Prunes before the apply, if a user has requested a prune and the old and new objects do not fit in one Inventory
    /// together. Does nothing if the prune would not make enough room.
    ///
    /// Returns `Interrupt::Stale` once the prune has removed entries, so that the reconcile starts again.
    pub(crate) async fn prune_to_make_room(
        &self,
        application: &Application,
        desired: &Desired,
        comparison: &Comparison<'_>,
        record: &mut Record<'_>,
        permission: Permission,
    ) -> Result<(), Interrupt> {
        let wanted = desired.render.keys();
        let is_asked_for = permission.is_requested || record.spec().prune.as_ref().is_some_and(|prune| prune.requested);
        if !is_asked_for || !record.spec().has_room_after_prune(&wanted, &comparison.changes, &desired.render.hooks) {
            return Ok(());
        }
        let before = record.spec().entries.len();
        record.edit(|spec| spec.note_baseline(&wanted)).await?;
        let permission = Permission { prunes: permission.is_requested, ..permission };
        self.prune_surplus(application, desired, record, permission, Applies::Complete).await?;
        match record.spec().entries.len() < before {
            true => Err(Interrupt::stale("the prune has made room in the Inventory")),
            false => Ok(()),
        }
    }

    /// Removes the claims on objects that were removed from Git, and returns whether any such claim remains.
    ///
    /// Removing a claim lets the object's owner delete the object. So the removal waits, as a prune does, for the other
    /// Applications that may want the object.
    pub(crate) async fn drop_withdrawn_claims(
        &self,
        application: &Application,
        desired: &Desired,
        record: &mut Record<'_>,
    ) -> Result<bool, Interrupt> {
        if record.spec().has_withdrawn_claims() {
            let deleter = desired.deleter(application, &record.spec().cluster.identity);
            let tree = self.trees.tree_for_deletion(record.spec()).await?;
            let awaited = self.trees.awaited(&tree, &deleter).await;
            drop(tree);
            if awaited.is_empty() {
                record.edit(InventorySpec::drop_withdrawn_claims).await?;
            }
        }
        Ok(record.spec().has_withdrawn_claims())
    }
}
