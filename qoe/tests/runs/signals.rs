//! What each signal does, with and without a saver, and beside the program's own handlers.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};
use nix::sys::signal::raise;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};

use crate::rig::subject::{next_order, plain_work, work, worker};
use crate::rig::{Lab, cases};

/// Says that it is there, and waits for a line.
fn wait() {
    println!("waiting");
    next_order();
}

/// Waits where its argument says, with no safe point to come.
fn waiter() -> ExitCode {
    let place = std::env::args().nth(1).unwrap();
    let status = qoe::run(|rt| {
        if place == "before" {
            wait();
        }
        let ((), saver) = rt.resume("main", || ())?;
        if place == "last" {
            wait();
        }
        if place == "unheard" {
            rt.request_stop();
        }
        drop(saver);
        if matches!(place.as_str(), "after" | "last") {
            wait();
        }
        Ok(())
    });
    if matches!(place.as_str(), "outside" | "unheard") {
        wait();
    }
    status
}

/// Sets a handler for SIGTERM when its argument says, and tells at the end whether it ran.
fn listener() -> ExitCode {
    let (when, heard) = (std::env::args().nth(1).unwrap(), Arc::new(AtomicBool::new(false)));
    let listen = |now: &str| {
        if when == now {
            signal_hook::flag::register(SIGTERM as i32, Arc::clone(&heard)).unwrap();
        }
    };
    listen("earlier");
    if when == "between" {
        let _ = qoe::run(|_| {
            listen("between");
            Ok(())
        });
    }
    let status = qoe::run(|rt| {
        listen("later");
        if std::env::var_os("NO_SAVER").is_some() { Ok(raise(SIGTERM)?) } else { plain_work(rt) }
    });
    println!("heard: {}", heard.load(Ordering::SeqCst));
    status
}

fn lingerer() -> ExitCode {
    let status = worker();
    wait();
    status
}

fn forker() -> ExitCode {
    qoe::run(|rt| {
        work(rt, |_, _, _| {
            // SAFETY: the child makes only async-signal-safe calls.
            let ForkResult::Parent { child } = (unsafe { fork() })? else {
                let _ = raise(SIGTERM);
                // SAFETY: `_exit` has no preconditions.
                unsafe { libc::_exit(0) }
            };
            Ok(format!("{:?}", waitpid(child, None)?))
        })
    })
}

fn each_stop_signal_saves_and_the_next_run_goes_on_from_there() {
    let (lab, mut reached) = (Lab::new(), 0);
    for (earlier_runs, signal) in [SIGTERM, SIGINT, SIGHUP].into_iter().enumerate() {
        let mut run = lab.subject(worker).working();
        let step: u64 = run.ask("step").parse().unwrap();
        let ended = run.end_with(signal).exited(75).said(&format!("{signal} arrived"));
        assert_eq!(ended.stderr.matches("resumed").count(), earlier_runs.min(1));
        assert_eq!(ended.stdout, format!("from {}\n{step}\n", ended.first_step()));
        assert!(ended.first_step() >= reached && step > reached);
        reached = step;
    }
}

/// Prints at each step, until it is stopped.
fn printer() -> ExitCode {
    qoe::run(|rt| {
        let (mut step, mut saver) = rt.resume("main", || 0_u64)?;
        loop {
            eprintln!("step {step}");
            std::thread::sleep(std::time::Duration::from_millis(20));
            step += 1;
            println!("step {step}");
            saver.safepoint(&step)?;
        }
    })
}

