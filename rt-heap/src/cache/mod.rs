//! A cache of values that can be computed again: [`Cache`].

mod contents;
mod cycles;
mod index;

use std::cell::Cell;
use std::convert::Infallible;
use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crossbeam_utils::CachePadded;
use foldhash::fast::RandomState;
use parking_lot::Mutex;
use rt_core::Bytes;

use self::contents::{Contents, Evicted};
use self::cycles::Cycles;
use self::index::{Entry, Index, Lookup};
use crate::queues::MAX_USES;
use crate::system::is_worth_releasing;
use crate::{Computed, Curve, Heap, Listener, Predictor, Usage, release_free_memory};

/// About what an entry takes besides its key and value: its counts, its places in the index and in a
/// queue, and a ghost.
const OVERHEAD: usize = 160;

/// Keeps values that are costly to compute, within a limit in bytes. Threads can share it.
///
/// Its collection time is the time spent computing values for the second time, and its live bytes
/// are those that the last cycle found in it: a value that is computed and never asked for again is
/// garbage. A cycle ends when half the limit has been computed, or after the time that it would take
/// to compute all that it holds.
///
/// ```
/// use rt_heap::{Bytes, Cache};
///
/// let rows = Cache::new(Bytes::mib(1), |_, row: &Vec<f64>| size_of_val(&row[..]).into());
/// let row = rows.get(&7, || vec![7.0; 1000]);
/// assert_eq!(row[0], 7.0);
/// assert_eq!(rows.get(&7, || unreachable!("it is kept")).len(), 1000);
/// ```
pub struct Cache<K: Eq + Hash, V>(Arc<Shared<K, V>>);

/// A value from a [`Cache`]. It stays valid after the cache has evicted it.
pub struct Cached<V>(Arc<Entry<V>>);

type Weigher<K, V> = Box<dyn Fn(&K, &V) -> Bytes + Send + Sync>;

struct Shared<K, V> {
    index: Index<K, V>,
    weigh: Weigher<K, V>,
    hasher: RandomState,
    predictor: Predictor,
    cycle: AtomicU64,
    /// The bytes of the entries that this cycle has found.
    used: CachePadded<AtomicU64>,
    /// The most that was held before a resize, since free memory was last given back.
    held: AtomicU64,
    /// A hit takes neither lock, so that one order of eviction and one limit can serve all threads.
    contents: CachePadded<Mutex<Contents<V>>>,
    cycles: CachePadded<Mutex<Cycles>>,
    listener: OnceLock<Listener>,
}

impl<K, V> Cache<K, V>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Send + Sync + 'static,
{
    /// An empty cache. `weigh` gives the bytes that a key and its value own outside themselves.
    pub fn new(limit: Bytes, weigh: impl Fn(&K, &V) -> Bytes + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared {
            index: Index::new(),
            weigh: Box::new(weigh),
            hasher: RandomState::default(),
            predictor: Predictor::default(),
            cycle: AtomicU64::new(1),
            used: CachePadded::default(),
            held: AtomicU64::new(0),
            contents: Mutex::new(Contents::new(limit)).into(),
            cycles: Mutex::new(Cycles::new(Instant::now())).into(),
            listener: OnceLock::new(),
        }))
    }

    /// The value for `key`, from `compute` unless it is kept. Threads that want the same key wait
    /// for one of them to compute it. `compute` may look up other keys, but not its own.
    #[inline]
    pub fn get(&self, key: &K, compute: impl FnOnce() -> V) -> Cached<V> {
        let Ok(value) = self.try_get(key, || Ok::<V, Infallible>(compute()));
        value
    }

    /// Like [`Self::get`], for a computation that can fail.
    ///
    /// # Errors
    /// Those of `compute`, which are not kept.
    #[inline]
    pub fn try_get<E>(
        &self,
        key: &K,
        compute: impl FnOnce() -> Result<V, E>,
    ) -> Result<Cached<V>, E> {
        let hash = self.0.hasher.hash_one(key);
        match self.0.index.find(hash, key) {
            Some(entry) => Ok(self.0.hit(entry)),
            None => self.compute(hash, key, || own_time(compute)),
        }
    }

    /// The value for `key`, if it is kept.
    #[doc(hidden)]
    #[inline]
    pub fn find(&self, key: &K) -> Option<Cached<V>> {
        self.0.index.find(self.0.hasher.hash_one(key), key).map(|entry| self.0.hit(entry))
    }

    /// For a caller that must not wait, after [`Self::find`]: keeps what `compute` gives, unless the key
    /// has a value by then.
    #[doc(hidden)]
    pub fn compute_alone<E>(
        &self,
        key: &K,
        compute: impl FnOnce() -> Result<V, E>,
    ) -> Result<(), E> {
        let (value, time) = own_time(compute);
        let value = value?;
        self.compute(self.0.hasher.hash_one(key), key, || (Ok(value), time)).map(drop)
    }

    #[cold]
    fn compute<E>(
        &self,
        hash: u64,
        key: &K,
        timed: impl FnOnce() -> (Result<V, E>, Duration),
    ) -> Result<Cached<V>, E> {
        let shared = &*self.0;
        let entry = || {
            let (value, time) = timed();
            let value = value?;
            let size = (shared.weigh)(key, &value) + Bytes::from(size_of::<(K, V)>() + OVERHEAD);
            let cost = shared.cycles.lock().record(size, time, thread::current().id());
            let computed = Computed::new(hash, size, cost);
            shared.predictor.miss(&computed);
            Ok(Entry { value, hash, computed, uses: AtomicU8::new(0), used_in: AtomicU64::new(0) })
        };
        Ok(match shared.index.find_or_compute(hash, key, entry)? {
            Lookup::Found(entry) => shared.hit(entry),
            Lookup::Computed(entry) => shared.admit(entry),
        })
    }

    /// The handle through which this cache is read and resized.
    pub fn heap(&self) -> Arc<dyn Heap> {
        Arc::clone(&self.0) as _
    }
}

