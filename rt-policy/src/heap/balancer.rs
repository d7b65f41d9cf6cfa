//! The square-root rule of MemBalancer (Kirisame, Shenoy and Panchekha, 2022): [`Balancer`].

use rt_core::Bytes;

use super::reading::Interval;

/// How much of each average outlasts a collection. The speed follows the live data closely, while
/// allocation comes in bursts.
const ALLOCATION_MEMORY: f64 = 0.95;
const SPEED_MEMORY: f64 = 0.5;

/// A rate whose bytes and seconds are smoothed apart, so that short intervals weigh little.
#[derive(Clone, Copy, Debug, Default)]
struct Smoothed {
    bytes: f64,
    seconds: f64,
}

impl Smoothed {
    fn add(&mut self, bytes: Bytes, seconds: f64, memory: f64) {
        self.bytes = self.bytes * memory + bytes.get() as f64;
        self.seconds = self.seconds * memory + seconds;
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Balancer {
    allocation: Smoothed,
    speed: Smoothed,
}

impl Balancer {
    /// `L + sqrt(L g / (c s))`, for the live bytes `L`, the rate of allocation `g` and the speed of
    /// collection `s`. The price of memory `c` is 1% of the time for `time_price` bytes.
    pub(super) fn limit(&mut self, cycle: &Interval, live: Bytes, time_price: Bytes) -> Bytes {
        // The rule's model is that a collection costs in proportion to the live bytes, so time that
        // is spent for each dead object counts as the program's own.
        let working = (cycle.seconds - cycle.avoidable).max(cycle.seconds / 100.0);
        self.allocation.add(cycle.allocated, working, ALLOCATION_MEMORY);
        self.speed.add(live.scale(cycle.collections as f64), cycle.avoidable, SPEED_MEMORY);
        let g = self.allocation.bytes / self.allocation.seconds;
        let s = self.speed.bytes / self.speed.seconds;
        let c = 0.01 / time_price.get() as f64;
        // With nothing live or no time passed this is NaN, which the cast makes zero.
        live + Bytes::new((live.get() as f64 * g / (c * s)).sqrt() as u64)
    }
}
