//! From a log to a workload, with what a log leaves unsaid filled in: [`Setup`].

use std::path::PathBuf;

use rt_core::{Bytes, Cores, Fraction};

use super::{DEFAULT_EFFORT, Favour, Profile, Request, Workload, count_pieces};
use crate::input::Error;
use crate::log::Log;
use crate::model::{Host, Job, Resources, Span, Start, Time, millionths};
use crate::rent::{self, Catalogue};

/// The profiles, by the `kind` that a log gives a job. Kind 0 has none of its own.
const PROFILES: [Profile; 3] = [Profile::Constant, Profile::Falling, Profile::Rising];

/// A cluster, and the terms on which it takes the jobs of a log.
#[derive(Clone, Debug)]
pub struct Setup {
    machines: u32,
    cores: Cores,
    /// A resource that it has none of does not count.
    machine: Resources,
    /// The jobs that machines are kept for.
    pub favour: Favour,
    /// The share of its length for which a job with no deadline may wait. It may be above 1.
    pub slack: f64,
    /// The profile of a job that has none.
    pub profile: Profile,
    /// A share of the jobs that is taken to be urgent, at random but the same each time. With
    /// none, those are that the log marks.
    pub urgent: Option<Fraction>,
    /// A table of the types of virtual machine, for `sets` and [`Method::FixedVms`](super::Method::FixedVms).
    pub catalogue: Option<PathBuf>,
    /// Runs each job as the set of virtual machines that this picks for its need. It then pays what
    /// the cheapest set costs.
    pub sets: Option<rent::Method>,
    /// The nodes that one constraint step may take. On average it has a hundredth of them.
    pub effort: u64,
}

impl Setup {
    /// So many `machines` that each have `cores`, and `memory` if that is to count.
    pub fn new(machines: u32, cores: Cores, memory: Option<Bytes>) -> Self {
        let cpu = (cores.get() * Resources::CORE as f64).round() as u64;
        Self {
            machines,
            cores,
            machine: Resources { cpu, memory: memory.map_or(0, Bytes::get), ..Resources::ZERO },
            favour: Favour::default(),
            slack: 0.1,
            profile: Profile::Constant,
            urgent: None,
            catalogue: None,
            sets: None,
            effort: DEFAULT_EFFORT,
        }
    }

    /// Those jobs of `log` that the machines can hold.
    ///
    /// # Errors
    /// If that is none, if they have over two million pieces, or if the catalogue cannot be used.
    pub fn workload(&self, log: &Log) -> Result<Workload, Error> {
        let read = |path: &PathBuf| Catalogue::of_vms(path, self.machine.memory > 0);
        let (catalogue, mut notes) =
            (self.catalogue.as_ref().map(read).transpose()?, log.omissions());
        notes.extend(catalogue.iter().flat_map(|it| it.notes.iter().cloned()));
        let mut requests = self.requests(&log.jobs, log.has_prices(), &mut notes)?;
        if let Some(method) = self.sets {
            let lacking = || Error::new("there are no types to make sets of", "give a catalogue");
            let types = catalogue.clone().ok_or_else(lacking)?;
            let size = [millionths(self.cores.get()), self.machine.memory];
            let size = &size[..types.machine.len()];
            if !Request::choose_vms(&mut requests, &types.on_machines(size)?, method)? {
                notes.push("Some sets of virtual machines are not proved the best.".to_owned());
            }
        }
        let hosts = vec![Host::new(self.machine); self.machines as usize];
        let workload = Workload::new(hosts, requests, self.favour)?.with_budget(self.effort);
        Ok(Workload { catalogue, notes, ..workload })
    }

    /// What a reader of the results should know is added to `notes`.
    pub(super) fn requests(
        &self,
        jobs: &[Job],
        has_prices: bool,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Request>, Error> {
        let (mut rng, mut requests, mut count) = (fastrand::Rng::with_seed(1), Vec::new(), 0);
        let (mut misfits, mut hopeless, mut divided) = (Vec::new(), Vec::new(), Vec::new());
        for (index, job) in jobs.iter().enumerate() {
            let (terms, luck) = (job.terms(), rng.f64());
            let Some(pieces) = self.pieces(job) else {
                misfits.push(index);
                continue;
            };
            count_pieces(&mut count, pieces.len())?;
            let mut request = Request::new(job.ready(), job.work, pieces.iter().copied().sum());
            let latest = match terms.start {
                Start::BestEffort if terms.deadline.is_some() => Time::NEVER,
                Start::BestEffort => {
                    job.submit + Span::from_secs_f64(self.slack * request.length.as_secs())
                }
                Start::Immediate => job.submit,
                Start::Reserved { latest, .. } => latest,
            };
            request.deadline = terms.deadline.unwrap_or(Time::NEVER).min(latest + request.length);
            request.price = if has_prices { terms.price } else { request.price };
            request.is_urgent = self.urgent.map_or(terms.is_urgent, |share| luck < share.get());
            let own = terms.kind.checked_sub(1).and_then(|kind| PROFILES.get(kind as usize));
            request.profile = *own.unwrap_or(&self.profile);
            if request.deadline < request.submit + request.length {
                hopeless.push(index);
            }
            if pieces.len() > 1 && self.sets.is_none() {
                divided.push(index);
            }
            requests.push(Request { pieces, ..request });
        }
        if requests.is_empty() {
            let remedy = "give more or larger machines, and check the units of the file";
            return Err(Error::new(
                "each job fits no machine, or needs more than all of them",
                remedy,
            ));
        }
        let findings = [
            (misfits, "Left out, as it fits no machine or needs more than all of them"),
            (hopeless, "Its deadline is impossible, even if it starts at once"),
            (divided, "Divided among several machines, as it is larger than one"),
        ];
        for (jobs, finding) in findings {
            notes.extend(match jobs[..] {
                [] => None,
                [job] => Some(format!("{finding}: job {}.", job + 1)),
                [job, ..] => {
                    Some(format!("{finding}: job {} and {} more.", job + 1, jobs.len() - 1))
                }
            });
        }
        Ok(requests)
    }

    /// The tasks of `job` in as few pieces as each fit a machine, if the machines can hold them.
    fn pieces(&self, job: &Job) -> Option<Vec<Resources>> {
        let task = job.demand.zip(self.machine, |need, has| if has > 0 { need } else { 0 });
        // A set of virtual machines divides even a task that is larger than a machine.
        if self.sets.is_some() {
            let total = task * job.tasks;
            return total.fits(self.machine * self.machines).then(|| vec![total]);
        }
        let each = u32::try_from(task.times_in(self.machine)).unwrap_or(u32::MAX);
        let (full, rest) = (job.tasks.checked_div(each)?, job.tasks % each);
        let counts = std::iter::repeat_n(each, full as usize).chain((rest > 0).then_some(rest));
        (job.tasks.div_ceil(each) <= self.machines)
            .then(|| counts.map(|tasks| task * tasks).collect())
    }
}
