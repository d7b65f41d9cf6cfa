//! Logs of jobs that really ran: [`read`] makes a [`Log`] of any format that it knows.

mod csv;
mod dates;
mod file;
mod folders;
mod sacct;
mod slurm;
mod swf;
mod tally;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use rt_core::Bytes;
use rt_core::text::counted;
use serde::Serialize;

use self::tally::Tally;
use crate::input::{Error, quoted};
use crate::model::{Job, Span, Time};

/// Finds the zone of a log's local times. It is called only for a format that has such.
type FindZone = fn() -> Result<dates::Zone, Error>;

/// The jobs of a log, and what else it tells.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Log {
    /// In the log's order. The first submission is at the origin of time.
    pub(crate) jobs: Vec<Job>,
    /// The sizes of the images that the jobs name.
    pub(crate) images: Vec<Bytes>,
    skipped: Vec<Skipped>,
    /// The columns of a table that mean nothing here.
    ignored: Vec<String>,
    /// What a change of the clocks has meant for it.
    time_notes: Vec<String>,
    cores: Option<u64>,
    mean_wait: Option<Span>,
    /// The jobs with no time limit, whose estimate is their run time.
    without_estimate: usize,
    interrupted: usize,
    interrupted_core_hours: f64,
}

/// Rows that were left out for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Skipped {
    /// Why, as in "never started".
    pub reason: &'static str,
    /// How many.
    pub rows: usize,
    /// The line of the first, if they come from a file.
    pub first_line: Option<usize>,
}

impl Log {
    /// The number of its jobs.
    pub fn jobs(&self) -> usize {
        self.jobs.len()
    }

    /// The rows that are no jobs.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// The cores of its cluster, if it states them.
    pub fn cores(&self) -> Option<u64> {
        self.cores
    }

    /// The time from the first submission to the last.
    pub fn span(&self) -> Duration {
        (self.jobs.iter().map(|job| job.submit).max().unwrap_or_default() - Time::ZERO).into()
    }

    /// The mean wait that the jobs really had, if it tells that of all.
    pub fn mean_wait(&self) -> Option<Duration> {
        self.mean_wait.map(Duration::from)
    }

    /// The work of the jobs that a time limit, preemption, a requeue or a failed node ended.
    pub fn interrupted_core_hours(&self) -> f64 {
        self.interrupted_core_hours
    }

    /// Whether any job states its memory.
    pub fn has_memory(&self) -> bool {
        self.jobs.iter().any(|job| job.demand.memory > 0)
    }

    /// Whether any job names a disk image.
    pub fn has_images(&self) -> bool {
        !self.images.is_empty()
    }

    pub(crate) fn has_prices(&self) -> bool {
        self.jobs.iter().any(|job| job.terms().price > 0.0)
    }

    /// The rows and the columns that were left out, and the times that may be off, in sentences.
    pub(crate) fn omissions(&self) -> Vec<String> {
        let skipped =
            self.skipped.iter().map(|Skipped { reason, rows, first_line }| match first_line {
                Some(line) => {
                    format!("Skipped {}, from line {line}: {reason}.", counted(*rows, "row"))
                }
                None => format!("Skipped {}: {reason}.", counted(*rows, "run")),
            });
        let names = Vec::from_iter(self.ignored.iter().map(|name| quoted(name))).join(", ");
        skipped
            .chain((!names.is_empty()).then(|| format!("Columns that are not used: {names}.")))
            .chain(self.time_notes.iter().cloned())
            .collect()
    }

    /// What a reader of a replay should know about the log, in sentences.
    pub fn notes(&self) -> Vec<String> {
        let exact = (self.without_estimate > 0).then(|| {
            let jobs = counted(self.without_estimate, "job");
            format!("The run time stands for the missing time limit of {jobs}, which flatters backfilling.")
        });
        let interrupted = (self.interrupted > 0).then(|| {
            let (jobs, hours) = (counted(self.interrupted, "job"), self.interrupted_core_hours);
            format!(
                "A time limit, a requeue or a failed node ended {jobs} after {hours:.1} core-hours, \
                 which checkpoints can keep."
            )
        });
        self.omissions().into_iter().chain(exact).chain(interrupted).collect()
    }
}

/// Reads the log at `path`, which may be compressed, and tells its format from its first lines.
///
/// It may be in the Standard Workload Format, the output of `sacct`, Slurm's job completion file or
/// CSV, or a folder with qoe's run folders in it. Local times are in the zone of `TZ`, or of this machine.
///
/// # Errors
/// At the first bad row, and if no row is a job.
pub fn read(path: &Path) -> Result<Log, Error> {
    read_into(path, dates::local_zone, Tally::new(false))
}

/// As [`read`], but a bad row is counted among the skipped ones.
///
/// # Errors
/// If the file cannot be read, or no row is a job.
pub fn read_skipping_bad_rows(path: &Path) -> Result<Log, Error> {
    read_into(path, dates::local_zone, Tally::new(true))
}

fn read_into(path: &Path, zone: FindZone, mut tally: Tally) -> Result<Log, Error> {
    let read = if path.is_dir() {
        folders::read(path, &mut tally)
    } else {
        file::read(path, zone, &mut tally)
    };
    read.and_then(|()| tally.finish()).map_err(|it| it.in_file(path.display()))
}
