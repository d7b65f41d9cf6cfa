//! Signals, suspends and stops a [`Job`].

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::Job;
use crate::measure;
use crate::steering::Orders;

/// The time between SIGTERM and SIGKILL, for a job that its policy or a command stops. Slurm gives the same.
const GRACE: Duration = Duration::from_secs(30);

pub(super) fn send(signal: Signal, processes: impl IntoIterator<Item = u32>) {
    // One that has ended meanwhile needs no signal.
    processes.into_iter().for_each(|id| _ = kill(Pid::from_raw(id as i32), signal));
}

impl Job {
    /// Asks the job's linked programs for a checkpoint. SIGUSR1 would end any other, so it gets none.
    pub(crate) fn request_checkpoint(&mut self) {
        self.pass_on(Signal::SIGUSR1, false);
    }

    /// Sends SIGTERM to the first process and the linked programs, and to the rest when the first has
    /// ended.
    pub(super) fn request_stop(&mut self) {
        self.pass_on(Signal::SIGTERM, false);
    }

    /// If the signal `went_to_our_group`, the processes in that have it already.
    pub(crate) fn pass_on(&mut self, signal: Signal, went_to_our_group: bool) {
        self.meet_linked_programs();
        let has_it = |id: &u32| {
            went_to_our_group && getpgid(Some(Pid::from_raw(*id as i32))) == Ok(getpgrp())
        };
        let mut addressed = BTreeSet::from_iter(self.linked.ids());
        if signal == Signal::SIGUSR1 {
            // One that has called may have become another program since.
            addressed.retain(|&id| measure::catches(id, signal));
            if addressed.is_empty() {
                self.warn(["SIGUSR1 is not passed on: only a program that links qoe can save"]);
            }
            return send(signal, addressed.into_iter().filter(|id| !has_it(id)));
        }
        // Before the signal, since a process that it ends disowns its children.
        let all = self.processes();
        if self.limits.cgroup().is_none() {
            let known = all.iter().copied().chain(self.others());
            self.followers =
                BTreeSet::from_iter(known).into_iter().filter_map(measure::open).collect();
        }
        addressed.insert(self.first.id());
        let launchers = self.batch.is_some().then(|| self.launchers());
        if let Some((batch, found)) = self.batch.as_mut().zip(launchers) {
            // Once a script has ended, its launchers are no longer found beneath it.
            batch.launchers.spared.extend(found.spared);
            batch.launchers.has_steps |= found.has_steps;
        }
        let spared = self.batch.iter().flat_map(|batch| &batch.launchers.spared);
        let spared = BTreeSet::from_iter(spared.copied());
        send(signal, (&addressed - &spared).into_iter().filter(|id| !has_it(id)));
        addressed.extend(spared);
        addressed.extend(all.into_iter().filter(has_it));
        self.stop = Some((signal, addressed));

        // Whatever the job does before it ends should be quick.
        self.thaw();
        self.steering.lift_balloon();
        if !self.linked.is_running() {
            self.warn(self.limits.set_quota(self.steering.quota()).err());
        }
    }

    pub(super) fn stop_with_grace(&mut self, now: Duration) {
        if self.kill_at.is_none() {
            self.kill_at = Some(now + GRACE);
            self.request_stop();
        }
    }

    pub(super) fn obey(&mut self, orders: &Orders, now: Duration) {
        if orders.stop {
            self.stop_with_grace(now);
        }
        if let Some(time) = orders.suspend.filter(|_| self.stop.is_none()) {
            self.thaw_at = self.thaw_at.max(Some(now.saturating_add(time)));
            let failure = self.limits.set_frozen(true).err();
            self.warn(failure);
        }
    }

    pub(super) fn mind_deadlines(&mut self, now: Duration) {
        if self.thaw_at.is_some_and(|time| now >= time) {
            self.thaw();
        }
        // A linked program ends itself if it cannot save, and its save may take longer than this.
        if !self.linked.is_running() && self.kill_at.take_if(|time| now >= *time).is_some() {
            self.warn([format!("the job has not ended {GRACE:?} after SIGTERM, and is killed")]);
            send(Signal::SIGKILL, self.others().into_iter().chain([self.first.id()]));
        }
    }

    pub(super) fn thaw(&mut self) {
        if self.thaw_at.take().is_some() {
            let failure = self.limits.set_frozen(false).err();
            self.warn(failure);
        }
    }
}
