//! Puts a placement into effect among live workers: [`Steering`]. Pure.
//!
//! It decides when workers are asked, which of their statuses the placer gets to see, and for `auto`
//! what the profiler's choice is.

use std::collections::BTreeMap;
use std::time::Duration;

use rt_core::Moment;
use rt_policy::{Placement, TasksPolicy};

use super::placer::{LOAD_REFRESH, Placer, best_period};
use super::profile::Profiler;
use crate::tasks::wire::Status;

/// The launches that the profiler sees before it first chooses. It looks again at each doubling.
const FIRST_REVIEW: u64 = 16;

/// A launch waits no longer for a worker that does not answer.
const PATIENCE: Duration = Duration::from_secs(1);

/// The kernel's counters show little in a shorter time.
const SHORTEST_PERIOD: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq, Eq)]
pub(in crate::tasks) enum Choice {
    Worker(usize),
    /// Ask all that were offered for their status, and come back.
    Ask,
    Wait,
}

#[derive(Debug)]
pub(in crate::tasks) struct Steering {
    placer: Placer,
    profiler: Profiler,
    /// What the placement was last set from.
    setting: Option<(Option<Placement>, Option<Duration>)>,
    next_review: u64,
    period: Duration,
    /// When the workers were asked for the next launch.
    poll: Option<Moment>,
    /// When each was asked that has not answered.
    asked: BTreeMap<usize, Moment>,
    /// When the placer last had a report of each.
    reported: BTreeMap<usize, Moment>,
    /// The least time that an answer has taken, and the part of it that went on measuring.
    answer: Option<(Duration, Duration)>,
}

impl Default for Steering {
    fn default() -> Self {
        Self {
            placer: Placer::new(Placement::ThreadLoad, 0),
            profiler: Profiler::default(),
            setting: None,
            next_review: FIRST_REVIEW,
            period: SHORTEST_PERIOD,
            poll: None,
            asked: BTreeMap::new(),
            reported: BTreeMap::new(),
            answer: None,
        }
    }
}

impl Steering {
    /// Enters a worker, which the caller asks for its status at once.
    pub(in crate::tasks) fn add_worker(&mut self, now: Moment, worker: usize, threads: usize) {
        self.placer.add_worker(worker, threads);
        self.reported.remove(&worker);
        self.asked.insert(worker, now);
    }

    /// Follows the policy and the profile. Gives the placement and its reason when that is news.
    pub(in crate::tasks) fn review(
        &mut self,
        policy: &TasksPolicy,
        threads: usize,
    ) -> Option<String> {
        let (profile, setting) = (self.profiler.profile(), Some((policy.placement, policy.period)));
        let is_edited = std::mem::replace(&mut self.setting, setting) != setting;
        if !is_edited && profile.finished < self.next_review {
            return None;
        }
        self.next_review = FIRST_REVIEW.max(2 * profile.finished);
        let (answer, measuring) = self.answer.unwrap_or_default();
        let best = best_period(profile.mean_gap, measuring, answer.saturating_sub(measuring));
        self.period = policy.period.unwrap_or(best.max(SHORTEST_PERIOD));

        let (placement, reason) = match policy.placement {
            Some(placement) => (placement, "the policy says so".to_owned()),
            None if profile.finished < FIRST_REVIEW => {
                (Placement::ThreadLoad, "the profiler has seen too few tasks yet".to_owned())
            }
            // The paper's master launched a few long tasks, and could afford to wait before each.
            None if profile.choice() == Placement::CpuLoadOnDemand
                && profile.mean_work < answer * 2 * threads as u32 =>
            {
                (
                    Placement::ThreadLoad,
                    format!("{profile}, but asking before each launch would leave CPUs idle"),
                )
            }
            None => (profile.choice(), profile.to_string()),
        };
        let has_changed = std::mem::replace(&mut self.placer.placement, placement) != placement;
        (has_changed || is_edited).then(|| format!("{placement}, as {reason}"))
    }

    /// How often the placement wants to hear from each worker.
    pub(in crate::tasks) fn period(&self) -> Option<Duration> {
        match self.placer.placement {
            Placement::CpuLoadPeriodic => Some(self.period),
            Placement::LoadAvg | Placement::AccelLoadAvg => Some(LOAD_REFRESH),
            Placement::RoundRobin
            | Placement::ThreadLoad
            | Placement::CpuLoadOnDemand
            | Placement::Hybrid => None,
        }
    }

    pub(in crate::tasks) fn hear(
        &mut self,
        now: Moment,
        worker: usize,
        status: &Status,
        is_asked: bool,
    ) {
        if is_asked && let Some(asked) = self.asked.remove(&worker) {
            let answer = (now.saturating_since(asked), status.measuring);
            self.answer = Some(self.answer.map_or(answer, |least| least.min(answer)));
        }
        // Statuses are also signs of life, and so may come more often than the placement's reports.
        let since = self.reported.get(&worker).map(|&last| now.saturating_since(last));
        let is_due =
            since.zip(self.period()).is_none_or(|(since, period)| since >= period.mul_f64(0.98));
        if let Some(load) = status.load.filter(|_| is_due) {
            self.placer.report(worker, load);
            self.reported.insert(worker, now);
        }
    }

