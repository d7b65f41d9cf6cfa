//! No row is lost, doubled or torn, and no run empties a file that is still needed.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::{env, thread};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal::{SIGKILL, SIGTERM, SIGXFSZ};
use nix::sys::signal::raise;
use qoe::Runtime;

use crate::rig::subject::{Outcome, next_order};
use crate::rig::{Ended, Lab, Launch, cases};

/// The tests steer their subjects through variables that are no part of the problem.
fn setting(name: &str) -> Option<u32> {
    env::var(format!("QOE_TEST_{name}")).ok().map(|value| value.parse().unwrap())
}

/// Makes `STEPS` steps, or 5,000. It saves at `SAVE`, and stops at `STOP` or is killed at `KILL`.
fn steps(rt: &Runtime, name: &str, mut write: impl FnMut(u32) -> std::io::Result<()>) -> Outcome {
    let (mut step, mut saver) = rt.resume(name, || 0_u32)?;
    println!("from {step}");
    let is_at = |event, step| name == "main" && setting(event) == Some(step);
    while step < setting("STEPS").unwrap_or(5000) {
        step += 1;
        write(step)?;
        if is_at("STOP", step) {
            rt.request_stop();
        } else if is_at("SAVE", step) {
            saver.checkpoint(&step)?;
        }
        if is_at("KILL", step) {
            raise(SIGKILL)?;
        }
        saver.safepoint(&step)?;
    }
    saver.finish(&step);
    Ok(())
}

fn append(name: &str) -> std::io::Result<File> {
    File::options().append(true).create(true).open(name)
}

/// Writes a table to `out.txt` in the way that its first argument says.
fn writer() -> ExitCode {
    let way = env::args().nth(1).unwrap();
    let create = || {
        let mut file = BufWriter::new(File::create("out.txt").unwrap());
        writeln!(file, "step,root").map(|()| file).unwrap()
    };
    let mut early = (way == "early").then(create);
    qoe::run(|rt| {
        let row = |step| format!("{step},{}", f64::from(step).sqrt());
        match way.as_str() {
            "output" | "exit" | "careless" => {
                let out = rt.output("out.txt")?;
                _ = writeln!(out, "step,root");
                steps(rt, "main", |step| {
                    writeln!(out, "{}", row(step))
                        .or_else(|it| if way == "careless" { Ok(()) } else { Err(it) })
                })?;
                if way == "exit" {
                    std::process::exit(0);
                }
                Ok(())
            }
            "created" | "early" => {
                let mut late = None;
                let file = early.as_mut().unwrap_or_else(|| late.insert(create()));
                steps(rt, "main", |step| writeln!(file, "{}", row(step)))
            }
            "earlier-stage" => {
                let mut file = create();
                steps(rt, "first", |step| writeln!(file, "{}", row(step)))?;
                drop(file);
                steps(rt, "main", |_| Ok(()))
            }
            "at-the-end" => {
                let mut file = create();
                steps(rt, "main", |_| Ok(()))?;
                Ok((1..=5000).try_for_each(|step| writeln!(file, "{}", row(step)))?)
            }
            "words" => {
                let mut file = create();
                steps(rt, "main", |step| {
                    writeln!(file, "{}", ["heads", "tails"][step as usize % 2])
                })
            }
            "appended" | "begun" => {
                if way == "begun" {
                    drop(create());
                } else {
                    writeln!(append("out.txt")?, "step,root")?;
                }
                steps(rt, "main", |step| writeln!(append("out.txt")?, "{}", row(step)))
            }
            "buffered" => {
                let mut file = BufWriter::new(append("out.txt")?);
                if file.get_ref().metadata()?.len() == 0 {
                    writeln!(file, "step,root")?;
                }
                steps(rt, "main", |step| writeln!(file, "{}", row(step)))
            }
            "uneven" => {
                let mut file = append("out.txt")?;
                steps(rt, "main", |step| writeln!(file, "{}", f64::from(step).sqrt()))
            }
            _ => {
                let mut log = append(&env::args().nth(2).unwrap())?;
                steps(rt, "main", |step| writeln!(log, "{}", row(step)))
            }
        }
    })
}

