//! Finds a resumed program that reads an input step by step, and has begun at its start again: [`Stepwise`]. Pure.
//!
//! A program that skips what it has read, or seeks, is elsewhere in the file at its first two safe points than the
//! first run was. One that does not is at just the same places, and has added those records to its state again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Name;

/// So many more safe points are looked at for the first that has another state.
const MOST_LOOKS: u8 = 3;

/// How far the program has read each input that it has open.
pub(crate) type Offsets = BTreeMap<PathBuf, u64>;

/// A digest of the state, or `None` if qoe cannot see all of it.
pub(crate) type Digest = Option<u64>;

/// What a checkpoint stores.
pub(crate) type Note = Vec<(Name, Course)>;

/// The offsets in a file at the first two safe points, and at the last. The names are part of the format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Course {
    first: u64,
    second: u64,
    last: u64,
}

#[derive(Default)]
enum Phase {
    #[default]
    Later,
    Begun(Digest),
    First {
        offsets: Offsets,
        state: Digest,
        looks_left: u8,
    },
}

#[derive(Default)]
pub(crate) struct Stepwise {
    /// The inputs in which the program has only ever moved forward.
    files: BTreeMap<PathBuf, Course>,
    phase: Phase,
    /// An input whose first record may have entered the state again. Only the next step can tell.
    doubt: Option<PathBuf>,
}

fn may_differ(one: Digest, other: Digest) -> bool {
    one.is_none() || one != other
}

impl Stepwise {
    pub(crate) fn resume(&mut self, note: Note) {
        self.files = note.into_iter().map(|(name, course)| (name.path(), course)).collect();
    }

    pub(crate) fn note(&self) -> Note {
        self.files.iter().map(|(name, &course)| (Name::of(name), course)).collect()
    }

    /// The program has its `state`.
    pub(crate) fn begin(&mut self, state: impl FnOnce() -> Digest) {
        self.phase = Phase::Begun(if self.files.is_empty() { None } else { state() });
    }

    /// Whether it must see the next safe point, and not just those that save.
    pub(crate) fn is_watching(&self) -> bool {
        !matches!(self.phase, Phase::Later)
    }

    pub(crate) fn wants_offsets(&self) -> bool {
        self.is_watching() || !self.files.is_empty()
    }

    pub(crate) fn doubt(&self) -> Option<&Path> {
        self.doubt.as_deref()
    }

    /// At a safe point: gives an input that is being read from its start again.
    pub(crate) fn look(
        &mut self,
        offsets: Offsets,
        state: impl FnOnce() -> Digest,
    ) -> Option<PathBuf> {
        match std::mem::take(&mut self.phase) {
            Phase::Begun(restored) if !offsets.is_empty() => {
                let state = state();
                self.doubt = self.repeated(&offsets, None).filter(|_| may_differ(restored, state));
                self.phase = Phase::First { offsets, state, looks_left: MOST_LOOKS };
                None
            }
            Phase::First { offsets: first, state: before, looks_left } => {
                if may_differ(before, state()) {
                    return self.conclude(&first, &offsets);
                }
                match looks_left - 1 {
                    0 => self.doubt = None,
                    looks_left => {
                        self.phase = Phase::First { offsets: first, state: before, looks_left }
                    }
                }
                None
            }
            Phase::Begun(_) | Phase::Later => {
                self.follow(&offsets);
                None
            }
        }
    }

    fn repeated(&self, first: &Offsets, second: Option<&Offsets>) -> Option<PathBuf> {
        let is_repeated = |(name, course): &(&PathBuf, &Course)| {
            first.get(*name) == Some(&course.first)
                && second.is_none_or(|second| second.get(*name) == Some(&course.second))
        };
        self.files.iter().find(is_repeated).map(|(name, _)| name.clone())
    }

    fn conclude(&mut self, first: &Offsets, second: &Offsets) -> Option<PathBuf> {
        let repeated = self.repeated(first, Some(second));
        self.doubt = None;
        self.follow(second);
        for (name, &second) in second {
            if let Some(&first) = first.get(name).filter(|&&first| first < second) {
                self.files.entry(name.clone()).or_insert(Course { first, second, last: second });
            }
        }
        repeated
    }

    /// A program that goes back in a file, as for a second pass, may rightly be at its start after a resume.
    fn follow(&mut self, offsets: &Offsets) {
        self.files.retain(|name, course| {
            offsets.get(name).is_some_and(|&now| std::mem::replace(&mut course.last, now) <= now)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Passes safe points, each with an offset and a state. Gives whether it was refused, and what it has learnt.
    fn run(note: Note, restored: u64, looks: &[(u64, u64)]) -> (bool, Stepwise) {
        let mut stepwise = Stepwise::default();
        stepwise.resume(note);
        stepwise.begin(|| Some(restored));
        let is_refused = looks.iter().any(|&(offset, state)| {
            stepwise.look([("cases".into(), offset)].into(), || Some(state)).is_some()
        });
        (is_refused, stepwise)
    }

    fn saved(looks: &[(u64, u64)]) -> Note {
        let (is_refused, stepwise) = run(Note::new(), 0, looks);
        assert!(!is_refused);
        stepwise.note()
    }

    #[test]
    fn only_the_same_records_in_a_changing_state_are_refused() {
        let note = || saved(&[(0, 0), (0, 0), (10, 1), (50, 5)]);
        assert!(run(note(), 5, &[(0, 5), (10, 6)]).0);
        let skips_first = [(50, 5), (60, 6)];
        let seeks_in_each_step = [(0, 5), (60, 6)];
        let skips_in_its_loop = [(0, 5), (10, 5), (20, 5), (30, 5), (40, 5), (50, 5), (60, 6)];
        for looks in [&skips_first[..], &seeks_in_each_step, &skips_in_its_loop] {
            let (is_refused, stepwise) = run(note(), 5, looks);
            assert!(!is_refused && stepwise.doubt().is_none(), "{looks:?}");
        }
    }

    #[test]
    fn a_first_record_that_may_be_in_the_state_twice_is_in_doubt() {
        let note = || saved(&[(10, 1), (20, 2), (50, 5)]);
        assert!(run(note(), 5, &[(10, 6)]).1.doubt().is_some());
        assert!(run(note(), 5, &[(60, 6)]).1.doubt().is_none());
    }

    #[test]
    fn a_file_that_is_not_read_on_or_is_read_again_is_not_followed() {
        assert!(saved(&[(10, 1), (10, 2), (50, 5)]).is_empty());
        assert!(saved(&[(10, 1), (20, 2), (50, 5), (20, 7), (50, 10)]).is_empty());
    }
}
