//! How a [`Job`] ends: [`Ending`].

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use rt_control::{Ended, Outcome};

use super::signals::send;
use super::{Job, Update};
use crate::{Event, limits, measure};

/// After a stop, processes that the first has left get this long to end within their limits.
const LINGER: Duration = Duration::from_secs(1);

/// What a finished job leaves.
#[derive(Clone, Debug)]
pub struct Ending {
    /// The exit status of the first process, or 128 and the number of the signal that ended it.
    pub status: u8,
    /// The number of the signal that ended the first process, if one did.
    pub signal: Option<i32>,
    /// The number of the last signal by which the job was asked to end.
    pub stop_signal: Option<i32>,
    /// How long the first process ran.
    pub elapsed: Duration,
    /// The CPU time of all the processes.
    pub cpu_time: Duration,
    /// Whether a program that links qoe has run.
    pub was_linked: bool,
}

impl Job {
    /// Whether the first process and every linked program had ended at the last tick.
    pub(crate) fn has_ended(&self) -> bool {
        let lingers = |end: Duration| {
            let is_awaited = self.kill_at.is_some() || self.start.elapsed() < end + LINGER;
            self.stop.is_some() && is_awaited && !self.others().is_empty()
        };
        self.end.is_some_and(|end| !lingers(end)) && !self.linked.is_running()
    }

    /// The first process is not waited for yet, so that its id and its counters stay its own.
    pub(super) fn notice_end(&mut self, now: Duration) {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let first = Id::Pid(Pid::from_raw(self.first.id() as i32));
        if self.end.is_some() || waitid(first, flags) == Ok(WaitStatus::StillAlive) {
            return;
        }
        self.end = Some(now);
        self.meet_linked_programs();
        self.thaw();
        // A shell does not pass a signal on to what it has started.
        if let Some((signal, addressed)) = &self.stop {
            send(*signal, &self.others() - addressed);
        }
    }

    pub(crate) fn others(&self) -> BTreeSet<u32> {
        let mut all = self.processes();
        all.extend(
            self.followers.iter().filter(|it| measure::is_alive(it)).map(|it| it.pid as u32),
        );
        all.remove(&self.first.id());
        all
    }

    /// Waits for the first process, completes the logs and removes the cgroup. What the job has left
    /// running goes on, without limits.
    pub(crate) fn finish(mut self) -> (Ending, Update) {
        self.thaw();
        self.counters.update(self.first.id(), &self.limits, true);
        let others = self.others().len();
        let exit = self.first.wait().ok();
        let signal = exit.and_then(|exit| exit.signal());
        let code = exit.and_then(|exit| exit.code()).or(signal.map(|signal| 128 + signal));
        let elapsed = *self.end.get_or_insert(self.start.elapsed());
        let ending = Ending {
            status: code.unwrap_or(1) as u8,
            signal,
            stop_signal: self.stop.as_ref().map(|(signal, _)| *signal as i32),
            elapsed,
            cpu_time: self.counters.cpu_time,
            was_linked: self.linked.was_seen,
        };

        self.output.iter_mut().for_each(|output| output.drain());
        if !ending.was_linked {
            self.track(elapsed, true);
            if self.output.as_mut().is_some_and(|output| output.tally().matches == 0) {
                self.warn(["no line of the output has matched the pattern of progress"]);
            }
        }
        if others > 0 && self.limits.cgroup().is_some() {
            self.warn([format!("{others} of the job's processes go on, outside its policy")]);
        }
        let asked = self.stopped_because.as_ref().map(|why| format!("stopped because {why}"));
        let message = self.cause(signal, ending.stop_signal).or(asked);
        let failure = self.limits.remove().err();
        self.warn(failure);
        let is_stopped = self.stop.is_some() || self.stopped_because.is_some();
        self.news.push(Event::Ended(Ended {
            status: ending.status,
            message,
            stopped: Some(is_stopped),
            outcome: if is_stopped { Outcome::Stopped } else { Outcome::of_status(ending.status) },
            cause: self.stopped_because.clone(),
        }));
        (ending, self.update(elapsed, None))
    }

    /// What the status alone would not tell.
    fn cause(&self, signal: Option<i32>, asked: Option<i32>) -> Option<String> {
        let kills = self.limits.cgroup().and_then(|cgroup| cgroup.counters().oom_kills);
        if let Some(kills @ 1..) = kills {
            let limit = limits::memory_limit(&self.steering.policy)
                .map(|limit| format!("; `resources.memory.limit` is {limit}"));
            return Some(format!(
                "the kernel killed {kills} of the job's processes for want of memory{}",
                limit.unwrap_or_default()
            ));
        }
        // A shell keeps quiet about these too.
        let number = signal.filter(|&signal| Some(signal) != asked && signal != libc::SIGPIPE)?;
        let name = Signal::try_from(number).map_or(format!("signal {number}"), |it| it.to_string());
        Some(format!("the program was ended by {name}"))
    }
}
