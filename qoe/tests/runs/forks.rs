//! The child that writes a checkpoint in fork mode, as the rest of the machine sees it.
#![allow(unsafe_code)]

use std::fs;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use nix::sys::signal::Signal::{self, SIGCHLD, SIGKILL, SIGTERM, SIGUSR1};
use nix::sys::signal::kill;
use nix::sys::wait::wait;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize, Serializer};

use crate::rig::subject::{has_order, work, worker};
use crate::rig::{Lab, Run, cases, eventually};

const FORK: &str = "checkpoint: { mode: fork, stuck_after: 1h }";

/// In a forked child, saving it writes the child's id to `child`, and waits for the file `go`.
#[derive(Deserialize)]
struct Turnstile(u32);

impl Serialize for Turnstile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if std::process::id() != self.0 {
            fs::write("child", format!("{}\n", std::process::id())).unwrap();
            while !fs::exists("go").unwrap() {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        serializer.serialize_newtype_struct("Turnstile", &self.0)
    }
}

fn slow_saver() -> ExitCode {
    qoe::run(|rt| {
        let _open = (fs::File::create("results")?, std::os::unix::net::UnixStream::pair()?);
        let (mut state, mut saver) = rt.resume("main", || Turnstile(0))?;
        state.0 = std::process::id();
        println!("from 0");
        while !has_order() {
            saver.safepoint(&state)?;
        }
        Ok(())
    })
}

/// Starts a child that ends at once, and later waits for any child.
fn parent() -> ExitCode {
    qoe::run(|rt| {
        work(rt, |order, _, _| match order {
            "spawn" => Ok(Command::new("true").stdout(Stdio::null()).spawn()?.id().to_string()),
            _ => Ok(format!("{:?}", wait())),
        })
    })
}

/// A worker whose forks fail as at `ulimit -u`, which root is exempt from. It can start threads.
fn childless() -> ExitCode {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data};
    let op = |code: u32, k: u32, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let mut filter = [
        op(BPF_LD | BPF_W | BPF_ABS, std::mem::offset_of!(seccomp_data, nr) as u32, 0, 0),
        op(BPF_JMP | BPF_JEQ, libc::SYS_clone as u32, 0, 3),
        op(BPF_LD | BPF_W | BPF_ABS, std::mem::offset_of!(seccomp_data, args) as u32, 0, 0),
        op(BPF_JMP | BPF_JSET, libc::CLONE_THREAD as u32, 1, 0),
        op(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EAGAIN as u32, 0, 0),
        op(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs().unwrap();
    // SAFETY: the kernel copies the program, which is valid for the call.
    let installed =
        unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) };
    assert_eq!(installed, 0);
    worker()
}

/// Starts a checkpoint, and gives the child that is held in the middle of it.
fn held_child(lab: &Lab) -> (Run<'_>, Pid) {
    let mut run = lab.subject(slow_saver).working();
    run.signal(SIGUSR1);
    let id = run.until("the child", |_| {
        fs::read_to_string(lab.path("child")).ok()?.strip_suffix('\n')?.parse().ok()
    });
    (run, Pid::from_raw(id))
}

fn has_ended(process: Pid) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

fn a_child_that_outlives_its_parent_ends_and_commits_nothing() {
    let lab = Lab::with_policy(FORK);
    let (run, child) = held_child(&lab);
    run.end_with(SIGKILL).died_of(SIGKILL);
    eventually(|| has_ended(child).then_some(())).expect("the orphan ends");
    assert!(lab.stored("manifest").is_empty());
    lab.subject(slow_saver).finish().exited(0).never_said("resumed");
    assert!(lab.stored("pack").is_empty());
}

