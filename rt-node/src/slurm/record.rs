//! What a run's folder keeps of its Slurm job: what was [`Submitted`], and the [`Record`]
//! of its tries. Each has one writer, so neither waits for the other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rt_control::{Mailbox, Note, Time};
use rt_policy::share::{Array, Tries};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::stored::{self, Durability};

const SUBMITTED: &str = "submission.json";
const RECORD: &str = "slurm.json";

/// What `qoe submit` knows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Submitted {
    pub(super) job: String,
    pub(super) time: Time,
    /// The value of `--array`.
    pub(super) array: Option<String>,
    /// The name that the user has given.
    pub(super) name: Option<String>,
    pub(super) program: String,
    /// The value of `QOE_GROUP`.
    pub(super) group: Option<String>,
    /// A digest of the command, its folder and its variables.
    pub(super) work: u64,
    /// The same, which holds when the project has moved.
    pub(super) moved_work: Option<u64>,
    /// The folders of the jobs that it waits for.
    pub(super) after: Vec<PathBuf>,
    /// The name of the cluster on which `job` is its id.
    pub(super) cluster: Option<String>,
}

/// How far the last try has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    #[default]
    Running,
    Stopping,
    Requeued,
    Finished,
    Stopped,
    Failed,
}

impl Phase {
    pub(super) fn is_final(self) -> bool {
        matches!(self, Self::Finished | Self::Stopped | Self::Failed)
    }
}

/// The nodes that a job asks for and those that it refuses, as Slurm writes lists of nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Placement {
    pub(super) required: String,
    pub(super) excluded: String,
}

/// What the attendant knows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    pub(super) job: String,
    pub(super) restarts: u32,
    pub(super) nodes: Option<String>,
    /// When the try began, when this was written, and when the time limit comes.
    pub(super) started: Time,
    pub(super) time: Time,
    pub(super) ends: Option<Time>,
    pub(super) phase: Phase,
    pub(super) message: Option<String>,
    /// How the try before this one ended.
    pub(super) before: Option<Note>,
    pub(super) exit_status: Option<u8>,
    /// Whether the job is over though Slurm will start it once more.
    pub(super) is_requeued_in_vain: bool,
    /// Whether the user has stopped it. That outlasts a try which is cut short.
    pub(super) is_unwanted: bool,
    /// Whether it is not the job's fault if this try gains nothing.
    pub(super) is_excused: bool,
    /// Tries in a row that have gained nothing, and whether any has gained.
    pub(super) fruitless: u32,
    pub(super) has_gained: bool,
    /// Whether a try has run a linked program, or has ended by saying that it can go on.
    pub(super) has_saved: bool,
    /// Whether it has ended unfinished, with no way to resume.
    pub(super) would_start_over: bool,
    /// The most work that the pattern of an unlinked program has seen done.
    pub(super) best: f64,
    /// The folders of this try's linked programs that do not use the job's own.
    pub(super) other_dirs: Vec<PathBuf>,
    /// How long the last stop took.
    pub(super) stop_s: Option<f64>,
    /// What the user had asked for, while a move has put something else in its place.
    pub(super) placement: Option<Placement>,
    pub(super) is_moved_by_rule: bool,
}

impl Submitted {
    pub(super) fn indices(&self) -> Option<BTreeSet<u32>> {
        Some(self.array.as_ref()?.parse::<Array>().ok()?.indices)
    }

    pub(super) fn read(dir: &Path) -> Result<Option<Self>, Error> {
        stored::read(&dir.join(SUBMITTED))
    }

    pub(super) fn write(&self, dir: &Path) -> Result<(), Error> {
        stored::write(&dir.join(SUBMITTED), self, Durability::Synced)
    }
}

impl Record {
    pub(super) fn read(dir: &Path) -> Result<Option<Self>, Error> {
        stored::read(&dir.join(RECORD))
    }

    pub(super) fn write(&mut self, dir: &Path) -> Result<(), Error> {
        self.time = Time::now();
        stored::write(&dir.join(RECORD), self, Durability::Synced)
    }

    pub(super) fn tries(&self) -> Tries {
        Tries { best: self.best, fruitless: self.fruitless }
    }

    /// Whether a later try of the same job has begun, since this one was presumed dead.
    pub(super) fn is_superseded(&self, dir: &Path) -> bool {
        let stored = Self::read(dir).ok().flatten();
        stored.is_some_and(|stored| stored.job == self.job && stored.restarts > self.restarts)
    }
}

/// Each try has its own, so that one which was presumed dead takes nothing that is meant for another.
pub(super) fn mailbox(dir: &Path, job: &str, restarts: u32) -> Mailbox {
    Mailbox::of(dir, &format!("{job}.{restarts}"))
}
