//! A runtime that the program starts and finishes by calls, and what a forked child makes of it.
#![allow(unsafe_code)]

use std::process::ExitCode;
use std::{env, fs};

use nix::sys::signal::Signal::SIGTERM;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use qoe::{Job, Runtime};

use crate::rig::subject::plain_work;
use crate::rig::{Lab, cases};

fn own(job: Job) -> ExitCode {
    match Runtime::start(job) {
        Ok(rt) => {
            let outcome = plain_work(&rt);
            rt.finish(outcome).into()
        }
        Err(exit) => exit.into(),
    }
}

/// Its first argument is the interpreter's, and the others are the script's.
fn interpreter() -> ExitCode {
    own(Job::new().program("script.py", env::args().skip(2)))
}

fn forgetful() -> ExitCode {
    drop(Runtime::start(Job::new()));
    own(Job::new())
}

/// Forks with a row in its buffer and a checkpoint due. The child goes on through the same code to its end.
fn forker() -> ExitCode {
    qoe::run(|rt| {
        let (mut step, mut saver) = rt.resume("main", || 0_u32)?;
        let (rows, mut cases) = (rt.output("rows")?, rt.input("cases")?.lines());
        saver.safepoint(&step)?;
        writeln!(rows, "{}", cases.next().unwrap()?)?;
        rt.request_checkpoint();
        // SAFETY: the child allocates, which glibc allows, and otherwise does what this test is about.
        match unsafe { fork() }? {
            ForkResult::Child => {
                saver.safepoint(&step)?;
                saver.blocking(&step, || ())?;
                let refusals = [
                    saver.checkpoint(&step).unwrap_err().to_string(),
                    rt.resume("other", || 0).unwrap_err().to_string(),
                    rt.output("more").unwrap_err().to_string(),
                    writeln!(rows, "of the child").unwrap_err().to_string(),
                    cases.next().unwrap().unwrap_err().to_string(),
                ];
                assert!(refusals.iter().all(|it| it.contains("forked child")), "{refusals:?}");
            }
            ForkResult::Parent { child } => {
                assert_eq!(waitpid(child, None)?, WaitStatus::Exited(child, 0));
                step += 1;
                writeln!(rows, "{}", cases.next().unwrap()?)?;
                saver.checkpoint(&step)?;
            }
        }
        saver.finish(&step);
        Ok(())
    })
}

fn the_program_may_be_a_script_with_arguments_of_its_own() {
    let lab = Lab::new();
    let script = |arguments| lab.subject(interpreter).args(arguments).env("QOE_DIR", "");
    fs::write(lab.path("script.py"), "one").unwrap();
    script("-u 7").working().end_with(SIGTERM).exited(75);
    let folder = lab.path(".qoe").read_dir().unwrap().next().unwrap().unwrap().file_name();
    assert!(folder.to_str().unwrap().starts_with("script.py-"), "{folder:?}");
    script("-O 7").working().end_with(SIGTERM).exited(75).said("resumed").never_said("warning");
    fs::write(lab.path("script.py"), "two").unwrap();
    script("-O 7").finish().exited(0).said("resumed").said("different version of");
}

fn a_runtime_that_is_dropped_has_failed_and_another_can_follow() {
    let lab = Lab::new();
    lab.subject(forgetful).finish().exited(0).said("without `finish`");
    let statuses = Vec::from_iter(lab.events("ended").iter().map(|it| it["status"].as_u64()));
    assert_eq!(statuses, [Some(1), Some(0)]);
}

fn a_forked_child_leaves_the_run_and_its_files_alone() {
    let lab = Lab::new();
    fs::write(lab.path("cases"), "a\nb\n").unwrap();
    lab.subject(forker).finish().exited(0).never_said("warning");
    assert_eq!(fs::read_to_string(lab.path("rows")).unwrap(), "a\nb\n");
    assert!(lab.events("ended").len() == 1 && !lab.path("more").exists());
}

cases! {
    subjects: [interpreter, forgetful, forker],
    tests: [
        the_program_may_be_a_script_with_arguments_of_its_own,
        a_runtime_that_is_dropped_has_failed_and_another_can_follow,
        a_forked_child_leaves_the_run_and_its_files_alone,
    ]
}