/// After its loop it waits, as in a long call. With `finish`, it has finished its saver before.
fn solver() -> ExitCode {
    qoe::run(|rt| {
        let (mut step, mut saver) = rt.resume("main", || 0_u64)?;
        println!("from {step}");
        let (finishes, total) = (env::args().nth(1).is_some(), 12);
        rt.set_total(total);
        while step < total {
            // Without `finish`, only a run of some length is worth a save that nobody has asked for.
            thread::sleep(std::time::Duration::from_millis(if finishes { 0 } else { 600 }));
            qoe::progress::meter!("steps").tick();
            step += 1;
            saver.safepoint(&step)?;
        }
        let _live = if finishes { (saver.finish(&step), None).1 } else { Some(saver) };
        println!("solved");
        next_order();
        Ok(())
    })
}

fn table(steps: u32) -> String {
    (1..=steps).fold("step,root\n".to_owned(), |all, step| {
        all + &format!("{step},{}\n", f64::from(step).sqrt())
    })
}

fn launch<'a>(lab: &'a Lab, args: &str, settings: &[(&str, u32)]) -> Launch<'a> {
    let set = |launch: Launch<'a>, (name, value): &(&str, u32)| {
        launch.env(&format!("QOE_TEST_{name}"), value.to_string())
    };
    settings.iter().fold(lab.subject(writer).args(args).env("QOE_DIR", ""), set)
}

fn run(lab: &Lab, args: &str, settings: &[(&str, u32)]) -> Ended {
    launch(lab, args, settings).finish()
}

#[track_caller]
fn assert_holds(lab: &Lab, name: &str, expected: &str) {
    let text = fs::read_to_string(lab.path(name)).unwrap();
    assert!(
        text == expected,
        "{name} has {} lines for {}",
        text.lines().count(),
        expected.lines().count()
    );
}

fn a_table_is_whole_after_stops_however_it_was_opened() {
    for way in ["output", "created", "early", "earlier-stage", "at-the-end"] {
        let lab = Lab::new();
        for stop in [1, 2000, 2001] {
            run(&lab, way, &[("STOP", stop)]).exited(75);
        }
        assert!(run(&lab, way, &[]).exited(0).stdout.ends_with("from 2001\n"));
        assert_holds(&lab, "out.txt", &table(5000));
        assert!(!lab.path(".qoe/claims").exists() && !lab.path(".qoe/held").exists());
    }
}

fn after_a_kill_a_created_table_goes_on_if_no_row_is_missing_and_is_refused_if_one_is() {
    for way in ["created", "early"] {
        let lab = Lab::new();
        run(&lab, way, &[("SAVE", 1000), ("KILL", 3000)]).died_of(SIGKILL).said("rt.output");
        assert_eq!(run(&lab, way, &[]).exited(0).first_step(), 1000);
        assert_holds(&lab, "out.txt", &table(5000));

        // The last rows before this checkpoint never leave the program's buffer.
        run(&lab, way, &[("SAVE", 1000), ("KILL", 1001)]).died_of(SIGKILL);
        let left = fs::read_to_string(lab.path("out.txt")).unwrap();
        for _ in 0..2 {
            run(&lab, way, &[]).exited(1).said("rows may have been lost").said("QOE_RESUME=never");
            assert_holds(&lab, "out.txt", &left);
        }
        launch(&lab, way, &[]).env("QOE_RESUME", "never").finish().exited(0).said("set aside");
        assert_holds(&lab, "out.txt", &table(5000));
        assert_holds(&lab, ".qoe/unfinished-1/out.txt", &left);
    }
}

