//! Keeps a copy of one kind on the hub in step with a watch, and with the replies to reads and writes. Several
//! [`Store`](crate::Store)s can share one cache, and each of them hears of every change exactly once.

use std::{
    collections::{BTreeSet, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use kube::{
    api::{ApiResource, DynamicObject, TypeMeta},
    runtime::watcher,
};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::watch;
use unmoor_model::{Problem, Reason, Uid, api::Stored, base::json::text};

use crate::{
    Api, WatchEvent,
    index::{Indexed, Key, key_of},
    watch::scoped,
};

pub(crate) const ORPHAN_FINALIZER: &str = "orphan";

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

/// The callback of one store. Its address tells the stores apart.
#[derive(Clone)]
pub(crate) struct Subscriber<K>(Arc<dyn Fn(Change<K>) + Send + Sync>);

impl<K> Subscriber<K> {
    pub fn new(on_change: impl Fn(Change<K>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(on_change))
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Reports a change again after a write conflict, because it may wrongly have been reported with `is_own`.
    pub fn report_conflict(&self, before: &Arc<K>, after: &Arc<K>) {
        self.0(Change { before: Some(before.clone()), after: Some(after.clone()), is_own: false, is_repeat: true });
    }
}

/// A change that has not been reported yet, with the stores that count it as their own.
struct Update<K> {
    before: Option<Arc<K>>,
    after: Option<Arc<K>>,
    writers: Vec<Subscriber<K>>,
}

struct State<K> {
    objects: Indexed<K>,
    subscribers: Vec<Subscriber<K>>,
    /// While a list is in progress, the resources that were written or read live since it began. The cache may hold
    /// newer versions of these than the list does.
    touched: Option<BTreeSet<Key>>,
    /// The resourceVersions that running writes will replace. The watch can deliver the result of a write before the
    /// reply arrives, and the change must still count as the writer's own.
    replacing: Vec<(u64, Subscriber<K>)>,
    /// The resources that were deleted with `--cascade=orphan`. They are remembered here because the garbage collector
    /// removes the `orphan` finalizer within moments.
    orphaning: HashSet<Uid>,
}

pub(crate) struct Cache<K> {
    /// The namespace to watch. Empty means all namespaces.
    pub namespace: String,
    state: Mutex<State<K>>,
    /// The watch has delivered everything up to this resourceVersion. `None` before the first list.
    progress: watch::Sender<Option<u64>>,
    is_current: AtomicBool,
    /// The store that holds this lock runs the watch for all stores.
    watching: tokio::sync::Mutex<()>,
}

/// Within one kind, a later write has a higher resourceVersion.
pub(crate) fn version_of<K: Stored>(object: &K) -> u64 {
    object.meta().resource_version.as_deref().and_then(|version| version.parse().ok()).unwrap_or(0)
}

/// Parses a resource. A malformed resource is replaced by its [`Stored::unreadable`], if the kind has one, so that it can
/// still be reported on and deleted.
pub(crate) fn parse<K: Stored>(mut object: Value) -> Result<K, Problem> {
    object.get_mut("metadata").and_then(Value::as_object_mut).and_then(|metadata| metadata.remove("managedFields"));
    K::deserialize(&object).map(compacted).or_else(|error| {
        let unreadable = serde_json::from_value(object["metadata"].clone())
            .ok()
            .and_then(|metadata| K::unreadable(metadata, error.to_string()));
        let name = &object["metadata"]["name"];
        unreadable
            .ok_or_else(|| Reason::InvalidSpec.because(format!("{} {name} cannot be read: {error}", K::kind(&()))))
    })
}

fn compacted<K: Stored>(mut object: K) -> K {
    if object.meta().labels == object.implied_labels() {
        object.meta_mut().labels = None;
    }
    // Each parsed `Vec` has room for at least four items, and most hold one. A clone has no spare room.
    object.clone()
}

impl<K: Stored> Cache<K> {
    pub fn new(namespace: &str) -> Arc<Self> {
        Arc::new(Self {
            namespace: namespace.to_owned(),
            state: Mutex::new(State {
                objects: Indexed::default(),
                subscribers: Vec::new(),
                touched: None,
                replacing: Vec::new(),
                orphaning: HashSet::new(),
            }),
            progress: watch::Sender::new(None),
            is_current: AtomicBool::new(false),
            watching: tokio::sync::Mutex::default(),
        })
    }

    pub fn objects(&self) -> MappedMutexGuard<'_, Indexed<K>> {
        MutexGuard::map(self.state.lock(), |state| &mut state.objects)
    }

    pub fn is_orphaning(&self, uid: &Uid) -> bool {
        self.state.lock().orphaning.contains(uid)
    }

    pub fn is_current(&self) -> bool {
        self.is_current.load(Ordering::Relaxed)
    }

    /// Waits until the watch has listed, and has delivered everything up to `version`.
    pub async fn reached(&self, version: u64) {
        let _ = self.progress.subscribe().wait_for(|progress| *progress >= Some(version)).await;
    }

    /// Reports the cached resources to `subscriber` as new ones, and then every later change.
    pub fn subscribe(&self, subscriber: &Subscriber<K>) {
        let mut state = self.state.lock();
        state.subscribers.push(subscriber.clone());
        let cached = Vec::from_iter(state.objects.by_name().values().cloned());
        drop(state);
        for object in cached {
            subscriber.0(Change { before: None, after: Some(object), is_own: false, is_repeat: false });
        }
    }

    /// Watches the hub, unless another store does that already. Runs until the future is dropped.
    pub async fn watch(&self, api: &Api, selection: &watcher::Config) {
        let _watching = self.watching.lock().await;
        let convert = |DynamicObject { types, mut metadata, mut data }| {
            metadata.managed_fields = None;
            let fields = data.as_object_mut()?;
            fields.insert("metadata".into(), json!(metadata));
            if let Some(TypeMeta { api_version, kind }) = types {
                fields.extend([("apiVersion".into(), api_version.into()), ("kind".into(), kind.into())]);
            }
            self.parse_unless_cached(data).inspect_err(|problem| tracing::warn!("{problem}")).ok()
        };
        let api = scoped(api, &self.namespace, &ApiResource::erase::<K>(&()));
        crate::watch::watch(api, selection.clone(), convert, |seen| match seen {
            WatchEvent::Listing => self.state.lock().touched = Some(BTreeSet::new()),
            WatchEvent::Listed(objects) => self.relisted(objects),
            WatchEvent::Changed(object) => self.delivered(&object, true),
            WatchEvent::Deleted(object) => self.delivered(&object, false),
            WatchEvent::Broken(error) => {
                self.is_current.store(false, Ordering::Relaxed);
                tracing::warn!("{}", error.on_hub(format_args!("watch {}", K::plural(&()))));
            }
        })
        .await;
    }

    /// Each write arrives twice, as a reply and as an event, and a new list repeats all resources. Reusing the cached
    /// copy saves the parsing, and keeps a list from doubling the memory.
    fn parse_unless_cached(&self, object: Value) -> Result<Arc<K>, Problem> {
        let metadata = &object["metadata"];
        let key = (text(&metadata["namespace"]).to_owned(), text(&metadata["name"]).to_owned());
        // The reply to the removal of the last finalizer differs from the cached copy, but has its resourceVersion.
        let is_same = |cached: &&Arc<K>| {
            cached.meta().resource_version.as_deref() == metadata["resourceVersion"].as_str()
                && cached.meta().uid.as_deref() == metadata["uid"].as_str()
                && !cached.is_terminating()
        };
        let cached = self.objects().by_name().get(&key).filter(is_same).cloned();
        cached.map_or_else(|| parse(object).map(Arc::new), Ok)
    }

    /// Stores the server's reply to a read or a write. The change counts as the own change of `writer`.
    pub fn store_reply(&self, object: Value, writer: Option<&Subscriber<K>>) -> Result<Arc<K>, Problem> {
        let object = self.parse_unless_cached(object)?;
        let mut state = self.state.lock();
        let in_scope = self.namespace.is_empty() || self.namespace == object.namespace();
        // If the watch has passed this version, the cache already has it or a later state. That state may be a
        // deletion, and storing the reply would then bring the resource back.
        let is_news = state.touched.is_some() || *self.progress.borrow() < Some(version_of(&*object));
        let mut update = (in_scope && is_news).then(|| state.advance(&object, true)).flatten();
        if let Some(update) = &mut update {
            update.writers.extend(writer.cloned());
        }
        report(state, update);
        Ok(object)
    }

    /// Until the returned value is dropped, the next change to `object` counts as the own change of `writer`.
    pub fn replacing<'a>(&'a self, object: &K, writer: &'a Subscriber<K>) -> Replacing<'a, K> {
        let version = version_of(object);
        self.state.lock().replacing.push((version, writer.clone()));
        Replacing { cache: self, version, writer }
    }

    /// Removes a resource that is known to be gone, unless the cache holds a newer version.
    pub fn remove(&self, object: &Arc<K>) {
        let mut state = self.state.lock();
        let update = state.advance(object, false);
        report(state, update);
    }

    fn delivered(&self, object: &Arc<K>, exists: bool) {
        let mut state = self.state.lock();
        let update = state.advance(object, exists);
        self.progress.send_modify(|progress| *progress = (*progress).max(Some(version_of(&**object))));
        report(state, update);
    }

    /// Replaces the cache with a new list, and reports each difference as a change.
    fn relisted(&self, objects: Vec<Arc<K>>) {
        let newest = objects.iter().map(|object| version_of(&**object)).max().unwrap_or(0);
        let mut state = self.state.lock();
        let mut before = state.objects.replace_all(objects);
        for key in state.touched.take().unwrap_or_default() {
            before.get(&key).and_then(|object| state.advance(object, true));
        }
        let was_orphaning = std::mem::take(&mut state.orphaning);
        let is_orphaning = |object: &&Arc<K>| {
            object.is_terminating() && (object.has_finalizer(ORPHAN_FINALIZER) || was_orphaning.contains(&object.uid()))
        };
        state.orphaning = state.objects.by_name().values().filter(is_orphaning).map(|object| object.uid()).collect();
        let mut updates = Vec::new();
        for (key, after) in state.objects.by_name() {
            let before = before.remove(key);
            if before.as_deref().map(version_of) != Some(version_of(&**after)) {
                updates.push(Update { before, after: Some(after.clone()), writers: Vec::new() });
            }
        }
        updates.extend(before.into_values().map(|gone| Update {
            before: Some(gone),
            after: None,
            writers: Vec::new(),
        }));
        self.is_current.store(true, Ordering::Relaxed);
        self.progress.send_replace(Some(newest));
        report(state, updates);
    }
}

/// Releases the lock, because the callbacks read the cache, and then calls them. A store that subscribes meanwhile
/// already finds the result of these updates in the cache.
fn report<K: Stored>(state: MutexGuard<'_, State<K>>, updates: impl IntoIterator<Item = Update<K>>) {
    let subscribers = state.subscribers.clone();
    drop(state);
    for Update { before, after, writers } in updates {
        for subscriber in &subscribers {
            let is_own = writers.iter().any(|writer| writer.is(subscriber));
            subscriber.0(Change { before: before.clone(), after: after.clone(), is_own, is_repeat: false });
        }
    }
}

pub(crate) struct Replacing<'a, K> {
    cache: &'a Cache<K>,
    version: u64,
    writer: &'a Subscriber<K>,
}

impl<K> Drop for Replacing<'_, K> {
    fn drop(&mut self) {
        self.cache
            .state
            .lock()
            .replacing
            .retain(|(version, writer)| *version != self.version || !writer.is(self.writer));
    }
}

