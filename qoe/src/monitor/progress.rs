//! Shows and records a run's progress: [`Progress`].

use std::time::Duration;

use rt_core::{Resource, operator};
use rt_policy::ProgressPolicy;
use rt_progress::{Report, Totals, Tracker};

use crate::Runtime;
use crate::journal::{Event, Journal, Sample};

/// Samples start a second apart, and thin out to one a minute after ten hours.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Progress {
    tracker: Tracker,
    next_sample: Duration,
}

impl Progress {
    pub(super) fn configure(&mut self, policy: &ProgressPolicy) {
        self.tracker.set_window(policy.window);
        self.tracker.set_stall_after(policy.stall_after.unwrap_or(Duration::MAX));
    }

    pub(super) fn tick(&mut self, runtime: &Runtime, elapsed: Duration) {
        let journal = &runtime.ties.journal;
        let total = *runtime.ties.total.lock();
        if let Some(total) = total {
            self.tracker.set_total(total as f64);
        }
        let report = self.tracker.sample(elapsed, &Totals::now());
        report.events.iter().for_each(|event| tell(journal, event));
        if report.events.iter().any(|event| matches!(event, rt_progress::Event::PhaseChange { .. }))
        {
            runtime.heaps.look_again();
        }
        if journal.rank == 0 {
            journal.screen.progress(elapsed, &report);
        }
        *runtime.report.lock() = report;
        if elapsed >= self.next_sample {
            self.record_sample(runtime, elapsed);
        }
    }

    pub(super) fn record_sample(&mut self, runtime: &Runtime, elapsed: Duration) {
        self.next_sample = elapsed + (elapsed / 600).clamp(SHORTEST_GAP, LONGEST_GAP);
        let (usage, total) = (rt_host::usage(), *runtime.ties.total.lock());
        let Report { window_rate: rate_per_s, eta, .. } = *runtime.report.lock();
        let in_use = operator::domains().into_iter().filter(|declared| declared.used > 0);
        runtime.ties.journal.sample(&Sample {
            elapsed_s: elapsed.as_secs_f64(),
            done: Totals::now().work(),
            total: total.map(|total| total as f64),
            rate_per_s,
            eta_s: eta.as_ref().map(Duration::as_secs_f64),
            cpu_s: usage.as_ref().map(|usage| usage.cpu_time.as_secs_f64()),
            cpu_limit_cores: runtime.cpu.limit.lock().map(rt_core::Cores::get),
            resident_bytes: usage.map(|usage| usage.memory.get()),
            memory_limit_bytes: Resource::Memory.root().limit(),
            heaps: runtime.heaps.sizes(),
            used: in_use.map(|declared| (declared.domain.name(), declared.used)).collect(),
        });
    }
}

fn tell(journal: &Journal, event: &rt_progress::Event) {
    use rt_progress::Event::{PhaseChange, Recovery, Stall};
    journal.record(&match *event {
        PhaseChange { from, to } => Event::PhaseChange { from_per_s: from, to_per_s: to },
        Stall { idle } => Event::Stall { idle_s: idle.as_secs_f64() },
        Recovery { idle } => Event::Recovery { idle_s: idle.as_secs_f64() },
    });
    if let Some(line) = rt_screen::news(event) {
        journal.say(line);
    }
}
