//! The few calls that have no safe form.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::pty::Winsize;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

/// A child inherits the signals that its parent has blocked.
pub(crate) fn unblock_in_child(command: &mut Command, signals: SigSet) {
    // SAFETY: the closure only calls `pthread_sigmask`, which is async-signal-safe, and neither it
    // nor its error allocates.
    unsafe { command.pre_exec(move || Ok(signals.thread_unblock()?)) };
}

/// Where SIGCHLD is ignored, as a parent may have left it, the kernel discards exit statuses.
pub(crate) fn keep_exit_statuses() -> nix::Result<()> {
    // SAFETY: the default action runs no code of this process, and the old handler is not used.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }.map(drop)
}

/// The size of the terminal that `stream` is, or `None` if it is no terminal.
pub(crate) fn terminal_size(stream: BorrowedFd<'_>) -> Option<Winsize> {
    let mut size = Winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the descriptor is open, and this request fills in a `winsize` and nothing else.
    (unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCGWINSZ, &mut size) } == 0).then_some(size)
}
