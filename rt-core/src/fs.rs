//! Files that count against `files`, `disk_read` and `disk_write`.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::io::{Payer, expose_inner, forward_io};
use crate::{Guard, Resource};

/// Like [`std::fs::File`], and charged to the domains of the thread that opened it.
///
/// A refusal is an error of the kind `QuotaExceeded`, with the [`Refusal`](crate::Refusal) inside.
/// A file that is refused is neither created nor truncated.
///
/// ```
/// use std::io::Write;
/// use rt_core::{Domain, fs::File};
///
/// let results = Domain::builder("disk_write/results").limit(1 << 30).build();
/// let mut file = results.scope(|| File::create("/dev/null"))?;
/// file.write_all(b"42")?;
/// assert_eq!(results.used(), 2);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct File {
    inner: fs::File,
    reads: Payer,
    writes: Payer,
    /// After `inner`, so that the file is closed before its unit goes back.
    _seat: Option<Guard>,
}

impl File {
    /// Opens a file for reading.
    ///
    /// # Errors
    /// A refusal, or the system's error.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::open_with(path, OpenOptions::new().read(true))
    }

    /// Creates or truncates a file for writing.
    ///
    /// # Errors
    /// A refusal, or the system's error.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::open_with(path, OpenOptions::new().write(true).create(true).truncate(true))
    }

    /// Opens a file with any options.
    ///
    /// # Errors
    /// A refusal, or the system's error.
    pub fn open_with(path: impl AsRef<Path>, options: &OpenOptions) -> io::Result<Self> {
        let seat = Resource::Files.take_one()?;
        let (reads, writes) = (Payer::of(Resource::DiskRead), Payer::of(Resource::DiskWrite));
        Ok(Self { inner: options.open(path)?, reads, writes, _seat: seat })
    }

    /// Reads what is granted. Finding the end of the file needs no quota.
    fn read_from(
        &self,
        buffer: &mut [u8],
        position: impl FnOnce() -> io::Result<u64>,
        read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let at_end = || {
            let size =
                self.inner.metadata().ok().filter(|facts| facts.is_file() && facts.len() > 0);
            size.zip(position().ok()).is_some_and(|(facts, position)| position >= facts.len())
        };
        match self.reads.stream(buffer.len(), |granted| read(&mut buffer[..granted])) {
            Err(error) if error.kind() == io::ErrorKind::QuotaExceeded && at_end() => Ok(0),
            result => result,
        }
    }
}

expose_inner!(File, fs::File);
forward_io!(File);

impl Read for &File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_from(buffer, || (&self.inner).stream_position(), |part| (&self.inner).read(part))
    }
}

impl Write for &File {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.writes.stream(buffer.len(), |granted| (&self.inner).write(&buffer[..granted]))
    }

    fn flush(&mut self) -> io::Result<()> {
        (&self.inner).flush()
    }
}

impl Seek for File {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.inner.seek(position)
    }
}

impl FileExt for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_from(buffer, || Ok(offset), |part| self.inner.read_at(part, offset))
    }

    fn write_at(&self, buffer: &[u8], offset: u64) -> io::Result<usize> {
        self.writes.stream(buffer.len(), |granted| self.inner.write_at(&buffer[..granted], offset))
    }
}
