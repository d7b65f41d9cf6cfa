//! A barrier that checkpoints can be taken at: [`Barrier`].

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex};
use serde::Serialize;

use crate::cut::{Until, Wait};
use crate::{Checkpointer, Saver, Stopped};

impl Checkpointer {
    /// Makes a barrier for this many threads.
    pub fn barrier(&self, threads: usize) -> Barrier {
        let shared = Arc::new(Shared {
            threads,
            round: Arc::default(),
            arrivals: Mutex::default(),
            opened: Condvar::new(),
        });
        self.coordinator.wake_on_stop(Arc::downgrade(&shared) as _);
        Barrier(shared)
    }
}

/// Lets threads wait for each other, and count as stopped meanwhile.
///
/// With `std::sync::Barrier`, a checkpoint could hold one thread past the barrier and another, slow to
/// wake, still before it. Here all waiters count as running from the moment that the last arrives.
#[derive(Clone)]
pub struct Barrier(Arc<Shared>);

struct Shared {
    threads: usize,
    /// How often the barrier has opened. Changed under the lock, and read by cuts without it.
    round: Arc<AtomicU64>,
    arrivals: Mutex<Arrivals>,
    opened: Condvar,
}

#[derive(Default)]
struct Arrivals {
    count: usize,
    interrupted: bool,
}

impl Barrier {
    /// Is a safe point, at which it waits for the other threads.
    ///
    /// A checkpoint resumes before the wait, so `state` must lead the thread back to this call.
    ///
    /// # Errors
    /// [`Stopped`] if the job must stop.
    pub fn wait<T: Serialize + Sync>(
        &self,
        saver: &mut Saver<T>,
        state: &T,
    ) -> Result<(), Stopped> {
        let shared = &*self.0;
        saver.local_safepoint(state)?;
        let mut arrivals = shared.arrivals.lock();
        let round = shared.round.load(Ordering::Acquire);
        arrivals.count += 1;
        if arrivals.count >= shared.threads {
            arrivals.count = 0;
            shared.round.store(round + 1, Ordering::Release);
            shared.opened.notify_all();
            return Ok(());
        }
        drop(arrivals);
        let until = Until { counter: Arc::clone(&shared.round), leaves: round };
        saver.block(state, Some(until), || {
            shared.opened.wait_while(&mut shared.arrivals.lock(), |arrivals| {
                shared.round.load(Ordering::Acquire) == round && !arrivals.interrupted
            });
        })
    }
}

impl Wait for Shared {
    fn interrupt(&self) {
        self.arrivals.lock().interrupted = true;
        self.opened.notify_all();
    }
}

impl std::fmt::Debug for Barrier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Barrier").field("threads", &self.0.threads).finish_non_exhaustive()
    }
}
