//! How a job's parent learns that a program in the job follows the policy itself.
//!
//! 1. The parent opens a [`Listener`], whose name the job inherits.
//! 2. A linked program [begins](Handover::begin) a handover as it starts, and waits.
//! 3. The parent steps back, and [releases](Caller::release) it.
//! 4. Once the program has its folder, it [states](Handover::state_folder) that.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::task::Poll;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use rt_host::shielded;

use crate::Request;
use crate::address::nonce;
use crate::protocol::LONGEST_REQUEST;

/// It holds the name of the parent's socket.
pub const VARIABLE: &str = "QOE_SUPERVISOR";

/// A parent that is stopped must not hold the program up for good.
const PATIENCE: Duration = Duration::from_secs(5);

/// So many calls are taken at a time.
const AT_ONCE: usize = 64;

/// A linked program's end.
#[derive(Debug)]
pub struct Handover(UnixStream);

impl Handover {
    /// Takes over from this process's parent, and gives the [`Request::Allot`] that it sends, if it sends
    /// one. There is nothing to do if there is no parent, or if it has died.
    pub fn begin() -> Option<(Self, Option<Request>)> {
        Self::call(&std::env::var(VARIABLE).ok()?)
    }

    fn call(name: &str) -> Option<(Self, Option<Request>)> {
        let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).ok()?).ok()?;
        // Once a parent has died, anyone can take its name.
        let peer = getsockopt(&stream, sockopt::PeerCredentials).ok()?;
        if ![0, nix::unistd::geteuid().as_raw()].contains(&peer.uid()) {
            return None;
        }
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        let mut line = Vec::new();
        // A parent that is too slow to release the program may still want to know its folder.
        _ = (&stream).take(LONGEST_REQUEST as u64).read_to_end(&mut line);
        Some((Self(stream), Request::decode(&line).ok()))
    }

    /// Tells the parent where the program keeps its logs. It never waits.
    pub fn state_folder(mut self, dir: &Path) {
        let dir = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
        let message = [dir.as_os_str().as_bytes(), b"\0"].concat();
        // A parent that has gone needs none.
        _ = self.0.set_nonblocking(true).and_then(|()| shielded(|| self.0.write_all(&message)));
    }
}

/// The parent's end. As a descriptor, it is readable while a call waits.
#[derive(Debug)]
pub struct Listener(UnixListener);

impl Listener {
    /// Listens for `command` and its children. The socket is abstract, since a run's folder may have
    /// too long a path, or be on NFS.
    pub fn open_for(command: &mut Command) -> io::Result<Self> {
        let name = format!("qoe-{}-{:x}", std::process::id(), nonce());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        command.env(VARIABLE, name);
        Ok(Self(listener))
    }

    /// The calls that wait. Anyone on the machine can call, so check each one's process.
    pub fn callers(&self) -> impl Iterator<Item = Caller> {
        self.0.incoming().take(AT_ONCE).map_while(Result::ok).filter_map(|stream| {
            let peer = getsockopt(&stream, sockopt::PeerCredentials).ok()?;
            Some(Caller { stream, process: peer.pid().try_into().ok()?, heard: Vec::new() })
        })
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A process that has called. It goes on when it is released, or when this is dropped.
#[derive(Debug)]
pub struct Caller {
    stream: UnixStream,
    process: u32,
    /// As much of its folder's path as has come.
    heard: Vec<u8>,
}

impl Caller {
    /// Its id, as the kernel gives it.
    pub fn process(&self) -> u32 {
        self.process
    }

    /// Lets it go on. The ceilings of an `allotment` then hold from its first allocation.
    pub fn release(&self, allotment: Option<&Request>) -> io::Result<()> {
        self.stream.set_nonblocking(true)?;
        if let Some(allotment) = allotment {
            // One that has tired of waiting may have stated its folder all the same.
            _ = shielded(|| (&self.stream).write_all(&allotment.encode()));
        }
        self.stream.shutdown(Shutdown::Write)
    }

    /// The folder that it states after its release, or `None` if it will state none. It never waits.
    pub fn folder(&mut self) -> Poll<Option<PathBuf>> {
        let room = (libc::PATH_MAX as usize).saturating_sub(self.heard.len());
        let read = (&self.stream).take(room as u64).read_to_end(&mut self.heard);
        match self.heard.strip_suffix(b"\0") {
            Some(path) => Poll::Ready(Some(OsStr::from_bytes(path).into())),
            None if read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) => Poll::Pending,
            None => Poll::Ready(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Allocation, Interest, wait};

    /// Has a program call `listener`, and releases it.
    fn meet(listener: &Listener, name: &str, allot: &Request) -> (Handover, Caller) {
        std::thread::scope(|scope| {
            let program = scope.spawn(|| Handover::call(name).unwrap());
            wait([Interest::Read(listener.as_fd())], Duration::from_secs(60));
            let caller = listener.callers().next().unwrap();
            assert_eq!(caller.process(), std::process::id());
            caller.release(Some(allot)).unwrap();
            let (handover, heard) = program.join().unwrap();
            assert_eq!(heard.as_ref(), Some(allot));
            (handover, caller)
        })
    }

    #[test]
    fn a_program_hears_its_allotment_states_its_folder_and_goes_on_without_a_parent() {
        let mut command = Command::new("true");
        let listener = Listener::open_for(&mut command).unwrap();
        let name = command.get_envs().next().unwrap().1.unwrap().to_str().unwrap();
        let allot =
            Request::Allot { allocation: Allocation::default(), supervisor: None, why: None };

        let (handover, mut caller) = meet(&listener, name, &allot);
        assert_eq!(caller.folder(), Poll::Pending);
        let dir = Path::new(OsStr::from_bytes(b"/no such\n\xff"));
        handover.state_folder(dir);
        assert_eq!(caller.folder(), Poll::Ready(Some(dir.to_owned())));

        let (handover, mut caller) = meet(&listener, name, &allot);
        drop(handover);
        assert_eq!(caller.folder(), Poll::Ready(None));

        drop(listener);
        assert!(Handover::call(name).is_none());
    }
}
