//! From a heap's running totals to what each size costs the program: [`History`].
//!
//! A loss is counted against the *base*: the time that the program does not lose to its heaps. That is
//! in proportion to the work done, whatever the heap's size, and needs no progress meter.

use std::ops::Range;

use rt_core::Bytes;
use rt_heap::Curve;

use super::{CostCurve, HeapReading, Outlook, sizes};

/// The recent past fades over this share of the time since the phase began, within these seconds.
const RECENT: Fading = Fading { share: 1.0 / 3.0, least: 1.0, most: 3600.0 };
/// The same for the latest moments, which show a new phase.
const LATEST: Fading = Fading { share: 1.0 / 30.0, least: 0.5, most: 120.0 };

/// The latest moments are of another phase if the time with some size differs by this share.
const PHASE: f64 = 0.25;

/// Readings come ten times a second. After a gap of so many seconds, the program has been frozen.
const FROZEN: f64 = 5.0;

/// An arena allocates and collects in turn, and a part of that cycle says nothing of the whole. So its time
/// counts when a collection has ended, or after so many seconds with none.
const LONGEST_CYCLE: f64 = 60.0;

/// No program is taken to have a smaller base than this share of its time.
const LEAST_BASE: f64 = 0.002;

/// A heap has settled once first values take less than this share of the base.
const SETTLED: f64 = 0.05;

/// Values have come back once those that do would take this share of the time that new ones take.
const REPEATED: f64 = 0.05;

/// The share of new values that is expected to come back. If it were all, a heap that is filling would
/// seem to gain without bound, and would take the memory of others before anything is known.
const REUSED: f64 = 0.75;

/// A size that loses under this share of the base holds all the values that are in use.
const SLIGHT: f64 = 0.02;

struct Fading {
    share: f64,
    least: f64,
    most: f64,
}

impl Fading {
    fn seconds(&self, age: f64) -> f64 {
        (self.share * age).clamp(self.least, self.most)
    }
}

/// What a stretch of time has held. Times are in seconds.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub(super) seconds: f64,
    base: f64,
    /// The part of the base that went to making values for the first time, and their bytes.
    pub(super) filling: f64,
    filled: f64,
    /// What this heap has lost at the sizes that it had.
    pub(super) lost: f64,
    /// For each of [`sizes`], by the heap's curve.
    predicted: Vec<f64>,
    /// The same for what a cache has really lost while it was at least that large. Where the curve has
    /// missed the edge of a cliff, this is higher.
    felt: Vec<f64>,
}

impl Stretch {
    fn empty() -> Self {
        let zeros = Vec::from_iter(sizes().map(|_| 0.0));
        let (predicted, felt) = (zeros.clone(), zeros);
        Self { seconds: 0.0, base: 0.0, filling: 0.0, filled: 0.0, lost: 0.0, predicted, felt }
    }

    fn add(&mut self, next: &Self, kept: f64) {
        let add = |sum: &mut f64, more: &f64| *sum = *sum * kept + more;
        add(&mut self.seconds, &next.seconds);
        add(&mut self.base, &next.base);
        add(&mut self.filling, &next.filling);
        add(&mut self.filled, &next.filled);
        add(&mut self.lost, &next.lost);
        self.predicted.iter_mut().zip(&next.predicted).for_each(|(sum, more)| add(sum, more));
        self.felt.iter_mut().zip(&next.felt).for_each(|(sum, more)| add(sum, more));
    }

    pub(super) fn base(&self) -> f64 {
        self.base.max(LEAST_BASE * self.seconds).max(f64::MIN_POSITIVE)
    }

    /// The base that would be left if no value were new.
    pub(super) fn steady_base(&self) -> f64 {
        (self.base() - self.filling).max(LEAST_BASE * self.seconds).max(f64::MIN_POSITIVE)
    }

    /// The bytes of new values in a second.
    pub(super) fn growth(&self) -> f64 {
        self.filled / self.seconds.max(f64::MIN_POSITIVE)
    }

    /// Each of [`sizes`], with the seconds that it would have lost.
    pub(super) fn losses(&self) -> impl Iterator<Item = (f64, f64)> {
        sizes().zip(self.predicted.iter().zip(&self.felt).map(|(told, felt)| told.max(*felt)))
    }

    /// The seconds that the first of [`sizes`] from `size` on would have lost.
    pub(super) fn loss_at(&self, size: Bytes) -> f64 {
        self.losses().find(|(known, _)| *known >= size.get() as f64).map_or(0.0, |(_, lost)| lost)
    }

