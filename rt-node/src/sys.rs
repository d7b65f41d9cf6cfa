//! The few calls that have no safe form.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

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
