//! Caches the Secrets and ConfigMaps that hold credentials, known hosts and certificates for repositories.

use std::sync::Arc;

use unmoor_kube::{Hub, Store};
use unmoor_model::{
    Problem,
    api::{ConfigMap, SECRET_TYPE_LABEL, Secret},
    render::source::access::{Access, CERTIFICATES_CONFIG_MAP, KNOWN_HOSTS_CONFIG_MAP, Keyring},
};

pub struct KeyringCache {
    pub(super) secrets: Store<Secret>,
    pub(super) known_hosts: Store<ConfigMap>,
    pub(super) certificates: Store<ConfigMap>,
}

impl KeyringCache {
    pub fn new(hub: &Hub, on_change: impl Fn(()) + Send + Sync + 'static) -> Self {
        let on_change = Arc::new(on_change);
        let config_map = |name| {
            let on_change = on_change.clone();
            Store::new(&hub.api, &hub.namespace, move |_| on_change(())).only(name)
        };
        let (known_hosts, certificates) = (config_map(KNOWN_HOSTS_CONFIG_MAP), config_map(CERTIFICATES_CONFIG_MAP));
        let secrets = Store::new(&hub.api, &hub.namespace, move |_| on_change(()));
        Self {
            secrets: secrets.labelled(&format!("{SECRET_TYPE_LABEL} in (repository,repo-creds)")),
            known_hosts,
            certificates,
        }
    }

    pub fn access(&self, url: &str, project: &str) -> Result<Access, Problem> {
        let (secrets, known_hosts, certificates) =
            (self.secrets.all(), self.known_hosts.all().pop(), self.certificates.all().pop());
        let secrets = secrets.iter().map(Arc::as_ref).collect();
        Keyring { secrets, known_hosts: known_hosts.as_deref(), certificates: certificates.as_deref() }
            .access(url, project)
    }
}
