//! What it costs to evaluate many constraints.

use std::hint::black_box;

use benches::{Contest, Nanos, Plot, Results, Row, Series, Suite, per_operation, time};
use rt_core::{Domain, DomainBuilder, HistoryMean, Rate};

use crate::peers::SharedLimit;
use crate::{AMPLE, ROUNDS, fresh};

const COUNTS: [u64; 4] = [1, 50, 250, 300];
const BOUND: &str = "compare-and-swap + 1.5 loops";

type Closure = Box<dyn Fn(u64, u64) -> u64 + Send + Sync>;
type Add = fn(DomainBuilder, u64) -> DomainBuilder;

/// Each adds a constraint that differs from the others of its kind, and never refuses.
const KINDS: [(&str, Add); 4] = [
    ("limits", |domain, n| domain.limit(AMPLE + n)),
    ("closures", |domain, n| domain.constraint(closure(n))),
    ("rates", |domain, n| domain.rate(Rate::per_second(AMPLE + n).burst(AMPLE - n))),
    ("history means", |domain, n| domain.history_mean(HistoryMean::new(5 + n as usize, AMPLE - n))),
];

fn closure(n: u64) -> impl Fn(u64, u64) -> u64 + Send + Sync {
    move |_, proposed| proposed.min(AMPLE + n)
}

fn build(parent: &str, add: Add, count: u64) -> Domain {
    (0..count).fold(fresh(parent), add).build()
}

fn cost(domain: Domain, threads: usize, repeats: u64) -> Nanos {
    per_operation(threads, repeats, || move || assert!(domain.consume(1).is_ok()))
}

fn measure(count: u64, threads: usize) -> Results<Nanos> {
    let closures: Vec<Closure> = (0..count).map(|n| Box::new(closure(n)) as Closure).collect();
    let bare_loop = || {
        let (current, proposed) = black_box((0, 1));
        closures.iter().fold(proposed, |lowest, allow| lowest.min(allow(current, proposed)))
    };
    let (shared, one) = (SharedLimit::new(AMPLE), build("many", KINDS[0].1, 1));
    let repeats = 4_000_000 / (count + 10) / threads as u64;
    let mut contest = Contest::new()
        .enter("one limit", || cost(one, threads, 4_000_000))
        .enter("compare-and-swap", || per_operation(threads, 500_000, || || shared.take_and_give()))
        .enter("bare loop", || per_operation(threads, repeats, || &bare_loop));
    for (kind, add) in KINDS {
        let (domain, repeats) =
            (build("many", add, count), if kind == "limits" { 4_000_000 } else { repeats });
        contest = contest.enter(kind, move || cost(domain, threads, repeats));
    }
    contest.warm_up().run(ROUNDS)
}

fn report_closures(suite: &mut Suite, case: String, times: &Results<Nanos>) {
    let bound = times["compare-and-swap"]
        .combine(&times["bare loop"], BOUND, |shared, all| Nanos(shared.0 + 1.5 * all.0));
    suite.report(Row::ratio(case, &times["closures"], &bound).at_most(1.0));
}

pub(crate) fn evaluation(suite: &mut Suite) {
    if !suite.wants("constraints") {
        return;
    }
    let all = COUNTS.map(|count| (count, measure(count, 1)));
    for (count, times) in &all {
        let case = |kind| format!("constraints: {count} {kind}");
        suite.report(Row::ratio(case("limits"), &times["limits"], &times["one limit"]));
        report_closures(suite, case("closures"), times);
        for kind in ["rates", "history means"] {
            suite.report(Row::ratio(case(kind), &times[kind], &times["bare loop"]));
        }
    }
    for count in [1, 50, 300] {
        report_closures(
            suite,
            format!("constraints: {count} closures, 2 threads"),
            &measure(count, 2),
        );
    }
    let mut plot =
        Plot::new("Take and give back, on one thread", "distinct constraints", "nanoseconds")
            .log_y();
    for line in ["limits", "closures", "rates", "history means", "bare loop", "compare-and-swap"] {
        let label = if line == "bare loop" { "bare loop over the closures" } else { line };
        plot = plot.line(
            label,
            all.iter().map(|(count, times)| (*count as f64, times[line].median() * 1e9)),
        );
    }
    plot.save("constraints").expect("the plot can be saved");
}

/// A domain that has served a long run, beside a new one.
pub(crate) fn drift(suite: &mut Suite) {
    let case = "drift: 300 mixed, after 5 million requests";
    if !suite.wants(case) {
        return;
    }
    let mixed = || build("drift", |domain, n| KINDS[n as usize % KINDS.len()].1(domain, n), 300);
    let old = mixed();
    for _ in 0..100 {
        cost(old, 1, 50_000);
    }
    let times = Contest::new()
        .enter("old", || cost(old, 1, 20_000))
        .enter("a new domain", || cost(mixed(), 1, 20_000))
        .run(21);
    suite.report(Row::ratio(case, &times["old"], &times["a new domain"]).at_most(1.05));
}

/// Starts and joins threads one at a time, ours and std's in turn, since the cost wanders widely.
pub(crate) fn thread_creation(suite: &mut Suite) {
    for (kind, add) in &KINDS[..2] {
        let case = format!("create a thread under 50 {kind}");
        if !suite.wants(&case) {
            continue;
        }
        let spawns = build("threads/", *add, 50).scope(|| {
            Contest::new()
                .enter("qoe", || {
                    time(|| rt_core::thread::spawn(|| ()).expect("no limit is near").join())
                })
                .enter("std", || time(|| std::thread::spawn(|| ()).join()))
                .warm_up()
                .run(21 * 1000)
        });
        let batches = |name| {
            let median = |batch: &[_]| Nanos(Series::new(name, batch.to_vec()).median() * 1e9);
            Series::new(name, spawns[name].values().chunks(1000).map(median))
        };
        suite.report(Row::ratio(case, &batches("qoe"), &batches("std")).at_most(1.01));
    }
}
