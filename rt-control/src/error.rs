//! Why a job could not be asked: [`Error`].

use std::io;
use std::path::PathBuf;

/// Why a job could not be asked, or did not do as it was told.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The job has answered with this reason. The connection is still good.
    #[error("{0}")]
    Refused(String),
    /// The job has ended, or has closed the connection.
    #[error("the job has ended")]
    Gone,
    /// No answer came in time.
    #[error("the job does not answer; it may be frozen, stopped by Ctrl-Z, or waiting for a disk")]
    Silent,
    /// The answer is not of this protocol.
    #[error("the job's answer cannot be read: {0}")]
    Garbled(String),
    /// The socket is that of a user whom this process may not, or should not, talk to.
    #[error("the job is run by user {user}, and only its owner and root may control it")]
    Foreign {
        /// The id of that user.
        user: u32,
    },
    /// The folder has no event log.
    #[error("{0:?} holds no logs of a run")]
    NoRun(PathBuf),
    /// A log cannot be read.
    #[error("cannot read {path:?}: {source}")]
    Log {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// A system call has failed.
    #[error("cannot reach the job: {0}")]
    Io(#[from] io::Error),
}
