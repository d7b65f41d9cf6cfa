//! What the keeper of a shared job needs of a [`Job`], beyond what `qoe run` does.

use std::time::Duration;

use nix::sys::signal::Signal;
use rt_control::handover::Arrival;
use rt_control::{Controlled, Interest, Request, Server, Status};
use rt_core::Bytes;
use rt_host::cgroup::Control;

use super::Job;
use super::signals::send;
use crate::idle::CPU_TIME;
use crate::{Event, TICK};

/// How often a job is ticked that has nothing to decide, if no supervisor calls.
const IDLE: Duration = Duration::from_secs(2);

impl Job {
    /// How long the next tick can wait, unless one of the [interests](Self::interests) is ready.
    pub(crate) fn patience(&self) -> Duration {
        let policy = &self.steering.policy;
        let is_steered = !self.linked.is_running()
            && (!policy.rules.is_empty() || policy.terms(CPU_TIME).is_some());
        let is_settling = !self.is_settled && !self.linked.was_seen;
        if is_steered || is_settling || self.stop.is_some() || self.end.is_some() {
            TICK
        } else {
            IDLE
        }
    }

    pub(crate) fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        let server = self.server.iter().flatten().flat_map(Server::interests);
        server.chain([Interest::Read(self.calls())])
    }

    /// Tells a linked program that is starting of its ceilings. It hears again through its socket.
    pub(super) fn greet(&mut self, call: &Arrival) {
        let status = self.status();
        let Some(allocation) = status.allocation else { return };
        let unlogged = self.news.iter().rev().find_map(|event| match event {
            Event::Allotted { reason } => Some(reason),
            _ => None,
        });
        let why = unlogged.or(self.told.decision.as_ref().map(|note| &note.text)).cloned();
        let allot = Request::Allot { allocation, supervisor: status.supervisor, why };
        call.greet(&allot);
    }

    /// The one that has run longest.
    pub(crate) fn linked_program(&self) -> Option<u32> {
        self.linked.first()
    }

    pub(crate) fn has_cgroup(&self) -> bool {
        self.limits.cgroup().is_some()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stop.is_some()
    }

    /// Freezes it for so long from now, or thaws it.
    pub(crate) fn hold(&mut self, time: Option<Duration>) {
        let Some(time) = time.filter(|_| self.stop.is_none() && self.end.is_none()) else {
            return self.thaw();
        };
        if self.thaw_at.replace(self.start.elapsed() + time).is_none() {
            let obstacle = self.limits.obstacle(Control::Freeze);
            self.warn(obstacle.map(|why| format!("the job runs on, and is not frozen: {why}")));
            let failure = self.limits.set_frozen(true).err();
            self.warn(failure);
        }
    }

    pub(crate) fn kill(&mut self) {
        self.thaw();
        send(Signal::SIGKILL, self.processes().into_iter().chain(self.linked.ids()));
    }

    pub(crate) fn signal_others(&self, signal: Signal) {
        send(signal, self.others());
    }

    /// The work of a linked program and that of the script around it have no unit in common.
    pub(crate) fn status_from_outside(&mut self) -> Status {
        let mut status = self.status();
        if self.linked.was_seen {
            (
                status.progress.done,
                status.progress.total,
                status.progress.rate_per_s,
                status.progress.eta_s,
            ) = (None, None, None, None);
        }
        status
    }

    /// Puts the figures of the whole job in the place of a linked program's own.
    pub(crate) fn count_all_processes(&mut self, status: &mut Status) {
        self.counters.update(self.first.id(), &self.limits, false);
        status.elapsed_s = Some(self.start.elapsed().as_secs_f64());
        status.usage.cpu_s = Some(self.counters.cpu_time.as_secs_f64());
        status.usage.resident_bytes = self.counters.memory.map(Bytes::get);
        status.identity.process = Some(self.first.id());
    }
}
