//! Crashes, stalls, and new supervisors.

use std::time::Duration;

use rt_policy::share::JobState::{Finished, Frozen, GivenUp, Queued, Running};
use rt_policy::share::{Action, Arbiter, Ending, Notice, Observation, Profile};

use crate::world::{Phase, Program, World};

fn pauses(world: &World, name: &str) -> Vec<f64> {
    let crashes = world.times(name, |action| *action == Action::Note(Notice::Retrying));
    let starts = world.times(name, |action| matches!(action, Action::Start { .. }));
    crashes.iter().zip(&starts[1..]).map(|(crash, start)| (start - crash).floor()).collect()
}

#[test]
fn a_job_is_given_up_only_if_it_gets_no_further() {
    let mut world = World::new("cpu: 2 cores, window: 5s");
    let crashing =
        |crashes_at| Program { crashes_at, total: Some(1e5), ..Phase::using(1.0).into() };
    world.add("stuck", "", crashing(|_| 30_000.0));
    world.add("limping", "", crashing(|from| from + 15_000.0));
    world.run(300.0);
    assert_eq!(world.states(["stuck", "limping"]), [GivenUp, Finished], "{}", world.story());
    assert_eq!(pauses(&world, "stuck"), [1.0, 2.0, 4.0]);
    assert_eq!(pauses(&world, "limping"), [1.0, 2.0, 4.0, 8.0, 16.0, 32.0]);
    let reason = "given up: it failed (exit 1), and 3 tries in a row made no progress";
    assert_eq!(world.standing("stuck").reason, reason);
    assert!(world.arbiter.is_done());

    world.add("stuck", "", Phase::COMPUTE);
    world.step();
    let unusable = Observation::Ended(Ending::Unusable("no such program".to_owned()));
    world.arbiter.step(world.now(), [("stuck", unusable)]);
    assert_eq!(world.standing("stuck").reason, "given up: no such program");
}

#[test]
fn a_stall_is_flagged_once_and_so_is_its_end() {
    let mut world = World::new("cpu: 2 cores");
    world.add("a", "policy: { progress: { stall_after: 30s } }", Phase::COMPUTE);
    world.add(
        "mute",
        "policy: { progress: { stall_after: 30s } }",
        Program { step: 0.0, ..Phase::COMPUTE.into() },
    );
    world.run(10.0);
    world.program("a").phases = vec![Phase::polling(0.0)];
    world.run(29.0);
    assert!(!world.standing("a").is_stalled);
    world.run(60.0);
    assert_eq!(world.notes(Notice::Stalled), ["stalled: no progress for 30s"]);
    assert!(world.standing("a").is_stalled);
    world.program("a").phases = vec![Phase::COMPUTE];
    world.run(1.0);
    assert_eq!((world.notes(Notice::Recovered).len(), world.standing("a").is_stalled), (1, false));
}

#[test]
fn a_new_supervisor_is_told_what_the_last_may_not_have_done() {
    let mut world = World::new("cpu: 2 cores");
    world.add("plain", "class: low, cpu: 2 cores", Program::from(Phase::COMPUTE).unlinked());
    world.run(5.0);
    world.add("urgent", "class: high, cpu: 2 cores", Phase::COMPUTE);
    assert_eq!(world.decide().len(), 2, "a freeze and a start, which are not carried out");
    world.change_supervisor();
    world.run(5.0);
    assert_eq!(world.states(["plain", "urgent"]), [Frozen, Running], "{}", world.story());
    assert!(world.jobs["plain"].process.as_ref().unwrap().is_frozen);
}

#[test]
fn a_clock_that_is_set_back_holds_nothing_up() {
    let mut world = World::new("cpu: 2 cores");
    world.time = 86_400.0;
    world.add("poller", "", Phase::polling(0.2));
    world.add("solver", "", Phase::COMPUTE);
    world.run(2.0);
    world.time = 0.0;
    world.run(60.0);
    assert!(world.cpu("poller") < 0.45, "{}", world.story());
}

#[test]
fn version_1_is_read_and_a_later_one_refused() {
    let stored = include_str!("../samples/arbiter-v1.json");
    let mut arbiter: Arbiter = serde_json::from_str(stored).unwrap();
    let states: Vec<_> = arbiter.jobs().map(|job| job.state).collect();
    assert_eq!((&states[..], arbiter.reservations().count()), (&[Running, Running, Queued][..], 1));
    assert!(arbiter.job("poller").unwrap().cpu_gain.is_some());
    assert_eq!(arbiter.tick(), Duration::from_millis(200));
    arbiter.adopt();
    let orders = arbiter.step(crate::world::moment(99.0), [("poller", Observation::Silent)]);
    assert!(orders.iter().any(|order| matches!(order.action, Action::Thaw(_))));

    let profile = include_str!("../samples/profile-v1.json");
    assert_ne!(serde_json::from_str::<Profile>(profile).unwrap(), Profile::default());
    let later = |text: &str| text.replacen(r#""version":1"#, r#""version":2"#, 1);
    let error = serde_json::from_str::<Arbiter>(&later(stored)).unwrap_err();
    assert!(error.to_string().contains("format version 2"));
    serde_json::from_str::<Profile>(&later(profile)).unwrap_err();
}
