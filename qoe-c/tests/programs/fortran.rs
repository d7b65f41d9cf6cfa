//! Programs in Fortran, at `-O3`.

use std::process::Command;
use std::sync::LazyLock;

use crate::rig::{self, Subject};

static CASES: LazyLock<Subject> = LazyLock::new(|| {
    let sources = ["fortran/qoe.F90", "tests/subjects/cases.f90"];
    Subject::build("fortran", "gfortran", &["-std=f2018", "-O3"], &sources)
});

#[test]
#[ignore = "needs gfortran"]
fn every_kind_and_rank_comes_back() {
    CASES.lab(&["kinds"]).run_through_blows().ends_with("40 80 120 160 200 240 820 F bca");
}

#[test]
#[ignore = "needs gfortran"]
fn what_cannot_be_restored_in_place_is_refused() {
    CASES.lab(&["strided"]).run("", 1).says("\"grid\" is not contiguous");
    CASES.lab(&["unallocated"]).run("", 1).says("\"grid\" is not allocated");
    let lab = CASES.lab(&[]);
    let compiles = |attributes: &str| {
        let program =
            format!("use qoe\ninteger{attributes} :: step\ncall qoe_protect('step', step)\nend");
        lab.write("step.f90", &program);
        let mut command = Command::new("gfortran");
        command.current_dir(&lab.dir).args([
            "-fsyntax-only",
            &rig::source("fortran/qoe.F90"),
            "step.f90",
        ]);
        command.output().unwrap().status.success()
    };
    assert!(compiles(", target") && !compiles(""));
}

#[test]
#[ignore = "needs gfortran"]
fn a_changed_input_is_refused_however_it_is_read() {
    let lab = CASES.lab(&["namelist"]);
    lab.write("settings.nml", "&settings term = 2 /\n");
    lab.run("QOE_TEST_STOP=5", 75);
    lab.run("QOE_TEST_STOP=9", 75);
    lab.write("settings.nml", "&settings term = 3 /\n");
    lab.run("", 1).says("\"settings.nml\" has changed");
    lab.write("settings.nml", "&settings term = 2 /\n");
    lab.run("", 0).says("resumed").ends_with("1640");
    rig::check_standard_input_and_variables(&CASES);
}

#[test]
#[ignore = "needs gfortran"]
fn an_input_that_is_read_from_its_start_again_is_refused() {
    rig::check_records(&CASES, &["skips"]);
}

#[test]
#[ignore = "needs gfortran"]
fn no_row_is_lost_or_doubled() {
    assert!(rig::check_outputs(&CASES).read("binary").bytes().eq(1..=40));
    let lab = CASES.lab(&["own-log"]);
    lab.run("QOE_TEST_STOP=12", 75);
    lab.run("", 0);
    assert_eq!(lab.read("early.txt").lines().count(), 42);
}

#[test]
#[ignore = "needs gfortran"]
fn a_program_resumes_from_its_own_files() {
    let lab = CASES.lab(&["files"]);
    lab.run("QOE_TEST_STOP=7", 75);
    lab.run("QOE_TEST_STOP=9", 75);
    lab.run("", 0).says("from checkpoint 2").ends_with("820");
}

#[test]
#[ignore = "needs gfortran"]
fn a_domain_grants_up_to_its_limit() {
    CASES.lab(&["resources"]).run("", 0).ends_with("TFT 1");
}

#[test]
#[ignore = "needs gfortran"]
fn a_run_whose_printed_result_meets_a_full_disk_has_not_finished() {
    let mut lab = CASES.lab(&["kinds"]);
    lab.launcher = ["sh", "-c", r#"exec "$@" >/dev/full"#, "sh"].map(Into::into).into();
    lab.run("", 1).says("standard output could not be written");
}
