//! Instance types, and the searches among them: [`Catalogue`].
//!
//! Amounts are whole numbers, one for each [`Resource`] of the catalogue and in its order.

use super::patterns::Patterns;
use super::programme::Programme;
use super::{DEFAULT_EFFORT, Method, Resource};
use crate::input::{Error, quoted};

/// The most types in a catalogue.
const MOST_TYPES: usize = 5_000;
/// The most instances that a demand may need.
pub(super) const MOST_INSTANCES: u64 = 1_000_000;

/// A size that can be rented.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InstanceType {
    /// What the provider calls it.
    pub(crate) name: String,
    /// What it has of each resource.
    pub(crate) size: Vec<u64>,
    /// What it costs for an hour.
    pub(crate) price: f64,
    /// Where it costs that, if the list says so.
    pub(crate) region: Option<String>,
}

impl InstanceType {
    /// A type of that `size`, at a `price` by the hour.
    pub(crate) fn new(name: impl Into<String>, size: impl Into<Vec<u64>>, price: f64) -> Self {
        Self { name: name.into(), size: size.into(), price, region: None }
    }
}

/// How many to take of each type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Choice {
    /// A count for each type, in the catalogue's order.
    pub(crate) counts: Vec<u64>,
    /// Whether no other set is better by the method's own measure. If not, the search ran out.
    pub(crate) proved: bool,
}

/// The machines that hold a set of instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Machines {
    /// The fewest that were found.
    pub(crate) count: u64,
    /// Whether fewer cannot do.
    pub(crate) proved: bool,
}

/// Instance types, and the provider's machines, which are all alike.
#[derive(Clone, Debug)]
pub(crate) struct Catalogue {
    pub(crate) types: Vec<InstanceType>,
    pub(super) resources: Vec<Resource>,
    pub(crate) machine: Vec<u64>,
    /// What its reader has left out or chosen, in sentences.
    pub(crate) notes: Vec<String>,
    nodes: u64,
}

impl Catalogue {
    /// A catalogue whose machine has, of each resource, the most that any type has.
    pub(crate) fn new(types: Vec<InstanceType>) -> Result<Self, Error> {
        let empty = || Error::new("the catalogue is empty", "list at least one instance type");
        let count = types.first().ok_or_else(empty)?.size.len();
        check_types(types.len())?;
        if let Some(it) = types.iter().find(|it| it.size.iter().all(|&amount| amount == 0)) {
            let cause = format!("the type {} has no size", quoted(&it.name));
            return Err(Error::new(cause, "give it one, or remove it"));
        }
        let most = |resource| types.iter().map(|it| it.size[resource]).fold(0, u64::max);
        let (machine, resources) =
            ((0..count).map(most).collect(), Resource::ALL[..count].to_vec());
        Ok(Self { machine, resources, types, notes: Vec::new(), nodes: DEFAULT_EFFORT })
    }

    /// The same types on machines of this `size`.
    pub(crate) fn on_machines(self, size: impl Into<Vec<u64>>) -> Result<Self, Error> {
        let machine = size.into();
        match self.types.iter().find(|it| !covers(&machine, &it.size)) {
            Some(it) => Err(Error::new(
                format!("the type {} fits no machine", quoted(&it.name)),
                "give a larger machine, or remove the type",
            )),
            None => Ok(Self { machine, ..self }),
        }
    }

    /// Lets each answer take this many `nodes` of branch and bound.
    pub(crate) fn with_budget(self, nodes: u64) -> Self {
        Self { nodes, ..self }
    }

    /// The set that `method` picks to cover `demand`.
    pub(crate) fn choose(&self, method: Method, demand: &[u64]) -> Result<Choice, Error> {
        match method {
            Method::Cheapest => self.cheapest(demand),
            Method::Greedy => self.greedy_set(demand),
            Method::Exact => self.exact_set(demand),
        }
    }

    /// The covering set that costs least.
    pub(crate) fn cheapest(&self, demand: &[u64]) -> Result<Choice, Error> {
        self.least(demand, self.types.iter().map(|it| it.price).collect())
    }

    /// GreedySet: the covering set with the least [`Self::fractional_machines`]. Ties go to the
    /// least surplus, then to the fewest instances, then to types that are listed later.
    pub(crate) fn greedy_set(&self, demand: &[u64]) -> Result<Choice, Error> {
        self.least(demand, self.shares())
    }

    /// ExactSet: the covering set that really fits on the fewest machines, and among those the one
    /// that GreedySet prefers.
    pub(crate) fn exact_set(&self, demand: &[u64]) -> Result<Choice, Error> {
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
    pub(crate) fn machines(&self, counts: &[u64]) -> Machines {
        let (patterns, loads) = Patterns::within(self, counts);
        let (choice, count) =
            Programme::holding(counts).on_fewest(&patterns, loads).solve_with_machines(self.nodes);
        let least = self.least_machines(&self.total(counts));
        Machines { count, proved: choice.proved && patterns.are_all || count == least }
    }

    /// The sum, over instances, of the share of a machine that each takes of its scarcest resource.
    pub(crate) fn fractional_machines(&self, counts: &[u64]) -> f64 {
        self.shares().iter().zip(counts).map(|(share, &count)| share * count as f64).sum()
    }

    /// What `counts` of the types cost for an hour.
    pub(crate) fn price(&self, counts: &[u64]) -> f64 {
        self.types.iter().zip(counts).map(|(it, &count)| it.price * count as f64).sum()
    }

    /// What `counts` of the types have of each resource.
    pub(crate) fn total(&self, counts: &[u64]) -> Vec<u64> {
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

    pub(super) fn shares(&self) -> Vec<f64> {
        self.types.iter().map(|it| self.parts_of_machine(&it.size).fold(0.0, f64::max)).collect()
    }

    fn least(&self, demand: &[u64], costs: Vec<f64>) -> Result<Choice, Error> {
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
    fn cover(&self, demand: &[u64], costs: Vec<f64>) -> Result<Programme, Error> {
        let is_offered = |resource: usize| self.types.iter().any(|it| it.size[resource] > 0);
        if let Some(lacking) = (0..demand.len()).find(|&it| demand[it] > 0 && !is_offered(it)) {
            let cause =
                format!("no type in the catalogue has any {}", self.resources[lacking].names()[0]);
            return Err(Error::new(cause, "add one that has, or do not ask for it"));
        }
        // With the demand fixed, the least surplus is the least that is supplied.
        let supplied = self.types.iter().map(|it| self.parts_of_machine(&it.size).sum()).collect();
        let objectives = vec![costs, supplied, vec![1.0; self.types.len()]];
        Programme::covering(&self.types, demand, objectives).ok_or_else(|| {
            Error::new(
                format!("the demand needs over {MOST_INSTANCES} instances"),
                "check its units",
            )
        })
    }
}

pub(super) fn check_types(count: usize) -> Result<(), Error> {
    if count > MOST_TYPES {
        let cause = format!("the catalogue has over {MOST_TYPES} types");
        return Err(Error::new(cause, "keep those of one region"));
    }
    Ok(())
}

pub(super) fn covers(larger: &[u64], smaller: &[u64]) -> bool {
    larger.iter().zip(smaller).all(|(has, needs)| has >= needs)
}

/// The copies of `size` that cover `demand` in the resources that it has.
pub(super) fn copies_to_cover(size: &[u64], demand: &[u64]) -> u64 {
    let needed = size.iter().zip(demand).filter(|(has, _)| **has > 0);
    needed.map(|(&has, needs)| needs.div_ceil(has)).fold(0, u64::max)
}
