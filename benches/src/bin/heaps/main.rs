//! The example programs under each heap rule, beside a fixed heap at the maximum.
//!
//! Each workload has the cases `rules`, which for `trees` also draws a plot, and `bounds`. The workload
//! `scrolling` is `tiles` with a working set that moves.

mod bounds;
mod program;

use benches::pinned::Run;
use benches::{Percent, Plot, Row, Series, Suite};
use rt_policy::{Estimate, HeapRule, Yield, YieldKind};

use self::program::{Program, Runs};

const MATRICES: [&str; 4] = ["m0", "m1", "m2", "m3"];

const ROUNDS: usize = 2;

#[derive(Clone, Copy)]
struct Workload {
    name: &'static str,
    program: &'static str,
    args: &'static [&'static str],
    /// The MiB of the fixed heaps between which the least one within each bound is looked for.
    sizes: &'static [u32],
}

const WORKLOADS: [Workload; 4] = [
    Workload { name: "trees", program: "trees", args: &[], sizes: &[50, 70, 100, 150, 220] },
    Workload { name: "tiles", program: "tiles", args: &[], sizes: &[180, 200, 230, 255] },
    Workload {
        name: "scrolling",
        program: "tiles",
        args: &["--side", "80", "--scroll", "16", "--views", "20000"],
        sizes: &[50, 65, 85, 115],
    },
    Workload { name: "svm", program: "svm", args: &[], sizes: &[50, 70, 95, 120] },
];

/// The two rules that have a knob, each at a setting below and above its default.
const CURVES: [(&str, [&str; 3]); 2] = [
    ("MemBalancer", ["balancer, time_price: 1MiB", "balancer", "balancer, time_price: 40MiB"]),
    ("auto", ["auto, max_slowdown: 30%", "auto", "auto, max_slowdown: 3%"]),
];

fn main() {
    let mut suite = Suite::from_args();
    for workload @ Workload { name, program, args, .. } in WORKLOADS {
        if suite.wants(&format!("bounds, {name}")) {
            bounds::report(&mut suite, &workload);
        }
        if !suite.wants(&format!("rules, {name}")) {
            continue;
        }
        let mut rules: Vec<&str> = HeapRule::all().map(|rule| rule.name()).collect();
        if name == "trees" {
            rules.extend(CURVES.iter().flat_map(|(_, [low, _, high])| [low, high]));
        }
        let runs = Program::build(program, args).race(&rules, ROUNDS);
        for rule in &rules[1..] {
            report_rule(&mut suite, &format!("{name}, {rule}"), &runs[rule], &runs["fixed"]);
        }
        report_targets(&mut suite, name, &runs);
        if name == "trees" {
            draw_curves(&runs);
        }
    }
    suite.finish();
}

fn peak(runs: &Series<Run>) -> Series<rt_core::Bytes> {
    runs.map(|run| run.peak)
}

fn time(runs: &Series<Run>) -> Series<std::time::Duration> {
    runs.map(|run| run.time)
}

fn savings(runs: &Series<Run>, fixed: &Series<Run>) -> Series<f64> {
    peak(runs).combine(&peak(fixed), "savings", |a, b| 1.0 - a.get() as f64 / b.get() as f64)
}

fn degradation(runs: &Series<Run>, fixed: &Series<Run>) -> Series<f64> {
    time(runs).combine(&time(fixed), "degradation", |a, b| a.div_duration_f64(*b) - 1.0)
}

fn percent(case: String, shares: &Series<f64>) -> Row {
    Row::figure(case, Percent(100.0 * shares.median()))
}

fn report_rule(suite: &mut Suite, case: &str, runs: &Series<Run>, fixed: &Series<Run>) {
    suite.report(Row::ratio(format!("{case}: peak memory"), &peak(runs), &peak(fixed)));
    suite.report(Row::ratio(format!("{case}: time"), &time(runs), &time(fixed)));
    let (saved, lost) = (savings(runs, fixed), degradation(runs, fixed));
    suite.report(percent(format!("{case}: savings"), &saved));
    suite.report(percent(format!("{case}: degradation"), &lost));
    let estimate = |of: &Series<f64>| Estimate::of(of.values().to_vec()).expect("there are rounds");
    let compared = Yield { savings: estimate(&saved), degradation: estimate(&lost) };
    let remark = match compared.kind() {
        YieldKind::Trade => "",
        YieldKind::Free => " (no cost beyond the noise)",
        YieldKind::NoSavings => " (no savings beyond the noise)",
    };
    suite.report(Row::figure(format!("{case}: yield{remark}"), saved.median() / lost.median()));
}

fn report_targets(suite: &mut Suite, name: &str, runs: &Runs<'_>) {
    let fixed = &runs["fixed"];
    let by_peak =
        |a: &&str, b: &&str| peak(&runs[*a]).median().total_cmp(&peak(&runs[*b]).median());
    let thriftiest = MATRICES.into_iter().min_by(by_peak).expect("there are matrices");
    let case = format!("{name}: the largest savings of a matrix, {thriftiest}");
    suite.report(percent(case, &savings(&runs[thriftiest], fixed)).at_least(40.0));
}

fn draw_curves(runs: &Runs<'_>) {
    let point = |rule: &str| {
        let mib = peak(&runs[rule]).median() / f64::from(1 << 20);
        (mib, 100.0 * degradation(&runs[rule], &runs["fixed"]).median())
    };
    let mut plot = Plot::new(
        "Time against memory, for trees",
        "peak resident memory (MiB)",
        "time beyond a fixed heap's (%)",
    );
    for (name, rules) in CURVES {
        plot = plot.line(name, rules.map(point));
    }
    for rule in MATRICES.into_iter().chain(["fixed"]) {
        plot = plot.line(rule, [point(rule)]);
    }
    plot.save("heap-curves").expect("the plot can be written");
}
