//! A run's figures at one time, as its log keeps them: [`Sample`].
#![allow(missing_docs)] // Each field means what it does in a `Status`.

use std::collections::BTreeMap;
use std::time::Duration;

use rt_policy::CostCurve;
use serde::{Deserialize, Serialize};

use crate::{Allocation, Progress, State, Status, Time, Usage};

/// A line of `samples.jsonl`: raw counters, from which a reader derives what it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub time: Time,
    pub elapsed_s: Option<f64>,
    pub done: Option<f64>,
    pub total: Option<f64>,
    pub rate_per_s: Option<f64>,
    pub eta_s: Option<f64>,
    pub cpu_s: Option<f64>,
    /// For how long the threads that are alive have been ready to run, and had no core.
    pub cpu_wait_s: Option<f64>,
    /// How many cores it may run on.
    pub allowed_cores: Option<usize>,
    pub cpu_limit_cores: Option<f64>,
    pub resident_bytes: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
    pub heap_bytes: Option<u64>,
    /// The most that `heap_bytes` has been in this run.
    pub heap_peak_bytes: Option<u64>,
    /// What each size of heap would have cost this run so far. Only some samples have it, and the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_curve: Option<CostCurve>,
    /// The use of each domain that has any.
    #[serde(default)]
    pub used: BTreeMap<String, u64>,
    /// Only a supervisor has these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs: Option<Vec<JobSample>>,
}

/// One job in a supervisor's sample.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSample {
    pub name: String,
    pub state: State,
    pub done: Option<f64>,
    pub total: Option<f64>,
    pub rate_per_s: Option<f64>,
    pub cpu_cores: Option<f64>,
    pub resident_bytes: Option<u64>,
    pub allocation: Option<Allocation>,
}

impl Sample {
    /// The figures of `status`, as of now.
    pub fn of(status: &Status) -> Self {
        let Status { progress, usage, .. } = status;
        let is_supervisor = status.kind == crate::Kind::Supervisor;
        Self {
            time: Time::now(),
            elapsed_s: status.elapsed_s,
            done: progress.done,
            total: progress.total,
            rate_per_s: progress.rate_per_s,
            eta_s: progress.eta_s,
            cpu_s: usage.cpu_s,
            cpu_wait_s: None,
            allowed_cores: None,
            cpu_limit_cores: usage.cpu_limit_cores,
            resident_bytes: usage.resident_bytes,
            memory_limit_bytes: usage.memory_limit_bytes,
            heap_bytes: usage.heap_bytes,
            heap_peak_bytes: None,
            heap_curve: None,
            used: BTreeMap::new(),
            jobs: is_supervisor.then(|| status.jobs.iter().map(JobSample::of).collect()),
        }
    }

    /// When the sample after one at `elapsed` is due. They are at least `shortest` apart, and thin
    /// out to one a minute after ten hours.
    pub fn next_due(elapsed: Duration, shortest: Duration) -> Duration {
        elapsed + (elapsed / 600).max(shortest).min(Duration::from_secs(60))
    }

    /// A supervisor's jobs.
    pub fn jobs(&self) -> &[JobSample] {
        self.jobs.as_deref().unwrap_or_default()
    }

    /// How fast `counter` has risen since the sample `before`, by the second.
    pub fn pace(&self, before: &Self, counter: fn(&Self) -> Option<f64>) -> Option<f64> {
        let time = self.elapsed_s? - before.elapsed_s?;
        Some((counter(self)? - counter(before)?) / time).filter(|_| time > 0.0)
    }

    /// The cores that it would have used since `before`, had no other program wanted them. Where its
    /// own threads are more than its cores or its limit, their waits for each other do not count.
    pub fn cpu_wanted(&self, before: &Self) -> Option<f64> {
        let used = self.pace(before, |it| it.cpu_s)?;
        // A thread that has ended takes its waits out of the sum.
        let waited = self.pace(before, |it| it.cpu_wait_s).unwrap_or(0.0).max(0.0);
        let cores = self.allowed_cores.map_or(f64::MAX, |cores| cores as f64);
        Some((used + waited).min(cores).min(self.cpu_limit_cores.unwrap_or(cores)).max(used))
    }
}

impl JobSample {
    fn of(job: &Status) -> Self {
        Self {
            name: job.name.clone(),
            state: job.state,
            done: job.progress.done,
            total: job.progress.total,
            rate_per_s: job.progress.rate_per_s,
            cpu_cores: job.usage.cpu_cores,
            resident_bytes: job.usage.resident_bytes,
            allocation: job.allocation,
        }
    }

    /// The job, as far as the sample tells of it.
    pub fn status(&self) -> Status {
        let Self { state, done, total, rate_per_s, cpu_cores, resident_bytes, allocation, .. } =
            *self;
        Status {
            name: self.name.clone(),
            state,
            progress: Progress { done, total, rate_per_s, ..Progress::default() },
            usage: Usage { cpu_cores, resident_bytes, ..Usage::default() },
            allocation,
            ..Status::default()
        }
    }
}
