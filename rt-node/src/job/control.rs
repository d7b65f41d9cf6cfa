//! Answers for a [`Job`] that has no control socket of its own.

use std::time::Duration;

use rt_control::{Allocation, DomainUse, Request, Server, State, Status, Time};
use rt_core::{Bytes, Cores, Unit};
use rt_host::cgroup::Control;
use rt_policy::Ceilings;
use rt_policy::file::Fault;

use super::Job;
use crate::idle::{CPU_TIME, MEMORY};
use crate::{Event, limits};

impl Job {
    /// Listens once the folder is known, except while a linked program answers for itself.
    pub(super) fn serve(&mut self) {
        // It stays until the logs are complete, but does not come back for the end.
        let is_wanted = !self.linked.is_running() && (self.end.is_none() || self.server.is_some());
        let dir = self.logbook.dir().filter(|_| is_wanted);
        let Some(dir) = dir else { return self.server = None };
        let server = self.server.take().unwrap_or_else(|| {
            let server = Server::bind(dir).inspect_err(|error| {
                let message = format!("`qoe stop` and `qoe set` cannot reach this job: {error}");
                self.news.push(Event::warning(message));
            });
            server.ok()
        });
        self.server = Some(server.map(|mut server| {
            server.serve(Duration::ZERO, |request| self.answer(request));
            server
        }));
    }

    /// Does what is asked of a job whose program is not linked.
    pub(crate) fn answer(&mut self, request: Request) -> Result<Status, String> {
        match request {
            Request::Status => {}
            Request::Checkpoint { job: None } => {
                return Err("the program does not link qoe, and so cannot save".to_owned());
            }
            Request::Stop { job: None, why } => {
                let why = why.unwrap_or_else(|| "`qoe stop` asked for it".to_owned());
                self.stopped_because.get_or_insert(why);
                self.stop_with_grace(self.start.elapsed());
            }
            Request::Set { job: None, settings } => self.set(settings)?,
            Request::Allot { allocation, supervisor, why } => {
                self.allot(allocation, supervisor, why)?;
            }
            _ => return Err("this is a job, and the request is for a supervisor".to_owned()),
        }
        Ok(self.status())
    }

    fn set(&mut self, settings: Vec<String>) -> Result<(), String> {
        let mut layers = self.layers.clone();
        for setting in &settings {
            let admit = |key: &str| self.admit(key).map(|()| None);
            layers.set(setting, admit).map_err(|error| error.to_string())?;
        }
        let limit = limits::memory_limit(&layers.in_force());
        if let Some((limit, used)) = limit.zip(self.counters.memory)
            && limit < used
            && Some(limit) != limits::memory_limit(&self.steering.policy)
        {
            return Err(format!(
                "the job uses {used}, and under a limit of {limit} the kernel could kill it\n  \
                 help: set a higher limit, or stop the job"
            ));
        }
        // What failed before is no fault of these settings.
        let known = self.enforce();
        let before = std::mem::replace(&mut self.layers, layers);
        if let Some(failure) = self.settle().into_iter().find(|it| !known.contains(it)) {
            self.layers = before;
            self.settle();
            return Err(failure);
        }
        self.news.push(Event::Set { settings });
        Ok(())
    }

    fn admit(&self, key: &str) -> Result<(), Fault> {
        let obstacle = match key {
            "cpu" => self.limits.obstacle(Control::Cpu),
            MEMORY => self.limits.obstacle(Control::Memory),
            CPU_TIME => None,
            _ => {
                let cause = "the program does not link qoe, and so has no such limit";
                return Err(Fault::new(cause, "set cpu, memory or cpu_time"));
            }
        };
        obstacle.map_or(Ok(()), |obstacle| {
            Err(Fault::new(format!("this needs a cgroup: {obstacle}"), "see `qoe doctor`"))
        })
    }

    /// Puts a supervisor's ceilings on the job. What of them has no effect gets a warning.
    pub(crate) fn allot(
        &mut self,
        allocation: Allocation,
        supervisor: Option<String>,
        why: Option<String>,
    ) -> Result<(), String> {
        let (cpu, memory) = (allocation.cpu()?, allocation.memory_bytes.map(Bytes::new));
        self.layers.ceilings = Ceilings { cpu, memory, heap: None };
        (self.told.allocation, self.told.supervisor) = (Some(allocation), supervisor);
        self.news.extend(why.map(|reason| Event::Allotted { reason }));
        let idle = self.settle();
        if std::mem::replace(&mut self.unallotted, idle.clone()) != idle {
            self.warn(idle);
        }
        Ok(())
    }

    /// The job as seen from outside, with the counters of the last tick.
    fn status(&self) -> Status {
        let mut status = self.figures();
        self.logbook.dir().inspect(|dir| status.place(dir));
        status
    }

    /// The same without its folder, which takes a system call for each part of the path.
    pub(super) fn figures(&self) -> Status {
        let (mut status, report) = (self.told.clone(), &self.steering.report);
        let (elapsed, cpu_time) = self.steering.last_look();
        (status.time, status.elapsed_s) = (Some(Time::now()), Some(elapsed.as_secs_f64()));
        status.state = match (&self.stop, self.thaw_at) {
            (Some(_), _) => State::Stopping,
            (None, Some(_)) => State::Suspended,
            (None, None) => State::Running,
        };
        status.message = self.stopped_because.clone();
        if status.unit.is_some() {
            (status.done, status.total) = (Some(report.done), report.total);
            status.rate_per_s = Some(report.window_rate);
            status.eta_s = report.eta.as_ref().map(Duration::as_secs_f64);
        }
        let holds = |control| self.limits.obstacle(control).is_none();
        status.cpu_s = Some(cpu_time.as_secs_f64());
        status.cpu_cores = self.gauge.cores(elapsed, cpu_time).map(Cores::get);
        status.cpu_limit_cores =
            self.steering.quota().filter(|_| holds(Control::Cpu)).map(Cores::get);
        status.resident_bytes = self.counters.memory.map(Bytes::get);
        status.memory_limit_bytes = self.memory_limit().map(Bytes::get);
        let quota = self.steering.policy.terms(CPU_TIME).and_then(|terms| terms.limit);
        status.domains = Vec::from_iter(quota.map(|limit| {
            DomainUse::new(CPU_TIME, Unit::Microseconds, cpu_time.as_micros() as u64, Some(limit))
        }));
        status.settings = self.layers.settings();
        status
    }

    /// The limit, if it holds.
    pub(super) fn memory_limit(&self) -> Option<Bytes> {
        let holds = self.limits.obstacle(Control::Memory).is_none();
        limits::memory_limit(&self.steering.policy).filter(|_| holds)
    }
}
