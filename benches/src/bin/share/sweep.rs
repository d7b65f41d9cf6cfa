//! The fixed splits.
//!
//! To run every split would take hours. Under its own limits a job's rate hardly depends on the
//! others', so each job is measured at each of many amounts, and every split in whole percent of a core
//! or whole MiB is scored from those curves. The winner then runs in the contest like any other.

use rt_control::Allocation;
use rt_core::{Bytes, Cores};

use crate::crowd::Crowd;
use crate::mix::{Mix, Program};

/// In percent of a core. Those above 100 are for mixes of two jobs only.
const CPU_LEVELS: [usize; 14] = [5, 10, 13, 16, 20, 25, 32, 40, 50, 70, 95, 130, 160, 190];
/// In MiB of heap.
const HEAP_LEVELS: [usize; 15] =
    [22, 28, 36, 44, 54, 68, 86, 104, 120, 145, 170, 200, 222, 260, 300];
const CPU: usize = 200;

/// Pairs of an amount and the rate at it, by amount.
type Curve = Vec<(f64, f64)>;

pub(crate) fn show(allocation: Allocation) -> String {
    let (cpu, heap) = (allocation.cpu_cores.unwrap_or(0.0), allocation.heap_bytes.unwrap_or(0));
    format!("{:.0}%, {} MiB", 100.0 * cpu, heap >> 20)
}

fn limits(percent: f64, heap: Option<f64>) -> Allocation {
    let heap = heap.map(|mib| Bytes::mib(1).scale(mib));
    Allocation::new(Cores::new(percent / 100.0), None, heap)
}

fn equal_cpu(mix: &Mix) -> f64 {
    CPU as f64 / mix.jobs.len() as f64
}

/// The MiB that each job holds outside its heap.
fn rigid(mix: &Mix) -> Vec<f64> {
    let crowd = Crowd::fixed(mix, &vec![limits(equal_cpu(mix), Some(48.0)); mix.jobs.len()]);
    crowd.measure(0.5, 0.1).iter().map(|it| (it.resident - it.heap).max(0.0)).collect()
}

pub(crate) fn equal_split(mix: &Mix) -> Vec<Allocation> {
    vec![limits(equal_cpu(mix), None); mix.jobs.len()]
}

pub(crate) fn best_split(mix: &Mix) -> Vec<Allocation> {
    let split = best(&mean_over_phases(mix), CPU);
    eprintln!("{}: the best fixed split is {split:?}%", mix.name);
    split.into_iter().map(|cpu| limits(cpu as f64, None)).collect()
}

/// In MiB.
pub(crate) fn equal_heaps(mix: &Mix) -> Vec<u64> {
    let part = mix.memory as f64 / mix.jobs.len() as f64;
    rigid(mix).into_iter().map(|rigid| (part - rigid) as u64).collect()
}

pub(crate) fn best_heaps(mix: &Mix) -> Vec<u64> {
    let pool = mix.memory as f64 - rigid(mix).iter().sum::<f64>();
    let split = best(&simulated_curves(mix).unwrap_or_else(|| heap_curves(mix)), pool as usize);
    eprintln!("{}: the best fixed split is {split:?} MiB", mix.name);
    split.into_iter().map(|mib| mib as u64).collect()
}

/// A real trace changes too much from second to second to be measured briefly. So where all jobs are
/// ours, each has its whole run simulated with each size.
fn simulated_curves(mix: &Mix) -> Option<Vec<Curve>> {
    let of_job = |job: &Program| {
        let Program::Cached(cached) = job else { return None };
        let costs = cached.costs();
        let rate = |mib: usize| cached.simulate(Bytes::mib(mib as u64), costs, mix.measured);
        Some(HEAP_LEVELS.map(|mib| (mib as f64, rate(mib))).into())
    };
    mix.jobs.iter().map(of_job).collect()
}

/// The heaps are filled once and then shrunk, which takes no time. Rates are taken per CPU second,
/// which the rhythm of the quota does not blur.
fn heap_curves(mix: &Mix) -> Vec<Curve> {
    let programs = &mix.jobs;
    let (crowd, mut curves) = (Crowd::of(programs, None), vec![Curve::new(); programs.len()]);
    for (step, level) in HEAP_LEVELS.into_iter().rev().enumerate() {
        crowd.allot(&vec![limits(100.0, Some(level as f64)); programs.len()]);
        for (curve, used) in
            curves.iter_mut().zip(crowd.measure(if step == 0 { 7.0 } else { 0.2 }, 0.9))
        {
            curve.insert(0, (level as f64, used.rate / used.cores));
        }
    }
    eprintln!("{}: rates by MiB: {curves:.0?}", mix.name);
    curves
}

