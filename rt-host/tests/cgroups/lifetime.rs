//! Cgroups leave nothing behind, however their maker ends.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rt_core::Cores;
use rt_host::cgroup::{Cgroup, Cgroups, Control, Obstacle, VARIABLE, Version, probe};

use crate::{Job, actor, is_actor, say_and_wait, turn, wait_until};

fn dirs() -> Vec<PathBuf> {
    probe().into_iter().filter_map(|capability| Some(capability.cgroup?.1)).collect()
}

fn cgroups_of(process: u32) -> String {
    fs::read_to_string(format!("/proc/{process}/cgroup")).unwrap()
}

#[test]
fn children_are_enclosed_from_the_start_and_outlive_the_cgroup() {
    let Some(_turn) = turn(Control::ALL) else { return };
    let (homes, home) = (dirs(), cgroups_of(std::process::id()));
    let switches = || fs::read_to_string(homes[0].join("cgroup.subtree_control")).ok();
    let before = switches();

    let mut cgroup = Cgroups::open(Control::ALL).create("job").unwrap();
    let name = cgroup.name().to_owned();
    // The grandchild ends when the input closes.
    let mut job = Job::shell("exec 3<&0; cat <&3 & echo said: $!; wait", &cgroup);
    let grandchild: u32 = job.hear().parse().unwrap();
    assert_eq!(cgroup.processes().unwrap(), [job.0.id(), grandchild].into());
    cgroup.freeze().unwrap();
    cgroup.remove().unwrap();

    assert!(homes.iter().all(|dir| !dir.join(&name).exists()));
    assert_eq!([std::process::id(), job.0.id(), grandchild].map(cgroups_of), [&*home; 3]);
    assert_eq!(switches(), before);
    assert!(job.0.wait().unwrap().success());
}

#[test]
fn a_killed_supervisor_leaves_nothing_frozen_and_the_next_sweeps_up() {
    let controls = [Control::Cpu, Control::Freeze];
    if is_actor() {
        let mut cgroup = Cgroups::open(&controls).create("orphan").unwrap();
        let mut command = Command::new("/bin/sh");
        cgroup.enclose(command.args(["-c", "read -r _; echo said: thawed"])).unwrap();
        let mut job = command.spawn().unwrap();
        cgroup.freeze().unwrap();
        wait_until("it is frozen", || cgroup.is_frozen().unwrap());
        println!("said: {}", cgroup.name());
        job.wait().unwrap();
        return;
    }
    let Some(_turn) = turn(&controls) else { return };
    let home = dirs().swap_remove(0);
    let outer = Cgroups::open(&controls).create("outer").unwrap();
    let test = "lifetime::a_killed_supervisor_leaves_nothing_frozen_and_the_next_sweeps_up";
    let mut first = Job::start(actor(test), Some(&outer));
    let left = home.join(outer.name()).join(first.hear());
    first.0.kill().unwrap();
    first.0.wait().unwrap();
    assert_eq!(first.hear(), "thawed");
    wait_until("all have ended", || outer.processes().unwrap().is_empty());
    assert!(left.exists());

    outer.enter().unwrap();
    wait_until("it is swept", || {
        let next = Cgroups::open(&controls).create("next").unwrap();
        next.set_quota(Cores::new(0.9)).unwrap();
        next.enter().unwrap();
        !left.exists()
    });
}

#[test]
fn a_job_finds_the_cgroup_that_was_made_for_it_and_claims_it() {
    if is_actor() {
        let Some(mut cgroup) = Cgroup::inherited() else { return say_and_wait("none") };
        cgroup.set_quota(Cores::new(0.5)).unwrap();
        return say_and_wait(cgroup.claim());
    }
    let Some(_turn) = turn(&[Control::Cpu]) else { return };
    let cgroup = Cgroups::open(&[Control::Cpu]).create("job").unwrap();
    let start = |within| {
        let mut command =
            actor("lifetime::a_job_finds_the_cgroup_that_was_made_for_it_and_claims_it");
        command.env(VARIABLE, cgroup.name());
        let mut job = Job::start(command, within);
        (job.hear(), job)
    };
    assert_eq!((&*start(None).0, cgroup.quota()), ("none", None));
    let first = start(Some(&cgroup));
    assert_eq!((&*first.0, &*start(Some(&cgroup)).0), ("true", "false"));
    assert!(cgroup.is_claimed());
    drop(first);
    assert_eq!((cgroup.is_claimed(), cgroup.quota()), (false, Cores::new(0.5)));
}

#[test]
fn a_cgroup_that_is_shared_on_v2_or_is_slurms_is_left_alone() {
    if is_actor() {
        return say_and_wait(format_args!(
            "{:?}",
            Cgroups::open(&[Control::Cpu]).obstacle(Control::Cpu)
        ));
    }
    let Some(_turn) = turn(&[Control::Cpu]) else { return };
    let (version, home) = probe().swap_remove(0).cgroup.unwrap();
    let cgroup = Cgroups::open(&[Control::Cpu]).create("shared").unwrap();
    let command = || actor("lifetime::a_cgroup_that_is_shared_on_v2_or_is_slurms_is_left_alone");
    let _other = Job::shell("read -r _", &cgroup);

    let shared = (version == Version::V2).then(|| Obstacle::Shared(home.join(cgroup.name())));
    assert_eq!(Job::start(command(), Some(&cgroup)).hear(), format!("{shared:?}"));
    let mut in_slurm = command();
    in_slurm.env("SLURM_JOB_ID", "7");
    assert_eq!(Job::start(in_slurm, Some(&cgroup)).hear(), "Some(Slurm)");
}
