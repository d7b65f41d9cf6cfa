//! What a [`Tracker`](crate::Tracker) tells.

use std::time::Duration;

/// The state of the work at one sample. Rates are per second, and leave out restored work.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The work done, in this run and in earlier ones.
    pub done: f64,
    /// The work that there is in all, if known.
    pub total: Option<f64>,
    /// The share of the total that is done, at most 1.
    pub fraction: Option<f64>,
    /// Work per second since the start of this run.
    pub overall_rate: f64,
    /// Work per second in the last window, or over the last four steps if they took longer.
    pub window_rate: f64,
    /// The time left, at the pace of the present phase. It is unknown without a total, before
    /// this run's first work, and in a stall that is long even for the program's steps.
    pub eta: Option<Duration>,
    /// Whether a stall has begun and not ended.
    pub stalled: bool,
    /// Each meter, in the order of the names.
    pub meters: Vec<MeterReport>,
    /// What this sample revealed. Each event is given once.
    pub events: Vec<Event>,
}

/// One meter's part of a [`Report`]. Its rates are in its own units, whatever its relevance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MeterReport {
    /// The meter's name.
    pub name: String,
    /// Its units, in this run and in earlier ones.
    pub count: u64,
    /// The work that those units stand for.
    pub work: f64,
    /// Units per second since the start of this run.
    pub overall_rate: f64,
    /// Units per second in the last window, or over the last four steps if they took longer.
    pub window_rate: f64,
}

/// A change in how the work goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// The rate of work has moved by a factor of 1.5 or more, well beyond its noise, and has
    /// stayed there for at least three windows and three steps.
    PhaseChange {
        /// Work per second before.
        from: f64,
        /// Work per second since.
        to: f64,
    },
    /// No meter has counted anything for the time set by `set_stall_after`.
    Stall {
        /// The time since the last tick, or since the start if there was none.
        idle: Duration,
    },
    /// A meter has counted again after a stall.
    Recovery {
        /// The whole time without a tick.
        idle: Duration,
    },
}
