//! Keeps a service's health scripts up to date with the ConfigMap on the hub.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use unmoor_kube::Store;
use unmoor_model::{api::ConfigMap, object::health::SCRIPTS_CONFIG_MAP};
use unmoor_runtime::Runtime;

use crate::Scripts;

/// The health scripts of a running service.
pub struct LiveScripts {
    store: Store<ConfigMap>,
    current: Mutex<Scripts>,
}

impl LiveScripts {
    /// Adds the ConfigMap's scripts to `from_directory`. `on_change` is called after each change of the ConfigMap.
    pub fn new(
        runtime: &Runtime,
        from_directory: Scripts,
        on_change: impl Fn(()) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| {
            let this = this.clone();
            let changed = move |_| {
                this.upgrade().inspect(|this| this.reload());
                on_change(());
            };
            let store = Store::new(&runtime.hub.api, &runtime.hub.namespace, changed).only(SCRIPTS_CONFIG_MAP);
            Self { store, current: Mutex::new(from_directory) }
        })
    }

    fn reload(&self) {
        let mut current = self.current.lock();
        let data = self.store.all().pop().and_then(|config_map| config_map.data.clone()).unwrap_or_default();
        let (scripts, mistakes) = current.with_config_map(&data);
        *current = scripts;
        for mistake in mistakes {
            tracing::warn!("some health scripts in the ConfigMap {SCRIPTS_CONFIG_MAP} are ignored: {mistake}");
        }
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
        self.current.lock().clone()
    }
}
