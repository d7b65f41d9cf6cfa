//! Learns which of a job's processes link qoe, from the call that each makes as it starts: [`Linked`].

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::Command;
use std::time::UNIX_EPOCH;

use nix::sys::socket::{getsockopt, sockopt};
use procfs::process::Process;

use crate::measure;

/// So many calls are taken at one tick.
const CALLS: usize = 64;

pub(crate) struct Linked {
    listener: UnixListener,
    /// A handle stays with its process, even if another is given the id.
    running: Vec<Process>,
    pub(crate) was_seen: bool,
}

impl Linked {
    /// The socket is abstract, since a run's folder may have too long a path, or be on NFS.
    pub(crate) fn listen_for(command: &mut Command) -> io::Result<Self> {
        let unique = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let name = format!("qoe-{}-{unique:x}", std::process::id());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        command.env(qoe::supervisor::VARIABLE, name);
        Ok(Self { listener, running: Vec::new(), was_seen: false })
    }

    pub(crate) fn socket(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    /// Takes the calls that wait. Each caller goes on when its stream is dropped. Anyone on the
    /// machine can call, so only the processes that `is_ours` count. The process `alive` is
    /// known to run, which saves asking.
    pub(crate) fn answer(
        &mut self,
        alive: Option<u32>,
        is_ours: impl Fn(u32) -> bool,
    ) -> Vec<UnixStream> {
        self.running.retain(|process| Some(process.pid as u32) == alive || process.is_alive());
        let mut calls = Vec::new();
        for call in self.listener.incoming().take(CALLS).map_while(Result::ok) {
            let caller = getsockopt(&call, sockopt::PeerCredentials).map(|it| it.pid() as u32);
            let Some(id) = caller.ok().filter(|&id| is_ours(id)) else { continue };
            calls.push(call);
            self.was_seen = true;
            self.running.retain(|known| known.pid as u32 != id);
            self.running.extend(measure::open(id));
        }
        calls
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = u32> {
        self.running.iter().filter(|process| process.is_alive()).map(|process| process.pid as u32)
    }

    /// The one that had run longest at the last [answer](Self::answer).
    pub(crate) fn first(&self) -> Option<u32> {
        self.running.first().map(|process| process.pid as u32)
    }

    /// Whether one ran at the last [answer](Self::answer).
    pub(crate) fn is_running(&self) -> bool {
        !self.running.is_empty()
    }
}
