//! Writes to standard error without ever holding up or ending the job: [`Stderr`].
//!
//! It goes to the descriptor directly, because the program may keep std's lock on it for days.
#![allow(unsafe_code)]

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{getpgrp, tcgetpgrp, write};

use crate::signals::shielded;

/// How much is kept for a reader that has paused, such as a pager or a terminal after Ctrl-S.
const BACKLOG: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Stderr {
    backlog: Vec<u8>,
    has_lost_text: bool,
}

impl Stderr {
    /// Writes what the stream takes at once, and keeps the rest.
    pub(crate) fn write(&mut self, text: &str) {
        if self.backlog.len() < BACKLOG {
            self.backlog.extend(text.as_bytes());
        } else if !std::mem::replace(&mut self.has_lost_text, true) {
            self.backlog
                .extend(b"qoe: lines are left out here, as nobody read them; see events.jsonl\n");
        }
        self.flush(Duration::ZERO);
    }

    /// Says whether nothing is left to write, after at most `patience`.
    pub(crate) fn flush(&mut self, patience: Duration) -> bool {
        let (stream, start) = (io::stderr(), Instant::now());
        while !self.backlog.is_empty() {
            let left = patience.saturating_sub(start.elapsed());
            let mut ready = [PollFd::new(stream.as_fd(), PollFlags::POLLOUT)];
            // A pipe that is ready takes this much without blocking.
            let part = &self.backlog[..self.backlog.len().min(libc::PIPE_BUF)];
            let written = match poll(&mut ready, left.try_into().unwrap_or(PollTimeout::MAX)) {
                Ok(0) => return false,
                polled => polled.and_then(|_| shielded(|| write(&stream, part))),
            };
            match written {
                Ok(count @ 1..) => drop(self.backlog.drain(..count)),
                Err(Errno::EINTR | Errno::EAGAIN) if left.is_zero() => return false,
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                // The stream is closed or its disk is full, so there is nobody to tell.
                _ => self.backlog.clear(),
            }
        }
        self.has_lost_text = false;
        true
    }
}

/// The width of standard error, if it is a terminal that can redraw a line, with this job in its
/// foreground.
pub(crate) fn columns() -> Option<usize> {
    let stream = io::stderr();
    let in_background = || tcgetpgrp(&stream).is_ok_and(|group| group != getpgrp());
    if !stream.is_terminal() || in_background() {
        return None;
    }
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request fills in a `winsize`, and leaves it alone if it fails.
    unsafe { libc::ioctl(libc::STDERR_FILENO, libc::TIOCGWINSZ, &mut size) };
    // A serial line, or a terminal that a script made, may have no size.
    Some(if size.ws_col == 0 { 80 } else { size.ws_col.into() })
}
