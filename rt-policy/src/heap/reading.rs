//! What a rule is told of a heap: [`HeapReading`].

use std::time::Duration;

use rt_core::{Bytes, Moment};
use rt_heap::Usage;

/// A heap's counters and the program's progress, at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HeapReading {
    /// When it was read.
    pub at: Moment,
    /// The work that the program has done. It stays at zero in one that does not count.
    pub work: f64,
    /// The work that there is in all, if the program has said.
    pub total: Option<f64>,
    /// The heap's counters.
    pub usage: Usage,
    /// The time that the program's other heaps have lost so far, and that larger ones would not have.
    pub lost_by_others: Duration,
}

/// What happened between two readings. Times are in seconds.
pub(super) struct Interval {
    pub(super) seconds: f64,
    pub(super) allocated: Bytes,
    pub(super) collections: u64,
    pub(super) collecting: f64,
    /// The part of `collecting` that a larger limit could have saved.
    pub(super) avoidable: f64,
}

impl HeapReading {
    pub(super) fn since(&self, earlier: &Self) -> Interval {
        let collecting = self.usage.collecting.saturating_sub(earlier.usage.collecting);
        let unavoidable = self.usage.unavoidable.saturating_sub(earlier.usage.unavoidable);
        Interval {
            seconds: self.at.saturating_since(earlier.at).as_secs_f64(),
            allocated: self.usage.allocated.saturating_sub(earlier.usage.allocated),
            collections: self.usage.collections.saturating_sub(earlier.usage.collections),
            collecting: collecting.as_secs_f64(),
            avoidable: collecting.saturating_sub(unavoidable).as_secs_f64(),
        }
    }
}
