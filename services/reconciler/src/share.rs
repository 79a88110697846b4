//! Which Applications this replica works on: those of its share of the clusters.

use std::collections::HashSet;

use unmoor_model::{AppRef, api::Application, base::url::Address};
use unmoor_proto::v1::Event;

use crate::Reconciler;

impl Reconciler {
    pub(crate) async fn owns(&self, name: &AppRef, application: Option<&Application>) -> bool {
        if !self.runtime.replicas.may_be_several() {
            return true;
        }
        // Asked of every Application, so that each replica hears of the changes to every cluster.
        let destination = if let Some(it) = application { self.destination(it).await } else { None };
        let identity = match application {
            Some(it) => it.cluster().map(|it| it.identity.clone()).or_else(|| destination?.found()?.identity.clone()),
            None => self
                .inventories
                .of(&self.runtime.hub.namespace, name)
                .first()
                .map(|it| it.spec.cluster.identity.clone()),
        };
        self.runtime.replicas.owns(&identity.map_or_else(|| name.to_string(), |identity| identity.0))
    }

    pub(crate) fn shards_changed(&self) {
        for inventory in self.inventories.all() {
            let name = inventory.spec.application.clone();
            if self.runtime.replicas.owns(&inventory.spec.cluster.identity.0) {
                self.queue.add(name)
            } else {
                self.queue.interrupt(name)
            }
        }
        self.enqueue_all();
        self.enqueue_sets();
    }

    /// A webhook reaches one replica. It tells the others, through one Application for each repository. Returns how many
    /// repositories are followed.
    pub(crate) fn spread_push(&self, addresses: &[Address]) -> usize {
        let mut told = HashSet::new();
        for application in self.applications.all().iter().filter(|_| self.runtime.replicas.may_be_several()) {
            let urls = application.spec.sources().iter().map(|source| &source.repo_url);
            if urls
                .filter(|url| addresses.iter().any(|it| it.is_at(&Address::of(url))))
                .any(|url| told.insert(url.clone()))
            {
                let message = "its repository has been pushed to";
                self.runtime.bus.publish(Event::of_application(
                    "application.pushed",
                    &application.reference(),
                    "",
                    message,
                ));
            }
        }
        self.sources.remotes.pushed(addresses).max(told.len())
    }

    pub(crate) async fn follow_pushes(&self) {
        let hear = |event: Option<Event>| async move {
            let Some(application) = event.and_then(|it| self.applications.named(&it.application?.into())) else {
                return;
            };
            self.sources
                .remotes
                .pushed(&Vec::from_iter(application.spec.sources().iter().map(|it| Address::of(&it.repo_url))));
        };
        self.runtime.bus.listen("reconciler", "application.pushed.>", hear).await;
    }
}
