//! This process's counters, descriptors and threads.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use nix::errno::Errno;
use nix::time::ClockId;
use procfs::process::{Schedstat, Stat, Status};
use rt_core::Bytes;

use crate::files::parse;

/// Raw counters of this process, without its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Resident anonymous and shared memory, and what is swapped out. File cache is not counted.
    pub memory: Bytes,
    /// The number of threads.
    pub threads: u64,
    /// The user and system time of all threads, including those that have exited.
    pub cpu_time: Duration,
}

/// Reads this process's counters, from one file and one clock however many threads there are.
///
/// `None` without `/proc`, or before Linux 4.5.
pub fn usage() -> Option<Usage> {
    let status: Status = parse("/proc/self/status").ok()?;
    Some(Usage {
        memory: Bytes::new((status.rssanon? + status.rssshmem? + status.vmswap?) * 1024),
        threads: status.threads,
        // `/proc` has this only in ticks of 10 ms.
        cpu_time: ClockId::CLOCK_PROCESS_CPUTIME_ID.now().ok()?.into(),
    })
}

/// For how long the living threads of `processes` have been ready to run, and had no core. Only the
/// first thousand threads count, and none that qoe has started for its own work.
///
/// `None` if the kernel keeps no such statistics.
pub fn cpu_wait(processes: impl IntoIterator<Item = u32>) -> Option<Duration> {
    let threads = |process: u32| {
        let all = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
        all.map(|thread| thread.path()).filter(move |thread| {
            let name = || fs::read(thread.join("comm")).unwrap_or_default();
            thread.ends_with(process.to_string()) || !name().starts_with(b"qoe-")
        })
    };
    let wait = |thread: PathBuf| Some(parse::<Schedstat>(thread.join("schedstat")).ok()?.run_delay);
    let waits = processes.into_iter().flat_map(threads).take(1000).filter_map(wait);
    waits.reduce(u64::saturating_add).map(Duration::from_nanos)
}

/// How many descriptors this process has open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptors {
    /// All that are not sockets: also pipes, terminals and the like.
    pub files: u64,
    /// Sockets of any family.
    pub sockets: u64,
}

/// Counts this process's descriptors, at one system call each, without the one used to list them.
///
/// `None` without `/proc`, or if no descriptor is free for the listing.
pub fn descriptors() -> Option<Descriptors> {
    // procfs would hold several descriptors of its own here; `read_dir` holds exactly one.
    let (mut files, mut sockets) = (0_u64, 0);
    for entry in fs::read_dir("/proc/self/fd").ok()? {
        match unless_gone(fs::read_link(entry.ok()?.path())).ok()? {
            Some(target) if target.as_os_str().as_bytes().starts_with(b"socket:") => sockets += 1,
            Some(_) => files += 1,
            None => {}
        }
    }
    Some(Descriptors { files: files.checked_sub(1)?, sockets })
}

/// This process's descriptors. One of them was the listing's own, and is closed.
///
/// # Errors
/// Without `/proc`, or if no descriptor is free for the listing.
pub fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let entries = fs::read_dir("/proc/self/fd")?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

/// A thread of this process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    /// The kernel's id, as `gettid` gives it.
    pub id: i32,
    /// The first 15 bytes of its name. Escape it before showing it: it may hold any character.
    pub name: String,
    /// Whether it is on a CPU or waiting for one, as the caller always is.
    pub running: bool,
}

impl Thread {
    /// Whether it is the thread that the process began with.
    pub fn is_main(&self) -> bool {
        self.id as u32 == std::process::id()
    }

    /// Whether qoe started it for its own work, as the names that begin with `qoe-` say. The main
    /// thread has the name of the program, which may begin so too.
    pub fn is_of_qoe(&self) -> bool {
        self.name.starts_with("qoe-") && !self.is_main()
    }
}

/// Whether `process` started this one, directly or through others that are still alive.
pub fn is_ancestor(process: u32) -> bool {
    let parent = |id: &u32| Some(parse::<Stat>(format!("/proc/{id}/stat")).ok()?.ppid as u32);
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent).any(|id| id == process)
}

/// When `process` started, in ticks since the boot, unless it has ended. With its id, that names it.
pub fn start_time(process: u32) -> Option<u64> {
    let stat: Stat = parse(format!("/proc/{process}/stat")).ok()?;
    is_alive(&stat).then_some(stat.starttime)
}

