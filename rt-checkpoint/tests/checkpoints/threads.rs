//! One checkpoint is a consistent cut of all threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rt_checkpoint::{Error, Every, Mode, Reason, Stopped};
use tempfile::tempdir;

use crate::support::{MODES, Run, config, copy_of, saved, until};

/// Runs and stops `threads` several times, and gives `check` what a restart would see.
fn check_cuts(mode: Mode, threads: impl Fn(&Run) + Sync, check: impl Fn(&Run)) {
    let dir = tempdir().unwrap();
    for _ in 0..8 {
        let mut config = config(mode);
        config.every = Every::Time(Duration::from_millis(2));
        let run = Run::with(&dir, config);
        thread::scope(|scope| {
            scope.spawn(|| threads(&run));
            until(|| run.saves().len() >= 2);
            run.alarm().stop(Reason::Call);
        });
        assert_eq!((run.stopped().unwrap().is_ok(), run.warnings("not saved")), (true, 0));
        // Without the stop's own checkpoint, the newest is one that was taken in full flight.
        let crashed = copy_of(&dir);
        let last = format!("checkpoints/{:08}.manifest", run.last_save().generation);
        std::fs::remove_file(crashed.path().join(last)).unwrap();
        check(&Run::start(&crashed, mode));
        let stopped = copy_of(&dir);
        check(&Run::start(&stopped, mode));
    }
}

#[test]
fn what_was_sent_is_in_the_channel_or_with_a_consumer() {
    let threads = |run: &Run| {
        let (sender, receiver) = run.channel::<u64>("numbers", 3).unwrap();
        let (mut sent, mut saver) = run.resume("producer", || 0_u64).unwrap();
        thread::scope(|scope| {
            for name in ["a", "b", "c"] {
                let ((mut sum, mut saver), receiver) =
                    (run.resume(name, || 0_u64).unwrap(), receiver.clone());
                scope.spawn(move || {
                    while let Ok(number) = receiver.recv(&mut saver, &sum) {
                        sum += number.expect("a stop is not the end of the input");
                    }
                });
            }
            loop {
                sent += 1;
                if let Err(error) = sender.send(sent, &mut saver, &sent) {
                    break assert!(matches!(error, Error::Stopped(_)));
                }
            }
            drop(sender);
        });
    };
    let check = |run: &Run| {
        let (sent, mut saver) = run.resume("producer", || 0_u64).unwrap();
        let mut total: u64 =
            ["a", "b", "c"].iter().map(|name| run.resume(name, || 0_u64).unwrap().0).sum();
        let receiver = run.channel::<u64>("numbers", 3).unwrap().1;
        while let Some(number) = receiver.recv(&mut saver, &sent).unwrap() {
            total += number;
        }
        assert_eq!(total, sent * (sent + 1) / 2);
    };
    MODES.into_iter().for_each(|mode| check_cuts(mode, threads, check));
}

#[test]
fn no_thread_is_saved_past_a_barrier_that_another_has_not_passed() {
    const NAMES: [&str; 4] = ["a", "b", "c", "d"];
    let threads = |run: &Run| {
        let barrier = &run.barrier(NAMES.len());
        thread::scope(|scope| {
            for (mut round, mut saver) in NAMES.map(|name| run.resume(name, || 0_u64).unwrap()) {
                scope.spawn(move || {
                    while barrier.wait(&mut saver, &round).is_ok() {
                        round += 1;
                    }
                });
            }
        });
    };
    let check = |run: &Run| {
        let rounds = NAMES.map(|name| run.resume(name, || 0_u64).unwrap().0);
        assert_eq!(rounds, [rounds[0]; 4]);
    };
    MODES.into_iter().for_each(|mode| check_cuts(mode, threads, check));
}

#[test]
fn a_thread_that_is_blocked_on_a_lock_counts_as_stopped_even_if_all_are() {
    for mode in MODES {
        let dir = tempdir().unwrap();
        let run = Run::start(&dir, mode);
        let (lock, waiting) = (Mutex::new(()), AtomicBool::new(false));
        let held = lock.lock().unwrap();
        thread::scope(|scope| {
            let blocked = scope.spawn(|| -> Result<(), Stopped> {
                let (state, mut saver) = run.resume("blocked", || 5_u8).unwrap();
                saver.blocking(&state, || {
                    waiting.store(true, Ordering::Release);
                    drop(lock.lock());
                })
            });
            until(|| waiting.load(Ordering::Acquire));
            run.alarm().checkpoint(Reason::Signal);
            until(|| run.saves().len() == 1);
            assert_eq!(run.last_save().mode, mode);
            run.alarm().stop(Reason::Signal);
            until(|| run.stopped().is_some());
            drop(held);
            blocked.join().unwrap().unwrap_err();
        });
        drop(run);
        assert_eq!(Run::start(&dir, mode).resume::<u8>("blocked", saved).unwrap().0, 5);
    }
}

