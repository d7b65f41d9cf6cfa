//! Jobs that state nothing, and the keys of the daily work: `after`, `array`, `gpus` and `time_limit`.

use std::time::Duration;

use rt_core::Bytes;
use rt_policy::share::JobState::{
    Cancelled, Finished, GivenUp, Queued, Running, Stopping, Suspended,
};
use rt_policy::share::{Action, JobState, JobsFile, Observation, Pressure, TimeZone};

use crate::world::{Phase, Program, World, jobs_file, moment};

/// Adds the job or the tasks that `keys` give, with no defaults of the world's.
fn add(world: &mut World, name: &str, keys: &str, program: &Program) {
    let mut spec = jobs_file(&format!("jobs: [{{ name: {name}, {keys} }}]")).jobs.remove(0);
    spec.needs.after = Vec::from_iter(name.split_once("-after-").map(|it| it.1.to_owned()));
    for name in spec.names() {
        world.submit(&name, spec.needs_at(world.now(), &TimeZone::UTC), program.clone());
    }
}

fn plain(mib: f64, core_seconds: f64) -> Program {
    Program { rigid: mib, total: Some(1000.0 * core_seconds), ..Phase::using(1.0).into() }
        .unlinked()
}

fn count(world: &World, state: JobState) -> usize {
    world.arbiter.states().filter(|job| job.1 == state).count()
}

fn starts(world: &World, name: &str) -> Vec<f64> {
    world.times(name, |action| matches!(action, Action::Start { .. }))
}

#[test]
fn a_job_that_states_nothing_counts_as_one_core_until_it_is_seen_to_use_less() {
    let mut world = World::new("cpu: 2 cores");
    add(&mut world, "busy", "command: a, array: 1-30", &plain(20.0, 10.0));
    while !world.arbiter.is_done() {
        world.step();
        assert!(count(&world, Running) <= 2, "{}", world.story());
    }
    assert!(world.time < 1.05 * 150.0, "{}\n{}", world.time, world.story());

    add(&mut world, "idle", "command: b, array: 1-8", &Phase::using(0.02).into());
    world.run(30.0);
    assert_eq!(count(&world, Running), 8, "{}", world.story());
}

#[test]
fn a_silent_job_holds_no_other_up_for_long() {
    let mut world = World::new("cpu: 2 cores");
    add(&mut world, "mute", "command: a", &plain(20.0, 10.0));
    add(&mut world, "next", "command: b", &plain(20.0, 10.0));
    for second in 0..=6 {
        assert_eq!(world.states(["next"]), [Queued]);
        world.arbiter.step(moment(second.into()), [("mute", Observation::Silent)]);
    }
    assert_eq!(world.states(["next"]), [Running]);
}

#[test]
fn a_cache_that_fills_holds_no_other_job_up() {
    let mut world = World::new("cpu: 2 cores, memory: 1GiB");
    add(&mut world, "first", "command: a", &Phase::caching(2000.0, 3.0).into());
    add(&mut world, "next", "command: b", &plain(20.0, 10.0));
    world.step();
    world.step();
    assert_eq!(world.states(["next"]), [Running], "{}", world.story());
}

#[test]
fn threads_are_for_the_share_that_a_job_will_keep() {
    let mut world = World::new("cpu: 8 cores");
    add(&mut world, "sweep", "command: a, array: 1-4", &plain(20.0, 10.0));
    world.step();
    assert_eq!(
        (world.cpu("sweep:1"), world.arbiter.lasting_cpu("sweep:1").unwrap().get()),
        (8.0, 2.0)
    );
}

#[test]
fn jobs_of_unknown_size_start_one_after_another_and_need_what_their_program_has() {
    let mut world = World::new("cpu: 8 cores, memory: 1GiB");
    for name in ["a", "b", "c"] {
        add(&mut world, name, &format!("command: [big, {name}]"), &plain(600.0, 5.0));
    }
    add(&mut world, "small", "command: small, array: 1-3", &plain(50.0, 5.0));
    while !world.arbiter.is_done() {
        world.step();
        assert!(world.memory() <= 1024.0, "{}", world.story());
    }
    let [first, second, third] = [1, 2, 3].map(|it| starts(&world, &format!("small:{it}"))[0]);
    assert!(first >= 1.0 && second >= first + 1.0 && third == second, "{}", world.story());
    assert_eq!(count(&world, Finished), 6);
}

