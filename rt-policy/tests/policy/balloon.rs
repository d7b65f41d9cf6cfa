//! The balloon on simulated jobs, with noise and phases.

use std::time::Duration;

use rt_core::{Cores, Moment};
use rt_policy::{Balloon, BalloonDecision, BalloonMove, CpuSample};

use crate::policy;

const TICK: f64 = 0.1;
const CORES: f64 = 8.0;
const SEEDS: u64 = 6;
/// The deviations of one tick's work. Over a window they come to 0, 2% and 7%.
const NOISES: [f64; 3] = [0.0, 0.045, 0.15];

/// Work per second, from the time and the cores.
type Pace = fn(f64, f64) -> f64;

const SCALES: Pace = |_, cores| 100.0 * cores;
const NEEDS_TWO: Pace = |_, cores| 100.0 * cores.min(2.0);

/// A job that burns all the CPU that it gets.
#[derive(Clone, Copy)]
struct Job {
    pace: Pace,
    seconds: f64,
    elastic: bool,
    total: Option<f64>,
    /// Work is counted in multiples of this.
    grain: f64,
}

fn job(pace: Pace) -> Job {
    Job { pace, seconds: 1800.0, elastic: false, total: None, grain: 1e-6 }
}

#[derive(Default)]
struct Trace {
    /// For each tick: the cores, and the work without noise, done and possible.
    ticks: Vec<(f64, f64, f64)>,
    decisions: Vec<(f64, BalloonDecision)>,
}

impl Job {
    fn run(self, settings: &str, noise: f64, seed: u64) -> Trace {
        let policy = policy(&format!("resources: {{ cpu: {{ balloon: {{ {settings} }} }} }}"));
        let mut balloon = Balloon::new(&policy.cpu.balloon.unwrap());
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut trace, mut work, mut used) = (Trace::default(), 0.0, 0.0);
        for tick in 1..=(self.seconds / TICK) as u32 {
            let time = f64::from(tick) * TICK;
            let cores = balloon.limit().map_or(CORES, Cores::get);
            let normal = (0..3).map(|_| 2.0 * random.f64() - 1.0).sum::<f64>();
            let (pace, best) = ((self.pace)(time, cores), (self.pace)(time, CORES));
            work += pace * TICK * (1.0 + noise * normal);
            used += cores * TICK;
            trace.ticks.push((cores, pace, best));
            if self.total.is_some_and(|total| work >= total) {
                break;
            }
            let sample = CpuSample {
                now: Moment::ORIGIN + Duration::from_millis(100) * tick,
                work: (work / self.grain).floor() * self.grain,
                cpu_time: Duration::from_secs_f64(used),
                available: Cores::new(CORES).unwrap(),
                total: self.total,
                elastic: self.elastic,
            };
            trace.decisions.extend(balloon.decide(&sample).map(|decision| (time, decision)));
        }
        trace
    }

    /// Checks a run for each noise and seed. A failure shows the decisions.
    fn check(self, settings: &str, holds: impl Fn(&Trace) -> Result<(), String>) {
        for (noise, seed) in
            NOISES.into_iter().flat_map(|noise| (0..SEEDS).map(move |seed| (noise, seed)))
        {
            let trace = self.run(settings, noise, seed);
            if let Err(fault) = holds(&trace) {
                for (time, BalloonDecision { action, limit, reason, .. }) in &trace.decisions {
                    eprintln!("{time:.1} {action:?} {:?}: {reason}", limit.map(Cores::get));
                }
                panic!("with noise {noise} and seed {seed}: {fault}");
            }
        }
    }
}

impl Trace {
    fn mean(&self, from: f64, to: f64, pick: fn(&(f64, f64, f64)) -> f64) -> f64 {
        let ticks = &self.ticks[(from / TICK) as usize..self.ticks.len().min((to / TICK) as usize)];
        ticks.iter().map(pick).sum::<f64>() / ticks.len() as f64
    }

    fn cores(&self, from: f64, to: f64) -> f64 {
        self.mean(from, to, |tick| tick.0)
    }

    fn slowdown(&self, from: f64, to: f64) -> f64 {
        self.mean(from, to, |tick| tick.2) / self.mean(from, to, |tick| tick.1) - 1.0
    }

    /// How often the limit turns round after `from`, in a minute.
    fn reversals(&self, from: f64) -> f64 {
        let mut cores =
            Vec::from_iter(self.ticks[(from / TICK) as usize..].iter().map(|tick| tick.0));
        let minutes = cores.len() as f64 * TICK / 60.0;
        cores.dedup();
        cores.windows(3).filter(|three| (three[1] > three[0]) != (three[2] > three[1])).count()
            as f64
            / minutes
    }
}

fn within(what: &str, value: f64, low: f64, high: f64) -> Result<(), String> {
    (low..=high)
        .contains(&value)
        .then_some(())
        .ok_or(format!("{what} is {value}, not {low} to {high}"))
}

const END: f64 = f64::MAX;

