//! The processes of one run, none of which outlives it: [`Processes`].

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::WaitStatus;
use nix::unistd::{Pid, getpgid};
use procfs::process::Process;

use crate::linked::LinkedPrograms;
use crate::measure;
use rt_control::wait;

/// A killed process that waits for a disk may take this long to go.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// The first process leads a process group of its own. It is not waited for until the end, so its id
/// and the group's cannot pass to a stranger.
pub(super) struct Processes<'a> {
    first: Child,
    linked: &'a mut LinkedPrograms,
    /// Those outside the group that have been signalled. A kill of their parent would hide them.
    strays: Vec<Process>,
    status: Option<i32>,
}

impl<'a> Processes<'a> {
    pub(super) fn start(command: &mut Command, linked: &'a mut LinkedPrograms) -> io::Result<Self> {
        Ok(Self { first: command.spawn()?, linked, strays: Vec::new(), status: None })
    }

    fn group(&self) -> Pid {
        Pid::from_raw(self.first.id() as i32)
    }

    fn is_in_group(group: Pid, id: u32) -> bool {
        getpgid(Some(Pid::from_raw(id as i32))) == Ok(group)
    }

    /// Waits for at most `time`, and gives `meet` each linked program that starts, before that goes on.
    pub(super) fn attend(&mut self, time: Duration, mut meet: impl FnMut(u32)) {
        wait([self.linked.interest()], time);
        let (first, group) = (self.first.id(), self.group());
        let is_ours = |id| Self::is_in_group(group, id) || measure::belongs(id, first, None);
        for caller in self.linked.take_calls(None, is_ours) {
            meet(caller.process());
            self.linked.release(caller, None);
        }
    }

    /// The folders that linked programs have stated since this was last asked.
    pub(super) fn take_folders(&mut self) -> Vec<PathBuf> {
        self.linked.take_folders()
    }

    /// A shell dies of a stop at once, while the program that it has started still saves.
    pub(super) fn have_ended(&self) -> bool {
        measure::peek_at_child(self.first.id()) != Ok(WaitStatus::StillAlive)
            && self.linked.ids().next().is_none()
    }

    /// Signals all of them once, as a batch system does.
    pub(super) fn signal(&mut self, signal: Signal) {
        let mut others = measure::processes(self.first.id(), None);
        others.extend(self.linked.ids());
        others.retain(|&id| !Self::is_in_group(self.group(), id));
        self.strays.extend(others.iter().copied().filter_map(measure::open));
        _ = killpg(self.group(), signal);
        measure::send(signal, others);
    }

    pub(super) fn signal_first(&self, signal: Signal) {
        measure::send(signal, [self.first.id()]);
    }

    /// The files that the linked programs, or `all`, have open for writing.
    pub(super) fn written_files(&self, all: bool) -> BTreeSet<PathBuf> {
        let others = if all { measure::processes(self.first.id(), None) } else { BTreeSet::new() };
        self.linked.ids().chain(others).flat_map(measure::written_files).collect()
    }

    /// Kills what is left, and gives the status of the first process as a shell would.
    pub(super) fn end(&mut self) -> i32 {
        if let Some(status) = self.status {
            return status;
        }
        let all = measure::processes(self.first.id(), None);
        let all =
            Vec::from_iter(all.into_iter().chain(self.linked.ids()).filter_map(measure::open));
        self.signal(Signal::SIGKILL);
        let start = Instant::now();
        while all.iter().chain(&self.strays).any(measure::is_alive) && start.elapsed() < LAST_WAIT {
            std::thread::sleep(Duration::from_millis(1));
        }
        *self.status.insert(measure::shell_status(self.first.wait().ok()).into())
    }
}

impl Drop for Processes<'_> {
    fn drop(&mut self) {
        self.end();
    }
}
