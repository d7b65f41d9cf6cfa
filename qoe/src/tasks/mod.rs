//! Maps a function over many inputs: on this machine's CPUs and, once those are busy, on the other
//! nodes of a Slurm allocation. It needs the feature `tasks`.
//!
//! ```no_run
//! use qoe::tasks::{self, Task};
//!
//! fn energy(charges: &[f64; 3], distance: f64) -> f64 {
//!     charges.iter().map(|charge| charge / distance).sum()
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let energy = Task::new("energy", energy);
//!     tasks::serve(&[&energy]); // A worker stays in here.
//!     qoe::run(|rt| {
//!         let distances: Vec<f64> = (1..1000).map(f64::from).collect();
//!         let energies = rt.map(&energy, &[1.0, -2.0, 0.5], &distances)?;
//!         println!("{energies:?}");
//!         Ok(())
//!     })
//! }
//! ```
//!
//! See [`Runtime::map`](crate::Runtime::map). The policy's section `tasks` bounds the workers.

mod allocation;
mod backlog;
mod dispatch;
mod engine;
mod gauge;
mod lane;
mod ledger;
mod link;
mod map;
mod placement;
mod pool;
mod task;
mod wire;
mod worker;

pub(crate) use map::Maps;
pub use task::{AnyTask, Task, serve};

/// Why a map gave no results. Pass it up with `?`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields are")]
pub enum Error {
    /// The job was asked to stop.
    #[error(transparent)]
    Stopped(#[from] crate::Stopped),

    /// The saved results do not fit the task's type.
    #[error(transparent)]
    Checkpoint(#[from] crate::checkpoint::Error),

    /// The task with this index among the inputs panicked, took too long, or ended its workers.
    #[error("{task:?} failed on input {index}: {cause}")]
    #[non_exhaustive]
    Failed { task: &'static str, index: usize, cause: String },

    /// The tasks cannot be run at all, as when their context is too large.
    #[error("cannot map {task:?}: {cause}")]
    #[non_exhaustive]
    Refused { task: &'static str, cause: String },
}
