//! Follows the kubeconfig Secrets, so that a change is probed at once and no other probe need read one.

use unmoor_kube::{WatchEvent, secret_version, watch_kind};
use unmoor_model::{
    api::Stored,
    base::kinds::{self, Served},
    object::metadata::Live,
};

use crate::Registry;

impl Registry {
    /// Only metadata is watched.
    pub(crate) async fn follow_rotation(&self) {
        let hub = &self.runtime.hub;
        let (version, plural) = ("v1".to_owned(), "secrets".to_owned());
        let secrets = Served { kind: kinds::SECRET.into(), version, plural, ..Served::default() };
        let convert = |secret: &_| Live::of(secret).map(|live| (live.name.clone(), secret_version(&live)));
        watch_kind(&hub.api, &secrets, (&hub.namespace, ""), convert, |seen| match seen {
            WatchEvent::Listing | WatchEvent::Broken(_) => self.secret_versions.lock().clear(),
            WatchEvent::Listed(all) => *self.secret_versions.lock() = all.into_iter().collect(),
            WatchEvent::Changed((name, version)) => {
                self.secret_versions.lock().insert(name.clone(), version);
                self.probe_users_of(&name);
            }
            WatchEvent::Deleted((name, _)) => {
                self.secret_versions.lock().remove(&name);
                self.probe_users_of(&name);
            }
        })
        .await;
    }

    fn probe_users_of(&self, secret: &str) {
        let users = self.clusters.select(|it| it.spec.kubeconfig_secret_ref.name == secret);
        users.iter().for_each(|cluster| self.queue.interrupt(cluster.name().to_owned()));
    }
}
