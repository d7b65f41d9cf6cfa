//! What each action of a rule does to a running job.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal::SIGTERM;

use crate::limits::consumer;
use crate::rig::{Lab, Run, cases};

const THESIS: &str = include_str!("../../../examples/policies/thesis.yaml");

fn with_rule(actions: &str) -> Lab {
    Lab::with_policy(&format!(
        "rules: [{{ when: {{ domain: licences, above: 50% }}, do: {actions} }}]"
    ))
}

fn fired(lab: &Lab) -> Run<'_> {
    let mut run = lab.subject(consumer).working();
    run.tell("licences 5");
    run.event("rule", 1);
    run
}

fn log_and_checkpoint_act_once_and_the_job_goes_on() {
    let lab = with_rule("[log, checkpoint]");
    let mut run = fired(&lab);
    assert_eq!(run.event("checkpoint", 1)["reason"], "rule");
    run.samples(2);
    let reason = lab.events("rule")[0]["reason"].as_str().unwrap().to_owned();
    run.finish().exited(0).said(&format!("qoe: {reason}\n")).said("licences");
    assert_eq!((lab.events("rule").len(), lab.events("checkpoint").len()), (2, 1));
}

fn stop_exits_75_with_the_reason() {
    let lab = with_rule("stop");
    let mut run = lab.subject(consumer).working();
    run.tell("licences 5");
    run.wait().exited(75).said("stopped because licences");
}

fn a_callback_gets_the_reason_even_after_one_that_panics() {
    let lab = with_rule("[{ call: panic }, { call: note }]");
    let mut run = fired(&lab);
    let lines = [run.line(), run.line()];
    assert!(lines.iter().any(|line| line.starts_with("called: licences")), "{lines:?}");
    run.finish().exited(0).said(r#"the callback "panic" panicked"#);
}

fn suspend_holds_the_job_but_not_a_stop() {
    let lab = with_rule("{ suspend: 1h }");
    let mut run = fired(&lab);
    let held = run.samples(2)["done"].clone();
    assert_eq!(run.samples(1)["done"], held);
    run.end_with(SIGTERM).exited(75);
}

fn a_suspension_ends_with_its_rule() {
    let lab = with_rule("{ suspend: 1h }");
    let mut run = fired(&lab);
    run.samples(1);
    lab.set_policy("");
    run.finish().exited(0);
}

fn the_policy_of_the_thesis_is_in_force() {
    // A loaded machine may never give the job 75% of a core.
    assert!(THESIS.contains("above: 75%"));
    let lab = Lab::with_policy(&THESIS.replace("above: 75%", "above: 5%"));
    let mut run = lab.subject(consumer).working();
    assert_eq!(run.ask("threads 20"), "15");
    run.says("to the cluster: threads");
    let is_suspension = |rule: &serde_json::Value| rule["action"].to_string().contains("suspend");
    let held = crate::rig::eventually(|| {
        let start = Instant::now();
        run.ask("spin 50");
        let is_held = start.elapsed() >= Duration::from_millis(400);
        (is_held && lab.events("rule").iter().any(is_suspension)).then_some(())
    });
    held.expect("the job is suspended");
    run.finish().exited(0);
}

cases! {
    subjects: [],
    tests: [
        log_and_checkpoint_act_once_and_the_job_goes_on,
        stop_exits_75_with_the_reason,
        a_callback_gets_the_reason_even_after_one_that_panics,
        suspend_holds_the_job_but_not_a_stop,
        a_suspension_ends_with_its_rule,
        the_policy_of_the_thesis_is_in_force,
    ],
}
