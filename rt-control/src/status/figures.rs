//! The parts of a status that are measured: [`Progress`], [`Usage`] and [`Checkpoints`].

use std::time::Duration;

use rt_core::Unit;
use rt_policy::Outlook;
use serde::{Deserialize, Serialize};

use crate::{Note, Time};

/// How far a job's work has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The work done, in this run and in earlier ones.
    pub done: Option<f64>,
    /// The work that there is in all.
    pub total: Option<f64>,
    /// What stands for the work of an unlinked job.
    pub unit: Option<WorkUnit>,
    /// The recent pace.
    pub rate_per_s: Option<f64>,
    /// The time left.
    pub eta_s: Option<f64>,
    /// How often the pace has changed in this run.
    pub phase_changes: u64,
}

impl Progress {
    /// Takes the figures of a tracker's `report`.
    pub fn take(&mut self, report: &rt_progress::Report) {
        self.done = Some(report.done);
        self.total = report.total;
        self.rate_per_s = Some(report.window_rate);
        self.eta_s = report.eta.as_ref().map(Duration::as_secs_f64);
    }
}

/// What stands for the work of an unlinked job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkUnit {
    /// What a pattern reads from its output.
    Output,
    /// The bytes that it has read and written.
    IoBytes,
    /// Its CPU time.
    #[serde(rename = "cpu_s")]
    CpuSeconds,
    /// Something that a later version knows.
    #[serde(other)]
    Unknown,
}

/// What a job uses, and may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The CPU time of this run.
    pub cpu_s: Option<f64>,
    /// The recent use of CPU.
    pub cpu_cores: Option<f64>,
    /// The limit that is in force; a supervisor's budget.
    pub cpu_limit_cores: Option<f64>,
    /// The memory in use, with swap and without file cache.
    pub resident_bytes: Option<u64>,
    /// The limit that is in force; a supervisor's budget.
    pub memory_limit_bytes: Option<u64>,
    /// What all its heaps hold.
    pub heap_bytes: Option<u64>,
    /// The part of that which they cannot give back.
    pub heap_live_bytes: Option<u64>,
    /// The most that its heaps may hold together.
    pub heap_max_bytes: Option<u64>,
    /// The most that they would take if a supervisor allowed it.
    pub heap_wanted_bytes: Option<u64>,
    /// How its pace would change with their size, if each gives a curve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_outlook: Option<Outlook>,
    /// The other domains that have a limit or are in use: the first hundred.
    pub domains: Vec<DomainUse>,
}

/// The use of one domain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DomainUse {
    /// Its path.
    pub name: String,
    /// `count`, `bytes` or `microseconds`.
    pub unit: String,
    /// What is in use.
    pub used: u64,
    /// The limit that is in force.
    pub limit: Option<u64>,
}

impl DomainUse {
    /// `used` and `limit` are in the `unit` of the domain at the path `name`.
    pub fn new(name: &str, unit: Unit, used: u64, limit: Option<u64>) -> Self {
        let unit = match unit {
            Unit::Bytes => "bytes",
            Unit::Microseconds => "microseconds",
            Unit::Count => "count",
        };
        Self { name: name.to_owned(), unit: unit.to_owned(), used, limit }
    }
}

/// What a job has saved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoints {
    /// Whether it would save at a stop: it links qoe and has a live saver, or has a recipe.
    pub can_save: bool,
    /// The newest.
    #[serde(rename = "checkpoint")]
    pub newest: Option<Checkpoint>,
    /// Why one since that was not saved.
    #[serde(rename = "checkpoint_failure")]
    pub failure: Option<Note>,
}

impl Checkpoints {
    /// Whether the newest holds the state as it was at `time` or later. One that was already being
    /// written then does not.
    pub fn has_one_since(&self, time: Time) -> bool {
        // Times are written in whole milliseconds.
        let slack = Duration::from_millis(2).as_secs_f64();
        self.newest.is_some_and(|newest| {
            newest.time.seconds() - newest.durable_after_s.unwrap_or(0.0) + slack >= time.seconds()
        })
    }
}

/// A checkpoint that is durable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// Its number.
    pub generation: u64,
    /// When it became durable.
    pub time: Time,
    /// The size of all that it holds.
    pub bytes: Option<u64>,
    /// How long the program stood still for it.
    pub pause_s: Option<f64>,
    /// The time from the cut until `time`.
    pub durable_after_s: Option<f64>,
}
