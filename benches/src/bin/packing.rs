//! The planners that pack and reserve: beside published results, and beside best fit.
//!
//! The instances and the log are read from the folder in `QOE_TEST_DATA`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use benches::{Contest, Percent, Row, Series, Suite, time};
use fastrand::Rng;
use rt_sched::input::{Table, for_each_file};
use rt_sched::model::{Host, Resources, Span, Time};
use rt_sched::pack::{DEFAULT_EFFORT, Problem, Rule};
use rt_sched::reserve::{Defaults, Favour, Method, Request, Workload};

const MACHINES: usize = 1024;
const JOBS: usize = 5000;

/// The classes of Google's jobs in Zhang (2015): their percentage, and their mean hours and shares
/// of a machine's CPU and memory. The memory of the fifth may be a misprint, and is kept.
const CLASSES: [(usize, f64, f64, f64); 8] = [
    (29, 0.0833, 0.03, 0.15),
    (32, 0.0890, 0.05, 0.37),
    (11, 0.2387, 0.12, 0.21),
    (6, 0.5731, 0.12, 0.59),
    (17, 19.34, 0.05, 0.49),
    (1, 21.23, 0.05, 0.47),
    (1, 19.57, 0.11, 0.12),
    (3, 21.65, 0.53, 0.48),
];

fn data(name: &str) -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    std::env::var_os("QOE_TEST_DATA").map_or_else(beside, PathBuf::from).join(name)
}

fn main() {
    let mut suite = Suite::from_args();
    if suite.wants("fewest machines") {
        fewest(&mut suite);
    }
    for (case, hours) in [("Combined, at once", 0.0), ("Combined, in 8 h", 8.0)] {
        if suite.wants(case) {
            combined(&mut suite, case, &classes(hours));
        }
    }
    for (case, pace) in [("Combined, LCG", 1.0), ("Combined, LCG crowded", 8.0)] {
        if suite.wants(case) {
            combined(&mut suite, case, &grid(pace));
        }
    }
    suite.finish();
}

fn fewest(suite: &mut Suite) {
    let (mut found, mut published) = (HashMap::new(), None);
    let read = for_each_file(&data("vector-packing.tar.xz"), |name, text| {
        let Some(instance) = name.strip_suffix(".vbp") else {
            published = Some(Table::parse(name, text, &["instance"])?);
            return Ok(());
        };
        let (problem, mut packing) = (Problem::parse_vbp(text)?, None);
        let took = time(|| packing = Some(problem.search(DEFAULT_EFFORT)));
        found.insert(instance.to_owned(), (packing.unwrap(), took));
        Ok(())
    });
    read.unwrap_or_else(|error| panic!("{error}"));
    let table = published.expect("the archive has the optima");
    let columns = ["instance", "optimum", "best_published_heuristic"]
        .map(|name| table.require(&[name]).unwrap());
    let (mut sums, mut proved, mut times) = ([0.0; 4], 0.0, Vec::new());
    for row in table.rows() {
        let (packing, took) = &found[row.text(columns[0])];
        let [optimum, heuristic] = [1, 2].map(|at| row.number(columns[at]).unwrap());
        let (machines, bound) = (packing.machines as f64, packing.lower_bound as f64);
        assert!(bound <= optimum && optimum <= machines, "{}", row.text(columns[0]));
        sums.iter_mut().zip([machines, bound, optimum, heuristic]).for_each(|(sum, it)| *sum += it);
        proved += f64::from(packing.is_proved());
        times.push(*took);
    }
    let [machines, bound, optimum, heuristic] = sums;
    let (ours, optimum) =
        (Series::new("search", [machines]), Series::new("the optimum", [optimum]));
    let peer = Series::new("the best published heuristic", [heuristic]);
    suite
        .report(Row::ratio("fewest machines, in all", &ours, &peer).at_most(1.0 - 1.0 / heuristic));
    suite.report(Row::ratio("fewest machines, in all", &ours, &optimum));
    suite.report(Row::ratio(
        "fewest machines, lower bounds",
        &Series::new("bound", [bound]),
        &optimum,
    ));
    suite.report(Row::figure("fewest machines, instances proved", proved));
    suite.report(Row::figure("fewest machines, time in all", times.iter().sum::<Duration>()));
    suite.report(
        Row::figure("fewest machines, longest time", *times.iter().max().unwrap()).at_most(1.0),
    );
}

