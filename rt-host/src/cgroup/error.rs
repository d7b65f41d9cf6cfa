//! Why a cgroup cannot be had or changed: [`Obstacle`] and [`Error`].

use std::io;
use std::path::PathBuf;

use rt_core::Bytes;

use super::Control;

/// Why a [`Control`] is not available. The message names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    /// The batch system owns the cgroups of its jobs.
    #[error("this is a Slurm job, whose cgroups are Slurm's to manage; ask Slurm for the limit")]
    Slurm,
    /// No hierarchy that holds the controller is visible.
    #[error("no cgroup file system with this controller is mounted; ask the administrator for one")]
    NotMounted,
    /// The directory is on a read-only mount.
    #[error("{0:?} is read-only, as is usual in a container; set the limit on the container")]
    ReadOnly(PathBuf),
    /// The directory is another user's.
    #[error("this user may not write to {0:?}; `qoe doctor` says how to get a cgroup")]
    NotPermitted(PathBuf),
    /// On v2, the parent of the directory does not pass the controller on.
    #[error(
        "{0:?} is not given this controller; the administrator can add it to `Delegate=` in \
         user@.service, or to the parent's cgroup.subtree_control"
    )]
    Withheld(PathBuf),
    /// On v2, a cgroup that holds other processes cannot give controllers to children.
    #[error(
        "{0:?} also holds other processes, so cgroup v2 allows no limits beneath it; use `qoe run`"
    )]
    Shared(PathBuf),
    /// The cgroup was made without it.
    #[error("the cgroup was made without it")]
    NotRequested,
    /// Something else failed, as the text says.
    #[error("{0}")]
    Failed(String),
}

impl Obstacle {
    /// Whether a [`delegated_scope`](super::delegated_scope) could remove it.
    pub fn is_worth_a_scope(&self) -> bool {
        matches!(self, Self::NotPermitted(_) | Self::Withheld(_) | Self::Shared(_))
    }
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable { obstacle, .. } => obstacle,
            other => Self::Failed(other.to_string()),
        }
    }
}

/// A failure to make, read or change a cgroup.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The control is not available.
    #[error("the {control} controller cannot be used: {obstacle}")]
    Unavailable {
        /// What was needed.
        control: Control,
        /// Why it is not there.
        obstacle: Obstacle,
    },
    /// The kernel refused.
    #[error("cannot {attempt} {path:?}: {source}")]
    File {
        /// What was tried, with the value.
        attempt: String,
        /// The file or directory.
        path: PathBuf,
        /// The kernel's answer.
        source: io::Error,
    },
    /// The limit would have had the kernel kill a process at once.
    #[error("cannot limit memory to {limit}, since {used} is in use; stop the job first")]
    MemoryInUse {
        /// The limit that was asked for.
        limit: Bytes,
        /// What cannot be reclaimed.
        used: Bytes,
    },
    /// The set of cores is empty, or has one that this process may not use.
    #[error("cannot run on the cores [{asked}]; choose from {allowed}")]
    Cores {
        /// The list that was asked for.
        asked: String,
        /// The list that is allowed.
        allowed: String,
    },
}
