//! What jobs have used, from run folders or from traces.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rt_control::{State, Status, logs};
use rt_sched::colocate::Track;
use rt_sched::input::InputError;

use crate::failure::Failure;
use crate::output::printable;

/// A run's last sample can follow the one before it too closely to give a rate.
const SHORTEST: Duration = Duration::from_millis(200);

fn is_run(path: &Path) -> bool {
    ["events.jsonl", "samples.jsonl"].iter().any(|log| path.join(log).is_file())
}

/// `path` if it is a run's folder, and else the runs' folders in it.
pub(super) fn runs_in(path: &Path) -> Vec<PathBuf> {
    if is_run(path) {
        return vec![path.to_owned()];
    }
    let inside = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut runs = Vec::from_iter(inside.filter(|path| is_run(path)));
    runs.sort();
    runs
}

/// The track of the job whose folder is `dir`, over all its runs, or those of a supervisor's jobs.
pub(super) fn of_run(dir: &Path) -> Result<Vec<Track>, Failure> {
    let mut jobs: BTreeMap<String, Vec<(Duration, f64, f64)>> = BTreeMap::new();
    let name = dir.to_string_lossy();
    let mut before: Option<(f64, Option<f64>)> = None;
    let read = logs::samples(dir, u64::MAX, |_, sample: Status| {
        let Some(elapsed) = sample.elapsed_s else { return };
        // The clock and the counter start again with each run.
        let earlier = before.filter(|it| it.0 <= elapsed);
        let interval = earlier.and_then(|it| Duration::try_from_secs_f64(elapsed - it.0).ok());
        if interval.is_some_and(|it| it < SHORTEST) {
            return;
        }
        before = Some((elapsed, sample.cpu_s));
        let Some(interval) = interval.map(|it| it.min(Duration::from_hours(24))) else { return };
        let mut add = |name: &str, cores: Option<f64>, bytes: Option<u64>| {
            if let Some((cores, bytes)) = cores.filter(|it| *it >= 0.0).zip(bytes) {
                jobs.entry(name.to_owned()).or_default().push((interval, cores, bytes as f64));
            }
        };
        for job in sample.jobs.iter().filter(|job| job.state == State::Running) {
            add(&job.name, job.cpu_cores, job.resident_bytes);
        }
        let used = sample.cpu_s.zip(earlier.and_then(|it| it.1)).map(|(now, then)| now - then);
        let cores = used.filter(|_| sample.jobs.is_empty()).map(|it| it / interval.as_secs_f64());
        add(name.trim_end_matches('/'), cores, sample.resident_bytes);
    });
    read.map_err(|error| Failure::other(printable(&error.to_string())))?;
    if jobs.is_empty() {
        let remedy = "let the job run for a few seconds, or leave it out";
        return Err(InputError::new("it has no samples of use", remedy).in_file(&name).into());
    }
    Ok(jobs.iter().map(|(name, intervals)| Track::resampled(name, intervals)).collect())
}
