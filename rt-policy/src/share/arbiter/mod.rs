//! The state machine. Each module beneath it is one part of a step, or one kind of request.

mod admit;
mod by_curves;
mod divide;
mod issue;
mod observe;
mod reserve;
mod rounds;

use std::time::Duration;

use rt_core::{Fraction, Moment};
use serde::{Deserialize, Serialize};

pub(super) use self::reserve::MAX_RESERVATIONS;
use self::rounds::Rounds;
use super::calendar::Calendar;
use super::job::{Job, State};
use super::needs::{Room, hundredths, mib};
use super::utility::{Tenant, degradation_index};
use super::{Action, Amounts, Budget, Needs, Notice, Observation, Order, Profile, Refusal};
use super::{Standing, words};
use crate::error::quoted;

/// The most jobs that run or wait.
pub(super) const MAX_JOBS: usize = 10_000;
/// The most ended jobs that are remembered.
const MAX_ENDED: usize = 1000;

/// The version of what is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub(super) struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        let refuse = || format!("it has format version {version}, and this qoe reads version 1");
        (version == 1).then_some(Self).ok_or_else(refuse)
    }
}

/// Decides which jobs run, and with how much CPU and memory.
///
/// Call [`Self::step`] after each [`Self::pause`]. If it gives any orders, store the arbiter and then carry
/// them out. What the other methods decide comes with the next step. Moments are wall time, from the
/// Unix epoch, if the state is to outlive a process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arbiter {
    version: Version,
    budget: Room,
    max_degradation: Fraction,
    window: Duration,
    /// In the order in which they were submitted.
    jobs: Vec<Job>,
    calendar: Calendar,
    rounds: Rounds,
    /// The time of the last step, and about how long there is between two.
    now: Option<Moment>,
    pace: Duration,
    /// When the queue is next gone through, unless something happens.
    next_pass: Moment,
    is_over_budget: bool,
    /// Whether the supervisor may not know the standing orders.
    is_adopted: bool,
    /// Whether this supervisor is stopping. The next one is not.
    #[serde(skip)]
    is_halted: bool,
    /// The names of the jobs that are to be cancelled.
    cancelled: Vec<String>,
}

impl Arbiter {
    /// An arbiter with no jobs. `machine` counts where `budget` is silent.
    pub fn new(budget: &Budget, machine: Amounts) -> Self {
        let mut arbiter = Self {
            version: Version,
            budget: Room::default(),
            max_degradation: budget.max_degradation,
            window: budget.window,
            jobs: Vec::new(),
            calendar: Calendar::default(),
            rounds: Rounds::default(),
            now: None,
            pace: Duration::ZERO,
            next_pass: Moment::ORIGIN,
            is_over_budget: false,
            is_adopted: false,
            is_halted: false,
            cancelled: Vec::new(),
        };
        arbiter.set_budget(budget, machine);
        arbiter
    }

    /// Changes the budget. Jobs that no longer fit are suspended or frozen.
    pub fn set_budget(&mut self, budget: &Budget, machine: Amounts) {
        let cpu = budget.cpu.unwrap_or(machine.cpu);
        self.budget = Amounts { cpu, memory: budget.memory.unwrap_or(machine.memory) }.into();
        self.max_degradation = budget.max_degradation;
        self.window = budget.window.clamp(Duration::from_millis(100), Duration::from_hours(24));
        self.pace = self.tick();
        self.review_queue();
    }

    /// The usual time between two steps.
    pub fn tick(&self) -> Duration {
        (self.window / 5).clamp(Duration::from_millis(100), Duration::from_secs(1))
    }

    /// Queues a job, with what earlier runs of its command have shown.
    ///
    /// # Errors
    /// If a job of that `name` has not ended, if the job could never fit, or if 10,000 run or wait.
    pub fn submit(
        &mut self,
        now: Moment,
        name: &str,
        needs: Needs,
        profile: Option<Profile>,
    ) -> Result<(), Refusal> {
        self.check(name, &needs)?;
        let namesake = self.jobs.iter().position(|job| job.name == name);
        if namesake.is_some_and(|index| !self.jobs[index].has_ended()) {
            let cause = format!("there is a job {} already", quoted(name));
            return Err(Refusal::new(cause, "choose another name, or stop that job first"));
        }
        let alive = || self.jobs.iter().filter(|job| !job.has_ended()).count();
        if self.jobs.len() >= MAX_JOBS && alive() >= MAX_JOBS {
            let cause = format!("{MAX_JOBS} jobs run or wait already");
            return Err(Refusal::new(cause, "wait until some have ended"));
        }
        if let Some(index) = namesake {
            self.jobs.remove(index);
        }
        let mut job = Job::new(now, name, needs);
        if let Some(profile) = profile {
            profile.teach(&mut job);
        }
        self.jobs.push(job);
        self.review_queue();
        Ok(())
    }

