//! How a job is doing: [`Status`]. Scripts read these names, so add to them but do not change them.

use std::path::Path;
use std::time::Duration;

use rt_core::{Bytes, Cores, Unit};
use serde::{Deserialize, Serialize};

use crate::Time;

/// A job or a supervisor at one time. What is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// The last part of its folder, or what its supervisor calls it.
    pub name: String,
    /// What runs there.
    pub kind: Kind,
    /// Whether it runs, and else why not.
    pub state: State,
    /// Whether it runs, but has made no progress for the policy's `stall_after`.
    pub stalled: bool,
    /// The file name of the program.
    pub program: Option<String>,
    /// Its folder, as an absolute path.
    pub dir: Option<String>,
    /// The machine that runs it, or ran it last.
    pub host: Option<String>,
    /// The id of its user.
    pub user: Option<u32>,
    /// The id of its first process.
    pub process: Option<u32>,
    /// Its number, if it is one of several ranks. Rank 0 has the run's folder, and stands for all.
    pub rank: Option<u32>,
    /// How many ranks there are then.
    pub ranks: Option<u32>,
    /// When the figures were read.
    pub time: Option<Time>,
    /// Whether they are from the logs, and not from the job itself.
    pub from_logs: bool,
    /// The time since this run began.
    pub elapsed_s: Option<f64>,
    /// The work done, in this run and in earlier ones.
    pub done: Option<f64>,
    /// The work that there is in all.
    pub total: Option<f64>,
    /// What stands for the work of an unlinked job: `output`, `io_bytes` or `cpu_s`.
    pub unit: Option<String>,
    /// The recent pace.
    pub rate_per_s: Option<f64>,
    /// The time left.
    pub eta_s: Option<f64>,
    /// How often the pace has changed in this run.
    pub phase_changes: u64,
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
    /// The other domains that have a limit or are in use: the first hundred.
    pub domains: Vec<DomainUse>,
    /// What `qoe set` has put in the place of the policy's values, as in `cpu=50%`.
    pub settings: Vec<String>,
    /// What a supervisor has given it.
    pub allocation: Option<Allocation>,
    /// The folder of that supervisor.
    pub supervisor: Option<String>,
    /// Whether it could make a checkpoint now: it links qoe, and has a live saver.
    pub can_save: bool,
    /// The newest checkpoint.
    pub checkpoint: Option<Checkpoint>,
    /// Why a checkpoint since that one was not saved.
    pub checkpoint_failure: Option<Note>,
    /// The last decision, with its reason.
    pub decision: Option<Note>,
    /// The last warning of this run.
    pub warning: Option<Note>,
    /// The exit status of a run that has ended.
    pub exit_status: Option<u8>,
    /// Why it is in its state, if there is more to say.
    pub message: Option<String>,
    /// What its supervisor has counted, over all its attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<Account>,
    /// What a supervisor has set aside, now or for later.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reservations: Vec<Reservation>,
    /// The Slurm job that it is, or is a part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slurm: Option<SlurmJob>,
    /// A supervisor's jobs.
    pub jobs: Vec<Status>,
}

/// What answers for a folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A program that links qoe.
    #[default]
    Linked,
    /// Any other program, through what runs it.
    Unlinked,
    /// A supervisor of several jobs.
    Supervisor,
    /// Something that a later version knows.
    #[serde(other)]
    Unknown,
}

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It waits for a supervisor, or Slurm, to start it.
    Queued,
    /// It runs.
    #[default]
    Running,
    /// A rule or a supervisor holds it, and will let it go on.
    Suspended,
    /// It has been asked to stop.
    Stopping,
    /// It has ended with status 0.
    Finished,
    /// It has ended because it was asked to; a linked program, with a checkpoint.
    Stopped,
    /// It has ended with any other status.
    Failed,
    /// It is gone, and has not said how it ended.
    Killed,
    /// It does not answer or, on another host, has not written to its logs for minutes.
    Silent,
    /// Something that a later version knows.
    #[serde(other)]
    Unknown,
}

impl State {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Suspended => "suspended",
            Self::Stopping => "stopping",
            Self::Finished => "finished",
            Self::Stopped => "stopped",
            Self::Failed => "failed",
            Self::Killed => "killed",
            Self::Silent => "silent",
            Self::Unknown => "unknown",
        }
    }

    /// Whether the run is over.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Stopped | Self::Failed | Self::Killed)
    }
}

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

    /// The id of the job that this process is a part of.
    pub fn own_id() -> Option<String> {
        let read = |name| std::env::var(format!("SLURM_{name}")).ok().filter(|it| !it.is_empty());
        match read("ARRAY_JOB_ID").zip(read("ARRAY_TASK_ID")) {
            Some((array, index)) => Some(format!("{array}_{index}")),
            None => read("JOB_ID"),
        }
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

/// Something that was said, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// When.
    pub time: Time,
    /// Plain words. They may hold users' text, and control characters.
    pub text: String,
}

impl Note {
    /// What was said at `time`.
    pub fn new(time: Time, text: impl Into<String>) -> Self {
        Self { time, text: text.into() }
    }

    /// A note of the present.
    pub fn now(text: impl Into<String>) -> Self {
        Self::new(Time::now(), text)
    }
}

impl Status {
    /// The status of this process, which runs in `dir`, with no figures yet.
    pub fn here(kind: Kind, dir: &Path) -> Self {
        let mut status = Self {
            kind,
            host: host(),
            user: Some(nix::unistd::geteuid().as_raw()),
            process: Some(std::process::id()),
            time: Some(Time::now()),
            ..Self::default()
        };
        status.place(dir);
        status
    }

    /// Sets `dir`, and the name that follows from it.
    pub fn place(&mut self, dir: &Path) {
        let dir = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
        // A rank's folder is `ranks/N` in its run's.
        let run = dir.ancestors().nth(2).filter(|_| self.rank > Some(0)).unwrap_or(&dir);
        self.name = run.file_name().unwrap_or(run.as_os_str()).to_string_lossy().into_owned();
        self.dir = Some(dir.to_string_lossy().into_owned());
    }

    /// Whether the newest checkpoint holds the state as it was at `time` or later. One that was
    /// already being written then does not.
    pub fn has_checkpoint_since(&self, time: Time) -> bool {
        // Times are written in whole milliseconds.
        let slack = Duration::from_millis(2).as_secs_f64();
        self.checkpoint.is_some_and(|newest| {
            newest.time.seconds() - newest.durable_after_s.unwrap_or(0.0) + slack >= time.seconds()
        })
    }
}

/// The name of this machine.
pub fn host() -> Option<String> {
    Some(nix::unistd::gethostname().ok()?.to_string_lossy().into_owned())
}
