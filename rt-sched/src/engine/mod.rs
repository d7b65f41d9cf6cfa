//! The event engine: [`simulate`] plays jobs to a [`Strategy`], which acts through a [`Sim`].
//!
//! At one instant come completions (by job), timers (in their order), arrivals (by job) and then one
//! pass. The engine refuses any action that would put a host over its capacity.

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

pub(crate) use outcome::{Change, Outcome, Record, Status};
pub(crate) use sim::Sim;
pub(crate) use strategy::{Fault, Strategy, Timer};
pub use summary::Summary;
pub use timeline::Period;

use crate::model::{Host, Job, JobId};

/// Plays `jobs`, which may be in any order, on `hosts` until each has ended or been refused.
///
/// # Errors
/// If the strategy breaks a rule of the engine, or leaves a job that will never end.
pub(crate) fn simulate(
    hosts: &[Host],
    jobs: &[Job],
    strategy: &mut dyn Strategy,
) -> Result<Outcome, Fault> {
    play(Sim::new(hosts, jobs, false), jobs, strategy)
}

/// As [`simulate`], and keeps every change of what a job holds, for an audit.
#[cfg(test)]
pub(crate) fn simulate_traced(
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
        while let Some(timer) = sim.next_timer() {
            strategy.woken(&mut sim, timer)?;
        }
        while let Some(job) = arrivals.next_if(|&job| jobs[job].submit == now) {
            sim.arrive(job);
            strategy.arrived(&mut sim, job)?;
        }
        strategy.pass(&mut sim)?;
    }
    sim.into_outcome(strategy.figures())
}
