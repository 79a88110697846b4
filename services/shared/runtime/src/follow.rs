//! Streams the changes of a list to gRPC clients. When a reader is ready for more, it gets the difference from what it
//! last received. So a slow reader delays no other reader and needs no growing queue, and all readers share the list's
//! items in memory.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;
use unmoor_model::{Problem, Reason};

/// The pause after a change, so that a burst of changes is sent as one difference.
const DEBOUNCE: Duration = Duration::from_millis(50);
const MAX_STREAMS: usize = 256;
/// A stream that is not read for this long is closed, because it keeps old versions of the items in memory.
const MAX_STALL: Duration = Duration::from_mins(2);
const MESSAGES_AHEAD: usize = 16;

/// One message of a stream.
#[derive(Debug, PartialEq)]
pub enum StreamEvent<T> {
    /// The item is new or has changed.
    Changed(T),
    /// The item is gone, or no longer matches the stream's filter.
    Removed(T),
    /// The initial list has been sent in full.
    CaughtUp,
}

/// The list at one moment, sorted by key. An item that has not changed is shared with the snapshot before.
type Snapshot<K, T> = Vec<Arc<(K, T)>>;

/// The newest snapshot and its version. The snapshot lives only as long as a stream holds it.
type Latest<K, T> = Mutex<(u64, Weak<Snapshot<K, T>>)>;

/// The source of all streams that follow one list.
pub struct Feed<K, T> {
    /// Counts the changes of the list.
    version: watch::Sender<u64>,
    latest: Arc<Latest<K, T>>,
    seats: Arc<Semaphore>,
}

impl<K, T> Default for Feed<K, T> {
    fn default() -> Self {
        Self { version: watch::Sender::new(0), latest: Arc::default(), seats: Arc::new(Semaphore::new(MAX_STREAMS)) }
    }
}

impl<K: Ord + Send + Sync + 'static, T: Clone + PartialEq + Send + Sync + 'static> Feed<K, T> {
    /// Wakes the streams. Call this after each change of the list.
    pub fn signal(&self) {
        self.version.send_modify(|version| *version += 1);
    }

    /// Returns a receiver that is notified at each [`signal`](Self::signal).
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.version.subscribe()
    }

    /// Opens a stream that sends the current items and then their changes.
    ///
    /// Streams share snapshots, so `list` must return the same complete list for every stream. `is_wanted` selects the
    /// items for this stream.
    pub fn follow<L, W>(
        &self,
        list: L,
        is_wanted: W,
    ) -> Result<impl Stream<Item = Result<StreamEvent<T>, Problem>> + use<K, T, L, W>, Problem>
    where
        L: Fn() -> BTreeMap<K, T> + Send + 'static,
        W: Fn(&T) -> bool + Send + Sync + 'static,
    {
        let full = |_| {
            Reason::ServiceUnavailable.because(format!(
                "the limit of {MAX_STREAMS} open watches is reached; close another watch and try again"
            ))
        };
        let seat = self.seats.clone().try_acquire_owned().map_err(full)?;
        let (sender, receiver) = mpsc::channel(MESSAGES_AHEAD);
        let mut changes = self.changes();
        let latest = self.latest.clone();

        // A stream that nobody reads is never polled, so it cannot time out by itself. A separate task can.
        let task = tokio::spawn(async move {
            let (_seat, mut sent) = (seat, None::<Arc<Snapshot<K, T>>>);
            loop {
                changes.mark_unchanged();
                let now = snapshot(&latest, &changes, &list);
                let before = sent.as_deref().map_or(&[][..], Vec::as_slice);
                for news in difference(before, &now, &is_wanted).chain(sent.is_none().then_some(StreamEvent::CaughtUp))
                {
                    if sender.send_timeout(news, MAX_STALL).await.is_err() {
                        return;
                    }
                }
                sent = Some(now);
                if changes.changed().await.is_err() {
                    return;
                }
                tokio::time::sleep(DEBOUNCE).await;
            }
        });

        let next = |(mut receiver, task): (mpsc::Receiver<_>, _)| async {
            Some((Ok(receiver.recv().await?), (receiver, task)))
        };
        let stalled = format!(
            "the watch was closed, because the client did not read it for {} s; open it again",
            MAX_STALL.as_secs()
        );
        let end = stream::iter([Err(Reason::ServiceUnavailable.because(stalled))]);
        Ok(stream::unfold((receiver, AbortOnDropHandle::new(task)), next).chain(end))
    }
}

