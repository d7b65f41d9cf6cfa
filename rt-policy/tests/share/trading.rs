//! How well the running jobs are served. The measure is the geometric mean of their rates.

use rt_policy::share::{Action, Notice, Profile};

use crate::world::{Phase, Program, World, cores};

/// The seeds that each mix is run with: 4, or `QOE_TEST_SEEDS`.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("QOE_TEST_SEEDS").map_or(4, |seeds| seeds.parse().unwrap())
}

struct Mix {
    programs: Vec<Program>,
    /// What is split: hundredths of a core, or MiB of cache with an equal part of the CPU.
    is_of_memory: bool,
}

const MEMORY: f64 = 480.0;

impl Mix {
    fn new(is_of_memory: bool, phases: &[Phase]) -> Self {
        Self { programs: phases.iter().map(|phase| (*phase).into()).collect(), is_of_memory }
    }

    /// The same jobs, whose caches tell their curves.
    fn with_curves(mut self) -> Self {
        self.programs.iter_mut().for_each(|program| program.tells = |phase, _| Some(phase));
        self
    }

    fn pool(&self) -> usize {
        let rigid: f64 = self.programs.iter().map(|program| program.rigid).sum();
        if self.is_of_memory { (MEMORY - rigid) as usize } else { 200 }
    }

    fn log_rate(&self, program: &Program, amount: usize) -> f64 {
        let equal = 2.0 / self.programs.len() as f64;
        let rate = |phase: &Phase| match self.is_of_memory {
            true => phase.rate(equal, amount as f64),
            false => phase.rate(amount as f64 / 100.0, 0.0),
        };
        (program.phases.iter().map(rate).sum::<f64>() / program.phases.len() as f64).ln()
    }

    fn mean(&self, sum_of_logs: f64) -> f64 {
        (sum_of_logs / self.programs.len() as f64).exp()
    }

    fn equal_split(&self) -> f64 {
        let amount = self.pool() / self.programs.len();
        self.mean(self.programs.iter().map(|program| self.log_rate(program, amount)).sum())
    }

    /// The best of all splits in whole units, by dynamic programming.
    fn best_split(&self) -> f64 {
        let mut best = vec![0.0; self.pool() + 1];
        for program in &self.programs {
            let own: Vec<f64> = (0..best.len()).map(|it| self.log_rate(program, it)).collect();
            let with = |pool: usize| {
                (0..=pool).map(|it| own[it] + best[pool - it]).fold(f64::MIN, f64::max)
            };
            best = (0..best.len()).map(with).collect();
        }
        self.mean(best[self.pool()])
    }

    fn world(&self, seed: u64, noise: f64) -> World {
        let mut world = World::new(&format!("cpu: 2 cores, memory: {MEMORY}MiB"));
        (world.random, world.noise) = (fastrand::Rng::with_seed(seed), noise);
        for (index, program) in self.programs.iter().enumerate() {
            world.add(
                &format!("j{index}"),
                "cpu: { min: 5% }, memory: { min: 32MiB }",
                program.clone(),
            );
        }
        world
    }

    /// The worst seed's ratios to the best and to the equal split, after `learning` seconds.
    fn ratios(&self, noise: f64, learning: f64, measured: f64) -> (f64, f64) {
        let score = |seed| {
            let mut world = self.world(seed, noise);
            world.run(learning);
            world.jobs.values_mut().for_each(|job| job.expected = 0.0);
            for _ in 0..measured as usize {
                world.run(1.0);
                assert!(world.memory() <= MEMORY, "{} MiB\n{}", world.memory(), world.story());
            }
            let logs = world.jobs.values().map(|job| (job.expected / measured).ln());
            (self.mean(logs.sum()), world.story())
        };
        let mut scores: Vec<(f64, String)> = seeds().map(score).collect();
        scores.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (best, (worst, story)) = (self.best_split(), &scores[0]);
        let ratios = (worst / best, worst / self.equal_split());
        let median = scores[scores.len() / 2].0 / best;
        println!(
            "{story}noise {noise}: at worst {ratios:.3?}, in the median {median:.3} of the best"
        );
        ratios
    }
}

