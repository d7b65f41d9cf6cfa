//! The one word that safe points read: [`Alarm`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crossbeam_utils::CachePadded;

use crate::Reason;

/// One bit for each reason to save, and above them one for each reason to stop.
const SAVES: u64 = 0xff;
const STOPS: u64 = 0xff << 8;
/// Threads are being gathered for a cut.
const GATHERING: u64 = 1 << 16;
/// No safe point has been passed yet.
const UNPASSED: u64 = 1 << 17;
const PAUSE: u64 = 1 << 18;
/// Safe points are counted, to meet other ranks at the same one.
const COUNTING: u64 = 1 << 19;
/// The bits from this one up count how often a stage has asked for a look.
const LOOK: u64 = 1 << 20;
const REQUESTS: u64 = LOOK - 1;

/// Asks for the attention of the next safe point.
///
/// Each method is one atomic operation, so it may be called in a signal handler or an allocator.
#[derive(Clone, Debug)]
pub struct Alarm(Arc<CachePadded<Words>>);

#[derive(Debug)]
struct Words {
    raised: AtomicU64,
    can_stop: AtomicBool,
}

impl Alarm {
    pub(crate) fn new() -> Self {
        Self(Arc::new(CachePadded::new(Words { raised: UNPASSED.into(), can_stop: false.into() })))
    }

    /// Asks for a checkpoint, after which the program goes on.
    pub fn checkpoint(&self, reason: Reason) {
        self.set(1 << reason as u32, true);
    }

    /// Asks for a checkpoint, after which every safe point returns [`Stopped`](crate::Stopped).
    pub fn stop(&self, reason: Reason) {
        self.set(1 << (8 + reason as u32), true);
    }

    /// Starts or ends the calls of [`Host::pause`](crate::Host::pause) at safe points.
    pub fn pause(&self, on: bool) {
        self.set(PAUSE, on);
    }

    /// Why a stop was asked for, if one was. A stop is never withdrawn.
    pub fn stop_reason(&self) -> Option<Reason> {
        first_reason((self.0.raised.load(Ordering::Acquire) & STOPS) >> 8)
    }

    /// Whether a checkpoint is waiting for threads to come to their safe points.
    pub fn wants_checkpoint(&self) -> bool {
        self.0.raised.load(Ordering::Acquire) & (SAVES | GATHERING) != 0
    }

    /// Whether any thread has passed a safe point and gone on.
    pub fn has_passed_a_safepoint(&self) -> bool {
        self.0.raised.load(Ordering::Acquire) & UNPASSED == 0
    }

    /// Whether a stop can be saved: a saver is live, or the stage that ended last has left its state.
    pub fn can_stop(&self) -> bool {
        self.0.can_stop.load(Ordering::Acquire)
    }

    pub(crate) fn set_can_stop(&self, can: bool) {
        self.0.can_stop.store(can, Ordering::Release);
    }

    /// Whether nothing is asked for, and no look has been since a saver last saw this many.
    #[doc(hidden)]
    #[inline(always)]
    pub fn is_idle_since(&self, looks: u64) -> bool {
        self.0.raised.load(Ordering::Relaxed) == looks
    }

    pub(crate) fn looks(&self) -> u64 {
        self.0.raised.load(Ordering::Acquire) & !REQUESTS
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.raised.load(Ordering::Relaxed) & REQUESTS != 0
    }

    /// Whether a safe point has more to do than to be counted.
    pub(crate) fn has_business(&self) -> bool {
        self.0.raised.load(Ordering::Relaxed) & REQUESTS & !COUNTING != 0
    }

    pub(crate) fn set_counting(&self) {
        self.set(COUNTING, true);
    }

    pub(crate) fn wants_pause(&self) -> bool {
        self.0.raised.load(Ordering::Relaxed) & PAUSE != 0
    }

    /// Takes the requests for a checkpoint.
    pub(crate) fn take_save(&self) -> Option<Reason> {
        if self.0.raised.load(Ordering::Acquire) & SAVES == 0 {
            return None;
        }
        first_reason(self.0.raised.fetch_and(!SAVES, Ordering::AcqRel) & SAVES)
    }

    pub(crate) fn set_gathering(&self, on: bool) {
        self.set(GATHERING, on);
    }

    pub(crate) fn set_passed(&self) {
        self.set(UNPASSED, false);
    }

    fn set(&self, bit: u64, on: bool) {
        if on {
            self.0.raised.fetch_or(bit, Ordering::AcqRel);
        } else {
            self.0.raised.fetch_and(!bit, Ordering::AcqRel);
        }
    }
}

/// Asks for a look at one saver's stage, at its next safe point. It starts out wanted.
#[derive(Clone, Debug)]
pub(crate) struct Look {
    is_wanted: Arc<AtomicBool>,
    alarm: Alarm,
}

impl Look {
    pub(crate) fn new(alarm: &Alarm) -> Self {
        Self { is_wanted: Arc::new(true.into()), alarm: alarm.clone() }
    }

    pub(crate) fn ask(&self) {
        if !self.is_wanted.swap(true, Ordering::Relaxed) {
            self.alarm.0.raised.fetch_add(LOOK, Ordering::Release);
        }
    }

    pub(crate) fn clear(&self) {
        self.is_wanted.store(false, Ordering::Relaxed);
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.is_wanted.load(Ordering::Relaxed)
    }
}

fn first_reason(bits: u64) -> Option<Reason> {
    Reason::ALL.get(bits.trailing_zeros() as usize).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reason_comes_back_and_a_save_is_taken_once() {
        for reason in Reason::ALL {
            let alarm = Alarm::new();
            alarm.set_passed();
            assert!(!alarm.is_raised());
            alarm.checkpoint(reason);
            assert_eq!((alarm.stop_reason(), alarm.take_save()), (None, Some(reason)));
            assert!(!alarm.is_raised());
            alarm.stop(reason);
            assert_eq!((alarm.stop_reason(), alarm.take_save()), (Some(reason), None));
        }
    }
}