fn find<'a, K: Ord, T>(snapshot: &'a [Arc<(K, T)>], key: &K) -> Option<&'a Arc<(K, T)>> {
    snapshot.binary_search_by(|item| item.0.cmp(key)).ok().map(|index| &snapshot[index])
}

fn snapshot<K: Ord, T: PartialEq>(
    latest: &Latest<K, T>,
    changes: &watch::Receiver<u64>,
    list: &impl Fn() -> BTreeMap<K, T>,
) -> Arc<Snapshot<K, T>> {
    let mut latest = latest.lock();
    let version = *changes.borrow();
    let before = match latest.1.upgrade() {
        Some(current) if latest.0 == version => return current,
        before => before.unwrap_or_default(),
    };
    let share =
        |item: (K, T)| find(&before, &item.0).filter(|old| old.1 == item.1).cloned().unwrap_or_else(|| Arc::new(item));
    let now = Arc::new(list().into_iter().map(share).collect());
    *latest = (version, Arc::downgrade(&now));
    now
}

fn difference<'a, K: Ord + Send + Sync, T: Clone + PartialEq + Send + Sync>(
    before: &'a [Arc<(K, T)>],
    now: &'a [Arc<(K, T)>],
    is_wanted: &'a (impl Fn(&T) -> bool + Sync),
) -> Box<dyn Iterator<Item = StreamEvent<T>> + Send + 'a> {
    let is_unchanged =
        move |item: &Arc<(K, T)>| find(before, &item.0).is_some_and(|old| Arc::ptr_eq(old, item) || old.1 == item.1);
    let changed = now.iter().filter(move |item| is_wanted(&item.1) && !is_unchanged(item));
    let removed =
        before.iter().filter(move |old| is_wanted(&old.1) && !find(now, &old.0).is_some_and(|item| is_wanted(&item.1)));
    Box::new(
        changed
            .map(|item| StreamEvent::Changed(item.1.clone()))
            .chain(removed.map(|old| StreamEvent::Removed(old.1.clone()))),
    )
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    async fn take(
        news: &mut (impl Stream<Item = Result<StreamEvent<i32>, Problem>> + Unpin),
        count: usize,
    ) -> Vec<StreamEvent<i32>> {
        news.take(count).map(Result::unwrap).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn a_reader_that_falls_behind_gets_only_the_latest() {
        let (list, feed) = (Arc::new(Mutex::new(BTreeMap::from([("a", 0), ("b", -1), ("c", -2)]))), Feed::default());
        let shared = list.clone();
        let mut news = feed.follow(move || shared.lock().clone(), |value| *value != -2).unwrap().boxed();
        assert_eq!(
            take(&mut news, 3).await,
            [StreamEvent::Changed(0), StreamEvent::Changed(-1), StreamEvent::CaughtUp]
        );

        for value in 1..=1000 {
            *list.lock() = BTreeMap::from([("a", value), ("b", -2)]);
            feed.signal();
        }
        assert_eq!(take(&mut news, 2).await, [StreamEvent::Changed(1000), StreamEvent::Removed(-1)]);
    }

    #[tokio::test(start_paused = true)]
    async fn streams_share_one_list_and_those_that_are_not_read_give_up_their_seats() {
        static LISTS: AtomicUsize = AtomicUsize::new(0);
        let list = || {
            LISTS.fetch_add(1, Ordering::Relaxed);
            (0..100).map(|key| (key, key)).collect()
        };
        let feed = Feed::<i32, i32>::default();
        let mut streams: Vec<_> = (0..MAX_STREAMS).map(|_| feed.follow(list, |_| true).unwrap().boxed()).collect();
        assert!(feed.follow(list, |_| true).is_err());

        tokio::time::sleep(MAX_STALL * 2).await;
        assert_eq!(LISTS.load(Ordering::Relaxed), 1);
        assert!(feed.latest.lock().1.upgrade().is_none());
        assert!(feed.follow(list, |_| true).is_ok());
        let messages: Vec<_> = streams.remove(0).collect().await;
        assert!(messages.len() == MESSAGES_AHEAD + 1 && messages[MESSAGES_AHEAD].is_err());
    }
}
