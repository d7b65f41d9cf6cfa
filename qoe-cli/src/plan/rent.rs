//! `qoe plan rent`: the instance types that cover a demand.

use std::path::PathBuf;
use std::process::ExitCode;

use rt_core::Bytes;
use rt_policy::amount;
use rt_sched::rent::{Catalogue, DEFAULT_NODES, RentError, Resource};
use serde::Serialize;
use serde_json::{Map, Value};

use super::non_negative;
use crate::failure::Failure;
use crate::output::{self, columns, printable};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("demand").required(true).multiple(true)))]
pub(crate) struct Args {
    /// A CSV file with the name, cores, memory and hourly price of each type
    catalogue: PathBuf,
    /// The cores that are needed in all
    #[arg(long, value_name = "N", group = "demand", value_parser = non_negative)]
    cores: Option<f64>,
    /// The memory that is needed in all, such as 200GiB
    #[arg(long, value_name = "SIZE", group = "demand", value_parser = amount::size)]
    memory: Option<Bytes>,
    /// The disk that is needed in all
    #[arg(long, value_name = "SIZE", group = "demand", value_parser = amount::size)]
    disk: Option<Bytes>,
    /// The GPUs that are needed in all
    #[arg(long, value_name = "N", group = "demand")]
    gpus: Option<u64>,
    /// The cores of a machine that hosts instances [default: the most that a type has]
    #[arg(long, value_name = "N", value_parser = non_negative)]
    machine_cores: Option<f64>,
    /// The memory of such a machine
    #[arg(long, value_name = "SIZE", value_parser = amount::size)]
    machine_memory: Option<Bytes>,
    /// Its disk
    #[arg(long, value_name = "SIZE", value_parser = amount::size)]
    machine_disk: Option<Bytes>,
    /// Its GPUs
    #[arg(long, value_name = "N")]
    machine_gpus: Option<u64>,
    /// The methods to compare
    #[arg(
        long,
        value_delimiter = ',',
        ignore_case = true,
        default_value = "cheapest,greedy,exact"
    )]
    method: Vec<Method>,
    /// The nodes that one search may take
    #[arg(long, value_name = "N", default_value_t = DEFAULT_NODES)]
    nodes: u64,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Method {
    /// The lowest price
    Cheapest,
    /// GreedySet: the fewest machines, counted in fractions
    Greedy,
    /// ExactSet: the fewest whole machines
    Exact,
}

#[derive(Serialize)]
struct Answer<'a> {
    method: Method,
    instances: Vec<Instances<'a>>,
    price_per_hour: f64,
    total: Map<String, Value>,
    fractional_machines: f64,
    machines: u64,
    machines_proved: bool,
    proved: bool,
    #[serde(skip)]
    amounts: Vec<u64>,
}

