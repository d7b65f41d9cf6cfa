//! What each rank says at a meeting ([`Ballot`]), and what all learn from the sum ([`Tally`]). Pure.

use xxhash_rust::xxh3::xxh3_64;

use crate::Reason;

const REASONS: usize = Reason::ALL.len();
const FIGURES: usize = 7;

pub(crate) type Words = [u64; FIGURES + 2 * REASONS];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ballot {
    /// The number of the safe point, and whether it is a call of `checkpoint`.
    pub(crate) at: (u64, bool),
    /// The program has done its work.
    pub(crate) has_ended: bool,
    /// The steps until the next meeting. Only rank 0 says.
    pub(crate) stride: u64,
    pub(crate) share: Share,
    pub(crate) save: Option<Reason>,
    pub(crate) stop: Option<Reason>,
}

/// How a rank's part of the open generation is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Share {
    Writing,
    Failed,
    /// Committed, with this size, of which so much was written.
    Saved(u64, u64),
}

impl Default for Share {
    fn default() -> Self {
        Self::Saved(0, 0)
    }
}

/// The same on all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) ended: u64,
    pub(crate) is_in_step: bool,
    pub(crate) stride: u64,
    /// The shares of all as one.
    pub(crate) whole: Share,
    pub(crate) save: Option<Reason>,
    pub(crate) stop: Option<Reason>,
}

impl Ballot {
    pub(crate) fn words(&self) -> Words {
        let (size, written) =
            if let Share::Saved(size, new) = self.share { (size, new) } else { (0, 0) };
        let mut words = Words::default();
        words[..FIGURES].copy_from_slice(&[
            self.mark(),
            self.has_ended.into(),
            self.stride,
            (self.share == Share::Writing).into(),
            (self.share == Share::Failed).into(),
            size,
            written,
        ]);
        for (start, reason) in [(FIGURES, self.save), (FIGURES + REASONS, self.stop)] {
            reason.inspect(|&reason| words[start + reason as usize] = 1);
        }
        words
    }

    /// Reads the `sum` of the words of `count` ranks, this one among them.
    pub(crate) fn tally(&self, sum: &Words, count: u32) -> Tally {
        let [marks, ended, stride, writing, failed, size, written, reasons @ ..] = *sum;
        let first = |votes: &[u64]| Some(Reason::ALL[votes.iter().position(|&votes| votes > 0)?]);
        Tally {
            ended,
            is_in_step: ended == 0 && marks == self.mark() * u64::from(count),
            stride,
            whole: match (writing, failed) {
                (0, 0) => Share::Saved(size, written),
                (0, _) => Share::Failed,
                _ => Share::Writing,
            },
            save: first(&reasons[..REASONS]),
            stop: first(&reasons[REASONS..]),
        }
    }

    /// A hash, since a rank at the mean of unequal steps must see the difference too.
    fn mark(&self) -> u64 {
        xxh3_64(&(self.at.0 << 1 | u64::from(self.at.1)).to_le_bytes()) >> 24
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meet(ballots: &[Ballot]) -> Tally {
        let sum = std::array::from_fn(|at| ballots.iter().map(|ballot| ballot.words()[at]).sum());
        let tallies = Vec::from_iter(ballots.iter().map(|it| it.tally(&sum, ballots.len() as u32)));
        assert!(tallies.iter().all(|tally| *tally == tallies[0]), "{tallies:?}");
        tallies[0]
    }

    #[test]
    fn one_voice_asks_and_a_generation_needs_all() {
        let quiet = Ballot { share: Share::Saved(5, 2), ..Ballot::default() };
        let with = |share| Ballot { share, ..quiet };
        assert_eq!(meet(&[quiet, quiet]).whole, Share::Saved(10, 4));
        assert_eq!(meet(&[quiet, with(Share::Failed)]).whole, Share::Failed);
        assert_eq!(meet(&[with(Share::Writing), with(Share::Failed)]).whole, Share::Writing);
        for reason in Reason::ALL.map(Some) {
            let tally = meet(&[quiet, Ballot { save: reason, ..quiet }]);
            assert_eq!((tally.save, tally.stop, tally.is_in_step), (reason, None, true));
            let tally = meet(&[Ballot { stop: reason, ..quiet }, quiet]);
            assert_eq!((tally.save, tally.stop), (None, reason));
        }
    }

    #[test]
    fn every_rank_sees_that_some_are_out_of_step() {
        let at = |step, is_call| Ballot { at: (step, is_call), ..Ballot::default() };
        assert!(!meet(&[at(4, false), at(5, false), at(6, false)]).is_in_step);
        assert!(!meet(&[at(4, false), at(4, true)]).is_in_step);
        assert!(!meet(&[at(4, false), Ballot { has_ended: true, ..at(4, false) }]).is_in_step);
    }
}
