//! What a scheduler is to the engine, and the ways in which it can go wrong.

use super::{Sim, Status};
use crate::input::Error;
use crate::model::{HostId, JobId, Slot};

/// What a strategy can ask to be woken for. At one instant they come in this order, so that room is
/// freed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// The need of a running job falls.
    Fall(JobId),
    /// The need of a running job rises.
    Rise(JobId),
    /// A job is due to start, or to take its next step.
    Due(JobId),
    /// A waiting job can no longer start in time.
    Expire(JobId),
    /// The time that was paid for on a host is over.
    PaidUp(HostId),
    /// For no job or host in particular.
    Tick,
}

/// A scheduler. It is told of events, and acts through the [`Sim`].
///
/// Every method that returns a [`Fault`] ends the simulation with it.
#[allow(unused_variables)]
pub(crate) trait Strategy {
    /// `job` has done all its work, and has given back `slots`.
    fn ended(&mut self, sim: &mut Sim, job: JobId, slots: &[Slot]) -> Result<(), Fault> {
        Ok(())
    }

    /// A timer that was set by [`Sim::wake`] is due.
    fn woken(&mut self, sim: &mut Sim, timer: Timer) -> Result<(), Fault> {
        Ok(())
    }

    /// `job` has been submitted. It waits until it is started or refused.
    fn arrived(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault>;

    /// All the events of this instant have been told.
    fn pass(&mut self, sim: &mut Sim) -> Result<(), Fault> {
        Ok(())
    }

    /// What `job`, which ends now, pays: by default its price, unless it missed its deadline.
    fn price(&self, sim: &Sim, job: JobId) -> f64 {
        let terms = sim.job(job).terms();
        if terms.deadline.is_some_and(|deadline| sim.now() > deadline) { 0.0 } else { terms.price }
    }

    /// Results of its own, by the names that they get in reports.
    fn figures(&self) -> Vec<(&'static str, f64)> {
        Vec::new()
    }
}

/// Why a simulation could not go on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    /// A job was given more than a host has left.
    #[error("the scheduler put host {host} over its capacity with job {job}")]
    OverCapacity {
        /// The job.
        job: JobId,
        /// The host.
        host: HostId,
    },
    /// A job was started with too many or too few tasks, or on a host that does not exist.
    #[error("the scheduler did not give each task of job {0} one host")]
    Misplaced(JobId),
    /// An action does not suit the state of its job.
    #[error("the scheduler tried to {action} job {job}, which is {status:?}")]
    WrongStatus {
        /// The job.
        job: JobId,
        /// What was tried.
        action: &'static str,
        /// The state that the job was in.
        status: Status,
    },
    /// A speed was negative or not finite.
    #[error("the scheduler gave job {0} a speed that is negative or not finite")]
    BadSpeed(JobId),
    /// A host was given up while it held a job.
    #[error("the scheduler gave up host {0}, which is in use")]
    HostInUse(HostId),
    /// No event is left, and a job has neither ended nor been refused.
    #[error("the scheduler left job {0} without an end")]
    Stranded(JobId),
    /// The workload is past a limit of this scheduler.
    #[error(transparent)]
    Limit(#[from] Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Limit(error) => error,
            fault => Self::new(fault, "report this as a fault of qoe"),
        }
    }
}
