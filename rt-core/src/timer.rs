//! Wakes futures at a set time, from a thread that starts when the first one needs it.

use std::collections::BTreeMap;
use std::task::Waker;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::local::{self, Unaccounted};
use crate::{Moment, sync, thread};

struct Alarms {
    due: BTreeMap<(Moment, u64), Waker>,
    serial: u64,
    running: bool,
}

static ALARMS: Mutex<Alarms> =
    Mutex::new(Alarms { due: BTreeMap::new(), serial: 0, running: false });
static CHANGED: Condvar = Condvar::new();

/// A wake-up that is cancelled by dropping this.
pub(crate) struct Alarm((Moment, u64));

impl Alarm {
    /// `None` if the thread cannot be started.
    pub(crate) fn set(after: Duration, waker: Waker) -> Option<Self> {
        let _pause = Unaccounted::begin();
        let mut alarms = ALARMS.lock();
        if !alarms.running {
            thread::spawn_helper("qoe-timer", ring).ok()?;
            alarms.running = true;
        }
        alarms.serial += 1;
        let key = (sync::now() + after, alarms.serial);
        alarms.due.insert(key, waker);
        CHANGED.notify_one();
        Some(Self(key))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let _dropped_unlocked = ALARMS.lock().due.remove(&self.0);
    }
}

fn ring() {
    let _pause = Unaccounted::begin();
    let mut alarms = ALARMS.lock();
    loop {
        let Some(first) = alarms.due.first_entry() else {
            CHANGED.wait(&mut alarms);
            continue;
        };
        let left = first.key().0.saturating_since(sync::now());
        if left.is_zero() {
            let waker = first.remove();
            MutexGuard::unlocked(&mut alarms, || local::call_back(|| waker.wake()));
        } else {
            CHANGED.wait_for(&mut alarms, left);
        }
    }
}
