//! Answers for a [`Job`] that has no control socket of its own.

use std::time::Duration;

use rt_control::{
    Allocation, Controlled, DomainUse, Event, Interest, LivePolicy, Progress, Request, Server,
    State, Status, Usage,
};
use rt_core::{Bytes, Cores, Unit};
use rt_host::cgroup::Control;
use rt_policy::Policy;
use rt_policy::file::Fault;

use super::idle::{CPU_TIME, MEMORY};
use super::{Job, limits};
use crate::measure::Counters;

pub(super) enum Socket {
    Closed,
    Open(Server),
    /// It could not be had, and is not tried again while it is wanted.
    Failed,
}

impl Socket {
    pub(super) fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        let server = if let Self::Open(server) = self { Some(server) } else { None };
        server.into_iter().flat_map(Server::interests)
    }
}

impl Job {
    /// Listens once the folder is known, except while a linked program answers for itself.
    pub(super) fn serve(&mut self) {
        let mut socket = std::mem::replace(&mut self.socket, Socket::Closed);
        let Some(dir) = self.log.dir().filter(|_| !self.linked.is_running()) else { return };
        // It stays until the logs are complete, but does not come back for the end.
        if matches!(socket, Socket::Closed) && self.processes.end.is_none() {
            socket = Server::bind(dir).map(Socket::Open).unwrap_or_else(|error| {
                self.log.warn([format!("`qoe stop` and `qoe set` cannot reach this job: {error}")]);
                Socket::Failed
            });
        }
        if let Socket::Open(server) = &mut socket {
            server.serve(Duration::ZERO, |request| self.answer(request));
        }
        self.socket = socket;
    }

    /// Has the linked program answer `request`, or answers it if none runs.
    pub(crate) fn forward(&mut self, request: Request) -> Result<Status, String> {
        match self.linked.ask(&request) {
            Some(reply) => reply.map_err(|error| error.to_string()),
            None => self.answer(request),
        }
    }

    /// Puts a supervisor's ceilings on the job, and on each linked program that runs in it.
    pub(crate) fn allot_to_all(
        &mut self,
        allocation: Allocation,
        supervisor: &str,
        why: Option<String>,
    ) {
        let supervisor = Some(supervisor.to_owned());
        let allot = |why| Request::Allot { allocation, supervisor: supervisor.clone(), why };
        self.linked.allot(&allot(why.clone()), allot(None));
        let refusal = self.allot(allocation, supervisor, why).err();
        self.log.warn(refusal);
    }

    /// Its status while no linked program runs. The work of one that has run, and that of the script
    /// around it, have no unit in common.
    pub(crate) fn status_from_outside(&mut self) -> Status {
        let mut status = self.status();
        if self.linked.programs.was_seen() {
            let Progress { unit, phase_changes, .. } = status.progress;
            status.progress = Progress { unit, phase_changes, ..Progress::default() };
        }
        status
    }

    /// Puts the figures of the whole job in the place of a linked program's own.
    pub(crate) fn count_all_processes(&mut self, status: &mut Status) {
        self.count(self.processes.age(), false);
        let Counters { time, cpu_time, memory, .. } = self.watching.counters;
        status.identity.process = Some(self.processes.first());
        status.elapsed_s = Some(time.as_secs_f64());
        status.usage.cpu_s = Some(cpu_time.as_secs_f64());
        status.usage.resident_bytes = memory.map(Bytes::get);
    }
}

impl Controlled for Job {
    fn live_policy(&mut self) -> &mut LivePolicy {
        &mut self.live
    }

    fn apply(&mut self) -> Vec<String> {
        let policy = self.live.layers.in_force();
        if policy.rules != self.steering.policy.rules {
            self.thaw();
        }
        self.steering.configure(policy);
        if self.linked.programs.was_seen() || self.is_stopping() {
            self.steering.lift_balloon();
        }
        if self.linked.is_running() { Vec::new() } else { self.enforce() }
    }

    fn admit(&self, key: &str) -> Result<Option<Unit>, Fault> {
        let obstacle = match key {
            "cpu" => self.limits.obstacle(Control::Cpu),
            MEMORY => self.limits.obstacle(Control::Memory),
            CPU_TIME => None,
            _ => {
                let cause = "the program does not link qoe, and so has no such limit";
                return Err(Fault::new(cause, "set cpu, memory or cpu_time"));
            }
        };
        obstacle.map_or(Ok(None), |obstacle| {
            Err(Fault::new(format!("this needs a cgroup: {obstacle}"), "see `qoe doctor`"))
        })
    }

    fn check(&self, policy: &Policy) -> Result<(), String> {
        if let Some((limit, used)) = limits::memory_limit(policy).zip(self.watching.counters.memory)
            && limit < used
            && Some(limit) != limits::memory_limit(&self.steering.policy)
        {
            return Err(format!(
                "the job uses {used}, and under a limit of {limit} the kernel could kill it\n  \
                 help: set a higher limit, or stop the job"
            ));
        }
        Ok(())
    }

    fn can_have_heaps(&self) -> bool {
        false
    }

    fn checkpoint(&mut self) -> Result<(), String> {
        self.saving().request_checkpoint(&|_| false)
    }

    fn stop(&mut self, why: String) {
        self.stop_because(&why, false);
    }

    /// A linked program tells of the same things itself.
    fn tell(&mut self, event: Event) {
        if !self.linked.is_running() {
            self.log.record(event);
        }
    }

    /// The job as seen from outside, with the counters of the last look.
    fn measure(&self) -> Status {
        let Counters { time, cpu_time, memory, .. } = self.watching.counters;
        let mut status = self.log.status().clone();
        status.elapsed_s = Some(time.as_secs_f64());
        status.state = State::of_live_job(self.is_stopping(), self.limits.thaw_at.is_some());
        status.message = self.stop.why.clone();
        status.checkpoints.can_save = self.own_saving.can_save();
        if status.progress.unit.is_some() {
            status.progress.take(&self.steering.report);
        }
        let policy = &self.steering.policy;
        let holds = |control| self.limits.obstacle(control).is_none();
        let quota = self.steering.quota().filter(|_| holds(Control::Cpu));
        let memory_limit = limits::memory_limit(policy).filter(|_| holds(Control::Memory));
        let of_cpu_time = policy.terms(CPU_TIME).and_then(|terms| terms.limit).map(|limit| {
            DomainUse::new(CPU_TIME, Unit::Microseconds, cpu_time.as_micros() as u64, Some(limit))
        });
        status.usage = Usage {
            cpu_s: Some(cpu_time.as_secs_f64()),
            cpu_cores: self.watching.gauge.cores(time, cpu_time).map(Cores::get),
            cpu_limit_cores: quota.map(Cores::get),
            resident_bytes: memory.map(Bytes::get),
            memory_limit_bytes: memory_limit.map(Bytes::get),
            domains: Vec::from_iter(of_cpu_time),
            ..Usage::default()
        };
        status
    }
}
