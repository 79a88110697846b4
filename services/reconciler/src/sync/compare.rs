//! Compares a cluster with the desired state. This module changes nothing on the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde_json::Value;
use unmoor_health::Scripts;
use unmoor_model::{
    ObjectKey, Problem, Uid,
    api::{Application, ApplicationSpec, Health, HealthState, InventorySpec},
    inventory::{Applied, Change},
    object::{
        health::HealthCheck,
        metadata::{Live, Observed},
    },
    render::manifest::Manifest,
    sync::{comparison::IgnoreRandomValues, ownership::OwnershipContext},
};

use super::{SyncEngine, apply::Applier, desired::Desired};

pub struct Comparison<'a> {
    pub changes: Vec<Change<'a>>,
    pub observations: BTreeMap<ObjectKey, Observed<Live>>,
    /// The full objects, for the same keys as `observations`.
    pub objects: BTreeMap<ObjectKey, Observed<Value>>,
    /// For each object that has drifted, the field managers that changed it.
    pub conflicting_managers: BTreeMap<ObjectKey, Vec<String>>,
    /// The manifests of the last sync, for the objects that both Git and someone else have changed since.
    pub previous: Vec<Manifest>,
    /// The Jobs that were applied, and that Kubernetes has since deleted because their TTL expired.
    expired: HashSet<ObjectKey>,
    /// The health that the watcher reports. It is used for the objects that were not read from the cluster.
    watched: HashMap<ObjectKey, Health>,
    pub health_scripts: Scripts,
}

impl Comparison<'_> {
    pub fn object(&self, key: &ObjectKey) -> Option<&Value> {
        self.objects.get(key)?.present()
    }

    /// The combined health of the objects that `desired` has. An Application that deploys itself does not wait for itself.
    pub fn health_of_render(
        &self,
        application: &Application,
        desired: &Desired,
        results: &[(&Manifest, Applied)],
    ) -> Health {
        let own = application.key();
        self.health(desired.render.manifests.iter().map(|manifest| &manifest.key).filter(|key| **key != own), results)
    }

    /// The combined health of the objects in `keys`. An apply's result takes priority over the earlier read.
    pub fn health<'k>(&self, keys: impl Iterator<Item = &'k ObjectKey>, results: &[(&Manifest, Applied)]) -> Health {
        let results: HashMap<_, _> = results.iter().map(|(manifest, applied)| (&manifest.key, applied)).collect();
        Health::of_all(keys.map(|key| (key, self.health_of(key, results.get(key).copied()))))
    }

    pub fn health_of(&self, key: &ObjectKey, applied: Option<&Applied>) -> Health {
        match (applied, self.objects.get(key), self.watched.get(key)) {
            (Some(Applied::Done(written)), ..) => written.health.clone(),
            (Some(Applied::Theirs(owner)), ..) => HealthState::Unknown.because(format!("it belongs to {owner}")),
            (Some(Applied::Unanswered(why)), ..) | (_, Some(Observed::Unknown(why)), _) => {
                HealthState::Unknown.because(why)
            }
            (_, Some(Observed::Present(object)), _) => self.health_scripts.health(&key.group_kind(), object),
            (_, None, Some(health)) => health.clone(),
            _ if self.expired.contains(key) => HealthState::Healthy.because(""),
            _ => HealthState::Missing.because("it has not been applied, or has been deleted"),
        }
    }
}

