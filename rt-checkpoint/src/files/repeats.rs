//! Decides which writes of a resumed run the file already has: [`Repeats`]. Pure.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::stage::{Place, Undecided};

/// What is to become of one write.
pub(super) enum Fate {
    Write,
    /// The file has it from an earlier run.
    Skip,
    /// It is written if this comes true.
    Await(Undecided),
}

/// How many writes each thread has made after the end of its stage, by the stage's name. Another
/// thread's safe point can cut in anywhere among those, so a resumed run skips as many.
pub(super) type Counts = BTreeMap<String, u64>;

#[derive(Default)]
pub(super) struct Repeats {
    written: Counts,
    /// The same count for this run alone.
    seen: HashMap<Arc<str>, u64>,
    /// The counts of `written` that have changed since [`Self::hold`], as they were then.
    held: Counts,
}

impl Repeats {
    pub(super) fn new(written: Counts) -> Self {
        Self { written, ..Self::default() }
    }

    pub(super) fn fate(&mut self, place: &Place) -> Fate {
        match place {
            Place::Past => Fate::Skip,
            Place::Finished(goes_on) => Fate::Await(Arc::clone(goes_on)),
            Place::Start | Place::Opening { .. } | Place::Live => Fate::Write,
            Place::After(stage) => {
                let seen = self.seen.entry(Arc::clone(stage)).or_default();
                *seen += 1;
                let written = self.written.entry(stage.to_string()).or_default();
                if *seen <= *written {
                    return Fate::Skip;
                }
                let before = std::mem::replace(written, *seen);
                self.held.entry(stage.to_string()).or_insert(before);
                Fate::Write
            }
        }
    }

    /// Fixes the moment that [`Self::counts`] can go back to.
    pub(super) fn hold(&mut self) {
        self.held.clear();
    }

    pub(super) fn counts(&self, as_held: bool) -> Counts {
        let mut counts = self.written.clone();
        counts.extend(self.held.clone().into_iter().filter(|_| as_held));
        counts
    }
}
