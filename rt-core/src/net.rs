//! Sockets that count against `sockets`, `net_read` and `net_write`.
//!
//! Each is charged to the domains of the thread that made it. A refusal is an error of the kind
//! `QuotaExceeded`, with the [`Refusal`](crate::Refusal) inside. Waiting for a rate blocks, even on
//! a socket that is set not to. A socket that waits for data holds no quota.
//!
//! ```
//! use std::io::Write;
//! use rt_core::Resource;
//! use rt_core::net::{TcpListener, TcpStream};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! let mut stream = TcpStream::connect(listener.get_ref().local_addr()?)?;
//! stream.write_all(b"hello")?;
//! assert_eq!(Resource::Sockets.root().used(), 2);
//! assert_eq!(Resource::NetWrite.root().used(), 5);
//! # Ok::<(), std::io::Error>(())
//! ```

use std::io::{self, Read, Write};
use std::net::{self, SocketAddr, ToSocketAddrs};

use crate::io::{Payer, expose_inner, forward_io};
use crate::{Guard, Resource};

/// What one socket is charged to. It follows the socket in each struct, so that is closed first.
#[derive(Debug)]
struct Account {
    reads: Payer,
    writes: Payer,
    _seat: Option<Guard>,
}

impl Account {
    fn open() -> io::Result<Self> {
        let (reads, writes) = (Payer::of(Resource::NetRead), Payer::of(Resource::NetWrite));
        Ok(Self { reads, writes, _seat: Resource::Sockets.take_one()? })
    }
}

/// Like [`std::net::TcpStream`].
#[derive(Debug)]
pub struct TcpStream {
    inner: net::TcpStream,
    account: Account,
}

impl TcpStream {
    /// Connects to `address`.
    ///
    /// # Errors
    /// A refusal, or the system's error.
    pub fn connect(address: impl ToSocketAddrs) -> io::Result<Self> {
        let account = Account::open()?;
        Ok(Self { inner: net::TcpStream::connect(address)?, account })
    }
}

expose_inner!(TcpStream, net::TcpStream);
forward_io!(TcpStream);

impl Read for &TcpStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // Wait for data first. Then the quota is held only for a copy, and the end needs none.
        let arrived = self.inner.peek(buffer)?;
        self.account.reads.stream(arrived, |granted| (&self.inner).read(&mut buffer[..granted]))
    }
}

impl Write for &TcpStream {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.account.writes.stream(buffer.len(), |granted| (&self.inner).write(&buffer[..granted]))
    }

    fn flush(&mut self) -> io::Result<()> {
        (&self.inner).flush()
    }
}

/// Like [`std::net::TcpListener`].
#[derive(Debug)]
pub struct TcpListener {
    inner: net::TcpListener,
    _account: Account,
}

impl TcpListener {
    /// Listens on `address`.
    ///
    /// # Errors
    /// A refusal, or the system's error.
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        let account = Account::open()?;
        Ok(Self { inner: net::TcpListener::bind(address)?, _account: account })
    }

    /// Accepts a connection. Its socket is asked for first, so a refusal leaves the peer queued.
    ///
    /// # Errors
    /// A refusal, or the system's error.
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let account = Account::open()?;
        let (inner, peer) = self.inner.accept()?;
        Ok((TcpStream { inner, account }, peer))
    }
}

expose_inner!(TcpListener, net::TcpListener);

/// Like [`std::net::UdpSocket`]. A datagram passes whole or not at all.
#[derive(Debug)]
pub struct UdpSocket {
    inner: net::UdpSocket,
    receiving: parking_lot::Mutex<()>,
    account: Account,
}

impl UdpSocket {
    /// Binds a socket to `address`.
    ///
    /// # Errors
    /// A refusal, or the system's error.
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        let account = Account::open()?;
        Ok(Self { inner: net::UdpSocket::bind(address)?, receiving: Default::default(), account })
    }

    /// Sends a datagram.
    ///
    /// # Errors
    /// A refusal, or the system's error.
    pub fn send_to(&self, datagram: &[u8], address: impl ToSocketAddrs) -> io::Result<usize> {
        self.account.writes.message(datagram.len(), || self.inner.send_to(datagram, address))
    }

    /// Receives a datagram.
    ///
    /// # Errors
    /// A refusal, which leaves the datagram queued, or the system's error.
    pub fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        // Between the look and the read, another thread could change which datagram is next.
        let _alone = self.receiving.lock();
        let (size, sender) = self.inner.peek_from(buffer)?;
        let receive = || Ok(self.inner.recv_from(&mut buffer[..size])?.0);
        Ok((self.account.reads.message(size, receive)?, sender))
    }
}

expose_inner!(UdpSocket, net::UdpSocket);
