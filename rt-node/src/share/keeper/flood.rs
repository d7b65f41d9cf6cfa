//! Keeps a job's output from filling the disk on which the other jobs save: [`Flood`].
//!
//! No output is dropped, since it may be the result. The job is frozen, so that room can be made, and if
//! none is, it is stopped.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::stat::fstat;
use nix::sys::statvfs::fstatvfs;
use rt_core::Bytes;

use super::memory_guard::time_to_fill;

/// So much is left free in any case, or a quarter of a small disk.
const LEAST_RESERVE: u64 = 1 << 30;
/// Output is no flood while so many times its size are free, or while it is this small.
const TIMES: u64 = 4;
const TRIFLE: u64 = 1 << 20;
/// A job waits for room as long as it has run, but at most this long.
const LONGEST_WAIT: Duration = Duration::from_hours(1);

pub(super) enum Remedy {
    Freeze,
    Stop,
    /// It writes on although it was asked to end.
    Kill,
}

/// It looks at this process's standard output and error, which are the job's.
pub(super) struct Flood {
    start: Instant,
    /// The size of the output when this attempt began, and what it has added since.
    before: u64,
    written: u64,
    free: u64,
    /// When the flood was found, and what was free then.
    found: Option<(Instant, u64)>,
    /// When to look again.
    pub(super) patience: Option<Duration>,
}

fn size() -> u64 {
    let files = [fstat(io::stdout().as_fd()), fstat(io::stderr().as_fd())];
    files.into_iter().flatten().map(|facts| facts.st_size as u64).sum()
}

impl Flood {
    pub(super) fn new() -> Self {
        Self {
            start: Instant::now(),
            before: size(),
            written: 0,
            free: 0,
            found: None,
            patience: None,
        }
    }

    /// What to do now, so that `reserve` bytes stay free. A job that cannot be frozen cannot wait.
    pub(super) fn look(&mut self, reserve: u64, can_wait: bool) -> Option<Remedy> {
        let size = size();
        self.before = self.before.min(size);
        let is_growing = std::mem::replace(&mut self.written, size - self.before) < self.written;
        let disk = fstatvfs(io::stdout().as_fd()).ok().filter(|disk| disk.blocks() > 0)?;
        self.free = disk.blocks_available() * disk.fragment_size();
        let reserve = reserve.max(LEAST_RESERVE.min(disk.blocks() * disk.fragment_size() / 4));
        let by_size = self.free.saturating_sub(TIMES.saturating_mul(self.written)) / (TIMES + 1);
        let left =
            self.free.saturating_sub(reserve).max(by_size).max(TRIFLE.saturating_sub(self.written));
        let is_young = self.start.elapsed() < Duration::from_secs(1);
        self.patience = Some(time_to_fill(left, is_growing || is_young));
        if left > 0 {
            self.found = None;
            return None;
        }
        let (found, free_then) = *self.found.get_or_insert((Instant::now(), self.free));
        let wait = found.duration_since(self.start).min(LONGEST_WAIT);
        Some(match can_wait && found.elapsed() < wait {
            true => Remedy::Freeze,
            false if is_growing && self.free < free_then - free_then / TIMES => Remedy::Kill,
            false => Remedy::Stop,
        })
    }

    pub(super) fn cause(&self) -> String {
        let (written, free) = (Bytes::new(self.written), Bytes::new(self.free));
        format!("its output of {written} has left only {free} free on the disk")
    }
}
