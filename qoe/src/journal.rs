//! What the runtime tells: events to the run's log, and lines to standard error. See [`Journal`].

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rt_checkpoint::Fence;
use rt_control::logs::{self, LogFile};
use rt_control::{Kind, Time};
use rt_screen::Screen;
use serde::Serialize;

use crate::exit::{Exit, Status};
use crate::heap::{Resized, Sizes};
use crate::problem::Problem;

/// Warnings that differ only in their numbers are shown this rarely. The log has them all.
const REPEAT_AFTER: Duration = Duration::from_secs(60);

/// A line of `events.jsonl`. Scripts read these names, so add to them but do not change them.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Event<'a> {
    Started {
        process: u32,
        host: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        slurm_job: Option<String>,
        program: String,
        problem: &'a Problem,
        policy: Option<String>,
        rank: u32,
        ranks: u32,
    },
    Resumed {
        generation: u64,
        done: f64,
        saved: Time,
    },
    SetAside,
    Checkpoint {
        generation: u64,
        reason: String,
        mode: String,
        why: &'a str,
        bytes: u64,
        written_bytes: u64,
        pause_s: f64,
        durable_after_s: f64,
    },
    PhaseChange {
        from_per_s: f64,
        to_per_s: f64,
    },
    Stall {
        idle_s: f64,
    },
    Recovery {
        idle_s: f64,
    },
    Rule {
        action: String,
        reason: &'a str,
    },
    Balloon {
        action: &'a str,
        limit_cores: Option<f64>,
        reason: &'a str,
        /// How many decisions were left out since the last.
        unlogged: u64,
    },
    Heap(Resized<'a>),
    #[cfg(feature = "tasks")]
    Tasks(TaskEvent<'a>),
    PolicyReloaded,
    Set {
        settings: &'a [String],
    },
    Allotted {
        reason: &'a str,
    },
    Warning {
        message: &'a str,
    },
    Refused {
        message: Option<&'a str>,
    },
    Ended {
        status: u8,
        message: Option<&'a str>,
    },
}

/// A decision about the workers of a map, or its end.
#[cfg(feature = "tasks")]
#[derive(Serialize)]
pub(crate) struct TaskEvent<'a> {
    pub(crate) task: &'static str,
    pub(crate) action: &'static str,
    pub(crate) reason: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) node: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) roi: Option<f64>,
    /// The tasks that each node has finished.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) finished: BTreeMap<&'a str, usize>,
}

/// A line of `samples.jsonl`: raw counters, from which a reader derives what it needs.
#[derive(Serialize)]
pub(crate) struct Sample<'a> {
    pub(crate) elapsed_s: f64,
    pub(crate) done: f64,
    pub(crate) total: Option<f64>,
    pub(crate) rate_per_s: f64,
    pub(crate) eta_s: Option<f64>,
    pub(crate) cpu_s: Option<f64>,
    pub(crate) cpu_limit_cores: Option<f64>,
    pub(crate) resident_bytes: Option<u64>,
    pub(crate) memory_limit_bytes: Option<u64>,
    #[serde(flatten)]
    pub(crate) heaps: Sizes,
    /// The use of each domain that has any.
    pub(crate) used: BTreeMap<&'a str, u64>,
}

pub(crate) struct Journal {
    pub(crate) screen: Screen,
    /// Rank 0 speaks for all, and the others only of their own troubles.
    pub(crate) rank: u32,
    events: Mutex<Option<LogFile>>,
    samples: Mutex<Option<LogFile>>,
    /// The logs are no longer ours once another run has the folder.
    fence: OnceLock<Fence>,
    shown: Mutex<HashMap<String, Instant>>,
    /// What the events so far add up to.
    told: Mutex<rt_control::Status>,
}

impl Journal {
    /// Until [`Self::open`], only the screen is written to.
    pub(crate) fn new(rank: u32) -> Self {
        Self {
            rank,
            screen: Screen::default(),
            events: Mutex::default(),
            samples: Mutex::default(),
            fence: OnceLock::new(),
            shown: Mutex::default(),
            told: Mutex::default(),
        }
    }

    pub(crate) fn open(&self, dir: &Path, fence: &Fence) {
        self.fence.get_or_init(|| fence.clone());
        *self.told.lock() = rt_control::Status::here(Kind::Linked, dir);
        *self.events.lock() = Some(LogFile::new(dir, "events"));
        *self.samples.lock() = Some(LogFile::new(dir, "samples"));
    }

    pub(crate) fn record(&self, event: &Event<'_>) {
        self.told.lock().absorb(&logs::Event::now(event));
        self.append(&self.events, event);
    }

    /// The part of the run's status that its events tell.
    pub(crate) fn status(&self) -> rt_control::Status {
        self.told.lock().clone()
    }

    pub(crate) fn sample(&self, sample: &Sample<'_>) {
        self.append(&self.samples, sample);
    }

    pub(crate) fn say(&self, line: impl Display) {
        if self.rank == 0 {
            self.complain(line);
        }
    }

    fn complain(&self, line: impl Display) {
        let rank = if self.rank == 0 { String::new() } else { format!("rank {}: ", self.rank) };
        self.screen.line(&format!("{rank}{line}"));
    }

    /// For what the user must see even if it is much like the last warning, as with a second typo.
    pub(crate) fn warn_anew(&self, message: impl Display) {
        let message = message.to_string();
        self.record(&Event::Warning { message: &message });
        self.complain(format_args!("warning: {message}"));
    }

    pub(crate) fn warn(&self, message: impl Display) {
        let message = message.to_string();
        self.record(&Event::Warning { message: &message });
        self.show_warning(&message);
    }

    /// Tells how the run ends, and gives its status.
    pub(crate) fn end(&self, exit: &Exit) -> u8 {
        let (status, message) = (exit.status.code(), exit.message.as_deref());
        self.screen.clear();
        if exit.status == Status::Refused {
            self.record(&Event::Refused { message });
        }
        self.record(&Event::Ended { status, message });
        match (message, exit.status) {
            (None, _) => {}
            (Some(message), Status::Finished | Status::Saved) => self.say(message),
            (Some(message), _) if exit.is_common => self.say(format_args!("error: {message}")),
            (Some(message), _) => self.complain(format_args!("error: {message}")),
        }
        self.screen.flush();
        status
    }

    fn show_warning(&self, message: &str) {
        let mut shown = self.shown.lock();
        shown.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        let kind = message.replace(|c: char| c.is_ascii_digit(), "");
        if let Entry::Vacant(unseen) = shown.entry(kind) {
            unseen.insert(Instant::now());
            drop(shown);
            self.complain(format_args!("warning: {message}"));
        }
    }

    fn append(&self, log: &Mutex<Option<LogFile>>, entry: &impl Serialize) {
        if self.fence.get().is_some_and(Fence::is_lost) {
            return;
        }
        let failure = log.lock().as_mut().and_then(|log| {
            log.append(entry)
                .or_else(|error| match log.path().parent() {
                    // The folder of a rank, which a purge has removed.
                    Some(dir) if self.rank > 0 && !dir.exists() => {
                        std::fs::create_dir_all(dir).and_then(|()| log.append(entry))
                    }
                    _ => Err(error),
                })
                .err()
                .map(|error| format!("cannot write to {:?}: {error}", log.path()))
        });
        if let Some(failure) = failure {
            self.show_warning(&failure);
        }
    }
}