/// Runs as keepers would that hold each job at its room, while it wants so many MiB.
fn run_guarded(world: &mut World, wants: &[(&str, f64)], seconds: f64) {
    for _ in 0..(seconds / world.tick) as usize {
        for &(name, wanted) in wants {
            let room = world.arbiter.memory_rooms().find(|it| it.0 == name).map(|it| it.1);
            let room = room.map_or(f64::INFINITY, |room| (room.get() / Bytes::mib(1).get()) as f64);
            if world.standing(name).state == Running {
                world.program(name).rigid = wanted.min(room);
                if wanted > room {
                    world.arbiter.note_pressure(name, Pressure::Held);
                }
            }
        }
        world.step();
        assert!(world.memory() <= 1.03 * 1000.0, "{}", world.story());
    }
}

#[test]
fn the_newest_job_waits_for_memory_and_ends_only_for_an_older_one() {
    for (keys, fate) in [("command: b", GivenUp), ("command: b, tries: 2", Suspended)] {
        let mut world = World::new("cpu: 2 cores, memory: 1000MiB");
        add(&mut world, "old", "command: a", &plain(10.0, 1e4));
        add(&mut world, "new", keys, &plain(10.0, 1e4));
        run_guarded(&mut world, &[("old", 600.0), ("new", 10.0)], 10.0);
        run_guarded(&mut world, &[("old", 600.0), ("new", 600.0)], 60.0);
        assert!(
            world.standing("new").is_held && !world.standing("old").is_held,
            "{}",
            world.story()
        );
        assert_eq!(world.states(["old", "new"]), [Running, Running]);

        run_guarded(&mut world, &[("old", 900.0), ("new", 600.0)], 30.0);
        assert_eq!(world.states(["old", "new"]), [Running, fate], "{}", world.story());
        assert_eq!(world.program("old").rigid, 900.0);
    }
}

#[test]
fn of_two_jobs_that_grow_at_once_the_older_gets_the_memory_and_none_is_lost() {
    let mut world = World::new("cpu: 2 cores, memory: 1000MiB");
    add(&mut world, "twin", "command: a, array: 1-2", &plain(10.0, 30.0));
    world.run(5.0);
    run_guarded(&mut world, &[("twin:1", 600.0), ("twin:2", 600.0)], 60.0);
    assert_eq!(count(&world, Finished), 2, "{}", world.story());
}

#[test]
fn many_small_jobs_that_outgrow_the_budget_together_all_finish() {
    let mut world = World::new("cpu: 80 cores, memory: 1000MiB");
    add(
        &mut world,
        "a",
        "command: a, array: 1-80, memory: { min: 2MiB }, tries: 2",
        &plain(1.0, 10.0),
    );
    world.run(3.0);
    let names = Vec::from_iter((1..=80).map(|index| format!("a:{index}")));
    run_guarded(&mut world, &Vec::from_iter(names.iter().map(|name| (&**name, 15.0))), 60.0);
    assert_eq!(count(&world, Finished), 80, "{}", world.story());
}

#[test]
fn a_job_over_the_whole_budget_ends_only_if_that_was_stated() {
    let mut world = World::new("memory: 1000MiB");
    add(&mut world, "huge", "command: a", &plain(10.0, 1e4));
    run_guarded(&mut world, &[("huge", 2000.0)], 20.0);
    assert!(world.standing("huge").reason.contains("raise `budget.memory`"), "{}", world.story());
    assert_eq!(world.states(["huge"]), [GivenUp]);

    let mut world = World::new("cpu: 2 cores");
    add(&mut world, "huge", "command: a", &plain(1e5, 1e4));
    world.run(100.0);
    assert_eq!((world.states(["huge"]), world.arbiter.memory_rooms().count()), ([Running], 0));
}

#[test]
fn a_job_waits_for_its_forerunners_and_comes_back_with_their_next_try() {
    let mut world = World::new("cpu: 4 cores");
    let short = plain(20.0, 3.0);
    add(&mut world, "a", "command: a, array: 1-3%1", &short);
    add(&mut world, "b-after-a", "command: b", &short);
    add(&mut world, "c-after-b-after-a", "command: c", &short);
    world.run(5.0);
    assert_eq!(
        world.states(["a:1", "a:2", "a:3", "b-after-a"]),
        [Finished, Running, Queued, Queued]
    );
    world.arbiter.cancel("a:2").unwrap();
    world.run(10.0);
    assert_eq!(world.states(["a:2", "a:3", "b-after-a"]), [Cancelled, Finished, GivenUp]);
    assert_eq!(world.standing("b-after-a").reason, "not started, since `a:2` was stopped");

    let revived = world.arbiter.retry(world.now(), "a").unwrap();
    assert_eq!(revived, ["a:2", "b-after-a", "c-after-b-after-a"]);
    world.run(20.0);
    assert_eq!(count(&world, Finished), 5, "{}", world.story());
    assert!(starts(&world, "b-after-a")[0] > starts(&world, "a:2")[1]);
    assert_eq!(world.arbiter.retry(world.now(), "a").unwrap_err().cause(), "`a` has finished");
}

