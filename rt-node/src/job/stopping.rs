//! Signals, freezes and stops a [`Job`].

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid, getpgrp};
use rt_control::{Event, screen::roughly};
use rt_host::cgroup::Control;

use super::saving::Saving;
use super::{Job, launchers};
use crate::measure::send;

/// A job that has no handler for its signal is saving nothing, and gets as long as Slurm would give it.
const UNHEEDED: Duration = Duration::from_secs(30);
/// Any other gets so many times what a step and a save are likely to take, and at least so long.
const MARGIN: u32 = 10;
const LEAST_GRACE: Duration = Duration::from_mins(10);
/// The pace at which a job is taken to save its memory, in bytes a second.
const GUESSED_PACE: u64 = 50 << 20;
/// After so long, the user is told what a stop waits for.
const NOTICE: Duration = Duration::from_secs(2);

/// How the job has been asked to end, beyond the signal that its processes were sent.
#[derive(Default)]
pub(super) struct Stop {
    /// It completes "stopped because". With it, the logs say that the job was stopped, whatever its exit
    /// status.
    pub(super) why: Option<String>,
    /// When it was first asked, and the last signal that stood for that.
    pub(super) asked: Option<(Duration, Signal)>,
    /// When the grace began after which the job is to be killed.
    pub(super) grace_from: Option<Duration>,
    /// What a stop was likely to take when it began.
    expected: Option<Duration>,
    has_told: bool,
    pub(super) was_killed: bool,
    /// The last signal that has asked this process to end.
    pub(super) interruption: Option<Signal>,
}

impl Job {
    pub(crate) fn is_stopping(&self) -> bool {
        self.stop.asked.is_some()
    }

