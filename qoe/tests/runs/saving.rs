//! A save does not harm its job: locks and threads in a state's serde code, and a tight memory limit.

use std::collections::HashMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::{env, thread};

use nix::sys::signal::Signal::SIGTERM;
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use rt_core::Bytes;
use rt_host::cgroup::{Cgroups, Control};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

use crate::rig::{Lab, cases, skip};

fn holder() -> ExitCode {
    qoe::run(|rt| {
        let (state, mut saver) = rt.resume("tally", || (0_u8, Mutex::new(0_u64)))?;
        let _guard = state.1.lock().unwrap();
        saver.safepoint(&state)?;
        Ok(saver.checkpoint(&state).map(drop)?)
    })
}

/// Waits for the lock in its state as the manual says, while checkpoints are taken.
fn waiter() -> ExitCode {
    qoe::run(|rt| {
        let (state, mut saver) = rt.resume("tally", || Mutex::new(0_u64))?;
        for _ in 0..200 {
            let mut guard = saver.blocking(&state, || {
                let guard = state.lock().unwrap();
                rt.request_checkpoint();
                thread::sleep(std::time::Duration::from_millis(1));
                guard
            })?;
            *guard += 1;
            drop(guard);
            saver.safepoint(&state)?;
        }
        Ok(saver.checkpoint(&state).map(drop)?)
    })
}

/// Its `Serialize` starts a thread, or with the value 2 never returns.
#[derive(Deserialize)]
#[serde(transparent)]
struct Odd(u64);

impl Serialize for Odd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0 == 2 {
            println!("hung");
            loop {
                thread::park();
            }
        }
        let value = thread::scope(|scope| scope.spawn(|| self.0).join().unwrap());
        serializer.serialize_u64(value)
    }
}

fn odd() -> ExitCode {
    qoe::run(|rt| {
        let (mut state, mut saver) = rt.resume("main", || Odd(0))?;
        println!("from {}", state.0);
        saver.safepoint(&state)?;
        state.0 = env::args().nth(1).unwrap().parse()?;
        saver.checkpoint(&state)?;
        Ok(())
    })
}

const SIZE: usize = 160 << 20;
const SHAPES: [&str; 9] =
    ["numbers", "structs", "table", "rows", "buckets", "sparse", "map", "strings", "array"];

/// Saves a state of about `SIZE`, or restores it and checks it against `item`.
fn keep<T, I>(
    count: usize,
    item: impl Fn(usize) -> I,
    has: impl Fn(&T, usize, I) -> bool,
) -> ExitCode
where
    T: FromIterator<I> + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    qoe::run(|rt| {
        let mut is_fresh = false;
        let (state, mut saver) = rt.resume("main", || {
            is_fresh = true;
            (0..count).map(&item).collect::<T>()
        })?;
        if is_fresh {
            saver.checkpoint(&state)?;
        } else {
            assert!((0..count).step_by(7).all(|index| has(&state, index, item(index))));
            println!("restored");
        }
        Ok(())
    })
}

fn keep_list<I>(size: usize, item: impl Fn(usize) -> I) -> ExitCode
where
    I: PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    keep(SIZE / size, item, |list: &Vec<I>, index, item| list[index] == item)
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Particle {
    x: f64,
    v: f64,
    id: usize,
}