    fn check(&self, name: &str, needs: &Needs) -> Result<(), Refusal> {
        let (cpu, memory) = (hundredths(needs.cpu.min), mib(needs.memory.min));
        let (needed, there) = if cpu > self.budget.cpu {
            (words::cpu(cpu), words::cpu(self.budget.cpu))
        } else if memory > self.budget.memory {
            (words::memory(memory), words::memory(self.budget.memory))
        } else {
            return Ok(());
        };
        let cause = format!("{} needs at least {needed}, and the budget is {there}", quoted(name));
        Err(Refusal::new(cause, "lower its `min`, or raise the budget"))
    }

    fn find_alive(&self, name: &str) -> Result<usize, Refusal> {
        self.jobs.iter().position(|job| job.name == name && !job.has_ended()).ok_or_else(|| {
            let cause = format!("no job {} runs or waits", quoted(name));
            Refusal::new(cause, "`qoe status` lists the jobs")
        })
    }

    /// Stops a job for good, or takes it out of the queue.
    ///
    /// # Errors
    /// If no job of that `name` runs or waits.
    pub fn cancel(&mut self, name: &str) -> Result<(), Refusal> {
        self.find_alive(name)?;
        if !self.cancelled.iter().any(|known| known == name) {
            self.cancelled.push(name.to_owned());
        }
        Ok(())
    }

    /// Takes note of what a job has saved in the try whose end the next step will hear of.
    pub fn note_saved(&mut self, name: &str, saved: super::Saved) {
        if let Ok(index) = self.find_alive(name) {
            self.jobs[index].tries.saved = saved;
        }
    }

    /// Takes note that the job whose end the next step will hear of has shown no way to resume. To start it
    /// again would overwrite its results, so that is done only if its owner has allowed it.
    pub fn note_no_way_to_resume(&mut self, name: &str) {
        if let Ok(index) = self.find_alive(name) {
            self.jobs[index].attempt.would_start_over = true;
        }
    }

    /// Changes what a job asks for. If the jobs then do not fit, the cheapest make way.
    ///
    /// # Errors
    /// If no job of that `name` runs or waits, or if it could never fit.
    pub fn amend(&mut self, name: &str, change: impl FnOnce(&mut Needs)) -> Result<(), Refusal> {
        let index = self.find_alive(name)?;
        let mut needs = self.jobs[index].needs.clone();
        change(&mut needs);
        self.check(name, &needs)?;
        let job = &mut self.jobs[index];
        job.needs = needs;
        if job.is_active() {
            (job.attempt.slots.cpu.is_fresh, job.attempt.slots.heap.is_fresh) = (true, true);
        }
        self.review_queue();
        Ok(())
    }

    /// Tells the arbiter that it has a new supervisor. The next step repeats every standing order.
    pub fn adopt(&mut self) {
        (self.is_adopted, self.now) = (true, None);
        for job in self.jobs.iter_mut().filter(|job| job.has_process()) {
            job.learner.interrupt();
            job.attempt.gauge.restart();
        }
        self.review_queue();
    }

    /// Has every job stop, whether it can save itself or not, and starts no other. An arbiter that is
    /// read from what this one has stored resumes them.
    pub fn halt(&mut self) {
        self.is_halted = true;
    }

    /// Decides, from what has been seen of every job that has a process. One that is left out is
    /// [lost](super::Ending::Lost).
    pub fn step<'a>(
        &mut self,
        now: Moment,
        seen: impl IntoIterator<Item = (&'a str, Observation)>,
    ) -> Vec<Order> {
        self.keep_time(now);
        let mut orders = Vec::new();
        self.observe(now, seen.into_iter().collect(), &mut orders);
        self.carry_out_cancellations(now, &mut orders);
        if std::mem::take(&mut self.is_adopted) {
            self.repeat_orders(&mut orders);
        }
        if self.is_halted {
            for job in self.jobs.iter_mut().filter(|job| job.has_process() && !job.is_stopping()) {
                job.enter(State::Suspending, now);
                orders.push(job.order(Action::Stop, "stopping, with all other jobs".to_owned()));
            }
            return orders;
        }
        self.keep_reservations(now, &mut orders);
        self.shed(now, &mut orders);
        self.admit(now, &mut orders);
        self.mend(now);
        self.divide_by_curves(now);
        self.hold_round(now);
        self.issue(now, &mut orders);
        self.forget(now);
        orders
    }

