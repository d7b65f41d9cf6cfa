//! What happens to a job: [`Event`].

use std::fmt::Display;
use std::time::Duration;

use rt_control::Kind;
use rt_progress::Event::{PhaseChange, Recovery, Stall};
use rt_screen::news;
use serde::Serialize;

/// A line of `events.jsonl`. Those that a linked program also writes have the same names and fields.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[allow(missing_docs)] // The manual describes the fields, as part of the format.
pub enum Event {
    /// The job's first process runs.
    Started {
        kind: Kind,
        process: u32,
        host: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        slurm_job: Option<String>,
        program: String,
        problem: serde_json::Value,
        policy: Option<String>,
    },
    /// Work is counted in this from now on: `output`, `io_bytes` or `cpu_s`.
    ProgressSource { source: &'static str },
    /// The pace has changed.
    PhaseChange { from_per_s: f64, to_per_s: f64 },
    /// Progress has ceased.
    Stall { idle_s: f64 },
    /// Progress has come back.
    Recovery { idle_s: f64 },
    /// A rule has fired, or a limit stops the job.
    Rule { action: String, reason: String },
    /// The balloon has decided. `unlogged` is always zero.
    Balloon { action: &'static str, limit_cores: Option<f64>, reason: String, unlogged: u64 },
    /// An edit of the policy is in force.
    PolicyReloaded,
    /// The user has set these limits.
    Set { settings: Vec<String> },
    /// A supervisor has changed the job's allocation.
    Allotted { reason: String },
    /// Something does not work as it was asked to.
    Warning { message: String },
    /// The job has ended; if it is `stopped`, after it was asked to.
    Ended { status: u8, message: Option<String>, stopped: bool },
}

impl Event {
    pub(crate) fn warning(message: impl Display) -> Self {
        Self::Warning { message: message.to_string() }
    }

    pub(crate) fn of_progress(event: &rt_progress::Event) -> Option<Self> {
        match *event {
            PhaseChange { from, to } => Some(Self::PhaseChange { from_per_s: from, to_per_s: to }),
            Stall { idle } => Some(Self::Stall { idle_s: idle.as_secs_f64() }),
            Recovery { idle } => Some(Self::Recovery { idle_s: idle.as_secs_f64() }),
        }
    }

    /// What to tell the user, unless it is only for the log. It may hold control characters.
    pub fn line(&self) -> Option<String> {
        let time = |seconds: f64| Duration::try_from_secs_f64(seconds).unwrap_or_default();
        Some(match self {
            Self::ProgressSource { source: "io_bytes" } => {
                "progress is counted in bytes read and written".to_owned()
            }
            Self::ProgressSource { source: "cpu_s" } => {
                "progress is counted in seconds of CPU time".to_owned()
            }
            &Self::PhaseChange { from_per_s: from, to_per_s: to } => {
                news(&PhaseChange { from, to })?
            }
            Self::Stall { idle_s } => news(&Stall { idle: time(*idle_s) })?,
            Self::Recovery { idle_s } => news(&Recovery { idle: time(*idle_s) })?,
            Self::Rule { action, reason } if action == "log" => reason.clone(),
            Self::Rule { action, reason } => format!("{reason}, so: {action}"),
            Self::PolicyReloaded => "the changed policy is in force".to_owned(),
            Self::Set { settings } => format!("the user has set {}", settings.join(" ")),
            Self::Warning { message } => format!("warning: {message}"),
            Self::Ended { message, .. } => message.clone()?,
            Self::Started { .. }
            | Self::ProgressSource { .. }
            | Self::Balloon { .. }
            | Self::Allotted { .. } => {
                return None;
            }
        })
    }
}
