//! Shows whether the program's own serde code is getting anywhere, for a stop that waits for it.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

/// How many threads are in that code, and not in a sink or a source that it has called.
static RUNNING: AtomicI64 = AtomicI64::new(0);
static STEPS: AtomicU64 = AtomicU64::new(0);

struct Change(i64);

impl Change {
    fn by(amount: i64) -> Self {
        RUNNING.fetch_add(amount, Relaxed);
        STEPS.fetch_add(1, Relaxed);
        Self(amount)
    }
}

impl Drop for Change {
    fn drop(&mut self) {
        RUNNING.fetch_sub(self.0, Relaxed);
    }
}

pub(crate) fn in_serde_code<R>(work: impl FnOnce() -> R) -> R {
    let _entered = Change::by(1);
    work()
}

/// A slow disk is no sign of a hang.
pub(super) fn in_transfer<R>(transfer: impl FnOnce() -> R) -> R {
    let _left = Change::by(-1);
    transfer()
}

/// While such code runs: a count that goes up as it encodes or decodes.
pub(crate) fn serde_steps() -> Option<u64> {
    (RUNNING.load(Relaxed) > 0).then(|| STEPS.load(Relaxed))
}
