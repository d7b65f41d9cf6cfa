//! The normal distribution.

use std::f64::consts::TAU;

/// Beyond so many deviations, the tail is lost in rounding.
const FARTHEST: f64 = 7.0;

/// The probability of more than `z` deviations above the mean, by the series of Marsaglia (2004).
fn tail(z: f64) -> f64 {
    let (mut term, mut sum, mut odd) = (z, z, 1.0);
    while term.abs() > 1e-17 * sum.abs() {
        odd += 2.0;
        term *= z * z / odd;
        sum += term;
    }
    0.5 - sum * (-z * z / 2.0).exp() / TAU.sqrt()
}

/// The deviations above the mean that are passed with probability `risk`.
pub(super) fn deviations(risk: f64) -> f64 {
    let (mut low, mut high) = (-FARTHEST, FARTHEST);
    for _ in 0..50 {
        let middle = f64::midpoint(low, high);
        *(if tail(middle) > risk { &mut low } else { &mut high }) = middle;
    }
    high
}
