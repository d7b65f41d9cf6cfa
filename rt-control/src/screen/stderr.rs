//! Writes to standard error without ever holding up or ending the job: [`Stderr`].
//!
//! It goes to the descriptor directly, because the program may keep std's lock on it for days.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{getpgrp, tcgetpgrp, write};
use rt_host::shielded;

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
    let (_, columns) = rt_host::terminal_size(&stream)?;
    let in_background = tcgetpgrp(&stream).is_ok_and(|group| group != getpgrp());
    (!in_background).then_some(if columns == 0 { 80 } else { columns.into() })
}
