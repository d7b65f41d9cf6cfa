//! What `auto` has measured at one limit: [`Level`].

use std::collections::VecDeque;

use crate::Estimate;
use crate::heap::reading::Interval;

/// The fewest slices from which noise can be told.
const MIN_SLICES: usize = 3;

/// The most that are kept. Those of a long stay are longer, so they cover minutes.
const MAX_SLICES: usize = 32;

/// A slice lasts this many seconds at first, and later this share of the stay, up to the longest.
const SHORTEST_SLICE: f64 = 0.02;
const SLICE_OF_STAY: f64 = 1.0 / 16.0;
const LONGEST_SLICE: f64 = 2.0;

/// The newest slices show a new phase if they differ from the rest by this factor, beyond noise.
const PHASE_FACTOR: f64 = 1.5;
const PHASE_SLICES: usize = 4;

/// A slice that lost this many times the share of any other is left out.
const OUTLIER: f64 = 3.0;

/// Shares of time under this are all alike.
const NEGLIGIBLE: f64 = 0.005;

#[derive(Clone, Copy, Debug)]
struct Slice {
    seconds: f64,
    avoidable: f64,
    work: f64,
}

/// The progress of a stay.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    pub(super) rate: f64,
    pub(super) slices: f64,
    pub(super) seconds: f64,
    /// The sum of the squares of the slices' relative deviations from `rate`.
    pub(super) squares: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Level {
    slices: VecDeque<Slice>,
    seconds: f64,
}

impl Level {
    /// Adds `interval` as a slice, unless it is still too short for one.
    pub(super) fn take(&mut self, interval: &Interval) -> bool {
        let Interval { seconds, avoidable, work, .. } = *interval;
        if seconds < (self.seconds * SLICE_OF_STAY).clamp(SHORTEST_SLICE, LONGEST_SLICE) {
            return false;
        }
        if self.slices.len() == MAX_SLICES {
            self.slices.pop_front();
        }
        self.slices.push_back(Slice { seconds, avoidable, work });
        self.seconds += seconds;
        true
    }

    pub(super) fn is_measured(&self) -> bool {
        self.slices.len() >= MIN_SLICES
    }

    pub(super) fn is_just_measured(&self) -> bool {
        self.slices.len() == MIN_SLICES
    }

    /// The share of the time that went to collecting which a larger heap could save, once there
    /// are two slices. One that stands far out from all others is a stall of the machine.
    pub(super) fn waste(&self) -> Option<Estimate> {
        let share = |slice: &Slice| slice.avoidable / slice.seconds;
        let mut slices: Vec<&Slice> = self.slices.iter().collect();
        slices.sort_by(|a, b| share(a).total_cmp(&share(b)));
        let [.., second, worst] = slices[..] else { return None };
        if share(worst) > OUTLIER * share(second) + NEGLIGIBLE {
            slices.pop();
        }
        per_second(slices.into_iter(), |slice| slice.avoidable)
    }

    /// Work per second, if the program counts its work finely enough to tell.
    pub(super) fn pace(&self) -> Option<Pace> {
        let rate = per_second(self.slices.iter(), |slice| slice.work)?.mean;
        let deviation = |slice: &Slice| (slice.work / slice.seconds / rate - 1.0).powi(2);
        let (slices, squares) = (self.slices.len() as f64, self.slices.iter().map(deviation).sum());
        let seconds = self.slices.iter().map(|slice| slice.seconds).sum();
        let is_counted = self.slices.iter().all(|slice| slice.work > 0.0);
        is_counted.then_some(Pace { rate, slices, seconds, squares })
    }

    /// Whether the newest slices are of another phase than the rest.
    pub(super) fn has_shifted(&self) -> bool {
        let border = self.slices.len().saturating_sub(PHASE_SLICES);
        let differs = |amount: fn(&Slice) -> f64, negligible: f64| {
            let old = per_second(self.slices.range(..border), amount)?;
            let new = per_second(self.slices.range(border..), amount)?;
            let exceeds = |high: Estimate, low: Estimate| {
                high.least() > PHASE_FACTOR * low.most() + negligible
            };
            Some(exceeds(old, new) || exceeds(new, old))
        };
        border >= PHASE_SLICES
            && (differs(|slice| slice.avoidable, NEGLIGIBLE) == Some(true)
                || differs(|slice| slice.work, 0.0) == Some(true))
    }
}

/// The total amount over the total time, with the noise of such a ratio.
fn per_second<'a>(
    slices: impl ExactSizeIterator<Item = &'a Slice> + Clone,
    amount: fn(&Slice) -> f64,
) -> Option<Estimate> {
    let seconds: f64 = slices.clone().map(|slice| slice.seconds).sum();
    let ratio = slices.clone().map(amount).sum::<f64>() / seconds;
    let usual = seconds / slices.len() as f64;
    Estimate::of(slices.map(|slice| ratio + (amount(slice) - ratio * slice.seconds) / usual))
}
