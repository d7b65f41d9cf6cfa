//! A log on a cluster of equal machines: [`Setup::run`] for one size, [`Setup::smallest`] for the least
//! that meets a target.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use rt_core::Bytes;

use crate::engine::{Status, Summary, simulate};
use crate::input::Error;
pub use crate::lease::{Backfill, FileSystem, Settings};
use crate::log::Log;
use crate::model::{Host, Job, Resources, Span, Start, Time};
pub use crate::scheduler::Scheduler;

const MOST_HOSTS: u64 = 1_000_000;
const MOST_CORES: u64 = 1_000_000_000;
const MOST_RESERVATIONS: u64 = 100_000;
/// A larger cluster can give a longer wait, so a search ends only when so many sizes in a row fail.
const FAILURES_IN_A_ROW: u64 = 5;

/// A cluster but for its size, and what it charges.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    /// The cores of one machine, or `None` for one pool of all cores.
    pub machine_cores: Option<u64>,
    /// The memory for each core, or `None` if memory is not counted.
    pub memory_per_core: Option<Bytes>,
    /// The disk of one machine, which holds its images, or `None` for no limit.
    pub machine_disk: Option<Bytes>,
    /// What a finished job pays for a core-hour, if it is in time and has no price of its own. With
    /// `None` that is 1, or nothing if some job has a price.
    pub price: Option<f64>,
    /// Reservations that are made beside the log's jobs.
    pub routine: Option<Routine>,
    /// The costs of leases.
    pub leases: Settings,
}

/// A reservation that recurs, such as for a course, urgent work or maintenance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Routine {
    /// The time from one start to the next, and from the first job to the first.
    pub every: Duration,
    /// How long each lasts.
    pub length: Duration,
    /// How many cores it takes, or `None` for all.
    pub cores: Option<u64>,
    /// How long before its start it is asked for.
    pub notice: Duration,
}

/// The longest wait that is acceptable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    wait: Span,
    percentile: Option<u8>,
}

impl Target {
    /// A bound on this `percentile` of the waits, up to 100, or with `None` on their mean.
    pub fn new(wait: Duration, percentile: Option<u8>) -> Self {
        Self { wait: wait.into(), percentile }
    }

    /// The seconds of wait in `summary` that are held against this target.
    fn measure(self, summary: &Summary) -> f64 {
        let at = |percent: u8| summary.wait_percentiles.get(usize::from(percent.min(100)));
        let seconds = |wait: &Duration| Span::from(*wait).as_secs();
        self.percentile.map_or(summary.mean_wait_s, |it| at(it).map_or(0.0, seconds))
    }

    fn is_met(self, summary: &Summary) -> bool {
        summary.refused == 0 && self.measure(summary) <= self.wait.as_secs()
    }
}

/// The answer of [`Setup::smallest`].
#[derive(Clone, Debug, PartialEq)]
pub struct Sizing {
    /// The least cores that were found to meet the target.
    pub cores: u64,
    /// The results on those.
    pub summary: Summary,
    /// Each number of cores that was tried, from the least, with the wait that the target bounds.
    pub tried: Vec<(u64, Duration)>,
}

impl Setup {
    fn hosts(&self, cores: u64) -> Result<Vec<Host>, Error> {
        let each = self.machine_cores.unwrap_or(cores).max(1);
        if cores > MOST_CORES || cores / each > MOST_HOSTS {
            let most = format!("{MOST_HOSTS} machines and {MOST_CORES} cores");
            return Err(Error::new(format!("a cluster has at most {most}"), "give a smaller one"));
        }
        if !cores.is_multiple_of(each) {
            let (down, up) = (cores / each * each, cores.next_multiple_of(each));
            let choice = if down == 0 { up.to_string() } else { format!("{down} or {up}") };
            let cause = format!("{cores} cores do not fill machines of {each}");
            return Err(Error::new(cause, format!("give {choice}")));
        }
        let memory = self.memory_per_core.map_or(0, |it| it.get().saturating_mul(each));
        let disk = self.machine_disk.map_or(0, Bytes::get);
        Ok(vec![
            Host::new(Resources { memory, disk, ..Resources::cores(each) });
            (cores / each) as usize
        ])
    }

    fn reservations(&self, log: &Log, cores: u64) -> Result<Vec<Job>, Error> {
        let Some(routine) = self.routine else { return Ok(Vec::new()) };
        let [every, length, notice] =
            [routine.every, routine.length, routine.notice].map(Span::from);
        let count = Span::from(log.span()).as_millis() / every.as_millis().max(1);
        if count > MOST_RESERVATIONS {
            let cause = format!("that makes more than {MOST_RESERVATIONS} reservations");
            return Err(Error::new(cause, "make them rarer"));
        }
        let tasks = routine.cores.unwrap_or(cores).min(u32::MAX.into()) as u32;
        let reservation = |number| {
            let at = Time::at(every * number);
            let job = Job::new(at - notice, length, Resources::cores(1));
            job.with_tasks(tasks)
                .with_terms(|it| it.start = Start::Reserved { earliest: at, latest: at })
        };
        Ok((1..=count).map(reservation).collect())
    }

