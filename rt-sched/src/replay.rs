//! A log on a cluster of equal hosts: [`Setup::run`] for one size, [`Setup::smallest`] for the least
//! that meets a target.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use rt_core::Bytes;

use crate::Scheduler;
use crate::engine::{Fault, Status, Summary, simulate};
use crate::lease::Settings;
use crate::model::{Host, Job, Resources, Span, Start, Time};

const MOST_HOSTS: u64 = 1_000_000;
const MOST_CORES: u64 = 1_000_000_000;
const MOST_RESERVATIONS: u64 = 100_000;
/// A larger cluster can give a longer wait, so a search ends only when so many sizes in a row fail.
const FAILURES_IN_A_ROW: u64 = 5;

/// A cluster but for its size, and what it charges.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Setup {
    /// The cores of one host, or `None` for one pool of all cores.
    pub cores_per_host: Option<u64>,
    /// The memory for each core, or `None` if memory is not counted.
    pub memory_per_core: Option<Bytes>,
    /// The disk of one host, which holds its images, or `None` for no limit.
    pub disk_per_host: Option<Bytes>,
    /// What a finished job pays for a core-hour, if it is in time and has no price of its own.
    pub price: f64,
    /// Reservations that are made beside the log's jobs.
    pub routine: Option<Routine>,
    /// The costs of leases.
    pub settings: Settings,
}

/// A reservation that recurs, such as for a course, urgent work or maintenance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Routine {
    /// How many cores it takes, or `None` for all.
    pub cores: Option<u64>,
    /// For how long.
    pub length: Span,
    /// The time from one start to the next, and from the first job to the first.
    pub every: Span,
    /// How long before its start it is asked for.
    pub notice: Span,
}

/// The longest wait that is acceptable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The wait.
    pub wait: Span,
    /// The percentile, up to 100, that must not exceed it, or `None` for the mean.
    pub percentile: Option<u8>,
}

impl Target {
    /// The seconds of wait in `summary` that are held against this target.
    pub fn measure(self, summary: &Summary) -> f64 {
        let at = |percent: u8| summary.wait_percentiles.get(usize::from(percent.min(100)));
        self.percentile.map_or(summary.mean_wait_s, |it| at(it).map_or(0.0, |wait| wait.as_secs()))
    }

    fn is_met(self, summary: &Summary) -> bool {
        summary.refused == 0 && self.measure(summary) <= self.wait.as_secs()
    }
}

/// The answer of [`Setup::smallest`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sizing {
    /// The least cores that were found to meet the target.
    pub cores: u64,
    /// The results at every number of cores that was tried.
    pub tried: BTreeMap<u64, Summary>,
}

impl Setup {
    fn hosts(&self, cores: u64) -> Result<Vec<Host>, Fault> {
        let each = self.cores_per_host.unwrap_or(cores).max(1);
        if cores > MOST_CORES || cores / each > MOST_HOSTS {
            let most = format!("{MOST_HOSTS} hosts and {MOST_CORES} cores");
            return Err(Fault::Limit(format!("a cluster has at most {most}; give a smaller one")));
        }
        if !cores.is_multiple_of(each) {
            let (down, up) = (cores / each * each, cores.next_multiple_of(each));
            let choice = if down == 0 { up.to_string() } else { format!("{down} or {up}") };
            return Err(Fault::Limit(format!(
                "{cores} cores do not fill hosts of {each}; give {choice}"
            )));
        }
        let memory = self.memory_per_core.map_or(0, |it| it.get().saturating_mul(each));
        let disk = self.disk_per_host.map_or(0, Bytes::get);
        Ok(vec![
            Host::new(Resources { memory, disk, ..Resources::cores(each) });
            (cores / each) as usize
        ])
    }

    fn reservations(&self, jobs: &[Job], cores: u64) -> Result<Vec<Job>, Fault> {
        let Some(routine) = self.routine else { return Ok(Vec::new()) };
        let submits = || jobs.iter().map(|job| job.submit);
        let (first, last) =
            (submits().min().unwrap_or(Time::ZERO), submits().max().unwrap_or(Time::ZERO));
        let count = (last - first).as_millis() / routine.every.as_millis().max(1);
        if count > MOST_RESERVATIONS {
            let limit =
                format!("that makes more than {MOST_RESERVATIONS} reservations; make them rarer");
            return Err(Fault::Limit(limit));
        }
        let tasks = routine.cores.unwrap_or(cores).min(u32::MAX.into()) as u32;
        let reservation = |number| {
            let at = first + routine.every * number;
            let job =
                Job::new((at - routine.notice).max(first), routine.length, Resources::cores(1));
            job.with_tasks(tasks)
                .with_terms(|it| it.start = Start::Reserved { earliest: at, latest: at })
        };
        Ok((1..=count).map(reservation).collect())
    }

