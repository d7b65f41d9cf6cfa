//! Order statistics, which a few disturbed rounds do not move.

use serde::{Deserialize, Serialize};

/// The median of a sample, and the bounds of its middle half.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Quartiles {
    pub(crate) lower: f64,
    pub(crate) median: f64,
    pub(crate) upper: f64,
}

impl Quartiles {
    /// Interpolates between ranks. `None` if there are no values, or one is not finite.
    pub(crate) fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> =
            values.map(|value| value.is_finite().then_some(value)).collect::<Option<_>>()?;
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len().checked_sub(1)?;
        let at = |share: f64| {
            let rank = share * last as f64;
            let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
            below + (above - below) * rank.fract()
        };
        Some(Self { lower: at(0.25), median: at(0.5), upper: at(0.75) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quartiles(values: &[f64]) -> Option<[f64; 3]> {
        Quartiles::of(values.iter().copied()).map(|q| [q.lower, q.median, q.upper])
    }

    #[test]
    fn quartiles_interpolate_and_ignore_an_outlier() {
        assert_eq!(quartiles(&[7.0]), Some([7.0; 3]));
        assert_eq!(quartiles(&[4.0, 1.0, 3.0, 2.0]), Some([1.75, 2.5, 3.25]));
        assert_eq!(quartiles(&[1e9, 1.0, 3.0, 2.0, 4.0]), Some([2.0, 3.0, 4.0]));
    }

    #[test]
    fn empty_or_undefined_samples_have_none() {
        assert_eq!(quartiles(&[]), None);
        assert_eq!(quartiles(&[1.0, f64::NAN, 2.0]), None);
        assert_eq!(quartiles(&[1.0, f64::INFINITY, 2.0]), None);
    }
}
