//! [`Window`]: the recent rate of one growing amount.
//!
//! Rates are measured from one step to another, never between arbitrary moments. Otherwise steps
//! longer than the window would read as zero most of the time, and as a spike in between.

use std::collections::VecDeque;
use std::time::Duration;

use super::Point;

/// Points are kept no closer than this part of the window, which bounds their number.
const RESOLUTION: u32 = 32;

/// The window stretches to hold this many steps.
const MIN_STEPS: usize = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct Window {
    /// Earlier steps, oldest first. The first is where the window begins.
    earlier: VecDeque<Point>,
    latest: Point,
    /// What the latest step added.
    step: f64,
}

impl Window {
    /// Takes in a sample, which must be later than the one before.
    pub(super) fn record(&mut self, point: Point, window: Duration) {
        if point.amount > self.latest.amount {
            let spacing = window / RESOLUTION;
            if self.earlier.back().is_none_or(|kept| self.latest.time - kept.time >= spacing) {
                self.earlier.push_back(self.latest);
            }
            self.step = point.amount - self.latest.amount;
            self.latest = point;
        }
        let start = point.time.saturating_sub(window);
        while self.earlier.len() > MIN_STEPS && self.earlier[1].time <= start {
            self.earlier.pop_front();
        }
    }

    pub(super) fn rate(&self, now: Duration, window: Duration) -> f64 {
        let Some(first) = self.earlier.front() else { return 0.0 };
        let span = self.latest.time - first.time;
        if now - self.latest.time >= window.max(span.saturating_mul(2)) {
            return 0.0;
        }
        let gained = self.latest.amount - first.amount;
        // Once the next step is overdue, the rate is at most what it would be if that ended now.
        let at_best = (gained + self.step) / (now - first.time).as_secs_f64();
        at_best.min(gained / span.as_secs_f64())
    }
}
