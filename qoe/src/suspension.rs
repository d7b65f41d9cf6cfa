//! Holds the program's threads at their safe points and progress ticks for a while.
//!
//! Each thread holds itself, and only until a time. So nothing stays frozen, whatever becomes of the
//! thread that asked.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rt_checkpoint::Alarm;

use crate::governor::throttle;

/// Longer than any job, and short enough to add to any instant.
const LONGEST: Duration = Duration::from_secs(1 << 32);

/// The hook of a progress tick is a plain function, so this is the process's.
static UNTIL: Mutex<Option<Instant>> = Mutex::new(None);
static LIFTED: Condvar = Condvar::new();

/// Who wants threads to come to [`sit_out`].
#[derive(Clone, Copy)]
pub(crate) enum Caller {
    Rule,
    Throttle,
}

/// Sends safe points and ticks through [`sit_out`] for as long as any caller wants that.
pub(crate) fn call_in(caller: Caller, on: bool, alarm: &Alarm) {
    static CALLERS: Mutex<[bool; 2]> = Mutex::new([false; 2]);
    let mut callers = CALLERS.lock();
    if std::mem::replace(&mut callers[caller as usize], on) != on {
        let is_wanted = callers.contains(&true);
        alarm.pause(is_wanted);
        if is_wanted { rt_progress::request_pause(sit_out) } else { rt_progress::withdraw_pause() }
    }
}

pub(crate) fn begin(time: Duration, alarm: &Alarm) {
    let mut until = UNTIL.lock();
    *until = (*until).max(Some(Instant::now() + time.min(LONGEST)));
    drop(until);
    call_in(Caller::Rule, true, alarm);
}

/// Makes ticks and safe points cheap again if the time is over, and lifts the suspension for a stop.
pub(crate) fn tend(alarm: &Alarm) {
    let until = *UNTIL.lock();
    if until.is_some_and(|until| until <= Instant::now() || alarm.stop_reason().is_some()) {
        lift(alarm);
    }
}

pub(crate) fn is_on() -> bool {
    UNTIL.lock().is_some()
}

pub(crate) fn lift(alarm: &Alarm) {
    *UNTIL.lock() = None;
    LIFTED.notify_all();
    call_in(Caller::Rule, false, alarm);
}

/// Waits out the present suspension, and not one that follows it: each lets a step be made.
pub(crate) fn sit_out() {
    if !crate::observe::is_the_runs_process() {
        return;
    }
    let mut until = UNTIL.lock();
    if let Some(end) = *until {
        LIFTED.wait_while_until(&mut until, |until| until.is_some(), end);
    }
    drop(until);
    throttle::pay();
}
