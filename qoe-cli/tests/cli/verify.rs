//! `qoe verify`, with programs that link qoe, which a copy of this binary plays.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::SIGINT;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use crate::Outcome;
use crate::lab::{Lab, is_alive};
use crate::linked::exit_with;

/// Shell words that start the subject, which does what the variable `TRAITS` lists.
const SUBJECT: &str = "\"$SUBJECT\" --exact --nocapture verify::a_right_program_agrees";

#[derive(Serialize, Deserialize)]
struct State {
    step: u64,
    sum: u64,
    #[serde(skip)]
    skipped: u64,
}

fn append(path: &str) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

fn be_the_subject(traits: &str) -> ! {
    let has = |name| traits.split(' ').any(|it| it == name);
    exit_with(qoe::run(|rt| {
        let start = Instant::now();
        let seed = match () {
            () if has("unseeded") => fastrand::u64(..),
            () if has("stdin") => io::read_to_string(io::stdin())?.trim().parse()?,
            () => 1,
        };
        let (mut state, mut saver) =
            rt.resume("main", || State { step: 0, sum: seed, skipped: 7 })?;
        println!("\nstarting at step {}", state.step);
        if has("fails") && state.step > 0 {
            return Err("the mesh is gone".into());
        }
        let table = rt.output(std::env::var("TABLE").unwrap_or("table.csv".into()))?;
        writeln!(append("run.log")?, "started in {:?}", std::env::current_dir()?)?;
        let mut rows = has("appends").then(|| append("rows.txt")).transpose()?;
        let mut outside = 0;
        while state.step < if has("endless") { 100_000 } else { 50 } {
            std::thread::sleep(Duration::from_millis(5));
            state.step += 1;
            state.sum =
                state.sum.wrapping_mul(48271) ^ if has("skips") { state.skipped } else { 0 };
            outside += state.step;
            writeln!(table, "{},{}", state.step, state.sum)?;
            println!("step {}", state.step);
            if let Some(rows) = &mut rows {
                // If its first number grew, qoe would continue the file and double nothing.
                writeln!(rows, "{}", 1000 - state.step)?;
                std::thread::sleep(Duration::from_millis(1));
            }
            if !has("never_saves") {
                saver.safepoint(&state)?;
            }
        }
        let timing =
            format!(" in {:?}, or {} s", start.elapsed(), start.elapsed().as_secs_f64().ceil());
        let total = if has("outside") { outside } else { state.sum };
        println!("total {total}{}", if has("timed") { &timing } else { "" });
        Ok(())
    }))
}

/// A user's folder, and the place for the copies.
struct User {
    lab: Lab,
    temporary: TempDir,
}

impl User {
    fn new() -> Self {
        Self { lab: Lab::new(), temporary: tempfile::tempdir().unwrap() }
    }

