//! Grouping jobs at a stated risk, with no assumption of how their use is distributed or related.
//!
//! A machine takes a job if the summed samples pass its size for no more than the share of the time
//! that is allowed. Packing seeks out jobs that happened to fit in the samples that it saw, so the
//! machines fare worse on others. That is measured: the jobs are packed by one half of the samples and
//! tried on the other, both ways, and the size is divided by the larger excess.

use std::ops::Range;

use super::stretch::{Part, Stretch};
use super::{Machine, Track};

/// Neighbours in a list are often tasks of one job, which peak together. So the order is random.
const SEED: u64 = 1;

/// The machine of each job, by its `known` samples.
pub(super) fn place(
    tracks: &[Track],
    machine: Machine,
    risk: f64,
    known: fn(&Track) -> Range<usize>,
) -> Vec<usize> {
    let mut order = Vec::from_iter(0..tracks.len());
    fastrand::Rng::with_seed(SEED).shuffle(&mut order);
    let packer = Packer { tracks, order, room: machine.room(), risk };
    let early = |track: &Track| {
        let all = known(track);
        all.start..all.start + all.len().div_ceil(2)
    };
    let late = |track: &Track| {
        let all = known(track);
        all.start + all.len() / 2..all.end
    };
    let trials = [packer.trial(&early, &late), packer.trial(&late, &early)];
    let excess = |resource: usize, risk: f64| {
        let quantile = |loads: &Vec<f64>| loads.get(allowed(risk, loads.len())).copied();
        trials.iter().filter_map(|trial| quantile(&trial[resource])).fold(1.0, f64::max)
    };
    let mut groups = packer.pack(&known, &excess);
    groups.sort_by_cached_key(|jobs| jobs.iter().min().copied());
    let mut places = vec![0; tracks.len()];
    for (machine, jobs) in groups.iter().enumerate() {
        jobs.iter().for_each(|job| places[*job] = machine);
    }
    places
}

/// How many of so many `instants` may be short.
fn allowed(risk: f64, instants: usize) -> usize {
    (risk * instants as f64 + 1e-9) as usize
}

struct Packer<'a> {
    tracks: &'a [Track],
    order: Vec<usize>,
    room: [f64; 2],
    risk: f64,
}

/// What a job wants of one resource.
struct Want {
    at_instant: Vec<f64>,
    peak: f64,
}

/// The jobs of one machine.
struct Group {
    jobs: Vec<usize>,
    /// The least that any of them accepts.
    risk: f64,
    /// For each resource that counts, the load with its instant, the highest first.
    loads: Vec<Vec<(f64, usize)>>,
}

impl Packer<'_> {
    fn resources(&self) -> Range<usize> {
        0..1 + usize::from(self.room[1].is_finite())
    }

    /// Packs by the samples that are `seen`, and gives for each resource the loads of all machines at
    /// the `unseen` ones, as shares of a machine and the highest first.
    fn trial(&self, seen: Part, unseen: Part) -> [Vec<f64>; 2] {
        let stretch = Stretch::new(self.tracks.iter(), unseen);
        let mut shares = [Vec::new(), Vec::new()];
        // A job that is alone is short or not, however the others are packed.
        for jobs in self.pack(seen, &|_, _| 1.0).iter().filter(|jobs| jobs.len() > 1) {
            for resource in self.resources() {
                let loads = stretch.load(jobs.iter().map(|job| &self.tracks[*job]), resource);
                let room = self.room[resource].max(f64::MIN_POSITIVE);
                shares[resource].extend(loads.iter().map(|load| load / room));
            }
        }
        shares.iter_mut().for_each(|it| it.sort_unstable_by(|a, b| b.total_cmp(a)));
        shares
    }

    /// First fit by the samples that are `seen`, with each resource divided by its `excess` at a risk.
    fn pack(&self, seen: Part, excess: &dyn Fn(usize, f64) -> f64) -> Vec<Vec<usize>> {
        let stretch = Stretch::new(self.tracks.iter(), seen);
        let mut groups: Vec<Group> = Vec::new();
        for &job in &self.order {
            let track = &self.tracks[job];
            let is_firm = track.promise.get() == 1.0;
            let own_risk =
                if is_firm { self.risk } else { self.risk.min(1.0 - track.promise.get()) };
            let wants = Vec::from_iter(self.resources().map(|resource| {
                let (peak, samples) =
                    (stretch.peak(track, resource), stretch.use_of(track, resource));
                Want {
                    at_instant: samples.map(|it| if is_firm { peak } else { it }).collect(),
                    peak,
                }
            }));
            let admits = |group: &Group| {
                let risk = group.risk.min(own_risk);
                self.resources().all(|resource| {
                    let room = self.room[resource] / excess(resource, risk) * (1.0 + 1e-9);
                    fits(
                        &group.loads[resource],
                        &wants[resource],
                        room,
                        allowed(risk, stretch.instants),
                    )
                })
            };
            let place = groups.iter().position(admits).unwrap_or_else(|| {
                let idle = Vec::from_iter((0..stretch.instants).map(|instant| (0.0, instant)));
                groups.push(Group {
                    jobs: Vec::new(),
                    risk: own_risk,
                    loads: vec![idle; wants.len()],
                });
                groups.len() - 1
            });
            groups[place].add(job, own_risk, &wants);
        }
        groups.into_iter().map(|group| group.jobs).collect()
    }
}

impl Group {
    fn add(&mut self, job: usize, risk: f64, wants: &[Want]) {
        self.jobs.push(job);
        self.risk = self.risk.min(risk);
        for (loads, want) in self.loads.iter_mut().zip(wants) {
            loads.iter_mut().for_each(|(load, instant)| *load += want.at_instant[*instant]);
            loads.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        }
    }
}

/// Whether `loads`, with `want` added, pass `room` at no more than the `allowed` instants. As the
/// highest come first, a few of them settle it either way.
fn fits(loads: &[(f64, usize)], want: &Want, room: f64, allowed: usize) -> bool {
    let in_doubt = loads.iter().take_while(|(load, _)| load + want.peak > room);
    in_doubt
        .filter(|(load, instant)| load + want.at_instant[*instant] > room)
        .nth(allowed)
        .is_none()
}
