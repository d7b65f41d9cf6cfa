//! `auto` on simulated jobs. Sizes are in MiB, and times in seconds.

use std::time::Duration;

use rt_core::{Bytes, Moment};
use rt_policy::{HeapReading, Resizer};

use crate::heap;

const MAX: f64 = 1000.0;
const SEEDS: std::ops::Range<u64> = 0..20;

#[derive(Clone, Copy)]
struct Job {
    live: f64,
    /// The time that the heap reports for each second of work, at a limit.
    collecting: fn(f64, f64) -> f64,
    /// The time that a second of work really takes, at a limit and with that much collecting.
    time: fn(f64, f64) -> f64,
    counts_work: bool,
}

/// Each collection costs in proportion to the live data, and comes when the rest is used up.
const COLLECTED: Job = Job {
    live: 40.0,
    collecting: |limit, live| 0.4 * live / (limit - live).max(live / 16.0),
    time: |_, collecting| 1.0 + collecting,
    counts_work: true,
};

/// Misses fall in a straight line, to none at 300 MiB.
const CACHED: Job =
    Job { collecting: |limit, _| 2.0 * (1.0 - limit / 300.0).max(0.0), ..COLLECTED };

impl Job {
    fn slowdown(&self, limit: f64) -> f64 {
        let time = |limit| (self.time)(limit, (self.collecting)(limit, self.live));
        time(limit) / time(MAX) - 1.0
    }

    fn smallest_within(&self, bound: f64) -> f64 {
        (50..).map(f64::from).find(|limit| self.slowdown(*limit) <= bound).unwrap()
    }
}

struct Simulation {
    resizer: Resizer,
    reading: HeapReading,
    random: fastrand::Rng,
    /// How slow the machine is, which wanders.
    load: f64,
}

impl Simulation {
    fn new(seed: u64, bound: f64) -> Self {
        let policy = heap(&format!("{{ max_slowdown: {}% }}", bound * 100.0));
        let reading = HeapReading::default();
        let resizer = Resizer::new(&policy, Bytes::mib(MAX as u64), &reading);
        Self { resizer, reading, random: fastrand::Rng::with_seed(seed), load: 1.0 }
    }

    fn limit(&self) -> f64 {
        self.resizer.limit().get() as f64 / f64::from(1 << 20)
    }

    /// Runs cycles of a tenth of a second of work, and gives the limit after each.
    fn run(&mut self, job: &Job, cycles: usize) -> Vec<f64> {
        let cycle = |_| {
            let limit = self.limit();
            let mut noise = |size: f64| 1.0 + size * (2.0 * self.random.f64() - 1.0);
            self.load = (self.load * noise(0.01)).clamp(0.5, 2.0);
            let collecting = (job.collecting)(limit, job.live) * noise(0.2);
            let time = (job.time)(limit, collecting) * noise(0.05);
            let reading = &mut self.reading;
            reading.at = reading.at + Duration::from_secs_f64(0.1 * self.load * time);
            reading.usage.collecting += Duration::from_secs_f64(0.1 * self.load * collecting);
            reading.usage.collections += 1;
            reading.work += f64::from(job.counts_work);
            (reading.usage.size, reading.usage.live) =
                (self.resizer.limit(), Bytes::mib(job.live as u64));
            self.resizer.decide(reading, None);
            self.limit()
        };
        (0..cycles).map(cycle).collect()
    }

    /// Runs `job` until it should have settled, and for long after. Gives the peak.
    #[track_caller]
    fn settles(&mut self, job: &Job, bound: f64) -> f64 {
        let peak = self.run(job, 600).into_iter().fold(0.0, f64::max);
        let mut limits = self.run(job, 5000);
        limits.dedup();
        assert!(limits.len() <= 5, "it does not rest: {limits:?}");
        let (slowdown, most) = (job.slowdown(self.limit()), job.smallest_within(bound / 2.0));
        assert!(slowdown <= 1.1 * bound, "{slowdown} at {}", self.limit());
        assert!(self.limit() <= 1.02 * most, "{} is over {most}", self.limit());
        peak
    }
}

#[test]
fn it_settles_near_the_smallest_heap_within_the_bound_and_hardly_overshoots() {
    for job in [COLLECTED, CACHED, Job { counts_work: false, ..COLLECTED }] {
        for (seed, bound) in SEEDS.zip([0.05, 0.1, 0.25].into_iter().cycle()) {
            let peak = Simulation::new(seed, bound).settles(&job, bound);
            assert!(peak <= 1.35 * job.smallest_within(bound), "{peak}, seed {seed}");
        }
    }
}

