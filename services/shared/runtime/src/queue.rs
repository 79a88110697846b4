//! A work queue that runs at most one reconcile, or "pass", at a time for each key. A slow pass does not block the
//! other keys.
//!
//! The queue keeps an entry for each key that has work to do, so callers should add only keys of things that exist. It
//! limits only the number of routine passes, because each cluster's client has its own limit.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use opentelemetry::{Context, trace::TraceContextExt};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    task::{AbortHandle, JoinSet},
    time::{Instant, MissedTickBehavior, interval, timeout},
};
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use unmoor_kube::Hub;

use crate::{Priority, admission::Admission, backlog::Backlog};

/// The backoff after a failed pass. The jitter keeps all Applications of a failed cluster from retrying at once.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(35))
    .with_max_delay(crate::RESYNC)
    .without_max_times()
    .with_jitter();

/// The passes after a long pause begin in batches, this far apart. That takes less CPU time than waking up for each one.
const TICK: Duration = Duration::from_secs(1);

/// When to run the next pass for a key. [`Queue::add`] starts a pass sooner in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Run no more passes until the key is added again.
    AwaitChange,
    /// Run again after this pause.
    RequeueAfter(Duration),
    /// Run again after a pause that doubles with each retry, up to this limit.
    RetryWithBackoff(Duration),
}

/// A key that has work to do.
#[derive(Default)]
struct Slot {
    /// Whether a task runs the passes for this key. Otherwise the key is in the backlog.
    has_task: bool,
    /// If another pass has been requested, the trace context of that request.
    due: Option<Context>,
    /// The highest priority among the requests for the next pass.
    priority: Priority,
    wake: Arc<Notify>,
    /// The running pass, with the priority that it began with.
    running: Option<(AbortHandle, Priority)>,
}

/// A key in a long pause. Most keys of a fleet are in one, so they get no task.
struct Resting {
    until: Instant,
    priority: Priority,
}

/// A key is never both active and resting. An active key without a task is also in the backlog.
struct Keys<K> {
    active: HashMap<K, Slot>,
    resting: HashMap<K, Resting>,
    backlog: Backlog<K>,
    /// Asks the dispatcher for a task.
    arrivals: mpsc::UnboundedSender<K>,
}

impl Slot {
    /// Asks for a task, unless the key has one. Returns whether it asked.
    fn start<K: Clone>(&mut self, key: &K, arrivals: &mpsc::UnboundedSender<K>) -> bool {
        !std::mem::replace(&mut self.has_task, true) && arrivals.send(key.clone()).is_ok()
    }
}

impl<K: Clone + Eq + Hash> Keys<K> {
    fn start_from_backlog(&mut self) {
        self.backlog.fill_places(|key| self.active.get_mut(key).is_some_and(|slot| slot.start(key, &self.arrivals)));
    }
}

