//! Which Applications a change gives a reason to look at.

use std::{collections::HashMap, sync::Arc, time::Duration};

use unmoor_kube::Change;
use unmoor_model::{
    AppRef,
    api::{Application, Inventory, REFRESH_ANNOTATION, SYNC_ANNOTATION, Selector, Stored},
    cluster::lookup::Lookup,
};

use crate::Reconciler;

impl Reconciler {
    pub(crate) fn application_changed(&self, change: Change<Application>) {
        self.feed.signal();
        self.enqueue_sets_of(&change);
        let Some(name) = change.latest().map(|it| it.reference()) else { return };
        let life = |it: &Arc<Application>| (it.uid(), it.is_terminating());
        let wishes = |it: &Arc<Application>| {
            let annotations = [REFRESH_ANNOTATION, SYNC_ANNOTATION].map(|name| it.annotation(name).map(str::to_owned));
            // The cluster in its status says which replica has it.
            let share = it.cluster().filter(|_| self.runtime.replicas.may_be_several()).cloned();
            let passed_on =
                it.spec.engine.as_ref().map(|_| (it.metadata.labels.clone(), it.metadata.annotations.clone()));
            (it.metadata.generation, it.metadata.finalizers.clone(), annotations, share, passed_on)
        };
        let (before, after) = (change.before.as_ref(), change.after.as_ref());
        let good_at = |it: &Arc<Application>| {
            it.status.as_ref().filter(|_| it.is_dependable()).map(|it| it.sync.revision.clone())
        };
        if after.and_then(good_at).is_some_and(|commit| before.and_then(good_at) != Some(commit)) {
            self.enqueue_matching(|other| !other.spec.depends_on.is_empty() && other.dependencies().contains(&name));
        }
        if before.is_some() && after.is_some() && before.map(life) != after.map(life) {
            // Deletion cancels a running sync.
            self.queue.interrupt(name);
        } else if !change.is_own && before.map(wishes) != after.map(wishes) {
            self.queue.add(name);
        }
    }

    pub(crate) fn inventory_changed(&self, change: Change<Inventory>) {
        if !change.is_repeat {
            self.owned_objects.note(&change);
        }
        if let Some(inventory) = change.latest().filter(|_| !change.is_own) {
            self.queue.add(inventory.spec.application.clone());
        }
    }

    pub(crate) fn fleet_changed(&self, changes: HashMap<Selector, Lookup>) {
        let (applications, inventories) = (self.applications.all(), self.inventories.all());
        let destined =
            applications.iter().filter_map(|it| Some((it.reference(), it.spec.destination.selector().ok()?)));
        let placed =
            inventories.iter().map(|it| (it.spec.application.clone(), Selector::Name(it.spec.cluster.name.clone())));
        let mut is_cut_off = HashMap::<AppRef, bool>::new();
        for (name, selector) in destined.chain(placed) {
            if let Some(lookup) = changes.get(&selector) {
                if *lookup == Lookup::NotFound {
                    self.timings.cut_off(&name);
                }
                *is_cut_off.entry(name).or_default() |=
                    *lookup == Lookup::NotFound || lookup.found().is_some_and(|it| it.draining);
            }
        }
        // A release must not wait for a request to the cluster that has just been deleted.
        for (name, is_cut_off) in is_cut_off {
            if is_cut_off { self.queue.interrupt(name) } else { self.queue.add(name) }
        }
    }

    pub(crate) fn repository_changed(&self, url: String) {
        self.enqueue_matching(|application| application.spec.sources().iter().any(|source| source.repo_url == url));
        self.enqueue_sets_on(&url);
    }

    pub(crate) fn enqueue_all(&self) {
        self.enqueue_matching(|_| true);
    }

    pub(crate) fn enqueue_matching(&self, is_concerned: impl Fn(&Application) -> bool) {
        self.applications.select(is_concerned).iter().for_each(|it| self.queue.add(it.reference()));
    }

    pub(crate) async fn follow_objects(&self) {
        let hear = |event: Option<unmoor_proto::v1::Event>| async move {
            match event.map(|event| AppRef::from(event.application.unwrap_or_default())) {
                Some(name) if self.applications.named(&name).is_some() => self.queue.add(name),
                Some(_) => {}
                None => self.enqueue_all(),
            }
        };
        self.runtime.bus.listen("reconciler", "object.>", hear).await;
    }

    pub(crate) async fn poll_repositories(&self, period: Duration) {
        loop {
            tokio::time::sleep(period).await;
            let applications = self.applications.all();
            let urls = applications.iter().flat_map(|it| it.spec.sources()).map(|it| it.repo_url.clone());
            let in_use = urls.chain(self.repositories_of_sets()).collect();
            self.sources.poll(&in_use).await;
        }
    }
}
