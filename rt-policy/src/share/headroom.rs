//! The headroom test of Joo and others (2015): jobs fit together if their mean uses do, each with
//! some standard deviations added.
//!
//! ```
//! use rt_policy::share::headroom::{DEVIATIONS, Spread};
//!
//! let swinging = Spread::of(&[1.0, 3.0]);
//! assert_eq!(swinging.with_headroom(DEVIATIONS), 4.0);
//! assert!((swinging + Spread::of(&[2.0])).fits(6.0, DEVIATIONS));
//! assert!(!(swinging + swinging).fits(6.0, DEVIATIONS));
//! ```

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::needs::scaled;

/// The standard deviations that are kept free unless one says otherwise. Use that is normally
/// distributed stays under that 97.7% of the time.
pub const DEVIATIONS: f64 = 2.0;

/// The use of one resource over time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    /// Its mean.
    pub mean: f64,
    /// Its standard deviation, as of a population.
    pub deviation: f64,
}

impl Spread {
    /// The spread of `samples` that are equally far apart: zero if there are none.
    pub fn of(samples: &[f64]) -> Self {
        let count = samples.len().max(1) as f64;
        let mean = samples.iter().sum::<f64>() / count;
        let squares: f64 = samples.iter().map(|it| (it - mean).powi(2)).sum();
        Self { mean, deviation: (squares / count).sqrt() }
    }

    /// The mean, and so many `deviations` more.
    pub fn with_headroom(self, deviations: f64) -> f64 {
        self.mean + deviations * self.deviation
    }

    /// Whether that is within `capacity`, up to a rounding error.
    pub fn fits(self, capacity: f64, deviations: f64) -> bool {
        self.with_headroom(deviations) <= capacity * (1.0 + 1e-9)
    }
}

/// Deviations add up as they are, as if all jobs had their peaks together.
impl Add for Spread {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { mean: self.mean + other.mean, deviation: self.deviation + other.deviation }
    }
}

/// What a job has wanted, window by window, in hundredths of a core and MiB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Usage {
    pub(super) cpu: Tally,
    pub(super) memory: Tally,
}

/// What is kept of whole amounts, one for each window, to give their [`Spread`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) windows: u64,
    sum: u64,
    squares: u64,
}

impl Tally {
    /// Counts `amount`. A tally that is full stays as it is.
    pub(super) fn count(&mut self, amount: u64) {
        let more = || {
            let squares = self.squares.checked_add(amount.checked_mul(amount)?)?;
            Some(Self {
                windows: self.windows.checked_add(1)?,
                sum: self.sum.checked_add(amount)?,
                squares,
            })
        };
        *self = more().unwrap_or(*self);
    }

    /// The amount with its headroom, if any window has been counted.
    pub(super) fn expected(self) -> Option<u64> {
        let windows = Some(self.windows as f64).filter(|windows| *windows > 0.0)?;
        let mean = self.sum as f64 / windows;
        let variance = self.squares as f64 / windows - mean * mean;
        let spread = Spread { mean, deviation: variance.max(0.0).sqrt() };
        Some(scaled(1, spread.with_headroom(DEVIATIONS)))
    }
}