fn short_of_cpu() -> Mix {
    Mix::new(false, &[Phase::polling(0.1), Phase::polling(0.2), Phase::using(1.0), Phase::COMPUTE])
}

fn short_of_memory() -> Mix {
    let phases = [(330.0, 12.0), (2000.0, 1.2), (40.0, 5.0)];
    Mix::new(true, &phases.map(|(data, penalty)| Phase::caching(data, penalty)))
}

#[test]
fn cpu_goes_to_those_that_gain_from_it() {
    let (of_best, of_equal) = short_of_cpu().ratios(0.03, 40.0, 200.0);
    assert!(of_best >= 0.95 && of_equal >= 1.15);
}

#[test]
fn memory_goes_to_those_that_gain_from_it() {
    let (of_best, of_equal) = short_of_memory().ratios(0.03, 60.0, 200.0);
    assert!(of_best >= 0.95 && of_equal >= 1.15);
}

#[test]
fn curves_give_the_best_division_from_the_start_also_across_a_cliff() {
    let cliff = Phase { has_cliff: true, ..Phase::caching(340.0, 5.0) };
    for mix in [short_of_memory(), Mix::new(true, &[Phase::caching(2000.0, 3.0), cliff])] {
        let mix = mix.with_curves();
        let (of_best, of_equal) = mix.ratios(0.03, 0.0, 60.0);
        assert!(of_best >= 0.95 && of_equal >= 1.15);
        let mut world = mix.world(1, 0.03);
        world.run(60.0);
        assert!(!world.story().contains("gains from heap"), "{}", world.story());
    }
}

#[test]
fn curves_follow_phases() {
    let (large, small) = (Phase::caching(380.0, 6.0), Phase::caching(40.0, 6.0));
    let program = |phases| Program { phases, period: 30.0, ..large.into() };
    let programs = vec![program(vec![large, small]), program(vec![small, large])];
    let (of_best, _) = Mix { programs, is_of_memory: true }.with_curves().ratios(0.03, 0.0, 120.0);
    assert!(of_best >= 1.2);
}

#[test]
fn a_job_without_a_curve_is_probed_beside_those_that_have_one() {
    let mut mix = short_of_memory().with_curves();
    mix.programs[0].tells = |_, _| None;
    let (of_best, _) = mix.ratios(0.03, 60.0, 200.0);
    assert!(of_best >= 0.95);
}

#[test]
fn a_job_is_not_offered_more_than_its_own_maximum() {
    let mut mix =
        Mix::new(true, &[Phase::caching(400.0, 9.0), Phase::caching(2000.0, 1.5)]).with_curves();
    mix.programs[0].heap_max = 100.0;
    let mut world = mix.world(1, 0.03);
    world.run(2.0);
    assert!(world.heap("j0") <= 103 && world.heap("j1") > 320, "{}", world.story());
}

#[test]
fn a_curve_that_moves_do_not_bear_out_gives_way_to_probes() {
    let mut mix =
        Mix::new(true, &[Phase::caching(2000.0, 1.0), Phase::caching(400.0, 3.0)]).with_curves();
    // It gains nothing, and claims now nothing and now much.
    mix.programs[0].tells = |phase, time| {
        let is_greedy = time > 100.0 || (time / 20.0) as u32 % 2 == 1;
        Some(if is_greedy { Phase::caching(390.0, 20.0) } else { phase })
    };
    let mut world = mix.world(1, 0.02);
    world.run(35.0);
    assert!(world.heap("j0") > 380, "{}", world.story());
    world.run(400.0);
    assert!(world.heap("j1") > 300, "{}", world.story());
}

