//! The keys that a predictor follows: [`Sample`]. Pure.

use hashbrown::HashTable;

/// On real traces, a curve from so many keys is within 0.003 of a full simulation on average.
const MAX_KEYS: usize = 8000;

/// So many of them go when it is full.
const LEAVING: usize = MAX_KEYS / 8;

/// A key's index in the sample.
pub(super) type Place = u16;

#[derive(Clone, Copy)]
pub(super) struct Key {
    /// An even mix of its hash. The key is followed if this is at most the threshold.
    rank: u64,
    pub(super) size: u64,
    /// The count of accesses at its last one. It wraps around.
    seen: u32,
}

pub(super) struct Sample {
    keys: Vec<Key>,
    places: HashTable<Place>,
    vacant: Vec<Place>,
    threshold: u64,
    accesses: u32,
    /// The sizes of the keys that it has.
    bytes: u64,
    /// What the keys stood for that it has forgotten for their age.
    forgotten_bytes: f64,
}

/// The ranks in a sample are small, and the table tells keys apart by the highest bits.
fn table_hash(rank: u64) -> u64 {
    rank.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Sample {
    pub(super) fn new() -> Self {
        Self {
            keys: Vec::new(),
            places: HashTable::new(),
            vacant: Vec::new(),
            threshold: u64::MAX,
            accesses: 0,
            bytes: 0,
            forgotten_bytes: 0.0,
        }
    }

    pub(super) fn keys(&self) -> &[Key] {
        &self.keys
    }

    pub(super) fn threshold(&self) -> u64 {
        self.threshold
    }

    /// The share of all keys that it follows.
    pub(super) fn rate(&self) -> f64 {
        self.threshold as f64 / u64::MAX as f64
    }

    /// The bytes of all the values that its keys stand for.
    pub(super) fn span(&self) -> f64 {
        self.bytes as f64 / self.rate()
    }

    /// The bytes of all values that were ever computed.
    pub(super) fn all_bytes(&self) -> f64 {
        self.span() + self.forgotten_bytes
    }

    pub(super) fn is_full(&self) -> bool {
        self.places.len() >= MAX_KEYS
    }

    /// Notes an access to a key that it may have.
    pub(super) fn touch(&mut self, rank: u64) -> Option<Place> {
        self.accesses = self.accesses.wrapping_add(1);
        let is_it = |place: &Place| self.keys[usize::from(*place)].rank == rank;
        let place = *self.places.find(table_hash(rank), is_it)?;
        self.keys[usize::from(place)].seen = self.accesses;
        Some(place)
    }

    pub(super) fn add(&mut self, rank: u64, size: u64) -> Place {
        let key = Key { rank, size, seen: self.accesses };
        let place = self.vacant.pop().unwrap_or(self.keys.len() as Place);
        match self.keys.get_mut(usize::from(place)) {
            Some(vacant) => *vacant = key,
            None => self.keys.push(key),
        }
        let hash = |place: &Place| table_hash(self.keys[usize::from(*place)].rank);
        self.places.insert_unique(table_hash(rank), place, hash);
        self.bytes += size;
        place
    }

    /// Makes room by following a smaller share of all keys. Gives the places that are now vacant.
    pub(super) fn thin_out(&mut self) -> Vec<Place> {
        let leaving = self.remove_highest(|key| key.rank);
        let lowest = leaving.iter().map(|place| self.keys[usize::from(*place)].rank).min();
        self.threshold = lowest.map_or(self.threshold, |rank| rank.saturating_sub(1).max(1));
        leaving
    }

    /// Makes room by forgetting the keys that have gone unused for longest.
    pub(super) fn forget_oldest(&mut self) -> Vec<Place> {
        let (before, now) = (self.span(), self.accesses);
        let leaving = self.remove_highest(|key| now.wrapping_sub(key.seen).into());
        self.forgotten_bytes += before - self.span();
        leaving
    }

    fn remove_highest(&mut self, order: impl Fn(&Key) -> u64) -> Vec<Place> {
        let key = |place: &Place| &self.keys[usize::from(*place)];
        let mut staying = Vec::from_iter(self.places.drain());
        staying.sort_unstable_by_key(|place| order(key(place)));
        let leaving = staying.split_off(staying.len().saturating_sub(LEAVING));
        let hash = |place: &Place| table_hash(key(place).rank);
        for place in staying {
            self.places.insert_unique(hash(&place), place, hash);
        }
        self.bytes -= leaving.iter().map(|place| key(place).size).sum::<u64>();
        self.vacant.extend(&leaving);
        leaving
    }
}
