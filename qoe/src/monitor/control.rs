//! Answers the requests that come through the run's control socket.

use std::time::Duration;

use rt_checkpoint::Reason;
use rt_control::{Allocation, DomainUse, Request, State, Status, Time};
use rt_core::{Bytes, Cores, Resource, Unit, operator};
use rt_policy::Ceilings;
use rt_policy::file::Fault;
use rt_progress::Totals;

use super::Monitor;
use crate::governor::process_time;
use crate::journal::Event;
use crate::{slurm, suspension};

/// A status stays cheap in a program with thousands of domains.
const LISTED_DOMAINS: usize = 100;

/// What a supervisor has last said.
#[derive(Default)]
pub(super) struct Allotted {
    allocation: Option<Allocation>,
    supervisor: Option<String>,
}

/// The ceilings for `allocation`, in a program that has so many `heaps`.
fn ceilings(allocation: Allocation, heaps: usize) -> Result<Ceilings, String> {
    Ok(Ceilings {
        cpu: allocation.cpu()?,
        memory: allocation.memory_bytes.map(Bytes::new),
        heap: allocation.heap_bytes.map(|all| Bytes::new((all / heaps.max(1) as u64).max(1))),
    })
}

impl Monitor<'_> {
    pub(super) fn answer(&mut self, request: Request) -> Result<Status, String> {
        // Before the request takes effect, so that a checkpoint which it brings about is later.
        let time = Time::now();
        let (runtime, alarm) = (self.runtime, self.runtime.checkpointer.alarm());
        match request {
            Request::Status => {}
            Request::Checkpoint { job: None } if !alarm.can_stop() => {
                return Err("the program has no live saver, and so no state to save now".to_owned());
            }
            Request::Checkpoint { job: None } => alarm.checkpoint(Reason::Command),
            Request::Stop { job: None, why } => {
                let why = why.unwrap_or_else(|| "`qoe stop` asked for it".to_owned());
                runtime.stopping_command.lock().get_or_insert(why);
                alarm.stop(Reason::Command);
                suspension::tend(alarm);
            }
            Request::Set { job: None, settings } => self.set(&settings)?,
            Request::Allot { allocation, supervisor, why } => {
                self.allot(allocation, supervisor)?;
                why.inspect(|reason| runtime.ties.journal.record(&Event::Allotted { reason }));
            }
            _ => return Err("this is a job, and the request is for a supervisor".to_owned()),
        }
        Ok(self.status(time))
    }

    fn set(&mut self, settings: &[String]) -> Result<(), String> {
        let mut layers = self.layers.clone();
        for setting in settings {
            layers.set(setting, |key| self.admit(key)).map_err(|error| error.to_string())?;
        }
        self.layers = layers;
        self.settle();
        let journal = &self.runtime.ties.journal;
        journal.record(&Event::Set { settings });
        journal.say(format_args!("the user has set {}", settings.join(" ")));
        Ok(())
    }

    fn admit(&self, key: &str) -> Result<Option<Unit>, Fault> {
        let refuse = |cause: &str, remedy: &str| Err(Fault::new(cause, remedy));
        match (key, operator::find(key)) {
            ("heap", _) if self.runtime.heaps.count() == 0 => {
                refuse("the program has no elastic heap", "limit all its memory with `memory=`")
            }
            ("cpu" | "heap", _) => Ok(None),
            (_, Some(_)) if key.starts_with("memory/") && !operator::allocator_installed() => {
                refuse(
                    "without `qoe::Allocator`, allocations are not charged to this domain",
                    "limit all its memory with `memory=`",
                )
            }
            (_, Some(domain)) if domain.name() == key => Ok(Some(domain.attributes().unit)),
            _ => {
                let known = operator::domains().into_iter().take(LISTED_DOMAINS);
                let known = Vec::from_iter(known.map(|declared| declared.domain.name()));
                let remedy = format!("set one of cpu, heap, {}", known.join(", "));
                refuse("the program has no such domain", &remedy)
            }
        }
    }

    pub(super) fn allot(
        &mut self,
        allocation: Allocation,
        supervisor: Option<String>,
    ) -> Result<(), String> {
        allocation.cpu()?;
        self.allotted = Allotted { allocation: Some(allocation), supervisor };
        self.share_out();
        Ok(())
    }

    /// Keeps the ceilings right as heaps come and go.
    pub(super) fn share_out(&mut self) {
        if let Some(allocation) = self.allotted.allocation
            && let Ok(ceilings) = ceilings(allocation, self.runtime.heaps.count())
            && std::mem::replace(&mut self.layers.ceilings, ceilings) != ceilings
        {
            self.settle();
        }
    }

    fn status(&self, time: Time) -> Status {
        let (runtime, alarm) = (self.runtime, self.runtime.checkpointer.alarm());
        let mut status = runtime.ties.journal.status();
        let (elapsed, cpu_time) = (self.start.elapsed(), process_time());
        (status.time, status.elapsed_s) = (Some(time), Some(elapsed.as_secs_f64()));
        status.done = Some(Totals::now().work());
        status.total = runtime.ties.total.lock().map(|total| total as f64);
        {
            let report = runtime.report.lock();
            status.rate_per_s = Some(report.window_rate);
            status.eta_s = report.eta.as_ref().map(Duration::as_secs_f64);
        }
        status.state = match alarm.stop_reason() {
            Some(_) => State::Stopping,
            None if suspension::is_on() => State::Suspended,
            None => State::Running,
        };
        status.message = runtime.stop_cause();
        status.can_save = alarm.can_stop();
        status.cpu_s = Some(cpu_time.as_secs_f64());
        status.cpu_cores = self.gauge.cores(elapsed, cpu_time).map(Cores::get);
        status.cpu_limit_cores = runtime.cpu.limit.lock().map(Cores::get);
        status.resident_bytes = rt_host::usage().map(|usage| usage.memory.get());
        status.memory_limit_bytes = Resource::Memory.root().limit();
        runtime.heaps.describe(&mut status);
        status.domains = domains();
        status.settings = self.layers.settings();
        status.allocation = self.allotted.allocation.or_else(slurm::allocation);
        status.supervisor.clone_from(&self.allotted.supervisor);
        status
    }
}

fn domains() -> Vec<DomainUse> {
    let of_note = operator::domains().into_iter().filter(|declared| {
        let is_idle = declared.used == 0 && declared.limit.is_none();
        !is_idle && !declared.ended && declared.domain != Resource::Memory.root()
    });
    let describe = |declared: operator::Declared| {
        let (name, unit) = (declared.domain.name(), declared.domain.attributes().unit);
        DomainUse::new(name, unit, declared.used, declared.limit)
    };
    of_note.take(LISTED_DOMAINS).map(describe).collect()
}
