//! Watches the Secrets in the control namespace. A changed kubeconfig is probed at once, and routine probes do not need
//! to read their Secret.

use unmoor_kube::{WatchEvent, secret_version, watch_kind};
use unmoor_model::{
    api::Stored,
    base::kinds::{self, Served},
    object::metadata::Live,
};

use crate::Registry;

impl Registry {
    /// Watches only the metadata of the Secrets, and never their data. Runs until the future is dropped.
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
        let users = self.clusters.select(|cluster| cluster.spec.kubeconfig_secret_ref.name == secret);
        users.iter().for_each(|cluster| self.queue.interrupt(cluster.name().to_owned()));
    }
}
