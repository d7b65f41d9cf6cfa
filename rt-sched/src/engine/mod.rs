//! The event engine: [`simulate`] plays jobs to a [`Strategy`], which acts through a [`Sim`].
//!
//! At one instant come completions (by job), timers (by token), arrivals (by job) and then one
//! pass. The engine refuses any action that would put a host over its capacity.
//!
//! ```
//! use rt_sched::engine::{Fault, Sim, Strategy, simulate};
//! use rt_sched::model::{Host, Job, JobId, Resources, Span, Time};
//!
//! struct NowOrNever;
//!
//! impl Strategy for NowOrNever {
//!     fn arrived(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
//!         if sim.job(job).total().fits(sim.free(0)) { sim.start_on(job, 0) } else { sim.refuse(job) }
//!     }
//! }
//!
//! let jobs = vec![Job::new(Time::ZERO, Span::secs(60), Resources::cores(3)); 2];
//! let outcome = simulate(&[Host::new(Resources::cores(4))], &jobs, &mut NowOrNever)?;
//! let summary = outcome.summary("now or never", &jobs);
//! assert_eq!((summary.finished, summary.refused, summary.utilisation), (1, 1, 0.75));
//! # Ok::<(), Fault>(())
//! ```

mod actions;
#[cfg(test)]
pub(crate) mod audit;
mod outcome;
mod sim;
mod strategy;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;

pub use outcome::{Change, Outcome, Record, Status};
pub use sim::Sim;
pub use strategy::{Fault, Strategy};
pub use summary::Summary;
pub use timeline::Period;

use crate::model::{Host, Job, JobId};

/// Plays `jobs`, which may be in any order, on `hosts` until each has ended or been refused.
///
/// # Errors
/// If the strategy breaks a rule of the engine, or leaves a job that will never end.
pub fn simulate(
    hosts: &[Host],
    jobs: &[Job],
    strategy: &mut dyn Strategy,
) -> Result<Outcome, Fault> {
    play(Sim::new(hosts, jobs, false), jobs, strategy)
}

/// As [`simulate`], and keeps every change of what a job holds in [`Outcome::trace`].
///
/// # Errors
/// As [`simulate`].
pub fn simulate_traced(
    hosts: &[Host],
    jobs: &[Job],
    strategy: &mut dyn Strategy,
) -> Result<Outcome, Fault> {
    play(Sim::new(hosts, jobs, true), jobs, strategy)
}

fn play(mut sim: Sim, jobs: &[Job], strategy: &mut dyn Strategy) -> Result<Outcome, Fault> {
    let mut order: Vec<JobId> = (0..jobs.len()).collect();
    order.sort_by_key(|&job| jobs[job].submit);
    let mut arrivals = order.into_iter().peekable();
    let mut freed = Vec::new();
    loop {
        let arrival = arrivals.peek().map(|&job| jobs[job].submit);
        let Some(now) = arrival.into_iter().chain(sim.next_event()).min() else { break };
        sim.advance(now);
        while let Some(job) = sim.complete_next(&mut freed) {
            sim.earn(job, strategy.price(&sim, job));
            strategy.ended(&mut sim, job, &freed)?;
        }
        while let Some(token) = sim.next_timer() {
            strategy.woken(&mut sim, token)?;
        }
        while let Some(job) = arrivals.next_if(|&job| jobs[job].submit == now) {
            sim.arrive(job);
            strategy.arrived(&mut sim, job)?;
        }
        strategy.pass(&mut sim)?;
    }
    sim.into_outcome(strategy.figures())
}
