//! Load over time in a bounded number of periods, however long the simulation turns out to be.

use std::time::Duration;

use crate::model::Time;

/// When the periods become more than this, neighbours are merged.
const MOST_PERIODS: usize = 512;

/// The mean load during a stretch of time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    /// Its start, from the first submission.
    pub from: Duration,
    /// The standard cores that jobs held.
    pub cores: f64,
    /// The jobs that waited.
    pub waiting: f64,
}

pub(super) struct Timeline {
    /// Milliseconds to a period.
    width: u64,
    elapsed: u64,
    /// The integrals of cores and of waiting jobs.
    sums: Vec<[f64; 2]>,
}

impl Timeline {
    pub(super) fn new() -> Self {
        Self { width: 1, elapsed: 0, sums: vec![[0.0; 2]; MOST_PERIODS] }
    }

    /// Adds the stretch from `from` to `to`, in which the load was constant.
    pub(super) fn extend(&mut self, from: Time, to: Time, cores: f64, waiting: f64) {
        let end = self.elapsed + (to - from).as_millis();
        while end / self.width >= MOST_PERIODS as u64 {
            self.width *= 2;
            self.sums = self.sums.chunks(2).map(|p| [0, 1].map(|i| p[0][i] + p[1][i])).collect();
            self.sums.resize(MOST_PERIODS, [0.0; 2]);
        }
        while self.elapsed < end {
            let step = (self.width - self.elapsed % self.width).min(end - self.elapsed);
            let sum = &mut self.sums[(self.elapsed / self.width) as usize];
            sum[0] += cores * step as f64;
            sum[1] += waiting * step as f64;
            self.elapsed += step;
        }
    }

    pub(super) fn periods(&self) -> Vec<Period> {
        let starts = (0..self.elapsed.div_ceil(self.width)).map(|index| index * self.width);
        let period = |(from, sum): (u64, &[f64; 2])| {
            let length = self.width.min(self.elapsed - from) as f64;
            Period {
                from: Duration::from_millis(from),
                cores: sum[0] / length,
                waiting: sum[1] / length,
            }
        };
        starts.zip(&self.sums).map(period).collect()
    }
}
