//! Keeps a service's health scripts up to date with the ConfigMap on the hub.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use unmoor_kube::Store;
use unmoor_model::{
    api::ConfigMap,
    object::health::{ALL_CUSTOMIZATIONS_KEY, SCRIPTS_CONFIG_MAP},
};
use unmoor_runtime::Runtime;

use crate::Scripts;

/// The health scripts of a running service.
pub struct LiveScripts {
    store: Store<ConfigMap>,
    /// The scripts, and the keys of the ConfigMap that they were read from.
    current: Mutex<(Scripts, BTreeMap<String, String>)>,
}

impl LiveScripts {
    /// Adds the ConfigMap's scripts to `from_directory`. `on_change` is called after those scripts have changed.
    pub fn new(
        runtime: &Runtime,
        from_directory: Scripts,
        on_change: impl Fn(()) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| {
            let this = this.clone();
            let changed = move |_| {
                if this.upgrade().is_some_and(|this| this.reload()) {
                    on_change(());
                }
            };
            let store = Store::new(&runtime.hub.api, &runtime.hub.namespace, changed).only(SCRIPTS_CONFIG_MAP);
            Self { store, current: Mutex::new((from_directory, BTreeMap::new())) }
        })
    }

    /// Returns whether any script may have changed.
    fn reload(&self) -> bool {
        let mut current = self.current.lock();
        let mut data = self.store.all().pop().and_then(|config_map| config_map.data.clone()).unwrap_or_default();
        data.retain(|key, _| key.starts_with(ALL_CUSTOMIZATIONS_KEY));
        if data == current.1 {
            return false;
        }
        let (scripts, mistakes) = current.0.with_config_map(&data);
        *current = (scripts, data);
        for mistake in mistakes {
            tracing::warn!("some health scripts in the ConfigMap {SCRIPTS_CONFIG_MAP} are ignored: {mistake}");
        }
        true
    }

    /// Starts the watch, and waits for its first list. Before that, a wave could pass an object that a script would
    /// call degraded.
    pub async fn start(self: &Arc<Self>, runtime: &Runtime) {
        runtime.run_cache(self, |this| &this.store);
        self.store.ready().await;
        // A cache is ready a moment before it reports its first changes.
        self.reload();
    }

    /// The scripts as they are now.
    pub fn current(&self) -> Scripts {
        self.current.lock().0.clone()
    }
}
