//! Local search: empty a machine, and find its jobs a place by pushing out others.
//!
//! No machine is ever over capacity. A job that waits takes the place where it pushes out the
//! least *weight*, and gains weight each time that it has to. So the jobs that are hard to place
//! come to stay, and the easy ones move around them.

use fastrand::Rng;

use super::problem::{Machines, Problem, Work, fits, give, take};

/// The most jobs whose places are looked at in one move.
const WINDOW: usize = 600;
/// The most jobs of one machine among which pairs are tried.
const MOST_PAIRED: usize = 12;
/// A move adds up to this share of a job's bulk to its weight.
const GAIN: f64 = 0.05;
/// The share of that which is left after two moves for each job.
const KEPT: f64 = 0.9;

pub(super) struct Squeeze<'a> {
    problem: &'a Problem,
    machines: Machines,
    /// What is free on one machine after another.
    free: Vec<u64>,
    waiting: Vec<usize>,
    bulks: Vec<f64>,
    weights: Vec<f64>,
    /// The move until which each job is not pushed out again.
    safe_until: Vec<u64>,
    moves: u64,
}

/// A place for a job: the machine, and the jobs that must leave it.
#[derive(Clone, Copy)]
struct Place {
    machine: usize,
    leaving: [Option<usize>; 2],
}

impl<'a> Squeeze<'a> {
    /// Starts from `machines`, with the jobs that are `waiting` on none.
    pub(super) fn new(problem: &'a Problem, machines: Machines, waiting: Vec<usize>) -> Self {
        let mut free = problem.capacity().repeat(machines.len());
        for (free, jobs) in free.chunks_mut(problem.capacity().len()).zip(&machines) {
            jobs.iter().for_each(|job| take(free, problem.need(*job)));
        }
        let bulks: Vec<f64> =
            (0..problem.jobs()).map(|job| problem.bulk(problem.need(job))).collect();
        let (weights, safe_until) = (bulks.clone(), vec![0; problem.jobs()]);
        Self { problem, machines, free, waiting, bulks, weights, safe_until, moves: 0 }
    }

    /// Makes the jobs of the emptiest machines wait, or adds empty ones, until there are `count`.
    fn resize(&mut self, count: usize, work: &mut Work) {
        let width = self.problem.capacity().len();
        while self.machines.len() > count {
            work.compare(self.machines.len(), width);
            let rooms = self.free.chunks(width).map(|free| self.problem.bulk(free)).enumerate();
            let (emptiest, _) = rooms.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
            self.waiting.extend(self.machines.swap_remove(emptiest));
            let last = self.machines.len() * width;
            self.free.copy_within(last.., emptiest * width);
            self.free.truncate(last);
        }
        self.free.extend(self.problem.capacity().repeat(count - self.machines.len()));
        self.machines.resize(count, Vec::new());
    }

    /// Improves on `best` until it has `bound` machines or the work runs out.
    pub(super) fn improve(
        &mut self,
        best: &mut Machines,
        bound: usize,
        rng: &mut Rng,
        work: &mut Work,
    ) {
        while best.len() > bound && !work.is_spent() {
            self.resize(best.len() - 1, work);
            while !self.waiting.is_empty() {
                if work.is_spent() {
                    return;
                }
                self.step(rng, work);
            }
            work.spend(self.problem.jobs() + 8 * self.machines.len());
            best.clone_from(&self.machines);
            best.retain(|jobs| !jobs.is_empty());
        }
    }

    fn step(&mut self, rng: &mut Rng, work: &mut Work) {
        self.moves += 1;
        work.spend(100);
        let job = self.waiting.swap_remove(rng.usize(..self.waiting.len()));
        let Some(place) = self.place(job, rng, work) else {
            return self.waiting.push(job);
        };
        let width = self.problem.capacity().len();
        let free = &mut self.free[place.machine * width..][..width];
        for other in place.leaving.into_iter().flatten() {
            give(free, self.problem.need(other));
            self.machines[place.machine].retain(|it| *it != other);
            self.waiting.push(other);
        }
        take(free, self.problem.need(job));
        self.machines[place.machine].push(job);
        self.safe_until[job] = self.moves + rng.u64(1..=3);
        self.weights[job] += GAIN * rng.f64() * self.bulks[job];
        if self.moves.is_multiple_of(2 * self.weights.len() as u64) {
            let all = self.weights.iter_mut().zip(&self.bulks);
            all.for_each(|(weight, bulk)| *weight = bulk + (*weight - bulk) * KEPT);
        }
    }

    /// The place for `job` that pushes out the least weight.
    fn place(&self, job: usize, rng: &mut Rng, work: &mut Work) -> Option<Place> {
        let (need, count) = (self.problem.need(job), self.machines.len());
        let width = need.len();
        let (mut best, mut least) = (None, f64::INFINITY);
        let (mut room, mut seen, mut compared) = (vec![0; width], 0, 0);
        let start = rng.usize(..count.max(1));
        for machine in (start..count).chain(0..start) {
            let (free, jobs) = (&self.free[machine * width..][..width], &self.machines[machine]);
            compared += 1;
            if fits(need, free) {
                best = Some(Place { machine, leaving: [None; 2] });
                break;
            }
            let may_leave = |other: usize| self.safe_until[other] < self.moves;
            for (at, &first) in jobs.iter().enumerate() {
                if self.weights[first] >= least || !may_leave(first) {
                    continue;
                }
                compared += 2;
                room.copy_from_slice(free);
                give(&mut room, self.problem.need(first));
                if fits(need, &room) {
                    least = self.weights[first];
                    best = Some(Place { machine, leaving: [Some(first), None] });
                    continue;
                }
                for &second in jobs[at + 1..].iter().take(MOST_PAIRED) {
                    let cost = self.weights[first] + self.weights[second];
                    if cost < least && may_leave(second) {
                        compared += 1;
                        let freed = room.iter().zip(self.problem.need(second));
                        if freed.zip(need).all(|((room, freed), need)| room + freed >= *need) {
                            least = cost;
                            best = Some(Place { machine, leaving: [Some(first), Some(second)] });
                        }
                    }
                }
            }
            seen += jobs.len();
            if seen > WINDOW {
                break;
            }
        }
        work.compare(compared, width);
        work.spend(6 * seen);
        best
    }
}