#[test]
fn a_short_run_makes_up_for_its_slow_start_and_a_long_one_need_not() {
    // The slowdown of 150 cycles as a whole, and their peak, as means over the seeds.
    let run = |total: Option<f64>| {
        let share = 1.0 / SEEDS.count() as f64;
        SEEDS.fold((0.0, 0.0), |(slowdown, peak), seed| {
            let mut simulation = Simulation::new(seed, 0.1);
            simulation.reading.total = total;
            let limits = [vec![simulation.limit()], simulation.run(&COLLECTED, 149)].concat();
            let lost: f64 = limits.iter().map(|limit| COLLECTED.slowdown(*limit)).sum();
            (slowdown + share * lost / 150.0, peak + share * limits.into_iter().fold(0.0, f64::max))
        })
    };
    let (short, long, endless) = (run(Some(150.0)), run(Some(1e7)), run(None));
    assert!(short.0 <= 0.1 && endless.0 > 0.1, "{short:?}, {endless:?}");
    assert!(long.1 <= 1.01 * endless.1, "{long:?}, {endless:?}");
}

#[test]
fn it_crosses_a_plateau_in_few_steps() {
    let plateau = Job { collecting: |limit, _| if limit < 300.0 { 0.3 } else { 0.0 }, ..COLLECTED };
    let steps = |seed| {
        let mut limits = Simulation::new(seed, 0.1).run(&plateau, 100);
        limits.dedup();
        limits.iter().position(|limit| *limit >= 300.0).unwrap()
    };
    // Steps in proportion to the slowdown would take eight.
    let steps = Vec::from_iter(SEEDS.map(steps));
    assert!(steps.iter().all(|steps| *steps < 8), "{steps:?}");
}

#[test]
fn a_heap_that_knows_what_is_ample_is_not_taken_to_be_as_slow_at_the_maximum() {
    let tail = Job { collecting: |limit, _| if limit < 900.0 { 0.16 } else { 0.0 }, ..COLLECTED };
    let end = |seed, ample| {
        let mut simulation = Simulation::new(seed, 0.1);
        simulation.reading.usage.ample = ample;
        simulation.run(&tail, 600).into_iter().fold(0.0, f64::max)
    };
    for seed in SEEDS {
        let (knowing, guessing) = (end(seed, Some(Bytes::mib(900))), end(seed, None));
        assert!(knowing >= 900.0 && guessing < 900.0, "{knowing}, {guessing}, seed {seed}");
    }
}

#[test]
fn it_follows_phases_in_both_directions() {
    for seed in SEEDS {
        let mut simulation = Simulation::new(seed, 0.1);
        for live in [30.0, 150.0, 20.0] {
            simulation.settles(&Job { live, ..COLLECTED }, 0.1);
        }
    }
}

#[test]
fn collecting_that_costs_no_progress_buys_no_memory() {
    // The program waits for its input, so it has time to spare.
    let paced = Job { time: |_, collecting| (1.0 + collecting).max(3.0), ..COLLECTED };
    let spare = Job { collecting: |limit, _| 100.0 / limit, ..paced };
    for seed in SEEDS {
        let end = |job| Simulation::new(seed, 0.1).run(&job, 1000)[999];
        let (seeing, blind) = (end(spare), end(Job { counts_work: false, ..spare }));
        assert!(seeing < blind / 2.0, "{seeing} against {blind}, seed {seed}");
    }
}

#[test]
fn a_cost_that_only_progress_shows_is_respected_until_the_phase_changes() {
    let idle = Job { collecting: |_, _| 0.0, ..COLLECTED };
    let cliff = Job { time: |limit, _| if limit < 100.0 { 2.0 } else { 1.0 }, ..idle };
    for seed in SEEDS {
        let mut simulation = Simulation::new(seed, 0.1);
        simulation.run(&CACHED, 200);
        let mut limits = simulation.run(&cliff, 1000);
        let is_right = limits[500..].iter().all(|limit| (100.0..125.0).contains(limit));
        limits.dedup();
        assert!(is_right, "{limits:?}, seed {seed}");
        simulation.resizer.look_again();
        assert_eq!(simulation.run(&idle, 200).last(), Some(&50.0));
    }
}

#[test]
fn one_stalled_collection_does_not_spoil_the_peak() {
    for seed in SEEDS {
        let mut simulation = Simulation::new(seed, 0.1);
        let settled = simulation.run(&COLLECTED, 600)[599];
        simulation.resizer.look_again();
        simulation.run(&Job { collecting: |_, _| 20.0, ..COLLECTED }, 1);
        let peak = simulation.run(&COLLECTED, 600).into_iter().fold(0.0, f64::max);
        assert!(peak <= 1.1 * settled, "{peak} after {settled}, seed {seed}");
    }
}

#[test]
fn a_limit_that_the_heap_has_not_reached_is_not_raised() {
    let mut simulation = Simulation::new(0, 0.1);
    for second in 1..100 {
        let reading = &mut simulation.reading;
        reading.at = Moment::ORIGIN + Duration::from_secs(second);
        (reading.usage.collecting, reading.usage.size) =
            (Duration::from_secs(second) / 2, Bytes::mib(20));
        assert_eq!(simulation.resizer.decide(reading, None), None);
    }
}
