//! Shows and records a run's progress: [`Progress`].

use std::time::Duration;

use rt_control::{Event, Sample, Time};
use rt_core::{Resource, operator};
use rt_policy::ProgressPolicy;
use rt_progress::{Report, Totals, Tracker};

use crate::services::Services;

/// Samples start so far apart.
const SHORTEST_GAP: Duration = Duration::from_secs(1);

/// A curve takes more room than all the rest of a sample, so only one in so many has it.
const SAMPLES_FOR_A_CURVE: u32 = 10;

#[derive(Default)]
pub(super) struct Progress {
    tracker: Tracker,
    next_sample: Duration,
    /// When a sample is next to have the heaps' curve.
    next_curve: Duration,
}

impl Progress {
    pub(super) fn configure(&mut self, policy: &ProgressPolicy) {
        self.tracker.set_window(policy.window);
        self.tracker.set_stall_after(policy.stall_after.unwrap_or(Duration::MAX));
    }

    pub(super) fn tick(&mut self, services: &Services, elapsed: Duration) {
        let journal = &services.context.journal;
        let total = *services.context.total.lock();
        if let Some(total) = total {
            self.tracker.set_total(total as f64);
        }
        let report = self.tracker.sample(elapsed, &Totals::now());
        for event in report.events.iter().map(Event::of_progress) {
            if let Event::PhaseChange { .. } = event {
                services.heaps.look_again();
            }
            journal.tell(event);
        }
        if journal.rank == 0 {
            journal.screen.progress(elapsed, &report);
        }
        *services.report.lock() = report;
        if elapsed >= self.next_sample {
            self.record_sample(services, elapsed);
        }
    }

    pub(super) fn record_last_sample(&mut self, services: &Services, elapsed: Duration) {
        self.next_curve = elapsed;
        self.record_sample(services, elapsed);
    }

    fn record_sample(&mut self, services: &Services, elapsed: Duration) {
        self.next_sample = Sample::next_due(elapsed, SHORTEST_GAP);
        let (usage, total) = (rt_host::usage(), *services.context.total.lock());
        let Report { window_rate: rate_per_s, eta, .. } = *services.report.lock();
        let in_use = operator::domains().into_iter().filter(|declared| declared.used > 0);
        let (heap_bytes, heap_peak_bytes) = services.heaps.size_and_peak();
        let heap_curve = (elapsed >= self.next_curve).then(|| {
            self.next_curve = elapsed + SAMPLES_FOR_A_CURVE * (self.next_sample - elapsed);
            services.heaps.curve_so_far()
        });
        services.context.journal.sample(&Sample {
            time: Time::now(),
            elapsed_s: Some(elapsed.as_secs_f64()),
            done: Some(Totals::now().work()),
            total: total.map(|total| total as f64),
            rate_per_s: Some(rate_per_s),
            eta_s: eta.as_ref().map(Duration::as_secs_f64),
            cpu_s: usage.as_ref().map(|usage| usage.cpu_time.as_secs_f64()),
            cpu_wait_s: rt_host::cpu_wait([std::process::id()]).map(|wait| wait.as_secs_f64()),
            allowed_cores: rt_host::allowed_cores().map(|cores| cores.len()),
            cpu_limit_cores: services.cpu.limit.lock().map(rt_core::Cores::get),
            resident_bytes: usage.map(|usage| usage.memory.get()),
            memory_limit_bytes: Resource::Memory.root().limit(),
            heap_bytes,
            heap_peak_bytes,
            heap_curve: heap_curve.flatten(),
            used: in_use.map(|it| (it.domain.name().to_owned(), it.used)).collect(),
            jobs: None,
        });
    }
}
