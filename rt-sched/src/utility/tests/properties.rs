//! What holds for any hosts and requests.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rt_core::Fraction;
use rt_policy::share::utility::Utility;
use rt_policy::share::{Class, Slowdown};

use crate::engine::Change;
use crate::scenario::tests::{outcomes, run};
use crate::utility::centre::Centre;
use crate::utility::site::{Shape, keeps, revenue};
use crate::utility::vm::{Grant, Vm, step_shares};
use crate::utility::{Algorithm, Settings, divide, steps};

fn config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// A few hosts, with `requests` of all sizes. Those that are `timed` come and go, and have profiles.
fn scenario(rng: &mut Rng, requests: usize, timed: bool) -> String {
    let mut text = format!("seed: {}\nhosts:\n", rng.u32(..));
    for _ in 0..rng.usize(1..=3) {
        let (cores, power, memory) = (rng.u32(1..=3), rng.u32(1000..3000), rng.u32(4..16));
        _ = writeln!(text, "- {{ cores: {cores}, power: {power} MIPS, memory: {memory}GB }}");
    }
    text += "requests:\n";
    for _ in 0..requests {
        let (cores, power, memory) = (rng.u32(1..=2), rng.u32(300..2600), rng.u32(1..5));
        let class = ["high", "medium", "low"][rng.usize(..3)];
        _ = write!(
            text,
            "- {{ cores: {cores}, power: {power} MIPS, memory: {memory}GB, class: {class}, "
        );
        let length = ["term", "duration", "profile: Cargo.toml, duration"][rng.usize(..3)];
        _ = match timed {
            true => writeln!(text, "at: {}h, {length}: {}min }}", rng.u32(..6), rng.u32(30..300)),
            false => writeln!(text, "term: 1h }}"),
        };
    }
    text
}

fn vms(rng: &mut Rng, count: usize) -> Vec<Vm> {
    let vm = |id| {
        let class = [Class::High, Class::Medium, Class::Low][rng.usize(..3)];
        Vm {
            id,
            cores: 1,
            power: rng.u64(500..2600),
            memory: 0,
            class,
            price: 0.2 + 2.0 * rng.f64(),
            utility: Utility::of(class),
            slowdown: Arc::new(Slowdown::default()),
            has_term: true,
        }
    };
    (0..count).map(vm).collect()
}

/// The highest revenue of all combinations of `shares`. With `fill`, one VM takes what the others leave.
fn by_trying_all(
    shape: Shape,
    vms: &[&Vm],
    bound: Fraction,
    shares: &[f64],
    fill: bool,
) -> Option<f64> {
    let mut best = None::<f64>;
    for combination in 0..shares.len().pow(vms.len() as u32) {
        let share = |at: usize| shares[combination / shares.len().pow(at as u32) % shares.len()];
        let grant = |at: usize| Grant { cpu: share(at).min(shape.ceiling(vms[at])), memory: 1.0 };
        let grants = Vec::from_iter((0..vms.len()).map(grant));
        let used: f64 = vms.iter().zip(&grants).map(|(vm, it)| vm.asked() * it.cpu).sum();
        let left = shape.capacity() as f64 - used;
        for filler in (0..vms.len()).filter(|_| left > -1e-6) {
            let (mut grants, vm) = (grants.clone(), vms[filler]);
            if fill {
                grants[filler].cpu =
                    (grants[filler].cpu + left / vm.asked()).min(shape.ceiling(vm));
            }
            let earned = revenue(vms, &grants);
            if best.is_none_or(|best| earned > best) && keeps(bound, vms, &grants) {
                best = Some(earned);
            }
        }
    }
    best
}

fn are_near(a: Option<f64>, b: Option<f64>) -> bool {
    a.is_some() == b.is_some() && (a.unwrap_or(0.0) - b.unwrap_or(0.0)).abs() < 1e-4
}

