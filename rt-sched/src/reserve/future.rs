//! What a machine will have free, from now on: [`Future`].

use super::Profile;
use crate::model::{Resources, Span, Time};

/// What something needs while it runs: `first` until `change`, and then `second` until `length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) first: Resources,
    pub(super) second: Resources,
    pub(super) change: Span,
    pub(super) length: Span,
}

impl Shape {
    pub(super) fn new(peak: Resources, length: Span, profile: Profile) -> Self {
        let low = Resources::from_array(peak.to_array().map(|amount| amount.div_ceil(2)));
        let half = Span::millis(length.as_millis() / 2);
        match profile {
            Profile::Falling if half > Span::ZERO => {
                Self { first: peak, second: low, change: half, length }
            }
            Profile::Rising if half > Span::ZERO => {
                Self { first: low, second: peak, change: half, length }
            }
            _ => Self { first: peak, second: peak, change: length, length },
        }
    }

    pub(super) fn peak(&self) -> Resources {
        self.first.zip(self.second, u64::max)
    }

    /// The stretches of constant need, as offsets from the start.
    fn phases(&self) -> impl Iterator<Item = (Span, Span, Resources)> {
        let both = [(Span::ZERO, self.change, self.first), (self.change, self.length, self.second)];
        both.into_iter().filter(|(from, to, _)| from < to)
    }
}

/// A step function of time. Each step holds until the next, and the last for ever.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Future(Vec<(Time, Resources)>);

impl Future {
    pub(super) fn new(capacity: Resources) -> Self {
        Self(vec![(Time::ZERO, capacity)])
    }

    /// Copies `other` into the memory that this has.
    pub(super) fn copy(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }

    fn step_at(&self, at: Time) -> usize {
        self.0.partition_point(|step| step.0 <= at).saturating_sub(1)
    }

    pub(super) fn free_at(&self, at: Time) -> Resources {
        self.0[self.step_at(at)].1
    }

    /// The instants after `from`, and up to `to`, at which it changes.
    pub(super) fn changes(&self, from: Time, to: Time) -> impl Iterator<Item = Time> {
        self.0[self.step_at(from) + 1..].iter().map(|step| step.0).take_while(move |at| *at <= to)
    }

    /// Forgets what is past.
    pub(super) fn forget(&mut self, now: Time) {
        self.0.drain(..self.step_at(now));
    }

    /// The first start from `from` to `latest` at which there is room for the whole of `shape`.
    pub(super) fn earliest(&self, shape: &Shape, from: Time, latest: Time) -> Option<Time> {
        let mut start = from;
        'start: while start <= latest {
            for (offset, end, need) in shape.phases() {
                let steps = &self.0[self.step_at(start + offset)..];
                let mut during = steps.iter().take_while(|step| step.0 < start + end);
                if let Some(short) = during.position(|step| !need.fits(step.1)) {
                    let hopeful =
                        steps[short..].iter().take_while(|step| step.0 <= latest + offset);
                    start = { hopeful }.find(|step| need.fits(step.1))?.0 - offset;
                    continue 'start;
                }
            }
            return Some(start);
        }
        None
    }

    /// Sets `shape` aside from `start`. It must fit.
    pub(super) fn take(&mut self, shape: &Shape, start: Time) {
        self.apply(shape, start, |free, need| free - need);
    }

    /// Undoes [`Self::take`].
    pub(super) fn give(&mut self, shape: &Shape, start: Time) {
        self.apply(shape, start, |free, need| free + need);
        self.0.dedup_by_key(|step| step.1);
    }

    fn apply(&mut self, shape: &Shape, start: Time, change: fn(Resources, Resources) -> Resources) {
        for (from, to, need) in shape.phases() {
            let (from, to) = (self.split(start + from), self.split(start + to));
            self.0[from..to].iter_mut().for_each(|step| step.1 = change(step.1, need));
        }
    }

    /// The step that begins at `at`, which is made if there is none.
    fn split(&mut self, at: Time) -> usize {
        let index = self.step_at(at);
        if self.0[index].0 == at {
            return index;
        }
        self.0.insert(index + 1, (at, self.0[index].1));
        index + 1
    }
}
