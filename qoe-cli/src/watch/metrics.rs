//! Statuses as OpenMetrics text. Pure.
//!
//! It has only gauges and counters, so that it is also valid in Prometheus's older format, which
//! the node exporter's textfile collector reads.

use std::collections::HashSet;
use std::fmt::Write;

use rt_control::{DomainUse, Status};

use super::words;

type Reading = fn(&Status) -> Option<f64>;

fn size(bytes: Option<u64>) -> Option<f64> {
    bytes.map(|bytes| bytes as f64)
}

/// A name that ends in `_total` is a counter's.
const FAMILIES: &[(&str, &str, Reading)] = &[
    ("stalled", "Whether the job has ceased to make progress.", |it| {
        Some(u8::from(it.stalled).into())
    }),
    ("elapsed_seconds", "The time since this run began.", |it| it.elapsed_s),
    ("work_done", "The work done, in all runs.", |it| it.progress.done),
    ("work_planned", "The work that there is in all.", |it| it.progress.total),
    ("work_per_second", "The recent pace.", |it| it.progress.rate_per_s),
    ("remaining_seconds", "The estimated time to the end.", |it| it.progress.eta_s),
    ("cpu_seconds_total", "The CPU time of this run.", |it| it.usage.cpu_s),
    ("cpu_cores", "The recent use of CPU.", |it| words::cpu(it).0),
    ("cpu_limit_cores", "The CPU limit, or a supervisor's budget.", |it| words::cpu(it).1),
    ("resident_bytes", "The memory in use, without file cache.", |it| size(words::memory(it).0)),
    ("memory_limit_bytes", "The memory limit, or a supervisor's budget.", |it| {
        size(words::memory(it).1)
    }),
    ("heap_bytes", "What the elastic heaps hold.", |it| size(it.usage.heap_bytes)),
    ("heap_max_bytes", "The most that they may hold.", |it| size(it.usage.heap_max_bytes)),
    ("checkpoint_timestamp_seconds", "When the newest checkpoint became durable.", |it| {
        it.checkpoints.newest.map(|newest| newest.time.seconds())
    }),
    ("checkpoint_bytes", "The size of the newest checkpoint.", |it| {
        size(it.checkpoints.newest?.bytes)
    }),
    ("exit_status", "The exit status of a run that has ended.", |it| it.exit_status.map(f64::from)),
];

pub(super) fn render(all: &[Status]) -> String {
    let jobs = all.iter().flat_map(|status| {
        let jobs = status.jobs.iter().map(|job| (job, status.name.as_str()));
        [(status, "")].into_iter().chain(jobs)
    });
    // `job` and `instance` are Prometheus's own labels.
    let mut jobs = Vec::from_iter(jobs.map(|(job, supervisor)| {
        let dir = job.identity.dir.as_deref().unwrap_or_default();
        let labels = [("name", &*job.name), ("dir", dir), ("supervisor", supervisor)];
        (job, labels.map(|(name, value)| label(name, value)).join(","))
    }));
    // A series that occurs twice would spoil the whole scrape.
    let mut seen = HashSet::new();
    jobs.retain(|(_, labels)| seen.insert(labels.clone()));

    let mut text = String::new();
    let states = jobs
        .iter()
        .map(|(job, labels)| (format!("{labels},{}", label("state", job.state.name())), 1.0));
    family(&mut text, "state", "One, with the job's state as a label.", states);
    for (name, help, read) in FAMILIES {
        let series = jobs.iter().filter_map(|(job, labels)| Some((labels.clone(), read(job)?)));
        family(&mut text, name, help, series);
    }
    let of_domains = |read: fn(&DomainUse) -> Option<u64>| {
        jobs.iter().flat_map(move |(job, labels)| {
            job.usage.domains.iter().filter_map(move |it| {
                let (name, unit) = (label("domain", &it.name), label("unit", &it.unit));
                Some((format!("{labels},{name},{unit}"), read(it)? as f64))
            })
        })
    };
    family(&mut text, "domain_used", "The use of a domain.", of_domains(|it| Some(it.used)));
    family(&mut text, "domain_limit", "The limit of a domain.", of_domains(|it| it.limit));
    text + "# EOF\n"
}

fn family(text: &mut String, name: &str, help: &str, series: impl Iterator<Item = (String, f64)>) {
    let (family, kind) = name.strip_suffix("_total").map_or((name, "gauge"), |it| (it, "counter"));
    let mut heading = Some(format!("# TYPE qoe_{family} {kind}\n# HELP qoe_{family} {help}\n"));
    for (labels, value) in series {
        _ = writeln!(text, "{}qoe_{name}{{{labels}}} {value}", heading.take().unwrap_or_default());
    }
}

/// The format escapes only these three. Other control characters would reach a terminal.
fn label(name: &str, value: &str) -> String {
    let lines = Vec::from_iter(value.split('\n').map(crate::output::printable));
    let escaped = lines.join("\n").replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("{name}=\"{escaped}\"")
}
