//! [`Totals`]: the counts of all meters at one moment.

use std::collections::BTreeMap;

use crate::registry::REGISTRY;

/// Units, and the work that they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amount {
    pub(crate) count: u64,
    pub(crate) work: f64,
}

impl Amount {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            work: (self.work + other.work).min(f64::MAX),
        }
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_sub(other.count),
            work: (self.work - other.work).max(0.0),
        }
    }
}

/// What the meters of one name have counted.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Entry {
    /// In this run.
    pub(crate) fresh: Amount,
    /// In earlier runs.
    pub(crate) restored: Amount,
}

impl Entry {
    pub(crate) fn sum(&self) -> Amount {
        self.fresh.plus(self.restored)
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.sum() == other.sum()
    }
}

/// The counts of all meters at one moment, by name, including those restored from earlier runs.
///
/// With the feature `serde` it can be saved, in a versioned form. Totals are equal when their
/// counts and work are, whichever run counted them.
///
/// ```
/// use rt_progress::{Totals, meter};
///
/// let saved = Totals::default().with("sweeps", 40, 1.0); // As if from a checkpoint.
/// saved.restore();
/// meter!("sweeps").tick();
/// assert_eq!(Totals::now().count("sweeps"), 41);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    entries: BTreeMap<String, Entry>,
}

impl Totals {
    /// Reads every meter that has been ticked or restored in this process.
    ///
    /// The result includes every tick that happened before the call: this thread's, and those of
    /// threads that it has joined or met at a lock or barrier. It takes a lock, so call it before
    /// a `fork`, not in the child.
    pub fn now() -> Self {
        REGISTRY.lock().totals()
    }

    /// Raises each of the process's counts to the one saved here, also for meters that have not
    /// been ticked yet. What that adds is work done, but has no part in this run's rates.
    ///
    /// Ticks made before the call are taken to repeat some of the saved ones, as a program's
    /// set-up does on every start. So they do not count twice, and restoring again changes nothing.
    pub fn restore(&self) {
        REGISTRY.lock().restore(self);
    }

    /// Work of any scale that is measured from outside: so much is `done`, of which some was `before` this
    /// run. `ticks` grows with each sign of life.
    pub fn of_work(done: f64, before: f64, ticks: u64) -> Self {
        let mut totals = Self::default();
        let fresh = Amount { count: ticks, work: (done - before).max(0.0) };
        *totals.entry("work") = Entry { fresh, restored: Amount { count: 0, work: before } };
        totals
    }

    /// Adds units as if this run had counted them, to feed a [`Tracker`](crate::Tracker) from
    /// another source than this process's meters. A negative or NaN relevance counts as zero.
    #[must_use]
    pub fn with(mut self, name: &str, count: u64, relevance: f64) -> Self {
        let entry = self.entry(name);
        entry.fresh = entry.fresh.plus(Amount { count, work: (count as f64 * relevance).max(0.0) });
        self
    }

    /// The units counted under `name`; zero if there is no such meter.
    pub fn count(&self, name: &str) -> u64 {
        self.entries.get(name).map_or(0, |entry| entry.sum().count)
    }

    /// Each name with its units, in the order of the names.
    pub fn counts(&self) -> impl Iterator<Item = (&str, u64)> {
        self.entries().map(|(name, entry)| (name, entry.sum().count))
    }

    /// The work done: every meter's units times its relevance.
    pub fn work(&self) -> f64 {
        self.entries.values().map(Entry::sum).fold(Amount::default(), Amount::plus).work
    }

    /// What all meters have counted in this run.
    pub(crate) fn fresh(&self) -> Amount {
        self.entries.values().map(|entry| entry.fresh).fold(Amount::default(), Amount::plus)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries.iter().map(|(name, entry)| (name.as_str(), entry))
    }

    pub(crate) fn entry(&mut self, name: &str) -> &mut Entry {
        self.entries.entry(name.to_owned()).or_default()
    }
}
