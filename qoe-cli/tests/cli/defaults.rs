//! What holds for jobs that state nothing: the budget, the number of threads, and room on the disk.

use std::process::Command;

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::run::UNTIL_THE_END;
use crate::share::{row, share, wait_for_row};

/// A line for the shell that takes so many MiB, touches the file `name` and holds them until the end.
fn holding(mib: u32, name: &str) -> String {
    // `dd` keeps its buffer while it waits to write it.
    format!(
        "dd if=/dev/zero bs={mib}M count=1 iflag=fullblock 2>/dev/null | {{ head -c1 > {name}; {UNTIL_THE_END}; }}"
    )
}

fn write_jobs(lab: &Lab, memory: &str, jobs: impl Into<Value>) {
    let budget = json!({ "cpu": "4 cores", "memory": memory });
    lab.write("jobs.yaml", &json!({ "budget": budget, "jobs": jobs.into() }).to_string());
}

#[test]
fn a_job_that_would_outgrow_the_budget_waits_and_loses_nothing() {
    let Some(lab) = Lab::with_cgroups() else { return };
    let late = format!("until [ -e old ]; do sleep 0.05; done; sleep 1; {}", holding(600, "new"));
    let old =
        json!({ "name": "old", "command": holding(600, "old"), "memory": { "min": "620MiB" } });
    write_jobs(&lab, "1GiB", [old, json!({ "name": "new", "command": late })]);
    let run = share(&lab);
    lab.wait_for("err", "new: waiting for memory");
    wait_for_row(&lab, "new", "state", "suspended");
    assert_eq!(row(&lab, "old")["state"], "running");
    lab.write("end", "");
    let outcome = run.finish();
    assert!(outcome.status == Some(0) && !outcome.stderr.contains("again"), "{}", outcome.stderr);
    assert_eq!(lab.read("new").len(), 1);
}

#[test]
fn a_job_over_the_whole_budget_is_ended_with_or_without_cgroups() {
    for in_slurm in ["", "1"] {
        let lab = Lab::new();
        write_jobs(&lab, "100MiB", [json!({ "name": "a", "command": holding(300, "a") })]);
        let outcome =
            lab.spawn(lab.command(&["share", "jobs.yaml"]).env("SLURM_JOB_ID", in_slurm)).finish();
        assert!(
            outcome.status == Some(1) && outcome.stdout.contains("raise `budget.memory`"),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
fn programs_see_the_threads_of_their_limit_unless_the_user_has_chosen() {
    let lab = Lab::new();
    let show = "echo $OMP_NUM_THREADS $OPENBLAS_NUM_THREADS $OMPI_MCA_hwloc_base_binding_policy";
    let chosen =
        json!({ "name": "b", "command": show, "cpu": "1 core", "env": { "OMP_NUM_THREADS": 7 } });
    write_jobs(&lab, "1GiB", [json!({ "name": "a", "command": show, "cpu": "1 core" }), chosen]);
    lab.write("policy.yaml", "resources: { cpu: { limit: 50% } }");
    let run = |args: &[&str]| {
        let mut command = lab.command(args);
        lab.spawn(command.env_remove("OMP_NUM_THREADS").env_remove("OPENBLAS_NUM_THREADS"))
            .finish()
            .stdout
    };
    run(&["share", "jobs.yaml", "--dir", "d"]);
    assert_eq!(
        [lab.read("d/jobs/a/stdout"), lab.read("d/jobs/b/stdout")],
        ["1 1 none\n", "7 none\n"]
    );
    assert_eq!(run(&["run", "--policy", "policy.yaml", "sh", "-c", show]), "1 1 none\n");
    assert_eq!(run(&["run", "sh", "-c", show]), "\n");
}

#[test]
fn the_ranks_of_open_mpi_are_not_pinned() {
    if Command::new("mpirun.openmpi").arg("--version").output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "CI needs Open MPI");
        return eprintln!("skipped: it needs Open MPI");
    }
    let (lab, show) = (Lab::new(), "grep Cpus_allowed_list /proc/self/status");
    let command = format!("{show}; mpirun.openmpi --allow-run-as-root -n 1 {show}");
    write_jobs(&lab, "4GiB", [json!({ "name": "a", "command": command })]);
    assert_eq!(share(&lab).finish().status, Some(0));
    let output = lab.read("d/jobs/a/stdout");
    assert!(
        matches!(Vec::from_iter(output.lines())[..], [outside, rank] if outside == rank),
        "{output}"
    );
}

#[test]
fn a_flood_of_output_leaves_room_on_the_disk() {
    let lab = Lab::new();
    let apart = |script: &str| {
        let mut unshare = Command::new("unshare");
        unshare.args([
            "--mount",
            "sh",
            "-ec",
            &format!("mkdir -p d; mount -t tmpfs -o size=400m d d; {script}"),
        ]);
        unshare.current_dir(lab.path("")).env("QOE_GROUP", lab.path("")).output()
    };
    if !apart("true").is_ok_and(|output| output.status.success()) {
        assert!(std::env::var_os("CI").is_none(), "CI needs a mount namespace");
        return eprintln!("skipped: it needs root, for a disk of its own");
    }
    // Slowly enough for a keeper that gets little CPU.
    let flood = "while :; do head -c 2000000 /dev/zero; sleep 0.01; done";
    let save = format!("{UNTIL_THE_END}; head -c 40000000 /dev/zero > d/save");
    let saver = json!({ "name": "saver", "command": save });
    write_jobs(
        &lab,
        "4GiB",
        [saver, json!({ "name": "flood", "command": flood, "on_end": "touch end" })],
    );
    let outcome = apart(&format!("{} share jobs.yaml --dir d", env!("CARGO_BIN_EXE_qoe"))).unwrap();
    let said = String::from_utf8(outcome.stderr).unwrap();
    assert!(
        said.contains("flood: given up: its output of") && said.contains("saver: finished"),
        "{said}"
    );
}
