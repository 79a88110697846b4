//! One service's access to one kind on the hub: a cache that a watch keeps up to date, and live reads.
//!
//! The cache is never older than a write or a live read that was made through it, but it may lag behind other writers.
//! So it may trigger work, but a decision that depends on a resource being absent needs [`Store::fetch`].

use std::{sync::Arc, time::Duration};

use kube::runtime::watcher;
use serde_json::Value;
use tokio::sync::SetOnce;
use unmoor_model::{
    Problem, Reason,
    api::{IndexKey, Stored},
};

use crate::{
    Api, Change, Path, View,
    cache::{Cache, ORPHAN_FINALIZER, Subscriber, parse, version_of},
    index::Key,
};

const CATCH_UP_DEADLINE: Duration = Duration::from_secs(5);
/// A watch that is further behind than this is not worth waiting for, if a live read would do.
const WATCH_LAG: Duration = Duration::from_millis(200);

/// A cache of the resources of kind `K`, with methods to read them live and to write them.
pub struct Store<K> {
    pub(crate) api: Api,
    pub(crate) cache: Arc<Cache<K>>,
    pub(crate) subscriber: Subscriber<K>,
    selection: watcher::Config,
    has_subscribed: SetOnce<()>,
}

impl<K: Stored> Store<K> {
    /// Creates a store with a cache of its own. An empty `namespace` means all namespaces. `on_change` is called for
    /// each change once [`run`](Self::run) is polled.
    pub fn new(api: &Api, namespace: &str, on_change: impl Fn(Change<K>) + Send + Sync + 'static) -> Self {
        Self::sharing(api, &Cache::new(namespace), on_change)
    }

    pub(crate) fn sharing(
        api: &Api,
        cache: &Arc<Cache<K>>,
        on_change: impl Fn(Change<K>) + Send + Sync + 'static,
    ) -> Self {
        Self {
            api: api.clone(),
            cache: cache.clone(),
            subscriber: Subscriber::new(on_change),
            selection: watcher::Config::default(),
            has_subscribed: SetOnce::new(),
        }
    }

    /// Watches only the objects with these labels. Call this only on a store that has a cache of its own.
    pub fn labelled(self, selector: &str) -> Self {
        Self { selection: self.selection.labels(selector), ..self }
    }

    /// Watches only the object of this name. Call this only on a store that has a cache of its own.
    pub fn only(self, name: &str) -> Self {
        Self { selection: self.selection.fields(&format!("metadata.name={name}")), ..self }
    }

    /// Reports each resource as new, and then each change. Runs until the future is dropped.
    pub async fn run(&self) {
        self.cache.subscribe(&self.subscriber);
        let _ = self.has_subscribed.set(());
        self.cache.watch(&self.api, &self.selection).await;
    }

    /// Whether the watch is working. This is false before the first list, and while the watch is broken.
    pub fn is_current(&self) -> bool {
        self.cache.is_current()
    }

    /// Waits for the first list.
    pub async fn ready(&self) {
        self.has_subscribed.wait().await;
        self.cache.reached(0).await;
    }

    /// Waits until the watch has reached the resourceVersion of `object`. The cache then holds every earlier write to
    /// this kind. Fails after five seconds.
    pub async fn catch_up_with(&self, object: &K) -> Result<(), Problem> {
        let behind = |_| {
            Reason::HubUnavailable
                .because(format!("timed out waiting for the watch of {} on the hub to catch up", K::plural(&())))
        };
        tokio::time::timeout(CATCH_UP_DEADLINE, self.cache.reached(version_of(object))).await.map_err(behind)
    }

    /// Returns the cached resource if it has exactly this resourceVersion, or gets it in a moment, and the watch works.
    pub async fn get_version(&self, namespace: &str, name: &str, version: u64) -> Option<Arc<K>> {
        let cached =
            || self.get(namespace, name).filter(|object| version_of(&**object) == version && self.is_current());
        if cached().is_none() {
            tokio::time::timeout(WATCH_LAG, self.cache.reached(version)).await.ok()?;
        }
        cached()
    }