fn shaped() -> ExitCode {
    let seed: usize = env::args().nth(2).unwrap().parse().unwrap();
    let row = 500 + seed * 7919 % 4000;
    match env::args().nth(1).unwrap().as_str() {
        "numbers" => keep_list(8, |index| (index + seed) as f64),
        "rows" => keep_list(8 * row, |index| vec![index as f64; row]),
        "structs" => keep_list(24, |index| Particle { x: index as f64, v: 0.5, id: index + seed }),
        // Its table has 136 MiB, and would have half as much again while it grew.
        "table" => keep(
            4 << 20,
            |index| (index, index + seed),
            |map: &HashMap<_, _>, index, (_, value)| map[&index] == value,
        ),
        "buckets" => keep_list(96, |index| {
            (if index % row == 0 { vec![index] } else { vec![] }, None::<[u64; 8]>)
        }),
        "sparse" => keep_list(264, |index| (index % 100 == seed).then_some([index as f64; 32])),
        "map" => keep(
            SIZE / (4 * row),
            |index| (index, vec![index as f32; row]),
            |map: &HashMap<_, _>, index, (_, row)| map[&index] == row,
        ),
        "strings" => keep_list(row, |index| format!("{index:08}").repeat(row / 8)),
        _ => keep_list(4 << 20, |index| {
            let mut array = qoe::Array::<u8>::zeroed(4 << 20);
            array.fill(index as u8);
            array
        }),
    }
}

fn a_guard_that_is_held_at_a_safe_point_fails_by_name() {
    Lab::new().subject(holder).finish().exited(1).said("tally").said("lock");
}

fn a_lock_in_a_state_can_be_awaited() {
    for mode in ["copy", "fork", "serial"] {
        let lab = Lab::with_policy(&format!("checkpoint: {{ mode: {mode} }}"));
        lab.subject(waiter).finish().exited(0);
        assert!(lab.events("checkpoint").len() > 1, "{mode}");
    }
}

fn a_forked_child_starts_no_thread() {
    let lab = Lab::with_policy("checkpoint: { mode: fork }");
    lab.subject(odd).args("1").finish().exited(0).said("thread");
    assert_eq!(lab.events("checkpoint")[0]["mode"], "serial");
    let again = lab.subject(odd).args("1").env("QOE_RESUME", "force").finish().exited(0);
    assert_eq!(again.stdout, "from 1\n");
}

fn a_serialize_that_hangs_does_not_keep_a_stop_from_ending_the_job() {
    let lab = Lab::with_policy("checkpoint: { mode: serial, stuck_after: 1s }");
    let mut run = lab.subject(odd).args("2").start();
    assert_eq!([run.line(), run.line()], ["from 0", "hung"]);
    run.end_with(SIGTERM).exited(1).said("has hung");
}

fn states_of_many_shapes_are_saved_and_restored_in_1_3_times_their_size() {
    if statfs(&Lab::new().path("")).unwrap().filesystem_type() == TMPFS_MAGIC {
        return skip("checkpoints in TMPDIR would count as memory");
    }
    let cgroups = Cgroups::open(&[Control::Memory]);
    let modes = ["auto", "copy", "fork", "serial"];
    let cases = SHAPES.iter().flat_map(|shape| modes.map(|mode| (shape, mode)));
    for (seed, (shape, mode)) in cases.enumerate() {
        let limit = Some(Bytes::from(SIZE).scale(1.3));
        let cgroup =
            match cgroups.create("test").and_then(|it| it.set_memory_limit(limit).map(|()| it)) {
                Ok(cgroup) => cgroup,
                Err(why) => return skip(&why.to_string()),
            };
        let lab = Lab::with_policy(&format!("checkpoint: {{ mode: {mode} }}"));
        for output in ["", "restored\n"] {
            let mut launch =
                lab.subject(shaped).args(&format!("{shape} {seed}")).env("QOE_RESUME", "force");
            cgroup.enclose(&mut launch.command).unwrap();
            assert_eq!(launch.finish().exited(0).stdout, output, "{shape} in {mode}");
        }
    }
}

cases! {
    subjects: [holder, waiter, odd, shaped],
    tests: [
        a_guard_that_is_held_at_a_safe_point_fails_by_name,
        a_lock_in_a_state_can_be_awaited,
        a_forked_child_starts_no_thread,
        a_serialize_that_hangs_does_not_keep_a_stop_from_ending_the_job,
        states_of_many_shapes_are_saved_and_restored_in_1_3_times_their_size,
    ],
}
