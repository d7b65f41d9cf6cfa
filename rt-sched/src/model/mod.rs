//! The one model of hosts and requests that every scheduler and planner works on.
//!
//! Times and resources are integers, so that a fit is exact and a run repeats to the last digit.

mod job;
mod resources;
mod time;

pub use job::{Job, JobId, Start, Terms};
pub use resources::{Host, HostId, Resources, Slot};
pub use time::{Span, Time};
