//! How a [`Job`] ends: [`Ending`].

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, raise};
use rt_control::{Ended, Event, Outcome};

use super::saving::{Program, Saves, Saving};
use super::{Job, TryEnd, Update, limits};
use crate::measure;

/// After a stop, processes that the first has left get this long to end within their limits.
const LINGER: Duration = Duration::from_secs(1);

/// What a job leaves that has ended.
#[derive(Clone, Debug)]
pub struct Ending {
    /// The exit status of the first process, or 128 and the number of the signal that ended it.
    pub status: u8,
    /// What that status alone would not tell.
    pub(crate) message: Option<String>,
    /// The number of the signal that ended the first process, if one did.
    signal: Option<i32>,
    /// Whether the job was sent a signal that asked it to end.
    pub(crate) was_asked: bool,
    /// The last signal that has asked this process to end.
    pub(crate) interruption: Option<Signal>,
    /// How long the first process ran.
    pub(crate) elapsed: Duration,
    /// The CPU time of all the processes.
    pub(crate) cpu_time: Duration,
    /// Whether a program that links qoe has run on this node.
    pub(crate) was_linked: bool,
}

impl Ending {
    /// Ends this process by SIGINT, if that has come to it and has ended the job. Only then does a
    /// shell leave the loop or the script that it is in.
    pub fn share_interruption(&self) {
        let interrupt = Signal::SIGINT;
        if self.interruption == Some(interrupt) && self.signal == Some(interrupt as i32) {
            _ = SigSet::from(interrupt).thread_unblock().and_then(|()| raise(interrupt));
        }
    }
}

impl Job {
    /// Whether the first process and every linked program had ended at the last tick.
    pub(crate) fn has_ended(&self) -> bool {
        let lingers = |end: Duration| {
            let is_awaited = self.stop.grace_from.is_some() || self.processes.age() < end + LINGER;
            self.is_stopping() && is_awaited && !self.others().is_empty()
        };
        self.processes.end.is_some_and(|end| !lingers(end)) && !self.linked.is_running()
    }

    /// Whether the first process has exited with 0.
    pub(crate) fn has_succeeded(&self) -> bool {
        self.processes.has_first_succeeded()
    }

    pub(super) fn notice_end(&mut self, now: Duration) {
        if self.processes.end.is_none() && self.processes.has_first_ended() {
            self.processes.end = Some(now);
            self.meet_linked_programs();
            self.thaw();
            self.processes.ask_the_rest(self.limits.cgroup());
        }
    }

    /// Like [`Self::finish`], for a job that may be tried again. It also gives what the linked program
    /// that speaks for the try has said.
    pub(crate) fn finish_try(mut self) -> (TryEnd, Option<Program>, Update) {
        let (ending, last) = self.finish();
        self.linked.note_folders();
        let saves = self.linked.saves().or_else(|| self.own_saving.saves());
        let Saves { saved, program } = saves.unwrap_or_default();
        let ended = program.as_ref().and_then(|program| program.ended.as_ref());
        let message = ending.message.as_ref().or(ended.and_then(|ended| ended.message.as_ref()));
        let end = TryEnd {
            status: ending.status,
            program_status: ended.map(|ended| ended.status),
            was_linked: ending.was_linked || program.is_some(),
            is_nested: program
                .as_ref()
                .is_some_and(|it| it.process != Some(self.processes.first())),
            was_asked: ending.was_asked,
            saved,
            message: message.and_then(|message| message.lines().next()).map(str::to_owned),
        };
        (end, program, last)
    }

    /// Waits for the first process, completes the logs and removes the cgroup. What the job has left
    /// running goes on, without limits.
    pub(super) fn finish(&mut self) -> (Ending, Update) {
        self.thaw();
        let age = self.processes.age();
        let elapsed = *self.processes.end.get_or_insert(age);
        self.count(elapsed, true);
        let others = self.others().len();
        let exit = self.processes.wait_for_first();
        let (status, signal) = (measure::shell_status(exit), exit.and_then(|exit| exit.signal()));

        if let Some(output) = &mut self.output {
            output.drain();
        }
        let was_linked = self.linked.programs.was_seen();
        if !was_linked {
            self.track(true);
            if self.output.as_mut().is_some_and(|output| output.tally().matches == 0) {
                self.log.warn(["no line of the output has matched the pattern of progress"]);
            }
        }
        if others > 0 && self.has_cgroup() {
            self.log.warn([format!("{others} of the job's processes go on, outside its policy")]);
        }
        let asked = self.stop.why.as_ref().map(|why| format!("stopped because {why}"));
        let oom_kills = self.limits.cgroup().and_then(|it| it.counters().oom_kills).unwrap_or(0);
        let message = self.mishap(oom_kills, signal).or(asked);
        self.log.warn(self.limits.remove().err());
        let is_stopped = self.is_stopping() || self.stop.why.is_some();
        self.log.record(Event::Ended(Ended {
            status,
            message: message.clone(),
            stopped: Some(is_stopped),
            outcome: if is_stopped { Outcome::Stopped } else { Outcome::of_status(status) },
            cause: self.stop.why.clone(),
            out_of_memory: oom_kills > 0,
        }));
        let ending = Ending {
            status,
            message,
            signal,
            was_asked: self.is_stopping(),
            interruption: self.stop.interruption,
            elapsed,
            cpu_time: self.watching.counters.cpu_time,
            was_linked,
        };
        (ending, Update { elapsed, events: self.log.take_unshown(), progress: None })
    }

    /// What has gone wrong, if the kernel has killed a process or a `signal` has ended the first unasked.
    fn mishap(&self, oom_kills: u64, signal: Option<i32>) -> Option<String> {
        if oom_kills > 0 {
            let limit = limits::memory_limit(&self.steering.policy)
                .map(|limit| format!("; `resources.memory.limit` is {limit}"));
            return Some(format!(
                "the kernel killed {oom_kills} of the job's processes for want of memory{}",
                limit.unwrap_or_default()
            ));
        }
        // A shell keeps quiet about these too.
        let asked = self.processes.stop_signal().map(|signal| signal as i32);
        let number = signal.filter(|&signal| Some(signal) != asked && signal != libc::SIGPIPE)?;
        let name = Signal::try_from(number).map_or(format!("signal {number}"), |it| it.to_string());
        Some(format!("the program was ended by {name}"))
    }
}
