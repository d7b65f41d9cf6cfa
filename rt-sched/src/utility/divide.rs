//! The most profitable division of one host's power, at any degradation.
//!
//! Within a range of degradation a VM pays in proportion to its power, and at the end of a range its
//! pay drops. With a range chosen for each VM, the best division is therefore a fractional knapsack.
//! The ranges are chosen by branch and bound: an open VM stands in with the concave hull of its pay,
//! and only the VM at which the power runs out can be worth less than its hull.

use rt_core::Fraction;
use rt_policy::share::utility::STEPS;

use super::site::{ROUNDING, Shape, keeps, revenue};
use super::vm::{Grant, LEAST_SHARE, Vm};

/// A range does not include its end, so a VM is shrunk to this much short of it.
const SHORT_OF_END: f64 = 1e-6;

/// A share, and the pay for it.
type Point = (f64, f64);

/// A stretch of one VM's shares over which its pay rises evenly.
struct Stretch {
    vm: usize,
    /// `None` on the hull.
    range: Option<usize>,
    power: f64,
    pay_per_power: f64,
}

struct Search<'a> {
    vms: &'a [&'a Vm],
    most: Vec<Grant>,
    capacity: f64,
    bound: Fraction,
    /// For each VM, the lowest point of each range, from the best range.
    floors: Vec<Vec<Point>>,
    /// The best paid first.
    stretches: Vec<Stretch>,
    effort: u32,
    best: Option<(f64, Vec<Grant>)>,
}

/// The grants with the highest revenue that keep `bound`, and whether that is certain: the search
/// stops after `effort` branches.
pub(super) fn best(
    shape: Shape,
    vms: &[&Vm],
    bound: Fraction,
    effort: u32,
) -> (Option<Vec<Grant>>, bool) {
    let Some(most) = shape.most(vms) else { return (None, true) };
    if !keeps(bound, vms, &most) {
        return (None, true);
    }
    if vms.iter().map(|vm| shape.usable(vm)).sum::<u64>() <= shape.capacity() {
        return (Some(most), true);
    }
    let capacity = shape.capacity() as f64;
    if vms.iter().map(|vm| vm.asked()).sum::<f64>() * (1.0 - bound.get() - ROUNDING) > capacity {
        return (None, true);
    }

    let floors = Vec::from_iter(vms.iter().zip(&most).map(|(vm, most)| floors(vm, *most)));
    let mut stretches = Vec::new();
    for (index, (vm, floors)) in vms.iter().zip(&floors).enumerate() {
        let top = most[index].cpu;
        let mut add = |range, from: Point, to: Point| {
            let power = (to.0 - from.0) * vm.asked();
            if power > 0.0 {
                stretches.push(Stretch {
                    vm: index,
                    range,
                    power,
                    pay_per_power: (to.1 - from.1) / power,
                });
            }
        };
        let extended = |floor: Point| (top, floor.1 / floor.0 * top);
        let hull = hull(floors.iter().rev().copied().chain([extended(floors[0])]));
        hull.windows(2).for_each(|pair| add(None, pair[0], pair[1]));
        floors.iter().enumerate().for_each(|(range, at)| add(Some(range), *at, extended(*at)));
    }
    stretches.sort_by(|a, b| b.pay_per_power.total_cmp(&a.pay_per_power));
    let mut search = Search { vms, most, capacity, bound, floors, stretches, effort, best: None };
    search.branch(&mut vec![None; vms.len()]);
    (search.best.map(|(_, grants)| grants), search.effort > 0)
}

/// The lowest point of each range that `vm` can reach. Ranges of the same utility count as one.
fn floors(vm: &Vm, most: Grant) -> Vec<Point> {
    let (efficiency, least) = (vm.slowdown.with_memory(most.memory), LEAST_SHARE.min(most.cpu));
    let (utility, mut floors) = (vm.utility.by_range(), Vec::new());
    for (range, end) in STEPS.into_iter().enumerate() {
        let share = (1.0 - end + SHORT_OF_END) / efficiency;
        if utility[range + 1] < utility[range] && share > least && share <= most.cpu {
            floors.push(share);
        }
    }
    floors.push(least);
    floors.into_iter().map(|cpu| (cpu, vm.pay(Grant { cpu, ..most }))).collect()
}

/// The upper hull of `points`, which rise.
fn hull(points: impl Iterator<Item = Point>) -> Vec<Point> {
    let mut hull: Vec<Point> = Vec::new();
    for point in points {
        while let [.., a, b] = hull[..]
            && (b.1 - a.1) * (point.0 - a.0) <= (point.1 - a.1) * (b.0 - a.0)
        {
            hull.pop();
        }
        hull.push(point);
    }
    hull
}

impl Search<'_> {
    /// Tries the divisions in which each VM is in its one of `ranges`, if it has one, or a better.
    fn branch(&mut self, ranges: &mut [Option<usize>]) {
        let Some(effort) = self.effort.checked_sub(1) else { return };
        self.effort = effort;
        let (mut grants, mut room, mut limit) = (self.most.clone(), self.capacity, 0.0);
        for (index, floors) in self.floors.iter().enumerate() {
            let (share, pay) = floors[ranges[index].unwrap_or(floors.len() - 1)];
            grants[index].cpu = share;
            (room, limit) = (room - share * self.vms[index].asked(), limit + pay);
        }
        if room < -ROUNDING * self.capacity {
            return;
        }
        let mut last = None;
        for stretch in self.stretches.iter().filter(|it| it.range == ranges[it.vm]) {
            if room <= 0.0 {
                break;
            }
            let power = stretch.power.min(room);
            let share = &mut grants[stretch.vm].cpu;
            *share = (*share + power / self.vms[stretch.vm].asked()).min(self.most[stretch.vm].cpu);
            (room, limit) = (room - power, limit + power * stretch.pay_per_power);
            last = Some(stretch.vm);
        }
        let known = self.best.as_ref().map_or(f64::NEG_INFINITY, |best| best.0);
        let enough = limit * (1.0 - ROUNDING);
        if known >= enough {
            return;
        }
        let earned = revenue(self.vms, &grants);
        if earned > known && keeps(self.bound, self.vms, &grants) {
            self.best = Some((earned, grants));
        }
        if let Some(vm) = last.filter(|vm| ranges[*vm].is_none() && earned < enough) {
            for range in 0..self.floors[vm].len() {
                ranges[vm] = Some(range);
                self.branch(ranges);
            }
            ranges[vm] = None;
        }
    }
}
