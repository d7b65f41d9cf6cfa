//! Which curve of a job's heaps the arbiter goes by: [`Forecast`].

use serde::{Deserialize, Serialize};

use crate::Outlook;

/// A job goes by the curve of its last run until its own has settled, but for at most so many windows.
const TRUSTED_WINDOWS: u64 = 12;

/// A move tests a curve if it was to change the logarithm of the rate by this much, and by this many
/// times the error of measuring that.
const TELLING: (f64, f64) = (0.2, 4.0);

/// The curve has failed the test if under this share of the change came about.
const FAILED: f64 = 0.33;

/// After so many failures in a row, the job is probed like one that gives no curve.
const MAX_FAILURES: u8 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Forecast {
    /// From its command's last run, or from its own last attempt.
    kept: Option<Outlook>,
    /// From its last sample.
    told: Option<Outlook>,
    failures: u8,
}

impl Forecast {
    pub(super) fn from_earlier(kept: Option<Outlook>) -> Self {
        Self { kept, ..Self::default() }
    }

    /// Takes what a job tells after so many `windows` of its attempt.
    pub(super) fn hear(&mut self, told: Option<&Outlook>, windows: u64) {
        if windows >= TRUSTED_WINDOWS || told.is_some_and(|told| told.is_settled) {
            self.kept = None;
        }
        self.told = told.cloned();
    }

    /// The next attempt starts with empty heaps, and will come to the curve that this one had.
    pub(super) fn end_attempt(&mut self) {
        self.kept = self.kept.take().or(self.told.take());
    }

    pub(super) fn outlook(&self) -> Option<&Outlook> {
        self.kept.as_ref().or(self.told.as_ref()).filter(|_| self.failures < MAX_FAILURES)
    }

    pub(super) fn is_moving(&self) -> bool {
        self.told.as_ref().is_some_and(|told| !told.is_settled)
    }

    /// Compares what a move was `expected` to gain with what it has, as logarithms of rates. A heap's
    /// timings need not be what its program loses: that may wait for its input anyway.
    pub(super) fn test(&mut self, expected: f64, measured: f64, error: f64) {
        if expected.abs() > TELLING.0.max(TELLING.1 * error) {
            self.failures = if measured / expected < FAILED { self.failures + 1 } else { 0 };
        }
    }

    /// The job has entered another phase.
    pub(super) fn trust_again(&mut self) {
        self.failures = 0;
    }
}
