//! Who claims a folder ([`Owner`]), and whether a newcomer may take its place ([`Takeover`]). Pure.

use std::fmt;

/// All of it is in the name of the owner's gate, so that it appears at once and needs no space.
///
/// Of two that claim a folder at the same moment, the greater gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    /// How often its batch job had been restarted.
    pub(super) attempt: u32,
    /// A hash of that job's id, or zero outside any.
    pub(super) job: u64,
    /// A hash that is equal for processes which see the same process ids.
    pub(super) machine: u64,
    /// The inode of the run's folder. A copy of that has copies of its gates.
    pub(super) folder: u64,
    pub(super) process: u32,
    /// When the process started, which tells it from a later one with its id.
    pub(super) started: u64,
    /// Random, so that no gate ever comes back.
    pub(super) token: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Takeover {
    Evict,
    Yield,
    /// Only its heartbeat can tell.
    Listen,
}

impl Owner {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let mut fields = name.split('-');
        let mut next = |radix| u64::from_str_radix(fields.next()?, radix).ok();
        let owner = Self {
            attempt: next(10)?.try_into().ok()?,
            job: next(16)?,
            machine: next(16)?,
            folder: next(16)?,
            process: next(10)?.try_into().ok()?,
            started: next(10)?,
            token: next(16)?,
        };
        (owner.to_string() == name).then_some(owner)
    }

    /// What all gates of one run have in common. It has several if a purge has removed the first.
    pub(super) fn run(&self) -> Self {
        Self { token: 0, ..*self }
    }

    /// What this newcomer does about `other`. `runs` says whether that one's process is alive, were it
    /// of this machine.
    pub(super) fn judge(&self, other: &Self, runs: impl FnOnce() -> bool) -> Takeover {
        if self.job != 0 && self.job == other.job && self.attempt != other.attempt {
            // The batch system has given the earlier attempt up, whatever is left of it.
            if other.attempt < self.attempt { Takeover::Evict } else { Takeover::Yield }
        } else if self.machine != other.machine {
            Takeover::Listen
        } else if !runs() {
            Takeover::Evict
        } else if self.folder == other.folder {
            Takeover::Yield
        } else {
            Takeover::Listen
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { attempt, job, machine, folder, process, started, token } = self;
        write!(f, "{attempt}-{job:x}-{machine:x}-{folder:x}-{process}-{started}-{token:x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(job: u64, attempt: u32, machine: u64) -> Owner {
        Owner { attempt, job, machine, folder: 9, process: 4242, started: 77, token: 0xabc }
    }

    #[test]
    fn a_stored_name_is_read_and_no_other() {
        assert_eq!(Owner::parse("2-1f-e0-9-4242-77-abc"), Some(owner(0x1f, 2, 0xe0)));
        for name in
            ["", ".nfs0001", "2-1f-e0-9-4242-77", "2-1f-e0-9-4242-77-abc-0", "+2-1f-e0-9-1-7-a"]
        {
            assert_eq!(Owner::parse(name), None, "{name}");
        }
    }

    #[test]
    fn attempts_decide_within_a_job_and_then_processes_within_a_machine() {
        let me = owner(7, 1, 1);
        for (other, runs, verdict) in [
            (owner(7, 0, 1), true, Takeover::Evict),
            (owner(7, 0, 2), true, Takeover::Evict),
            (owner(7, 2, 1), false, Takeover::Yield),
            (owner(7, 1, 1), true, Takeover::Yield),
            (owner(8, 0, 1), true, Takeover::Yield),
            (owner(8, 5, 1), false, Takeover::Evict),
            (Owner { folder: 8, ..owner(8, 0, 1) }, false, Takeover::Evict),
            (Owner { folder: 8, ..owner(8, 0, 1) }, true, Takeover::Listen),
            (owner(7, 1, 2), false, Takeover::Listen),
            (owner(0, 0, 2), false, Takeover::Listen),
        ] {
            assert_eq!(me.judge(&other, || runs), verdict, "{other:?}");
        }
        assert_eq!(owner(0, 1, 1).judge(&owner(0, 0, 2), || true), Takeover::Listen);
    }
}
