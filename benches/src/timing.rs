//! Stopwatches.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::Nanos;

/// How long `work` takes. Its result is dropped after the clock stops.
pub fn time<R>(work: impl FnOnce() -> R) -> Duration {
    let start = Instant::now();
    let _result = black_box(work());
    start.elapsed()
}

/// The cost of an operation that `threads` new threads, started together, each do `repeats` times.
///
/// Each thread calls `prepare`, untimed, for its operation. The time from the first start to the
/// last end is divided by the operations per core in use, so an operation that scales perfectly
/// costs the same on any number of threads. Choose `repeats` for a run of 10 ms or more; with more
/// threads than cores, each needs several time slices if they are to overlap.
pub fn per_operation<R, F: FnMut() -> R>(
    threads: usize,
    repeats: u64,
    prepare: impl Fn() -> F + Sync,
) -> Nanos {
    let absent = AtomicUsize::new(threads);
    let work = || {
        let arrival = Arrival(&absent);
        let mut operation = prepare();
        drop(arrival);
        // A sleeping barrier would wake its threads one after another.
        while absent.load(Ordering::Acquire) > 0 {
            thread::yield_now();
        }
        let start = Instant::now();
        for _ in 0..repeats {
            black_box(operation());
        }
        (start, Instant::now())
    };
    let (start, end) = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        let spans = workers.into_iter().map(|worker| worker.join().expect("a worker panicked"));
        spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).expect("at least one thread is needed")
    });
    let cores = thread::available_parallelism().map_or(1, usize::from).min(threads);
    Nanos((end - start).as_nanos() as f64 * cores as f64 / (threads as f64 * repeats as f64))
}

/// Counts a thread in when dropped, so that one that panics leaves nobody waiting.
struct Arrival<'a>(&'a AtomicUsize);

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_thread_starts_until_all_are_prepared() {
        let (prepared, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        per_operation(8, 10, || {
            prepared.fetch_add(1, Ordering::Relaxed);
            || {
                assert_eq!(prepared.load(Ordering::Relaxed), 8);
                done.fetch_add(1, Ordering::Relaxed)
            }
        });
        assert_eq!(done.into_inner(), 80);
    }
}