impl SyncEngine {
    pub(crate) fn ownership_context<'a>(
        &'a self,
        spec: &ApplicationSpec,
        inventory: &'a InventorySpec,
    ) -> OwnershipContext<'a> {
        OwnershipContext {
            installation: &self.runtime.hub.installation,
            application: &inventory.application,
            adopt: spec.adopt,
            is_tenant: !self.projects.rules(&inventory.project).is_ok_and(|rules| rules.administers),
            ignore_random_values: IgnoreRandomValues::Never,
            entries: &inventory.entries,
            sets: match inventory.cluster.identity == self.runtime.hub.identity {
                true => self.sets.all().iter().map(|set| set.reference()).collect(),
                false => BTreeSet::new(),
            },
        }
    }

    /// Renders the last sync's manifests for `keys`, to find the fields that were removed from Git.
    ///
    /// Once someone edits a field, `managedFields` no longer shows that Unmoor applied it. If the last sync cannot be
    /// rendered, such a field stays on the object.
    async fn previous_manifests(
        &self,
        application: &Application,
        desired: &Desired,
        inventory: &InventorySpec,
        keys: &HashSet<&ObjectKey>,
    ) -> Vec<Manifest> {
        if keys.is_empty() {
            return Vec::new();
        }
        // This render may decrypt and run plugins, so nothing of a proposed spec may reach it.
        let stored = self.applications.named(&application.reference());
        let Some(application) = (if desired.is_proposed { stored.as_deref() } else { Some(application) }) else {
            return Vec::new();
        };
        let last = self.last_synced(application, &desired.cluster, inventory).await;
        let last =
            last.inspect_err(|problem| tracing::debug!("cannot render the manifests of the last sync: {problem}"));
        let manifests = last.ok().flatten().into_iter().flat_map(|last| last.render.manifests);
        manifests.filter(|manifest| keys.contains(&manifest.key)).collect()
    }

    /// Compares the cluster with `desired`. With `reads_new`, objects that are not in the Inventory are read too, which
    /// a preview needs.
    pub(crate) async fn compare<'a>(
        &self,
        application: &Application,
        desired: &'a Desired,
        inventory: &InventorySpec,
        reads_new: bool,
    ) -> Result<Comparison<'a>, Problem> {
        let ignore_random_values = match desired.request {
            None => {
                inventory.ignore_random_values(&desired.render, &desired.digest.inputs, &desired.digest.chart_inputs)
            }
            Some(_) => IgnoreRandomValues::Never,
        };
        let ownership_context =
            OwnershipContext { ignore_random_values, ..self.ownership_context(&application.spec, inventory) };
        let watched = self.watched(inventory).await;
        let keys_to_read = {
            let claimed: HashSet<_> = inventory.claims.iter().map(|claim| &claim.key).collect();
            let is_contested = |key: &ObjectKey| {
                reads_new || claimed.contains(key) || self.owned_objects.has(&inventory.cluster.identity, key)
            };
            ownership_context
                .keys_to_read(&desired.render, &watched.keys().cloned().collect(), is_contested)
                .into_iter()
                .cloned()
                .collect::<Vec<_>>()
        };
        if !keys_to_read.is_empty() || !ownership_context.compare(&desired.render, &BTreeMap::new()).is_empty() {
            desired.target.confirm(&inventory.cluster).await?;
        }
        let objects = desired.target.read_all(keys_to_read).await;
        let observations = objects.iter().map(|(key, object)| (key.clone(), object.metadata())).collect();
        let watched = inventory
            .entries
            .iter()
            .filter_map(|entry| Some((entry.key.clone(), watched.get(entry.uid.as_ref()?)?.clone())))
            .collect();
        let changes = ownership_context.compare(&desired.render, &observations);
        let is_expired = |manifest: &&Manifest| {
            objects.get(&manifest.key) == Some(&Observed::Gone)
                && manifest.expires()
                && !changes.iter().any(|change| change.manifest.key == manifest.key)
        };
        let expired = desired.render.manifests.iter().filter(is_expired).map(|manifest| manifest.key.clone()).collect();
        let edited = inventory.edited_by_both(&changes, &observations);
        let previous = Box::pin(self.previous_manifests(application, desired, inventory, &edited)).await;
        let mut comparison = Comparison {
            health_scripts: self.health_scripts.current(),
            changes,
            observations,
            objects,
            conflicting_managers: BTreeMap::new(),
            previous,
            expired,
            watched,
        };
        Applier::new(self, &application.spec, &desired.target, inventory).confirm_drift(&mut comparison).await;
        Ok(comparison)
    }

    /// The health of each object whose fields, according to the watcher, are unchanged since Unmoor applied them. If
    /// the watcher is unavailable, the result is empty and every object is read from the cluster.
    pub(crate) async fn watched(&self, inventory: &InventorySpec) -> HashMap<Uid, Health> {
        let listed = self.watcher.watched(inventory, self.queue.priority_of(&inventory.application)).await;
        let recorded: HashMap<_, _> =
            inventory.entries.iter().filter_map(|entry| Some((&entry.uid.as_ref()?.0, &entry.fields))).collect();
        let intact = listed.into_iter().filter(|object| {
            recorded
                .get(&object.uid)
                .is_some_and(|fields| unmoor_model::object::managed_fields::is_unchanged(fields, &object.fingerprint))
        });
        intact.map(|object| (Uid(object.uid), object.health.unwrap_or_default().into())).collect()
    }
}
