//! A cache of one kind on the hub, kept up to date by a watch.
//!
//! The cache is never older than a write or a live read that was made through it, but it may lag behind other writers.
//! So it may trigger work, but a decision that depends on a resource being absent needs [`Store::fetch`].

use std::{
    collections::{BTreeSet, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use kube::{
    api::{ApiResource, DynamicObject},
    runtime::watcher,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use unmoor_model::{
    Problem, Reason, Uid,
    api::{IndexKey, Stored},
};

use crate::{
    Api, Path, View, WatchEvent,
    index::{Indexed, Key, key_of},
    watch::scoped,
};

const ORPHAN_FINALIZER: &str = "orphan";
const CATCH_UP_DEADLINE: Duration = Duration::from_secs(5);

/// A change to a cached resource. `before` is `None` for a new resource, and `after` is `None` for a deleted one.
pub struct Change<K> {
    pub before: Option<Arc<K>>,
    pub after: Option<Arc<K>>,
    /// Whether this store made the write, and nobody else changed the resource since `before`.
    pub is_own: bool,
    /// Whether this change was already reported with `is_own`, and then turned out to be another writer's.
    pub is_repeat: bool,
}

impl<K> Change<K> {
    /// The newest known version: `after`, or `before` if the resource was deleted.
    pub fn latest(&self) -> Option<&Arc<K>> {
        self.after.as_ref().or(self.before.as_ref())
    }
}

struct Cache<K> {
    objects: Indexed<K>,
    /// While a list is in progress, the resources that were written or read live since it began. The cache may hold
    /// newer versions of these than the list does.
    touched: Option<BTreeSet<Key>>,
    /// The resourceVersions that this store's running writes will replace. The watch can deliver the result of a write
    /// before the reply arrives, and the change must still count as `is_own`.
    replacing: Vec<u64>,
    /// The resources that were deleted with `--cascade=orphan`. They are remembered here because the garbage collector
    /// removes the `orphan` finalizer within moments.
    orphaning: HashSet<Uid>,
}

/// A cache of the resources of kind `K`, with methods to read them live and to write them.
pub struct Store<K> {
    pub(crate) api: Api,
    /// The namespace to watch. Empty means all namespaces.
    namespace: String,
    selection: watcher::Config,
    cache: Mutex<Cache<K>>,
    /// The watch has delivered everything up to this resourceVersion. `None` before the first list.
    progress: watch::Sender<Option<u64>>,
    is_current: AtomicBool,
    on_change: Box<dyn Fn(Change<K>) + Send + Sync>,
}

/// Within one kind, a later write has a higher resourceVersion.
fn version_of<K: Stored>(object: &K) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

/// Parses a resource. A malformed resource is replaced by its [`Stored::unreadable`], if the kind has one, so that it can
/// still be reported on and deleted.
pub(crate) fn parse<K: Stored>(mut object: Value) -> Result<K, Problem> {
    object.get_mut("metadata").and_then(Value::as_object_mut).and_then(|metadata| metadata.remove("managedFields"));
    K::deserialize(&object).or_else(|error| {
        let unreadable = serde_json::from_value(object["metadata"].clone())
            .ok()
            .and_then(|metadata| K::unreadable(metadata, error.to_string()));
        let name = &object["metadata"]["name"];
        unreadable
            .ok_or_else(|| Reason::InvalidSpec.because(format!("{} {name} cannot be read: {error}", K::kind(&()))))
    })
}

impl<K: Stored> Store<K> {
    /// Creates a store that calls `on_change` for each change. Its watch starts when [`run`](Self::run) is polled.
    pub fn new(api: &Api, namespace: &str, on_change: impl Fn(Change<K>) + Send + Sync + 'static) -> Self {
        Self {
            api: api.clone(),
            namespace: namespace.to_owned(),
            selection: watcher::Config::default(),
            cache: Mutex::new(Cache {
                objects: Indexed::default(),
                touched: None,
                replacing: Vec::new(),
                orphaning: HashSet::new(),
            }),
            progress: watch::Sender::new(None),
            is_current: AtomicBool::new(false),
            on_change: Box::new(on_change),
        }
    }

    /// Watches only the objects with these labels.
    pub fn labelled(self, selector: &str) -> Self {
        Self { selection: self.selection.labels(selector), ..self }
    }

    /// Watches only the object of this name.
    pub fn only(self, name: &str) -> Self {
        Self { selection: self.selection.fields(&format!("metadata.name={name}")), ..self }
    }

    /// Watches the hub and updates the cache. Runs until the future is dropped.
    pub async fn run(&self) {
        let convert = |object: DynamicObject| {
            let parsed = parse::<K>(serde_json::to_value(object).ok()?);
            parsed.inspect_err(|problem| tracing::warn!("{problem}")).ok().map(Arc::new)
        };
        let api = scoped(&self.api, &self.namespace, &ApiResource::erase::<K>(&()));
        crate::watch::watch(api, self.selection.clone(), convert, |seen| match seen {
            WatchEvent::Listing => self.cache.lock().touched = Some(BTreeSet::new()),
            WatchEvent::Listed(objects) => self.relisted(objects),
            WatchEvent::Changed(object) => self.delivered(object, true),
            WatchEvent::Deleted(object) => self.delivered(object, false),
            WatchEvent::Broken(error) => {
                self.is_current.store(false, Ordering::Relaxed);
                tracing::warn!("{}", error.on_hub(format_args!("watch {}", K::plural(&()))));
            }
        })
        .await;
    }

    /// Whether the watch is working. This is false before the first list, and while the watch is broken.
    pub fn is_current(&self) -> bool {
        self.is_current.load(Ordering::Relaxed)
    }

    /// Waits for the first list.
    pub async fn ready(&self) {
        let _ = self.progress.subscribe().wait_for(Option::is_some).await;
    }

    /// Waits until the watch has reached the resourceVersion of `object`. The cache then holds every earlier write to
    /// this kind. Fails after five seconds.
    pub async fn catch_up_with(&self, object: &K) -> Result<(), Problem> {
        let mut progress = self.progress.subscribe();
        let caught_up = progress.wait_for(|progress| *progress >= Some(version_of(object)));
        let behind = |_| {
            Reason::HubUnavailable
                .because(format!("timed out waiting for the watch of {} on the hub to catch up", K::plural(&())))
        };
        tokio::time::timeout(CATCH_UP_DEADLINE, caught_up).await.map(drop).map_err(behind)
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
        Ok(self.cache.lock().orphaning.contains(&object.uid()))
    }

    /// Returns a resource from the cache. `None` does not prove that the resource is absent from the hub.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.cache.lock().objects.by_name().get(&(namespace.to_owned(), name.to_owned())).cloned()
    }

    /// Returns all cached resources, sorted by namespace and name.
    pub fn all(&self) -> Vec<Arc<K>> {
        self.cache.lock().objects.by_name().values().cloned().collect()
    }

    /// The resources that refer to `reference`, found through an index.
    pub fn referring_to(&self, reference: &IndexKey) -> Vec<Arc<K>> {
        self.cache.lock().objects.referring_to(reference)
    }

    /// Calls `pick` for each thing that some cached resource refers to, and collects the results.
    pub fn references<T>(&self, pick: impl Fn(&IndexKey) -> Option<T>) -> Vec<T> {
        self.cache.lock().objects.references().filter_map(pick).collect()
    }

    /// Scans all cached resources. In code that runs for every event, prefer [`referring_to`](Self::referring_to).
    pub fn select(&self, is_wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.cache.lock().objects.by_name().values().filter(|object| is_wanted(object)).cloned().collect()
    }

    /// Returns the cached resources in `namespace` whose names start with `prefix`.
    pub fn with_prefix(&self, namespace: &str, prefix: &str) -> Vec<Arc<K>> {
        let cache = self.cache.lock();
        let from = cache.objects.by_name().range((namespace.to_owned(), prefix.to_owned())..);
        from.take_while(|(key, _)| key.0 == namespace && key.1.starts_with(prefix))
            .map(|(_, object)| object.clone())
            .collect()
    }

    /// Reads one resource live from the hub, and updates the cache with the result.
    pub async fn fetch(&self, namespace: &str, name: &str) -> Result<Option<Arc<K>>, Problem> {
        let before = self.get(namespace, name);
        let found = self.api.get(&Path::of::<K>(namespace).join(name), View::Whole).await;
        match found.map_err(|error| error.on_hub(format_args!("read {} {namespace}/{name}", K::kind(&()))))? {
            Some(object) => self.cache_reply(object, false).map(Some),
            None => {
                before.inspect(|gone| self.vanished(gone));
                Ok(None)
            }
        }
    }

    /// Lists live from the hub. Like the cache, the list leaves out a malformed resource that has no stand-in.
    pub async fn fetch_all(&self) -> Result<Vec<Arc<K>>, Problem> {
        let path = Path::of::<K>(&self.namespace);
        let labels = self.selection.label_selector.as_deref().unwrap_or_default();
        let list =
            self.api.list_filtered(&path, labels, View::Whole, |object| self.cache_reply(object, false).ok()).await;
        list.map_err(|error| error.on_hub(format_args!("list {}", K::plural(&()))))
    }

    /// Updates the cache from the server's reply to a read or a write.
    pub(crate) fn cache_reply(&self, object: Value, is_own: bool) -> Result<Arc<K>, Problem> {
        let object = Arc::new(parse::<K>(object)?);
        let mut cache = self.cache.lock();
        let in_scope = self.namespace.is_empty() || self.namespace == object.namespace();
        // If the watch has passed this version, the cache already has it or a later state. That state may be a
        // deletion, and storing the reply would then bring the resource back.
        let is_news = cache.touched.is_some() || *self.progress.borrow() < Some(version_of(&*object));
        let change = (in_scope && is_news).then(|| cache.advance(&object, true, is_own)).flatten();
        drop(cache);
        change.into_iter().for_each(&self.on_change);
        Ok(object)
    }

    /// Until the returned value is dropped, the next change to `object` is reported with `is_own`.
    pub(crate) fn replacing(&self, object: &K) -> Replacing<'_, K> {
        self.cache.lock().replacing.push(version_of(object));
        Replacing(self, version_of(object))
    }

    /// Reports a change again after a write conflict, because it may wrongly have been reported with `is_own`.
    pub(crate) fn report_conflict(&self, before: &Arc<K>, after: &Arc<K>) {
        (self.on_change)(Change {
            before: Some(before.clone()),
            after: Some(after.clone()),
            is_own: false,
            is_repeat: true,
        });
    }

    /// Removes a resource that is known to be gone, unless the cache holds a newer version.
    pub(crate) fn vanished(&self, object: &Arc<K>) {
        let change = self.cache.lock().advance(object, false, false);
        change.into_iter().for_each(&self.on_change);
    }

    fn delivered(&self, object: Arc<K>, exists: bool) {
        let mut cache = self.cache.lock();
        let change = cache.advance(&object, exists, false);
        self.progress.send_modify(|progress| *progress = (*progress).max(Some(version_of(&*object))));
        drop(cache);
        change.into_iter().for_each(&self.on_change);
    }

    /// Replaces the cache with a new list, and reports each difference as a change.
    fn relisted(&self, objects: Vec<Arc<K>>) {
        let newest = objects.iter().map(|object| version_of(&**object)).max().unwrap_or(0);
        let mut cache = self.cache.lock();
        let mut before = cache.objects.replace_all(objects);
        for key in cache.touched.take().unwrap_or_default() {
            before.get(&key).and_then(|object| cache.advance(object, true, false));
        }
        let was_orphaning = std::mem::take(&mut cache.orphaning);
        let is_orphaning = |object: &&Arc<K>| {
            object.is_terminating() && (object.has_finalizer(ORPHAN_FINALIZER) || was_orphaning.contains(&object.uid()))
        };
        cache.orphaning = cache.objects.by_name().values().filter(is_orphaning).map(|object| object.uid()).collect();
        let mut changes = Vec::new();
        for (key, after) in cache.objects.by_name() {
            let before = before.remove(key);
            if before.as_deref().map(version_of) != Some(version_of(&**after)) {
                changes.push(Change { before, after: Some(after.clone()), is_own: false, is_repeat: false });
            }
        }
        changes.extend(before.into_values().map(|gone| Change {
            before: Some(gone),
            after: None,
            is_own: false,
            is_repeat: false,
        }));
        self.is_current.store(true, Ordering::Relaxed);
        self.progress.send_replace(Some(newest));
        drop(cache);
        changes.into_iter().for_each(&self.on_change);
    }
}

pub(crate) struct Replacing<'a, K>(&'a Store<K>, u64);