#[test]
fn it_settles_near_what_a_wasteful_job_needs() {
    job(NEEDS_TWO).check("max_slowdown: 5%", |trace| {
        within("the CPU", trace.cores(300.0, END), 1.9, 2.7)?;
        within("the slowdown", trace.slowdown(0.0, END), 0.0, 0.05)?;
        within("reversals", trace.reversals(300.0), 0.0, 2.5)
    });
}

#[test]
fn it_takes_next_to_nothing_from_a_job_that_scales() {
    for elastic in [false, true] {
        Job { elastic, ..job(SCALES) }.check("", |trace| {
            within("the CPU", trace.cores(0.0, END), 0.97 * CORES, CORES)?;
            within("reversals", trace.reversals(300.0), 0.0, 1.5)
        });
    }
}

#[test]
fn a_larger_tolerance_is_used_and_kept() {
    job(|_, cores| 100.0 / (0.3 + 0.7 / cores)).check("max_slowdown: 30%", |trace| {
        within("the slowdown", trace.slowdown(0.0, END), 0.12, 0.3)
    });
}

#[test]
fn an_elastic_job_gets_whole_cores() {
    // Its workers share the CPU evenly, and only one of them is of use.
    let pace: Pace = |_, cores| 100.0 * cores / cores.ceil();
    Job { elastic: true, ..job(pace) }.check("", |trace| {
        within("the CPU", trace.cores(300.0, END), 0.95, 1.6)?;
        within("the slowdown", trace.slowdown(0.0, END), 0.0, 0.05)
    });
}

#[test]
fn cpu_comes_back_within_two_seconds_when_a_phase_needs_it_and_goes_again_after() {
    let pace: Pace = |time, cores| match time {
        600.0..1200.0 => 20.0 * cores,
        _ => NEEDS_TWO(time, cores),
    };
    Job { seconds: 3000.0, ..job(pace) }.check("", |trace| {
        let most = trace.ticks[6000..6020].iter().map(|tick| tick.0).fold(0.0, f64::max);
        within("the CPU just after", most, CORES, CORES)?;
        within("the slowdown then", trace.slowdown(600.0, 1200.0), 0.0, 0.05)?;
        within("the CPU at the end", trace.cores(1500.0, END), 1.9, 3.0)
    });
}

#[test]
fn a_need_that_does_not_show_in_the_rate_is_found_too() {
    let pace: Pace = |time, cores| 100.0 * if time < 300.0 { cores.min(2.0) } else { cores };
    Job { seconds: 3600.0, ..job(pace) }
        .check("", |trace| within("the CPU", trace.cores(2400.0, END), 7.5, CORES));
}

#[test]
fn rare_steps_are_waited_for() {
    Job { grain: 1000.0, seconds: 3600.0, ..job(NEEDS_TWO) }.check("", |trace| {
        within("the CPU", trace.cores(1800.0, END), 1.9, 3.0)?;
        within("the slowdown", trace.slowdown(0.0, END), 0.0, 0.05)
    });
}

#[test]
fn a_stall_gets_everything_back_and_a_job_that_counts_nothing_keeps_it() {
    let pace: Pace = |time, cores| if time < 600.0 { NEEDS_TWO(time, cores) } else { 0.0 };
    job(pace).check("", |trace| within("the CPU", trace.cores(602.0, END), CORES, CORES));
    assert!(job(|_, _| 0.0).run("", 0.0, 0).decisions.is_empty());
}

#[test]
fn it_stays_between_its_minimum_and_its_maximum() {
    job(|_, _| 100.0).check("min: 50%, max: 3 cores", |trace| {
        trace.ticks.iter().try_for_each(|tick| within("the limit", tick.0, 0.5, 3.0))?;
        within("the CPU", trace.cores(300.0, END), 0.5, 0.8)
    });
}

#[test]
fn a_rate_is_kept_through_a_slower_phase() {
    let pace: Pace = |time, cores| cores * if time < 900.0 { 100.0 } else { 40.0 };
    job(pace).check("rate: 150/s", |trace| {
        within("the first rate", trace.mean(300.0, 900.0, |tick| tick.1), 148.0, 175.0)?;
        within("the second rate", trace.mean(903.0, END, |tick| tick.1), 148.0, 175.0)?;
        within("reversals", trace.reversals(300.0), 0.0, 2.0)
    });
}

#[test]
fn a_deadline_is_met_with_little_to_spare() {
    let pace: Pace = |time, cores| cores * if time < 500.0 { 100.0 } else { 60.0 };
    Job { total: Some(200_000.0), ..job(pace) }.check("deadline: 20min", |trace| {
        within("the end", trace.ticks.len() as f64 * TICK, 1080.0, 1200.0)
    });
}

#[test]
fn a_target_out_of_reach_is_reported_once() {
    for (settings, words) in
        [("rate: 900/s", "the target is 900/s"), ("deadline: 1h", "needs a total")]
    {
        let decisions = job(SCALES).run(settings, 0.0, 0).decisions;
        let [(_, decision)] = &decisions[..] else { panic!("{decisions:?}") };
        assert_eq!((decision.action, decision.limit), (BalloonMove::Miss, None));
        assert!(decision.reason.contains(words), "{}", decision.reason);
    }
}
