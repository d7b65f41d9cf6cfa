//! How a map can fail: [`Error`].

/// Why a map gave no results. Pass it up with `?`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum Error {
    /// The job was asked to stop.
    #[error(transparent)]
    Stopped(#[from] rt_checkpoint::Stopped),

    /// The saved results do not fit the task's type.
    #[error(transparent)]
    Checkpoint(#[from] rt_checkpoint::Error),

    /// The task with this index among the inputs panicked, took too long, or ended its workers.
    #[error("{task:?} failed on input {index}: {cause}")]
    #[non_exhaustive]
    Failed { task: &'static str, index: usize, cause: String },

    /// The tasks cannot be run at all, as when their context is too large.
    #[error("cannot map {task:?}: {cause}")]
    #[non_exhaustive]
    Refused { task: &'static str, cause: String },
}
