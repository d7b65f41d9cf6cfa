use std::time::Duration;

use fastrand::Rng;

use super::load::choose;
use super::*;
use crate::input::real_input;
use crate::rent::{Catalogue, InstanceType};

const HOUR: Duration = Duration::from_secs(3600);

/// A job whose CPU and memory swing by `deviations` around `means`, where a machine is 1 and 1000.
fn swinging(means: [f64; 2], deviations: [f64; 2]) -> Track {
    let series = |at: usize, whole: f64| {
        [-1.0, 1.0, -1.0, 1.0].map(|sign| whole * (means[at] + sign * deviations[at])).to_vec()
    };
    Track::new("job", HOUR, series(0, 1.0), series(1, 1000.0))
}

fn machine(cores: f64, memory: Option<Bytes>) -> Machine {
    Machine::new(Cores::new(cores).unwrap(), memory)
}

fn unit() -> Machine {
    machine(1.0, Some(Bytes::new(1000)))
}

fn risk(risk: f64) -> Method {
    Method::Risk(Fraction::clamped(risk))
}

#[test]
fn vbs_chooses_as_in_the_worked_example() {
    let demand = |means, deviations| Demand::of(&swinging(means, deviations), 0..4);
    let rented =
        [([0.1, 0.4], [0.01, 0.02]), ([0.5, 0.1], [0.02, 0.01]), ([0.8, 0.6], [0.04, 0.02])];
    let loads = rented.map(|(means, deviations)| {
        let mut load = Load::idle(unit());
        load.add(&demand(means, deviations));
        load
    });
    let new = demand([0.1, 0.3], [0.02, 0.02]);
    let chosen =
        |method| choose(loads.iter().enumerate().map(|(at, load)| (at, load, &new)), method);
    let methods = [Method::Balance(2.0), Method::Balance(1.0), Method::Means, Method::Alone];
    assert_eq!(methods.map(chosen), [Some(1), Some(2), Some(0), None]);
    let factors = loads.map(|mut load| {
        load.add(&new);
        (load.imbalance() * 1e6).round()
    });
    assert_eq!(factors, [353_553.0, 141_421.0, 0.0]);
}

#[test]
fn a_machine_may_be_exactly_full_and_its_idle_memory_counts() {
    let jobs = vec![swinging([0.1, 0.08], [0.0, 0.01]); 10];
    let last = |machine| Colocation::new(&jobs, machine).unwrap().place(Method::Balance(2.0))[9];
    assert_eq!([unit(), unit().with_idle_memory(Bytes::new(1))].map(last), [0, 1]);
    let refusal = Colocation::new(&jobs, machine(0.05, None)).unwrap_err();
    assert!(refusal.cause().starts_with("`job` fits no machine"));
}

#[test]
fn quantiles_of_the_normal_distribution_are_those_of_the_tables() {
    for (risk, deviations) in
        [(0.5, 0.0), (0.05, 1.644_854), (0.01, 2.326_348), (1e-6, 4.753_424), (0.9, -1.281_552)]
    {
        assert!((normal::deviations(risk) - deviations).abs() < 1e-6, "{risk}");
    }
}

#[test]
fn among_arrivals_the_highest_promise_sets_the_risk_and_no_job_counts_above_its_peak() {
    let first_machine = |jobs: &[Track], method| {
        let mut load = Load::idle(machine(1.0, None));
        let demands = jobs.iter().map(|job| Demand::of(job, job.all()));
        demands.take_while(|it| load.admits(it, method).then(|| load.add(it)).is_some()).count()
    };
    // 0.02 n + 0.02 z sqrt(n) is at most 1 up to 39 at 5% and 36 at 1%; their peaks up to 25.
    let mut jobs = vec![swinging([0.02, 0.0], [0.02, 0.0]); 50];
    assert_eq!([0.05, 0.01, 1e-9, 0.0].map(|it| first_machine(&jobs, risk(it))), [39, 36, 25, 25]);
    jobs[0].promise = Fraction::clamped(0.99);
    assert_eq!(first_machine(&jobs, risk(0.05)), 36);
    // Ten peaks leave 0.6, which holds 22 more.
    jobs[..10].iter_mut().for_each(|job| job.promise = Fraction::clamped(1.0));
    assert_eq!(first_machine(&jobs, risk(0.05)), 32);
}

#[test]
fn independent_jobs_share_machines_and_are_short_no_more_than_promised() {
    let mut rng = Rng::with_seed(1);
    let job = |_| Track::new("job", HOUR, (0..600).map(|_| rng.f64()).collect(), Vec::new());
    let jobs: Vec<Track> = (0..420).map(job).collect();
    let check = Colocation::new(&jobs, machine(16.0, None)).unwrap().check(risk(0.05));
    // Their means need 14 machines, and their peaks 27.
    assert!(check.machines <= 17 && check.promise_kept == Some(true), "{check:?}");
}

#[test]
fn jobs_that_peak_in_turn_share_a_machine_unless_one_is_promised_more() {
    let job = |phase: usize| {
        let cpu = (0..80).map(|at| if at % 20 == phase { 0.7 } else { 0.1 });
        Track::new("job", HOUR, cpu.collect(), Vec::new())
    };
    let places = |phases: [usize; 2], promise: f64, method| {
        let mut jobs = phases.map(job);
        jobs[0].promise = Fraction::clamped(promise);
        Colocation::new(&jobs, machine(1.0, None)).unwrap().place(method)
    };
    assert_eq!(places([0, 1], 0.0, risk(0.01)), [0, 0]);
    assert_eq!(places([0, 1], 1.0, risk(0.01)), [0, 1]);
    assert_eq!(places([0, 0], 0.0, risk(0.01)), [0, 1]);
    assert_eq!(places([0, 0], 0.0, risk(0.05)), [0, 0]);
    assert_eq!(places([0, 0], 0.99, risk(0.05)), [0, 1]);
}

