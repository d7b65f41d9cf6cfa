//! How much of a cluster to keep for long or urgent jobs (after Zhang, 2015, chapters 4 and 5).
//!
//! A [`Workload`] is played under a [`Method`], and earns the prices of the jobs that end in time.
//!
//! ```
//! use rt_sched::pack::Rule;
//! use rt_sched::reserve::{Method, Setup};
//!
//! let file = tempfile::NamedTempFile::new()?;
//! std::fs::write(&file, "submit,runtime,cores\n0s,2h,4\n1s,2h,4\n2s,10h,4\n")?;
//! let setup = Setup::new(2, rt_core::Cores::new(4.0).unwrap(), None);
//! let workload = setup.workload(&rt_sched::log::read(file.path())?)?;
//! let plain = workload.play(Method::Plain(Rule::BestFit))?;
//! let sweep = workload.sweep(Rule::BestFit)?;
//! assert_eq!(sweep.best().reserved, 1);
//! assert!(sweep.best().revenue > 2.9 * plain.revenue);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod book;
mod combined;
mod drift;
mod queue;
mod request;
mod search;
mod setup;
mod shape;
mod spread;
#[cfg(test)]
mod tests;
mod vms;

use std::ops::Range;

use rt_core::Fraction;
use serde::Serialize;

use self::combined::Combined;
use self::request::Request;
pub use self::request::{Favour, Lateness, Profile};
pub use self::setup::Setup;
use self::shape::Shape;
use crate::engine::{Outcome, Status, simulate};
use crate::input::Error;
use crate::model::{Host, Job, JobId, Resources};
use crate::pack::Rule;
use crate::rent::Catalogue;

/// The nodes that one constraint step may take, unless its [`Setup`] says otherwise.
pub const DEFAULT_EFFORT: u64 = 10_000;
/// The most pieces that all jobs may have together.
const MOST_PIECES: usize = 2_000_000;

/// Adds `more` to a `count` of pieces, unless that is too many.
fn count_pieces(count: &mut usize, more: usize) -> Result<(), Error> {
    *count += more;
    if *count > MOST_PIECES {
        let cause = format!("the jobs have over {MOST_PIECES} pieces");
        return Err(Error::new(cause, "give a part of them, or larger machines"));
    }
    Ok(())
}

/// A way to schedule a [`Workload`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Every job is placed by the rule, on any machine.
    Plain(Rule),
    /// First fit, with each job rounded up to the cheapest type of virtual machine that covers it.
    FixedVms,
    /// Every job is planned by the constraint step, on any machine.
    Search,
    /// So many machines are kept for the favoured jobs, which the constraint step plans there.
    Combined(Rule, usize),
    /// DynReserve: as `Combined`, from this share, which then follows the mix of the work.
    Dynamic(Rule, Fraction),
}

/// What a method made of a workload.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// The machines that were kept for favoured jobs, at the end.
    pub reserved: usize,
    /// What the jobs paid.
    pub revenue: f64,
    /// The favoured jobs that ended by their deadline.
    pub favoured_in_time: usize,
    /// The other jobs that did.
    pub others_in_time: usize,
    /// The share of the CPU that jobs held, from the first submission to the last end.
    pub utilisation: f64,
    /// The same for memory.
    pub memory_utilisation: f64,
    /// The constraint steps whose answer is not proved the best.
    pub unproved_steps: u64,
}

/// Combined with one number of reserved machines after another.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep(Vec<Report>);

impl Sweep {
    /// The reports, from no reserved machine to all.
    pub fn reports(&self) -> &[Report] {
        &self.0
    }

    /// The report with the most revenue, and of those the one that reserves least.
    pub fn best(&self) -> &Report {
        let better = |best: &Report, it: &Report| it.revenue > best.revenue * (1.0 + 1e-9);
        self.0.iter().fold(&self.0[0], |best, it| if better(best, it) { it } else { best })
    }
}

/// Machines, and the jobs that ask for them.
#[derive(Clone, Debug)]
pub struct Workload {
    hosts: Vec<Host>,
    requests: Vec<Request>,
    favour: Favour,
    nodes: u64,
    catalogue: Option<Catalogue>,
    notes: Vec<String>,
    /// The engine's jobs: one for each piece of each request.
    jobs: Vec<Job>,
    shapes: Vec<Shape>,
    owners: Vec<usize>,
    pieces: Vec<Range<JobId>>,
}

