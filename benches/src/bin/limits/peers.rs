//! The limit that people write by hand.

use std::sync::atomic::{AtomicU64, Ordering};

/// One shared counter: a compare-and-swap to take, and a subtraction to give back.
#[repr(align(128))]
pub(crate) struct SharedLimit {
    used: AtomicU64,
    limit: u64,
}

impl SharedLimit {
    pub(crate) fn new(limit: u64) -> Self {
        Self { used: AtomicU64::new(0), limit }
    }

    #[inline]
    pub(crate) fn take_and_give(&self) -> bool {
        let take = |used| (used < self.limit).then_some(used + 1);
        let granted = self.used.fetch_update(Ordering::Acquire, Ordering::Relaxed, take).is_ok();
        if granted {
            self.used.fetch_sub(1, Ordering::Release);
        }
        granted
    }
}