/// A work queue with keys of type `K`.
pub struct Queue<K> {
    keys: Mutex<Keys<K>>,
    arrived: tokio::sync::Mutex<mpsc::UnboundedReceiver<K>>,
    admission: Option<Admission>,
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static> Queue<K> {
    /// Creates a queue that does not wait for the hub.
    pub fn new() -> Arc<Self> {
        Self::with_admission(None)
    }

    /// Creates a queue whose passes begin in the order of their priorities while `hub` is busy.
    pub fn paced_by(hub: &Arc<Hub>) -> Arc<Self> {
        Self::with_admission(Some(Admission::new(hub)))
    }

    fn with_admission(admission: Option<Admission>) -> Arc<Self> {
        let (arrivals, arrived) = mpsc::unbounded_channel();
        let keys = Keys { active: HashMap::new(), resting: HashMap::new(), backlog: Backlog::new(), arrivals };
        Arc::new(Self { keys: keys.into(), arrived: arrived.into(), admission })
    }

    /// Requests a pass that begins after this call. The pass continues the caller's trace.
    pub fn add(&self, key: K) {
        self.add_with(key, Priority::Changed);
    }

    /// Like [`add`](Self::add), with another priority.
    pub fn add_with(&self, key: K, priority: Priority) {
        let trace = Span::current().context();
        let keys = &mut *self.keys.lock();
        let priority = keys.resting.remove(&key).map_or(priority, |resting| resting.priority.max(priority));
        let entry = keys.active.entry(key.clone());
        let is_new = matches!(entry, Entry::Vacant(_));
        let slot = entry.or_default();
        if slot.due.is_none() || trace.span().span_context().is_valid() {
            slot.due = Some(trace);
        }
        slot.priority = slot.priority.max(priority);
        slot.wake.notify_waiters();
        if priority > Priority::Routine {
            slot.start(&key, &keys.arrivals);
        } else if is_new {
            keys.backlog.push(key);
            keys.start_from_backlog();
        }
    }

    /// Like [`add`](Self::add), but also cancels the running pass. So a pass must be safe to stop at any `await`.
    pub fn interrupt(&self, key: K) {
        self.interrupt_with(key, Priority::Changed);
    }

    /// Like [`interrupt`](Self::interrupt), with another priority.
    pub fn interrupt_with(&self, key: K, priority: Priority) {
        let running = self.keys.lock().active.get_mut(&key).and_then(|slot| slot.running.take());
        self.add_with(key, priority);
        running.inspect(|(pass, _)| pass.abort());
    }

    /// The highest priority of the running pass for `key`, and of the requests that have come since it began.
    pub fn priority_of(&self, key: &K) -> Priority {
        let highest = |slot: &Slot| slot.running.iter().map(|(_, began)| *began).fold(slot.priority, Priority::max);
        self.keys.lock().active.get(key).map(highest).unwrap_or_default()
    }

    /// Calls `wait` with the priority of `key`. If a request raises the priority meanwhile, the wait starts again, so
    /// that the key does not stay behind the backlog that it had joined.
    pub async fn wait_by_priority<F: Future>(&self, key: &K, wait: impl Fn(Priority) -> F) -> F::Output {
        let wake = self.keys.lock().active.get(key).map(|slot| slot.wake.clone()).unwrap_or_default();
        loop {
            let priority = self.priority_of(key);
            let raised = async {
                loop {
                    let woken = wake.notified();
                    if self.priority_of(key) > priority {
                        break;
                    }
                    woken.await;
                }
            };
            tokio::select! { output = wait(priority) => return output, () = raised => {} }
        }
    }

    /// Calls `pass` on `service` for each key that is due, in a new span. Runs until the future is dropped.
    pub fn run<S, F>(
        self: &Arc<Self>,
        service: &Arc<S>,
        span: fn(&K) -> Span,
        pass: fn(Arc<S>, K) -> F,
    ) -> impl Future + use<K, S, F>
    where
        S: Send + Sync + 'static,
        F: Future<Output = Action> + Send + 'static,
    {
        let service = service.clone();
        self.clone().dispatch(span, move |key| pass(service.clone(), key))
    }

    async fn dispatch<F>(self: Arc<Self>, span: fn(&K) -> Span, pass: impl Fn(K) -> F + Clone + Send + 'static)
    where
        F: Future<Output = Action> + Send + 'static,
    {
        let mut arrived = self.arrived.lock().await;
        let (mut workers, mut ticks) = (JoinSet::new(), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            tokio::select! {
                Some(key) = arrived.recv() => drop(workers.spawn(self.clone().work(key, span, pass.clone()))),
                Some(_) = workers.join_next() => {}
                _ = ticks.tick() => self.tick(),
            }
        }
    }

    /// Moves the backlog on, and requests a pass for each key whose pause would end before the next tick.
    fn tick(&self) {
        let (next_tick, mut keys) = (Instant::now() + TICK, self.keys.lock());
        let rested = Vec::from_iter(keys.resting.extract_if(|_, resting| resting.until < next_tick));
        // After a change to the whole fleet, the map has room for all keys.
        let needed = 2 * (keys.active.len() + rested.len());
        keys.active.shrink_to(needed);
        keys.backlog.end_expired_loans();
        keys.start_from_backlog();
        drop(keys);
        rested.into_iter().for_each(|(key, resting)| self.add_with(key, resting.priority));
    }

    /// Runs the passes for `key`, until it needs no more or begins a long pause.
    async fn work<F>(self: Arc<Self>, key: K, span: fn(&K) -> Span, pass: impl Fn(K) -> F)
    where
        F: Future<Output = Action> + Send + 'static,
    {
        let mut backoff = RETRIES.build();
        let mut running = JoinSet::new();
        loop {
            if let Some(admission) = &self.admission {
                Box::pin(self.wait_by_priority(&key, |priority| admission.admit(priority))).await;
            }
            let (wake, priority) = {
                let mut keys = self.keys.lock();
                keys.backlog.note_beginning(&key);
                let slot = keys.active.entry(key.clone()).or_default();
                let (span, priority) = (span(&key), std::mem::take(&mut slot.priority));
                let _ = span.set_parent(slot.due.take().unwrap_or_default());
                slot.running = Some((running.spawn(pass(key.clone()).instrument(span)), priority));
                (slot.wake.clone(), priority)
            };
            let next =
                running.join_next().await.and_then(Result::ok).unwrap_or(Action::RetryWithBackoff(crate::REREAD));
            let pause = match next {
                Action::AwaitChange => None,
                Action::RequeueAfter(pause) => Some(pause),
                Action::RetryWithBackoff(longest) => Some(backoff.next().unwrap_or(longest).min(longest)),
            };
            let is_retry = matches!(next, Action::RetryWithBackoff(_));
            if !is_retry {
                backoff = RETRIES.build();
            }
            let woken = wake.notified();
            let pause = {
                let mut keys = self.keys.lock();
                // A key that retries keeps its task, so it keeps its place too, until the loan ends.
                if !is_retry {
                    keys.backlog.free_place(&key);
                    keys.start_from_backlog();
                }
                let slot = keys.active.entry(key.clone()).or_default();
                slot.running = None;
                // A retry, or a wait that ends before the periodic check, continues the work that this pass began.
                if pause.is_some_and(|pause| pause < crate::RESYNC) {
                    slot.priority = slot.priority.max(priority.min(Priority::Deletion));
                }
                match pause {
                    _ if slot.due.is_some() => continue,
                    // The backoff is in this task, so a retry keeps the task.
                    Some(pause) if is_retry || pause < crate::REREAD => pause,
                    _ => {
                        let (until, priority) = (pause.and_then(|it| Instant::now().checked_add(it)), slot.priority);
                        keys.active.remove(&key);
                        return keys.resting.extend(until.map(|until| (key, Resting { until, priority })));
                    }
                }
            };
            let _ = timeout(pause, woken).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::time::sleep;

    use super::*;
    use crate::backlog::{LOAN, PLACES};

    /// Runs a queue whose passes take `length`, and returns when each began, in milliseconds.
    async fn passes(length: Duration, next: Action, drive: impl AsyncFnOnce(&Queue<u8>)) -> Vec<u128> {
        let (queue, began, start) = (Queue::new(), Arc::new(Mutex::new(Vec::new())), Instant::now());
        let log = began.clone();
        let pass = move |_| {
            log.lock().push(start.elapsed().as_millis());
            async move {
                sleep(length).await;
                next
            }
        };
        tokio::spawn(queue.clone().dispatch(|_| Span::none(), pass));
        queue.add(1);
        sleep(Duration::from_millis(10)).await;
        drive(&queue).await;
        sleep(Duration::from_millis(700)).await;
        began.lock().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn adds_during_a_pass_make_one_more_and_other_keys_do_not_wait() {
        let drive = async |queue: &Queue<u8>| [1, 1, 2].into_iter().for_each(|key| queue.add(key));
        assert_eq!(passes(Duration::from_millis(100), Action::AwaitChange, drive).await, [0, 10, 100]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_interrupt_cancels_the_running_pass() {
        assert_eq!(
            passes(Duration::from_hours(1), Action::AwaitChange, async |queue| queue.interrupt(1)).await,
            [0, 10]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn periodic_passes_begin_on_whole_seconds() {
        let (length, next) = (Duration::from_millis(300), Action::RequeueAfter(crate::REREAD));
        assert_eq!(passes(length, next, async |_| sleep(2 * crate::REREAD).await).await, [0, 10_000, 20_000]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_add_ends_a_long_pause_and_the_pass_at_its_planned_end_does_not_happen() {
        let drive = async |queue: &Queue<u8>| {
            sleep(Duration::from_millis(4490)).await;
            queue.add(1);
            sleep(crate::REREAD).await;
        };
        assert_eq!(passes(Duration::ZERO, Action::RequeueAfter(crate::REREAD), drive).await, [0, 4500, 14_000]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_of_a_running_pass_starts_again_only_for_a_higher_priority() {
        let drive = async |queue: &Queue<u8>| {
            let waits = Mutex::new(Vec::new());
            let wait = async |priority| {
                waits.lock().push(priority);
                sleep(Duration::from_secs(5)).await;
            };
            let request = async {
                for priority in [Priority::Routine, Priority::Immediate] {
                    sleep(Duration::from_secs(1)).await;
                    queue.add_with(1, priority);
                }
            };
            tokio::join!(queue.wait_by_priority(&1, wait), request);
            assert_eq!(*waits.lock(), [Priority::Changed, Priority::Immediate]);
        };
        passes(Duration::from_hours(1), Action::AwaitChange, drive).await;
    }

    /// Adds `count` routine keys whose passes take `length`, and then raises the last one to `last`. Returns when the
    /// pass for each key began.
    async fn routine_passes(count: usize, length: Duration, last: Priority) -> Vec<Duration> {
        let (queue, began, start) = (Queue::new(), Arc::new(Mutex::new(Vec::new())), Instant::now());
        let log = began.clone();
        let pass = move |key| {
            log.lock().push((key, start.elapsed()));
            sleep(length).map(|()| Action::AwaitChange)
        };
        tokio::spawn(queue.clone().dispatch(|_| Span::none(), pass));
        (0..count).for_each(|key| queue.add_with(key, Priority::Routine));
        queue.add_with(count - 1, last);
        sleep(10 * LOAN).await;
        let mut began = began.lock().clone();
        began.sort();
        assert!(began.iter().map(|(key, _)| *key).eq(0..count), "each key must have exactly one pass");
        began.into_iter().map(|(_, at)| at).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn routine_passes_wait_for_a_place() {
        let length = Duration::from_millis(100);
        let began = routine_passes(2 * PLACES + 1, length, Priority::Routine).await;
        assert_eq!([PLACES - 1, PLACES, 2 * PLACES].map(|key| began[key]), [Duration::ZERO, length, 2 * length]);
    }

    #[tokio::test(start_paused = true)]
    async fn slow_routine_passes_hold_up_the_backlog_for_one_loan() {
        assert_eq!(routine_passes(PLACES + 1, Duration::from_hours(1), Priority::Routine).await[PLACES], LOAN);
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_takes_its_key_out_of_the_backlog() {
        let began = routine_passes(PLACES + 2, Duration::from_millis(100), Priority::Changed).await;
        assert_eq!(began[PLACES..], [Duration::from_millis(100), Duration::ZERO]);
    }

    #[tokio::test(start_paused = true)]
    async fn retries_back_off_up_to_their_limit() {
        let retry = Action::RetryWithBackoff(Duration::from_millis(200));
        let began = passes(Duration::ZERO, retry, async |_| ()).await;
        let pauses: Vec<_> = began.windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert!((35..=71).contains(&pauses[0]) && (70..=141).contains(&pauses[1]) && pauses[3] == 200, "{pauses:?}");
    }
}
