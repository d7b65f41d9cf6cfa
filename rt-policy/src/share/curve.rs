//! What a job gains from one resource: [`Curve`].
//!
//! The gain is an elasticity, the relative change in progress over the relative change in the
//! resource, so that units of work do not matter. It is a Gaussian process over the logarithm of
//! the amount (Rasmussen and Williams, *Gaussian Processes for Machine Learning*, 2006, algorithm
//! 2.1). Each comparison of two amounts observes its integral between them. Only ratios of rates
//! that were measured one after the other go in, so a slow drift of the machine cancels.

use rt_core::Bytes;
use serde::{Deserialize, Serialize};

use super::needs::Kind;
use crate::CostCurve;

const MAX_COMPARISONS: usize = 20;
/// The standard deviation of an elasticity of which nothing is known.
const PRIOR_DEVIATION: f64 = 0.5;
/// The distance, in the logarithm of the amount, over which elasticities are alike.
const LENGTH: f64 = 1.2;
/// The number of windows in which a comparison loses most of its force.
const MEMORY: f64 = 3000.0;

/// Two amounts, and the rates at them, as logarithms.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Comparison {
    pub(super) low: f64,
    pub(super) high: f64,
    /// The rate at `high` over that at `low`.
    pub(super) gain: f64,
    /// The variance of `gain`, in units of that of one window.
    pub(super) spread: f64,
    /// The number of the job's window in which it was made.
    pub(super) at: u64,
}

impl Comparison {
    /// From two pairs of an amount and the logarithm of a rate.
    pub(super) fn new(a: (f64, f64), b: (f64, f64), spread: f64, at: u64) -> Self {
        let (low, high) = if a.0 <= b.0 { (a, b) } else { (b, a) };
        Self { low: low.0.ln(), high: high.0.ln(), gain: high.1 - low.1, spread, at }
    }

    pub(super) fn width(&self) -> f64 {
        self.high - self.low
    }

