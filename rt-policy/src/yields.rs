//! What a strategy saves for what it costs, and which strategy is best: [`Yield`].

use std::cmp::Ordering;

use serde::Serialize;

/// Student's t for two-sided 95% confidence, by degrees of freedom from 1.
const STUDENT: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];

/// A measured number, and its noise.
///
/// ```
/// let time = rt_policy::Estimate::of([9.0, 10.0, 11.0]).unwrap();
/// assert_eq!((time.mean, (time.noise * 10.0).round()), (10.0, 25.0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The likeliest value.
    pub mean: f64,
    /// Half the width of its 95% confidence interval.
    pub noise: f64,
}

impl Estimate {
    /// An estimate whose noise is known. The sign of `noise` is ignored.
    pub fn new(mean: f64, noise: f64) -> Self {
        Self { mean, noise: noise.abs() }
    }

    /// The mean of repeated measurements, or `None` if there are none or one is not finite.
    /// A single measurement shows no noise.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        let samples: Vec<f64> = samples.into_iter().collect();
        let count = samples.len() as f64;
        let mean = Some(samples.iter().sum::<f64>() / count).filter(|mean| mean.is_finite())?;
        let Some(row) = samples.len().checked_sub(2) else { return Some(Self::new(mean, 0.0)) };
        // Past the table, this is within 0.01 of the true value.
        let t = STUDENT.get(row).copied().unwrap_or(1.96 + 2.6 / (count - 1.0));
        let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
        Some(Self::new(mean, t * (squares / (count - 1.0) / count).sqrt()))
    }

    /// The lower end of the interval.
    pub(crate) fn least(self) -> f64 {
        self.mean - self.noise
    }

    /// By what share of `base` this is larger, if the two were measured independently.
    pub(crate) fn relative_to(self, base: Self) -> Option<Self> {
        let ratio = self.mean / base.mean;
        let noise = self.noise.hypot(ratio * base.noise) / base.mean;
        (base.mean > 0.0 && ratio.is_finite()).then(|| Self::new(ratio - 1.0, noise))
    }
}

/// What a strategy saves of a resource and loses in time, as shares of a baseline's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Yield {
    /// The share of the resource that is saved. It is negative if more is used.
    pub savings: Estimate,
    /// The share of time that is added. It is negative if the strategy is faster.
    pub degradation: Estimate,
}

/// The kinds of [`Yield`], from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum YieldKind {
    /// It saves, at no cost that stands out from the noise.
    Free,
    /// It saves, and costs time.
    Trade,
    /// It saves nothing that stands out from the noise.
    NoSavings,
}

impl Yield {
    /// Compares a strategy's use of the resource and its time with the baseline's.
    /// `None` unless both of the baseline's figures are above zero.
    pub fn between(
        (baseline_use, baseline_time): (Estimate, Estimate),
        (used, time): (Estimate, Estimate),
    ) -> Option<Self> {
        let more = used.relative_to(baseline_use)?;
        Some(Self {
            savings: Estimate::new(0.0 - more.mean, more.noise),
            degradation: time.relative_to(baseline_time)?,
        })
    }

    /// Which kind of yield this is.
    pub fn kind(&self) -> YieldKind {
        match (self.savings.least() > 0.0, self.degradation.least() > 0.0) {
            (true, false) => YieldKind::Free,
            (true, true) => YieldKind::Trade,
            (false, _) => YieldKind::NoSavings,
        }
    }

    /// Savings over degradation. Only a [`YieldKind::Trade`] has one: elsewhere the quotient is near
    /// its pole, or its sign misleads.
    pub fn ratio(&self) -> Option<f64> {
        (self.kind() == YieldKind::Trade).then(|| self.savings.mean / self.degradation.mean)
    }

    /// The order of merit, for `sort_by`: the free by their savings, then the trades by their
    /// ratio, then those that save nothing by their time.
    pub fn best_first(&self, other: &Self) -> Ordering {
        let merit = |of: &Self| match of.kind() {
            YieldKind::Free => of.savings.mean,
            YieldKind::Trade => of.savings.mean / of.degradation.mean,
            YieldKind::NoSavings => -of.degradation.mean,
        };
        (self.kind().cmp(&other.kind()))
            .then(merit(other).total_cmp(&merit(self)))
            .then(other.savings.mean.total_cmp(&self.savings.mean))
            .then(self.degradation.mean.total_cmp(&other.degradation.mean))
    }
}
