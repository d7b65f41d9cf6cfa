//! Decides when the next unasked checkpoint is due: [`Schedule`]. Pure.

use std::time::Duration;

use rt_core::{Fraction, Moment};

use crate::{Every, Reason};

/// Until a checkpoint has been measured, `auto` assumes this cost, and waits at most a minute.
const ASSUMED_COST: Duration = Duration::from_secs(1);
const FIRST_AUTO_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Schedule {
    /// When the program last went on after a cut. Counting from there, and not from the cut's
    /// start, lets a program advance even when a save takes longer than the interval.
    resumed: Moment,
    /// The share of the work that was done when that was last looked at.
    done: Option<Fraction>,
    /// The time that a checkpoint takes from the program.
    cost: Option<Duration>,
}

impl Schedule {
    pub(crate) fn restart(&mut self, now: Moment) {
        self.resumed = now;
    }

    pub(crate) fn since_last(&self, now: Moment) -> Duration {
        now.saturating_since(self.resumed)
    }

    pub(crate) fn cost(&self) -> Option<Duration> {
        self.cost
    }

    /// Averages with earlier costs, so that one slow checkpoint does not set the interval.
    pub(crate) fn learn_cost(&mut self, cost: Duration) {
        self.cost = Some(self.cost.map_or(cost, |earlier| (earlier + cost) / 2));
    }

    pub(crate) fn interval(&self, every: Every) -> Option<Duration> {
        match (every, self.cost) {
            (Every::Time(interval), _) => Some(interval),
            (Every::Auto(failures), Some(cost)) => Some(young_daly(cost, failures)),
            (Every::Auto(failures), None) => {
                Some(young_daly(ASSUMED_COST, failures).min(FIRST_AUTO_INTERVAL))
            }
            (Every::Work(_) | Every::Never, _) => None,
        }
    }

    pub(crate) fn time_left(&self, every: Every, now: Moment) -> Option<Duration> {
        Some(self.interval(every)?.saturating_sub(self.since_last(now)))
    }

    pub(crate) fn poll(
        &mut self,
        every: Every,
        now: Moment,
        done: Option<Fraction>,
    ) -> Option<Reason> {
        let earlier = std::mem::replace(&mut self.done, done);
        if let Every::Work(step) = every {
            // The small term keeps 60% from counting as 2.999 steps of 20%.
            let marks =
                |share: Fraction| (share.get() / step.get().max(f64::EPSILON) + 1e-9).floor();
            let (earlier, done) = (earlier?, done?);
            return (marks(done) > marks(earlier) && done.get() < 1.0).then_some(Reason::Work);
        }
        self.time_left(every, now)?.is_zero().then_some(Reason::Time)
    }
}

/// The interval that loses least to checkpoints and failures together: Young's `sqrt(2CM)` (1974),
/// with the higher-order terms of Daly (2006).
fn young_daly(cost: Duration, between_failures: Duration) -> Duration {
    let (c, m) = (cost.as_secs_f64(), between_failures.as_secs_f64());
    if c >= 2.0 * m {
        return between_failures;
    }
    let share = c / (2.0 * m);
    let interval = (2.0 * c * m).sqrt() * (1.0 + share.sqrt() / 3.0 + share / 9.0) - c;
    Duration::try_from_secs_f64(interval).unwrap_or(between_failures)
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn time_counts_from_the_end_of_the_last_pause() {
        let (mut schedule, every) = (Schedule::default(), Every::Time(seconds(10)));
        assert_eq!(schedule.poll(every, Moment::ORIGIN + seconds(9), None), None);
        assert_eq!(schedule.poll(every, Moment::ORIGIN + seconds(10), None), Some(Reason::Time));
        schedule.restart(Moment::ORIGIN + seconds(25));
        assert_eq!(schedule.time_left(every, Moment::ORIGIN + seconds(26)), Some(seconds(9)));
        assert_eq!(schedule.poll(Every::Never, Moment::ORIGIN + seconds(99), None), None);
    }

    #[test]
    fn a_fifth_of_the_work_gives_four_checkpoints_and_none_again_after_a_restore() {
        let due_from = |start: u32| -> Vec<u32> {
            let mut schedule = Schedule::default();
            let every = Every::Work(Fraction::clamped(0.2));
            let done = |percent: u32| Fraction::new(f64::from(percent) / 100.0);
            (start..=100)
                .filter(|&p| schedule.poll(every, Moment::ORIGIN, done(p)).is_some())
                .collect()
        };
        assert_eq!(due_from(0), [20, 40, 60, 80]);
        assert_eq!(due_from(41), [60, 80]);
    }

    #[test]
    fn a_share_of_nothing_is_due_at_any_progress() {
        let (mut schedule, every) = (Schedule::default(), Every::Work(Fraction::default()));
        let due =
            [0.1, 0.1, 0.2].map(|done| schedule.poll(every, Moment::ORIGIN, Fraction::new(done)));
        assert_eq!(due, [None, None, Some(Reason::Work)]);
    }

    #[test]
    fn the_auto_interval_minimises_the_expected_run_time() {
        let (cost, failures) = (300.0, 86_400.0);
        // The time that a unit of work takes when failures are exponential.
        let stretch = |interval: f64| ((interval + cost) / failures).exp_m1() / interval;
        let mut schedule = Schedule::default();
        let every = Every::Auto(seconds(86_400));
        assert_eq!(schedule.interval(every), Some(FIRST_AUTO_INTERVAL));
        schedule.learn_cost(seconds(300));
        let interval = schedule.interval(every).unwrap().as_secs_f64();
        assert!(stretch(interval) < stretch(interval * 0.99).min(stretch(interval * 1.01)));
        assert_eq!(young_daly(seconds(50), seconds(10)), seconds(10));
    }
}
