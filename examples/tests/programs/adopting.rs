//! The programs that are built on other people's crates.

use nix::sys::signal::Signal::SIGTERM;
use serde_json::Value;

use crate::job::{Ended, Job};
use crate::ordeal::Ordeal;

const MINIMISE: &str = env!("CARGO_BIN_EXE_minimise");
const ORBIT: &str = env!("CARGO_BIN_EXE_orbit");
const WALKS: &str = env!("CARGO_BIN_EXE_walks");
const QUERIES: &str = env!("CARGO_BIN_EXE_queries");
const CASES: &str = env!("CARGO_BIN_EXE_cases");

/// The work done and the total, at the end of the last run.
fn progress(job: &Job) -> [Option<f64>; 2] {
    let samples = job.read("run/samples.jsonl");
    let last: Value = serde_json::from_str(samples.lines().last().unwrap()).unwrap();
    ["done", "total"].map(|field| last[field].as_f64())
}

#[test]
fn a_resumed_argmin_solve_equals_an_undisturbed_one() {
    let args = ["--size", "500"];
    let undisturbed = Job::new(MINIMISE).verify(&args);
    let answer = |name| undisturbed.answer(name).parse::<f64>().unwrap();
    assert!(answer("cost from 0") < 1e-10, "{undisturbed:?}");
    let iterations = answer("iterations from -0.5") + answer("iterations from 0");
    let check = &|job: &Job, ended: &Ended| {
        assert_eq!(ended.stdout, undisturbed.stdout);
        // No iteration is counted twice, so the first solve was not done again.
        assert_eq!(progress(job), [Some(iterations); 2]);
    };
    Ordeal { job: &|| Job::new(MINIMISE), commands: &[&args], check }.kill();
}

#[test]
fn an_argmin_solve_is_not_extended_with_the_limit_that_it_was_saved_with() {
    let job = Job::new(MINIMISE);
    job.run(&["--size", "20"]);
    let ended = job.forced().run(&["--size", "21"]);
    ended.assert_failed(1, "`max_iters` of 220, and cannot go on with 226");
}

#[test]
fn an_integrator_with_ndarray_state_writes_the_same_file() {
    let job = Job::new(ORBIT);
    let (ended, table) = (job.verify(&["out.csv", "--years", "30"]), job.read("out.csv"));
    // After whole years the planet is back where it began.
    assert!((ended.answer("x").parse::<f64>().unwrap() - 0.5).abs() < 1e-5, "{ended:?}");
    assert_eq!(table.lines().count(), 1 + 30 * 500);
}

#[test]
fn monte_carlo_writes_the_same_file_with_any_number_of_threads() {
    let args = |threads| ["out.csv", "--walks", "1500", "--threads", threads];
    let job = Job::new(WALKS);
    let (undisturbed, table) = (job.verify(&args("2")), job.read("out.csv"));
    let check = &|job: &Job, ended: &Ended| {
        assert_eq!(ended.stdout, undisturbed.stdout);
        assert!(job.read("out.csv") == table, "the files differ");
    };
    Ordeal { job: &|| Job::new(WALKS), commands: &[&args("1"), &args("2")], check }.kill();

    let rows = table.strip_prefix("walk,x,y\n").unwrap().lines();
    let ends = rows.flat_map(|row| row.split(',').skip(1)).map(|it| it.parse::<f64>().unwrap());
    // The mean square of the distance is the number of steps, here with an error of about 3%.
    let mean_square = ends.map(|end| end * end).sum::<f64>() / 1500.0;
    assert!((9000.0..11_000.0).contains(&mean_square), "{mean_square}");
}

#[test]
fn a_tokio_program_has_each_answer_once() {
    let check = &|job: &Job, ended: &Ended| {
        assert_eq!(ended.answer("sum"), (600 * 601 * 1201 / 6).to_string());
        assert_eq!(progress(job), [Some(600.0); 2]);
    };
    let (job, args) = (Job::new(QUERIES), ["--count", "600"]);
    check(&job, &job.verify(&args));
    Ordeal { job: &|| Job::new(QUERIES), commands: &[&args], check }.kill();
}

#[test]
fn a_tokio_program_saves_and_stops_while_every_task_waits_for_a_limit() {
    let args = ["--count", "10"];
    let job = Job::new(QUERIES)
        .with_policy("{ domains: { connections: { rate: 1/h } }, checkpoint: { every: 2ms } }");
    let mut running = job.start(&args);
    // These are more than its one answer gives occasion for.
    running.wait_for_checkpoints(4);
    running.signal(SIGTERM);
    let stopped = running.wait();
    stopped.assert_failed(75, "SIGTERM");
    assert_eq!(stopped.events("warning").next(), None);

    // With one connection on one thread, a wait that blocked would never end.
    let ended = job.with_policy("domains: { connections: { limit: 1 } }").run(&args);
    assert_eq!((ended.answer("sum"), ended.events("resumed").count()), ("385", 1));
}

#[test]
fn a_program_with_children_and_mimalloc_counts_each_case_once() {
    let args = ["--count", "150", "--", "/bin/sh", "-c", "echo $(($0 * $0))"];
    let check = &|job: &Job, ended: &Ended| {
        assert_eq!(ended.answer("sum"), (150 * 151 * 301 / 6).to_string());
        assert_eq!(progress(job), [Some(150.0); 2]);
    };
    let job = Job::new(CASES);
    check(&job, &job.verify(&args));
    Ordeal { job: &|| Job::new(CASES), commands: &[&args], check }.kill();
}

#[test]
fn its_own_handlers_run_and_a_signal_that_ends_its_child_too_is_a_stop() {
    // As from a terminal or Slurm, SIGTERM goes to the program and to its child.
    let script =
        "case $0 in 2) kill -HUP $PPID;; 4) [ -e hit ] || { : > hit; kill $PPID $$; };; esac
        echo $0";
    let (job, args) = (Job::new(CASES), ["--count", "5", "--", "/bin/sh", "-c", script]);
    let stopped = job.run(&args);
    for message in ["so far", "stopped because SIGTERM arrived", "told to terminate"] {
        stopped.assert_failed(75, message);
    }
    let ended = job.run(&args);
    assert_eq!(ended.events("resumed").next().unwrap()["done"], 3.0);
    assert_eq!(ended.answer("sum"), "15");
}