fn a_created_file_that_is_no_table_is_refused_and_kept_unless_the_run_is_forced() {
    let lab = Lab::new();
    run(&lab, "words", &[("STOP", 10)]).exited(75);
    let left = fs::read_to_string(lab.path("out.txt")).unwrap();
    run(&lab, "words", &[]).exited(1).said(r#"creates "out.txt" anew"#);
    assert_holds(&lab, "out.txt", &left);
    launch(&lab, "words", &[]).env("QOE_RESUME", "force").finish().exited(0);
    assert_eq!(fs::read_to_string(lab.path("out.txt")).unwrap().matches("heads").count(), 2500);
}

fn a_log_that_is_appended_to_causes_no_refusal() {
    let lab = Lab::new();
    run(&lab, "log out.log", &[("SAVE", 10), ("KILL", 20)]).died_of(SIGKILL);
    run(&lab, "log out.log", &[("STOP", 30)]).exited(75);
    assert_eq!(run(&lab, "log out.log", &[]).exited(0).never_said("warning").first_step(), 30);
    assert_eq!(fs::read_to_string(lab.path("out.log")).unwrap().lines().count(), 5010);
    run(&lab, "log out.txt", &[]).exited(0).said("keeps \"out.txt\" open to append");
}

fn a_table_that_each_step_appends_to_goes_back_with_the_state() {
    for way in ["appended", "begun"] {
        let lab = Lab::new();
        run(&lab, way, &[("KILL", 5)]).died_of(SIGKILL);
        run(&lab, way, &[("SAVE", 10), ("KILL", 20)]).died_of(SIGKILL);
        run(&lab, way, &[("STOP", 30)]).exited(75).said("moved to \".qoe/cut/out.txt\"");
        run(&lab, way, &[("STEPS", 100)]).exited(0).never_said("warning").never_said("moved");
        assert_holds(&lab, "out.txt", &table(100));
        assert!(!lab.path(".qoe/appended").exists());
    }
}

fn a_table_that_stays_open_to_append_is_whole_or_refused() {
    let lab = Lab::new();
    run(&lab, "buffered", &[("STOP", 2)]).exited(75);
    run(&lab, "buffered", &[("SAVE", 1000), ("KILL", 3000)]).died_of(SIGKILL);
    run(&lab, "buffered", &[("STOP", 1002)]).exited(75);
    run(&lab, "buffered", &[]).exited(0).never_said("warning");
    assert_holds(&lab, "out.txt", &table(5000));

    // The last rows before this checkpoint never leave the program's buffer.
    let lab = Lab::new();
    run(&lab, "buffered", &[("SAVE", 1000), ("KILL", 1001)]).died_of(SIGKILL);
    let left = fs::read_to_string(lab.path("out.txt")).unwrap();
    run(&lab, "buffered", &[]).exited(1).said("open to append, and rows may have been lost");
    assert_holds(&lab, "out.txt", &left);

    // Without a buffer no row is lost, although uneven steps cannot show that.
    let lab = Lab::new();
    run(&lab, "uneven", &[("SAVE", 10), ("KILL", 20)]).died_of(SIGKILL);
    run(&lab, "uneven", &[("SAVE", 30), ("KILL", 30)]).died_of(SIGKILL);
    run(&lab, "uneven", &[("STEPS", 50)]).exited(0);
    let roots = String::from_iter((1..=50).map(|step| format!("{}\n", f64::from(step).sqrt())));
    assert_holds(&lab, "out.txt", &roots);
}

fn a_table_that_a_release_has_appended_to_goes_back_with_the_state() {
    let (lab, sample) =
        (Lab::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/appended-v2/."));
    assert!(Command::new("cp").args(["-r", sample]).arg(lab.path("")).status().unwrap().success());
    let ended = launch(&lab, "appended", &[("STEPS", 30)]).env("QOE_DIR", "run").finish();
    assert_eq!(ended.exited(0).said("moved to").first_step(), 10);
    assert_holds(&lab, "out.txt", &table(30));
}

fn a_table_that_another_job_appends_to_loses_no_row() {
    let lab = Lab::new();
    run(&lab, "appended first", &[("SAVE", 10), ("KILL", 20)]).died_of(SIGKILL);
    run(&lab, "appended second", &[("STEPS", 7)]).exited(0);
    let before = fs::read_to_string(lab.path("out.txt")).unwrap();
    run(&lab, "appended first", &[("STEPS", 30)]).exited(0).said("cannot be taken back");
    assert!(fs::read_to_string(lab.path("out.txt")).unwrap().starts_with(&before));
}

fn a_call_of_exit_completes_the_outputs_and_counts_as_finished() {
    let lab = Lab::new();
    run(&lab, "exit", &[("SAVE", 10)]).exited(0);
    assert_holds(&lab, "out.txt", &table(5000));
    assert_eq!(run(&lab, "exit", &[]).exited(0).said("has finished before").first_step(), 0);
}

fn an_output_that_cannot_be_written_fails_the_run_even_if_the_program_does_not_notice() {
    for (way, steps) in [("output", 500), ("exit", 500), ("careless", 20_000)] {
        let lab = Lab::new();
        let mut launch = launch(&lab, way, &[("STEPS", steps)]).ignoring(SIGXFSZ);
        // SAFETY: the closure makes one system call.
        unsafe { launch.command.pre_exec(|| Ok(setrlimit(Resource::RLIMIT_FSIZE, 8192, 8192)?)) };
        launch.finish().exited(1).said(r#"cannot write "out.txt": File too large"#);
        run(&lab, way, &[("STEPS", steps)]).exited(0).never_said("has finished");
        assert_holds(&lab, "out.txt", &table(steps));
    }
}

fn a_fresh_start_leaves_the_file_of_an_unfinished_run_alone() {
    for way in ["output", "created", "early"] {
        let (lab, other) = (Lab::new(), format!("{way} -v"));
        run(&lab, way, &[("STOP", 100)]).exited(75);
        run(&lab, &other, &[]).exited(1).said(r#"would empty "out.txt""#).said("QOE_RESUME=never");
        assert_eq!(run(&lab, way, &[]).exited(0).first_step(), 100);
        assert_holds(&lab, "out.txt", &table(5000));

        run(&lab, &other, &[("STOP", 100)]).exited(75);
        launch(&lab, way, &[]).env("QOE_RESUME", "never").finish().exited(0);
        assert_holds(&lab, ".qoe/unfinished-1/out.txt", &table(100));
    }
}

fn running_a_finished_command_again_sets_its_results_aside_once() {
    for way in ["output", "created"] {
        let lab = Lab::new();
        run(&lab, way, &[("STEPS", 50)]).exited(0);
        run(&lab, way, &[("KILL", 4000)])
            .died_of(SIGKILL)
            .said("has finished before")
            .said(".qoe/previous");
        run(&lab, way, &[("STEPS", 60)]).exited(0).never_said("before").never_said("aside");
        assert_holds(&lab, ".qoe/previous/out.txt", &table(50));
        run(&lab, way, &[]).exited(0).said("checkpoints-previous");
        assert_holds(&lab, ".qoe/previous/out.txt", &table(60));
    }
}

fn a_finished_run_is_extended_with_force() {
    let lab = Lab::new();
    run(&lab, "output", &[("STEPS", 1000)]).exited(0);
    for (from, to) in [(1000, 2000), (2000, 2001)] {
        let ended = launch(&lab, "output", &[("STEPS", to)]).env("QOE_RESUME", "force").finish();
        assert_eq!(ended.exited(0).first_step(), from);
        assert_holds(&lab, "out.txt", &table(to));
    }
}

fn a_stage_that_has_ended_is_saved_before_a_long_call() {
    for (args, signal) in [("finish", SIGTERM), ("finish", SIGKILL), ("", SIGTERM)] {
        let lab = Lab::new();
        let mut run = lab.subject(solver).args(args).working();
        assert_eq!(run.line(), "solved");
        if (args, signal) != ("finish", SIGTERM) {
            run.event("checkpoint", 1);
        }
        let ended = run.end_with(signal).never_said("warning");
        assert_eq!(ended.status.code(), (signal == SIGTERM).then_some(75));
        assert_eq!(lab.subject(solver).args(args).finish().exited(0).first_step(), 12);
    }
}

cases! {
    subjects: [writer, solver],
    tests: [
        a_table_is_whole_after_stops_however_it_was_opened,
        after_a_kill_a_created_table_goes_on_if_no_row_is_missing_and_is_refused_if_one_is,
        a_created_file_that_is_no_table_is_refused_and_kept_unless_the_run_is_forced,
        a_log_that_is_appended_to_causes_no_refusal,
        a_table_that_each_step_appends_to_goes_back_with_the_state,
        a_table_that_stays_open_to_append_is_whole_or_refused,
        a_table_that_a_release_has_appended_to_goes_back_with_the_state,
        a_table_that_another_job_appends_to_loses_no_row,
        a_call_of_exit_completes_the_outputs_and_counts_as_finished,
        an_output_that_cannot_be_written_fails_the_run_even_if_the_program_does_not_notice,
        a_fresh_start_leaves_the_file_of_an_unfinished_run_alone,
        running_a_finished_command_again_sets_its_results_aside_once,
        a_finished_run_is_extended_with_force,
        a_stage_that_has_ended_is_saved_before_a_long_call,
    ],
}
