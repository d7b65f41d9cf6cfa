//! What one run of a command teaches the next: [`Profile`].

use std::time::Duration;

use rt_core::Cores;
use serde::{Deserialize, Serialize};

use super::arbiter::Version;
use super::curve::{Comparison, Curve};
use super::forecast::Forecast;
use super::headroom::Usage;
use super::job::Job;
use super::needs::Kind;
use crate::Outlook;

/// The age, in windows, that what is kept starts with: enough to be acted on, and to be checked soon.
const AGE: u64 = 100;

/// What a command has been seen to gain from CPU and heap, to need, and to take to save itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    version: Version,
    cpu: Curve,
    heap: Curve,
    /// What its heaps last told of each size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outlook: Option<Outlook>,
    /// The memory that it cannot do without.
    memory_mib: u64,
    save_cost: Option<Duration>,
    is_linked: bool,
    #[serde(default)]
    usage: Usage,
}

impl Profile {
    /// A profile from whole runs of a command: the CPU that each had, and the time that it took.
    pub fn of_cpu_times(runs: &[(Cores, Duration)]) -> Self {
        let usable = runs.iter().filter(|(cpu, time)| cpu.get() > 0.0 && !time.is_zero());
        let points = usable.map(|(cpu, time)| (100.0 * cpu.get(), -time.as_secs_f64().ln()));
        let mut points: Vec<(f64, f64)> = points.collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mean = |alike: &[(f64, f64)]| {
            (alike[0].0, alike.iter().map(|point| point.1).sum::<f64>() / alike.len() as f64)
        };
        let levels: Vec<_> = points.chunk_by(|a, b| b.0 < 1.02 * a.0).map(mean).collect();
        let mut profile = Self::default();
        levels.windows(2).for_each(|it| profile.cpu.add(Comparison::new(it[0], it[1], 1.0, 0)));
        profile
    }

    /// The same, for a command whose heaps have told of this `curve`.
    pub fn with_heap_curve(self, curve: Option<crate::CostCurve>) -> Self {
        let outlook = curve.map(|curve| Outlook { curve, refill_s_per_gib: 0.0, is_settled: true });
        Self { outlook, ..self }
    }

    pub(super) fn of(job: &Job) -> Self {
        let kept = |kind| Curve(job.learner.curves[kind].0.clone());
        // A run that was cut short says less than the one before it.
        let is_telling = job.usage.memory.windows >= job.earlier.memory.windows / 2;
        Self {
            usage: if is_telling && job.usage.memory.windows > 0 { job.usage } else { job.earlier },
            version: Version,
            cpu: kept(Kind::Cpu),
            heap: kept(Kind::Heap),
            outlook: job.outlook().cloned(),
            memory_mib: job.memory_seen,
            save_cost: job.save_cost,
            is_linked: job.is_linked,
        }
    }

    pub(super) fn teach(self, job: &mut Job) {
        for (kind, curve) in [(Kind::Cpu, self.cpu), (Kind::Heap, self.heap)] {
            // It comes from a file that anyone may have edited.
            let is_sane = |it: &Comparison| {
                [it.low, it.high, it.gain].iter().all(|value| value.abs() < 50.0)
                    && it.width() > 0.0
                    && (0.01..1e6).contains(&it.spread)
            };
            for comparison in curve.0.into_iter().filter(is_sane) {
                job.learner.curves[kind].add(Comparison { at: 0, ..comparison });
                job.learner.clock = AGE;
            }
        }
        job.forecast = Forecast::from_earlier(self.outlook);
        job.memory_seen = self.memory_mib.min(super::needs::UNBOUNDED);
        job.save_cost = self.save_cost.map(|cost| cost.min(Duration::from_hours(1)));
        job.is_linked |= self.is_linked;
        job.earlier = self.usage;
    }
}
