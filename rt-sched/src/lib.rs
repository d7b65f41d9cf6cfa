//! Placement and scheduling as pure code, and the simulator that drives them.
//!
//! Nothing here starts a process or reads a clock, and whatever is random takes a seed.

#[cfg(feature = "plan")]
pub mod engine;
#[cfg(feature = "plan")]
pub mod input;
#[cfg(feature = "plan")]
pub mod model;
