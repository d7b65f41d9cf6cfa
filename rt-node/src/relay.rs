//! Passes this process's signals on to a job, each exactly once: [`Relay`].
//!
//! A job stays in its supervisor's process group, so that it can read the terminal and Ctrl-Z stops
//! both. A signal to the whole group, as from Ctrl-C or `timeout`, must then not be passed on: a
//! second SIGINT ends a linked program before it has saved. The kernel does not say whom else a signal
//! was sent to, so a [`GroupProbe`] stands in the group and collects them.

use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rt_control::Interest;

use crate::{Error, Job, measure, sys};

const RELAYED: [Signal; 5] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR1];

/// `timeout` signals its child and then its group, and a batch system one process after another.
const SAME_OCCASION: Duration = Duration::from_millis(50);

pub(crate) fn watched() -> SigSet {
    SigSet::from_iter(RELAYED) | Signal::SIGCHLD
}

/// Stands in for one job at a time: SIGINT, SIGTERM, SIGHUP and SIGQUIT go to the job, and SIGUSR1 to
/// its linked programs.
pub struct Relay {
    arrivals: SignalFd,
    /// Those that were ignored at the start, as SIGHUP is under `nohup`, as a mask from `/proc`.
    ignored: u64,
    probe: Option<GroupProbe>,
}

impl Relay {
    /// Blocks those signals for good. Call it before this process starts any thread.
    ///
    /// # Errors
    /// If no descriptor is free.
    pub fn install() -> Result<Self, Error> {
        let arrivals = sys::keep_exit_statuses()
            .and_then(|()| watched().thread_block())
            .and_then(|()| {
                SignalFd::with_flags(&watched(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
            })
            .map_err(Error::of("watch for signals"))?;
        Ok(Self { arrivals, ignored: ignored(), probe: None })
    }

    /// Call it after the job has started, so that whatever the probe collects has reached the job too.
    pub(crate) fn watch_the_group(&mut self) {
        self.probe = GroupProbe::start();
    }

    pub(crate) fn forget_the_group(&mut self) {
        self.probe = None;
    }

    /// The signals that have come since the last look, for a caller that has no job to pass them to.
    pub(crate) fn signals(&self) -> Vec<Signal> {
        let arrived = self.arrived();
        watched().iter().filter(|&signal| arrived & bit(signal) != 0).collect()
    }

    /// It is ready when a signal has come.
    pub(crate) fn interest(&self) -> Interest<'_> {
        Interest::Read(self.arrivals.as_fd())
    }

    /// Gives `job` the signals that have come since the last look.
    pub(crate) fn pass_on(&mut self, job: &mut Job) {
        let mut arrived = self.arrived();
        if RELAYED.iter().all(|&signal| arrived & bit(signal) == 0) {
            return;
        }
        std::thread::sleep(SAME_OCCASION);
        // A blocked signal stays pending, so each probe serves once.
        let next = self.probe.as_ref().and_then(|_| GroupProbe::start());
        let old = std::mem::replace(&mut self.probe, next);
        let to_the_group = old.map_or(0, |probe| probe.pending());
        arrived |= self.arrived();
        for signal in RELAYED.into_iter().filter(|&signal| arrived & bit(signal) != 0) {
            job.take_signal(signal, to_the_group & bit(signal) != 0);
        }
    }

    fn arrived(&self) -> u64 {
        let arrivals = std::iter::from_fn(|| self.arrivals.read_signal().ok().flatten());
        let all = arrivals.fold(0, |all, arrival| all | 1 << (arrival.ssi_signo - 1));
        all & !(self.ignored & !bit(Signal::SIGUSR1))
    }
}

/// Whether this process ignores the signal of this number, as it does SIGHUP under `nohup`.
pub fn ignores(signal: i32) -> bool {
    Signal::try_from(signal).is_ok_and(|signal| ignored() & bit(signal) != 0)
}

fn ignored() -> u64 {
    let status = measure::open(std::process::id()).as_ref().and_then(measure::status);
    status.map_or(0, |status| status.sigign)
}

fn bit(signal: Signal) -> u64 {
    1 << (signal as i32 - 1)
}

/// A child that has inherited our blocked signals, and ends when its input closes.
struct GroupProbe(Child);

impl GroupProbe {
    fn start() -> Option<Self> {
        let mut cat = Command::new("/bin/cat");
        cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        cat.spawn().ok().map(Self)
    }

    fn pending(&self) -> u64 {
        measure::open(self.0.id())
            .as_ref()
            .and_then(measure::status)
            .map_or(0, |status| status.shdpnd)
    }
}

impl Drop for GroupProbe {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
