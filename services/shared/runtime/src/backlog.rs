//! Holds back routine reconciles, so that only some of them run at a time.
//!
//! A start, a commit or a new replica asks for a check of every Application. A reconcile that has begun takes several
//! kilobytes even while it only waits, and a key in this backlog takes almost nothing.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
    time::Duration,
};

use tokio::time::Instant;

pub(crate) const PLACES: usize = 1024;
/// A reconcile that runs for longer continues without its place, so that a slow cluster does not stop the backlog.
pub(crate) const LOAN: Duration = Duration::from_secs(2);

pub(crate) struct Backlog<K> {
    waiting: VecDeque<K>,
    /// The keys that have a place, each with the time at which its reconcile began. A key that still waits for the hub
    /// has no time and keeps its place, because the next key would only wait for the hub too.
    placed: HashMap<K, Option<Instant>>,
}

impl<K: Clone + Eq + Hash> Backlog<K> {
    pub fn new() -> Self {
        Self { waiting: VecDeque::new(), placed: HashMap::new() }
    }

    pub fn push(&mut self, key: K) {
        self.waiting.push_back(key);
    }

    /// Offers the free places to the keys in order. `start` returns false for a key that no longer needs a place.
    pub fn fill_places(&mut self, mut start: impl FnMut(&K) -> bool) {
        while self.placed.len() < PLACES
            && let Some(key) = self.waiting.pop_front()
        {
            if start(&key) {
                self.placed.insert(key, None);
            }
        }
    }

    pub fn note_beginning(&mut self, key: &K) {
        if let Some(began) = self.placed.get_mut(key) {
            began.get_or_insert_with(Instant::now);
        }
    }

    pub fn free_place(&mut self, key: &K) {
        self.placed.remove(key);
    }

    pub fn end_expired_loans(&mut self) {
        self.placed.retain(|_, began| began.is_none_or(|began| began.elapsed() < LOAN));
        self.waiting.shrink_to(2 * self.waiting.len());
    }
}
