//! Full disks and damaged checkpoints.
#![allow(unsafe_code)]

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::ExitCode;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal::{SIGKILL, SIGTERM, SIGUSR1};
use nix::unistd::{getgid, getuid};

use crate::rig::subject::{Outcome, next_order, worker};
use crate::rig::{Ended, Lab, Launch, Run, cases, skip};

pub(crate) const MODES: [&str; 3] = ["fork", "copy", "serial"];

/// Gives this process mounts and a host name of its own.
pub(crate) fn go_private() -> Outcome {
    let (user, group) = (getuid(), getgid());
    let private = CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWUTS;
    if unshare(private).is_err() {
        unshare(CloneFlags::CLONE_NEWUSER | private)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    let flags = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
    Ok(mount(None::<&str>, "/", None::<&str>, flags, None::<&str>)?)
}

/// Mounts 4 MiB on `small`, where only it can see them, and keeps them until its input ends.
pub(crate) fn mounter() -> ExitCode {
    let make = || -> Outcome {
        go_private()?;
        fs::create_dir("small")?;
        Ok(mount(Some("tmpfs"), "small", Some("tmpfs"), MsFlags::empty(), Some("size=4m"))?)
    };
    println!("{}", make().map_or_else(|error| error.to_string(), |()| "mounted".to_owned()));
    next_order();
    ExitCode::SUCCESS
}

/// Runs [`worker`] on the disk of the [`mounter`] whose id is in `MOUNTER`.
pub(crate) fn tenant() -> ExitCode {
    let (home, id) = (std::env::current_dir().unwrap(), std::env::var("MOUNTER").unwrap());
    let enter = |name: &str, kind| {
        nix::sched::setns(fs::File::open(format!("/proc/{id}/ns/{name}")).unwrap(), kind)
    };
    // This fails if the mounter needed no user namespace.
    let _ = enter("user", CloneFlags::CLONE_NEWUSER);
    enter("mnt", CloneFlags::CLONE_NEWNS).unwrap();
    std::env::set_current_dir(home).unwrap();
    worker()
}

fn with_file_size_limit(mut launch: Launch<'_>, bytes: u64) -> Launch<'_> {
    // SAFETY: `setrlimit` is one system call.
    unsafe {
        launch.command.pre_exec(move || Ok(setrlimit(Resource::RLIMIT_FSIZE, bytes, bytes)?))
    };
    launch
}

/// Saves a state that fits, fails to save one that does not, and gives the step that was saved.
fn outgrow(mut run: Run<'_>, cause: &str) -> String {
    run.ask("array 1");
    let saved = run.ask("save");
    run.ask("array 6");
    run.signal(SIGUSR1);
    run.says("warning: a checkpoint was not saved");
    assert!(run.ask("save").contains(cause), "{}", run.stderr());
    run.end_with(SIGTERM).exited(1).said("SIGTERM arrived, but the checkpoint was not saved");
    saved
}

fn a_full_disk_costs_no_checkpoint_and_a_stop_there_exits_1() {
    for mode in MODES {
        let lab = Lab::with_policy(&format!("checkpoint: {{ mode: {mode}, keep: 1 }}"));
        let mut disk = lab.subject(mounter).start();
        let mounted = disk.line();
        if mounted != "mounted" {
            return skip(&format!("no private mount: {mounted}"));
        }
        let launch = || {
            lab.subject(tenant).env("MOUNTER", disk.id().to_string()).env("QOE_DIR", "small/run")
        };
        let saved = outgrow(launch().working(), "No space left");

        // Now not even the logs have room.
        let filler = format!("/proc/{}/cwd/small/filler", disk.id());
        fs::write(&filler, vec![0; 4 << 20]).unwrap_err();
        let mut run = launch().working();
        assert!(run.ask("save").contains("No space left"));
        fs::remove_file(filler).unwrap();
        let later: u64 = run.ask("save").parse().unwrap();
        assert_eq!(run.end_with(SIGKILL).first_step().to_string(), saved);
        assert_eq!(launch().finish().exited(0).first_step(), later);
    }
}

fn a_limit_on_file_size_is_like_a_full_disk() {
    for mode in MODES {
        let lab = Lab::with_policy(&format!("checkpoint: {{ mode: {mode}, keep: 1 }}"));
        let saved =
            outgrow(with_file_size_limit(lab.subject(worker), 4 << 20).working(), "ulimit -f");
        assert_eq!(lab.subject(worker).finish().exited(0).first_step().to_string(), saved);
    }
}

fn a_program_that_may_write_nothing_still_finishes() {
    let lab = Lab::new();
    let launch = || with_file_size_limit(lab.subject(worker), 0).env("SLURM_JOB_ID", "7");
    launch().finish().exited(0).said("cannot be recorded");
    let mut to_a_file = launch();
    to_a_file.command.stderr(fs::File::create(lab.path("stderr")).unwrap());
    to_a_file.finish().exited(0);
}

/// Saves a state of `mib` MiB, is killed, and resumes. Gives the first run's end, and its `why`.
fn save_and_resume<'a>(lab: &Lab, launch: impl Fn() -> Launch<'a>, mib: u64) -> (Ended, String) {
    let mut run = launch().working();
    run.ask(&format!("array {mib}"));
    let saved = run.ask("save");
    let ended = run.end_with(SIGKILL);
    assert_eq!(launch().finish().exited(0).never_said("damaged").first_step().to_string(), saved);
    (ended, lab.events("checkpoint").pop().unwrap()["why"].to_string())
}

fn checkpoints_pass_through_scratch_or_what_of_them_fits_and_leave_nothing_there() {
    for mode in MODES {
        let lab = Lab::with_policy(&format!("checkpoint: {{ mode: {mode}, scratch: $LOCAL }}"));
        let mut disk = lab.subject(mounter).start();
        let mounted = disk.line();
        if mounted != "mounted" {
            return skip(&format!("no private mount: {mounted}"));
        }
        let launch =
            || lab.subject(tenant).env("MOUNTER", disk.id().to_string()).env("LOCAL", "small");
        let (ended, why) = save_and_resume(&lab, launch, 3);
        assert!(why.contains("; 3") && why.contains("MiB went by way of scratch"), "{why}");
        ended.never_said("warning");
        save_and_resume(&lab, launch, 6).0.said("the scratch folder took no more: No space left");

        let small = format!("/proc/{}/cwd/small", disk.id());
        let space = nix::sys::statvfs::statvfs(small.as_str()).unwrap();
        assert_eq!(
            (fs::read_dir(small).unwrap().count(), space.blocks_free()),
            (0, space.blocks())
        );
    }
}

fn a_missing_scratch_is_reported_and_a_stop_needs_none() {
    let lab = Lab::with_policy("checkpoint: { scratch: $LOCAL }");
    let launch = |local| lab.subject(worker).env("LOCAL", local);
    save_and_resume(&lab, || launch(""), 0).0.said("needs $LOCAL, which is not set");
    save_and_resume(&lab, || launch("/none"), 0).0.said(r#""/none" cannot be used"#);
    launch("/none").working().end_with(SIGTERM).exited(75).never_said("warning");
    launch("/none").finish().exited(0).said("resumed");
}

/// Leaves two checkpoints, and gives their steps.
fn save_twice(lab: &Lab) -> [String; 2] {
    let mut run = lab.subject(worker).working();
    [(); 2].map(|()| {
        run.ask("array 1");
        run.ask("save")
    })
}

pub(crate) fn damage(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn past_a_damaged_checkpoint_the_one_before_is_used() {
    for kind in ["pack", "manifest"] {
        let lab = Lab::new();
        let [older, _] = save_twice(&lab);
        damage(&lab.stored(kind)[1]);
        let ended = lab.subject(worker).finish().exited(0).said("checkpoint 2 is damaged");
        assert_eq!(
            (ended.first_step().to_string(), ended.stderr.matches("resumed").count()),
            (older, 1)
        );
    }
}

fn when_every_checkpoint_is_damaged_nothing_runs_and_the_files_stay() {
    for kind in ["pack", "manifest"] {
        let lab = Lab::new();
        save_twice(&lab);
        lab.stored(kind).iter().for_each(|path| damage(path));
        let files = || (lab.stored("pack"), lab.stored("manifest"));
        let before = files();
        for resume in ["auto", "force"] {
            let ended = lab.subject(worker).env("QOE_RESUME", resume).finish().exited(1);
            assert_eq!(ended.said("every checkpoint").said("QOE_RESUME=never").stdout, "");
        }
        assert_eq!(files(), before);
        assert_eq!(lab.subject(worker).env("QOE_RESUME", "never").finish().first_step(), 0);
    }
}

cases! {
    subjects: [mounter, tenant],
    tests: [
        a_full_disk_costs_no_checkpoint_and_a_stop_there_exits_1,
        a_limit_on_file_size_is_like_a_full_disk,
        a_program_that_may_write_nothing_still_finishes,
        checkpoints_pass_through_scratch_or_what_of_them_fits_and_leave_nothing_there,
        a_missing_scratch_is_reported_and_a_stop_needs_none,
        past_a_damaged_checkpoint_the_one_before_is_used,
        when_every_checkpoint_is_damaged_nothing_runs_and_the_files_stay,
    ],
}
