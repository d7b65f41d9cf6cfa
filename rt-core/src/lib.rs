//! Resource domains with exact limits, constraints and notifications, after JSR 284.
//!
//! A [`Domain`] is a named account of a resource. Requests to it are judged by the program's
//! constraints and by the [`operator`]'s, and the lowest answer wins.
//!
//! ```
//! let licences = rt_core::Domain::builder("licences").limit(8).build();
//! let _seat = licences.consume(1)?; // Given back on drop.
//! # Ok::<(), rt_core::Refusal>(())
//! ```
//!
//! The built-in [`Resource`]s are counted by the [`Allocator`], and by [`thread`], [`fs`], [`net`]
//! and [`cpu`]. What all crates of qoe share is here too: the units, such as [`Bytes`], and [`text`].

mod allocator;
mod attempt;
mod binding;
mod builder;
mod closures;
mod constraint;
pub mod cpu;
mod domain;
pub mod fs;
mod guard;
mod io;
mod ledger;
mod local;
mod memory;
pub mod net;
mod notify;
pub mod operator;
mod overrun;
mod pool;
#[cfg(test)]
mod proofs;
mod refusal;
mod registry;
mod request;
mod resource;
mod slot;
mod sync;
mod sys;
mod tally;
pub mod text;
pub mod thread;
mod timer;
mod tree;
mod units;

pub use allocator::Allocator;
pub use binding::Bindings;
pub use builder::{BuildError, DomainBuilder};
pub use constraint::{HistoryMean, OnLimit, Rate};
pub use domain::Domain;
pub use guard::{Guard, Reservation};
pub use io::Metered;
pub use notify::{Event, Notice, Subscription, Watch};
pub use pool::{Pool, Pooled};
pub use refusal::{Cause, Consumer, Refusal};
pub use request::{Consuming, Request};
pub use resource::{Attributes, Resource, Unit};
pub use units::{Bytes, Cores, Fraction, Moment};
