//! A command's or a supervisor's end of the socket: [`Client`].

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::socket::{
    AddressFamily, SockFlag, SockType, UnixAddr, connect, getsockopt, socket, sockopt,
};
use nix::unistd::geteuid;

use crate::protocol::{LONGEST_REPLY, LONGEST_REQUEST, decode_reply};
use crate::wire::{self, Wire};
use crate::{Address, Error, Request, Status, address};

/// A connection to one job. After any error but [`Error::Refused`], drop it.
pub struct Client {
    wire: Wire,
    process: Option<u32>,
    /// How many requests have no reply yet.
    pending: usize,
}

impl Client {
    /// Connects to the job that runs in `dir`, if one does on this machine.
    ///
    /// # Errors
    /// [`Error::Foreign`] if it is another user's, and as for [`Self::connect`].
    pub fn of_folder(dir: &Path) -> Result<Option<Self>, Error> {
        let me = geteuid().as_raw();
        // Anyone can claim a folder. Only those who own something of it are believed.
        let files = [".", "events.jsonl", "lock"].map(|name| dir.join(name).metadata());
        let owners = Vec::from_iter(files.into_iter().flatten().map(|facts| facts.uid()));
        let mut claims = address::of_folder(dir)?;
        claims.retain(|it| it.user == me || it.user == 0 || owners.contains(&it.user));
        claims.sort_by_key(|it| it.user != me);
        let mut outcome = Ok(None);
        for address in claims {
            match Self::connect(&address) {
                Ok(client) => return Ok(Some(client)),
                Err(Error::Gone) => {}
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    /// Connects, without waiting.
    ///
    /// # Errors
    /// [`Error::Gone`] if the job has ended, or is not run by the user that its address claims.
    /// [`Error::Foreign`] if it would not answer this user. [`Error::Silent`] if it has left too
    /// many calls untaken.
    pub fn connect(address: &Address) -> Result<Self, Error> {
        let call = || {
            let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
            let stream = socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
            connect(stream.as_raw_fd(), &UnixAddr::new_abstract(address.to_string().as_bytes())?)?;
            getsockopt(&stream, sockopt::PeerCredentials).map(|peer| (stream, peer))
        };
        let (stream, peer) = call().map_err(|errno| match errno {
            Errno::ECONNREFUSED => Error::Gone,
            Errno::EAGAIN => Error::Silent,
            _ => Error::Io(errno.into()),
        })?;
        // The id is zero if the job is in a container that this process cannot see into.
        let process = u32::try_from(peer.pid()).ok().filter(|&id| id > 0);
        let me = geteuid();
        if peer.uid() != address.user {
            return Err(Error::Gone);
        } else if !me.is_root() && peer.uid() != me.as_raw() {
            return Err(Error::Foreign { user: peer.uid() });
        } else if process.is_some_and(rt_host::has_ended) {
            // A child that the program forked has outlived it, and holds the socket.
            return Err(Error::Gone);
        }
        Ok(Self { wire: Wire::new(stream.into())?, process, pending: 0 })
    }

    /// The id of the process that answers, as the kernel gives it.
    pub fn process(&self) -> Option<u32> {
        self.process
    }

    /// Sends `request`, and waits for its reply. The replies to earlier ones are dropped.
    ///
    /// # Errors
    /// [`Error::Silent`] after `timeout`, and as for [`Self::receive`].
    pub fn ask(&mut self, request: &Request, timeout: Duration) -> Result<Status, Error> {
        self.send(request)?;
        let start = Instant::now();
        loop {
            match self.receive(timeout.saturating_sub(start.elapsed())) {
                Ok(Some(_)) | Err(Error::Refused(_)) if self.pending > 0 => {}
                reply => return reply?.ok_or(Error::Silent),
            }
        }
    }

    /// Sends `request`, without waiting.
    ///
    /// # Errors
    /// [`Error::Gone`], or [`Error::Refused`] if it is over 1 MiB.
    pub fn send(&mut self, request: &Request) -> Result<(), Error> {
        let line = request.encode();
        if line.len() > LONGEST_REQUEST {
            return Err(Error::Refused("the request is over 1 MiB".to_owned()));
        }
        self.wire.queue(&line);
        self.pending += 1;
        self.wire.flush().map_err(failure)
    }

    /// The next reply, or `None` if it has not come within `timeout`.
    ///
    /// # Errors
    /// [`Error::Refused`] with the job's reason, [`Error::Gone`] or [`Error::Garbled`].
    pub fn receive(&mut self, timeout: Duration) -> Result<Option<Status>, Error> {
        let start = Instant::now();
        loop {
            self.wire.flush().map_err(failure)?;
            if let Some(line) = self.wire.line(LONGEST_REPLY).map_err(failure)? {
                self.pending = self.pending.saturating_sub(1);
                return decode_reply(&line).map(Some);
            } else if self.wire.has_ended {
                return Err(Error::Gone);
            }
            let left = timeout.saturating_sub(start.elapsed());
            if left.is_zero() || !wire::await_events(&mut [self.wire.interest()], left) {
                return Ok(None);
            }
        }
    }
}

fn failure(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Error::Gone,
        ErrorKind::InvalidData => Error::Garbled(error.to_string()),
        _ => Error::Io(error),
    }
}
