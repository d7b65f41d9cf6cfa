//! The few calls that have no safe form.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::stat::{Mode, umask};
use serde::{Deserialize, Serialize};

/// The limits that pass from one process to another, each with the option of `ulimit` that sets it.
const LIMITS: [(char, Resource); 9] = [
    ('c', Resource::RLIMIT_CORE),
    ('d', Resource::RLIMIT_DATA),
    ('f', Resource::RLIMIT_FSIZE),
    ('l', Resource::RLIMIT_MEMLOCK),
    ('n', Resource::RLIMIT_NOFILE),
    ('s', Resource::RLIMIT_STACK),
    ('t', Resource::RLIMIT_CPU),
    ('u', Resource::RLIMIT_NPROC),
    ('v', Resource::RLIMIT_AS),
];

/// What a process hands down to its children, besides its variables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Traits {
    pub(crate) umask: u32,
    nice: i32,
    /// The soft and the hard one of each, by its option.
    limits: BTreeMap<char, (u64, u64)>,
}

impl Traits {
    /// Those of this process. Call it before the process starts any thread.
    pub(crate) fn here() -> Self {
        let mask = umask(Mode::empty());
        umask(mask);
        let limit = |(option, resource)| Some((option, getrlimit(resource).ok()?));
        Self {
            umask: mask.bits(),
            nice: nice(),
            limits: LIMITS.into_iter().filter_map(limit).collect(),
        }
    }

    /// A warning for each that this process has no right to give.
    pub(crate) fn unattainable(&self) -> Vec<String> {
        let is_over = |(option, resource): &(char, Resource)| {
            let (wanted, own) = (self.limits.get(option), getrlimit(*resource).ok());
            wanted.zip(own).is_some_and(|(wanted, own)| wanted.0 > own.1)
        };
        let limits = LIMITS.into_iter().filter(is_over).map(|(it, _)| format!("`ulimit -{it}`"));
        let all = limits.chain((self.nice < nice()).then(|| "priority".to_owned()));
        let warn = |what| {
            format!(
                "its {what} is lower than that of `qoe add`, as its supervisor's is; start that anew"
            )
        };
        all.filter(|_| !nix::unistd::geteuid().is_root()).map(warn).collect()
    }

    /// Gives the child as much of them as may be given.
    pub(crate) fn give_to(&self, command: &mut Command) {
        let limit = |(option, resource)| Some((resource, *self.limits.get(&option)?));
        let limits = Vec::from_iter(LIMITS.into_iter().filter_map(limit));
        let (mask, nice) = (Mode::from_bits_truncate(self.umask), self.nice);
        let apply = move || {
            umask(mask);
            for &(resource, (soft, hard)) in &limits {
                if setrlimit(resource, soft, hard).is_err() {
                    let most = getrlimit(resource)?.1.min(hard);
                    setrlimit(resource, soft.min(most), most)?;
                }
            }
            // SAFETY: it takes only numbers.
            unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice) };
            Ok(())
        };
        // SAFETY: the closure only makes system calls, and neither it nor its error allocates.
        unsafe { command.pre_exec(apply) };
    }
}

fn nice() -> i32 {
    // SAFETY: it takes only numbers, and cannot fail for the calling process.
    unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }
}

/// Starts the child in a session of its own, with none of this process's descriptors but its three streams.
/// A pipe or a lock that it kept would hold up whoever has started this process.
pub fn detach(command: &mut Command) {
    leave_terminal(command);
    let mut open = rt_host::open_descriptors().unwrap_or_default();
    open.retain(|descriptor| *descriptor > 2);
    let close_at_exec = move || {
        for &descriptor in &open {
            // SAFETY: it takes only numbers, and sets a flag in the child's own table of descriptors.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls, and does not allocate.
    unsafe { command.pre_exec(close_at_exec) };
}

/// A child inherits the signals that its parent has blocked.
pub(crate) fn unblock_in_child(command: &mut Command, signals: SigSet) {
    // SAFETY: the closure only calls `pthread_sigmask`, which is async-signal-safe, and neither it
    // nor its error allocates.
    unsafe { command.pre_exec(move || Ok(signals.thread_unblock()?)) };
}

/// Starts the child in a session of its own, where no signal from the terminal reaches it. Unlike a process
/// group in the background, it can still read the terminal.
pub(crate) fn leave_terminal(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither it nor its error allocates.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
}

/// Has the kernel kill the child if the thread that starts it ends first, as by SIGKILL.
pub(crate) fn end_with_this_thread(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither it nor its error allocates.
    unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)) };
}

/// Where SIGCHLD is ignored, as a parent may have left it, the kernel discards exit statuses.
pub(crate) fn keep_exit_statuses() -> nix::Result<()> {
    // SAFETY: the default action runs no code of this process, and the old handler is not used.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }.map(drop)
}

/// `memfd_create`, which glibc has only from 2.27 on.
pub(crate) fn file_in_memory() -> io::Result<File> {
    // SAFETY: the name is a C string.
    let made = unsafe { libc::syscall(libc::SYS_memfd_create, c"qoe".as_ptr(), libc::MFD_CLOEXEC) };
    let descriptor = Errno::result(made)? as RawFd;
    // SAFETY: the descriptor is open, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}
