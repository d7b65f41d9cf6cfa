//! How long the threads at a safe point wait for the others: [`Patience`]. Pure.
//!
//! A thread that computes is in a long step, and will come. One that sleeps may be waiting for a thread
//! that has parked, and then never does.

use std::time::{Duration, Instant};

/// The missing threads are looked at so many times within `wait_for_threads`.
const LOOKS: u32 = 10;

/// A thread that spins on a parked one seems to compute too. So no wait lasts longer than so many times
/// `wait_for_threads`, which by default makes an hour.
const MOST_WAITS: u32 = 360;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Patience {
    pub(super) first_parked: Instant,
    looked: Instant,
    /// When a missing thread was last seen to compute.
    busy: Instant,
}

impl Patience {
    pub(super) fn new(now: Instant) -> Self {
        Self { first_parked: now, looked: now, busy: now }
    }

    /// How long to wait before asking again, or `None` if it is time to give up.
    pub(super) fn next_wait(
        &mut self,
        now: Instant,
        wait_for_threads: Duration,
        is_any_computing: impl FnOnce() -> bool,
    ) -> Option<Duration> {
        let between_looks = wait_for_threads / LOOKS;
        if now - self.looked >= between_looks {
            self.looked = now;
            if is_any_computing() {
                self.busy = now;
            }
        }
        let is_over = now - self.busy >= wait_for_threads
            || now - self.first_parked >= wait_for_threads.saturating_mul(MOST_WAITS);
        (!is_over).then_some(between_looks)
    }
}

#[test]
fn a_wait_lasts_while_a_thread_computes_and_an_hour_at_most() {
    let waited = |computes_for: u64| {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut patience = Patience::new(start);
        let gives_up = |at: &u32| {
            let is_computing = || u64::from(*at) <= computes_for;
            patience.next_wait(start + second * *at, 10 * second, is_computing).is_none()
        };
        (0..).find(gives_up).unwrap()
    };
    assert_eq!([0, 95, u64::MAX].map(waited), [10, 105, 3600]);
}
