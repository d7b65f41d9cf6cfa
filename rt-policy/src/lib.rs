//! The policy file of qoe, and the pure decisions that follow from it.
//!
//! [`Policy::read`] turns YAML into a [`Policy`], with every default filled in and every amount
//! in base units. A [`RuleEngine`] turns readings into the actions that the policy's rules ask
//! for. Nothing here opens a file or reads a clock.
//!
//! ```
//! use rt_core::OnLimit;
//! use rt_policy::Policy;
//!
//! let policy = Policy::parse("policy.yaml", "resources: { memory: { limit: 2G } }")?;
//! let memory = policy.terms("memory").unwrap();
//! assert_eq!((memory.limit, memory.on_limit), (Some(1 << 31), Some(OnLimit::Stop)));
//! # Ok::<(), rt_policy::PolicyError>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | act when use crosses a level | [`RuleEngine`] |
//! | size a heap | [`Resizer`] |
//! | find the least CPU that keeps a target | [`Balloon`] |
//! | rank settings by what they save and cost | [`Yield`] |
//! | combine a file with limits that are set later | [`Layers`] |
//! | read amounts, or other files, as a policy's are read | [`amount`], [`file`](mod@file) |
//! | share a machine between jobs | `share`, with the feature of that name |
//! | resume a program that saves itself | `recipe`, with the same feature |

mod checkpoint;
mod cpu;
mod domains;
mod error;
pub mod file;
mod heap;
mod layers;
mod policy;
mod progress;
#[cfg(feature = "share")]
pub mod recipe;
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
pub use heap::{
    CostCurve, HeapGroup, HeapPolicy, HeapReading, HeapRule, Matrix, Norms, Outlook, Resize,
    Resizer, Thrashing,
};
pub use layers::{Ceilings, Layers};
pub use policy::Policy;
pub use progress::ProgressPolicy;
pub use rules::{Action, Decision, Reading, Rule, RuleEngine};
pub use tasks::{Placement, RoiPolicy, TasksPolicy};
pub use terms::{Mean, Terms};
pub use units::{Rate, amount};
pub use yields::{Estimate, Yield, YieldKind};
