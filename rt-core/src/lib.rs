//! Resource domains with exact limits, constraints and notifications.

mod units;

pub use units::{Bytes, Cores, Fraction, Moment};
