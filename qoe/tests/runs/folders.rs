//! Which folder a run gets, and which checkpoints in it are the run's to resume.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use qoe::Job;

use crate::rig::subject::{plain_work, work, worker};
use crate::rig::{Lab, Launch, cases};

/// Describes its problem as the variables `SIZE` and `MESH` say.
fn describer() -> ExitCode {
    let mut job = Job::new().ignore_flag("-v").ignore_option("--threads").ignore_variable("MESH");
    if env::var_os("ONLY_SIZE").is_some() {
        job = job.ignore_arguments();
    }
    if let Ok(size) = env::var("SIZE") {
        job = job.parameter("size", size);
    }
    env::var_os("MESH").into_iter().fold(job, Job::input).run(plain_work)
}

/// Runs itself as a child when told to. With `THREAD`, it has a second thread from the start.
fn parent() -> ExitCode {
    if env::var_os("THREAD").is_some() {
        std::thread::spawn(|| {
            loop {
                std::thread::park();
            }
        });
    }
    qoe::run(|rt| {
        work(rt, |_, _, _| {
            let child = Command::new(env::current_exe()?).stdin(Stdio::null()).output()?;
            Ok(format!("{child:?}"))
        })
    })
}

fn two_jobs() -> ExitCode {
    let _ = qoe::run(|_| Ok(()));
    qoe::run(|rt| {
        env::set_current_dir("/")?;
        plain_work(rt)
    })
}

/// It wrote the samples of stopped jobs, once with each release, and was stopped at step 3.
fn stored() -> ExitCode {
    Job::new().parameter("size", 6).input("mesh.txt").run(|rt| {
        let (mut step, mut saver) = rt.resume("main", || 0_u32)?;
        let rows = rt.output("rows.txt")?;
        for line in rt.input("mesh.txt")?.lines() {
            step += 1;
            writeln!(rows, "{step} {}", line?)?;
            if step == 3 {
                rt.request_stop();
            }
            saver.safepoint(&step)?;
        }
        Ok(())
    })
}

#[track_caller]
fn stop(launch: Launch<'_>) -> u64 {
    launch.working().end_with(SIGTERM).exited(75).first_step()
}

#[track_caller]
fn resumes(launch: Launch<'_>) -> bool {
    stop(launch) > 0
}