    /// Chooses among the workers that have room.
    pub(in crate::tasks) fn choose(&mut self, now: Moment, among: &[usize]) -> Choice {
        // With one candidate, no answer could matter.
        if self.placer.placement == Placement::CpuLoadOnDemand && among.len() > 1 {
            let Some(since) = self.poll else {
                self.poll = Some(now);
                self.asked.extend(among.iter().map(|&worker| (worker, now)));
                return Choice::Ask;
            };
            let is_awaited = among.iter().any(|worker| self.asked.contains_key(worker));
            if is_awaited && now.saturating_since(since) < PATIENCE {
                return Choice::Wait;
            }
        }
        self.poll = None;
        self.placer.place(among).map_or(Choice::Wait, Choice::Worker)
    }

    /// Notes a launch, here or on a worker. To the profiler a batch is one task, and this its arrival.
    pub(in crate::tasks) fn launched(&mut self, now: Moment) {
        self.profiler.arrived(now);
    }

    /// Notes that a batch has come back, with its `work` if any of it was done.
    pub(in crate::tasks) fn returned(&mut self, worker: Option<usize>, work: Option<Duration>) {
        if let Some(worker) = worker {
            self.placer.ended(worker);
        }
        if let Some(work) = work {
            self.profiler.finished(work);
        }
    }
}

#[cfg(test)]
mod tests {
    use rt_core::Fraction;
    use rt_policy::Policy;

    use super::*;
    use crate::tasks::wire::Load;

    const BOTH: [usize; 2] = [1, 2];

    fn at(milliseconds: u64) -> Moment {
        Moment::ORIGIN + Duration::from_millis(milliseconds)
    }

    fn policy(keys: &str) -> TasksPolicy {
        Policy::parse("test", &format!("tasks: {{ {keys} }}")).unwrap().tasks.unwrap()
    }

    fn hear(steering: &mut Steering, now: Moment, loads: [f64; 2], is_asked: bool) {
        for (worker, cpu) in BOTH.into_iter().zip(loads) {
            let load = Some(Load { cpu: Fraction::clamped(cpu), ..Load::default() });
            steering.hear(now, worker, &Status { load, ..Status::default() }, is_asked);
        }
    }

    /// Two workers that answer in 10 ms, of which the first is the busier.
    fn steering(keys: &str) -> Steering {
        let mut steering = Steering::default();
        steering.review(&policy(keys), 16);
        BOTH.into_iter().for_each(|worker| steering.add_worker(at(0), worker, 8));
        hear(&mut steering, at(10), [0.8, 0.1], true);
        steering
    }

    #[test]
    fn on_demand_each_launch_waits_for_answers_but_not_for_ever() {
        let mut steering = steering("placement: cpu_load_on_demand");
        assert_eq!(
            [20, 21].map(|now| steering.choose(at(now), &BOTH)),
            [Choice::Ask, Choice::Wait]
        );
        hear(&mut steering, at(30), [0.0, 0.5], true);
        let choices = [30, 30, 1029, 1030].map(|now| steering.choose(at(now), &BOTH));
        assert_eq!(choices, [Choice::Worker(1), Choice::Ask, Choice::Wait, Choice::Worker(1)]);
        assert_eq!(steering.choose(at(1030), &[2]), Choice::Worker(2));
    }

    #[test]
    fn the_others_see_a_change_of_load_only_at_their_period() {
        for (keys, period) in [
            ("placement: cpu_load_periodic, period: 2s", 2000),
            ("placement: load_avg", 5000),
            ("placement: accel_load_avg", 5000),
        ] {
            let mut steering = steering(keys);
            for (now, worker) in [(period - 240, 2), (period + 10, 1)] {
                hear(&mut steering, at(now), [0.0, 0.9], false);
                assert_eq!(steering.choose(at(now), &BOTH), Choice::Worker(worker), "{keys}");
            }
        }
    }

    #[test]
    fn auto_takes_the_profilers_choice_unless_asking_costs_too_much() {
        let review = |work: [u64; 2]| {
            let mut steering = steering("");
            for launch in 0..FIRST_REVIEW {
                assert_eq!(steering.review(&policy(""), 16), None);
                steering.launched(at(100 * launch));
                steering.returned(None, Some(Duration::from_millis(work[launch as usize % 2])));
            }
            (steering.review(&policy(""), 16), steering.choose(at(2000), &BOTH))
        };
        let (reason, choice) = review([100, 9000]);
        assert!(
            choice == Choice::Ask
                && reason.unwrap().starts_with("cpu_load_on_demand, as the imbalance is large")
        );
        assert!(review([900, 1000]).0.unwrap().starts_with("round_robin, as"));
        assert_eq!(review([1, 90]), (None, Choice::Worker(1)));
    }
}
