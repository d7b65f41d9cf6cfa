//! `qoe plan pack`: how few machines hold these jobs.

use std::path::PathBuf;
use std::process::ExitCode;

use rt_core::{Bytes, Cores};
use rt_policy::amount;
use rt_policy::share::headroom::DEVIATIONS;
use rt_sched::pack::{DEFAULT_EFFORT, Demands, Packing, Rule};
use serde::Serialize;

use super::flags;
use super::words::{counted, listed, not_used, remark, table, too_short};
use crate::failure::Failure;
use crate::output;

/// The most machines that the text lists.
const MOST_LISTED: usize = 200;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A CSV file of the jobs' needs, a .vbp instance, or the folders of runs
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The cores of a machine
    #[arg(long, value_name = "N", value_parser = flags::cores)]
    machine_cores: Option<Cores>,
    /// The memory of a machine, such as 128GiB
    #[arg(long, value_name = "SIZE", value_parser = flags::size)]
    machine_memory: Option<Bytes>,
    /// What a machine has of any other column, such as gpus=4
    #[arg(long, value_name = "NAME=AMOUNT", value_delimiter = ',', value_parser = capacity)]
    capacity: Vec<(String, String)>,
    /// How to pack
    #[arg(long, ignore_case = true, default_value = "search")]
    method: Method,
    /// The budget of the search, in millions of steps
    #[arg(long, value_name = "N", default_value_t = DEFAULT_EFFORT)]
    effort: u64,
    /// For runs: the standard deviations that are added to the mean use [default: 2]
    #[arg(long, value_name = "N", value_parser = flags::number)]
    headroom: Option<f64>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Method {
    /// Search for the fewest machines, and for a proof
    Search,
    /// Each job in turn on the first machine that it fits
    FirstFit,
    /// On the machine that it fits most tightly
    BestFit,
    /// On the machine with the most of what it needs
    MaxResidue,
    /// On the machine whose resources are then most evenly used
    Balance,
}

fn capacity(text: &str) -> Result<(String, String), String> {
    let (name, amount) =
        text.split_once('=').ok_or("write a column and an amount, as in gpus=4")?;
    Ok((name.trim().to_owned(), amount.trim().to_owned()))
}

#[derive(Serialize)]
struct Answer<'a> {
    method: Method,
    proved: bool,
    resources: &'a [String],
    ignored_columns: &'a [String],
    #[serde(flatten)]
    packing: Packing,
    names: &'a [String],
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let demands = read(args)?;
    remark(too_short(&demands.too_short).as_slice());
    let packing = match args.method {
        Method::Search => demands.problem.search(args.effort),
        Method::FirstFit => demands.problem.pack(Rule::FirstFit),
        Method::BestFit => demands.problem.pack(Rule::BestFit),
        Method::MaxResidue => demands.problem.pack(Rule::MaxResidue),
        Method::Balance => demands.problem.pack(Rule::Balance),
    };
    if args.json {
        output::json(&Answer {
            method: args.method,
            proved: packing.is_proved(),
            resources: &demands.resources,
            ignored_columns: &demands.ignored,
            packing,
            names: &demands.names,
        })?;
    } else {
        output::text(&render(&demands, &packing, args.method))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn read(args: &Args) -> Result<Demands, Failure> {
    if let [file] = &args.paths[..]
        && !file.is_dir()
    {
        if args.headroom.is_some() {
            return Err(Failure::usage(
                "--headroom is for the folders of runs; a file's needs are taken as they are",
            ));
        }
        let cores = args.machine_cores.map(|cores| ("cores".to_owned(), cores.get().to_string()));
        let memory = args.machine_memory.map(|size| ("memory".to_owned(), exactly(size)));
        let machine = Vec::from_iter(cores.into_iter().chain(memory).chain(args.capacity.clone()));
        return Ok(Demands::read(file, &machine)?);
    }
    let Some(cores) = args.machine_cores.filter(|_| args.capacity.is_empty()) else {
        return Err(Failure::usage(
            "runs show cores and memory\n  help: give --machine-cores, and perhaps --machine-memory; or one file",
        ));
    };
    let headroom = args.headroom.unwrap_or(DEVIATIONS);
    Ok(Demands::of_runs(&args.paths, cores, args.machine_memory, headroom)?)
}

/// `size` as it is usually shown, unless that would round it.
fn exactly(size: Bytes) -> String {
    let shown = size.to_string();
    if amount::size(&shown) == Ok(size) { shown } else { format!("{}B", size.get()) }
}

fn render(demands: &Demands, packing: &Packing, method: Method) -> String {
    let (problem, count) = (&demands.problem, packing.machines);
    let machines = counted(count, "machine");
    let mut text = format!("{machines} for {}. ", counted(problem.jobs(), "job"));
    text += &match method {
        _ if packing.is_proved() => "That is proved to be the fewest.".to_owned(),
        Method::Search => {
            format!("At least {} are needed; more --effort may close the gap.", packing.lower_bound)
        }
        _ => format!("At least {} are needed.", packing.lower_bound),
    };
    if let Some(note) = not_used(&demands.ignored) {
        text += &format!("\n{note} --capacity NAME=AMOUNT counts one.");
    }
    let mut machines = vec![Vec::new(); count];
    for (job, &machine) in packing.assignment.iter().enumerate() {
        machines[machine].push(job);
    }
    let row = |(machine, jobs): (usize, &Vec<usize>)| {
        let share = |(at, has): (usize, &u64)| {
            let used: u64 = jobs.iter().map(|job| problem.need(*job)[at]).sum();
            format!("{:.0}%", 100.0 * used as f64 / *has as f64)
        };
        let name =
            |job: &usize| demands.names.get(*job).cloned().unwrap_or_else(|| job.to_string());
        let shares = problem.capacity().iter().enumerate().map(share);
        Vec::from_iter(
            [machine.to_string()].into_iter().chain(shares).chain([listed(jobs.iter().map(name))]),
        )
    };
    let heading = ["machine"].into_iter().chain(demands.resources.iter().map(String::as_str));
    let heading = Vec::from_iter(heading.chain(["jobs"]));
    let rows = machines.iter().enumerate().take(MOST_LISTED).map(row);
    text += &format!("\n\n{}", table(&heading, rows, 0..=demands.resources.len()));
    if count > MOST_LISTED {
        text += &format!("\n... and {} more, which --json lists.", count - MOST_LISTED);
    }
    text
}
