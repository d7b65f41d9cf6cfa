//! Checks what the jobs of a file come `after`, and puts them in an order in which they can be submitted.

use std::collections::{BTreeSet, HashMap};

use super::{Array, JobSpec};
use crate::error::{Fault, quoted};

/// The positions of `jobs`, as they are listed but each behind its forerunners. An error comes with the
/// position of the job whose `after` is at fault.
pub(super) fn order(jobs: &[JobSpec]) -> Result<Vec<usize>, (usize, Fault)> {
    let forerunners = positions(jobs)?;
    let mut followers = vec![Vec::new(); jobs.len()];
    for (at, own) in forerunners.iter().enumerate() {
        own.iter().for_each(|forerunner| followers[*forerunner].push(at));
    }
    let mut unmet = Vec::from_iter(forerunners.iter().map(Vec::len));
    let mut ready = BTreeSet::from_iter((0..jobs.len()).filter(|at| unmet[*at] == 0));
    let mut order = Vec::new();
    while let Some(at) = ready.pop_first() {
        order.push(at);
        for &follower in &followers[at] {
            unmet[follower] -= 1;
            ready.extend((unmet[follower] == 0).then_some(follower));
        }
    }
    let Some(stuck) = unmet.iter().position(|count| *count > 0) else { return Ok(order) };
    // Each job that is left waits for another that is, so a long enough walk ends within a cycle.
    let next = |at: &usize| forerunners[*at].iter().copied().find(|it| unmet[*it] > 0);
    let within = std::iter::successors(Some(stuck), next).skip(jobs.len());
    let first = within.take(jobs.len()).min().unwrap_or(stuck);
    let rest = std::iter::successors(next(&first), next).take_while(|at| *at != first);
    let mut names =
        Vec::from_iter([first].into_iter().chain(rest).map(|at| quoted(&jobs[at].name)));
    if names.len() > 6 {
        names.splice(5.., ["others".to_owned()]);
    }
    let cause = format!("jobs wait in a cycle: {} after {}", names.join(" after "), names[0]);
    Err((first, Fault::new(cause, "remove one of these names from `after`")))
}

/// The positions of each job's forerunners.
fn positions(jobs: &[JobSpec]) -> Result<Vec<Vec<usize>>, (usize, Fault)> {
    let known: HashMap<&str, usize> =
        jobs.iter().enumerate().map(|(at, job)| (job.name.as_str(), at)).collect();
    let position = |name: &String| {
        known.get(name.as_str()).copied().ok_or_else(|| {
            let remedy = match Array::split(name) {
                (array, Some(_)) if known.contains_key(array) => "name the whole array",
                _ => "name a job of this file",
            };
            Fault::new(format!("`after` names {}, and there is no such job", quoted(name)), remedy)
        })
    };
    let own = |(at, job): (usize, &JobSpec)| {
        job.needs.after.iter().map(position).collect::<Result<_, _>>().map_err(|fault| (at, fault))
    };
    jobs.iter().enumerate().map(own).collect()
}
