//! The jobs that the groups of a scenario stand for: [`Workload`].

use std::iter;

use fastrand::Rng;

use super::catalogue::{CLASSES, Catalogue, Size};
use super::requests::{Group, Mix, Source, Times};
use crate::model::{Job, Resources, Span, Start, Time};
use crate::utility::Kind;

/// Classes are dealt from packs of so many, so that any stretch of requests has about their shares.
const PACK: usize = 20;

#[derive(Default)]
pub(super) struct Workload {
    pub(super) jobs: Vec<Job>,
    pub(super) kinds: Vec<Kind>,
    /// The type of each kind.
    pub(super) types: Vec<Option<usize>>,
    /// The images so far: the scenario's own, and then those of each log.
    images: u32,
}

impl Workload {
    /// Each group draws from streams of its own, so that a larger count only adds jobs.
    pub(super) fn new(groups: &[Group], catalogue: &Catalogue, seed: u64) -> Self {
        let (mut workload, mut rng) = (Self::default(), Rng::with_seed(seed));
        workload.images = catalogue.images.len() as u32;
        workload.jobs.reserve(groups.iter().map(|group| group.count).sum());
        for group in groups {
            let first_kind = workload.kinds.len();
            for size in group.sizes.iter().take(group.count) {
                workload.types.extend([size.type_index; CLASSES.len()]);
                workload.kinds.extend(CLASSES.iter().enumerate().map(|(at, (_, class))| Kind {
                    power: size.power,
                    class: *class,
                    core_price: catalogue.core_price(size, at),
                    utility: catalogue.utilities[at],
                    slowdown: size.slowdown.clone(),
                    has_term: group.has_term,
                }));
            }
            let jobs = bare_jobs(group, rng.fork()).zip(classes(&group.classes, rng.fork()));
            for (index, (job, class)) in jobs.take(group.count).enumerate() {
                let turn = index % group.sizes.len();
                let kind = first_kind + turn * CLASSES.len() + class;
                workload.add(job, group, &group.sizes[turn], kind);
            }
            workload.images += group.images().len() as u32;
        }
        workload
    }

    fn add(&mut self, mut job: Job, group: &Group, size: &Size, kind: usize) {
        let cores = match group.source {
            Source::Generated { .. } => size.cores,
            Source::Log(_) => job.demand.cpu.div_ceil(Resources::CORE),
        };
        let unless_none = |given: u64, logged: u64| if given > 0 { given } else { logged };
        job.demand =
            Resources { cpu: cores * size.power, ..size.rest.zip(job.demand, unless_none) };
        let core_hours = cores as f64 * f64::from(job.tasks) * job.work.as_hours();
        let submit = job.submit;
        self.jobs.push(job.with_terms(|terms| {
            if group.start != Start::BestEffort {
                terms.start = delayed(group.start, submit - group.at);
            }
            terms.deadline = group.deadline.map(|within| submit + within).or(terms.deadline);
            terms.price = self.kinds[kind].core_price * core_hours;
            terms.kind = kind as u32;
            terms.image = size.image.or(terms.image.map(|image| self.images + image));
            terms.preemptable = group.preemptable.unwrap_or(terms.preemptable);
        }));
    }
}

fn delayed(start: Start, by: Span) -> Start {
    match start {
        Start::Reserved { earliest, latest } => {
            Start::Reserved { earliest: earliest + by, latest: latest + by }
        }
        start => start,
    }
}

/// The jobs with their times and tasks, and of a log also with their demands.
fn bare_jobs(group: &Group, mut rng: Rng) -> Box<dyn Iterator<Item = Job> + '_> {
    match &group.source {
        Source::Log(log) => {
            let by = group.at - Time::ZERO;
            Box::new(log.jobs.iter().cloned().map(move |mut job| {
                job.submit = job.submit + by;
                job.with_terms(|terms| {
                    terms.start = delayed(terms.start, by);
                    terms.deadline = terms.deadline.map(|deadline| deadline + by);
                })
            }))
        }
        &Source::Generated { every, length, estimate, tasks } => {
            let mut next = group.at;
            Box::new(iter::repeat_with(move || {
                let job =
                    Job::new(next, draw(length, &mut rng).max(Span::millis(1)), Resources::ZERO);
                next = next + draw(every, &mut rng);
                job.with_tasks(tasks).with_estimate(estimate)
            }))
        }
    }
}

/// One number is drawn either way, so that a sweep over one time leaves the others as they are.
fn draw(times: Times, rng: &mut Rng) -> Span {
    let chance = rng.f64();
    match times {
        Times::Between(min, max) => min + Span::from_secs_f64((max - min).as_secs() * chance),
        Times::Exponential(mean) => Span::from_secs_f64(-mean.as_secs() * (1.0 - chance).ln()),
    }
}

fn classes(mix: &Mix, mut rng: Rng) -> Box<dyn Iterator<Item = usize> + '_> {
    let shares = match mix {
        Mix::InTurn(classes) => return Box::new(classes.iter().copied().cycle()),
        Mix::Shares(shares) => shares,
    };
    let mut owed = [0.0_f64; 3];
    let mut most_owed = move || {
        owed.iter_mut().zip(shares).for_each(|(owed, share)| *owed += share);
        let class =
            (0..owed.len()).max_by(|a, b| owed[*a].total_cmp(&owed[*b])).unwrap_or_default();
        owed[class] -= 1.0;
        class
    };
    let pack = move || {
        let mut pack: [usize; PACK] = std::array::from_fn(|_| most_owed());
        rng.shuffle(&mut pack);
        pack
    };
    Box::new(iter::repeat_with(pack).flatten())
}
