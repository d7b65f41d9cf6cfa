//! Runs the placers on a model of the paper's cluster, to check its findings.
//!
//! A worker with c cores and n tasks runs each at the speed min(1, c/n). Within one instant come
//! completions, then reports, then launches.

use std::time::Duration;

use rt_core::{Fraction, Moment};
use rt_policy::Placement::{
    self, AccelLoadAvg, CpuLoadOnDemand, CpuLoadPeriodic, Hybrid, LoadAvg, RoundRobin, ThreadLoad,
};

use super::placer::{LOAD_REFRESH, Placer, best_period, decay};
use super::profile::Profiler;
use crate::tasks::wire::Load;

/// A task's arrival and work, in seconds.
type Task = (f64, f64);

struct Cluster {
    workers: usize,
    cores: usize,
    /// How long the master is busy when it asks for loads.
    poll: f64,
    period: f64,
}

impl Cluster {
    /// The worker and the finish of each task.
    fn run(&self, placement: Placement, tasks: &[Task]) -> Vec<(usize, f64)> {
        let (all, cores) = (Vec::from_iter(0..self.workers), self.cores as f64);
        let mut placer = Placer::new(placement, 7);
        all.iter().for_each(|&worker| placer.add_worker(worker, self.cores));
        let (poll, period) = match placement {
            CpuLoadOnDemand => (self.poll, f64::INFINITY),
            CpuLoadPeriodic => (0.0, self.period),
            _ => (0.0, LOAD_REFRESH.as_secs_f64()),
        };
        let mut running: Vec<Vec<(usize, f64)>> = vec![Vec::new(); self.workers];
        let (mut averages, mut outcomes) = (vec![0.0; self.workers], Vec::<(usize, f64)>::new());
        let (mut now, mut next_report, mut last_launch) = (0.0_f64, 0.0_f64, 0.0_f64);
        while outcomes.len() < tasks.len() || running.iter().any(|tasks| !tasks.is_empty()) {
            let speed = |tasks: &Vec<_>| (cores / tasks.len() as f64).min(1.0);
            let launch = tasks.get(outcomes.len()).map(|task| task.0.max(last_launch) + poll);
            let ends = running.iter().flat_map(|on| on.iter().map(|task| now + task.1 / speed(on)));
            let next = ends.chain(launch).fold(next_report, f64::min);
            for on in &mut running {
                let done = (next - now) * speed(on);
                on.retain_mut(|(task, left)| {
                    (*left, outcomes[*task].1) = (*left - done, next);
                    let is_over = *left < 1e-9;
                    if is_over {
                        placer.ended(outcomes[*task].0);
                    }
                    !is_over
                });
            }
            now = next;
            if now == next_report || (placement == CpuLoadOnDemand && launch == Some(now)) {
                next_report = now + period;
                for (worker, average) in averages.iter_mut().enumerate() {
                    let queue = running[worker].len() as f64;
                    *average = *average * decay() + queue * (1.0 - decay());
                    placer.report(
                        worker,
                        Load {
                            cpu: Fraction::clamped(queue / cores),
                            average: *average,
                            run_queue: queue,
                        },
                    );
                }
            }
            if launch == Some(now) {
                let worker = placer.place(&all).unwrap();
                running[worker].push((outcomes.len(), tasks[outcomes.len()].1));
                outcomes.push((worker, now));
                last_launch = now;
            }
        }
        outcomes
    }
}

#[test]
fn four_tasks_on_two_cores_end_as_worked_out_on_paper() {
    let cluster = Cluster { workers: 2, cores: 1, poll: 0.0, period: 5.0 };
    for (placement, workers, finishes) in [
        (RoundRobin, [0, 1, 0, 1], [14.0, 2.0, 11.0, 5.0]),
        (ThreadLoad, [0, 1, 1, 0], [11.0, 2.0, 7.0, 6.0]),
        (CpuLoadOnDemand, [0, 1, 1, 0], [11.0, 2.0, 7.0, 6.0]),
        (CpuLoadPeriodic, [0, 0, 0, 0], [16.0, 3.0, 12.0, 7.0]),
    ] {
        let outcomes = cluster.run(placement, &[(0.0, 10.0), (1.0, 1.0), (3.0, 4.0), (4.0, 1.0)]);
        let rounded = outcomes.iter().map(|&(worker, end)| (worker, (end * 1e6).round() / 1e6));
        assert!(rounded.eq(workers.into_iter().zip(finishes)), "{placement}: {outcomes:?}");
    }
}

