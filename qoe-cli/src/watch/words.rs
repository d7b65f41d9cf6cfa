//! The parts of a [`Status`] in words, for the table, the screen and the page. Pure.
//!
//! They may hold users' text. Whatever shows them escapes it.

use std::collections::BTreeMap;
use std::time::Duration;

use rt_control::{
    DomainUse, Kind, Note, SlurmJob, State, Status, Time, WorkUnit,
    screen::{count, rate, roughly},
};
use rt_core::{Bytes, Fraction};

pub(super) const UNKNOWN: &str = "-";

/// To its two largest units, unless the second is zero.
pub(crate) fn time(seconds: f64) -> String {
    let text = Duration::try_from_secs_f64(seconds).map_or(UNKNOWN.to_owned(), roughly);
    text.split(" 0").next().unwrap_or_default().to_owned()
}

/// As in "2min 5s ago".
pub(super) fn ago(then: Time, now: Time) -> String {
    format!("{} ago", time(now.since(then).as_secs_f64()))
}

/// As in "2026-03-02 09:00:00", in UTC.
pub(crate) fn clock(time: Time) -> String {
    time.to_string()[..19].replace('T', " ")
}

/// A share of one core.
pub(super) fn cores(cores: f64) -> String {
    format!("{:.0}%", cores * 100.0)
}

pub(super) fn bytes(bytes: u64) -> String {
    Bytes::new(bytes).to_string()
}

pub(super) fn state(status: &Status) -> &'static str {
    if status.stalled && status.state == State::Running { "stalled" } else { status.state.name() }
}

pub(super) fn fraction(status: &Status) -> Option<f64> {
    Some(Fraction::clamped(status.progress.done? / status.progress.total?).get())
}

/// An amount of a job's work, in what stands for it.
pub(super) fn work(unit: Option<WorkUnit>, amount: f64) -> String {
    match unit {
        Some(WorkUnit::IoBytes) => bytes(amount as u64),
        Some(WorkUnit::CpuSeconds) => time(amount),
        _ => count(amount),
    }
}

pub(super) fn pace(unit: Option<WorkUnit>, per_second: f64) -> String {
    match unit {
        Some(WorkUnit::IoBytes) => format!("{}/s", bytes(per_second as u64)),
        _ => rate(per_second),
    }
}

/// As in "43.2%", or "432 done" without a total. Only finished work shows as 100%.
pub(super) fn progress(status: &Status) -> Option<String> {
    let (done, unit) = (status.progress.done?, status.progress.unit);
    Some(match (fraction(status), unit) {
        (Some(share), _) => format!("{:.1}%", (share * 1000.0).floor() / 10.0),
        (None, Some(WorkUnit::IoBytes)) => format!("{} of I/O", work(unit, done)),
        (None, Some(WorkUnit::CpuSeconds)) => format!("{} of CPU", work(unit, done)),
        (None, _) => format!("{} done", work(unit, done)),
    })
}

fn is_at_work(status: &Status) -> bool {
    !status.state.has_ended() && !matches!(status.state, State::Queued | State::Silent)
}

/// The pace of work that is counted in CPU time would only repeat the use of CPU.
pub(super) fn rate_of(status: &Status) -> Option<String> {
    let unit = status.progress.unit;
    status
        .progress
        .rate_per_s
        .filter(|_| is_at_work(status) && unit != Some(WorkUnit::CpuSeconds))
        .map(|it| pace(unit, it))
}

pub(super) fn eta(status: &Status) -> Option<String> {
    status.progress.eta_s.filter(|_| status.state == State::Running && !status.stalled).map(time)
}

/// What is in use, and the limit or else the allocation. A supervisor's use is that of its jobs.
pub(super) fn cpu(status: &Status) -> (Option<f64>, Option<f64>) {
    let own = |job: &Status| job.usage.cpu_cores.filter(|_| is_at_work(job));
    let used = match status.kind {
        Kind::Supervisor => Some(status.jobs.iter().filter_map(own).fold(0.0, |sum, it| sum + it)),
        _ => own(status),
    };
    let limit = status.usage.cpu_limit_cores.or(status.allocation.and_then(|it| it.cpu_cores));
    (used.filter(|_| is_at_work(status)), limit.filter(|_| is_at_work(status)))
}

