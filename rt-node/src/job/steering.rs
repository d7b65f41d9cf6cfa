//! Follows a policy for a job that cannot do so itself: [`Steering`].
//!
//! It is pure: counters and the time go in, and what to do comes out. The tracker, the rule engine
//! and the balloon are those of a linked program.

use std::time::Duration;

use rt_control::{Event, WorkUnit, screen::roughly};
use rt_core::{Cores, Moment};
use rt_policy::{Action, Balloon, BalloonTarget, CpuSample};
use rt_policy::{Decision, Policy, Reading, RuleEngine};
use rt_progress::{Report, Totals, Tracker};

use super::idle::{CPU_TIME, MEMORY};
use super::work_unit::UnitChooser;
use crate::measure::Counters;
use crate::pattern::Tally;

/// What the rules and the limit on CPU time ask for.
#[derive(Default)]
pub(crate) struct Orders {
    pub(crate) suspend: Option<Duration>,
    pub(crate) stop: bool,
}

#[derive(Default)]
pub(crate) struct Steering {
    pub(crate) policy: Policy,
    /// Whether someone acts on the event of the action `migrate`.
    pub(crate) can_migrate: bool,
    /// The total that the user or a recipe has given.
    pub(crate) total: Option<f64>,
    rules: RuleEngine,
    balloon: Option<Balloon>,
    chooser: UnitChooser,
    source: Option<WorkUnit>,
    tracker: Tracker,
    pub(crate) report: Report,
    /// The time since the start and the CPU time, at the last look.
    last: (Duration, Duration),
    is_out_of_time: bool,
}

impl Steering {
    pub(crate) fn new(policy: Policy, total: Option<f64>, can_migrate: bool) -> Self {
        let mut steering = Self { total, can_migrate, ..Self::default() };
        steering.configure(policy);
        steering
    }

    /// What is unchanged keeps what it has learnt.
    pub(crate) fn configure(&mut self, policy: Policy) {
        if policy.cpu.balloon != self.policy.cpu.balloon {
            self.balloon = policy.cpu.balloon.as_ref().map(Balloon::new);
        }
        self.rules.replace(&policy.rules);
        self.policy = policy;
    }

    /// Whether anything but a request could have it act on the job.
    pub(crate) fn may_act(&self) -> bool {
        !self.policy.rules.is_empty() || self.policy.terms(CPU_TIME).is_some()
    }

    pub(crate) fn lift_balloon(&mut self) {
        self.balloon = None;
    }

    pub(crate) fn quota(&self) -> Option<Cores> {
        self.balloon.as_ref().map_or(self.policy.cpu.most(), Balloon::limit)
    }

    /// Warnings of a balloon that has nothing to steer by.
    pub(crate) fn idle_settings(&self, has_pattern: bool) -> Option<String> {
        let target = self.policy.cpu.balloon.as_ref()?.target;
        let has_total = self.total.or(self.report.total).is_some();
        let why = match target {
            BalloonTarget::Deadline(_) if !has_total => {
                "takes no CPU until the total of the work is known; give `--total`"
            }
            BalloonTarget::Slowdown(_)
                if !has_pattern && self.source == Some(WorkUnit::CpuSeconds) =>
            {
                "can gain nothing while progress is counted in CPU time; give `--progress`"
            }
            _ => return None,
        };
        Some(format!("`resources.cpu.balloon` {why}"))
    }

    pub(crate) fn judge(&mut self, used: &Counters, log: &mut impl Extend<Event>) -> Orders {
        let now = used.time;
        self.chooser.observe(used);
        let (then, cpu_then) = std::mem::replace(&mut self.last, (now, used.cpu_time));
        let cpu = Cores::new((used.cpu_time - cpu_then).div_duration_f64(now - then));
        let limit = |path: &str| self.policy.terms(path).and_then(|terms| terms.limit);
        let read = |path: &str| match path {
            MEMORY => Some(Reading { used: used.memory?.get(), limit: limit(path) }),
            CPU_TIME => {
                Some(Reading { used: used.cpu_time.as_micros() as u64, limit: limit(path) })
            }
            _ => None,
        };
        let mut orders = Orders::default();
        for decision in self.rules.decide(Moment::ORIGIN + now, cpu, read) {
            let Decision { action, reason, repeated, .. } = decision;
            match action {
                Action::Log => {}
                Action::Migrate if self.can_migrate => {}
                Action::Stop => orders.stop = true,
                Action::Suspend(time) => orders.suspend = orders.suspend.max(Some(time)),
                _ => continue,
            }
            log.extend((!repeated).then(|| Event::Rule { action: action.to_string(), reason }));
        }
        if let Some(limit) = limit(CPU_TIME).map(Duration::from_micros)
            && used.cpu_time > limit
            && !std::mem::replace(&mut self.is_out_of_time, true)
        {
            let limit = if limit.as_secs() < 60 { format!("{limit:?}") } else { roughly(limit) };
            let reason = format!("cpu_time has reached its limit of {limit}");
            log.extend([Event::Rule { action: Action::Stop.to_string(), reason }]);
            orders.stop = true;
        }
        orders
    }

    /// Counts the work, from the `tally` of a pattern if there is one.
    pub(crate) fn track(
        &mut self,
        used: &Counters,
        tally: Option<Tally>,
        log: &mut impl Extend<Event>,
    ) {
        let source = if tally.is_some() { WorkUnit::Output } else { self.chooser.source() };
        if self.source.replace(source) != Some(source) {
            // Rates in the old unit mean nothing in the new one.
            self.tracker = Tracker::new();
            self.balloon =
                self.balloon.take().and(self.policy.cpu.balloon.as_ref().map(Balloon::new));
            log.extend([Event::ProgressSource { source }]);
        }
        let totals = match (tally, source) {
            (Some(tally), _) => Totals::of_work(tally.done(), tally.done_before(), tally.changes),
            (None, WorkUnit::IoBytes) => Totals::of_work(used.io.get() as f64, 0.0, used.io.get()),
            (None, _) => {
                Totals::of_work(used.cpu_time.as_secs_f64(), 0.0, used.cpu_time.as_millis() as u64)
            }
        };
        if totals.work() < self.report.done {
            // What was counted has turned out to be an inner loop.
            self.tracker = Tracker::new();
        }
        if let Some(total) = self.total.or(tally.and_then(|tally| tally.total())) {
            self.tracker.set_total(total);
        }
        self.tracker.set_window(self.policy.progress.window);
        self.tracker.set_stall_after(self.policy.progress.stall_after.unwrap_or(Duration::MAX));
        self.report = self.tracker.sample(used.time, &totals);
        log.extend(self.report.events.iter().map(Event::of_progress));
    }

    /// Once CPU time stands for the work, it does so for good.
    pub(crate) fn may_count_io(&self) -> bool {
        self.source != Some(WorkUnit::CpuSeconds)
    }

    pub(crate) fn has_balloon(&self) -> bool {
        self.balloon.is_some()
    }

    /// Lets the balloon decide on the [quota](Self::quota).
    pub(crate) fn inflate(&mut self, available: Cores, log: &mut impl Extend<Event>) {
        let sample = CpuSample {
            now: Moment::ORIGIN + self.last.0,
            work: self.report.done,
            cpu_time: self.last.1,
            available,
            total: self.report.total,
            elastic: false,
        };
        let Some(decision) = self.balloon.as_mut().and_then(|it| it.decide(&sample)) else {
            return;
        };
        log.extend(decision.warning().map(Event::warning));
        log.extend([Event::of_balloon(&decision, 0)]);
    }
}
