//! A host with its VMs: [`Site`].

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rt_core::Fraction;
use rt_policy::share::utility::degradation_index;

use super::vm::{Grant, Vm};

/// Sums of shares may be off by this much of the whole.
pub(super) const ROUNDING: f64 = 1e-9;

/// What a host has. Its cores are shared in time, so only two things bind: the power of all of them,
/// and that no virtual core is faster than one of them.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Shape {
    pub(super) cores: u32,
    /// The MIPS of each core.
    pub(super) power: u64,
    /// In bytes, or `None` if memory is not enforced.
    pub(super) memory: Option<u64>,
}

impl Shape {
    pub(super) fn capacity(self) -> u64 {
        u64::from(self.cores) * self.power
    }

    /// The MIPS that `vm` can use here.
    pub(super) fn usable(self, vm: &Vm) -> u64 {
        u64::from(vm.cores) * vm.power.min(self.power)
    }

    /// The same, as a share of what it asks for.
    pub(super) fn ceiling(self, vm: &Vm) -> f64 {
        (self.power as f64 / vm.power as f64).min(1.0)
    }

    /// The most that each of `vms` could have: its ceiling, and its part of the memory. `None` if one
    /// has more cores than the host, or if they cannot all run in the memory.
    pub(super) fn most(self, vms: &[&Vm]) -> Option<Vec<Grant>> {
        if vms.iter().any(|vm| vm.cores > self.cores) {
            return None;
        }
        let whole = |vm: &&Vm| Grant { cpu: self.ceiling(vm), memory: 1.0 };
        let mut grants = Vec::from_iter(vms.iter().map(whole));
        let asked: f64 = vms.iter().map(|vm| vm.memory as f64).sum();
        let short = self.memory.map_or(0.0, |memory| asked - memory as f64);
        (short <= 0.0 || take_memory(vms, short, &mut grants)).then_some(grants)
    }
}

/// Takes `short` bytes from the VMs whose profiles allow it, first where a byte costs least revenue.
fn take_memory(vms: &[&Vm], mut short: f64, grants: &mut [Grant]) -> bool {
    let mut stretches = Vec::new();
    for (index, vm) in vms.iter().enumerate().filter(|(_, vm)| vm.memory > 0) {
        let mut dearest = 0.0_f64;
        for pair in vm.slowdown.memory_levels().windows(2).rev() {
            let bytes = (pair[1].0 - pair[0].0) * vm.memory as f64;
            // A cheap stretch is only reached through those above it.
            dearest = dearest.max(vm.price * (pair[1].1 - pair[0].1) / bytes);
            stretches.push((dearest, index, bytes));
        }
    }
    stretches.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, index, bytes) in stretches {
        let taken = bytes.min(short);
        grants[index].memory -= taken / vms[index].memory as f64;
        short -= taken;
    }
    short <= 0.0
}

/// Whether the aggregated degradation index of `vms` is within `bound`.
pub(super) fn keeps(bound: Fraction, vms: &[&Vm], grants: &[Grant]) -> bool {
    let tenants = vms.iter().zip(grants).map(|(vm, grant)| vm.tenant(vm.degradation(*grant)));
    degradation_index(&Vec::from_iter(tenants)).get() <= bound.get() + ROUNDING
}

/// What `vms` pay an hour.
pub(super) fn revenue(vms: &[&Vm], grants: &[Grant]) -> f64 {
    vms.iter().zip(grants).map(|(vm, grant)| vm.pay(*grant)).sum()
}

#[derive(Clone, Debug)]
pub(super) struct Guest {
    pub(super) vm: Vm,
    pub(super) grant: Grant,
    /// The core that each of its virtual cores counts against.
    homes: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(super) struct Site {
    pub(super) shape: Shape,
    guests: Vec<Guest>,
    /// The MIPS that the guests could use of each core.
    loads: Vec<u64>,
    sums: Sums,
}

/// What is asked of every host for every request, and so is kept ready.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    pub(super) unused_cores: u32,
    pub(super) virtual_cores: u64,
    /// The MIPS that the guests ask for.
    asked: f64,
    /// The MIPS that they could use.
    pub(super) wanted: u64,
    /// The MIPS that nobody is given.
    pub(super) free: f64,
    /// The bytes that they ask for.
    pub(super) memory: u64,
    /// What they pay an hour.
    pub(super) revenue: f64,
    /// The sum of the signatures of the shape and of the guests.
    pub(super) signature: u64,
}

