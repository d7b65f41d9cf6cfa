//! One thread's credit in one domain: the whole of the hot path.
//!
//! Credit is units that the ledger already counts as drawn, and that the thread may take and give
//! back with plain loads and stores. Only the owner writes `credit`. To take it back, the ledger
//! zeroes the cap, runs a barrier and reads `credit`; the owner writes `credit`, runs a barrier and
//! reads the cap. So at least one of them sees the other, and an owner that finds the cap gone
//! asks the ledger whether its last step was seen.

use crate::sync::{AtomicU64, AtomicUsize, Ordering, fence, light_fence, light_fence_suffices};
use crate::tree::Node;

/// The owner of a slot to which no thread may give back directly.
const NOBODY: u64 = u64::MAX;

/// Aligned so that no two slots share a cache line, or a pair that is fetched together.
#[repr(align(128))]
pub(crate) struct Slot {
    credit: AtomicU64,
    /// The most credit that the owner may keep; zero once the ledger has closed the slot.
    cap: AtomicU64,
    /// Stands in for `cap` where the owner must run a real fence, for want of `membarrier`.
    fenced_cap: AtomicU64,
    owner: AtomicU64,
    /// The node's address plus the [`Mode`], so that one comparison checks both.
    key: AtomicUsize,
    /// What the domain's rates allow the owner to take. Giving back does not replenish it.
    tokens: AtomicU64,
    /// What the owner took from the tally less what it gave back there, wrapping.
    tallied: AtomicU64,
    /// What other threads gave back of this slot's units, wrapping.
    returned: AtomicU64,
    /// In [`Mode::Scarce`], how many more takes the owner makes before it asks for credit again.
    turns: AtomicU64,
    pub(crate) node: &'static Node,
    /// The place of the ledger's side of this slot among the account's lines.
    pub(crate) line: usize,
}

/// What a take needs besides credit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Plain,
    /// Tokens.
    Paced,
    /// The consent of the domain's closures. No other thread has credit, so this one knows the use.
    Sole,
    /// The slot stays closed, and takes go to the domain's [`Tally`](crate::tally::Tally).
    Tallied,
    /// The same, because there is too little for each thread to have credit. The tally can refuse too.
    Scarce,
}

/// How a take from credit went.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Take {
    Done,
    /// There was too little credit, and nothing has changed.
    Short,
    /// The ledger closed the slot, and may or may not have counted this take.
    Unsure,
}

impl Slot {
    pub(crate) fn new(node: &'static Node, line: usize) -> Self {
        Self {
            credit: AtomicU64::new(0),
            cap: AtomicU64::new(0),
            fenced_cap: AtomicU64::new(0),
            owner: AtomicU64::new(NOBODY),
            key: AtomicUsize::new(0),
            tokens: AtomicU64::new(0),
            tallied: AtomicU64::new(0),
            returned: AtomicU64::new(0),
            turns: AtomicU64::new(0),
            node,
            line,
        }
    }

    #[inline(always)]
    pub(crate) fn serves(&self, node: &Node, mode: Mode) -> bool {
        self.key.load(Ordering::Relaxed) == node.address() + mode as usize
    }

    #[inline(always)]
    pub(crate) fn is_owned_by(&self, thread: u64) -> bool {
        self.owner.load(Ordering::Relaxed) == thread
    }

    #[inline(always)]
    pub(crate) fn credit(&self) -> u64 {
        self.credit.load(Ordering::Acquire)
    }

    #[inline(always)]
    pub(crate) fn is_open(&self) -> bool {
        self.cap.load(Ordering::Relaxed) != 0 || self.fenced_cap.load(Ordering::Relaxed) != 0
    }

    /// For the owner only. After [`Take::Unsure`], ask [`Self::kept_after_fence`], then the ledger.
    #[inline(always)]
    pub(crate) fn take(&self, amount: u64) -> Take {
        let Some(left) = self.credit.load(Ordering::Relaxed).checked_sub(amount) else {
            return Take::Short;
        };
        self.credit.store(left, Ordering::Release);
        light_fence();
        if self.cap.load(Ordering::Relaxed) == 0 { Take::Unsure } else { Take::Done }
    }