    /// The results of `jobs` on `cores` cores. The routine's reservations are not counted as jobs.
    ///
    /// `jobs` is as it was afterwards; the reservations are added to it to spare a copy.
    ///
    /// # Errors
    /// [`Fault::Limit`] if the cores do not fill whole hosts, or the cluster or the routine is too large.
    pub fn run(
        &self,
        scheduler: Scheduler,
        jobs: &mut Vec<Job>,
        cores: u64,
    ) -> Result<Summary, Fault> {
        let (hosts, logged) = (self.hosts(cores)?, jobs.len());
        jobs.extend(self.reservations(jobs, cores)?);
        let outcome =
            simulate(&hosts, jobs, &mut *scheduler.strategy(&hosts, jobs, &self.settings));
        jobs.truncate(logged);
        let outcome = outcome?;
        let mut summary = outcome.summary(scheduler.name(), jobs);
        for (job, record) in jobs.iter().zip(&outcome.records) {
            let is_in_time = job.terms().deadline.is_none_or(|deadline| record.end <= deadline);
            if record.status == Status::Finished && is_in_time && job.terms().price == 0.0 {
                summary.revenue += self.price * cores_of(job) * job.work.as_hours();
            }
        }
        Ok(summary)
    }

    /// The fewest cores, in whole hosts, on which no job is refused and `target` is met.
    ///
    /// It doubles, bisects, and then goes down until five sizes in a row fail.
    ///
    /// # Errors
    /// [`Fault::Limit`] if no size is enough.
    pub fn smallest(
        &self,
        scheduler: Scheduler,
        jobs: &mut Vec<Job>,
        target: Target,
    ) -> Result<Sizing, Fault> {
        let step = self.cores_per_host.unwrap_or(1).max(1);
        let in_steps = |cores: f64| (cores.ceil() as u64).div_ceil(step).max(1);
        let widest = in_steps(jobs.iter().map(cores_of).fold(0.0, f64::max));
        let end = jobs.iter().map(|job| job.submit + job.work).max().unwrap_or(Time::ZERO);
        let work: f64 = jobs.iter().map(|job| cores_of(job) * job.work.as_secs()).sum();
        let ample = self.ample(jobs, step).max(widest);

        let mut tried = BTreeMap::new();
        let mut meets = |steps: u64| {
            let summary = &*match tried.entry(steps * step) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.run(scheduler, jobs, steps * step)?),
            };
            match target.is_met(summary) {
                false if steps >= ample => Err(hopeless(summary, steps * step, target)),
                is_met => Ok(is_met),
            }
        };
        // Starting at the mean load spares the slow runs with the longest queues.
        let (mut fails, mut enough) =
            (widest - 1, widest.max(in_steps(work / end.as_secs().max(1.0))).min(ample));
        while !meets(enough)? {
            (fails, enough) = (enough, (2 * enough).min(ample));
        }
        while enough - fails > 1 {
            let middle = fails.midpoint(enough);
            *(if meets(middle)? { &mut enough } else { &mut fails }) = middle;
        }
        for steps in (widest..enough).rev() {
            if enough - steps > FAILURES_IN_A_ROW {
                break;
            } else if meets(steps)? {
                enough = steps;
            }
        }
        Ok(Sizing { cores: enough * step, tried })
    }

    /// So many hosts, or cores of a pool, that more cannot help: every task has its own.
    fn ample(&self, jobs: &[Job], step: u64) -> u64 {
        let alone = |job: &Job| {
            let for_memory =
                self.memory_per_core.map_or(0, |it| job.demand.memory.div_ceil(it.get().max(1)));
            let cores = job.demand.cpu.div_ceil(Resources::CORE).max(for_memory);
            cores.div_ceil(step).saturating_mul(job.tasks.into())
        };
        let reserved = self.routine.and_then(|routine| routine.cores).unwrap_or(0);
        let most = if self.cores_per_host.is_some() { MOST_HOSTS } else { MOST_CORES };
        jobs.iter().map(alone).fold(reserved, u64::saturating_add).min(most).min(MOST_CORES / step)
    }

    /// How many of `jobs` are too large for `cores` cores, or with `None` for any number.
    pub fn too_large(&self, jobs: &[Job], cores: Option<u64>) -> usize {
        let hosts = match (cores, self.cores_per_host) {
            (Some(cores), _) => self.hosts(cores),
            (None, each) => self.hosts(each.unwrap_or(MOST_CORES)),
        };
        let cluster = crate::queue::Cluster::new(&hosts.unwrap_or_default());
        let fits = |job: &&Job| {
            let mut size = cluster.size(job);
            size.tasks = if cores.is_some() { size.tasks } else { 1 };
            cluster.holds(size, Resources::ZERO)
        };
        jobs.len() - jobs.iter().filter(fits).count()
    }
}

fn cores_of(job: &Job) -> f64 {
    job.total().cpu as f64 / Resources::CORE as f64
}

fn hopeless(summary: &Summary, cores: u64, target: Target) -> Fault {
    let why = match summary.refused {
        0 => format!("the wait is still {:.0} s; allow more", target.measure(summary).ceil()),
        refused => format!(
            "it still refuses {refused} of the jobs; give larger hosts, or a faster network"
        ),
    };
    Fault::Limit(format!("no size is enough for {}: on {cores} cores {why}", summary.scheduler))
}
