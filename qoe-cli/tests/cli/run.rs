//! `qoe run` with programs that do not link qoe.

use std::fs::File;

use crate::lab::Lab;

/// Shell words that wait until the test writes the file `end`, or removes its folder.
pub(crate) const UNTIL_THE_END: &str = "while [ -e err -a ! -e end ]; do sleep 0.02; done";

#[test]
fn streams_arguments_and_the_status_pass_unchanged() {
    let lab = Lab::new();
    lab.write("in", "line\n");
    let script = r#"cat; printf '[%s]' "$@"; echo oh >&2; exit 7"#;
    for flags in [&["--"][..], &[], &["--progress", "line"]] {
        let args = [&["run"], flags, &["sh", "-c", script, "sh", "a b", "", "--dir"]].concat();
        let outcome =
            lab.spawn(lab.command(&args).stdin(File::open(lab.path("in")).unwrap())).finish();
        assert_eq!(outcome.status, Some(7));
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("line\n[a b][][--dir]", "oh\n"));
    }
}

#[test]
fn a_program_that_dies_or_cannot_start_has_the_status_that_a_shell_gives() {
    let lab = Lab::new();
    lab.write("data", "");
    for (command, status, words) in [
        (&["sh", "-c", "kill -KILL $$"][..], 137, "ended by SIGKILL"),
        (&["no-such-program"], 127, "check its name"),
        (&["echo hello"], 127, "leave out the quotes"),
        (&["./data"], 126, "executable"),
    ] {
        let outcome = lab.run(&[&["run", "--"], command].concat());
        assert_eq!(outcome.status, Some(status));
        assert!(outcome.stderr.contains(words), "{}", outcome.stderr);
    }
}

#[test]
fn nothing_runs_under_a_bad_policy_or_pattern_or_in_a_busy_folder() {
    let lab = Lab::new();
    lab.write("bad.yaml", "resorces: {}");
    for (flags, words) in [
        (["--policy", "bad.yaml"], "resources"),
        (["--policy", "none.yaml"], "none.yaml"),
        (["--progress", "(a"], "unclosed"),
        (["--total", "5"], "--progress"),
    ] {
        let outcome = lab.run(&[&["run"], &flags[..], &["touch", "ran"]].concat());
        assert_eq!(outcome.status, Some(2));
        assert!(outcome.stderr.contains(words), "{}", outcome.stderr);
    }
    let _first =
        lab.start(&["run", "--dir", "d", "sh", "-c", &format!("echo up; {UNTIL_THE_END}")]);
    lab.wait_for("out", "up");
    let second = lab.outsider(&["run", "--dir", "d", "touch", "ran"]).output().unwrap();
    assert_eq!(second.status.code(), Some(1));
    assert!(!lab.path("ran").exists());
}

#[test]
fn progress_is_read_from_the_output_of_children_and_logged() {
    let lab = Lab::new();
    let script = "echo 'step 1 of 8'; (echo 'step 6 of 8' >&2) & wait";
    let outcome =
        lab.run(&["run", "--dir", "d", "--progress", r"step (\d+) of (\d+)", "sh", "-c", script]);
    assert_eq!(outcome.status, Some(0));
    let last = lab.log("d/samples.jsonl").pop().unwrap();
    // The two streams are read apart, so the lower count may come last and begin a stage.
    assert!([6.0, 7.0].contains(&last["done"].as_f64().unwrap()), "{last}");
    let events = Vec::from_iter(lab.log("d/events.jsonl").iter().map(|it| it["event"].clone()));
    assert_eq!(events, ["started", "progress_source", "ended"]);

    let silent = lab.run(&["run", "--progress", "step", "true"]);
    assert!(silent.stderr.contains("no line of the output has matched"), "{}", silent.stderr);
}

#[test]
fn a_watched_program_passes_on_each_line_and_its_count_may_be_of_any_scale() {
    let lab = Lab::new();
    // Into a pipe, `sed` would keep the line until its input ends.
    let script = "(echo 'Time = 2e-04s'; until [ -e end ]; do sleep 0.05; done) | sed s/x/y/";
    let pattern = r"^Time = (\S+)";
    let run =
        lab.start(&["run", "--dir=d", "--progress", pattern, "--total=1e-3", "sh", "-c", script]);
    lab.wait_for("d/samples.jsonl", r#""done":0.0002,"total":0.001"#);
    lab.write("end", "");
    assert_eq!(run.finish().status, Some(0));
}

#[test]
fn a_stall_is_flagged_and_what_only_a_linked_program_can_follow_is_named() {
    let lab = Lab::new();
    lab.write("p.yaml", "progress: { stall_after: 300ms }\nresources: { threads: { limit: 2 } }");
    let script = format!("echo step; {UNTIL_THE_END}");
    let _run = lab.start(&["run", "--policy", "p.yaml", "--progress", "step", "sh", "-c", &script]);
    lab.wait_for("err", "stalled");
    lab.wait_for("err", "`resources.threads` has no effect");
}

#[test]
fn a_limit_on_cpu_time_counts_children_and_stops_them() {
    let lab = Lab::new();
    lab.write("p.yaml", "resources: { cpu_time: { limit: 100ms } }");
    let script = "sh -c 'echo $$ > child; while [ -e err ]; do :; done' & wait";
    let outcome = lab.run(&["run", "--policy", "p.yaml", "sh", "-c", script]);
    assert_eq!(outcome.status, Some(143));
    assert!(outcome.stderr.contains("cpu_time has reached its limit"), "{}", outcome.stderr);
    lab.wait_until("the child's end", || !crate::lab::is_alive(&lab.read("child")));
}
