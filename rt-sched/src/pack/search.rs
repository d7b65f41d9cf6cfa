//! Our search: quick packings and bounds first, and dearer ones only while a gap is left.

use fastrand::Rng;

use super::problem::{Machines, Problem, Work};
use super::relax::{MOST_KINDS, Relaxation};
use super::squeeze::Squeeze;
use super::{Rule, bound, greedy};

/// Up to so many jobs, every rule is tried for a start.
const FEW_JOBS: usize = 2000;
/// With more jobs to a machine, patterns are too many to be found well in a hurry.
const SHORT_PATTERN: usize = 6;

/// The fewest machines that `work` finds, and a number of machines that is needed.
pub(super) fn run(problem: &Problem, work: &mut Work) -> (Machines, usize) {
    let kinds = problem.kinds();
    let falling = || kinds.iter().flat_map(|kind| kind.jobs.iter().copied());
    let mut starts =
        vec![greedy::place(problem, falling(), Rule::FirstFit), greedy::fill(problem, &kinds)];
    for rule in Rule::ALL.into_iter().filter(|_| problem.jobs() <= FEW_JOBS) {
        starts.extend([
            greedy::place(problem, falling(), rule),
            greedy::place(problem, 0..problem.jobs(), rule),
        ]);
    }
    let mut best = starts.into_iter().min_by_key(Vec::len).unwrap_or_default();
    let (mut bound, mut rng) = (bound::quick(problem, &kinds), Rng::with_seed(1));

    let mut squeeze = Squeeze::new(problem, best.clone(), Vec::new());
    work.lend(3, |work| squeeze.improve(&mut best, bound, &mut rng, work));
    if best.len() > bound && kinds.len() <= MOST_KINDS {
        let mut relaxation = Relaxation::new(problem, &kinds, &best);
        let is_short = problem.jobs() <= SHORT_PATTERN * best.len();
        let (proved, is_solved) = work.lend(if is_short { 50 } else { 25 }, |work| {
            (relaxation.bound(best.len(), work), !work.is_spent())
        });
        bound = bound.max(proved);
        work.lend(if is_short || is_solved { 90 } else { 0 }, |work| {
            while best.len() > bound && !work.is_spent() {
                let (machines, left) = relaxation.dive(best.len() - 1, &mut rng, work);
                let mut rest = Squeeze::new(problem, machines, left);
                work.spend(20 * problem.jobs());
                work.lend(5, |work| rest.improve(&mut best, bound, &mut rng, work));
            }
        });
    }
    squeeze.improve(&mut best, bound, &mut rng, work);
    (best, bound)
}
