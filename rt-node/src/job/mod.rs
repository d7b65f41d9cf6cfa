//! A program and its children, under a policy: [`Job`].
//!
//! | module | its part |
//! |---|---|
//! | `launch`, `recipe_try` | describe the job, and start it |
//! | `parent` | the loop that ticks it, whether under `qoe run`, a keeper or an attendant |
//! | `watching`, `steering` | measure it and follow its policy, unless a linked program does so itself |
//! | `control` | answers requests |
//! | `saving`, `stopping` | have it save, and ask it to end |
//! | `ending`, `try_end` | find out how it has ended, and what that means |
//! | `file_record` | keeps what it has found in the files that its command names |

mod buffering;
mod control;
mod ending;
mod file_record;
mod idle;
mod launch;
mod launchers;
mod limits;
mod log;
mod output;
mod parent;
mod processes;
mod recipe_try;
pub(crate) mod saving;
mod steering;
mod stopping;
mod tap;
mod threads;
mod try_end;
mod watching;
mod work_unit;

use std::time::Duration;

use rt_control::{Event, Interest, LivePolicy};
use rt_progress::Report;

use self::control::Socket;
pub use self::ending::Ending;
pub(crate) use self::file_record::FileRecord;
pub use self::launch::Launch;
use self::limits::Limits;
use self::log::JobLog;
use self::output::Output;
pub(crate) use self::parent::{Parent, supervise};
use self::processes::Processes;
use self::saving::{Linked, Saving};
use self::steering::Steering;
use self::stopping::Stop;
pub(crate) use self::try_end::{Shortfall, TryEnd};
use self::watching::Watching;
use crate::TICK;

/// How often a job is ticked that has nothing to decide, if nobody calls.
const IDLE: Duration = Duration::from_secs(2);

/// What a tick has found.
#[derive(Debug, Default)]
pub struct Update {
    /// The time since the start.
    pub elapsed: Duration,
    /// What has happened since the last tick. It is in the log already.
    pub events: Vec<Event>,
    /// The job's progress, unless a linked program shows its own or there is nothing new.
    pub progress: Option<Report>,
}

/// A program and its children, from [`Launch::start`] until they have ended.
///
/// Dropping it lets them run on without limits.
pub struct Job {
    processes: Processes,
    // Before `output`, so that a frozen job is thawed before its output is waited for.
    limits: Limits,
    output: Output,
    live: LivePolicy,
    steering: Steering,
    watching: Watching,
    linked: Linked,
    /// How it saves while no linked program runs.
    own_saving: Box<dyn Saving>,
    file_record: Option<FileRecord>,
    stop: Stop,
    socket: Socket,
    log: JobLog,
}

impl Job {
    /// Samples the job, and acts on its policy. Call it about every [`TICK`]; more often does no harm.
    fn tick(&mut self) -> Update {
        let now = self.processes.age();
        self.meet_linked_programs();
        self.mind_saves(now);
        self.mind_deadlines(now);
        self.follow_edits();
        self.notice_end(now);
        let progress = self.look(now);
        self.serve();
        Update { elapsed: now, events: self.log.take_unshown(), progress }
    }

    /// How long the next tick can wait, unless one of the [interests](Self::interests) is ready.
    pub(crate) fn patience(&self) -> Duration {
        let is_steered = !self.linked.is_running() && self.steering.may_act();
        let is_undecided = !self.watching.is_settled && !self.linked.programs.was_seen();
        let is_ending = self.is_stopping() || self.processes.end.is_some();
        if is_steered || is_undecided || is_ending { TICK } else { IDLE }
    }

    /// What makes a tick due at once: a request, or a linked program that starts.
    pub(crate) fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        self.socket.interests().chain([self.linked.programs.interest()])
    }

    /// The way in which it saves now.
    pub(crate) fn saving(&mut self) -> &mut dyn Saving {
        if self.linked.is_running() { &mut self.linked } else { &mut *self.own_saving }
    }

    /// Whether another try might go on from where this one ends, in any way that it has saved.
    pub(crate) fn may_resume(&self) -> bool {
        self.linked.may_resume() || self.own_saving.may_resume()
    }

    fn mind_saves(&mut self, now: Duration) {
        let processes = || self.processes.all(self.limits.cgroup());
        self.log.extend(self.own_saving.tick(now, &processes));
    }

    /// The programs in it that link qoe.
    pub(crate) fn linked(&mut self) -> &mut Linked {
        &mut self.linked
    }

    /// Steps back for the first that starts, and puts the limits back after the last.
    fn meet_linked_programs(&mut self) {
        let was_running = self.linked.is_running();
        let is_ours = |id| self.processes.includes(id, self.limits.cgroup());
        let callers = self.linked.programs.take_calls(self.processes.first_if_alive(), is_ours);
        match (was_running, self.linked.is_running()) {
            (false, true) => {
                self.socket = Socket::Closed;
                self.thaw();
                self.steering.lift_balloon();
                self.log.yield_to_program();
                self.log.warn(self.limits.hand_over(&self.steering.policy).err());
            }
            // The program has told of what cannot be had.
            (true, false) => _ = self.enforce(),
            _ => {}
        }
        for caller in callers {
            let why = self.log.status().decision.as_ref().map(|note| note.text.clone());
            self.linked.programs.release(caller, self.live.allotment(why).as_ref());
        }
        self.linked.note_folders();
    }
}
