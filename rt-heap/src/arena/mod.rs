//! A garbage-collected heap with a limit in bytes: [`Arena`].

mod forecast;
mod object;

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gc_arena::arena::Root;
use gc_arena::{Collect, Mutation, Rootable};
use parking_lot::Mutex;
use rt_core::Bytes;

use self::forecast::Forecast;
use self::object::weighing;
pub use self::object::{Object, Weigh};
use crate::system::is_worth_releasing;
use crate::{Curve, Heap, Listener, Usage, release_free_memory};

/// Two words of gc-arena's header, and two for the allocator's own header and its rounding.
const OVERHEAD: u64 = 4 * size_of::<usize>() as u64;

/// However low the limit, this share of the live bytes may be allocated between collections.
/// Otherwise each step, however small, would mark the whole heap.
const LEAST_ROOM: f64 = 1.0 / 16.0;

/// Right after a collection, giving memory back returns all the free room, most of which is needed
/// again. An arena that fills up within this time waits until then, and returns only the excess.
const QUICK_CYCLE: Duration = Duration::from_secs(1);

/// A gc-arena that collects when it reaches a limit in bytes.
///
/// It collects only between calls of [`Self::mutate`], so each should be a small step of the work.
///
/// ```
/// use gc_arena::{Gc, Rootable};
/// use rt_heap::{Arena, Bytes, Object};
///
/// type Latest<'gc> = Option<Gc<'gc, Object<Vec<u8>>>>;
///
/// let mut arena = Arena::<Rootable![Latest<'_>]>::new(Bytes::mib(8), |_| None);
/// for _ in 0..100 {
///     arena.mutate(|mc, latest| *latest = Some(Object::new(mc, vec![0; 1 << 20])));
/// }
/// assert!(arena.heap().usage().size <= Bytes::mib(8));
/// ```
pub struct Arena<R: for<'a> Rootable<'a, Root: Sized>> {
    arena: gc_arena::Arena<R>,
    /// The bytes of all objects, dead or alive, without their [`OVERHEAD`].
    payload: Bytes,
    live: Bytes,
    /// What the last step allocated, which is the forecast for the next.
    step: Bytes,
    /// When the last collection ended.
    collected: Instant,
    /// The room that the last collection left, if giving back the rest waits for the next.
    deferred: Option<Bytes>,
    shared: Owner,
}

/// The side of an arena that other threads see.
#[derive(Default)]
struct Shared {
    limit: AtomicU64,
    /// The most that was in use since free memory was last given back.
    held: AtomicU64,
    /// As of the last collection.
    usage: Mutex<Usage>,
    /// All that steps have allocated, up to now.
    allocated: AtomicU64,
    forecast: Mutex<Forecast>,
    listener: OnceLock<Listener>,
}

/// Dropped after the objects, which it then gives back to the system.
struct Owner(Arc<Shared>);

