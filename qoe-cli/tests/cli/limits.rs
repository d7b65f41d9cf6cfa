//! `qoe run` against the cgroups of the running kernel. `.ci/cgroup-v2` runs these on v2.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

use crate::lab::{Lab, is_alive};
use crate::run::UNTIL_THE_END;

const NONE: [PathBuf; 0] = [];

#[test]
fn the_limit_binds_all_children_follows_an_edit_and_leaves_no_cgroup() {
    let Some(lab) = Lab::with_cgroups() else { return };
    lab.write("p.yaml", "resources: { cpu: { limit: 20% } }");
    // The second has left its parent and its session.
    let spin = "sh -c 'echo $$; while [ -e err ]; do :; done'";
    let script = format!("{spin} & (setsid {spin} &); wait");
    let run = lab.start(&["run", "--policy", "p.yaml", "sh", "-c", &script]);
    lab.wait_until("both children", || lab.read("out").lines().count() == 2);
    assert_eq!(lab.quota("sh"), Some(20));

    let spent = || {
        let text = lab.control("sh", ["cpu.stat"; 2]);
        let throttled = text.lines().find_map(|line| line.strip_prefix("nr_throttled "));
        throttled.unwrap().parse::<u64>().unwrap()
    };
    let nanoseconds = || -> f64 {
        let of = |id| lab.read(&format!("/proc/{id}/schedstat"));
        lab.read("out")
            .lines()
            .map(|id| of(id).split(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    };
    let (start, before, throttled) = (Instant::now(), nanoseconds(), spent());
    lab.wait_until("ten spent quotas", || spent() >= throttled + 10);
    let cpu = Duration::from_nanos((nanoseconds() - before) as u64);
    assert!(cpu < start.elapsed().mul_f64(0.2) + Duration::from_millis(100), "{cpu:?}");

    lab.write("p.yaml", "resources: { cpu: { limit: 35% } }");
    lab.wait_until("the new limit", || lab.quota("sh") == Some(35));
    run.signal(SIGTERM);
    let outcome = run.finish();
    assert_eq!(outcome.status, Some(143));
    lab.wait_until("the children's end", || !outcome.stdout.lines().any(is_alive));
    assert_eq!(lab.cgroups(), NONE);
}

#[test]
fn a_program_over_its_memory_limit_is_told_why_it_died() {
    let Some(lab) = Lab::with_cgroups() else { return };
    if lab.read("/proc/swaps").lines().count() > 1 {
        return eprintln!("skipped: with swap, the kernel does not kill");
    }
    lab.write("p.yaml", "resources: { memory: { limit: 16MiB } }");
    let dd = ["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"];
    let outcome = lab.run(&[&["run", "--policy", "p.yaml"], &dd[..]].concat());
    assert_eq!(outcome.status, Some(137));
    assert!(outcome.stderr.contains("`resources.memory.limit` is 16"), "{}", outcome.stderr);
    assert_eq!(lab.cgroups(), NONE);
}

#[test]
fn nothing_stays_frozen_when_qoe_is_stopped_or_killed() {
    for signal in [SIGTERM, SIGKILL] {
        let Some(lab) = Lab::with_cgroups() else { return };
        let script = "trap 'exit 3' TERM; echo up; while [ ! -e end ]; do :; done; echo done";
        // The rule must not fire before the trap is set.
        lab.write("p.yaml", "");
        let run = lab.start(&["run", "--policy", "p.yaml", "sh", "-c", script]);
        lab.wait_for("out", "up");
        lab.write(
            "p.yaml",
            "rules: [{ when: { resource: cpu, above: 1% }, do: [{ suspend: 1h }] }]",
        );
        lab.wait_until("the suspension", || lab.is_frozen("sh"));
        run.signal(signal);
        if signal == SIGTERM {
            assert_eq!(run.finish().status, Some(3));
            assert_eq!(lab.cgroups(), NONE);
        } else {
            run.wait();
            lab.write("end", "");
            lab.wait_for("out", "done");
        }
    }
}

#[test]
fn what_a_program_leaves_running_goes_on_without_the_cgroup() {
    let Some(lab) = Lab::with_cgroups() else { return };
    lab.write("p.yaml", "resources: { cpu: { limit: 50% } }");
    let script = format!("({UNTIL_THE_END}; echo late) &");
    let outcome = lab.run(&["run", "--policy", "p.yaml", "sh", "-c", &script]);
    assert_eq!(outcome.status, Some(0));
    assert!(outcome.stderr.contains("go on, outside its policy"), "{}", outcome.stderr);
    assert_eq!(lab.cgroups(), NONE);
    lab.write("end", "");
    lab.wait_for("out", "late");
}

#[test]
fn without_a_cgroup_the_program_runs_and_the_limit_is_said_not_to_hold() {
    let lab = Lab::new();
    lab.write("p.yaml", "resources: { cpu: { limit: 50% } }");
    let mut command = lab.command(&["run", "--policy", "p.yaml", "true"]);
    let outcome = lab.spawn(command.env("SLURM_JOB_ID", "1")).finish();
    assert_eq!(outcome.status, Some(0));
    assert!(outcome.stderr.contains("no effect without a cgroup: this is a Slurm job"));
}
