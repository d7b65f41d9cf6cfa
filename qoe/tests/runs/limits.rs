//! The policy's limits on all but memory, and edits of the policy while a job runs.

use std::any::Any;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use qoe::Domain;
use qoe::domain::{OnLimit, Resource};

use crate::rig::subject::{Outcome, work};
use crate::rig::{Lab, Run, cases};

/// A thread that lives until this is dropped.
struct Held(Option<(mpsc::Sender<()>, thread::JoinHandle<()>)>);

impl Held {
    fn start(through_qoe: bool) -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel();
        let wait = move || receiver.recv().unwrap_or(());
        let thread = if through_qoe { qoe::thread::spawn(wait)? } else { thread::spawn(wait) };
        Ok(Self(Some((sender, thread))))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let (sender, thread) = self.0.take().unwrap();
        drop(sender);
        thread.join().unwrap();
    }
}

fn take(what: &str) -> Outcome<Box<dyn Any>> {
    Ok(match what {
        "threads" => Box::new(Held::start(true)?),
        "std-threads" => Box::new(Held::start(false)?),
        "files" => Box::new(qoe::fs::File::create("results")?),
        "std-files" => Box::new(fs::File::create("results")?),
        "sockets" => Box::new(qoe::net::TcpListener::bind("127.0.0.1:0")?),
        "std-sockets" => Box::new(std::net::TcpListener::bind("127.0.0.1:0")?),
        domain => Box::new(Domain::builder(domain).build().consume(1)?),
    })
}

/// An order `WHAT N` takes up to N of something, and answers how many it got.
pub(crate) fn consumer() -> ExitCode {
    qoe::run(|rt| {
        Domain::builder("licences").limit(8).build();
        let patience = Some(Duration::from_millis(50));
        Domain::builder("solver").limit(6).on_limit(OnLimit::Wait(patience)).build();
        rt.on_call("note", |reason| println!("called: {reason}"));
        rt.on_call("spawn_on_cluster", |reason| eprintln!("to the cluster: {reason}"));
        rt.on_call("panic", |_| panic!("as ordered"));
        let mut held = Vec::new();
        work(rt, |order, count, _| {
            let (start, before) = (Instant::now(), held.len());
            Ok(match order {
                "release" => held.drain(before - count as usize..).count().to_string(),
                "write" => {
                    match qoe::fs::File::create("out")?.write_all(&vec![0; count as usize]) {
                        Ok(()) => start.elapsed().as_millis().to_string(),
                        Err(error) => error.to_string(),
                    }
                }
                "spin" => {
                    while start.elapsed() < Duration::from_millis(count) {}
                    String::new()
                }
                "churn" => {
                    while start.elapsed() < Duration::from_millis(count) {
                        held.remove(0);
                        held.push(take("threads")?);
                        assert!(take("threads").is_err());
                    }
                    Resource::Threads.root().used().to_string()
                }
                "why" => take("solver").err().map(|error| format!("{error:?}")).unwrap_or_default(),
                _ => {
                    held.extend((0..count).map_while(|_| take(order).ok()));
                    (held.len() - before).to_string()
                }
            })
        })
    })
}

const COUNTABLE: [&str; 3] = ["threads", "files", "sockets"];

fn limits(limit: u64) -> String {
    let terms = COUNTABLE.map(|resource| format!("  {resource}: {{ limit: {limit} }}\n"));
    format!("checkpoint: {{ every: 150ms }}\nresources:\n{}", terms.concat())
}

#[track_caller]
fn edit(lab: &Lab, run: &mut Run<'_>, yaml: &str) {
    let before = lab.events("policy_reloaded").len();
    lab.set_policy(yaml);
    run.event("policy_reloaded", before + 1);
}

