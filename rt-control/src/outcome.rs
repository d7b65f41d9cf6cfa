//! How a run has ended: [`Ended`], with its [`Outcome`].

use serde::{Deserialize, Serialize};

use crate::State;

/// The exit status of a job that has saved, and is worth running again: `EX_TEMPFAIL` of `sysexits.h`.
pub const EXIT_SAVED: u8 = 75;

/// What a run has come to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It has done its work.
    Finished,
    /// It has done nothing, since an earlier try of its job has finished this step.
    FinishedBefore,
    /// It has ended with work left, because it was asked to or has said so itself.
    Stopped,
    /// It has ended in any other way.
    Failed,
    /// The log does not say, or says something that a later release knows.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Outcome {
    /// What an exit status means, in a run that nobody has asked to end.
    pub fn of_status(status: u8) -> Self {
        match status {
            0 => Self::Finished,
            EXIT_SAVED => Self::Stopped,
            _ => Self::Failed,
        }
    }

    /// The state in which it leaves the job.
    pub fn state(self) -> State {
        match self {
            Self::Finished | Self::FinishedBefore => State::Finished,
            Self::Stopped => State::Stopped,
            Self::Failed => State::Failed,
            Self::Unknown => State::Unknown,
        }
    }
}

/// The last event of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    /// Its exit status.
    pub status: u8,
    /// What the user is told, if the status does not say it all.
    pub message: Option<String>,
    /// Whether it was asked to end. Only the end of an unlinked job has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<bool>,
    /// What it has come to.
    #[serde(default)]
    pub outcome: Outcome,
    /// What has asked for a stop, as in "SIGTERM arrived".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Whether it has ended at a limit of memory, by its own stop or by the kernel's kill.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub out_of_memory: bool,
}

impl Ended {
    /// An end of which the exit status tells the outcome.
    pub fn new(status: u8, message: Option<String>) -> Self {
        let outcome = Outcome::of_status(status);
        Self { status, message, stopped: None, outcome, cause: None, out_of_memory: false }
    }

    /// Whether it is the end of an unlinked job, such as the script around a linked program.
    pub fn is_of_unlinked_job(&self) -> bool {
        self.stopped.is_some()
    }
}