/// As [`cpu`].
pub(super) fn memory(status: &Status) -> (Option<u64>, Option<u64>) {
    let own = |job: &Status| job.usage.resident_bytes.filter(|_| is_at_work(job));
    let used = match status.kind {
        Kind::Supervisor => Some(status.jobs.iter().filter_map(own).fold(0, u64::saturating_add)),
        _ => own(status),
    };
    let limit =
        status.usage.memory_limit_bytes.or(status.allocation.and_then(|it| it.memory_bytes));
    (used.filter(|_| is_at_work(status)), limit.filter(|_| is_at_work(status)))
}

/// As in "49% of 50%".
pub(super) fn against<T>(
    (used, limit): (Option<T>, Option<T>),
    show: impl Fn(T) -> String,
) -> Option<String> {
    match (used.map(&show), limit.map(&show)) {
        (used, Some(limit)) => Some(format!("{} of {limit}", used.as_deref().unwrap_or(UNKNOWN))),
        (used, None) => used,
    }
}

/// How many jobs are in each state, with one of them. Those that run come first.
pub(super) fn count_states<'a>(
    jobs: impl IntoIterator<Item = &'a Status>,
) -> Vec<(usize, &'a Status)> {
    let mut counts = BTreeMap::new();
    for job in jobs {
        counts.entry((state(job) != "running", !job.stalled, state(job))).or_insert((0, job)).0 +=
            1;
    }
    counts.into_values().collect()
}

/// As in "2 running, 1 queued".
pub(crate) fn census(jobs: &[Status]) -> String {
    let counts =
        count_states(jobs).into_iter().map(|(count, job)| Some(format!("{count} {}", state(job))));
    joined(counts).unwrap_or_else(|| "none".to_owned())
}

/// Why it is in its state if it does not simply run, and else its last decision.
pub(super) fn remark(status: &Status) -> Option<&str> {
    let message = status.message.as_deref().filter(|_| status.state != State::Running);
    message.or(status.decision.as_ref().map(|note| note.text.as_str()))
}

/// The same for a row that has the state beside it.
pub(super) fn short_remark(status: &Status) -> &str {
    let remark = remark(status).unwrap_or_default();
    match remark.strip_prefix(state(status)) {
        Some("") => "",
        rest => rest.and_then(|rest| rest.strip_prefix(": ")).unwrap_or(remark),
    }
}

pub(super) fn amount(domain: &DomainUse, amount: u64) -> String {
    match domain.unit.as_str() {
        "bytes" => bytes(amount),
        "microseconds" => time(amount as f64 / 1e6),
        _ => amount.to_string(),
    }
}

fn joined(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", ")).filter(|text| !text.is_empty())
}

/// As in "job 8812, on n7, requeued once, 2h 5min to its time limit".
fn in_slurm(job: &SlurmJob, now: Time) -> Option<String> {
    joined([
        Some(format!("job {}", job.id)),
        job.nodes.as_ref().map(|nodes| format!("on {nodes}")),
        job.restarts.filter(|count| *count > 0).map(|count| match count {
            1 => "requeued once".to_owned(),
            _ => format!("requeued {count} times"),
        }),
        job.ends.map(|ends| format!("{} to its time limit", time(ends.since(now).as_secs_f64()))),
    ])
}

