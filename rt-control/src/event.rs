//! What happens in a run: [`Event`]. Scripts read these names, so add to them but do not change them.
//!
//! A field that a line lacks is read as its default, so that a later release can add one.
#![allow(missing_docs)] // docs/formats.md describes each field, as a part of the format.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use rt_core::{Bytes, Cores};
use serde::{Deserialize, Serialize};

use crate::screen::{rate, roughly};
use crate::{Ended, Kind, Time, WorkUnit};

/// An event with its time: a line of `events.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(default)]
    pub time: Time,
    #[serde(flatten)]
    pub event: Event,
}

impl Entry {
    /// What has just happened.
    pub fn now(event: Event) -> Self {
        Self { time: Time::now(), event }
    }
}

/// Something that has happened to a job or a supervisor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The run owns its folder.
    Started(Started),
    /// A checkpoint is accepted.
    Resumed { generation: u64, done: Option<f64>, saved: Option<Time> },
    /// The user has had the checkpoints moved away.
    SetAside,
    /// A checkpoint is durable.
    Checkpoint(Saved),
    /// An unlinked job's work is counted in this from now on.
    ProgressSource { source: WorkUnit },
    /// The pace has changed.
    PhaseChange { from_per_s: f64, to_per_s: f64 },
    /// Progress has ceased.
    Stall { idle_s: f64 },
    /// Progress has come back.
    Recovery { idle_s: f64 },
    /// A rule has fired, or a limit stops the job.
    Rule { action: String, reason: String },
    /// The balloon has decided. `unlogged` decisions were left out before this one.
    Balloon {
        action: String,
        limit_cores: Option<f64>,
        reason: String,
        #[serde(default)]
        unlogged: u64,
    },
    /// A heap's limit has moved.
    Heap(HeapResize),
    /// A decision about the workers of a map, or its end.
    Tasks(TaskDecision),
    /// An edit of the policy is in force.
    PolicyReloaded,
    /// The user has set these limits.
    Set { settings: Vec<String> },
    /// A supervisor has changed the job's allocation.
    Allotted { reason: String },
    /// A supervisor has decided something. In its own log, it names the job.
    Decision {
        job: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        action: Option<String>,
        reason: String,
    },
    /// Slurm's part in the life of the job `id`.
    Slurm { id: String, restarts: u32, reason: String },
    /// Something does not work as it was asked to.
    Warning {
        message: String,
        /// Whether that is a checkpoint, which was not saved.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        checkpoint_failed: bool,
    },
    /// The run could not have given right results, and is about to end.
    Refused { message: Option<String> },
    /// The run is over. One that is killed has no such event.
    Ended(Ended),
    /// Something that a later release knows.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Started {
    #[serde(skip_serializing_if = "Kind::is_linked")]
    pub kind: Kind,
    pub process: Option<u32>,
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slurm_job: Option<String>,
    pub program: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<Problem>,
    pub policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
}

impl Started {
    /// The start of `program` in this process, on this host, and in this process's Slurm job.
    pub fn here(kind: Kind, program: String) -> Self {
        Self {
            kind,
            process: Some(std::process::id()),
            host: crate::host(),
            slurm_job: rt_host::slurm::job_name(),
            program: Some(program),
            ..Self::default()
        }
    }
}

/// What a run computes, as its command line and its program say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Problem {
    pub arguments: Vec<String>,
    pub parameters: BTreeMap<String, String>,
    /// The declared inputs, in the form of a checkpoint's notes, which only the runtime reads.
    pub inputs: Vec<serde_json::Value>,
}

