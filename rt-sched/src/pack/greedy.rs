//! Packings that never take a step back.

use super::Rule;
use super::problem::{Kind, Machines, Problem, fits, take};

/// So many machines are passed over together if none of them can hold a job.
const BLOCK: usize = 32;
/// About the most steps that filling the machines may take.
const MOST_LOOKS: usize = 200_000_000;

/// Puts each of `jobs` in turn on a machine that is in use, or else on a new one.
pub(super) fn place(problem: &Problem, jobs: impl Iterator<Item = usize>, rule: Rule) -> Machines {
    let capacity = problem.capacity();
    let width = capacity.len() + 1;
    // What is left over is mostly much of one resource and none of another, which the greatest
    // amounts of a block would hide. So the least share is kept as one more resource.
    let least_share = |amounts: &[u64]| {
        let shares = amounts.iter().zip(capacity).map(|(a, c)| *a as f64 / *c as f64);
        (shares.fold(1.0, f64::min) * 1e15) as u64
    };
    let (mut machines, mut free, mut blocks) = (Machines::new(), Vec::new(), Vec::new());
    let mut wanted = Vec::new();
    for job in jobs {
        let need = problem.need(job);
        wanted.clear();
        wanted.extend(need.iter().copied().chain([least_share(need)]));
        let hopeful = blocks.chunks(width).enumerate().filter(|(_, most)| fits(&wanted, most));
        let fitting = hopeful.flat_map(|(block, _)| {
            let rooms = free[block * BLOCK * width..].chunks(width).take(BLOCK);
            (block * BLOCK..).zip(rooms).filter(|(_, room)| fits(need, room))
        });
        let scored = fitting.map(|(machine, room)| (machine, rule.score(need, room, capacity)));
        let machine = rule.choose(scored).unwrap_or(machines.len());
        if machine == machines.len() {
            machines.push(Vec::new());
            free.extend(capacity.iter().copied().chain([0]));
            blocks.resize(machines.len().div_ceil(BLOCK) * width, 0);
        }
        machines[machine].push(job);
        let room = &mut free[machine * width..][..width];
        take(room, need);
        room[width - 1] = least_share(room);
        let most = &mut blocks[machine / BLOCK * width..][..width];
        most.fill(0);
        for room in free[machine / BLOCK * BLOCK * width..].chunks(width).take(BLOCK) {
            most.iter_mut().zip(room).for_each(|(most, room)| *most = (*most).max(*room));
        }
    }
    machines
}

/// Fills one machine after another: with the bulkiest job that is left, and then each time with
/// the job that leaves the least room, squared so that it is left evenly.
pub(super) fn fill(problem: &Problem, kinds: &[Kind]) -> Machines {
    let capacity = problem.capacity();
    let scales: Vec<f64> = capacity.iter().map(|has| 1.0 / *has as f64).collect();
    let sample = (MOST_LOOKS / problem.jobs().max(1) / (capacity.len() + 6)).max(8);
    let mut left: Vec<(&[u64], &[usize])> =
        kinds.iter().map(|it| (it.need, &it.jobs[..])).collect();
    let (mut machines, mut first, mut emptied) = (Machines::new(), 0, 0);
    while first < left.len() {
        let (mut free, mut jobs, mut next) = (capacity.to_vec(), Vec::new(), Some(first));
        while let Some((at, (job, rest))) =
            next.and_then(|at| Some((at, left[at].1.split_first()?)))
        {
            take(&mut free, left[at].0);
            jobs.push(*job);
            left[at].1 = rest;
            emptied += usize::from(rest.is_empty());
            let room = |at: usize| {
                let rooms = free.iter().zip(left[at].0).zip(&scales);
                rooms
                    .map(|((free, need), scale)| ((free - need) as i64 as f64 * scale).powi(2))
                    .sum()
            };
            // Of many kinds, every so many are looked at, and others each time.
            let stride = (left.len() - first).div_ceil(sample);
            let looks =
                (first + (machines.len() + jobs.len()) % stride..left.len()).step_by(stride);
            let fitting = looks.filter(|at| !left[*at].1.is_empty() && fits(left[*at].0, &free));
            next = Rule::BestFit.choose(fitting.map(|at| (at, room(at))));
        }
        machines.push(jobs);
        if 8 * emptied > left.len() {
            left.retain(|it| !it.1.is_empty());
            (first, emptied) = (0, 0);
        }
        first += left[first..].iter().take_while(|it| it.1.is_empty()).count();
    }
    machines
}
