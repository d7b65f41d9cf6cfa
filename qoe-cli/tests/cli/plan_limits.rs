//! Inputs that are too large or endless are refused by name, under a cap on memory and on CPU time.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::Outcome;
use crate::lab::Lab;

const ROW: &str = "1 0 0 9 1 1 1 1 9 1 1 1 1 1 1 1 1 1\n";

/// Runs `script`, in which `$0` is qoe, with 256 MiB. Its time is far above what it needs, and counts
/// only the CPU's, so a busy machine does not matter.
#[track_caller]
fn assert_refused(lab: &Lab, script: &str, cause: &str) {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("ulimit -v 262144; ulimit -t 60; {script}"));
    shell.arg(env!("CARGO_BIN_EXE_qoe")).current_dir(lab.path(""));
    let Outcome { status, stderr, .. } = shell.output().unwrap().into();
    assert!(status == Some(2) && stderr.contains(cause), "{script}: {status:?} {stderr}");
}

/// Writes a gzip file of `head`, and then of `text` so many `times`.
fn write_packed(lab: &Lab, name: &str, head: &str, text: &str, times: usize) {
    let [head, text] = [head, text].map(|text| {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(text.as_bytes()).unwrap();
        gzip.finish().unwrap()
    });
    fs::write(lab.path(name), [head, text.repeat(times)].concat()).unwrap();
}

#[test]
fn every_question_refuses_what_is_too_large_or_endless() {
    let lab = Lab::new();
    lab.write("long", &"submit,runtime,cores\n".repeat(20_000));
    File::options().write(true).open(lab.path("long")).unwrap().set_len(40 << 30).unwrap();
    write_packed(&lab, "blank.gz", "submit,runtime,cores\n", &"\n".repeat(1 << 20), 2000);
    let questions = [
        "replay --cores 1",
        "size --wait 1s",
        "reserve --machines 1 --machine-cores 1",
        "pack",
        "colocate --machine-cores 1",
        "rent --cores 1",
        "offload",
    ];
    for question in questions {
        assert_refused(&lab, &format!("$0 plan {question} /dev/zero"), "zero bytes");
        assert_refused(&lab, &format!("$0 plan {question} long"), "it holds more than");
        assert_refused(&lab, &format!("$0 plan {question} blank.gz"), "000000 lines");
    }
}

#[test]
fn a_log_with_too_many_jobs_is_refused_before_they_take_the_memory() {
    let lab = Lab::new();
    // The rest is only counted, so empty lines stand for its jobs, and keep the test quick.
    write_packed(&lab, "log.gz", &ROW.repeat(300_000), &"\n".repeat(1 << 20), 8000);
    assert_refused(&lab, "$0 plan replay log.gz --cores 1", "more than 50000000 lines");
    let endless = format!("yes '{}' | $0 plan replay /dev/stdin --cores 1", ROW.trim_end());
    assert_refused(&lab, &endless, "needs more memory");
}

#[test]
fn an_endless_log_without_jobs_is_refused() {
    let lab = Lab::new();
    lab.write("first", ROW);
    let replay = "$0 plan replay /dev/stdin --cores 1";
    assert_refused(&lab, &format!("yes '    ' | cat first - | {replay}"), "blank lines");
    let zeros = "0 ".repeat(18);
    assert_refused(&lab, &format!("yes '{zeros}' | {replay}"), "no job in the 5000000 rows");
}

#[test]
fn a_jobs_file_with_thousands_of_large_patterns_is_refused() {
    let lab = Lab::new();
    let job = |at| format!("  - {{ name: j{at}, command: x, progress: '{at}\\w{{50}}' }}\n");
    lab.write("jobs.yaml", &format!("jobs:\n{}", String::from_iter((0..5000).map(job))));
    assert_refused(&lab, "$0 check jobs.yaml", "once compiled");
}
