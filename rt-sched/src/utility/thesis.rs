//! The algorithms of Simão (2015), each for one request: the host, and everyone's grants there.

use std::cmp::Reverse;

use fastrand::Rng;
use rt_core::Fraction;
use rt_policy::share::utility::shrink;

use super::site::{ROUNDING, Shape, Site, keeps};
use super::vm::{Grant, Vm, step_shares};
use super::{Fit, Settings};

pub(super) type Offer = (usize, Vec<Grant>);

/// Whom a heuristic shrinks first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Order {
    largest: bool,
    by_class: bool,
}

impl Order {
    pub(super) const MIN: Self = Self { largest: false, by_class: false };
    pub(super) const MAX: Self = Self { largest: true, by_class: false };
    pub(super) const MIN_CLASS: Self = Self { largest: false, by_class: true };
    pub(super) const MAX_CLASS: Self = Self { largest: true, by_class: true };
    pub(super) const ALL: [Self; 4] = [Self::MIN, Self::MAX, Self::MIN_CLASS, Self::MAX_CLASS];

    fn of(self, site: &Site) -> Vec<usize> {
        let mut order = Vec::from_iter(0..site.guests().len());
        order.sort_by_key(|index| {
            let vm = &site.guests()[*index].vm;
            let size = vm.asked() as i64;
            (self.by_class.then_some(vm.class), if self.largest { -size } else { size })
        });
        order
    }
}

/// Among the hosts where `vm` fits whole, the first with most unused cores, or with fewest.
pub(super) fn base(sites: &[Site], vm: &Vm, settings: &Settings) -> Option<Offer> {
    let fitting = sites.iter().enumerate().filter(|(_, site)| site.fits(vm, settings.core_sharing));
    let (host, site) = fitting.min_by_key(|(_, site)| match settings.fit {
        Fit::Increasing => -i64::from(site.sums().unused_cores),
        Fit::Decreasing => i64::from(site.sums().unused_cores),
    })?;
    Some((host, site.shape.most(&site.with([vm]))?))
}

/// The first host with most cores to spare, which may be fewer than none, whatever its power.
pub(super) fn oversubscribe(sites: &[Site], vm: &Vm) -> Option<Offer> {
    let could_hold = |(_, site): &(usize, &Site)| {
        let memory = site.sums().memory.saturating_add(vm.memory);
        vm.cores <= site.shape.cores && site.shape.memory.is_none_or(|all| memory <= all)
    };
    let spare = |site: &Site| i64::from(site.shape.cores) - site.sums().virtual_cores as i64;
    let hosts = sites.iter().enumerate().filter(could_hold);
    let (host, site) = hosts.min_by_key(|(_, site)| Reverse(spare(site)))?;
    Some((host, alike(site.shape, &site.with([vm]))?))
}

/// The largest share that all of `vms` can have. What slow cores keep from one goes to the others.
pub(super) fn alike(shape: Shape, vms: &[&Vm]) -> Option<Vec<Grant>> {
    let mut grants = shape.most(vms)?;
    let mut order = Vec::from_iter(0..vms.len());
    order.sort_by(|a, b| grants[*a].cpu.total_cmp(&grants[*b].cpu));
    let (mut room, mut asked) =
        (shape.capacity() as f64, vms.iter().map(|vm| vm.asked()).sum::<f64>());
    for index in order {
        grants[index].cpu = grants[index].cpu.min(room / asked);
        room -= grants[index].cpu * vms[index].asked();
        asked -= vms[index].asked();
    }
    Some(grants)
}

/// Base, or else the host with most free power that can make room within the bound.
pub(super) fn heuristic(
    sites: &[Site],
    vm: &Vm,
    order: Order,
    settings: &Settings,
) -> Option<Offer> {
    base(sites, vm, settings).or_else(|| {
        let mut hosts = Vec::from_iter(0..sites.len());
        // Rounded, so that hosts with the same VMs tie.
        hosts.sort_by_cached_key(|host| Reverse((sites[*host].sums().free * 1e3).round() as i64));
        hosts.into_iter().find_map(|host| {
            let site = &sites[host];
            Some((host, make_room(site, vm, || order.of(site), settings.max_degradation)?))
        })
    })
}

/// Base, or else the hosts in random order, each with a random half of its VMs.
pub(super) fn random(sites: &[Site], vm: &Vm, rng: &mut Rng, settings: &Settings) -> Option<Offer> {
    let mut shuffled = |count: usize, kept: usize| {
        let mut all = Vec::from_iter(0..count);
        rng.shuffle(&mut all);
        all.truncate(kept);
        all
    };
    base(sites, vm, settings).or_else(|| {
        shuffled(sites.len(), sites.len()).into_iter().find_map(|host| {
            let count = sites[host].guests().len();
            let victims = || shuffled(count, count / 2);
            Some((host, make_room(&sites[host], vm, victims, settings.max_degradation)?))
        })
    })
}

/// Shrinks `victims` by the supervisor's steps, until `vm` has all that the host's cores can give it.
fn make_room(
    site: &Site,
    vm: &Vm,
    victims: impl FnOnce() -> Vec<usize>,
    bound: Fraction,
) -> Option<Vec<Grant>> {
    if !site.could_take(vm, bound) {
        return None;
    }
    let vms = site.with([vm]);
    let mut grants = site.shape.most(&vms)?;
    grants.iter_mut().zip(site.guests()).for_each(|(grant, guest)| grant.cpu = guest.grant.cpu);
    let victims = victims();
    let tenant = |index: &usize| vms[*index].tenant(Fraction::clamped(1.0 - grants[*index].cpu));
    let needed = site.shape.usable(vm) as f64 - site.sums().free;
    let slack = ROUNDING * site.shape.capacity() as f64 / 2.0;
    let shrunk = shrink(&Vec::from_iter(victims.iter().map(tenant)), needed - slack)?;
    for (index, tenant) in victims.into_iter().zip(shrunk) {
        grants[index].cpu = 1.0 - tenant.degradation.get();
    }
    keeps(bound, &vms, &grants).then_some(grants)
}

/// Gives free power back by the same steps, in rounds, first to those who are shrunk last.
pub(super) fn restore(site: &Site, order: Order) -> Option<Vec<Grant>> {
    let mut grants = site.shape.most(&site.with([]))?;
    let (mut free, order) = (site.sums().free, order.of(site));
    grants.iter_mut().zip(site.guests()).for_each(|(grant, guest)| grant.cpu = guest.grant.cpu);
    for &index in step_shares().flat_map(|_| order.iter().rev()) {
        let (vm, share) = (&site.guests()[index].vm, &mut grants[index].cpu);
        let above = step_shares().rev().find(|step| *step > *share + ROUNDING);
        let next = above.unwrap_or(1.0).min(site.shape.ceiling(vm));
        let more = (next - *share) * vm.asked();
        if more <= free + ROUNDING * vm.asked().min(site.shape.capacity() as f64) / 2.0 {
            (*share, free) = (next, free - more);
        }
    }
    Some(grants)
}
