//! Runs that were presumed dead, and their successors.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use nix::mount::{MsFlags, mount};
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use crate::disks::{MODES, go_private};
use crate::rig::subject::{Outcome, worker};
use crate::rig::{Lab, Launch, Run, cases, skip};

const TAKEN: &str = "error: another run has taken";

/// Runs [`worker`] as the host `NODE`, whose lock on the folder no other host sees.
fn remote_worker() -> ExitCode {
    let move_away = || -> Outcome {
        let node = env::var("SLURMD_NODENAME")?;
        go_private()?;
        nix::unistd::sethostname(&node)?;
        fs::create_dir_all("run")?;
        for file in [&node, "run/lock"] {
            fs::File::options().append(true).create(true).open(file)?;
        }
        Ok(mount(Some(&*node), "run/lock", None::<&str>, MsFlags::MS_BIND, None::<&str>)?)
    };
    move_away().map_or(ExitCode::from(77), |()| worker())
}

fn on<'a>(lab: &'a Lab, node: &str) -> Launch<'a> {
    lab.subject(remote_worker).env("SLURMD_NODENAME", node)
}

fn has_nodes() -> bool {
    let has = on(&Lab::new(), "n0").finish().status.code() != Some(77);
    if !has {
        skip("no private namespaces");
    }
    has
}

fn attempt(launch: Launch<'_>, restarts: u32) -> Launch<'_> {
    launch.env("SLURM_JOB_ID", "7").env("SLURM_RESTART_COUNT", restarts.to_string())
}

/// Leaves a checkpoint, and freezes the run.
fn ghost(launch: Launch<'_>) -> (Run<'_>, String) {
    let mut run = launch.working();
    let saved = run.ask("save");
    run.signal(SIGSTOP);
    let stat = format!("/proc/{}/stat", run.id());
    run.until("it to freeze", |_| fs::read_to_string(&stat).ok()?.contains(") T ").then_some(()));
    (run, saved)
}

fn gate(lab: &Lab) -> fs::File {
    let gates = Vec::from_iter(fs::read_dir(lab.path("run/owners")).unwrap());
    assert_eq!(gates.len(), 1);
    fs::File::open(gates[0].as_ref().unwrap().path()).unwrap()
}

fn silence_for_a_minute(lab: &Lab) {
    gate(lab).set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
}

/// All that a successor relies on.
fn contents(lab: &Lab) -> (Vec<(PathBuf, Vec<u8>)>, [usize; 2]) {
    let files = lab.stored("manifest").into_iter().chain([lab.path("run/run.json")]);
    let files = files.map(|path| (path.clone(), fs::read(path).unwrap_or_default()));
    (files.collect(), ["checkpoint", "ended"].map(|kind| lab.events(kind).len()))
}

fn a_restarted_job_takes_over_from_its_frozen_ghost_which_then_changes_nothing() {
    let endings: [fn(Run<'_>) -> crate::rig::Ended; 3] = [
        |mut ghost| {
            ghost.tell("save");
            ghost.wait()
        },
        |ghost| ghost.end_with(SIGTERM),
        |ghost| ghost.finish(),
    ];
    for (mode, end) in MODES.into_iter().zip(endings) {
        let lab = Lab::with_policy(&format!("checkpoint: {{ mode: {mode}, keep: 1 }}"));
        let launch = |restarts| attempt(lab.subject(worker), restarts);
        let (ghost, saved) = ghost(launch(0));
        launch(0).finish().exited(1).said(&format!("in use by process {}", ghost.id()));

        let mut heir = launch(1).working();
        let last = heir.ask("save");
        launch(0).finish().exited(1).said(&format!("in use by process {}", heir.id()));
        let before = contents(&lab);
        ghost.signal(SIGCONT);
        end(ghost).exited(1).said(TAKEN);
        assert_eq!(contents(&lab), before);

        assert_eq!(heir.end_with(SIGKILL).first_step().to_string(), saved);
        assert_eq!(launch(2).finish().exited(0).first_step().to_string(), last);
    }
}

fn a_ghost_that_stays_frozen_refuses_no_later_run_and_ends_unasked_when_it_wakes() {
    let lab = Lab::new();
    let (ghost, _) = ghost(attempt(lab.subject(worker), 0));
    attempt(lab.subject(worker), 1).working().end_with(SIGTERM).exited(75);
    lab.subject(worker).finish().exited(0).said("resumed");
    ghost.end_with(SIGCONT).exited(1).said(TAKEN);
}

fn where_locks_do_not_cross_nodes_a_live_owner_is_heard_and_keeps_the_folder() {
    if has_nodes() {
        let lab = Lab::new();
        let mut owner = on(&lab, "n1").working();
        on(&lab, "n2").finish().exited(1).said("sign of life").said("is in use by");
        owner.ask("save").parse::<u64>().unwrap();
        owner.end_with(SIGTERM).exited(75);
        on(&lab, "n2").finish().exited(0).said("resumed").never_said("sign of life");
    }
}

fn where_locks_do_not_cross_nodes_a_silent_owner_is_fenced_off() {
    if has_nodes() {
        let lab = Lab::with_policy("checkpoint: { keep: 1 }");
        let (mut ghost, saved) = ghost(on(&lab, "n1"));
        silence_for_a_minute(&lab);
        let mut heir = on(&lab, "n2").working();
        let last = heir.ask("save");
        let before = contents(&lab);
        ghost.tell("save");
        ghost.end_with(SIGCONT).exited(1).said(TAKEN);
        assert_eq!(contents(&lab), before);

        assert_eq!(heir.end_with(SIGKILL).first_step().to_string(), saved);
        silence_for_a_minute(&lab);
        assert_eq!(on(&lab, "n1").finish().exited(0).first_step().to_string(), last);
    }
}

cases! {
    subjects: [remote_worker],
    tests: [
        a_restarted_job_takes_over_from_its_frozen_ghost_which_then_changes_nothing,
        a_ghost_that_stays_frozen_refuses_no_later_run_and_ends_unasked_when_it_wakes,
        where_locks_do_not_cross_nodes_a_live_owner_is_heard_and_keeps_the_folder,
        where_locks_do_not_cross_nodes_a_silent_owner_is_fenced_off,
    ],
}
