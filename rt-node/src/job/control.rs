//! Answers for a [`Job`] that has no control socket of its own.

use std::time::Duration;

use rt_control::{Controlled, DomainUse, LivePolicy, Server, State, Status, Usage};
use rt_core::{Bytes, Cores, Unit};
use rt_host::cgroup::Control;
use rt_policy::Policy;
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
            self.told.place(dir);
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

    /// The limit, if it holds.
    pub(super) fn memory_limit(&self) -> Option<Bytes> {
        let holds = self.limits.obstacle(Control::Memory).is_none();
        limits::memory_limit(&self.steering.policy).filter(|_| holds)
    }
}

impl Controlled for Job {
    fn live_policy(&mut self) -> &mut LivePolicy {
        &mut self.live
    }

    fn apply(&mut self) -> Vec<String> {
        self.settle()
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
        if let Some((limit, used)) = limits::memory_limit(policy).zip(self.counters.memory)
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

    fn heaps(&self) -> Option<usize> {
        None
    }

    fn checkpoint(&mut self) -> Result<(), String> {
        Err("the program does not link qoe, and so cannot save".to_owned())
    }

    fn stop(&mut self, why: String) {
        self.stopped_because.get_or_insert(why);
        self.stop_with_grace(self.start.elapsed());
    }

    /// A linked program tells of the same things itself.
    fn tell(&mut self, event: Event) {
        if !self.linked.is_running() {
            self.news.push(event);
        }
    }

    fn measure(&self) -> Status {
        let mut status = self.told.clone();
        let (elapsed, cpu_time) = self.steering.last_look();
        status.elapsed_s = Some(elapsed.as_secs_f64());
        status.state = State::of_live_job(self.stop.is_some(), self.thaw_at.is_some());
        status.message = self.stopped_because.clone();
        if status.progress.unit.is_some() {
            status.progress.take(&self.steering.report);
        }
        let has_quota = self.limits.obstacle(Control::Cpu).is_none();
        let cpu_time_limit = self.steering.policy.terms(CPU_TIME).and_then(|terms| terms.limit);
        status.usage = Usage {
            cpu_s: Some(cpu_time.as_secs_f64()),
            cpu_cores: self.gauge.cores(elapsed, cpu_time).map(Cores::get),
            cpu_limit_cores: self.steering.quota().filter(|_| has_quota).map(Cores::get),
            resident_bytes: self.counters.memory.map(Bytes::get),
            memory_limit_bytes: self.memory_limit().map(Bytes::get),
            domains: Vec::from_iter(cpu_time_limit.map(|limit| {
                DomainUse::new(
                    CPU_TIME,
                    Unit::Microseconds,
                    cpu_time.as_micros() as u64,
                    Some(limit),
                )
            })),
            ..Usage::default()
        };
        status
    }
}
