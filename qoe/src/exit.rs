//! Decides how a run ends: [`Exit`], with the statuses of the manual. Pure.

use std::fmt::Display;
use std::process::ExitCode;

use rt_checkpoint::Error;
use serde::{Deserialize, Serialize};

/// How a run has ended: its [exit status](crate::run), and the last line that was written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "the process should end with this status"]
pub struct Exit {
    pub(crate) status: Status,
    pub(crate) message: Option<String>,
    /// Whether all ranks are known to end so.
    pub(crate) is_common: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Status {
    Finished,
    /// An earlier try of the same batch job has finished this step.
    FinishedBefore,
    Failed,
    /// It could not have given right results, and has destroyed nothing.
    Refused,
    /// A bad policy, or a bad value in the environment.
    Usage,
    /// Saved, and worth running again.
    Saved,
    Panicked,
    /// The program has called `exit` with this, which is not 0.
    Own(u8),
}

impl Status {
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Finished | Self::FinishedBefore => 0,
            Self::Failed | Self::Refused => 1,
            Self::Usage => 2,
            // `EX_TEMPFAIL` of `sysexits.h`.
            Self::Saved => 75,
            Self::Panicked => 101,
            Self::Own(code) => code,
        }
    }
}

/// How the program's work has ended.
pub(crate) enum Returned {
    Ok,
    Err(String),
    /// It has passed on that a file is not as the checkpoint has it.
    Changed(String),
    Panicked,
    Exited(u8),
}

impl Returned {
    /// The message has those of the error's sources that it does not repeat itself.
    pub(crate) fn of_error(error: &(dyn std::error::Error + 'static)) -> Self {
        let chain = || std::iter::successors(Some(error), |&error| error.source());
        let text =
            chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, source| {
                if text.contains(&source) { text } else { format!("{text}: {source}") }
            });
        let is_refusal = |error: &(dyn std::error::Error + 'static)| {
            matches!(error.downcast_ref(), Some(Error::FileChanged { .. } | Error::Refused { .. }))
        };
        if chain().any(is_refusal) { Self::Changed(text) } else { Self::Err(text) }
    }
}

/// A stop that safe points have passed on to the program.
pub(crate) struct Stop {
    /// What asked for it, as in "SIGTERM arrived".
    pub(crate) cause: String,
    /// The generation, or why there is none.
    pub(crate) saved: Result<u64, Error>,
    /// Whether a limit stopped the last run too, and no safe point was passed in between.
    pub(crate) futile: bool,
    /// Whether what asked for it is a limit of memory.
    pub(crate) out_of_memory: bool,
}

impl Exit {
    /// The status: 0 if the work is finished, and 75 if it is saved and the same command goes on.
    pub fn code(&self) -> u8 {
        self.status.code()
    }

    /// Why the run has stopped or failed.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    pub(crate) fn new(status: Status, message: impl Display) -> Self {
        Self { status, message: Some(message.to_string()), is_common: false }
    }

    /// A stop decides alone, whatever the program made of the error that told it of the stop.
    pub(crate) fn of(returned: Returned, stop: Option<Stop>) -> Self {
        match (stop, returned) {
            (Some(stop), _) => Self::of_stop(stop),
            (None, Returned::Ok) => {
                Self { status: Status::Finished, message: None, is_common: true }
            }
            (None, Returned::Err(error)) => Self::new(Status::Failed, error),
            (None, Returned::Changed(error)) => Self::new(Status::Refused, error),
            (None, Returned::Exited(code)) => {
                Self { status: Status::Own(code), message: None, is_common: false }
            }
            (None, Returned::Panicked) => {
                Self { status: Status::Panicked, message: None, is_common: false }
            }
        }
    }

    pub(crate) fn of_stop(Stop { cause, saved, futile, .. }: Stop) -> Self {
        match saved {
            Err(error @ (Error::Superseded { .. } | Error::OfRank { .. })) => error.into(),
            Err(Error::Refused { cause }) => Self::new(Status::Refused, cause),
            Err(why) => Self::new(Status::Failed, format!("stopped because {cause}, but {why}")),
            Ok(generation) if futile => Self::new(
                Status::Failed,
                format!(
                    "{cause}, again and with no progress since the restore; checkpoint {generation} is \
                     saved, so raise the limit and run again"
                ),
            ),
            Ok(generation) => Self::new(
                Status::Saved,
                format!(
                    "stopped because {cause}; checkpoint {generation} is saved, and the same command \
                     goes on from it"
                ),
            ),
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        Self::new(Status::Failed, error)
    }
}
