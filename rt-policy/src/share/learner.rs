//! From a job's progress to what it gains from CPU and heap: [`Learner`].
//!
//! Every change of a job's limits is an experiment, whatever it was made for: the rate after it is
//! compared with the rate before.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Sample;
use super::curve::{Comparison, Curve, Fit};
use super::needs::{ByKind, Kind, mib};

/// The deviation of the logarithm of one window's rate: as assumed, as aimed at, and at the least.
const FIRST_NOISE: f64 = 0.06;
const GOOD_NOISE: f64 = 0.1;
const LEAST_NOISE: f64 = 0.015;
/// The most windows that one rate is the mean of.
const MAX_WINDOWS: f64 = 16.0;
/// A window holds at least so many changes of the work done.
const STEPS: u32 = 4;
/// A heap has this many windows to reach a new limit.
const FILLING: f64 = 4.0;
/// Amounts that differ by less than this, as a logarithm, show only noise.
const LEAST_WIDTH: f64 = 0.08;
/// The least change of rate, as a logarithm, that counts as a new phase.
const PHASE: f64 = 0.3;

/// The windows by which a new phase ages what is known of the heap.
const PHASE_AGE: u64 = 1500;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Mark {
    elapsed: f64,
    cpu_time: f64,
    done: f64,
    heap: u64,
}

/// The mean of some windows under the same limits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Level {
    pub(super) log_rate: f64,
    /// What was really used, which a quota holds to only on average.
    pub(super) used: ByKind<f64>,
    is_throttled: bool,
    windows: f64,
    ended: f64,
}

/// The window that is being measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Window {
    /// When the first sample under the present limits was taken.
    changed: Option<f64>,
    start: Option<Mark>,
    steps: u32,
    heap: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Learner {
    pub(super) curves: ByKind<Curve>,
    /// The variance of the logarithm of one window's rate, and how many windows it rests on.
    noise: Option<(f64, u32)>,
    /// The time by which comparisons age, in windows.
    pub(super) clock: u64,
    /// The length of the last one, in seconds.
    pub(super) span: f64,
    window: Window,
    last: Option<Mark>,
    level: Option<Level>,
    /// The level under the limits before, until it has been compared.
    before: Option<Level>,
    /// How far the last window was from the level, if that was suspiciously far.
    outlier: Option<f64>,
}

impl Learner {
    pub(super) fn noise(&self) -> f64 {
        self.noise.map_or(FIRST_NOISE, |(variance, _)| variance.sqrt().max(LEAST_NOISE))
    }

    pub(super) fn fit(&self, kind: Kind) -> Fit {
        self.curves[kind].fit(kind, self.noise(), self.clock)
    }

    /// How many windows a rate is measured for. A noisy job needs more, and the noise itself needs two.
    pub(super) fn windows_needed(&self) -> f64 {
        let least = if self.noise.is_none() { 2.0 } else { 1.0 };
        (self.noise() / GOOD_NOISE).powi(2).round().clamp(least, MAX_WINDOWS)
    }

    /// The rate under the present limits, once it is known.
    pub(super) fn level(&self) -> Option<Level> {
        let is_known = |level: &Level| level.windows >= self.windows_needed();
        self.level.filter(is_known).filter(|_| self.outlier.is_none())
    }

    /// The limits have changed.
    pub(super) fn disturb(&mut self) {
        let level = self.level.take().filter(|_| self.before.is_none());
        self.before = level.or(self.before);
        (self.window, self.outlier) = (Window::default(), None);
    }

    /// The job has paused or started again, so that no later rate compares with an earlier one.
    pub(super) fn interrupt(&mut self) {
        self.disturb();
        (self.before, self.last) = (None, None);
    }

    /// Gives whether `sample`, taken under `limits`, shows that a new phase has begun, and what a move
    /// of the heap has brought, if it completes that comparison.
    pub(super) fn feed(
        &mut self,
        sample: &Sample,
        limits: ByKind<u64>,
        window: Duration,
    ) -> (bool, Option<Comparison>) {
        let Some(measured) = self.measure(sample, limits, window.as_secs_f64()) else {
            return (false, None);
        };
        self.clock += 1;
        let now = self.clock;
        let is_new_phase = self.blend(measured) || self.compare();
        if is_new_phase {
            // Working sets change less often than rates do, and a heap takes long to probe.
            self.clock += PHASE_AGE;
            (self.curves.cpu, self.before, self.outlier) = (Curve::default(), None, None);
            self.level = Some(measured);
        }
        (is_new_phase, self.curves.heap.0.last().copied().filter(|seen| seen.at == now))
    }

