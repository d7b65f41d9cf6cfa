//! A domain's use in one shared word, for the times when credit for each thread will not do.
//!
//! Closures must be told the exact use, so threads that compete for a domain with closures take by
//! compare-and-swap on this word instead of under the ledger's lock. The ledger opens the tally up
//! to a top that it counts as drawn, and closes it before it makes any change of its own.
//!
//! Threads that compete for a few units use it too, since each would have to call in the others' credit.
//! The top is then the domain's limit, so what the tally cannot give is refused with no lock.

use crate::sync::{AtomicU64, AtomicUsize, Ordering};

/// The low bits of the word. Above them, a number for each opening tells it from earlier ones.
pub(crate) const MOST_TALLIED: u64 = (1 << 40) - 1;
const OPEN: u64 = 1 << 63;

/// So far from both zero and `OPEN` that returns which race with the closing leave it closed.
const CLOSED: u64 = 1 << 62;

/// What a take from the tally needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opening {
    /// The consent of the closures at this address, or nothing if that is zero.
    Closures(usize),
    /// Nothing, and nothing but the domain's limit has set the top.
    AtLimit,
}

/// How a take from a tally that is open [at the limit](Opening::AtLimit) went.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Answer {
    Granted,
    Refused,
    /// It is not open in that way.
    AskLedger,
}

/// Stands in for the limit while the top is not that.
const NOT_AT_LIMIT: u64 = u64::MAX;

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
    limit: AtomicU64,
}

impl Tally {
    pub(crate) fn new() -> Self {
        Self {
            word: AtomicU64::new(CLOSED),
            top: AtomicU64::new(0),
            closures: AtomicUsize::new(0),
            limit: AtomicU64::new(NOT_AT_LIMIT),
        }
    }

    /// Under the ledger's lock.
    pub(crate) fn open(&self, used: u64, top: u64, opening: Opening, serial: u64) {
        let (closures, limit) = match opening {
            Opening::Closures(address) => (address, NOT_AT_LIMIT),
            Opening::AtLimit => (0, top),
        };
        self.top.store(top, Ordering::Relaxed);
        self.closures.store(closures, Ordering::Relaxed);
        // Whoever sees this limit also sees that the opening before it has ended.
        self.limit.store(limit, Ordering::Release);
        // Loom orders a swap, but not a store, after a return that has found the tally closed.
        self.word.swap(OPEN | serial << MOST_TALLIED.count_ones() | used, Ordering::Release);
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

    /// Whether it was last opened at the limit. Under the ledger's lock.
    pub(crate) fn is_at_limit(&self) -> bool {
        self.limit.load(Ordering::Relaxed) != NOT_AT_LIMIT
    }

    /// Takes `amount`, or refuses it if there was an instant at which the limit left too little.
    #[inline(always)]
    pub(crate) fn take_or_refuse(&self, amount: u64) -> Answer {
        loop {
            let word = self.word.load(Ordering::Acquire);
            let limit = self.limit.load(Ordering::Acquire);
            if word & OPEN == 0 || limit == NOT_AT_LIMIT {
                return Answer::AskLedger;
            }
            if amount > limit.saturating_sub(word & MOST_TALLIED) {
                // The use and the limit are of one instant only if they are of one opening.
                let is_same_opening = self.word.load(Ordering::Relaxed) ^ word <= MOST_TALLIED;
                return if is_same_opening { Answer::Refused } else { Answer::AskLedger };
            }
            let taken = word + amount;
            if self.word.compare_exchange(word, taken, Ordering::AcqRel, Ordering::Relaxed).is_ok()
            {
                return Answer::Granted;
            }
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
