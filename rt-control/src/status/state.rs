//! What a run is, and where it is in its life: [`Kind`] and [`State`].

use serde::{Deserialize, Serialize};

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

impl Kind {
    pub(crate) fn is_linked(&self) -> bool {
        *self == Self::Linked
    }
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
    /// That of a job which has a process.
    pub fn of_live_job(is_stopping: bool, is_suspended: bool) -> Self {
        match (is_stopping, is_suspended) {
            (true, _) => Self::Stopping,
            (false, true) => Self::Suspended,
            (false, false) => Self::Running,
        }
    }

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