fn the_runs_of_a_sweep_get_folders_of_their_own() {
    let lab = Lab::new();
    let launch = |args: &str| lab.subject(describer).env("QOE_DIR", "").args(args);
    let with_bytes = |bytes: &[u8]| {
        let mut launch = launch("");
        launch.command.arg(OsStr::from_bytes(bytes));
        launch
    };
    let sweep = || {
        let task = |index| launch("a").env("SLURM_ARRAY_TASK_ID", index);
        let sized = |size| launch("a").env("SIZE", size);
        let odd = [with_bytes(b"a b"), with_bytes(b"\xff"), with_bytes(b"\xfe")];
        [launch("a"), launch("a b"), task("1"), task("2"), sized("1"), sized("2")]
            .into_iter()
            .chain(odd)
    };
    assert!(sweep().all(|launch| !resumes(launch)));
    assert!(sweep().all(resumes));

    let program = env::current_exe().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    let key = xxhash_rust::xxh3::xxh3_64(br#"[["a"],{},[]]"#);
    assert!(lab.path(format!(".qoe/{program}-{key:016x}-2/checkpoints")).is_dir());
    assert_eq!(fs::read_dir(lab.path(".qoe")).unwrap().count(), sweep().count());
}

fn only_ignored_arguments_may_change_also_beside_parameters() {
    let lab = Lab::new();
    let launch = |args: &str| lab.subject(describer).env("QOE_DIR", "").args(args);
    stop(launch("a --threads 2"));
    assert!(resumes(launch("-v --threads=8 a")));
    stop(launch("a").env("SIZE", "1"));
    launch("b").env("SIZE", "1").finish().exited(1).said(r#"were "a" and are now "b""#);
    stop(launch("a").env("SIZE", "2").env("ONLY_SIZE", "1"));
    assert!(resumes(launch("b").env("SIZE", "2").env("ONLY_SIZE", "1")));
}

fn a_checkpoint_of_other_arguments_is_refused_unless_forced() {
    let lab = Lab::new();
    let launch = |args: &str| lab.subject(worker).args(args);
    stop(launch("--size 8"));
    let refused = launch("--size 9").finish().exited(1).never_said("resumed");
    assert_eq!(refused.said(r#"were "--size 8" and are now "--size 9""#).stdout, "");
    assert!(resumes(launch("--size 8")));
    let forced = launch("--size 9").env("QOE_RESUME", " Force ").working().end_with(SIGTERM);
    assert!(forced.said("warning: going on from a checkpoint of another problem").first_step() > 0);
    assert!(resumes(launch("--size 9")));
}

fn a_changed_parameter_or_input_is_named() {
    let lab = Lab::new();
    let launch = |size, mesh| lab.subject(describer).env("SIZE", size).env("MESH", mesh);
    launch("8", "a.msh").finish().exited(1).said(r#"cannot read the input "a.msh""#);
    fs::write(lab.path("a.msh"), "1 2 3").unwrap();
    stop(launch("8", "a.msh"));
    stop(launch("8", "a.msh").env("QOE_DIR", ""));
    launch("9", "a.msh").finish().exited(1).said("size was 8 and is now 9");

    fs::rename(lab.path("a.msh"), lab.path("moved.msh")).unwrap();
    fs::write(lab.path("a.msh"), "1 2 4").unwrap();
    for dir in ["run", ""] {
        launch("8", "a.msh").env("QOE_DIR", dir).finish().exited(1).said(r#""a.msh" has changed"#);
    }
    assert!(resumes(launch("8", "moved.msh")));
}

fn never_sets_checkpoints_aside_on_a_jobs_first_attempt_only() {
    let lab = Lab::new();
    let never = || lab.subject(worker).env("QOE_RESUME", "never").env("SLURM_JOB_ID", "7");
    stop(lab.subject(worker).args("other"));
    assert_eq!(never().working().end_with(SIGTERM).said("checkpoints-old-1").first_step(), 0);
    assert!(fs::read_dir(lab.path("run/checkpoints-old-1")).unwrap().count() > 0);
    assert!(resumes(never().env("SLURM_RESTART_COUNT", "1")));
    assert!(!resumes(never().env("SLURM_RESTART_COUNT", "0")));
}

fn after_a_finished_run_the_next_starts_afresh_unless_it_is_a_restart() {
    let lab = Lab::new();
    let job = |id| lab.subject(worker).env("SLURM_JOB_ID", id);
    stop(job("7"));
    assert!(job("7").finish().exited(0).first_step() > 0);
    let skipped = job("7").env("SLURM_RESTART_COUNT", "1").finish().exited(0);
    assert_eq!(skipped.said("finished before").stdout, "");
    // A kill before the first checkpoint must not bring the finished run's back.
    assert_eq!(job("8").working().end_with(SIGKILL).never_said("resumed").first_step(), 0);
    assert!(!resumes(job("8").env("SLURM_RESTART_COUNT", "1")));
    assert!(resumes(job("8").env("SLURM_RESTART_COUNT", "2")));
}

fn a_different_binary_resumes_with_a_warning() {
    let lab = Lab::new();
    stop(lab.subject(worker));
    // Were the copy written by this process, a child that another test forks could hold it open.
    let copy = lab.path("rebuilt");
    let mut append = Command::new("sh");
    append
        .args(["-c", r#"cp "$0" "$1" && echo >>"$1""#])
        .arg(env::current_exe().unwrap())
        .arg(&copy);
    assert!(append.status().unwrap().success());
    lab.subject(worker).working().end_with(SIGTERM).never_said("binary");
    let ended = lab.subject_in(&copy, worker).finish().exited(0);
    assert!(ended.said("warning: the checkpoint was saved by a different binary").first_step() > 0);
}

fn a_second_run_is_refused_and_a_killed_one_leaves_no_lock() {
    let lab = Lab::new();
    let mut first = lab.subject(worker).working();
    let saved = first.ask("save");
    let second = lab.subject(worker).env("QOE_RESUME", "never").finish().exited(1);
    second.said(&format!("in use by process {}", first.id())).said("QOE_DIR");
    assert_eq!((lab.events("started").len(), lab.events("ended").len()), (1, 0));
    first.end_with(SIGKILL);
    assert_eq!(lab.subject(worker).finish().exited(0).first_step().to_string(), saved);
}

fn the_tasks_of_a_farm_are_no_ranks_and_need_a_folder_each() {
    let lab = Lab::new();
    let task = |index: &str, dir: &str| {
        let launch = lab.subject(worker).env("SLURM_NTASKS", "2").env("SLURM_PROCID", index);
        launch.env("SLURM_STEP_NUM_TASKS", "2").env("QOE_DIR", dir)
    };
    let mut first = task("0", "run-0").working();
    task("1", "run-0").finish().exited(1).said("$SLURM_PROCID").said("Job::ranks");
    stop(task("1", "run-1"));
    assert!(resumes(task("1", "run-1")));
    first.ask("save").parse::<u64>().unwrap();
    first.finish().exited(0).never_said("rank");
}

fn a_child_does_not_take_over_the_folder() {
    for (variable, dir) in [("ALONE", "run"), ("THREAD", "run"), ("ALONE", "")] {
        let lab = Lab::new();
        let launch = || lab.subject(parent).env(variable, "1").env("QOE_DIR", dir);
        let mut run = launch().working();
        let saved = run.ask("save");
        let child = run.ask("spawn");
        assert!(child.contains("unix_wait_status(0)") && child.contains("from 0"), "{child}");
        run.end_with(SIGKILL);
        assert_eq!(launch().finish().exited(0).first_step().to_string(), saved);
    }
}

fn the_folder_stays_for_a_second_job_and_in_another_working_directory() {
    let lab = Lab::new();
    stop(lab.subject(two_jobs));
    assert_eq!((lab.events("started").len(), lab.stored("manifest").len()), (2, 1));
}

fn a_folder_that_cannot_be_used_is_an_error_with_a_remedy() {
    let lab = Lab::new();
    fs::write(lab.path("file"), "").unwrap();
    lab.subject(worker)
        .env("QOE_DIR", "file/run")
        .finish()
        .exited(1)
        .said("file/run")
        .said("QOE_DIR");
    stop(lab.subject(worker));
    fs::File::create(lab.path("run/run.json")).unwrap().write_all(b"{").unwrap();
    lab.subject(worker).finish().exited(1).said("run.json").said("remove it");
    fs::remove_file(lab.path("run/run.json")).unwrap();
    assert!(resumes(lab.subject(worker)));
}

fn a_job_that_any_release_has_stopped_resumes_in_its_default_folder() {
    for sample in ["job-v1", "job-v2"] {
        let (lab, sample) =
            (Lab::new(), format!("{}/tests/samples/{sample}/.", env!("CARGO_MANIFEST_DIR")));
        assert!(
            Command::new("cp").args(["-r", &sample]).arg(lab.path("")).status().unwrap().success()
        );
        std::os::unix::fs::symlink(env::current_exe().unwrap(), lab.path("stored")).unwrap();
        let launch =
            || lab.subject_in(&lab.path("stored"), stored).env("QOE_DIR", "").args("--threads 2");
        fs::write(lab.path("mesh.txt"), "a\nb\nc\nd\ne\nX\n").unwrap();
        launch().finish().exited(1).said(r#""mesh.txt" has changed"#);
        fs::write(lab.path("mesh.txt"), "a\nb\nc\nd\ne\nf\n").unwrap();
        launch().finish().exited(0).said("resumed from checkpoint 1");
        assert_eq!(
            fs::read_to_string(lab.path("rows.txt")).unwrap(),
            "1 a\n2 b\n3 c\n4 d\n5 e\n6 f\n"
        );
    }
}

cases! {
    subjects: [stored, describer, parent, two_jobs],
    tests: [
        the_runs_of_a_sweep_get_folders_of_their_own,
        only_ignored_arguments_may_change_also_beside_parameters,
        a_checkpoint_of_other_arguments_is_refused_unless_forced,
        a_changed_parameter_or_input_is_named,
        a_job_that_any_release_has_stopped_resumes_in_its_default_folder,
        never_sets_checkpoints_aside_on_a_jobs_first_attempt_only,
        after_a_finished_run_the_next_starts_afresh_unless_it_is_a_restart,
        a_different_binary_resumes_with_a_warning,
        a_second_run_is_refused_and_a_killed_one_leaves_no_lock,
        the_tasks_of_a_farm_are_no_ranks_and_need_a_folder_each,
        a_child_does_not_take_over_the_folder,
        the_folder_stays_for_a_second_job_and_in_another_working_directory,
        a_folder_that_cannot_be_used_is_an_error_with_a_remedy,
    ],
}
