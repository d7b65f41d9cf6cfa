//! Watches a forked child from the parent until it replies, dies or gets stuck: [`Child`].

use std::io::{PipeReader, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::error::Failure;
use crate::store::write::Written;

// The child sends one byte for each sign of life, and at last `REPLY`, a length and its result.
pub(super) const COMPUTING: u8 = b'c';
pub(super) const WAITING_FOR_DISK: u8 = b'w';
pub(super) const REPLY: u8 = b'r';

const POLL_MILLISECONDS: u8 = 10;

/// A forked writer. Dropping it kills and reaps it.
///
/// It is waited for by its id alone, and no SIGCHLD handler is set, so the program's own children are
/// not disturbed. Its result comes through the pipe, so it does not matter if the program reaps it.
pub(crate) struct Child {
    pid: Pid,
    pipe: PipeReader,
    /// How it ended, once its id is no longer ours to signal.
    ended: Option<String>,
}

impl Child {
    pub(super) fn new(pid: Pid, pipe: PipeReader) -> Self {
        Self { pid, pipe, ended: None }
    }

    /// Waits for the reply. `check` is called about every 10 ms, and can give the child up.
    pub(crate) fn wait(
        mut self,
        stuck_after: Duration,
        mut check: impl FnMut() -> Result<(), Failure>,
    ) -> Result<Written, Failure> {
        let (mut received, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
        // Silence is counted poll by poll, since the clock runs on while the job is suspended.
        // A wait for the disk is no silence: a serial save would wait just as long, and stop the job.
        let (mut silence, mut in_io) = (Duration::ZERO, false);
        loop {
            check()?;
            let mut fds = [PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN)];
            let began = Instant::now();
            if poll(&mut fds, POLL_MILLISECONDS).unwrap_or(0) > 0 {
                let count = self.pipe.read(&mut buffer)?;
                if count == 0 {
                    self.end();
                    return Err(self.death());
                }
                silence = Duration::ZERO;
                received.extend_from_slice(&buffer[..count]);
                let signs = received.iter().take_while(|&&byte| byte != REPLY).count();
                in_io = received.drain(..signs).next_back() == Some(WAITING_FOR_DISK);
                if let Some(reply) = whole_reply(&received) {
                    return reply;
                }
            } else if self.ended.is_some() {
                // The pipe gives no end of file if the program has forked a child that holds it too.
                return Err(self.death());
            } else {
                self.reap(Some(WaitPidFlag::WNOHANG));
                // Any signal that the program handles can cut a poll short, even with `SA_RESTART`.
                let polled = began.elapsed().min(Duration::from_millis(POLL_MILLISECONDS.into()));
                silence += if in_io { Duration::ZERO } else { polled };
                if silence >= stuck_after {
                    return Err(Failure::Redo(format!(
                        "the forked child made no progress for {stuck_after:?} and was killed; it may \
                         have needed a lock that another thread held"
                    )));
                }
            }
        }
    }

    fn death(&self) -> Failure {
        Failure::Redo(format!("the forked child {}", self.ended.as_deref().unwrap_or("is gone")))
    }

    fn reap(&mut self, flags: Option<WaitPidFlag>) {
        while self.ended.is_none() {
            self.ended = match waitpid(self.pid, flags) {
                Ok(WaitStatus::StillAlive) => return,
                Err(Errno::EINTR) => continue,
                Ok(WaitStatus::Signaled(_, Signal::SIGSYS, _)) => Some(
                    "was ended, as a `Serialize` tried to start a thread or a process in it"
                        .to_owned(),
                ),
                Ok(WaitStatus::Signaled(_, signal, _)) => Some(format!("was killed by {signal}")),
                _ => Some("ended without a result".to_owned()),
            };
        }
    }

    fn end(&mut self) {
        // While it is an unreaped child of ours, its id cannot be another process's.
        self.reap(Some(WaitPidFlag::WNOHANG));
        if self.ended.is_none() {
            let _ = kill(self.pid, Signal::SIGKILL);
            self.reap(None);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end();
    }
}

fn whole_reply(received: &[u8]) -> Option<Result<Written, Failure>> {
    let (len, rest) = received.get(1..)?.split_first_chunk()?;
    let bytes = rest.get(..u64::from_le_bytes(*len) as usize)?;
    Some(postcard::from_bytes(bytes).unwrap_or_else(|error| {
        Err(Failure::Redo(format!("the forked child's reply is garbled: {error}")))
    }))
}

#[cfg(test)]
#[allow(unsafe_code)]
mod tests {
    use std::os::unix::thread::JoinHandleExt;
    use std::process::Command;
    use std::thread;

    use nix::sys::signal::{SigHandler, signal};

    use super::*;
    use crate::snapshot::fork::spawn;

    #[test]
    fn closing_the_programs_files_is_a_wait_for_the_disk() {
        let mut child = spawn(None, |_, _| Err(Failure::Final(String::new()))).unwrap();
        let mut signs = [0; 3];
        child.pipe.read_exact(&mut signs).unwrap();
        assert_eq!(signs, [WAITING_FOR_DISK, COMPUTING, REPLY]);
    }

    #[test]
    fn signals_do_not_shorten_the_time_that_a_child_is_given() {
        extern "C" fn ignore(_: libc::c_int) {}
        // SAFETY: the handler does nothing, and no other test uses this signal.
        unsafe { signal(Signal::SIGURG, SigHandler::Handler(ignore)) }.unwrap();
        let (pipe, _silent) = std::io::pipe().unwrap();
        #[allow(clippy::zombie_processes, reason = "`Child` reaps it")]
        let id = Command::new("sleep").arg("600").spawn().unwrap().id();
        let (child, given) =
            (Child::new(Pid::from_raw(id as i32), pipe), Duration::from_millis(200));
        let start = Instant::now();
        let waiter = thread::spawn(move || child.wait(given, || Ok(())));
        while !waiter.is_finished() {
            // SAFETY: the thread is not joined yet, so its id is valid.
            unsafe { libc::pthread_kill(waiter.as_pthread_t(), libc::SIGURG) };
            thread::sleep(Duration::from_millis(1));
        }
        assert!(waiter.join().unwrap().unwrap_err().into_cause().contains("no progress"));
        assert!(start.elapsed() >= given);
    }
}
