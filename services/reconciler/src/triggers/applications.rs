//! Decides which Applications to reconcile after a change.

use std::{collections::HashMap, sync::Arc, time::Duration};

use unmoor_kube::Change;
use unmoor_model::{
    AppRef,
    api::{Application, BinItem, IndexKey, Inventory, Project, Selector, Stored},
    cluster::lookup::Lookup,
};
use unmoor_runtime::Priority;

use super::Triggers;

/// The priority of a reconcile that looks at an Application although nothing in it is known to have changed, as after a
/// start. Only the Applications that have unfinished work go ahead of the backlog.
fn priority_of_check(application: &Application) -> Priority {
    if application.is_terminating() {
        Priority::Deletion
    } else if application.is_ready()
        && application.is_dependable()
        && application.pending_request().is_none()
        && !application.wants_fetch()
    {
        Priority::Routine
    } else {
        Priority::Changed
    }
}

/// Whether the Cluster is deleted or draining.
fn cuts_off(lookup: &Lookup) -> bool {
    *lookup == Lookup::NotFound || lookup.found().is_some_and(|cluster| cluster.draining)
}

impl Triggers {
    /// Like [`priority_of_check`]. If the Application is gone, its leftovers may need work.
    fn priority_by_name(&self, name: &AppRef) -> Priority {
        self.applications.named(name).map_or(Priority::Changed, |application| priority_of_check(&application))
    }

    pub(crate) fn application_changed(&self, change: Change<Application>) {
        self.feed.signal();
        self.enqueue_sets_of(&change);
        self.enqueue_rollout_of(&change);
        let Some(name) = change.latest().map(|it| it.reference()) else { return };
        let lifecycle = |it: &Arc<Application>| (it.uid(), it.is_terminating());
        let inputs = |it: &Arc<Application>| {
            let annotations = Vec::from_iter(it.requests().into_iter().map(|value| value.map(str::to_owned)));
            // The cluster in the Application's status decides which replica reconciles the Application.
            let shard = it.cluster().filter(|_| self.runtime.replicas.may_be_several()).cloned();
            let passed_on =
                it.spec.engine.as_ref().map(|_| (it.metadata.labels.clone(), it.metadata.annotations.clone()));
            (it.metadata.generation, it.metadata.finalizers.clone(), annotations, shard, passed_on)
        };
        let (before, after) = (change.before.as_ref(), change.after.as_ref());
        let good_at = |it: &Arc<Application>| {
            it.status.as_ref().filter(|_| it.is_dependable()).map(|it| it.sync.revision.clone())
        };
        if after.and_then(good_at).is_some_and(|commit| before.and_then(good_at) != Some(commit)) {
            self.enqueue_referring_to(&IndexKey::Dependency(name.clone()), Priority::Changed);
        }
        if before.is_some() && after.is_some() && before.map(lifecycle) != after.map(lifecycle) {
            // Deletion cancels a running sync.
            self.queue.interrupt_with(name, Priority::Deletion);
        } else if !change.is_own && before.map(inputs) != after.map(inputs) {
            let is_request = before.zip(after).is_some_and(|(before, after)| before.requests() != after.requests());
            let priority = match after {
                _ if is_request => Priority::Immediate,
                Some(it) if before.is_none() || it.is_terminating() => priority_of_check(it),
                _ => Priority::Changed,
            };
            self.queue.add_with(name, priority);
        }
    }

    pub(crate) fn inventory_changed(&self, change: Change<Inventory>) {
        if !change.is_repeat {
            self.owned_objects.note(&change);
        }
        // The prune may belong to another replica, and wait for statuses that this one has postponed.
        if change.after.iter().flat_map(|inventory| &inventory.spec.prune).any(|prune| prune.awaits_briefly) {
            self.status_pacer.suspend();
        }
        if let Some(inventory) = change.latest().filter(|_| !change.is_own) {
            // At a start, every Inventory is new to this replica.
            let is_new = change.before.is_none() && inventory.spec.intent.is_none();
            let priority = if is_new { Priority::Routine } else { Priority::Changed };
            self.queue.add_with(inventory.spec.application.clone(), priority);
        }
    }

    /// A sync may wait for an item that is being restored, or for a volume in Git to leave the bin.
    pub(crate) fn bin_item_changed(&self, change: Change<BinItem>) {
        let concerns_sync = |item: &&Arc<BinItem>| item.spec.request.is_some() || change.after.is_none();
        if let Some(item) = change.latest().filter(concerns_sync).filter(|item| !item.spec.object.is_child()) {
            self.queue.add(item.spec.application.clone());
        }
    }

