//! Forked children that hang, die or panic, and forks beside threads that hold locks.

use std::hint::black_box;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, raise};
use rayon::prelude::*;
use rt_checkpoint::{Array, Mode};
use serde::{Deserialize, Serialize, Serializer};
use tempfile::tempdir;

use crate::support::{Run, config, saved};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Fault {
    Hang,
    Die,
    Panic,
}

/// Misbehaves when it is serialised in any process but the one that made it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Faulty(#[serde(serialize_with = "misbehave")] (u32, Fault));

fn misbehave<S: Serializer>(faulty: &(u32, Fault), serializer: S) -> Result<S::Ok, S::Error> {
    match faulty.1 {
        _ if faulty.0 == std::process::id() => {}
        Fault::Hang => thread::sleep(Duration::MAX),
        Fault::Die => raise(Signal::SIGKILL).unwrap(),
        Fault::Panic => std::panic::resume_unwind(Box::new(())),
    }
    faulty.serialize(serializer)
}

#[test]
fn a_child_that_fails_is_reported_and_the_save_redone_serially() {
    for (fault, report) in
        [(Fault::Hang, "no progress"), (Fault::Die, "SIGKILL"), (Fault::Panic, "panicked")]
    {
        let (dir, mut config) = (tempdir().unwrap(), config(Mode::Fork));
        // Unwinding takes the loader's lock, which another test's thread may hold at the fork.
        config.stuck_after = Duration::from_millis(if fault == Fault::Hang { 100 } else { 20_000 });
        let run = Run::with(&dir, config);
        let (state, mut saver) =
            run.resume("main", || Faulty((std::process::id(), fault))).unwrap();
        saver.checkpoint(&state).unwrap();
        assert_eq!(
            (run.last_save().mode, run.warnings("saving again serially")),
            (Mode::Serial, 1)
        );
        assert!(
            run.warnings(report) == 1
                || (fault == Fault::Panic && run.warnings("no progress") == 1)
        );
        assert_eq!(dir.path().join("checkpoints").read_dir().unwrap().count(), 2);
        drop((saver, run));
        assert_eq!(Run::start(&dir, Mode::Fork).resume::<Faulty>("main", saved).unwrap().0, state);
    }
}

/// It starts as a process id. A child of that process saves its own count of page faults instead.
#[derive(Serialize, Deserialize)]
struct PageFaults(#[serde(serialize_with = "count_faults")] i64);

fn count_faults<S: Serializer>(value: &i64, serializer: S) -> Result<S::Ok, S::Error> {
    let is_child = std::os::unix::process::parent_id() == *value as u32;
    let faults = getrusage(UsageWho::RUSAGE_SELF).unwrap().minor_page_faults();
    serializer.serialize_i64(if is_child { faults } else { *value })
}

#[test]
fn a_child_gets_no_copy_of_an_array_that_the_program_leaves_alone() {
    const PAGES: usize = 16_384;
    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Fork);
    let first = || (Array::<u64>::zeroed(PAGES * 512), PageFaults(std::process::id().into()));
    let (mut state, mut saver) = run.resume("main", first).unwrap();
    state.0.iter_mut().step_by(512).zip(1..).for_each(|(cell, page)| *cell = page);
    saver.checkpoint(&state).unwrap();
    assert_eq!(run.last_save().mode, Mode::Fork);
    drop((saver, run));
    let run = Run::start(&dir, Mode::Fork);
    let ((_, PageFaults(faults)), _) = run.resume::<(Array<u64>, _)>("main", saved).unwrap();
    assert!(faults < PAGES as i64 / 2, "{faults}");
}

/// `QOE_TEST_FORKS` sets the number of forks, for a soak.
#[test]
fn forks_beside_busy_threads_never_hang() {
    let forks: u64 = std::env::var("QOE_TEST_FORKS").map_or(100, |forks| forks.parse().unwrap());
    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Fork);
    let (running, lock) = (AtomicBool::new(true), Mutex::new(0_u64));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let chores: [&(dyn Fn(&mut fastrand::Rng) + Sync); 4] =
        [
            &|random| drop(black_box(vec![1_u8; random.usize(1..200_000)])),
            // Takes the locks of both streams, and leaves the test's output readable.
            &|_| drop((std::io::stdout().lock().flush(), std::io::stderr().write_all(b""))),
            &|random| *lock.lock().unwrap() ^= random.u64(..),
            &|random| {
                let count = random.usize(1..200);
                black_box(pool.install(|| {
                    (0..count).into_par_iter().map(|n| n.to_string()).collect::<String>()
                }));
            },
        ];
    let (mut state, mut saver) = run.resume("main", || (0_u64, vec![String::new(); 20])).unwrap();
    thread::scope(|scope| {
        for (seed, chore) in (0..).zip(chores) {
            let running = &running;
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                while running.load(Ordering::Relaxed) {
                    chore(&mut random);
                    thread::yield_now();
                }
            });
        }
        let all = (0..forks).try_for_each(|_| {
            state.0 += 1;
            saver.checkpoint(&state).map(drop)
        });
        running.store(false, Ordering::Relaxed);
        all.unwrap();
    });
    assert_eq!(run.saves().iter().filter(|save| save.mode == Mode::Fork).count() as u64, forks);
}
