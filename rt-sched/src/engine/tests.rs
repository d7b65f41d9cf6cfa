use super::audit::{audit, audited};
use super::*;
use crate::model::{Resources, Slot, Span, Time};

/// Does what its function says at each of `seconds`.
struct Script<F>(&'static [u64], F);

impl<F: FnMut(&mut Sim, u64) -> Result<(), Fault>> Strategy for Script<F> {
    fn arrived(&mut self, sim: &mut Sim, _: JobId) -> Result<(), Fault> {
        for &at in std::mem::take(&mut self.0) {
            sim.wake(Time::secs(at), Timer::Due(at as JobId));
        }
        Ok(())
    }

    fn woken(&mut self, sim: &mut Sim, timer: Timer) -> Result<(), Fault> {
        let Timer::Due(at) = timer else { unreachable!("it sets no other") };
        self.1(sim, at as u64)
    }
}

fn hosts() -> [Host; 2] {
    [Host::new(Resources::cores(2)); 2]
}

fn hour_on(cores: u64) -> Job {
    Job::new(Time::ZERO, Span::secs(3600), Resources::cores(cores))
}

#[test]
fn work_bills_and_overheads_follow_every_action() {
    let jobs = [hour_on(2).with_terms(|terms| terms.price = 10.0)];
    let step = |sim: &mut Sim, at| match at {
        0 | 1800 => sim.start_on(0, 0),
        900 => sim.cancel(0),
        2700 => sim.set_speed(0, 0.0),
        3600 => sim.suspend(0),
        4500 => sim.start_on(0, 1),
        5400 => sim.resize(0, Resources::cores(1), 0.5).and_then(|()| sim.bill(0, 3.0)),
        _ => Ok(()),
    };
    let script = || Script(&[0, 900, 1800, 2700, 3600, 4500, 5400, 99_999], step);
    let summary = audited(&hosts(), &jobs, script).summary("script", &jobs);
    assert_eq!((summary.makespan_s, summary.revenue), (9000.0, 13.0));
    assert_eq!((summary.lost_core_hours, summary.overhead_core_hours), (0.5, 0.5));
    assert_eq!((summary.suspensions, summary.cancellations), (1, 1));
    assert_eq!((summary.utilisation, summary.mean_bounded_slowdown), (0.3, 2.5));
    assert_eq!((summary.timeline[0].cores, summary.timeline.last().unwrap().cores), (2.0, 1.0));
}

#[test]
fn a_strategy_that_breaks_a_rule_is_stopped() {
    let jobs = [hour_on(2), hour_on(1)];
    let fault = |step: fn(&mut Sim, u64) -> Result<(), Fault>| {
        simulate(&hosts(), &jobs, &mut Script(&[1], step)).unwrap_err()
    };
    let both = fault(|sim, _| sim.start_on(0, 1).and_then(|()| sim.start_on(1, 1)));
    assert_eq!(both, Fault::OverCapacity { job: 1, host: 1 });
    assert_eq!(fault(|sim, _| sim.start(0, &[Slot { host: 0, tasks: 2 }])), Fault::Misplaced(0));
    assert_eq!(fault(|sim, _| sim.start_on(0, 0)), Fault::Stranded(1));
    assert!(matches!(fault(|sim, _| sim.suspend(0)), Fault::WrongStatus { .. }));
}

#[test]
#[should_panic(expected = "over capacity")]
fn the_audit_notices_a_host_over_capacity() {
    let jobs = [hour_on(2)];
    let mut script = Script(&[0], |sim: &mut Sim, _| sim.start_on(0, 0));
    let outcome = simulate_traced(&hosts(), &jobs, &mut script).unwrap();
    audit(&[Host::new(Resources::cores(1))], &jobs, &outcome);
}
