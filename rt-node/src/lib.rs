//! Supervises jobs, on this machine and through [Slurm](slurm): any program, with all its children, under a policy.
//!
//! A [`Launch`] describes a job and starts it. A [`Relay`] then attends the [`Job`]: it acts on the
//! policy, passes this process's signals on, and gives the caller an [`Update`] to show now and then.
//!
//! ```no_run
//! use rt_host::cgroup::Cgroups;
//! use rt_node::{Launch, Relay};
//!
//! let launch = Launch::new(std::process::Command::new("./solver")).policy("policy.yaml".as_ref())?;
//! let cgroups = Cgroups::open(launch.controls()); // Before any child, and once.
//! let mut relay = Relay::install()?;
//! let ending = relay.attend(launch.start(&cgroups)?, |update| {
//!     update.events.iter().filter_map(|event| event.line()).for_each(|line| eprintln!("{line}"));
//! });
//! std::process::exit(ending.status.into());
//! # Ok::<(), rt_node::Error>(())
//! ```
//!
//! A program that links `qoe` says so as it starts, also from within a script. While it runs, it
//! follows the policy itself, and the job's supervisor only passes on signals.

pub mod doctor;
mod error;
mod idle;
mod job;
pub mod jobs_file;
mod launch;
mod limits;
mod linked;
mod logbook;
mod measure;
mod output;
mod pattern;
pub mod profile;
mod relay;
pub mod share;
pub mod slurm;
mod steering;
mod stored;
mod sys;
mod tail;
mod tap;
pub mod verify;
mod work;

use std::time::Duration;

use rt_control::Event;

pub use error::Error;
pub use job::{Ending, Job, Update};
pub use launch::Launch;
pub use pattern::Pattern;
pub use relay::{Relay, ignores};

/// How often a job is looked at.
const TICK: Duration = Duration::from_millis(100);
