//! What `qoe run` passes on to a program that does not link qoe, and what it keeps back.

use std::os::unix::process::{CommandExt, ExitStatusExt};

use nix::sys::signal::Signal::{SIGINT, SIGKILL, SIGTERM, SIGUSR1};

use crate::lab::{Lab, Running};
use crate::run::UNTIL_THE_END;

/// Prints each SIGINT and SIGUSR1, and ends with status 3 at SIGTERM.
fn listener(lab: &Lab) -> Running<'_> {
    let traps = "trap 'echo int' INT; trap 'echo usr1' USR1; trap 'exit 3' TERM";
    let run = lab.start(&["run", "sh", "-c", &format!("{traps}; echo up; {UNTIL_THE_END}")]);
    lab.wait_for("out", "up");
    wait_for_the_group_probe(lab, &run);
    run
}

/// Until its second child runs, `qoe` cannot tell whom else a signal was sent to.
pub(crate) fn wait_for_the_group_probe(lab: &Lab, run: &Running<'_>) {
    let children = format!("/proc/{0}/task/{0}/children", run.id());
    lab.wait_until("the group probe", || lab.read(&children).split_whitespace().count() == 2);
}

#[test]
fn an_interrupt_arrives_once_whether_sent_to_the_group_or_to_qoe() {
    for is_for_the_group in [true, false] {
        let lab = Lab::new();
        let run = listener(&lab);
        if is_for_the_group {
            run.signal_group(SIGINT)
        } else {
            run.signal(SIGINT)
        }
        lab.wait_for("out", "int");
        run.signal(SIGTERM);
        let outcome = run.finish();
        assert_eq!((outcome.status, &*outcome.stdout), (Some(3), "up\nint\n"));
    }
}

#[test]
fn sigusr1_never_reaches_a_program_that_is_not_linked() {
    let lab = Lab::new();
    let run = listener(&lab);
    run.signal(SIGUSR1);
    lab.wait_for("err", "SIGUSR1 is not passed on");
    run.signal(SIGTERM);
    assert_eq!(run.finish().stdout, "up\n");
}

#[test]
fn qoe_dies_of_the_interrupt_that_ended_the_program_so_that_a_shell_loop_ends() {
    let lab = Lab::new();
    let run = lab.start(&["run", "sh", "-c", "echo up; exec sleep 60"]);
    lab.wait_for("out", "up");
    run.signal_group(SIGINT);
    assert_eq!(run.wait().signal(), Some(SIGINT as i32));
}

#[test]
fn a_program_whose_output_is_read_outlives_qoe_and_loses_no_later_line() {
    let lab = Lab::new();
    let script = format!("echo step; {UNTIL_THE_END}; echo last");
    let run = lab.start(&["run", "--progress", "step", "sh", "-c", &script]);
    lab.wait_for("out", "step");
    run.signal(SIGKILL);
    run.wait();
    lab.write("end", "");
    lab.wait_for("out", "last");
}

#[test]
fn as_the_first_process_of_a_container_qoe_passes_a_signal_on_and_exits_with_its_status() {
    let apart = || {
        let mut unshare = std::process::Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]);
        unshare
    };
    if !apart().arg("true").output().is_ok_and(|output| output.status.success()) {
        assert!(std::env::var_os("CI").is_none(), "CI needs a PID namespace");
        return eprintln!("skipped: no PID namespace");
    }
    for signal in [SIGTERM, SIGINT] {
        let lab = Lab::new();
        let qoe = lab.outsider(&["run", "sh", "-c", "echo $PPID > up; exec sleep 60"]);
        let mut unshare = apart();
        unshare.arg(qoe.get_program()).args(qoe.get_args());
        let run = lab.spawn(unshare.current_dir(lab.path("")).process_group(0));
        lab.wait_for("up", "1\n");
        crate::lab::kill(
            lab.read(&format!("/proc/{0}/task/{0}/children", run.id())).trim(),
            signal,
        );
        assert_eq!(run.wait().code(), Some(128 + signal as i32));
    }
}
