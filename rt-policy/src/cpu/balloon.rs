//! Finds the least CPU at which a job keeps its target: [`Balloon`].

use rt_core::Cores;

use super::gauge::Gauge;
use super::goal::{Goal, SLOWDOWN_SPENT, show};
use super::rates::{Mean, Rates};
use super::{BalloonDecision, BalloonMove, BalloonPolicy, CpuSample};

/// The shares of its CPU that one step takes from a job.
const SMALLEST_STEP: f64 = 0.1;
const LARGEST_STEP: f64 = 0.4;
/// A rate that moves by this factor, beyond its noise, is of a new phase.
const NEW_PHASE: f64 = 1.25;
/// The rest between two searches, in windows. It doubles while they find nothing new.
const SHORTEST_REST: usize = 60;
const LONGEST_REST: usize = 240;
/// Where noise makes measuring slow, a rest lasts at least so many measurements.
const REST_PER_MEASUREMENT: usize = 16;
/// So many standard errors are beyond doubt.
const SURE: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
enum State {
    /// With all the CPU. Afterwards the limit `then` is tried again.
    Measuring { then: Option<f64> },
    /// If the limit fails, it goes back to `from`, where the rate was `before`.
    Trying { from: Option<f64>, before: f64, again: bool },
    /// `rate` is the first that was measured at this limit.
    Resting { windows: usize, rate: Option<f64> },
}

/// Takes CPU from a job in small steps while its progress holds, and gives it back when it does not.
///
/// Each step is a trial, which lasts as long as the job's noise demands. After one that fails the
/// balloon rests, for longer each time, until the job's pace changes. Feed it about ten samples a
/// second, and put each decision's limit into force.
#[derive(Clone, Debug)]
pub struct Balloon {
    policy: BalloonPolicy,
    gauge: Gauge,
    rates: Rates,
    state: State,
    /// `None` while the job has all that it may.
    limit: Option<f64>,
    goal: Goal,
    /// The cores that the job used in the last window.
    used: f64,
    step: f64,
    rest: usize,
    is_missing: bool,
    /// Whether a first step that failed narrowly has had its second chance.
    has_doubted: bool,
}

impl Balloon {
    /// A balloon that has taken nothing yet.
    pub fn new(policy: &BalloonPolicy) -> Self {
        Self {
            policy: policy.clone(),
            gauge: Gauge::new(policy.window),
            rates: Rates::default(),
            state: State::Measuring { then: None },
            limit: None,
            goal: Goal::new(policy.target),
            used: 0.0,
            step: SMALLEST_STEP,
            rest: SHORTEST_REST,
            is_missing: false,
            has_doubted: false,
        }
    }

    /// The limit that should be in force: at most the policy's maximum, and `None` for no limit.
    pub fn limit(&self) -> Option<Cores> {
        self.limit.and_then(Cores::new).or(self.policy.max)
    }

    /// Takes the next sample. A job that has counted no work keeps all its CPU.
    pub fn decide(&mut self, sample: &CpuSample) -> Option<BalloonDecision> {
        let window = sample.work.is_finite().then(|| self.gauge.feed(sample)).flatten()?;
        if window.rate <= 0.0 {
            let then = self.limit?;
            return self.measure(
                sample,
                Some(then),
                BalloonMove::GiveBack,
                "progress has stopped".into(),
            );
        }
        self.rates.push(window.rate);
        self.used = window.used;
        let mean = self.rates.mean(self.needed());
        match self.state {
            State::Measuring { .. } if mean.windows < self.needed() => None,
            State::Measuring { then } => self.begin_search(sample, mean, then),
            State::Trying { from, before, again } => self.judge(sample, mean, from, before, again),
            State::Resting { windows, rate } => self.watch(sample, mean, windows, rate),
        }
    }

