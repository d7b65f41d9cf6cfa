//! Maps of tasks, on this machine and on workers that a stand-in for `srun` starts. The examples'
//! tests use a real cluster.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGKILL, SIGSTOP, SIGTERM};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use qoe::tasks::{self, Task};
use serde_json::Value;

use crate::rig::{Ended, Lab, Launch, Run, cases, eventually};

/// Bits that JSON or MessagePack would not bring back.
type Odd = (f64, Option<Option<u8>>, u128);

fn odd(input: u64) -> Odd {
    (f64::from_bits(0x7ff8_0000_0000_0000 | input), Some(None), u128::MAX - u128::from(input))
}

fn node() -> String {
    std::env::var("SLURMD_NODENAME").unwrap_or("n0".to_owned())
}

/// Notes itself in the file `begun`, does what the words of its context say, and waits while the
/// file `hold-NODE` exists.
#[allow(clippy::ptr_arg, reason = "a context is an owned type")]
fn step(words: &String, input: u64) -> Odd {
    let line = format!("{input} {} {}\n", node(), std::process::id());
    File::options()
        .create(true)
        .append(true)
        .open("begun")
        .unwrap()
        .write_all(line.as_bytes())
        .unwrap();
    for word in words.split(' ') {
        match word {
            "print" => println!("{input} read {:?}", std::io::stdin().read(&mut [0; 99]).ok()),
            "panic" => assert!(input != 7 || Path::new("mended").exists(), "seven"),
            "abort" if input == 7 => _ = kill(Pid::this(), SIGKILL),
            "nap" if !Path::new("hurry").exists() => sleep(Duration::from_millis(50)),
            _ => {}
        }
    }
    while Path::new(&format!("hold-{}", node())).exists() {
        sleep(Duration::from_millis(2));
    }
    odd(input)
}

/// Maps [`step`] over so many inputs, with the other arguments as its words, and checks the results.
fn mapper() -> ExitCode {
    let task = Task::new("step", step);
    if node() != "n0" {
        println!("a worker's banner");
    }
    tasks::serve(&[&task]);
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let first = std::env::var("QOE_TEST_FIRST").map_or(0, |first| first.parse().unwrap());
    qoe::run(|rt| {
        let inputs = Vec::from_iter(first..arguments[0].parse()?);
        let results = rt.map(&task, &arguments[1..].join(" "), &inputs)?;
        let bits = |(number, option, wide): Odd| (number.to_bits(), option, wide);
        assert!(results.into_iter().map(bits).eq(inputs.into_iter().map(odd).map(bits)));
        println!("right");
        Ok(())
    })
}

/// Fifty rounds of 20 tasks, in a loop with a state of its own.
fn looper() -> ExitCode {
    let task = Task::new("step", step);
    tasks::serve(&[&task]);
    qoe::run(|rt| {
        let (mut round, mut saver) = rt.resume("main", || 0)?;
        while round < 50 {
            let inputs = Vec::from_iter(20 * round..20 * (round + 1));
            let results = rt.map_within(&mut saver, &round, &task, &"nap".to_owned(), &inputs)?;
            assert_eq!(results[19].2, odd(inputs[19]).2);
            round += 1;
            saver.safepoint(&round)?;
        }
        Ok(())
    })
}

/// 24 results of 1 MiB, with a checkpoint asked for after each.
fn bulky() -> ExitCode {
    let task = Task::new("bulk", |(): &(), input: u64| {
        let noted =
            |path| fs::read_to_string(path).unwrap_or_default().matches("\"checkpoint\"").count();
        while (noted("run/events.jsonl") as u64) < input {
            _ = kill(Pid::this(), nix::sys::signal::SIGUSR1);
            sleep(Duration::from_millis(20));
        }
        format!("{input:08}").repeat(1 << 17)
    });
    tasks::serve(&[&task]);
    qoe::run(|rt| Ok(rt.map(&task, &(), &Vec::from_iter(0..24)).map(drop)?))
}

fn forgetful() -> ExitCode {
    qoe::run(|rt| Ok(rt.map(&Task::new("step", step), &String::new(), &[1]).map(drop)?))
}

