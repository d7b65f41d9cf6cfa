//! Decides how many safe points pass until the ranks meet again. Pure.

use std::time::Duration;

/// Ranks meet about this often, unless a step takes longer.
const PERIOD: Duration = Duration::from_millis(100);

/// Steps can become slow at any time, and a stop has to wait for up to so many of them.
const LONGEST_STRIDE: u64 = 64;

/// The stride that follows one of `steps` steps, which `took` so long.
pub(crate) fn next_stride(steps: u64, took: Duration) -> u64 {
    let fitting = (PERIOD.as_secs_f64() / took.as_secs_f64() * steps as f64) as u64;
    // A few quick steps say little.
    fitting.min(steps.saturating_mul(2)).clamp(1, LONGEST_STRIDE)
}

#[test]
fn strides_grow_slowly_to_a_bound_and_shrink_at_once() {
    let after = |step: Duration| {
        let strides = std::iter::successors(Some(1), |&n| Some(next_stride(n, step * n as u32)));
        Vec::from_iter(strides.take(8))
    };
    assert_eq!(after(Duration::ZERO), [1, 2, 4, 8, 16, 32, 64, 64]);
    assert_eq!(after(Duration::from_millis(9)), [1, 2, 4, 8, 11, 11, 11, 11]);
    assert_eq!(next_stride(64, Duration::from_secs(64)), 1);
}