impl<K> Drop for Replacing<'_, K> {
    fn drop(&mut self) {
        self.0.cache.lock().replacing.retain(|version| *version != self.1);
    }
}

impl<K: Stored> Cache<K> {
    /// Stores or removes `object`, unless the cache holds a newer version. Returns the change, if there is one.
    fn advance(&mut self, object: &Arc<K>, exists: bool, is_own: bool) -> Option<Change<K>> {
        let key = key_of(&**object);
        if let Some(touched) = &mut self.touched {
            touched.insert(key.clone());
        }
        if !exists {
            self.orphaning.remove(&object.uid());
        } else if object.is_terminating() && object.has_finalizer(ORPHAN_FINALIZER) {
            self.orphaning.insert(object.uid());
        }
        let known = self.objects.by_name().get(&key).map(|known| version_of(&**known));
        let is_own = is_own || (exists && known.is_some_and(|known| self.replacing.contains(&known)));
        if exists && known < Some(version_of(&**object)) {
            Some(Change {
                before: self.objects.insert(object.clone()),
                after: Some(object.clone()),
                is_own,
                is_repeat: false,
            })
        } else if !exists && known.is_some_and(|known| known <= version_of(&**object)) {
            Some(Change { before: self.objects.remove(&key), after: None, is_own, is_repeat: false })
        } else {
            None
        }
    }
}
