//! Cgroups against the running kernel: v1 or v2, as root or as a user with a delegated cgroup.
//!
//! On v2 this process must be alone in its cgroup, so the tests take turns, and start no child before
//! they have opened their [`Cgroups`].

mod controls;
mod lifetime;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rt_host::cgroup::{Cgroup, Control, probe};

/// Set for a copy of this binary that plays a part in the test that it is told to run.
const ACTOR: &str = "RT_HOST_TEST_ACTOR";

/// The turn to use cgroups, or `None` if this machine lacks one of `controls`.
fn turn(controls: &[Control]) -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock();
    let mut needed =
        probe().into_iter().filter(|capability| controls.contains(&capability.control));
    let Some(obstacle) = needed.find_map(|capability| capability.obstacle) else {
        return Some(turn);
    };
    assert!(std::env::var_os("CI").is_none(), "CI needs cgroups: {obstacle}");
    eprintln!("skipped: {obstacle}");
    None
}

#[track_caller]
fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A child that ends with the test.
struct Job(Child);

impl Job {
    fn start(mut command: Command, cgroup: Option<&Cgroup>) -> Self {
        cgroup.inspect(|cgroup| cgroup.enclose(&mut command).unwrap());
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    fn shell(script: &str, cgroup: &Cgroup) -> Self {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        Self::start(command, Some(cgroup))
    }

    /// What follows the next `said: ` in its output.
    fn hear(&mut self) -> String {
        let lines = BufReader::with_capacity(1, self.0.stdout.as_mut().unwrap()).lines();
        let mut said =
            lines.filter_map(|line| Some(line.unwrap().split_once("said: ")?.1.to_owned()));
        said.next().expect("the child has ended")
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The command that runs `test` again, as an actor.
fn actor(test: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([test, "--exact", "--nocapture"]).env(ACTOR, "1");
    command
}

fn is_actor() -> bool {
    std::env::var_os(ACTOR).is_some()
}

/// Says `words` to the test, and waits to be ended.
fn say_and_wait(words: impl std::fmt::Display) {
    println!("said: {words}");
    _ = std::io::stdin().read_line(&mut String::new());
}
