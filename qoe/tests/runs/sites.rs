//! What real sites do differently: BeeGFS, purges, containers and other users.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::signal::Signal::{self, SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::disks::MODES;
use crate::rig::subject::{next_order, plain_work, worker};
use crate::rig::{Lab, Launch, Run, cases, skip};

const MADE_AGAIN: &str = "is made again";

fn beegfs(lab: &Lab) -> PathBuf {
    let (source, library) = (lab.path("busy_rename.c"), lab.path("busy_rename.so"));
    fs::write(&source, include_str!("busy_rename.c")).unwrap();
    let mut cc = Command::new("cc");
    assert!(
        cc.args(["-shared", "-fPIC", "-o"]).args([&library, &source]).status().unwrap().success()
    );
    library
}

fn save(run: &mut Run<'_>) -> u64 {
    let answer = run.ask("save");
    answer.parse().unwrap_or_else(|_| panic!("{answer}\n{}", run.stderr()))
}

/// Saves a second state, which it leaves unclaimed with the argument `one`.
fn worker_with_two_states() -> ExitCode {
    qoe::Job::new().ignore_flag("one").run(|rt| {
        if std::env::args().any(|argument| argument == "one") {
            return plain_work(rt);
        }
        let (other, mut saver) = rt.resume("other", || 7_u8)?;
        saver.blocking(&other, || {
            std::thread::scope(|s| s.spawn(|| plain_work(rt)).join().unwrap())
        })?
    })
}

fn beegfs_takes_commits_and_a_pack_that_is_open_waits_for_a_later_sweep() {
    for mode in MODES {
        let lab = Lab::with_policy(&format!("checkpoint: {{ mode: {mode}, keep: 1 }}"));
        let library = beegfs(&lab);
        let launch = || lab.subject(worker_with_two_states).env("LD_PRELOAD", &library);
        let mut run = launch().working();
        let saved = save(&mut run);
        run.end_with(SIGKILL);
        let first = lab.stored("pack");

        let launch = || launch().args("one");
        let mut run = launch().working();
        (0..4).for_each(|_| _ = save(&mut run));
        let ended = run.end_with(SIGTERM).exited(75).never_said("could not be removed");
        assert_eq!(ended.first_step(), saved);
        assert_eq!(lab.stored("manifest").len(), 1);
        assert!(first.iter().all(|pack| pack.exists()), "they were open to the end");
        assert_eq!(lab.stored("pack").len(), first.len() + 1);

        launch().finish().exited(0).never_said("recorded");
        assert!(lab.path("run/run.json").exists() && !first.iter().any(|pack| pack.exists()));
    }
}

/// Has its last result open while it creates the new one.
fn rewriter() -> ExitCode {
    qoe::run(|rt| {
        let (step, mut saver) = rt.resume("main", || 0_u8)?;
        let _last = File::open("result.txt");
        let mut result = File::create("result.txt")?;
        saver.safepoint(&step)?;
        Ok(write!(result, "{}", std::process::id())?)
    })
}

fn on_beegfs_a_result_that_is_open_is_set_aside_all_the_same() {
    let lab = Lab::new();
    let library = beegfs(&lab);
    let launch = || lab.subject(rewriter).env("LD_PRELOAD", &library);
    launch().finish().exited(0);
    let first = fs::read(lab.path("result.txt")).unwrap();
    launch().finish().exited(0).said("set aside");
    assert_eq!(fs::read(lab.path(".qoe/previous/result.txt")).unwrap(), first);
}

fn in_a_job(lab: &Lab, restarts: u32) -> Launch<'_> {
    lab.subject(worker).env("SLURM_JOB_ID", "7").env("SLURM_RESTART_COUNT", restarts.to_string())
}

fn freeze(run: &mut Run<'_>) {
    run.signal(SIGSTOP);
    let stat = format!("/proc/{}/stat", run.id());
    run.until("it to freeze", |_| fs::read_to_string(&stat).ok()?.contains(") T ").then_some(()));
}

fn a_run_makes_again_what_a_purge_has_removed() {
    let gate =
        |lab: &Lab| lab.path("run/owners").read_dir().unwrap().next().unwrap().unwrap().path();
    let parts = ["the gate", "run/owners", "run/checkpoints", "run/lock", "run"];
    for (part, mode) in parts.into_iter().zip(MODES.into_iter().cycle()) {
        let lab = Lab::with_policy(&format!("checkpoint: {{ mode: {mode} }}"));
        let mut run = in_a_job(&lab, 0).working();
        run.ask("array 2");
        (0..2).for_each(|_| _ = save(&mut run));
        let path = if part == "the gate" { gate(&lab) } else { lab.path(part) };
        fs::rename(path, lab.path("purged")).unwrap();

        save(&mut run);
        run.says(MADE_AGAIN);
        assert!(
            lab.path("run/run.json").exists() && !lab.events("checkpoint").is_empty(),
            "{part}"
        );
        in_a_job(&lab, 0).finish().exited(1).said(&format!("in use by process {}", run.id()));
        run.until("its socket", |_| rt_control::Client::of_folder(&lab.path("run")).ok()?);
        let last = save(&mut run);
        run.end_with(SIGKILL).never_said("taken");
        assert_eq!(in_a_job(&lab, 1).finish().exited(0).first_step(), last, "{part}");
    }
}

