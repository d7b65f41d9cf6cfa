//! Answers the requests that come through the run's control socket.

use rt_checkpoint::Reason;
use rt_control::{Controlled, DomainUse, Event, LivePolicy, State, Status, Usage};
use rt_core::{Cores, Resource, Unit, operator};
use rt_policy::file::Fault;
use rt_progress::Totals;

use super::Monitor;
use crate::governor::process_time;
use crate::{slurm, suspension};

/// A status stays cheap in a program with thousands of domains.
const LISTED_DOMAINS: usize = 100;

impl Controlled for Monitor<'_> {
    fn live_policy(&mut self) -> &mut LivePolicy {
        &mut self.live
    }

    /// Each part of the runtime warns by itself of what it cannot do.
    fn apply(&mut self) -> Vec<String> {
        self.settle();
        Vec::new()
    }

    fn admit(&self, key: &str) -> Result<Option<Unit>, Fault> {
        let refuse = |cause: &str, remedy: &str| Err(Fault::new(cause, remedy));
        match (key, operator::find(key)) {
            ("heap", _) if self.services.heaps.count() == 0 => {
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

    fn can_have_heaps(&self) -> bool {
        true
    }

    fn checkpoint(&mut self) -> Result<(), String> {
        let alarm = self.services.checkpointer.alarm();
        if !alarm.can_stop() {
            return Err("the program has no live saver, and so no state to save now".to_owned());
        }
        alarm.checkpoint(Reason::Command);
        Ok(())
    }

    fn stop(&mut self, why: String) {
        let alarm = self.services.checkpointer.alarm();
        self.services.stopping_command.lock().get_or_insert(why);
        alarm.stop(Reason::Command);
        suspension::tend(alarm);
    }

    fn tell(&mut self, event: Event) {
        self.services.context.journal.tell(event);
    }

    fn measure(&self) -> Status {
        let (services, alarm) = (self.services, self.services.checkpointer.alarm());
        let (elapsed, cpu_time) = (self.start.elapsed(), process_time());
        let mut status = services.context.journal.status();
        status.elapsed_s = Some(elapsed.as_secs_f64());
        status.state = State::of_live_job(alarm.stop_reason().is_some(), suspension::is_on());
        status.message = services.stop_cause();
        status.checkpoints.can_save = alarm.can_stop();
        status.allocation = slurm::allocation();

        status.progress.take(&services.report.lock());
        // These two may have moved since the last tick.
        status.progress.done = Some(Totals::now().work());
        status.progress.total = services.context.total.lock().map(|total| total as f64);

        let cpu_limit_cores = services.cpu.limit.lock().map(Cores::get);
        status.usage = Usage {
            cpu_s: Some(cpu_time.as_secs_f64()),
            cpu_cores: self.gauge.cores(elapsed, cpu_time).map(Cores::get),
            cpu_limit_cores,
            resident_bytes: rt_host::usage().map(|usage| usage.memory.get()),
            memory_limit_bytes: Resource::Memory.root().limit(),
            domains: domains(),
            ..Usage::default()
        };
        services.heaps.describe(&mut status.usage);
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
