//! Keeps track of what Slurm has in store for a try, and asks it as seldom as can be: [`SlurmWatch`].
//!
//! The controller is asked at the start, before a stop for the time limit, after a signal, and at the
//! end. Nothing here waits for it.

use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::decision::TryState;
use crate::slurm::queue::Row;
use crate::slurm::tools::{self, Invocation};
use crate::{Error, sys};

/// What `--signal` sends.
const WARNING: Signal = Signal::SIGURG;

/// A question that has failed is put again after this long, and after twice as long each time.
pub(super) const FIRST_RETRY: Duration = Duration::from_secs(2);
pub(super) const LAST_RETRY: Duration = Duration::from_mins(2);

pub(super) struct SlurmWatch {
    job: String,
    restarts: u32,
    warnings: SignalFd,
    question: Option<(Invocation, Instant)>,
    due: Option<Instant>,
    retry: Duration,
    /// `Some(None)` once it has ended.
    sentinel: Option<Option<Child>>,
    has_lost_sentinel: bool,
    /// Whether Slurm's commands are not to be found on this node.
    pub(super) lacks_commands: bool,
    /// When the time limit comes, and how far off it was when that was first known.
    pub(super) end: Option<(Instant, Duration)>,
    /// When the last question was put that is over, and the answer.
    pub(super) last: Option<(Instant, Result<TryState, String>)>,
}

impl SlurmWatch {
    /// Call it before this process starts any thread.
    pub(super) fn new(job: &str, restarts: u32) -> Result<Self, Error> {
        let (signals, flags) =
            (SigSet::from(WARNING), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC);
        let warnings = signals.thread_block().and_then(|()| SignalFd::with_flags(&signals, flags));
        // Where Slurm tells it, the controller is spared a question from every job that starts.
        let left =
            rt_host::slurm::end_time().and_then(|end| end.duration_since(SystemTime::now()).ok());
        let left = left.filter(|left| !left.is_zero());
        Ok(Self {
            job: job.to_owned(),
            restarts,
            warnings: warnings.map_err(Error::of("watch for signals"))?,
            question: None,
            due: left.is_none().then(Instant::now),
            retry: FIRST_RETRY,
            sentinel: None,
            has_lost_sentinel: false,
            lacks_commands: false,
            end: left.map(|left| (Instant::now() + left, left)),
            last: None,
        })
    }

    /// It is readable when Slurm's warning has come.
    pub(super) fn as_fd(&self) -> BorrowedFd<'_> {
        self.warnings.as_fd()
    }

    /// Puts the question now, in the place of one whose answer would be too old.
    pub(super) fn ask(&mut self) {
        self.question = Some((Row::ask(&self.job), Instant::now()));
        self.due = None;
    }

    pub(super) fn is_asking(&self) -> bool {
        self.question.is_some()
    }

    /// The answer to a question that was put at `time` or later.
    pub(super) fn since(&self, time: Instant) -> Option<&Result<TryState, String>> {
        self.last.as_ref().filter(|(asked, _)| *asked >= time).map(|(_, answer)| answer)
    }

    /// Gives an answer that has just come.
    pub(super) fn tick(&mut self) -> Option<Result<TryState, String>> {
        let is_warned = self.warnings.read_signal().is_ok_and(|signal| signal.is_some());
        let has_ended = |child: &mut Child| !matches!(child.try_wait(), Ok(None));
        let is_alerted = self.sentinel.as_mut().is_some_and(|it| it.take_if(has_ended).is_some());
        self.has_lost_sentinel |= is_alerted;
        if is_warned || is_alerted || self.due.is_some_and(|due| Instant::now() >= due) {
            self.ask();
        }
        let answer = self.question.as_mut()?.0.poll()?;
        let (question, asked) = self.question.take()?;
        self.lacks_commands = question.is_missing();
        let answer = match answer {
            Ok(text) => Ok(text.lines().filter_map(Row::parse).find(|row| row.id == self.job)),
            Err(cause) if cause.contains("Invalid job id") => Ok(None),
            Err(cause) => Err(cause),
        };
        let answer =
            answer.map(|row| row.map_or(TryState::Cancelled, |row| self.take_in(&row, asked)));
        if answer.is_err() && !self.lacks_commands {
            self.due = Some(Instant::now() + self.retry);
        }
        self.retry = if answer.is_err() { LAST_RETRY.min(self.retry * 2) } else { FIRST_RETRY };
        Some(self.last.insert((asked, answer)).1.clone())
    }

    fn take_in(&mut self, row: &Row, asked: Instant) -> TryState {
        let try_state = TryState::of(row, self.restarts);
        if try_state == TryState::Running {
            let limit = self.end.map_or(Duration::ZERO, |(_, limit)| limit);
            self.end = row.left.map(|left| (asked + left, limit.max(left)));
        }
        try_state
    }

    /// Slurm tells of the grace before a preemption only to a job's steps, by SIGTERM. So this starts
    /// one that does nothing, and whose end has us ask. It shares its CPU with any other step.
    pub(super) fn post_sentinel(&mut self) -> Result<(), String> {
        if self.sentinel.is_some() {
            return Ok(());
        }
        let mut srun = Command::new("srun");
        tools::forget(
            &mut srun,
            &["SLURM_NTASKS_PER_", "SLURM_GPUS", "SLURM_TRES_", "SLURM_CLUSTERS", "SRUN_"],
        );
        srun.args(["--job-name=qoe-sentinel", "--overlap", "--nodes=1", "--ntasks=1"]);
        srun.args(["--cpus-per-task=1", "--gres=none", "--mpi=none", "--export=PATH", "cat"]);
        // Its input closes when we end, however that comes.
        srun.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        sys::unblock_in_child(&mut srun, SigSet::all());
        let started = srun.spawn().map_err(|error| tools::absent("srun", &error));
        let failure = started.as_ref().err().cloned();
        self.sentinel = Some(started.ok());
        failure.map_or(Ok(()), Err)
    }

    /// Whether the sentinel has ended since this was last asked.
    pub(super) fn take_lost_sentinel(&mut self) -> bool {
        std::mem::take(&mut self.has_lost_sentinel)
    }
}
