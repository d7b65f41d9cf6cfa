//! `qoe plan offload`: the stages that should run elsewhere, and on how many cores.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use qoe::supervisor::roughly;
use rt_core::Bytes;
use rt_policy::amount;
use rt_sched::input::quoted;
use rt_sched::offload::{self, Listed, OffloadError, Plan};
use serde_json::json;

use super::non_negative;
use crate::failure::Failure;
use crate::output::{self, columns};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A CSV file with each stage's local and remote time, and the size of its input and output
    stages: PathBuf,
    /// The most remote cores
    #[arg(long, value_name = "N", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    cores: u32,
    /// Find the fewest cores that finish within this time
    #[arg(long, value_name = "TIME", value_parser = amount::time)]
    deadline: Option<Duration>,
    /// Find the fastest plan that costs no more than this
    #[arg(long, value_name = "MONEY", value_parser = non_negative)]
    #[arg(requires = "price", conflicts_with = "deadline")]
    budget: Option<f64>,
    /// The price of a remote core for an hour
    #[arg(long, value_name = "MONEY", value_parser = non_negative)]
    price: Option<f64>,
    /// The speed of the link, such as 50MiB/s
    #[arg(long, value_name = "RATE", value_parser = bandwidth)]
    bandwidth: Option<Bytes>,
    /// The link's round trip; half of it is added to each transfer
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = amount::time)]
    round_trip: Duration,
    /// What may leave, and who pays for a transfer
    #[arg(long, ignore_case = true, default_value = "exact")]
    method: Method,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    /// Any stage may leave, and sends its own input and output
    Exact,
    /// One unbroken run of a caller's stages leaves, and sends its first input and its last output
    #[value(alias = "minoffload")]
    MinOffload,
}

/// Reads a size for each second.
fn bandwidth(text: &str) -> Result<Bytes, String> {
    // `Mb/s` is bits, and sizes ignore case: a silent factor of 8.
    let size = text.trim().strip_suffix(['s', 'S']).and_then(|it| it.strip_suffix('/'));
    let size = size.filter(|it| !it.trim_end().ends_with('b')).and_then(|it| amount::size(it).ok());
    size.filter(|size| size.get() > 0)
        .ok_or_else(|| "write bytes for each second, such as `50MiB/s`; 1 Gbit/s is 125MB/s".into())
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let seconds = |count: f64| Duration::try_from_secs_f64(count).unwrap_or(Duration::MAX);
    let listed = Listed::read(&args.stages, |size| {
        let rate = args.bandwidth.or((size.get() == 0).then_some(Bytes::new(1)))?;
        Some(seconds(size.get() as f64 / rate.get() as f64).saturating_add(args.round_trip / 2))
    })?;
    for name in &listed.unread {
        eprintln!("warning: the column {} is not used", quoted(name));
    }
    let method = match args.method {
        Method::Exact => offload::Method::Exact,
        Method::MinOffload => offload::Method::MinOffload,
    };
    let program = &listed.program;
    let plan = match (args.deadline, args.budget.zip(args.price)) {
        (Some(deadline), _) => program.within_deadline(method, deadline, args.cores),
        (None, Some((budget, price))) => {
            Ok(program.within_budget(method, seconds(budget / price * 3600.0), args.cores))
        }
        (None, None) => Ok(program.within_budget(method, Duration::MAX, args.cores)),
    };
    let plan = plan.map_err(|error| match error {
        OffloadError::Late(plan) => late(&plan, program.partition(method, u32::MAX).time, args),
        other => Failure::other(other),
    })?;

    let cost = args.price.map(|price| price * plan.core_time.as_secs_f64() / 3600.0);
    let cores = if plan.remote.contains(&true) { plan.cores } else { 0 };
    let stages = listed.names.iter().zip(&plan.remote);
    if args.json {
        let stages = stages.map(|(name, remote)| json!({ "name": name, "remote": remote }));
        output::json(&json!({
            "cores": cores,
            "time_s": plan.time.as_secs_f64(),
            "local_time_s": program.local_time().as_secs_f64(),
            "core_time_s": plan.core_time.as_secs_f64(),
            "cost": cost,
            "proved": plan.proved,
            "stages": Vec::from_iter(stages),
        }))?;
        return Ok(ExitCode::SUCCESS);
    }
    let place = |remote: bool| if remote { "remote" } else { "here" };
    let rows = stages.map(|(name, &remote)| vec![name.clone(), place(remote).to_owned()]);
    let table = columns([vec!["stage".into(), "runs".into()]].into_iter().chain(rows), &[]);
    let cost = cost.map_or_else(String::new, |cost| format!(", and costs {cost:.2}"));
    let (time, local) = (roughly(plan.time), roughly(program.local_time()));
    let verdict = match cores {
        0 => format!("Keep every stage here: it takes {local}."),
        _ => format!("With {} it takes {time}{cost}. All here, it takes {local}.", remote(cores)),
    };
    let proof = match plan.proved {
        true => "This is proved best.",
        false => "This is not proved best: there were too many plans to weigh them all.",
    };
    output::text(&format!("{table}\n\n{verdict} {proof}"))?;
    Ok(ExitCode::SUCCESS)
}

fn remote(cores: u32) -> String {
    format!("{cores} remote core{}", if cores == 1 { "" } else { "s" })
}

fn late(plan: &Plan, floor: Duration, args: &Args) -> Failure {
    let remedy = match args.deadline.is_some_and(|deadline| floor < deadline) {
        true => "allow more --cores, or more time".to_owned(),
        false => {
            format!("no number of cores takes it under {}, so allow more time", roughly(floor))
        }
    };
    let (cores, time) = (remote(plan.cores), roughly(plan.time));
    Failure::other(format!(
        "no plan meets the deadline: with {cores} it takes {time}\n  help: {remedy}"
    ))
}
