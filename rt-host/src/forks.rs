//! Tells a child that the program has forked from the process that made a value: [`Origin`].
#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

/// How many forks lie between this process and the one that first asked.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
///
/// A forked child has a copy of that thing, but none of its threads, and perhaps a lock that one of them
/// held. It shares the open files with its parent. So it must leave the copy alone.
#[derive(Clone, Copy, Debug)]
pub struct Origin(u32);

impl Origin {
    /// This process.
    pub fn here() -> Self {
        extern "C" fn count() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        static REGISTER: Once = Once::new();
        // SAFETY: the handler is async-signal-safe, and glibc forgets it if its library is unloaded.
        REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(count)) });
        Self(FORKS.load(Ordering::Relaxed))
    }

    /// Whether the caller is in a child that has been forked since. It costs one load.
    #[inline]
    pub fn is_inherited(self) -> bool {
        FORKS.load(Ordering::Relaxed) != self.0
    }
}
