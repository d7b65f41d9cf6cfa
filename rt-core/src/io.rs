//! Counting the bytes that pass through a reader or a writer.

use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::ledger::Purpose;
use crate::{Domain, Request, Resource};

/// The domain that pays for one direction of a stream, unless that goes uncounted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Payer(Option<Domain>);

impl Payer {
    /// The calling thread's domain of `resource`.
    pub(crate) fn of(resource: Resource) -> Self {
        Self(resource.payer())
    }

    /// Lets `transfer` move as many of `wanted` bytes as are granted, and charges what it moved.
    pub(crate) fn stream(
        self,
        wanted: usize,
        transfer: impl FnOnce(usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        self.pay(wanted, 1, transfer)
    }

    /// The same for a message, which cannot be split.
    pub(crate) fn message(
        self,
        size: usize,
        send: impl FnOnce() -> io::Result<usize>,
    ) -> io::Result<usize> {
        self.pay(size, size, |_| send())
    }

    fn pay(
        self,
        wanted: usize,
        least: usize,
        transfer: impl FnOnce(usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let Some(domain) = self.0.filter(|_| wanted > 0) else { return transfer(wanted) };
        let request = Request::new(domain, wanted as u64, Purpose::Transfer);
        let mut granted = request.at_least(least as u64).consume()?;
        let moved = transfer(wanted.min(granted.amount() as usize));
        granted.shrink_to(*moved.as_ref().unwrap_or(&0) as u64);
        moved
    }
}

/// A reader or writer whose bytes are consumed from a domain, under its quota and rate.
///
/// A call moves as many bytes as the domain grants, and is charged only for those that it moved.
/// A refusal is an error of the kind `QuotaExceeded`, with the [`Refusal`](crate::Refusal) inside.
/// The domain's resource should be one that is used up, such as `disk_write`.
///
/// ```
/// use std::io::Write;
/// use rt_core::{Domain, Metered};
///
/// let log = Domain::builder("disk_write/log").limit(4).build();
/// let mut out = Metered::new(Vec::new(), log);
/// assert!(out.write_all(b"too long").is_err());
/// assert_eq!(out.into_inner(), b"too ");
/// ```
#[derive(Debug)]
pub struct Metered<T> {
    inner: T,
    payer: Payer,
}

impl<T> Metered<T> {
    /// Charges `domain` for what passes through `inner`, in either direction.
    pub fn new(inner: T, domain: Domain) -> Self {
        Self { inner, payer: Payer(Some(domain)) }
    }

    /// The reader or writer itself.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// Stops counting.
    pub fn into_inner(self) -> T {
        self.inner
    }
}

impl<T: Read> Read for Metered<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.payer.stream(buffer.len(), |granted| self.inner.read(&mut buffer[..granted]))
    }
}

impl<T: Write> Write for Metered<T> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.payer.stream(buffer.len(), |granted| self.inner.write(&buffer[..granted]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<T: Seek> Seek for Metered<T> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.inner.seek(position)
    }
}

/// Implements `Read` and `Write` for a type whose shared reference has them.
macro_rules! forward_io {
    ($kind:ty) => {
        impl std::io::Read for $kind {
            fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
                (&*self).read(buffer)
            }
        }

        impl std::io::Write for $kind {
            fn write(&mut self, buffer: &[u8]) -> std::io::Result<usize> {
                (&*self).write(buffer)
            }

            fn flush(&mut self) -> std::io::Result<()> {
                (&*self).flush()
            }
        }
    };
}

/// Gives access to the std type in the field `inner`, and to its file descriptor.
macro_rules! expose_inner {
    ($kind:ty, $inner:ty) => {
        impl $kind {
            /// The std value, for its other methods. Bytes moved through it are not counted.
            pub fn get_ref(&self) -> &$inner {
                &self.inner
            }
        }

        impl std::os::fd::AsFd for $kind {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.inner.as_fd()
            }
        }

        impl std::os::fd::AsRawFd for $kind {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                self.inner.as_raw_fd()
            }
        }
    };
}

pub(crate) use {expose_inner, forward_io};
