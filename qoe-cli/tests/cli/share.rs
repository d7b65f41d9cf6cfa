//! `qoe share`, and the commands that ask something of it.

use nix::sys::signal::Signal::{SIGINT, SIGTERM};
use serde_json::{Value, json};

use crate::lab::{Lab, Running, is_alive};
use crate::linked::SUBJECT;
use crate::run::UNTIL_THE_END;
use crate::watch::{json, says};

/// Writes `jobs.yaml`. The budget has room for many jobs, on any machine, and they start together.
pub(crate) fn write_jobs(lab: &Lab, cpu: &str, jobs: impl Into<Value>) {
    let budget = json!({ "cpu": cpu, "memory": "64GiB", "window": "500ms" });
    let defaults = json!({ "cpu": { "min": "10%" }, "memory": { "min": "64MiB" } });
    let file = json!({ "budget": budget, "defaults": defaults, "jobs": jobs.into() });
    lab.write("jobs.yaml", &file.to_string());
}

pub(crate) fn share(lab: &Lab) -> Running<'_> {
    lab.start(&["share", "jobs.yaml", "--dir", "d"])
}

pub(crate) fn linked(name: &str) -> Value {
    json!({ "name": name, "command": format!("exec {SUBJECT}") })
}

/// It leaves its process id in a file of its name.
pub(crate) fn waiting(name: &str) -> Value {
    json!({ "name": name, "command": format!("echo $$ > {name}; {UNTIL_THE_END}") })
}

/// The job as its supervisor has it.
pub(crate) fn row(lab: &Lab, name: &str) -> Value {
    let jobs = json(lab, &["status", "d"])["jobs"].as_array().cloned().unwrap_or_default();
    jobs.into_iter().find(|job| job["name"] == name).unwrap_or_default()
}

#[track_caller]
pub(crate) fn wait_for_row(lab: &Lab, name: &str, field: &str, value: impl Into<Value>) {
    let value = value.into();
    lab.wait_until(&format!("{name} has {field} {value}"), || row(lab, name)[field] == value);
}

#[test]
fn jobs_run_once_each_in_their_folder_and_environment_with_output_to_files() {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("work")).unwrap();
    let first = json!({ "name": "a", "command": "echo $WORD; echo oh >&2; touch made", "dir": "work", "env": { "WORD": "hello" } });
    write_jobs(&lab, "2 cores", [first.clone()]);
    let outcome = share(&lab).finish();
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    assert!(outcome.stdout.contains("finished") && lab.path("work/made").exists());
    assert_eq!(lab.read("d/jobs/a/stdout"), "hello\n");
    assert!(lab.read("d/jobs/a/stderr").lines().any(|line| line == "oh"));
    assert!(lab.read("d/jobs/a/events.jsonl").contains("started with"));

    write_jobs(&lab, "2 cores", [first, json!({ "name": "b", "command": ["echo", "$new"] })]);
    assert_eq!(share(&lab).finish().status, Some(0));
    assert_eq!([lab.read("d/jobs/a/stdout"), lab.read("d/jobs/b/stdout")], ["hello\n", "$new\n"]);
    assert_eq!(lab.run(&["share", "jobs.yaml", "--dir", "d", "--fresh"]).status, Some(0));
    assert_eq!(lab.read("d/jobs/a/stdout"), "hello\nhello\n");
}

#[test]
fn a_job_that_keeps_failing_is_given_up_and_one_that_cannot_start_at_once() {
    let lab = Lab::new();
    let jobs = [
        json!({ "name": "fails", "command": "echo $QOE_RESTART_COUNT; exit 3", "tries": 2, "progress": "step" }),
        json!({ "name": "missing", "command": ["no-such-program"] }),
        json!({ "name": "fine", "command": "trap 'kill 0' EXIT; trap '' TERM" }),
    ];
    write_jobs(&lab, "2 cores", jobs);
    let outcome = lab.run(&["share", "jobs.yaml", "--dir", "d", "--json"]);
    let rows = serde_json::from_str::<Value>(&outcome.stdout).unwrap()["jobs"].clone();
    let ends = [0, 1, 2].map(|it| json!([rows[it]["state"], rows[it]["account"]["attempts"]]));
    assert_eq!(ends, [json!(["failed", 2]), json!(["failed", 1]), json!(["finished", 1])]);
    assert_eq!((outcome.status, &*lab.read("d/jobs/fails/stdout")), (Some(1), "0\n1\n"));
    assert!(outcome.stderr.contains("no-such-program"), "{}", outcome.stderr);
}

#[test]
fn a_script_that_exits_with_0_after_its_program_has_stopped_has_not_finished() {
    let lab = Lab::new();
    let job = json!({ "name": "a", "command": format!("{SUBJECT}; echo went on") });
    write_jobs(&lab, "2 cores", [job]);
    let run = share(&lab);
    wait_for_row(&lab, "a", "can_save", true);
    let program = json(&lab, &["status", "d/jobs/a"])["process"].to_string();
    crate::lab::kill(&program, SIGTERM);
    lab.wait_for("d/jobs/a/stderr", "resumed from checkpoint 1");
    lab.write("end", "");
    assert_eq!(run.finish().status, Some(0));
}

