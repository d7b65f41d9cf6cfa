//! Plays a scenario to each of its schedulers, at each point of its sweep.

use std::collections::BTreeSet;

use rt_policy::share::Slowdown;

use super::Scenario;
use super::point::{Contender, Point};
use super::workload::Workload;
use crate::engine::{Outcome, Status, Strategy, Summary, simulate};
use crate::input::Error;
use crate::model::{Host, Job, Start};
use crate::utility::Provider;

/// The results of a scenario.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// For each point in turn, a row for each scheduler.
    pub rows: Vec<Row>,
    /// What was left out, or had no effect under some scheduler.
    pub notes: Vec<String>,
}

/// One scheduler's results at one point.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// As [`Point::values`].
    pub values: Vec<(String, String)>,
    /// The figures that every scheduler has, and its own.
    pub summary: Summary,
    /// How many requests of each type it refused, in the order of the types.
    pub refused_by_type: Vec<(String, usize)>,
}

impl Scenario {
    /// Runs every scheduler at every point.
    ///
    /// # Errors
    /// If the requests are past a limit of a scheduler.
    pub fn run(&self) -> Result<Report, Error> {
        let (mut rows, mut notes) = (Vec::new(), BTreeSet::new());
        for point in &self.points {
            let (hosts, workload) = (point.hosts(), point.workload());
            notes.extend(point.notes(&hosts, &workload));
            for &(scheduler, contender) in &point.contenders {
                let mut strategy = point.strategy(contender, &hosts, &workload);
                let outcome = simulate(&hosts, &workload.jobs, &mut *strategy);
                let outcome = outcome.map_err(Error::from).map_err(|error| {
                    let cause =
                        format!("`{scheduler}` cannot run this scenario: {}", error.cause());
                    Error::new(cause, error.remedy())
                })?;
                rows.push(Row {
                    values: point.values.clone(),
                    summary: outcome.summary(scheduler, &workload.jobs),
                    refused_by_type: point.refused_by_type(&outcome, &workload),
                });
            }
        }
        let notes =
            self.notes.iter().cloned().chain(notes.into_iter().map(str::to_owned)).collect();
        Ok(Report { rows, notes })
    }
}

impl Point {
    /// The most that any scheduler can earn, if all requests come at once and have one `term`: what they
    /// pay if the hosts are one, shrinking costs no utility, and power goes to those who pay most for it.
    pub fn revenue_ceiling(&self) -> f64 {
        let mut room: f64 = self.hosts().iter().map(|host| host.capacity.cpu as f64).sum();
        let bid = |job: &Job| (job.terms().price / job.total().cpu as f64, job.total().cpu as f64);
        let mut bids = Vec::from_iter(self.workload().jobs.iter().map(bid));
        bids.sort_by(|a, b| b.0.total_cmp(&a.0));
        let pay = |(price, asked): (f64, f64)| {
            let given = asked.min(room);
            room -= given;
            price * given
        };
        bids.into_iter().map(pay).sum()
    }

    pub(super) fn workload(&self) -> Workload {
        Workload::new(&self.groups, &self.catalogue, self.utility.seed)
    }

    pub(super) fn strategy<'a>(
        &'a self,
        contender: Contender,
        hosts: &[Host],
        workload: &'a Workload,
    ) -> Box<dyn Strategy + 'a> {
        match contender {
            Contender::Whole(scheduler) => {
                scheduler.strategy(hosts, &workload.jobs, &self.leases())
            }
            Contender::Partial(algorithm) => Box::new(Provider::new(
                algorithm,
                &self.utility,
                hosts,
                &workload.kinds,
                &self.traces,
            )),
        }
    }

    fn refused_by_type(&self, outcome: &Outcome, workload: &Workload) -> Vec<(String, usize)> {
        let mut counts = Vec::from_iter(self.catalogue.types.iter().map(|it| (it.0.clone(), 0)));
        for (record, job) in outcome.records.iter().zip(&workload.jobs) {
            if let Some(index) = workload.types[job.terms().kind as usize] {
                counts[index].1 += usize::from(record.status == Status::Refused);
            }
        }
        counts
    }

    fn notes(&self, hosts: &[Host], workload: &Workload) -> impl Iterator<Item = &'static str> {
        let (Workload { jobs, kinds, .. }, partial) = (workload, self.has_partial());
        let whole = self.contenders.iter().any(|(_, it)| matches!(it, Contender::Whole(_)));
        let widest = hosts.iter().map(|host| u64::from(host.cores)).max().unwrap_or(0);
        let plain = Slowdown::default();
        let is_measured =
            !self.traces.is_empty() || kinds.iter().any(|kind| *kind.slowdown != plain);
        let any = |test: &dyn Fn(&Job) -> bool| jobs.iter().any(test);
        let notes = [
            (
                whole && is_measured,
                "Traces and profiles count only under partial utility: the other schedulers shrink no job.",
            ),
            (
                is_measured && kinds.iter().any(|kind| kind.has_term),
                "A request with a `term` ends on time however it is slowed; `duration` shows the slowdown.",
            ),
            (
                partial && any(&|job| matches!(job.terms().start, Start::Reserved { .. })),
                "Partial utility books nothing ahead: it takes a reservation as a request at its start.",
            ),
            (
                partial
                    && any(&|job| {
                        job.total().cpu / kinds[job.terms().kind as usize].power > widest
                    }),
                "Partial utility keeps a job on one host, and refuses those with more cores than any has.",
            ),
            (
                partial
                    && any(&|job| {
                        job.demand.disk.max(job.demand.network) > 0 || job.terms().image.is_some()
                    }),
                "Partial utility counts CPU and memory, and no disk, network or image.",
            ),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
    }
}