#[test]
fn a_kept_curve_starts_the_second_run_right() {
    let cliff = Phase { has_cliff: true, ..Phase::caching(340.0, 5.0) };
    let start = |profile: Option<Profile>| {
        let mut mix = Mix::new(true, &[Phase::caching(2000.0, 3.0), cliff]).with_curves();
        // The cliff shows only once the keys have come back.
        mix.programs[1].tells =
            |phase, time| Some(if time > 8.0 { phase } else { Phase::caching(1.0, 1.0) });
        let mut world = mix.world(1, 0.03);
        world.arbiter = World::new(&format!("cpu: 2 cores, memory: {MEMORY}MiB")).arbiter;
        world.arbiter.submit(world.now(), "j0", world.needs(""), None).unwrap();
        world.arbiter.submit(world.now(), "j1", world.needs(""), profile).unwrap();
        world.jobs.values_mut().for_each(|job| job.needs = Default::default());
        world.run(6.0);
        world
    };
    let mut first = start(None);
    assert!(first.heap("j1") < 250, "{}", first.story());
    first.run(20.0);
    let kept = serde_json::to_string(&first.arbiter.profile("j1").unwrap()).unwrap();
    let second = start(Some(serde_json::from_str(&kept).unwrap()));
    assert!(second.heap("j1") >= 340, "{kept}\n{}", second.story());
}

#[test]
fn much_noise_only_slows_the_search() {
    let (of_best, of_equal) = short_of_cpu().ratios(0.12, 400.0, 400.0);
    assert!(of_best >= 0.92 && of_equal >= 1.15);
}

#[test]
fn following_phases_beats_every_fixed_split() {
    let program = |phases| Program { phases, period: 120.0, ..Phase::COMPUTE.into() };
    let (busy, idle) = (Phase::COMPUTE, Phase::polling(0.15));
    let programs = vec![program(vec![busy, idle]), program(vec![idle, busy])];
    let (of_best, _) = Mix { programs, is_of_memory: false }.ratios(0.03, 0.0, 480.0);
    assert!(of_best >= 1.3);
}

#[test]
fn jobs_that_are_alike_lose_nothing_to_noise() {
    for noise in [0.03, 0.1] {
        assert!(Mix::new(false, &[Phase::COMPUTE; 4]).ratios(noise, 0.0, 200.0).1 >= 0.98);
        assert!(
            Mix::new(true, &[Phase::caching(330.0, 6.0); 3]).ratios(noise, 10.0, 200.0).1 >= 0.97
        );
    }
}

#[test]
fn the_division_settles_and_probes_become_rare() {
    for mix in [
        short_of_cpu(),
        short_of_memory(),
        short_of_memory().with_curves(),
        Mix::new(false, &[Phase::COMPUTE; 4]),
    ] {
        for seed in seeds() {
            let mut world = mix.world(seed, 0.03);
            world.run(600.0);
            world.log.clear();
            world.run(600.0);
            let mut times: Vec<f64> = world.log.iter().map(|(time, _)| *time).collect();
            times.dedup();
            assert!(times.len() <= 30, "{} changes in 600 windows\n{}", times.len(), world.story());
        }
    }
}

#[test]
fn classes_share_as_4_to_2_to_1_also_without_progress() {
    for step in [1.0, 0.0] {
        let mut world = World::new("cpu: 7 cores");
        for class in ["low", "medium", "high"] {
            world.add(class, &format!("class: {class}"), Program { step, ..Phase::COMPUTE.into() });
        }
        let means = world.mean_cpu(["low", "medium", "high"], 300.0);
        for (mean, share) in means.into_iter().zip([1.0, 2.0, 4.0]) {
            assert!((mean / share - 1.0).abs() < 0.06, "{means:?}\n{}", world.story());
        }
    }
}

