//! What can go wrong, for callers ([`Error`], [`Stopped`]) and within one save ([`Failure`]).

use std::io;
use std::path::{Path, PathBuf};

use rt_host::Origin;
use serde::{Deserialize, Serialize};

use crate::codec::activity::in_serde_code;
use crate::codec::{self, Kind};

const INHERITED: &str = "this process is a forked child of the job, whose states and files belong to the \
                         parent; use them there";

/// Fails in a child that the program has forked since `origin`.
#[inline]
pub(crate) fn check_origin(origin: Origin) -> io::Result<()> {
    if origin.is_inherited() { Err(io::Error::other(INHERITED)) } else { Ok(()) }
}

/// The job was asked to stop. Pass this up with `?`, so that the program unwinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the job was stopped at a safe point")]
#[non_exhaustive]
pub struct Stopped;

/// Why a folder could not be opened, a state restored, or a requested checkpoint taken.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum Error {
    /// The job was asked to stop.
    #[error(transparent)]
    Stopped(#[from] Stopped),

    /// Another run holds the folder.
    #[error(
        "{dir:?} is in use by {owner}; wait for that run, stop it, or give this one another folder"
    )]
    #[non_exhaustive]
    Busy { dir: PathBuf, owner: String, process: Option<u32> },

    /// This run was presumed dead, and another has its folder now.
    #[error(
        "another run has taken {dir:?} over, as this one seemed dead or its job was restarted; this \
         one ends, and leaves the checkpoints to that one"
    )]
    #[non_exhaustive]
    Superseded { dir: PathBuf },

    /// The operating system refused something.
    #[error("cannot {action} {path:?}: {source}")]
    #[non_exhaustive]
    Io { action: &'static str, path: PathBuf, source: io::Error },

    /// There are checkpoints, and none is whole. They are left as they are.
    #[error(
        "every checkpoint in {dir:?} is damaged ({causes}); the files are kept: \
         restore them from a backup, or move them away to start afresh"
    )]
    #[non_exhaustive]
    Damaged { dir: PathBuf, causes: String },

    /// The regions have turned out to be damaged while they were restored, on some rank.
    #[error("the checkpoint is damaged: {cause}")]
    #[non_exhaustive]
    DamagedLate { cause: String },

    /// A later release wrote the checkpoint.
    #[error("{path:?} has format version {version}, from a later release; upgrade qoe to open it")]
    #[non_exhaustive]
    NewerFormat { path: PathBuf, version: u32 },

    /// Another number of ranks saved the checkpoints, and they cannot be divided anew.
    #[error(
        "{dir:?} holds the checkpoints of a run with {saved} rank(s), and this one has {now}; they cannot \
         be divided anew, because {cause}; start it with {saved}, or give it another folder"
    )]
    #[non_exhaustive]
    RankCount { dir: PathBuf, saved: u32, now: u32, cause: String },

    /// What the program said of its ranks is not so.
    #[error(
        "this is to be rank {rank} of {count}, but the ranks do not add up: each of 0 to the count less \
         one must be there once, at most 2^20, and the function must sum each number over all of them"
    )]
    #[non_exhaustive]
    BadRanks { rank: u32, count: u32 },

    /// Another rank has failed, and so none can go on.
    #[error("rank {rank}: {cause}")]
    #[non_exhaustive]
    OfRank { rank: u32, cause: String },

    /// The saved state does not fit the type that the program has now.
    #[error("the saved state {name:?} does not fit the program's type: {cause}; {remedy}")]
    #[non_exhaustive]
    StateChanged { name: String, cause: String, remedy: &'static str },

    /// A child that the program has forked has asked for something that only its parent can do.
    #[error("{INHERITED}")]
    Inherited,

    /// A state's name was used twice in one run, other than in the rounds of an outer stage.
    #[error(
        "the state {name:?} was already resumed in this run, so a restore could not tell the two \
         apart; give each its own name, as in `&format!(\"solve {{case}}\")`"
    )]
    #[non_exhaustive]
    NameTaken { name: String },

    /// A channel or file was registered twice in one run.
    #[error(
        "{name:?} was already opened in this run, so a restore could not tell the two uses apart; \
         open it once, or give each its own name"
    )]
    #[non_exhaustive]
    OpenedTwice { name: String },

    /// The run cannot give right results, and has stopped without saving.
    #[error("{cause}")]
    Refused { cause: String },

    /// A resumed file no longer holds what it held at the checkpoint.
    #[error(
        "{path:?} has changed since the checkpoint: {cause}; put the file back, or start afresh"
    )]
    #[non_exhaustive]
    FileChanged { path: PathBuf, cause: String },

    /// A checkpoint that the program asked for was not saved. Older ones are still whole.
    #[error("the checkpoint was not saved: {cause}")]
    #[non_exhaustive]
    NotSaved { cause: String },

    /// A message was sent after the last receiver was dropped.
    #[error("nobody receives from the channel {name:?} any more")]
    #[non_exhaustive]
    Disconnected { name: String },
}

impl Error {
    pub(crate) fn of_restore(name: &str, error: codec::Error) -> Self {
        match error {
            codec::Error::Io(error) => Self::io("read the saved state", name.as_ref())(error),
            unfit => Self::of_type(name, unfit.to_string()),
        }
    }

    pub(crate) fn of_type(name: &str, cause: String) -> Self {
        let remedy =
            "give a new field #[serde(default)], add a migration, or run the build that saved it";
        Self::StateChanged { name: name.to_owned(), cause, remedy }
    }

    pub(crate) fn of_regions(name: &str, cause: String) -> Self {
        let remedy = "ask for the saved shape before allocating a region whose size changes, or run \
                      the build that saved it";
        Self::StateChanged { name: name.to_owned(), cause, remedy }
    }

    /// For `map_err`: says what was attempted, and on which path.
    pub(crate) fn io<'a>(
        action: &'static str,
        path: &'a Path,
    ) -> impl Fn(io::Error) -> Self + Copy + 'a {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }
}

/// Why one save did not commit. A forked child sends it to its parent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// This way of saving failed, and a serial save may succeed.
    Redo(String),
    /// No way of saving would succeed now.
    Final(String),
}

impl Failure {
    pub(crate) fn into_cause(self) -> String {
        let (Self::Redo(cause) | Self::Final(cause)) = self;
        cause
    }

    /// The failure to encode or write the part called `name`.
    pub(crate) fn of_part(name: &str, error: crate::codec::Error) -> Self {
        match error {
            crate::codec::Error::Io(error) => error.into(),
            // In a forked child it may be held by a thread that is not there.
            locked @ crate::codec::Error::Value { kind: Kind::Locked, .. }
                if crate::forked::is_in_child() =>
            {
                Self::Redo(format!("{name:?} could not be read in the forked child: {locked}"))
            }
            refusal => Self::Final(format!("{name:?} cannot be saved as it is: {refusal}")),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::OutOfMemory => Self::Redo(error.to_string()),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::Final(format!("{error}; free some space, and the next one will be saved"))
            }
            _ => Self::Final(error.to_string()),
        }
    }
}

/// Runs the program's own `Serialize` or `Deserialize`, whose panic must not unwind through a cut.
pub(crate) fn without_panic<R>(
    name: &str,
    work: impl FnOnce() -> Result<R, crate::codec::Error>,
) -> Result<R, Failure> {
    match in_serde_code(|| std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))) {
        Ok(result) => result.map_err(|error| Failure::of_part(name, error)),
        Err(_) => Err(Failure::Redo(format!("the serde code of {name:?} panicked"))),
    }
}
