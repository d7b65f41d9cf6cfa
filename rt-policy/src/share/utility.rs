//! Partial utility: what a shrunken job is worth to its owner, and whom to shrink.
//!
//! After J. Simão, *Economics-inspired Adaptive Resource Allocation and Scheduling for Cloud
//! Environments*, 2015, chapters 6 to 8. Power is in any one unit, such as cores or MIPS.

use rt_core::Fraction;
use serde::{Deserialize, Serialize};

/// Where each range of degradation but the first begins.
pub const STEPS: [f64; 4] = [0.2, 0.4, 0.6, 0.8];

/// A degradation that is computed may fall short of a step by rounding.
const ROUNDING: f64 = 1e-9;

/// How much a job's owner minds its being slowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// Background work, which gives way first.
    Low,
    /// The default.
    #[default]
    Medium,
    /// Urgent work.
    High,
}

impl Class {
    /// The price of a unit of power, as a share of the high class's.
    pub fn price(self) -> f64 {
        match self {
            Self::High => 1.0,
            Self::Medium => 0.8,
            Self::Low => 0.64,
        }
    }

    /// What its progress counts for. Jobs that gain alike share in this proportion.
    pub(super) fn weight(self) -> f64 {
        match self {
            Self::High => 4.0,
            Self::Medium => 2.0,
            Self::Low => 1.0,
        }
    }
}

/// What power is worth to a client in each range of degradation, as a share of its price.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Utility([f64; 5]);

impl Utility {
    /// `None` unless the first range is worth the whole price, and none more than the one before.
    pub fn new(by_range: [Fraction; 5]) -> Option<Self> {
        let by_range = by_range.map(Fraction::get);
        (by_range[0] == 1.0 && by_range.is_sorted_by(|a, b| a >= b)).then_some(Self(by_range))
    }

    /// The thesis's table for `class`.
    pub fn of(class: Class) -> Self {
        Self(match class {
            Class::High => [1.0, 0.8, 0.6, 0.2, 0.0],
            Class::Medium => [1.0, 1.0, 0.8, 0.6, 0.4],
            Class::Low => [1.0, 1.0, 0.9, 0.8, 0.6],
        })
    }

    /// The worth in each range, from the least degraded.
    pub fn by_range(self) -> [f64; 5] {
        self.0
    }

    /// What a job costs in the time in which it would cost `price` undegraded.
    pub fn cost(self, price: f64, degradation: Fraction) -> f64 {
        price * (1.0 - degradation.get()) * self.0[range(degradation)]
    }
}

fn range(degradation: Fraction) -> usize {
    STEPS.iter().filter(|step| degradation.get() + ROUNDING >= **step).count()
}

/// A job, as far as shrinking is concerned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tenant {
    /// What it has asked for.
    pub power: f64,
    /// What no step takes it under.
    pub least: f64,
    /// Its class.
    pub class: Class,
    /// The share of `power` that it is not given.
    pub degradation: Fraction,
}

impl Tenant {
    /// A tenant that has all its `power`, and no minimum.
    pub fn new(power: f64, class: Class) -> Self {
        Self { power, least: 0.0, class, degradation: Fraction::default() }
    }

    /// The power that it is given.
    pub fn given(&self) -> f64 {
        self.power * (1.0 - self.degradation.get())
    }

    /// The power that it has after every step.
    pub(crate) fn smallest(&self) -> f64 {
        (self.power * (1.0 - STEPS[STEPS.len() - 1])).max(self.least).min(self.power)
    }

    /// Moves it to its next range, or to its minimum, and gives the power that this frees.
    fn step(&mut self) -> f64 {
        let Some(next) = STEPS.get(range(self.degradation)) else { return 0.0 };
        let (before, most) = (self.given(), 1.0 - self.least / self.power);
        self.degradation = Fraction::clamped(next.min(most).max(self.degradation.get()));
        before - self.given()
    }
}

/// The aggregated degradation index: the share of all that is asked for that is not given.
pub fn degradation_index(tenants: &[Tenant]) -> Fraction {
    let (given, asked) = tenants
        .iter()
        .fold((0.0, 0.0), |(given, asked), tenant| (given + tenant.given(), asked + tenant.power));
    Fraction::clamped((asked - given) / asked)
}

/// Moves each of `tenants` in turn to its next range, in rounds, until the power freed reaches `needed`.
/// They are taken in the order given. `None` if every step together frees too little.
pub fn shrink(tenants: &[Tenant], needed: f64) -> Option<Vec<Tenant>> {
    let (mut shrunk, mut freed) = (tenants.to_vec(), 0.0);
    let is_enough = |freed: f64| freed >= needed - ROUNDING * needed.abs();
    for turn in 0..STEPS.len() * shrunk.len() {
        if is_enough(freed) {
            break;
        }
        freed += shrunk[turn % tenants.len()].step();
    }
    is_enough(freed).then_some(shrunk)
}