impl<K: Stored> State<K> {
    /// Stores or removes `object`, unless the cache holds a newer version. Returns the change, if there is one.
    fn advance(&mut self, object: &Arc<K>, exists: bool) -> Option<Update<K>> {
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
        if exists && known < Some(version_of(&**object)) {
            let replacing = self.replacing.iter().filter(|(version, _)| Some(*version) == known);
            let writers = replacing.map(|(_, writer)| writer.clone()).collect();
            Some(Update { before: self.objects.insert(object.clone()), after: Some(object.clone()), writers })
        } else if !exists && known.is_some_and(|known| known <= version_of(&**object)) {
            Some(Update { before: self.objects.remove(&key), after: None, writers: Vec::new() })
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use unmoor_model::api::ConfigMap;

    use super::*;

    /// The version of each change that a subscriber has heard of, and whether it was its own.
    type Heard = Arc<Mutex<Vec<(u64, bool)>>>;

    fn subscribe(cache: &Cache<ConfigMap>) -> (Subscriber<ConfigMap>, Heard) {
        let heard = Heard::default();
        let log = heard.clone();
        let subscriber = Subscriber::new(move |change: Change<ConfigMap>| {
            log.lock().push((version_of(&**change.latest().unwrap()), change.is_own));
        });
        cache.subscribe(&subscriber);
        (subscriber, heard)
    }

    fn reply(version: u64) -> Value {
        json!({"metadata": {"namespace": "ops", "name": "a", "resourceVersion": version.to_string()}})
    }

    fn event(version: u64) -> Arc<ConfigMap> {
        Arc::new(parse(reply(version)).unwrap())
    }

    #[test]
    fn a_late_subscriber_hears_of_what_is_cached_and_then_of_each_change_once() {
        let cache = Cache::new("ops");
        let (_, early) = subscribe(&cache);
        cache.relisted(vec![event(1)]);
        cache.delivered(&event(2), true);
        let (_, late) = subscribe(&cache);
        cache.store_reply(reply(3), None).unwrap();
        cache.delivered(&event(3), true);

        assert_eq!(*early.lock(), [(1, false), (2, false), (3, false)]);
        assert_eq!(*late.lock(), [(2, false), (3, false)]);
    }

    #[test]
    fn a_version_is_parsed_once_unless_the_resource_is_terminating() {
        let cache = Cache::<ConfigMap>::new("ops");
        let is_shared = |object: Value| {
            let [first, second] = [(); 2].map(|()| cache.store_reply(object.clone(), None).unwrap());
            Arc::ptr_eq(&first, &second)
        };
        let mut terminating = reply(2);
        terminating["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
        assert_eq!([reply(1), terminating].map(is_shared), [true, false]);
    }

    #[test]
    fn a_write_is_only_the_writers_own_whether_the_reply_or_the_watch_comes_first() {
        let cache = Cache::new("ops");
        let ((writer, own), (_, other)) = (subscribe(&cache), subscribe(&cache));
        cache.store_reply(reply(1), Some(&writer)).unwrap();
        let replacing = cache.replacing(&event(1), &writer);
        cache.delivered(&event(2), true);
        drop(replacing);
        cache.store_reply(reply(2), Some(&writer)).unwrap();
        cache.delivered(&event(3), true);

        assert_eq!(*own.lock(), [(1, true), (2, true), (3, false)]);
        assert_eq!(*other.lock(), [(1, false), (2, false), (3, false)]);
    }
}
