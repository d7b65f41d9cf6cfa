//! Reads a cgroup's use again and again, at the least cost: [`Meter`].

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use rt_core::Bytes;

use super::{Version, cpu, memory};

/// Two of a cgroup's [counters](super::Counters), from files that it keeps open. Each reading is one
/// system call, where opening and reading take ten.
#[derive(Debug, Default)]
pub struct Meter {
    cpu: Option<(Version, File)>,
    memory: Option<(Version, File)>,
}

impl Meter {
    /// On v1, `cpu` is the directory of `cpuacct`.
    pub(super) fn open(
        cpu: Option<(Version, PathBuf)>,
        memory: Option<(Version, PathBuf)>,
    ) -> Self {
        let open = |version, dir: PathBuf, name| Some((version, File::open(dir.join(name)).ok()?));
        Self {
            cpu: cpu.and_then(|(version, dir)| open(version, dir, cpu::time_file(version))),
            memory: memory.and_then(|(version, dir)| open(version, dir, memory::STAT)),
        }
    }

    /// As [`Counters::cpu_time`](super::Counters::cpu_time).
    pub fn cpu_time(&self) -> Option<Duration> {
        read(self.cpu.as_ref()?, cpu::parse_time)
    }

    /// As [`Counters::memory`](super::Counters::memory).
    pub fn memory(&self) -> Option<Bytes> {
        read(self.memory.as_ref()?, memory::parse_held)
    }
}

/// A read from the start has the kernel write the file anew. What is needed is in its first page.
fn read<T>((version, file): &(Version, File), parse: fn(Version, &str) -> Option<T>) -> Option<T> {
    let mut page = [0; 4096];
    let length = file.read_at(&mut page, 0).ok()?;
    parse(*version, str::from_utf8(&page[..length]).ok()?.trim())
}
