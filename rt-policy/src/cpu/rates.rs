//! The rates that a job has shown under its present limit, and how much they scatter: [`Rates`].

use std::collections::VecDeque;

/// The most windows that a comparison waits for.
const MOST: usize = 64;
/// The noise is judged from so many pairs of windows.
const PAIRS: usize = 63;
const LEAST_NOISE: f64 = 0.005;

/// The mean rate of some windows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mean {
    pub(super) rate: f64,
    pub(super) windows: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Rates {
    /// Under the present limit, newest first.
    latest: VecDeque<f64>,
    /// The relative differences of neighbours, under any limit.
    differences: VecDeque<f64>,
    median_difference: f64,
}

impl Rates {
    pub(super) fn push(&mut self, rate: f64) {
        if let Some(before) = self.latest.front() {
            self.differences.push_front((rate / before).ln().abs());
            self.differences.truncate(PAIRS);
            let mut all = Vec::from(self.differences.clone());
            self.median_difference =
                *all.select_nth_unstable_by(self.differences.len() / 2, f64::total_cmp).1;
        }
        self.latest.push_front(rate);
        self.latest.truncate(MOST);
    }

    pub(super) fn restart(&mut self) {
        self.latest.clear();
    }

    /// The mean of the last `windows`, or of as many as there are.
    pub(super) fn mean(&self, windows: usize) -> Mean {
        let windows = windows.min(self.latest.len());
        Mean { rate: self.latest.iter().take(windows).sum::<f64>() / windows as f64, windows }
    }

    /// The relative standard deviation of one window. A median is blind to a change of phase, and
    /// for normal noise that of the differences is 0.954 deviations.
    pub(super) fn noise(&self) -> f64 {
        (self.median_difference / 0.954).max(LEAST_NOISE)
    }

    /// How many windows bring the error of a mean down to a quarter of `resolution`.
    pub(super) fn needed(&self, resolution: f64) -> usize {
        // The first look at a job also has to learn its noise.
        let least = if self.differences.len() < 3 { 4 } else { 2 };
        ((4.0 * self.noise() / resolution).powi(2).ceil() as usize).clamp(least, MOST)
    }
}
