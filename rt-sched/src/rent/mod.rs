//! Which instance types cover a demand: the cheapest set, and GreedySet and ExactSet (after Zhang,
//! 2015, chapter 5).
//!
//! Amounts are whole numbers, one for each resource, in any unit and in the same order everywhere.
//!
//! ```
//! use rt_sched::rent::{Catalogue, InstanceType};
//!
//! let types = vec![InstanceType::new("a", [5, 3], 0.5), InstanceType::new("b", [2, 4], 0.3)];
//! let catalogue = Catalogue::new(types)?.on_machines([7, 7])?;
//! assert_eq!(catalogue.greedy_set(&[6, 14])?.counts, [0, 4]);
//! assert_eq!(catalogue.exact_set(&[6, 14])?.counts, [2, 2]);
//! # Ok::<(), rt_sched::rent::RentError>(())
//! ```

mod file;
mod patterns;
mod programme;
#[cfg(test)]
mod tests;

pub use self::file::Resource;
use self::patterns::Patterns;
use self::programme::Programme;

/// The most types in a catalogue.
pub const MOST_TYPES: usize = 5_000;
/// The most instances that a demand may need.
pub const MOST_INSTANCES: u64 = 1_000_000;
/// The nodes of branch and bound that one answer may take, unless the catalogue is told otherwise.
pub const DEFAULT_NODES: u64 = 20_000;

/// A size that can be rented.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InstanceType {
    /// What the provider calls it.
    pub name: String,
    /// What it has of each resource.
    pub size: Vec<u64>,
    /// What it costs for an hour.
    pub price: f64,
}

impl InstanceType {
    /// A type of that `size`, at a `price` by the hour.
    pub fn new(name: impl Into<String>, size: impl Into<Vec<u64>>, price: f64) -> Self {
        Self { name: name.into(), size: size.into(), price }
    }
}

/// How many to take of each type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// A count for each type, in the catalogue's order.
    pub counts: Vec<u64>,
    /// Whether no other set is better by the method's own measure. If not, the search ran out.
    pub proved: bool,
}

/// The machines that hold a set of instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Machines {
    /// The fewest that were found.
    pub count: u64,
    /// Whether fewer cannot do.
    pub proved: bool,
}

/// Why there is no answer. Resources are numbered from 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RentError {
    /// There is nothing to choose from.
    #[error("the catalogue is empty; list at least one instance type")]
    Empty,
    /// There are over [`MOST_TYPES`].
    #[error("the catalogue has over {MOST_TYPES} types; keep those of one region")]
    TooManyTypes,
    /// Sizes, the machine and the demand do not count the same resources.
    #[error("{0} does not have one amount for each resource of the catalogue")]
    Uneven(String),
    /// A type has no resources, or no price that can be paid.
    #[error("the type `{0}` has no size or no price; give it both")]
    Useless(String),
    /// A type is larger than the machine.
    #[error("the type `{0}` fits no machine; give a larger machine, or remove the type")]
    TooLarge(String),
    /// The demand has a resource that no type has.
    #[error("no type has any of resource {0}; add a type that has, or do not ask for it")]
    NotOffered(usize),
    /// The demand needs over [`MOST_INSTANCES`].
    #[error("the demand needs over {MOST_INSTANCES} instances; check its units")]
    TooMuch,
}

/// Instance types, and the provider's machines, which are all alike.
#[derive(Clone, Debug)]
pub struct Catalogue {
    types: Vec<InstanceType>,
    machine: Vec<u64>,
    nodes: u64,
}

impl Catalogue {
    /// A catalogue whose machine has, of each resource, the most that any type has.
    pub fn new(types: Vec<InstanceType>) -> Result<Self, RentError> {
        let resources = types.first().ok_or(RentError::Empty)?.size.len();
        if types.len() > MOST_TYPES {
            return Err(RentError::TooManyTypes);
        }
        for it in &types {
            if it.size.len() != resources {
                return Err(RentError::Uneven(format!("the type `{}`", it.name)));
            }
            if it.size.iter().all(|&amount| amount == 0) || !(0.0..=f64::MAX).contains(&it.price) {
                return Err(RentError::Useless(it.name.clone()));
            }
        }
        let most = |resource| types.iter().map(|it| it.size[resource]).fold(0, u64::max);
        Ok(Self { machine: (0..resources).map(most).collect(), types, nodes: DEFAULT_NODES })
    }

    /// The same types on machines of this `size`.
    pub fn on_machines(self, size: impl Into<Vec<u64>>) -> Result<Self, RentError> {
        let machine = size.into();
        if machine.len() != self.machine.len() {
            return Err(RentError::Uneven("the machine".into()));
        }
        match self.types.iter().find(|it| !covers(&machine, &it.size)) {
            Some(it) => Err(RentError::TooLarge(it.name.clone())),
            None => Ok(Self { machine, ..self }),
        }
    }

    /// Lets each answer take this many `nodes` of branch and bound.
    pub fn with_budget(self, nodes: u64) -> Self {
        Self { nodes, ..self }
    }

    /// The types, in their order.
    pub fn types(&self) -> &[InstanceType] {
        &self.types
    }

    /// The size of a machine.
    pub fn machine(&self) -> &[u64] {
        &self.machine
    }