    fn keep_time(&mut self, now: Moment) {
        let Some(last) = self.now.replace(now) else { return };
        if now < last {
            // The clock was set back, and nothing may wait for it to catch up.
            (self.rounds, self.next_pass) = (Rounds::default(), now);
            for job in &mut self.jobs {
                job.since = job.since.min(now);
                job.attempt.last_active = job.attempt.last_active.min(now);
                if let State::BackingOff { until } = &mut job.state {
                    *until = now + until.saturating_since(last);
                }
            }
        } else {
            self.pace = now.saturating_since(last).clamp(self.tick(), self.window.max(self.tick()));
        }
    }

    fn review_queue(&mut self) {
        self.next_pass = Moment::ORIGIN;
    }

    /// What the jobs may use until after the next step.
    fn room(&self, now: Moment) -> Room {
        self.calendar.left(self.budget, now, 2 * self.pace)
    }

    fn carry_out_cancellations(&mut self, now: Moment, orders: &mut Vec<Order>) {
        for name in std::mem::take(&mut self.cancelled) {
            let Ok(index) = self.find_alive(&name) else { continue };
            self.review_queue();
            let job = &mut self.jobs[index];
            if !job.has_process() {
                job.enter(State::Cancelled, now);
                orders.push(job.note(Notice::Cancelled, "cancelled while it waited".to_owned()));
            } else if job.state != State::Cancelling {
                job.enter(State::Cancelling, now);
                orders.push(job.order(Action::Stop, "stopping, as its owner asks".to_owned()));
            }
        }
    }

    fn repeat_orders(&mut self, orders: &mut Vec<Order>) {
        for job in &mut self.jobs {
            let action = match job.state {
                // The last supervisor may have died before it thawed the job.
                State::Running => Action::Thaw(job.allocation()),
                State::Frozen => Action::Freeze,
                State::Suspending | State::Cancelling => Action::Stop,
                _ => continue,
            };
            orders.push(job.order(action, job.reason.clone()));
        }
    }

    fn forget(&mut self, now: Moment) {
        let mut ended = Vec::new();
        for job in self.jobs.iter_mut().filter(|job| job.has_ended()) {
            if now.saturating_since(job.since) > Duration::from_mins(1) {
                (job.learner, job.forecast) = Default::default();
            }
            ended.push(job.since);
        }
        if ended.len() > MAX_ENDED {
            let mut excess = ended.len() - MAX_ENDED;
            let latest = *ended.select_nth_unstable(excess - 1).1;
            self.jobs.retain(|job| {
                let goes = excess > 0 && job.has_ended() && job.since <= latest && job.since < now;
                excess -= usize::from(goes);
                !goes
            });
        }
    }

    /// Whether no job runs or waits.
    pub fn is_done(&self) -> bool {
        self.jobs.iter().all(Job::has_ended)
    }

    /// The jobs in the order in which they were submitted, with the last 1,000 that have ended.
    pub fn jobs(&self) -> impl Iterator<Item = Standing> {
        self.jobs.iter().map(Standing::of)
    }

    /// One of [`Self::jobs`].
    pub fn job(&self, name: &str) -> Option<Standing> {
        self.jobs.iter().find(|job| job.name == name).map(Standing::of)
    }

    /// What has been learnt of a job, for its command's next run. Ask within a minute of its end.
    pub fn profile(&self, name: &str) -> Option<Profile> {
        self.jobs.iter().find(|job| job.name == name).map(Profile::of)
    }

    /// The aggregated degradation of the running jobs.
    pub fn degradation(&self) -> Fraction {
        let running = self.jobs.iter().filter(|job| job.state == State::Running);
        let tenants: Vec<Tenant> = running.map(|job| job.as_charged(self.budget.cpu)).collect();
        degradation_index(&tenants)
    }
}
