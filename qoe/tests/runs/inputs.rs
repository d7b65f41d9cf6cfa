//! The problem is what the program has read: which changes refuse a checkpoint, and which do not.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::process::{ExitCode, Stdio};
use std::time::SystemTime;
use std::{env, io};

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use qoe::Job;

use crate::rig::subject::{plain_work, work};
use crate::rig::{Ended, Lab, Launch, cases};

/// Reads as a simulation does: a variable, a file before the run, and others within it. It writes to what
/// its arguments after `--log` name. What `--in=` names it leaves to someone else.
fn reader() -> ExitCode {
    let _ = (env::var("SEED"), env::var("TERM"), env::var("VERBOSE"), fs::read("early.toml"));
    let job = Job::new().ignore_variable("VERBOSE").ignore_file("colours.toml");
    job.run(|rt| {
        let _ = (fs::read("mesh.txt"), fs::read("colours.toml"), fs::read("/etc/hostname"));
        let _ = env::var("TMPDIR").map(|dir| fs::read(format!("{dir}/staged.txt")));
        let _ = env::current_dir().map(|dir| fs::read(dir.join("absolute.txt")));
        // SAFETY: both are C strings, and the stream is closed once.
        unsafe {
            libc::fopen(c"by-c.txt".as_ptr(), c"r".as_ptr()).as_mut().map(|it| libc::fclose(it))
        };
        let update = |name| File::options().read(true).write(true).open(name);
        let _ = update("writable.txt").map(io::read_to_string);
        let _ = update("ledger.txt").and_then(|file| file.write_at(b"+", file.metadata()?.len()));
        if fs::read("cache.bin").is_err() {
            fs::write("cache.new", "made here")
                .and_then(|()| fs::rename("cache.new", "cache.bin"))?;
        }
        for log in env::args().skip_while(|argument| argument != "--log").skip(1) {
            writeln!(File::options().append(true).create(true).open(log)?, "started")?;
        }
        work(rt, |order, _, _| Ok(format!("{:?}", fs::write(order, "result"))))
    })
}

/// Reads all of its standard input, when its argument says, and then stops by itself after one step.
fn consumer() -> ExitCode {
    let place = env::args().nth(1).unwrap();
    let read = |here| drop((place == here).then(|| io::stdin().read_to_end(&mut Vec::new())));
    read("before");
    qoe::run(|rt| {
        read("within");
        let (step, mut saver) = rt.resume("main", || (read("init"), 0_u64).1)?;
        println!("from {step}");
        rt.request_stop();
        Ok(saver.safepoint(&(step + 1))?)
    })
}

/// Takes a folder of inputs after its first safe point, writes a result for each, and stops by itself.
fn batch() -> ExitCode {
    qoe::run(|rt| {
        let _ = std::path::Path::new("dark.cal").exists();
        let inputs: Vec<_> = fs::read_dir("data")?.flatten().map(|entry| entry.path()).collect();
        let (step, mut saver) = rt.resume("main", || 0_u64)?;
        saver.safepoint(&step)?;
        fs::create_dir_all("out")?;
        for input in inputs.iter().filter(|it| step == 0 && it.extension() == Some("txt".as_ref()))
        {
            fs::write(format!("out/{}", input.file_name().unwrap().display()), fs::read(input)?)?;
        }
        println!("{} results", fs::read_dir("out")?.count());
        rt.request_stop();
        Ok(saver.safepoint(&(step + 1))?)
    })
}

fn tidy() -> ExitCode {
    qoe::run(|_| Ok(fs::remove_dir_all("out")?))
}

fn a_program_can_remove_a_folder_of_results() {
    let lab = lab_after_a_batch();
    lab.subject(tidy).env("QOE_DIR", "second").finish().exited(0);
    assert!(!lab.path("out").exists());
}

fn lab_after_a_batch() -> Lab {
    let lab = Lab::new();
    fs::create_dir(lab.path("data")).unwrap();
    ["data/a.txt", "data/b.txt"].iter().for_each(|name| fs::write(lab.path(name), "1").unwrap());
    lab.subject(batch).finish().exited(75);
    lab
}