fn a_stop_is_saved_though_the_packs_that_it_would_reuse_are_gone() {
    let lab = Lab::with_policy("checkpoint: { mode: serial }");
    let mut run = lab.subject(worker).working();
    run.ask("array 2");
    (0..2).for_each(|_| _ = save(&mut run));
    fs::rename(lab.path("run"), lab.path("purged")).unwrap();
    run.end_with(SIGTERM).exited(75).said(MADE_AGAIN);
    lab.subject(worker).finish().exited(0).said("resumed");
}

fn a_purged_run_leaves_the_folder_to_a_successor_even_if_that_has_ended() {
    for (has_ended, has_mark) in [(false, true), (true, true), (true, false)] {
        let lab = Lab::new();
        let mut ghost = lab.subject(worker).working();
        freeze(&mut ghost);
        fs::rename(lab.path("run"), lab.path("purged")).unwrap();
        let mut heir = lab.subject(worker).working();
        save(&mut heir);
        if has_ended {
            heir.end_with(SIGTERM).exited(75);
            fs::remove_dir(lab.path("run/owners")).unwrap();
        }
        let files = lab.path("run").read_dir().unwrap().map(|entry| entry.unwrap());
        for mark in files.filter(|it| it.file_name().to_str().unwrap().starts_with("owner-")) {
            assert!(has_mark || fs::remove_file(mark.path()).is_ok());
        }
        let before = lab.stored("manifest");
        ghost.tell("save");
        ghost.end_with(SIGCONT).exited(1).said("another run has taken");
        assert_eq!(lab.stored("manifest"), before);
    }
}

fn a_save_that_fails_names_the_path() {
    let lab = Lab::new();
    let mut run = lab.subject(worker).working();
    fs::remove_dir(lab.path("run/checkpoints")).unwrap();
    fs::write(lab.path("run/checkpoints"), "").unwrap();
    let answer = run.ask("save");
    assert!(answer.contains("not saved") && answer.contains("run/checkpoints/"), "{answer}");
}

fn a_read_lock_keeps_no_run_from_resuming() {
    let lab = Lab::new();
    lab.subject(worker).working().end_with(SIGTERM).exited(75);
    let reader = File::open(lab.path("run/lock")).unwrap();
    let l_type = libc::F_RDLCK as _;
    let whole = libc::flock { l_type, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(&reader, FcntlArg::F_OFD_SETLK(&whole)).unwrap();
    let run = lab.subject(worker).working();
    lab.subject(worker).finish().exited(1).said(&format!("in use by process {}", run.id()));
    run.finish().exited(0).said("resumed").said("read lock");
}

fn a_damaged_record_gives_way_to_its_spare() {
    let lab = Lab::new();
    in_a_job(&lab, 0).finish().exited(0);
    fs::write(lab.path("run/run.json"), "{").unwrap();
    in_a_job(&lab, 1).finish().exited(0).said("spare copy").said("finished before");
}

/// Has a saver only after its first line of input.
fn late_worker() -> ExitCode {
    qoe::run(|rt| {
        println!("{}", std::process::id());
        next_order();
        plain_work(rt)
    })
}

fn the_first_process_of_a_container_ends_by_a_signal_with_or_without_a_saver() {
    let apart = "--user --map-root-user --pid --kill-child --mount-proc";
    let can = Command::new("unshare").args(apart.split(' ')).arg("true").output();
    if !can.is_ok_and(|output| output.status.success()) {
        return skip("no PID namespace");
    }
    let end = |signals: &[Signal], orders: &[&str]| {
        let lab = Lab::new();
        let mut launch = lab.subject_in("unshare".as_ref(), late_worker).args(apart);
        launch.command.arg(std::env::current_exe().unwrap());
        let mut run = launch.start();
        assert_eq!(run.line(), "1");
        orders.iter().for_each(|order| _ = run.ask(order));
        let child = fs::read_to_string(format!("/proc/{0}/task/{0}/children", run.id())).unwrap();
        for (index, &signal) in signals.iter().enumerate() {
            if index > 0 {
                run.says("a second Ctrl-C");
            }
            kill(Pid::from_raw(child.trim().parse().unwrap()), signal).unwrap();
        }
        run.wait()
    };
    end(&[SIGTERM], &[]).exited(143);
    end(&[SIGTERM], &["go"]).exited(75);
    end(&[SIGINT, SIGINT], &["go", "hang"]).exited(130);
}

cases! {
    subjects: [worker_with_two_states, rewriter, late_worker],
    tests: [
        beegfs_takes_commits_and_a_pack_that_is_open_waits_for_a_later_sweep,
        on_beegfs_a_result_that_is_open_is_set_aside_all_the_same,
        a_run_makes_again_what_a_purge_has_removed,
        a_stop_is_saved_though_the_packs_that_it_would_reuse_are_gone,
        a_purged_run_leaves_the_folder_to_a_successor_even_if_that_has_ended,
        a_save_that_fails_names_the_path,
        a_read_lock_keeps_no_run_from_resuming,
        a_damaged_record_gives_way_to_its_spare,
        the_first_process_of_a_container_ends_by_a_signal_with_or_without_a_saver,
    ],
}
