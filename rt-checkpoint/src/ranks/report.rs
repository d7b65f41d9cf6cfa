//! What each rank says at a meeting ([`RankReport`]), and what all learn from the sum ([`GroupReport`]). Pure.

use xxhash_rust::xxh3::xxh3_64;

use crate::Reason;

const REASONS: usize = Reason::ALL.len();
const FIGURES: usize = 7;

pub(crate) type Words = [u64; FIGURES + 2 * REASONS];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RankReport {
    /// The number of the safe point, and whether it is a call of `checkpoint`.
    pub(crate) at: (u64, bool),
    /// The program has done its work.
    pub(crate) has_ended: bool,
    /// The steps until the next meeting. Only rank 0 says.
    pub(crate) stride: u64,
    pub(crate) part: PartStatus,
    pub(crate) save: Option<Reason>,
    pub(crate) stop: Option<Reason>,
}

/// How a rank's part of the open generation is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PartStatus {
    Writing,
    Failed,
    /// Committed, with this size, of which so much was written.
    Saved(u64, u64),
}

impl Default for PartStatus {
    fn default() -> Self {
        Self::Saved(0, 0)
    }
}

/// The same on all ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GroupReport {
    pub(crate) ended: u64,
    pub(crate) is_in_step: bool,
    pub(crate) stride: u64,
    /// The parts of all as one.
    pub(crate) whole: PartStatus,
    pub(crate) save: Option<Reason>,
    pub(crate) stop: Option<Reason>,
}

impl RankReport {
    pub(crate) fn words(&self) -> Words {
        let (size, written) =
            if let PartStatus::Saved(size, new) = self.part { (size, new) } else { (0, 0) };
        let mut words = Words::default();
        words[..FIGURES].copy_from_slice(&[
            self.mark(),
            self.has_ended.into(),
            self.stride,
            (self.part == PartStatus::Writing).into(),
            (self.part == PartStatus::Failed).into(),
            size,
            written,
        ]);
        for (start, reason) in [(FIGURES, self.save), (FIGURES + REASONS, self.stop)] {
            reason.inspect(|&reason| words[start + reason as usize] = 1);
        }
        words
    }

    /// Reads the `sum` of the words of `count` ranks, this one among them.
    pub(crate) fn of_group(&self, sum: &Words, count: u32) -> GroupReport {
        let [marks, ended, stride, writing, failed, size, written, reasons @ ..] = *sum;
        let first =
            |counts: &[u64]| Some(Reason::ALL[counts.iter().position(|&counts| counts > 0)?]);
        GroupReport {
            ended,
            is_in_step: ended == 0 && marks == self.mark() * u64::from(count),
            stride,
            whole: match (writing, failed) {
                (0, 0) => PartStatus::Saved(size, written),
                (0, _) => PartStatus::Failed,
                _ => PartStatus::Writing,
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

    fn meet(reports: &[RankReport]) -> GroupReport {
        let sum = std::array::from_fn(|at| reports.iter().map(|report| report.words()[at]).sum());
        let sums = Vec::from_iter(reports.iter().map(|it| it.of_group(&sum, reports.len() as u32)));
        assert!(sums.iter().all(|all| *all == sums[0]), "{sums:?}");
        sums[0]
    }

    #[test]
    fn one_rank_asks_and_a_generation_needs_all() {
        let quiet = RankReport { part: PartStatus::Saved(5, 2), ..RankReport::default() };
        let with = |part| RankReport { part, ..quiet };
        assert_eq!(meet(&[quiet, quiet]).whole, PartStatus::Saved(10, 4));
        assert_eq!(meet(&[quiet, with(PartStatus::Failed)]).whole, PartStatus::Failed);
        assert_eq!(
            meet(&[with(PartStatus::Writing), with(PartStatus::Failed)]).whole,
            PartStatus::Writing
        );
        for reason in Reason::ALL.map(Some) {
            let all = meet(&[quiet, RankReport { save: reason, ..quiet }]);
            assert_eq!((all.save, all.stop, all.is_in_step), (reason, None, true));
            let all = meet(&[RankReport { stop: reason, ..quiet }, quiet]);
            assert_eq!((all.save, all.stop), (None, reason));
        }
    }

    #[test]
    fn every_rank_sees_that_some_are_out_of_step() {
        let at = |step, is_call| RankReport { at: (step, is_call), ..RankReport::default() };
        assert!(!meet(&[at(4, false), at(5, false), at(6, false)]).is_in_step);
        assert!(!meet(&[at(4, false), at(4, true)]).is_in_step);
        assert!(!meet(&[at(4, false), RankReport { has_ended: true, ..at(4, false) }]).is_in_step);
    }
}
