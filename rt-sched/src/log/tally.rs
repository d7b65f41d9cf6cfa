//! Gathers the rows of any format into a [`Log`], within the limits.

use rt_core::Bytes;

use super::{Log, Skipped};
use crate::input::{Error, check_memory, out_of_memory};
use crate::model::{Job, Resources, Span, Start, Time};

pub(super) const MOST_JOBS: usize = 50_000_000;
/// The most rows that may follow each other without a job among them.
const MOST_SKIPPED: usize = 5_000_000;
/// About what a replay needs for a job, beside the job itself.
const REPLAY_BYTES: usize = 100;
const MOST_CORES: f64 = 100e6;
/// The year 5000 or so.
const LATEST: Time = Time::secs(100_000_000_000);

/// What a row is.
pub(super) enum Row {
    Job(Entry),
    Skip(&'static str),
}

/// A job as a log has it.
#[derive(Default)]
pub(super) struct Entry {
    pub(super) submit: Time,
    pub(super) work: Span,
    pub(super) estimate: Option<Span>,
    /// Over all of its nodes, as is `memory`.
    pub(super) cores: f64,
    pub(super) memory: u64,
    pub(super) nodes: Option<u64>,
    pub(super) wait: Option<Span>,
    pub(super) is_interrupted: bool,
    pub(super) terms: Option<Box<crate::model::Terms>>,
}

impl Entry {
    /// One task to a node if the cores divide evenly among them, and else one to a core.
    fn job(self) -> Job {
        let whole = (self.cores.fract() == 0.0).then_some(self.cores as u64);
        let tasks = match (whole, self.nodes.filter(|&nodes| nodes > 0)) {
            (Some(cores), Some(nodes)) if cores.is_multiple_of(nodes) => nodes,
            (Some(cores), _) => cores,
            (None, nodes) => nodes.unwrap_or(1).min(self.cores.ceil() as u64),
        };
        let cpu = (self.cores * Resources::CORE as f64 / tasks as f64).round().max(1.0) as u64;
        let demand = Resources { cpu, memory: self.memory / tasks, ..Resources::ZERO };
        let job = Job::new(self.submit, self.work, demand).with_tasks(tasks as u32);
        let job = job.with_estimate(self.estimate.unwrap_or_default().min(Span::CENTURY));
        match self.terms {
            Some(terms) => job.with_terms(|plain| *plain = *terms),
            None => job,
        }
    }

    fn check(&self) -> Result<(), Error> {
        let cause = match self {
            _ if self.work > Span::CENTURY => "this job ran for more than 100 years",
            _ if self.submit > LATEST => "this job was submitted more than 3,000 years from now",
            _ if self.cores > MOST_CORES => "this job has more than 100 million cores",
            _ => return Ok(()),
        };
        Err(Error::new(cause, "check the order of the fields, and their units"))
    }
}

#[derive(Default)]
pub(super) struct Tally {
    log: Log,
    forgives: bool,
    pub(super) cores: Option<u64>,
    pub(super) images: Vec<Bytes>,
    pub(super) ignored: Vec<String>,
    pub(super) time_notes: Vec<String>,
    /// The jobs that there were when a row was last skipped, and the rows since the last of them.
    barren: (usize, usize),
    /// Seconds, and of how many jobs.
    waited: (f64, usize),
}

impl Tally {
    pub(super) fn new(forgives: bool) -> Self {
        Self { forgives, ..Self::default() }
    }

    pub(super) fn jobs(&self) -> usize {
        self.log.jobs.len()
    }

    /// The jobs, and the rows that were skipped.
    pub(super) fn rows(&self) -> usize {
        self.jobs() + self.log.skipped.iter().map(|it| it.rows).sum::<usize>()
    }

