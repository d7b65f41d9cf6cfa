//! Quick proofs that so many machines are needed.

use super::problem::{Kind, Problem, fits, take};

/// The most pairs of kinds that are compared in looking for jobs that exclude each other.
const MOST_PAIRS: usize = 4_000_000;

/// The best of the bounds that take little more than a pass over the jobs.
pub(super) fn quick(problem: &Problem, kinds: &[Kind]) -> usize {
    let resources = 0..problem.capacity().len();
    let by_volume = resources.map(|at| volume(kinds, at, problem.capacity()[at])).max();
    by_volume.unwrap_or(0).max(loners(problem, kinds))
}

/// The machines that one resource fills: plainly, and with needs rounded down to whole parts of a
/// machine by the dual feasible functions of Fekete and Schepers (2001).
fn volume(kinds: &[Kind], resource: usize, capacity: u64) -> usize {
    let capacity = u128::from(capacity);
    let machines = |whole: u128, size: &dyn Fn(u128) -> u128| {
        let sizes = kinds.iter().map(|k| size(k.need[resource].into()) * k.jobs.len() as u128);
        sizes.sum::<u128>().div_ceil(whole) as usize
    };
    let rounded = (1..=8).map(|parts| {
        machines(parts * capacity, &|need| match need * (parts + 1) {
            scaled if scaled.is_multiple_of(capacity) => need * parts,
            scaled => scaled / capacity * capacity,
        })
    });
    rounded.fold(machines(capacity, &|need| need), usize::max)
}

/// The size of a set of jobs of which no two fit one machine, chosen greedily.
fn loners(problem: &Problem, kinds: &[Kind]) -> usize {
    let (mut rooms, mut count, mut pairs) = (Vec::<Vec<u64>>::new(), 0, 0);
    for kind in kinds {
        let beside = rooms.iter().rev().position(|room| fits(kind.need, room));
        pairs += beside.unwrap_or(rooms.len());
        if beside.is_none() {
            let mut room = problem.capacity().to_vec();
            take(&mut room, kind.need);
            count += if fits(kind.need, &room) { 1 } else { kind.jobs.len() };
            rooms.push(room);
        }
        if pairs > MOST_PAIRS {
            break;
        }
    }
    count
}
