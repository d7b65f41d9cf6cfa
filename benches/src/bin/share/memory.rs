//! Jobs that are short of memory. Every contender starts afresh, and all its time counts.

use std::time::Instant;

use benches::{Contest, Row};
use rt_host::cgroup::Cgroups;

use crate::crowd::{self, Crowd};
use crate::mix::{Mix, Shortage};
use crate::{geometric_mean, sweep};

pub(crate) fn race(mix: &Mix, cgroups: &Cgroups, rounds: usize) -> Vec<Row> {
    let are_alike = mix.shortage == Shortage::MemoryAlike;
    let equal = sweep::equal_heaps(mix);
    let best = (!are_alike).then(|| sweep::best_heaps(mix));
    let score = |name: &str, start: &dyn Fn() -> Crowd| {
        let began = Instant::now();
        let crowd = start();
        crowd::sleep((mix.measured - began.elapsed().as_secs_f64()).max(0.0));
        let (end, seconds) = (crowd.read(), began.elapsed().as_secs_f64());
        let rates = Vec::from_iter(end.iter().map(|it| it.progress.done.unwrap_or(0.0) / seconds));
        let heaps = Vec::from_iter(end.iter().map(|it| it.usage.heap_bytes.unwrap_or(0) >> 20));
        eprintln!("{}, {name}: {rates:.0?} a second, at last with {heaps:?} MiB", mix.name);
        geometric_mean(&rates)
    };
    let mut contest = Contest::new()
        .enter("qoe share", || score("qoe share", &|| Crowd::shared(mix)))
        .enter("equal split", || score("equal split", &|| Crowd::with_heaps(mix, &equal)))
        .enter("the kernel", || score("the kernel", &|| Crowd::free(mix, cgroups)));
    if let Some(best) = &best {
        contest = contest
            .enter("best fixed split", || score("best fixed", &|| Crowd::with_heaps(mix, best)));
    }
    let results = contest.run(rounds);
    let case = format!("{}, all {} s", mix.name, mix.measured);
    let row = |peer: &str| Row::ratio(&case, &results["qoe share"], &results[peer]);
    let least = if are_alike { 0.98 } else { 1.0 };
    let mut rows = vec![row("equal split").at_least(least), row("the kernel").at_least(least)];
    rows.extend(best.is_some().then(|| row("best fixed split").at_least(0.95)));
    rows
}
