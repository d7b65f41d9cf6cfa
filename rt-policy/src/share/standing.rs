//! A job as the arbiter shows it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::job::Job;
use super::needs::Kind;
use super::{Account, Allocation, Class};

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// It waits for room.
    Queued,
    /// It runs.
    Running,
    /// It has been told to stop, and has not ended yet.
    Stopping,
    /// It has saved itself and ended, and waits for room.
    Suspended,
    /// It keeps its memory, and waits for CPU.
    Frozen,
    /// It has crashed, and waits for its next try.
    BackingOff,
    /// Its work is done.
    Finished,
    /// It cannot run, or made no progress between tries.
    GivenUp,
    /// It was stopped for good.
    Cancelled,
}

impl JobState {
    /// Whether it neither runs nor waits.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::GivenUp | Self::Cancelled)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Suspended => "suspended",
            Self::Frozen => "frozen",
            Self::BackingOff => "backing off",
            Self::Finished => "finished",
            Self::GivenUp => "given up",
            Self::Cancelled => "cancelled",
        })
    }
}

/// One job, for a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// Its name.
    pub name: String,
    /// Its class.
    pub class: Class,
    /// Its state.
    pub state: JobState,
    /// How often it has been started.
    pub attempts: u32,
    /// Its limits, while it has a process.
    pub allocation: Option<Allocation>,
    /// Its relative gain in progress per relative gain in CPU, once that has been measured.
    pub cpu_gain: Option<f64>,
    /// The same for the size of its heaps.
    pub memory_gain: Option<f64>,
    /// Whether it has made no progress for too long.
    pub is_stalled: bool,
    /// Whether it is frozen until there is memory for it to grow.
    #[serde(default)]
    pub is_held: bool,
    /// The devices that it has.
    #[serde(default)]
    pub gpus: Vec<String>,
    /// What it has used.
    pub account: Account,
    /// The last decision on it, in plain words.
    pub reason: String,
}

impl Standing {
    pub(super) fn of(job: &Job) -> Self {
        let gain = |kind: Kind| {
            let is_known = job.trades(kind) && !job.learner.curves[kind].0.is_empty();
            is_known.then(|| job.trader(kind, Default::default()).belief().at(0.0))
        };
        Self {
            name: job.name.clone(),
            class: job.needs.class,
            state: job.public_state(),
            attempts: job.starts,
            allocation: job.has_process().then(|| job.allocation()),
            cpu_gain: gain(Kind::Cpu),
            memory_gain: gain(Kind::Heap),
            is_stalled: job.attempt.is_stalled,
            is_held: job.is_held(),
            gpus: job.attempt.devices.clone(),
            account: job.account,
            reason: job.reason.clone(),
        }
    }
}