/// The same by the wall clock. The kernel gives the time of its boot in whole seconds.
pub fn started_at(process: u32) -> Option<SystemTime> {
    let after_boot = start_time(process)? as f64 / procfs::ticks_per_second() as f64;
    let boot = Duration::from_secs(procfs::boot_time_secs().ok()?);
    Some(SystemTime::UNIX_EPOCH + boot + Duration::from_secs_f64(after_boot))
}

/// Whether `process` is known to have ended, though it may not have been waited for.
pub fn has_ended(process: u32) -> bool {
    let stat = unless_gone(parse::<Stat>(format!("/proc/{process}/stat")));
    stat.is_ok_and(|stat| !stat.as_ref().is_some_and(is_alive))
}

/// A process whose main thread has ended is shown as a zombie, while its others run on.
fn is_alive(stat: &Stat) -> bool {
    !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1
}

/// Lists this process's threads by id, at one file each. Any that exit meanwhile are left out.
///
/// `None` without `/proc`, or if no descriptor is free.
///
/// ```
/// let threads = rt_host::threads().expect("/proc is mounted");
/// assert!(threads.iter().any(|thread| thread.running));
/// ```
pub fn threads() -> Option<Vec<Thread>> {
    let mut threads = Vec::new();
    for id in thread_ids()? {
        let stat: Option<Stat> = unless_gone(parse(format!("/proc/self/task/{id}/stat"))).ok()?;
        if let Some(stat) = stat.filter(|stat| !matches!(stat.state, 'Z' | 'X')) {
            threads.push(Thread { id, name: stat.comm, running: stat.state == 'R' });
        }
    }
    Some(threads)
}

/// Whether this process's thread `id` has a core, or waits only for one or for a disk.
pub fn is_thread_running(id: i32) -> bool {
    let stat = parse::<Stat>(format!("/proc/self/task/{id}/stat"));
    stat.is_ok_and(|stat| matches!(stat.state, 'R' | 'D'))
}

/// The kernel can skip a live thread when another exits during a listing, so this lists again,
/// a few times at most, until two listings agree.
fn thread_ids() -> Option<BTreeSet<i32>> {
    let (mut seen, mut previous) = (BTreeSet::new(), Vec::new());
    for _ in 0..4 {
        let entries = fs::read_dir("/proc/self/task").ok()?;
        let ids = entries.map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let ids: Vec<i32> = ids.collect::<Option<_>>()?;
        if ids == previous {
            break;
        }
        seen.extend(&ids);
        previous = ids;
    }
    Some(seen)
}

/// `None` if the descriptor or the thread went away after it was listed.
fn unless_gone<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.raw_os_error() == Some(Errno::ESRCH as i32) => Ok(None),
        read => read.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_share_a_core_wait_for_it() {
        let (own, core) = ([std::process::id()], crate::allowed_cores().unwrap().pop_first());
        let (has_shown, start) = (std::sync::OnceLock::new(), std::time::Instant::now());
        let spin = || {
            let mut mask = nix::sched::CpuSet::new();
            mask.set(core.unwrap()).unwrap();
            nix::sched::sched_setaffinity(nix::unistd::Pid::from_raw(0), &mask).unwrap();
            // The sum falls whenever a thread ends.
            let mut least = Duration::MAX;
            while has_shown.get().is_none() {
                let wait = cpu_wait(own).unwrap();
                least = least.min(wait);
                if wait >= least + Duration::from_millis(50) {
                    has_shown.get_or_init(|| ());
                }
                assert!(start.elapsed() < Duration::from_secs(30), "no wait shows");
            }
        };
        std::thread::scope(|scope| _ = [scope.spawn(spin), scope.spawn(spin)]);
    }

    #[test]
    fn a_process_lives_while_any_of_its_threads_does() {
        let mut stat: Stat = parse("/proc/self/stat").unwrap();
        let lives = [('S', 1), ('Z', 2), ('Z', 1)].map(|seen| {
            (stat.state, stat.num_threads) = seen;
            is_alive(&stat)
        });
        assert_eq!(lives, [true, true, false]);
        // Linux gives out no id above 2^22.
        assert_eq!([std::process::id(), 5_000_000].map(has_ended), [false, true]);
    }
}
