//! One try, from its start until its processes have ended: [`RunningTry`].

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rt_control::{Controlled, Event, Interest, Mailbox, Migration, Request, Time, screen::roughly};

use super::Attendant;
use super::conclusion::TryLog;
use super::decision::{Cause, TryState};
use super::margin::Cost;
use super::slurm_watch::SlurmWatch;
use crate::job::{Parent, supervise};
use crate::slurm::record::{Phase, Placement};
use crate::slurm::tools::Invocation;
use crate::{Job, Relay, TICK, Update};

/// How often the mailbox is emptied, and a linked program asked how it is doing.
const ROUND: Duration = Duration::from_secs(2);

/// The controller gets this long to say that a time limit has been raised.
const LAST_WORD: Duration = Duration::from_secs(2);

/// A stop that takes less fits between SIGTERM and SIGKILL on any cluster, so it needs no grace.
const QUICK: Duration = Duration::from_secs(5);

/// Slurm gives a job with no time limit a year.
const UNLIMITED: Duration = Duration::from_hours(360 * 24);

pub(super) struct RunningTry<'a> {
    pub(super) attendant: &'a Attendant,
    pub(super) log: TryLog,
    pub(super) job: Job,
    pub(super) slurm: SlurmWatch,
    pub(super) mailbox: Mailbox,
    pub(super) start: Instant,
    next_round: Instant,
    cost: Cost,
    /// Since when the time limit has been near.
    near: Option<Instant>,
    /// When the first signal came that asks us to end.
    pub(super) signalled: Option<Instant>,
    pub(super) cause: Option<Cause>,
    /// When the job was told to stop, and the command that tells its steps.
    pub(super) stopped: Option<Instant>,
    pub(super) steps: Option<Invocation>,
    pub(super) destination: Option<Placement>,
    has_requeued: bool,
    has_missed_the_controller: bool,
}

impl<'a> RunningTry<'a> {
    pub(super) fn new(
        attendant: &'a Attendant,
        log: TryLog,
        job: Job,
        slurm: SlurmWatch,
        mailbox: Mailbox,
    ) -> Self {
        let cost = Cost::after_a_stop_of(log.record.stop_s.unwrap_or(0.0));
        let (start, next_round) = (Instant::now(), Instant::now());
        Self {
            attendant,
            log,
            job,
            slurm,
            mailbox,
            start,
            next_round,
            cost,
            near: None,
            signalled: None,
            cause: None,
            stopped: None,
            steps: None,
            destination: None,
            has_requeued: false,
            has_missed_the_controller: false,
        }
    }

    /// Gives the exit status for the batch script.
    pub(super) fn run(mut self, relay: &mut Relay) -> u8 {
        relay.watch_the_group();
        self.note_end();
        match supervise(&mut self, relay) {
            ControlFlow::Continue(()) => self.conclude(relay),
            ControlFlow::Break(()) => self.log.give_way(),
        }
    }

    /// The job has been passed the signal at once. What it means is known once the controller has answered.
    pub(super) fn hear_signals(&mut self) {
        if self.job.is_interrupted() && self.signalled.is_none() {
            self.signalled = Some(Instant::now());
            self.stopped.get_or_insert_with(Instant::now);
            self.slurm.ask();
        }
    }

    pub(super) fn hear_slurm(&mut self) {
        let try_state = match self.slurm.tick() {
            None => return,
            Some(Ok(try_state)) => try_state,
            Some(Err(cause)) => {
                if !std::mem::replace(&mut self.has_missed_the_controller, true) {
                    let so = match self.slurm.lacks_commands {
                        true => "so the job cannot be requeued; put Slurm's commands on its PATH",
                        false => "it is asked again from time to time",
                    };
                    self.log.warn(format_args!("{cause}; {so}"));
                }
                return;
            }
        };
        self.note_end();
        let is_explained = self.signalled.is_some_and(|it| self.slurm.since(it).is_some());
        match try_state.cause() {
            Some(cause) => self.stop(cause),
            // As from `scancel --signal=TERM --batch`.
            None if is_explained => self.stop(Cause::Unwanted("a signal asked for it".to_owned())),
            None if self.cause.is_none() && self.slurm.take_lost_sentinel() => self.log.warn(
                "the step that listens for preemption has ended, so the job may save only after its grace",
            ),
            None => {}
        }
        // SIGKILL is on its way, and may come before the save is over.
        if matches!(try_state, TryState::TimedOut | TryState::Evicted)
            && !self.log.record.is_unwanted
            && self.may_go_on()
            && !std::mem::replace(&mut self.has_requeued, true)
            && let Err(cause) = self.log.requeue(try_state)
        {
            self.log.warn(cause);
        }
    }

    /// Whether there may be another try, if this one is cut short.
    pub(super) fn may_go_on(&self) -> bool {
        self.job.may_resume() || self.attendant.may_start_over || self.log.record.has_saved
    }

    /// Records the time limit, if that has moved.
    fn note_end(&mut self) {
        let left = self.slurm.end.map(|(end, _)| end.saturating_duration_since(Instant::now()));
        let ends = left
            .filter(|left| *left < UNLIMITED)
            .map(|left| Time::at(Time::now().seconds() + left.as_secs_f64()));
        let seconds = |time: Option<Time>| time.map_or(0.0, Time::seconds);
        if (seconds(ends) - seconds(self.log.record.ends)).abs() > 30.0 {
            self.log.record.ends = ends;
            self.log.store();
        }
    }

