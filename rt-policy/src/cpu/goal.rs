//! The rate that a balloon's target comes to: [`Goal`].

use rt_core::Moment;

use super::rates::Mean;
use super::{BalloonTarget, CpuSample};

/// The share of a tolerable slowdown that is spent. The rest is for trials and for noise.
pub(super) const SLOWDOWN_SPENT: f64 = 0.8;
/// The share of the time to a deadline that is spent.
const DEADLINE_SPENT: f64 = 0.97;
/// How finely a rate or a deadline is kept.
const RESOLUTION: f64 = 0.05;

#[derive(Clone, Debug)]
pub(super) struct Goal {
    target: BalloonTarget,
    /// The rate with all the CPU, or a better one that was seen since.
    pub(super) best: Mean,
}

impl Goal {
    pub(super) fn new(target: BalloonTarget) -> Self {
        Self { target, best: Mean { rate: 0.0, windows: 1 } }
    }

    /// Whether the target is relative to the job's best rate.
    pub(super) fn is_relative(&self) -> bool {
        matches!(self.target, BalloonTarget::Slowdown(_))
    }

    pub(super) fn resolution(&self) -> f64 {
        if let BalloonTarget::Slowdown(share) = self.target { share.get() } else { RESOLUTION }
    }

    /// The least rate that keeps the target. It is infinite if no rate is known to.
    pub(super) fn floor(&self, sample: &CpuSample) -> f64 {
        match self.target {
            BalloonTarget::Slowdown(share) => self.best.rate / (1.0 + SLOWDOWN_SPENT * share.get()),
            BalloonTarget::Rate(rate) => rate.per_second(),
            BalloonTarget::Deadline(time) => {
                let left =
                    (Moment::ORIGIN + time.mul_f64(DEADLINE_SPENT)).saturating_since(sample.now);
                let to_do =
                    sample.total.map(|total| total - sample.work).filter(|to_do| *to_do > 0.0);
                to_do.map_or(f64::INFINITY, |to_do| to_do / left.as_secs_f64())
            }
        }
    }

    /// The variance of the floor, in that of one window.
    pub(super) fn variance(&self) -> f64 {
        if self.is_relative() { 1.0 / self.best.windows as f64 } else { 0.0 }
    }

    /// Says how `mean` stands against the target.
    pub(super) fn compared(&self, sample: &CpuSample, mean: Mean) -> String {
        let (rate, floor) = (show(mean.rate), self.floor(sample));
        match self.target {
            BalloonTarget::Slowdown(tolerated) => {
                let slowdown =
                    ((self.best.rate / mean.rate - 1.0) * 1000.0).round().max(0.0) / 10.0;
                format!(
                    "the rate is {rate}, a slowdown of {}% where {tolerated} is tolerable",
                    slowdown.abs()
                )
            }
            BalloonTarget::Rate(_) => {
                format!("the rate is {rate}, and the target is {}", show(floor))
            }
            BalloonTarget::Deadline(_) if floor.is_finite() => {
                format!("the rate is {rate}, and the deadline needs {}", show(floor))
            }
            BalloonTarget::Deadline(_) if sample.total.is_some_and(|total| total > sample.work) => {
                "the deadline has come, and work is left".to_owned()
            }
            BalloonTarget::Deadline(_) => {
                "the deadline needs a total of the work that is not reached yet".to_owned()
            }
        }
    }
}

/// A rate, to three digits.
pub(super) fn show(rate: f64) -> String {
    format!("{rate:.*}/s", (2.0 - rate.log10().floor()).clamp(0.0, 12.0) as usize)
}