#[test]
fn cpu_that_a_job_leaves_unused_goes_to_another_and_comes_back() {
    let mut world = World::new("cpu: 4 cores");
    world.add("reader", "", Program { step: 0.0, ..Phase::using(0.2).into() });
    world.add("solver", "", Phase::COMPUTE);
    world.run(4.0);
    assert!(world.cpu("solver") >= 3.75 && world.cpu("reader") > 0.2, "{}", world.story());
    world.program("reader").phases = vec![Phase::COMPUTE];
    world.run(6.0);
    assert!(world.cpu("reader") >= 1.9, "{}", world.story());
    world.arbiter.cancel("reader").unwrap();
    world.run(3.0);
    assert_eq!(world.cpu("solver"), 4.0);
}

#[test]
fn a_job_that_misses_some_of_its_quota_keeps_its_share() {
    let mut world = Mix::new(false, &[Phase::COMPUTE; 4]).world(1, 0.05);
    world.imbalance = 0.45;
    for _ in 0..10 {
        let means = world.mean_cpu(["j0", "j1", "j2", "j3"], 40.0);
        assert!(means.iter().all(|mean| *mean > 0.4), "{means:?}\n{}", world.story());
    }
}

#[test]
fn a_cliff_in_a_cache_is_not_taken_for_a_phase() {
    let mut world =
        Mix::new(true, &[Phase::caching(40.0, 30.0), Phase::caching(2000.0, 3.0)]).world(1, 0.03);
    world.run(10.0);
    world.log.clear();
    world.run(100.0);
    assert!(!world.story().contains("for what it is doing now"), "{}", world.story());
}

#[test]
fn a_job_whose_steps_last_many_windows_is_measured_too() {
    let mut world = World::new("cpu: 2 cores");
    world.add("slow", "", Program { step: 1000.0, ..Phase::polling(0.2).into() });
    world.add("solver", "", Phase::COMPUTE);
    world.run(900.0);
    assert!(world.mean_cpu(["slow"], 300.0)[0] < 0.35, "{}", world.story());
}

#[test]
fn a_kept_profile_spares_the_search() {
    let start = |profile: Option<Profile>| {
        let mut world = World::new("cpu: 2 cores");
        world.add("poller", "", Phase::polling(0.2));
        world.arbiter = World::new("cpu: 2 cores").arbiter;
        world.arbiter.submit(world.now(), "poller", world.needs(""), profile).unwrap();
        world.add("solver", "", Phase::COMPUTE);
        world.step();
        world
    };
    let mut first = start(None);
    assert_eq!(first.cpu("poller"), 1.0);
    first.run(120.0);
    let kept = serde_json::to_string(&first.arbiter.profile("poller").unwrap()).unwrap();
    let second = start(Some(serde_json::from_str(&kept).unwrap()));
    assert!(second.cpu("poller") < 0.35, "{kept}\n{}", second.story());

    let runs = [(1.0, 10.0), (0.5, 10.1), (0.5, 9.9), (0.25, 10.0), (0.1, 20.0)];
    let third = start(Some(Profile::of_cpu_times(
        &runs.map(|(cpu, time)| (cores(cpu), std::time::Duration::from_secs_f64(time))),
    )));
    assert!(third.cpu("poller") < 0.35, "{}", third.story());
}

#[test]
fn a_deadline_takes_what_it_needs_and_no_more() {
    let mut world = World::new("cpu: 4 cores");
    let work = |total| Program { total: Some(total), ..Phase::COMPUTE.into() };
    // It needs 2.5 cores, where its class would give it 0.8.
    world.add("due", "class: low, deadline: 200s", work(500_000.0));
    world.add("other", "class: high", Phase::COMPUTE);
    world.run(200.0);
    let finished = world.times("due", |it| *it == Action::Note(Notice::Finished));
    assert!(matches!(finished[..], [170.0..=200.0]), "{}", world.story());

    world.add("hopeless", "deadline: 100s", work(5_000_000.0));
    world.run(110.0);
    assert!(matches!(world.notes(Notice::Late)[..], [note] if note.contains("likely to miss")));
    assert!(world.cpu("other") > 1.5, "{}", world.story());
}
