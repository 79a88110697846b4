//! Watches that tell their consumer whether they are up to date. After any error a watch reports that it is broken and
//! lists again, so the consumer never misses a change without knowing.

use std::{fmt::Debug, pin::pin, time::Duration};

use futures::{StreamExt, future::join_all};
use kube::{
    Resource,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
    runtime::watcher::{self, Event},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use unmoor_model::{base::kinds::Served, object::health::has_state};

use crate::{Api, Error};

const PAGE_DEADLINE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// An event of a watch.
pub enum WatchEvent<T> {
    /// A list is about to begin.
    Listing,
    /// The complete list. An object that is missing from it is gone, and gets no `Deleted` event.
    Listed(Vec<T>),
    Changed(T),
    Deleted(T),
    /// The watch has failed. The state of all objects is unknown until the next `Listed`.
    Broken(Error),
}

/// Lists and watches, and starts again with backoff after each error. Runs until the future is dropped.
pub(crate) async fn watch<K, T>(
    api: kube::Api<K>,
    selection: watcher::Config,
    convert: impl Fn(K) -> Option<T>,
    mut see: impl FnMut(WatchEvent<T>),
) where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut pause = FIRST_PAUSE;
    loop {
        let began = Instant::now();
        let mut events = pin!(watcher::watcher(api.clone(), selection.clone().timeout(120)));
        let mut listed = Some(Vec::new());
        let error = loop {
            let next =
                if listed.is_some() { timeout(PAGE_DEADLINE, events.next()).await } else { Ok(events.next().await) };
            match next {
                Ok(Some(Ok(Event::Init))) => {
                    listed = Some(Vec::new());
                    see(WatchEvent::Listing);
                }
                Ok(Some(Ok(Event::InitApply(object)))) => listed.get_or_insert_default().extend(convert(object)),
                Ok(Some(Ok(Event::InitDone))) => see(WatchEvent::Listed(listed.take().unwrap_or_default())),
                Ok(Some(Ok(Event::Apply(object)))) => {
                    convert(object).map(WatchEvent::Changed).into_iter().for_each(&mut see)
                }
                Ok(Some(Ok(Event::Delete(object)))) => {
                    convert(object).map(WatchEvent::Deleted).into_iter().for_each(&mut see)
                }
                Ok(Some(Err(error))) => break Error::unanswered(&error),
                Ok(None) | Err(_) => break Error::Unanswered("timed out waiting for the list of objects".into()),
            }
        };
        see(WatchEvent::Broken(error));
        pause = if began.elapsed() > 2 * LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
        sleep(pause).await;
    }
}

#[allow(clippy::disallowed_methods, reason = "a watch only reads")]
pub(crate) fn scoped<K>(api: &Api, namespace: &str, resource: &ApiResource) -> kube::Api<K>
where
    K: Resource<DynamicType = ApiResource, Scope = kube::core::DynamicResourceScope>,
{
    match namespace {
        "" => kube::Api::all_with(api.client(), resource),
        namespace => kube::Api::namespaced_with(api.client(), namespace, resource),
    }
}

/// Watches one kind in one namespace, or in all if `namespace` is empty. Events carry what `convert` returns for each
/// object. Runs until the future is dropped.
///
/// For a kind without a status only the metadata is watched, so the data of Secrets is never read.
pub async fn watch_kind<T>(
    api: &Api,
    served: &Served,
    (namespace, labels): (&str, &str),
    convert: impl Fn(&Value) -> Option<T>,
    see: impl FnMut(WatchEvent<T>),
) {
    let resource = ApiResource {
        group: served.kind.group.clone(),
        version: served.version.clone(),
        api_version: served.api_version(),
        kind: served.kind.kind.clone(),
        plural: served.plural.clone(),
    };
    let labels = watcher::Config::default().labels(labels);
    if has_state(&served.kind) {
        watch(scoped(api, namespace, &resource), labels, |object: DynamicObject| convert(&json!(object)), see).await;
    } else {
        watch(
            scoped(api, namespace, &resource),
            labels,
            |object: PartialObjectMeta<DynamicObject>| convert(&json!(object)),
            see,
        )
        .await;
    }
}

/// Watches one kind in each of `namespaces`, or in all if the slice is empty. The events look like those of a single
/// watch.
pub async fn watch_kind_in<T>(
    api: &Api,
    served: &Served,
    (namespaces, labels): (&[String], &str),
    convert: impl Fn(&Value) -> Option<T>,
    mut see: impl FnMut(WatchEvent<T>),
) {
    if namespaces.len() < 2 || !served.namespaced {
        let namespace = namespaces.first().filter(|_| served.namespaced).map_or("", String::as_str);
        return watch_kind(api, served, (namespace, labels), convert, see).await;
    }
    loop {
        see(WatchEvent::Listing);
        let broken = Notify::new();
        let joint =
            Mutex::new(Joint { unlisted: namespaces.len(), listed: Vec::new(), early: Vec::new(), see: &mut see });
        let take = |seen| {
            if matches!(seen, WatchEvent::Broken(_)) {
                broken.notify_one();
            }
            joint.lock().take(seen);
        };
        let watches = namespaces.iter().map(|namespace| watch_kind(api, served, (namespace, labels), &convert, &take));
        // After `Broken` the consumer discards the objects of all namespaces, so every watch must list again.
        tokio::select! { _ = join_all(watches) => {}, () = broken.notified() => {} }
        sleep(LONGEST_PAUSE).await;
    }
}

/// Joins the events of several watches.
struct Joint<T, F> {
    /// How many of the watches have not listed yet.
    unlisted: usize,
    listed: Vec<T>,
    /// The changes that came while another watch was still listing.
    early: Vec<WatchEvent<T>>,
    see: F,
}

impl<T, F: FnMut(WatchEvent<T>)> Joint<T, F> {
    fn take(&mut self, seen: WatchEvent<T>) {
        match seen {
            WatchEvent::Listing => {}
            WatchEvent::Listed(objects) => {
                self.listed.extend(objects);
                self.unlisted = self.unlisted.saturating_sub(1);
                if self.unlisted == 0 {
                    (self.see)(WatchEvent::Listed(std::mem::take(&mut self.listed)));
                    self.early.drain(..).for_each(&mut self.see);
                }
            }
            WatchEvent::Broken(_) => {
                self.unlisted = usize::MAX;
                (self.see)(seen);
            }
            change if self.unlisted > 0 => self.early.push(change),
            change => (self.see)(change),
        }
    }
}
