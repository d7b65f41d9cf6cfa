//! Jobs with a recipe, and jobs with no way to resume, on a real Slurm.

use nix::sys::signal::Signal;

use super::site::Site;
use super::soak::preempt;
use crate::lab::kill;
use crate::recipes::COUNTER;
use crate::recipes::packages::{self, Package, VARIABLES};

#[test]
fn only_a_job_with_a_recipe_is_started_again_and_each_try_reads_its_input() {
    let Some(site) = Site::start("") else { return };
    site.write("count", &format!("cat\n{COUNTER}"));
    site.write("r.yaml", "{ stop: { file: STOP }, saves: [state], resume: { add: [--restart] } }");
    site.write("in", "its input\n");
    site.run(&["sh", "-c", "./qoe submit --dir=d -o d.out --recipe=r.yaml -- srun sh count <in"]);
    let plain = site.submit("plain", &[], "echo began; exec sleep 1000");
    site.wait_for("d.out", "step 2");
    site.wait_for("plain.out", "began");
    site.run(&["scontrol", "requeue", &plain]);
    site.qoe(&["migrate", "d"]);
    site.wait_until("its second try", || site.read("d.out").matches("\nfrom ").count() == 2);
    site.write("end", "");
    site.wait_for_state("d", "finished");
    let printed = site.read("d.out");
    assert_eq!((printed.matches("its input").count(), printed.matches("step 2\n").count()), (2, 1));

    site.wait_for_slurm(&plain, "FAILED");
    assert!(site.status("plain")["message"].as_str().unwrap().contains("overwrite its results"));
    assert_eq!(site.read("plain.out").matches("began").count(), 1);
}

/// Slurm sends the step SIGTERM at the start of the grace.
#[test]
#[ignore = "takes a minute"]
fn soak_of_a_preempted_step_that_saves_on_another_signal() {
    let Some(site) = Site::start("") else { return };
    site.write("count", COUNTER);
    site.write(
        "r.yaml",
        "{ programs: [sh], stop: { signal: USR2 }, saves: [state], resume: { add: [--restart] } }",
    );
    site.qoe(&["submit", "--dir=d", "-o", "d.out", "--recipe=r.yaml", "--", "srun", "sh", "count"]);
    site.wait_until("the sentinel", || {
        site.run(&["squeue", "--steps", "--format=%j"]).contains("qoe-sentinel")
    });
    site.wait_for("d.out", "step 2");
    preempt(&site);
    site.wait_until("its second try", || site.read("d.out").matches("\nfrom ").count() == 2);
    site.write("end", "");
    site.wait_for_slurm("1", "COMPLETED");
    assert_eq!(site.read("d.out").matches("step 2\n").count(), 1);
}

/// Takes a program through two time limits, a preemption and a SIGKILL. It is held after some work in each
/// try until its blow has come, so that it lasts however fast the machine is.
fn outlive_all(package: Package) {
    let Some(site) = Site::start("") else { return };
    let Some(folder) = package.set_up(&site.path("")) else { return };
    let variables =
        String::from_iter(VARIABLES.map(|(name, value)| format!("export {name}={value}; ")));
    let submit =
        format!("../qoe submit --time=1 --job-name=job --output=../job.out -- {}", package.line);
    site.run(&["sh", "-c", &format!("{variables} cd {} && {submit}", package.name)]);
    let dir = folder.join(".qoe").read_dir().unwrap().next().unwrap().unwrap().path();
    let (dir, output) = (dir.to_str().unwrap(), site.path("job.out"));
    let record = || site.read(&format!("{dir}/slurm.json"));

    for (restarts, blow) in ["time limit", "time limit", "preempted", "SIGKILL"].iter().enumerate()
    {
        let starts = || site.read(&format!("{dir}/events.jsonl")).matches(r#""started""#).count();
        let enough = package.marks_in(&output) + package.mark.1;
        site.wait_closely("the next try", || starts() > restarts);
        let events = site.read(&format!("{dir}/events.jsonl"));
        let process = events.rsplit(r#""process":"#).next().unwrap().split(',').next().unwrap();
        site.wait_closely("some work", || package.marks_in(&output) >= enough);
        kill(process, Signal::SIGSTOP);
        match *blow {
            "SIGKILL" => kill(process, Signal::SIGKILL),
            "preempted" => {
                site.wait_until("the sentinel, and a look for a request", || {
                    site.run(&["squeue", "--steps", "--format=%j"]).contains("qoe-sentinel")
                        && site.status(dir)["elapsed_s"].as_f64() > Some(package.delay_s)
                });
                preempt(&site);
            }
            _ => {}
        }
        if *blow != "SIGKILL" {
            site.wait_until("its stop", || record().contains(r#""phase":"stopping""#));
            kill(process, Signal::SIGCONT);
        }
        site.wait_until("its requeue", || {
            site.read("job.out").matches("requeued, since").count() > restarts
        });
        let printed = site.read("job.out");
        assert!(printed.rsplit("requeued, since").next().unwrap().contains(blow), "{printed}");
    }
    site.wait_for_slurm("1", "COMPLETED");
    let printed = site.read("job.out");
    assert!(printed.matches("resuming from").count() >= 4, "{printed}");
    package.assert_undisturbed(&folder, &printed);
}

macro_rules! soak {
    ($($test:ident: $package:ident),*) => {$(
        #[test]
        #[ignore = "takes three minutes"]
        fn $test() {
            outlive_all(packages::$package);
        }
    )*};
}

soak!(
    soak_of_gromacs: GROMACS,
    soak_of_lammps: LAMMPS,
    soak_of_iqtree: IQTREE,
    soak_of_mrbayes: MRBAYES,
    soak_of_quantum_espresso: QUANTUM_ESPRESSO,
    soak_of_cp2k: CP2K
);
