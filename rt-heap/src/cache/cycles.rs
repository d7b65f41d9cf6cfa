//! When a cache ends a cycle, which rules take for a collection: [`Cycles`].

use std::collections::HashSet;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use rt_core::Bytes;

use crate::Usage;
use crate::queues::PROVEN;

/// A cycle that is not ended by misses lasts at least this long.
const SHORTEST_CYCLE: Duration = Duration::from_millis(200);

pub(super) struct Cycles {
    pub(super) usage: Usage,
    /// The time that all of `usage.allocated` took to compute.
    computing: Duration,
    /// The threads that missed in the last cycle. They lose their time side by side.
    threads_before: usize,
    cycle: Cycle,
}

struct Cycle {
    start: Instant,
    computed: Bytes,
    largest: Bytes,
    threads: HashSet<ThreadId>,
}

impl Cycle {
    fn new(start: Instant) -> Self {
        Self { start, computed: Bytes::ZERO, largest: Bytes::ZERO, threads: HashSet::new() }
    }
}

impl Cycles {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            usage: Usage::default(),
            computing: Duration::ZERO,
            threads_before: 1,
            cycle: Cycle::new(now),
        }
    }

    /// Notes that `thread` has computed `size` bytes in `time`, and gives what that has cost the program.
    pub(super) fn record(&mut self, size: Bytes, time: Duration, thread: ThreadId) -> Duration {
        self.usage.allocated = self.usage.allocated + size;
        self.computing += time;
        self.cycle.computed = self.cycle.computed + size;
        self.cycle.largest = self.cycle.largest.max(size);
        self.cycle.threads.insert(thread);
        time / self.threads()
    }

    /// Whether this cycle has replaced half of what the cache can hold.
    pub(super) fn has_turned_over(&self, limit: Bytes) -> bool {
        self.cycle.computed >= limit.scale(0.5)
    }

    /// Whether this cycle has lasted as long as it would take to compute `size` bytes again. What
    /// went unused for so long is cheap to lose, whatever the pace of the program.
    pub(super) fn has_lasted(&self, now: Instant, size: Bytes) -> bool {
        let share = size.get() as f64 / self.usage.allocated.max(size).get().max(1) as f64;
        let to_refill = self.computing.mul_f64(share) / self.threads();
        now.saturating_duration_since(self.cycle.start) >= to_refill.max(SHORTEST_CYCLE)
    }

    pub(super) fn end_cycle(&mut self, now: Instant, live: Bytes, limit: Bytes) {
        let Cycle { largest, threads, .. } = std::mem::replace(&mut self.cycle, Cycle::new(now));
        self.threads_before = threads.len().max(1);
        self.usage.collections += 1;
        self.usage.live = live;
        let too_large = largest > limit.scale(PROVEN);
        self.usage.waiting = if too_large { largest.scale(1.5) } else { Bytes::ZERO };
    }

    fn threads(&self) -> u32 {
        self.cycle.threads.len().max(self.threads_before) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn miss(cycles: &mut Cycles) -> Duration {
        cycles.record(Bytes::mib(1), SECOND, std::thread::current().id())
    }

    #[test]
    fn threads_lose_their_time_side_by_side() {
        let mut cycles = Cycles::new(Instant::now());
        assert_eq!(miss(&mut cycles), SECOND);
        let other = std::thread::spawn(|| ()).thread().id();
        assert_eq!(cycles.record(Bytes::mib(1), SECOND, other), SECOND / 2);
    }

    #[test]
    fn a_quiet_cycle_lasts_as_long_as_refilling_would() {
        let start = Instant::now();
        let mut cycles = Cycles::new(start);
        (0..10).for_each(|_| _ = miss(&mut cycles));
        assert!(!cycles.has_lasted(start + 4 * SECOND, Bytes::mib(5)));
        assert!(cycles.has_lasted(start + 5 * SECOND, Bytes::mib(5)));
    }
}
