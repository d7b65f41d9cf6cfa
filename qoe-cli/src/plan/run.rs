//! `qoe plan run`: plays a scenario to each of its schedulers, at each point of its sweep.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rt_sched::Summary;
use rt_sched::scenario::{self, Point, Scenario};
use serde_json::{Map, Number, Value, json};

use super::results::{Output, Results, Row};
use super::sweep;
use super::words::counted;
use crate::failure::Failure;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The YAML file with the hosts, the requests and the schedulers
    scenario: PathBuf,
    /// A folder or an archive of usage traces, in place of the scenario's own
    #[arg(long, value_name = "PATH")]
    traces: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let mut scenario = open(&args.scenario)?;
    [&args.scenario].into_iter().chain(&args.traces).try_for_each(|it| args.output.spare(it))?;
    scenario.files().try_for_each(|file| args.output.spare(file))?;
    if let Some(path) = &args.traces {
        scenario.read_traces(path)?;
    }
    let report = scenario.run()?;
    let first = scenario.points()[0].outline();
    let name = args.scenario.file_name().unwrap_or_default().display();
    let title = match scenario.points().len() {
        1 => format!("{name}: {}", in_words(&first)),
        points => format!("{name}: a sweep of {points} points"),
    };
    let plots = sweep::plots(&report.rows, first.schedulers.len());
    let rows = rows(report.rows);
    args.output.write(&Results {
        title,
        notes: report.notes,
        rows,
        plots,
        ..Results::default()
    })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn open(path: &Path) -> Result<Scenario, Failure> {
    let file = File::open(path).map_err(|error| {
        Failure::usage(format!("cannot read {path:?}: {error}\n  help: name a readable YAML file"))
    })?;
    read(path, file)
}

pub(crate) fn read(path: &Path, source: impl Read) -> Result<Scenario, Failure> {
    Scenario::read(path, source, &rt_node::profile::slowdown).map_err(Failure::usage)
}

fn in_words(outline: &scenario::Outline) -> String {
    let (requests, hosts) = (counted(outline.requests, "request"), counted(outline.hosts, "host"));
    format!("{requests} on {hosts} with {}", counted(outline.cores as usize, "core"))
}

/// A swept value for JSON: a number if it is written as one.
fn label(value: &str) -> Value {
    value.parse::<Number>().map_or_else(|_| value.into(), Value::Number)
}

fn rows(mut rows: Vec<scenario::Row>) -> Vec<Row> {
    for row in &mut rows {
        let by_type = row.refused_by_type.iter();
        row.summary
            .figures
            .extend(by_type.map(|(name, count)| (format!("refused_{name}"), *count as f64)));
    }
    // A swept name such as `jobs` must not hide the figure of that name.
    let common = serde_json::to_value(Summary::default()).unwrap_or_default();
    let field = |(name, _): &(String, String)| {
        let is_own = rows.iter().any(|row| row.summary.figures.contains_key(name));
        if is_own || common.get(name).is_some() { format!("${name}") } else { name.clone() }
    };
    let fields = Vec::from_iter(rows[0].values.iter().map(field));
    let labelled = |row: scenario::Row| {
        let values = row.values.iter().map(|(_, value)| label(value));
        Row { labels: fields.iter().cloned().zip(values).collect(), summary: row.summary }
    };
    rows.into_iter().map(labelled).collect()
}

/// What `qoe check` says of a valid scenario: its size at each point.
pub(crate) fn outline(scenario: &Scenario, as_json: bool) -> Result<(), Failure> {
    let points = scenario.points();
    if as_json {
        let describe = |point: &Point| {
            let sweep =
                Map::from_iter(point.values().iter().map(|(name, it)| (name.clone(), label(it))));
            let mut object = json!(point.outline());
            object["sweep"] = sweep.into();
            object
        };
        return output::json(&Vec::from_iter(points.iter().map(describe)));
    }
    let line = |point: &Point| {
        let values =
            String::from_iter(point.values().iter().map(|(name, it)| format!("{name} {it}: ")));
        output::printable(format!("{values}{}", in_words(&point.outline()))) + "\n"
    };
    let mut schedulers = Vec::new();
    for name in points.iter().flat_map(|point| point.outline().schedulers) {
        if !schedulers.contains(&name) {
            schedulers.push(name);
        }
    }
    output::text(&format!(
        "{}schedulers: {}",
        String::from_iter(points.iter().map(line)),
        schedulers.join(", ")
    ))
}
