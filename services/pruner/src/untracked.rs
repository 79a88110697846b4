//! Rebuilds a lost Inventory from the marks on the cluster's objects. A missing Inventory must not be treated as an
//! empty one, or its objects would never be deleted.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use futures::StreamExt;
use unmoor_kube::Target;
use unmoor_model::{
    AppRef, ObjectKey, Problem, Reason,
    api::{APP_LABEL, ClusterRef, Entry, Inventory, InventorySpec, Stored},
    base::text::counted,
    object::{
        marks::{INSTALLATION_LABEL, Owner},
        metadata::Live,
    },
};
use unmoor_proto::v1::Event;
use unmoor_runtime::REREAD;

use crate::Pruner;

impl Pruner {
    /// Lists the objects whose owner annotation names this installation, and maps them with `keep`. Also returns a
    /// message for each kind that could not be listed.
    async fn marked<T>(
        &self,
        target: &Target,
        more_labels: &str,
        keep: impl Fn(Owner, &Live) -> Option<T> + Sync,
    ) -> (Vec<T>, Vec<String>) {
        let installation = &self.runtime.hub.installation;
        let labels = format!("{INSTALLATION_LABEL}={installation}{more_labels}");
        let ours = |key: &ObjectKey, live: Live| {
            keep(Owner::of(key, &live).filter(|it| it.installation == *installation)?, &live)
        };
        let (found, gaps) = target.list_within_reach(&labels, &ours).await;
        (found.into_values().collect(), gaps)
    }

    /// Finds the entries that an incomplete Inventory may lack. Also returns a message for each kind that could not be
    /// listed.
    pub(crate) async fn list_marked(&self, target: &Target, inventory: &InventorySpec) -> (Vec<Entry>, Vec<String>) {
        if !inventory.incomplete {
            return Default::default();
        }
        let own = |owner: Owner, live: &Live| {
            (owner.application == inventory.application).then(|| Entry::from_marks(&owner, live))
        };
        self.marked(target, &format!(",{APP_LABEL}={}", inventory.application.hash()), own).await
    }

    /// Adds the missing entries to an incomplete Inventory. It stays incomplete until every kind could be listed.
    pub(crate) async fn rebuild(
        &self,
        target: &Target,
        lost: Arc<Inventory>,
    ) -> Result<(Arc<Inventory>, Vec<String>), Problem> {
        if !lost.spec.incomplete {
            return Ok((lost, Vec::new()));
        }
        let (found, gaps) = self.list_marked(target, &lost.spec).await;
        let complete = |spec: &mut InventorySpec| {
            spec.take_in(&found);
            spec.incomplete = !gaps.is_empty();
        };
        let rebuilt = self.inventories.edit_spec(&lost, complete).await?;
        let rebuilt =
            rebuilt.ok_or_else(|| Reason::NotFound.because(format!("Inventory {} was deleted", lost.name())))?;
        if gaps.is_empty() {
            let message =
                format!("the Inventory was rebuilt from Unmoor's marks on {}", counted(found.len(), "object"));
            tracing::info!(application = %lost.spec.application, "{message}");
            let event =
                Event::of_application("inventory.rebuilt", &lost.spec.application, &lost.spec.cluster.name, message);
            self.runtime.bus.publish(event);
        }
        Ok((rebuilt, gaps))
    }

    /// Scans each cluster for marked objects that are in no Inventory: once, and again after one of the cluster's
    /// Inventories is lost. This finds objects whose Application no longer exists, as after a reinstall.
    pub(crate) async fn scan_untracked(&self) {
        loop {
            let Ok(fleet) = self.fleet.list().await else {
                tokio::time::sleep(REREAD).await;
                continue;
            };
            let mut due: Vec<_> = fleet.iter().filter_map(|cluster| cluster.usable().ok()).collect();
            self.scanned
                .lock()
                .retain(|identity| fleet.iter().any(|cluster| cluster.identity.as_ref() == Some(identity)));
            due.retain(|cluster| {
                self.runtime.replicas.owns(&cluster.identity.0) && self.scanned.lock().insert(cluster.identity.clone())
            });
            let scan_cluster = |cluster: ClusterRef| async move {
                if let Err(problem) = self.scan_cluster(&cluster).await {
                    tracing::warn!(
                        cluster = cluster.name,
                        "cannot scan the cluster for objects that are in no Inventory: {problem}"
                    );
                    self.scanned.lock().remove(&cluster.identity);
                }
            };
            futures::stream::iter(due).for_each_concurrent(4, scan_cluster).await;
            tokio::time::sleep(REREAD).await;
        }
    }

    async fn scan_cluster(&self, cluster: &ClusterRef) -> Result<(), Problem> {
        let target = self.reach(cluster).await?;
        // The Inventories are read both before and after the objects. An entry is written before its object is created
        // and dropped after it is gone, so one read alone could make a tracked object look untracked.
        let before = self.inventories.on_cluster(&cluster.identity);
        let known = recorded(&before, cluster);
        let unknown = |it: Owner, _: &Live| (!known.contains(&(&it.application, &it.object))).then_some(it);
        let (mut found, gaps) = self.marked(&target, "", unknown).await;
        found.retain(|owner| owner.application.is_valid());
        if !gaps.is_empty() {
            tracing::warn!(
                cluster = cluster.name,
                "the scan for objects that are in no Inventory is incomplete: {}",
                unmoor_model::base::text::some_of(&gaps, "; ")
            );
        }
        let mut after = Vec::new();
        for application in BTreeSet::from_iter(found.iter().map(|it| &it.application)) {
            let name = Inventory::name_for(application, &cluster.identity);
            after.extend(self.inventories.fetch(&self.runtime.hub.namespace, &name).await?);
        }
        let known = recorded(&after, cluster);
        let unrecorded = found.iter().filter(|it| !known.contains(&(&it.application, &it.object)));
        for application in BTreeSet::from_iter(unrecorded.map(|it| &it.application)) {
            let lost = Inventory::holding(
                InventorySpec::new(application.clone(), cluster.clone()),
                &self.runtime.hub.namespace,
            );
            self.inventories.upsert(&lost, |spec| spec.incomplete = true).await?;
        }
        Ok(())
    }
}

fn recorded<'a>(inventories: &'a [Arc<Inventory>], cluster: &ClusterRef) -> HashSet<(&'a AppRef, &'a ObjectKey)> {
    let there = inventories.iter().map(|it| &it.spec).filter(|spec| spec.cluster.identity == cluster.identity);
    there.flat_map(|spec| spec.entries.iter().map(|entry| (&spec.application, &entry.key))).collect()
}
