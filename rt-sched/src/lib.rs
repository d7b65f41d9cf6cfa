//! Placement and scheduling as pure code, and the simulator that drives them.
//!
//! Nothing here starts a process or reads a clock, and whatever is random takes a seed.

#[cfg(feature = "plan")]
mod batch;
#[cfg(feature = "plan")]
pub mod colocate;
#[cfg(feature = "plan")]
pub mod engine;
#[cfg(feature = "plan")]
pub mod input;
#[cfg(feature = "plan")]
pub mod lease;
#[cfg(feature = "plan")]
pub mod log;
#[cfg(feature = "plan")]
pub mod model;
#[cfg(feature = "plan")]
pub mod offload;
#[cfg(feature = "plan")]
pub mod pack;
pub mod placement;
#[cfg(feature = "plan")]
mod queue;
#[cfg(feature = "plan")]
pub mod rent;
#[cfg(feature = "plan")]
pub mod replay;
#[cfg(feature = "plan")]
pub mod reserve;
#[cfg(feature = "plan")]
pub mod scenario;
#[cfg(feature = "plan")]
mod scheduler;
#[cfg(feature = "plan")]
mod utility;

#[cfg(feature = "plan")]
pub use scheduler::Scheduler;
