//! Finding and editing Inventories, for the two services that write them.

use std::sync::Arc;

use unmoor_model::{
    AppRef, ClusterId, Interrupt, Problem, Reason,
    api::{Application, Entry, IndexKey, Inventory, InventorySpec, Selector, Stored},
    deletion::leftover::is_used,
};

use crate::Store;

impl Store<Application> {
    pub fn named(&self, name: &AppRef) -> Option<Arc<Application>> {
        self.get(&name.namespace, &name.name)
    }

    /// Whether the mirror shows no Application that uses this Inventory. That only nominates it.
    pub fn has_left(&self, inventory: &InventorySpec) -> bool {
        !is_used(inventory, self.named(&inventory.application).as_deref())
    }
}

impl Store<Inventory> {
    /// An Application's Inventories: one for each cluster that it has objects on.
    pub fn of(&self, control_namespace: &str, application: &AppRef) -> Vec<Arc<Inventory>> {
        let mut found = self.with_prefix(control_namespace, &Inventory::name_prefix(application));
        found.retain(|inventory| inventory.spec.application == *application);
        found
    }

    /// The Inventories of all Applications on one cluster.
    pub fn on_cluster(&self, identity: &ClusterId) -> Vec<Arc<Inventory>> {
        self.referring_to(&IndexKey::Cluster(Selector::Identity(identity.clone())))
    }

    /// `None` if the Inventory is gone.
    pub async fn edit_spec(
        &self,
        current: &Arc<Inventory>,
        edit: impl Fn(&mut InventorySpec),
    ) -> Result<Option<Arc<Inventory>>, Problem> {
        self.edit(current, |inventory| {
            edit(&mut inventory.spec);
            Ok(())
        })
        .await
    }

    /// For an intent. It fails if the Inventory has changed since it was judged, as when a successor has taken it.
    pub async fn edit_as_judged(
        &self,
        judged: &Arc<Inventory>,
        edit: impl Fn(&mut InventorySpec),
    ) -> Result<(), Interrupt> {
        let checked = |inventory: &mut Inventory| {
            if inventory.metadata.resource_version != judged.metadata.resource_version {
                return Err(Interrupt::stale(format!("Inventory {} has just changed", judged.name())));
            }
            edit(&mut inventory.spec);
            Ok(())
        };
        self.try_edit(judged, checked).await.map(drop)
    }

    /// Puts objects that were handed over on their new owner's record.
    pub async fn take_in(
        &self,
        owner: InventorySpec,
        control_namespace: &str,
        entries: &[Entry],
    ) -> Result<(), Problem> {
        self.upsert(&Inventory::holding(owner, control_namespace), |spec| spec.take_in(entries)).await.map(drop)
    }

    /// Edits the Inventory of this name, as a live read finds it, or creates it from `blank`.
    pub async fn upsert(
        &self,
        blank: &Inventory,
        edit: impl Fn(&mut InventorySpec),
    ) -> Result<Arc<Inventory>, Problem> {
        let current = match self.fetch(blank.namespace(), blank.name()).await? {
            Some(current) => current,
            None => {
                let mut first = blank.clone();
                edit(&mut first.spec);
                self.create(&first).await?
            }
        };
        let vanished =
            || Reason::HubUnavailable.because(format!("Inventory {} was deleted while it was written", blank.name()));
        self.edit_spec(&current, edit).await?.ok_or_else(vanished)
    }
}
