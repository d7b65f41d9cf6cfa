//! The fractional packing: a lower bound that is nearly always the optimum, and a guide to a packing.

use fastrand::Rng;

use super::knapsack;
use super::problem::{Kind, Machines, Problem, Work};
use super::simplex::{Pattern, Simplex};

/// Beyond so many kinds of job, a dense simplex is too slow to be of use.
pub(super) const MOST_KINDS: usize = 500;
/// Once it has new patterns, a round looks for more only while that costs about what using them will.
const PATIENCE: u64 = 200;
/// A dive goes on from a fractional packing that has this much of a machine to spare.
const SLACK: f64 = 0.1;
/// Chance adds up to this much to a pattern's share, so that each dive takes another way.
const NOISE: f64 = 0.1;

pub(super) struct Relaxation<'a> {
    problem: &'a Problem,
    kinds: &'a [Kind<'a>],
    /// Every pattern that has been found.
    patterns: Vec<Pattern>,
}

/// The fractional packing of some of the jobs.
struct Fractional {
    /// So many machines are proved to be needed.
    bound: usize,
    used: Vec<(Pattern, f64)>,
}

impl<'a> Relaxation<'a> {
    /// Starts from the patterns of a known packing.
    pub(super) fn new(problem: &'a Problem, kinds: &'a [Kind], known: &Machines) -> Self {
        let mut kind_of = vec![0; problem.jobs()];
        for (index, kind) in kinds.iter().enumerate() {
            kind.jobs.iter().for_each(|job| kind_of[*job] = index);
        }
        let pattern = |jobs: &Vec<usize>| {
            let mut kinds: Vec<usize> = jobs.iter().map(|job| kind_of[*job]).collect();
            kinds.sort_unstable();
            kinds.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect()
        };
        let mut patterns: Vec<Pattern> = known.iter().map(pattern).collect();
        patterns.sort_unstable();
        patterns.dedup();
        Self { problem, kinds, patterns }
    }

    fn demand(&self) -> Vec<usize> {
        self.kinds.iter().map(|kind| kind.jobs.len()).collect()
    }

    /// A number of machines that is needed. It stops trying once that is `enough`.
    pub(super) fn bound(&mut self, enough: usize, work: &mut Work) -> usize {
        self.solve(
            &self.demand(),
            |bound, cost| bound >= enough || bound as f64 >= cost - 1e-4,
            work,
        )
        .bound
    }

    /// Finds patterns until `is_done`, which is given the bound and the cost so far.
    fn solve(
        &mut self,
        demand: &[usize],
        is_done: impl Fn(usize, f64) -> bool,
        work: &mut Work,
    ) -> Fractional {
        // The programme has a row only for the kinds that are left.
        let left: Vec<usize> = (0..demand.len()).filter(|kind| demand[*kind] > 0).collect();
        let kinds: Vec<&Kind> = left.iter().map(|kind| &self.kinds[*kind]).collect();
        let counts: Vec<usize> = left.iter().map(|kind| demand[*kind]).collect();
        let row = |kind: usize| left.partition_point(|other| *other < kind);
        let to_rows = |it: &Pattern| it.iter().map(|(kind, count)| (row(*kind), *count)).collect();
        let to_kinds = |it: &Pattern| it.iter().map(|(row, count)| (left[*row], *count)).collect();
        let is_usable = |it: &&Pattern| it.iter().all(|(kind, count)| *count <= demand[*kind]);
        work.spend(50 * self.patterns.len() + left.len() * left.len());
        let mut simplex =
            Simplex::new(&counts, self.patterns.iter().filter(is_usable).map(to_rows));
        let mut bound = 0;
        while !work.is_spent() {
            simplex.solve(work);
            let prices = &simplex.prices;
            let cost: f64 = prices.iter().zip(&counts).map(|(p, n)| p.max(0.0) * *n as f64).sum();
            if is_done(bound, cost) {
                break;
            }
            let patience = PATIENCE * (left.len() * left.len()) as u64;
            let found = knapsack::dearest(self.problem, (&kinds, &counts), prices, patience, work);
            // Farley (1990): no machine holds more than the dearest pattern is worth.
            bound = bound.max(found.most.map_or(0, |most| (cost / most - 1e-6).ceil() as usize));
            if found.patterns.is_empty() {
                break;
            }
            self.patterns.extend(found.patterns.iter().map(to_kinds));
            simplex.patterns.extend(found.patterns);
        }
        let used = simplex.solution().map(|(it, machines)| (to_kinds(it), machines)).collect();
        Fractional { bound, used }
    }

    /// Fills machines with the patterns that the fractional packing uses most, and solves again
    /// for the rest, for as long as `target` machines can still be enough.
    ///
    /// Gives the machines, and the jobs that are left.
    pub(super) fn dive(
        &mut self,
        target: usize,
        rng: &mut Rng,
        work: &mut Work,
    ) -> (Machines, Vec<usize>) {
        let (mut demand, mut machines) = (self.demand(), Machines::new());
        while demand.iter().any(|count| *count > 0) && !work.is_spent() {
            let room = target.saturating_sub(machines.len());
            let mut rest =
                self.solve(&demand, |bound, cost| bound > room || cost < room as f64 - SLACK, work);
            if rest.bound > room || rest.used.is_empty() {
                break;
            }
            rest.used.iter_mut().for_each(|(_, share)| *share += NOISE * rng.f64());
            rest.used.sort_by(|a, b| b.1.total_cmp(&a.1));
            for (rank, (pattern, share)) in rest.used.iter().enumerate() {
                for _ in 0..(*share as usize).max(usize::from(rank == 0)) {
                    let mut jobs = Vec::new();
                    for (kind, count) in pattern {
                        let stay = demand[*kind].saturating_sub(*count);
                        jobs.extend(&self.kinds[*kind].jobs[stay..demand[*kind]]);
                        demand[*kind] = stay;
                    }
                    if !jobs.is_empty() {
                        machines.push(jobs);
                    }
                }
            }
        }
        let left = self.kinds.iter().zip(demand).flat_map(|(kind, count)| &kind.jobs[..count]);
        (machines, left.copied().collect())
    }
}
