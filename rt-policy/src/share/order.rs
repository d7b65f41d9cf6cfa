//! What the arbiter answers.

use std::fmt;

use rt_core::{Bytes, Cores};
use serde::{Deserialize, Serialize};

/// One decision.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Order {
    /// The job's name, or `None` for a note on the whole machine.
    pub job: Option<String>,
    /// What to do.
    pub action: Action,
    /// What is done and why, in plain words.
    pub reason: String,
    /// Whether it only begins or undoes a probe, which a log may leave out.
    pub is_probe: bool,
}

impl Order {
    pub(super) fn general(notice: Notice, reason: String) -> Self {
        Self { job: None, action: Action::Note(notice), reason, is_probe: false }
    }
}

/// What a supervisor is to do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Start the job's command.
    Start {
        /// How often it has been started before.
        attempt: u32,
        /// What it starts with.
        allocation: Allocation,
    },
    /// Change its limits.
    Allocate(Allocation),
    /// Thaw it, and ask it to save itself and end.
    Stop,
    /// End its whole process tree at once.
    Kill,
    /// Keep it from running. It keeps its memory.
    Freeze,
    /// Let it run again.
    Thaw(Allocation),
    /// Nothing, but to record this.
    Note(Notice),
}

/// What a note is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// The job has to wait.
    Queued,
    /// Its work is done.
    Finished,
    /// It has saved itself and ended, and will be resumed.
    Suspended,
    /// It has crashed, and will be tried again.
    Retrying,
    /// It will not be tried again.
    GivenUp,
    /// It is given up with no way to resume, so a later supervisor must not start it unasked either.
    GivenUpUnsaved,
    /// The same, for one that its owner has stopped.
    CancelledUnsaved,
    /// It was stopped for good.
    Cancelled,
    /// It makes no progress.
    Stalled,
    /// It makes progress again.
    Recovered,
    /// It will miss its deadline, or has not stopped in time.
    Late,
    /// The jobs hold more memory than there is, and nothing more can be done.
    OverBudget,
    /// A reservation begins or ends.
    Reservation,
}

/// A job's limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    /// Its quota, which its worker count follows.
    pub cpu: Cores,
    /// The hard limit on its memory. This is the job's own maximum, so that no trade can kill it.
    pub memory: Option<Bytes>,
    /// The most that all its elastic heaps together may hold.
    pub heap: Bytes,
}

/// Why a request is not taken. Nothing has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    cause: String,
    remedy: String,
}

impl Refusal {
    /// A refusal for `cause`, which `remedy` would mend.
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    /// What is wrong, in one line.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What to do about it, in one line.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  help: {}", self.cause, self.remedy)
    }
}

impl std::error::Error for Refusal {}
