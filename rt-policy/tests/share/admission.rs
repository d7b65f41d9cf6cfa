//! What happens when a job does not fit.

use rt_policy::share::JobState::{
    Cancelled, Finished, Frozen, Queued, Running, Stopping, Suspended,
};
use rt_policy::share::{Action, Notice, Profile};

use crate::world::{Phase, Program, World};

fn holding(rigid: f64) -> Program {
    Program { rigid, ..Phase::COMPUTE.into() }
}

fn lasting(core_seconds: f64) -> Program {
    Program { total: Some(1000.0 * core_seconds), ..Phase::COMPUTE.into() }
}

#[test]
fn others_are_shrunk_by_steps_then_suspended_and_else_it_queues() {
    let mut world = World::new("cpu: 4 cores, max_degradation: 25%");
    world.add("low", "class: low, cpu: { max: 2 cores }", Phase::COMPUTE);
    world.add("high", "class: high, cpu: { max: 2 cores }", Phase::COMPUTE);
    world.run(5.0);
    world.add("small", "cpu: 40%", Phase::COMPUTE);
    world.step();
    assert_eq!(["low", "high", "small"].map(|name| world.cpu(name)), [1.6, 2.0, 0.4]);
    assert_eq!(
        world.standing("low").reason,
        "CPU down to 1.6 cores: shrunk by a step, to 20% under what it asks for, to let `small` in"
    );

    // With 6.4 cores asked for, the degradation would be 37.5%.
    world.add("large", "cpu: { max: 2 cores }", lasting(20.0));
    world.add("last", "class: low, cpu: { max: 2 cores }", Phase::COMPUTE);
    world.step();
    assert_eq!(world.states(["low", "large", "last"]), [Stopping, Running, Queued]);
    assert!(world.standing("last").reason.contains("over 25% less CPU"));
    world.run(5.0);
    assert_eq!(world.states(["low"]), [Suspended]);
    assert!(world.arbiter.degradation().get() <= 0.25);
    world.run(20.0);
    assert_eq!(world.states(["low", "large", "last"]), [Running, Finished, Queued]);
}

#[test]
fn a_job_starts_only_when_the_cheapest_has_freed_the_memory() {
    let mut world = World::new("memory: 4GiB");
    world.add(
        "dear",
        "class: low, memory: 1GiB",
        Program { saves_in: Some(30.0), ..holding(900.0) },
    );
    world.add("cheap", "class: low, memory: 1GiB", holding(900.0));
    world.add("medium", "memory: 1GiB", holding(900.0));
    world.run(5.0);
    world.add("urgent", "class: high, memory: 2GiB", holding(2000.0));
    world.add("tiny", "class: low, memory: 512MiB", holding(500.0));
    for _ in 0..50 {
        world.step();
        assert!(world.memory() <= 4096.0);
    }
    let states = world.states(["dear", "cheap", "medium", "urgent", "tiny"]);
    assert_eq!(states, [Running, Suspended, Running, Running, Queued], "{}", world.story());
}

#[test]
fn an_unlinked_job_is_frozen_for_cpu_but_never_for_memory() {
    let mut world = World::new("cpu: 2 cores, memory: 4GiB");
    world.add("plain", "class: low, cpu: 2 cores, memory: 3GiB", holding(3000.0).unlinked());
    world.run(5.0);
    world.add("large", "class: high, memory: 2GiB", holding(2000.0));
    world.run(5.0);
    assert_eq!(world.states(["plain", "large"]), [Running, Queued]);
    world.add("quick", "class: high, cpu: 1 core", lasting(10.0));
    world.run(5.0);
    assert_eq!(world.states(["plain", "quick"]), [Frozen, Running]);
    world.run(10.0);
    assert_eq!((world.states(["plain", "quick"]), world.cpu("plain")), ([Running, Finished], 2.0));
    assert!(!world.jobs["plain"].process.as_ref().unwrap().is_frozen);
    assert!(world.times("plain", |action| *action == Action::Stop).is_empty());
}

#[test]
fn heaps_give_way_first_and_a_job_that_grows_suspends_the_cheapest() {
    let mut world = World::new("memory: 1000MiB");
    world.add("cache", "class: low", Phase::caching(5000.0, 4.0));
    world.run(20.0);
    assert!(world.memory() > 950.0, "{}", world.story());
    world.add("grower", "memory: { min: 500MiB }", holding(480.0));
    for _ in 0..25 {
        world.step();
        assert!(world.memory() <= 1000.0, "{}", world.story());
    }
    assert_eq!(world.states(["cache", "grower"]), [Running, Running]);
    world.program("grower").rigid = 970.0;
    world.run(30.0);
    assert_eq!(world.states(["cache", "grower"]), [Suspended, Running], "{}", world.story());

    world.program("grower").rigid = 1200.0;
    world.run(30.0);
    assert_eq!((world.states(["grower"]), world.notes(Notice::OverBudget).len()), ([Running], 1));
}

