//! `qoe share` when it is killed, when its jobs misbehave, and when there are many.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};
use serde_json::{Value, json};

use crate::lab::{Lab, is_alive, kill};
use crate::linked::SUBJECT;
use crate::share::{linked, row, share, wait_for_row, waiting, write_jobs};
use crate::watch::{json, says};

fn scale(variable: &str, usual: usize) -> usize {
    std::env::var(variable).map_or(usual, |count| count.parse().unwrap())
}

fn parent(id: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{}/status", id.trim())).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().to_owned()
}

#[test]
fn a_supervisor_that_is_killed_at_random_moments_starts_each_job_once() {
    let (lab, kills) = (Lab::new(), scale("QOE_TEST_KILLS", 25));
    let short = |n| json!({ "name": format!("j{n}"), "command": format!("echo {n} >> starts; sleep 0.0{}", n % 10), "cpu": "25%" });
    write_jobs(
        &lab,
        "150%",
        Vec::from_iter([linked("a"), waiting("b")].into_iter().chain((0..kills).map(short))),
    );
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..kills {
        let run = share(&lab);
        // Half of the kills fall into its first moments, in which it stores and starts.
        let longest = if random.bool() { 40_000 } else { 200_000 };
        std::thread::sleep(Duration::from_micros(random.u64(..longest)));
        run.signal_group(SIGKILL);
        run.wait();
    }
    lab.write("end", "");
    let outcome = share(&lab).finish();
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    let mut starts =
        Vec::from_iter(lab.read("starts").lines().map(|n| n.parse::<usize>().unwrap()));
    starts.sort_unstable();
    assert_eq!(starts, Vec::from_iter(0..kills));
    assert_eq!(lab.read("d/jobs/a/stdout").matches("from 0").count(), 1);
    assert!(!lab.read("d/events.jsonl").contains("started again"));
}

#[test]
fn no_job_stays_frozen_without_a_supervisor_and_the_next_goes_on_steering() {
    let Some(lab) = Lab::with_cgroups() else { return };
    let mut job = waiting("a");
    job["cpu"] = "40%".into();
    write_jobs(&lab, "100%", [job]);
    let run = share(&lab);
    lab.wait_for("a", "\n");
    let first = lab.read("a");
    says(&lab, &["reserve", "demo", "--cpu", "100%"], 0, "demo");
    lab.wait_until("the freeze", || lab.is_frozen("sh"));
    run.signal(SIGKILL);
    run.wait();
    lab.wait_until("the thaw", || !lab.is_frozen("sh"));
    assert_eq!(lab.quota("sh"), Some(40));
    says(&lab, &["share", "jobs.yaml", "--dir", "d", "--fresh"], 1, "the job a still runs");

    // On v2, a cgroup that gives controllers to children takes no process.
    let run = lab.spawn(&mut lab.elsewhere(&["share", "jobs.yaml", "--dir", "d"]));
    lab.wait_until("the freeze again", || lab.is_frozen("sh"));
    says(&lab, &["reserve", "demo", "--release"], 0, "");
    lab.write("end", "");
    assert_eq!((run.finish().status, lab.read("a")), (Some(0), first));
}

#[test]
fn a_stranger_with_the_id_of_a_dead_job_or_keeper_is_left_alone() {
    // In a namespace of its own, a test can choose the next process id.
    let apart = || {
        let mut unshare = Command::new("unshare");
        unshare.args(["--pid", "--kill-child", "--mount-proc", "sh", "-ec"]);
        unshare
    };
    let can = apart().arg("echo 9 > /proc/sys/kernel/ns_last_pid").output();
    if !can.is_ok_and(|output| output.status.success()) {
        assert!(std::env::var_os("CI").is_none(), "CI needs a PID namespace");
        return eprintln!("skipped: it needs root, for a PID namespace");
    }
    let lab = Lab::new();
    write_jobs(
        &lab,
        "2 cores",
        [json!({ "name": "a", "command": "echo $PPID $$ > ids; exec sleep 60", "tries": 3 })],
    );
    let script = r#"
        start() { rm -f ids; "$0" share jobs.yaml & until [ -s ids ]; do sleep 0.02; done; }
        start; read keeper job < ids; kill -KILL $! $keeper $job
        while [ -e /proc/$keeper -o -e /proc/$job ]; do sleep 0.02; done
        for id in $keeper $job; do
            echo $((id - 1)) > /proc/sys/kernel/ns_last_pid; sleep 60 & [ $! = $id ]
        done
        start; "$0" stop a; wait $! || [ $? = 75 ]
        grep -h ^State /proc/$keeper/status /proc/$job/status"#;
    let mut command = apart();
    // With no cgroups, since nothing outside the namespace would sweep them up.
    command.args([script, env!("CARGO_BIN_EXE_qoe")]).env("SLURM_JOB_ID", "1");
    command.current_dir(lab.path("")).env("QOE_GROUP", lab.path("")).process_group(0);
    let file = |name| File::create(lab.path(name)).unwrap();
    let outcome = lab.spawn(command.stdout(file("out")).stderr(file("err"))).finish();
    assert_eq!(outcome.stdout.matches("(sleeping)").count(), 2, "{}", outcome.stderr);
}

