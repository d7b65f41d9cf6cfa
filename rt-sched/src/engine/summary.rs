//! The figures by which schedulers are compared.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{Outcome, Period, Record, Status};
use crate::model::{Job, Span};

/// A job shorter than this counts as this long in its slowdown (Feitelson and others, 1997).
const SLOWDOWN_BOUND: Span = Span::secs(10);

/// One scheduler's results on one workload. Waits and slowdowns are those of finished jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Summary {
    /// The scheduler's name.
    pub scheduler: String,
    /// All the jobs that were submitted.
    pub jobs: usize,
    /// Those that did all their work.
    pub finished: usize,
    /// Those that were turned away or given up.
    pub refused: usize,
    /// Those that finished after their deadline.
    pub late: usize,
    /// The mean time until the first start.
    pub mean_wait_s: f64,
    /// The median wait.
    pub p50_wait_s: f64,
    /// The wait that 90% did not exceed.
    pub p90_wait_s: f64,
    /// The wait that 95% did not exceed.
    pub p95_wait_s: f64,
    /// The wait that 99% did not exceed.
    pub p99_wait_s: f64,
    /// The longest wait.
    pub max_wait_s: f64,
    /// The mean time until the end.
    pub mean_turnaround_s: f64,
    /// The mean of turnaround over run time, with run times of at least 10 s and never below 1.
    pub mean_bounded_slowdown: f64,
    /// The share of the hosts' CPU that jobs held, overheads and lost work included.
    pub utilisation: f64,
    /// The share of the hosts' memory that jobs held.
    pub memory_utilisation: f64,
    /// The time from the first submission to the last end.
    pub makespan_s: f64,
    /// Work that was done and then thrown away.
    pub lost_core_hours: f64,
    /// CPU that was held without work, as while suspending and resuming.
    pub overhead_core_hours: f64,
    /// How often a job was stopped with its work kept.
    pub suspensions: u64,
    /// How often a job was stopped with its work lost.
    pub cancellations: u64,
    /// What the jobs paid.
    pub revenue: f64,
    /// Results that only this scheduler has.
    #[serde(flatten, serialize_with = "with_whole_counts")]
    pub figures: BTreeMap<String, f64>,
    /// The wait at each percentile from 0 to 100: empty if no job finished.
    #[serde(skip)]
    pub wait_percentiles: Vec<Duration>,
    /// The load over time.
    #[serde(skip)]
    pub timeline: Vec<Period>,
}

/// Most of a scheduler's own figures are counts, which a reader of JSON expects as integers.
fn with_whole_counts<S: Serializer>(
    figures: &BTreeMap<String, f64>,
    to: S,
) -> Result<S::Ok, S::Error> {
    let mut map = to.serialize_map(Some(figures.len()))?;
    for (name, &value) in figures {
        match value as u64 {
            count if count as f64 == value => map.serialize_entry(name, &count)?,
            _ => map.serialize_entry(name, &value)?,
        }
    }
    map.end()
}

impl Outcome {
    /// The figures of this outcome of `jobs`, under the name `scheduler`.
    pub(crate) fn summary(&self, scheduler: &str, jobs: &[Job]) -> Summary {
        let finished = |(record, _): &(&Record, &Job)| record.status == Status::Finished;
        let mut waits = Vec::with_capacity(jobs.len());
        let (mut waited, mut turnaround, mut slowdown, mut late) = (0.0, 0.0, 0.0, 0);
        for (record, job) in self.records.iter().zip(jobs).filter(finished) {
            let (wait, taken) = (record.wait(job).unwrap_or_default(), record.end - job.ready());
            waits.push(wait);
            waited += wait.as_secs();
            turnaround += taken.as_secs();
            slowdown += (taken.as_secs() / job.work.max(SLOWDOWN_BOUND).as_secs()).max(1.0);
            late += usize::from(job.terms().deadline.is_some_and(|deadline| record.end > deadline));
        }
        let count = waits.len();
        let wait_percentiles = percentiles(&mut waits);
        let wait_at = |percent| wait_percentiles.get(percent).map_or(0.0, |w: &Span| w.as_secs());
        let ratio = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        let totals = &self.totals;
        Summary {
            scheduler: scheduler.to_owned(),
            jobs: jobs.len(),
            finished: count,
            refused: jobs.len() - count,
            late,
            mean_wait_s: ratio(waited, count as f64),
            p50_wait_s: wait_at(50),
            p90_wait_s: wait_at(90),
            p95_wait_s: wait_at(95),
            p99_wait_s: wait_at(99),
            max_wait_s: wait_at(100),
            mean_turnaround_s: ratio(turnaround, count as f64),
            mean_bounded_slowdown: ratio(slowdown, count as f64),
            utilisation: ratio(totals.held, totals.offered),
            memory_utilisation: ratio(totals.memory_held, totals.memory_offered),
            makespan_s: totals.makespan.as_secs(),
            lost_core_hours: totals.lost,
            overhead_core_hours: totals.overhead,
            suspensions: totals.suspensions,
            cancellations: totals.cancellations,
            revenue: self.records.iter().fold(0.0, |sum, record| sum + record.revenue),
            figures: self.figures.iter().map(|&(name, value)| (name.to_owned(), value)).collect(),
            wait_percentiles: wait_percentiles.iter().map(|&wait| wait.into()).collect(),
            timeline: self.timeline.clone(),
        }
    }
}

/// The percentiles from 0 to 100, by nearest rank.
fn percentiles(values: &mut [Span]) -> Vec<Span> {
    values.sort_unstable();
    let rank = |percent: usize| (percent * values.len()).div_ceil(100).saturating_sub(1);
    (0..=100).filter_map(|percent| values.get(rank(percent)).copied()).collect()
}