    /// Like [`Self::take`]. Whoever sees the credit go has seen the tokens go.
    #[inline(always)]
    pub(crate) fn take_paced(&self, amount: u64) -> Take {
        match self.tokens().checked_sub(amount) {
            Some(left) if self.credit() >= amount => self.tokens.store(left, Ordering::Relaxed),
            _ => return Take::Short,
        }
        self.take(amount)
    }

    #[inline(always)]
    pub(crate) fn tokens(&self) -> u64 {
        self.tokens.load(Ordering::Relaxed)
    }

    /// For the owner only. After `false`, ask [`Self::kept_after_fence`], then settle.
    #[inline(always)]
    pub(crate) fn give(&self, amount: u64) -> bool {
        let credit = self.credit.load(Ordering::Relaxed).wrapping_add(amount);
        self.credit.store(credit, Ordering::Release);
        light_fence();
        credit <= self.cap.load(Ordering::Relaxed)
    }

    /// Whether the owner's last step stands, in a slot that was opened without `membarrier`.
    #[inline]
    pub(crate) fn kept_after_fence(&self) -> bool {
        if self.fenced_cap.load(Ordering::Relaxed) == 0 {
            return false;
        }
        fence(Ordering::SeqCst);
        let cap = self.fenced_cap.load(Ordering::Relaxed);
        cap != 0 && self.credit.load(Ordering::Relaxed) <= cap
    }

    /// For the owner, under the ledger's lock.
    pub(crate) fn open(&self, credit: u64, cap: u64, tokens: u64, mode: Mode) {
        self.credit.store(credit, Ordering::Relaxed);
        self.tokens.store(tokens, Ordering::Relaxed);
        self.set_mode(mode);
        if light_fence_suffices() { &self.cap } else { &self.fenced_cap }
            .store(cap, Ordering::Relaxed);
    }

    /// For the owner.
    pub(crate) fn set_mode(&self, mode: Mode) {
        self.key.store(self.node.address() + mode as usize, Ordering::Relaxed);
    }

    /// For the owner: notes a take from the tally or, with a negated amount, a return.
    #[inline(always)]
    pub(crate) fn note_tallied(&self, amount: u64) {
        self.tallied
            .store(self.tallied.load(Ordering::Relaxed).wrapping_add(amount), Ordering::Relaxed);
    }

    #[inline(always)]
    pub(crate) fn turns(&self) -> u64 {
        self.turns.load(Ordering::Relaxed)
    }

    /// For the owner.
    #[inline(always)]
    pub(crate) fn set_turns(&self, turns: u64) {
        self.turns.store(turns, Ordering::Relaxed);
    }

    /// For any thread but the owner.
    #[inline]
    pub(crate) fn note_returned(&self, amount: u64) {
        self.returned.fetch_add(amount, Ordering::Relaxed);
    }

    /// What the slot holds beyond what the ledger has booked to it, wrapping.
    pub(crate) fn unbooked(&self) -> u64 {
        self.tallied.load(Ordering::Relaxed).wrapping_sub(self.returned.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn has_owner(&self) -> bool {
        !self.is_owned_by(NOBODY)
    }

    /// For any thread, under the ledger's lock. Says whether the owner relied on the light fence.
    pub(crate) fn close(&self) -> bool {
        let light = self.cap.load(Ordering::Relaxed) != 0;
        if light { &self.cap } else { &self.fenced_cap }.store(0, Ordering::Relaxed);
        light
    }

    /// For the owner, while the slot is closed or the ledger locked: removes the credit and returns it.
    #[inline]
    pub(crate) fn empty(&self) -> u64 {
        let credit = self.credit.load(Ordering::Relaxed);
        self.credit.store(0, Ordering::Relaxed);
        credit
    }

    /// Under the ledger's lock.
    pub(crate) fn set_owner(&self, thread: Option<u64>) {
        self.owner.store(thread.unwrap_or(NOBODY), Ordering::Relaxed);
        self.key.store(0, Ordering::Relaxed);
    }
}
