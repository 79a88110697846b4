//! Mirrors of the Secrets and ConfigMaps that say how to reach repositories.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
};

use unmoor_kube::{Change, Hub, Store};
use unmoor_model::{
    Problem,
    api::{ApplicationSpec, ConfigMap, SECRET_TYPE_LABEL, Secret},
    render::source::access::{Access, CERTIFICATES_CONFIG_MAP, KNOWN_HOSTS_CONFIG_MAP, Keyring},
};
use unmoor_runtime::{Runtime, weak_callback};

use crate::Reconciler;

pub struct Mirrors {
    secrets: Store<Secret>,
    known_hosts: Store<ConfigMap>,
    certificates: Store<ConfigMap>,
}

impl Mirrors {
    pub fn new(hub: &Hub, reconciler: &Weak<Reconciler>) -> Self {
        let config_map =
            |name| Store::new(&hub.api, &hub.namespace, weak_callback(reconciler, Reconciler::keys_changed)).only(name);
        let secrets = Store::new(&hub.api, &hub.namespace, weak_callback(reconciler, Reconciler::keys_changed));
        Self {
            secrets: secrets.labelled(&format!("{SECRET_TYPE_LABEL} in (repository,repo-creds)")),
            known_hosts: config_map(KNOWN_HOSTS_CONFIG_MAP),
            certificates: config_map(CERTIFICATES_CONFIG_MAP),
        }
    }

    pub async fn start(runtime: &Runtime, reconciler: &Arc<Reconciler>) {
        runtime.mirror(reconciler, |it| &it.keyring.secrets);
        runtime.mirror(reconciler, |it| &it.keyring.known_hosts);
        runtime.mirror(reconciler, |it| &it.keyring.certificates);
        let Self { secrets, known_hosts, certificates } = &reconciler.keyring;
        tokio::join!(secrets.ready(), known_hosts.ready(), certificates.ready());
    }

    pub fn access(&self, url: &str, project: &str) -> Result<Access, Problem> {
        let (secrets, known_hosts, certificates) =
            (self.secrets.all(), self.known_hosts.all().pop(), self.certificates.all().pop());
        let secrets = secrets.iter().map(Arc::as_ref).collect();
        Keyring { secrets, known_hosts: known_hosts.as_deref(), certificates: certificates.as_deref() }
            .access(url, project)
    }
}

impl Reconciler {
    /// What is doubtful about the Secrets that an Application's sources are read with.
    pub(crate) fn credential_warnings(&self, spec: &ApplicationSpec) -> Vec<String> {
        let accesses = spec.sources().iter().filter_map(|source| self.access(&source.repo_url, &spec.project).ok());
        Vec::from_iter(accesses.flat_map(|access| access.warnings).collect::<BTreeSet<_>>())
    }

    fn keys_changed<K>(&self, _: Change<K>) {
        self.enqueue_all();
        self.enqueue_sets();
    }
}
