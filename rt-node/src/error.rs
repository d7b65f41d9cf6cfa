//! Why a job cannot be started or profiled: [`Error`].

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

/// A failure. Its message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The policy or the pattern is not valid.
    #[error("{0}")]
    Invalid(String),
    /// The program cannot be started.
    #[error("cannot run {program:?}: {source}\n  help: {}", remedy(program, source))]
    Spawn {
        /// As it was given.
        program: OsString,
        /// The kernel's answer.
        source: io::Error,
    },
    /// Another supervisor uses the folder.
    #[error("another run uses the folder {0:?}\n  help: give this one a folder of its own")]
    Busy(PathBuf),
    /// A profile cannot be made, as the text says.
    #[error("{0}")]
    Profile(String),
    /// A supervisor cannot take its folder over, as the text says.
    #[error("{0}")]
    Share(String),
    /// Slurm has refused or has not answered, as the text says.
    #[error("{0}")]
    Slurm(String),
    /// The signal of this number ended a profile.
    #[error("the profile was interrupted, and nothing is written")]
    Interrupted(i32),
    /// The system refused.
    #[error("cannot {attempt}: {source}")]
    System {
        /// What was tried.
        attempt: String,
        /// The kernel's answer.
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(crate) fn of<E: Into<io::Error>>(attempt: impl ToString) -> impl FnOnce(E) -> Self {
        move |source| Self::System { attempt: attempt.to_string(), source: source.into() }
    }
}

fn remedy(program: &OsString, cause: &io::Error) -> String {
    let path = Path::new(program);
    let is_bare = path.components().count() == 1;
    match cause.kind() {
        io::ErrorKind::NotFound if is_bare && path.is_file() => {
            format!("write {:?} for the file in this folder", Path::new(".").join(path))
        }
        io::ErrorKind::NotFound if path.is_file() => {
            "its interpreter is missing; check its first line, which must not end in CRLF".into()
        }
        io::ErrorKind::NotFound if program.as_encoded_bytes().contains(&b' ') => {
            "leave out the quotes around the command, or give it to `sh -c`".into()
        }
        io::ErrorKind::NotFound => "check its name, and PATH".into(),
        _ => "name a file that is executable".into(),
    }
}