#[test]
fn a_job_whose_keeper_is_killed_runs_on_and_is_not_started_again() {
    let lab = Lab::new();
    write_jobs(&lab, "2 cores", [waiting("ends"), waiting("stopped"), linked("linked")]);
    let run = share(&lab);
    wait_for_row(&lab, "linked", "can_save", true);
    ["ends", "stopped"].iter().for_each(|name| lab.wait_for(name, "\n"));
    let ids = [lab.read("ends"), lab.read("stopped"), row(&lab, "linked")["process"].to_string()];
    ids.iter().for_each(|id| kill(&parent(id), SIGKILL));
    lab.wait_until("three orphans", || lab.read("err").matches("lost its keeper").count() == 3);
    says(&lab, &["stop", "stopped"], 0, "stopped by its owner");
    assert_eq!(ids.each_ref().map(|id| is_alive(id)), [true, false, true]);
    lab.write("end", "");
    let outcome = run.finish();
    assert!(
        outcome.stderr.contains("ends: given up: it has ended without its keeper"),
        "{}",
        outcome.stderr
    );
    assert!(
        outcome.stderr.contains("linked: finished") && !outcome.stderr.contains("started again")
    );
}

#[test]
fn a_job_that_hangs_or_sends_rubbish_harms_no_other() {
    let lab = Lab::new();
    let liar =
        json!({ "name": "liar", "command": format!("exec {SUBJECT}"), "env": { "LIES": "1" } });
    let noise = json!({ "name": "noise", "command": "head -c 300000 /dev/urandom; echo 'n 1e999/-1'", "progress": r"n (\S+)/(\S+)" });
    write_jobs(&lab, "2 cores", [linked("hangs"), waiting("deaf"), liar, noise, linked("good")]);
    let run = share(&lab);
    wait_for_row(&lab, "hangs", "can_save", true);
    lab.wait_for("deaf", "\n");
    let stopped = [row(&lab, "hangs")["process"].to_string(), parent(&lab.read("deaf"))];
    stopped.iter().for_each(|id| kill(id, SIGSTOP));
    lab.wait_for("d/jobs/liar/stdout", "all lies told");

    let done = || row(&lab, "good")["done"].as_f64().unwrap_or(0.0);
    let before = done();
    lab.wait_until("more progress", || done() > before + 20.0);
    says(&lab, &["add", "--supervisor", "d", "touch", "added"], 0, "touch-1");
    wait_for_row(&lab, "touch-1", "state", "finished");
    stopped.iter().for_each(|id| kill(id, SIGCONT));
    lab.write("end", "");
    let outcome = run.finish();
    assert!(outcome.status == Some(0) && !outcome.stderr.contains("again"), "{}", outcome.stderr);
}

#[test]
fn a_state_that_cannot_be_stored_starts_nothing_and_one_that_cannot_be_read_is_kept() {
    let lab = Lab::new();
    let one = |name| json!({ "name": name, "command": format!("echo up > {name}; {}", crate::run::UNTIL_THE_END), "cpu": "100%" });
    write_jobs(&lab, "100%", [one("a"), one("b"), one("last")]);
    let run = share(&lab);
    lab.wait_for("a", "up");
    lab.wait_until("the obstacle", || std::fs::create_dir(lab.path("d/state.json.new")).is_ok());
    std::fs::remove_file(lab.path("d/changes.jsonl")).unwrap();
    says(&lab, &["add", "--name", "c", "touch", "c"], 1, "cannot write");
    lab.write("end", "");
    lab.wait_for("err", "a: finished");
    says(&lab, &["status", "b"], 0, "no job starts until that works");
    assert_eq!(row(&lab, "b")["state"], "queued");
    assert!(!lab.path("b").exists() && !lab.read("err").contains("b: started"));
    says(&lab, &["stop", "last"], 1, "a later supervisor may start it again");
    std::fs::remove_dir(lab.path("d/state.json.new")).unwrap();
    assert_eq!(run.finish().status, Some(75));
    assert!(!lab.path("last").exists());
    assert!(lab.path("b").exists() && !lab.path("c").exists());

    lab.write("d/state.json", r#"{"version": 3, "content": []}"#);
    says(&lab, &["share", "jobs.yaml", "--dir", "d"], 1, "format version 3");
}

#[test]
fn a_damaged_state_gives_way_to_its_spare() {
    let lab = Lab::new();
    write_jobs(&lab, "100%", [json!({ "name": "a", "command": "echo ran >> a", "cpu": "100%" })]);
    assert_eq!(share(&lab).finish().status, Some(0));
    lab.write("d/state.json", "{");
    let outcome = share(&lab).finish();
    assert!(
        outcome.status == Some(0) && outcome.stderr.contains("spare copy"),
        "{}",
        outcome.stderr
    );
    assert_eq!(lab.read("a"), "ran\n");
}

#[test]
fn a_hundred_jobs_run_and_a_thousand_wait() {
    let lab = Lab::new();
    let job = |n| json!({ "name": format!("j{n}"), "command": "echo $$ >> up; exec sleep 100", "cpu": "10%", "memory": "8MiB" });
    lab.write("jobs.yaml", &json!({ "budget": { "cpu": "10 cores", "memory": "64GiB" }, "jobs": Vec::from_iter((0..1100).map(job)) }).to_string());
    let run = share(&lab);
    lab.wait_until("a hundred starts", || lab.read("up").lines().count() == 100);
    says(&lab, &["stop", "j7"], 0, "stopped by its owner");
    lab.wait_until("the next start", || lab.read("up").lines().count() == 101);
    let jobs = json(&lab, &["status", "d"])["jobs"].as_array().unwrap().clone();
    let count = |state| jobs.iter().filter(|job: &&Value| job["state"] == state).count();
    assert_eq!([count("running"), count("queued"), count("stopped")], [100, 999, 1]);
    run.signal(SIGTERM);
    assert_eq!(run.finish().status, Some(75));
    assert!(!lab.read("up").lines().any(is_alive));
}
