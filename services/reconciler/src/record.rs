//! The Inventory that a live Application uses, which is stored with the first thing that it has to hold.

use std::sync::Arc;

use jiff::Timestamp;
use unmoor_kube::Store;
use unmoor_model::{
    Interrupt, Problem,
    api::{Application, ClusterRef, Deletion, DeletionAction, Inventory, InventorySpec, Operation, Stored},
    cluster::lookup::Registration,
    deletion::{
        leftover::{Summary, summary},
        outcome::Line,
    },
};
use unmoor_runtime::Runtime;

use crate::pruner::PrunerClient;

pub struct Record<'a> {
    records: &'a Records,
    /// `None` in a teardown, whose delete hooks need the record too.
    application: Option<&'a Application>,
    pub inventory: Arc<Inventory>,
    /// The sync on record when this pass began, or as it has since written it. Only a reconciler changes that.
    operation: Option<Operation>,
}

/// Finds and edits Inventories for the rest of the reconciler.
pub struct Records {
    pub runtime: Arc<Runtime>,
    pub applications: Arc<Store<Application>>,
    pub inventories: Arc<Store<Inventory>>,
    pub pruner: Arc<PrunerClient>,
}

impl Records {
    /// The Inventory as it stands, or a blank one. Nothing is written.
    pub(crate) async fn record<'a>(
        &'a self,
        application: &'a Application,
        cluster: ClusterRef,
    ) -> Result<Record<'a>, Problem> {
        let was_used = application.cluster().is_some_and(|used| used.identity == cluster.identity);
        let incomplete = was_used && application.spec.engine.is_none();
        let blank = InventorySpec { incomplete, ..InventorySpec::new(application.reference(), cluster) };
        let blank = Inventory::holding(blank, &self.runtime.hub.namespace);
        let stored = match self.inventories.get(blank.namespace(), blank.name()) {
            None if was_used => self.inventories.fetch(blank.namespace(), blank.name()).await?,
            stored => stored,
        };
        let inventory = stored.unwrap_or_else(|| Arc::new(blank));
        Ok(Record {
            records: self,
            application: Some(application),
            operation: inventory.spec.operation.clone(),
            inventory,
        })
    }

    pub(crate) fn record_of_teardown(&self, inventory: Arc<Inventory>) -> Record<'_> {
        Record { records: self, application: None, operation: inventory.spec.operation.clone(), inventory }
    }

    /// Fails unless a live read shows this Application, at this generation, and not being deleted.
    pub(crate) async fn confirm_current(&self, application: &Application) -> Result<(), Interrupt> {
        let live = self.applications.fetch(application.namespace(), application.name()).await?;
        let essence = |it: &Application| (it.uid(), it.metadata.generation, it.is_terminating());
        if live.as_deref().map(essence) == Some(essence(application)) {
            Ok(())
        } else {
            Err(Interrupt::stale("it has changed"))
        }
    }

    /// Keeps the deletion policy on record current, whatever else is wrong: a drain or a leftover goes by it.
    pub(crate) async fn note_deletion(&self, application: &Application, deletion: &Deletion) -> Result<(), Problem> {
        for inventory in self.inventories.of(&self.runtime.hub.namespace, &application.reference()) {
            if inventory.spec.is_bound_to(application)
                && inventory.spec.deletion != *deletion
                && application.spec.unreadable.is_none()
            {
                self.inventories.edit_spec(&inventory, |spec| spec.deletion = deletion.clone()).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn set_intent(
        &self,
        inventory: &Arc<Inventory>,
        action: DeletionAction,
        cause: &str,
    ) -> Result<(), Interrupt> {
        let now = Timestamp::now();
        self.inventories.edit_as_judged(inventory, |spec| spec.set_intent_without_hooks(action, cause, now)).await
    }

    pub(crate) fn leftovers(&self) -> Vec<(Arc<Inventory>, Summary)> {
        let listed = |inventory: Arc<Inventory>| {
            summary(&inventory.spec, !self.applications.has_left(&inventory.spec)).map(|summary| (inventory, summary))
        };
        self.inventories.all().into_iter().filter_map(listed).collect()
    }
}

impl Record<'_> {
    pub fn spec(&self) -> &InventorySpec {
        &self.inventory.spec
    }

    pub fn is_stored(&self) -> bool {
        self.inventory.metadata.uid.is_some()
    }

    /// Takes the Inventory for this Application: withdraws a predecessor's intent, and notes what deletion will need.
    pub async fn bind(
        &mut self,
        application: &Application,
        cluster: &Registration,
        account: &str,
    ) -> Result<(), Interrupt> {
        let withdraws_intent = self.spec().intent.is_some();
        if withdraws_intent {
            self.records.confirm_current(application).await?;
        }
        let describe = |spec: &mut InventorySpec| {
            if withdraws_intent || spec.intent.is_none() {
                spec.withdraw_intent();
            }
            spec.switch_account(&application.spec.project, account);
            spec.describe(application, cluster);
        };
        if self.is_stored() || self.spec().incomplete {
            return self.edit(describe).await;
        }
        describe(&mut Arc::make_mut(&mut self.inventory).spec);
        Ok(())
    }

    /// Calls the pruner, and catches up with what it has written.
    pub async fn prune(&mut self) -> Result<Vec<Line>, Problem> {
        let lines = self.records.pruner.prune(&self.inventory).await?;
        let newer = self.records.inventories.get(self.inventory.namespace(), self.inventory.name());
        self.inventory = newer.unwrap_or_else(|| self.inventory.clone());
        Ok(lines)
    }

    /// Has the pruner complete a record that was lost.
    pub async fn complete(&mut self) -> Result<(), Interrupt> {
        if self.spec().incomplete {
            self.records.pruner.rebuild(&self.inventory).await?;
            self.inventory = self
                .records
                .inventories
                .fetch(self.inventory.namespace(), self.inventory.name())
                .await?
                .ok_or_else(lost)?;
        }
        Ok(())
    }

    pub async fn edit(&mut self, edit: impl Fn(&mut InventorySpec)) -> Result<(), Interrupt> {
        self.try_edit(|spec| {
            edit(spec);
            Ok(())
        })
        .await
    }

    pub async fn try_edit(
        &mut self,
        edit: impl Fn(&mut InventorySpec) -> Result<(), Problem>,
    ) -> Result<(), Interrupt> {
        let inventories = &self.records.inventories;
        if let Some(application) = self.application.filter(|_| !self.is_stored()) {
            let mut first = (*self.inventory).clone();
            edit(&mut first.spec)?;
            // A mirror that lags could otherwise deploy an Application that has already been torn down.
            self.records.confirm_current(application).await?;
            self.inventory = inventories.create(&first).await?;
            self.operation.clone_from(&first.spec.operation);
            return if self.inventory.spec == first.spec {
                Ok(())
            } else {
                Err(Interrupt::stale("its Inventory exists"))
            };
        }
        let edited = inventories.try_edit(&self.inventory, |inventory| {
            // What this pass found to be stale may be another replica's newer work.
            if inventory.spec.operation != self.operation {
                return Err(Interrupt::stale("another replica has synced it"));
            }
            let hooks_before = inventory.spec.delete_hooks.clone();
            edit(&mut inventory.spec)?;
            // Someone else has condemned it since it was bound, or called off its hooks. Only a new pass may act on that.
            let is_as_found = match self.application {
                Some(_) => inventory.spec.intent.is_none(),
                None => {
                    hooks_before == self.inventory.spec.delete_hooks
                        && inventory.spec.intent == self.inventory.spec.intent
                }
            };
            if is_as_found { Ok(()) } else { Err(Interrupt::stale("its Inventory has a new intent")) }
        });
        self.inventory = edited.await?.ok_or_else(lost)?;
        self.operation.clone_from(&self.inventory.spec.operation);
        Ok(())
    }
}

fn lost() -> Interrupt {
    Interrupt::stale("its Inventory was deleted")
}
