//! Which values a cache keeps: [`Queues`]. Pure.
//!
//! This is S3-FIFO (Yang and others, 2023). A new value waits in one queue. If it is used again by
//! the time that it comes to the front, it moves to the queue of proven values, and otherwise it is
//! evicted and leaves a *ghost*. A value whose ghost is recent is proven at once. A hit only marks its
//! value, so hits need no common lock. The real cache and the predictor's small ones run this same code.

use std::collections::VecDeque;

/// The share of the limit for proven values, which is also the most that one value may take. With the
/// usual 90%, a working set that moves is computed twice at any limit, because new values are evicted
/// before their second use.
pub(crate) const PROVEN: f64 = 0.75;

/// The most uses that a value has to its credit.
pub(crate) const MAX_USES: u8 = 2;

/// When a ghost was left. It is recent for the rest of that generation and for the next.
pub(crate) type Generation = u16;

/// Whoever holds the values that the queues put in order.
pub(crate) trait Holder {
    type Item;

    fn size(&self, item: &Self::Item) -> u64;

    /// Takes one use from its credit, and gives whether it had any.
    fn spend_use(&mut self, item: &Self::Item) -> bool;

    fn evict(&mut self, item: Self::Item, ghost: Option<Generation>);
}

#[derive(Clone)]
struct Queue<T> {
    items: VecDeque<T>,
    bytes: u64,
}

impl<T> Queue<T> {
    fn push(&mut self, item: T, holder: &impl Holder<Item = T>) {
        self.bytes += holder.size(&item);
        self.items.push_back(item);
    }

    fn pop(&mut self, holder: &impl Holder<Item = T>) -> Option<T> {
        let item = self.items.pop_front()?;
        self.bytes -= holder.size(&item);
        Some(item)
    }
}

#[derive(Clone)]
pub(crate) struct Queues<T> {
    limit: u64,
    proven: Queue<T>,
    new: Queue<T>,
    generation: Generation,
    /// How many ghosts this generation has.
    ghosts: usize,
}

impl<T> Queues<T> {
    pub(crate) fn new(limit: u64) -> Self {
        let empty = || Queue { items: VecDeque::new(), bytes: 0 };
        Self { limit, proven: empty(), new: empty(), generation: 0, ghosts: 0 }
    }

    pub(crate) fn limit(&self) -> u64 {
        self.limit
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.proven.bytes + self.new.bytes
    }

    pub(crate) fn generation(&self) -> Generation {
        self.generation
    }

    pub(crate) fn is_recent(&self, ghost: Generation) -> bool {
        self.generation.wrapping_sub(ghost) <= 1
    }

    fn proven_limit(&self) -> u64 {
        (self.limit as f64 * PROVEN) as u64
    }

    /// Takes in a value that has just been computed, or evicts it at once if it is too large.
    pub(crate) fn admit(
        &mut self,
        item: T,
        ghost: Option<Generation>,
        holder: &mut impl Holder<Item = T>,
    ) {
        let size = holder.size(&item);
        if size > self.proven_limit() {
            return holder.evict(item, None);
        }
        let is_proven = self.proven.bytes + size <= self.proven_limit()
            || ghost.is_some_and(|ghost| self.is_recent(ghost));
        self.make_room(size, holder);
        if is_proven { &mut self.proven } else { &mut self.new }.push(item, holder);
    }

    pub(crate) fn resize(&mut self, limit: u64, holder: &mut impl Holder<Item = T>) {
        self.limit = limit;
        self.make_room(0, holder);
        for queue in [&mut self.proven, &mut self.new] {
            if queue.items.capacity() > 2 * queue.items.len() {
                queue.items.shrink_to_fit();
            }
        }
    }

    /// Takes out the values that `is_kept` refuses. The holder is not told, and they leave no ghosts.
    pub(crate) fn retain(&mut self, is_kept: impl Fn(&T) -> bool, holder: &impl Holder<Item = T>) {
        for queue in [&mut self.proven, &mut self.new] {
            queue.items.retain(&is_kept);
            queue.bytes = queue.items.iter().map(|item| holder.size(item)).sum();
        }
    }

    fn make_room(&mut self, size: u64, holder: &mut impl Holder<Item = T>) {
        // Other threads may mark values as fast as this spends their uses.
        let mut patience = usize::from(MAX_USES) * self.len();
        while self.bytes() + size > self.limit {
            let from_proven = self.proven.bytes > self.proven_limit() || self.new.items.is_empty();
            let queue = if from_proven { &mut self.proven } else { &mut self.new };
            let Some(item) = queue.pop(holder) else { return };
            if patience > 0 && holder.spend_use(&item) {
                patience -= 1;
                self.proven.push(item, holder);
            } else {
                holder.evict(item, (!from_proven).then(|| self.count_ghost()));
            }
        }
    }

    fn len(&self) -> usize {
        self.proven.items.len() + self.new.items.len()
    }

    fn count_ghost(&mut self) -> Generation {
        if self.ghosts > self.len() / 2 {
            self.generation = self.generation.wrapping_add(1);
            self.ghosts = 0;
        }
        self.ghosts += 1;
        self.generation
    }
}
