//! Waits for a domain that are long, or could never end.

use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;

use nix::sys::signal::Signal::SIGTERM;
use qoe::Domain;

use crate::rig::subject::next_order;
use crate::rig::{Lab, cases};

const POLICY: &str = "resources: { memory: { limit: 100MiB, on_limit: wait } }\ncheckpoint: { wait_for_threads: 2s }";

/// Asks twice for more than half of the memory. With `HELPER`, another thread has the first guard, and
/// drops it at a line of input. With `GO_ON`, the program makes do without the second.
fn greedy() -> ExitCode {
    qoe::run(|rt| {
        let (step, mut saver) = rt.resume("main", || 0_u8)?;
        let tables = Domain::builder("memory/tables").build();
        let (sender, guards) = mpsc::channel();
        sender.send(tables.consume(60 << 20)?)?;
        if std::env::var_os("HELPER").is_some() {
            thread::spawn(move || (next_order(), guards).0);
        }
        println!("asking");
        let second = tables.consume(60 << 20);
        if std::env::var_os("GO_ON").is_none() {
            drop(second?);
        }
        Ok(saver.safepoint(&step)?)
    })
}

fn a_request_that_could_only_wait_for_its_own_thread_is_refused() {
    let lab = Lab::with_policy(POLICY);
    lab.subject(greedy).finish().exited(1).said("was refused 60").said("no other thread");
}

fn a_long_wait_is_reported_and_goes_on_while_another_thread_may_give_back() {
    let lab = Lab::with_policy(POLICY);
    let mut run = lab.subject(greedy).env("HELPER", "1").start();
    run.says("thread `main` has waited");
    run.says("of `memory/tables`: `memory` holds");
    run.finish().exited(0);
}

fn no_wait_keeps_a_stop_from_ending_the_job() {
    for (variable, status) in [("GIVE_UP", 1), ("GO_ON", 75)] {
        let lab = Lab::with_policy(POLICY);
        let mut run = lab.subject(greedy).env("HELPER", "1").env(variable, "1").start();
        assert_eq!(run.line(), "asking");
        run.end_with(SIGTERM).exited(status).said("a wait is interrupted");
    }
}

cases! {
    subjects: [greedy],
    tests: [
        a_request_that_could_only_wait_for_its_own_thread_is_refused,
        a_long_wait_is_reported_and_goes_on_while_another_thread_may_give_back,
        no_wait_keeps_a_stop_from_ending_the_job,
    ],
}
