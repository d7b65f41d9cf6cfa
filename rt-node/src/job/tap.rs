//! Passes a job's output on unchanged, and looks for a pattern in it: [`Taps`].

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use parking_lot::Mutex;
use rt_control::Screen;

use crate::Pattern;
use crate::pattern::{Lines, Tally};
use crate::tail::RECENT;

/// More than a pipe holds. What comes beyond it after the job's end is from a process that it left.
const LEFT_IN_A_PIPE: usize = 1 << 20;

/// Dropping it waits until what the job has written is passed on.
pub(crate) struct Taps {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    /// Closing it tells the threads that the job has ended.
    running: Option<PipeWriter>,
}

struct Shared {
    pattern: Option<Pattern>,
    tally: Mutex<Tally>,
    /// The end of each stream.
    recent: [Mutex<VecDeque<u8>>; 2],
    screen: Arc<Screen>,
    end: PipeReader,
}

impl Taps {
    /// Comes between `command` and this process's standard output and error.
    pub(crate) fn insert(
        command: &mut Command,
        pattern: Option<Pattern>,
        screen: Arc<Screen>,
    ) -> io::Result<Self> {
        let (end, running) = io::pipe()?;
        let shared =
            Shared { pattern, tally: Mutex::default(), recent: Default::default(), screen, end };
        let mut taps =
            Self { shared: Arc::new(shared), threads: Vec::new(), running: Some(running) };
        let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let err = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |file: &File| file.metadata().map(|facts| (facts.dev(), facts.ino()));
        // Two streams to one place stay in order only through one pipe.
        let is_one_place = identity(&out)? == identity(&err)?;
        let inlet = taps.add(out)?;
        command.stderr(if is_one_place { inlet.try_clone()? } else { taps.add(err)? });
        command.stdout(inlet);
        Ok(taps)
    }

    pub(crate) fn tally(&self) -> Tally {
        *self.shared.tally.lock()
    }

    pub(crate) fn recent(&self) -> impl Iterator<Item = Vec<u8>> {
        self.shared.recent.iter().map(|bytes| bytes.lock().make_contiguous().to_vec())
    }

    /// Waits until what the job has written is passed on and counted.
    pub(crate) fn drain(&mut self) {
        self.running = None;
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }

    fn add(&mut self, sink: File) -> io::Result<OwnedFd> {
        let (source, inlet) = channel_like(&sink)?;
        let mut standby = start_standby(&source, &sink)?;
        let (shared, stream) = (Arc::clone(&self.shared), self.threads.len());
        self.threads.push(thread::Builder::new().name("qoe-tap".to_owned()).spawn(move || {
            if shared.pass_on(&source, &sink, stream) == Writers::Irrelevant {
                _ = standby.kill();
                _ = standby.wait();
            }
        })?);
        Ok(inlet)
    }
}

impl Drop for Taps {
    fn drop(&mut self) {
        self.drain();
    }
}

#[derive(PartialEq)]
enum Writers {
    /// They are gone, or their reader is: then they get the broken pipe that they would have got.
    Irrelevant,
    /// Some have outlived the job, and are left to the standby.
    Remain,
}

impl Shared {
    fn pass_on(&self, mut source: &File, sink: &File, stream: usize) -> Writers {
        let (mut lines, mut buffer, mut after_the_end) = (Lines::default(), vec![0; 1 << 16], 0);
        let screen = sink.is_terminal().then_some(&self.screen);
        let writers = loop {
            // The end is looked at first: whatever was written before it is then seen.
            let mut polled =
                [self.end.as_fd(), source.as_fd()].map(|it| PollFd::new(it, PollFlags::POLLIN));
            _ = poll(&mut polled, PollTimeout::NONE);
            let [has_ended, has_output] = polled.map(|it| it.any() == Some(true));
            if !has_output {
                if has_ended {
                    break Writers::Remain;
                }
                continue;
            }
            // A pseudo-terminal ends with EIO.
            let Ok(count @ 1..) = source.read(&mut buffer) else { break Writers::Irrelevant };
            if let Some(screen) = screen {
                screen.lend(true);
            }
            if !write(sink, &buffer[..count]) {
                break Writers::Irrelevant;
            }
            if let Some(screen) = screen {
                // An unfinished line is a prompt, or the program's own bar.
                screen.lend(buffer[count - 1] != b'\n');
            }
            self.read(&buffer[..count], &mut lines, stream);
            after_the_end += if has_ended { count } else { 0 };
            if after_the_end > LEFT_IN_A_PIPE {
                break Writers::Remain;
            }
        };
        self.read(b"\n", &mut lines, stream);
        writers
    }

    fn read(&self, bytes: &[u8], lines: &mut Lines, stream: usize) {
        if let Some(pattern) = &self.pattern {
            lines.feed(bytes, pattern, &mut self.tally.lock());
        }
        let mut recent = self.recent[stream].lock();
        recent.extend(bytes);
        let excess = recent.len().saturating_sub(RECENT);
        recent.drain(..excess);
    }
}

/// Says whether there is still a reader. A full disk loses these bytes, but must not end the job.
fn write(mut sink: &File, mut bytes: &[u8]) -> bool {
    while !bytes.is_empty() {
        match sink.write(bytes).map_err(|error| error.kind()) {
            Ok(count @ 1..) => bytes = &bytes[count..],
            Err(ErrorKind::WouldBlock) => {
                _ = poll(&mut [PollFd::new(sink.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE)
            }
            Err(ErrorKind::Interrupted) => {}
            failed => return failed != Err(ErrorKind::BrokenPipe),
        }
    }
    true
}

/// A pipe, or a pseudo-terminal where `sink` is a terminal, so that the job buffers as it would have.
fn channel_like(sink: &File) -> io::Result<(File, OwnedFd)> {
    let Some((ws_row, ws_col)) = rt_host::terminal_size(sink) else {
        let (source, inlet) = io::pipe()?;
        return Ok((OwnedFd::from(source).into(), inlet.into()));
    };
    let pair = openpty(&Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    let mut settings = tcgetattr(&pair.slave)?;
    cfmakeraw(&mut settings);
    tcsetattr(&pair.slave, SetArg::TCSANOW, &settings)?;
    // Only the copies are closed on `exec`.
    Ok((pair.master.try_clone()?.into(), pair.slave.try_clone()?))
}

/// Starts a shell that takes over the copying when its input closes, as that does however this
/// process ends. Without a reader, the job would die of a broken pipe.
fn start_standby(source: &File, sink: &File) -> io::Result<Child> {
    let script = "trap '' HUP INT TERM TTOU; read -r _; exec cat <&2 2>/dev/null";
    Command::new("/bin/sh")
        .args(["-c", script, "qoe-standby"])
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(sink.try_clone()?)
        .stderr(source.try_clone()?)
        .process_group(0)
        .spawn()
}
