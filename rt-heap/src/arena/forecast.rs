//! What each limit would have cost an arena: [`Forecast`]. Pure.
//!
//! This is the model of MemBalancer (Kirisame, Shenoy and Panchekha, 2022). A collection takes a time
//! that depends on the live data, and one is due whenever the room beyond those has been allocated.
//! It leaves out that a large heap costs page faults and cache misses.

use std::collections::VecDeque;
use std::time::Duration;

use rt_core::Bytes;

use super::LEAST_ROOM;
use crate::Curve;

/// The sizes go from 4 KiB to 16 TiB, with so many to each doubling.
const STEPS: usize = 8;
const SIZES: usize = 32 * STEPS + 1;

/// The speed of collecting is the median of so many, so that a stall of the machine does not count.
const COLLECTIONS: usize = 5;

#[derive(Default)]
pub(super) struct Forecast {
    /// Sizes, and the seconds that each has lost up to `allocated`. It is empty until the first collection.
    lost: Vec<(f64, f64)>,
    allocated: Bytes,
    live: f64,
    /// The seconds for each live byte, in the last collections.
    slowness: VecDeque<f64>,
}

impl Forecast {
    /// Notes a collection that has left `live` bytes. `time` is the part of it that went to those.
    pub(super) fn collected(&mut self, allocated: Bytes, live: Bytes, time: Duration) {
        if self.lost.is_empty() {
            let size = |step| 4096.0 * (step as f64 / STEPS as f64).exp2();
            self.lost = (0..SIZES).map(|step| (size(step), 0.0)).collect();
        }
        self.live = live.get().max(1) as f64;
        self.slowness.push_front(time.as_secs_f64() / self.live);
        self.slowness.truncate(COLLECTIONS);
        self.advance(allocated);
    }

    /// The curve goes on rising between collections, so that it is smooth also if those are rare.
    pub(super) fn curve(&mut self, allocated: Bytes) -> Option<Curve> {
        self.slowness.front()?;
        self.advance(allocated);
        let time = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        Some(Curve::new(self.lost.iter().map(|it| (Bytes::new(it.0 as u64), time(it.1)))))
    }

    fn advance(&mut self, allocated: Bytes) {
        let fresh = allocated.saturating_sub(self.allocated).get() as f64;
        self.allocated = self.allocated.max(allocated);
        let mut slowness = Vec::from(self.slowness.clone());
        slowness.sort_by(f64::total_cmp);
        let collection = slowness[(slowness.len() - 1) / 2] * self.live;
        for (size, lost) in &mut self.lost {
            *lost += collection * fresh / (*size - self.live).max(LEAST_ROOM * self.live);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loss_falls_with_the_room_and_a_stalled_collection_does_not_count() {
        let mut forecast = Forecast::default();
        assert_eq!(forecast.curve(Bytes::mib(10)), None);
        for (cycle, millis) in (1..).zip([10, 10, 9000, 10]) {
            let time = Duration::from_millis(millis);
            forecast.collected(Bytes::mib(96 * cycle), Bytes::mib(32), time);
        }
        let curve = forecast.curve(Bytes::mib(480)).unwrap();
        let millis = |mib| (curve.at(Bytes::mib(mib)).as_secs_f64() * 1e3).round();
        assert_eq!([16, 64, 128, 512].map(millis), [2400.0, 150.0, 50.0, 10.0]);
    }
}
