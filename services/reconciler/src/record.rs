//! Reads and edits the Inventory that an Application uses. A new Inventory exists only in memory until its first edit.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;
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

use crate::{
    project::Projects,
    pruner::{Freshness, PrunerClient},
};

/// For this long, the reply to a write replaces a live read. A change within that time goes unseen, as does one that
/// follows a live read. After an unseen deletion, for example, the next reconcile finds the new Inventory and tears it down.
const CONFIRMATION_AGE: Duration = Duration::from_secs(1);

/// An Inventory as one reconcile sees it. An edit fails as stale if another writer has started a sync or set an
/// intent in the meantime.
pub struct Record<'a> {
    records: &'a Records,
    /// `None` during a teardown, which edits the Inventory to track its delete hooks.
    application: Option<&'a Application>,
    /// When a reply of the hub last showed this version of the Application.
    confirmed_at: Option<Instant>,
    /// When the teardown's intent was written, until the pruner has been told.
    intent_written_at: Option<Instant>,
    pub inventory: Arc<Inventory>,
    /// The Inventory's sync operation, as this reconcile last read or wrote it. Only reconcilers write that field, so a
    /// different stored value means that another replica has synced the Application.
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
    /// Returns the Application's Inventory for `cluster`, or an empty one if none is stored. This writes nothing.
    /// `confirmed_at` is when the reply to a write has shown this version of the Application.
    pub(crate) async fn record<'a>(
        &'a self,
        application: &'a Application,
        cluster: ClusterRef,
        confirmed_at: Option<Instant>,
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
            confirmed_at,
            intent_written_at: None,
            operation: inventory.spec.operation.clone(),
            inventory,
        })
    }

    pub(crate) fn record_of_teardown(
        &self,
        inventory: Arc<Inventory>,
        intent_written_at: Option<Instant>,
    ) -> Record<'_> {
        Record {
            records: self,
            application: None,
            confirmed_at: None,
            intent_written_at,
            operation: inventory.spec.operation.clone(),
            inventory,
        }
    }

    /// Fails unless a live read shows the same UID, generation and terminating state as `application` has.
    pub(crate) async fn confirm_current(&self, application: &Application) -> Result<(), Interrupt> {
        let live = self.applications.fetch(application.namespace(), application.name()).await?;
        let version = |it: &Application| (it.uid(), it.metadata.generation, it.is_terminating());
        if live.as_deref().map(version) == Some(version(application)) {
            Ok(())
        } else {
            Err(Interrupt::stale("the Application has changed"))
        }
    }

    /// Copies the deletion settings of the Application and its Project to its Inventories. This must happen even if the rest of the reconcile
    /// fails, because drains and leftovers use the policy in the Inventory.
    pub(crate) async fn note_deletion(
        &self,
        application: &Application,
        deletion: &Deletion,
        projects: &Projects,
    ) -> Result<(), Problem> {
        let note = |spec: &mut InventorySpec| {
            spec.deletion.clone_from(deletion);
            projects.note_deletion_settings(spec);
        };
        for inventory in self.inventories.of(&self.runtime.hub.namespace, &application.reference()) {
            let is_outdated =
                inventory.spec.deletion != *deletion || projects.has_newer_deletion_settings(&inventory.spec);
            if inventory.spec.is_bound_to(application) && is_outdated && application.spec.unreadable.is_none() {
                self.inventories.edit_spec(&inventory, note).await?;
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
        self.inventories.edit_if_unchanged(inventory, |spec| spec.set_intent_without_hooks(action, cause, now)).await
    }

    pub(crate) fn leftovers(&self) -> Vec<(Arc<Inventory>, Summary)> {
        let listed = |inventory: Arc<Inventory>| {
            summary(&inventory.spec, !self.applications.is_unused(&inventory.spec)).map(|summary| (inventory, summary))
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

    /// Binds the Inventory to this Application, and stores the settings that a later deletion will need. If the
    /// Inventory has an intent, such as from an earlier Application of the same name, that intent is withdrawn.
    pub async fn bind(
        &mut self,
        application: &Application,
        cluster: &Registration,
        projects: &Projects,
    ) -> Result<(), Interrupt> {
        let account = &projects.permit(application, cluster, self.spec())?;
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
            projects.note_deletion_settings(spec);
        };
        if self.is_stored() || self.spec().incomplete {
            return self.edit(describe).await;
        }
        describe(&mut Arc::make_mut(&mut self.inventory).spec);
        Ok(())
    }

    /// Calls the pruner, and then reloads the Inventory, which the pruner may have changed.
    pub async fn prune(&mut self) -> Result<Vec<Line>, Problem> {
        let freshness = match self.intent_written_at.take() {
            Some(at) if at.elapsed() <= CONFIRMATION_AGE => Freshness::JustWritten,
            _ => Freshness::Cached,
        };
        let lines = self.records.pruner.prune(&self.inventory, freshness).await?;
        let newer = self.records.inventories.get(self.inventory.namespace(), self.inventory.name());
        self.inventory = newer.unwrap_or_else(|| self.inventory.clone());
        Ok(lines)
    }

    /// If the Inventory is incomplete, asks the pruner to rebuild it from the marks on the cluster's objects.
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
            // The cache may be out of date. Without this live read, Unmoor could deploy an Application that has already
            // been torn down.
            if self.confirmed_at.is_none_or(|at| at.elapsed() > CONFIRMATION_AGE) {
                self.records.confirm_current(application).await?;
            }
            self.inventory = inventories.create(&first).await?;
            self.operation.clone_from(&first.spec.operation);
            return if self.inventory.spec == first.spec {
                Ok(())
            } else {
                Err(Interrupt::stale("the Application's Inventory already exists"))
            };
        }
        let edited = inventories.try_edit(&self.inventory, |inventory| {
            // Another replica may have synced a newer revision. Objects that this reconcile considers stale may then be
            // wanted.
            if inventory.spec.operation != self.operation {
                return Err(Interrupt::stale("another replica has synced the Application"));
            }
            let hooks_before = inventory.spec.delete_hooks.clone();
            edit(&mut inventory.spec)?;
            // Another writer may have set an intent or cancelled the delete hooks since the Inventory was read. This
            // reconcile decided without knowing that, so it must start again.
            let is_as_found = match self.application {
                Some(_) => inventory.spec.intent.is_none(),
                None => {
                    hooks_before == self.inventory.spec.delete_hooks
                        && inventory.spec.intent == self.inventory.spec.intent
                }
            };
            if is_as_found { Ok(()) } else { Err(Interrupt::stale("the Application's Inventory has a new intent")) }
        });
        self.inventory = edited.await?.ok_or_else(lost)?;
        self.operation.clone_from(&self.inventory.spec.operation);
        Ok(())
    }
}

fn lost() -> Interrupt {
    Interrupt::stale("the Application's Inventory was deleted")
}
