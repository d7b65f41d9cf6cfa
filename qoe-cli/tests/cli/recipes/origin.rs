//! A save under the user's own recipe is resumed only for the problem that it was made for.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::Outcome;
use crate::lab::{Lab, is_alive, kill};

/// Adds a line to its save and to the file of its second argument, and stops with work left.
const SOLVER: &str = "echo $$ >>state; echo step >>\"$2\"; exit 75\n";

fn lab() -> Lab {
    let lab = Lab::new();
    fs::create_dir(lab.path("p")).unwrap();
    lab.write("r.yaml", "{ saves: [state], resume: { add: [--restart] } }");
    lab.write("p/solver", SOLVER);
    lab.write("p/in", "size 1");
    lab
}

fn command(lab: &Lab, folder: &str, line: &str) -> Command {
    let mut command = lab.command(&["run", "--recipe=../r.yaml", "--"]);
    command.args(line.split(' ')).current_dir(lab.path(folder));
    command
}

fn run(lab: &Lab, line: &str) -> Outcome {
    lab.spawn(&mut command(lab, "p", line)).finish()
}

#[track_caller]
fn assert_resumes(outcome: Outcome) -> String {
    let has_resumed = outcome.stderr.contains("resuming from");
    assert!(outcome.status == Some(75) && has_resumed, "{}", outcome.stderr);
    outcome.stderr
}

#[track_caller]
fn assert_refused(outcome: Outcome, cause: &str) {
    assert!(outcome.status == Some(2) && outcome.stderr.contains(cause), "{}", outcome.stderr);
}

#[test]
fn other_arguments_or_another_input_are_refused_until_the_user_decides() {
    let lab = lab();
    run(&lab, "sh solver --in=in out 5");
    let save = lab.read("p/state");
    assert_refused(run(&lab, "sh solver --in=in out 6"), "arguments: `solver --in=in out 5`");
    assert_refused(run(&lab, "sh solver --in=in out"), "other arguments");
    lab.write("p/in", "size 2");
    assert_refused(run(&lab, "sh solver --in=in out 5"), "before \"in\" was changed");
    assert_eq!(lab.read("p/state"), save);

    let wishing = |wish, line| lab.spawn(command(&lab, "p", line).env("QOE_RESUME", wish)).finish();
    assert_resumes(wishing("force", "sh solver --in=in out 5"));
    assert_resumes(run(&lab, "sh solver --in=in out 5"));
    wishing("never", "sh solver --in=in out 6");
    assert_eq!(lab.read("p/state").lines().count(), 1);
    assert_refused(run(&lab, "sh solver --in=in out 5"), "other arguments");
}

#[test]
fn outputs_copies_launchers_and_a_move_do_not_prevent_a_resume() {
    let lab = lab();
    let absolute = |folder| format!("sh solver {0}/in {0}/out", lab.path(folder).display());
    run(&lab, &format!("nice -n 1 {}", absolute("p")));
    lab.write("p/out", "cut short by hand");
    lab.write("p/in", "size 1");
    assert_resumes(run(&lab, &format!("env A=1 nice -n 2 {}", absolute("p"))));
    lab.write("p/copy", "size 1");
    assert_resumes(run(&lab, "sh solver copy out --restart"));

    let copy = Command::new("cp").args(["-r", "p", "q"]).current_dir(lab.path("")).status();
    assert!(copy.unwrap().success());
    let said = assert_resumes(lab.spawn(&mut command(&lab, "q", &absolute("q"))).finish());
    assert!(!said.contains("warning"), "{said}");
    assert_refused(lab.spawn(&mut command(&lab, "q", "sh solver in out 5")).finish(), "other");
}

#[test]
fn a_save_from_a_run_without_qoe_is_resumed_also_after_one_with_qoe() {
    let lab = lab();
    for size in [5, 6] {
        lab.write("p/state", &format!("by hand for {size}"));
        assert_resumes(run(&lab, &format!("sh solver in out {size}")));
    }
}

#[test]
fn an_old_output_that_a_killed_try_has_overwritten_is_no_input() {
    let lab = lab();
    lab.write("p/out", "of an earlier run\n");
    lab.write("p/solver", &SOLVER.replace("exit 75", "[ $3 ] && exit 75; exec sleep 1000"));
    let running = lab.spawn(&mut command(&lab, "p", "sh solver in out"));
    lab.wait_until("the note of the output", || {
        let mut origins =
            fs::read_dir(lab.path("p/.qoe/save-origins")).into_iter().flatten().flatten();
        let has_note = |text: String| text.contains(r#""overwritten":["out"]"#);
        origins.any(|it| {
            it.path().extension() == Some("json".as_ref())
                && fs::read_to_string(it.path()).is_ok_and(has_note)
        })
    });
    running.signal(Signal::SIGKILL);
    running.wait();
    let program = lab.read("p/state");
    kill(&program, Signal::SIGKILL);
    lab.wait_until("its end", || !is_alive(&program));
    assert_refused(run(&lab, "sh solver in out 5"), "other arguments");
    let said = assert_resumes(run(&lab, "sh solver in out"));
    assert!(said.contains("\"out\" has changed during the last try"), "{said}");
}

#[test]
fn a_rebuilt_program_goes_on_with_unfinished_work_only() {
    let lab = lab();
    let build = |status: u8| {
        lab.write("p/source", &format!("#!/bin/sh\necho >>state; exit {status}\n"));
        // A file that this process has written could not be run while another test's child holds it open.
        let mut install = Command::new("install");
        let status = install.args(["source", "built"]).current_dir(lab.path("p")).status();
        assert!(status.unwrap().success());
        run(&lab, "./built")
    };
    build(75);
    let mended = build(0);
    assert!(mended.status == Some(0) && mended.stderr.contains("has changed since the save"));
    assert_refused(build(75), "finished before \"built\" was changed");
}
