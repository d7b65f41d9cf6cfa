//! Exit statuses, and what a run says as it ends.

use std::process::ExitCode;

use nix::sys::signal::Signal::SIGTERM;

use crate::rig::subject::{next_order, plain_work, work, worker};
use crate::rig::{Lab, cases};

/// Ends as it is told to.
fn ender() -> ExitCode {
    #[derive(Debug)]
    struct Wrapper(std::io::Error);
    impl std::fmt::Display for Wrapper {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("no mesh\x1b[2J")
        }
    }
    impl std::error::Error for Wrapper {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }

    qoe::run(|rt| {
        work(rt, |order, _, _| {
            match order {
                "fail" => return Err(Wrapper(std::io::Error::other("it is empty")).into()),
                "stop" => rt.request_stop(),
                "nest" => return Ok((qoe::run(|_| Ok(())) == ExitCode::from(2)).to_string()),
                _ => panic!("as ordered"),
            }
            Ok(String::new())
        })
    })
}

/// Does with the error of a stop what its argument says.
fn mishandler() -> ExitCode {
    qoe::run(|rt| {
        let stopped = plain_work(rt);
        match std::env::args().nth(1).unwrap().as_str() {
            "wrap" => stopped.map_err(|error| format!("the solver failed: {error}"))?,
            "unwrap" => stopped.unwrap(),
            "linger" => drop(next_order()),
            _ => {}
        }
        Ok(())
    })
}

fn a_finished_run_exits_0_and_adds_nothing_to_the_output() {
    let ended = Lab::new().subject(worker).finish().exited(0);
    assert_eq!((ended.stdout.as_str(), ended.stderr.as_str()), ("from 0\n", ""));
}

fn an_error_exits_1_and_is_shown_as_text_with_its_causes() {
    let lab = Lab::new();
    let mut run = lab.subject(ender).working();
    let saved = run.ask("save");
    run.tell("fail");
    run.wait().exited(1).said("qoe: error: no mesh\\u{1b}[2J: it is empty\n");
    assert_eq!(lab.subject(ender).finish().first_step().to_string(), saved);
}

fn a_panic_exits_101_and_saves_nothing() {
    let lab = Lab::new();
    let mut run = lab.subject(ender).working();
    run.tell("panic");
    run.wait().exited(101).said("as ordered");
    assert_eq!(lab.events("ended")[0]["status"], 101);
    assert_eq!(lab.subject(ender).finish().never_said("resumed").first_step(), 0);
}

fn a_stop_that_the_program_asks_for_exits_75() {
    let lab = Lab::new();
    let mut run = lab.subject(ender).working();
    run.tell("stop");
    run.wait().exited(75).said("the program asked to");
    assert!(lab.subject(ender).finish().exited(0).first_step() > 0);
}

fn a_bad_policy_or_variable_exits_2_before_anything_is_made() {
    let lab = Lab::with_policy("checkpoint:\n  evry: 5min\n");
    let bad_key = lab.subject(worker).finish().said("policy.yaml:2:3").said("every");
    let missing = lab.subject(worker).env("QOE_POLICY", "lost.yaml").finish().said("lost.yaml");
    let folder = lab.subject(worker).env("QOE_POLICY", ".").finish();
    let resume = lab.subject(worker).env("QOE_RESUME", "yes").finish().said("never or force");
    for ended in [bad_key, missing, folder, resume] {
        assert_eq!(ended.exited(2).stdout, "");
    }
    assert!(!lab.path("run").exists());
}

fn a_job_within_a_job_exits_2_and_leaves_the_outer_one_whole() {
    let lab = Lab::new();
    let mut run = lab.subject(ender).working();
    assert_eq!(run.ask("nest"), "true");
    run.end_with(SIGTERM).exited(75).said("already running");
}

fn a_stop_exits_75_whatever_the_program_makes_of_the_error() {
    for treatment in ["wrap", "swallow", "unwrap"] {
        let lab = Lab::new();
        let launch = || lab.subject(mishandler).args(treatment);
        launch().working().end_with(SIGTERM).exited(75).never_said("error:");
        assert!(launch().finish().exited(0).first_step() > 0);
    }
}

fn a_program_that_does_not_unwind_after_a_stop_is_ended() {
    let lab = Lab::with_policy("checkpoint: { wait_for_threads: 200ms }");
    let run = lab.subject(mishandler).args("linger").working();
    run.end_with(SIGTERM).exited(75).said("has not unwound");
    assert_eq!(lab.events("ended")[0]["status"], 75);
}

cases! {
    subjects: [ender, mishandler],
    tests: [
        a_finished_run_exits_0_and_adds_nothing_to_the_output,
        an_error_exits_1_and_is_shown_as_text_with_its_causes,
        a_panic_exits_101_and_saves_nothing,
        a_stop_that_the_program_asks_for_exits_75,
        a_bad_policy_or_variable_exits_2_before_anything_is_made,
        a_job_within_a_job_exits_2_and_leaves_the_outer_one_whole,
        a_stop_exits_75_whatever_the_program_makes_of_the_error,
        a_program_that_does_not_unwind_after_a_stop_is_ended,
    ],
}