    /// The results of `log` on `cores` cores. The routine's reservations are not counted as jobs.
    ///
    /// # Errors
    /// If the cores do not fill whole machines, or the cluster or the routine is too large.
    pub fn run(&self, scheduler: Scheduler, log: &Log, cores: u64) -> Result<Summary, Error> {
        let (hosts, jobs) = (self.hosts(cores)?, &log.jobs[..]);
        let all = match &self.reservations(log, cores)?[..] {
            [] => Cow::Borrowed(jobs),
            reservations => Cow::Owned([jobs, reservations].concat()),
        };
        let leases = Settings { images: log.images.clone(), ..self.leases.clone() };
        let outcome = simulate(&hosts, &all, &mut *scheduler.strategy(&hosts, &all, &leases))?;
        let price = self.price.unwrap_or_else(|| if log.has_prices() { 0.0 } else { 1.0 });
        let mut summary = outcome.summary(scheduler.name(), jobs);
        for (job, record) in jobs.iter().zip(&outcome.records) {
            let is_in_time = job.terms().deadline.is_none_or(|deadline| record.end <= deadline);
            if record.status == Status::Finished && is_in_time && job.terms().price == 0.0 {
                summary.revenue += price * cores_of(job) * job.work.as_hours();
            }
        }
        Ok(summary)
    }

    /// The fewest cores, in whole machines, on which no job is refused and `target` is met.
    ///
    /// It doubles, bisects, and then goes down until five sizes in a row fail.
    ///
    /// # Errors
    /// If no size is enough.
    pub fn smallest(
        &self,
        scheduler: Scheduler,
        log: &Log,
        target: Target,
    ) -> Result<Sizing, Error> {
        let jobs = &log.jobs[..];
        if let too_large @ 1.. = self.misfits(jobs, None) {
            let cause = format!("no machine is large enough for {too_large} of the jobs");
            return Err(Error::new(
                cause,
                "give each machine more cores, or each core more memory",
            ));
        }
        let step = self.machine_cores.unwrap_or(1).max(1);
        let in_steps = |cores: f64| (cores.ceil() as u64).div_ceil(step).max(1);
        let widest = in_steps(jobs.iter().map(cores_of).fold(0.0, f64::max));
        let end = jobs.iter().map(|job| job.submit + job.work).max().unwrap_or(Time::ZERO);
        let work: f64 = jobs.iter().map(|job| cores_of(job) * job.work.as_secs()).sum();
        let ample = self.ample(jobs, step).max(widest);

        let mut tried = BTreeMap::new();
        let mut meets = |steps: u64| {
            let summary = &*match tried.entry(steps * step) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(self.run(scheduler, log, steps * step)?),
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
            if meets(middle)? {
                enough = middle;
            } else {
                fails = middle;
            }
        }
        for steps in (widest..enough).rev() {
            if enough - steps > FAILURES_IN_A_ROW {
                break;
            } else if meets(steps)? {
                enough = steps;
            }
        }
        let wait = |summary| Duration::from(Span::from_secs_f64(target.measure(summary)));
        Ok(Sizing {
            cores: enough * step,
            summary: tried[&(enough * step)].clone(),
            tried: tried.iter().map(|(&cores, summary)| (cores, wait(summary))).collect(),
        })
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
        let most = if self.machine_cores.is_some() { MOST_HOSTS } else { MOST_CORES };
        jobs.iter().map(alone).fold(reserved, u64::saturating_add).min(most).min(MOST_CORES / step)
    }

    /// How many jobs of `log` a cluster of `cores` cores can never hold.
    pub fn too_large(&self, log: &Log, cores: u64) -> usize {
        self.misfits(&log.jobs, Some(cores))
    }

    /// How many of `jobs` are too large for `cores` cores, or with `None` for any number.
    fn misfits(&self, jobs: &[Job], cores: Option<u64>) -> usize {
        let hosts = match (cores, self.machine_cores) {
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
    job.total().in_cores()
}

fn hopeless(summary: &Summary, cores: u64, target: Target) -> Error {
    let (why, remedy) = match summary.refused {
        0 => (format!("the wait is still {:.0} s", target.measure(summary).ceil()), "allow more"),
        refused => (
            format!("it still refuses {refused} of the jobs"),
            "give larger machines, or a faster network",
        ),
    };
    Error::new(
        format!("no size is enough for {}: on {cores} cores {why}", summary.scheduler),
        remedy,
    )
}
