//! What a checkpointer tells the program that hosts it ([`CheckpointEvent`]), and asks of it ([`Host`]).

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::time::Duration;

use rt_core::{Bytes, Fraction};

use crate::Mode;

/// What asked for a checkpoint or a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// A resource limit was reached.
    Limit,
    /// A signal arrived.
    Signal,
    /// A user or a supervisor asked, by a command.
    Command,
    /// A rule of the policy fired.
    Rule,
    /// The program asked.
    Call,
    /// Another share of the work is done.
    Work,
    /// The interval has passed.
    Time,
}

impl Reason {
    /// Every reason, in the order of the discriminants. Of several at once, the first is reported.
    pub(crate) const ALL: [Self; 7] =
        [Self::Limit, Self::Signal, Self::Command, Self::Rule, Self::Call, Self::Work, Self::Time];
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Limit => "limit",
            Self::Signal => "signal",
            Self::Command => "command",
            Self::Rule => "rule",
            Self::Call => "call",
            Self::Work => "work",
            Self::Time => "time",
        })
    }
}

/// A checkpoint that is durable.
#[derive(Clone, Debug)]
pub struct Saved {
    /// Its number, which only grows within a folder.
    pub generation: u64,
    /// What asked for it.
    pub reason: Reason,
    /// The way that was taken; never [`Mode::Auto`].
    pub mode: Mode,
    /// Why that way was taken, in plain words.
    pub why: String,
    /// The size of all that it holds.
    pub size: Bytes,
    /// What had to be written, after reuse of unchanged chunks and compression.
    pub written: Bytes,
    /// How long the program stood still, from the arrival of its first thread.
    pub pause: Duration,
    /// The time from the cut until the commit.
    pub durable_after: Duration,
}

/// Something that happened. All but [`CheckpointEvent::Saved`] are warnings, and the program goes on.
#[derive(Clone, Debug)]
pub enum CheckpointEvent {
    /// A checkpoint is durable.
    Saved(Saved),
    /// A checkpoint was not saved, for this cause. Older ones are still whole.
    Failed(String),
    /// Something is done in a second-best way, as described.
    Fallback(String),
    /// A checkpoint has long been waiting for these states to reach a safe point.
    Waiting(Vec<String>),
}

impl fmt::Display for CheckpointEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Saved(Saved { generation, size, mode, pause, .. }) => {
                write!(f, "checkpoint {generation} saved ({size}, {mode}, paused {pause:.1?})")
            }
            Self::Failed(cause) => write!(f, "a checkpoint was not saved: {cause}"),
            Self::Fallback(description) => f.write_str(description),
            Self::Waiting(names) => {
                write!(f, "a checkpoint is waiting for {} to reach a safe point", listed(names))
            }
        }
    }
}

pub(crate) fn listed(names: &[String]) -> String {
    names.iter().map(|name| format!("{name:?}")).collect::<Vec<String>>().join(", ")
}

/// Text that a host stores with each checkpoint, and can read before any state is restored.
/// The keys `ranks` and `stages` are the checkpointer's own.
pub type Notes = BTreeMap<String, String>;

/// The circumstances of a cut.
#[derive(Clone, Copy, Debug)]
pub struct CutKind {
    /// Whether the job ends with it.
    pub is_stop: bool,
    /// Whether no saver is live. Then it stands for the moment at which the last one finished.
    pub is_between_stages: bool,
}

/// The surroundings of a checkpointer. `()` is a host that prints warnings and knows nothing.
///
/// The methods are called from the program's threads and from the checkpointer's own.
pub trait Host: Send + Sync + 'static {
    /// Takes an event. By default, warnings go to standard error.
    fn report(&self, event: &CheckpointEvent) {
        if !matches!(event, CheckpointEvent::Saved(_)) {
            // A closed standard error is no reason to end the job.
            let _ = writeln!(std::io::stderr(), "warning: {event}");
        }
    }

    /// What to store with a checkpoint. Called while every saver is stopped.
    fn notes(&self, _cut: CutKind) -> Notes {
        Notes::new()
    }

    /// Called at the first safe point of each saver, when the program has set its stage up.
    ///
    /// # Errors
    /// Why the run must not go on. It then stops, and saves nothing more.
    fn first_safepoint(&self) -> Result<(), String> {
        Ok(())
    }

    /// Called once in a resumed run, when the program is back at the moment of the checkpoint and has
    /// done nothing new. It must not call the checkpointer.
    fn has_caught_up(&self) {}

    /// Called when a saver has ended.
    fn stage_has_ended(&self) {}

    /// Called before each commit. It may wait for a check of the host's own.
    ///
    /// # Errors
    /// Why what the run has computed must not be saved.
    fn vouch(&self) -> Result<(), String> {
        Ok(())
    }

    /// The share of the work that is done, for [`Every::Work`](crate::Every::Work).
    fn done(&self) -> Option<Fraction> {
        None
    }

    /// How much more memory the program may use, if the host limits that.
    fn headroom(&self) -> Option<Bytes> {
        None
    }

    /// Called by each thread at its safe points while [`Alarm::pause`](crate::Alarm::pause) is on.
    fn pause(&self) {}
}

impl Host for () {}
