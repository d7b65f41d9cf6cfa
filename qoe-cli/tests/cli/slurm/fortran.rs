//! The Fortran solver of `qoe-c`, built from an installed qoe. It needs what `.ci/c packages` installs.

use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use super::site::Site;
use crate::lab::kill;

const SOLVER: &str = "./poisson 100 50000";

fn outlives_all_and_ends_on_one_rank(build: &str) {
    let Some(site) = Site::start("") else { return };
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("qoe-c");
    let install =
        r#"make -s -C "$1" install PREFIX="$PWD/prefix" BUILT="$2" && cp -r "$1/examples" ."#;
    let built = std::env::current_exe().unwrap().with_file_name("");
    let mut shell = Command::new("sh");
    shell.args(["-c", install, "sh"]).args([checkout, built]).current_dir(site.path(""));
    assert!(shell.status().unwrap().success());
    site.run(&["sh", "-c", build]);

    site.write("p.yaml", "checkpoint: { every: 3s }");
    // Ranks that spin on one core take time slices for each sweep, so only a single one can finish.
    let line = format!("exec srun --mpi=pmi2 --kill-on-bad-exit taskset -c 0 {SOLVER}");
    let submit =
        |options: &[&str]| site.submit("d", &[options, &["--policy=p.yaml"]].concat(), &line);
    let job = submit(&["-N2", "-n2", "-t1", "--margin=50s"]);
    site.wait_for("d.out", "requeued, since its time limit was near; checkpoint");
    site.run(&["scontrol", "update", &format!("JobId={job}"), "TimeLimit=30"]);
    let restarts = site.wait_for_try("d", 1)["slurm"]["restarts"].as_u64().unwrap();
    site.qoe(&["checkpoint", "d", "--timeout=1min"]);
    let log = site.read("d/ranks/1/events.jsonl");
    let started = log.lines().rfind(|line| line.contains(r#""event":"started""#)).unwrap();
    let started: serde_json::Value = serde_json::from_str(started).unwrap();
    kill(&started["process"].to_string(), Signal::SIGKILL);
    site.wait_for_try("d", restarts + 1);
    site.qoe(&["stop", "d"]);
    site.wait_for_slurm(&job, "CANCELLED");

    let job = submit(&["-N2", "-n3", "-t30"]);
    site.wait_for("d.out", "it was saved by 2 rank(s), and is divided among 3");
    site.wait_for_try("d", 0);
    site.qoe(&["stop", "d"]);
    site.wait_for_slurm(&job, "CANCELLED");

    let job = submit(&["-n1", "-t30"]);
    site.wait_for_slurm(&job, "COMPLETED");
    let (output, rows) = (site.read("d.out"), site.read("changes.txt"));
    println!("{output}");
    assert!(output.contains("it was saved by 3 rank(s), and is divided among 1"));
    let checksums = Vec::from_iter(output.lines().filter(|it| it.starts_with("checksum: ")));
    assert_eq!(checksums, [site.run(&["sh", "-c", SOLVER])]);
    assert!(rows == site.read("changes.txt"));
}

#[test]
#[ignore = "takes two minutes"]
fn soak_of_a_solver_built_through_pkg_config() {
    outlives_all_and_ends_on_one_rank(
        "PKG_CONFIG_PATH=prefix/lib/pkgconfig make -f examples/Makefile poisson",
    );
}

#[test]
#[ignore = "takes two minutes"]
fn soak_of_a_solver_built_through_cmake() {
    outlives_all_and_ends_on_one_rank(
        "cmake -S examples -B . -DCMAKE_PREFIX_PATH=$PWD/prefix -DCMAKE_BUILD_TYPE=Release && make poisson",
    );
}
