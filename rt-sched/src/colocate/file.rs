//! What jobs have used, from run folders or from traces.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rt_control::{State, logs};
use rt_core::{Bytes, Cores};

use super::Track;
use crate::input::{Error, Usage, find_runs, read_usage};

/// A run's last sample can follow the one before it too closely to give a rate.
const SHORTEST: Duration = Duration::from_millis(200);

/// The tracks that a path gives.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tracks {
    /// One for each job.
    pub jobs: Vec<Track>,
    /// The names of the jobs that were left out, as they ran too briefly to show their use.
    pub too_short: Vec<String>,
}

impl Tracks {
    /// The jobs of the runs whose folders are at or below `path`. If there are none, those of the
    /// traces in that file, folder or archive, where 100% is `cores` and `memory`.
    ///
    /// # Errors
    /// If every run is too short, or a trace is faulty.
    pub fn read(path: &Path, cores: Cores, memory: Bytes) -> Result<Self, Error> {
        if let Some(runs) = Self::of_runs(path, 2)? {
            return Ok(runs);
        }
        let scale =
            |shares: Vec<f64>, whole: f64| shares.into_iter().map(|it| it * whole).collect();
        let track = |it: Usage| {
            let bytes = scale(it.memory, memory.get() as f64);
            Track::new(it.name, Usage::STEP, scale(it.cpu, cores.get()), bytes)
        };
        Ok(Self { jobs: read_usage(path)?.into_iter().map(track).collect(), too_short: Vec::new() })
    }

    /// The jobs with at least so many `samples` among the runs at or below `path`, if there are runs.
    pub(crate) fn of_runs(path: &Path, samples: usize) -> Result<Option<Self>, Error> {
        let (found, mut tracks) = (find_runs(path)?, Self::default());
        if !found.iter().any(Result::is_ok) {
            return Ok(None);
        }
        let mut runs = found.into_iter().collect::<Result<Vec<_>, _>>()?;
        // A supervisor's samples cover the jobs whose folders are in its own.
        runs.dedup_by(|inner, outer| inner.starts_with(outer));
        for run in runs {
            for track in of_run(&run)? {
                if track.cpu.len() < samples {
                    tracks.too_short.push(track.name);
                } else {
                    tracks.jobs.push(track);
                }
            }
        }
        if tracks.jobs.is_empty() {
            let remedy = "let the job run for a few seconds, or leave it out";
            return Err(Error::new("it has too few samples of use", remedy).in_file(path.display()));
        }
        Ok(Some(tracks))
    }
}

/// The track of the job whose folder is `dir`, over all its runs, or those of a supervisor's jobs.
fn of_run(dir: &Path) -> Result<Vec<Track>, Error> {
    let mut jobs: BTreeMap<String, Vec<(Duration, f64, f64)>> = BTreeMap::new();
    let name = dir.to_string_lossy();
    let mut before: Option<(f64, Option<f64>)> = None;
    let read = logs::samples(dir, u64::MAX, |sample| {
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
        for job in sample.jobs().iter().filter(|job| job.state == State::Running) {
            add(&job.name, job.cpu_cores, job.resident_bytes);
        }
        let used = sample.cpu_s.zip(earlier.and_then(|it| it.1)).map(|(now, then)| now - then);
        let cores = used.filter(|_| sample.jobs().is_empty()).map(|it| it / interval.as_secs_f64());
        add(name.trim_end_matches('/'), cores, sample.resident_bytes);
    });
    read.map_err(|error| Error::new(error, "leave that run out"))?;
    if jobs.is_empty() {
        jobs.insert(name.trim_end_matches('/').to_owned(), Vec::new());
    }
    Ok(jobs.iter().map(|(name, intervals)| Track::resampled(name, intervals)).collect())
}