fn calls_through_qoe_get_exactly_the_limit_whatever_qoe_itself_uses() {
    let lab = Lab::with_policy(&limits(4));
    let mut launch = lab.subject(consumer);
    let (ours, _theirs) = UnixStream::pair().unwrap();
    launch.command.stderr(OwnedFd::from(ours));
    let mut run = launch.working();
    run.ask("array 8");
    run.samples(2);
    for resource in COUNTABLE {
        assert_eq!(run.ask(&format!("{resource} 9")), "4", "{resource}");
    }
    let used = &run.samples(2)["used"];
    assert_eq!(COUNTABLE.map(|resource| used[resource].as_u64()), [Some(4); 3]);
    run.finish().exited(0);
}

fn threads_that_come_and_go_at_the_limit_are_counted_exactly() {
    let lab = Lab::with_policy(&limits(4));
    let mut run = lab.subject(consumer).counted().working();
    run.ask("threads 4");
    assert_eq!(run.ask("churn 1500"), "4");
    run.ask("step");
    run.finish().exited(0).never_said("limit");
}

fn use_that_bypasses_qoe_weighs_on_requests_and_stops_the_job_over_the_limit() {
    for resource in COUNTABLE {
        let lab = Lab::with_policy(&limits(4).replace("150ms", "never"));
        // Threads inherit this name, which is like those of qoe's own.
        let named = lab.path("qoe-solver");
        std::os::unix::fs::symlink(env::current_exe().unwrap(), &named).unwrap();
        let mut run = lab.subject_in(&named, consumer).working();
        run.ask(&format!("std-{resource} 3"));
        run.until("the sampler", |_| {
            (lab.log("samples.jsonl").last()?["used"][resource] == 3).then_some(())
        });
        assert_eq!(run.ask(&format!("{resource} 9")), "1");
        run.ask(&format!("std-{resource} 1"));
        run.wait().exited(75).said(&format!("{resource} is at 5, over its limit of 4"));
    }
}

fn cpu_time_stops_each_run_after_its_share() {
    let lab = Lab::with_policy("resources: { cpu_time: { limit: 300ms } }");
    let mut run = lab.subject(consumer).working();
    (0..5000).for_each(|_| run.tell("spin 5"));
    run.wait().exited(75).said("cpu_time ").said("limit of 300");
    assert!(lab.log("samples.jsonl").last().unwrap()["cpu_s"].as_f64().unwrap() >= 0.3);
}

fn writes_keep_to_a_rate_and_a_quota() {
    let lab = Lab::with_policy("resources: { disk_write: { rate: 100KiB/s, burst: 10KiB } }");
    let mut run = lab.subject(consumer).working();
    assert!(run.ask("write 40960").parse::<u64>().unwrap() >= 299);
    edit(&lab, &mut run, "resources: { disk_write: { limit: 50KiB } }");
    assert!(run.ask("write 40960").contains("disk_write"));
    assert_eq!(lab.path("out").metadata().unwrap().len(), 10 << 10);
    // Checkpoints are not the program's writes.
    run.ask("save").parse::<u64>().unwrap();
}

fn the_lower_of_the_codes_limit_and_the_policys_holds() {
    for (limit, granted) in [(4, "4"), (20, "8")] {
        let lab = Lab::with_policy(&format!("domains: {{ licences: {{ limit: {limit} }} }}"));
        let mut run = lab.subject(consumer).working();
        assert_eq!(run.ask("licences 30"), granted);
        run.finish().exited(0).never_said("warning");
    }
}

fn a_nested_domain_draws_on_its_parent_which_keeps_its_own_terms() {
    let lab = Lab::with_policy("domains: { solver: { domains: { scratch: { limit: 2 } } } }");
    let mut run = lab.subject(consumer).working();
    assert_eq!([run.ask("solver/scratch 9"), run.ask("solver/other 9")], ["2", "4"]);
    let refusal = run.ask("why");
    assert!(refusal.contains("after waiting"), "{refusal}");
}

fn a_program_that_asks_to_wait_does_so_unless_the_policy_says_deny() {
    for (on_limit, waits) in [("", true), (", on_limit: deny", false)] {
        let lab = Lab::with_policy(&format!("domains: {{ solver: {{ limit: 2{on_limit} }} }}"));
        let mut run = lab.subject(consumer).working();
        assert_eq!(run.ask("solver 9"), "2");
        assert_eq!(run.ask("why").contains("after waiting"), waits);
    }
}

