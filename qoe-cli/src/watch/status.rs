//! `qoe status`: one run in detail, or a table of all that run.

use std::path::PathBuf;
use std::process::ExitCode;

use rt_control::{Status, Time};

use super::fold::{fold, rank};
use super::survey::{nest, survey};
use super::target::Target;
use super::{PATIENCE, metrics, words};
use crate::failure::Failure;
use crate::output::{self, columns, printable};

/// A table's last column is cut to so many characters.
const REMARK: usize = 70;
/// A command is cut to so many.
const COMMAND: usize = 32;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's folder, or a running job's name [default: all your jobs on this machine and on Slurm]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    run: Option<PathBuf>,
    /// Give each of a supervisor's jobs a row, also those that have ended and the tasks of arrays
    #[arg(long, short)]
    all: bool,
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
        (Some(_), [status]) => output::text(&in_detail(status, args.all, Time::now()))?,
        (_, []) => output::text("no job is running; `qoe status FOLDER` shows one that has ended")?,
        _ => output::text(&table(&all, args.all, Time::now()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn in_detail(status: &Status, shows_all: bool, now: Time) -> String {
    let details = words::details(status, now);
    let rows = details.into_iter().map(|(label, text)| vec![format!("  {label}"), text]);
    let jobs = arranged(&status.jobs, shows_all);
    let jobs = if jobs.is_empty() { String::new() } else { table(&jobs, shows_all, now) };
    format!("{}\n{}\n\n{jobs}", printable(&status.name), columns(rows, &[]))
}

fn arranged(jobs: &[Status], shows_all: bool) -> Vec<Status> {
    let mut rows = if shows_all { jobs.to_vec() } else { fold(jobs) };
    rows.sort_by_key(rank);
    rows
}

fn cut(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

fn table(all: &[Status], shows_all: bool, now: Time) -> String {
    let families = Vec::from_iter(all.iter().map(|it| (it, arranged(&it.jobs, shows_all))));
    let shown = Vec::from_iter(families.iter().flat_map(|(status, jobs)| {
        [("", *status)].into_iter().chain(jobs.iter().map(|job| ("  ", job)))
    }));
    let has_commands = shown.iter().any(|(_, job)| job.identity.command.is_some());
    let mut heading = vec!["name", "state", "progress", "rate", "left", "cpu", "memory", "saved"];
    heading.extend(has_commands.then_some("command").into_iter().chain(["last decision"]));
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
        let mut row = vec![format!("{indent}{}", status.name), words::state(status).to_owned()];
        row.extend(figures.map(|figure| figure.unwrap_or(words::UNKNOWN.to_owned())));
        let command = status.identity.command.as_deref().unwrap_or_default();
        row.extend(has_commands.then(|| cut(command, COMMAND)));
        row.push(cut(words::short_remark(status), REMARK));
        row
    };
    let rows = shown.iter().map(|(indent, job)| row(indent, job));
    let heading = Vec::from_iter(heading.into_iter().map(str::to_owned));
    columns([heading].into_iter().chain(rows), &[2, 3, 4, 5, 6, 7])
}

#[test]
fn a_long_table_folds_the_finished_and_shows_a_failed_save() {
    use serde_json::json;

    let now = Time::at(1000.0);
    let mut jobs = vec![json!({ "name": "done", "state": "finished" }); 60];
    jobs.push(json!({
        "name": "full",
        "command": "./solver",
        "checkpoint": { "generation": 3, "time": now },
        "checkpoint_failure": { "time": now, "text": "no space" },
    }));
    let all: Vec<Status> =
        serde_json::from_value(json!([{ "name": "queue", "jobs": jobs }])).unwrap();
    let short = table(&all, false, now);
    let lines = Vec::from_iter(short.lines().map(str::trim));
    assert!(lines[2].starts_with("full") && lines[2].ends_with("failed  ./solver"), "{short}");
    assert!(lines[6].starts_with("and 57 more  finished"), "{short}");
    assert_eq!(table(&all, true, now).lines().count(), 63);
}
