//! A job's end of the socket: [`Server`].

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{Shutdown, getsockopt, shutdown, sockopt};

use crate::protocol::{LONGEST_REQUEST, encode_reply};
use crate::wire::{self, Wire};
use crate::{Address, Request, Status};

/// Each holds a descriptor of the job's. One more takes the place of the one that is idle longest.
pub(crate) const CONNECTIONS: usize = 16;

/// After so much work, a call only sleeps. That bounds what any flood can cost the job.
const WORK: Duration = Duration::from_millis(2);

/// Answers the job's own user and root. It does its work within [`Self::serve`], and never waits
/// for a client.
pub struct Server {
    listener: Arc<UnixListener>,
    /// The same, for each [`Closer`].
    shared: Arc<Mutex<Arc<UnixListener>>>,
    address: Address,
    /// The one that was answered last comes last.
    connections: Vec<Wire>,
}

/// Dropping it ends the [`Server::serve`] of another thread at once, and all later ones.
pub struct Closer {
    listener: Arc<Mutex<Arc<UnixListener>>>,
    process: u32,
}

/// What a [`Server`] waits for.
#[derive(Clone, Copy, Debug)]
pub enum Interest<'a> {
    /// Something to read from this descriptor.
    Read(BorrowedFd<'a>),
    /// Room to write to it.
    Write(BorrowedFd<'a>),
}

impl Server {
    /// Listens for the run in `dir`.
    ///
    /// # Errors
    /// If there is no such folder, or no socket can be had.
    pub fn bind(dir: &Path) -> io::Result<Self> {
        Self::at(Address::new(dir)?)
    }

    pub(crate) fn at(address: Address) -> io::Result<Self> {
        let listener =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(address.to_string())?)?;
        listener.set_nonblocking(true)?;
        let listener = Arc::new(listener);
        let shared = Arc::new(Mutex::new(Arc::clone(&listener)));
        Ok(Self { listener, shared, address, connections: Vec::new() })
    }

    /// Moves to a new address if `dir` is another folder now, as after a purge. Its connections stay.
    ///
    /// # Errors
    /// As for [`Self::bind`]. It then listens where it did.
    pub fn follow(&mut self, dir: &Path) -> io::Result<()> {
        if let Some(address) = self.address.moved_to(dir)? {
            self.listener = Self::at(address)?.listener;
            self.address = address;
            *self.shared.lock().unwrap_or_else(PoisonError::into_inner) =
                Arc::clone(&self.listener);
        }
        Ok(())
    }

    /// Where it listens.
    pub fn address(&self) -> Address {
        self.address
    }

    /// A handle for another thread.
    pub fn closer(&self) -> Closer {
        Closer { listener: Arc::clone(&self.shared), process: std::process::id() }
    }

    /// How many sockets it holds.
    pub fn sockets(&self) -> usize {
        1 + self.connections.len()
    }

    /// What to poll, for a loop that has its own wait. One is ready when there is work to do.
    pub fn interests(&self) -> impl Iterator<Item = Interest<'_>> {
        let connections = self.connections.iter().map(|wire| match wire.is_sending() {
            true => Interest::Write(wire.as_fd()),
            false => Interest::Read(wire.as_fd()),
        });
        [Interest::Read(self.listener.as_fd())].into_iter().chain(connections)
    }

    fn descriptors(&self) -> Vec<PollFd<'_>> {
        let listener = PollFd::new(self.listener.as_fd(), PollFlags::POLLIN);
        [listener].into_iter().chain(self.connections.iter().map(Wire::interest)).collect()
    }

    /// Gives each request to `answer`, for as long as `time`. With zero, it answers those that have
    /// come. It returns early if the socket was closed, or cannot be waited for.
    pub fn serve(
        &mut self,
        time: Duration,
        mut answer: impl FnMut(Request) -> Result<Status, String>,
    ) {
        let (start, mut worked) = (Instant::now(), Duration::ZERO);
        loop {
            let left = time.saturating_sub(start.elapsed());
            let is_ready = |wire: &Wire| wire.has_more() && !wire.is_sending();
            let (mut polled, patience) = match worked < WORK {
                true if self.connections.iter().any(is_ready) => {
                    (self.descriptors(), Duration::ZERO)
                }
                true => (self.descriptors(), left),
                false => (vec![PollFd::new(self.listener.as_fd(), PollFlags::empty())], left),
            };
            if !wire::await_events(&mut polled, patience) {
                return;
            }
            let events =
                Vec::from_iter(polled.iter().map(|it| it.revents().unwrap_or(PollFlags::POLLIN)));
            if events[0].intersects(PollFlags::POLLHUP | PollFlags::POLLERR | PollFlags::POLLNVAL) {
                return;
            }
            let has_work = worked < WORK
                && (events.iter().any(|it| !it.is_empty())
                    || self.connections.iter().any(is_ready));
            if has_work {
                let began = Instant::now();
                if !events[0].is_empty() {
                    self.admit();
                }
                self.attend(&mut answer);
                worked += began.elapsed();
            } else if start.elapsed() >= time {
                return;
            }
        }
    }

    fn admit(&mut self) {
        // Fewer than there is room for, so that each is attended once before it can be displaced.
        for stream in self.listener.incoming().take(CONNECTIONS / 2).map_while(Result::ok) {
            let peer = getsockopt(&stream, sockopt::PeerCredentials);
            let is_welcome = peer.is_ok_and(|peer| [0, self.address.user].contains(&peer.uid()));
            if is_welcome && let Ok(wire) = Wire::new(stream) {
                if self.connections.len() == CONNECTIONS {
                    self.connections.remove(0);
                }
                self.connections.push(wire);
            }
        }
    }

    /// Answers one request of each connection.
    fn attend(&mut self, answer: &mut impl FnMut(Request) -> Result<Status, String>) {
        let mut answered = Vec::new();
        for mut wire in std::mem::take(&mut self.connections) {
            match exchange(&mut wire, answer) {
                Ok(_) if wire.has_ended && !wire.has_more() && !wire.is_sending() => {}
                Ok(true) => answered.push(wire),
                Ok(false) => self.connections.push(wire),
                Err(_) => {}
            }
        }
        self.connections.append(&mut answered);
    }
}

/// A client that does not read its reply is not read either, so nothing piles up.
fn exchange(
    wire: &mut Wire,
    answer: &mut impl FnMut(Request) -> Result<Status, String>,
) -> io::Result<bool> {
    wire.flush()?;
    if wire.is_sending() {
        return Ok(false);
    }
    let Some(line) = wire.line(LONGEST_REQUEST)? else { return Ok(false) };
    let request = Request::decode(&line);
    // Under a small quota, answering those who have given up would make all later ones give up too.
    if matches!(request, Ok(Request::Status)) && wire.is_abandoned() {
        return Err(io::ErrorKind::BrokenPipe.into());
    }
    wire.queue(&encode_reply(request.and_then(answer)));
    wire.flush().map(|()| true)
}

impl Drop for Closer {
    fn drop(&mut self) {
        // A child that the program forked shares the socket, which is not its own to shut.
        if self.process == std::process::id() {
            // At worst, the other thread waits out its time.
            _ = shutdown(
                self.listener.lock().unwrap_or_else(PoisonError::into_inner).as_raw_fd(),
                Shutdown::Both,
            );
        }
    }
}