#[test]
fn a_thread_that_never_arrives_is_named_and_the_others_go_on() {
    let (dir, mut config) = (tempdir().unwrap(), config(Mode::Copy));
    config.wait_for_threads = Duration::from_millis(20);
    let run = Run::with(&dir, config);
    let elsewhere = |name| {
        thread::scope(|it| it.spawn(|| run.resume(name, || 0_u8).unwrap().1).join().unwrap())
    };
    let absent = elsewhere("absent");
    let (state, mut saver) = run.resume("main", || 0_u8).unwrap();
    run.alarm().checkpoint(Reason::Time);
    saver.safepoint(&state).unwrap();
    assert_eq!(run.warnings(r#""absent" reached no safe point"#), 1);
    absent.discard();
    saver.checkpoint(&state).unwrap();

    run.alarm().stop(Reason::Signal);
    until(|| run.warnings(r#"waiting for "main""#) == 1);
    let _late = elsewhere("late");
    saver.safepoint(&state).unwrap_err();
    assert!(run.stopped().unwrap().unwrap_err().to_string().contains("late"));
}

#[test]
fn a_thread_that_computes_is_waited_for_through_a_long_step() {
    let (dir, mut config) = (tempdir().unwrap(), config(Mode::Copy));
    config.wait_for_threads = Duration::from_millis(200);
    let (run, has_begun) = (Run::with(&dir, config), AtomicBool::new(false));
    let (state, mut saver) = run.resume("main", || 0_u8).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let (_, mut slow) = run.resume("slow", || 0_u8).unwrap();
            slow.safepoint(&0).unwrap();
            has_begun.store(true, Ordering::Release);
            let start = Instant::now();
            while start.elapsed() < 4 * config.wait_for_threads {}
            while slow.safepoint(&1).is_ok() {}
        });
        until(|| has_begun.load(Ordering::Acquire));
        run.alarm().stop(Reason::Signal);
        saver.safepoint(&state).unwrap_err();
    });
    run.stopped().unwrap().unwrap();
    drop((saver, run));
    assert_eq!(Run::start(&dir, Mode::Copy).resume::<u8>("slow", saved).unwrap().0, 1);
}

#[test]
fn states_that_have_finished_or_not_begun_are_in_every_checkpoint() {
    let dir = tempdir().unwrap();
    for mode in MODES {
        let run = Run::start(&dir, mode);
        let (state, mut saver) = run.resume("main", || 0_u8).unwrap();
        if mode == MODES[0] {
            thread::scope(|it| {
                _ = it.spawn(|| run.resume("worker", || 0_u8).unwrap().1.finish(&42))
            });
        }
        for _ in 0..3 {
            saver.checkpoint(&state).unwrap();
        }
    }
    assert_eq!(Run::start(&dir, Mode::Copy).resume::<u8>("worker", saved).unwrap().0, 42);
}

#[test]
fn after_a_thread_has_panicked_nothing_is_saved() {
    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Copy);
    let (state, mut saver) = run.resume("main", || 0_u8).unwrap();
    let (own, mut worker) = run.resume("worker", || 0_u8).unwrap();
    let (_keep, never) = mpsc::channel::<()>();
    let panics =
        move || worker.blocking(&own, || never.try_recv().expect("the worker panics here"));
    thread::spawn(panics).join().unwrap_err();
    assert!(saver.checkpoint(&state).unwrap_err().to_string().contains(r#""worker" was dropped"#));

    // Alone, a dropped saver only means that its phase is done again.
    drop(saver);
    let (state, mut saver) = run.resume("next phase", || 0_u8).unwrap();
    saver.checkpoint(&state).unwrap();
}

#[test]
fn a_stop_that_is_asked_for_during_a_wait_is_saved_and_the_result_is_not_used() {
    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Copy);
    let (state, mut saver) = run.resume("main", || 7_u8).unwrap();
    assert!(saver.blocking(&state, || run.alarm().stop(Reason::Signal)).is_err());
    assert_eq!(run.stopped().unwrap().unwrap(), 1);
}

#[test]
fn a_nested_step_is_saved_with_its_loop_and_then_frees_its_name() {
    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Copy);
    let (_, mut outer) = run.resume("rounds", || 0_u8).unwrap();
    for round in 1..=2_u8 {
        let (sweep, inner) = run.resume("sweeps", || round * 10).unwrap();
        run.nest(&mut outer, &round, inner, |inner| inner.checkpoint(&sweep)).unwrap().unwrap();
    }
    let within = copy_of(&dir);
    let within = Run::start(within.path(), Mode::Copy);
    assert_eq!(
        ["rounds", "sweeps"]
            .map(|name| within.resume::<u8>(name, saved).unwrap())
            .map(|(state, _)| state),
        [2, 20]
    );

    outer.checkpoint(&3).unwrap();
    let after = copy_of(&dir);
    assert_eq!(Run::start(&after, Mode::Copy).unclaimed(), ["rounds"]);
}
