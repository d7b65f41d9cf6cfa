//! How a command fails: a message, and the exit status that goes with it.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use rt_node::Error;

use crate::output::printable;

pub(crate) struct Failure {
    message: String,
    status: u8,
}

impl Failure {
    /// A bad policy or bad usage: exit status 2.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self { message: message.to_string(), status: 2 }
    }

    /// Any other failure: exit status 1.
    pub(crate) fn other(message: impl Display) -> Self {
        Self { message: message.to_string(), status: 1 }
    }

    /// The same message with exit status 2, for a command whose status 1 is an answer.
    pub(crate) fn into_usage(self) -> Self {
        Self::usage(self.message)
    }

    /// Writes the message to standard error, and gives the exit status.
    pub(crate) fn report(self) -> ExitCode {
        // If standard error is closed, the status is all that is left to tell.
        let _ = writeln!(io::stderr(), "error: {}", self.message);
        ExitCode::from(self.status)
    }
}

/// A program that cannot be found or started has the statuses that a shell gives it.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Invalid(_) => 2,
            Error::Spawn { source, .. } if source.kind() == io::ErrorKind::NotFound => 127,
            Error::Spawn { .. } => 126,
            Error::Interrupted(signal) => 128 + *signal as u8,
            _ => 1,
        };
        let lines = Vec::from_iter(error.to_string().lines().map(printable));
        Self { message: lines.join("\n"), status }
    }
}