fn ctrl_c_at_a_terminal_saves_also_in_a_pipe_and_ends_the_shells_loop() {
    for pipe in ["", "2>&1 | tee log"] {
        let lab = Lab::new();
        let mut launch = lab.subject_in("/bin/bash".as_ref(), printer).env("PATH", "/usr/bin:/bin");
        let script = format!(r#"for seed in 1 2; do "$0" {pipe}; done"#);
        let terminal = nix::pty::openpty(None, None).unwrap();
        launch
            .command
            .args(["-c", &script])
            .arg(std::env::current_exe().unwrap())
            .stdin(terminal.slave);
        // SAFETY: the closure makes only system calls, and this request takes a number.
        unsafe {
            launch.command.pre_exec(|| {
                nix::unistd::setsid()?;
                Ok(nix::errno::Errno::result(libc::ioctl(0, libc::TIOCSCTTY, 0)).map(drop)?)
            })
        };
        let mut run = launch.start();
        (0..3).for_each(|_| drop(run.line()));
        nix::unistd::write(&terminal.master, b"\x03").unwrap();
        run.wait().died_of(SIGINT).never_said("panicked");
        assert_eq!((lab.events("started").len(), lab.stored("manifest").len()), (1, 1));
        assert_eq!(lab.events("ended")[0]["status"], 75);
    }
}

fn a_hangup_under_nohup_does_nothing() {
    let lab = Lab::new();
    let mut run = lab.subject(worker).ignoring(SIGHUP).working();
    run.signal(SIGHUP);
    run.ask("save");
    run.end_with(SIGTERM).exited(75).said("SIGTERM").never_said("SIGHUP");
}

fn a_second_ctrl_c_ends_the_program_at_once() {
    let lab = Lab::new();
    let mut run = lab.subject(worker).working();
    run.ask("hang");
    run.signal(SIGINT);
    run.says("a second Ctrl-C");
    run.end_with(SIGINT).died_of(SIGINT);
}

fn other_signals_may_repeat_before_and_after_the_save() {
    let lab = Lab::new();
    let mut run = lab.subject(lingerer).working();
    run.ask("hang");
    run.signal(SIGTERM);
    run.says("next safe point");
    [SIGTERM, SIGHUP, SIGINT].into_iter().for_each(|signal| run.signal(signal));
    assert_eq!(run.ask("go on"), "waiting");
    run.signal(SIGTERM);
    run.finish().exited(75).said("because SIGTERM");
}

fn with_no_live_saver_signals_act_as_usual() {
    for place in ["before", "after", "outside", "unheard"] {
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            let lab = Lab::new();
            let mut run = lab.subject(waiter).args(place).start();
            run.line();
            run.end_with(signal).died_of(signal);
        }
    }
}

fn a_signal_after_the_last_safe_point_acts_once_the_saver_is_gone() {
    let lab = Lab::new();
    let mut run = lab.subject(waiter).args("last").start();
    run.line();
    run.signal(SIGTERM);
    run.says("next safe point");
    run.tell("drop the saver");
    run.wait().died_of(SIGTERM);
}

fn sigusr1_saves_and_goes_on() {
    let lab = Lab::new();
    let mut run = lab.subject(worker).working();
    for count in 1..=2 {
        run.signal(SIGUSR1);
        assert_eq!(run.event("checkpoint", count)["reason"], "signal");
    }
    run.finish().exited(0);
}

fn sigusr1_kills_no_job_that_has_nothing_to_save() {
    for place in ["before", "after", "outside"] {
        let lab = Lab::new();
        let mut run = lab.subject(waiter).args(place).start();
        run.line();
        run.signal(SIGUSR1);
        run.finish().exited(0);
    }
}

fn the_programs_own_handlers_run_too() {
    for when in ["earlier", "later", "between"] {
        let lab = Lab::new();
        let stopped = lab.subject(listener).args(when).working().end_with(SIGTERM).exited(75);
        let unsaved = Lab::new().subject(listener).args(when).env("NO_SAVER", "1").finish();
        for ended in [stopped, unsaved.exited(0)] {
            assert!(ended.stdout.ends_with("heard: true\n"), "{when}: {ended:#?}");
        }
    }
}

fn a_child_that_the_program_forks_dies_of_its_signal_alone() {
    let lab = Lab::new();
    let mut run = lab.subject(forker).working();
    let end = run.ask("fork");
    assert!(end.starts_with("Signaled") && end.contains("SIGTERM"), "{end}");
    run.finish().exited(0);
}

cases! {
    subjects: [printer, waiter, listener, lingerer, forker],
    tests: [
        each_stop_signal_saves_and_the_next_run_goes_on_from_there,
        ctrl_c_at_a_terminal_saves_also_in_a_pipe_and_ends_the_shells_loop,
        a_hangup_under_nohup_does_nothing,
        a_second_ctrl_c_ends_the_program_at_once,
        other_signals_may_repeat_before_and_after_the_save,
        with_no_live_saver_signals_act_as_usual,
        a_signal_after_the_last_safe_point_acts_once_the_saver_is_gone,
        sigusr1_saves_and_goes_on,
        sigusr1_kills_no_job_that_has_nothing_to_save,
        the_programs_own_handlers_run_too,
        a_child_that_the_program_forks_dies_of_its_signal_alone,
    ],
}
