//! Runs other programs, with all their children, under a policy.
//!
//! A [`Launch`] describes a [`Job`] and starts it. One loop then ticks the job and passes signals on to
//! it, in each of the processes that can be its parent: `qoe run`, a keeper of a [share], and the
//! attendant of a job on [Slurm](slurm).
//!
//! A program that links `qoe` says so as it starts, also from within a script. While it runs, it
//! follows the policy itself, and the job's parent only passes on signals and requests.

pub mod doctor;
mod error;
mod job;
pub mod jobs_file;
mod linked;
mod measure;
mod named_files;
mod on_end;
mod outdated;
mod pattern;
pub mod profile;
mod program;
pub mod recipe;
mod relay;
mod run_folder;
pub mod share;
pub mod slurm;
pub mod stdin;
mod stored;
mod sys;
mod tail;
pub mod verify;

use std::time::Duration;

pub use error::Error;
pub use job::{Ending, Job, Launch, Update};
pub use outdated::{Outdated, Review};
pub use pattern::Pattern;
pub use program::find_program;
pub use relay::{Relay, ignores};
pub use sys::detach;

/// How often a job is looked at.
const TICK: Duration = Duration::from_millis(100);
