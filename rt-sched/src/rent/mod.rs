//! Which instance types cover a demand: the cheapest set, and GreedySet and ExactSet (after Zhang,
//! 2015, chapter 5).

mod catalogue;
mod file;
mod patterns;
mod programme;
#[cfg(test)]
mod tests;

use std::path::Path;

use rt_core::{Bytes, Cores};

pub(crate) use self::catalogue::{Catalogue, InstanceType};
use self::file::Resource;
use crate::input::Error;
use crate::model::{MILLIONTHS, millionths};

/// The nodes of branch and bound that one search may take, unless it is told otherwise.
pub const DEFAULT_EFFORT: u64 = 20_000;

/// An amount of each resource that is stated.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    /// CPU.
    pub cores: Option<Cores>,
    /// Memory.
    pub memory: Option<Bytes>,
    /// Local disk.
    pub disk: Option<Bytes>,
    /// Whole GPUs.
    pub gpus: Option<u64>,
}

impl Size {
    fn get(self, resource: Resource) -> Option<u64> {
        match resource {
            Resource::Cores => self.cores.map(|cores| millionths(cores.get())),
            Resource::Memory => self.memory.map(Bytes::get),
            Resource::Disk => self.disk.map(Bytes::get),
            Resource::Gpus => self.gpus,
        }
    }

    fn of(resources: &[Resource], amounts: &[u64]) -> Self {
        let get = |resource| resources.iter().position(|it| *it == resource).map(|at| amounts[at]);
        Self {
            cores: get(Resource::Cores).and_then(|amount| Cores::new(amount as f64 / MILLIONTHS)),
            memory: get(Resource::Memory).map(Bytes::new),
            disk: get(Resource::Disk).map(Bytes::new),
            gpus: get(Resource::Gpus),
        }
    }
}

/// What a set of instances is to have least of. Ties go to the least surplus, and then to the fewest
/// instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Its price.
    Cheapest,
    /// GreedySet: [`Rental::fractional_machines`].
    Greedy,
    /// ExactSet: the whole machines that hold it, and then as GreedySet.
    Exact,
}

/// A set of instances that covers a demand.
#[derive(Clone, Debug, PartialEq)]
pub struct Rental {
    /// The name of each type that is taken, with its count, in the catalogue's order.
    pub instances: Vec<(String, u64)>,
    /// What they cost for an hour.
    pub price_per_hour: f64,
    /// What they have in all.
    pub total: Size,
    /// The sum, over instances, of the share of a machine that each takes of its scarcest resource.
    pub fractional_machines: f64,
    /// The fewest machines that were found to hold them.
    pub machines: u64,
    /// Whether fewer machines cannot do.
    pub machines_proved: bool,
    /// Whether no other set is better by the method's own measure. If not, the search ran out.
    pub proved: bool,
}

/// A demand, and the instance types to cover it from.
#[derive(Clone, Debug)]
pub struct Order {
    catalogue: Catalogue,
    demand: Vec<u64>,
}

impl Order {
    /// Reads the table of types at `path`. Cores and memory count, and whatever else `demand` or
    /// `machine` states. A `machine` hosts instances: of what it leaves open, it has the most that any
    /// type has.
    ///
    /// # Errors
    /// If the table is faulty or empty, or a type fits no machine.
    pub fn read(path: &Path, demand: Size, machine: Size) -> Result<Self, Error> {
        Self::read_region(path, None, demand, machine)
    }

    /// As [`Order::read`], for the rows of one `region`. With none, each type has its lowest price.
    ///
    /// # Errors
    /// The same, and if no row is of that region.
    pub fn read_region(
        path: &Path,
        region: Option<&str>,
        demand: Size,
        machine: Size,
    ) -> Result<Self, Error> {
        let counts = |it: &Resource| {
            matches!(it, Resource::Cores | Resource::Memory)
                || demand.get(*it).or(machine.get(*it)).is_some()
        };
        let resources = Vec::from_iter(Resource::ALL.into_iter().filter(counts));
        let catalogue = Catalogue::read(path, &resources, region)?;
        let most = resources.iter().zip(&catalogue.machine);
        let size = Vec::from_iter(most.map(|(it, &most)| machine.get(*it).unwrap_or(most)));
        let demand = resources.iter().map(|it| demand.get(*it).unwrap_or(0)).collect();
        Ok(Self { catalogue: catalogue.on_machines(size)?, demand })
    }

    /// Lets each search take so many nodes of branch and bound.
    pub fn with_effort(self, effort: u64) -> Self {
        Self { catalogue: self.catalogue.with_budget(effort), ..self }
    }

    /// What was left out of the table, or chosen from it, in sentences.
    pub fn notes(&self) -> &[String] {
        &self.catalogue.notes
    }

    /// The region in which the type of this `name` has its price, if the table has regions.
    pub fn region_of(&self, name: &str) -> Option<&str> {
        self.catalogue.types.iter().find(|it| it.name == name)?.region.as_deref()
    }

    /// What a machine has of the resources that count.
    pub fn machine(&self) -> Size {
        Size::of(&self.catalogue.resources, &self.catalogue.machine)
    }

    /// The set that `method` picks. It covers the demand even if the search runs out.
    ///
    /// # Errors
    /// If no type has a resource that is asked for, or it takes over a million instances of one.
    pub fn fill(&self, method: Method) -> Result<Rental, Error> {
        let Self { catalogue, demand } = self;
        let choice = catalogue.choose(method, demand)?;
        let taken = catalogue.types.iter().zip(&choice.counts).filter(|it| *it.1 > 0);
        let machines = catalogue.machines(&choice.counts);
        Ok(Rental {
            instances: taken.map(|(it, &count)| (it.name.clone(), count)).collect(),
            price_per_hour: catalogue.price(&choice.counts),
            total: Size::of(&catalogue.resources, &catalogue.total(&choice.counts)),
            fractional_machines: catalogue.fractional_machines(&choice.counts),
            machines: machines.count,
            machines_proved: machines.proved,
            proved: choice.proved,
        })
    }
}
