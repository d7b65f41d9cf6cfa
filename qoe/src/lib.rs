//! Makes a long-running program survive being killed, keep to the limits of a policy file, and show
//! its progress.
//!
//! ```no_run
//! use serde::{Deserialize, Serialize};
//!
//! #[global_allocator] // Optional: without it, memory is sampled and not counted.
//! static ALLOCATOR: qoe::Allocator = qoe::Allocator::system();
//!
//! #[derive(Serialize, Deserialize)]
//! struct State { step: u64, grid: qoe::Array<f64> }
//!
//! #[qoe::progress]
//! fn sweep(grid: &mut [f64]) { grid.iter_mut().for_each(|x| *x += 1.0) }
//!
//! fn main() -> std::process::ExitCode {
//!     qoe::run(|rt| {
//!         let (mut state, mut saver) =
//!             rt.resume("main", || State { step: 0, grid: qoe::Array::zeroed(1 << 20) })?;
//!         rt.set_total(1000);
//!         while state.step < 1000 {
//!             sweep(&mut state.grid);
//!             state.step += 1;
//!             saver.safepoint(&state)?;
//!         }
//!         println!("{}", state.grid[0]);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! | to | see |
//! |---|---|
//! | start, and say what defines the problem | [`run`], [`Job`] |
//! | start and finish by calls, as a library must | [`Runtime::start`] |
//! | save memory that is no serde value, and restore it in place | [`Runtime::resume_regions`] |
//! | save state, from one thread or many | [`Runtime::resume`], [`Saver`], [`Array`], [`checkpoint`] |
//! | save while async code waits | [`Runtime::awaiting`] |
//! | save and follow an argmin solver | `Runtime::run_argmin`, with the feature `argmin` |
//! | save and resume several MPI ranks as one | [`Job::ranks`] |
//! | count work | [`#[progress]`](macro@progress), [`progress`](mod@progress) |
//! | run as many threads as there is CPU for | [`Runtime::workers`] |
//! | map a function over many inputs, on several nodes | `tasks`, with the feature of that name |
//! | trade memory for time | [`heap`] |
//! | limit and watch resources | [`Domain`], [`Allocator`], [`domain`], [`thread`], [`fs`], [`net`] |
//!
//! A state is what serde writes of it: skipped fields are reset, and a hash map changes its order, which
//! can change a floating-point sum over it. `qoe verify` shows whether a program resumes to the same results.
//!
//! # Features
//!
//! None is on by default.
//!
//! | feature | adds | for |
//! |---|---|---|
//! | `arena` | `Runtime::arena` | gc-arena 0.7 |
//! | `argmin` | `Runtime::run_argmin` | argmin 0.11 |
//! | `cache` | `Runtime::cache` | |
//! | `csv` | `Output::csv`, `Input::csv` | csv 1 |
//! | `gzip` | `Runtime::gzip_output` | |
//! | `ndarray` | `Array::view`, `Array::view_mut` | ndarray 0.17 |
//! | `rayon` | `Workers::install`, `progress::MeteredParallelIterator` | rayon 1 |
//! | `tasks` | the module `tasks`, `Runtime::map`, `Runtime::map_within` | |

// The attribute's code names this crate, also where it is used within it.
extern crate self as qoe;

mod awaiting;
mod ending;
mod environment;
mod exit;
#[doc(hidden)]
pub mod foreign;
mod governor;
mod grace;
pub mod heap;
mod inputs;
#[doc(hidden)]
pub mod interpreter;
mod job;
mod journal;
mod library;
mod lifetime;
mod limits;
mod monitor;
mod notes;
mod observe;
#[cfg(feature = "argmin")]
mod optimiser;
mod outputs;
mod problem;
mod ranks;
mod record;
mod refusal;
mod runtime;
mod scratch;
mod services;
mod signals;
mod slurm;
mod startup;
mod suspension;
#[cfg(feature = "tasks")]
pub mod tasks;
mod workers;

pub use exit::Exit;
pub use job::{Job, run};
pub use rt_checkpoint::{Array, Saver, Stopped};
pub use rt_core::{Allocator, Domain, cpu, fs, net, thread};
pub use rt_progress::qoe_progress as progress;
pub use runtime::Runtime;
pub use workers::Workers;

/// What a checkpoint can hold besides one thread's state, and how restoring can fail.
pub mod checkpoint {
    #[cfg(feature = "csv")]
    pub use rt_checkpoint::CsvOutput;
    pub use rt_checkpoint::{
        Barrier, Element, Error, Input, Items, Migrations, Output, Receiver, Region, RegionSaver,
        SavedRegions, Sender,
    };
}

/// The types around a [`Domain`]: its constraints, requests, guards and notifications.
pub mod domain {
    pub use rt_core::{
        Attributes, Bindings, BuildError, Cause, Consumer, Consuming, DomainBuilder, Event, Guard,
        HistoryMean, Metered, Notice, OnLimit, Pool, Pooled, Rate, Refusal, Request, Reservation,
        Resource, Subscription, Unit, Watch,
    };
}

/// Counts work where [the attribute](macro@progress) does not fit: loops, iterators and fields.
pub mod progress {
    #[doc(hidden)]
    pub use rt_progress::__private;
    #[cfg(feature = "rayon")]
    pub use rt_progress::MeteredParallelIterator;
    pub use rt_progress::{
        Counted, Event, Meter, MeterReport, Metered, MeteredIterator, Report, Tag, Writes, meter,
    };
}
