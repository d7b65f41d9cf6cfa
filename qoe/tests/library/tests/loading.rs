//! qoe within a library that `dlopen` has loaded.

use std::process::Command;

#[test]
fn a_host_outlives_the_runs_of_its_library_and_keeps_its_signals_and_its_status() {
    let dir = tempfile::tempdir().unwrap();
    let library = std::env::current_exe().unwrap().with_file_name("liblibrary.so");
    let run = |stops: &[&str]| {
        let mut host = Command::new(env!("CARGO_BIN_EXE_host"));
        let output = host.env_clear().current_dir(&dir).arg(&library).args(stops).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(run(&["10", "20"]), "status 75, grid [55]\nstatus 75, grid [210]\nhandled 1\n");
    // A fresh start would be stopped at the fifth step.
    assert_eq!(run(&["5"]), "status 0, grid [5050]\nhandled 1\n");
}
