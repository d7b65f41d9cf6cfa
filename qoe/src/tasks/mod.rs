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
mod error;
mod function;
#[doc(hidden)]
pub mod fuzzing;
mod gauge;
mod ledger;
mod link;
mod map;
mod node;
mod placement;
mod pool;
mod task;
mod wire;
mod worker;

pub use error::Error;
pub(crate) use map::Maps;
pub use task::{AnyTask, Task, serve};
