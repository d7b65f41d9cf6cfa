//! `auto` at three bounds, beside fixed heaps of many sizes.

use benches::{Percent, Row, Series, Suite};

use crate::program::{Program, Runs};
use crate::{Workload, degradation, peak, percent, time};

const BOUNDS: [u32; 3] = [3, 10, 30];
const ROUNDS: usize = 6;

pub(crate) fn report(suite: &mut Suite, workload: &Workload) {
    let Workload { name, program, args, sizes } = *workload;
    let autos = BOUNDS.map(|bound| format!("auto, max_slowdown: {bound}%"));
    let fixed = Vec::from_iter(sizes.iter().map(|size| format!("fixed, max: {size}MiB")));
    let mut rules = Vec::from_iter(autos.iter().chain(&fixed).map(String::as_str));
    rules.extend(["fixed"].into_iter().chain((name == "trees").then_some("m0")));
    let runs = Program::build(program, args).race(&rules, ROUNDS);

    let ladder = fixed.iter().map(String::as_str).chain(["fixed"]);
    let ladder = Vec::from_iter(ladder.map(|rule| point(&runs, rule)));
    eprintln!("{name}: the peaks and slowdowns of fixed heaps are {ladder:.3?}");
    for (bound, rule) in BOUNDS.into_iter().zip(&autos) {
        let case = format!("{name}, auto within {bound}%");
        let lost = degradation(&runs[rule.as_str()], &runs["fixed"]);
        suite.report(percent(format!("{case}: degradation"), &lost).at_most(bound.into()));
        let least = least_within(&ladder, f64::from(bound) / 100.0);
        let least =
            Series::new("the least fixed heap", [rt_core::Bytes::new(least as u64); ROUNDS]);
        let own = peak(&runs[rule.as_str()]);
        suite.report(Row::ratio(format!("{case}: peak memory"), &own, &least).at_most(1.15));
    }
    if name == "trees" {
        let (auto, m0) = (&runs[autos[1].as_str()], &runs["m0"]);
        suite.report(Row::ratio("trees: auto's peak memory", &peak(auto), &peak(m0)).at_most(0.6));
        suite.report(Row::ratio("trees: auto's time", &time(auto), &time(m0)).at_most(1.1));
    }
    let lost = degradation(&runs[fixed[0].as_str()], &runs["fixed"]).median();
    suite.report(Row::figure(
        format!("{name}: degradation with {} MiB", sizes[0]),
        Percent(100.0 * lost),
    ));
}

/// The peak in bytes, and the slowdown.
fn point(runs: &Runs<'_>, rule: &str) -> (f64, f64) {
    (peak(&runs[rule]).median(), degradation(&runs[rule], &runs["fixed"]).median())
}

/// The peak at which the straight lines between the points of `ladder` first come within `bound`.
fn least_within(ladder: &[(f64, f64)], bound: f64) -> f64 {
    let within =
        ladder.iter().position(|(_, lost)| *lost <= bound).expect("the last is the baseline");
    let Some((before, lost)) = within.checked_sub(1).map(|at| ladder[at]) else {
        return ladder[0].0;
    };
    let (peak, less) = ladder[within];
    before + (peak - before) * (lost - bound) / (lost - less)
}