/// Runs `subject` as a job on the node `n0`, with so many others, of one CPU each.
fn on_nodes(lab: &Lab, others: usize, subject: impl Fn() -> ExitCode) -> Launch<'_> {
    let stand_ins = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/runs/slurm");
    for tool in ["srun", "scontrol"] {
        _ = symlink(&stand_ins, lab.path(tool));
    }
    lab.subject(subject)
        .env("PATH", format!("{}:/usr/bin:/bin", lab.path("").display()))
        .env("SLURM_JOB_ID", "1")
        .env("SLURMD_NODENAME", "n0")
        .env("SLURM_JOB_NODELIST", Vec::from_iter((0..=others).map(|n| format!("n{n}"))).join(","))
        .env("SLURM_JOB_CPUS_PER_NODE", format!("1(x{})", others + 1))
}

fn hold(lab: &Lab, nodes: &[&str]) {
    nodes.iter().for_each(|node| fs::write(lab.path(format!("hold-{node}")), "").unwrap());
}

fn release(lab: &Lab, nodes: &[&str]) {
    nodes.iter().for_each(|node| fs::remove_file(lab.path(format!("hold-{node}"))).unwrap());
}

/// Ends the naps, which keep a map going for as long as its test needs.
fn hurry(lab: &Lab) {
    fs::write(lab.path("hurry"), "").unwrap();
}

/// The input, the node and the process of each task that was begun.
fn begun(lab: &Lab) -> Vec<(u64, String, Pid)> {
    let read = |line: &str| {
        let [input, node, process] = Vec::from_iter(line.strip_suffix('\n')?.split(' '))[..] else {
            return None;
        };
        Some((input.parse().ok()?, node.to_owned(), Pid::from_raw(process.parse().ok()?)))
    };
    fs::read_to_string(lab.path("begun"))
        .unwrap_or_default()
        .split_inclusive('\n')
        .filter_map(read)
        .collect()
}

#[track_caller]
fn worker_on(lab: &Lab, run: &mut Run<'_>, node: &str) -> Pid {
    run.until("a task on that node", |_| begun(lab).into_iter().find(|task| task.1 == node)).2
}

fn actions(lab: &Lab, action: &str) -> Vec<Value> {
    lab.events("tasks").into_iter().filter(|event| event["action"] == action).collect()
}

#[track_caller]
fn right(ended: Ended) -> Ended {
    assert_eq!(ended.stdout.lines().last(), Some("right"), "{ended:#?}");
    ended.exited(0)
}

#[track_caller]
fn assert_each_ran_once(lab: &Lab, tasks: u64) {
    let mut inputs = Vec::from_iter(begun(lab).into_iter().map(|task| task.0));
    inputs.sort_unstable();
    assert_eq!(inputs, Vec::from_iter(0..tasks));
}

fn without_slurm_results_come_in_order_and_count_as_progress() {
    let lab = Lab::new();
    right(lab.subject(mapper).args("3000").finish()).never_said("warning");
    assert_each_ran_once(&lab, 3000);
    let last = lab.log("samples.jsonl").pop().unwrap();
    assert_eq!([&last["done"], &last["total"]], [3000.0, 3000.0]);
    right(lab.subject(mapper).args("0").finish());
}

fn a_stop_and_a_resume_run_no_task_twice() {
    let lab = Lab::with_policy("tasks: { roi: off }");
    let mut run = on_nodes(&lab, 1, mapper).args("1000 nap").start();
    worker_on(&lab, &mut run, "n1");
    run.end_with(SIGTERM).exited(75).never_said("warning");
    hurry(&lab);
    right(on_nodes(&lab, 1, mapper).args("1000 nap").finish()).said("resumed");
    assert_each_ran_once(&lab, 1000);
}

fn a_stop_does_not_wait_for_a_long_task_and_other_inputs_start_afresh() {
    let lab = Lab::with_policy("tasks: { threads: 1 }");
    hold(&lab, &["n0"]);
    let mut run = lab.subject(mapper).args("9").start();
    worker_on(&lab, &mut run, "n0");
    run.end_with(SIGTERM).exited(75).never_said("warning");
    release(&lab, &["n0"]);
    right(lab.subject(mapper).args("9").env("QOE_TEST_FIRST", "1").finish()).said("other inputs");
}

fn a_map_within_a_loop_resumes_in_its_round() {
    let lab = Lab::with_policy("tasks: { threads: 1 }");
    let mut run = lab.subject(looper).start();
    run.until("the second round", |_| (begun(&lab).len() > 25).then_some(()));
    run.end_with(SIGTERM).exited(75);
    hurry(&lab);
    lab.subject(looper).finish().exited(0).never_said("warning");
    assert_each_ran_once(&lab, 1000);
}

