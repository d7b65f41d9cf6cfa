//! A finished job of a jobs file runs again if what it has read has changed, and only then.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::lab::Lab;
use crate::share::{share, write_jobs};

/// Gives the lines that the jobs have added to the file `ran`, in alphabetical order.
#[track_caller]
fn ran(lab: &Lab) -> String {
    lab.write("ran", "");
    let outcome = share(lab).finish();
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    let text = lab.read("ran");
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines.join(" ")
}

#[test]
fn a_change_of_the_program_or_an_input_reruns_the_job_and_what_comes_after() {
    let lab = Lab::new();
    let install = |text: &str| {
        lab.write("source", &format!("#!/bin/sh\necho a >>ran; cat - $1 >$2\n{text}"));
        // A file that this process has written could not be run while another test's child holds it open.
        let mut install = Command::new("install");
        assert!(
            install
                .args(["source", "solver"])
                .current_dir(lab.path(""))
                .status()
                .unwrap()
                .success()
        );
    };
    install("");
    ["in", "piped", "result", "case-1", "case-2"].iter().for_each(|name| lab.write(name, "one"));
    let jobs = [
        json!({ "name": "a", "command": ["./solver", "in", "result"], "stdin": "piped" }),
        json!({ "name": "b", "command": "echo b >>ran", "after": "a" }),
        json!({ "name": "c", "command": "cat case-$QOE_INDEX && echo c$QOE_INDEX >>ran", "array": "1-2" }),
    ];
    write_jobs(&lab, "4 cores", jobs);
    assert_eq!(ran(&lab), "a b c1 c2");
    lab.write("in", "one");
    lab.write("result", "annotated by hand");
    fs::remove_file(lab.path("case-1")).unwrap();
    assert_eq!(ran(&lab), "");

    lab.write("case-2", "two");
    lab.write("in", "two");
    assert_eq!(ran(&lab), "a b c2");
    assert!(lab.read("err").contains("a: \"in\" has changed since it finished"));
    lab.write("piped", "two");
    assert_eq!(ran(&lab), "a b");
    install("# rebuilt");
    assert_eq!([ran(&lab), ran(&lab)], ["a b", ""]);
}

#[test]
fn what_a_later_job_writes_reruns_nothing_for_ever() {
    let lab = Lab::new();
    ["named", "hidden"].iter().for_each(|name| lab.write(name, ""));
    let jobs = [
        json!({ "name": "a", "command": "cat named hidden; echo a >>ran" }),
        json!({ "name": "b", "command": "true", "after": "a" }),
        json!({ "name": "c", "command": "echo c | tee -a named >>hidden", "after": "b" }),
    ];
    write_jobs(&lab, "2 cores", jobs);
    assert_eq!([ran(&lab), ran(&lab)], ["a", ""]);
    let said = lab.read("err");
    assert!(said.contains("\"hidden\" has changed while `") && !said.contains("named"), "{said}");
}

#[test]
fn a_script_that_changes_while_it_runs_is_rerun_but_not_for_ever() {
    let lab = Lab::new();
    lab.write("job.sh", "echo a >>ran; echo '# edited' >>job.sh\n");
    lab.write("rows", "");
    let jobs = [
        json!({ "name": "a", "command": "sh job.sh" }),
        json!({ "name": "b", "command": "wc <rows >new && mv new rows && echo b >>ran" }),
    ];
    write_jobs(&lab, "2 cores", jobs);
    assert_eq!([ran(&lab), ran(&lab), ran(&lab)], ["a b", "a", ""]);
}
