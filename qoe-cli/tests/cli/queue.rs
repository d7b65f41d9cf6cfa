//! The daily work with a queue: `qoe add`, `wait`, `logs`, `retry` and `clean`, and edits of a jobs file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use serde_json::json;

use crate::lab::{Lab, is_alive, kill};
use crate::run::UNTIL_THE_END;
use crate::share::{row, share, wait_for_row, waiting, write_jobs};
use crate::watch::{json, says};

/// Stops the user's own supervisor of a lab, with its jobs, when it is dropped.
pub(crate) struct OwnQueue<'a>(pub(crate) &'a Lab);

impl OwnQueue<'_> {
    fn dir(&self) -> PathBuf {
        self.0.path("state/qoe").join(rt_control::host().unwrap()).join("queue")
    }

    fn process(&self) -> String {
        json(self.0, &["status", self.dir().to_str().unwrap()])["process"].to_string()
    }
}

impl Drop for OwnQueue<'_> {
    fn drop(&mut self) {
        _ = self.0.outsider(&["stop", self.dir().to_str().unwrap(), "--timeout", "1min"]).output();
    }
}

#[test]
fn the_first_add_starts_a_queue_that_stays_and_outlives_a_kill() {
    let lab = Lab::new();
    let queue = OwnQueue(&lab);
    lab.write("err", "");
    says(&lab, &["add", "no-such-program"], 127, "check its name");
    assert!(!queue.dir().exists());
    let add = || lab.outsider(&["add", "sh", "-c", "echo out; echo err >&2"]);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            // Its output ends with it, though the supervisor goes on.
            scope.spawn(|| assert!(add().output().unwrap().status.success()));
        }
    });
    says(&lab, &["wait"], 0, "");
    let printed = lab.outsider(&["logs", "sh-3"]).output().unwrap();
    assert_eq!((&*printed.stdout, &*printed.stderr), (&b"out\n"[..], &b"err\n"[..]));
    says(&lab, &["status"], 0, "sh -c 'echo out; echo err >&2'");

    says(
        &lab,
        &["add", "--name", "slow", "sh", "-c", &format!("echo up >> starts; {UNTIL_THE_END}")],
        0,
        "slow: ",
    );
    says(
        &lab,
        &["add", "--after", "slow", "--name", "next", "echo", "done"],
        0,
        "`slow` has not finished",
    );
    lab.wait_for("starts", "up");
    says(&lab, &["wait", "next", "--timeout", "50ms"], 1, "gave up waiting for next");
    let first = queue.process();
    kill(&first, SIGKILL);
    lab.wait_until("its end", || !is_alive(&first));
    lab.write("end", "");
    says(&lab, &["wait", "slow", "next"], 0, "");
    says(&lab, &["logs", "-f", "next"], 0, "done");
    assert_eq!(lab.read("starts"), "up\n");
}

