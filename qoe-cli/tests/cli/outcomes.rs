//! Only whole work counts as finished, and nothing is started again that would overwrite its results.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use nix::sys::signal::Signal;
use rt_core::Bytes;

use crate::lab::Lab;
use crate::recipes::packages::{VARIABLES, is_installed};
use crate::run::UNTIL_THE_END;

const SHARE: [&str; 2] = ["share", "jobs.yaml"];

#[test]
fn a_job_that_has_lost_a_process_to_the_kernel_has_not_finished() {
    let Some(lab) = Lab::with_cgroups() else { return };
    let line = "head -c 400m /dev/zero | tail -n 1 | wc -c";
    lab.write("p.yaml", "resources: { memory: { limit: 40MiB } }");
    assert_eq!(lab.run(&["run", "--policy=p.yaml", "--", "sh", "-c", line]).status, Some(137));
    lab.write(
        "jobs.yaml",
        &format!("jobs: [{{ name: a, memory: {{ max: 40MiB }}, command: '{line}' }}]"),
    );
    let outcome = lab.run(&SHARE);
    assert!(outcome.status == Some(1) && outcome.stdout.contains("for want of memory"));
}

#[test]
fn a_kill_in_an_inherited_cgroup_is_the_jobs_unless_others_share_that() {
    let Some(lab) = Lab::with_cgroups() else { return };
    lab.scope().set_memory_limit(Some(Bytes::mib(100))).unwrap();
    let run = |line| lab.run(&["run", "--no-cgroup", "sh", "-c", line]);
    let line = "head -c 900m /dev/zero | tail -n 1 | wc -c";
    assert_eq!(run(line).status, Some(137));

    let mut neighbour = std::process::Command::new("sleep");
    lab.scope().enclose(&mut neighbour).unwrap();
    let _neighbour = lab.spawn(neighbour.arg("1000").process_group(0));
    let shared = run(line);
    assert!(shared.status == Some(0) && shared.stderr.contains("if any was the job's"));
    assert!(!run("true").stderr.contains("the kernel"));
}

#[test]
fn a_job_that_its_owner_has_stopped_is_work_left_and_one_that_is_withdrawn_is_not() {
    let lab = Lab::new();
    let waits = "{ name: a, command: echo >began; exec sleep 1000 }";
    lab.write("jobs.yaml", &format!("jobs: [{waits}]"));
    let share = lab.start(&SHARE);
    lab.wait_for("began", "\n");
    assert!(lab.outsider(&["stop", "a"]).output().unwrap().status.success());
    assert_eq!(share.finish().status, Some(75));
    assert_eq!(lab.run(&SHARE).status, Some(1), "it cannot resume, so nothing goes on");

    let gate = format!("{{ name: gate, command: 'echo >gate; {UNTIL_THE_END}' }}");
    lab.write("jobs.yaml", &format!("jobs: [{gate}, {{ name: b, command: 'true', after: gate }}]"));
    let share = lab.start(&SHARE);
    lab.wait_for("gate", "\n");
    lab.write("jobs.yaml", &format!("jobs: [{gate}]"));
    lab.wait_for("err", "b: cancelled");
    lab.write("end", "");
    assert_eq!(share.finish().status, Some(0));
}

#[test]
fn a_job_that_exits_with_0_when_it_is_stopped_has_not_finished() {
    let lab = Lab::new();
    let running = lab.start(&[
        "run",
        "sh",
        "-c",
        "trap 'exit 0' TERM; echo began; while sleep 0.1; do :; done",
    ]);
    lab.wait_for("out", "began");
    running.signal(Signal::SIGTERM);
    assert_eq!(running.finish().status, Some(143));
}

#[test]
fn a_job_that_ends_well_short_of_its_total_is_shown_so() {
    let lab = Lab::new();
    let short = "ended at 500 of 60000, well short of its total";
    let run = |line| lab.run(&["run", r"--progress=(\d+)/(\d+)", "echo", line]);
    assert!(run("500/60000").stderr.contains(short));
    assert!(!run("59000/60000").stderr.contains("short") && !run("2/3").stderr.contains("short"));
    lab.write(
        "jobs.yaml",
        r"jobs: [{ name: a, command: echo 500, progress: '(\d+)', total: 60000 }]",
    );
    assert!(lab.run(&SHARE).stdout.contains(short));
}

