//! What the queueing schedulers share: the [`Queue`], a [`Scan`] of it, and the [`Cluster`].
//!
//! A long queue is never walked. Its jobs are grouped by [`Size`], and within a size a tree finds
//! the first job that is short enough. A pass so costs by the number of sizes, not of jobs.

mod cluster;
mod tree;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

pub(crate) use cluster::Cluster;
use tree::{Forest, Tree};

use crate::model::{JobId, Resources, Span, Time};

/// A scan looks down the queue until it has met so many sizes.
const MOST_SIZES: usize = 1000;

/// A job's place in the queue: its submission, and then its number.
pub(crate) type Place = (Time, JobId);

/// What decides whether jobs can start at the same instant, apart from their length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size {
    demand: [u64; 4],
    pub(crate) tasks: u32,
    /// Keeps jobs apart that differ in a way that only their scheduler knows.
    pub(crate) tag: u64,
}

impl Size {
    pub(crate) fn new(demand: Resources, tasks: u32) -> Self {
        Self { demand: demand.to_array(), tasks, tag: 0 }
    }

    pub(crate) fn demand(self) -> Resources {
        Resources::from_array(self.demand)
    }

    pub(crate) fn total(self) -> Resources {
        self.demand() * self.tasks
    }
}

/// Waiting jobs in order of their places, each with the shortest stretch of time that it can use.
#[derive(Default)]
pub(crate) struct Queue {
    forest: Forest,
    trees: BTreeMap<Size, Tree>,
    /// The first job of each size.
    firsts: BTreeMap<Place, Size>,
}

impl Queue {
    pub(crate) fn first(&self) -> Option<(Place, Size)> {
        self.firsts.first_key_value().map(|(&place, &size)| (place, size))
    }

    /// How many different sizes are waiting.
    pub(crate) fn sizes(&self) -> usize {
        self.firsts.len()
    }

    pub(crate) fn insert(&mut self, place: Place, size: Size, need: Span) {
        let tree = self.trees.entry(size).or_insert(Tree::EMPTY);
        let first = self.forest.first(*tree);
        *tree = self.forest.insert(*tree, place, need);
        if first.is_none_or(|first| place < first) {
            first.and_then(|first| self.firsts.remove(&first));
            self.firsts.insert(place, size);
        }
    }

    pub(crate) fn remove(&mut self, place: Place, size: Size) {
        let Some(tree) = self.trees.get_mut(&size) else { return };
        *tree = self.forest.remove(*tree, place);
        if self.firsts.remove(&place).is_some() {
            match self.forest.first(*tree) {
                Some(first) => _ = self.firsts.insert(first, size),
                None => _ = self.trees.remove(&size),
            }
        }
    }
}

/// Goes through a queue in order, and stops only at jobs that can start.
#[derive(Default)]
pub(crate) struct Scan(BinaryHeap<Reverse<(Place, Size)>>);

impl Scan {
    /// Starts at the head, leaving out the sizes that exceed `idle`.
    pub(crate) fn begin(&mut self, queue: &Queue, idle: Resources) {
        let sizes = queue.firsts.iter().take(MOST_SIZES).filter(|(_, it)| it.total().fits(idle));
        self.0.clear();
        self.0.extend(sizes.map(|(&place, &size)| Reverse((place, size))));
    }

    pub(crate) fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    /// The next job that needs no longer than the `gap` that there is for its size.
    ///
    /// `gap` is also told the least need of that size, and gives `None` if there is no room. Gaps
    /// must not grow during a scan. The job's size is left out from then on, unless [`Scan::took`]
    /// follows.
    pub(crate) fn next(
        &mut self,
        queue: &Queue,
        mut gap: impl FnMut(Size, Span) -> Option<Span>,
    ) -> Option<(Place, Size)> {
        while let Some(Reverse((from, size))) = self.0.pop() {
            let Some(&tree) = queue.trees.get(&size) else { continue };
            let Some(gap) = gap(size, queue.forest.least(tree)) else { continue };
            let Some(place) = queue.forest.first_within(tree, from, gap) else { continue };
            if self.0.peek().is_none_or(|&Reverse((other, _))| place < other) {
                return Some((place, size));
            }
            self.0.push(Reverse((place, size)));
        }
        None
    }

    /// Removes a job that [`Scan::next`] gave, and goes on behind it.
    pub(crate) fn took(&mut self, queue: &mut Queue, place: Place, size: Size) {
        queue.remove(place, size);
        self.0.push(Reverse((place, size)));
    }
}
