//! Finds a cache's values by their keys, and has each key computed by one thread: [`Index`].

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64};

use crossbeam_utils::CachePadded;
use hashbrown::HashTable;
use parking_lot::{Mutex, RwLock};

use crate::Computed;

/// Threads seldom meet at one of so many locks.
const SHARDS: usize = 128;

pub(super) struct Entry<V> {
    pub(super) value: V,
    pub(super) hash: u64,
    pub(super) computed: Computed,
    /// Its credit with the queues.
    pub(super) uses: AtomicU8,
    /// The last cycle that found it.
    pub(super) used_in: AtomicU64,
}

/// Locked by the thread that computes a key. It then holds the value, for those that have waited.
type Turn<V> = Arc<Mutex<Option<Arc<Entry<V>>>>>;

struct Shard<K, V> {
    entries: HashTable<(K, Arc<Entry<V>>)>,
    /// The keys that are being computed.
    turns: Vec<(K, Turn<V>)>,
}

type LockedShard<K, V> = CachePadded<RwLock<Shard<K, V>>>;

pub(super) struct Index<K, V>(Box<[LockedShard<K, V>; SHARDS]>);

pub(super) enum Lookup<V> {
    Found(Arc<Entry<V>>),
    Computed(Arc<Entry<V>>),
}

/// A thread's interest in a key that is being computed. The last one takes the turn off its shard.
struct Interest<'a, K, V> {
    shard: &'a RwLock<Shard<K, V>>,
    turn: Turn<V>,
}

impl<K, V> Drop for Interest<'_, K, V> {
    fn drop(&mut self) {
        let mut shard = self.shard.write();
        let position = shard.turns.iter().position(|(_, turn)| Arc::ptr_eq(turn, &self.turn));
        let Some(position) = position else { return };
        // Under the lock, so that the next thread counts without this one.
        self.turn = Turn::default();
        let ended = (Arc::strong_count(&shard.turns[position].1) == 1)
            .then(|| shard.turns.swap_remove(position));
        drop(shard);
        drop(ended);
    }
}

impl<K, V> Index<K, V> {
    pub(super) fn new() -> Self {
        let shard = || Shard { entries: HashTable::new(), turns: Vec::new() };
        Self(Box::new(std::array::from_fn(|_| CachePadded::new(RwLock::new(shard())))))
    }

    /// A table goes by the lowest and the highest bits of a hash.
    fn shard(&self, hash: u64) -> &RwLock<Shard<K, V>> {
        &self.0[(hash >> 32) as usize % SHARDS]
    }

    pub(super) fn remove(&self, entry: &Arc<Entry<V>>) {
        let mut shard = self.shard(entry.hash).write();
        let found = shard.entries.find_entry(entry.hash, |(_, it)| Arc::ptr_eq(it, entry));
        let removed = found.ok().map(|found| found.remove().0);
        drop(shard);
        drop(removed);
    }

    /// Gives back the room of tables that have lost most of their entries.
    pub(super) fn shrink(&self) {
        for shard in self.0.iter() {
            let entries = &mut shard.write().entries;
            if entries.capacity() > 4 * entries.len() {
                entries.shrink_to_fit(|(_, entry)| entry.hash);
            }
        }
    }
}

impl<K: Clone + Eq, V> Index<K, V> {
    #[inline]
    pub(super) fn find(&self, hash: u64, key: &K) -> Option<Arc<Entry<V>>> {
        let shard = self.shard(hash).read();
        shard.entries.find(hash, |(known, _)| known == key).map(|(_, entry)| Arc::clone(entry))
    }

    /// Adds what `compute` gives, unless another thread does so first. If that one fails, this one tries.
    pub(super) fn find_or_compute<E>(
        &self,
        hash: u64,
        key: &K,
        compute: impl FnOnce() -> Result<Entry<V>, E>,
    ) -> Result<Lookup<V>, E> {
        let shard = self.shard(hash);
        let turn = {
            let Shard { entries, turns } = &mut *shard.write();
            if let Some((_, entry)) = entries.find(hash, |(known, _)| known == key) {
                return Ok(Lookup::Found(Arc::clone(entry)));
            }
            let position = turns.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
                turns.push((key.clone(), Turn::default()));
                turns.len() - 1
            });
            Arc::clone(&turns[position].1)
        };
        let interest = Interest { shard, turn };
        let mut result = interest.turn.lock();
        if let Some(entry) = &*result {
            return Ok(Lookup::Found(Arc::clone(entry)));
        }
        let entry = Arc::new(compute()?);
        let kept = (key.clone(), Arc::clone(&entry));
        shard.write().entries.insert_unique(hash, kept, |(_, entry)| entry.hash);
        *result = Some(Arc::clone(&entry));
        Ok(Lookup::Computed(entry))
    }
}
