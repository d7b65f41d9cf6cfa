//! The status of a run from its folder alone: [`read_status`].

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use crate::{
    Error, Event, JobSample, Kind, Progress, Sample, State, Status, Time, Usage, host, logs,
};

/// Enough for the last two samples, also of a supervisor of many jobs.
const TAIL: u64 = 2 << 20;

/// Samples are at most a minute apart, and a network file system may show them a minute late.
const SILENCE: Duration = Duration::from_secs(180);

/// The kernel gives the time of its boot in whole seconds, and the clock may have been adjusted.
const CLOCK_SLACK: Duration = Duration::from_secs(5);

/// The status of the last run in `dir`, as its logs tell it. The run may have ended, or be on
/// another host.
///
/// It opens the folder's lock, so the process that holds that must not call it.
///
/// # Errors
/// As for [`logs::events`].
pub fn read_status(dir: &Path) -> Result<Status, Error> {
    // Before the log is read: a run that ends in between has then said so.
    let is_locked = is_locked(dir);
    let (mut status, mut started, mut heard) =
        (Status::default(), Time::default(), Time::default());
    logs::events(dir, |entry| {
        heard = entry.time;
        if let Event::Started(_) = entry.event {
            started = entry.time;
        }
        status.absorb(&entry);
    })?;
    let mut last: [Option<Sample>; 2] = [None, None];
    logs::samples(dir, TAIL, |sample| {
        if sample.time >= started {
            last = [last[1].take(), Some(sample)];
        }
    })?;
    if let [before, Some(sample)] = last {
        take_figures(&mut status, before.as_ref(), &sample);
    }
    if !status.jobs.is_empty() {
        status.kind = Kind::Supervisor;
    }
    status.place(dir);
    status.from_logs = true;
    status.time = status.time.max(Some(heard));

    if !status.state.has_ended() && !is_locked {
        // The start of a long run may have left the logs, and its host and process with it.
        let is_known = started != Time::default();
        if is_known && (status.identity.host.is_none() || status.identity.host == host()) {
            // The lock is what a linked program has, on any file system that can lock.
            if !status.identity.process.is_some_and(|id| runs_since(id, started)) {
                status.state = State::Killed;
            }
        } else if status.time.is_some_and(|time| Time::now().since(time) > SILENCE) {
            status.state = State::Silent;
        }
    }
    if status.state != State::Running {
        status.forget_pace();
        status.stalled = false;
        if status.kind == Kind::Supervisor {
            // Its jobs may have gone on without it.
            let ran = |job: &&mut Status| matches!(job.state, State::Running | State::Stopping);
            for job in status.jobs.iter_mut().filter(ran) {
                job.state = State::Unknown;
                job.forget_pace();
            }
        }
    }
    Ok(status)
}

fn take_figures(status: &mut Status, before: Option<&Sample>, sample: &Sample) {
    let pace = |counter| sample.pace(before?, counter);
    status.time = Some(sample.time);
    status.elapsed_s = sample.elapsed_s;
    status.progress = Progress {
        done: sample.done.or(status.progress.done),
        total: sample.total,
        rate_per_s: sample.rate_per_s.or(pace(|it| it.done)),
        eta_s: sample.eta_s,
        ..status.progress
    };
    status.usage = Usage {
        cpu_s: sample.cpu_s,
        cpu_cores: pace(|it| it.cpu_s),
        cpu_limit_cores: sample.cpu_limit_cores,
        resident_bytes: sample.resident_bytes,
        memory_limit_bytes: sample.memory_limit_bytes,
        heap_bytes: sample.heap_bytes,
        ..Usage::default()
    };
    status.jobs = sample.jobs().iter().map(JobSample::status).collect();
}

/// Whether a linked program holds the folder. NFS tells of another host's lock too.
fn is_locked(dir: &Path) -> bool {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(dir.join("lock"));
    file.is_ok_and(|file| rt_host::lock::is_held(&file).unwrap_or(false))
}

/// Whether the process lives and was there at `time`, and so has not merely been given the id.
fn runs_since(id: u32, time: Time) -> bool {
    rt_host::started_at(id).is_some_and(|began| Time::from(began).since(time) <= CLOCK_SLACK)
}
