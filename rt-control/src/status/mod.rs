//! How a job is doing: [`Status`]. Scripts read these names, so add to them but do not change them.

mod absorb;
mod figures;
mod sharing;
mod state;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::figures::{Checkpoint, Checkpoints, DomainUse, Progress, Usage, WorkUnit};
pub use self::sharing::{Account, Allocation, Reservation, SlurmJob};
pub use self::state::{Kind, State};
use crate::Time;

/// A job or a supervisor at one time. What is unknown is `None`. In JSON, the fields of its parts
/// stand beside its own.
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
    /// Which program it is, and where it runs.
    #[serde(flatten)]
    pub identity: Identity,
    /// When the figures were read.
    pub time: Option<Time>,
    /// Whether they are from the logs, and not from the job itself.
    pub from_logs: bool,
    /// The time since this run began.
    pub elapsed_s: Option<f64>,
    /// How far its work has come.
    #[serde(flatten)]
    pub progress: Progress,
    /// What it uses, and may use.
    #[serde(flatten)]
    pub usage: Usage,
    /// What `qoe set` has put in the place of the policy's values, as in `cpu=50%`.
    pub settings: Vec<String>,
    /// What a supervisor has given it.
    pub allocation: Option<Allocation>,
    /// The devices that it has from that supervisor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<String>,
    /// The folder of that supervisor.
    pub supervisor: Option<String>,
    /// What it has saved.
    #[serde(flatten)]
    pub checkpoints: Checkpoints,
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

/// Which program a job is, and where it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// The file name of the program.
    pub program: Option<String>,
    /// Its command as one would type it, if a supervisor runs it. A long one is cut short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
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
        let identity = Identity {
            host: host(),
            user: Some(nix::unistd::geteuid().as_raw()),
            process: Some(std::process::id()),
            ..Identity::default()
        };
        let mut status = Self { kind, identity, time: Some(Time::now()), ..Self::default() };
        status.place(dir);
        status
    }

    /// Sets its folder, and the name that follows from that.
    pub fn place(&mut self, dir: &Path) {
        let dir = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
        // A rank's folder is `ranks/N` in its run's.
        let run = dir.ancestors().nth(2).filter(|_| self.identity.rank > Some(0)).unwrap_or(&dir);
        self.name = run.file_name().unwrap_or(run.as_os_str()).to_string_lossy().into_owned();
        self.identity.dir = Some(dir.to_string_lossy().into_owned());
    }

    /// Its folder.
    pub fn dir(&self) -> Option<&Path> {
        self.identity.dir.as_deref().map(Path::new)
    }

    /// Drops the figures that are true only of a job which is seen to work.
    pub fn forget_pace(&mut self) {
        self.progress.rate_per_s = None;
        self.progress.eta_s = None;
        self.usage.cpu_cores = None;
    }
}

/// The name of this machine.
pub fn host() -> Option<String> {
    Some(nix::unistd::gethostname().ok()?.to_string_lossy().into_owned())
}