    /// Gives the window that `sample` ends. Windows begin and end as the work done changes, so that
    /// long steps are counted whole.
    fn measure(&mut self, sample: &Sample, limits: ByKind<u64>, window: f64) -> Option<Level> {
        let (elapsed, cpu_time) = (sample.elapsed.as_secs_f64(), sample.cpu_time.as_secs_f64());
        let heap = sample.heap.map_or(0, mib);
        let mark = Mark { elapsed, cpu_time, done: sample.done?, heap };
        let last = self.last.replace(mark)?;
        if mark.elapsed < last.elapsed || mark.cpu_time < last.cpu_time || mark.done < last.done {
            self.interrupt();
            return None;
        }
        let changed = *self.window.changed.get_or_insert(elapsed);
        let share = heap as f64 / limits.heap as f64;
        let is_filling = (share > 1.1 || share < 0.97 && heap > last.heap + last.heap / 200)
            && elapsed - changed < FILLING * window;
        self.window.heap = self.window.heap.max(heap);
        if mark.done == last.done || is_filling && self.window.start.is_none() {
            return None;
        }
        let next = Window { changed: Some(changed), start: Some(mark), steps: 0, heap };
        let Some(start) = self.window.start else {
            self.window = next;
            return None;
        };
        // Samples may be rarer than steps, so a large rise counts as several.
        self.window.steps += if mark.done - last.done >= 20.0 { 2 } else { 1 };
        let length = elapsed - start.elapsed;
        if length < 0.9 * window || self.window.steps < STEPS {
            return None;
        }
        let cpu = (100.0 * (cpu_time - start.cpu_time) / length).max(0.1);
        let used = ByKind { cpu, heap: self.window.heap.max(1) as f64 };
        (self.window, self.span) = (next, length);
        let log_rate = ((mark.done - start.done) / length).max(1e-30).ln();
        let is_throttled = cpu >= 0.85 * limits.cpu as f64;
        Some(Level { log_rate, used, is_throttled, windows: 1.0, ended: elapsed })
    }

    /// Takes a window into the level, and gives whether it is the second in a row that is far from it.
    fn blend(&mut self, measured: Level) -> bool {
        let Some(mut level) = self.level else {
            self.level = Some(measured);
            return false;
        };
        // A rate that has only followed the CPU that the job got is no surprise.
        let plain = measured.log_rate - level.log_rate;
        let for_its_cpu = plain - (measured.used.cpu / level.used.cpu).ln();
        let off = if for_its_cpu.abs() < plain.abs() { for_its_cpu } else { plain };
        let (noise, widening) = (self.noise(), (1.0 + 1.0 / level.windows).sqrt());

        let (variance, count) = self.noise.unwrap_or((noise * noise, 1));
        let seen = (off.abs() / widening).min(3.0 * noise).powi(2);
        let count = (count + 1).min(16);
        self.noise = Some((variance + (seen - variance) / f64::from(count), count));

        if off.abs() > PHASE.max(3.5 * noise * widening) {
            return self.outlier.replace(off).is_some_and(|earlier| earlier * off > 0.0);
        }
        level.windows = (level.windows + 1.0).min(self.windows_needed().max(3.0));
        let towards = |mean: f64, new: f64| mean + (new - mean) / level.windows;
        level.log_rate = towards(level.log_rate, measured.log_rate);
        level.used.cpu = towards(level.used.cpu, measured.used.cpu);
        level.used.heap = towards(level.used.heap, measured.used.heap);
        (level.is_throttled, level.ended) = (measured.is_throttled, measured.ended);
        (self.level, self.outlier) = (Some(level), None);
        false
    }

    /// Learns from the level before and after a change, and gives whether the change cannot explain them.
    fn compare(&mut self) -> bool {
        let Some(after) = self.level() else { return false };
        let is_recent =
            |before: &Level| after.ended - before.ended < 10.0 * after.windows * self.span;
        let Some(before) = self.before.take().filter(is_recent) else { return false };
        let width = |kind: Kind| (after.used[kind] / before.used[kind]).ln();
        let differs = |kind| width(kind).abs() >= LEAST_WIDTH;
        let mut log_rate = after.log_rate;
        let mut spread = 1.0 / before.windows + 1.0 / after.windows;
        let kind = if differs(Kind::Heap) { Kind::Heap } else { Kind::Cpu };
        if kind == Kind::Heap && (before.is_throttled || after.is_throttled) {
            let cpu = self.fit(Kind::Cpu).between(before.used.cpu, after.used.cpu);
            log_rate -= cpu.likely() * width(Kind::Cpu);
            spread += (cpu.deviation * width(Kind::Cpu) / self.noise()).powi(2);
        }
        let (from, to) = (before.used[kind], after.used[kind]);
        let seen = Comparison::new((from, before.log_rate), (to, log_rate), spread, self.clock);

        let (fit, error) = (self.fit(kind), self.noise() * spread.sqrt());
        let expected = fit.between(from, to);
        let surprise = (seen.gain - expected.at(0.0) * seen.width()).abs();
        let excess = (-seen.gain).max(seen.gain - 1.3 * fit.most() * seen.width());
        // Where little is known, a surprise is more likely a cliff in the curve.
        let is_known = expected.deviation < 0.2 || !differs(kind);
        let is_unexplained = excess > PHASE.max(3.5 * error)
            || is_known
                && surprise > PHASE.max(5.0 * error.hypot(expected.deviation * seen.width()));
        if differs(kind) && !is_unexplained {
            self.curves[kind].add(seen);
        }
        is_unexplained
    }
}
