//! The time that a run has lost beyond its bound: [`Debt`].

use rt_core::Fraction;

use crate::HeapReading;
use crate::heap::reading::Interval;

/// Repaying never takes the bound under this share of itself, since the memory stays in the peak.
const TIGHTEST: f64 = 0.7;

/// Near its end, a run repays as if this share of the time so far were left.
const LEAST_LEFT: f64 = 0.5;

/// The search comes from below, so a run is too slow at first. The bound is on the whole run, and
/// the rest of it makes up for that. For a long run this comes to nothing.
#[derive(Clone, Debug, Default)]
pub(super) struct Debt {
    /// The seconds lost beyond the bound. They are negative for a run that is ahead.
    owed: f64,
    /// The seconds that `work` would have taken with a heap at the maximum.
    seconds: f64,
    work: f64,
}

impl Debt {
    pub(super) fn add(&mut self, slice: &Interval, slowdown: f64, bound: Fraction) {
        let seconds = slice.seconds / (1.0 + slowdown);
        self.owed += seconds * (slowdown - bound.get());
        self.seconds += seconds;
        self.work += slice.work;
    }

    /// What the rest of the run must keep to. A run with no known end has all the time to repay.
    pub(super) fn bound_for_the_rest(&self, reading: &HeapReading, bound: Fraction) -> Fraction {
        let Some(total) = reading.total.filter(|_| self.work > 0.0) else { return bound };
        let left = self.seconds * ((total - reading.work) / self.work).max(LEAST_LEFT);
        Fraction::clamped((bound.get() - self.owed.max(0.0) / left).max(TIGHTEST * bound.get()))
    }
}
