//! The process's meters, and the shards that hold their counts.
//!
//! A shard is never freed or cleared. When its thread ends, it keeps its counts and waits for
//! another thread, so memory follows the most threads that ever ticked at once.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::meter::{Meter, SLOW_PATH};
use crate::totals::{Amount, Totals};

pub(crate) static REGISTRY: Mutex<Registry> = Mutex::new(Registry::new());

/// The counters in 128 bytes: two cache lines, which processors fetch as a pair.
const LINE: usize = 16;

/// One counter for each meter, written by one thread at a time.
pub(crate) type Shard = &'static [Counter];

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    /// With a single writer, a plain load and store lose nothing and need no bus lock.
    #[inline]
    pub(crate) fn add(&self, units: u64) {
        self.0.store(self.0.load(Relaxed).wrapping_add(units), Relaxed);
    }
}

pub(crate) struct Registry {
    /// In the order of their positions.
    meters: Vec<&'static Meter>,
    /// By a meter's address. Its own `position` is overwritten during a pause.
    positions: BTreeMap<usize, usize>,
    shards: Vec<Shard>,
    idle: Vec<Shard>,
    restored: BTreeMap<String, Amount>,
    pause_hook: Option<fn()>,
}

impl Registry {
    const fn new() -> Self {
        Self {
            meters: Vec::new(),
            positions: BTreeMap::new(),
            shards: Vec::new(),
            idle: Vec::new(),
            restored: BTreeMap::new(),
            pause_hook: None,
        }
    }

    /// The meter's position, which is assigned on first sight.
    pub(crate) fn enrol(&mut self, meter: &'static Meter) -> usize {
        *self.positions.entry(std::ptr::from_ref(meter).addr()).or_insert_with(|| {
            let position = self.meters.len();
            self.meters.push(meter);
            if self.pause_hook.is_none() {
                meter.position.store(position, Relaxed);
            }
            position
        })
    }

    /// A shard that reaches `position`: the one `held` if it does, or else one in exchange.
    pub(crate) fn lease(&mut self, held: Shard, position: usize) -> Shard {
        if position < held.len() {
            return held;
        }
        self.release(held);
        if let Some(found) = self.idle.iter().rposition(|shard| position < shard.len()) {
            return self.idle.swap_remove(found);
        }
        let length = self.meters.len().next_power_of_two().max(LINE);
        // The margins keep other allocations off the shard's cache lines.
        let padded: Vec<Counter> = (0..LINE + length + LINE).map(|_| Counter::default()).collect();
        let shard = &padded.leak()[LINE..LINE + length];
        self.shards.push(shard);
        shard
    }

    pub(crate) fn release(&mut self, shard: Shard) {
        if !shard.is_empty() {
            self.idle.push(shard);
        }
    }

    pub(crate) fn pause_hook(&self) -> Option<fn()> {
        self.pause_hook
    }

    pub(crate) fn set_pause_hook(&mut self, hook: Option<fn()>) {
        self.pause_hook = hook;
        for (position, meter) in self.meters.iter().enumerate() {
            meter.position.store(if hook.is_some() { SLOW_PATH } else { position }, Relaxed);
        }
    }

    pub(crate) fn totals(&self) -> Totals {
        let mut counts = vec![0u64; self.meters.len()];
        for shard in &self.shards {
            for (count, counter) in counts.iter_mut().zip(*shard) {
                *count = count.saturating_add(counter.0.load(Relaxed));
            }
        }
        let mut totals = Totals::default();
        for (meter, count) in self.meters.iter().zip(counts) {
            totals = totals.with(meter.name, count, meter.relevance);
        }
        for (name, restored) in &self.restored {
            totals.entry(name).restored = *restored;
        }
        totals
    }

    pub(crate) fn restore(&mut self, saved: &Totals) {
        let mut present = self.totals();
        for (name, saved) in saved.entries() {
            let present = present.entry(name);
            if saved.sum().count > present.sum().count {
                self.restored.insert(name.to_owned(), saved.sum().minus(present.fresh));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meter;

    #[test]
    fn threads_that_come_and_go_share_one_shard() {
        for _ in 0..200 {
            std::thread::spawn(|| meter!("visits").tick()).join().unwrap();
        }
        assert_eq!(Totals::now().count("visits"), 200);
        assert_eq!(REGISTRY.lock().shards.len(), 1);
    }

    #[test]
    fn a_growing_shard_keeps_its_counts_and_doubles() {
        let mut registry = Registry::new();
        let mut shard: Shard = &[];
        for _ in 0..1000 {
            let position = registry.enrol(Box::leak(Box::new(Meter::new("many"))));
            shard = registry.lease(shard, position);
            shard[position].add(3);
        }
        assert_eq!(registry.totals().count("many"), 3000);
        assert!(registry.shards.iter().map(|shard| shard.len()).sum::<usize>() < 2048);
    }
}
