//! Cuts a job's counters into windows, each with a rate of work: [`Gauge`].

use std::time::Duration;

use rt_core::Moment;

use super::CpuSample;

/// A new quota begins with a refill, and takes two of its periods to show.
const SETTLING: Duration = Duration::from_millis(200);
/// A window holds at least so many steps of the work.
const STEPS: u32 = 4;
/// A step is timed only to a sample, so where steps are rare a window holds at least so many samples.
const SAMPLES: u32 = 20;
/// Without work for a window and so many usual steps, the job has stalled.
const STALL: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    /// Work per second. It is zero for a stall.
    pub(super) rate: f64,
    /// The cores that were used.
    pub(super) used: f64,
}

/// Windows begin and end as work is counted, so that none holds part of a step.
#[derive(Clone, Debug)]
pub(super) struct Gauge {
    shortest: Duration,
    /// When the limit last changed.
    changed: Option<Moment>,
    /// The last sample that showed new work, or else the first.
    latest: Option<CpuSample>,
    start: Option<CpuSample>,
    steps: u32,
    samples: u32,
    /// The longest time between two steps, in this window and in the one before.
    gaps: [Duration; 2],
}

impl Gauge {
    pub(super) fn new(shortest: Duration) -> Self {
        let gaps = [Duration::ZERO; 2];
        Self { shortest, changed: None, latest: None, start: None, steps: 0, samples: 0, gaps }
    }

    /// Forgets the window that is open, since the limit changes at `now`.
    pub(super) fn restart(&mut self, now: Moment) {
        (self.changed, self.start) = (Some(now), None);
    }

    pub(super) fn feed(&mut self, sample: &CpuSample) -> Option<Window> {
        let latest = *self.latest.get_or_insert(*sample);
        let gap = sample.now.saturating_since(latest.now);
        self.samples = self.samples.saturating_add(1);
        if sample.work == latest.work {
            let usual = self.gaps[0].max(self.gaps[1]);
            let is_stalled = gap > usual.saturating_mul(STALL).saturating_add(self.shortest);
            return is_stalled.then_some(Window { rate: 0.0, used: 0.0 });
        }
        self.latest = Some(*sample);
        self.gaps[0] = self.gaps[0].max(gap);
        if self.changed.is_some_and(|changed| sample.now.saturating_since(changed) < SETTLING) {
            return None;
        }
        // A count that falls has been reset.
        let Some(start) = self.start.filter(|_| sample.work > latest.work) else {
            self.open(sample);
            return None;
        };
        self.steps += 1;
        let time = sample.now.saturating_since(start.now);
        let is_precise = self.steps * 2 > self.samples || self.samples >= SAMPLES;
        if time < self.shortest || self.steps < STEPS || !is_precise {
            return None;
        }
        self.open(sample);
        self.gaps = [Duration::ZERO, self.gaps[0]];
        Some(Window {
            rate: (sample.work - start.work) / time.as_secs_f64(),
            used: sample.cpu_time.saturating_sub(start.cpu_time).div_duration_f64(time),
        })
    }

    fn open(&mut self, sample: &CpuSample) {
        (self.start, self.steps, self.samples) = (Some(*sample), 0, 0);
    }
}
