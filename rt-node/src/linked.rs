//! Learns which of a job's processes link qoe, and which folders they use, from the call that each makes
//! as it starts: [`LinkedPrograms`].

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::Command;
use std::task::Poll;

use procfs::process::Process;
use rt_control::{
    Interest, Request,
    handover::{Caller, Listener},
};

use crate::measure;

pub(crate) struct LinkedPrograms {
    listener: Listener,
    /// A handle stays with its process, even if another is given the id.
    running: Vec<Process>,
    /// Those that have been released, and have not stated their folders yet.
    starting: Vec<Caller>,
    was_seen: bool,
}

impl LinkedPrograms {
    pub(crate) fn listen_for(command: &mut Command) -> io::Result<Self> {
        let listener = Listener::open_for(command)?;
        Ok(Self { listener, running: Vec::new(), starting: Vec::new(), was_seen: false })
    }

    /// It is ready when a program calls.
    pub(crate) fn interest(&self) -> Interest<'_> {
        Interest::Read(self.listener.as_fd())
    }

    /// Takes the calls that wait. Each caller waits until it is [released](Self::release). Anyone on the
    /// machine can call, so only the processes that `is_ours` count. The process `alive` is known to
    /// run, which saves asking.
    pub(crate) fn take_calls(
        &mut self,
        alive: Option<u32>,
        is_ours: impl Fn(u32) -> bool,
    ) -> Vec<Caller> {
        self.running
            .retain(|process| Some(process.pid as u32) == alive || measure::is_alive(process));
        let callers = Vec::from_iter(self.listener.callers().filter(|it| is_ours(it.process())));
        for id in callers.iter().map(Caller::process) {
            self.was_seen = true;
            self.running.retain(|known| known.pid as u32 != id);
            self.running.extend(measure::open(id));
        }
        callers
    }

    /// Lets a program go on, under `allotment` if there is one.
    pub(crate) fn release(&mut self, caller: Caller, allotment: Option<&Request>) {
        if caller.release(allotment).is_ok() {
            self.starting.push(caller);
        }
    }

    /// The folders that programs have stated since this was last asked.
    pub(crate) fn take_folders(&mut self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        self.starting.retain_mut(|caller| match caller.folder() {
            Poll::Ready(folder) => {
                folders.extend(folder);
                false
            }
            Poll::Pending => true,
        });
        folders
    }

    /// Whether any has ever called.
    pub(crate) fn was_seen(&self) -> bool {
        self.was_seen
    }

    /// Those that run now.
    pub(crate) fn ids(&self) -> impl Iterator<Item = u32> {
        self.running.iter().filter(|it| measure::is_alive(it)).map(|process| process.pid as u32)
    }

    /// The one that had run longest when calls were last taken.
    pub(crate) fn first(&self) -> Option<u32> {
        self.running.first().map(|process| process.pid as u32)
    }

    /// Whether the process `id` was among them then.
    pub(crate) fn has(&self, id: u32) -> bool {
        self.running.iter().any(|process| process.pid as u32 == id)
    }
}