    fn command(&self, options: &[&str], traits: &str, script: &str) -> Command {
        let mut command =
            self.lab.outsider(&[&["verify"], options, &["sh", "-c", script]].concat());
        command.env("TRAITS", traits).env("TMPDIR", self.temporary.path());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    #[track_caller]
    fn run(&self, command: &mut Command, status: i32, sayings: &[&str]) -> Outcome {
        let outcome = Outcome::from(command.output().unwrap());
        let screen = format!("{}{}", outcome.stderr, outcome.stdout);
        assert_eq!(outcome.status, Some(status), "{screen}");
        sayings.iter().for_each(|it| assert!(screen.contains(it), "no {it:?} in\n{screen}"));
        assert_eq!(fs::read_dir(&self.temporary).unwrap().count(), 0, "a copy is left");
        outcome
    }
}

#[track_caller]
fn verify(options: &[&str], traits: &str, status: i32, sayings: &[&str]) -> Outcome {
    let user = User::new();
    user.run(&mut user.command(options, traits, SUBJECT), status, sayings)
}

#[test]
fn a_right_program_agrees() {
    if let Ok(traits) = std::env::var("TRAITS") {
        be_the_subject(&traits);
    }
    let sayings =
        ["trial 4 of 4", "resumes to the same results", "table.csv", "in the mode serial"];
    verify(&[], "", 0, &sayings);
}

#[test]
fn a_skipped_field_is_found_with_its_file_and_line() {
    let outcome = verify(&["--json", "--seed", "5"], "skips", 1, &[]);
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let finding = &report["finding"];
    assert_eq!((&report["verdict"], &report["seed"]), (&"differ".into(), &5.into()), "{report}");
    assert_eq!(finding["file"], "table.csv");
    let step = format!("{},", finding["line"]);
    let values = ["undisturbed", "resumed"].map(|run| finding[run].as_str().unwrap());
    assert!(values[0] != values[1] && values.iter().all(|it| it.starts_with(&step)), "{report}");
    assert!(report["likely_causes"][0].as_str().unwrap().contains("serde(skip)"));
}

#[test]
fn a_sum_outside_the_state_is_found_beside_a_timing() {
    let sayings = ["standard output differs", "undisturbed: total 1275 in", "outside the state"];
    verify(&[], "outside timed", 1, &sayings);
}

#[test]
fn timings_are_left_out_and_named() {
    verify(&[], "timed", 0, &["Left out:", " in *, or "]);
}

#[test]
fn rows_that_a_kill_doubles_are_found_unless_other_outputs_are_named() {
    // A stop that comes just after the saver has gone acts as a kill, so either may show it first.
    verify(&[], "appends", 1, &["s, rows.txt differs", "too long", "is appended to"]);
    verify(&["--output", "./*.csv"], "appends", 0, &["table.csv"]);
    verify(&["--output", "*.vtk"], "", 2, &["no file that matches \"*.vtk\""]);
}

#[test]
fn a_program_that_fails_only_when_resumed_differs() {
    verify(&[], "fails", 1, &["fails with status 1,", "the mesh is gone"]);
}

#[test]
fn without_evidence_it_cannot_tell() {
    verify(&["--output", "table.csv"], "unseeded", 2, &["do not repeat", "random seed"]);
    verify(&[], "never_saves", 2, &["never resumed", "`safepoint`"]);
    let user = User::new();
    for (script, saying) in [
        ("echo 12345", "does not link qoe"),
        ("printf 'no \\033[2J input' >&2; exit 3", "| no \\u{1b}[2J input"),
        (&format!("QOE_POLICY= {SUBJECT}"), "QOE_POLICY itself"),
    ] {
        user.run(&mut user.command(&[], "", script), 2, &[saying]);
    }
    user.run(&mut user.lab.outsider(&["verify", "./absent"]), 2, &["cannot run"]);
}

#[test]
fn a_refusal_after_kills_is_told_apart_from_how_stops_fared() {
    // It stands for a program that declines to go on when its last run has not ended in order.
    let script = format!(
        r#"log=$(echo .qoe/*/events.jsonl)
        if [ -e "$log" ] && [ $(grep -c '"started"' "$log") != $(grep -c '"ended"' "$log") ]; then
            printf '\n%s\n' '{{"event":"refused","message":"out.txt cannot go on"}}' >> "$log"; exit 1
        fi
        exec {SUBJECT}"#
    );
    let user = User::new();
    let sayings = ["agree after stops, but the program refuses", "| out.txt cannot go on"];
    user.run(&mut user.command(&[], "", &script), 2, &sayings);
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let each = |path: PathBuf| {
        let mut all = if path.is_dir() { contents(&path) } else { BTreeMap::new() };
        all.insert(path.clone(), fs::read(&path).unwrap_or_default());
        all
    };
    paths.flat_map(each).collect()
}

#[test]
fn nothing_of_the_users_changes_by_any_way_of_naming_it() {
    let user = User::new();
    let (lab, top) = (&user.lab, user.lab.path(""));
    for folder in ["my sim/.qoe/old", "my sim/target", "data"] {
        fs::create_dir_all(lab.path(folder)).unwrap();
    }
    let old = ["my sim/table.csv", "my sim/.qoe/old/lock", "data/a", "data/b", "data/c", "data/d"];
    old.iter().for_each(|name| lab.write(name, "old\n"));
    lab.write("my sim/target/CACHEDIR.TAG", "");
    lab.write("my sim/target/unused", "");
    lab.write(
        "my sim/target/job.sh",
        &format!("cd '{0}my sim'; echo new > {0}data/d", top.display()),
    );
    std::os::unix::fs::symlink(lab.path("data/a"), lab.path("my sim/link")).unwrap();
    File::create(lab.path("my sim/huge")).unwrap().set_len(65 << 20).unwrap();
    let before = contents(&top);

    let script = format!(
        "set -e; [ $(ls target | wc -l) = 1 ]; . target/job.sh
        for file in link ../data/b {}data/c; do cp ../data/d $file; done; exec {SUBJECT}",
        top.display()
    );
    let mut command = user.command(&[], "", &script);
    command.current_dir(lab.path("my sim")).env("TABLE", lab.path("my sim/table.csv"));
    command.envs([("QOE_DIR", "mine"), ("QOE_RESUME", "never"), ("SLURM_RESTART_COUNT", "1")]);
    user.run(
        &mut command,
        0,
        &["data/a\n", "data/b\n", "data/c\n", "data/d\n", "names it:\n  huge"],
    );
    assert!(contents(&top) == before, "{:?}", contents(&top).keys());
}

#[test]
fn a_program_that_finds_its_own_way_into_the_users_folder_is_ended() {
    let user = User::new();
    let mut command = user.command(&[], "endless", &format!("TABLE=$HOME/mine.csv {SUBJECT}"));
    user.run(command.env("HOME", user.lab.path("")), 2, &["writes to your own", "mine.csv"]);
}

#[test]
fn each_run_gets_the_standard_input_of_a_file_or_a_pipe() {
    let user = User::new();
    user.lab.write("seed", "12\n");
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"12\n").unwrap();
    drop(writer);
    for input in [Stdio::from(File::open(user.lab.path("seed")).unwrap()), reader.into()] {
        user.run(user.command(&[], "stdin", SUBJECT).stdin(input), 0, &["same results"]);
    }
}

#[test]
fn a_bound_on_its_time_ends_a_long_program_with_no_verdict() {
    verify(&["--time", "300ms"], "endless", 2, &["before the first run had finished", "smaller"]);
}

#[test]
fn ctrl_c_leaves_no_process_and_no_copy() {
    let user = User::new();
    let mut command =
        user.command(&[], "endless", &format!("echo $$ > $TMPDIR/id; exec {SUBJECT}"));
    let running = user.lab.spawn(command.stdout(Stdio::null()).stderr(Stdio::null()));
    let mut id = String::new();
    user.lab.wait_until("the subject", || {
        let copy = fs::read_dir(&user.temporary).unwrap().flatten().next();
        id = copy
            .and_then(|it| fs::read_to_string(it.path().join("tmp/id")).ok())
            .unwrap_or_default();
        id.ends_with('\n')
    });
    let copy = fs::read_dir(&user.temporary).unwrap().next().unwrap().unwrap();
    assert_eq!(copy.metadata().unwrap().mode() & 0o077, 0, "others can read the copy");
    running.signal(SIGINT);
    assert_eq!(running.wait().signal(), Some(SIGINT as i32));
    assert!(!is_alive(&id));
    assert_eq!(fs::read_dir(&user.temporary).unwrap().count(), 0);
}
