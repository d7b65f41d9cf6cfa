//! `qoe plan colocate`: which jobs can share a machine safely.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use rt_core::text::quoted;
use rt_core::{Bytes, Cores, Fraction};
use rt_policy::amount;
use rt_policy::share::headroom::DEVIATIONS;
use rt_sched::colocate::{self, Check, Colocation, Machine, Market, Track, Tracks};
use serde::Serialize;
use serde_json::json;

use super::flags;
use super::words::{counted, listed, name_of, remark, table, too_short};
use crate::failure::Failure;
use crate::output;

/// The most machines that the text lists.
const MOST_LISTED: usize = 40;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folders of runs, or traces of use: a file, a folder or a tar archive
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The cores of a machine
    #[arg(long, value_name = "N", value_parser = flags::cores, required_unless_present = "catalogue")]
    machine_cores: Option<Cores>,
    /// The memory of a machine [default: memory does not count]
    #[arg(long, value_name = "SIZE", value_parser = flags::size)]
    machine_memory: Option<Bytes>,
    /// The memory that a machine uses with no job
    #[arg(long, value_name = "SIZE", value_parser = amount::size)]
    idle_memory: Option<Bytes>,
    /// The method whose groups of jobs are listed
    #[arg(long, ignore_case = true, default_value = "balance")]
    method: Method,
    /// The standard deviations that are added to each job's mean use
    #[arg(long, value_name = "N", default_value_t = DEVIATIONS, value_parser = flags::number)]
    headroom: f64,
    /// The share of the time in which a resource may be short, for the method `risk`
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = risk)]
    risk: Fraction,
    /// A job that must have what it wants for more of the time, such as db=100%
    #[arg(long, value_name = "JOB=PERCENT", value_parser = promise)]
    promise: Vec<(String, Fraction)>,
    /// The cores that 100% is in a trace
    #[arg(long, value_name = "N", default_value = "1", value_parser = flags::cores)]
    trace_cores: Cores,
    /// The memory that 100% is in a trace
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = amount::size)]
    trace_memory: Bytes,
    /// Let the jobs arrive one by one, on machines that are rented from this CSV file of types
    #[arg(long, value_name = "FILE", conflicts_with_all = ["machine_cores", "machine_memory", "method"])]
    catalogue: Option<PathBuf>,
    /// The mean time between arrivals [default: 15s]
    #[arg(long, value_name = "TIME", conflicts_with = "machine_cores", value_parser = amount::time)]
    gap: Option<Duration>,
    /// The share of its length by which a job may be late [default: 10%]
    #[arg(long, value_name = "PERCENT", conflicts_with = "machine_cores", value_parser = flags::slack)]
    slack: Option<f64>,
    /// The seed of the arrivals [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "machine_cores")]
    seed: Option<u64>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Method {
    /// SRSV: a machine for each job
    Alone,
    /// MRSV: first fit on mean use
    Means,
    /// VBS: mean use with headroom, on the machine that is then most evenly used
    Balance,
    /// Mean use with headroom, on the fullest machine
    BestFit,
    /// First fit, while the summed use is short for no more than --risk, with a learnt margin
    Risk,
    /// First fit on peak use
    Peaks,
}

fn risk(text: &str) -> Result<Fraction, String> {
    let risk = amount::percentage(text).map_err(|error| error.to_string())?;
    (risk.get() <= 0.5)
        .then_some(risk)
        .ok_or_else(|| "write a risk of at most 50%, such as 1%".into())
}

fn promise(text: &str) -> Result<(String, Fraction), String> {
    let (name, share) = text.rsplit_once('=').ok_or("write a job and a share, as in db=99.9%")?;
    Ok((name.to_owned(), amount::percentage(share).map_err(|error| error.to_string())?))
}

impl Args {
    fn method(&self, method: Method) -> colocate::Method {
        match method {
            Method::Alone => colocate::Method::Alone,
            Method::Means => colocate::Method::Means,
            Method::Balance => colocate::Method::Balance(self.headroom),
            Method::BestFit => colocate::Method::BestFit(self.headroom),
            Method::Risk => colocate::Method::Risk(self.risk),
            Method::Peaks => colocate::Method::Risk(Fraction::default()),
        }
    }

    fn tracks(&self) -> Result<Vec<Track>, Failure> {
        let mut all = Vec::new();
        for path in &self.paths {
            let tracks = Tracks::read(path, self.trace_cores, self.trace_memory)?;
            remark(too_short(&tracks.too_short).as_slice());
            all.extend(tracks.jobs);
        }
        for (name, promise) in &self.promise {
            let unknown = || {
                Failure::usage(format!(
                    "no job is called {}\n  help: --json lists the names",
                    quoted(name)
                ))
            };
            all.iter_mut().find(|it| it.name() == name).ok_or_else(unknown)?.promise(*promise);
        }
        Ok(all)
    }
}

#[derive(Serialize)]
struct Named<T> {
    method: Method,
    #[serde(skip_serializing_if = "Option::is_none")]
    promised_risk: Option<f64>,
    #[serde(flatten)]
    result: T,
}