/// The mean run time of each policy over 40 programs of 24 tasks, on four workers of four cores.
/// A small variation is uniform within 20% of the mean, and a large one is exponential.
///
/// The paper gives no sizes. Tasks arrive 0.1 s apart, and a report costs 0.03 s and a round trip
/// of 0.04 s.
fn run_times(work: f64, is_unbalanced: bool, is_bursty: bool) -> impl Fn(Placement) -> f64 {
    let [gap, measuring, round_trip] = [100, 30, 40].map(Duration::from_millis);
    let period = best_period(gap, measuring, round_trip).as_secs_f64();
    let cluster =
        Cluster { workers: 4, cores: 4, poll: (measuring + round_trip).as_secs_f64(), period };
    let mut random = fastrand::Rng::with_seed(2013);
    let mut around = |mean: f64, is_large: bool| {
        mean * if is_large { -(1.0 - random.f64()).ln() } else { 0.8 + 0.4 * random.f64() }
    };
    let mut program = |_| {
        let mut now = 0.0;
        Vec::from_iter((0..24).map(|_| {
            now += around(gap.as_secs_f64(), is_bursty);
            (now, around(work, is_unbalanced))
        }))
    };
    let programs = Vec::from_iter((0..40).map(&mut program));

    let mut profiler = Profiler::default();
    for &(arrival, work) in &programs[0] {
        profiler.arrived(Moment::ORIGIN + Duration::from_secs_f64(arrival));
        profiler.finished(Duration::from_secs_f64(work));
    }
    let profile = profiler.profile();
    assert_eq!((profile.imbalance > 0.5, profile.rate_variation > 0.5), (is_unbalanced, is_bursty));

    let run_time = move |placement| {
        let end = |tasks: &Vec<_>| {
            cluster.run(placement, tasks).iter().fold(0.0, |end, it| it.1.max(end))
        };
        programs.iter().map(end).sum::<f64>() / programs.len() as f64
    };
    let all =
        [RoundRobin, ThreadLoad, CpuLoadOnDemand, CpuLoadPeriodic, LoadAvg, AccelLoadAvg, Hybrid];
    let times = all.map(|placement| (placement, run_time(placement)));
    println!("work {work}, unbalanced {is_unbalanced}, bursty {is_bursty}: {times:.3?}");
    move |wanted| times.iter().find(|(placement, _)| *placement == wanted).unwrap().1
}

const LIGHT: f64 = 1.5;
const MIXED: f64 = 3.0;
const HEAVY: f64 = 10.0;

/// Run times within this share of each other are a tie.
fn is_tie(one: f64, other: f64) -> bool {
    (one / other - 1.0).abs() < 0.02
}

#[test]
fn on_even_tasks_at_an_even_rate_nothing_beats_round_robin_and_asking_loses_time() {
    for work in [LIGHT, HEAVY] {
        let time = run_times(work, false, false);
        assert!(time(RoundRobin) < time(CpuLoadPeriodic).min(time(CpuLoadOnDemand)));
        assert!(is_tie(time(RoundRobin), time(ThreadLoad)));
        assert!(time(CpuLoadOnDemand) > time(CpuLoadPeriodic));
    }
}

#[test]
fn on_heavy_bursts_periodic_beats_on_demand_but_both_pile_up() {
    let time = run_times(HEAVY, false, true);
    assert!(time(CpuLoadPeriodic) < 0.95 * time(CpuLoadOnDemand));
    // The paper names no overall winner here. Saturated CPUs all look alike.
    for other in [RoundRobin, ThreadLoad, LoadAvg, AccelLoadAvg, Hybrid] {
        assert!(time(other) < 0.75 * time(CpuLoadPeriodic), "{other}");
    }
}

#[test]
fn on_light_bursts_both_counting_policies_beat_cpu_load() {
    let time = run_times(LIGHT, false, true);
    let by_cpu = time(CpuLoadPeriodic).min(time(CpuLoadOnDemand));
    assert!(time(RoundRobin).max(time(ThreadLoad)) < 0.95 * by_cpu);
    // In the paper, thread load is the faster.
    assert!(is_tie(time(ThreadLoad), time(RoundRobin)));
}

#[test]
fn on_uneven_bursts_periodic_wins_by_a_hair() {
    let time = run_times(MIXED, true, true);
    for other in [RoundRobin, ThreadLoad, CpuLoadOnDemand] {
        assert!(time(CpuLoadPeriodic) < time(other), "{other}");
    }
    assert!(is_tie(time(CpuLoadPeriodic), time(RoundRobin)));
}

/// In the paper on demand wins, and periodic is far slower, as its reports could not come often enough.
#[test]
fn on_uneven_tasks_at_an_even_rate_all_four_tie() {
    let time = run_times(MIXED, true, false);
    for other in [RoundRobin, ThreadLoad, CpuLoadPeriodic] {
        assert!(is_tie(time(CpuLoadOnDemand), time(other)), "{other}");
    }
}
