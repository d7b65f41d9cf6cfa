//! `qoe plan offload`: the stages that should run elsewhere, and on how many cores.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use rt_control::screen::roughly;
use rt_core::Bytes;
use rt_policy::amount;
use rt_sched::offload::{self, Listed, Program};
use serde::Serialize;
use serde_json::json;

use super::flags;
use super::words::{counted, not_used, remark, table};
use crate::failure::Failure;
use crate::output;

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
    #[arg(long, value_name = "MONEY", value_parser = flags::number)]
    #[arg(requires = "price", conflicts_with = "deadline")]
    budget: Option<f64>,
    /// The price of a remote core for an hour
    #[arg(long, value_name = "MONEY", value_parser = flags::number)]
    price: Option<f64>,
    /// The speed of the link, such as 50MiB/s
    #[arg(long, value_name = "RATE", value_parser = amount::rate)]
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

#[derive(Clone, Copy, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Method {
    /// Any stage may leave, and sends its own input and output
    Exact,
    /// One unbroken run of a caller's stages leaves, and sends its first input and its last output
    MinOffload,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let seconds = |count: f64| Duration::try_from_secs_f64(count).unwrap_or(Duration::MAX);
    let listed = Listed::read(&args.stages, args.bandwidth, args.round_trip)?;
    remark(not_used(&listed.ignored).as_slice());
    let method = match args.method {
        Method::Exact => offload::Method::Exact,
        Method::MinOffload => offload::Method::MinOffload,
    };
    let program = &listed.program;
    let plan = match (args.deadline, args.budget.zip(args.price)) {
        (Some(deadline), _) => program
            .within_deadline(method, deadline, args.cores)
            .ok_or_else(|| late(program, method, deadline, args.cores))?,
        (None, Some((budget, price))) => {
            program.within_budget(method, seconds(budget / price * 3600.0), args.cores)
        }
        (None, None) => program.within_budget(method, Duration::MAX, args.cores),
    };

    let cost = args.price.map(|price| price * plan.core_time.as_secs_f64() / 3600.0);
    let cores = if plan.remote.contains(&true) { plan.cores } else { 0 };
    let stages = listed.names.iter().zip(&plan.remote);
    if args.json {
        let stages = stages.map(|(name, remote)| json!({ "name": name, "remote": remote }));
        output::json(&json!({
            "method": args.method,
            "ignored_columns": listed.ignored,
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
    let table = table(&["stage", "runs"], rows, []);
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
    counted(cores as usize, "remote core")
}

fn late(program: &Program, method: offload::Method, deadline: Duration, cores: u32) -> Failure {
    let (plan, floor) =
        (program.partition(method, cores), program.partition(method, u32::MAX).time);
    let remedy = match floor < deadline {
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
