//! The jobs that wait, in an order that is known beforehand.

use crate::model::Resources;

const NOTHING: Resources = Resources::from_array([u64::MAX; 4]);

/// A tree over the places in the queue, which keeps the least need below each node. So finding the
/// next job that could fit does not take a look at every job that could not.
pub(super) struct Queue {
    /// The job of each place, whether or not it waits.
    pub(super) jobs: Vec<usize>,
    least: Vec<Resources>,
}

impl Queue {
    pub(super) fn new(jobs: Vec<usize>) -> Self {
        Self { least: vec![NOTHING; 2 * jobs.len().next_power_of_two()], jobs }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.least[1] == NOTHING
    }

    /// Puts a job with that need at `place`, or takes it away.
    pub(super) fn set(&mut self, place: usize, need: Option<Resources>) {
        let mut node = self.least.len() / 2 + place;
        let mut least = need.unwrap_or(NOTHING);
        while node > 0 && self.least[node] != least {
            self.least[node] = least;
            least = least.zip(self.least[node ^ 1], u64::min);
            node /= 2;
        }
    }

    /// The first place from `from` whose job's need is within `free`.
    pub(super) fn next(&self, from: usize, free: Resources) -> Option<usize> {
        self.below(1, (0, self.least.len() / 2), from, free)
    }

    fn below(
        &self,
        node: usize,
        (start, end): (usize, usize),
        from: usize,
        free: Resources,
    ) -> Option<usize> {
        if end <= from || self.least[node] == NOTHING || !self.least[node].fits(free) {
            return None;
        }
        if start + 1 == end {
            return Some(start);
        }
        let middle = start.midpoint(end);
        self.below(2 * node, (start, middle), from, free)
            .or_else(|| self.below(2 * node + 1, (middle, end), from, free))
    }
}