/// How a checkpoint was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    pub generation: u64,
    pub reason: String,
    pub mode: String,
    pub why: String,
    pub bytes: Option<u64>,
    pub written_bytes: Option<u64>,
    pub pause_s: Option<f64>,
    pub durable_after_s: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HeapResize {
    pub name: String,
    pub rule: String,
    pub from_bytes: u64,
    pub to_bytes: u64,
    pub live_bytes: u64,
    /// How many resizes led from the one limit to the other. The reason is that of the last.
    pub resizes: u64,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskDecision {
    pub task: String,
    pub action: String,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roi: Option<f64>,
    /// The tasks that each node has finished.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub finished: BTreeMap<String, usize>,
}

impl Event {
    /// A warning of anything but a checkpoint that has failed.
    pub fn warning(message: impl Display) -> Self {
        Self::Warning { message: message.to_string(), checkpoint_failed: false }
    }

    /// A supervisor's decision.
    pub fn decided(job: Option<&str>, reason: &str) -> Self {
        Self::Decision { job: job.map(str::to_owned), action: None, reason: reason.to_owned() }
    }

    /// A decision of the balloon, after so many that were `unlogged`.
    pub fn of_balloon(decision: &rt_policy::BalloonDecision, unlogged: u64) -> Self {
        Self::Balloon {
            action: decision.action.name().to_owned(),
            limit_cores: decision.limit.map(Cores::get),
            reason: decision.reason.clone(),
            unlogged,
        }
    }

    /// What a tracker of progress has noticed.
    pub fn of_progress(change: &rt_progress::Event) -> Self {
        use rt_progress::Event::{PhaseChange, Recovery, Stall};
        match *change {
            PhaseChange { from, to } => Self::PhaseChange { from_per_s: from, to_per_s: to },
            Stall { idle } => Self::Stall { idle_s: idle.as_secs_f64() },
            Recovery { idle } => Self::Recovery { idle_s: idle.as_secs_f64() },
        }
    }

    /// What to tell the user as it happens, unless it is only for the log. It may hold control
    /// characters.
    pub fn line(&self) -> Option<String> {
        let time = |seconds: f64| roughly(Duration::try_from_secs_f64(seconds).unwrap_or_default());
        Some(match self {
            Self::ProgressSource { source: WorkUnit::IoBytes } => {
                "progress is counted in bytes read and written".to_owned()
            }
            Self::ProgressSource { source: WorkUnit::CpuSeconds } => {
                "progress is counted in seconds of CPU time".to_owned()
            }
            Self::PhaseChange { from_per_s, to_per_s } => {
                format!("the pace has changed from {} to {}", rate(*from_per_s), rate(*to_per_s))
            }
            Self::Stall { idle_s } => {
                format!("warning: stalled, with no progress for {}", time(*idle_s))
            }
            Self::Recovery { idle_s } => format!("making progress again after {}", time(*idle_s)),
            Self::Rule { .. } | Self::PolicyReloaded | Self::Decision { .. } => self.decision()?,
            Self::Set { settings } => format!("the user has set {}", settings.join(" ")),
            Self::Warning { message, .. } => format!("warning: {message}"),
            Self::Ended(ended) => ended.message.clone()?,
            _ => return None,
        })
    }

    /// What was decided and why, in plain words, if the event is a decision.
    pub fn decision(&self) -> Option<String> {
        Some(match self {
            Self::PolicyReloaded => "the changed policy is in force".to_owned(),
            Self::Set { settings } => format!("the user set {}", settings.join(" ")),
            Self::Rule { action, reason } if action == "log" => reason.clone(),
            Self::Rule { action, reason } => format!("{reason}, so: {action}"),
            Self::Balloon { limit_cores, reason, .. } => match limit_cores.and_then(Cores::new) {
                Some(limit) => format!("CPU limit {limit}: {reason}"),
                None => format!("no CPU limit: {reason}"),
            },
            Self::Heap(HeapResize { name, from_bytes, to_bytes, reason, .. }) => {
                let (from, to) = (Bytes::new(*from_bytes), Bytes::new(*to_bytes));
                format!("heap {name} from {from} to {to}: {reason}")
            }
            Self::Tasks(TaskDecision { action, reason, .. }) => format!("{action}: {reason}"),
            Self::Decision { job, action, reason } => {
                let parts = [job.as_deref(), action.as_deref(), Some(reason)];
                Vec::from_iter(parts.into_iter().flatten()).join(": ")
            }
            Self::Allotted { reason } | Self::Slurm { reason, .. } => reason.clone(),
            _ => return None,
        })
    }
}