impl Site {
    pub(super) fn new(shape: Shape) -> Self {
        let loads = vec![0; shape.cores as usize];
        let mut site = Self { shape, guests: Vec::new(), loads, sums: Sums::default() };
        site.sums.signature = BuildHasherDefault::<DefaultHasher>::new().hash_one(shape);
        site.admit(&[], &[]);
        site
    }

    pub(super) fn guests(&self) -> &[Guest] {
        &self.guests
    }

    pub(super) fn sums(&self) -> &Sums {
        &self.sums
    }

    /// The guests, and then `newcomers`. Grants are in this order too.
    pub(super) fn with<'a>(&'a self, newcomers: impl IntoIterator<Item = &'a Vm>) -> Vec<&'a Vm> {
        self.guests.iter().map(|guest| &guest.vm).chain(newcomers).collect()
    }

    /// Whether `vm` fits with nobody shrunk: each of its cores on an unused one or, with `sharing`, on
    /// one with enough power left.
    pub(super) fn fits(&self, vm: &Vm, sharing: bool) -> bool {
        let has_room = |load: &&u64| **load + vm.power <= self.shape.power;
        let has_cores = || {
            self.sums.unused_cores >= vm.cores
                || sharing && self.loads.iter().filter(has_room).count() >= vm.cores as usize
        };
        vm.power <= self.shape.power
            && self.sums.wanted + self.shape.usable(vm) <= self.shape.capacity()
            && self.shape.memory.is_none_or(|all| self.sums.memory.saturating_add(vm.memory) <= all)
            && has_cores()
    }

    /// A quick test that a full host fails: whether its power could keep `bound` with `vm` added.
    pub(super) fn could_take(&self, vm: &Vm, bound: Fraction) -> bool {
        let owed = (self.sums.asked + vm.asked()) * (1.0 - bound.get() - ROUNDING);
        vm.cores <= self.shape.cores && owed <= self.shape.capacity() as f64
    }

    /// Adds `newcomers`, each on the least loaded cores, and gives everyone `grants`.
    pub(super) fn admit(&mut self, newcomers: &[&Vm], grants: &[Grant]) {
        for &vm in newcomers {
            let mut homes = Vec::from_iter(0..self.loads.len());
            homes.select_nth_unstable_by_key(vm.cores as usize - 1, |at| (self.loads[*at], *at));
            let homes = homes[..vm.cores as usize].to_vec();
            homes.iter().for_each(|home| self.loads[*home] += vm.power.min(self.shape.power));
            self.sums.signature = self.sums.signature.wrapping_add(vm.signature());
            self.guests.push(Guest { vm: vm.clone(), grant: Grant::WHOLE, homes });
        }
        self.guests.iter_mut().zip(grants).for_each(|(guest, grant)| guest.grant = *grant);
        let guests = || self.guests.iter();
        let given: f64 = guests().map(|guest| guest.grant.cpu * guest.vm.asked()).sum();
        self.sums = Sums {
            unused_cores: self.loads.iter().filter(|load| **load == 0).count() as u32,
            virtual_cores: guests().map(|guest| u64::from(guest.vm.cores)).sum(),
            asked: guests().map(|guest| guest.vm.asked()).sum(),
            wanted: self.loads.iter().sum(),
            free: self.shape.capacity() as f64 - given,
            memory: guests().map(|guest| guest.vm.memory).fold(0, u64::saturating_add),
            revenue: guests().map(|guest| guest.vm.pay(guest.grant)).sum(),
            signature: self.sums.signature,
        };
    }

    /// Removes the guest `id`. The others keep their grants.
    pub(super) fn release(&mut self, id: usize) {
        let Some(at) = self.guests.iter().position(|guest| guest.vm.id == id) else { return };
        let Guest { vm, homes, .. } = self.guests.remove(at);
        homes.iter().for_each(|home| self.loads[*home] -= vm.power.min(self.shape.power));
        self.sums.signature = self.sums.signature.wrapping_sub(vm.signature());
        self.admit(&[], &[]);
    }
}