    pub(super) fn curve(&self) -> CostCurve {
        CostCurve::through(self.losses().map(|(size, lost)| (size, 1.0 + lost / self.base())))
    }

    /// Times are compared as shares of the time that has passed, since the base alone is noisy in a
    /// program that thrashes.
    fn differs_from(&self, other: &Self) -> bool {
        self.losses().zip(other.losses()).any(|((_, own), (_, theirs))| {
            let (own, theirs) =
                ((self.base + own) / self.seconds, (other.base + theirs) / other.seconds);
            (own - theirs).abs() > PHASE * own.max(theirs).max(1.0)
        })
    }
}

#[derive(Clone, Debug)]
pub(super) struct History {
    pub(super) first: HeapReading,
    last: HeapReading,
    /// The heap's curve at `last`, if it gives one.
    curve: Option<Curve>,
    /// What has happened since an arena's last collection, and is in none of the others yet.
    cycle: Stretch,
    pub(super) whole: Stretch,
    pub(super) recent: Stretch,
    latest: Stretch,
    /// The seconds since the phase began, and for how many the latest moments have differed from it.
    age: f64,
    differing: f64,
    /// Whether next to all that was asked for since the last reading was new.
    is_all_new: bool,
}

impl History {
    pub(super) fn new(reading: &HeapReading) -> Self {
        Self {
            first: *reading,
            last: *reading,
            curve: None,
            cycle: Stretch::empty(),
            whole: Stretch::empty(),
            recent: Stretch::empty(),
            latest: Stretch::empty(),
            age: 0.0,
            differing: 0.0,
            is_all_new: true,
        }
    }

    pub(super) fn has_curve(&self) -> bool {
        self.curve.is_some()
    }

    /// Takes in what has happened since the last call, under `limit`.
    pub(super) fn feed(&mut self, reading: &HeapReading, curve: Option<Curve>, limit: Bytes) {
        let next = self.stretch_until(reading, curve.as_ref(), limit);
        let is_arena = curve.is_some() && reading.usage.ample.is_none();
        let collections = reading.usage.collections;
        let is_within_cycle =
            is_arena && collections > 0 && collections == self.last.usage.collections;
        (self.last, self.curve) = (*reading, curve);
        if next.seconds > FROZEN {
            return;
        }
        self.cycle.add(&next, 1.0);
        if is_within_cycle && self.cycle.seconds < LONGEST_CYCLE {
            return;
        }
        let next = std::mem::replace(&mut self.cycle, Stretch::empty());
        if next.filling > 0.0 || next.predicted[0] > 0.0 {
            self.is_all_new = next.predicted[0] < REPEATED * next.filling;
        }
        self.age += next.seconds;
        let kept = |fading: Fading| (-next.seconds / fading.seconds(self.age)).exp();
        self.whole.add(&next, 1.0);
        self.recent.add(&next, kept(RECENT));
        self.latest.add(&next, kept(LATEST));
        let differs = self.latest.differs_from(&self.recent);
        self.differing = if differs { self.differing + next.seconds } else { 0.0 };
        if self.differing > LATEST.seconds(self.age) {
            self.begin_phase();
        }
    }

    /// Forgets all but the latest moments.
    pub(super) fn begin_phase(&mut self) {
        self.recent = self.latest.clone();
        (self.age, self.differing) = (self.latest.seconds / RECENT.share, 0.0);
    }

    fn stretch_until(&self, reading: &HeapReading, curve: Option<&Curve>, limit: Bytes) -> Stretch {
        let (usage, before, interval) =
            (&reading.usage, &self.last.usage, reading.since(&self.last));
        let size = usage.size.min(limit);
        let rise = curve.map(|curve| rise(self.curve.as_ref(), curve, usage.ample));
        let predicted = |at: f64| match &rise {
            Some(rise) => rise.at(Bytes::new(at as u64)).as_secs_f64(),
            // Without a curve, it is taken to collect whenever the room beyond its live data is used up.
            None => {
                let live = usage.live.get() as f64;
                let room = |size: f64| (size - live).max(live / 16.0).max(1.0);
                interval.avoidable * room(size.get() as f64) / room(at)
            }
        };
        let is_cache = usage.ample.is_some();
        // An arena's collections come in lumps, and one may have stalled. Its curve has neither fault.
        let is_measured = is_cache || curve.is_none();
        let felt = |at| if is_cache && at <= size.get() as f64 { interval.avoidable } else { 0.0 };
        let by_others = reading.lost_by_others.saturating_sub(self.last.lost_by_others);
        let ample = |usage: &rt_heap::Usage| usage.ample.unwrap_or_default();
        Stretch {
            seconds: interval.seconds,
            base: interval.seconds - interval.avoidable.min(FROZEN) - by_others.as_secs_f64(),
            filling: usage.filling.saturating_sub(before.filling).as_secs_f64(),
            filled: ample(usage).get() as f64 - ample(before).get() as f64,
            lost: if is_measured { interval.avoidable } else { predicted(limit.get() as f64) },
            predicted: sizes().map(predicted).collect(),
            felt: sizes().map(felt).collect(),
        }
    }