/// All that is known of one job, as labels with their text.
pub(super) fn details(status: &Status, now: Time) -> Vec<(&str, String)> {
    let dated = |note: &Option<Note>| {
        note.as_ref().map(|note| format!("{}: {}", ago(note.time, now), note.text))
    };
    let unit = status.progress.unit;
    let ran = status.elapsed_s.map(|elapsed| match status.state.has_ended() {
        true => format!("after {}", time(elapsed)),
        false => format!("started {} ago", time(elapsed)),
    });
    let exit = status.exit_status.map(|code| format!("exit status {code}"));
    let age = status.time.filter(|_| status.from_logs).map(|time| match status.state.has_ended() {
        true if status.state != State::Killed => ago(time, now),
        _ => format!("last heard of {}", ago(time, now)),
    });
    let share = status.progress.done.zip(status.progress.total).zip(progress(status)).map(
        |((done, total), share)| format!("{share} ({} of {})", work(unit, done), work(unit, total)),
    );
    let left = eta(status).map(|eta| format!("{eta} left"));
    let spent = status.usage.cpu_s.filter(|_| status.kind != Kind::Supervisor);
    // A job that ends in order has freed its memory before its last sample.
    let is_cut_off = matches!(status.state, State::Killed | State::Silent);
    let last_memory = status.usage.resident_bytes.filter(|last| *last > 0 && is_cut_off);
    let allocation = status.allocation.and_then(|given| {
        joined([
            given.cpu_cores.map(|it| format!("cpu {}", cores(it))),
            given.memory_bytes.map(|it| format!("memory {}", bytes(it))),
            given.heap_bytes.map(|it| format!("heap {}", bytes(it))),
        ])
    });
    let checkpoint = match status.checkpoints.newest {
        Some(newest) => joined([
            Some(format!("number {}, {}", newest.generation, ago(newest.time, now))),
            newest.bytes.map(bytes),
        ]),
        // Of a job that does not run, a supervisor may just not know.
        None => (status.kind == Kind::Linked
            && (status.state == State::Running || status.from_logs))
            .then(|| "none yet".to_owned()),
    };
    let account = status.account.as_ref().map(|it| {
        let rt_control::Account { class, attempts, core_hours, gib_hours, cost, .. } = it;
        format!("class {class}, start {attempts}, {core_hours:.3} core hours, {gib_hours:.3} GiB hours, cost {cost:.3}")
    });
    let reservations = status
        .reservations
        .iter()
        .map(|it| ("reserved", Some(crate::share::reserve::describe(it))));
    let process = status.identity.process.map(|id| format!("process {id}"));
    let before = [
        ("state", joined([Some(state(status).to_owned()), exit, ran, age])),
        ("why", status.message.clone()),
        ("command", status.identity.command.clone()),
        ("jobs", (status.kind == Kind::Supervisor).then(|| census(&status.jobs))),
        (
            "ranks",
            status.identity.ranks.zip(status.identity.rank).map(|(ranks, rank)| {
                format!("{ranks}; progress, cpu and memory are those of rank {rank}")
            }),
        ),
        ("progress", joined([share.or(progress(status)), rate_of(status), left])),
        (
            "cpu",
            joined([against(cpu(status), cores), spent.map(|it| format!("{} in all", time(it)))]),
        ),
        ("memory", against(memory(status), bytes).or(last_memory.map(|it| bytes(it) + " at last"))),
        (
            "heap",
            against((status.usage.heap_bytes, status.usage.heap_max_bytes), bytes)
                .filter(|_| is_at_work(status)),
        ),
    ];
    let domains = status
        .usage
        .domains
        .iter()
        .map(|it| (it.name.as_str(), against((Some(it.used), it.limit), |n| amount(it, n))));
    let after = [
        ("set", joined(status.settings.iter().cloned().map(Some))),
        ("allocation", allocation),
        ("gpus", joined(status.gpus.iter().cloned().map(Some))),
        ("slurm", status.slurm.as_ref().and_then(|job| in_slurm(job, now))),
        ("account", account),
        ("checkpoint", checkpoint),
        ("decision", dated(&status.decision)),
        ("warning", dated(&status.warning)),
        (
            "program",
            joined([
                status.identity.program.clone(),
                process,
                status
                    .identity
                    .process
                    .and(status.identity.host.as_ref())
                    .map(|it| format!("on {it}")),
            ]),
        ),
        ("folder", status.identity.dir.clone()),
    ];
    let all = before.into_iter().chain(domains).chain(reservations).chain(after);
    all.filter_map(|(label, text)| Some((label, text?))).collect()
}
