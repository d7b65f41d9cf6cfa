//! Ends what a job leaves running, which would otherwise use a share that is given to others.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rt_control::Screen;

use crate::share::link::UniqueId;
use crate::share::tree;
use crate::{Job, measure};

/// The time to end unasked, as a compressor of the job's output does, and then after SIGTERM.
const UNASKED: Duration = Duration::from_secs(2);
const ASKED: Duration = Duration::from_secs(10);
/// A process that SIGKILL has not ended by then waits for a disk, and will run no more.
const KILLED: Duration = Duration::from_secs(10);
const LOOK: Duration = Duration::from_millis(50);

pub(super) fn clear(job: &Job, id: UniqueId, is_urgent: bool, screen: &Screen) {
    let is_clear = |job: &Job| {
        job.others().is_empty() && (job.has_cgroup() || tree::holders(id).next().is_none())
    };
    let send = |job: &Job, signal| {
        measure::send(signal, job.others());
        if !job.has_cgroup() {
            tree::signal(id, signal);
        }
    };
    let clears_within = |job: &Job, time: Duration, meanwhile: Option<Signal>| {
        let start = Instant::now();
        while !is_clear(job) {
            if start.elapsed() >= time {
                return false;
            }
            if let Some(signal) = meanwhile {
                send(job, signal);
            }
            std::thread::sleep(LOOK);
        }
        true
    };
    if !is_urgent {
        if clears_within(job, if job.is_stopping() { Duration::ZERO } else { UNASKED }, None) {
            return;
        }
        screen.line("ending the processes that the job has left running");
        send(job, Signal::SIGTERM);
        if clears_within(job, ASKED, None) {
            return;
        }
    }
    clears_within(job, KILLED, Some(Signal::SIGKILL));
}