    fn covariance(&self, other: &Self) -> f64 {
        // The second derivative of this is the kernel, exp(-|distance| / LENGTH).
        let twice_integrated = |distance: f64| {
            let distance = distance.abs() / LENGTH;
            LENGTH * LENGTH * ((-distance).exp() + distance)
        };
        let in_space = twice_integrated(self.high - other.low)
            - twice_integrated(self.low - other.low)
            - twice_integrated(self.high - other.high)
            + twice_integrated(self.low - other.high);
        PRIOR_DEVIATION.powi(2) * in_space * (-(self.at.abs_diff(other.at) as f64) / MEMORY).exp()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Curve(pub(super) Vec<Comparison>);

impl Curve {
    /// When it is full, the oldest comparison of a stretch that a later one covers makes way.
    pub(super) fn add(&mut self, comparison: Comparison) {
        self.0.push(comparison);
        if self.0.len() > MAX_COMPARISONS {
            let is_covered = |index: &usize| {
                let old = &self.0[*index];
                let overlap = |new: &Comparison| new.high.min(old.high) - new.low.max(old.low);
                self.0[index + 1..].iter().any(|new| overlap(new) > 0.7 * old.width())
            };
            let oldest = (0..MAX_COMPARISONS / 2).find(is_covered).unwrap_or(0);
            self.0.remove(oldest);
        }
    }

    /// What follows from it in window `now`, if one window's rate has the deviation `noise`.
    pub(super) fn fit(&self, kind: Kind, noise: f64, now: u64) -> Fit {
        let mut fit = Fit::blank(kind);
        fit.now = now;
        for comparison in &self.0 {
            let mut row = fit.whiten(comparison);
            let variance = comparison.covariance(comparison) + comparison.spread * noise * noise;
            let diagonal = (variance - dot(&row, &row)).max(1e-9).sqrt();
            let surprise = comparison.gain - fit.prior * comparison.width();
            fit.residuals.push((surprise - dot(&row, &fit.residuals)) / diagonal);
            row.push(diagonal);
            fit.rows.push((*comparison, row));
        }
        fit
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// A [`Curve`], ready to be asked.
#[derive(Clone, Debug)]
pub(super) struct Fit {
    prior: f64,
    most: f64,
    now: u64,
    /// Each comparison, with its row of the Cholesky factor of their covariance.
    rows: Vec<(Comparison, Vec<f64>)>,
    /// The whitened differences between the comparisons and the prior.
    residuals: Vec<f64>,
    /// What the job's heaps tell, which leaves nothing to learn.
    computed: Option<CostCurve>,
}

/// The logarithm of the rate with `to` MiB of heap, over that with `from`.
pub(super) fn computed_gain(curve: &CostCurve, from: f64, to: f64) -> f64 {
    let time = |mib| curve.time(Bytes::mib(1).scale(mib));
    (time(from) / time(to)).ln()
}

impl Fit {
    /// Until it shows otherwise, a job is taken to gain in proportion to its CPU, and less from its heap.
    fn blank(kind: Kind) -> Self {
        let (prior, most) = if kind == Kind::Cpu { (1.0, 1.0) } else { (0.3, 4.0) };
        Self { prior, most, now: 0, rows: Vec::new(), residuals: Vec::new(), computed: None }
    }

    pub(super) fn computed(curve: CostCurve) -> Self {
        Self { computed: Some(curve), ..Self::blank(Kind::Heap) }
    }

    pub(super) fn is_computed(&self) -> bool {
        self.computed.is_some()
    }

    fn whiten(&self, asked: &Comparison) -> Vec<f64> {
        let mut whitened = Vec::with_capacity(self.rows.len() + 1);
        for (known, row) in &self.rows {
            let own = row[whitened.len()];
            whitened.push((known.covariance(asked) - dot(row, &whitened)) / own);
        }
        whitened
    }

    /// The mean elasticity between two amounts.
    pub(super) fn between(&self, a: f64, b: f64) -> Belief {
        let mut asked = Comparison::new((a.max(0.1), 0.0), (b.max(0.1), 0.0), 0.0, self.now);
        asked.high = asked.high.max(asked.low + 0.01);
        if let Some(curve) = &self.computed {
            let mean = computed_gain(curve, asked.low.exp(), asked.high.exp()) / asked.width();
            return Belief { mean, deviation: 0.0, prior: self.prior, most: f64::MAX };
        }
        let whitened = self.whiten(&asked);
        let variance = asked.covariance(&asked) - dot(&whitened, &whitened);
        Belief {
            mean: self.prior + dot(&whitened, &self.residuals) / asked.width(),
            deviation: variance.max(0.0).sqrt() / asked.width(),
            prior: self.prior,
            most: self.most,
        }
    }

    /// The highest elasticity that there can be.
    pub(super) fn most(&self) -> f64 {
        self.most
    }
}

/// An elasticity, and how sure it is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Belief {
    pub(super) mean: f64,
    pub(super) deviation: f64,
    prior: f64,
    most: f64,
}

impl Belief {
    /// The elasticity at so many `deviations` from the mean, within what is possible.
    pub(super) fn at(self, deviations: f64) -> f64 {
        (self.mean + deviations * self.deviation).clamp(0.0, self.most)
    }

    /// Whether noise could explain its difference from a job of which nothing is known.
    pub(super) fn is_ordinary(self) -> bool {
        (self.at(0.0) - self.prior).abs() <= (1.5 * self.deviation).max(0.05)
    }

    pub(super) fn likely(self) -> f64 {
        if self.is_ordinary() { self.prior } else { self.at(0.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_knee_is_found_and_what_is_far_off_or_old_stays_unknown() {
        let rate = |amount: f64| (amount, amount.min(40.0).ln());
        let mut curve = Curve::default();
        for pair in [20.0, 28.0, 40.0, 56.0, 80.0].windows(2) {
            curve.add(Comparison::new(rate(pair[0]), rate(pair[1]), 2.0, 0));
        }
        let fit = curve.fit(Kind::Cpu, 0.01, 0);
        let (below, above) = (fit.between(28.0, 40.0), fit.between(56.0, 40.0));
        assert!(below.mean > 0.95 && above.mean < 0.05, "{below:?} {above:?}");
        // One comparison: 0.01 times the root of 2, over ln 1.4.
        assert!((above.deviation - 0.042).abs() < 0.002, "{above:?}");
        assert!(fit.between(4000.0, 5000.0).is_ordinary());
        assert!(curve.fit(Kind::Cpu, 0.01, 30_000).between(40.0, 56.0).is_ordinary());
    }

    #[test]
    fn repeats_make_way_before_the_only_knowledge_of_a_stretch() {
        let mut curve = Curve::default();
        curve.add(Comparison::new((50.0, 0.0), (100.0, 0.0), 1.0, 0));
        (1..99).for_each(|at| curve.add(Comparison::new((10.0, 0.0), (13.0, 0.2), 1.0, at)));
        assert_eq!((curve.0.len(), curve.0[0].at, curve.0[1].at), (MAX_COMPARISONS, 0, 80));
    }
}
