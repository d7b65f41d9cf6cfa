//! A request as partial utility sees it, what it is given, and what it pays for that.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rt_core::Fraction;
use rt_policy::share::utility::{STEPS, Tenant, Utility};
use rt_policy::share::{Class, Slowdown};

/// No strategy but oversubscription leaves a VM less than the last step does.
pub(super) const LEAST_SHARE: f64 = 1.0 - STEPS[STEPS.len() - 1];

/// The shares of its power that a VM has at each step, from the whole.
pub(super) fn step_shares() -> impl DoubleEndedIterator<Item = f64> {
    [0.0].into_iter().chain(STEPS).map(|step| 1.0 - step)
}

#[derive(Clone, Debug)]
pub(super) struct Vm {
    /// Its place among the requests.
    pub(super) id: usize,
    pub(super) cores: u32,
    /// The MIPS of each of its cores.
    pub(super) power: u64,
    /// In bytes.
    pub(super) memory: u64,
    pub(super) class: Class,
    /// What it pays an hour undegraded.
    pub(super) price: f64,
    pub(super) utility: Utility,
    pub(super) slowdown: Arc<Slowdown>,
    /// It stays for a time, and not until its work is done.
    pub(super) has_term: bool,
}

/// The shares of what it asks for that a VM is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Grant {
    pub(super) cpu: f64,
    pub(super) memory: f64,
}

impl Grant {
    pub(super) const WHOLE: Self = Self { cpu: 1.0, memory: 1.0 };
}

impl Vm {
    /// The MIPS of all its cores.
    pub(super) fn asked(&self) -> f64 {
        f64::from(self.cores) * self.power as f64
    }

    /// A VM that is short of memory wastes part of its power, and that part counts as not given.
    pub(super) fn degradation(&self, grant: Grant) -> Fraction {
        Fraction::clamped(1.0 - grant.cpu * self.slowdown.with_memory(grant.memory))
    }

    /// What it pays an hour.
    pub(super) fn pay(&self, grant: Grant) -> f64 {
        self.utility.cost(self.price, self.degradation(grant))
    }

    pub(super) fn tenant(&self, degradation: Fraction) -> Tenant {
        let mut tenant = Tenant::new(self.asked(), self.class);
        tenant.degradation = degradation;
        tenant
    }

    /// The same for VMs that are worth the same on any host.
    pub(super) fn signature(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.cores, self.power, self.memory, self.price.to_bits()).hash(&mut hasher);
        self.utility.by_range().map(f64::to_bits).hash(&mut hasher);
        for (share, speed) in self.slowdown.memory_levels() {
            (share.to_bits(), speed.to_bits()).hash(&mut hasher);
        }
        hasher.finish()
    }
}