impl<R> Arena<R>
where
    R: for<'a> Rootable<'a>,
    for<'a> Root<'a, R>: Collect<'a> + Sized,
{
    /// An arena with the root that `root` makes.
    pub fn new(
        limit: Bytes,
        root: impl for<'gc> FnOnce(&'gc Mutation<'gc>) -> Root<'gc, R>,
    ) -> Self {
        let (arena, payload) = weighing(|| gc_arena::Arena::new(root));
        let shared = Owner(Arc::new(Shared { limit: limit.get().into(), ..Shared::default() }));
        let (live, step, collected) = (Bytes::ZERO, Bytes::ZERO, Instant::now());
        let arena = Self { arena, payload, live, step, collected, deferred: None, shared };
        arena.shared.0.held.store(arena.in_use().get(), Relaxed);
        arena
    }

    /// Runs one step of the program, and then collects if another like it would pass the limit.
    pub fn mutate<T>(
        &mut self,
        step: impl for<'gc> FnOnce(&'gc Mutation<'gc>, &'gc mut Root<'gc, R>) -> T,
    ) -> T {
        let before = self.in_use();
        let (result, made) = weighing(|| self.arena.mutate_root(step));
        self.payload = self.payload + made;
        let in_use = self.in_use();
        self.step = in_use.saturating_sub(before);
        self.shared.0.allocated.store((self.shared.0.allocated() + self.step).get(), Relaxed);
        self.shared.0.held.store(self.shared.0.held().max(in_use).get(), Relaxed);
        let room = self.room();
        let is_full = in_use + self.step > room && in_use > self.live;
        let is_deferred = |left| room >= left && self.collected.elapsed() < QUICK_CYCLE;
        if self.has_excess() && !self.deferred.is_some_and(is_deferred) {
            self.collect();
        } else if is_full {
            self.release_excess();
            let is_quick = self.collected.elapsed() < QUICK_CYCLE;
            self.mark_and_sweep();
            self.deferred = is_quick.then(|| self.room());
            if !is_quick {
                self.release_excess();
            }
        }
        result
    }

    /// Collects now, and gives back the memory that the limit no longer allows.
    pub fn collect(&mut self) {
        self.mark_and_sweep();
        self.release_excess();
        self.deferred = None;
    }

    fn mark_and_sweep(&mut self) {
        let before = self.in_use();
        let start = Instant::now();
        let ((), marked) = weighing(|| _ = self.arena.finish_marking());
        let marking = start.elapsed();
        self.arena.finish_cycle();
        let sweeping = start.elapsed() - marking;
        self.payload = marked;
        let (live, shared) = (self.in_use(), &self.shared.0);
        // Passing over a survivor costs about half of what marking it did, and less than freeing it.
        let survivors = live.get() as f64 / before.max(live).get().max(1) as f64;
        let passing_over = sweeping.mul_f64(survivors).min(marking / 2);
        {
            let mut usage = shared.usage.lock();
            usage.live = live;
            usage.waiting = self.step;
            usage.allocated = usage.allocated + before.saturating_sub(self.live);
            usage.collections += 1;
            usage.collecting += marking + sweeping;
            usage.unavoidable += sweeping.saturating_sub(passing_over);
        }
        shared.forecast.lock().collected(shared.allocated(), live, marking + passing_over);
        self.live = live;
        // An object may have grown since it was weighed.
        shared.held.fetch_max(live.get(), Relaxed);
        shared.notify();
        self.collected = Instant::now();
    }

    fn has_excess(&self) -> bool {
        is_worth_releasing(self.shared.0.held(), self.room().max(self.live + self.step + self.step))
    }

    fn release_excess(&self) {
        if self.has_excess() {
            release_free_memory();
            self.shared.0.held.store(self.in_use().get(), Relaxed);
        }
    }

    /// The handle through which any thread reads and resizes this arena. A lower limit takes
    /// effect at the end of the next step.
    pub fn heap(&self) -> Arc<dyn Heap> {
        Arc::clone(&self.shared.0) as _
    }

    fn in_use(&self) -> Bytes {
        self.payload + Bytes::new(self.arena.metrics().total_gc_count() as u64 * OVERHEAD)
    }

    fn room(&self) -> Bytes {
        Bytes::new(self.shared.0.limit.load(Relaxed)).max(self.live.scale(1.0 + LEAST_ROOM))
    }
}

impl<R: for<'a> Rootable<'a, Root: Sized>> fmt::Debug for Arena<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arena").field("live", &self.live).finish_non_exhaustive()
    }
}

impl Shared {
    fn held(&self) -> Bytes {
        Bytes::new(self.held.load(Relaxed))
    }

    fn allocated(&self) -> Bytes {
        Bytes::new(self.allocated.load(Relaxed))
    }

    fn notify(&self) {
        if let Some(listener) = self.listener.get() {
            listener();
        }
    }
}

impl Heap for Shared {
    fn usage(&self) -> Usage {
        Usage { size: self.held(), ..*self.usage.lock() }
    }

    fn resize(&self, limit: Bytes) {
        self.limit.store(limit.get(), Relaxed);
    }

    fn curve(&self) -> Option<Curve> {
        self.forecast.lock().curve(self.allocated())
    }

    fn on_collection(&self, listener: Listener) {
        self.listener.get_or_init(|| listener);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // The listener may not have seen the largest size yet.
        self.0.notify();
        if is_worth_releasing(Bytes::new(self.0.held.swap(0, Relaxed)), Bytes::ZERO) {
            release_free_memory();
        }
    }
}
