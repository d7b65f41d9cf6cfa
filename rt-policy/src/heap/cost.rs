//! How long a program takes with each size of heap: [`CostCurve`] and [`Outlook`].

use rt_core::Bytes;
use serde::{Deserialize, Serialize};

/// A point is left out if the line through its neighbours is within this share of it.
const TOLERANCE: f64 = 0.003;

const MAX_POINTS: usize = 128;

/// No program is taken to be slower than this.
const SLOWEST: f64 = 1e6;

/// The time that some work takes with each size of heap, where 1 is with a heap that costs nothing.
///
/// It never rises with the size. It is a straight line between its points, and level outside them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, f32)>")]
pub struct CostCurve(Vec<(u64, f32)>);

/// What is read may come from a file that anyone has edited.
impl From<Vec<(u64, f32)>> for CostCurve {
    fn from(mut points: Vec<(u64, f32)>) -> Self {
        points.retain(|(_, time)| time.is_finite());
        points.sort_by_key(|(size, _)| *size);
        points.dedup_by_key(|(size, _)| *size);
        points.truncate(MAX_POINTS);
        let mut least = 1.0;
        for (_, time) in points.iter_mut().rev() {
            least = time.clamp(least, SLOWEST as f32);
            *time = least;
        }
        Self(points)
    }
}

fn between((from, first): (f64, f64), (to, second): (f64, f64), at: f64) -> f64 {
    first + (second - first) * (at - from) / (to - from)
}

impl CostCurve {
    /// A curve near `points`, which are sizes in bytes, from the smallest, with their times.
    pub fn through(points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points =
            Vec::from_iter(points.into_iter().map(|(size, time)| (size, time.min(SLOWEST))));
        let mut tolerance = TOLERANCE;
        loop {
            let kept = corners(&points, tolerance);
            if kept.len() <= MAX_POINTS {
                return Vec::from_iter(kept.iter().map(|it| (it.0 as u64, it.1 as f32))).into();
            }
            tolerance *= 2.0;
        }
    }

    /// Its corners, from the smallest size.
    pub fn points(&self) -> impl DoubleEndedIterator<Item = (Bytes, f64)> {
        self.0.iter().map(|(size, time)| (Bytes::new(*size), f64::from(*time)))
    }

    /// The time with `size`.
    pub fn time(&self, size: Bytes) -> f64 {
        let next = self.0.partition_point(|(known, _)| *known <= size.get());
        let point = |at: usize| self.0.get(at).map(|it| (it.0 as f64, f64::from(it.1)));
        match (next.checked_sub(1).and_then(point), point(next)) {
            (Some(before), Some(after)) => between(before, after, size.get() as f64),
            (before, after) => before.or(after).map_or(1.0, |(_, time)| time),
        }
    }

    /// The least size with which the work takes at most `time`, or else that of its last corner.
    pub fn size_for(&self, time: f64) -> Bytes {
        let next = self.0.partition_point(|(_, known)| f64::from(*known) > time);
        let point = |at: usize| self.0.get(at).map(|it| (f64::from(it.1), it.0 as f64));
        let size = match (next.checked_sub(1).and_then(point), point(next)) {
            (Some(before), Some(after)) => between(before, after, time).ceil(),
            (Some((_, size)), None) => size,
            (None, _) => 0.0,
        };
        Bytes::new(size as u64)
    }

    /// The curve of two heaps of one program, between which each total is divided in the best way.
    pub fn with(&self, other: &Self) -> Self {
        // Between corners both are straight, so the best division gives one of them a corner.
        let best = |own: &Self, other: &Self, total: Bytes| {
            let corners = own.points().map(|(size, _)| size.min(total));
            let time = |size| own.time(size) + other.time(total.saturating_sub(size)) - 1.0;
            corners.chain([Bytes::ZERO]).map(time).fold(f64::MAX, f64::min)
        };
        Self::through(super::sizes().map(|total| {
            let bytes = Bytes::new(total as u64);
            (total, best(self, other, bytes).min(best(other, self, bytes)))
        }))
    }
}

/// The points that cannot be left out. A level end is left out too.
fn corners(points: &[(f64, f64)], tolerance: f64) -> Vec<(f64, f64)> {
    let least = points.last().map_or(1.0, |(_, time)| *time) * (1.0 + tolerance / 10.0);
    let end = points.iter().position(|(_, time)| *time <= least).map_or(points.len(), |at| at + 1);
    let (points, mut kept, mut from) = (&points[..end], Vec::new(), 0);
    kept.extend(points.first());
    while from + 1 < points.len() {
        let is_straight = |to: &usize| {
            let line = |size| between(points[from], points[*to], size);
            points[from..*to]
                .iter()
                .all(|(size, time)| (line(*size) - time).abs() <= tolerance * time)
        };
        from = (from + 2..points.len()).take_while(is_straight).last().unwrap_or(from + 1);
        kept.push(points[from]);
    }
    kept
}

/// What a program's heaps would do with more memory or less, for whoever divides it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlook {
    /// What is to be expected from now on.
    pub curve: CostCurve,
    /// The seconds that it takes to make a GiB again that was given up.
    pub refill_s_per_gib: f64,
    /// Whether the curve has ceased to move with the values that are made for the first time.
    pub is_settled: bool,
}

impl Outlook {
    /// The seconds that it takes to make `bytes` again.
    pub(crate) fn refill(&self, bytes: Bytes) -> f64 {
        (self.refill_s_per_gib * bytes.get() as f64 / f64::from(1 << 30)).max(0.0)
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self {
            curve: self.curve.with(&other.curve),
            refill_s_per_gib: self.refill_s_per_gib.max(other.refill_s_per_gib),
            is_settled: self.is_settled && other.is_settled,
        }
    }
}
