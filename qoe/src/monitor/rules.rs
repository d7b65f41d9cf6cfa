//! Feeds the rule engine, and carries out what it decides: [`Rules`].

use std::time::Duration;

use rt_checkpoint::Reason;
use rt_core::{Cores, Moment, operator};
use rt_policy::{Action, Decision, Reading, Rule, RuleEngine};

use crate::journal::Event;
use crate::services::Services;
use crate::{slurm, suspension};

#[derive(Default)]
pub(super) struct Rules {
    pub(super) engine: RuleEngine,
    watches_cpu: bool,
    /// The time since the start and the CPU time, at the last tick.
    last: Option<(Duration, Duration)>,
}

impl Rules {
    pub(super) fn replace(&mut self, rules: &[Rule]) {
        self.engine.replace(rules);
        self.watches_cpu = rules.iter().any(|rule| rule.path().is_none());
    }

    pub(super) fn tick(&mut self, services: &Services, elapsed: Duration) {
        let cpu = self.cpu(elapsed);
        for decision in self.engine.decide(Moment::ORIGIN + elapsed, cpu, read) {
            act(services, decision);
        }
    }

    fn cpu(&mut self, elapsed: Duration) -> Option<Cores> {
        let now =
            self.watches_cpu.then(rt_host::usage).flatten().map(|usage| (elapsed, usage.cpu_time));
        let ((then, used_then), (now, used_now)) =
            std::mem::replace(&mut self.last, now).zip(now)?;
        Cores::new(used_now.saturating_sub(used_then).div_duration_f64(now - then))
    }
}

fn read(path: &str) -> Option<Reading> {
    let domain = operator::find(path)?;
    Some(Reading { used: domain.used(), limit: domain.limit() })
}

fn act(services: &Services, Decision { action, reason, repeated, .. }: Decision) {
    let (alarm, journal) = (services.checkpointer.alarm(), &services.context.journal);
    if !repeated {
        let event = Event::Rule { action: action.to_string(), reason: reason.clone() };
        match action {
            // The last line of the run says it.
            Action::Stop => journal.record(event),
            _ => journal.tell(event),
        }
    }
    match action {
        Action::Checkpoint => alarm.checkpoint(Reason::Rule),
        Action::Stop => {
            services.stopping_rule.lock().get_or_insert(reason);
            alarm.stop(Reason::Rule);
        }
        Action::Migrate => slurm::migrate(reason, journal),
        Action::ShrinkHeap => services.heaps.shrink(),
        Action::Suspend(time) => suspension::begin(time, alarm),
        Action::Call(name) => services.callbacks.call(&name, reason),
        Action::Log => {}
    }
}