    /// Whether a terminating resource was deleted with `--cascade=orphan`.
    ///
    /// Kubernetes keeps no record of that, so only a watch that was open at the time can tell. `object` may come from a
    /// live read that is ahead of the watch, so this first waits for the watch to catch up.
    pub async fn was_deleted_as_orphan(&self, object: &K) -> Result<bool, Problem> {
        if object.has_finalizer(ORPHAN_FINALIZER) {
            return Ok(true);
        }
        self.catch_up_with(object).await?;
        Ok(self.cache.is_orphaning(&object.uid()))
    }

    /// Returns a resource from the cache. `None` does not prove that the resource is absent from the hub.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.cache.objects().by_name().get(&(namespace.to_owned(), name.to_owned())).cloned()
    }

    /// Returns all cached resources, sorted by namespace and name.
    pub fn all(&self) -> Vec<Arc<K>> {
        self.cache.objects().by_name().values().cloned().collect()
    }

    /// The resources that refer to `reference`, found through an index.
    pub fn referring_to(&self, reference: &IndexKey) -> Vec<Arc<K>> {
        self.cache.objects().referring_to(reference)
    }

    /// How many resources refer to `reference`.
    pub fn count_referring_to(&self, reference: &IndexKey) -> usize {
        self.cache.objects().count_referring_to(reference)
    }

    /// Calls `pick` for each thing that some cached resource refers to, and collects the results.
    pub fn references<T>(&self, pick: impl Fn(&IndexKey) -> Option<T>) -> Vec<T> {
        self.cache.objects().references().filter_map(pick).collect()
    }

    /// Scans all cached resources. In code that runs for every event, prefer [`referring_to`](Self::referring_to).
    pub fn select(&self, is_wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.cache.objects().by_name().values().filter(|object| is_wanted(object)).cloned().collect()
    }

    /// Returns the cached resources in `namespace` whose names start with `prefix`.
    pub fn with_prefix(&self, namespace: &str, prefix: &str) -> Vec<Arc<K>> {
        let objects = self.cache.objects();
        let from = objects.by_name().range::<Key, _>((namespace.to_owned(), prefix.to_owned())..);
        from.take_while(|(key, _)| key.0 == namespace && key.1.starts_with(prefix))
            .map(|(_, object)| object.clone())
            .collect()
    }

    /// Reads one resource live from the hub, and updates the cache with the result.
    pub async fn fetch(&self, namespace: &str, name: &str) -> Result<Option<Arc<K>>, Problem> {
        let before = self.get(namespace, name);
        let found = self.api.get(&Path::of::<K>(namespace).join(name), View::Whole).await;
        match found.map_err(|error| error.on_hub(format_args!("read {} {namespace}/{name}", K::kind(&()))))? {
            Some(object) => self.cache.store_reply(object, None).map(Some),
            None => {
                before.inspect(|gone| self.cache.remove(gone));
                Ok(None)
            }
        }
    }

    /// Lists live from the hub. Like the cache, the list leaves out a malformed resource that has no stand-in.
    pub async fn fetch_all(&self) -> Result<Vec<Arc<K>>, Problem> {
        self.list(|object| self.cache.store_reply(object, None).ok()).await
    }

    /// Like [`fetch_all`](Self::fetch_all), but keeps only the wanted resources in memory, and caches nothing.
    pub async fn fetch_where(&self, is_wanted: impl Fn(&K) -> bool) -> Result<Vec<K>, Problem> {
        self.list(|object| parse(object).ok().filter(&is_wanted)).await
    }

    async fn list<T>(&self, keep: impl Fn(Value) -> Option<T>) -> Result<Vec<T>, Problem> {
        let path = Path::of::<K>(&self.cache.namespace);
        let labels = self.selection.label_selector.as_deref().unwrap_or_default();
        let list = self.api.list_filtered(&path, labels, View::Whole, keep).await;
        list.map_err(|error| error.on_hub(format_args!("list {}", K::plural(&()))))
    }
}
