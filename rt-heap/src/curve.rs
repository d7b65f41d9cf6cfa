//! What each size would have cost a heap: [`Curve`].

use std::time::Duration;

use rt_core::Bytes;

/// For some sizes, all the time that a heap would have lost so far if it had always had that size.
///
/// The times are running totals, like those of [`Usage`](crate::Usage). Between two sizes the curve is
/// a straight line, and outside them it is level.
///
/// ```
/// use std::time::Duration;
/// use rt_heap::{Bytes, Curve};
///
/// let curve = Curve::new([(Bytes::ZERO, Duration::from_secs(8)), (Bytes::mib(4), Duration::ZERO)]);
/// assert_eq!(curve.at(Bytes::mib(3)), Duration::from_secs(2));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Curve(Vec<(Bytes, Duration)>);

impl Curve {
    /// A curve through `points`, which may come in any order.
    pub fn new(points: impl IntoIterator<Item = (Bytes, Duration)>) -> Self {
        let mut points = Vec::from_iter(points);
        points.sort_unstable();
        Self(points)
    }

    /// Its points, from the smallest size.
    pub fn points(&self) -> &[(Bytes, Duration)] {
        &self.0
    }

    /// The time that would have been lost with `size`.
    pub fn at(&self, size: Bytes) -> Duration {
        let next = self.0.partition_point(|(known, _)| *known <= size);
        match (next.checked_sub(1).map(|before| self.0[before]), self.0.get(next)) {
            (Some((from, first)), Some(&(to, second))) => {
                let part = (size.get() - from.get()) as f64 / (to.get() - from.get()) as f64;
                first.mul_f64(1.0 - part).saturating_add(second.mul_f64(part))
            }
            (Some((_, lost)), None) | (None, Some(&(_, lost))) => lost,
            (None, None) => Duration::ZERO,
        }
    }
}