    /// For a cache, the sizes of which its curve cannot tell yet, up to that of all its values after
    /// `ahead` seconds more. They have only lately begun to evict, or what they evict has had no occasion to come back.
    pub(super) fn unknown(&self, ahead: f64) -> Option<Range<f64>> {
        let (ample, growth) = (self.last.usage.ample?.get() as f64, self.recent.growth().max(0.0));
        let from = if self.is_all_new { 0.0 } else { ample - self.latest.filled.max(0.0) };
        Some(from..ample + ahead * growth)
    }

    /// The recent losses as they will be when new values have kept coming for `ahead` times the run so far.
    ///
    /// Where old values still come back, a size loses by the share of all values that it holds, and so ever more.
    /// Where a part of them would do, the rest are dead, and it makes little difference that there are more.
    pub(super) fn losses_ahead(&self, ahead: f64) -> impl Iterator<Item = (f64, f64)> {
        let (recent, ample) =
            (&self.recent, self.last.usage.ample.unwrap_or_default().get().max(1) as f64);
        let enough = recent.losses().find(|(_, lost)| *lost <= SLIGHT * recent.base());
        let in_use = enough.map_or(1.0, |(size, _)| (size / ample).min(1.0));
        let growth = (recent.growth() * self.whole.seconds / ample).clamp(0.0, 1.0);
        let factor = 1.0 + ahead * growth * in_use.powi(2);
        let mut smaller = recent.losses().peekable();
        sizes().map(move |size| {
            while smaller.next_if(|(known, _)| *known < size / factor).is_some() {}
            (size, smaller.peek().map_or(0.0, |(_, lost)| *lost))
        })
    }

    /// The seconds that it takes to make a byte again.
    pub(super) fn refill(&self) -> f64 {
        let usage = &self.last.usage;
        usage.filling.as_secs_f64() / usage.ample.unwrap_or_default().get().max(1) as f64
    }

    /// Most of what is made for the first time now will be made again and again, unless it is kept. So that
    /// time counts as one that memory saves, evenly up to all the values that are to be expected.
    /// Times are against `steady`, the share of the time that goes neither to losses nor to new values of any heap.
    pub(super) fn outlook(&self, steady: f64) -> Option<Outlook> {
        self.curve.as_ref().filter(|_| self.recent.seconds > 0.0)?;
        let (recent, ample) =
            (&self.recent, self.last.usage.ample.unwrap_or_default().get() as f64);
        let expected = (ample + (recent.growth() * self.whole.seconds).clamp(0.0, ample)).max(1.0);
        let time = |(size, lost): (f64, f64)| {
            let unkept = REUSED * recent.filling * (1.0 - size / expected).max(0.0);
            let base = steady * recent.seconds + (1.0 - REUSED) * recent.filling;
            (size, 1.0 + (lost + unkept) / base)
        };
        Some(Outlook {
            curve: CostCurve::through(recent.losses().map(time)),
            refill_s_per_gib: self.refill() * f64::from(1 << 30),
            is_settled: recent.filling < SETTLED * recent.base() && self.whole.seconds >= 1.0,
        })
    }
}

/// What a heap's curve has gained since it was `before`. From `ample` on that is nothing.
fn rise(before: Option<&Curve>, now: &Curve, ample: Option<Bytes>) -> Curve {
    let earlier = |size| before.map(|curve| curve.at(size)).unwrap_or_default();
    let short = now.points().iter().filter(|(size, _)| ample.is_none_or(|ample| *size < ample));
    let points = short.map(|(size, lost)| (*size, lost.saturating_sub(earlier(*size))));
    Curve::new(points.chain(ample.map(|ample| (ample, Default::default()))))
}
