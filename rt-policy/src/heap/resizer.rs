//! Chooses one heap's limit by the rule of a policy: [`Resizer`].

use std::fmt;

use rt_core::{Bytes, Fraction};

use super::auto::{Auto, Step};
use super::balancer::Balancer;
use crate::{HeapPolicy, HeapReading, HeapRule};

/// Turns readings of one heap into limits for it.
#[derive(Clone, Debug)]
pub struct Resizer {
    rule: HeapRule,
    min: Bytes,
    max: Bytes,
    limit: Bytes,
    /// What the rule last chose, before any ceiling.
    wanted: Bytes,
    /// The reading that last showed a new collection.
    collected: HeapReading,
    heaps: usize,
    /// Whether the policy has changed since the last decision.
    is_new: bool,
    balancer: Balancer,
    auto: Auto,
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
    Auto(Step),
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
            heaps: 1,
            is_new: false,
            balancer: Balancer::default(),
            auto: Auto::new(reading, limit),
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

    /// Changes to another policy. The next [`Self::decide`] gives the limit that it starts with.
    /// If only the bounds differ, the rule keeps what it has learnt.
    pub fn follow(&mut self, policy: &HeapPolicy, default_max: Bytes, reading: &HeapReading) {
        let new = Self::new(policy, default_max, reading);
        if new.rule == self.rule && new.rule != HeapRule::Fixed {
            (self.min, self.max) = (new.min, new.max);
            self.wanted = self.wanted.clamp(new.min, new.max);
        } else {
            *self = Self { limit: self.limit, heaps: self.heaps, ..new };
        }
        self.is_new = true;
    }

    /// Says how many heaps the program has. Under `auto`, each gets an equal part of the slowdown.
    pub fn share_between(&mut self, heaps: usize) {
        self.heaps = heaps.max(1);
    }

    /// Takes a reading, after a collection or at any other time, and gives the new limit if there
    /// is one. It stays within the policy's bounds, and above what the heap needs where they allow.
    /// A `ceiling` is memory that the machine cannot spare, and overrides the minimum.
    pub fn decide(&mut self, reading: &HeapReading, ceiling: Option<Bytes>) -> Option<Resize> {
        let max = ceiling.map_or(self.max, |ceiling| ceiling.min(self.max));
        let mut why = if std::mem::take(&mut self.is_new) { Why::Policy } else { Why::Room };
        if let Some((chosen, reason)) = self.consult(reading, max) {
            let needed = reading.usage.live + reading.usage.waiting;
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

    /// Tells `auto` that the program has entered another phase, so that it forgets what it learnt.
    pub fn look_again(&mut self) {
        self.auto.look_again();
    }

    fn consult(&mut self, reading: &HeapReading, max: Bytes) -> Option<(Bytes, Why)> {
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
                let bounds = self.min.min(max)..=max;
                let bound = Fraction::clamped(max_slowdown.get() / self.heaps as f64);
                let step = self.auto.decide(reading, self.limit, bounds, bound);
                let step = step.map(|step| (step.to, Why::Auto(step)));
                step.or(collection.map(|_| (self.wanted, Why::Room)))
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
            Why::Auto(step) => step.fmt(f),
            Why::Needed => f.write_str("its live data and the next allocation need that much"),
            Why::Ceiling => f.write_str("no more memory can be spared"),
            Why::Policy => f.write_str("the policy has changed"),
            Why::Room => f.write_str("more memory can be spared"),
        }
    }
}
