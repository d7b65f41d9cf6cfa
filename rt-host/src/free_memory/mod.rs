//! How much memory is left, in the machine and in this process's cgroups.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use procfs::Meminfo;
use rt_core::Bytes;

use crate::files::{if_visible, parse};
use crate::membership::{Cgroup, Version};

/// How long the paths are trusted: a running process can be moved to another cgroup.
const PATHS_LAST: Duration = Duration::from_secs(1);

thread_local! {
    // Per thread, so that a forked child cannot inherit a lock that is held.
    static PATHS: Cell<Option<(Instant, Option<Cgroup>)>> = const { Cell::new(None) };
}

/// What this process could still allocate without the kernel killing it.
///
/// This is the least of the machine's `MemAvailable` and, for the process's memory cgroup and each
/// visible ancestor, the limit minus the use. `memory.high` counts as a limit, since a job stalls
/// there. File cache counts as free; tmpfs and swap space do not.
///
/// Limits are read on every call, and a move to another cgroup is noticed within a second. The
/// result is `None` if the machine's figure, or the use under some limit, cannot be read.
pub fn free_memory() -> Option<Bytes> {
    let available = Bytes::new(parse::<Meminfo>("/proc/meminfo").ok()?.mem_available?);
    let (found, cgroup) = match PATHS.try_with(Cell::take).ok().flatten() {
        Some(paths) if paths.0.elapsed() < PATHS_LAST => paths,
        _ => (Instant::now(), Cgroup::find(Path::new("/"), "memory").ok()?),
    };
    let free = cgroup.as_ref().map_or(Some(available), |cgroup| free_in(cgroup, available));
    // This fails only in a thread that is exiting, which has no use for the paths.
    let _ = PATHS.try_with(|paths| paths.set(Some((found, cgroup))));
    free
}

/// Whether the kernel kills this process too when it kills a child of it for want of memory, as Kubernetes
/// has it do with `memory.oom.group`.
pub fn is_killed_as_a_group() -> bool {
    is_grouped(Path::new("/"))
}

/// The processes that the kernel has killed for want of memory, in the cgroup that this one's children inherit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryKills {
    /// How many there have been.
    pub count: u64,
    /// Whether they are those of this process's Slurm job on this node.
    pub is_of_slurm_job: bool,
    /// Whether the cgroup has no process but this one, as in a container that runs nothing else.
    pub is_alone: bool,
}

/// `None` if this process has no memory cgroup that can be read.
pub fn memory_kills() -> Option<MemoryKills> {
    kills(Path::new("/"))
}

fn kills(root: &Path) -> Option<MemoryKills> {
    let cgroup = Cgroup::find(root, "memory").ok()??;
    let is_job =
        |dir: &&Path| dir.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"job_"));
    let job = cgroup.lineage().find(is_job);
    // Only v2 counts the kills in the cgroups beneath. There, one without the controller counts as a part of
    // the nearest that has it.
    let file = match (cgroup.version, job) {
        (Version::V1, _) => cgroup.dir.join("memory.oom_control"),
        (Version::V2, Some(job)) => job.join("memory.events"),
        (Version::V2, None) => {
            cgroup.lineage().map(|dir| dir.join("memory.events.local")).find(|it| it.exists())?
        }
    };
    let text = fs::read_to_string(&file).ok()?;
    let members = fs::read_to_string(file.with_file_name("cgroup.procs")).unwrap_or_default();
    Some(MemoryKills {
        count: text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())?,
        is_of_slurm_job: job.is_some(),
        is_alone: members.trim() == std::process::id().to_string(),
    })
}

fn is_grouped(root: &Path) -> bool {
    let is_set = |dir: &Path| {
        fs::read_to_string(dir.join("memory.oom.group")).is_ok_and(|it| it.trim() == "1")
    };
    Cgroup::find(root, "memory").ok().flatten().is_some_and(|cgroup| cgroup.lineage().any(is_set))
}

/// Where a version of cgroups keeps its memory figures. All of them include descendants.
struct Layout {
    /// The file of each limit, the hard one first, with the file of the use that it bounds.
    limits: [(&'static str, &'static str); 2],
    /// The keys of reclaimable cache in `memory.stat`. Unlike `file`, these leave out tmpfs.
    cache: [&'static str; 2],
}

const V1: Layout = Layout {
    limits: [
        ("memory.limit_in_bytes", "memory.usage_in_bytes"),
        ("memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes"),
    ],
    cache: ["total_active_file", "total_inactive_file"],
};

const V2: Layout = Layout {
    limits: [("memory.max", "memory.current"), ("memory.high", "memory.current")],
    cache: ["active_file", "inactive_file"],
};

fn layout(cgroup: &Cgroup) -> Layout {
    match cgroup.version {
        Version::V1 => V1,
        Version::V2 => V2,
    }
}

/// The least limit at which the kernel kills, of `cgroup` and its ancestors.
pub(crate) fn hard_limit(cgroup: &Cgroup) -> Option<Bytes> {
    let (name, _) = layout(cgroup).limits[0];
    let limits =
        cgroup.lineage().filter_map(|dir| bytes(&fs::read_to_string(dir.join(name)).ok()?));
    // For no limit, v1 shows the largest whole number of pages.
    limits.min().filter(|limit| limit.get() < 1 << 62)
}

/// The least of `free` and the room under each limit of `cgroup` and its ancestors.
fn free_in(cgroup: &Cgroup, mut free: Bytes) -> Option<Bytes> {
    let layout = layout(cgroup);
    for dir in cgroup.lineage() {
        for (limit, used) in layout.limits {
            // The root of v2 has no limit files, nor has a cgroup whose controller is off.
            let limit = if_visible(fs::read_to_string(dir.join(limit))).ok()?;
            let Some(limit) = limit.filter(|limit| limit.trim() != "max") else { continue };
            let limit = bytes(&limit)?;
            let used = bytes(&fs::read_to_string(dir.join(used)).ok()?)?;
            // The kernel sums `memory.stat` over a subtree, so read it only where it can matter.
            if limit.saturating_sub(used) < free {
                let held = used.saturating_sub(cache(dir, &layout)?);
                free = free.min(limit.saturating_sub(held));
            }
        }
    }
    Some(free)
}

fn cache(dir: &Path, layout: &Layout) -> Option<Bytes> {
    let stat = fs::read_to_string(dir.join("memory.stat")).ok()?;
    let value = |key| stat.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
    layout.cache.into_iter().map(|key| bytes(value(key)?)).sum()
}

fn bytes(text: &str) -> Option<Bytes> {
    text.trim().parse().ok().map(Bytes::new)
}

#[cfg(test)]
mod tests;
