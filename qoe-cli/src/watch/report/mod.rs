//! `qoe report`: one self-contained page on all the runs of a folder.

mod advice;
mod history;
mod page;
mod plots;
mod series;
mod worth;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use rt_control::{Error, Status, Time};
use serde::Serialize;

use self::advice::{Advice, mean, peak};
use self::history::{History, Run};
use self::worth::Worth;
use super::target::Target;
use super::words::{self, clock};
use crate::failure::Failure;
use crate::output::{self, columns, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A run's folder, or a running job's name
    #[arg(value_hint = clap::ValueHint::DirPath)]
    run: PathBuf,
    /// Where to write the page; `-` is standard output [default: report.html in the run's folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the totals, the runs and the suggestions as JSON; a page is written only with --output
    #[arg(long)]
    json: bool,
}

/// Over all runs.
#[derive(Serialize)]
struct Totals {
    elapsed_s: f64,
    lost_s: f64,
    cpu_s: Option<f64>,
    mean_cpu_cores: Option<f64>,
    peak_memory_bytes: Option<u64>,
    checkpoints: usize,
    pause_s: f64,
}

#[derive(Serialize)]
struct Report<'a> {
    status: &'a Status,
    totals: &'a Totals,
    runs: &'a [Run],
    suggestion: &'a Advice,
    heap_worth: Option<&'a Worth>,
}

impl Totals {
    fn of(history: &History) -> Self {
        let spent = history.points.iter().filter_map(|point| Some(point.cpu? * point.interval));
        Self {
            elapsed_s: history.span(),
            lost_s: history.runs.iter().fold(0.0, |sum, run| sum + run.lost_s),
            cpu_s: spent.reduce(|sum, it| sum + it),
            mean_cpu_cores: mean(&history.points, |point| point.cpu),
            peak_memory_bytes: peak(&history.points, |point| point.memory).map(|it| it as u64),
            checkpoints: history.saves.len(),
            pause_s: history.saves.iter().fold(0.0, |sum, save| sum + save.pause_s),
        }
    }
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let is_to_stdout = args.output.as_deref() == Some(Path::new("-"));
    if args.json && is_to_stdout {
        return Err(Failure::usage("the page and the JSON cannot both go to standard output"));
    }
    let target = Target::find(&args.run)?;
    let dir = match target.dir() {
        // The status has the name as text, which may have lost bytes.
        _ if args.run.join("events.jsonl").exists() => args.run.clone(),
        dir => dir.ok_or_else(|| Error::NoRun(args.run.clone()))?,
    };
    let history = History::read(&dir, target.status)?;
    let (totals, advice) = (Totals::of(&history), Advice::of(&history));
    let worth = Worth::of(&history);
    let page = || page::render(&history, &totals, &advice, worth.as_ref(), Time::now());
    if is_to_stdout {
        return output::text(&page()).map(|()| ExitCode::SUCCESS);
    }
    let path = args.output.clone().unwrap_or_else(|| dir.join("report.html"));
    if !args.json || args.output.is_some() {
        let file = match args.output {
            Some(_) => File::create(&path),
            // The folder may be another user's, so a link of that name is not followed.
            None => {
                _ = fs::remove_file(&path);
                File::create_new(&path)
            }
        };
        file.and_then(|mut file| file.write_all(page().as_bytes())).map_err(|error| {
            Failure::other(format!(
                "cannot write {path:?}: {error}\n  help: name another file with --output"
            ))
        })?;
    }
    if args.json {
        let (status, runs) = (&history.status, history.runs.as_slice());
        output::json(&Report {
            status,
            totals: &totals,
            runs,
            suggestion: &advice,
            heap_worth: worth.as_ref(),
        })?;
    } else {
        let rows =
            advice.reasons.iter().map(|it| vec![format!("  {}", it.resource), it.request.clone()]);
        let requests = (!advice.reasons.is_empty())
            .then(|| format!("next time, request:\n{}", columns(rows, &[])));
        let findings = worth.iter().flat_map(|worth| &worth.findings);
        let findings = String::from_iter(findings.map(|finding| format!("{finding}\n")));
        output::text(&format!(
            "wrote {}\n{findings}{}",
            printable(path.to_string_lossy()),
            requests.unwrap_or_default()
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A time that may be well under a second.
fn brief(seconds: f64) -> String {
    match Duration::try_from_secs_f64(seconds) {
        Ok(time) if seconds < 1.0 => format!("{time:.0?}"),
        Ok(time) if seconds < 60.0 => format!("{time:.1?}"),
        _ => words::time(seconds),
    }
}
