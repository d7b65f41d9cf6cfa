//! `qoe share` on real processes, beside the best fixed split, an equal split and the kernel's own
//! sharing. The figure is the geometric mean of the jobs' rates. It needs root and takes two cores.
//!
//! Each round starts `qoe share` afresh, with no kept profile. The mixes that are short of memory have
//! default settings, and all their time counts. Those that are short of CPU have a window of 0.5 s. Where
//! they keep their phase, the target is for the time after `learning`, and a further row counts from the start.
//!
//! | variable | is |
//! |---|---|
//! | `SHARE_BENCH_ROUNDS` | the number of rounds; 5 |
//! | `SHARE_BENCH_SECONDS` | the length of a run of jobs that are short of memory; 10 |
//! | `SHARE_BENCH_PROGRAMS` | a folder with `qoe`, `sor`, `tiles` and `trees`, instead of building them |
//! | `SHARE_BENCH_KEEP` | a folder in which to keep the runs, with their decisions |

mod cached;
mod crowd;
mod memory;
mod mix;
mod subject;
mod sweep;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use benches::{Contest, Row, Suite};
use rt_host::cgroup::{Cgroups, Control};

use self::crowd::Crowd;
use self::mix::{Mix, Shortage};

/// The time for which fixed limits are measured in a round, in seconds.
const FIXED: f64 = 4.0;

/// One contender's geometric mean of rates in one round.
#[derive(Clone, Copy)]
struct Score {
    settled: f64,
    from_start: f64,
}

fn geometric_mean(rates: &[f64]) -> f64 {
    (rates.iter().map(|rate| rate.ln()).sum::<f64>() / rates.len() as f64).exp()
}

fn main() -> ExitCode {
    if let Some(subject) = subject::Subject::of_this_process() {
        return subject.run();
    }
    if let Some(subject) = cached::Cached::of_this_process() {
        return subject.run();
    }
    let mut suite = Suite::from_args();
    let cgroups = Cgroups::open(&[Control::Cpu, Control::Memory]);
    if let Some(obstacle) =
        [Control::Cpu, Control::Memory].into_iter().find_map(|it| cgroups.obstacle(it))
    {
        eprintln!("this suite needs cgroups: {obstacle}");
        return ExitCode::FAILURE;
    }
    let build = || benches::build_programs(&["qoe", "sor", "tiles", "trees"]);
    let programs = env::var_os("SHARE_BENCH_PROGRAMS").map_or_else(build, PathBuf::from);
    let cores = rt_host::allowed_cores().expect("an affinity").into_iter().take(2).collect();
    rt_host::set_affinity(&cores).expect("two of our own cores");
    assert_eq!(cores.len(), 2, "this suite needs two cores");

    let rounds = env::var("SHARE_BENCH_ROUNDS").map_or(5, |it| it.parse().expect("a number"));
    let seconds = env::var("SHARE_BENCH_SECONDS").map_or(10.0, |it| it.parse().expect("a number"));
    let traces = tempfile::tempdir().expect("a folder for the traces");
    for mix in Mix::all(&programs, traces.path(), seconds) {
        if suite.wants(mix.name) {
            let race = if mix.is_of_memory() { memory::race } else { race };
            race(&mix, &cgroups, rounds).into_iter().for_each(|row| suite.report(row));
        }
    }
    suite.finish();
    ExitCode::SUCCESS
}

fn race(mix: &Mix, cgroups: &Cgroups, rounds: usize) -> Vec<Row> {
    let are_alike = mix.shortage == Shortage::Alike;
    let equal = sweep::equal_split(mix);
    let best = (!are_alike).then(|| sweep::best_split(mix));
    let score = |name: &str, crowd: Crowd| {
        let rates = crowd.measure(0.5, FIXED).iter().map(|it| it.rate).collect::<Vec<_>>();
        eprintln!("{}, {name}: {rates:.1?} a second", mix.name);
        Score { settled: geometric_mean(&rates), from_start: geometric_mean(&rates) }
    };
    let mut contest = Contest::new()
        .enter("qoe share", || shared(mix))
        .enter("equal split", || score("equal split", Crowd::fixed(mix, &equal)))
        .enter("the kernel", || score("the kernel", Crowd::free(mix, cgroups)));
    if let Some(best) = &best {
        contest =
            contest.enter("best fixed split", || score("best fixed", Crowd::fixed(mix, best)));
    }
    let results = contest.run(rounds);
    let (settled, from_start) = (results.map(|it| it.settled), results.map(|it| it.from_start));

    let case = match mix.learning {
        0.0 => format!("{}, all {} s", mix.name, mix.measured),
        learning => format!("{}, after {learning} s", mix.name),
    };
    let row = |peer: &str| Row::ratio(&case, &settled["qoe share"], &settled[peer]);
    let least = if are_alike { 0.98 } else { 1.15 };
    let mut rows = vec![row("equal split").at_least(least), row("the kernel").at_least(least)];
    if best.is_some() {
        let least = if mix.shortage == Shortage::Phases { 1.0 } else { 0.95 };
        rows.push(row("best fixed split").at_least(least));
    }
    if mix.learning > 0.0 {
        let case = format!("{}, all {} s", mix.name, mix.learning + mix.measured);
        let peer = if are_alike { "the kernel" } else { "best fixed split" };
        rows.push(Row::ratio(case, &from_start["qoe share"], &from_start[peer]));
    }
    rows
}

fn shared(mix: &Mix) -> Score {
    let crowd = Crowd::shared(mix);
    let start = crowd.read();
    crowd::sleep(mix.learning);
    let learnt = crowd.read();
    crowd::sleep(mix.measured);
    let end = crowd.read();
    let rates = |from| crowd::between(from, &end).iter().map(|it| it.rate).collect::<Vec<_>>();
    let limits: Vec<_> =
        end.iter().filter_map(|status| status.allocation).map(sweep::show).collect();
    eprintln!("{}, qoe share: {:.1?} a second, at last with {limits:?}", mix.name, rates(&learnt));
    Score { settled: geometric_mean(&rates(&learnt)), from_start: geometric_mean(&rates(&start)) }
}
