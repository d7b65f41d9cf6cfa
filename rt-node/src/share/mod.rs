//! Runs several jobs in one budget, as [`rt_policy::share::Arbiter`] decides: [`Supervisor`].
//!
//! Each attempt of a job runs under a [keeper](keep), which outlives the supervisor. An attempt is
//! stored before its keeper starts, and a keeper records it before the job starts. So whenever a
//! supervisor is killed, the next can tell of each job whether it has not begun, runs, or has ended.

mod changes;
mod description;
mod edits;
mod folder;
#[doc(hidden)]
pub mod fuzzing;
mod gpus;
mod hooks;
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

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rt_control::{EXIT_SAVED, Ended, Event, Outcome, Server, Status, wait};
use rt_policy::share::{JobState, JobsFile};

pub use self::description::Context;
pub use self::edits::Source;
use self::hooks::Hooks;
use self::journal::Journal;
pub use self::keeper::keep;
use self::keepers::Keepers;
use self::link::Instruction;
use self::live_attempt::{Contact, LiveAttempt};
pub use self::open::Options;
pub use self::requests::ShareRequest;
use self::rows::Rows;
pub use self::rows::{job_dir, stored_jobs};
use self::state::State;
use self::store::Store;
use crate::Relay;
use crate::jobs_file::{self, now};

/// Most keepers have answered by then. To wake for each would cost more than all else.
const FIRST_WAIT: Duration = Duration::from_millis(15);
/// An answer that comes later counts in the next step.
const LONGEST_WAIT: Duration = Duration::from_millis(200);

/// How often a supervisor that has no job finds out anew what the machine has free.
const MEASURING: Duration = Duration::from_secs(10);
/// After so many jobs have ended, those that the arbiter no longer knows are dropped.
const SWEEP: usize = 100;

/// The one process that divides a budget among the jobs of a folder.
pub struct Supervisor {
    state: State,
    store: Store,
    /// The jobs file as it is in force. The description of an added job is only on disk.
    file: JobsFile,
    source: Option<Source>,
    /// The file's jobs that run what it no longer says.
    outdated: HashSet<String>,
    /// The file's jobs that have ended unfinished under an earlier supervisor, and must not start over.
    spared: HashSet<String>,
    has_found_gpus: bool,
    /// For each stem of a name, a number under which all are taken.
    numbers: HashMap<String, u64>,
    hooks: Hooks,
    /// One for each attempt in the state.
    attempts: BTreeMap<String, LiveAttempt>,
    keepers: Keepers,
    rows: Rows,
    journal: Journal,
    /// It is taken out while it serves.
    server: Option<Server>,
    relay: Relay,
    start: Instant,
    /// When the jobs are next measured, and when the machine last was.
    next_look: Instant,
    measured: Instant,
    /// How many jobs have ended since the last sweep.
    ends: usize,
    /// Whether the next step should not wait for its tick.
    is_urgent: bool,
    has_rebooted: bool,
    stays: bool,
    forgives: bool,
    halted_by: Option<String>,
}

