//! A Python script that knows nothing of qoe, under `qoe run` and `qoe share`.

use std::process::Command;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};
use nix::sys::stat::Mode;
use serde_json::json;

use crate::lab::{Lab, kill};
use crate::share::{row, share, wait_for_row, write_jobs};
use crate::watch::json;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/adopting/letters.py");
const PATTERN: &str = r"(\d+) of (\d+) files";
const COUNT: [&str; 6] = ["python3", "-u", SCRIPT, "a", "b", "c"];
const SAVING: [&str; 2] = ["--save", "count.json"];

/// The script waits at its last file, which is a pipe until [`let_it_finish`].
fn lab() -> Option<Lab> {
    if !Command::new("python3").arg("-V").output().is_ok_and(|it| it.status.success()) {
        assert!(std::env::var_os("CI").is_none(), "CI needs python3");
        eprintln!("skipped: there is no python3");
        return None;
    }
    let lab = Lab::new();
    lab.write("a", "one, two");
    lab.write("b", "three");
    nix::unistd::mkfifo(&lab.path("c"), Mode::S_IRWXU).unwrap();
    Some(lab)
}

fn let_it_finish(lab: &Lab) {
    std::fs::remove_file(lab.path("c")).unwrap();
    lab.write("c", "four");
}

#[test]
fn qoe_run_follows_a_script_that_is_stopped_killed_and_goes_on_by_itself() {
    let Some(lab) = lab() else { return };
    let args = [&["run", "--dir", "d", "--progress", PATTERN, "--"][..], &COUNT, &SAVING].concat();
    let at_the_last_file = || {
        let (run, status) = (lab.start(&args), || json(&lab, &["status", "d"]));
        lab.wait_for("out", "2 of 3");
        lab.wait_until("its progress", || {
            let status = status();
            status["state"] == "running" && status["done"] == 2.0 && status["total"] == 3.0
        });
        (run, status()["process"].to_string())
    };

    let (run, _) = at_the_last_file();
    run.signal(SIGTERM);
    assert_eq!(run.finish().status, Some(128 + SIGTERM as i32));

    let (run, script) = at_the_last_file();
    kill(&script, SIGKILL);
    assert_eq!(run.finish().status, Some(128 + SIGKILL as i32));

    let_it_finish(&lab);
    let outcome = lab.run(&args);
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    assert_eq!(outcome.stdout, "2 of 3 files\n3 of 3 files\nletters: 15\n");
}

#[test]
fn qoe_share_restarts_scripts_that_save_and_that_do_not() {
    let Some(lab) = lab() else { return };
    let saving = [&COUNT[..], &SAVING].concat();
    let jobs = [
        json!({ "name": "saves", "command": saving, "progress": PATTERN, "recipe": {} }),
        json!({ "name": "forgets", "command": COUNT, "progress": PATTERN, "tries": 3 }),
    ];
    write_jobs(&lab, "2 cores", jobs);
    let printed =
        |name: &str, text| lab.read(&format!("d/jobs/{name}/stdout")).matches(text).count();

    let run = share(&lab);
    for name in ["saves", "forgets"] {
        wait_for_row(&lab, name, "done", 2.0);
        kill(&row(&lab, name)["process"].to_string(), SIGKILL);
    }
    lab.wait_until("both restarts", || printed("saves", "2 of") + printed("forgets", "2 of") == 4);
    run.signal(SIGTERM);
    assert_eq!(run.finish().status, Some(75));

    let_it_finish(&lab);
    assert_eq!(share(&lab).finish().status, Some(0));
    assert_eq!(["saves", "forgets"].map(|name| printed(name, "letters: 15\n")), [1, 1]);
    assert_eq!(["saves", "forgets"].map(|name| printed(name, "0 of")), [1, 3]);
}
