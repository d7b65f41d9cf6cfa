//! Keeps the process to a limit without a cgroup: [`Throttle`].
//!
//! A thread of ours watches the [`Debt`], and while there is one it calls the program's threads in
//! at their safe points and progress ticks. Each works out its own pause there, which has an end.

use std::cell::Cell;
use std::io;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{self as channel, RecvTimeoutError, Sender};
use parking_lot::{Condvar, Mutex};
use rt_checkpoint::Alarm;
use rt_core::operator::unaccounted;
use rt_core::{Cores, Moment};

use super::debt::Debt;
use super::process_time;
use crate::suspension::{self, Caller};

/// How long the program runs between two pauses, at the least.
const SLICE: Duration = Duration::from_millis(10);
/// A debt that takes this long to pay is worth a warning.
const FAR_BEHIND: Duration = Duration::from_secs(30);

/// The hook of a progress tick is a plain function, so this is the process's.
static BOOKS: Mutex<Option<Books>> = Mutex::new(None);
static RELEASED: Condvar = Condvar::new();
/// How many live threads have ever come to pay.
static PAYERS: Mutex<u32> = Mutex::new(0);

thread_local! {
    static PAYER: Payer = Payer::new();
}

/// The CPU time of the process when this thread last went on.
struct Payer(Cell<Duration>);

impl Payer {
    fn new() -> Self {
        *PAYERS.lock() += 1;
        Self(Cell::default())
    }
}

impl Drop for Payer {
    fn drop(&mut self) {
        *PAYERS.lock() -= 1;
    }
}

struct Books {
    alarm: Alarm,
    origin: Instant,
    debt: Debt,
    has_fallen_behind: bool,
    has_told: bool,
}

impl Books {
    /// Gives the pause that is due, and calls threads in for as long as there is one.
    fn settle(&mut self) -> Duration {
        let owed = self.debt.update(Moment::ORIGIN + self.origin.elapsed(), process_time());
        self.has_fallen_behind |= owed > FAR_BEHIND;
        // A checkpoint waits only so long for each thread. The debt is paid afterwards.
        let is_stopping = self.alarm.stop_reason().is_some();
        let is_awaited = (is_stopping || self.alarm.wants_checkpoint()) && self.alarm.can_stop();
        if is_awaited {
            RELEASED.notify_all();
        }
        let due = if is_awaited { Duration::ZERO } else { owed };
        suspension::call_in(Caller::Throttle, !due.is_zero(), &self.alarm);
        due
    }
}

/// Pauses this thread for what the process owes.
pub(crate) fn pay() {
    let mut books = BOOKS.lock();
    let Some(open) = books.as_mut() else { return };
    let due = open.settle();
    if due.is_zero() {
        return;
    }
    let debt = open.debt;
    // A thread that is exiting has no more work to slow down.
    _ = PAYER.try_with(|Payer(went_on)| {
        let longest =
            debt.longest_pause(process_time().saturating_sub(went_on.get()), *PAYERS.lock());
        RELEASED.wait_for(&mut books, due.min(longest));
        went_on.set(process_time());
    });
}

/// There is one at a time. Dropping it lets every thread go on.
pub(super) struct Throttle {
    alarm: Alarm,
    watcher: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Throttle {
    pub(super) fn start(limit: Cores, alarm: &Alarm) -> io::Result<Self> {
        let (running, ended) = channel::bounded(0);
        let watch = move || {
            while ended.recv_timeout(SLICE) == Err(RecvTimeoutError::Timeout) {
                BOOKS.lock().as_mut().map(Books::settle);
            }
        };
        let thread =
            thread::Builder::new().name("qoe-throttle".to_owned()).spawn(|| unaccounted(watch))?;
        let throttle = Self { alarm: alarm.clone(), watcher: Some((running, thread)) };
        throttle.set(Some(limit));
        Ok(throttle)
    }

    /// Forgives what is owed under the old limit, so that a higher one shows at once.
    pub(super) fn set(&self, limit: Option<Cores>) {
        let mut books = BOOKS.lock();
        *books = limit.map(|limit| Books {
            alarm: self.alarm.clone(),
            origin: Instant::now(),
            debt: Debt::new(limit, Moment::ORIGIN, process_time()),
            has_fallen_behind: false,
            has_told: false,
        });
        suspension::call_in(Caller::Throttle, false, &self.alarm);
        RELEASED.notify_all();
    }

    /// True once for each limit under which the process has run far over.
    pub(super) fn has_fallen_behind(&self) -> bool {
        let mut books = BOOKS.lock();
        books.as_mut().is_some_and(|books| {
            books.has_fallen_behind && !std::mem::replace(&mut books.has_told, true)
        })
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        self.set(None);
        if let Some((running, thread)) = self.watcher.take() {
            drop(running);
            _ = thread.join();
        }
    }
}