fn a_folder_of_inputs_is_compared_with_the_files_that_were_read_late() {
    let lab = lab_after_a_batch();
    fs::write(lab.path("data/notes.md"), "unrelated").unwrap();
    assert!(lab.path("out/.qoe").exists());
    assert_eq!(lab.subject(batch).finish().exited(75).stdout, "2 results\n");
    for (name, cause) in [("data/c.txt", r#"the folder "data""#), ("dark.cal", "was not there")] {
        fs::write(lab.path(name), "1").unwrap();
        refused(lab.subject(batch), cause);
        fs::remove_file(lab.path(name)).unwrap();
    }
    fs::write(lab.path("data/b.txt"), "2").unwrap();
    refused(lab.subject(batch), r#""data/b.txt" has changed"#);
}

fn the_results_of_earlier_steps_are_kept_from_other_runs_and_missed() {
    let lab = lab_after_a_batch();
    lab.subject(batch).env("QOE_DIR", "second").finish().exited(1).said("would empty");
    fs::remove_file(lab.path("out/a.txt")).unwrap();
    refused(lab.subject(batch), r#"looks for "out/a.txt""#);
}

fn helpful() -> ExitCode {
    qoe::run(|rt| match env::args().next_back().unwrap().as_str() {
        "--help" => Ok(()),
        "-h" | "usage" => std::process::exit(0),
        _ => plain_work(rt),
    })
}

#[track_caller]
fn stop(launch: Launch<'_>) -> u64 {
    launch.working().end_with(SIGTERM).exited(75).first_step()
}

#[track_caller]
fn refused(launch: Launch<'_>, cause: &str) -> Ended {
    launch.finish().exited(1).said(cause).said("QOE_RESUME=never ").said("QOE_RESUME=force ")
}

const FILES: [&str; 7] =
    ["early.toml", "writable.txt", "mesh.txt", "absolute.txt", "by-c.txt", "a.dat", "b.dat"];

fn lab_with_files() -> Lab {
    let lab = Lab::new();
    FILES.iter().for_each(|name| fs::write(lab.path(name), format!("{name} 1")).unwrap());
    lab
}

fn each_file_that_is_read_or_named_is_compared() {
    let lab = lab_with_files();
    let launch = || lab.subject(reader).args("a.dat --in=b.dat");
    stop(launch());
    for name in FILES {
        fs::write(lab.path(name), format!("{name} 2")).unwrap();
        assert_eq!(refused(launch(), &format!("{name:?} has changed")).stdout, "");
        fs::write(lab.path(name), format!("{name} 1")).unwrap();
        // What is compared is carried from one run to the next.
        assert!(stop(launch()) > 0);
    }
    assert_eq!(lab.events("refused").len(), FILES.len());
}

fn a_file_that_comes_or_goes_is_a_change() {
    let lab = Lab::new();
    fs::write(lab.path("early.toml"), "1").unwrap();
    stop(lab.subject(reader));
    fs::write(lab.path("mesh.txt"), "1").unwrap();
    refused(lab.subject(reader), r#""mesh.txt" was not there"#);
    ["mesh.txt", "early.toml"].iter().for_each(|name| fs::remove_file(lab.path(name)).unwrap());
    refused(lab.subject(reader), r#""early.toml" is gone"#);
    assert_eq!(lab.stored("manifest").len(), 1);
    lab.subject(reader).env("QOE_RESUME", "force").finish().exited(0).said("is gone");
}

fn a_variable_that_is_read_is_compared_and_its_value_is_stored_nowhere() {
    let lab = Lab::new();
    let launch = |seed| lab.subject(reader).env("SEED", seed);
    stop(launch("first-secret"));
    refused(launch("second-secret"), "the variable SEED has changed")
        .said("QOE_DIR=")
        .never_said("secret");
    refused(lab.subject(reader), "the variable SEED was set");
    let mut running = launch("first-secret").working();
    launch("second-secret").finish().exited(1).said("differ only in a variable");
    running.ask("save");
    running.finish().exited(0);
    let mut grep = std::process::Command::new("grep");
    assert_eq!(grep.args(["-r", "secret"]).arg(lab.path("")).status().unwrap().code(), Some(1));
}

fn the_login_the_node_and_the_batch_job_may_change() {
    let lab = Lab::new();
    let launch = |number: &str| {
        let scratch = lab.path(format!("scratch-{number}"));
        fs::create_dir(&scratch).unwrap();
        fs::write(scratch.join("staged.txt"), if number == "4" { "other" } else { "same" })
            .unwrap();
        let names = [
            "TERM",
            "HOSTNAME",
            "SSH_TTY",
            "SLURM_JOB_ID",
            "SLURM_RESTART_COUNT",
            "SLURMD_NODENAME",
            "UNREAD",
            "VERBOSE",
        ];
        names
            .iter()
            .fold(lab.subject(reader), |launch, name| launch.env(name, number))
            .env("TMPDIR", scratch)
    };
    for number in ["1", "2", "3"] {
        assert_eq!(stop(launch(number)) > 0, number != "1");
        fs::remove_dir_all(lab.path(format!("scratch-{number}"))).unwrap();
    }
    refused(launch("4"), r#""scratch-4/staged.txt" differs"#);
}

fn an_input_may_be_touched_or_copied_and_other_files_edited() {
    let lab = lab_with_files();
    stop(lab.subject(reader).args("--in=a.dat"));
    for name in FILES {
        fs::copy(lab.path(name), lab.path("copy")).unwrap();
        fs::rename(lab.path("copy"), lab.path(name)).unwrap();
    }
    for name in ["notes.md", "colours.toml", "cache.bin", "b.dat"] {
        fs::write(lab.path(name), "edited").unwrap();
    }
    fs::copy(lab.path("a.dat"), lab.path("copy.dat")).unwrap();
    refused(lab.subject(reader).args("--in=b.dat"), r#""b.dat" is given in the place of "a.dat""#);
    assert!(stop(lab.subject(reader).args("--in=copy.dat")) > 0);
}

fn a_folder_may_move_with_the_paths_into_it() {
    let (old, new) = (lab_with_files(), Lab::new());
    let launch = |lab| {
        Lab::subject(lab, reader).env("QOE_DIR", "").args(lab.path("a.dat").to_str().unwrap())
    };
    stop(launch(&old));
    for entry in fs::read_dir(old.path("")).unwrap().map(Result::unwrap) {
        fs::rename(entry.path(), new.path(entry.file_name())).unwrap();
    }
    assert!(stop(launch(&new)) > 0);
    fs::write(new.path("a.dat"), "other").unwrap();
    refused(launch(&new), r#""a.dat" has changed"#);
}

fn outputs_and_logs_that_arguments_name_are_no_inputs() {
    let lab = Lab::new();
    let launch = || lab.subject(reader).args("result.txt other.log --log run.log");
    ["result.txt", "other.log", "run.log", "ledger.txt"]
        .iter()
        .for_each(|name| fs::write(lab.path(name), "old").unwrap());
    let mut run = launch().working();
    // As a child process or `tee` would.
    fs::write(lab.path("other.log"), "written by another").unwrap();
    let saved = run.ask("save");
    run.ask("result.txt");
    run.end_with(SIGKILL);
    fs::write(lab.path("other.log"), "and once more").unwrap();
    assert_eq!(fs::read_to_string(lab.path("ledger.txt")).unwrap(), "old+");
    assert_eq!(stop(launch()).to_string(), saved);
}

fn standard_input_is_compared_as_a_file_and_as_a_pipe_whenever_it_is_read() {
    for (place, is_pipe) in
        ["before", "within", "init"].iter().flat_map(|it| [(it, false), (it, true)])
    {
        let lab = Lab::new();
        let run = |text: &str| {
            let mut launch = lab.subject(consumer).args(place);
            fs::write(lab.path("new"), text)
                .and_then(|()| fs::rename(lab.path("new"), lab.path("in")))
                .unwrap();
            let (pipe, mut writer) = io::pipe().unwrap();
            writer.write_all(text.as_bytes()).unwrap();
            drop(writer);
            launch.command.stdin(if is_pipe {
                Stdio::from(pipe)
            } else {
                File::open(lab.path("in")).unwrap().into()
            });
            launch.finish()
        };
        run("t = 2.0").exited(75);
        run("t = 3.0").exited(1).said("standard input has changed");
        assert_eq!(run("t = 2.0").exited(75).first_step(), 1);
    }
}

fn every_byte_of_a_large_input_counts_also_after_it_has_been_touched() {
    let lab = Lab::new();
    let file = File::create(lab.path("mesh.txt")).unwrap();
    file.set_len(100 << 30).unwrap();
    file.write_all_at(&vec![7; 80 << 20], 50 << 30).unwrap();
    stop(lab.subject(reader));
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let reached = stop(lab.subject(reader));
    assert!(reached > 0);

    let saved = lab.stored("manifest");
    file.write_all_at(&[8], (50 << 30) + (70 << 20))
        .and_then(|()| file.set_modified(SystemTime::UNIX_EPOCH))
        .unwrap();
    let mut run = lab.subject(reader).start();
    run.tell("save");
    run.finish().exited(1).said(r#""mesh.txt" has changed"#);
    assert_eq!(lab.stored("manifest"), saved);
}

fn a_restarted_job_skips_only_the_steps_whose_inputs_it_has_finished() {
    let lab = Lab::new();
    let step = |seed, restarts| {
        lab.subject(reader)
            .env("SLURM_JOB_ID", "7")
            .env("SLURM_RESTART_COUNT", restarts)
            .env("SEED", seed)
    };
    step("1", "0").finish().exited(0);
    stop(step("2", "0"));
    step("1", "1").finish().exited(0).said("finished before");
    assert!(step("2", "1").finish().exited(0).first_step() > 0);
    assert_eq!(step("3", "1").finish().exited(0).never_said("before").first_step(), 0);
}

fn asking_for_help_leaves_no_folder_and_touches_no_run() {
    let lab = Lab::new();
    for args in ["--help", "-h", "--size 3 -h", "usage"] {
        lab.subject(helpful)
            .env("QOE_DIR", "")
            .env("TMPDIR", lab.path(""))
            .args(args)
            .finish()
            .exited(0);
        assert_eq!(fs::read_dir(lab.path("")).unwrap().count(), 0, "{args}");
    }
    stop(lab.subject(helpful).args("work"));
    assert_eq!(lab.subject(helpful).args("--help").finish().exited(0).stderr, "");
    assert!(stop(lab.subject(helpful).args("work")) > 0);
}

cases! {
    subjects: [reader, consumer, batch, tidy, helpful],
    tests: [
        each_file_that_is_read_or_named_is_compared,
        a_file_that_comes_or_goes_is_a_change,
        a_program_can_remove_a_folder_of_results,
        a_folder_of_inputs_is_compared_with_the_files_that_were_read_late,
        the_results_of_earlier_steps_are_kept_from_other_runs_and_missed,
        a_variable_that_is_read_is_compared_and_its_value_is_stored_nowhere,
        the_login_the_node_and_the_batch_job_may_change,
        an_input_may_be_touched_or_copied_and_other_files_edited,
        a_folder_may_move_with_the_paths_into_it,
        outputs_and_logs_that_arguments_name_are_no_inputs,
        standard_input_is_compared_as_a_file_and_as_a_pipe_whenever_it_is_read,
        every_byte_of_a_large_input_counts_also_after_it_has_been_touched,
        a_restarted_job_skips_only_the_steps_whose_inputs_it_has_finished,
        asking_for_help_leaves_no_folder_and_touches_no_run,
    ],
}