fn on_limit_stop_saves_the_job_where_deny_would_fail_it() {
    let lab = Lab::with_policy("domains: { licences: { limit: 2, on_limit: stop } }");
    let mut run = lab.subject(consumer).working();
    run.ask("licences 3");
    run.wait().exited(75).said("licences is at 3, over its limit of 2");
}

fn each_setting_with_nothing_to_act_on_gets_a_warning() {
    let lab = Lab::with_policy(
        "domains: { gpu0: { limit: 1 }, gpu1: { limit: 1 } }
resources: { net_read: { rate: 1MiB/s } }
checkpoint: { every: 20% }
rules: [{ when: { domain: licences, above: 3 }, do: { call: spil } }]",
    );
    let ended = lab.subject(consumer).finish().exited(0);
    ended
        .said(r#""gpu0", which"#)
        .said(r#""gpu1", which"#)
        .said("net_read")
        .said("no total")
        .said("spil");
}

fn an_edit_takes_effect_and_a_bad_one_leaves_the_old_policy() {
    let lab = Lab::with_policy("domains: { licences: { limit: 1 } }");
    let mut run = lab.subject(consumer).working();
    assert_eq!(run.ask("licences 9"), "1");
    edit(&lab, &mut run, "domains: { licences: { limit: 3 } }");
    for typo in ["lim1t", "lim2t"] {
        lab.set_policy(&format!("domains: {{ licences: {{ {typo}: 5 }} }}"));
        run.says(typo);
    }
    run.says("the old policy stays in force");
    assert_eq!(run.ask("licences 9"), "2");
    edit(&lab, &mut run, "checkpoint: { every: 50ms, mode: serial }");
    assert_eq!(run.ask("licences 9"), "5");
    assert_eq!(run.event("checkpoint", 1)["mode"], "serial");
}

fn a_limit_lowered_under_the_use_takes_nothing_away_and_refuses_more() {
    let lab = Lab::with_policy("");
    let mut run = lab.subject(consumer).working();
    for what in ["std-threads", "std-files", "threads", "files", "sockets", "licences"] {
        assert_eq!(run.ask(&format!("{what} 3")), "3");
    }
    edit(&lab, &mut run, &format!("{}domains: {{ licences: {{ limit: 2 }} }}", limits(2)));
    run.samples(2);
    for what in ["threads", "files", "sockets", "licences"] {
        assert_eq!(run.ask(&format!("{what} 1")), "0");
    }
    run.ask("release 2");
    assert_eq!(run.ask("licences 9"), "1");
    run.ask("std-threads 1");
    run.wait().exited(75).said("threads is at 7, over its limit of 2");
}

fn memory_lowered_under_the_use_stops_the_job() {
    let lab = Lab::with_policy("");
    let mut run = lab.subject(consumer).working();
    run.ask("array 20");
    lab.set_policy("resources: { memory: { limit: 16MiB } }");
    run.wait().exited(75).said("over its limit of 16");
}

cases! {
    subjects: [consumer],
    tests: [
        calls_through_qoe_get_exactly_the_limit_whatever_qoe_itself_uses,
        threads_that_come_and_go_at_the_limit_are_counted_exactly,
        use_that_bypasses_qoe_weighs_on_requests_and_stops_the_job_over_the_limit,
        cpu_time_stops_each_run_after_its_share,
        writes_keep_to_a_rate_and_a_quota,
        the_lower_of_the_codes_limit_and_the_policys_holds,
        a_nested_domain_draws_on_its_parent_which_keeps_its_own_terms,
        a_program_that_asks_to_wait_does_so_unless_the_policy_says_deny,
        on_limit_stop_saves_the_job_where_deny_would_fail_it,
        each_setting_with_nothing_to_act_on_gets_a_warning,
        an_edit_takes_effect_and_a_bad_one_leaves_the_old_policy,
        a_limit_lowered_under_the_use_takes_nothing_away_and_refuses_more,
        memory_lowered_under_the_use_stops_the_job,
    ],
}
