//! Reconciles leftovers, the Inventories that no Application uses. It finishes their teardowns, and deletes the
//! Inventories that are empty or have expired.

use std::sync::{Arc, atomic::Ordering};

use jiff::Timestamp;
use unmoor_model::{
    Problem, Reason,
    api::{Inventory, InventorySpec, Selector, Stored, Time},
    base::text::{counted, some_of},
    deletion::{
        leftover::{LeftoverStep, is_used, next_step},
        outcome::obstacle,
    },
};
use unmoor_proto::v1::Event;
use unmoor_runtime::{Action, REREAD, RESYNC};

use crate::{Pruner, report::Notice};

impl Pruner {
    pub(crate) fn enqueue_if_leftover(&self, inventory: &Inventory) {
        if !self.has_started.load(Ordering::SeqCst) {
            return;
        }
        if self.applications.is_unused(&inventory.spec) || inventory.spec.has_retained() {
            self.queue.add(inventory.name().to_owned());
        }
    }

    /// Enqueues the Inventories that have retained a Namespace or CRD on the claimant's cluster, because a new claim
    /// may mean that the container must be handed over.
    pub(crate) fn enqueue_retainers(&self, before: Option<&InventorySpec>, claimant: &InventorySpec) {
        if claimant.claims.iter().any(|claim| claim.key.is_container())
            && before.is_none_or(|it| it.claims != claimant.claims)
        {
            let neighbours = self.inventories.on_cluster(&claimant.cluster.identity);
            for retainer in neighbours.iter().filter(|inventory| inventory.spec.has_retained()) {
                self.enqueue_if_leftover(retainer);
            }
        }
    }

    pub(crate) async fn reconcile_leftover(self: Arc<Self>, name: String) -> Action {
        let inventory = self.inventories.get(&self.runtime.hub.namespace, &name);
        let Some(inventory) = inventory.filter(|it| self.runtime.replicas.owns(&it.spec.cluster.identity.0)) else {
            return Action::AwaitChange;
        };
        self.do_chore(&inventory).await.unwrap_or_else(|problem| {
            tracing::debug!("{problem}");
            Action::RetryWithBackoff(REREAD)
        })
    }

    async fn do_chore(&self, inventory: &Arc<Inventory>) -> Result<Action, Problem> {
        let (spec, now) = (&inventory.spec, Timestamp::now());
        let is_unused = self.applications.is_unused(spec);
        let has_retained = spec.has_retained();
        if !is_unused && !has_retained {
            return Ok(Action::AwaitChange);
        }
        let cluster = self.fleet.locate(&spec.cluster).await;
        let due = if is_unused { next_step(spec, &cluster, self.retention, now) } else { LeftoverStep::Nothing };
        match due {
            LeftoverStep::Nothing if has_retained && cluster.answers() && !self.runtime.hub.is_read_only => {
                return self.review_retained(inventory).await.map(|()| Action::RequeueAfter(RESYNC));
            }
            LeftoverStep::Nothing => return Ok(Action::RequeueAfter(REREAD)),
            // A Cluster may just have been deleted. Removing the finalizers from its Applications is more urgent, so
            // this write must not compete with that for the hub.
            LeftoverStep::StartExpiry if self.fleet_changed_at.lock().elapsed() < REREAD / 2 => {
                return Ok(Action::RequeueAfter(REREAD / 2));
            }
            LeftoverStep::Work => self.carry_out_intent(inventory).await?,
            LeftoverStep::StartExpiry | LeftoverStep::StopExpiry => {
                let since = (due == LeftoverStep::StartExpiry).then_some(Time(now));
                self.inventories.edit_spec(inventory, |spec| spec.unregistered_since.clone_from(&since)).await?;
            }
            LeftoverStep::Discard | LeftoverStep::Expire => {
                // The cache shows the Inventory until the watch reports its deletion, so a retry would delete it again.
                if self.discard(inventory, now).await? {
                    return Ok(Action::AwaitChange);
                }
            }
        }
        Ok(Action::RetryWithBackoff(REREAD))
    }

    async fn carry_out_intent(&self, inventory: &Arc<Inventory>) -> Result<(), Problem> {
        if inventory.spec.intent.is_none() {
            return self.rebuild(&*self.reach(&inventory.spec.cluster).await?, inventory.clone()).await.map(drop);
        }
        obstacle(&self.prune(inventory.name(), None).await?, Reason::Deleting).map_or(Ok(()), Err)
    }

    /// Deletes the Inventory, but only if live reads or its resourceVersion confirm what the caches showed. Returns
    /// whether it was deleted.
    async fn discard(&self, inventory: &Inventory, now: Timestamp) -> Result<bool, Problem> {
        let (spec, name) = (&inventory.spec, &inventory.spec.application);
        if !spec.is_empty() {
            let cluster = self.fleet.confirm(&Selector::Identity(spec.cluster.identity.clone())).await;
            if next_step(spec, &cluster, self.retention, now) != LeftoverStep::Expire {
                return Ok(false);
            }
        }
        // A finished teardown needs no read. An Application withdraws the intent before it records an object, and the
        // DELETE then fails on its resourceVersion.
        let is_torn_down = spec.is_empty() && spec.intent.is_some();
        if !is_torn_down && is_used(spec, self.applications.fetch(&name.namespace, &name.name).await?.as_deref()) {
            return Ok(false);
        }
        let is_deleted = self.inventories.delete_unchanged(inventory).await?;
        if !is_deleted || spec.is_empty() {
            return Ok(is_deleted);
        }
        let message = format!(
            "the leftover has expired, so Unmoor no longer tracks {} on Cluster {}, which is not registered: {}",
            counted(spec.entries.len(), "object"),
            spec.cluster.name,
            some_of(spec.entries.iter().map(|entry| &entry.key), ", "),
        );
        tracing::warn!(application = %name, "{message}");
        self.runtime.bus.publish(Event::of_application("inventory.expired", name, &spec.cluster.name, &message));
        self.notify(Notice {
            application: name.clone(),
            uid: None,
            reason: "LeftoverExpired",
            is_warning: true,
            message,
        });
        Ok(true)
    }
}
