//! Partial utility: where a request does not fit, shrink some tenants and charge them less.
//!
//! After J. Simão, *Economics-inspired Adaptive Resource Allocation and Scheduling for Cloud
//! Environments*, 2015, chapters 6 to 8. The cost model and the steps are those of the supervisor, in
//! [`rt_policy::share::utility`]. Users reach this through a [`Scenario`](crate::scenario::Scenario).

mod appraiser;
mod centre;
mod divide;
mod exact;
mod margin;
mod provider;
mod site;
mod steps;
#[cfg(test)]
mod tests;
mod thesis;
mod vm;

use std::sync::Arc;

use rt_core::Fraction;
use rt_policy::share::utility::Utility;
use rt_policy::share::{Class, Slowdown};

pub(crate) use provider::Provider;

/// Which host Base takes, among those where a VM fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    /// FFI: the one with most unused cores.
    Increasing,
    /// FFD: the one with fewest.
    Decreasing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Algorithm {
    Base {
        fit: Fit,
        core_sharing: bool,
    },
    Oversubscription,
    Min,
    Max,
    MinClass,
    MaxClass,
    Random,
    /// The thesis's: the best host and steps for each request in turn.
    Optimal,
    /// Ours.
    Margin,
    /// Ours, refusing only what fits nowhere.
    MarginAll,
    /// The best placement of the requests of one instant.
    Exact,
}

impl Algorithm {
    pub(crate) const NAMES: [(&str, Self); 14] = [
        ("ffi", Self::Base { fit: Fit::Increasing, core_sharing: false }),
        ("ffd", Self::Base { fit: Fit::Decreasing, core_sharing: false }),
        ("ffi-sharing", Self::Base { fit: Fit::Increasing, core_sharing: true }),
        ("ffd-sharing", Self::Base { fit: Fit::Decreasing, core_sharing: true }),
        ("oversubscription", Self::Oversubscription),
        ("min", Self::Min),
        ("max", Self::Max),
        ("min-class", Self::MinClass),
        ("max-class", Self::MaxClass),
        ("random", Self::Random),
        ("optimal", Self::Optimal),
        ("margin", Self::Margin),
        ("margin-all", Self::MarginAll),
        ("exact", Self::Exact),
    ];
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// No request is admitted that takes its host's aggregated degradation index above this.
    pub(crate) max_degradation: Fraction,
    /// The Base that the thesis's strategies try first.
    pub(crate) fit: Fit,
    pub(crate) core_sharing: bool,
    /// The work of a refused request is added to a VM that runs.
    pub(crate) share_refused: bool,
    pub(crate) seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_degradation: rt_policy::share::Budget::default().max_degradation,
            fit: Fit::Increasing,
            core_sharing: true,
            share_refused: false,
            seed: 1,
        }
    }
}

/// What a job's [`kind`](crate::model::Terms::kind) stands for.
#[derive(Clone, Debug)]
pub(crate) struct Kind {
    /// The MIPS of each of its cores.
    pub(crate) power: u64,
    pub(crate) class: Class,
    /// What each of its cores pays an hour undegraded.
    pub(crate) core_price: f64,
    pub(crate) utility: Utility,
    pub(crate) slowdown: Arc<Slowdown>,
    /// It stays for a time, and not until its work is done.
    pub(crate) has_term: bool,
}
