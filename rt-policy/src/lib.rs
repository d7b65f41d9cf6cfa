//! The policy file of qoe, and the pure decisions that follow from it.
//!
//! [`Policy::read`] turns YAML into a [`Policy`], with every default filled in and every amount
//! in base units. A [`RuleEngine`] turns readings into the actions that the policy's rules ask
//! for. Nothing here opens a file or reads a clock.
//!
//! ```
//! use rt_policy::{OnLimit, Policy};
//!
//! let policy = Policy::parse("policy.yaml", "resources: { memory: { limit: 2G } }")?;
//! let memory = policy.terms("memory").unwrap();
//! assert_eq!((memory.limit, memory.on_limit), (Some(1 << 31), OnLimit::Stop));
//! # Ok::<(), rt_policy::PolicyError>(())
//! ```

mod checkpoint;
mod cpu;
mod domains;
mod error;
#[doc(hidden)]
pub mod file;
mod heap;
mod layers;
mod policy;
mod progress;
mod resource;
mod rules;
#[cfg(feature = "share")]
pub mod share;
mod tasks;
mod terms;
mod units;
mod yields;

pub use checkpoint::{CheckpointMode, CheckpointPolicy, Every};
pub use cpu::{
    Balloon, BalloonDecision, BalloonMove, BalloonPolicy, BalloonTarget, CpuPolicy, CpuSample,
};
pub use error::PolicyError;
pub use heap::{HeapPolicy, HeapReading, HeapRule, Matrix, Norms, Resize, Resizer};
pub use layers::{Ceilings, Layers};
pub use policy::Policy;
pub use progress::ProgressPolicy;
pub use rules::{Action, Decision, Reading, Rule, RuleEngine};
pub use tasks::{RoiPolicy, TaskPlacement, TasksPolicy};
pub use terms::{Mean, OnLimit, Terms};
pub use units::{Rate, Unit, amount};
pub use yields::{Estimate, Verdict, Yield};
