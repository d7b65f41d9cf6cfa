//! Chooses one heap's limit by the rule of a policy: [`Resizer`].

use std::fmt;

use rt_core::{Bytes, Fraction};
use rt_heap::{Curve, Usage};

use super::auto::{Auto, Choice, Question};
use super::balancer::Balancer;
use super::history::History;
use super::thrashing::{Thrashing, Watch};
use crate::{HeapPolicy, HeapReading, HeapRule};

/// Turns readings of one heap into limits for it.
#[derive(Clone, Debug)]
pub struct Resizer {
    pub(super) rule: HeapRule,
    pub(super) min: Bytes,
    pub(super) max: Bytes,
    limit: Bytes,
    /// What the rule last chose, before any ceiling.
    pub(super) wanted: Bytes,
    /// The heap's counters as last observed, and the most that it has held.
    pub(super) usage: Usage,
    peak: Bytes,
    /// The reading that last showed a new collection.
    collected: HeapReading,
    /// The share of `max_slowdown` that is for this heap.
    pub(super) part_of_bound: f64,
    /// Whether the policy has changed since the last decision.
    is_new: bool,
    balancer: Balancer,
    auto: Auto,
    pub(super) history: History,
    thrashing: Watch,
}

/// A new limit. It displays as the reason for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resize {
    /// The limit until now.
    pub from: Bytes,
    /// The limit from now on.
    pub to: Bytes,
    why: Why,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Why {
    Collection { collecting: Fraction, live: Fraction },
    Auto(Choice),
    Needed,
    Ceiling,
    Room,
    Policy,
}

impl Resizer {
    /// Starts at the minimum, or for `fixed` at the maximum, which is `default_max` if the policy
    /// has none.
    pub fn new(policy: &HeapPolicy, default_max: Bytes, reading: &HeapReading) -> Self {
        let max = policy.max.unwrap_or(default_max).max(policy.min);
        // A heap that is already in use keeps its size until the rule has seen a reason to change.
        let start = reading.usage.size.clamp(policy.min, max);
        let limit = if policy.resize == HeapRule::Fixed { max } else { start };
        Self {
            rule: policy.resize.clone(),
            min: policy.min,
            max,
            limit,
            wanted: limit,
            collected: *reading,
            usage: reading.usage,
            peak: reading.usage.size,
            part_of_bound: 1.0,
            is_new: false,
            balancer: Balancer::default(),
            auto: Auto::default(),
            history: History::new(reading),
            thrashing: Watch::default(),
        }
    }

    /// The limit that the heap should have.
    pub fn limit(&self) -> Bytes {
        self.limit
    }

    /// The highest limit that the policy allows.
    pub fn max(&self) -> Bytes {
        self.max
    }

    /// The most that the heap would take if there were no ceiling. Under `auto` that is what the rule
    /// wants, with room to grow until whoever sets the ceiling looks again.
    pub fn most_wanted(&self) -> Bytes {
        match self.rule {
            HeapRule::Auto { .. } => self.wanted.scale(1.25).min(self.max),
            _ => self.max,
        }
    }

    /// The size under which the heap cannot go. A cache can give up everything.
    pub(super) fn least(&self) -> Bytes {
        if self.usage.ample.is_some() { Bytes::ZERO } else { self.usage.live + self.usage.waiting }
    }

    /// Changes to another policy. The next [`Self::decide`] gives the limit that it starts with.
    /// If only the bounds differ, the rule keeps the limit that it has found.
    pub fn follow(&mut self, policy: &HeapPolicy, default_max: Bytes, reading: &HeapReading) {
        let new = Self::new(policy, default_max, reading);
        (self.min, self.max, self.is_new) = (new.min, new.max, true);
        if new.rule == self.rule && new.rule != HeapRule::Fixed {
            self.wanted = self.wanted.clamp(new.min, new.max);
        } else {
            (self.rule, self.wanted) = (new.rule, new.wanted);
            (self.collected, self.balancer) = (new.collected, new.balancer);
        }
    }