    fn begin_search(
        &mut self,
        sample: &CpuSample,
        mean: Mean,
        then: Option<f64>,
    ) -> Option<BalloonDecision> {
        (self.goal.best, self.step) = (mean, SMALLEST_STEP);
        match then.filter(|then| self.goal.is_relative() && *then < self.ceiling(sample)) {
            Some(then) => {
                self.state = State::Trying { from: None, before: mean.rate, again: true };
                let reason = format!("the rate is {} with all the CPU", show(mean.rate));
                self.change(sample, Some(then), BalloonMove::Take, reason)
            }
            None => self.take(sample, mean),
        }
    }

    /// Ends a trial as soon as its outcome is clear, or else when it has had its time.
    fn judge(
        &mut self,
        sample: &CpuSample,
        mean: Mean,
        from: Option<f64>,
        before: f64,
        again: bool,
    ) -> Option<BalloonDecision> {
        let shortfall = self.shortfall(sample, mean);
        if shortfall.abs() < SURE && mean.windows < self.needed() {
            return None;
        }
        // A new limit has to prove itself, and an old one to fail, so that noise does not flip them.
        if shortfall < if again { 1.0 } else { -0.5 } {
            // A job can be faster with less, when its threads were in each other's way.
            let surely = mean.rate / (1.0 + SURE * self.error(mean));
            self.goal.best.rate = self.goal.best.rate.max(surely);
            self.has_doubted = false;
            let was_cheap = mean.rate > before * (1.0 - self.step / 3.0);
            let has_room = mean.rate * (1.0 - 2.0 * self.step) > self.goal.floor(sample);
            if !again && (was_cheap || has_room) {
                self.step = (self.step * 2.0).min(LARGEST_STEP);
            }
            return self.take(sample, mean);
        }
        let reason = self.goal.compared(sample, mean);
        if again {
            self.rest = SHORTEST_REST;
            self.state = State::Measuring { then: None };
            return self.change(sample, None, BalloonMove::GiveBack, reason);
        }
        // A smaller step may do where a larger one did not.
        let base = from.unwrap_or(self.ceiling(sample));
        while self.step > SMALLEST_STEP {
            self.step /= 2.0;
            let next = self.below(sample, base);
            if Some(next) > self.limit && next < base {
                return self.change(sample, Some(next), BalloonMove::GiveBack, reason);
            }
        }
        // Trials may cost a fifth of what is tolerated, so a dear one earns a long rest.
        let cost = (1.0 - mean.rate / before) * (mean.windows + 1) as f64;
        self.begin_rest((cost / (self.goal.resolution() * (1.0 - SLOWDOWN_SPENT))) as usize);
        if from.is_none() && shortfall < SURE && !std::mem::replace(&mut self.has_doubted, true) {
            // Everything would be lost to a first step that only noise has failed.
            self.state = State::Measuring { then: None };
        }
        self.change(sample, from, BalloonMove::GiveBack, reason)
    }

    /// Begins a trial of the next step down, if there is one.
    fn take(&mut self, sample: &CpuSample, mean: Mean) -> Option<BalloonDecision> {
        let base = self.limit.unwrap_or(self.ceiling(sample));
        let next = self.below(sample, base.min(self.used));
        let reason = self.goal.compared(sample, mean);
        if next < base && (self.goal.is_relative() || mean.rate > self.goal.floor(sample)) {
            self.state = State::Trying { from: self.limit, before: mean.rate, again: false };
            return self.change(sample, Some(next), BalloonMove::Take, reason);
        }
        let has_arrived = matches!(self.state, State::Trying { again: false, .. }) && next >= base;
        self.begin_rest(0);
        has_arrived.then(|| self.decision(BalloonMove::Hold, format!("at the minimum, {reason}")))
    }