#[test]
fn an_interrupt_saves_all_and_a_crash_costs_only_what_was_not_saved() {
    let lab = Lab::new();
    let mut repeatable = waiting("b");
    repeatable["tries"] = json!(3);
    write_jobs(&lab, "2 cores", [linked("a"), repeatable]);
    let run = share(&lab);
    wait_for_row(&lab, "a", "can_save", true);
    lab.wait_for("d/jobs/a/events.jsonl", "started with");
    lab.wait_for("b", "\n");
    says(&lab, &["share", "jobs.yaml", "--dir", "d"], 1, "already");
    run.signal_group(SIGINT);
    assert_eq!(run.finish().status, Some(75));
    assert!(!is_alive(&lab.read("b")));

    let run = share(&lab);
    let resumptions = || lab.read("d/jobs/a/stderr").matches("resumed from checkpoint 1").count();
    lab.wait_until("the resumption", || resumptions() == 1);
    wait_for_row(&lab, "a", "can_save", true);
    crate::lab::kill(&row(&lab, "a")["process"].to_string(), nix::sys::signal::SIGKILL);
    lab.wait_until("the restart", || resumptions() == 2);
    lab.write("end", "");
    assert_eq!(run.finish().status, Some(0));

    // Only its kept profile says that `a` could make way for a drain.
    let _run = lab.start(&["share", "jobs.yaml", "--dir", "d", "--stay"]);
    lab.wait_for("err", "finished earlier");
    says(&lab, &["drain", "--from", "1h"], 0, "drain: ");
    says(&lab, &["add", "true"], 0, "could not make way");
    says(&lab, &["add", "/bin/sh", "-c", &format!("exec {SUBJECT}")], 0, "started");
    wait_for_row(&lab, "sh-1", "state", "finished");
}

#[test]
fn a_job_is_added_and_stopped_with_its_whole_tree_with_or_without_cgroups() {
    for in_slurm in ["", "1"] {
        let lab = Lab::new();
        write_jobs(&lab, "2 cores", json!([]));
        says(&lab, &["reserve"], 1, "no supervisor runs");
        let run =
            lab.spawn(lab.command(&["share", "jobs.yaml", "--stay"]).env("SLURM_JOB_ID", in_slurm));
        lab.wait_for("err", "output is in");
        says(&lab, &["add", "--min-cpu", "3 cores", "true"], 1, "the budget is");
        says(&lab, &["add", "--name", "../x", "true"], 2, "name");
        says(&lab, &["add", "--supervisor", "typo.yaml", "true"], 2, "no file or folder");
        lab.write("bad.yaml", "chekpoint: {}");
        let refused =
            lab.outsider(&["add", "true"]).env("QOE_POLICY", "bad.yaml").output().unwrap();
        assert_eq!(refused.status.code(), Some(2), "{refused:?}");
        // The grandchild has left its parent and its session.
        let script =
            format!("(setsid sh -c 'echo $$ $WORD > child; {UNTIL_THE_END}' &); {UNTIL_THE_END}");
        let added =
            lab.outsider(&["add", "sh", "-c", &script]).env("WORD", "mine").output().unwrap();
        assert!(added.stdout.starts_with(b"sh-1: started"), "{added:?}");
        lab.wait_for("child", "mine\n");
        says(&lab, &["add", "--supervisor", "jobs.yaml", "--name", "sh-1", "true"], 1, "already");
        says(&lab, &["stop", "sh-1"], 0, "stopped by its owner");
        assert!(!is_alive(lab.read("child").split(' ').next().unwrap()));
        says(&lab, &["clean"], 0, "forgot 1 job");
        run.signal(SIGTERM);
        assert_eq!(run.finish().status, Some(0));
        for kept in [".qoe/jobs/attempts", ".qoe/jobs/specs"] {
            assert_eq!(lab.path(kept).read_dir().unwrap().count(), 0, "{kept}");
        }
    }
}