    /// Takes in a reading with the heap's `curve`, some ten times a second. Tells once of each spell of thrashing.
    pub fn observe(&mut self, reading: &HeapReading, curve: Option<Curve>) -> Option<Thrashing> {
        self.usage = reading.usage;
        self.peak = self.peak.max(reading.usage.size);
        self.history.feed(reading, curve, self.limit);
        self.thrashing.look(&self.history, self.limit, reading.at)
    }

    /// Takes a reading, after a collection or at any other time, and gives the new limit if there
    /// is one. It stays within the policy's bounds, and above what the heap needs where they allow.
    /// A `ceiling` is memory that the machine cannot spare, and overrides the minimum.
    ///
    /// It must not allocate. It runs on the program's thread after a collection, where one large block has
    /// glibc merge all the small ones that were just freed, and that can take a fifth of the program's time.
    pub fn decide(&mut self, reading: &HeapReading, ceiling: Option<Bytes>) -> Option<Resize> {
        let max = ceiling.map_or(self.max, |ceiling| ceiling.min(self.max));
        let mut why = if std::mem::take(&mut self.is_new) { Why::Policy } else { Why::Room };
        if let Some((chosen, reason)) = self.consult(reading) {
            // A cache's curve knows better than its live bytes what it can do without.
            let is_read = matches!(self.rule, HeapRule::Auto { .. }) && self.history.has_curve();
            let is_dispensable = is_read && reading.usage.ample.is_some();
            let live = if is_dispensable { Bytes::ZERO } else { reading.usage.live };
            let needed = live + reading.usage.waiting;
            self.wanted = chosen.max(needed).clamp(self.min, self.max);
            why = if needed > chosen { Why::Needed } else { reason };
        }
        if self.wanted > max {
            why = Why::Ceiling;
        }
        let (from, to) = (self.limit, self.wanted.min(max));
        self.limit = to;
        (from != to).then_some(Resize { from, to, why })
    }

    /// The program has entered another phase, so what the heap has cost until now counts no more.
    pub fn look_again(&mut self) {
        self.history.begin_phase();
    }

    fn consult(&mut self, reading: &HeapReading) -> Option<(Bytes, Why)> {
        let cycle = reading.since(&self.collected);
        let collecting = Fraction::clamped(cycle.collecting / cycle.seconds);
        let live = Fraction::clamped(reading.usage.live.get() as f64 / self.limit.get() as f64);
        let collection = (cycle.collections > 0).then(|| {
            self.collected = *reading;
            Why::Collection { collecting, live }
        });
        match &self.rule {
            HeapRule::Fixed => None,
            HeapRule::Matrix(matrix) => {
                collection.map(|why| (self.limit.scale(matrix.factor(collecting, live)), why))
            }
            HeapRule::Balancer { time_price } => collection
                .map(|why| (self.balancer.limit(&cycle, reading.usage.live, *time_price), why)),
            HeapRule::Auto { max_slowdown } => {
                let choice = self.auto.choose(&Question {
                    history: &self.history,
                    reading,
                    wanted: self.wanted,
                    peak: self.peak,
                    max: self.max,
                    bound: Fraction::clamped(max_slowdown.get() * self.part_of_bound),
                });
                let choice = choice.map(|choice| (choice.to, Why::Auto(choice)));
                choice.or(collection.map(|_| (self.wanted, Why::Room)))
            }
        }
    }
}

impl fmt::Display for Resize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.why {
            Why::Collection { collecting, live } => {
                write!(f, "collecting took {collecting} of the time, with {live} of the heap live")
            }
            Why::Auto(choice) => choice.fmt(f),
            Why::Needed => f.write_str("its live data and the next allocation need that much"),
            Why::Ceiling => f.write_str("no more memory can be spared"),
            Why::Policy => f.write_str("the policy has changed"),
            Why::Room => f.write_str("more memory can be spared"),
        }
    }
}
