//! The finished tasks of one map, as checkpoints hold them: [`Ledger`].

use std::ops::Range;

use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// Results are only ever appended, so a checkpoint writes little more than the new ones.
// The names of the fields are part of the format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Ledger<R> {
    version: u32,
    /// The fingerprint of the context and the inputs.
    problem: u64,
    /// In the order in which they came.
    finished: Vec<Run<R>>,
}

/// The results of neighbouring inputs.
#[derive(Debug, Serialize, Deserialize)]
struct Run<R> {
    first: u64,
    results: Vec<R>,
}

impl<R> Ledger<R> {
    pub(super) fn new(problem: u64) -> Self {
        Self { version: VERSION, problem, finished: Vec::new() }
    }

    /// Fails for a ledger that this release cannot understand.
    pub(super) fn is_of(&self, problem: u64) -> Result<bool, String> {
        match self.version {
            VERSION => Ok(self.problem == problem),
            later => Err(format!(
                "its saved results have format version {later}, from a later release; upgrade qoe"
            )),
        }
    }

    pub(super) fn add(&mut self, first: usize, results: Vec<R>) {
        self.finished.push(Run { first: first as u64, results });
    }

    /// Those of so many `tasks` that have no result.
    pub(super) fn missing(&self, tasks: usize) -> Vec<Range<usize>> {
        let span = |run: &Run<R>| (run.first as usize, run.first as usize + run.results.len());
        let mut spans =
            Vec::from_iter(self.finished.iter().map(span).chain([(0, 0), (tasks, tasks)]));
        spans.sort_unstable();
        spans.windows(2).map(|pair| pair[0].1..pair[1].0).filter(|gap| !gap.is_empty()).collect()
    }

    /// In the order of the inputs.
    pub(super) fn into_results(mut self) -> Vec<R> {
        self.finished.sort_unstable_by_key(|run| run.first);
        let mut all = Vec::with_capacity(self.finished.iter().map(|run| run.results.len()).sum());
        for run in self.finished {
            all.extend(run.results);
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_version_is_refused_and_not_taken_for_another_problem() {
        let ledger = Ledger::<u8>::new(7);
        assert_eq!([7, 8].map(|problem| ledger.is_of(problem)), [Ok(true), Ok(false)]);
        let later = Ledger { version: VERSION + 1, ..ledger };
        assert!(later.is_of(7).unwrap_err().contains("upgrade qoe"));
    }

    #[test]
    fn gaps_are_found_and_results_put_in_order() {
        let mut ledger = Ledger::new(0);
        ledger.add(4, vec!['e']);
        ledger.add(1, vec!['b', 'c']);
        assert_eq!(ledger.missing(7), [0..1, 3..4, 5..7]);
        ledger.add(3, vec!['d']);
        ledger.add(0, vec!['a']);
        assert!(ledger.missing(5).is_empty());
        assert_eq!(String::from_iter(ledger.into_results()), "abcde");
    }
}
