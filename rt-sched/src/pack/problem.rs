//! Jobs and the one size of machine that they are to be packed on.

use std::collections::HashMap;

use crate::input::Error;

/// The most jobs in a [`Problem`].
const MOST_JOBS: usize = 200_000;
/// The most resources in a [`Problem`].
const MOST_RESOURCES: u64 = 100;
/// The largest capacity. Differences of amounts then have a sign bit to spare.
const MOST_AMOUNT: u64 = 1 << 60;

/// Jobs that each need a whole amount of every resource, and what one machine has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    capacity: Vec<u64>,
    /// The needs of one job after another.
    needs: Vec<u64>,
}

impl Problem {
    /// A problem with no jobs yet. There are 1 to 100 resources, and a machine has some of each.
    pub fn new(capacity: Vec<u64>) -> Result<Self, Error> {
        Self::check_resources(capacity.len() as u64)?;
        if let Some(at) = capacity.iter().position(|has| !(1..=MOST_AMOUNT).contains(has)) {
            let cause = format!("a machine has {} of resource {}", capacity[at], at + 1);
            return Err(Error::new(cause, "give each a capacity from 1 to 2^60"));
        }
        Ok(Self { capacity, needs: Vec::new() })
    }

    pub(super) fn check_resources(count: u64) -> Result<(), Error> {
        if (1..=MOST_RESOURCES).contains(&count) {
            return Ok(());
        }
        let cause = format!("there are {count} resources");
        Err(Error::new(cause, format!("give from 1 to {MOST_RESOURCES}")))
    }

    /// Adds `count` jobs that each have `need`. Fails if such a job fits no machine.
    pub fn add(&mut self, need: &[u64], count: usize) -> Result<(), Error> {
        if need.len() != self.capacity.len() {
            let cause = format!("a job has {} needs", need.len());
            return Err(Error::new(cause, format!("give each {}", self.capacity.len())));
        }
        if let Some(at) = (0..need.len()).find(|at| count > 0 && need[*at] > self.capacity[*at]) {
            let (needs, has) = (need[at], self.capacity[at]);
            let cause = format!(
                "this job fits no machine: it needs {needs} of resource {}, and a machine has {has}",
                at + 1
            );
            return Err(Error::new(cause, "give a larger machine, or leave the job out"));
        }
        if count > MOST_JOBS - self.jobs() {
            let cause = format!("there are more than {MOST_JOBS} jobs");
            return Err(Error::new(cause, "pack them in parts"));
        }
        (0..count).for_each(|_| self.needs.extend(need));
        Ok(())
    }

    /// The number of jobs.
    pub fn jobs(&self) -> usize {
        self.needs.len() / self.capacity.len()
    }

    /// What a machine has of each resource.
    pub fn capacity(&self) -> &[u64] {
        &self.capacity
    }

    /// What a job needs of each resource. Jobs are numbered from 0 as they were added.
    pub fn need(&self, job: usize) -> &[u64] {
        let width = self.capacity.len();
        &self.needs[job * width..][..width]
    }

    /// The mean share of a machine's resources that `amounts` are.
    pub(super) fn bulk(&self, amounts: &[u64]) -> f64 {
        let shares = amounts.iter().zip(&self.capacity).map(|(a, c)| *a as f64 / *c as f64);
        shares.sum::<f64>() / amounts.len() as f64
    }

    /// The jobs, grouped by equal needs, the bulkiest first.
    pub(super) fn kinds(&self) -> Vec<Kind<'_>> {
        let (mut kinds, mut known) = (Vec::new(), HashMap::new());
        for job in 0..self.jobs() {
            let need = self.need(job);
            let index = *known.entry(need).or_insert_with(|| {
                kinds.push(Kind { need, bulk: self.bulk(need), jobs: Vec::new() });
                kinds.len() - 1
            });
            kinds[index].jobs.push(job);
        }
        kinds.sort_by(|a, b| b.bulk.total_cmp(&a.bulk));
        kinds
    }
}

/// The jobs that have one need.
#[derive(Clone, Debug)]
pub(super) struct Kind<'problem> {
    pub(super) need: &'problem [u64],
    pub(super) bulk: f64,
    pub(super) jobs: Vec<usize>,
}

/// The jobs of each machine.
pub(super) type Machines = Vec<Vec<usize>>;

/// Whether `need` is within `free` in every resource. It has no branch to mispredict.
pub(super) fn fits(need: &[u64], free: &[u64]) -> bool {
    need.iter().zip(free).fold(0, |signs, (need, free)| signs | free.wrapping_sub(*need)) >> 63 == 0
}

pub(super) fn take(free: &mut [u64], need: &[u64]) {
    free.iter_mut().zip(need).for_each(|(free, need)| *free -= need);
}

pub(super) fn give(free: &mut [u64], need: &[u64]) {
    free.iter_mut().zip(need).for_each(|(free, need)| *free += need);
}

/// What is left of a search's budget, in steps that each take about as long as an addition.
///
/// Counting steps and not time makes a search give the same answer on every machine.
#[derive(Debug)]
pub(super) struct Work(pub(super) u64);

impl Work {
    pub(super) fn spend(&mut self, steps: usize) {
        self.0 = self.0.saturating_sub(steps as u64);
    }

    /// Pays for comparing `count` needs of `width` resources.
    pub(super) fn compare(&mut self, count: usize, width: usize) {
        self.spend(count * (6 + width / 2));
    }

    pub(super) fn is_spent(&self) -> bool {
        self.0 == 0
    }

    /// Lets `part` spend up to `percent` of what is left.
    pub(super) fn lend<T>(&mut self, percent: u64, part: impl FnOnce(&mut Self) -> T) -> T {
        let mut loan = Self(self.0 / 100 * percent);
        self.0 -= loan.0;
        let result = part(&mut loan);
        self.0 += loan.0;
        result
    }
}
