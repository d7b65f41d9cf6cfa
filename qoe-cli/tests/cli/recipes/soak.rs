//! The recipes that ship, against the real programs, under `qoe run` and `qoe verify`.

use std::fs;
use std::path::Path;

use nix::sys::signal::Signal;

use super::packages::{self, Package, VARIABLES, is_installed};
use crate::lab::{Lab, Running, kill};

fn start<'a>(lab: &'a Lab, folder: &Path, words: &[&str], line: &str) -> Running<'a> {
    let mut command = lab.command(&[words, &["--"], &Vec::from_iter(line.split(' '))].concat());
    lab.spawn(command.current_dir(folder).envs(VARIABLES))
}

/// Sends each of `signals` in a try of its own: SIGKILL to the program, and any other as a terminal does.
fn disturb(package: Package, policy: &str, signals: &[Signal]) {
    let lab = Lab::patient();
    let Some(folder) = package.set_up(&lab.path("")) else { return };
    lab.write("p.yaml", policy);
    let run = || start(&lab, &folder, &["run", "--dir=../d", "--policy=../p.yaml"], package.line);
    for &signal in signals {
        let running = run();
        let marks = || package.marks_in(&lab.path("out")) + package.marks_in(&lab.path("err"));
        lab.wait_until("some work", || marks() >= package.mark.1);
        if signal == Signal::SIGKILL {
            let started =
                lab.log("d/events.jsonl").into_iter().rfind(|it| it["event"] == "started");
            kill(&started.unwrap()["process"].to_string(), signal);
        } else {
            running.signal_group(signal);
        }
        let outcome = running.finish();
        let status = if signal == Signal::SIGKILL { 137 } else { 75 };
        assert_eq!(outcome.status, Some(status), "{}", outcome.stderr);
    }
    let outcome = run().finish();
    assert!(outcome.status == Some(0) && outcome.stderr.contains("resuming"), "{}", outcome.stderr);
    package.assert_undisturbed(&folder, &outcome.stdout);
}

#[test]
#[ignore = "needs LAMMPS"]
fn lammps_goes_on_from_its_own_regular_saves() {
    disturb(packages::LAMMPS, "checkpoint: { every: 1s }", &[Signal::SIGINT, Signal::SIGKILL]);
}

#[test]
#[ignore = "needs LAMMPS"]
fn lammps_can_be_verified() {
    let lab = Lab::patient();
    let Some(folder) = packages::LAMMPS.set_up(&lab.path("")) else { return };
    lab.write("lammps/in.short", &lab.read("lammps/in.melt").replace("run 30000", "run 4000"));
    let verified = start(&lab, &folder, &["verify"], "lmp -in in.short -var steps 4000").finish();
    assert_eq!(verified.status, Some(0), "{}{}", verified.stdout, verified.stderr);
}

#[test]
#[ignore = "needs LAMMPS"]
fn an_input_of_lammps_that_resumes_by_itself_is_left_to_do_so() {
    let result = |folder: &Path, _: &str| fs::read(folder.join("melt.data")).unwrap();
    disturb(Package { line: "lmp -in in.own", result, ..packages::LAMMPS }, "", &[Signal::SIGINT]);
}

#[test]
#[ignore = "needs GROMACS and LAMMPS"]
fn ranks_under_open_mpi_save_at_ctrl_c() {
    if !is_installed("mpirun.openmpi") {
        return;
    }
    let line =
        "mpirun.openmpi --oversubscribe -n 2 gmx_mpi mdrun -deffnm md -s short -ntomp 1 -dlb no";
    let frames = |folder: &Path, _: &str| {
        assert!(folder.join("md.gro").exists());
        fs::metadata(folder.join("md.edr")).unwrap().len().to_string().into()
    };
    disturb(
        Package { line, mark: ("step ", 10), result: frames, ..packages::GROMACS },
        "",
        &[Signal::SIGINT],
    );
    let line = "mpirun.openmpi --oversubscribe -n 2 lmp -in in.melt -var steps 2000";
    let steps = |folder: &Path, _: &str| {
        let dump = fs::read_to_string(folder.join("melt.dump")).unwrap();
        dump.split("TIMESTEP\n").flat_map(|frame| frame.lines().next().unwrap().bytes()).collect()
    };
    disturb(Package { line, result: steps, ..packages::LAMMPS }, "", &[Signal::SIGINT; 2]);
}

#[test]
#[ignore = "needs GROMACS"]
fn gromacs_has_not_finished_at_its_own_time_limit_and_can_be_verified() {
    let lab = Lab::patient();
    let Some(folder) = packages::GROMACS.set_up(&lab.path("")) else { return };
    let line = &format!("{} -s short", packages::GROMACS.line);
    let verified = start(&lab, &folder, &["verify"], line).finish();
    assert_eq!(verified.status, Some(0), "{}{}", verified.stdout, verified.stderr);
    let status =
        |options| start(&lab, &folder, &["run"], &format!("{line} {options}")).finish().status;
    assert_eq!(status("-maxh 0.00001"), Some(75));
    assert_eq!(status("-cpi -nsteps 10"), Some(2));
}
