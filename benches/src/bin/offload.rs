//! Partitioning a program between a workstation and a server, beside the 0-1 programme.
//!
//! The programs are the dissertation's synthetic ones: 10 to 100 stages in a random tree, with
//! weights from 0.01 to 1 and states from 100 to 1,000. Each contender is handed the list of
//! stages, and ends with the place of each.

use std::hint::black_box;
use std::time::Duration;

use benches::{Contest, Row, Suite, time};
use microlp::{ComparisonOp, OptimizationDirection, Problem};
use rt_sched::offload::{Method, Program, Stage};

/// States cross at this many units a second, so that about half of the stages leave.
const BANDWIDTH: f64 = 5000.0;

fn synthetic(rng: &mut fastrand::Rng, stages: usize) -> Vec<Stage> {
    let stage = |index: usize| {
        let weight = 0.01 + 0.99 * rng.f64();
        let remote = (index > 0 && rng.u8(..5) > 0).then(|| Duration::from_secs_f64(weight / 4.0));
        let caller = (index > 0).then(|| rng.usize(..index));
        let mut state = || Duration::from_secs_f64((100.0 + 900.0 * rng.f64()) / BANDWIDTH);
        Stage::new(caller, Duration::from_secs_f64(weight), remote).transfers(state(), state())
    };
    (0..stages).map(stage).collect()
}

fn by_recursion(stages: Vec<Stage>) -> Vec<bool> {
    Program::new(stages).expect("a tree").partition(Method::Exact, 1).remote
}

/// Pinned stages are constants, and only a call between two free stages has a variable.
fn by_programme(stages: Vec<Stage>) -> Vec<bool> {
    let crossing = |stage: &Stage| (stage.input + stage.output).as_secs_f64();
    let gain = |it: &Stage| Some(it.remote?.as_secs_f64() - it.local.as_secs_f64());
    let mut costs = Vec::from_iter(stages.iter().map(gain));
    let mut free_calls = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        let ends = [Some(index), stage.caller].map(|end| end.filter(|&it| costs[it].is_some()));
        match ends {
            [Some(a), Some(b)] => free_calls.push((a, b, crossing(stage))),
            [Some(free), None] | [None, Some(free)] => {
                costs[free] = costs[free].map(|cost| cost + crossing(stage));
            }
            [None, None] => {}
        }
    }
    let mut problem = Problem::new(OptimizationDirection::Minimize);
    let leaves = Vec::from_iter(costs.iter().map(|&cost| Some(problem.add_binary_var(cost?))));
    for (a, b, cost) in free_calls {
        let crosses = problem.add_var(cost, (0.0, 1.0));
        let [a, b] = [a, b].map(|it| leaves[it].expect("it is free"));
        problem.add_constraint([(crosses, 1.0), (a, -1.0), (b, 1.0)], ComparisonOp::Ge, 0.0);
        problem.add_constraint([(crosses, 1.0), (a, 1.0), (b, -1.0)], ComparisonOp::Ge, 0.0);
    }
    let solution = problem.solve().expect("it is feasible").into_solution().expect("no limit");
    leaves.iter().map(|it| it.is_some_and(|it| solution.var_value(it) > 0.5)).collect()
}

fn main() {
    let mut suite = Suite::from_args();
    let mut rng = fastrand::Rng::with_seed(2015);
    for (sizes, count) in [(10..=100, 200), (73..=73, 100), (1000..=1000, 5)] {
        let case = match (sizes.start(), sizes.end()) {
            (least, most) if least < most => {
                format!("{count} programs of {least} to {most} stages")
            }
            (size, _) => format!("{count} programs of {size} stages"),
        };
        let sizes = Vec::from_iter((0..count).map(|_| rng.usize(sizes.clone())));
        let programs = Vec::from_iter(sizes.into_iter().map(|size| synthetic(&mut rng, size)));
        if !suite.wants(&case) {
            continue;
        }
        for stages in &programs {
            assert_eq!(by_recursion(stages.clone()), by_programme(stages.clone()), "they agree");
        }
        let all = |solve: fn(Vec<Stage>) -> Vec<bool>| {
            let programs = programs.clone();
            time(|| programs.into_iter().for_each(|it| drop(black_box(solve(black_box(it))))))
        };
        let times = Contest::new()
            .enter("the recursion", || all(by_recursion))
            .enter("the integer programme", || all(by_programme))
            .warm_up()
            .run(11);
        let row = Row::ratio(case, &times["the recursion"], &times["the integer programme"]);
        suite.report(row.at_most(0.01));
    }
    suite.finish();
}
