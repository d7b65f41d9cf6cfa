//! The rules that choose a machine for one job.

/// How to choose among the machines that a job fits. A tie goes to the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The first.
    FirstFit,
    /// The least sum, over resources, of what is free over what the job needs (Zhang, 2015).
    BestFit,
    /// The greatest sum of what is free times what is still to be placed (Zhang, 2015).
    MaxResidue,
    /// The most even use of the resources, with the job added (Joo and others, 2015).
    Balance,
}

impl Rule {
    /// Every rule.
    pub(crate) const ALL: [Self; 4] =
        [Self::FirstFit, Self::BestFit, Self::MaxResidue, Self::Balance];

    /// How well a machine of `capacity` with so much `free` suits `need`: the less, the better.
    #[inline]
    pub(crate) fn score(self, need: &[u64], free: &[u64], capacity: &[u64]) -> f64 {
        let all = need.iter().zip(free).zip(capacity).filter(|(_, has)| **has > 0);
        let all = all.map(|((need, free), has)| (*need as f64, *free as f64, *has as f64));
        match self {
            Self::FirstFit => 0.0,
            Self::BestFit => all.filter(|it| it.0 > 0.0).map(|(need, free, _)| free / need).sum(),
            Self::MaxResidue => all.map(|(need, free, has)| -free * need / (has * has)).sum(),
            Self::Balance => imbalance(all.map(|(need, free, has)| 1.0 - (free - need) / has)),
        }
    }

    /// The best of `scored` machines, which are in their order.
    #[inline]
    pub(crate) fn choose<T>(self, mut scored: impl Iterator<Item = (T, f64)>) -> Option<T> {
        let first = scored.next()?;
        if self == Self::FirstFit {
            return Some(first.0);
        }
        // Without the margin, rounding would break ties.
        Some(scored.fold(first, |best, it| if it.1 < best.1 - 1e-12 { it } else { best }).0)
    }
}

/// The balance factor: how far the shares of a machine that are in use are from being all equal.
pub(crate) fn imbalance(shares: impl Iterator<Item = f64> + Clone) -> f64 {
    let (count, sum) = shares.clone().fold((0.0, 0.0), |(count, sum), it| (count + 1.0, sum + it));
    shares.map(|share| (share - sum / count).powi(2)).sum::<f64>().sqrt()
}
