//! Jobs from qoe's own run folders. A job is all the runs up to one that finished or failed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rt_control::{Event, Kind, State, Status, logs};

use super::tally::{Entry, Row, Tally};
use crate::input::{Error, find_runs};
use crate::model::{Span, Time};

pub(super) fn read(path: &Path, tally: &mut Tally) -> Result<(), Error> {
    let found = find_runs(path)?;
    if found.is_empty() {
        return Err(Error::new(
            "no run's folder is in it",
            "name a folder such as `.qoe`, or a file",
        ));
    }
    // When a supervisor first spoke of the job in a folder. Its own folder is read before those.
    let mut queued = HashMap::new();
    for dir in found {
        let rows = dir.and_then(|dir| match jobs(&dir, &mut queued) {
            Err(rt_control::Error::NoRun(_)) => Ok(vec![Row::Skip("never started")]),
            rows => rows.map_err(|error| Error::new(error, "move that run away")),
        });
        match rows {
            Ok(rows) => rows.into_iter().try_for_each(|row| tally.add(None, Ok(row)))?,
            Err(error) => tally.add(None, Err(error))?,
        }
    }
    Ok(())
}

/// One start of a program. Times are seconds since 1970.
#[derive(Default)]
struct Run {
    /// Before `start`, if a supervisor kept the job waiting.
    asked: f64,
    start: f64,
    end: f64,
    is_last: bool,
    cpu_s: f64,
    /// The time over which `cpu_s` was counted.
    sampled_s: f64,
    memory: u64,
}

fn jobs(dir: &Path, queued: &mut HashMap<PathBuf, f64>) -> Result<Vec<Row>, rt_control::Error> {
    let (mut runs, mut status, mut asked) =
        (Vec::<Run>::new(), Status::default(), queued.remove(dir));
    logs::events(dir, |entry| {
        status.absorb(&entry);
        let now = entry.time.seconds();
        match (entry.event, runs.last_mut()) {
            (Event::Started(_), _) => {
                runs.push(Run {
                    asked: asked.take().unwrap_or(now).min(now),
                    start: now,
                    end: now,
                    ..Run::default()
                });
            }
            (Event::Decision { job: Some(job), .. }, _) => {
                queued.entry(dir.join("jobs").join(job)).or_insert(now);
            }
            (Event::Decision { job: None, .. }, _) => {}
            (Event::Ended(_), Some(run)) => {
                (run.end, run.is_last) = (now, status.state != State::Stopped)
            }
            (_, Some(run)) if status.state == State::Running => run.end = now,
            _ => {}
        }
    })?;
    if status.kind == Kind::Supervisor {
        return Ok(Vec::new());
    }
    logs::samples(dir, u64::MAX, |sample| {
        let time = sample.time;
        let started = runs.partition_point(|run| run.start <= time.seconds());
        if let Some(run) = runs[..started].last_mut() {
            run.end = run.end.max(time.seconds());
            run.memory = run.memory.max(sample.resident_bytes.unwrap_or(0));
            (run.cpu_s, run.sampled_s) =
                sample.cpu_s.zip(sample.elapsed_s).unwrap_or((run.cpu_s, run.sampled_s));
        }
    })?;
    let rows = Vec::from_iter(runs.split_inclusive(|run| run.is_last).map(job));
    Ok(if rows.is_empty() { vec![Row::Skip("never started")] } else { rows })
}

fn job(runs: &[Run]) -> Row {
    let (Some(first), Some(Run { is_last: true, .. })) = (runs.first(), runs.last()) else {
        return Row::Skip("not finished");
    };
    let sum = |part: fn(&Run) -> f64| runs.iter().map(part).sum::<f64>();
    let used = sum(|run| run.cpu_s) / sum(|run| run.sampled_s).max(f64::MIN_POSITIVE);
    Row::Job(Entry {
        submit: Time::at(Span::from_secs_f64(first.asked)),
        work: Span::from_secs_f64(sum(|run| run.end - run.start)),
        // Just over a whole number of cores is noise, or qoe's own threads.
        cores: (used - 0.05).ceil().max(1.0),
        memory: runs.iter().map(|run| run.memory).max().unwrap_or(0),
        nodes: Some(1),
        ..Entry::default()
    })
}