impl Supervisor {
    /// Supervises until no job runs or waits, or until it is stopped, and gives `tell` each line for
    /// the user. The last status has the exit status: 0, 1 if a job was given up, or 75 if work is left.
    ///
    /// SIGINT and SIGTERM stop all jobs. A second SIGINT, or SIGQUIT, leaves them to their keepers.
    pub fn run(mut self, mut tell: impl FnMut(&str)) -> Status {
        let (exit_status, message) = loop {
            if Instant::now() >= self.next_look {
                self.look();
            }
            self.step();
            self.journal.lines.drain(..).for_each(|line| tell(&line));
            let is_idle = self.attempts.is_empty() && self.hooks.is_idle();
            let is_over = !self.stays || self.halted_by.is_some() || self.store.is_gone();
            if is_idle && self.state.arbiter.is_done() && is_over {
                self.state.is_concluded = true;
                break if self.forgives { (0, None) } else { self.conclusion() };
            }
            if let Some(why) = self.halted_by.as_ref().filter(|_| is_idle) {
                break (
                    EXIT_SAVED,
                    Some(format!("stopped because {why}; the same command goes on")),
                );
            }
            if !self.rest(&mut tell) {
                let message = "left the jobs running; the same command takes them over";
                break (EXIT_SAVED, Some(message.to_owned()));
            }
        };
        if let Err(error) = self.store.write_whole(&mut self.state, &mut self.journal) {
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

    /// The exit status once all jobs have ended, and what the user is told of it.
    fn conclusion(&self) -> (u8, Option<String>) {
        let ended_as = |end| self.state.jobs.iter().filter(move |(_, job)| job.end == Some(end));
        // Those of earlier supervisors have not been tried again.
        let failed = ended_as(JobState::GivenUp).filter(|(_, job)| job.entry.is_some()).count();
        if let failed @ 1.. = self.state.given_up.max(failed as u64) {
            return (1, Some(format!("jobs given up: {failed}")));
        }
        let stopped = ended_as(JobState::Cancelled).filter(|(_, job)| !job.is_withdrawn);
        let stopped = Vec::from_iter(stopped.map(|(name, _)| name));
        let message = Some(format!("jobs stopped with work left: {}", stopped.len()));
        match stopped[..] {
            [] => (0, None),
            // A loop that repeats this command while it exits 75 would never end.
            _ if stopped.iter().all(|name| self.spared.contains(*name)) => (1, message),
            _ => (EXIT_SAVED, message),
        }
    }

    /// Measures the jobs, and reads the jobs file if it was edited.
    fn look(&mut self) {
        self.next_look = Instant::now() + self.state.arbiter.tick();
        if self.halted_by.is_none() {
            self.follow_edits();
        }
        if self.attempts.is_empty() && self.measured.elapsed() >= MEASURING {
            (self.state.machine, self.measured) = (jobs_file::machine(), Instant::now());
            self.state.arbiter.set_budget(&self.file.budget, self.state.machine);
            self.rows.set_budget(&self.file.budget, self.state.machine);
        }
        self.gather();
    }

    /// Decides on what has been heard, stores and acts.
    fn step(&mut self) {
        self.is_urgent = false;
        self.investigate();
        for (name, live) in &self.attempts {
            let is_said_to_link = || self.spec_in_file(name).is_some_and(|it| it.needs.is_linked);
            if live.would_start_over && !is_said_to_link() {
                self.state.arbiter.note_no_way_to_resume(name);
            }
            let arbiter = &mut self.state.arbiter;
            live.outcome.iter().for_each(|outcome| arbiter.note_saved(name, outcome.saved));
            live.peak.iter().for_each(|peak| arbiter.note_peak(name, *peak));
            live.pressure.iter().for_each(|pressure| arbiter.note_pressure(name, *pressure));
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
        if self.halted_by.is_none()
            && self.outdated.iter().any(|name| !self.attempts.contains_key(name))
        {
            self.take_in_again(self.file.clone()).unwrap_or_else(|why| {
                self.outdated.clear();
                self.journal.warn(why);
            });
        }
        if self.ends >= SWEEP {
            self.ends = 0;
            self.forget_the_oldest();
        }
        self.hand_out_rooms();
        self.store.write_if_due(&mut self.state, &mut self.journal);
        if !self.store.is_dirty {
            self.start_pending();
        }
        self.investigate();
        self.is_urgent |=
            self.attempts.values().any(|live| matches!(live.contact, Contact::Over(_)));
        self.tend_hooks();
        self.next_look = self.next_look.min(Instant::now() + self.state.arbiter.pause());
        if self.journal.wants_sample(self.start.elapsed()) {
            let running = self.attempts.keys().filter_map(|name| self.state.arbiter.job(name));
            let status = self.status_with(running.map(|job| self.row(job)).collect());
            self.journal.sample(self.start.elapsed(), &status);
        }
    }

    /// Asks all keepers at once, so that one that hangs delays no other.
    fn gather(&mut self) {
        self.investigate();
        let cores = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
        let jobs_per_core = u32::try_from(self.attempts.len() / cores).ok();
        for (name, live) in &mut self.attempts {
            if let Some(attempt) = &self.state.jobs[name].attempt {
                live.send(&Instruction {
                    desired: attempt.desired.clone(),
                    look: true,
                    jobs_per_core,
                    ..Instruction::default()
                });
            }
        }
        let deadline = Instant::now() + LONGEST_WAIT.min(self.state.arbiter.tick() / 2);
        let mut pause = FIRST_WAIT;
        while self.attempts.values().any(LiveAttempt::is_awaited) && !pause.is_zero() {
            std::thread::sleep(pause);
            self.attempts.values_mut().filter(|it| it.is_awaited()).for_each(|it| _ = it.listen());
            pause = (pause * 2).min(deadline.saturating_duration_since(Instant::now()));
        }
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
            self.store.touch(&name);
            self.rows.note_end(name, live.status, live.outcome);
        }
    }

    /// Answers requests and signals until the next step is due. Says whether to go on.
    fn rest(&mut self, tell: &mut impl FnMut(&str)) -> bool {
        loop {
            let left = self.next_look.saturating_duration_since(Instant::now());
            let left = if self.is_urgent { Duration::ZERO } else { left };
            let requests = self.server.iter().flat_map(Server::interests);
            let keepers = self.attempts.values().filter_map(LiveAttempt::interest);
            if wait(requests.chain(keepers).chain([self.relay.interest()]), left) {
                return true;
            }
            for live in self.attempts.values_mut() {
                self.is_urgent |= live.listen();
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
