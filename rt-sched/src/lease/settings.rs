//! What leases cost beyond their own time, and how they are queued.

use rt_core::Bytes;

use crate::model::{Job, Span};

/// The settings of the lease schedulers. A rate is the bytes of one second.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The rate of the network, over which images and memory files move.
    pub bandwidth: Bytes,
    /// The rate at which a memory file is written.
    pub suspend_rate: Bytes,
    /// The rate at which a memory file is read.
    pub resume_rate: Bytes,
    /// Where memory files are.
    pub file_system: FileSystem,
    /// What a job that states no memory has to save, for each core.
    pub state_per_core: Bytes,
    /// Which jobs may start before their turn.
    pub backfill: Backfill,
    /// How many waiting jobs conservative backfilling promises a start.
    pub depth: usize,
    /// Whether a suspended job may resume on other hosts.
    pub migrate: bool,
    /// The size of each image. A job's `image` is an index into this. A replay takes them from its log.
    pub images: Vec<Bytes>,
    /// How many running jobs a rank preset may move each time that jobs end.
    pub max_migrations: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            bandwidth: Bytes::mib(1024),
            suspend_rate: Bytes::mib(1024),
            resume_rate: Bytes::mib(1024),
            file_system: FileSystem::Local,
            state_per_core: Bytes::mib(1024),
            backfill: Backfill::Easy,
            depth: 100,
            migrate: true,
            images: Vec::new(),
            max_migrations: 0,
        }
    }
}

/// Where a suspended job's memory is kept. A file system handles one file of a job at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileSystem {
    /// On each host's own disk.
    Local,
    /// On one that all hosts share.
    Shared,
}

/// Which waiting jobs hold a slot that later jobs must leave alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backfill {
    /// No job starts before its turn.
    None,
    /// The first.
    Easy,
    /// All, up to [`Settings::depth`].
    Conservative,
}

/// What happens to a running job that is in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Preemption {
    Suspend,
    Cancel,
    /// Nothing: it is left to end.
    Drain,
}

/// How long `bytes` take at `rate`, rounded up.
pub(super) fn duration(bytes: u64, rate: Bytes) -> Span {
    let millis = (u128::from(bytes) * 1000).div_ceil(rate.get().max(1).into());
    // About 35 years: far from where sums of times would saturate.
    Span::millis(millis.min(1 << 40) as u64)
}

impl Settings {
    /// The bytes in the memory files of `tasks` tasks of `job`.
    fn state(&self, job: &Job, tasks: u32) -> u64 {
        let assumed = self.state_per_core.scale(job.demand.in_cores());
        let each = if job.demand.memory > 0 { job.demand.memory } else { assumed.get() };
        each.saturating_mul(tasks.into())
    }

    /// The times to suspend and to resume `job`, which has at most `together` tasks on a host.
    pub(super) fn overheads(&self, job: &Job, together: u32) -> (Span, Span) {
        let files = if self.file_system == FileSystem::Local { together } else { job.tasks };
        let bytes = self.state(job, files);
        (duration(bytes, self.suspend_rate), duration(bytes, self.resume_rate))
    }

    /// The time to move the memory files of `job` to other hosts.
    pub(super) fn carrying(&self, job: &Job) -> Span {
        let files = if self.file_system == FileSystem::Local { job.tasks } else { 0 };
        duration(self.state(job, files), self.bandwidth)
    }
}
