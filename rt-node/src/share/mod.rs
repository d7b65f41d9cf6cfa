//! Runs several jobs in one budget, as [`rt_policy::share::Arbiter`] decides: [`Supervisor`].
//!
//! Each attempt of a job runs under a [keeper](keep), which outlives the supervisor. An attempt is
//! stored before its keeper starts, and a keeper records it before the job starts. So whenever a
//! supervisor is killed, the next can tell of each job whether it has not begun, runs, or has ended.

mod folder;
mod intake;
mod journal;
mod keeper;
mod keepers;
mod link;
mod live_attempt;
mod open;
mod orders;
mod record;
mod requests;
mod rows;
mod state;
mod store;
mod tree;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rt_control::{EXIT_SAVED, Ended, Event, Outcome, Server, Status, wait};
use rt_policy::share::{JobSpec, JobState};

use self::journal::Journal;
pub use self::keeper::keep;
use self::keepers::Keepers;
use self::link::Instruction;
use self::live_attempt::{Contact, LiveAttempt};
pub use self::open::Options;
pub use self::requests::ShareRequest;
use self::rows::Rows;
use self::state::State;
use self::store::Store;
use crate::Relay;
use crate::jobs_file::now;

/// The least time between two steps, however many jobs end or requests come.
const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// Most keepers have answered by then. To wake for each would cost more than all else.
const FIRST_WAIT: Duration = Duration::from_millis(15);
/// An answer that comes later counts in the next step.
const LONGEST_WAIT: Duration = Duration::from_millis(200);

/// The one process that divides a budget among the jobs of a folder.
pub struct Supervisor {
    state: State,
    store: Store,
    /// The jobs of the jobs file. The description of an added one is only on disk.
    specs: HashMap<String, JobSpec>,
    /// One for each attempt in the state.
    attempts: BTreeMap<String, LiveAttempt>,
    keepers: Keepers,
    rows: Rows,
    journal: Journal,
    /// It is taken out while it serves.
    server: Option<Server>,
    relay: Relay,
    start: Instant,
    /// Whether the next step should not wait for its tick.
    is_urgent: bool,
    has_rebooted: bool,
    stays: bool,
    halted_by: Option<String>,
}

impl Supervisor {
    /// Supervises until no job runs or waits, or until it is stopped, and gives `tell` each line for
    /// the user. The last status has the exit status: 0, 1 if a job was given up, or 75 if work is left.
    ///
    /// SIGINT and SIGTERM stop all jobs. A second SIGINT, or SIGQUIT, leaves them to their keepers.
    pub fn run(mut self, mut tell: impl FnMut(&str)) -> Status {
        let (exit_status, message) = loop {
            let began = Instant::now();
            self.step();
            self.journal.lines.drain(..).for_each(|line| tell(&line));
            if self.state.arbiter.is_done() && (!self.stays || self.halted_by.is_some()) {
                self.state.is_concluded = true;
                // Those of earlier supervisors have not been tried again.
                let ends =
                    self.state.jobs.values().filter(|job| job.end == Some(JobState::GivenUp));
                break match self.state.given_up.max(ends.count() as u64) {
                    0 => (0, None),
                    failed => (1, Some(format!("jobs given up: {failed}"))),
                };
            }
            if let Some(why) = self.halted_by.as_ref().filter(|_| self.attempts.is_empty()) {
                break (
                    EXIT_SAVED,
                    Some(format!("stopped because {why}; the same command goes on")),
                );
            }
            if !self.rest(began, &mut tell) {
                let message = "left the jobs running; the same command takes them over";
                break (EXIT_SAVED, Some(message.to_owned()));
            }
        };
        if let Err(error) = self.store.write(&self.state, &mut self.journal) {
            self.journal.warn(error);
        }
        let status = self.status();
        self.journal.sample(self.start.elapsed(), &status);
        self.journal.record(Event::Ended(Ended::new(exit_status, message.clone())));
        self.journal.lines.drain(..).for_each(|line| tell(&line));
        if !self.attempts.is_empty() {
            // To drop the cgroups would lift the limits of the jobs that go on.
            std::mem::forget((self.attempts, self.keepers));
        }
        let state = Outcome::of_status(exit_status).state();
        Status { state, exit_status: Some(exit_status), message, ..status }
    }