proptest! {
    #![proptest_config(config(24))]

    /// `outcomes` checks the capacities, that no job is lost, and that two runs agree.
    #[test]
    fn every_strategy_keeps_capacity_and_the_bound_and_loses_no_job(seed: u64, bound in 0..70) {
        let names = Algorithm::NAMES.map(|(name, _)| name);
        let text = scenario(&mut Rng::with_seed(seed), 9, true)
            + &format!("utility: {{ max_degradation: {bound}% }}\nschedulers: {names:?}");
        let (jobs, outcomes) = outcomes(&text);
        for (name, outcome) in outcomes.iter().filter(|(name, _)| *name != "oversubscription") {
            let mut running = BTreeMap::<usize, &Change>::new();
            for instant in outcome.trace.chunk_by(|a, b| a.at == b.at) {
                running.extend(instant.iter().map(|change| (change.job, change)));
                running.retain(|_, change| !change.slots.is_empty());
                for admitted in instant.iter().filter(|it| jobs[it.job].submit == it.at) {
                    let there = || running.values().filter(|it| it.slots[0].host == admitted.slots[0].host);
                    // A grant is rounded down to whole MIPS.
                    let given: u64 = there().map(|it| it.grant.cpu + 1).sum();
                    let asked: u64 = there().map(|it| jobs[it.job].demand.cpu).sum();
                    prop_assert!(100 * given >= (100 - bound as u64) * asked, "{name}:\n{text}");
                }
            }
        }
    }

    #[test]
    fn margin_is_between_the_heuristics_and_the_optimum_and_near_the_optimum(seed: u64) {
        let text = scenario(&mut Rng::with_seed(seed), 7, false)
            + "schedulers: [min, max, min-class, max-class, random, optimal, margin, exact]";
        let revenues = Vec::from_iter(run(&text).rows.iter().map(|row| row.summary.revenue));
        let (margin, exact) = (revenues[6], revenues[7]);
        prop_assert!(revenues[..4].iter().all(|it| margin >= it - 1e-6), "{revenues:?}\n{text}");
        prop_assert!(revenues.iter().all(|it| exact >= it - 1e-4), "{revenues:?}\n{text}");
        prop_assert!(margin >= 0.98 * exact, "{revenues:?}\n{text}");
    }

    #[test]
    fn a_host_is_divided_as_well_as_by_trying_everything(seed: u64, bound in 0.2..0.9) {
        let (mut rng, bound) = (Rng::with_seed(seed), Fraction::clamped(bound));
        let shape = Shape { cores: rng.u32(1..=2), power: rng.u64(1500..2700), memory: None };
        let vms = vms(&mut rng, 4);
        let vms = Vec::from_iter(&vms);
        let earned = |(grants, _): (Option<Vec<Grant>>, bool)| grants.map(|it| revenue(&vms, &it));
        let at_steps = by_trying_all(shape, &vms, bound, &Vec::from_iter(step_shares()), false);
        prop_assert!(are_near(earned(steps::best(shape, &vms, bound)), at_steps));
        let ends = [1.0, 0.800_001, 0.600_001, 0.400_001, 0.200_001, 0.2];
        let anywhere = by_trying_all(shape, &vms, bound, &ends, true);
        prop_assert!(are_near(earned(divide::best(shape, &vms, bound, u32::MAX)), anywhere));
    }

    #[test]
    fn exact_is_the_best_of_all_placements(seed: u64) {
        let (mut rng, settings) = (Rng::with_seed(seed), Settings::default());
        let shapes = [1, 2].map(|cores| Shape { cores, power: rng.u64(1000..2700), memory: None });
        let vms = vms(&mut rng, 5);
        let earned = |placement: usize| {
            let on_host = |host: usize| {
                let here = vms.iter().filter(|vm| placement / 3_usize.pow(vm.id as u32) % 3 == host);
                let here = Vec::from_iter(here);
                let grants = divide::best(shapes[host], &here, settings.max_degradation, u32::MAX).0;
                Some(revenue(&here, &grants?))
            };
            Some(on_host(0)? + on_host(1)?)
        };
        let best = (0..3_usize.pow(5)).filter_map(earned).reduce(f64::max);
        let mut centre = Centre::new(shapes, Algorithm::Exact, &settings);
        centre.place(&vms);
        prop_assert!(are_near(Some(centre.sites().iter().map(|it| it.sums().revenue).sum()), best));
    }
}
