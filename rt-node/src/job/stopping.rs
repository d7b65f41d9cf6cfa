//! Signals, freezes and stops a [`Job`].

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid, getpgrp};
use rt_host::cgroup::Control;

use super::{Job, launchers};
use crate::measure::send;

/// How the job has been asked to end, beyond the signal that its processes were sent.
#[derive(Default)]
pub(super) struct Stop {
    /// It completes "stopped because". With it, the logs say that the job was stopped, whatever its exit
    /// status.
    pub(super) why: Option<String>,
    /// When the grace began after which the job is to be killed.
    pub(super) grace_from: Option<Duration>,
    /// The last signal that has asked this process to end.
    pub(super) interruption: Option<Signal>,
}

impl Job {
    pub(crate) fn is_stopping(&self) -> bool {
        self.processes.stop_signal().is_some()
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
        } else {
            self.stop.interruption = Some(signal);
            self.ask_to_end(signal, &has_signal);
        }
    }

    /// Has it save and end. It is killed after its grace, unless Slurm `will_kill` it in time.
    pub(crate) fn stop_because(&mut self, why: &str, will_kill: bool) {
        self.saving().request_stop(why);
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

    fn ask_to_end(&mut self, signal: Signal, has_signal: &dyn Fn(u32) -> bool) {
        self.meet_linked_programs();
        let savers = self.saving().savers();
        self.processes.ask_to_end(signal, savers, has_signal, self.limits.cgroup());

        // Whatever the job does before it ends should be quick.
        self.thaw();
        self.steering.lift_balloon();
        if !self.linked.is_running() {
            self.log.warn(self.limits.set_quota(self.steering.quota()).err());
        }
    }

    pub(super) fn mind_deadlines(&mut self, now: Duration) {
        if self.limits.thaw_at.is_some_and(|time| now >= time) {
            self.thaw();
        }
        if let Some(grace) = self.saving().grace()
            && self.stop.grace_from.take_if(|from| now >= *from + grace).is_some()
        {
            let warning = format!("the job has not ended {grace:?} after SIGTERM, and is killed");
            self.log.warn([warning]);
            send(Signal::SIGKILL, self.others().into_iter().chain([self.processes.first()]));
        }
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

    /// Whether it runs steps of its own, through `srun`.
    pub(crate) fn has_steps(&mut self) -> bool {
        launchers::survey(self.processes.first(), &self.saving().savers()).has_steps
    }

    /// Whether it did so when it was asked to end.
    pub(crate) fn had_steps(&self) -> bool {
        self.processes.launchers.has_steps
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