#[derive(Serialize)]
struct Instances<'a> {
    name: &'a str,
    count: u64,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let cores = |cores: f64| (cores * Resource::CORE).round() as u64;
    let mut asked = vec![
        (Resource::Cores, args.cores.map(cores), args.machine_cores.map(cores)),
        (Resource::Memory, args.memory.map(Bytes::get), args.machine_memory.map(Bytes::get)),
        (Resource::Disk, args.disk.map(Bytes::get), args.machine_disk.map(Bytes::get)),
        (Resource::Gpus, args.gpus, args.machine_gpus),
    ];
    asked.retain(|&(resource, demand, machine)| {
        matches!(resource, Resource::Cores | Resource::Memory) || demand.or(machine).is_some()
    });
    let resources = Vec::from_iter(asked.iter().map(|it| it.0));
    let demand = Vec::from_iter(asked.iter().map(|it| it.1.unwrap_or(0)));
    let refuse = |error| match error {
        RentError::NotOffered(index) => Failure::usage(format!(
            "no type in the catalogue has any {0}; add one that has, or leave out --{0}",
            resources[index].name()
        )),
        other => Failure::usage(printable(&other.to_string())),
    };

    let catalogue = Catalogue::read(&args.catalogue, &resources)?.with_budget(args.nodes);
    let machine = asked.iter().zip(catalogue.machine()).map(|(it, &most)| it.2.unwrap_or(most));
    let machine = Vec::from_iter(machine);
    let catalogue = catalogue.on_machines(machine).map_err(refuse)?;
    let answers = args.method.iter().map(|&method| answer(&catalogue, &resources, &demand, method));
    let answers: Vec<_> = answers.collect::<Result<_, _>>().map_err(refuse)?;
    if args.json {
        output::json(&answers)?;
    } else {
        output::text(&render(&catalogue, &resources, &answers))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn answer<'a>(
    catalogue: &'a Catalogue,
    resources: &[Resource],
    demand: &[u64],
    method: Method,
) -> Result<Answer<'a>, RentError> {
    let choice = match method {
        Method::Cheapest => catalogue.cheapest(demand),
        Method::Greedy => catalogue.greedy_set(demand),
        Method::Exact => catalogue.exact_set(demand),
    }?;
    let chosen = catalogue.types().iter().zip(&choice.counts).filter(|it| *it.1 > 0);
    let (amounts, machines) = (catalogue.total(&choice.counts), catalogue.machines(&choice.counts));
    let field = |(resource, &amount): (&Resource, &u64)| match resource {
        Resource::Cores => ("cores".into(), (amount as f64 / Resource::CORE).into()),
        Resource::Memory | Resource::Disk => (format!("{}_bytes", resource.name()), amount.into()),
        _ => (resource.name().into(), amount.into()),
    };
    Ok(Answer {
        method,
        instances: chosen.map(|(it, &count)| Instances { name: &it.name, count }).collect(),
        price_per_hour: catalogue.price(&choice.counts),
        total: resources.iter().zip(&amounts).map(field).collect(),
        fractional_machines: catalogue.fractional_machines(&choice.counts),
        machines: machines.count,
        machines_proved: machines.proved,
        proved: choice.proved,
        amounts,
    })
}

fn show((resource, &amount): (&Resource, &u64)) -> String {
    match resource {
        Resource::Cores => (amount as f64 / Resource::CORE).to_string(),
        Resource::Memory | Resource::Disk => Bytes::new(amount).to_string(),
        _ => amount.to_string(),
    }
}

fn render(catalogue: &Catalogue, resources: &[Resource], answers: &[Answer]) -> String {
    let names = || resources.iter().map(|it| it.name());
    let heading = ["method", "per hour"].into_iter().chain(names());
    let heading = heading.chain(["machines", "best", "rent"]).map(str::to_owned).collect();
    let row = |it: &Answer| {
        let method = ["cheapest", "greedy", "exact"][it.method as usize];
        let instances = it.instances.iter().map(|it| format!("{} x {}", it.count, it.name));
        let mut row = vec![method.to_owned(), format!("{:.3}", it.price_per_hour)];
        row.extend(resources.iter().zip(&it.amounts).map(show));
        row.push(format!("{}{}", if it.machines_proved { "" } else { "<= " }, it.machines));
        row.push(if it.proved { "proved" } else { "not proved" }.to_owned());
        row.push(Vec::from_iter(instances).join(", "));
        row
    };
    let rows = [heading].into_iter().chain(answers.iter().map(row));
    let machine = names().zip(resources.iter().zip(catalogue.machine()).map(show));
    let machine = Vec::from_iter(machine.map(|(name, amount)| format!("{name} {amount}")));
    let mut text = columns(rows, &Vec::from_iter(1..resources.len() + 3));
    text += &format!("\n\nA machine has: {}.", machine.join(", "));
    if answers.iter().any(|it| !it.proved) {
        text += "\nA search ran out before it had a proof. More --nodes may find a better set.";
    }
    text
}