#[test]
fn a_failure_is_remembered_however_many_jobs_finish() {
    let mut world = World::new("cpu: 400 cores");
    add(&mut world, "lost", "command: a", &plain(1.0, 1.0));
    world.arbiter.cancel("lost").unwrap();
    add(
        &mut world,
        "many",
        "command: a, array: 1-1200, cpu: 1 core, memory: 2MiB",
        &plain(1.0, 0.1),
    );
    world.run(5.0);
    assert_eq!((count(&world, Finished), world.states(["lost"])), (1000, [Cancelled]));
}

#[test]
fn a_device_has_one_job_and_a_suspended_job_frees_its_own() {
    let mut world = World::new("cpu: 8 cores, gpus: [3, 5]");
    world.add("low", "class: low, gpus: 1", Phase::COMPUTE);
    world.add("plain", "gpus: 1", Program::from(Phase::COMPUTE).unlinked());
    world.add("waits", "class: low, gpus: 1", Phase::COMPUTE);
    world.run(5.0);
    assert_eq!([world.standing("plain").gpus, world.standing("low").gpus], [["3"], ["5"]]);
    assert_eq!(world.standing("waits").reason, "queued: too few GPUs are free");
    world.add("urgent", "class: high, gpus: 1", Phase::COMPUTE);
    world.step();
    assert_eq!(world.states(["low", "urgent"]), [Stopping, Queued]);
    world.change_supervisor();
    world.run(5.0);
    assert_eq!(world.states(["low", "urgent"]), [Suspended, Running], "{}", world.story());
    assert_eq!(world.standing("urgent").gpus, ["5"]);
    assert!(world.arbiter.submit(world.now(), "x", world.needs("gpus: 3"), None).is_err());
}

#[test]
fn a_time_limit_counts_only_the_time_that_a_job_runs() {
    let mut world = World::new("cpu: 1 core");
    world.add("limited", "class: low, cpu: 1 core, time_limit: 20s", Phase::COMPUTE);
    world.run(10.0);
    world.add("urgent", "class: high, cpu: 1 core", plain(20.0, 30.0));
    world.run(35.0);
    assert_eq!(world.states(["limited"]), [Running], "{}", world.story());
    world.run(10.0);
    assert_eq!(world.standing("limited").reason, "given up: it has reached its time limit of 20s");
}

#[test]
fn the_new_keys_are_printed_as_they_are_read_and_faults_have_their_line() {
    let file = jobs_file(
        "budget: { gpus: [0, GPU-8f6a] }\njobs:\n\
         - { name: b, command: b, after: a, gpus: 2, time_limit: 2h, on_end: [mail, me] }\n\
         - { name: a, command: a, array: [1-3, 7], memory: { max: 1GiB } }",
    );
    assert_eq!(jobs_file(&file.to_string()), file);
    assert_eq!(
        Vec::from_iter(file.in_order().flat_map(|it| it.names())),
        ["a:1", "a:2", "a:3", "a:7", "b"]
    );
    assert_eq!(file.jobs[0].needs.time_limit, Some(Duration::from_hours(2)));
    assert!(file.jobs[1].needs.is_memory_unstated);

    for (second, cause) in [
        ("after: [c]", "jobs wait in a cycle: `b` after `c` after `b`"),
        ("after: b", "jobs wait in a cycle: `b` after `b`"),
        ("after: [a, typo]", "`after` names `typo`, and there is no such job"),
        ("array: 30", "the array `30` could be one task or 30"),
        ("array: 5-1", "`5-1` is no part of an array"),
        ("array: 1-20000", "the array has over 10000 tasks"),
        ("gpus: 2", "`2` is more than the budget's `gpus`, which lists 1"),
    ] {
        let text = format!(
            "budget: {{ gpus: [0] }}\njobs:\n- {{ name: a, command: a }}\n- {{ name: b, command: b, {second} }}\n\
             - {{ name: c, command: c, after: b }}"
        );
        let error = JobsFile::read("jobs.yaml", text.as_bytes(), &()).unwrap_err();
        assert_eq!((error.cause(), error.line()), (cause, Some(4)));
    }
}
