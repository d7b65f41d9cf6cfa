//! Promises that hold whatever happens, and at scale. The world checks the bounds on CPU at every step.

use std::time::Duration;

use fastrand::Rng;
use rt_core::Bytes;
use rt_policy::share::{JobState, Observation, Reservation, Sample};

use crate::world::{Phase, Program, World, cores, moment};

/// A job that ends after about `core_seconds`.
fn add_any(world: &mut World, name: &str, core_seconds: f64) {
    let random = &mut world.random;
    let class = random.choice(["low", "medium", "high"]).unwrap();
    let cpu =
        random.choice(["{}", "1 core", "{ min: 50%, max: 3 cores }", "{ max: 2 cores }"]).unwrap();
    let memory = random.u64(100..1500);
    let phases =
        [Phase::COMPUTE, Phase::polling(0.3), Phase::using(0.4), Phase::caching(900.0, 3.0)];
    let phase = random.choice(phases).unwrap();
    let program = Program {
        rigid: memory as f64 * (0.5 + 0.4 * random.f64()),
        saves_in: (phase.data > 0.0 || random.u8(..3) > 0).then(|| 0.1 + 3.0 * random.f64()),
        total: Some(1000.0 * core_seconds * (0.2 + random.f64())),
        step: random.choice([0.0, 1.0, 1.0, 500.0]).unwrap(),
        ..phase.into()
    };
    let deadline = if random.u8(..5) == 0 { ", deadline: 40s" } else { "" };
    let keys = format!("class: {class}, cpu: {cpu}, memory: {{ min: {memory}MiB }}{deadline}");
    world.add(name, &keys, program);
}

#[test]
fn budgets_and_reservations_hold_and_every_job_ends() {
    for seed in 0..std::env::var("QOE_TEST_SEEDS").map_or(25, |seeds| seeds.parse().unwrap()) {
        let mut world = World::new("cpu: 4 cores, memory: 4GiB");
        world.random = Rng::with_seed(seed);
        let mut reservations = Vec::new();
        while world.time < 80.0 || !world.arbiter.is_done() {
            let name = format!("j{}", world.jobs.len());
            match world.random.u32(..if world.time < 80.0 { 150 } else { 1 }) {
                1..=6 => add_any(&mut world, &name, 10.0),
                7 => world.change_supervisor(),
                8 => _ = world.arbiter.cancel(&format!("j{}", world.random.u8(..10))),
                9 | 10 => {
                    let from = world.time + 40.0 * world.random.f64();
                    let terms = Reservation {
                        name: format!("r{}", reservations.len()),
                        cpu: cores(world.random.u8(..=4).into()),
                        memory: Bytes::mib(world.random.u64(..4096)),
                        from: Some(moment(from)),
                        until: Some(moment(from + 10.0)),
                    };
                    let is_accepted = world.arbiter.reserve(world.now(), terms.clone()).is_ok();
                    reservations.extend(is_accepted.then_some(terms));
                }
                _ => {}
            }
            let now = Some(world.now());
            world.step();
            let holding = || reservations.iter().filter(|it| it.from <= now && now < it.until);
            let memory =
                holding().map(|it| (it.memory.get() >> 20) as f64).sum::<f64>() + world.memory();
            let running = world.arbiter.jobs().filter(|job| job.state == JobState::Running);
            let cpu =
                running.map(|job| job.allocation.unwrap().cpu).chain(holding().map(|it| it.cpu));
            let cpu: f64 = cpu.map(|cpu| cpu.get()).sum();
            let is_kept = memory <= 4096.0 && cpu <= 4.001 && world.time < 2000.0;
            let (time, story) = (world.time, || world.story());
            assert!(
                is_kept,
                "seed {seed} at {time}: {cpu}, {memory}, {reservations:?}\n{}",
                story()
            );
        }
        assert!(world.jobs.values().all(|job| job.process.is_none()));
        assert!(
            world.arbiter.jobs().all(|job| job.state != JobState::GivenUp),
            "{}",
            world.story()
        );
    }
}