fn checkpoints_write_each_result_about_once() {
    let lab = Lab::with_policy("tasks: { threads: 1 }");
    lab.subject(bulky).finish().exited(0);
    let saves = lab.events("checkpoint");
    let sum =
        |field: &str| saves.iter().map(|save| save[field].as_u64().unwrap() >> 20).sum::<u64>();
    // Besides the new result, the first chunk changes, and the last.
    assert!(
        sum("written_bytes") <= 24 + 3 * saves.len() as u64 && sum("bytes") > 200,
        "{saves:#?}"
    );
}

fn a_stored_ledger_is_still_read() {
    let lab = Lab::new();
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/tasks-v1");
    fs::create_dir_all(lab.path("run/checkpoints")).unwrap();
    for file in fs::read_dir(sample).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), lab.path("run/checkpoints").join(file.file_name())).unwrap();
    }
    fs::write(lab.path("mended"), "").unwrap();
    right(lab.subject(mapper).args("8 panic").finish());
    assert_eq!(Vec::from_iter(begun(&lab).into_iter().map(|task| task.0)), [7]);
}

fn every_placement_uses_both_workers_and_printing_does_no_harm() {
    for placement in "auto round_robin thread_load cpu_load_on_demand cpu_load_periodic load_avg accel_load_avg hybrid".split(' ') {
        let lab = Lab::with_policy(&format!("tasks: {{ placement: {placement}, roi: off }}"));
        hold(&lab, &["n0", "n1", "n2"]);
        let mut run = on_nodes(&lab, 2, mapper).args("60 print").start();
        run.tell("");
        let workers = ["n1", "n2"].map(|node| worker_on(&lab, &mut run, node));
        release(&lab, &["n0", "n1", "n2"]);
        right(run.finish()).said("a worker's banner").said("read Some(0)").never_said("warning");
        assert_each_ran_once(&lab, 60);
        assert!(workers.iter().all(|&worker| kill(worker, None).is_err()));
        let reason = actions(&lab, "placement")[0]["reason"].as_str().unwrap().to_owned();
        assert!(reason.starts_with(&placement.replace("auto", "thread_load")), "{reason}");
        // No worker has opened a folder.
        assert!(lab.events("started").len() == 1 && !lab.path(".qoe").exists());
    }
}

fn no_worker_starts_while_this_machine_has_a_cpu_free() {
    let lab = Lab::with_policy("tasks: { roi: off }");
    right(on_nodes(&lab, 2, mapper).args("1 nap").finish());
    assert_eq!(actions(&lab, "start"), [] as [Value; 0]);
}

fn the_tasks_of_a_killed_a_frozen_and_a_stuck_worker_run_again() {
    for (keys, signal, cause) in [
        ("", Some(SIGKILL), "SIGKILL"),
        ("lost_after: 2s", Some(SIGSTOP), "silent for 2s"),
        ("timeout: 2s", None, "has run for over 2s"),
    ] {
        let lab = Lab::with_policy(&format!("tasks: {{ roi: off, {keys} }}"));
        hold(&lab, &["n1"]);
        let mut run = on_nodes(&lab, 1, mapper).args("1000 nap").start();
        let worker = worker_on(&lab, &mut run, "n1");
        kill(worker, signal).unwrap();
        run.says(cause);
        hurry(&lab);
        release(&lab, &["n1"]);
        right(run.finish()).said("on n1, a worker was lost with");
        assert!(kill(worker, None).is_err());
    }
}

fn a_panic_names_its_input_and_keeps_the_rest() {
    let lab = Lab::with_policy("tasks: { threads: 1 }");
    lab.subject(mapper)
        .args("8 panic")
        .finish()
        .exited(1)
        .said("\"step\" failed on input 7")
        .said("panicked with \"seven\"");
    fs::write(lab.path("mended"), "").unwrap();
    right(lab.subject(mapper).args("8 panic").finish());
    assert_eq!(begun(&lab).len(), 9);
}

fn a_task_that_kills_every_worker_is_named_and_spares_the_master() {
    let lab = Lab::with_policy("tasks: { roi: off }");
    hold(&lab, &["n0"]);
    let ended = on_nodes(&lab, 2, mapper).args("40 abort").finish();
    ended.exited(1).said("\"step\" failed on input 7: 3 workers were lost with it");
}

