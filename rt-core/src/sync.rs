//! The primitives that the ledger is built on, which `--cfg loom` swaps for loom's.
//!
//! The lock is std's, not parking_lot's: the allocator takes it, and parking_lot allocates while
//! it holds the locks of its own table.

use std::sync::{LazyLock, PoisonError};
use std::task::Wake;
use std::time::{Duration, Instant};

#[cfg(loom)]
use loom::sync as imp;
#[cfg(not(loom))]
use std::sync as imp;

pub(crate) use imp::MutexGuard;
pub(crate) use imp::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering, fence};

use crate::Moment;

/// Declares a thread-local value with a constant initialiser.
macro_rules! per_thread {
    ($name:ident: $kind:ty = $value:expr) => {
        #[cfg(loom)]
        loom::thread_local!(static $name: $kind = $value);
        #[cfg(not(loom))]
        thread_local!(static $name: $kind = const { $value });
    };
}
pub(crate) use per_thread;

/// The frequent half of a store-load barrier. It is a whole one only together with [`heavy_fence`].
#[inline(always)]
pub(crate) fn light_fence() {
    #[cfg(loom)]
    if light_fence_suffices() {
        fence(Ordering::SeqCst);
    }
    #[cfg(not(loom))]
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
}

/// Whether new credit may rely on [`light_fence`].
pub(crate) fn light_fence_suffices() -> bool {
    #[cfg(loom)]
    return MODEL_MEMBARRIER.get();
    #[cfg(not(loom))]
    crate::sys::has_membarrier()
}

#[cfg(loom)]
thread_local! {
    /// Whether the model has `membarrier`. Loom has no such call, so its promise is modelled: a
    /// light fence is a real one. All of a model's threads run on one real thread.
    pub(crate) static MODEL_MEMBARRIER: std::cell::Cell<bool> = const { std::cell::Cell::new(true) };
}

/// The rare half: makes the [`light_fence`] of every other thread a real one.
pub(crate) fn heavy_fence() {
    if !cfg!(loom) {
        crate::sys::membarrier();
    }
}

/// The time on the process's monotonic clock.
pub(crate) fn now() -> Moment {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    Moment::ORIGIN + ORIGIN.elapsed()
}

/// A lock without poisoning: nothing that it guards is left half changed by a user's panic.
pub(crate) struct Mutex<T>(imp::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(imp::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Wakes one blocked thread. Raising it allocates nothing, and a raise before the wait is kept.
pub(crate) struct Signal {
    raised: Mutex<bool>,
    changed: imp::Condvar,
}

impl Signal {
    pub(crate) fn new() -> Self {
        Self { raised: Mutex::new(false), changed: imp::Condvar::new() }
    }

    pub(crate) fn raise(&self) {
        *self.raised.lock() = true;
        self.changed.notify_one();
    }

    /// Blocks until the signal is raised or the time is up, and at times for less.
    pub(crate) fn wait(&self, timeout: Option<Duration>) {
        let mut raised = self.raised.lock();
        if !*raised {
            raised = match timeout {
                Some(time) => {
                    self.changed
                        .wait_timeout(raised, time)
                        .unwrap_or_else(PoisonError::into_inner)
                        .0
                }
                None => self.changed.wait(raised).unwrap_or_else(PoisonError::into_inner),
            };
        }
        *raised = false;
    }
}

impl Wake for Signal {
    fn wake(self: std::sync::Arc<Self>) {
        self.raise();
    }
}
