//! The best combination of steps on one host.
//!
//! Of the combinations that use the same power only the best can matter. So trying them all takes time
//! in proportion to the VMs times the amounts of power, and not to 5^VMs.

use rt_core::Fraction;

use super::site::{Shape, keeps};
use super::vm::{Grant, Vm, step_shares};

/// Every step of a whole number of MIPS is a whole number of these parts of one.
const PARTS: f64 = 5.0;
/// More ways than this for one host take over 100 MiB.
const MOST_WAYS: usize = 2_000_000;

/// The best way for the VMs so far to use some amount of power.
#[derive(Clone, Copy, Default)]
struct Way {
    used: u64,
    revenue: f64,
    /// The share of the last of them.
    share: f64,
    /// The place of the way of those before it.
    before: usize,
}

/// The grants with the highest revenue in which each of `vms` is at a step, or at its ceiling, and
/// whether all could be tried.
pub(super) fn best(shape: Shape, vms: &[&Vm], bound: Fraction) -> (Option<Vec<Grant>>, bool) {
    let Some(most) = shape.most(vms) else { return (None, true) };
    if vms.iter().map(|vm| shape.usable(vm)).sum::<u64>() <= shape.capacity() {
        return (keeps(bound, vms, &most).then_some(most), true);
    }
    // To use more power for less revenue is only of use if the best of all breaks the bound.
    for (only_rising, tried) in [(true, 1), (false, usize::MAX)] {
        let Some(layers) = ways(shape, vms, &most, only_rising) else { return (None, false) };
        let grants_of = |mut way: usize| {
            let mut grants = most.clone();
            for (grant, layer) in grants.iter_mut().zip(&layers[1..]).rev() {
                (grant.cpu, way) = (layer[way].share, layer[way].before);
            }
            grants
        };
        let ends = &layers[vms.len()];
        let mut order = Vec::from_iter((0..ends.len()).rev());
        order.sort_by(|a, b| ends[*b].revenue.total_cmp(&ends[*a].revenue));
        let found = order.into_iter().take(tried).map(grants_of).find(|it| keeps(bound, vms, it));
        if found.is_some() {
            return (found, true);
        }
    }
    (None, true)
}

/// The ways for no VM, for the first, for the first two and so on, each by the power that it uses.
fn ways(shape: Shape, vms: &[&Vm], most: &[Grant], only_rising: bool) -> Option<Vec<Vec<Way>>> {
    let capacity = shape.capacity() * PARTS as u64;
    let (mut layers, mut count) = (vec![vec![Way::default()]], 0);
    for (index, (vm, most)) in vms.iter().zip(most).enumerate() {
        let mut layer = Vec::new();
        for share in step_shares().map(|share| share.min(most.cpu)) {
            let pay = vm.pay(Grant { cpu: share, ..*most });
            let parts = (share * vm.asked() * PARTS).round() as u64;
            let longer = layers[index].iter().enumerate().map(|(before, way)| Way {
                used: way.used + parts,
                revenue: way.revenue + pay,
                share,
                before,
            });
            layer.extend(longer.take_while(|way| way.used <= capacity));
        }
        layer.sort_by(|a, b| a.used.cmp(&b.used).then(b.revenue.total_cmp(&a.revenue)));
        layer.dedup_by(|next, kept| {
            next.used == kept.used || only_rising && next.revenue < kept.revenue
        });
        layer.shrink_to_fit();
        count += layer.len();
        if count > MOST_WAYS {
            return None;
        }
        layers.push(layer);
    }
    Some(layers)
}
