//! `qoe status`: one run in detail, or a table of all that run.

use std::path::PathBuf;
use std::process::ExitCode;

use rt_control::{State, Status, Time};

use super::survey::{nest, survey};
use super::target::Target;
use super::{PATIENCE, metrics, words};
use crate::failure::Failure;
use crate::output::{self, columns, printable};

/// A table's last column is cut to so many characters.
const REMARK: usize = 70;
/// A longer list of jobs leaves out those that have finished.
const LISTED: usize = 50;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's folder, or a running job's name [default: all your jobs on this machine and on Slurm]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    run: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print OpenMetrics, for Prometheus
    #[arg(long, conflicts_with = "json")]
    openmetrics: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let all = match &args.run {
        Some(run) => vec![Target::find(run)?.status],
        None => nest(survey(PATIENCE)?),
    };
    match (&args.run, all.as_slice()) {
        _ if args.openmetrics => output::text(&metrics::render(&all))?,
        (Some(_), [status]) if args.json => output::json(status)?,
        _ if args.json => output::json(&all)?,
        (Some(_), [status]) => output::text(&in_detail(status, Time::now()))?,
        (_, []) => output::text("no job is running; `qoe status FOLDER` shows one that has ended")?,
        _ => output::text(&table(&all, Time::now()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn in_detail(status: &Status, now: Time) -> String {
    let details = words::details(status, now);
    let rows = details.into_iter().map(|(label, text)| vec![format!("  {label}"), text]);
    let jobs = if status.jobs.is_empty() { String::new() } else { table(&status.jobs, now) };
    format!("{}\n{}\n\n{jobs}", printable(&status.name), columns(rows, &[]))
}

fn table(all: &[Status], now: Time) -> String {
    let heading =
        ["name", "state", "progress", "rate", "left", "cpu", "memory", "saved", "last decision"];
    let row = |indent: &str, status: &Status| {
        let figures = [
            words::progress(status),
            words::rate_of(status),
            words::eta(status),
            words::against(words::cpu(status), words::cores),
            words::against(words::memory(status), words::bytes),
            match status.checkpoints.failure {
                Some(_) => Some("failed".to_owned()),
                None => status.checkpoints.newest.map(|newest| words::ago(newest.time, now)),
            },
        ];
        let remark = words::remark(status).unwrap_or_default();
        let remark = match remark.char_indices().nth(REMARK) {
            Some((end, _)) => format!("{}...", &remark[..end]),
            None => remark.to_owned(),
        };
        let mut row = vec![format!("{indent}{}", status.name), words::state(status).to_owned()];
        row.extend(figures.map(|figure| figure.unwrap_or(words::UNKNOWN.to_owned())));
        row.push(remark);
        row
    };
    let mut shown = Vec::from_iter(all.iter().flat_map(|status| {
        [("", status)].into_iter().chain(status.jobs.iter().map(|job| ("  ", job)))
    }));
    let count = shown.len();
    shown.retain(|(_, job)| count <= LISTED || job.state != State::Finished);
    let rows = shown.iter().map(|(indent, job)| row(indent, job));
    let table =
        columns([heading.map(str::to_owned).into()].into_iter().chain(rows), &[2, 3, 4, 5, 6, 7]);
    match count - shown.len() {
        0 => table,
        more => format!("{table}\nand {more} finished, which --json lists"),
    }
}

#[test]
fn a_long_table_leaves_out_the_finished_and_shows_a_failed_save() {
    use serde_json::json;

    let now = Time::at(1000.0);
    let mut jobs = vec![json!({ "name": "done", "state": "finished" }); 60];
    jobs.push(json!({
        "name": "full",
        "checkpoint": { "generation": 3, "time": now },
        "checkpoint_failure": { "time": now, "text": "no space" },
    }));
    let jobs: Vec<Status> = serde_json::from_value(jobs.into()).unwrap();
    let long = table(&jobs, now);
    let lines = Vec::from_iter(long.lines());
    assert!(lines[1].starts_with("full") && lines[1].trim_end().ends_with("failed"), "{long}");
    assert_eq!(lines[2..], ["and 60 finished, which --json lists"]);
    assert_eq!(table(&jobs[20..], now).lines().count(), 42);
}
