//! What goes into a [`Balloon`], and what comes out.

use std::time::Duration;

use rt_core::{Cores, Moment};

#[cfg(doc)]
use super::Balloon;

/// A job's counters at one moment, and what surrounds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuSample {
    /// The time, from an origin at the start of the run: a deadline counts from there.
    pub now: Moment,
    /// The work that is done.
    pub work: f64,
    /// The CPU time that is used.
    pub cpu_time: Duration,
    /// The CPU that the job would have without the balloon.
    pub available: Cores,
    /// The work that there is in all. Without it, a deadline leaves the job all its CPU.
    pub total: Option<f64>,
    /// Whether the job runs a worker for each core that it is given. Then limits above one core are
    /// whole cores, since a fraction would slow every worker and dismiss none.
    pub elastic: bool,
}

/// What a [`Balloon`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BalloonMove {
    /// It lowers the limit, on trial.
    Take,
    /// It raises the limit, since progress fell short.
    GiveBack,
    /// It lifts the limit briefly, to see how fast the job could go.
    Measure,
    /// It leaves the limit as it is, since it has come to the minimum.
    Hold,
    /// It can do nothing: the job misses its rate or its deadline with all its CPU.
    Miss,
}

impl BalloonMove {
    /// Its name in a run's log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Take => "take",
            Self::GiveBack => "give_back",
            Self::Measure => "measure",
            Self::Hold => "hold",
            Self::Miss => "miss",
        }
    }
}

/// A decision of a [`Balloon`].
#[derive(Clone, Debug, PartialEq)]
pub struct BalloonDecision {
    /// What it does.
    pub action: BalloonMove,
    /// The limit from now on, as [`Balloon::limit`] gives it.
    pub limit: Option<Cores>,
    /// Why, with the figures.
    pub reason: String,
}

impl BalloonDecision {
    /// What the user must be warned of.
    pub fn warning(&self) -> Option<String> {
        let is_miss = self.action == BalloonMove::Miss;
        is_miss.then(|| format!("the balloon's target is missed: {}", self.reason))
    }
}
