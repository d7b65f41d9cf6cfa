//! Finds and signals a job's processes, and reads what they all use: [`Counters`].

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use procfs::FromRead;
use procfs::process::{FDPermissions, FDTarget, Process, Status};
use rt_core::Bytes;
use rt_host::cgroup::{Cgroup, Meter};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counters {
    /// When they were read, from the start of the job.
    pub(crate) time: Duration,
    pub(crate) cpu_time: Duration,
    /// Through any descriptor: files, pipes and terminals.
    pub(crate) io: Bytes,
    pub(crate) memory: Option<Bytes>,
}

impl Counters {
    /// A process's counters include those of the children that it has waited for. What an orphan has
    /// used is lost when it ends, so the totals are kept from falling.
    pub(crate) fn update(
        &mut self,
        now: Duration,
        first: u32,
        cgroup: Option<&Cgroup>,
        meter: &Meter,
        with_io: bool,
    ) {
        let (kernel_time, kernel_memory) = (meter.cpu_time(), meter.memory());
        let (mut ticks, mut io, mut memory) = (0, 0, None);
        let is_enough = !with_io && kernel_time.is_some() && kernel_memory.is_some();
        let all = if is_enough { BTreeSet::new() } else { processes(first, cgroup) };
        for process in all.into_iter().filter_map(open) {
            if with_io {
                io += process.io().map_or(0, |io| io.rchar + io.wchar);
            }
            if kernel_time.is_none()
                && let Ok(stat) = process.stat()
            {
                ticks += stat.utime + stat.stime + (stat.cutime + stat.cstime).unsigned_abs();
            }
            if kernel_memory.is_none()
                && let Some(kib) = status(&process)
                    .and_then(|status| Some(status.rssanon? + status.rssshmem? + status.vmswap?))
            {
                memory = Some(memory.unwrap_or(Bytes::ZERO) + Bytes::new(kib * 1024));
            }
        }
        let summed = Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64);
        self.time = now;
        self.cpu_time = self.cpu_time.max(kernel_time.unwrap_or(summed));
        self.io = self.io.max(Bytes::new(io));
        self.memory = kernel_memory.or(memory);
    }
}

pub(crate) fn open(id: u32) -> Option<Process> {
    Process::new(id as i32).ok()
}

pub(crate) fn send(signal: Signal, processes: impl IntoIterator<Item = u32>) {
    for id in processes {
        // One that has ended meanwhile needs no signal.
        _ = kill(Pid::from_raw(id as i32), signal);
    }
}

/// How a child of this process is doing. It is not waited for, so its id cannot pass to a stranger.
pub(crate) fn peek_at_child(id: u32) -> nix::Result<WaitStatus> {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::Pid(Pid::from_raw(id as i32)), flags)
}

/// The exit status, or 128 and the number of the signal that ended the process, as a shell gives it.
pub(crate) fn shell_status(exit: Option<ExitStatus>) -> u8 {
    let status = exit.and_then(|exit| exit.code().or(exit.signal().map(|signal| 128 + signal)));
    status.unwrap_or(1) as u8
}

/// The kernel cuts a name at 15 bytes, also within a character, at which `Process::status` gives up.
pub(crate) fn status(process: &Process) -> Option<Status> {
    let mut bytes = Vec::new();
    process.open_relative("status").ok()?.read_to_end(&mut bytes).ok()?;
    Status::from_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}

/// `Process::is_alive` takes a process for dead once its main thread has ended.
pub(crate) fn is_alive(process: &Process) -> bool {
    process.stat().is_ok_and(|stat| !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1)
}

/// Whether the process has a handler for `signal`, or blocks it as one does that waits for it.
pub(crate) fn heeds(id: u32, signal: Signal) -> bool {
    let status = open(id).as_ref().and_then(status);
    status.is_some_and(|status| (status.sigcgt | status.sigblk) >> (signal as i32 - 1) & 1 == 1)
}

/// Whether the process has a handler for `signal`.
pub(crate) fn catches(id: u32, signal: Signal) -> bool {
    let status = open(id).as_ref().and_then(status);
    status.is_some_and(|status| status.sigcgt >> (signal as i32 - 1) & 1 == 1)
}

/// The regular files that a process has open for writing.
pub(crate) fn written_files(id: u32) -> impl Iterator<Item = PathBuf> {
    let open = open(id).and_then(|process| process.fd().ok()).into_iter().flatten();
    let written = open.flatten().filter(|it| it.mode().contains(FDPermissions::WRITE));
    written.filter_map(|descriptor| match descriptor.target {
        FDTarget::Path(path) if path.is_file() => Some(path),
        _ => None,
    })
}

/// The first process, and those in the cgroup or, without one, its descendants.
pub(crate) fn processes(first: u32, cgroup: Option<&Cgroup>) -> BTreeSet<u32> {
    if let Some(mut all) = cgroup.and_then(|cgroup| cgroup.processes().ok()) {
        // It has left the list once it has ended, but its counters stay until it is waited for.
        all.insert(first);
        return all;
    }
    let (mut all, mut unvisited) = (BTreeSet::from([first]), vec![first]);
    while let Some(parent) = unvisited.pop() {
        unvisited.extend(children(parent).filter(|&child| all.insert(child)));
    }
    all
}

pub(crate) fn children(parent: u32) -> impl Iterator<Item = u32> {
    let threads = open(parent).and_then(|parent| parent.tasks().ok()).into_iter().flatten();
    threads.flatten().flat_map(|thread| thread.children().unwrap_or_default())
}

/// Whether `id` is one of the job's [`processes`].
pub(crate) fn belongs(id: u32, first: u32, cgroup: Option<&Cgroup>) -> bool {
    let parent = |id: &u32| Some(open(*id)?.stat().ok()?.ppid as u32);
    std::iter::successors(Some(id), parent).any(|ancestor| ancestor == first)
        || cgroup.is_some() && processes(first, cgroup).contains(&id)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_name_cut_within_a_character_hides_no_handler() {
        let script = "trap : USR1; printf προσομοίωση > /proc/$$/comm; echo; read -r _";
        let mut shell = Command::new("/bin/sh");
        let mut shell = shell
            .args(["-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(shell.stdout.take().unwrap()).lines().next();
        let (id, name) = (shell.id(), std::fs::read(format!("/proc/{}/comm", shell.id())));
        let caught = [Signal::SIGUSR1, Signal::SIGUSR2].map(|signal| catches(id, signal));
        shell.wait().unwrap();
        assert!(String::from_utf8(name.unwrap()).is_err());
        assert_eq!(caught, [true, false]);
    }
}