    fn watch(
        &mut self,
        sample: &CpuSample,
        mean: Mean,
        windows: usize,
        rate: Option<f64>,
    ) -> Option<BalloonDecision> {
        let is_whole = mean.windows >= self.needed();
        self.state = State::Resting {
            windows: windows.saturating_sub(1),
            rate: rate.or(is_whole.then_some(mean.rate)),
        };

        // One window alone may have met a hiccup, so it has to be further out.
        let short = [(self.rates.mean(1), 2.0 * SURE), (mean, SURE)]
            .into_iter()
            .find_map(|(mean, errors)| (self.shortfall(sample, mean) > errors).then_some(mean));
        match short {
            Some(short) if self.limit.is_some() => return self.relieve(sample, short),
            Some(short) if !self.goal.is_relative() => {
                let is_news = !std::mem::replace(&mut self.is_missing, true);
                let reason = format!("with all the CPU, {}", self.goal.compared(sample, short));
                return is_news.then(|| self.decision(BalloonMove::Miss, reason));
            }
            _ => {}
        }

        let factor = NEW_PHASE + SURE * self.error(mean);
        let old = rate.filter(|rate| (mean.rate / rate).max(rate / mean.rate) > factor);
        if old.is_some() {
            self.rest = SHORTEST_REST;
        } else if windows > 0 {
            return None;
        }
        if self.goal.is_relative() && self.limit.is_some() {
            let reason = old.map_or_else(
                || "the job may have come to need more".to_owned(),
                |old| format!("the rate has changed from {} to {}", show(old), show(mean.rate)),
            );
            return self.measure(sample, self.limit, BalloonMove::Measure, reason);
        }
        // Windows from before a change of phase must not count.
        self.rates.restart();
        self.state = State::Measuring { then: None };
        None
    }

    /// Gives CPU back to a job that has fallen short at a limit which used to do.
    fn relieve(&mut self, sample: &CpuSample, mean: Mean) -> Option<BalloonDecision> {
        let reason = self.goal.compared(sample, mean);
        self.rest = SHORTEST_REST;
        if self.goal.is_relative() {
            return self.measure(sample, self.limit, BalloonMove::GiveBack, reason);
        }
        let more = self.limit? * self.goal.floor(sample) / mean.rate * (1.0 + SMALLEST_STEP);
        let more = if sample.elastic && more > 1.0 { more.ceil() } else { more };
        self.begin_rest(0);
        self.change(
            sample,
            Some(more).filter(|more| *more < self.ceiling(sample)),
            BalloonMove::GiveBack,
            reason,
        )
    }

    fn measure(
        &mut self,
        sample: &CpuSample,
        then: Option<f64>,
        action: BalloonMove,
        reason: String,
    ) -> Option<BalloonDecision> {
        self.state = State::Measuring { then };
        self.change(sample, None, action, reason)
    }

    fn begin_rest(&mut self, at_least: usize) {
        self.state = State::Resting {
            windows: self.rest.max(REST_PER_MEASUREMENT * self.needed()).max(at_least),
            rate: None,
        };
        self.rest = (self.rest * 2).min(LONGEST_REST);
    }

    fn change(
        &mut self,
        sample: &CpuSample,
        limit: Option<f64>,
        action: BalloonMove,
        reason: String,
    ) -> Option<BalloonDecision> {
        self.limit = limit;
        self.is_missing &= limit.is_none();
        self.gauge.restart(sample.now);
        self.rates.restart();
        Some(self.decision(action, reason))
    }

    fn decision(&self, action: BalloonMove, reason: String) -> BalloonDecision {
        BalloonDecision { action, limit: self.limit(), reason }
    }

    /// The limit one step under `cores`, in whole percent.
    fn below(&self, sample: &CpuSample, cores: f64) -> f64 {
        let next = cores * (1.0 - self.step);
        let next = if sample.elastic && next > 1.0 {
            next.floor()
        } else {
            (next * 100.0).floor() / 100.0
        };
        next.max(self.policy.min.get())
    }

    fn ceiling(&self, sample: &CpuSample) -> f64 {
        self.policy.max.map_or(f64::INFINITY, Cores::get).min(sample.available.get())
    }

    fn needed(&self) -> usize {
        self.rates.needed(self.goal.resolution())
    }

    /// The relative standard error of comparing `mean` with the goal.
    fn error(&self, mean: Mean) -> f64 {
        self.rates.noise() * (1.0 / mean.windows as f64 + self.goal.variance()).sqrt()
    }

    /// How many standard errors `mean` is under the goal.
    fn shortfall(&self, sample: &CpuSample, mean: Mean) -> f64 {
        (self.goal.floor(sample) / mean.rate).ln() / self.error(mean)
    }
}