#[test]
fn a_reservation_suspends_what_can_save_and_freezes_what_cannot() {
    let Some(lab) = Lab::with_cgroups() else { return };
    write_jobs(
        &lab,
        "100%",
        [
            linked("a"),
            json!({ "name": "b", "command": ["dd", "if=/dev/zero", "of=/dev/null"], "cpu": "20%" }),
        ],
    );
    let run = share(&lab);
    wait_for_row(&lab, "a", "can_save", true);
    says(&lab, &["reserve", "big", "--cpu", "2 cores"], 1, "the budget leaves");
    says(&lab, &["reserve", "demo", "--cpu", "100%", "--until", "1h"], 0, "demo: ");
    says(&lab, &["status", "d"], 0, "reserved");
    lab.wait_for("err", "`demo` has begun");
    wait_for_row(&lab, "a", "state", "suspended");
    wait_for_row(&lab, "b", "state", "suspended");
    lab.wait_for("d/jobs/a/stderr", "is saved");
    assert!(lab.read("d/jobs/a/stderr").contains("`demo`"), "it is told why");
    lab.wait_until("the freeze", || lab.is_frozen("dd"));

    says(&lab, &["reserve", "demo", "--release"], 0, "demo: released");
    says(&lab, &["reserve"], 0, "nothing is reserved");
    wait_for_row(&lab, "a", "can_save", true);
    lab.wait_for("d/jobs/a/stderr", "resumed");
    lab.wait_until("the thaw", || !lab.is_frozen("dd") && lab.quota("dd") == Some(20));
    says(&lab, &["stop", "d"], 0, "");
    assert_eq!(run.finish().status, Some(75));
    assert!(lab.cgroups().is_empty());
}

#[test]
fn a_drain_waits_for_the_saves_and_names_what_runs_on() {
    let lab = Lab::new();
    write_jobs(&lab, "2 cores", [linked("a"), waiting("b")]);
    let run = share(&lab);
    wait_for_row(&lab, "a", "can_save", true);
    says(&lab, &["drain"], 1, "cannot save themselves, and run on: b\n");
    assert!(lab.read("d/jobs/a/stderr").contains("is saved"));
    says(&lab, &["stop", "b"], 0, "");
    says(&lab, &["drain"], 0, "drained");

    // A reboot ends the supervisor, and with it the drain.
    run.signal(SIGTERM);
    assert_eq!(run.finish().status, Some(75));
    let mut state: Value = serde_json::from_str(&lab.read("d/state.json")).unwrap();
    state["content"]["boot"] = "another".into();
    lab.write("d/state.json", &state.to_string());
    lab.write("end", "");
    assert_eq!(share(&lab).finish().status, Some(1), "`b` was stopped, and cannot resume");
    assert!(lab.read("d/jobs/a/stderr").contains("resumed"));
}

#[test]
fn a_checkpoint_of_all_hears_of_a_failure_that_no_log_has() {
    let lab = Lab::new();
    write_jobs(&lab, "1 core", [linked("a")]);
    let run = share(&lab);
    wait_for_row(&lab, "a", "can_save", true);
    // The job keeps writing to the file that it has open, so this log stands still as on a full disk.
    lab.write("log", &lab.read("d/jobs/a/events.jsonl"));
    std::fs::rename(lab.path("log"), lab.path("d/jobs/a/events.jsonl")).unwrap();
    std::fs::remove_dir_all(lab.path("d/jobs/a/checkpoints")).unwrap();
    lab.write("d/jobs/a/checkpoints", "");
    says(&lab, &["checkpoint", "d", "--timeout", "1min"], 1, "a: a checkpoint was not saved");
    assert!(!lab.read("d/jobs/a/events.jsonl").contains("not saved"));
    lab.write("end", "");
    run.finish();
}

#[test]
fn a_checkpoint_or_a_stop_waits_for_the_saves_and_names_a_job_that_could_not_save() {
    let lab = Lab::new();
    let script = json!({ "name": "script", "command": format!("{SUBJECT}; true") });
    write_jobs(&lab, "4 cores", [linked("a"), linked("b"), linked("c"), script, waiting("plain")]);
    let run = share(&lab);
    for name in ["a", "b", "c", "script"] {
        wait_for_row(&lab, name, "can_save", true);
    }
    says(&lab, &["checkpoint", "d"], 0, "d: jobs that have saved: 4");
    assert_eq!(json(&lab, &["status", "d/jobs/b"])["checkpoint"]["generation"], 1);

    for name in ["a", "b", "script"] {
        std::fs::remove_dir_all(lab.path(&format!("d/jobs/{name}/checkpoints"))).unwrap();
        lab.write(&format!("d/jobs/{name}/checkpoints"), "");
    }
    says(&lab, &["checkpoint", "d"], 1, "b: a checkpoint was not saved");
    says(&lab, &["stop", "a"], 1, ", but ");
    says(&lab, &["stop", "d/jobs/script"], 1, ", but ");
    says(&lab, &["stop", "d"], 1, "these jobs have not saved: b\n");
    assert_eq!(run.finish().status, Some(75));
}

#[test]
fn a_stall_is_flagged() {
    let lab = Lab::new();
    let policy = json!({ "progress": { "stall_after": "300ms" } });
    let command = format!("echo step; {UNTIL_THE_END}");
    write_jobs(
        &lab,
        "2 cores",
        [json!({ "name": "a", "command": command, "progress": "step", "policy": policy })],
    );
    let run = share(&lab);
    wait_for_row(&lab, "a", "stalled", true);
    lab.wait_for("d/jobs/a/events.jsonl", "stalled: no progress");
    lab.write("end", "");
    assert!(run.finish().stderr.contains("a: stalled"));
}
