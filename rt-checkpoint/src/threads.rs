//! The checkpointer's own threads, which are named `qoe-…` and not charged to the program.

use std::thread::{self, Scope};

use parking_lot::Mutex;
use rt_core::operator::unaccounted;

/// Starts `work` beside the caller, and says whether a thread could be had.
pub(crate) fn beside<'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() + Send + 'scope,
) -> bool {
    thread::Builder::new()
        .name("qoe-io".to_owned())
        .spawn_scoped(scope, || unaccounted(work))
        .is_ok()
}

/// Does all `jobs` on up to `most` threads, the caller's among them, or until one fails.
pub(crate) fn share_out<J, E: Send>(
    jobs: impl ExactSizeIterator<Item = J> + Send,
    most: usize,
    work: impl Fn(J) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let helpers = most.min(jobs.len()).saturating_sub(1);
    let queue = Mutex::new(Ok(jobs));
    let next = || queue.lock().as_mut().ok()?.next();
    let drain = || {
        while let Some(job) = next() {
            if let Err(error) = work(job) {
                *queue.lock() = Err(error);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..helpers {
            // Without the helper, the caller does its share.
            beside(scope, drain);
        }
        drain();
    });
    queue.into_inner().map(drop)
}
