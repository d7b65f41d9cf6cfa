//! How a [`Job`] ends: [`Ending`].

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, raise};
use rt_control::{Ended, Event, Outcome};
use rt_policy::recipe::Verdict;

use super::saving::{Exit, Program, Saves, Saving};
use super::{Job, Shortfall, TryEnd, Update, limits};
use crate::measure;

/// After a stop, processes that the first has left get this long to end within their limits.
const LINGER: Duration = Duration::from_secs(1);

/// What a job leaves that has ended.
#[derive(Clone, Debug)]
pub struct Ending {
    /// The exit status of the first process, or 128 and the number of the signal that ended it. It is 0 only
    /// if the work is whole, and 75 if a recipe can resume it.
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
        let is_its_doing =
            self.signal == Some(interrupt as i32) && self.status != rt_control::EXIT_SAVED;
        if self.interruption == Some(interrupt) && is_its_doing {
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
        let (_, end, program, last) = self.finish();
        (end, program, last)
    }

    /// Waits for the first process, completes the logs and removes the cgroup. What the job has left
    /// running goes on, without limits.
    pub(super) fn finish(&mut self) -> (Ending, TryEnd, Option<Program>, Update) {
        self.thaw();
        let age = self.processes.age();
        let elapsed = *self.processes.end.get_or_insert(age);
        self.count(elapsed, true);
        let others = self.others().len();
        let exit = self.processes.wait_for_first();
        let (status, signal) = (measure::shell_status(exit), exit.and_then(|exit| exit.signal()));

        self.output.drain();
        let was_linked = self.linked.programs.was_seen();
        if !was_linked {
            self.track(true);
        }
        let (mut end, program, message) = self.judge(status, signal);
        let expects_matches = !was_linked && !end.was_asked && !self.output.is_pattern_ours;
        if expects_matches && self.output.tally().is_some_and(|it| it.matches == 0) {
            self.log.warn(["no line of the output has matched the pattern of progress"]);
        }
        if others > 0 && self.has_cgroup() {
            self.log.warn([format!("{others} of the job's processes go on, outside its policy")]);
        }
        if let Some(record) = &mut self.file_record {
            record.end(end.status == 0);
            self.log.warn(record.write(self.log.path()).err());
        }
        if let kills @ 1.. = self.limits.kills_nearby() {
            self.log.warn([format!(
                "the kernel killed {kills} of the processes in the job's cgroup for want of memory; \
                 others share that cgroup, but if any was the job's, its results are not whole"
            )]);
        }
        let out_of_memory = self.limits.kills() > 0;
        self.log.warn(self.limits.remove().err());
        let is_stopped = end.was_asked && end.status != 0;
        self.log.record(Event::Ended(Ended {
            status: end.status,
            message: message.clone(),
            stopped: Some(is_stopped),
            outcome: if is_stopped { Outcome::Stopped } else { Outcome::of_status(end.status) },
            cause: self.stop.why.clone(),
            out_of_memory,
        }));
        let said = program.as_ref().and_then(|it| it.ended.as_ref()?.message.as_ref());
        end.message = message.as_ref().or(said).and_then(|it| it.lines().next()).map(str::to_owned);
        let ending = Ending {
            status: end.status,
            message,
            signal,
            was_asked: self.is_stopping(),
            interruption: self.stop.interruption,
            elapsed,
            cpu_time: self.watching.counters.cpu_time,
            was_linked,
        };
        (ending, end, program, Update { elapsed, events: self.log.take_unshown(), progress: None })
    }

    /// What it means that the first process has ended with `status`, perhaps by a `signal`. It also gives the
    /// linked program that speaks for the try, and what the user is to be told.
    fn judge(
        &mut self,
        status: u8,
        signal: Option<i32>,
    ) -> (TryEnd, Option<Program>, Option<String>) {
        let was_asked = self.is_stopping() || self.stop.why.is_some();
        let has_lost_a_process = self.limits.kills() > 0;
        // A script dies of the signal at once, while the program in it saves.
        let was_passed_on = self.processes.is_heeded
            && self.processes.stop_signal().is_some_and(|it| status == 128 + it as u8);
        let is_orderly = (status < 128 || was_passed_on) && !self.stop.was_killed;
        let output = &self.output.recent();
        let exit = Exit { status, was_asked, is_orderly, has_lost_a_process, output };
        let (verdict, events) = self.own_saving.conclude(&exit);
        self.log.extend(events);

        self.linked.note_folders();
        let saves = self.linked.saves().or_else(|| self.own_saving.saves());
        let Saves { saved, program } = saves.unwrap_or_default();
        let was_linked = self.linked.programs.was_seen() || program.is_some();
        let mut end = TryEnd {
            status,
            program_status: program.as_ref().and_then(|it| Some(it.ended.as_ref()?.status)),
            was_linked,
            is_nested: program
                .as_ref()
                .is_some_and(|it| it.process != Some(self.processes.first())),
            was_asked,
            is_vouched_for: verdict == Some(Verdict::Finished),
            would_start_over: !was_linked && !self.own_saving.may_resume(),
            saved,
            ..TryEnd::default()
        };
        let asked_by = self.stop.asked.map_or(Signal::SIGTERM, |(_, signal)| signal);
        end.status = end.true_status(verdict, has_lost_a_process, asked_by as u8);
        if end.status == 0 && !was_linked {
            let counted = self.output.tally().filter(|tally| tally.matches > 0);
            end.shortfall =
                counted.and_then(|it| Shortfall::of(it.done(), self.steering.report.total?));
        }
        let because = self.stop.why.as_ref().map(|why| format!("stopped because {why}"));
        let message = match (verdict, self.mishap(signal)) {
            (Some(Verdict::Stopped), _) => Some(match because {
                Some(because) => format!("{because}; it can go on"),
                None => "stopped with work left; the same command goes on".to_owned(),
            }),
            (_, Some(mishap)) if end.status != 0 || has_lost_a_process => Some(mishap),
            (Some(Verdict::Failed), _) if status == 0 => Some(
                "it has exited 0, but its recipe's test of `finished` does not hold".to_owned(),
            ),
            _ if end.status == 0 => end.shortfall.map(|it| it.to_string()),
            _ => because,
        };
        (end, program, message)
    }

    /// What has gone wrong, if the kernel has killed a process or a `signal` has ended the first unasked.
    fn mishap(&self, signal: Option<i32>) -> Option<String> {
        if let kills @ 1.. = self.limits.kills() {
            let limit = limits::memory_limit(&self.steering.policy)
                .map(|limit| format!("; `resources.memory.limit` is {limit}"));
            return Some(format!(
                "the kernel killed {kills} of the job's processes for want of memory{}",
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