#[test]
fn small_jobs_pass_a_large_one_only_for_an_hour() {
    let mut world = World::new("cpu: 2 cores, window: 1min");
    world.tick = 30.0;
    world.add("first", "class: high, cpu: 1 core", lasting(300.0));
    world.add("large", "class: low, cpu: 2 cores", lasting(1200.0));
    for index in 0..40 {
        world.add(&format!("small{index}"), "class: high, cpu: 1 core", lasting(550.0));
        world.run(300.0);
    }
    let starts = world.times("large", |action| matches!(action, Action::Start { .. }));
    assert!(matches!(starts[..], [3600.0..=9000.0]), "{}", world.story());
    assert_eq!(world.states(["large"]), [Finished]);
}

#[test]
fn a_job_that_ignores_a_stop_is_frozen_and_killed_only_if_cancelled() {
    let mut world = World::new("cpu: 2 cores, memory: 8GiB");
    world.add("deaf", "class: low, cpu: 2 cores", Program { saves_in: Some(1e9), ..holding(20.0) });
    world.run(5.0);
    world.add("urgent", "class: high, cpu: 2 cores", Phase::COMPUTE);
    world.run(70.0);
    assert_eq!(world.states(["deaf", "urgent"]), [Frozen, Running], "{}", world.story());
    assert_eq!(world.cpu("urgent"), 2.0);
    assert!(world.times("deaf", |action| *action == Action::Kill).is_empty());
    world.arbiter.cancel("deaf").unwrap();
    world.run(70.0);
    assert_eq!(world.times("deaf", |action| *action == Action::Kill).len(), 1);
    assert_eq!(world.states(["deaf"]), [Cancelled]);
}

#[test]
fn what_could_never_run_is_refused() {
    let mut world = World::new("cpu: 2 cores, memory: 1GiB");
    world.add("a", "", Phase::COMPUTE);
    for (name, keys, cause) in [
        ("a", "", "there is a job `a` already"),
        ("b", "cpu: 3 cores", "`b` needs at least 3 cores, and the budget is 2 cores"),
        ("b", "memory: 2GiB", "`b` needs at least 2 GiB, and the budget is 1 GiB"),
    ] {
        let refusal = world.arbiter.submit(world.now(), name, world.needs(keys), None).unwrap_err();
        assert_eq!(refusal.cause(), cause);
    }
    assert!(world.arbiter.cancel("b").is_err());
    let half = world.needs("cpu: 50%");
    world.arbiter.amend("a", |needs| *needs = half).unwrap();
    world.step();
    assert_eq!(world.cpu("a"), 0.5);
}

/// Adds a job with what an earlier run of it has shown, as that was stored.
fn add_again(world: &mut World, earlier: &World, name: &str, keys: &str) {
    let stored = serde_json::to_string(&earlier.arbiter.profile(name).unwrap()).unwrap();
    let profile: Profile = serde_json::from_str(&stored).unwrap();
    let arbiter = world.arbiter.clone();
    world.add(name, keys, earlier.jobs[name].program.clone());
    world.arbiter = arbiter;
    world.arbiter.submit(world.now(), name, world.needs(keys), Some(profile)).unwrap();
}

#[test]
fn a_job_whose_memory_has_swung_keeps_its_headroom_while_it_uses_little() {
    let mut earlier = World::new("memory: 4GiB");
    earlier.add("swings", "", holding(0.0));
    for mib in [1500.0, 2500.0, 1500.0, 2500.0, 500.0] {
        earlier.program("swings").rigid = mib;
        earlier.run(20.0);
    }
    // The mean of 1,700 MiB and twice 748 are more than the peak and a tenth, which is 2,750.
    let newcomer = |is_known: bool, keys: &str| {
        let mut world = World::new("memory: 4GiB");
        match is_known {
            true => add_again(&mut world, &earlier, "swings", ""),
            false => world.add("swings", "", holding(500.0)),
        }
        world.run(30.0);
        world.add("new", keys, holding(100.0));
        world.run(3.0);
        world.standing("new")
    };
    assert_eq!(newcomer(false, "memory: 2GiB").state, Running);
    assert_eq!(newcomer(true, "memory: 1300MiB").state, Running);
    let held = newcomer(true, "memory: 1400MiB");
    assert_eq!(held.state, Queued);
    assert!(
        held.reason.ends_with("4 GiB, with headroom for how their use varied before"),
        "{held:?}"
    );
}

#[test]
fn a_job_that_was_seen_before_asks_for_its_mean_cpu_and_two_deviations() {
    const KEYS: &str = "cpu: { max: 4 cores }";
    let state = |phases: Vec<Phase>| {
        let mut earlier = World::new("cpu: 4 cores");
        earlier.add("again", KEYS, Program { phases, period: 40.0, ..holding(20.0) });
        earlier.run(160.0);
        let mut world = World::new("cpu: 4 cores, max_degradation: 0%");
        world.add("busy", "cpu: { max: 2 cores }", Phase::COMPUTE);
        world.run(3.0);
        add_again(&mut world, &earlier, "again", KEYS);
        world.step();
        world.standing("again").state
    };
    assert_eq!(state(vec![Phase::using(1.2)]), Running);
    assert_eq!(state(vec![Phase::using(1.7), Phase::using(0.7)]), Queued, "the same mean");
    assert_eq!(state(vec![Phase::COMPUTE]), Queued);
}