#[test]
fn a_job_with_no_way_to_resume_starts_once_unless_it_is_given_tries() {
    let lab = Lab::new();
    let jobs = |more: &str| {
        let crashes = format!("{{ name: crashes, command: echo >>crashes; exit 3{more} }}");
        let stopped = "{ name: stopped, command: echo >>stopped; exec sleep 1000 }";
        lab.write("jobs.yaml", &format!("jobs: [{crashes}, {stopped}]"));
    };
    jobs("");
    let share = lab.start(&SHARE);
    lab.wait_for("err", "crashes: given up");
    lab.wait_for("stopped", "\n");
    share.signal(Signal::SIGTERM);
    assert_eq!(share.finish().status, Some(1));
    let again = lab.run(&SHARE);
    assert!(
        again.status == Some(1) && again.stderr.contains("not started again: crashes and 1 more")
    );
    assert_eq!([lab.read("crashes"), lab.read("stopped")], ["\n", "\n"]);
    jobs(", tries: 2");
    lab.run(&SHARE);
    assert_eq!([lab.read("crashes"), lab.read("stopped")], ["\n\n\n", "\n"]);
}

#[test]
fn to_move_a_project_reruns_nothing() {
    let lab = Lab::new();
    fs::create_dir_all(lab.path("old/work")).unwrap();
    lab.write("old/in", "once\n");
    lab.write("old/jobs.yaml", "jobs: [{ name: a, dir: work, stdin: in, command: cat >>out }]");
    assert_eq!(lab.run(&["share", "old/jobs.yaml"]).status, Some(0));
    fs::rename(lab.path("old"), lab.path("new")).unwrap();
    assert_eq!(lab.run(&["share", "new/jobs.yaml"]).status, Some(0));
    assert_eq!(lab.read("new/work/out"), "once\n");
}

#[test]
fn a_file_reaches_each_try_of_an_added_job_and_a_pipe_is_refused() {
    let lab = Lab::new();
    lab.write("jobs.yaml", "jobs: []");
    lab.write("in", "its input\n");
    let _share = lab.start(&["share", "jobs.yaml", "--stay"]);
    lab.wait_for("err", "output is in");
    let add = || lab.outsider(&["add", "--tries=2", "sh", "-c", "cat >>read; exit 1"]);
    assert!(add().stdin(File::open(lab.path("in")).unwrap()).output().unwrap().status.success());
    lab.wait_for("err", "given up");
    assert_eq!(lab.read("read"), "its input\n".repeat(2));

    for mut command in [add(), lab.outsider(&["submit", "--dry-run", "--", "cat"])] {
        let (source, mut inlet) = std::io::pipe().unwrap();
        inlet.write_all(b"its input\n").unwrap();
        let refusal = crate::Outcome::from(command.stdin(Stdio::from(source)).output().unwrap());
        assert!(refusal.status == Some(2) && refusal.stderr.contains("standard input is a pipe"));
    }
}

/// Open MPI's launcher would kill them a second after it had the signal.
#[test]
fn a_stop_reaches_open_mpis_ranks_and_spares_their_launcher() {
    if !is_installed("mpirun.openmpi") {
        return;
    }
    let lab = Lab::new();
    let rank =
        "trap 'sleep 3; echo >>saved; exit' INT TERM; echo >>began; while :; do sleep 0.1; done";
    lab.write("rank", rank);
    let ranks = ["mpirun.openmpi", "--oversubscribe", "-n", "2", "sh", "rank"];
    lab.write("jobs.yaml", &format!("jobs: [{{ name: a, command: {ranks:?} }}]"));
    for words in [[&["run", "--"], &ranks[..]].concat(), SHARE.into()] {
        ["began", "saved"].into_iter().for_each(|name| lab.write(name, ""));
        let running = lab.spawn(lab.command(&words).envs(VARIABLES));
        lab.wait_for("began", "\n\n");
        running.signal_group(Signal::SIGINT);
        assert_ne!(running.finish().status, Some(0));
        assert_eq!(lab.read("saved"), "\n\n", "{words:?}");
    }
}

#[test]
#[ignore = "takes over a minute"]
fn soak_of_a_slow_save() {
    let lab = Lab::new();
    let line =
        "trap 'sleep 70; echo whole >saved; exit' TERM; echo >began; while :; do sleep 0.1; done";
    lab.write("jobs.yaml", &format!("jobs: [{{ name: a, command: {line:?} }}]"));
    let share = lab.start(&SHARE);
    lab.wait_for("began", "\n");
    assert!(lab.outsider(&["stop", "a"]).output().unwrap().status.success());
    share.finish();
    assert_eq!(lab.read("saved"), "whole\n");
    assert!(lab.read(".qoe/jobs/jobs/a/stderr").contains("waiting for the job to end"));
}
