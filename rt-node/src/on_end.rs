//! The command that is run when a job has ended for good, under a supervisor and on Slurm alike: [`OnEnd`].

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use rt_control::{State, screen::roughly};
use rt_policy::share::Array;

use crate::{measure, relay, sys};

/// It is for a message or a copy. Work that takes longer is a job of its own.
const LONGEST: Duration = Duration::from_mins(10);

/// How a job has ended.
pub(crate) struct End<'a> {
    pub(crate) name: &'a str,
    pub(crate) dir: &'a Path,
    pub(crate) state: State,
    pub(crate) exit_status: Option<u8>,
    pub(crate) reason: &'a str,
}

impl End<'_> {
    /// Tells `command` of it, in variables, where users' text stays text.
    pub(crate) fn tell(&self, command: &mut Command) {
        command.env("QOE_JOB", self.name).env("QOE_JOB_DIR", self.dir);
        command
            .env("QOE_STATE", self.state.name())
            .env("QOE_REASON", self.reason.replace('\0', ""));
        command
            .env("QOE_EXIT_STATUS", self.exit_status.map(|it| it.to_string()).unwrap_or_default());
        command.envs(Array::split(self.name).1.map(|index| ("QOE_INDEX", index)));
    }
}

/// Such a command, while it runs. Errors are warnings for the user.
pub(crate) struct OnEnd {
    child: Child,
    start: Instant,
}

impl OnEnd {
    pub(crate) fn start(command: &mut Command) -> Result<Self, String> {
        sys::unblock_in_child(command, relay::watched() | Signal::SIGURG);
        let child = command.process_group(0).stdin(Stdio::null()).spawn();
        let child = child.map_err(|error| format!("its `on_end` cannot be started: {error}"))?;
        Ok(Self { child, start: Instant::now() })
    }

    /// How it has ended, once it has.
    pub(crate) fn poll(&mut self) -> Option<Result<(), String>> {
        match self.child.try_wait().transpose() {
            Some(exit) => Some(match measure::shell_status(exit.ok()) {
                0 => Ok(()),
                status => Err(format!("its `on_end` has failed (exit {status})")),
            }),
            None if self.start.elapsed() < LONGEST => None,
            None => {
                _ = killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL);
                _ = self.child.wait();
                Some(Err(format!(
                    "its `on_end` has not ended in {}, and is killed",
                    roughly(LONGEST)
                )))
            }
        }
    }
}