    /// Observes, decides, stores and acts.
    fn step(&mut self) {
        self.is_urgent = false;
        self.gather();
        for (name, live) in &self.attempts {
            if let Some(outcome) = &live.outcome {
                self.state.arbiter.note_saved(name, outcome.saved);
            }
            let is_said_to_link = self.specs.get(name).is_some_and(|spec| spec.needs.is_linked);
            if live.would_start_over && !is_said_to_link {
                self.state.arbiter.note_no_way_to_resume(name);
            }
        }
        let seen = self.attempts.iter_mut().map(|(name, live)| (name.as_str(), live.observation()));
        let orders = self.state.arbiter.step(now(), seen);
        self.retire();
        for order in orders {
            if let Some(name) = order.job.as_ref().filter(|_| !order.is_probe) {
                self.rows.note_order(name);
            }
            self.obey(order);
        }
        // Only now, so that the jobs which the reboot has ended do not count as crashed.
        if std::mem::take(&mut self.has_rebooted)
            && self.state.arbiter.reservations().any(|it| it.name == "drain" && it.until.is_none())
        {
            _ = self.state.arbiter.release("drain");
            self.journal.decide(None, "the drain has ended with the reboot", true);
            self.store.is_dirty = true;
        }
        self.store.write_if_due(&self.state, &mut self.journal);
        self.rows.forget_departed(&self.state);
        if !self.store.is_dirty {
            self.start_pending();
        }
        if self.journal.wants_sample(self.start.elapsed()) {
            let running = self.attempts.keys().filter_map(|name| self.state.arbiter.job(name));
            let status = self.status_with(running.map(|job| self.row(job)).collect());
            self.journal.sample(self.start.elapsed(), &status);
        }
    }

    /// Asks all keepers at once, so that one that hangs delays no other.
    fn gather(&mut self) {
        self.investigate();
        for (name, live) in &mut self.attempts {
            if let Some(attempt) = &self.state.jobs[name].attempt {
                live.send(&Instruction {
                    desired: attempt.desired.clone(),
                    look: true,
                    ..Instruction::default()
                });
            }
        }
        let deadline = Instant::now() + LONGEST_WAIT.min(self.state.arbiter.tick() / 2);
        let mut pause = FIRST_WAIT;
        while self.attempts.values().any(LiveAttempt::is_awaited) && !pause.is_zero() {
            std::thread::sleep(pause);
            self.attempts.values_mut().filter(|it| it.is_awaited()).for_each(LiveAttempt::listen);
            pause = (pause * 2).min(deadline.saturating_duration_since(Instant::now()));
        }
        self.investigate();
    }

    fn investigate(&mut self) {
        for (name, live) in &mut self.attempts {
            if let Some(attempt) = &self.state.jobs[name].attempt
                && live.investigate(&self.store.folder, name, attempt)
            {
                self.journal
                    .warn(format!("{name} has lost its keeper, and runs on under its last limits"));
            }
        }
    }

    /// Lets go of the attempts whose end the arbiter has been told of.
    fn retire(&mut self) {
        let is_over = |_: &String, live: &mut LiveAttempt| matches!(live.contact, Contact::Over(_));
        for (name, mut live) in self.attempts.extract_if(.., is_over) {
            if let Some(job) = self.state.jobs.get_mut(&name) {
                job.attempt = None;
            }
            self.journal.forget(&name);
            // Its last save came after its last reading.
            if live.status.checkpoints.can_save
                && let Ok(logged) = rt_control::read_status(&self.store.folder.job(&name))
            {
                live.status.checkpoints.newest = logged.checkpoints.newest;
            }
            if let Some(shortfall) = live.outcome.as_ref().and_then(|outcome| outcome.shortfall) {
                self.journal.warn(format!("{name} has {shortfall}"));
            }
            self.rows.note_end(name, live.status, live.outcome);
            self.store.is_dirty = true;
        }
    }

    /// Answers requests and signals until the next step is due. Says whether to go on.
    fn rest(&mut self, began: Instant, tell: &mut impl FnMut(&str)) -> bool {
        loop {
            let pause = if self.is_urgent { LEAST_PAUSE } else { self.state.arbiter.pause() };
            let left = pause.saturating_sub(began.elapsed());
            let requests = self.server.iter().flat_map(Server::interests);
            if wait(requests.chain([self.relay.interest()]), left) {
                return true;
            }
            for signal in self.relay.signals() {
                match signal {
                    Signal::SIGCHLD => {
                        self.keepers.reap();
                        self.is_urgent = true;
                    }
                    Signal::SIGINT if self.halted_by.is_some() => return false,
                    Signal::SIGQUIT => return false,
                    Signal::SIGINT | Signal::SIGTERM => {
                        self.halt(&format!("{signal} arrived"));
                        if signal == Signal::SIGINT {
                            let hint = "a second Ctrl-C leaves them to stop by themselves";
                            self.journal.lines.push(hint.to_owned());
                        }
                    }
                    Signal::SIGUSR1 => self.checkpoint_all(),
                    // The terminal has closed, which is no reason to stop.
                    _ => {}
                }
            }
            if let Some(mut server) = self.server.take() {
                server.serve(Duration::ZERO, |request| self.answer(request));
                self.server = Some(server);
            }
            self.journal.lines.drain(..).for_each(|line| tell(&line));
            if left.is_zero() {
                return true;
            }
        }
    }

    fn halt(&mut self, why: &str) {
        if self.halted_by.is_none() {
            self.halted_by = Some(why.to_owned());
            self.state.arbiter.halt();
            self.journal.decide(None, &format!("stopping all jobs because {why}"), true);
            self.is_urgent = true;
        }
    }
}
