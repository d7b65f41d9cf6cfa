//! The values that count towards a cache's limit, in the order of eviction: [`Contents`].

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::RandomState;
use rt_core::Bytes;

use super::index::Entry;
use crate::queues::{Generation, Holder, Queues};

/// Values that must leave the index. They are dropped with no lock held, since that runs the program's code.
pub(super) type Evicted<V> = Vec<Arc<Entry<V>>>;

/// By the hashes of their keys.
type Ghosts = HashMap<u64, Generation, RandomState>;

pub(super) struct Contents<V> {
    queues: Queues<Arc<Entry<V>>>,
    ghosts: Ghosts,
}

struct Eviction<'a, V> {
    ghosts: &'a mut Ghosts,
    evicted: Evicted<V>,
}

impl<V> Holder for Eviction<'_, V> {
    type Item = Arc<Entry<V>>;

    fn size(&self, entry: &Self::Item) -> u64 {
        entry.computed.size().get()
    }

    fn spend_use(&mut self, entry: &Self::Item) -> bool {
        let left = entry.uses.load(Relaxed).checked_sub(1);
        left.inspect(|left| entry.uses.store(*left, Relaxed)).is_some()
    }

    fn evict(&mut self, entry: Self::Item, ghost: Option<Generation>) {
        self.ghosts.extend(ghost.map(|generation| (entry.hash, generation)));
        self.evicted.push(entry);
    }
}

impl<V> Contents<V> {
    pub(super) fn new(limit: Bytes) -> Self {
        Self { queues: Queues::new(limit.get()), ghosts: Ghosts::default() }
    }

    pub(super) fn size(&self) -> Bytes {
        Bytes::new(self.queues.bytes())
    }

    pub(super) fn limit(&self) -> Bytes {
        Bytes::new(self.queues.limit())
    }

    pub(super) fn admit(&mut self, entry: Arc<Entry<V>>) -> Evicted<V> {
        let ghost = self.ghosts.remove(&entry.hash);
        self.change(|queues, eviction| queues.admit(entry, ghost, eviction))
    }

    pub(super) fn resize(&mut self, limit: Bytes) -> Evicted<V> {
        self.change(|queues, eviction| queues.resize(limit.get(), eviction))
    }

    fn change(
        &mut self,
        change: impl FnOnce(&mut Queues<Arc<Entry<V>>>, &mut Eviction<'_, V>),
    ) -> Evicted<V> {
        let generation = self.queues.generation();
        let mut eviction = Eviction { ghosts: &mut self.ghosts, evicted: Vec::new() };
        change(&mut self.queues, &mut eviction);
        let evicted = eviction.evicted;
        if self.queues.generation() != generation {
            self.ghosts.retain(|_, ghost| self.queues.is_recent(*ghost));
            self.ghosts.shrink_to(2 * self.ghosts.len());
        }
        evicted
    }
}
