//! Queues the Applications of a repository after a commit, beginning with those that the commit has changed.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use unmoor_model::api::{Application, IndexKey, Source};
use unmoor_render::Snapshot;
use unmoor_runtime::{Action, Priority};

use super::Triggers;

/// Fewer Applications are all compared with Git in a moment, so their order does not matter.
const MIN_APPLICATIONS: usize = 50;
/// A slow fetch holds up only the order. After this time, all Applications are queued anyway.
const DEADLINE: Duration = Duration::from_secs(5);

impl Triggers {
    pub(crate) fn repository_changed(&self, url: String) {
        self.enqueue_sets_on(&url);
        let repository = IndexKey::Repository(url.clone());
        if self.applications.count_referring_to(&repository) < MIN_APPLICATIONS {
            self.enqueue_referring_to(&repository, Priority::Changed);
        } else {
            self.changed_repositories.add(url);
        }
    }

    pub(super) async fn enqueue_readers(self: Arc<Self>, url: String) -> Action {
        // The search has its own task, because the deadline must not cancel a fetch that the reconciles would repeat.
        let (this, repository) = (self.clone(), url.clone());
        let search = tokio::spawn(async move { this.enqueue_changed(&repository).await });
        let _ = tokio::time::timeout(DEADLINE, search).await;
        self.enqueue_referring_to(&IndexKey::Repository(url), Priority::Routine);
        Action::AwaitChange
    }

    /// Queues the Applications in whose directory a file has changed since their status was written. A change to a base
    /// or a value file elsewhere is not seen here. It is applied when the others are compared.
    async fn enqueue_changed(&self, url: &str) {
        let applications = self.applications.referring_to(&IndexKey::Repository(url.to_owned()));
        let mut groups = HashMap::<_, Vec<(&Application, &Source)>>::new();
        for application in &applications {
            let from_git = application.compared().filter(|(source, _)| source.repo_url == url && !source.is_chart());
            for (source, compared) in from_git.filter(|(source, _)| !source.is_only_referred_to()) {
                let group = (&application.spec.project, source.revision(), compared);
                groups.entry(group).or_default().push((application, source));
            }
        }
        let mut diffs = HashMap::new();
        for ((project, revision, compared), readers) in groups {
            let Some((_, source)) = readers.first().filter(|(_, it)| it.validate("source").is_ok()) else { continue };
            let Ok(access) = self.projects.access(url, project) else { continue };
            let snapshot = self.renderer.remotes.snapshot(source, revision, access, None).await;
            let Ok(Snapshot::Commit(repository, head)) = snapshot else { continue };
            let changed = match diffs.entry((compared, head.clone())) {
                _ if head == compared => continue,
                Entry::Occupied(diff) => diff.into_mut(),
                Entry::Vacant(diff) => diff.insert(repository.changed_files(compared, &head).await.unwrap_or_default()),
            };
            for (application, _) in readers.iter().filter(|(_, source)| source.contains_any(changed)) {
                self.queue.add_with(application.reference(), Priority::Changed);
            }
        }
    }
}