/// Times `work`, without the computations within it, which are timed themselves.
fn own_time<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    thread_local!(static NESTED: Cell<Duration> = const { Cell::new(Duration::ZERO) });
    let (outer, start) = (NESTED.take(), Instant::now());
    let result = work();
    let whole = start.elapsed();
    (result, whole.saturating_sub(NESTED.replace(outer + whole)))
}

impl<K, V> Shared<K, V> {
    fn size(&self) -> Bytes {
        self.contents.lock().size()
    }

    #[inline]
    fn hit(&self, entry: Arc<Entry<V>>) -> Cached<V> {
        let (uses, cycle) = (entry.uses.load(Relaxed), self.cycle.load(Relaxed));
        if uses < MAX_USES {
            entry.uses.store(uses + 1, Relaxed);
        }
        if entry.used_in.load(Relaxed) < cycle && entry.used_in.fetch_max(cycle, Relaxed) < cycle {
            self.used.fetch_add(entry.computed.size().get(), Relaxed);
        }
        self.predictor.hit(&entry.computed);
        Cached(entry)
    }

    fn admit(&self, entry: Arc<Entry<V>>) -> Cached<V> {
        let (evicted, limit) = {
            let mut contents = self.contents.lock();
            (contents.admit(Arc::clone(&entry)), contents.limit())
        };
        self.remove(evicted);
        if self.end_cycle_if(|cycles| cycles.has_turned_over(limit)) {
            self.notify();
        }
        Cached(entry)
    }

    fn remove(&self, evicted: Evicted<V>) {
        evicted.iter().for_each(|entry| self.index.remove(entry));
    }

    fn end_cycle_if(&self, is_over: impl FnOnce(&Cycles) -> bool) -> bool {
        let mut cycles = self.cycles.lock();
        if !is_over(&cycles) {
            return false;
        }
        self.cycle.fetch_add(1, Relaxed);
        let contents = self.contents.lock();
        let live = Bytes::new(self.used.swap(0, Relaxed)).min(contents.size());
        cycles.end_cycle(Instant::now(), live, contents.limit());
        true
    }

    fn notify(&self) {
        if let Some(listener) = self.listener.get() {
            listener();
        }
    }

    /// Evicts what is over `limit`, and gives back the memory that this and earlier calls have freed.
    fn set_limit(&self, limit: Bytes) {
        let before = self.size().get();
        let held = Bytes::new(self.held.fetch_max(before, Relaxed).max(before));
        let evicted = self.contents.lock().resize(limit);
        self.remove(evicted);
        if is_worth_releasing(held, self.size()) {
            self.held.store(0, Relaxed);
            self.index.shrink();
            release_free_memory();
        }
    }
}

impl<K: Send + Sync, V: Send + Sync> Heap for Shared<K, V> {
    fn usage(&self) -> Usage {
        let size = self.size();
        self.end_cycle_if(|cycles| cycles.has_lasted(Instant::now(), size));
        let mut usage = Usage { size, ..self.cycles.lock().usage };
        self.predictor.describe(&mut usage);
        usage
    }

    fn resize(&self, limit: Bytes) {
        self.set_limit(limit);
    }

    fn curve(&self) -> Option<Curve> {
        Some(self.predictor.curve())
    }

    fn on_collection(&self, listener: Listener) {
        self.listener.get_or_init(|| listener);
    }
}

/// Frees the values at once, although a handle may live on.
impl<K: Eq + Hash, V> Drop for Cache<K, V> {
    fn drop(&mut self) {
        // The listener may not have seen the largest size yet.
        self.0.notify();
        self.0.set_limit(Bytes::ZERO);
    }
}

impl<V> Clone for Cached<V> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<V> Deref for Cached<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.0.value
    }
}

impl<K: Eq + Hash, V> fmt::Debug for Cache<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("size", &self.0.size()).finish_non_exhaustive()
    }
}

impl<V: fmt::Debug> fmt::Debug for Cached<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.value.fmt(f)
    }
}
