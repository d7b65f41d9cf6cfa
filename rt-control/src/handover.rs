//! How a supervisor learns that a program in its job follows the policy itself.
//!
//! The supervisor opens a [`Reception`], whose name the job inherits. A linked program calls
//! [`announce`] as it starts, and waits until the supervisor has stepped back and dropped the
//! [`Arrival`].

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::Command;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};

use crate::Request;
use crate::address::nonce;
use crate::protocol::LONGEST_REQUEST;

/// It holds the name of the supervisor's socket.
const VARIABLE: &str = "QOE_SUPERVISOR";

/// A supervisor that is stopped must not hold the program up for good.
const PATIENCE: Duration = Duration::from_secs(5);

/// So many calls are taken at a time.
const AT_ONCE: usize = 64;

/// Takes over from this process's supervisor, and gives its [greeting](Arrival::greet). There is
/// nothing to do if there is no supervisor, or if it has died.
pub fn announce() -> Option<Request> {
    call(&std::env::var(VARIABLE).ok()?)
}

fn call(name: &str) -> Option<Request> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).ok()?).ok()?;
    // Once a supervisor has died, anyone can take its name.
    let peer = getsockopt(&stream, sockopt::PeerCredentials).ok()?;
    if ![0, nix::unistd::geteuid().as_raw()].contains(&peer.uid()) {
        return None;
    }
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    let mut line = Vec::new();
    stream.take(LONGEST_REQUEST as u64).read_to_end(&mut line).ok()?;
    Request::decode(&line).ok()
}

/// A supervisor's end. As a descriptor, it is readable while a call waits.
#[derive(Debug)]
pub struct Reception(UnixListener);

/// A process that has called, and goes on when this is dropped.
#[derive(Debug)]
pub struct Arrival {
    stream: UnixStream,
    process: u32,
}

impl Reception {
    /// Listens for `command` and its children. The socket is abstract, since a run's folder may have
    /// too long a path, or be on NFS.
    ///
    /// # Errors
    /// If no socket can be had.
    pub fn open_for(command: &mut Command) -> io::Result<Self> {
        let name = format!("qoe-{}-{:x}", std::process::id(), nonce());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        listener.set_nonblocking(true)?;
        command.env(VARIABLE, name);
        Ok(Self(listener))
    }

    /// The calls that wait. Anyone on the machine can call, so check each one's process.
    pub fn arrivals(&self) -> impl Iterator<Item = Arrival> {
        self.0.incoming().take(AT_ONCE).map_while(Result::ok).filter_map(|stream| {
            let process =
                getsockopt(&stream, sockopt::PeerCredentials).ok()?.pid().try_into().ok()?;
            Some(Arrival { stream, process })
        })
    }
}

impl AsFd for Reception {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Arrival {
    /// The id of the caller, as the kernel gives it.
    pub fn process(&self) -> u32 {
        self.process
    }

    /// Sends one [`Request::Allot`], whose ceilings then hold from the program's first allocation.
    /// A caller that has gone needs none.
    pub fn greet(&self, allotment: &Request) {
        _ = rt_host::shielded(|| (&self.stream).write_all(&allotment.encode()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Allocation, wire};

    #[test]
    fn a_program_hears_its_greeting_and_goes_on_without_a_supervisor() {
        let mut command = Command::new("true");
        let reception = Reception::open_for(&mut command).unwrap();
        let name = command.get_envs().next().unwrap().1.unwrap().to_str().unwrap();
        let allot =
            Request::Allot { allocation: Allocation::default(), supervisor: None, why: None };
        std::thread::scope(|scope| {
            let program = scope.spawn(|| call(name));
            let calls = nix::poll::PollFd::new(reception.as_fd(), nix::poll::PollFlags::POLLIN);
            wire::await_events(&mut [calls], Duration::from_secs(60));
            let arrival = reception.arrivals().next().unwrap();
            assert_eq!(arrival.process(), std::process::id());
            arrival.greet(&allot);
            drop(arrival);
            assert_eq!(program.join().unwrap().as_ref(), Some(&allot));
        });
        drop(reception);
        assert_eq!(call(name), None);
    }
}
