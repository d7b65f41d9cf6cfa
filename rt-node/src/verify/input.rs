//! Gives each run the same standard input: [`Input`].

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rt_control::{Interest, wait};

use super::Step;
use crate::TICK;

/// A pipe that gives nothing for so long is taken for one that `ssh` or a script has merely left open.
const SILENCE: Duration = Duration::from_secs(2);
const MOST_PIPED: u64 = 4 << 30;

pub(super) enum Input {
    Nothing,
    /// A file, from this offset.
    File(PathBuf, u64),
}

impl Input {
    /// Takes this process's standard input. What comes through a pipe is kept in the file `spool`.
    pub(super) fn take(
        spool: &Path,
        is_called_off: &dyn Fn() -> bool,
        tell: &dyn Fn(Step),
    ) -> io::Result<Self> {
        let mut source = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = source.metadata()?.file_type();
        if kind.is_file() {
            // Opened anew by this name, it has an offset of its own, and cannot be written.
            return Ok(Self::File("/proc/self/fd/0".into(), source.stream_position()?));
        } else if !kind.is_fifo() && !kind.is_socket() {
            return Ok(Self::Nothing);
        }
        let (mut kept, mut buffer) = (File::create(spool)?, vec![0; 64 << 10]);
        let (start, mut total, mut has_told) = (Instant::now(), 0, false);
        while !is_called_off() {
            let is_silent = wait([Interest::Read(source.as_fd())], TICK);
            if start.elapsed() > SILENCE && total == 0 && is_silent {
                tell(Step::SilentInput);
                return Ok(Self::Nothing);
            } else if start.elapsed() > SILENCE && !std::mem::replace(&mut has_told, true) {
                tell(Step::AwaitingInput);
            }
            if is_silent || is_called_off() {
                continue;
            }
            let count = source.read(&mut buffer)?;
            total += count as u64;
            if count == 0 {
                return Ok(Self::File(spool.to_owned(), 0));
            } else if total > MOST_PIPED {
                return Err(io::Error::other("the pipe gives over 4 GiB; redirect a file instead"));
            }
            kept.write_all(&buffer[..count])?;
        }
        Err(io::ErrorKind::Interrupted.into())
    }

    pub(super) fn path(&self) -> Option<&Path> {
        if let Self::File(path, _) = self { Some(path) } else { None }
    }

    pub(super) fn open(&self) -> io::Result<Stdio> {
        let Self::File(path, offset) = self else { return Ok(Stdio::null()) };
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(*offset))?;
        Ok(file.into())
    }
}
