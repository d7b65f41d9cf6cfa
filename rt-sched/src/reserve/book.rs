//! What is running and what is planned on each machine, and the step that plans one more job.

use std::collections::BTreeMap;

use super::search::{Open, best_plan};
use super::shape::Shape;
use crate::model::{Future, Host, HostId, JobId, Time};
use crate::pack::Rule;

/// The most jobs that one search may move, the new one included. The dissertation's had 6.
const MOST_OPEN: usize = 6;
/// Beyond ten whole budgets, steps take on average one part in so many of theirs. Else a long log
/// on a crowded cluster would take hours.
const THRIFT: u64 = 100;

/// A job that has a machine and a start, and may still be given others.
struct Planned {
    shape: Shape,
    latest: Time,
    place: (HostId, Time),
    /// The machines that had room for it when it came. Since then they can only have lost some.
    machines: Vec<HostId>,
}

pub(super) struct Book {
    /// What each machine has free beside the jobs that cannot be moved.
    fixed: Vec<Future>,
    /// What it has free beside all jobs.
    pub(super) futures: Vec<Future>,
    planned: BTreeMap<JobId, Planned>,
    planned_on: Vec<Vec<JobId>>,
    /// The steps whose answer is not proved the best.
    pub(super) unproved: u64,
    /// The nodes that one step may take, and those that all have left.
    nodes: u64,
    savings: u64,
}

impl Book {
    /// A book for `hosts`, which may be only the first of the machines.
    pub(super) fn new(hosts: &[Host], nodes: u64) -> Self {
        let futures: Vec<Future> = hosts.iter().map(|host| Future::new(host.capacity)).collect();
        let planned_on = vec![Vec::new(); hosts.len()];
        let (fixed, planned, savings) =
            (futures.clone(), BTreeMap::new(), nodes.saturating_mul(10));
        Self { fixed, futures, planned, planned_on, unproved: 0, nodes, savings }
    }

    /// Sets room aside for good.
    pub(super) fn fix(&mut self, now: Time, host: HostId, shape: &Shape, start: Time) {
        for futures in [&mut self.fixed, &mut self.futures] {
            if let Some(future) = futures.get_mut(host) {
                future.forget(now);
                future.take(shape, start);
            }
        }
    }

    /// If `job` is planned to start `now`, fixes it and gives its machine.
    pub(super) fn due(&mut self, job: JobId, now: Time) -> Option<HostId> {
        self.planned.get(&job).filter(|it| it.place.1 == now)?;
        let Planned { shape, place: (host, _), .. } = self.planned.remove(&job)?;
        self.planned_on[host].retain(|other| *other != job);
        self.futures[host].forget(now);
        self.fixed[host].forget(now);
        self.fixed[host].take(&shape, now);
        Some(host)
    }

    fn enter(&mut self, job: JobId, planned: Planned) {
        self.futures[planned.place.0].take(&planned.shape, planned.place.1);
        self.planned_on[planned.place.0].push(job);
        self.planned.insert(job, planned);
    }

    fn withdraw(&mut self, job: JobId) -> Option<Planned> {
        let planned = self.planned.remove(&job)?;
        self.futures[planned.place.0].give(&planned.shape, planned.place.1);
        self.planned_on[planned.place.0].retain(|other| *other != job);
        Some(planned)
    }

