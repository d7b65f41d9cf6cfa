//! A program with real caches, whose time is simulated.

use std::time::Duration;

use rt_core::{Bytes, Moment};
use rt_heap::{Cache, Computed, Predictor};
use rt_policy::{HeapGroup, HeapReading, Resizer};

use crate::heap;

pub(crate) const VALUE: Bytes = Bytes::new(64 << 10);
const COMPUTING: Duration = Duration::from_micros(800);
const USING: Duration = Duration::from_micros(80);
const TICK: Duration = Duration::from_millis(100);

/// The keys that one cache is asked for.
pub(crate) type Trace = Vec<u32>;

/// Most keys are small, as the views of a map are near its centre.
pub(crate) fn skewed(keys: u32, accesses: usize) -> Trace {
    let mut random = fastrand::Rng::with_seed(keys.into());
    (0..accesses).map(|_| (random.f64().powi(3) * f64::from(keys)) as u32).collect()
}

/// The keys are near one that moves on.
pub(crate) fn scrolling(accesses: usize) -> Trace {
    let mut random = fastrand::Rng::with_seed(2);
    let near =
        |step: usize| (step / 12) as f64 + 900.0 * (1.0 + (2.0 * random.f64() - 1.0).powi(3));
    (0..accesses).map(near).map(|key| key as u32).collect()
}

/// A key is new, or that of any earlier access. So old ones keep coming back, as in real logs.
pub(crate) fn recurring(accesses: usize) -> Trace {
    let (mut random, mut trace) = (fastrand::Rng::with_seed(3), vec![0]);
    for step in 1..accesses {
        let is_new = random.f64() < 0.1;
        trace.push(if is_new { step as u32 } else { trace[random.usize(..step)] });
    }
    trace
}

pub(crate) fn looping(keys: u32, accesses: usize) -> Trace {
    (0..accesses as u32).map(|step| step % keys).collect()
}

pub(crate) struct Part {
    cache: Cache<u32, ()>,
    /// The cache's own predictor goes by the real time.
    predictor: Predictor,
    reading: HeapReading,
    pub(crate) resizer: Resizer,
}

pub(crate) struct Program {
    pub(crate) parts: Vec<Part>,
    pub(crate) group: HeapGroup,
    pub(crate) ceiling: Option<Bytes>,
    pub(crate) knows_total: bool,
    pub(crate) time: Duration,
    pub(crate) peak: Bytes,
    pub(crate) warnings: Vec<String>,
}

impl Program {
    pub(crate) fn new(section: &str, caches: usize) -> Self {
        let part = |_| {
            let reading = HeapReading::default();
            let resizer = Resizer::new(&heap(section), Bytes::mib(350), &reading);
            let cache = Cache::new(resizer.limit(), |_, ()| VALUE.saturating_sub(Bytes::new(164)));
            Part { cache, predictor: Predictor::default(), reading, resizer }
        };
        Self {
            parts: (0..caches).map(part).collect(),
            group: HeapGroup::default(),
            ceiling: None,
            knows_total: true,
            time: Duration::ZERO,
            peak: Bytes::ZERO,
            warnings: Vec::new(),
        }
    }

    /// Each step asks each cache for the next key of its trace.
    pub(crate) fn run(mut self, traces: &[&Trace]) -> Self {
        let mut next_tick = self.time;
        for step in 0..traces[0].len() {
            if self.time >= next_tick {
                self.tick(step, traces[0].len());
                next_tick = self.time + TICK;
            }
            for (part, trace) in self.parts.iter().zip(traces) {
                let (value, mut is_miss) =
                    (Computed::new(trace[step].into(), VALUE, COMPUTING), false);
                part.cache.get(&trace[step], || is_miss = true);
                if is_miss {
                    part.predictor.miss(&value)
                } else {
                    part.predictor.hit(&value)
                }
                self.time += USING + COMPUTING * u32::from(is_miss);
            }
        }
        self.peak = self.peak.max(self.sizes().into_iter().sum());
        self
    }

    pub(crate) fn sizes(&self) -> Vec<Bytes> {
        self.parts.iter().map(|part| part.cache.heap().usage().size).collect()
    }

    fn tick(&mut self, step: usize, steps: usize) {
        let (now, sizes) = (Moment::ORIGIN + self.time, self.sizes());
        self.peak = self.peak.max(sizes.iter().copied().sum());
        for (part, size) in self.parts.iter_mut().zip(sizes) {
            (part.reading.at, part.reading.work) = (now, step as f64);
            part.reading.total = self.knows_total.then_some(steps as f64);
            part.reading.usage.size = size;
            part.predictor.describe(&mut part.reading.usage);
        }
        let lost: Duration = self.parts.iter().map(|part| part.reading.usage.collecting).sum();
        for part in &mut self.parts {
            part.reading.lost_by_others = lost - part.reading.usage.collecting;
            let thrashing = part.resizer.observe(&part.reading, Some(part.predictor.curve()));
            self.warnings.extend(thrashing.map(|it| it.to_string()));
        }
        HeapGroup::share_slowdown(&mut Vec::from_iter(
            self.parts.iter_mut().map(|it| &mut it.resizer),
        ));
        let resizers = Vec::from_iter(self.parts.iter().map(|part| &part.resizer));
        let ceilings = self.ceiling.map(|room| self.group.share_room(&resizers, room));
        for (at, part) in self.parts.iter_mut().enumerate() {
            part.resizer.decide(&part.reading, ceilings.as_ref().map(|ceilings| ceilings[at]));
            part.cache.heap().resize(part.resizer.limit());
        }
    }
}

/// The time of a run with one cache of a fixed size.
pub(crate) fn time_with(size: Bytes, trace: &Trace) -> Duration {
    let cache = Cache::new(size, |_: &u32, ()| VALUE.saturating_sub(Bytes::new(164)));
    let mut misses = 0;
    trace.iter().for_each(|key| drop(cache.get(key, || misses += 1)));
    USING * trace.len() as u32 + COMPUTING * misses
}