fn a_task_that_is_stuck_here_ends_the_map() {
    let lab = Lab::with_policy("tasks: { timeout: 300ms }");
    hold(&lab, &["n0"]);
    lab.subject(mapper).args("1").finish().exited(1).said("input 0").said("`tasks.timeout`");
}

fn a_node_that_starts_no_worker_is_given_up() {
    let lab = Lab::with_policy("tasks: { roi: off }");
    hold(&lab, &["n0"]);
    let mut run = on_nodes(&lab, 1, mapper).args("9").env("SRUN_FAILS", "1").start();
    run.says("tasks do without this node");
    release(&lab, &["n0"]);
    right(run.finish());
    assert_eq!(actions(&lab, "start").len(), 3);
}

fn workers_end_when_the_master_is_killed() {
    let lab = Lab::with_policy("tasks: { roi: off }");
    hold(&lab, &["n0", "n1"]);
    let mut run = on_nodes(&lab, 1, mapper).args("9").start();
    worker_on(&lab, &mut run, "n1");
    // The wait is also for standard error to close, which the worker shares.
    run.end_with(SIGKILL).died_of(SIGKILL);
}

fn a_worker_that_brings_nothing_is_the_last_and_an_edit_retires_it() {
    let lab = Lab::with_policy("tasks: { roi: { threshold: 100% } }");
    hold(&lab, &["n1"]);
    let mut run = on_nodes(&lab, 3, mapper).args("5000 nap").start();
    run.says("2 nodes of the job left idle: tasks per second went from");
    assert!(actions(&lab, "hold")[0]["roi"].as_f64().unwrap() < 1.0);
    assert_eq!([actions(&lab, "grow").len(), actions(&lab, "start").len()], [1, 1]);
    let worker = worker_on(&lab, &mut run, "n1");
    lab.set_policy("tasks: { workers: 0 }");
    release(&lab, &["n1"]);
    eventually(|| kill(worker, None).err()).unwrap();
    run.end_with(SIGTERM).exited(75);
    assert_eq!(actions(&lab, "retire")[0]["node"], "n1");
}

fn workers_are_added_while_they_pay() {
    let lab = Lab::with_policy("tasks: { roi: { threshold: 0%, form: gross } }");
    let mut run = on_nodes(&lab, 2, mapper).args("5000 nap").start();
    worker_on(&lab, &mut run, "n2");
    run.end_with(SIGTERM).exited(75);
    let returns = Vec::from_iter(actions(&lab, "grow").iter().map(|event| event["roi"].is_f64()));
    assert_eq!(returns, [false, true]);
    let nodes = BTreeSet::from_iter(begun(&lab).into_iter().map(|task| task.1));
    assert_eq!(nodes.len(), 3);
}

fn misuse_is_explained() {
    let lab = Lab::with_policy("tasks: {}");
    lab.subject(forgetful).finish().exited(1).said("pass it to `qoe::tasks::serve`");
    lab.subject(crate::rig::subject::worker).finish().exited(0).said("has mapped none");
    right(on_nodes(&lab, 1, mapper).args("9").env("SLURM_STEP_NUM_TASKS", "2").finish())
        .said("one of several ranks");
    let lab = Lab::new();
    lab.subject(forgetful).args("--qoe-task-worker").finish().exited(2).said("is a worker");
    assert!(!lab.path("run").exists());
}

cases! {
    subjects: [mapper, looper, bulky, forgetful],
    tests: [
        without_slurm_results_come_in_order_and_count_as_progress,
        a_stop_and_a_resume_run_no_task_twice,
        a_stop_does_not_wait_for_a_long_task_and_other_inputs_start_afresh,
        a_map_within_a_loop_resumes_in_its_round,
        checkpoints_write_each_result_about_once,
        a_stored_ledger_is_still_read,
        every_placement_uses_both_workers_and_printing_does_no_harm,
        no_worker_starts_while_this_machine_has_a_cpu_free,
        the_tasks_of_a_killed_a_frozen_and_a_stuck_worker_run_again,
        a_panic_names_its_input_and_keeps_the_rest,
        a_task_that_kills_every_worker_is_named_and_spares_the_master,
        a_task_that_is_stuck_here_ends_the_map,
        a_node_that_starts_no_worker_is_given_up,
        workers_end_when_the_master_is_killed,
        a_worker_that_brings_nothing_is_the_last_and_an_edit_retires_it,
        workers_are_added_while_they_pay,
        misuse_is_explained,
    ],
}
