//! Threads that count against `threads`, and inherit the bindings of the thread that starts them.
//!
//! ```
//! let workers = rt_core::Domain::builder("threads/workers").limit(4).build();
//! let worker = workers.scope(|| rt_core::thread::spawn(|| 6 * 7))?;
//! assert_eq!(worker.join().unwrap(), 42);
//! assert_eq!(workers.used(), 0);
//! # Ok::<(), std::io::Error>(())
//! ```

use std::io;
use std::thread::{JoinHandle, Scope, ScopedJoinHandle};

use crate::guard::Seat;
use crate::local::Unaccounted;
use crate::{Bindings, Refusal, Resource};

/// Like [`std::thread::spawn`], within the calling thread's `threads` domain.
///
/// # Errors
/// As for [`Builder::spawn`].
pub fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    Builder::new().spawn(work)
}

/// Like [`std::thread::Builder`].
#[derive(Debug)]
#[must_use = "no thread starts until `spawn`"]
pub struct Builder(std::thread::Builder);

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// A thread with std's defaults.
    pub fn new() -> Self {
        Self(std::thread::Builder::new())
    }

    /// Names the thread, also in refusals.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self(self.0.name(name.into()))
    }

    /// Sets the size of its stack in bytes.
    pub fn stack_size(self, size: usize) -> Self {
        Self(self.0.stack_size(size))
    }

    /// Starts the thread, which counts until `work` returns or panics.
    ///
    /// # Errors
    /// `QuotaExceeded`, with the [`Refusal`] inside, or the system's error.
    pub fn spawn<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        self.0.spawn(accounted(work)?)
    }

    /// Starts the thread within a [`std::thread::scope`].
    ///
    /// # Errors
    /// As for [`Self::spawn`].
    pub fn spawn_scoped<'scope, T: Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        work: impl FnOnce() -> T + Send + 'scope,
    ) -> io::Result<ScopedJoinHandle<'scope, T>> {
        self.0.spawn_scoped(scope, accounted(work)?)
    }
}

#[inline(always)]
fn accounted<T>(work: impl FnOnce() -> T) -> Result<impl FnOnce() -> T, Refusal> {
    let seat = Resource::Threads.take_one()?.map(Seat::from);
    let bindings = Bindings::current();
    Ok(move || {
        let _seat = seat;
        bindings.start_thread(work)
    })
}

/// Starts one of our own threads, which is not charged to the program.
pub(crate) fn spawn_helper(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let _pause = Unaccounted::begin();
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop)
}