/// Jobs of the classes, each within half of its means, that arrive evenly over so many `hours`.
fn classes(hours: f64) -> Workload {
    let machine = Resources::cores(32).with_memory(128 << 30);
    let mix = Vec::from_iter(CLASSES.iter().flat_map(|class| std::iter::repeat_n(class, class.0)));
    let mut rng = Rng::with_seed(1);
    let job = |index: usize| {
        let &(_, length, cpu, memory) = mix[rng.usize(..mix.len())];
        let mut around = |mean: f64| mean * (0.5 + rng.f64());
        let need = Resources {
            cpu: (around(cpu) * machine.cpu as f64) as u64,
            memory: (around(memory) * machine.memory as f64) as u64,
            ..Resources::ZERO
        };
        let submit = Time::at(Span::from_secs_f64(3600.0 * hours * index as f64 / JOBS as f64));
        Request::new(submit, Span::from_secs_f64(3600.0 * around(length)), need)
    };
    let requests = (0..JOBS).map(job).collect();
    Workload::new(vec![Host::new(machine); MACHINES], requests, Favour::default()).unwrap()
}

/// Jobs from the middle of the log of the LHC Computing Grid, on machines of one core. They
/// arrive `pace` times as fast as they did.
fn grid(pace: f64) -> Workload {
    let log = rt_sched::log::read(&data("LCG.swf.gz")).unwrap_or_else(|error| panic!("{error}"));
    let defaults = Defaults::new(Resources::cores(1), MACHINES as u32);
    let mut jobs = log.jobs[log.jobs.len() / 2..][..JOBS].to_vec();
    for job in &mut jobs {
        job.submit = Time::at(Span::from_secs_f64(job.submit.as_secs() / pace));
    }
    let requests = defaults.requests(&jobs, &mut Vec::new());
    let hosts = vec![Host::new(Resources::cores(1)); MACHINES];
    Workload::new(hosts, requests.unwrap(), Favour::default()).unwrap()
}

/// Times Combined at the share that earns most, and at the dissertation's 14%.
fn combined(suite: &mut Suite, case: &str, workload: &Workload) {
    let mut sweep = None;
    let swept = time(|| sweep = workload.sweep(Rule::BestFit).ok());
    let best = sweep.unwrap().best().reserved;
    let play = |method| workload.play(method).unwrap();
    let plain = Method::Plain(Rule::BestFit);
    for (which, reserved) in [("the best", best), ("14%", MACHINES * 14 / 100)] {
        let method = Method::Combined(Rule::BestFit, reserved);
        let times = Contest::new()
            .enter("Combined", || time(|| play(method)))
            .enter("best fit", || time(|| play(plain)))
            .warm_up()
            .run(11);
        let case = format!("{case}, {reserved} kept ({which})");
        suite.report(
            Row::ratio(format!("{case}, time"), &times["Combined"], &times["best fit"])
                .at_most(4.0),
        );
        let revenue = |name, method| Series::new(name, [play(method).revenue]);
        suite.report(Row::ratio(
            format!("{case}, revenue"),
            &revenue("Combined", method),
            &revenue("best fit", plain),
        ));
    }
    let report = play(plain);
    let in_time = 100.0 * (report.favoured_in_time + report.others_in_time) as f64 / JOBS as f64;
    suite.report(Row::figure(format!("{case}, in time under best fit"), Percent(in_time)));
    suite.report(Row::figure(format!("{case}, time of the sweep"), swept));
}
