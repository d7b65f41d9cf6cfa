//! Chooses a placement from how a program's tasks arrive and how long they take: [`Profiler`].

use std::fmt;
use std::time::Duration;

use rt_core::Moment;
use rt_policy::Placement;

/// A coefficient of variation above this is large. The paper names no boundary.
const LARGE: f64 = 0.5;

/// A mean and a variance by Welford's method.
#[derive(Clone, Copy, Debug, Default)]
struct Spread {
    count: u64,
    mean: f64,
    squares: f64,
}

impl Spread {
    fn add(&mut self, time: Duration) {
        let (value, before) = (time.as_secs_f64(), self.mean);
        self.count += 1;
        self.mean += (value - before) / self.count as f64;
        self.squares += (value - before) * (value - self.mean);
    }

    fn variation(self) -> f64 {
        if self.mean > 0.0 { (self.squares / self.count as f64).sqrt() / self.mean } else { 0.0 }
    }
}

/// Watches all or part of a run, in constant memory.
#[derive(Clone, Debug, Default)]
pub(super) struct Profiler {
    last: Option<Moment>,
    gaps: Spread,
    work: Spread,
}

impl Profiler {
    /// Notes that a task was created.
    pub(super) fn arrived(&mut self, now: Moment) {
        if let Some(last) = self.last.replace(now) {
            self.gaps.add(now.saturating_since(last));
        }
    }

    /// Notes that a task is over, and the time that it needed on one core.
    pub(super) fn finished(&mut self, work: Duration) {
        self.work.add(work);
    }

    /// What has been seen so far.
    pub(super) fn profile(&self) -> Profile {
        Profile {
            finished: self.work.count,
            mean_gap: Duration::from_secs_f64(self.gaps.mean),
            mean_work: Duration::from_secs_f64(self.work.mean),
            rate_variation: self.gaps.variation(),
            imbalance: self.work.variation(),
            is_heavy: self.work.mean > self.gaps.mean * self.gaps.count as f64,
        }
    }
}

/// What a [`Profiler`] has seen. It displays as the reason for its [`choice`](Self::choice).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Profile {
    /// How many tasks have finished.
    pub(super) finished: u64,
    /// The mean time between arrivals.
    pub(super) mean_gap: Duration,
    /// The mean work of a task.
    pub(super) mean_work: Duration,
    /// The coefficient of variation of the gaps.
    pub(super) rate_variation: f64,
    /// That of the work.
    pub(super) imbalance: f64,
    /// Whether the mean task takes longer than the time from the first arrival to the last.
    is_heavy: bool,
}

impl Profile {
    /// The policy that did best on such tasks in the paper's experiments.
    pub(super) fn choice(&self) -> Placement {
        match (self.imbalance > LARGE, self.rate_variation > LARGE) {
            (false, false) => Placement::RoundRobin,
            (false, true) if !self.is_heavy => Placement::ThreadLoad,
            (_, true) => Placement::CpuLoadPeriodic,
            (true, false) => Placement::CpuLoadOnDemand,
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { imbalance, rate_variation, .. } = *self;
        let class = |variation| if variation > LARGE { "large" } else { "small" };
        write!(
            f,
            "the imbalance is {} ({imbalance:.2}), the variation of the rate is {} \
             ({rate_variation:.2}), and the work is {}",
            class(imbalance),
            class(rate_variation),
            if self.is_heavy { "heavy" } else { "light" },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Twenty tasks, whose gaps and work alternate between two figures in seconds.
    fn profile(gaps: [u64; 2], work: [u64; 2]) -> Profile {
        let (mut profiler, mut now) = (Profiler::default(), Moment::ORIGIN);
        profiler.arrived(now);
        for task in 0..20 {
            now = now + Duration::from_secs(gaps[task % 2]);
            profiler.arrived(now);
            profiler.finished(Duration::from_secs(work[task % 2]));
        }
        profiler.profile()
    }

    #[test]
    fn each_class_gets_the_papers_winner() {
        for (gaps, work, winner) in [
            ([2, 3], [4, 5], Placement::RoundRobin),
            ([2, 3], [400, 500], Placement::RoundRobin),
            ([0, 0], [4, 5], Placement::RoundRobin),
            ([1, 9], [400, 500], Placement::CpuLoadPeriodic),
            ([1, 9], [4, 5], Placement::ThreadLoad),
            ([1, 9], [1, 9], Placement::CpuLoadPeriodic),
            ([2, 3], [1, 9], Placement::CpuLoadOnDemand),
        ] {
            assert_eq!(profile(gaps, work).choice(), winner, "{gaps:?} {work:?}");
        }
        assert_eq!(
            profile([2, 3], [1, 9]).to_string(),
            "the imbalance is large (0.80), the variation of the rate is small (0.20), and the \
             work is light"
        );
    }
}