    pub(crate) fn fleet_changed(&self, changes: HashMap<Selector, Lookup>) {
        let mut is_cut_off = HashMap::<AppRef, bool>::new();
        for (selector, lookup) in changes {
            let is_by_name = matches!(selector, Selector::Name(_));
            let cluster = IndexKey::Cluster(selector);
            let mut names: Vec<_> = self.applications.referring_to(&cluster).iter().map(|it| it.reference()).collect();
            if is_by_name {
                names.extend(self.inventories.referring_to(&cluster).iter().map(|it| it.spec.application.clone()));
            }
            for name in names {
                if lookup == Lookup::NotFound {
                    self.timings.cut_off(&name);
                }
                *is_cut_off.entry(name).or_default() |= cuts_off(&lookup);
            }
        }
        // If the Cluster is deleted or draining, cancel the running reconcile. It may be stuck in a request to that
        // cluster, which would delay the removal of the finalizer.
        for (name, is_cut_off) in is_cut_off {
            if is_cut_off {
                self.queue.interrupt_with(name, Priority::Immediate);
            } else {
                let priority = self.priority_by_name(&name);
                self.queue.add_with(name, priority);
            }
        }
    }

    /// Looks up every destination after a start. Otherwise the Applications of a deleted Cluster would keep their
    /// finalizers until each of them has its turn in the backlog.
    pub(crate) async fn look_up_destinations(&self) {
        let destination = |reference: &IndexKey| match reference {
            IndexKey::Cluster(selector) => Some(selector.clone()),
            _ => None,
        };
        let mut lookups = self.fleet.resolve_all(self.applications.references(destination)).await;
        lookups.retain(|_, lookup| cuts_off(lookup));
        self.fleet_changed(lookups);
    }

    pub(crate) fn enqueue_all(&self) {
        self.applications.all().iter().for_each(|it| self.queue.add_with(it.reference(), Priority::Routine));
    }

    pub(crate) fn enqueue_referring_to(&self, reference: &IndexKey, priority: Priority) {
        for application in self.applications.referring_to(reference) {
            self.queue.add_with(application.reference(), priority);
        }
    }

    pub(crate) async fn follow_objects(&self) {
        let on_event = |event: Option<unmoor_proto::v1::Event>| async move {
            let Some(event) = event else { return self.enqueue_all() };
            let name = AppRef::from(event.application.unwrap_or_default());
            let Some(application) = self.applications.named(&name) else { return };
            let priority = match event.object {
                Some(_) if !application.is_terminating() => Priority::Immediate,
                // A new watch reports every Application of its cluster, and most of them have not drifted.
                _ => priority_of_check(&application),
            };
            self.queue.add_with(name, priority);
        };
        self.runtime.bus.listen("reconciler", "object.>", on_event).await;
    }

    pub(crate) async fn poll_repositories(&self, period: Duration) {
        loop {
            tokio::time::sleep(period).await;
            let url_in = |reference: &IndexKey| match reference {
                IndexKey::Repository(url) => Some(url.clone()),
                _ => None,
            };
            let in_use = self.applications.references(url_in).into_iter().chain(self.repositories_of_sets()).collect();
            self.renderer.poll(&in_use).await;
        }
    }

    pub(crate) fn project_changed(&self, change: Change<Project>) {
        let Some(name) = change.latest().map(|it| it.name().to_owned()) else { return };
        self.projects.forget(&name);
        self.enqueue_referring_to(&IndexKey::Project(name.clone()), Priority::Changed);
        self.enqueue_sets();
        if change.after.is_some_and(|it| it.is_terminating()) {
            self.deleted_projects.add(name);
        }
    }

    pub(crate) fn keys_changed(&self) {
        self.enqueue_all();
        self.enqueue_sets();
    }

    pub(crate) fn shards_changed(&self) {
        for inventory in self.inventories.all() {
            let name = inventory.spec.application.clone();
            let priority = self.priority_by_name(&name);
            if self.runtime.replicas.owns(&inventory.spec.cluster.identity.0) {
                self.queue.add_with(name, priority)
            } else {
                self.queue.interrupt_with(name, priority)
            }
        }
        self.enqueue_all();
        self.enqueue_sets();
    }
}
