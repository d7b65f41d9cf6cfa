//! The capacity planners, and the simulator that they share.
//!
//! Each public module answers one question of `qoe plan`.
//!
//! | question | module |
//! |---|---|
//! | What would have become of these jobs under another scheduler, or on another cluster? | [`log`], [`replay`] |
//! | How do the schedulers compare on these hosts, prices and requests? | [`scenario`] |
//! | How few machines hold these jobs? | [`pack`] |
//! | How much should be kept for long or urgent jobs? | [`reserve`] |
//! | Which jobs can share a machine safely? | [`colocate`] |
//! | Which instance types cover this demand? | [`rent`] |
//! | Which stages should run elsewhere? | [`offload`] |
//!
//! Nothing here starts a process or reads a clock, and the same input gives the same answer. The local
//! times of a log are in the zone of `TZ`.

mod batch;
pub mod colocate;
mod engine;
mod input;
mod lease;
pub mod log;
mod model;
pub mod offload;
pub mod pack;
mod queue;
pub mod rent;
pub mod replay;
pub mod reserve;
pub mod scenario;
mod scheduler;
mod utility;

pub use engine::{Period, Summary};
pub use input::Error;