#[test]
fn rubbish_from_one_job_neither_breaks_the_state_nor_starves_another() {
    for seed in 0..20 {
        let (mut world, mut random) = (World::new("cpu: 2 cores"), Rng::with_seed(seed));
        world.add("rubbish", "memory: { max: 1GiB }, deadline: 1min", Phase::COMPUTE);
        world.add("honest", "cpu: { min: 50% }", Phase::COMPUTE);
        world.arbiter.step(world.now(), []);
        let numbers = [f64::NAN, f64::INFINITY, -1.0, 0.0, 1e-300, 1e300, 1e29, 7.0];
        let mut wild = Sample::default();
        for step in 1..400_u64 {
            let sizes = [0, 1, u64::MAX, random.u64(..1 << 30)].map(Bytes::new);
            let times = [0, u64::MAX, step, random.u64(..999)].map(Duration::from_secs);
            wild.elapsed = Duration::from_secs(step);
            wild.done = Some((step * step) as f64);
            match random.u8(..20) {
                0 => wild.elapsed = random.choice(times).unwrap(),
                1 => wild.cpu_time = random.choice(times).unwrap(),
                2 => wild.done = random.choice(numbers),
                3 => wild.total = random.choice(numbers),
                4 => wild.memory = random.choice(sizes).unwrap(),
                5 => wild.heap = random.choice(sizes),
                6 => wild.save_cost = random.choice(times),
                _ => {}
            }
            let mut honest = Sample::default();
            (honest.elapsed, honest.cpu_time) =
                (Duration::from_secs(step), Duration::from_secs(2 * step));
            honest.is_linked = true;
            let seen = [("rubbish", wild.clone()), ("honest", honest)]
                .map(|(name, it)| (name, Observation::Running(it)));
            world.arbiter.step(moment(step as f64), seen);
            let honest = world.standing("honest");
            assert!(
                honest.state == JobState::Running && honest.allocation.unwrap().cpu.get() >= 0.5
            );
        }
        world.change_supervisor();
    }
}

#[test]
fn a_thousand_wait_while_a_hundred_run() {
    let mut world = World::new("cpu: 50 cores, memory: 256GiB");
    let needs =
        ["low", "medium"].map(|it| world.needs(&format!("class: {it}, cpu: {{ max: 1 core }}")));
    for index in 0..1100 {
        let phase = if index % 4 == 1 { Phase::polling(0.15) } else { Phase::COMPUTE };
        let program = Program { total: Some(8000.0 + 20.0 * index as f64), ..phase.into() };
        world.submit(&format!("j{index}"), needs[usize::from(index % 8 < 5)].clone(), program);
    }
    let count =
        |world: &World, state| world.arbiter.jobs().filter(|job| job.state == state).count();
    world.step();
    assert_eq!([JobState::Running, JobState::Queued].map(|it| count(&world, it)), [100, 1000]);
    world.run(40.0);
    assert!(count(&world, JobState::Finished) > 50 && count(&world, JobState::Running) >= 100);
    let handed_out: f64 = world.jobs.keys().map(|name| world.cpu(name)).sum();
    assert!(handed_out > 49.9, "{handed_out}");
    let mean_cpu = |is_poller| {
        let own = world.arbiter.jobs().enumerate().filter(|(at, _)| (at % 4 == 1) == is_poller);
        let cpu: Vec<f64> = own.filter_map(|(_, job)| Some(job.allocation?.cpu.get())).collect();
        cpu.iter().sum::<f64>() / cpu.len() as f64
    };
    assert!(mean_cpu(true) < mean_cpu(false), "{} {}", mean_cpu(true), mean_cpu(false));
}

#[test]
fn the_state_stays_bounded_over_a_month() {
    let mut world = World::new("cpu: 8 cores, memory: 16GiB, window: 30min");
    world.tick = 900.0;
    let phases = vec![Phase::caching(3000.0, 3.0), Phase::polling(0.5)];
    world.add("always", "class: high", Program { phases, period: 1e5, ..Phase::COMPUTE.into() });
    let (needs, mut sizes) = (world.needs("cpu: 50%"), Vec::new());
    for day in 0..30 {
        for index in 0..96 {
            let short = Program { total: Some(1e3), ..Phase::COMPUTE.into() };
            world.submit(&format!("d{day:02}-{index:02}"), needs.clone(), short);
            world.step();
            world.jobs.retain(|_, job| job.process.is_some() || job.done == 0.0);
        }
        sizes.push(serde_json::to_vec(&world.arbiter).unwrap().len());
    }
    assert!(world.arbiter.jobs().count() <= 1003 && sizes[29] < sizes[14] * 102 / 100, "{sizes:?}");
    assert_eq!(world.standing("always").attempts, 1);
}