fn cpu_curves(mix: &Mix, programs: &[Program]) -> Vec<Curve> {
    let (crowd, mut curves) = (Crowd::of(programs, None), vec![Curve::new(); programs.len()]);
    for level in CPU_LEVELS.into_iter().filter(|level| *level < 100 || mix.jobs.len() == 2) {
        // As many at a time as the machine has room for, while the others are held down.
        let all: Vec<usize> = (0..programs.len()).collect();
        for batch in all.chunks((CPU - programs.len()) / level) {
            let own = |index| limits(if batch.contains(index) { level as f64 } else { 1.0 }, None);
            crowd.allot(&all.iter().map(own).collect::<Vec<_>>());
            let used = crowd.measure(0.3, 1.0);
            batch.iter().for_each(|index| curves[*index].push((level as f64, used[*index].rate)));
        }
    }
    eprintln!("{}: rates by percent: {curves:.0?}", mix.name);
    curves
}

/// A job with phases has the mean of their rates. Programs that are the same are measured once.
fn mean_over_phases(mix: &Mix) -> Vec<Curve> {
    let mut programs: Vec<Program> = mix.jobs.iter().flat_map(Program::steady).collect();
    programs.sort_by_key(|program| program.command(false));
    programs.dedup_by_key(|program| program.command(false));
    let curves = cpu_curves(mix, &programs);
    let of_job = |job: &Program| -> Curve {
        let position = |phase: &Program| {
            programs.iter().position(|it| it.command(false) == phase.command(false))
        };
        let own: Vec<&Curve> =
            job.steady().iter().filter_map(position).map(|at| &curves[at]).collect();
        let mean = |at: usize| own.iter().map(|curve| curve[at].1).sum::<f64>() / own.len() as f64;
        (0..own[0].len()).map(|at| (own[0][at].0, mean(at))).collect()
    };
    mix.jobs.iter().map(of_job).collect()
}

/// The rate at `amount`: nothing below the curve, straight between its points, and level beyond it.
/// More never makes a job slower, so where it seems to, the two points count as their mean.
fn rate_at(curve: &Curve, amount: f64) -> f64 {
    let smooth = |at: usize| {
        let mean = |from: usize, to: usize| {
            curve[from..=to].iter().map(|point| point.1).sum::<f64>() / (to + 1 - from) as f64
        };
        let lowest = |from| (at..curve.len()).map(|to| mean(from, to)).fold(f64::MAX, f64::min);
        (0..=at).map(lowest).fold(0.0, f64::max)
    };
    match curve.partition_point(|point| point.0 <= amount) {
        0 => 0.0,
        next if next == curve.len() => smooth(next - 1),
        next => {
            let part = (amount - curve[next - 1].0) / (curve[next].0 - curve[next - 1].0);
            smooth(next - 1) * (1.0 - part) + smooth(next) * part
        }
    }
}

/// Of all ways to split `pool`, that with the highest product of rates.
fn best(curves: &[Curve], pool: usize) -> Vec<usize> {
    // For each size of pool, the best split between the jobs so far, and its product.
    let mut table: Vec<(f64, Vec<usize>)> = vec![(f64::MIN, Vec::new()); pool + 1];
    table[0].0 = 0.0;
    for curve in curves {
        let own: Vec<f64> =
            (0..=pool).map(|it| rate_at(curve, it as f64).max(1e-300).ln()).collect();
        let extend = |size: usize| {
            let score = |amount: &usize| own[*amount] + table[size - amount].0;
            let amount = (0..=size).max_by(|a, b| score(a).total_cmp(&score(b))).unwrap_or(0);
            (score(&amount), [&table[size - amount].1[..], &[amount]].concat())
        };
        table = (0..=pool).map(extend).collect();
    }
    table.swap_remove(pool).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_split_stops_at_a_knee_and_is_not_lured_by_noise() {
        let linear = vec![(10.0, 10.0), (200.0, 200.0)];
        let knee = vec![(10.0, 10.0), (20.0, 20.0), (40.0, 26.0), (50.0, 14.0), (90.0, 20.0)];
        assert_eq!(best(&[linear.clone(), knee, linear], 200), [90, 20, 90]);
    }
}