    /// Whether a signal has asked this process to end.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.stop.interruption.is_some()
    }

    /// Acts on a signal that has come to this process. If it `went_to_our_group`, the processes in that
    /// have it already.
    pub(crate) fn take_signal(&mut self, signal: Signal, went_to_our_group: bool) {
        let has_signal =
            |id| went_to_our_group && getpgid(Some(Pid::from_raw(id as i32))) == Ok(getpgrp());
        if signal == Signal::SIGUSR1 {
            self.meet_linked_programs();
            if self.saving().request_checkpoint(&has_signal).is_err() {
                self.log.warn(["SIGUSR1 is not passed on: only a program that links qoe can save"]);
            }
            return;
        }
        let is_again = self.stop.interruption.replace(signal).is_some();
        if self.saving().awaited().is_none() {
            self.ask_to_end(signal, &has_signal);
        } else if is_again && matches!(signal, Signal::SIGINT | Signal::SIGQUIT) {
            self.stop.was_killed = true;
            self.kill();
        } else {
            self.stop.grace_from.get_or_insert(self.processes.age());
            self.ask_to_end(signal, &has_signal);
        }
    }

    /// Has it save and end. It is killed after its grace, unless Slurm `will_kill` it in time.
    pub(crate) fn stop_because(&mut self, why: &str, will_kill: bool) {
        self.linked.request_stop(why);
        self.stop.why.get_or_insert_with(|| why.to_owned());
        if will_kill {
            self.ask_to_end(Signal::SIGTERM, &|_| false);
        } else {
            self.stop_with_grace();
        }
    }

    /// Puts `why` in the place of any earlier reason for its end.
    pub(crate) fn explain_stop(&mut self, why: &str) {
        self.stop.why = Some(why.to_owned());
    }

    pub(super) fn stop_with_grace(&mut self) {
        if self.stop.grace_from.is_none() {
            self.stop.grace_from = Some(self.processes.age());
            self.ask_to_end(Signal::SIGTERM, &|_| false);
        }
    }

    fn ask_to_end(&mut self, usual: Signal, has_signal: &dyn Fn(u32) -> bool) {
        self.meet_linked_programs();
        let before = self.stop.asked;
        self.stop.expected = Some(self.expected_stop());
        self.stop.asked = Some((before.map_or(self.processes.age(), |(time, _)| time), usual));
        // A second signal has many programs give their save up.
        if before.is_none() || self.saving().awaited().is_none() {
            if !self.linked.is_running() {
                self.own_saving.request_stop("it was asked to");
            }
            if let Some(signal) = self.saving().stop_signal(usual) {
                self.send_stop(signal, &|id| signal == usual && has_signal(id));
            }
        }

        // Whatever the job does before it ends should be quick.
        self.thaw();
        self.steering.lift_balloon();
        if !self.linked.is_running() {
            self.log.warn(self.limits.set_quota(self.steering.quota()).err());
        }
    }

    fn send_stop(&mut self, signal: Signal, has_signal: &dyn Fn(u32) -> bool) {
        let savers = self.saving().savers();
        self.processes.ask_to_end(signal, savers, has_signal, self.limits.cgroup());
    }

    /// How long a stop is likely to take, if its recipe tells.
    pub(crate) fn stop_time(&self) -> Option<Duration> {
        self.own_saving.stop_time().filter(|_| !self.linked.is_running())
    }

    fn expected_stop(&self) -> Duration {
        self.stop.expected.unwrap_or_else(|| {
            let memory = self.watching.counters.memory.unwrap_or_default().get();
            let save = Duration::from_secs(memory / GUESSED_PACE);
            save.max(self.stop_time().unwrap_or_default()) + self.watching.longest_step
        })
    }

    /// How long it has to save and end.
    pub(crate) fn grace(&self) -> Duration {
        let may_save =
            self.own_saving.can_save() || self.processes.is_heeded || !self.is_stopping();
        match self.own_saving.grace() {
            Some(grace) => grace,
            None if may_save => LEAST_GRACE.max(self.expected_stop() * MARGIN),
            None => UNHEEDED,
        }
    }

    pub(super) fn mind_deadlines(&mut self, now: Duration) {
        if self.limits.thaw_at.is_some_and(|time| now >= time) {
            self.thaw();
        }
        // A linked program ends itself if it cannot save, and its save may take any time.
        let Some((since, usual)) = self.stop.asked.filter(|_| !self.linked.is_running()) else {
            return;
        };
        if self.processes.stop_signal().is_none()
            && let Some(signal) = self.own_saving.stop_signal(usual)
        {
            self.send_stop(signal, &|_| false);
        }
        let grace = self.grace();
        if self.stop.grace_from.take_if(|from| now >= *from + grace).is_some() {
            let grace = roughly(grace);
            self.log.warn([format!(
                "the job has not ended {grace} after it was asked to, and is killed"
            )]);
            self.stop.was_killed = true;
            send(Signal::SIGKILL, self.others().into_iter().chain([self.processes.first()]));
        } else if now >= since + NOTICE && !std::mem::replace(&mut self.stop.has_told, true) {
            self.tell_what_is_awaited(grace);
        }
    }

    fn tell_what_is_awaited(&mut self, grace: Duration) {
        let Some(what) =
            self.own_saving.awaited().or(self.stop.grace_from.map(|_| "the job to end"))
        else {
            return;
        };
        let mut line = format!("waiting for {what}");
        line.extend(self.stop.grace_from.map(|_| format!(", for at most {}", roughly(grace))));
        if self.stop.interruption == Some(Signal::SIGINT) {
            line.push_str("; a second Ctrl-C kills it");
        }
        self.log.record(Event::decided(None, &line));
    }

    pub(crate) fn kill(&mut self) {
        self.thaw();
        let savers = self.saving().savers();
        send(Signal::SIGKILL, &self.processes.all(self.limits.cgroup()) | &savers);
    }

    /// Its processes, but for the first.
    pub(crate) fn others(&self) -> BTreeSet<u32> {
        self.processes.others(self.limits.cgroup())
    }

    pub(crate) fn has_cgroup(&self) -> bool {
        self.limits.cgroup().is_some()
    }

    /// Whether Slurm's SIGTERM to its steps would end it, and so tell us of a preemption.
    pub(crate) fn hears_for_us(&mut self) -> bool {
        self.saving().awaited().is_none()
            && launchers::survey(self.processes.first(), &self.saving().savers(), true).has_steps
    }

    /// The signal that its steps are still to be sent, if it had any when it was sent one.
    pub(crate) fn signal_for_steps(&self) -> Option<Signal> {
        self.processes.stop_signal().filter(|_| self.processes.launchers.has_steps)
    }

    /// Keeps it frozen for so long from now, unless it is ending.
    pub(crate) fn freeze_for(&mut self, time: Duration) {
        if self.is_stopping() || self.processes.end.is_some() {
            return self.thaw();
        }
        let until = self.processes.age() + time;
        if self.limits.thaw_at.replace(until).is_none() {
            let obstacle = self.limits.obstacle(Control::Freeze);
            self.log.warn(obstacle.map(|why| format!("the job runs on, and is not frozen: {why}")));
            self.log.warn(self.limits.freeze(until).err());
        }
    }

    pub(crate) fn thaw(&mut self) {
        self.log.warn(self.limits.thaw().err());
    }
}
