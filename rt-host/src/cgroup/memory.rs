//! The `memory` controller.
//!
//! Only the hard limit is used: without swap, `memory.high` under the working set stalls a job for good.

use std::path::Path;

use nix::errno::Errno;
use rt_core::Bytes;

use super::file::{self, field};
use super::{Counters, Error, Version};

pub(super) const STAT: &str = "memory.stat";

/// v1 refuses a limit under the present use, and v2 would kill for it. Here both refuse.
pub(super) fn set_limit(version: Version, dir: &Path, limit: Option<Bytes>) -> Result<(), Error> {
    let (name, unlimited) = match version {
        Version::V1 => ("memory.limit_in_bytes", "-1"),
        Version::V2 => ("memory.max", "max"),
    };
    let Some(limit) = limit else { return file::write(dir, name, unlimited) };
    let used = held(version, dir).unwrap_or(Bytes::ZERO);
    if used > limit {
        return Err(Error::MemoryInUse { limit, used });
    }
    match file::write_if_changed(dir, name, &limit.get().to_string()) {
        Err(error) if file::is(&error, Errno::EBUSY) => {
            let used = file::number(dir, "memory.usage_in_bytes").map_or(used, Bytes::new);
            Err(Error::MemoryInUse { limit, used })
        }
        written => written,
    }
}

fn held(version: Version, dir: &Path) -> Option<Bytes> {
    parse_held(version, &file::read(dir, STAT).ok()?)
}

pub(super) fn parse_held(version: Version, stat: &str) -> Option<Bytes> {
    let keys = match version {
        Version::V1 => ["total_rss", "total_shmem"],
        Version::V2 => ["anon", "shmem"],
    };
    keys.into_iter().map(|key| field(stat, key).map(Bytes::new)).sum()
}

pub(super) fn count(version: Version, dir: &Path, counters: &mut Counters) {
    let (peak, events) = match version {
        Version::V1 => ("memory.max_usage_in_bytes", "memory.oom_control"),
        Version::V2 => ("memory.peak", "memory.events"),
    };
    counters.memory = held(version, dir);
    counters.peak_memory = file::number(dir, peak).map(Bytes::new);
    counters.oom_kills = file::read(dir, events).ok().and_then(|text| field(&text, "oom_kill"));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::tree;

    #[test]
    fn a_limit_may_cut_into_file_cache_but_not_into_what_is_held() {
        let dir =
            tree(&[("memory.max", "max"), ("memory.stat", "anon 600\nfile 9000\nshmem 400\n")]);
        let set = |bytes| set_limit(Version::V2, dir.path(), Some(Bytes::new(bytes)));
        set(1000).unwrap();
        assert!(matches!(set(999), Err(Error::MemoryInUse { .. })));
        assert_eq!(file::number(dir.path(), "memory.max"), Some(1000));
    }
}