#[test]
fn on_real_traces_a_risk_of_one_percent_is_kept() {
    for (name, most) in [("google2011-GCD_VMs.tar.gz", 130), ("planetlab-20110303.tar.xz", 55)] {
        let Some(path) = real_input(name) else { return };
        let tracks = Tracks::read(&path, Cores::new(1.0).unwrap(), Bytes::new(1000)).unwrap().jobs;
        let colocation = Colocation::new(&tracks, machine(4.0, Some(Bytes::new(4000)))).unwrap();
        let check = colocation.check(risk(0.01));
        assert!(check.cpu_overload.max(check.memory_overload) <= 0.01, "{check:?}");
        assert!(check.machines <= most, "{check:?}");
    }
}

#[test]
fn a_check_does_not_see_the_second_half() {
    let growing = Track::new("job", HOUR, vec![0.5, 0.5, 0.5, 0.9], Vec::new());
    let jobs = [growing.clone(), growing];
    let colocation = Colocation::new(&jobs, unit()).unwrap();
    let check = colocation.check(risk(0.0));
    assert_eq!((check.machines, check.cpu_overload, check.memory_overload), (1, 0.5, 0.0));
    assert_eq!(colocation.place(risk(0.0)), [0, 1]);
}

#[test]
fn unequal_intervals_keep_the_mean_of_cpu_and_the_peak_of_memory() {
    let track = Track::resampled("job", &[(HOUR, 4.0, 9.0), (3 * HOUR, 2.0, 5.0)]);
    assert_eq!((track.step, track.cpu, track.memory), (2 * HOUR, vec![3.0, 2.0], vec![9.0, 5.0]));
}

fn market(types: &[(u64, u64, f64)]) -> Market {
    let types = types.iter().map(|it| InstanceType::new("type", [it.0 * 1_000_000, it.1], it.2));
    Market::new(&Catalogue::new(types.collect()).unwrap(), Bytes::ZERO)
}

#[test]
fn rent_is_by_the_begun_hour_and_an_overloaded_machine_slows_its_jobs() {
    let mut market = market(&[(2, 2000, 3.0), (1, 1000, 1.0)]);
    market.gap = Duration::ZERO;
    let bill = |jobs: &[Track], method| {
        let bill = market.rent(jobs, method).unwrap();
        (bill.cost, bill.machines, bill.violations)
    };
    // Together they want 1.6 cores in their second hour, which so takes 1.6 hours.
    let pair = vec![swinging([0.5, 0.1], [0.3, 0.0]); 2];
    assert_eq!(bill(&pair, Method::Means), (3.0, 1, 1.0));
    assert_eq!(bill(&pair, Method::Alone), (4.0, 2, 0.0));
    // With its slack, each counts as (0.5 + 2 * 0.3) / 1.1 cores, which is just one.
    assert_eq!(bill(&pair, Method::Balance(2.0)), (4.0, 2, 0.0));
    assert_eq!(bill(&pair, Method::Balance(3.0)), (12.0, 2, 0.0));
    let kept = |jobs: &[Track]| market.rent(jobs, risk(0.01)).unwrap().promise_kept;
    let growing = vec![Track::new("job", HOUR, vec![0.1, 0.1, 0.1, 0.9], Vec::new()); 2];
    assert_eq!([kept(&pair), kept(&growing)], [Some(true), Some(false)]);
    let hungry = vec![swinging([0.1, 0.5], [0.0, 0.1]); 2];
    assert_eq!(bill(&hungry, Method::Means), (2.0, 1, 1.0));
    assert_eq!(market.rent(&[swinging([3.0, 0.1], [0.0; 2])], Method::Means).unwrap().refused, 1);
}

#[test]
fn on_the_google_traces_headroom_costs_machines_and_spares_overloads() {
    let Some(path) = real_input("google2011-GCD_VMs.tar.gz") else { return };
    let all = Tracks::read(&path, Cores::new(1.0).unwrap(), Bytes::new(1000)).unwrap();
    let tracks = Vec::from_iter(all.jobs.into_iter().step_by(8));
    let methods = [Method::Alone, Method::Means, Method::Balance(2.0)];
    let colocation = Colocation::new(&tracks, machine(4.0, Some(Bytes::new(4000)))).unwrap();
    let [srsv, mrsv, vbs] = methods.map(|it| colocation.check(it));
    assert!(mrsv.machines < vbs.machines && vbs.machines < srsv.machines / 5);
    assert!(vbs.cpu_overload < mrsv.cpu_overload / 5.0, "{vbs:?} {mrsv:?}");
    // The paper has VBS cheaper than MRSV, too.
    let market = market(&[(1, 1000, 0.06), (2, 2000, 0.12), (4, 4000, 0.24)]);
    let [srsv, mrsv, vbs] = methods.map(|it| market.rent(&tracks, it).unwrap());
    assert!(mrsv.cost < vbs.cost && vbs.cost < srsv.cost, "{srsv:?} {mrsv:?} {vbs:?}");
    assert!(vbs.violations < mrsv.violations, "{mrsv:?} {vbs:?}");
}
