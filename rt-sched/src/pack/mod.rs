//! How few machines hold a set of jobs: vector bin packing.
//!
//! ```
//! use rt_sched::pack::{DEFAULT_EFFORT, Problem, Rule};
//!
//! let mut problem = Problem::new(vec![10, 10])?;
//! problem.add(&[4, 1], 2)?;
//! problem.add(&[6, 9], 2)?;
//! assert_eq!(problem.pack(Rule::FirstFit).machines, 3);
//! let best = problem.search(DEFAULT_EFFORT);
//! assert!(best.machines == 2 && best.is_proved());
//! # Ok::<(), rt_sched::Error>(())
//! ```

mod bound;
mod demands;
mod greedy;
mod knapsack;
mod problem;
mod relax;
mod rule;
mod search;
mod simplex;
mod squeeze;
#[cfg(test)]
mod tests;
mod vbp;

pub use demands::Demands;
pub use problem::Problem;
pub use rule::Rule;
pub(crate) use rule::imbalance;
use serde::Serialize;

use self::problem::{Machines, Work};

/// The budget of a search that takes about half a second, in millions of steps.
pub const DEFAULT_EFFORT: u64 = 500;

/// A machine for each job of a [`Problem`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Packing {
    /// The number of machines.
    pub machines: usize,
    /// No packing has fewer.
    pub lower_bound: usize,
    /// The machine of each job, from 0. Machines are in the order of their first jobs.
    pub assignment: Vec<usize>,
}

impl Packing {
    fn new(mut machines: Machines, lower_bound: usize) -> Self {
        machines.sort_by_cached_key(|jobs| jobs.iter().copied().min());
        let mut assignment = vec![0; machines.iter().map(Vec::len).sum()];
        for (machine, jobs) in machines.iter().enumerate() {
            jobs.iter().for_each(|job| assignment[*job] = machine);
        }
        Self { machines: machines.len(), lower_bound, assignment }
    }

    /// Whether it is proved to have the fewest machines.
    pub fn is_proved(&self) -> bool {
        self.machines == self.lower_bound
    }
}

impl Problem {
    /// Places the jobs in their order by `rule`, on a new machine only where no other has room.
    pub fn pack(&self, rule: Rule) -> Packing {
        Packing::new(greedy::place(self, 0..self.jobs(), rule), bound::quick(self, &self.kinds()))
    }

    /// Searches for the fewest machines, until it has a proof or has taken `effort` million steps.
    /// The same problem and effort give the same answer.
    pub fn search(&self, effort: u64) -> Packing {
        let (machines, bound) = search::run(self, &mut Work(effort.saturating_mul(1_000_000)));
        Packing::new(machines, bound)
    }
}
