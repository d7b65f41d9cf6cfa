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
/// When less is free, output is no flood until it has taken such a part of what is left, and so many bytes.
const TIMES: u64 = 4;
const TRIFLE: u64 = 1 << 20;
/// What is free is asked for this often while the output stands still. That may cross a network.
const STALE: Duration = Duration::from_secs(10);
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
    /// The size of the output, and that when room was last plenty.
    size: u64,
    before: u64,
    /// What is free on the disk, its whole size, and when that was asked.
    disk: Option<(u64, u64, Instant)>,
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
        let size = size();
        Self { start: Instant::now(), size, before: size, disk: None, found: None, patience: None }
    }

    /// What to do now, so that about `reserve` bytes stay free. A job that cannot be frozen cannot wait.
    pub(super) fn look(&mut self, reserve: u64, can_wait: bool) -> Option<Remedy> {
        let is_growing = std::mem::replace(&mut self.size, size()) < self.size;
        if is_growing || self.found.is_some() || self.disk.is_none_or(|it| it.2.elapsed() > STALE) {
            let disk = fstatvfs(io::stdout().as_fd()).ok().filter(|disk| disk.blocks() > 0)?;
            let block = disk.fragment_size();
            self.disk =
                Some((disk.blocks_available() * block, disk.blocks() * block, Instant::now()));
        }
        let (free, all, _) = self.disk?;
        let spare = free.saturating_sub(reserve.max(LEAST_RESERVE.min(all / 4)));
        if spare > 0 || self.size < self.before {
            self.before = self.size;
        }
        let taken = self.size - self.before;
        let allowed = (free - spare).saturating_sub(TIMES.saturating_mul(taken)) / (TIMES + 1);
        let left = spare + allowed.max(TRIFLE.saturating_sub(taken));
        let is_young = self.start.elapsed() < Duration::from_secs(1);
        self.patience = Some(time_to_fill(left, is_growing || is_young));
        if left > 0 {
            self.found = None;
            return None;
        }
        let (found, free_then) = *self.found.get_or_insert((Instant::now(), free));
        let wait = found.duration_since(self.start).min(LONGEST_WAIT);
        Some(match can_wait && found.elapsed() < wait {
            true => Remedy::Freeze,
            false if is_growing && free < free_then - free_then / TIMES => Remedy::Kill,
            false => Remedy::Stop,
        })
    }

    pub(super) fn cause(&self) -> String {
        let (written, free) = (Bytes::new(self.size), Bytes::new(self.disk.map_or(0, |it| it.0)));
        format!("its output of {written} has left only {free} free on the disk")
    }
}