    /// The covering set that costs least.
    pub fn cheapest(&self, demand: &[u64]) -> Result<Choice, RentError> {
        self.least(demand, self.types.iter().map(|it| it.price).collect())
    }

    /// GreedySet: the covering set with the least [`Self::fractional_machines`]. Ties go to the
    /// least surplus, then to the fewest instances, then to types that are listed later.
    pub fn greedy_set(&self, demand: &[u64]) -> Result<Choice, RentError> {
        self.least(demand, self.shares())
    }

    /// ExactSet: the covering set that really fits on the fewest machines, and among those the one
    /// that GreedySet prefers.
    pub fn exact_set(&self, demand: &[u64]) -> Result<Choice, RentError> {
        let greedy = self.greedy_set(demand)?;
        if self.machines(&greedy.counts).count == self.least_machines(demand) {
            return Ok(Choice { proved: true, ..greedy });
        }
        let (patterns, loads) = Patterns::around(self, &greedy.counts);
        let programme = self.cover(demand, self.shares())?;
        let programme = programme.starting_from(greedy.counts).on_fewest(&patterns, loads);
        let (choice, machines) = programme.solve_with_machines(self.nodes);
        let proved = choice.proved && patterns.are_all || machines == self.least_machines(demand);
        Ok(Choice { proved, ..choice })
    }

    /// The machines that hold `counts` of the types.
    pub fn machines(&self, counts: &[u64]) -> Machines {
        let (patterns, loads) = Patterns::within(self, counts);
        let (choice, count) =
            Programme::holding(counts).on_fewest(&patterns, loads).solve_with_machines(self.nodes);
        let least = self.least_machines(&self.total(counts));
        Machines { count, proved: choice.proved && patterns.are_all || count == least }
    }

    /// The sum, over instances, of the share of a machine that each takes of its scarcest resource.
    pub fn fractional_machines(&self, counts: &[u64]) -> f64 {
        self.shares().iter().zip(counts).map(|(share, &count)| share * count as f64).sum()
    }

    /// What `counts` of the types cost for an hour.
    pub fn price(&self, counts: &[u64]) -> f64 {
        self.types.iter().zip(counts).map(|(it, &count)| it.price * count as f64).sum()
    }

    /// What `counts` of the types have of each resource.
    pub fn total(&self, counts: &[u64]) -> Vec<u64> {
        let of = |resource: usize| {
            let each = self.types.iter().zip(counts);
            each.map(|(it, &n)| it.size[resource].saturating_mul(n)).fold(0, u64::saturating_add)
        };
        (0..self.machine.len()).map(of).collect()
    }

    fn least_machines(&self, demand: &[u64]) -> u64 {
        copies_to_cover(&self.machine, demand)
    }

    fn parts_of_machine(&self, size: &[u64]) -> impl Iterator<Item = f64> {
        size.iter().zip(&self.machine).map(|(&has, &of)| has as f64 / of.max(1) as f64)
    }

    fn shares(&self) -> Vec<f64> {
        self.types.iter().map(|it| self.parts_of_machine(&it.size).fold(0.0, f64::max)).collect()
    }

    fn least(&self, demand: &[u64], costs: Vec<f64>) -> Result<Choice, RentError> {
        // In a provider's list, most types cost more than enough copies of some other.
        let is_undercut = |index: usize| {
            let size = &self.types[index].size;
            self.types.iter().zip(&costs).any(|(other, cost)| {
                size.iter().zip(&other.size).all(|(&needs, &has)| needs == 0 || has > 0)
                    && cost * (copies_to_cover(&other.size, size) as f64) < 0.999_999 * costs[index]
            })
        };
        let undercut = Vec::from_iter((0..costs.len()).filter(|&index| is_undercut(index)));
        Ok(self.cover(demand, costs)?.without(&undercut).solve(self.nodes))
    }

    /// The programme that covers `demand` at the least of `costs`, with GreedySet's ties.
    fn cover(&self, demand: &[u64], costs: Vec<f64>) -> Result<Programme, RentError> {
        if demand.len() != self.machine.len() {
            return Err(RentError::Uneven("the demand".into()));
        }
        let is_offered = |resource: usize| self.types.iter().any(|it| it.size[resource] > 0);
        if let Some(lacking) = (0..demand.len()).find(|&it| demand[it] > 0 && !is_offered(it)) {
            return Err(RentError::NotOffered(lacking));
        }
        // With the demand fixed, the least surplus is the least that is supplied.
        let supplied = self.types.iter().map(|it| self.parts_of_machine(&it.size).sum()).collect();
        let objectives = vec![costs, supplied, vec![1.0; self.types.len()]];
        Programme::covering(&self.types, demand, objectives).ok_or(RentError::TooMuch)
    }
}

fn covers(larger: &[u64], smaller: &[u64]) -> bool {
    larger.iter().zip(smaller).all(|(has, needs)| has >= needs)
}

/// The copies of `size` that cover `demand` in the resources that it has.
fn copies_to_cover(size: &[u64], demand: &[u64]) -> u64 {
    let needed = size.iter().zip(demand).filter(|(has, _)| **has > 0);
    needed.map(|(&has, needs)| needs.div_ceil(has)).fold(0, u64::max)
}
