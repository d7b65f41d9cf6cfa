//! The parts of a status that tell of a supervisor or of Slurm.

use rt_core::{Bytes, Cores};
use serde::{Deserialize, Serialize};

use crate::Time;

/// The ceilings that a supervisor puts on a job. `None` is no ceiling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allocation {
    /// On its CPU limit.
    pub cpu_cores: Option<f64>,
    /// On its memory limit.
    pub memory_bytes: Option<u64>,
    /// On what all its heaps may hold together.
    pub heap_bytes: Option<u64>,
}

impl Allocation {
    /// Ceilings on the CPU, on all memory, and on the heaps together.
    pub fn new(cpu: Option<Cores>, memory: Option<Bytes>, heap: Option<Bytes>) -> Self {
        let (memory_bytes, heap_bytes) = (memory.map(Bytes::get), heap.map(Bytes::get));
        Self { cpu_cores: cpu.map(Cores::get), memory_bytes, heap_bytes }
    }

    /// The ceiling on the CPU, as a job that is sent it should take it.
    ///
    /// # Errors
    /// The reason to refuse it, if it is no amount that a job could run on.
    pub fn cpu(&self) -> Result<Option<Cores>, String> {
        /// The least that a policy can give. Under it, qoe's own threads would starve.
        const LEAST: f64 = 0.01;
        let usable = |cores: f64| {
            let usable = Cores::new(cores).filter(|_| (LEAST..=1e6).contains(&cores));
            usable
                .ok_or_else(|| format!("{cores} cores is no CPU to run on; give at least {LEAST}"))
        };
        self.cpu_cores.map(usable).transpose()
    }
}

/// What a shared job has used, and what that costs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    /// `high`, `medium` or `low`.
    pub class: String,
    /// How often it has been started.
    pub attempts: u32,
    /// Its CPU time.
    pub core_hours: f64,
    /// Its memory over time.
    pub gib_hours: f64,
    /// Its cost, where a core of the high class costs 1 an hour.
    pub cost: f64,
}

/// A run's place in Slurm. Only `id` is known of a job that `qoe submit` has not started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlurmJob {
    /// Its id, as in `8812` or, for a task of an array, `8812_3`.
    pub id: String,
    /// Its state in Slurm's words, while the controller knows it.
    pub state: Option<String>,
    /// How often it has been requeued.
    pub restarts: Option<u32>,
    /// Its nodes, as in `n[1-2]`.
    pub nodes: Option<String>,
    /// When it reaches its time limit.
    pub ends: Option<Time>,
}

impl SlurmJob {
    /// The job `id`, of which no more is known.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }
}

/// CPU and memory that a supervisor's jobs leave free for a time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reservation {
    /// Its name.
    pub name: String,
    /// The CPU.
    pub cpu_cores: f64,
    /// The memory.
    pub memory_bytes: u64,
    /// When it begins.
    pub from: Time,
    /// When it ends, unless that is when it is released.
    pub until: Option<Time>,
}