impl Workload {
    /// Fails if there are no jobs, or if a piece of one fits no machine.
    fn new(hosts: Vec<Host>, mut requests: Vec<Request>, favour: Favour) -> Result<Self, Error> {
        if requests.is_empty() || hosts.is_empty() {
            return Err(Error::new("there are no jobs or no machines", "give some of each"));
        }
        count_pieces(&mut 0, requests.iter().map(|it| it.pieces.len()).sum())?;
        let mut sizes: Vec<Resources> = hosts.iter().map(|host| host.capacity).collect();
        sizes.dedup();
        let (mut jobs, mut shapes, mut owners, mut pieces) = (vec![], vec![], vec![], vec![]);
        for (index, request) in requests.iter_mut().enumerate() {
            let fits = |piece: &Resources| sizes.iter().any(|size| piece.fits(*size));
            if request.pieces.is_empty() || !request.pieces.iter().all(fits) {
                let cause = format!("job {} fits no machine", index + 1);
                return Err(Error::new(cause, "give larger machines, or leave the job out"));
            }
            request.pieces.sort_by_key(|piece| {
                (piece.times_in(sizes[0]), std::cmp::Reverse(piece.to_array()))
            });
            pieces.push(jobs.len()..jobs.len() + request.pieces.len());
            for piece in &request.pieces {
                jobs.push(Job::new(request.submit, request.length, *piece));
                shapes.push(Shape::new(*piece, request.length, request.profile));
                owners.push(index);
            }
        }
        let (nodes, catalogue, notes) = (DEFAULT_EFFORT, None, Vec::new());
        Ok(Self { hosts, requests, favour, nodes, catalogue, notes, jobs, shapes, owners, pieces })
    }

    /// Lets each constraint step take this many `nodes`, and a hundredth of that on average.
    fn with_budget(self, nodes: u64) -> Self {
        Self { nodes, ..self }
    }

    /// The number of its jobs.
    pub fn jobs(&self) -> usize {
        self.requests.len()
    }

    /// The number of those that machines are kept for.
    pub fn favoured(&self) -> usize {
        self.requests.iter().filter(|request| self.favour.includes(request)).count()
    }

    /// What was left out of its log, or changed, in sentences.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The same machines and terms, with other jobs.
    fn with_requests(&self, requests: Vec<Request>) -> Result<Self, Error> {
        Ok(Self::new(self.hosts.clone(), requests, self.favour)?.with_budget(self.nodes))
    }

    /// The number of machines that `share` of them is.
    pub fn machines_in(&self, share: Fraction) -> usize {
        (share.get() * self.hosts.len() as f64).round() as usize
    }

    /// Plays the jobs under `method`.
    pub fn play(&self, method: Method) -> Result<Report, Error> {
        let rounded = (method == Method::FixedVms).then(|| self.in_fixed_vms()).transpose()?;
        let workload = rounded.as_ref().unwrap_or(self);
        let mut strategy = Combined::new(workload, method);
        let outcome = simulate(&workload.hosts, &workload.jobs, &mut strategy)?;
        Ok(workload.report(&outcome, &strategy))
    }

    fn report(&self, outcome: &Outcome, strategy: &Combined) -> Report {
        let mut in_time = [0; 2];
        for (request, pieces) in self.requests.iter().zip(&self.pieces) {
            let record = &outcome.records[pieces.start];
            let is_in_time = record.status == Status::Finished && record.end <= request.deadline;
            in_time[usize::from(self.favour.includes(request))] += usize::from(is_in_time);
        }
        let summary = outcome.summary("", &self.jobs);
        Report {
            reserved: strategy.reserved,
            revenue: summary.revenue,
            favoured_in_time: in_time[1],
            others_in_time: in_time[0],
            utilisation: summary.utilisation,
            memory_utilisation: summary.memory_utilisation,
            unproved_steps: strategy.book.unproved,
        }
    }

    /// Plays Combined with every tenth of the machines reserved, and then in steps of 2% and of 1%
    /// around the best.
    pub fn sweep(&self, rule: Rule) -> Result<Sweep, Error> {
        let mut sweep = Sweep(Vec::new());
        for (reach, step) in [(100, 10), (8, 2), (1, 1)] {
            let best = if sweep.0.is_empty() { 0 } else { sweep.best().reserved };
            let middle = (100.0 * best as f64 / self.hosts.len() as f64).round() as usize;
            for percent in (middle.saturating_sub(reach)..=(middle + reach).min(100)).step_by(step)
            {
                let reserved = self.machines_in(Fraction::clamped(percent as f64 / 100.0));
                if let Err(at) = sweep.0.binary_search_by_key(&reserved, |it| it.reserved) {
                    sweep.0.insert(at, self.play(Method::Combined(rule, reserved))?);
                }
            }
        }
        Ok(sweep)
    }

    /// DynReserve's first share: the best for the fifth of the jobs that come first.
    pub fn first_share(&self, rule: Rule) -> Result<Fraction, Error> {
        let mut first: Vec<&Request> = self.requests.iter().collect();
        first.sort_by_key(|request| request.submit);
        let first = first[..self.requests.len().div_ceil(5)].iter().copied().cloned().collect();
        let reserved = self.with_requests(first)?.sweep(rule)?.best().reserved;
        Ok(Fraction::clamped(reserved as f64 / self.hosts.len() as f64))
    }
}
