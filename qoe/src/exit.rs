//! Decides how a run ends: [`Exit`], with the statuses of the manual. Pure.

use std::fmt::Display;

use rt_checkpoint::Error;
use serde::{Deserialize, Serialize};

/// An exit status, and the last line to write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Exit {
    pub(crate) status: Status,
    pub(crate) message: Option<String>,
    /// Whether all ranks are known to end so.
    pub(crate) is_common: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Status {
    Finished = 0,
    Failed = 1,
    /// A bad policy, or a bad value in the environment.
    Usage = 2,
    /// Saved, and worth running again. It is `EX_TEMPFAIL` of `sysexits.h`.
    Saved = 75,
    Panicked = 101,
}

/// How the program's closure ended.
pub(crate) enum Returned {
    Ok,
    Err(String),
    Panicked,
}

/// A stop that safe points have passed on to the program.
pub(crate) struct Stop {
    /// What asked for it, as in "SIGTERM arrived".
    pub(crate) cause: String,
    /// The generation, or why there is none.
    pub(crate) saved: Result<u64, Error>,
    /// Whether a limit stopped the last run too, and no safe point was passed in between.
    pub(crate) futile: bool,
}

impl Exit {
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
            (None, Returned::Panicked) => {
                Self { status: Status::Panicked, message: None, is_common: false }
            }
        }
    }

    pub(crate) fn of_stop(Stop { cause, saved, futile }: Stop) -> Self {
        match saved {
            Err(error @ (Error::Superseded { .. } | Error::OfRank { .. })) => error.into(),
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

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        Self::new(Status::Failed, error)
    }
}