    /// Plans `job` on one of the first `reserved` machines, to start from `now` to `latest`.
    ///
    /// Gives the jobs whose start is new, with that start: none if there is no plan.
    pub(super) fn plan(
        &mut self,
        (job, shape): (JobId, Shape),
        (now, latest): (Time, Time),
        reserved: usize,
    ) -> Vec<(JobId, Time)> {
        self.savings = self.savings.saturating_add(self.nodes.div_ceil(THRIFT));
        let need = shape.peak().to_array();
        let (mut alone, mut best) = (Vec::new(), None::<(Time, f64, HostId)>);
        for host in 0..reserved {
            let Some(start) = self.fixed[host].earliest_for(&shape, now, latest) else { continue };
            alone.push((start, host));
            let (future, limit) = (&self.futures[host], best.map_or(latest, |best| best.0));
            let start = match self.planned_on[host][..] {
                [] => Some(start).filter(|start| *start <= limit),
                _ => future.earliest_for(&shape, start, limit),
            };
            let Some(start) = start else { continue };
            let score = Rule::BestFit.score(&need, &future.free_at(start).to_array(), &need);
            if best.is_none_or(|best| (start, score + 1e-12) < (best.0, best.1)) {
                best = Some((start, score, host));
            }
        }
        let Some(&(soonest, _)) = alone.iter().min() else { return Vec::new() };
        let place = best.map(|(start, _, host)| (host, start));
        let machines = |alone: &[(Time, HostId)]| alone.iter().map(|it| it.1).collect();
        // Moving others cannot give it an earlier start than it would have without them.
        let is_best = place.is_some_and(|place| place.1 == soonest);
        if is_best || self.nodes == 0 {
            self.unproved += u64::from(!is_best);
            let Some(place) = place else { return Vec::new() };
            let machines = if place.1 > now { machines(&alone) } else { Vec::new() };
            self.enter(job, Planned { shape, latest, place, machines });
            return vec![(job, place.1)];
        }
        alone.sort_unstable();
        let nowhere = (HostId::MAX, Time::NEVER);
        let new =
            Planned { shape, latest, place: place.unwrap_or(nowhere), machines: machines(&alone) };
        self.replan((job, new), now)
    }

    /// The planned jobs that compete for `machines`, or with those that do, and whether that is all.
    fn rivals(&self, machines: &[HostId]) -> (Vec<JobId>, bool) {
        let (mut rivals, mut machines, mut next) = (Vec::new(), machines, 0);
        loop {
            for job in machines.iter().flat_map(|host| &self.planned_on[*host]) {
                if !rivals.contains(job) {
                    if rivals.len() + 1 == MOST_OPEN {
                        return (rivals, false);
                    }
                    rivals.push(*job);
                }
            }
            let Some(job) = rivals.get(next) else { return (rivals, true) };
            (machines, next) = (&self.planned[job].machines, next + 1);
        }
    }

    fn replan(&mut self, new: (JobId, Planned), now: Time) -> Vec<(JobId, Time)> {
        let (rivals, are_all) = self.rivals(&new.1.machines);
        let (job, is_inserted) = (new.0, new.1.place.1 != Time::NEVER);
        let withdrawn = rivals.into_iter().filter_map(|job| Some((job, self.withdraw(job)?)));
        let jobs: Vec<(JobId, Planned)> = withdrawn.chain([new]).collect();
        let with_options = |(job, it): (JobId, Planned)| {
            let start = |host: HostId| self.futures[host].earliest_for(&it.shape, now, it.latest);
            let mut options: Vec<_> =
                it.machines.iter().filter_map(|host| Some((start(*host)?, *host))).collect();
            options.sort_unstable();
            let open = Open { shape: it.shape, latest: it.latest, options };
            ((job, it), open)
        };
        let mut jobs: Vec<_> = jobs.into_iter().map(with_options).collect();
        // A plan that cannot be is found out soonest if the jobs with the least choice come first.
        jobs.sort_by_key(|((job, _), it)| {
            (it.options.len().min(MOST_OPEN), it.latest + it.shape.length, *job)
        });
        let (jobs, open): (Vec<(JobId, Planned)>, Vec<Open>) = jobs.into_iter().unzip();
        let known = is_inserted.then(|| jobs.iter().map(|it| it.1.place).collect());
        let mut nodes = self.nodes.min(self.savings);
        self.savings -= nodes;
        let (plan, is_whole) = best_plan(now, &open, &self.futures, known, &mut nodes);
        self.savings += nodes;
        self.unproved += u64::from(!(is_whole && are_all));
        let mut starts = Vec::new();
        for (at, (id, planned)) in jobs.into_iter().enumerate() {
            let place = plan.as_ref().map_or(planned.place, |plan| plan[at]);
            if place.1 != Time::NEVER {
                if id == job || place.1 != planned.place.1 {
                    starts.push((id, place.1));
                }
                self.enter(id, Planned { place, ..planned });
            }
        }
        starts
    }
}
