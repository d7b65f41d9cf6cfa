//! How closely a CPU limit holds, beside `cpulimit`, and what the balloon takes and costs.
//!
//! It needs two idle cores, cgroups that it may make, and `cpulimit` on the path. With `SHOW_EVENTS`
//! set, it prints each run's event log.

mod subject;

use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use benches::{Contest, Percent, Row, Series, Suite};

use crate::subject::{Rates, Subject, Workload};

const SECOND: Duration = Duration::from_secs(1);
const ROUNDS: usize = 3;

fn main() -> std::process::ExitCode {
    if let Some(subject) = Subject::of_this_process() {
        return subject.run();
    }
    let mut suite = Suite::from_args();
    for (percent, threads) in [(25, 1), (75, 2), (150, 2)] {
        let case = format!("limit {percent}% on {threads} of 2 cores");
        if suite.wants(&case) {
            compare_limits(&mut suite, &case, percent, threads);
        }
    }
    // Of two cores, at most half can be won from workers, so the time to learn weighs most there.
    for (name, workload, seconds) in [
        ("workers spin on a lock", Workload::Contended, 45),
        ("workers spin on a lock", Workload::Contended, 120),
        ("threads spin for input", Workload::Polling, 45),
        ("workers scale", Workload::Parallel, 45),
        ("threads scale", Workload::Busy(2), 45),
    ] {
        let case = format!("balloon for {seconds} s, {name}");
        if suite.wants(&case) {
            measure_balloon(&mut suite, &case, workload, seconds * SECOND);
        }
    }
    suite.finish();
    std::process::ExitCode::SUCCESS
}

/// What keeps a subject to its limit.
#[derive(Clone, Copy, PartialEq)]
enum Means {
    Cgroup,
    Itself,
    Cpulimit(u32),
}

fn compare_limits(suite: &mut Suite, case: &str, percent: u32, threads: usize) {
    let subject = Subject { workload: Workload::Busy(threads), warm_up: SECOND, time: 3 * SECOND };
    let limit = format!("limit: {percent}%");
    let errors = Contest::new()
        .enter("cgroup", || run(subject, &limit, Means::Cgroup))
        .enter("itself", || run(subject, &limit, Means::Itself))
        .enter("cpulimit", || run(subject, "", Means::Cpulimit(percent)))
        .run(ROUNDS)
        .map(|rates| Percent((100.0 * rates.cores - f64::from(percent)).abs()));
    for (ours, how, points) in [("cgroup", "through a cgroup", 1.0), ("itself", "without one", 3.0)]
    {
        suite.report(Row::median(format!("{case}: error {how}"), &errors[ours]).at_most(points));
        suite.report(Row::ratio(
            format!("{case}: error {how}"),
            &errors[ours],
            &errors["cpulimit"],
        ));
    }
}

/// The balloon has its defaults, and its whole run counts, with the time that it takes to learn.
/// The baseline is the mean of a run before and one after.
fn measure_balloon(suite: &mut Suite, case: &str, workload: Workload, time: Duration) {
    let is_wasteful = matches!(workload, Workload::Contended | Workload::Polling);
    let subject = |time| Subject { workload, warm_up: Duration::ZERO, time };
    let before = run(subject(4 * SECOND), "", Means::Cgroup);
    let with = run(subject(time), "balloon: {}", Means::Cgroup);
    let after = run(subject(4 * SECOND), "", Means::Cgroup);
    eprintln!("{case}: before {before:.3?}, with the balloon {with:.3?}, after {after:.3?}");
    let lost = |what: &str, pick: fn(&Rates) -> f64| {
        let share = 1.0 - 2.0 * pick(&with) / (pick(&before) + pick(&after));
        Row::median(format!("{case}: {what}"), &Series::new(what, [Percent(100.0 * share)]))
    };
    let taken = lost("CPU taken", |rates| rates.cores);
    suite.report(if is_wasteful { taken.at_least(40.0) } else { taken.at_most(3.0) });
    suite.report(lost("progress lost", |rates| rates.work).at_most(5.0));
}

/// Runs `subject` with these keys of the section `cpu`.
fn run(subject: Subject, keys: &str, means: Means) -> Rates {
    let dir = tempfile::tempdir().expect("a temporary folder");
    let policy = dir.path().join("policy.yaml");
    fs::write(&policy, format!("resources: {{ cpu: {{ {keys} }} }}")).expect("a policy file");
    let mut command = subject.command();
    command.env("QOE_POLICY", policy).env("QOE_DIR", dir.path().join("run"));
    if means == Means::Itself {
        // In a Slurm job, cgroups are left alone.
        command.env("SLURM_JOB_ID", "1");
    }
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("a subject");
    if let Means::Cpulimit(percent) = means {
        Command::new("cpulimit")
            .args([
                "--quiet",
                "--lazy",
                &format!("--limit={percent}"),
                &format!("--pid={}", child.id()),
            ])
            .stdout(Stdio::null())
            .spawn()
            .map(|mut peer| std::thread::spawn(move || peer.wait()))
            .expect("cpulimit is installed");
    }
    let output = child.wait_with_output().expect("the subject's output");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
    assert_eq!(
        said.contains("by pausing"),
        means == Means::Itself,
        "the wrong means were used: {said}"
    );
    if env::var_os("SHOW_EVENTS").is_some() {
        eprint!(
            "{}",
            fs::read_to_string(dir.path().join("run/events.jsonl")).expect("an event log")
        );
    }
    serde_json::from_slice(&output.stdout).expect("the subject's rates")
}
