//! A domain's use in one shared word, for the times when credit for each thread will not do.
//!
//! Closures must be told the exact use, so threads that compete for a domain with closures take by
//! compare-and-swap on this word instead of under the ledger's lock. The ledger opens the tally up
//! to a top that it counts as drawn, and closes it before it makes any change of its own.

use crate::sync::{AtomicU64, AtomicUsize, Ordering};

/// The low bits of the word. Above them, a number for each opening tells it from earlier ones.
pub(crate) const MOST_TALLIED: u64 = (1 << 40) - 1;
const OPEN: u64 = 1 << 63;

/// So far from both zero and `OPEN` that returns which race with the closing leave it closed.
const CLOSED: u64 = 1 << 62;

/// Leaves the cache line to the winner of a race for a moment.
fn back_off(losses: u32) {
    (0..4 << losses.min(3)).for_each(|_| std::hint::spin_loop());
}

#[repr(align(128))]
pub(crate) struct Tally {
    word: AtomicU64,
    top: AtomicU64,
    /// The address of the closures that takes must ask, or zero if there are none.
    closures: AtomicUsize,
}

impl Tally {
    pub(crate) fn new() -> Self {
        Self { word: AtomicU64::new(CLOSED), top: AtomicU64::new(0), closures: AtomicUsize::new(0) }
    }

    /// Under the ledger's lock.
    pub(crate) fn open(&self, used: u64, top: u64, closures: usize, serial: u64) {
        self.top.store(top, Ordering::Relaxed);
        self.closures.store(closures, Ordering::Relaxed);
        self.word.store(OPEN | serial << MOST_TALLIED.count_ones() | used, Ordering::Release);
    }

    /// Under the ledger's lock. Returns the use, if it was open.
    pub(crate) fn close(&self) -> u64 {
        self.word.swap(CLOSED, Ordering::AcqRel) & MOST_TALLIED
    }

    /// The use, while it is open.
    pub(crate) fn used(&self) -> u64 {
        self.word.load(Ordering::Acquire) & MOST_TALLIED
    }

    /// Takes `amount` if the closures at the address `closures` `allow` it at the very use it finds.
    #[inline]
    pub(crate) fn take(&self, amount: u64, closures: usize, allow: impl Fn(u64) -> bool) -> bool {
        // Threads that take and give back in turn move the use between a few values. Asking again
        // about one would take long enough to lose the next race too.
        let mut allowed = [CLOSED; 2];
        let mut losses = 0;
        loop {
            let word = self.word.load(Ordering::Acquire);
            if word & OPEN == 0 {
                return false;
            }
            if !allowed.contains(&word) {
                let used = word & MOST_TALLIED;
                let is_granted = self.closures.load(Ordering::Relaxed) == closures
                    && amount <= self.top.load(Ordering::Relaxed).saturating_sub(used)
                    && allow(used);
                if !is_granted {
                    return false;
                }
                allowed = [word, allowed[0]];
            }
            let taken = word + amount;
            if self.word.compare_exchange(word, taken, Ordering::AcqRel, Ordering::Relaxed).is_ok()
            {
                return true;
            }
            losses += 1;
            back_off(losses);
        }
    }

    /// Gives back units of the domain, unless it is closed. Then the ledger must [`Self::close`] it
    /// again, which wipes out the subtraction.
    #[inline]
    pub(crate) fn give(&self, amount: u64) -> bool {
        // Looking first would fetch the cache line twice.
        amount <= MOST_TALLIED && self.word.fetch_sub(amount, Ordering::AcqRel) & OPEN != 0
    }
}
