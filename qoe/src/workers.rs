//! A number of threads that follows the CPU that the program has: [`Workers`].

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;
use rt_core::{Cores, Resource};

use crate::Runtime;
use crate::services::Services;

/// A share of a core that is too small to be worth a worker.
const SLIVER: f64 = 0.1;

/// Two bounds on the number of workers. Each is 0 while there is none.
#[derive(Debug, Default)]
pub(crate) struct Supply {
    /// How many the program's CPU can keep busy.
    busy: AtomicUsize,
    /// How many the limit on `threads` allows. More would stop the job.
    allowed: AtomicUsize,
}

impl Supply {
    pub(crate) fn set(&self, cpu: Option<Cores>) {
        self.busy
            .store(cpu.map_or(0, |cpu| ((cpu.get() - SLIVER).ceil() as usize).max(1)), Relaxed);
    }

    pub(crate) fn mind_the_thread_limit(&self) {
        let limit = Resource::Threads.root().limit();
        self.allowed.store(limit.map_or(0, |limit| limit.max(1) as usize), Relaxed);
    }

    /// Whether the program holds any [`Workers`].
    pub(crate) fn is_followed(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl Runtime {
    /// Gives a number of workers, up to `max`, that follows the CPU that the program has.
    pub fn workers(&self, max: usize) -> Workers {
        let supply = &self.services.cpu.supply;
        let is_unlimited = |services: &Services| services.cpu.limit.lock().is_none();
        if !supply.is_followed() && self.own_services().is_none_or(is_unlimited) {
            // Nothing has needed it until now.
            supply.set(rt_host::available_cpu());
        }
        supply.mind_the_thread_limit();
        Workers {
            supply: Arc::clone(supply),
            max: max.max(1),
            #[cfg(feature = "rayon")]
            pool: Mutex::default(),
        }
    }
}

/// How many threads to run: one for each core, or part of one, that the program can use now.
///
/// Sixteen threads under a limit of two cores all stall for most of the time, and two run freely.
/// The count follows the policy's limit and its balloon within a tenth of a second, and within a
/// second the affinity and the cgroup quotas that others set. It is never above the policy's limit on `threads`,
/// but leaves no room there for threads that the program starts besides.
///
/// ```no_run
/// # let _ =
/// qoe::run(|rt| {
///     let workers = rt.workers(16);
///     let mut rows = vec![vec![1.0_f64; 1000]; 1000];
///     for _sweep in 0..100 {
///         workers.for_each(&mut rows, |row| row.iter_mut().for_each(|x| *x = x.cos()));
///     }
///     Ok(())
/// })
/// # ;
/// ```
#[derive(Debug)]
pub struct Workers {
    supply: Arc<Supply>,
    max: usize,
    #[cfg(feature = "rayon")]
    pool: Mutex<Option<Arc<rayon::ThreadPool>>>,
}

impl Workers {
    /// The number now, from 1 to the maximum. It costs two loads, so ask at every step.
    pub fn count(&self) -> usize {
        let bounds = [&self.supply.busy, &self.supply.allowed].map(|bound| bound.load(Relaxed));
        bounds.into_iter().filter(|&bound| bound > 0).fold(self.max, usize::min)
    }

    /// Calls `work` on each item, from [`count`](Self::count) threads of which this is one.
    ///
    /// Threads join and leave between items, so it suits one long loop over items that each take
    /// a tenth of a millisecond or more. If no thread can be started, fewer do the work.
    ///
    /// # Panics
    /// If `work` does, once the items that are under way are done.
    pub fn for_each<I>(&self, items: I, work: impl Fn(I::Item) + Sync)
    where
        I: IntoIterator<IntoIter: Send>,
    {
        let crew = Crew {
            workers: self,
            items: Mutex::new(Some(items.into_iter())),
            size: AtomicUsize::new(1),
            panic: Mutex::new(None),
            work,
        };
        thread::scope(|scope| crew.serve(scope, false));
        if let Some(panic) = crew.panic.into_inner() {
            resume_unwind(panic);
        }
    }

    /// Runs `step` in a rayon pool of [`count`](Self::count) threads, which its parallel iterators use.
    ///
    /// The pool is kept, and replaced when the count has changed. So wrap each step of the program,
    /// and not the whole of it.
    ///
    /// ```no_run
    /// use rayon::prelude::*;
    ///
    /// # let _ =
    /// qoe::run(|rt| {
    ///     let (workers, mut grid) = (rt.workers(16), vec![1.0_f64; 1 << 20]);
    ///     for _sweep in 0..100 {
    ///         workers.install(|| grid.par_iter_mut().for_each(|x| *x = x.cos()))?;
    ///     }
    ///     Ok(())
    /// })
    /// # ;
    /// ```
    ///
    /// # Errors
    /// If there is no pool yet, and its threads cannot be started. Later, the old pool serves on.
    #[cfg(feature = "rayon")]
    pub fn install<R: Send>(&self, step: impl FnOnce() -> R + Send) -> std::io::Result<R> {
        let (count, mut kept) = (self.count(), self.pool.lock());
        let pool = match &*kept {
            Some(pool) if pool.current_num_threads() == count => Arc::clone(pool),
            old => match rayon::ThreadPoolBuilder::new().num_threads(count).build() {
                Ok(new) => Arc::clone(kept.insert(Arc::new(new))),
                Err(error) => old.clone().ok_or_else(|| std::io::Error::other(error))?,
            },
        };
        drop(kept);
        Ok(pool.install(step))
    }
}

/// The threads of one [`Workers::for_each`].
struct Crew<'a, I, F> {
    workers: &'a Workers,
    /// `None` once they have run out, or a thread has panicked.
    items: Mutex<Option<I>>,
    size: AtomicUsize,
    panic: Mutex<Option<Box<dyn std::any::Any + Send>>>,
    work: F,
}

impl<I: Iterator + Send, F: Fn(I::Item) + Sync> Crew<'_, I, F> {
    fn serve<'scope>(&'scope self, scope: &'scope thread::Scope<'scope, '_>, may_leave: bool) {
        let resize = |change: &dyn Fn(usize) -> Option<usize>| {
            self.size.fetch_update(Relaxed, Relaxed, change).is_ok()
        };
        let serving = std::panic::AssertUnwindSafe(|| {
            loop {
                let count = self.workers.count();
                if may_leave && resize(&|size| (size > count).then(|| size - 1)) {
                    return;
                }
                let Some(item) = self.next() else { return };
                while resize(&|size| (size < count).then(|| size + 1)) {
                    // A thread that cannot be started stays counted, and so is not tried again.
                    _ = thread::Builder::new().spawn_scoped(scope, || self.serve(scope, true));
                }
                (self.work)(item);
            }
        });
        if let Err(panic) = std::panic::catch_unwind(serving) {
            *self.items.lock() = None;
            self.panic.lock().get_or_insert(panic);
        }
    }

    fn next(&self) -> Option<I::Item> {
        let mut items = self.items.lock();
        items.as_mut()?.next().or_else(|| {
            *items = None;
            None
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;

    use super::*;

    fn workers(cpu: f64, max: usize) -> Workers {
        let supply = Arc::<Supply>::default();
        supply.set(Cores::new(cpu));
        Workers {
            supply,
            max,
            #[cfg(feature = "rayon")]
            pool: Mutex::default(),
        }
    }

    #[test]
    fn a_part_of_a_core_gets_a_worker_but_a_sliver_does_not() {
        assert_eq!(
            [0.01, 1.0, 1.05, 1.5, 3.0, 64.0].map(|cpu| workers(cpu, 8).count()),
            [1, 1, 1, 2, 3, 8]
        );
    }

    #[test]
    fn threads_join_and_leave_within_one_loop() {
        let (workers, all_three) = (workers(1.0, 8), Barrier::new(3));
        let seen = Mutex::new(Vec::new());
        workers.for_each(0..1000, |item| {
            match item {
                9 => workers.supply.set(Cores::new(3.0)),
                10..13 => {
                    all_three.wait();
                    workers.supply.set(Cores::new(1.0));
                }
                _ => {}
            }
            seen.lock().push((item, thread::current().id()));
        });
        let seen = seen.into_inner();
        let threads = |items: std::ops::Range<i32>| {
            HashSet::<_>::from_iter(
                seen.iter().filter(|seen| items.contains(&seen.0)).map(|seen| seen.1),
            )
            .len()
        };
        assert_eq!(
            (seen.len(), threads(0..10), threads(10..13), threads(13..1000)),
            (1000, 1, 3, 1)
        );
    }

    #[test]
    #[should_panic = "the seventh"]
    fn a_panic_ends_even_an_endless_loop() {
        workers(2.0, 2).for_each(0_u64.., |item| assert!(item != 7, "the seventh"));
    }

    #[cfg(feature = "rayon")]
    #[test]
    fn the_pool_is_kept_until_the_count_changes() {
        let workers = workers(1.0, 8);
        let look =
            || workers.install(|| (rayon::current_num_threads(), thread::current().id())).unwrap();
        assert_eq!((look().0, look()), (1, look()));
        workers.supply.set(Cores::new(2.5));
        assert_eq!(look().0, 3);
    }
}
