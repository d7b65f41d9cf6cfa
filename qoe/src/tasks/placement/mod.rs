//! Which worker runs a task, and how many workers are worth having, after Simão, Rameshan and Veiga
//! (2013), "Resource-Aware Scaling of Multi-threaded Java Applications in Multi-tenancy Scenarios". Pure.
//!
//! | to decide | see |
//! |---|---|
//! | where the next task goes, and how often workers report | `placer` |
//! | which placement suits a program | `profile` |
//! | when workers are asked, and which of their reports count | [`Steering`] |
//! | when a running program gets more workers | [`Scaler`], by the returns of `roi` |

mod hybrid;
mod placer;
mod profile;
mod roi;
mod scaler;
#[cfg(test)]
mod simulation;
mod steering;

pub(super) use scaler::{Scaler, Stretch};
pub(super) use steering::{Choice, Steering};
