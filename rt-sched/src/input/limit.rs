//! How much an input may hold, and the refusal of one that does not fit in memory.

use std::collections::TryReserveError;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use rt_core::Bytes;

use super::Error;
use super::file::{unpacked, unreadable};

/// The most that an input may hold once it is unpacked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    pub(crate) bytes: Bytes,
    pub(crate) lines: u64,
}

impl Limit {
    /// For jobs to pack, stages, and one trace of use.
    pub(crate) const SMALL: Self = Self { bytes: Bytes::mib(128), lines: 2_000_000 };
    /// For a log in CSV, and a price list.
    pub(crate) const LARGE: Self = Self { bytes: Bytes::mib(1024), lines: 6_000_000 };

    pub(super) fn check(self, bytes: u64, lines: u64) -> Result<(), Error> {
        let most = if bytes > self.bytes.get() {
            self.bytes.to_string()
        } else if lines > self.lines {
            format!("{} lines", self.lines)
        } else {
            return Ok(());
        };
        Err(Error::new(format!("it holds more than {most}"), "give a part of it"))
    }

    /// Reads the file at `path` through and keeps nothing, so that a refusal takes no memory. A pipe
    /// can be read only once, and passes.
    pub(crate) fn check_file(self, path: &Path) -> Result<(), Error> {
        if !path.is_file() {
            return Ok(());
        }
        let mut source = unpacked(File::open(path).map_err(unreadable)?, self)?;
        let (mut buffer, mut bytes, mut lines) = (vec![0; 256 << 10], 0, 0);
        while let length @ 1.. = source.read(&mut buffer).map_err(unreadable)? {
            (bytes, lines) = (bytes + length as u64, lines + lines_in(&buffer[..length]));
            self.check(bytes, lines)?;
        }
        Ok(())
    }
}

pub(super) fn lines_in(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

pub(crate) fn out_of_memory(_: TryReserveError) -> Error {
    let remedy = "give a part of it, or more memory; `ulimit -v` may be what limits it";
    Error::new("it needs more memory than this process may have", remedy)
}

/// Fails unless so many more `bytes` could be had now. An allocation that fails later would abort.
pub(crate) fn check_memory(bytes: usize) -> Result<(), Error> {
    let mut trial = Vec::<u8>::new();
    trial.try_reserve_exact(bytes).map_err(out_of_memory)?;
    // The compiler may remove an allocation that is never used.
    std::hint::black_box(&trial);
    Ok(())
}
