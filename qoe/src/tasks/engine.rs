//! Runs batches of tasks on threads of this process: [`Engine`].
//!
//! The master's own CPUs and a worker's are driven by the same orders, on decoded copies of the same
//! bytes. So a task cannot tell where it runs, and a stop need not wait for one that borrows.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rt_core::operator::unaccounted;
use rt_progress::Meter;

use super::function::{Outcome, Runner, served};
use super::gauge::{Gauge, IDLE};
use super::wire::{Order, Reply, Tuning};

/// Counts finished tasks as progress.
pub(super) static TASKS: Meter = Meter::new("tasks");

/// A batch that has run this long comes back with what it has. Its tasks were thought to be shorter.
const SLICE: Duration = Duration::from_millis(100);

/// One that has waited this long for a thread comes back too, as another node may be free.
const STALE: Duration = Duration::from_secs(1);

/// As much as a main thread has.
const STACK: usize = 8 << 20;

/// Dropping it ends its threads, each when its present task is over.
pub(super) struct Engine(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    work: Condvar,
    tuned: Condvar,
    gauge: Mutex<Gauge>,
    /// How often batches have been recalled.
    recalls: AtomicU64,
    reply: Box<dyn Fn(Reply, Vec<u8>) + Send + Sync>,
}

#[derive(Default)]
struct State {
    map: u64,
    runner: Option<Arc<dyn Runner>>,
    /// `None` between maps.
    tuning: Option<Tuning>,
    queue: VecDeque<Queued>,
    threads: usize,
    running: usize,
    is_closed: bool,
}

struct Queued {
    first: usize,
    inputs: Arc<Vec<u8>>,
    since: Instant,
}

impl State {
    fn limit(&self) -> usize {
        self.tuning.map_or(1, |tuning| tuning.threads)
    }
}

impl Engine {
    pub(super) fn start(
        reply: impl Fn(Reply, Vec<u8>) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            work: Condvar::new(),
            tuned: Condvar::new(),
            gauge: Mutex::new(Gauge::new()),
            recalls: AtomicU64::new(0),
            reply: Box::new(reply),
        });
        let engine = Self(Arc::clone(&shared));
        let reporter = std::thread::Builder::new().name("qoe-tasks".to_owned());
        reporter.spawn(move || unaccounted(|| shared.report()))?;
        Ok(engine)
    }

    pub(super) fn obey(&self, order: Order, payload: Arc<Vec<u8>>) {
        let shared = &self.0;
        match order {
            Order::Tune(tuning) => {
                shared.state.lock().tuning = Some(tuning);
                shared.tuned.notify_all();
                self.staff();
            }
            Order::Begin { map, task } => {
                let unknown = "a worker does not know it; serve all tasks in one call, whatever the arguments";
                let function = served(&task).ok_or_else(|| unknown.to_owned());
                let bound = function.and_then(|function| (function.bind)(&payload));
                let mut state = shared.state.lock();
                (state.map, state.runner) = (map, bound.clone().ok());
                drop(state);
                (shared.reply)(Reply::Begun { map, failure: bound.err() }, Vec::new());
            }
            Order::Run { first } => {
                let queued = Queued { first, inputs: payload, since: Instant::now() };
                shared.state.lock().queue.push_back(queued);
                self.staff();
            }
            Order::Recall => shared.recall(),
            Order::Ask => shared.tell_status(true),
            Order::End => {
                shared.recall();
                let mut state = shared.state.lock();
                (state.runner, state.tuning) = (None, None);
            }
        }
    }

    /// Sees to it that the queue has threads. If the system or the policy allows fewer, those do.
    fn staff(&self) {
        let mut state = self.0.state.lock();
        let wanted = state.limit().min(state.running + state.queue.len());
        while state.threads < wanted {
            let shared = Arc::clone(&self.0);
            let thread = rt_core::thread::Builder::new().name("task").stack_size(STACK);
            match thread.spawn(move || shared.run_batches()) {
                Ok(_) => state.threads += 1,
                Err(_) if state.threads > 0 => break,
                Err(error) => {
                    let failure = Some(format!("no thread can be started for it: {error}"));
                    return self.0.give_back(state, |_| true, failure);
                }
            }
        }
        for _ in state.running..wanted {
            self.0.work.notify_one();
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.recalls.fetch_add(1, Relaxed);
        self.0.work.notify_all();
        self.0.tuned.notify_all();
    }
}

impl Shared {
    fn run_batches(&self) {
        let present = self.gauge.lock().watch();
        let mut state = self.state.lock();
        while !state.is_closed {
            let has_turn = state.running < state.limit();
            let Some(batch) = has_turn.then(|| state.queue.pop_front()).flatten() else {
                self.work.wait(&mut state);
                continue;
            };
            let (map, runner, recalls) =
                (state.map, state.runner.clone(), self.recalls.load(Relaxed));
            state.running += 1;
            MutexGuard::unlocked(&mut state, || {
                let (first, start) = (batch.first, Instant::now());
                let Outcome { count, results, failure } = runner
                    .map(|runner| self.run(&*runner, batch, recalls, &present))
                    .unwrap_or_default();
                present.store(IDLE, Relaxed);
                let work = start.elapsed();
                (self.reply)(Reply::Done { map, first, count, work, failure }, results);
            });
            state.running -= 1;
        }
    }

    fn run(
        &self,
        runner: &dyn Runner,
        batch: Queued,
        recalls: u64,
        present: &AtomicUsize,
    ) -> Outcome {
        // A tick is where a suspended or throttled job holds its threads.
        TASKS.add(0);
        let start = Instant::now();
        runner.run(&batch.inputs, &mut |position| {
            present.store(batch.first + position, Relaxed);
            self.recalls.load(Relaxed) == recalls && (position == 0 || start.elapsed() < SLICE)
        })
    }

    fn recall(&self) {
        let state = self.state.lock();
        self.recalls.fetch_add(1, Relaxed);
        self.give_back(state, |_| true, None);
    }

    /// Returns the oldest batches of the queue, for as long as they are `due`.
    fn give_back(
        &self,
        mut state: MutexGuard<'_, State>,
        due: fn(&Queued) -> bool,
        failure: Option<String>,
    ) {
        let (map, count) = (state.map, state.queue.iter().take_while(|batch| due(batch)).count());
        let returned = Vec::from_iter(state.queue.drain(..count));
        drop(state);
        for Queued { first, .. } in returned {
            let (work, failure) = (Duration::ZERO, failure.clone());
            (self.reply)(Reply::Done { map, first, count: 0, work, failure }, Vec::new());
        }
    }

    /// Sends statuses during a map. They are also a worker's sign of life.
    fn report(&self) {
        let mut state = self.state.lock();
        while !state.is_closed {
            let Some(tuning) = state.tuning else {
                self.tuned.wait(&mut state);
                continue;
            };
            if self.tuned.wait_for(&mut state, tuning.status_every).timed_out() {
                self.give_back(state, |batch| batch.since.elapsed() > STALE, None);
                self.tell_status(false);
                state = self.state.lock();
            }
        }
    }

    fn tell_status(&self, is_asked: bool) {
        let map = self.state.lock().map;
        let status = self.gauge.lock().read(map);
        (self.reply)(Reply::Status { map, is_asked, status }, Vec::new());
    }
}
