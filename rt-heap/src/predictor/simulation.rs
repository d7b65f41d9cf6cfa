//! Plays sampled accesses to small caches of many sizes: [`Simulation`]. Pure.

use std::collections::VecDeque;
use std::time::Duration;

use rt_core::Bytes;

use super::miniature::Miniature;
use super::sample::{Place, Sample};
use crate::queues::PROVEN;
use crate::{Curve, Usage};

/// Each simulated size is so many times the one before: the fourth root of two.
const STEP: f64 = 1.189_207_115;

/// So many sizes are simulated. Under them, too few keys of the sample would be held to tell anything.
const MAX_SIZES: usize = 30;

/// The sample reaches to this many times the largest size that the cache has had, and at least to
/// [`LEAST_REACH`] bytes. Past that it forgets old keys, or an endless stream would thin it out to nothing.
const REACH: f64 = 16.0;
const LEAST_REACH: f64 = (1 << 30) as f64;

/// No key counts for more than this many times the mean. Its thread may have had to wait for a core.
const HEAVIEST: f64 = 16.0;

/// Means are over about so many sampled misses.
const MEMORY: f64 = 2000.0;

/// A computation that takes this many seconds, and this many times the mean, was probably frozen.
const STALL: (f64, f64) = (1.0, 100.0);

#[derive(Clone, Copy)]
pub(super) struct Access {
    pub(super) rank: u64,
    pub(super) size: u64,
    pub(super) seconds: f32,
    pub(super) is_miss: bool,
}

/// What has happened since the last batch.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) accesses: Vec<Access>,
    /// Where hits ceased to be recorded, and how many accesses each one before that stands for.
    pub(super) overflow: Option<(usize, f64)>,
    /// The seconds of all misses, sampled or not, and of the longest.
    pub(super) computing: f64,
    pub(super) longest: f64,
}

/// Seconds here are the keys' own, over the rate of sampling.
#[derive(Clone)]
struct Size {
    bytes: f64,
    cache: Miniature,
    /// What its repeated misses have cost in this batch.
    missed: f64,
    /// What they have cost before, in real seconds.
    lost: f64,
}

/// The same seconds, of one batch.
#[derive(Default)]
struct Sums {
    first_misses: f64,
    repeated_misses: f64,
    /// What a cache with no room would have lost.
    repeats: f64,
}

pub(super) struct Simulation {
    sample: Sample,
    /// The largest has never had to evict.
    sizes: VecDeque<Size>,
    /// The sizes that are no longer simulated, with what each has saved against having no room.
    small: Vec<(f64, f64)>,
    lost_with_no_room: f64,
    /// The mean of the keys' seconds, and how many misses it is over.
    mean: (f64, f64),
    /// The real seconds of recent misses, and the keys' own. Their ratio makes the curve agree with
    /// what is measured, however the keys' seconds are cut or the machine's speed has changed.
    scale: (f64, f64),
    /// Real seconds of misses of which none was sampled, so that their kind is not known yet.
    undivided: f64,
    collecting: f64,
    filling: f64,
    largest: Bytes,
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

impl Simulation {
    pub(super) fn new() -> Self {
        Self {
            sample: Sample::new(),
            sizes: VecDeque::new(),
            small: Vec::new(),
            lost_with_no_room: 0.0,
            mean: (0.0, 0.0),
            scale: (0.0, 0.0),
            undivided: 0.0,
            collecting: 0.0,
            filling: 0.0,
            largest: Bytes::ZERO,
        }
    }

    pub(super) fn threshold(&self) -> u64 {
        self.sample.threshold()
    }

    pub(super) fn play(&mut self, batch: &Batch) {
        let (recorded, weight) = batch.overflow.unwrap_or((batch.accesses.len(), 1.0));
        let mut sums = Sums::default();
        for (index, access) in batch.accesses.iter().enumerate() {
            self.access(access, (index < recorded).then_some(weight), &mut sums);
        }
        let is_stall = batch.longest > STALL.0.max(STALL.1 * self.mean.0);
        self.undivided += batch.computing - if is_stall { batch.longest } else { 0.0 };
        let missed = sums.first_misses + sums.repeated_misses;
        if missed > 0.0 {
            let real = std::mem::take(&mut self.undivided);
            self.filling += real * sums.first_misses / missed;
            self.collecting += real * sums.repeated_misses / missed;
            let kept = (-missed * self.sample.rate() / (self.mean.0 * MEMORY)).exp();
            self.scale = (self.scale.0 * kept + real, self.scale.1 * kept + missed);
        }
        let scale = self.scale();
        self.lost_with_no_room += scale * sums.repeats;
        for size in &mut self.sizes {
            size.lost += scale * std::mem::take(&mut size.missed);
        }
    }

