//! What is expected of a job and of a machine, and the tests of whether one more job fits.

use std::ops::Range;

use rt_policy::share::headroom::Spread;

use super::{Machine, Method, Track, normal};
use crate::pack::{Rule, imbalance};

/// What is expected of a job's CPU and memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    pub(super) spreads: [Spread; 2],
    pub(super) peaks: [f64; 2],
    /// The deviations that keep its own promise, or `None` if it has its peak set aside.
    pub(super) margin: Option<f64>,
}

impl Demand {
    pub(super) fn of(track: &Track, samples: Range<usize>) -> Self {
        let series = track.samples().map(|it| it.get(samples.clone()).unwrap_or_default());
        Self {
            spreads: series.map(Spread::of),
            peaks: series.map(|it| it.iter().copied().fold(0.0, f64::max)),
            margin: match track.promise.get() {
                0.0 => Some(f64::MIN),
                1.0 => None,
                promise => Some(normal::deviations(1.0 - promise)),
            },
        }
    }
}

/// The sums over the jobs of a machine, for one resource.
#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    spread: Spread,
    /// The peaks that are set aside.
    firm: f64,
    /// Of the other jobs.
    mean: f64,
    variance: f64,
    peak: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    size: [f64; 2],
    sums: [Sums; 2],
    /// The deviations that keep the highest promise.
    margin: f64,
    jobs: usize,
}

impl Load {
    pub(super) fn idle(machine: Machine) -> Self {
        let firm = machine.idle_memory;
        let memory =
            Sums { spread: Spread { mean: firm, deviation: 0.0 }, firm, ..Sums::default() };
        Self { size: machine.size, sums: [Sums::default(), memory], margin: f64::MIN, jobs: 0 }
    }

    pub(super) fn add(&mut self, demand: &Demand) {
        for ((sums, spread), peak) in self.sums.iter_mut().zip(demand.spreads).zip(demand.peaks) {
            sums.spread = sums.spread + spread;
            if demand.margin.is_some() {
                sums.mean += spread.mean;
                sums.variance += spread.deviation.powi(2);
                sums.peak += peak;
            } else {
                sums.firm += peak;
            }
        }
        self.margin = self.margin.max(demand.margin.unwrap_or(f64::MIN));
        self.jobs += 1;
    }

    fn with(mut self, demand: &Demand) -> Self {
        self.add(demand);
        self
    }

    /// Whether the jobs pass the test of `method`, whose risk is so many `deviations`.
    fn passes(&self, method: Method, deviations: f64) -> bool {
        self.sums.iter().zip(self.size).all(|(sums, size)| match method {
            Method::Alone => self.jobs == 1,
            Method::Means => sums.spread.fits(size, 0.0),
            Method::Balance(headroom) | Method::BestFit(headroom) => {
                sums.spread.fits(size, headroom)
            }
            Method::Risk(risk) => {
                // Variances add up, and not deviations: independent jobs seldom peak together.
                let likely =
                    Spread { mean: sums.firm + sums.mean, deviation: sums.variance.sqrt() };
                let at_most = Spread { mean: sums.firm + sums.peak, deviation: 0.0 };
                at_most.fits(size, 0.0)
                    || risk.get() > 0.0 && likely.fits(size, deviations.max(self.margin))
            }
        })
    }

    pub(super) fn admits(&self, demand: &Demand, method: Method) -> bool {
        choose([((), self, demand)].into_iter(), method).is_some()
    }

    /// The shares of the resources that count which the means take.
    fn shares(&self) -> impl Iterator<Item = f64> + Clone {
        let counted = self.sums.iter().zip(self.size).filter(|(_, size)| size.is_finite());
        counted.map(|(sums, size)| sums.spread.mean / size)
    }

    pub(super) fn imbalance(&self) -> f64 {
        imbalance(self.shares())
    }
}

/// The one of `machines` that `method` gives a job, which has such a demand on each.
pub(super) fn choose<'a, T>(
    machines: impl Iterator<Item = (T, &'a Load, &'a Demand)>,
    method: Method,
) -> Option<T> {
    let (rule, deviations) = match method {
        Method::Alone | Method::Means => (Rule::FirstFit, 0.0),
        Method::Balance(_) => (Rule::Balance, 0.0),
        Method::BestFit(_) => (Rule::BestFit, 0.0),
        Method::Risk(risk) => (Rule::FirstFit, normal::deviations(risk.get())),
    };
    rule.choose(machines.filter_map(|(machine, load, demand)| {
        let load = Some(load.with(demand)).filter(|load| load.passes(method, deviations))?;
        Some((
            machine,
            if rule == Rule::Balance { load.imbalance() } else { -load.shares().sum::<f64>() },
        ))
    }))
}