fn each_method<T>(
    args: &Args,
    result: impl Fn(colocate::Method) -> Result<T, Failure>,
    promise_kept: fn(&T) -> Option<bool>,
) -> Result<Vec<Named<T>>, Failure> {
    let named = |&method: &Method| {
        let result = result(args.method(method))?;
        let promised_risk = (promise_kept(&result) == Some(true)).then_some(args.risk.get());
        Ok(Named { method, promised_risk, result })
    };
    <Method as clap::ValueEnum>::value_variants().iter().map(named).collect()
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let (tracks, idle) = (args.tracks()?, args.idle_memory.unwrap_or_default());
    if let Some(path) = &args.catalogue {
        return rent(args, &tracks, Market::read(path, &tracks, idle)?);
    }
    if args.idle_memory.is_some() && args.machine_memory.is_none() {
        return Err(Failure::usage(
            "--idle-memory is a part of --machine-memory\n  help: give that too",
        ));
    }
    let cores = args.machine_cores.unwrap_or_default();
    let machine = Machine::new(cores, args.machine_memory).with_idle_memory(idle);
    let colocation = Colocation::new(&tracks, machine)?;
    let checks = each_method(args, |method| Ok(colocation.check(method)), |it| it.promise_kept)?;
    let broken = checks.iter().find(|it| it.result.promise_kept == Some(false));
    let is_refused = broken.is_some_and(|it| it.method == args.method);
    let assignment = (!is_refused).then(|| colocation.place(args.method(args.method)));
    let chosen = checks.iter().find(|it| it.method == args.method && !is_refused);
    let shortage = chosen.and_then(|it| shortage_warning(args, &it.result));
    let notes = Vec::from_iter(broken.map(|_| broken_promise(args)).into_iter().chain(shortage));
    if args.json {
        let names = Vec::from_iter(tracks.iter().map(Track::name));
        let (method, machines) = (args.method, assignment.as_deref().map(machines));
        remark(&notes);
        output::json(&json!({
            "methods": checks, "method": method, "machines": machines, "assignment": assignment, "names": names,
        }))?;
    } else {
        let groups = assignment.map(|it| groups(args, &it, &tracks));
        let parts = [render(args, &checks)].into_iter().chain(notes).chain(groups);
        output::text(&Vec::from_iter(parts).join("\n\n"))?;
    }
    Ok(if is_refused { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn machines(assignment: &[usize]) -> usize {
    assignment.iter().max().map_or(0, |last| last + 1)
}

fn broken_promise(args: &Args) -> String {
    format!(
        "A risk of {} cannot be promised: `risk` broke a promise on samples that it had not seen, so it \
         recommends no groups. Use may be rising; give samples with a whole cycle of the load in each half.",
        percent(args.risk.get())
    )
}

fn shortage_warning(args: &Args, check: &Check) -> Option<String> {
    let short = check.cpu_overload.max(check.memory_overload);
    (short > args.risk.get()).then(|| {
        format!(
            "Warning: the machines of `{}` ran short for {} of the time, which is more than the risk of {}. \
             --method selects another.",
            name_of(&args.method),
            percent(short),
            percent(args.risk.get())
        )
    })
}

fn render(args: &Args, checks: &[Named<Check>]) -> String {
    let heading = ["method", "machines", "CPU short", "memory short", "worst machine", "promised"];
    let row = |it: &Named<Check>| {
        let Check { machines, cpu_overload, memory_overload, worst_overload, .. } = it.result;
        let memory =
            args.machine_memory.map_or("not counted".to_owned(), |_| percent(memory_overload));
        let promised = match it.result.promise_kept {
            Some(false) => "not kept".to_owned(),
            _ => it.promised_risk.map(percent).unwrap_or_default(),
        };
        vec![
            name_of(&it.method),
            machines.to_string(),
            percent(cpu_overload),
            memory,
            percent(worst_overload),
            promised,
        ]
    };
    let table = table(&heading, checks.iter().map(row), 1..=5);
    format!("Placed by the first half of each job's use, and tried on the second:\n\n{table}")
}

fn groups(args: &Args, assignment: &[usize], tracks: &[Track]) -> String {
    let (count, method) = (machines(assignment), name_of(&args.method));
    let mut groups = vec![Vec::new(); count];
    for (&machine, track) in assignment.iter().zip(tracks) {
        groups[machine].push(track.name().to_owned());
    }
    let mut text =
        format!("By all of their use, `{method}` needs {}:\n\n", counted(count, "machine"));
    let row = |(at, names): (usize, Vec<String>)| vec![at.to_string(), listed(names.into_iter())];
    let rows = groups.into_iter().enumerate().take(MOST_LISTED).map(row);
    text += &table(&["machine", "jobs"], rows, [0]);
    if count > MOST_LISTED {
        text += &format!("\n... and {} more, which --json lists.", count - MOST_LISTED);
    }
    text
}

fn rent(args: &Args, tracks: &[Track], mut market: Market) -> Result<ExitCode, Failure> {
    market.gap = args.gap.unwrap_or(market.gap);
    market.slack = args.slack.unwrap_or(market.slack);
    market.seed = args.seed.unwrap_or(market.seed);
    let bills = each_method(args, |method| Ok(market.rent(tracks, method)?), |it| it.promise_kept)?;
    if bills.iter().all(|it| it.result.refused == tracks.len()) {
        return Err(Failure::usage(
            "every job fits no machine of the catalogue\n  help: add larger types",
        ));
    }
    remark(market.notes());
    if bills.iter().any(|it| it.result.promise_kept == Some(false)) {
        let risk = percent(args.risk.get());
        remark(&[format!(
            "A risk of {risk} cannot be promised: the machines of `risk` were short for more of the time."
        )]);
    }
    if args.json {
        output::json(&json!({ "methods": bills }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let heading = ["method", "rent", "machines", "jobs failed", "fit no type"];
    let rows = bills.iter().map(|Named { method, result, .. }| {
        let (cost, failed) = (format!("{:.2}", result.cost), percent(result.violations));
        vec![name_of(method), cost, result.machines.to_string(), failed, result.refused.to_string()]
    });
    let table = table(&heading, rows, 1..=4);
    output::text(&format!(
        "{table}\n\nA job fails if it is late, runs out of memory or fits no type."
    ))?;
    Ok(ExitCode::SUCCESS)
}
