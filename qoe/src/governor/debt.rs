//! The CPU time that a process has used beyond its limit: [`Debt`].

use std::time::Duration;

use rt_core::{Cores, Moment};

/// Time that is not used counts for so long, as within one period of a cgroup's quota.
const CREDIT: f64 = 0.1;
/// What would take longer than this to pay is written off.
const LONGEST: f64 = 600.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Debt {
    limit: f64,
    /// How many seconds of idleness would pay it.
    seconds: f64,
    at: Moment,
    used: Duration,
}

impl Debt {
    pub(super) fn new(limit: Cores, now: Moment, used: Duration) -> Self {
        Self { limit: limit.get(), seconds: 0.0, at: now, used }
    }

    /// Takes the CPU time that is `used` in all, and gives the idleness that would pay the debt.
    pub(super) fn update(&mut self, now: Moment, used: Duration) -> Duration {
        let spent = used.saturating_sub(self.used).as_secs_f64() / self.limit;
        let earned = now.saturating_since(self.at).as_secs_f64();
        self.seconds = (self.seconds + spent - earned).clamp(-CREDIT, LONGEST);
        (self.at, self.used) = (now, used);
        Duration::from_secs_f64(self.seconds.max(0.0))
    }

    /// The longest pause for one of `threads`, if the process has `used` so much since that thread's
    /// last. So it does not pay for ever for others that never pause.
    pub(super) fn longest_pause(&self, used: Duration, threads: u32) -> Duration {
        Duration::from_secs_f64((used.as_secs_f64() * f64::from(threads) / self.limit).min(LONGEST))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn quarter() -> Debt {
        Debt::new(Cores::new(0.25).unwrap(), Moment::ORIGIN, Duration::ZERO)
    }

    #[test]
    fn pauses_give_the_limit_for_steps_of_any_length_and_sleeps_that_overrun() {
        for (step, cores) in [(SECOND / 100, 1), (SECOND / 100, 64), (SECOND * 60, 2)] {
            let (mut debt, mut time, mut used) = (quarter(), Duration::ZERO, Duration::ZERO);
            for _ in 0..1000 {
                (time, used) = (time + step, used + step * cores);
                let owed = debt.update(Moment::ORIGIN + time, used);
                time += owed.min(debt.longest_pause(step * cores, 1)) + SECOND / 200;
                debt.update(Moment::ORIGIN + time, used);
            }
            assert!((used.div_duration_f64(time) - 0.25).abs() < 0.001, "{used:?} in {time:?}");
        }
    }

    #[test]
    fn an_idle_hour_earns_little_and_a_busy_day_costs_ten_minutes() {
        let (mut debt, hour) = (quarter(), Moment::ORIGIN + SECOND * 3600);
        debt.update(hour, Duration::ZERO);
        assert_eq!(debt.update(hour + SECOND, SECOND).as_millis().next_multiple_of(10), 2900);
        assert_eq!(debt.update(hour + SECOND * 86_400, SECOND * 86_400), SECOND * 600);
    }
}
