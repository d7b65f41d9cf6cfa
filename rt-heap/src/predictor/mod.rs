//! Computes what another size would cost a cache, from the accesses that happen anyway: [`Predictor`].
//!
//! These are the miniature simulations of Waldspurger and others (2017). A key is followed if its hash
//! is under a threshold, so it is followed always or never. The sampled accesses are played to caches
//! of keys only, which are smaller than the sizes that they stand for by the rate of sampling.

mod miniature;
mod sample;
mod simulation;

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use rt_core::Bytes;

use self::simulation::{Access, Batch, Simulation};
use crate::{Curve, Usage};

/// So many sampled hits are recorded between two calls of [`Predictor::curve`], and stand for any
/// further ones. At ten calls a second, that bounds the simulation to about 1% of a core.
const MAX_HITS: usize = 4096;

/// With so many accesses recorded, the thread that has missed plays them.
const MAX_ACCESSES: usize = 2 * MAX_HITS;

/// A thread adds its hits to the common count so many at a time.
const HITS_AT_A_TIME: u32 = 256;

/// A value of a cache, as its predictor knows it.
#[derive(Clone, Copy, Debug)]
pub struct Computed {
    rank: u64,
    size: Bytes,
    seconds: f32,
}

impl Computed {
    /// The value for a key with this `hash`, which takes `size` and has taken `time` to compute.
    pub fn new(hash: u64, size: Bytes, time: Duration) -> Self {
        // The last steps of SplitMix64, since the hash of a small number may be that number.
        let mix = |value: u64, shift, factor| u64::wrapping_mul(value ^ (value >> shift), factor);
        let mixed = mix(mix(!hash, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb);
        Self { rank: mixed ^ (mixed >> 31), size, seconds: time.as_secs_f32().max(1e-9) }
    }

    /// The bytes that it takes.
    pub fn size(&self) -> Bytes {
        self.size
    }

    fn access(&self, is_miss: bool) -> Access {
        Access { rank: self.rank, size: self.size.get(), seconds: self.seconds, is_miss }
    }
}

/// Gives a cache its [`Curve`], in under 2 MiB. Threads can share it.
///
/// The cache tells it of each hit and each miss, and asks it from [`Heap::usage`](crate::Heap::usage)
/// and [`Heap::curve`](crate::Heap::curve). It takes the cache to evict as [`Cache`](crate::Cache) does.
///
/// ```
/// use std::time::Duration;
/// use rt_heap::{Bytes, Computed, Predictor};
///
/// let predictor = Predictor::default();
/// let values = [1, 2].map(|key| Computed::new(key, Bytes::mib(1), Duration::from_millis(250)));
/// values.iter().for_each(|value| predictor.miss(value));
/// values.iter().for_each(|value| predictor.hit(value));
/// assert_eq!(predictor.curve().at(Bytes::ZERO), Duration::from_millis(500));
/// assert_eq!(predictor.curve().at(Bytes::mib(4)), Duration::ZERO);
/// ```
pub struct Predictor {
    threshold: AtomicU64,
    has_enough_hits: AtomicBool,
    /// All hits, sampled or not, since the last batch.
    hits: CachePadded<AtomicU64>,
    record: CachePadded<Mutex<Record>>,
    /// With the batch that was last played, whose room the next but one takes over.
    simulation: Mutex<(Simulation, Batch)>,
}

#[derive(Default)]
struct Record {
    batch: Batch,
    hits: usize,
    /// When it had enough hits: how many accesses it held, and how many hits there had been in all.
    filled: Option<(usize, u64)>,
}

impl Default for Predictor {
    fn default() -> Self {
        Self {
            threshold: AtomicU64::new(u64::MAX),
            has_enough_hits: AtomicBool::new(false),
            hits: CachePadded::default(),
            record: CachePadded::default(),
            simulation: Mutex::new((Simulation::new(), Batch::default())),
        }
    }
}

impl Predictor {
    /// The cache has found `value`.
    #[inline]
    pub fn hit(&self, value: &Computed) {
        // Steps by the golden ratio fall evenly on each cache, in whatever rhythm a thread uses several.
        thread_local!(static TURN: Cell<u32> = const { Cell::new(0) });
        if TURN.replace(TURN.get().wrapping_add(0x9e37_79b9)) < u32::MAX / HITS_AT_A_TIME {
            self.hits.fetch_add(HITS_AT_A_TIME.into(), Relaxed);
        }
        if !self.has_enough_hits.load(Relaxed) && value.rank <= self.threshold.load(Relaxed) {
            self.record_hit(value);
        }
    }

    fn record_hit(&self, value: &Computed) {
        let mut record = self.record.lock();
        if record.filled.is_some() {
            return;
        }
        record.batch.accesses.push(value.access(false));
        record.hits += 1;
        if record.hits == MAX_HITS {
            let hits = self.hits.load(Relaxed).max(MAX_HITS as u64);
            record.filled = Some((record.batch.accesses.len(), hits));
            self.has_enough_hits.store(true, Relaxed);
        }
    }

    /// The cache has had to compute `value`.
    pub fn miss(&self, value: &Computed) {
        let mut record = self.record.lock();
        let batch = &mut record.batch;
        batch.computing += f64::from(value.seconds);
        batch.longest = batch.longest.max(value.seconds.into());
        if value.rank <= self.threshold.load(Relaxed) {
            batch.accesses.push(value.access(true));
        }
        if batch.accesses.len() >= MAX_ACCESSES - (MAX_HITS - record.hits) {
            drop(record);
            self.catch_up(|_| ());
        }
    }

    /// Sets `collecting`, `filling` and `ample` in a usage that has its `size`.
    pub fn describe(&self, usage: &mut Usage) {
        // To play a batch would make room for more hits, which only `curve` is to do.
        if self.has_enough_hits.load(Relaxed) {
            self.simulation.lock().0.describe(usage);
        } else {
            self.catch_up(|simulation| simulation.describe(usage));
        }
    }

    /// The time that each size would have lost to computing values again.
    pub fn curve(&self) -> Curve {
        self.catch_up(|simulation| simulation.curve())
    }

    fn catch_up<T>(&self, read: impl FnOnce(&mut Simulation) -> T) -> T {
        let (simulation, batch) = &mut *self.simulation.lock();
        let mut accesses = std::mem::take(&mut batch.accesses);
        accesses.clear();
        let empty = Record { batch: Batch { accesses, ..Batch::default() }, ..Record::default() };
        let (record, hits) = {
            let mut record = self.record.lock();
            self.has_enough_hits.store(false, Relaxed);
            (std::mem::replace(&mut *record, empty), self.hits.swap(0, Relaxed))
        };
        let weight = |counted: u64| (hits as f64 / counted as f64).max(1.0);
        let overflow = record.filled.map(|(recorded, counted)| (recorded, weight(counted)));
        *batch = Batch { overflow, ..record.batch };
        simulation.play(batch);
        self.threshold.store(simulation.threshold(), Relaxed);
        read(simulation)
    }
}

impl fmt::Debug for Predictor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Predictor").finish_non_exhaustive()
    }
}
