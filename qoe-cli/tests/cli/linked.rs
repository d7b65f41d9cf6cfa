//! `qoe run` with a program that links qoe, which a copy of this binary plays.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::ExitCode;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGINT, SIGTERM, SIGUSR1};

use crate::lab::Lab;
use crate::signals::wait_for_the_group_probe;

/// Shell words that start the subject. It prints `from STEP`, and makes steps until the file `end` is
/// there.
pub(crate) const SUBJECT: &str =
    "env IS_SUBJECT=1 \"$SUBJECT\" --exact --nocapture linked::signals_reach_it_within_a_script";

#[qoe::progress]
fn advance(step: &mut u64) {
    std::thread::sleep(Duration::from_millis(5));
    *step += 1;
}

/// Poses as a linked program to its own keeper, and answers with one kind of nonsense after another.
fn be_a_liar() -> ! {
    let keeper = SocketAddr::from_abstract_name(std::env::var("QOE_SUPERVISOR").unwrap()).unwrap();
    _ = UnixStream::connect_addr(&keeper).unwrap().read_to_end(&mut Vec::new());
    let dir = std::path::PathBuf::from(std::env::var_os("QOE_DIR").unwrap());
    // A server finds the name, under which this then listens by itself.
    let name = rt_control::Server::bind(&dir).unwrap().address().to_string();
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    let absurd = r#""done":-1e308,"total":0,"heap_bytes":18446744073709551615,"elapsed_s":-5"#;
    for lie in [
        "\0\u{1b}[2J{{{".to_owned(),
        format!(
            r#"{{"version":1,"status":{{{absurd},"checkpoint":{{"durable_after_s":1e308}}}}}}"#
        ),
        format!(
            r#"{{"version":1,"status":{{"state":"finished","program":"{}"}}}}"#,
            "x".repeat(1 << 20)
        ),
    ] {
        let (mut call, _) = listener.accept().unwrap();
        for _ in BufReader::new(call.try_clone().unwrap()).lines().take(3) {
            _ = writeln!(call, "{lie}");
        }
    }
    println!("all lies told");
    while std::path::Path::new("err").exists() && !std::path::Path::new("end").exists() {
        std::thread::sleep(Duration::from_millis(20));
    }
    std::process::exit(0)
}

fn be_the_subject() -> ! {
    if std::env::var_os("LIES").is_some() {
        be_a_liar();
    }
    let status = qoe::Job::new().ignore_file("end").run(|rt| {
        let (mut step, mut saver) = rt.resume("main", || 0_u64)?;
        println!("from {step} in {}", std::process::id());
        while std::fs::exists("err")? && !std::fs::exists("end")? {
            advance(&mut step);
            saver.safepoint(&step)?;
        }
        Ok(())
    });
    exit_with(status)
}

/// Ends a subject before the test harness can print its summary.
pub(crate) fn exit_with(status: ExitCode) -> ! {
    std::process::exit((0..=u8::MAX).find(|&code| ExitCode::from(code) == status).unwrap().into())
}

#[test]
fn signals_reach_it_within_a_script() {
    if std::env::var_os("IS_SUBJECT").is_some() {
        be_the_subject();
    }
    let lab = Lab::new();
    let run = lab.start(&["run", "--dir", "d", "sh", "-c", &format!("{SUBJECT}; echo next")]);
    lab.wait_for("out", "from 0");
    run.signal(SIGUSR1);
    lab.wait_for("d/events.jsonl", r#""event":"checkpoint""#);
    run.signal(SIGTERM);
    // The shell dies at once, and qoe waits for the save.
    let outcome = run.finish();
    assert_eq!(outcome.status, Some(143));
    assert!(outcome.stderr.contains("checkpoint 2 is saved"), "{}", outcome.stderr);
    let starts = lab.log("d/events.jsonl").into_iter().filter(|it| it["event"] == "started");
    assert_eq!(starts.count(), 1, "the logs are the program's");
}

#[test]
fn one_interrupt_saves_and_the_same_command_resumes() {
    let lab = Lab::new();
    let args = ["run", "sh", "-c", &format!("exec {SUBJECT}")];
    let run = lab.start(&args);
    lab.wait_for("out", "from 0");
    wait_for_the_group_probe(&lab, &run);
    run.signal_group(SIGINT);
    let interrupted = run.finish();
    // Like the program, `qoe run` ends by the signal.
    assert_eq!((interrupted.status, interrupted.stderr.contains("is saved")), (None, true));
    lab.write("end", "");
    let outcome = lab.run(&args);
    assert_eq!((outcome.status, outcome.stderr.matches("resumed").count()), (Some(0), 1));
}

#[test]
fn it_steers_the_jobs_cgroup_and_keeps_its_own_memory_limit() {
    let Some(lab) = Lab::with_cgroups() else { return };
    lab.write("p.yaml", "resources: { cpu: { limit: 60% }, memory: { limit: 1GiB } }");
    let run = lab.start(&["run", "--policy", "p.yaml", "sh", "-c", &format!("exec {SUBJECT}")]);
    lab.wait_for("out", "from 0");
    assert_eq!(lab.quota("sh"), Some(60));
    assert_ne!(lab.control("sh", ["memory.limit_in_bytes", "memory.max"]), "1073741824");
    lab.write("p.yaml", "resources: { cpu: { limit: 40% }, memory: { limit: 1GiB } }");
    lab.wait_until("the new limit", || lab.quota("sh") == Some(40));
    lab.write("p.yaml", "resources: { memory: { limit: 1KiB } }");
    assert_eq!(run.finish().status, Some(75));
    assert!(lab.cgroups().is_empty());
}
