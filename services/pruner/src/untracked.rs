//! A missing Inventory is not an empty one: the marks on the objects bring it back.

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
    /// What `keep` makes of the objects whose own annotation says that they are this installation's, and the kinds
    /// that went unlisted.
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

    /// The entries that an incomplete Inventory may lack.
    pub(crate) async fn list_marked(&self, target: &Target, inventory: &InventorySpec) -> (Vec<Entry>, Vec<String>) {
        if !inventory.incomplete {
            return Default::default();
        }
        let own = |owner: Owner, live: &Live| {
            (owner.application == inventory.application).then(|| Entry::from_marks(&owner, live))
        };
        self.marked(target, &format!(",{APP_LABEL}={}", inventory.application.hash()), own).await
    }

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
            let message = format!("its record was rebuilt from the marks on {}", counted(found.len(), "object"));
            tracing::info!(application = %lost.spec.application, "{message}");
            let event =
                Event::of_application("inventory.rebuilt", &lost.spec.application, &lost.spec.cluster.name, message);
            self.runtime.bus.publish(event);
        }
        Ok((rebuilt, gaps))
    }

    /// Surveys each cluster once, and again after one of its Inventories is lost. That finds the objects for which
    /// not even an Application is left to ask, as after a reinstall.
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
                    tracing::warn!(cluster = cluster.name, "cannot look for objects that are not on record: {problem}");
                    self.scanned.lock().remove(&cluster.identity);
                }
            };
            futures::stream::iter(due).for_each_concurrent(4, scan_cluster).await;
            tokio::time::sleep(REREAD).await;
        }
    }

    async fn scan_cluster(&self, cluster: &ClusterRef) -> Result<(), Problem> {
        let target = self.reach(cluster).await?;
        // Read before and after the objects: an entry is written before its object, and dropped after it.
        let before = self.inventories.all();
        let known = recorded(&before, cluster);
        let unknown = |it: Owner, _: &Live| (!known.contains(&(&it.application, &it.object))).then_some(it);
        let (found, gaps) = self.marked(&target, "", unknown).await;
        if !gaps.is_empty() {
            tracing::warn!(
                cluster = cluster.name,
                "the census left out: {}",
                unmoor_model::base::text::some_of(&gaps, "; ")
            );
        }
        let after = if found.is_empty() { Vec::new() } else { self.inventories.fetch_all().await? };
        let known = recorded(&after, cluster);
        let unrecorded = found.iter().filter(|it| !known.contains(&(&it.application, &it.object)));
        let applications: BTreeSet<_> = unrecorded.map(|it| &it.application).filter(|it| it.is_valid()).collect();
        for application in applications {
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