#[test]
fn a_job_has_the_context_of_its_add_and_none_of_the_supervisors() {
    let lab = Lab::new();
    write_jobs(&lab, "2 cores", json!([]));
    let run = lab.spawn(lab.command(&["share", "jobs.yaml", "--stay"]).env("OF_SUPERVISOR", "1"));
    lab.wait_for("err", "output is in");
    let job = r#"printf '%s ' "${OF_SUPERVISOR-unset}" "$RAW" $(umask) $(ulimit -s) $(ulimit -n)"#;
    let qoe = lab.outsider(&[]);
    let mut shell = std::process::Command::new("sh");
    shell.args([
        "-c",
        r#"umask 077; ulimit -Ss 4000; ulimit -n 99; exec "$0" add --name a sh -c "$1""#,
    ]);
    shell
        .arg(qoe.get_program())
        .arg(job)
        .current_dir(lab.path(""))
        .stdin(std::process::Stdio::null());
    shell.envs(qoe.get_envs().filter_map(|(name, value)| Some((name, value?))));
    assert!(shell.env("RAW", OsStr::from_bytes(b"\xff\n.")).output().unwrap().status.success());
    says(&lab, &["wait", "a"], 0, "");
    let output = lab.path(".qoe/jobs/jobs/a/stdout");
    assert_eq!(std::fs::read(&output).unwrap(), b"unset \xff\n. 0077 4000 99 ");
    assert_eq!(output.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    run.signal(SIGTERM);
    run.finish();
}

#[test]
fn a_failed_task_holds_up_what_comes_after_until_it_is_tried_again() {
    let lab = Lab::new();
    let _queue = OwnQueue(&lab);
    let task = "echo $QOE_INDEX >> ran; [ $QOE_INDEX != 2 -o -e mended ]";
    let tell = "echo $QOE_JOB $QOE_STATE $QOE_EXIT_STATUS >> ends";
    says(
        &lab,
        &["add", "--name", "sweep", "--array", "1-3", "--on-end", tell, "sh", "-c", task],
        0,
        "sweep: ",
    );
    says(&lab, &["add", "--after", "typo", "true"], 1, "there is no job `typo`");
    says(&lab, &["add", "--name", "sum", "--after", "sweep", "sort", "ran"], 0, "sum: ");
    says(&lab, &["wait"], 1, "sum: not started, since `sweep:2` has failed");
    says(&lab, &["wait", "sweep:1", "sweep:3"], 0, "");
    says(&lab, &["wait", "sweep"], 1, "sweep:2: given up");
    says(&lab, &["logs", "sweep"], 2, "qoe logs sweep:1");
    says(&lab, &["status"], 0, "sweep:[1,3]");

    lab.write("mended", "");
    says(&lab, &["retry", "sweep"], 0, "sweep: ");
    says(&lab, &["wait"], 0, "");
    says(&lab, &["logs", "sum"], 0, "1\n2\n2\n3\n");
    lab.wait_until("four ends", || lab.read("ends").lines().count() == 4);
    assert!(
        lab.read("ends").contains("sweep:2 failed 1\n")
            && lab.read("ends").contains("sweep:2 finished 0\n")
    );
    says(&lab, &["retry", "sum"], 1, "has finished");
    says(&lab, &["clean"], 0, "forgot 4 jobs");
    says(&lab, &["logs", "sum"], 0, "3\n");

    says(&lab, &["add", "--name", "long", "--array", "1-40", "sleep", "100"], 0, "queued");
    says(&lab, &["stop", "long"], 0, "40 stopped");
    says(&lab, &["add", "--name", "late", "--time-limit", "1s", "sleep", "100"], 0, "late: ");
    says(&lab, &["wait", "late"], 1, "its time limit of 1s");
}

#[test]
fn devices_come_from_the_variable_or_the_driver_and_no_two_jobs_share_one() {
    for (variable, devices) in [(None, ["0", "1"]), (Some("4,6"), ["4", "6"])] {
        let lab = Lab::new();
        lab.write("nvidia-smi", "#!/bin/sh\necho 0; echo 1\n");
        std::fs::set_permissions(lab.path("nvidia-smi"), PermissionsExt::from_mode(0o755)).unwrap();
        let command = format!(
            "mkdir gpu$CUDA_VISIBLE_DEVICES && {{ {UNTIL_THE_END}; rmdir gpu$CUDA_VISIBLE_DEVICES; }}"
        );
        write_jobs(
            &lab,
            "8 cores",
            [json!({ "name": "a", "array": "1-5", "gpus": 1, "command": command })],
        );
        let mut command = lab.command(&["share", "jobs.yaml"]);
        command
            .env("PATH", format!("{}:{}", lab.path("").display(), std::env::var("PATH").unwrap()));
        command
            .env_remove("CUDA_VISIBLE_DEVICES")
            .envs(variable.map(|it| ("CUDA_VISIBLE_DEVICES", it)));
        let run = lab.spawn(&mut command);
        lab.wait_until("both in use", || {
            devices.iter().all(|it| lab.path(&format!("gpu{it}")).exists())
        });
        lab.write("end", "");
        let outcome = run.finish();
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    }
}

#[test]
fn an_edit_takes_effect_and_what_comes_after_a_changed_job_runs_again() {
    let lab = Lab::new();
    let write = |word: &str, cpu: &str| {
        let first = json!({ "name": "first", "command": format!("echo {word} > word") });
        let second = json!({ "name": "second", "command": "cat word >> copies", "after": "first" });
        write_jobs(&lab, cpu, [waiting("always"), second, first]);
    };
    write("one", "2 cores");
    let run = share(&lab);
    lab.wait_for("copies", "one\n");
    wait_for_row(&lab, "second", "state", "finished");
    lab.write("jobs.yaml", "jobs:\n  - { name: a, command: a, after: b }");
    lab.wait_for("err", "has no effect: line 2: `after` names `b`");
    write("two", "3 cores");
    lab.wait_for("copies", "one\ntwo\n");
    assert_eq!(json(&lab, &["status", "d"])["cpu_limit_cores"], 3.0);
    assert_eq!(row(&lab, "always")["account"]["attempts"], 1);
    lab.write("end", "");
    assert_eq!(run.finish().status, Some(0));
}

#[test]
fn a_wait_hears_how_the_jobs_have_ended_though_their_supervisor_ends_with_them() {
    let lab = Lab::new();
    let fails = json!({ "name": "fails", "command": "false", "after": "fine" });
    write_jobs(&lab, "2 cores", [waiting("fine"), fails]);
    let run = lab.start(&["share", "jobs.yaml"]);
    lab.wait_for("fine", "\n");
    std::thread::scope(|scope| {
        scope.spawn(|| says(&lab, &["wait", "fine"], 0, ""));
        scope.spawn(|| says(&lab, &["wait", "fine", "fails"], 1, "fails: given up"));
        lab.write("end", "");
    });
    assert_eq!(run.finish().status, Some(1));
    says(&lab, &["wait", "fine"], 0, "");
    says(&lab, &["wait", "typo"], 2, "typo");
}

#[test]
fn what_is_stored_for_a_job_does_not_grow_with_the_queue() {
    let lab = Lab::new();
    let job = json!({ "name": "a", "array": "1-3000", "command": "true", "after": "gate" });
    write_jobs(&lab, "2 cores", [waiting("gate"), job]);
    let run = share(&lab);
    lab.wait_for("gate", "\n");
    let (state, log) = (lab.read("d/state.json"), lab.read("d/changes.jsonl").len());
    says(&lab, &["add", "--name", "one", "--min-memory", "1MiB", "true"], 0, "one: ");
    says(&lab, &["wait", "one"], 0, "");
    assert!(lab.read("d/state.json") == state && state.len() > 1 << 20);
    assert!(lab.read("d/changes.jsonl").len() - log < 20_000);

    // A line that a power cut has torn never counted. Any other is needed.
    run.signal(SIGKILL);
    run.wait();
    lab.write("end", "");
    let log = lab.read("d/changes.jsonl");
    lab.write("d/changes.jsonl", &log.replacen("names", "", 1));
    says(&lab, &["share", "jobs.yaml", "--dir", "d"], 1, "line 1 is damaged");
    lab.write("d/changes.jsonl", &(log + "{\"version\":2,\"cont"));
    write_jobs(&lab, "2 cores", [waiting("gate")]);
    let outcome = lab.run(&["share", "jobs.yaml", "--dir", "d", "--json"]);
    assert!(outcome.status == Some(0) && outcome.stdout.contains("\"one\""), "{}", outcome.stderr);
}

#[test]
fn a_job_that_asks_for_no_gpu_sees_none_of_the_budgets() {
    let lab = Lab::new();
    let show = "echo ${CUDA_VISIBLE_DEVICES-unset}";
    let chooses = json!({ "name": "b", "command": show, "env": { "CUDA_VISIBLE_DEVICES": 1 } });
    let jobs = json!([{ "name": "a", "command": show }, chooses]);
    for (budget, seen) in [(json!({ "gpus": [0, 1] }), "\n"), (json!({}), "0,1\n")] {
        lab.write("jobs.yaml", &json!({ "budget": budget, "jobs": jobs }).to_string());
        let mut command = lab.command(&["share", "jobs.yaml", "--dir=d"]);
        lab.spawn(command.env("CUDA_VISIBLE_DEVICES", "0,1")).finish();
        assert_eq!([lab.read("d/jobs/a/stdout"), lab.read("d/jobs/b/stdout")], [seen, "1\n"]);
        std::fs::remove_dir_all(lab.path("d")).unwrap();
    }
}

#[test]
fn a_time_limit_holds_without_the_supervisor() {
    let lab = Lab::new();
    let mut job = waiting("a");
    job["time_limit"] = json!("5s");
    write_jobs(&lab, "2 cores", [job]);
    let run = share(&lab);
    lab.wait_for("a", "\n");
    run.signal(SIGKILL);
    run.wait();
    lab.wait_until("its end", || !is_alive(&lab.read("a")));
    let outcome = share(&lab).finish();
    assert!(
        outcome.status == Some(1) && outcome.stdout.contains("time limit"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn the_next_supervisor_runs_each_on_end_that_a_killed_one_had_not_started() {
    let lab = Lab::new();
    let on_end = format!("echo $QOE_JOB $QOE_STATE $QOE_EXIT_STATUS >> ends; {UNTIL_THE_END}");
    let job = json!({ "name": "a", "array": "1-6", "command": "true", "on_end": on_end });
    write_jobs(&lab, "2 cores", [job]);
    let run = share(&lab);
    lab.wait_until("all ends", || lab.read("err").matches(": finished").count() == 6);
    // Its reply follows the storing of all that it has done.
    says(&lab, &["reserve", "some", "--cpu", "10%"], 0, "some: ");
    lab.wait_until("four at a time", || lab.read("ends").lines().count() == 4);
    run.signal(SIGKILL);
    run.wait();
    lab.write("end", "");
    assert_eq!(share(&lab).finish().status, Some(0));
    let ends = lab.read("ends");
    assert!((1..=6).all(|index| ends.contains(&format!("a:{index} finished 0\n"))), "{ends}");
    assert_eq!(ends.lines().count(), 6);
}
