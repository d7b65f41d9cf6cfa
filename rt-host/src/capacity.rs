//! The CPU that this process really has, and the cores that it runs on.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use rt_core::Cores;

use crate::cgroup::tightest_quota;
use crate::membership::Cgroup;

/// The cores that the main thread may run on, by its affinity and its cgroup's core set.
///
/// `None` on a machine with more than 1,024.
pub fn allowed_cores() -> Option<BTreeSet<usize>> {
    let mask = sched_getaffinity(Pid::this()).ok()?;
    Some((0..CpuSet::count()).filter(|&core| mask.is_set(core) == Ok(true)).collect())
}

/// The most CPU that this process can use: the least of the number of its [`allowed_cores`] and the
/// quotas of its cgroup and every visible ancestor. Other processes may compete for it.
pub fn available_cpu() -> Option<Cores> {
    let cores = Cores::new(allowed_cores()?.len() as f64)?;
    Some(quota(Path::new("/")).filter(|quota| *quota < cores).unwrap_or(cores))
}

fn quota(root: &Path) -> Option<Cores> {
    tightest_quota(&Cgroup::find(root, "cpu").ok()??)
}

/// Confines every thread of this process to `cores`, and so the threads and children that they start.
/// This needs no privilege.
///
/// # Errors
/// If the process may use none of them, or its threads cannot be listed.
pub fn set_affinity(cores: &BTreeSet<usize>) -> io::Result<()> {
    let mut mask = CpuSet::new();
    cores.iter().try_for_each(|&core| mask.set(core))?;
    let mut done = BTreeSet::new();
    // A thread that is not confined yet may start another meanwhile.
    for _ in 0..8 {
        let threads =
            crate::threads().ok_or_else(|| io::Error::other("cannot list /proc/self/task"))?;
        let before = done.len();
        for thread in threads.iter().filter(|thread| done.insert(thread.id)) {
            match sched_setaffinity(Pid::from_raw(thread.id), &mask) {
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        if done.len() == before {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::tree;

    #[test]
    fn the_tightest_quota_of_any_ancestor_holds() {
        let root = tree(&[
            ("proc/self/cgroup", "0::/a/b/c\n"),
            ("proc/self/mountinfo", "30 1 0:26 / /cg rw - cgroup2 cgroup2 rw\n"),
            ("cg/a/cpu.max", "75000 50000\n"),
            ("cg/a/b/cpu.max", "max 100000\n"),
            ("cg/a/b/c/cpu.max", "200000 100000\n"),
        ]);
        assert_eq!(quota(root.path()), Cores::new(1.5));
        assert_eq!(quota(tree(&[]).path()), None);
    }
}