    /// The next try needs them, to tell whether this one has gained if it is lost.
    fn record_other_dirs(&mut self) {
        let dirs = self.job.linked().other_dirs().iter().filter(|dir| dir.to_str().is_some());
        if !dirs.clone().eq(&self.log.record.other_dirs) {
            self.log.record.other_dirs = dirs.cloned().collect();
            self.log.store();
        }
    }

    fn measure(&mut self) {
        let by_recipe = self.job.saving().awaited().is_some();
        let status = match self.job.linked().ask(&Request::Status) {
            Some(Ok(status)) => status,
            _ if by_recipe => self.job.status(),
            _ => return,
        };
        if let Some(time) = self.job.stop_time().or(self.job.saving().grace()) {
            self.cost.expect(time);
        }
        self.cost.observe(self.start.elapsed(), &status, status.identity.ranks.unwrap_or(1));
        // Not every recipe has the program outlast the SIGTERM at the end of a grace.
        if (by_recipe || self.attendant.margin.unwrap_or(self.cost.need()) > QUICK)
            && self.stopped.is_none()
            && !self.job.hears_for_us()
            && let Err(cause) = self.slurm.post_sentinel()
        {
            self.log
                .warn(format_args!("the job may save only after a preemption's grace: {cause}"));
        }
    }

    fn mind_time_limit(&mut self) {
        let Some((end, limit)) = self.slurm.end.filter(|_| self.stopped.is_none()) else {
            return;
        };
        let margin = self.attendant.margin.unwrap_or(self.cost.margin(limit));
        let left = end.saturating_duration_since(Instant::now());
        // A margin that is longer than the limit still lets the program start.
        if left > margin || self.start.elapsed() < ROUND {
            // An answer is right to a second, which must not bring on another question.
            self.near.take_if(|_| left > margin + ROUND);
            return;
        }
        let since = *self.near.get_or_insert_with(Instant::now);
        if self.slurm.since(since).is_some() || since.elapsed() > LAST_WORD {
            if self.cost.need() > margin && self.attendant.margin.is_none() {
                let (need, left) = (roughly(self.cost.need()), roughly(left));
                let warning =
                    format!("a stop may take {need}, and {left} is left; ask for more time");
                self.log.warn(warning);
            }
            self.stop(Cause::TimeLimit);
        } else if !self.slurm.is_asking() {
            self.slurm.ask();
        }
    }

    /// Has the job save and end. The first cause stands, unless the user stops the job after it.
    pub(super) fn stop(&mut self, cause: Cause) {
        let is_unwanted = matches!(cause, Cause::Unwanted(_));
        if self.cause.is_some() && (!is_unwanted || self.log.record.is_unwanted) {
            return;
        }
        let why = cause.why().to_owned();
        if self.stopped.is_none() && !self.job.has_ended() {
            self.job.stop_because(&why, cause == Cause::TimeLimit || cause == Cause::Preempted);
        }
        self.job.explain_stop(&why);
        self.stopped.get_or_insert_with(Instant::now);
        self.signal_steps();
        let record = &mut self.log.record;
        record.phase = Phase::Stopping;
        record.message = Some(format!("stopped because {why}"));
        record.is_unwanted = is_unwanted;
        record.is_excused = cause.excuses();
        self.log.store();
        self.cause = Some(cause);
    }

    /// Has Slurm pass on the signal that the job's other processes have been sent.
    fn signal_steps(&mut self) {
        let Some(signal) = self.job.signal_for_steps().filter(|_| self.steps.is_none()) else {
            return;
        };
        // Once a job is being ended, Slurm has sent its steps SIGTERM itself.
        let runs = [TryState::Running, TryState::InGrace];
        let is_ours = !matches!(self.slurm.last, Some((_, Ok(it))) if !runs.contains(&it));
        let (job, by_recipe) = (&self.log.record.job, self.job.saving().awaited().is_some());
        let name = if by_recipe { &signal.as_str()["SIG".len()..] } else { "TERM" };
        if name == "KILL" {
            // With this signal, `scancel` would end the whole job. Slurm ends a step whose `srun` is gone.
            self.job.kill();
        } else if is_ours || name != "TERM" {
            self.steps = Some(Invocation::start("scancel", &[&format!("--signal={name}"), job]));
        }
    }
}

impl Parent for RunningTry<'_> {
    fn job(&mut self) -> &mut Job {
        &mut self.job
    }

    fn show(&mut self, update: Update) {
        self.hear_signals();
        self.log.show(&update);
        for event in &update.events {
            if let Event::Rule { action, reason } = event
                && action == Migration::NAME
            {
                _ = self.migrate(None, Some(reason));
            }
        }
    }

    fn awaits_leftovers(&self) -> bool {
        let patience = self.attendant.margin.unwrap_or(self.cost.need()).max(self.job.grace());
        self.stopped.is_some_and(|since| since.elapsed() < patience)
    }

    /// It breaks off if this try was presumed dead, and another has begun.
    fn act(&mut self) -> ControlFlow<()> {
        self.hear_slurm();
        if Instant::now() >= self.next_round {
            self.next_round = Instant::now() + ROUND;
            if !self.mailbox.path().exists() && self.log.is_superseded() {
                self.job.kill();
                return ControlFlow::Break(());
            }
            self.serve();
            self.record_other_dirs();
            self.measure();
        }
        if self.cause.is_some() {
            self.signal_steps();
        }
        self.mind_time_limit();
        ControlFlow::Continue(())
    }

    fn sleep(&self) -> (Vec<Interest<'_>>, Duration) {
        let patience =
            if self.slurm.is_asking() { TICK } else { self.job.patience().min(TICK * 5) };
        (self.job.interests().chain([Interest::Read(self.slurm.as_fd())]).collect(), patience)
    }
}