fn the_child_holds_none_of_the_programs_descriptors_and_ignores_the_terminal() {
    let lab = Lab::with_policy(FORK);
    let (mut run, child) = held_child(&lab);
    let open = |process: Pid| -> Vec<String> {
        let entries = fs::read_dir(format!("/proc/{process}/fd")).unwrap();
        let targets = entries.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        targets.map(|target| target.display().to_string()).collect()
    };
    let (of_program, mut shared) = (open(run.id()), open(child));
    assert!(of_program.iter().any(|target| target.ends_with("results")));
    shared.retain(|target| of_program.contains(target) && target != "/dev/null");
    shared.dedup();
    let stream =
        |n| fs::read_link(format!("/proc/{}/fd/{n}", run.id())).unwrap().display().to_string();
    let is_for_the_reply =
        |pipe: &String| pipe.starts_with("pipe:") && (0..3).all(|n| stream(n) != *pipe);
    assert!(matches!(&shared[..], [pipe] if is_for_the_reply(pipe)), "{shared:?}");

    for signal in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP, Signal::SIGTSTP, SIGTERM] {
        kill(child, signal).unwrap();
    }
    fs::write(lab.path("go"), "").unwrap();
    assert_eq!(run.event("checkpoint", 1)["mode"], "fork");
}

fn a_stop_does_not_wait_for_the_child() {
    let lab = Lab::with_policy(FORK);
    let (run, child) = held_child(&lab);
    run.end_with(SIGTERM).exited(75);
    assert!(has_ended(child));
}

fn a_child_that_is_killed_or_stuck_is_replaced_by_a_serial_save() {
    let lab = Lab::with_policy(FORK);
    let (mut run, child) = held_child(&lab);
    kill(child, SIGKILL).unwrap();
    assert_eq!(run.event("checkpoint", 1)["mode"], "serial");
    run.finish().exited(0).said("killed by SIGKILL");

    let lab = Lab::with_policy("checkpoint: { mode: fork, stuck_after: 200ms }");
    let mut run = lab.subject(slow_saver).working();
    run.signal(SIGUSR1);
    assert_eq!(run.event("checkpoint", 1)["mode"], "serial");
    run.finish().exited(0).said("no progress for 200ms");
}

fn the_programs_own_children_are_left_to_it() {
    let lab = Lab::with_policy(FORK);
    let mut run = lab.subject(parent).working();
    let child = Pid::from_raw(run.ask("spawn").parse().unwrap());
    run.until("the program's child to end", |_| has_ended(child).then_some(()));
    run.ask("save");
    assert_eq!(run.event("checkpoint", 1)["mode"], "fork");
    assert_eq!(run.ask("wait"), format!("Ok(Exited(Pid({child}), 0))"));
    assert_eq!(run.ask("wait"), "Err(ECHILD)");
}

fn forks_work_with_sigchld_ignored() {
    let lab = Lab::with_policy(FORK);
    let mut run = lab.subject(parent).ignoring(SIGCHLD).working();
    run.ask("spawn");
    let saved = run.ask("save");
    assert_eq!(run.event("checkpoint", 1)["mode"], "fork");
    assert_eq!(run.ask("wait"), "Err(ECHILD)");
    run.end_with(SIGKILL).never_said("child");
    assert_eq!(lab.subject(parent).finish().first_step().to_string(), saved);
}

fn when_the_fork_fails_the_checkpoint_is_saved_serially() {
    let lab = Lab::with_policy(FORK);
    let mut run = lab.subject(childless).working();
    run.ask("save");
    assert_eq!(run.event("checkpoint", 1)["mode"], "serial");
    run.finish().exited(0).said("warning: saving serially, because the fork failed");
}

cases! {
    subjects: [slow_saver, parent, childless],
    tests: [
        a_child_that_outlives_its_parent_ends_and_commits_nothing,
        the_child_holds_none_of_the_programs_descriptors_and_ignores_the_terminal,
        a_stop_does_not_wait_for_the_child,
        a_child_that_is_killed_or_stuck_is_replaced_by_a_serial_save,
        the_programs_own_children_are_left_to_it,
        forks_work_with_sigchld_ignored,
        when_the_fork_fails_the_checkpoint_is_saved_serially,
    ],
}
