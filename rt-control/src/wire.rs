//! Lines over a socket that never blocks: [`Wire`].

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, send};

use crate::Interest;

/// The most that one call reads.
const PORTION: u64 = 256 << 10;

pub(crate) struct Wire {
    stream: UnixStream,
    received: Vec<u8>,
    /// The length of the part of `received` that is known to hold no end of a line.
    searched: usize,
    unsent: Vec<u8>,
    sent: usize,
    /// Whether the peer will send no more.
    pub(crate) has_ended: bool,
}

impl Wire {
    pub(crate) fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let (received, unsent) = Default::default();
        Ok(Self { stream, received, searched: 0, unsent, sent: 0, has_ended: false })
    }

    pub(crate) fn queue(&mut self, line: &[u8]) {
        self.unsent.extend_from_slice(line);
    }

    pub(crate) fn is_sending(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Sends as much as the socket takes.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        while self.sent < self.unsent.len() {
            // The program may have SIGPIPE at its default, which would end it.
            match send(self.stream.as_raw_fd(), &self.unsent[self.sent..], MsgFlags::MSG_NOSIGNAL) {
                Ok(count) => self.sent += count,
                Err(Errno::EAGAIN | Errno::EINTR) => return Ok(()),
                Err(errno) => return Err(errno.into()),
            }
        }
        (self.unsent, self.sent) = (Vec::new(), 0);
        Ok(())
    }

    /// Whether another line may be had without waiting for the peer.
    pub(crate) fn has_more(&self) -> bool {
        self.searched < self.received.len()
    }

    /// The next line, if all of it has come.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidData`] if it is over `longest`.
    pub(crate) fn line(&mut self, longest: usize) -> io::Result<Option<Vec<u8>>> {
        if !self.has_more() && !self.has_ended {
            // Without room, a status would be read in six pieces.
            self.received.reserve(2048);
            match (&self.stream).take(PORTION).read_to_end(&mut self.received) {
                Ok(count) => self.has_ended = (count as u64) < PORTION,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        let end = self.received[self.searched..].iter().position(|&byte| byte == b'\n');
        self.searched = end.map_or(self.received.len(), |end| self.searched + end + 1);
        if self.searched > longest {
            return Err(io::Error::new(ErrorKind::InvalidData, "the line is too long"));
        }
        Ok(end.map(|_| {
            let rest = self.received.split_off(std::mem::take(&mut self.searched));
            std::mem::replace(&mut self.received, rest)
        }))
    }

    /// Whether the peer has closed its end, and so will read no reply.
    pub(crate) fn is_abandoned(&self) -> bool {
        let mut polled = [PollFd::new(self.stream.as_fd(), PollFlags::empty())];
        await_events(&mut polled, Duration::ZERO)
            && polled[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP))
    }

    /// What to wait for: room to send if there is something to, and else more to read.
    pub(crate) fn interest(&self) -> PollFd<'_> {
        let event = if self.is_sending() { PollFlags::POLLOUT } else { PollFlags::POLLIN };
        PollFd::new(self.stream.as_fd(), event)
    }
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.stream.as_fd()
    }
}

/// The sleep of a loop that has sockets and signals to answer. It waits for any of `interests`, for `time`
/// rounded up to a millisecond, and says whether that time ran out.
pub fn wait<'a>(interests: impl IntoIterator<Item = Interest<'a>>, time: Duration) -> bool {
    let mut descriptors = Vec::from_iter(interests.into_iter().map(|interest| match interest {
        Interest::Read(source) => PollFd::new(source, PollFlags::POLLIN),
        Interest::Write(sink) => PollFd::new(sink, PollFlags::POLLOUT),
    }));
    poll(&mut descriptors, timeout(time)) == Ok(0)
}

/// Waits for any of `descriptors`, for `time` rounded up to a millisecond. Says whether the wait
/// was possible; one that a signal cut short was.
pub(crate) fn await_events(descriptors: &mut [PollFd<'_>], time: Duration) -> bool {
    matches!(poll(descriptors, timeout(time)), Ok(_) | Err(Errno::EINTR))
}

fn timeout(time: Duration) -> PollTimeout {
    PollTimeout::try_from(time.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX)
}