    fn scale(&self) -> f64 {
        if self.scale.1 > 0.0 { self.scale.0 / self.scale.1 } else { 1.0 }
    }

    /// An access with no `weight` came after the hits had overflowed, and is not played unless its key is new.
    fn access(&mut self, access: &Access, weight: Option<f64>, sums: &mut Sums) {
        if self.sample.is_full() {
            self.make_room();
        }
        if access.rank > self.sample.threshold() {
            return;
        }
        let own = f64::from(access.seconds);
        let seconds = if self.mean.0 > 0.0 { own.min(HEAVIEST * self.mean.0) } else { own };
        let cost = seconds / self.sample.rate();
        if access.is_miss {
            self.mean.1 = (self.mean.1 + 1.0).min(MEMORY);
            self.mean.0 += (seconds - self.mean.0) / self.mean.1;
        }
        let Some(place) = self.sample.touch(access.rank) else {
            sums.first_misses += if access.is_miss { cost } else { 0.0 };
            let place = self.sample.add(access.rank, access.size);
            self.add_sizes(sums);
            return self.simulate(place, 0.0);
        };
        sums.repeated_misses += if access.is_miss { cost } else { 0.0 };
        if let Some(weight) = weight {
            sums.repeats += weight * cost;
            self.simulate(place, weight * cost);
        }
    }

    fn simulate(&mut self, place: Place, cost: f64) {
        for size in &mut self.sizes {
            if !size.cache.access(place, self.sample.keys()) {
                size.missed += cost;
            }
        }
    }

    /// A cache whose values all count as proven is in the state that a larger one would be in.
    fn add_sizes(&mut self, sums: &Sums) {
        let needed = self.sample.span().max(1.0) / PROVEN + 1.0;
        while self.sizes.back().is_none_or(|largest| largest.bytes < needed) {
            let mut next = match self.sizes.back() {
                Some(largest) => Size { bytes: largest.bytes * STEP, ..largest.clone() },
                None => Size { bytes: needed, cache: Miniature::new(), missed: 0.0, lost: 0.0 },
            };
            next.cache.resize((next.bytes * self.sample.rate()).ceil() as u64, self.sample.keys());
            self.sizes.push_back(next);
            if self.sizes.len() > MAX_SIZES
                && let Some(Size { bytes, missed, lost, .. }) = self.sizes.pop_front()
            {
                let saved = self.lost_with_no_room - lost + self.scale() * (sums.repeats - missed);
                self.small.push((bytes, saved));
            }
        }
    }

    fn make_room(&mut self) {
        let reach = LEAST_REACH.max(REACH * self.largest.get() as f64);
        let leaving = match self.sample.span() < reach {
            true => self.sample.thin_out(),
            false => self.sample.forget_oldest(),
        };
        let (keys, rate) = (self.sample.keys(), self.sample.rate());
        for size in &mut self.sizes {
            size.cache.forget(&leaving, keys);
            size.cache.resize((size.bytes * rate).ceil() as u64, keys);
        }
    }

    pub(super) fn describe(&mut self, usage: &mut Usage) {
        self.largest = self.largest.max(usage.size);
        usage.collecting = duration(self.collecting);
        usage.filling = duration(self.filling);
        usage.ample = Some(Bytes::new(self.sample.all_bytes() as u64).max(usage.size));
    }

    pub(super) fn curve(&self) -> Curve {
        let all = self.lost_with_no_room;
        let small = self.small.iter().map(|(bytes, saved)| (*bytes, all - saved));
        let simulated = self.sizes.iter().map(|size| (size.bytes, size.lost));
        let points = [(0.0, all)].into_iter().chain(small).chain(simulated);
        Curve::new(points.map(|(bytes, lost)| (Bytes::new(bytes as u64), duration(lost))))
    }
}