    pub(super) fn add(
        &mut self,
        line: Option<usize>,
        row: Result<Row, Error>,
    ) -> Result<(), Error> {
        let row = row.and_then(|row| match &row {
            Row::Job(entry) => entry.check().map(|()| row),
            Row::Skip(_) => Ok(row),
        });
        match row {
            Ok(Row::Job(entry)) if entry.work == Span::ZERO => self.skip(line, "no run time"),
            Ok(Row::Job(entry)) if entry.cores <= 0.0 => self.skip(line, "no processors"),
            Ok(Row::Job(entry)) => self.keep(entry),
            Ok(Row::Skip(reason)) => self.skip(line, reason),
            Err(_) if self.forgives => self.skip(line, "cannot be read"),
            Err(error) => Err(line.into_iter().fold(error, Error::at_line)),
        }
    }

    fn skip(&mut self, line: Option<usize>, reason: &'static str) -> Result<(), Error> {
        match self.log.skipped.iter_mut().find(|skipped| skipped.reason == reason) {
            Some(skipped) => skipped.rows += 1,
            None => self.log.skipped.push(Skipped { reason, rows: 1, first_line: line }),
        }
        let (jobs, rows) = self.barren;
        self.barren = (self.jobs(), if jobs == self.jobs() { rows + 1 } else { 1 });
        if self.barren.1 > MOST_SKIPPED {
            let cause =
                format!("there is no job in the {MOST_SKIPPED} rows up to this one ({reason})");
            let error = Error::new(cause, "check the order of the fields, or remove those rows");
            return Err(line.into_iter().fold(error, Error::at_line));
        }
        Ok(())
    }

    /// Makes room for more jobs, if there is memory to replay them too.
    #[cold]
    fn grow(&mut self) -> Result<(), Error> {
        let jobs = &mut self.log.jobs;
        if jobs.len() >= MOST_JOBS {
            let cause = format!("it holds more than {MOST_JOBS} jobs");
            return Err(Error::new(cause, "give a part of it"));
        }
        let more = if jobs.len() < 1 << 20 { jobs.len().max(64) } else { jobs.len() / 4 };
        jobs.try_reserve_exact(more.min(MOST_JOBS - jobs.len())).map_err(out_of_memory)?;
        if jobs.len() >= 1 << 18 { check_memory(jobs.capacity() * REPLAY_BYTES) } else { Ok(()) }
    }

    fn keep(&mut self, entry: Entry) -> Result<(), Error> {
        if self.log.jobs.len() == self.log.jobs.capacity() {
            self.grow()?;
        }
        if let Some(wait) = entry.wait {
            self.waited = (self.waited.0 + wait.as_secs(), self.waited.1 + 1);
        }
        if entry.is_interrupted {
            self.log.interrupted += 1;
            self.log.interrupted_core_hours += entry.cores * entry.work.as_hours();
        }
        self.log.without_estimate += usize::from(entry.estimate.is_none());
        self.log.jobs.push(entry.job());
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Log, Error> {
        let Self { mut log, cores, images, ignored, time_notes, waited: (waited, count), .. } =
            self;
        let Some(first) = log.jobs.iter().map(|job| job.submit).min() else {
            let reasons = log.skipped.iter().map(|it| format!("; {}: {}", it.reason, it.rows));
            let cause = format!("it holds no job that ran{}", String::from_iter(reasons));
            return Err(Error::new(cause, "give a log of a time in which jobs have ended"));
        };
        let early = first - Time::ZERO;
        for job in &mut log.jobs {
            job.submit = job.submit - early;
            if job.terms().deadline.is_some() || job.terms().start != Start::BestEffort {
                let terms = job.terms_mut();
                terms.deadline = terms.deadline.map(|deadline| deadline - early);
                if let Start::Reserved { earliest, latest } = &mut terms.start {
                    (*earliest, *latest) = (*earliest - early, *latest - early);
                }
            }
        }
        let mean_wait =
            (count == log.jobs.len()).then(|| Span::from_secs_f64(waited / count as f64));
        Ok(Log { cores, images, ignored, time_notes, mean_wait, ..log })
    }
}
